import numpy as np
import pytest
import torch

import mbt
from mbt.models.transformer.inference import Inference
from mbt.models.transformer.training import PRESETS
from mbt.nn import graphs, int8
from mbt.nn.relevance import saliency
from mbt.nn.runner import Runner
from tests.models.machines import FS, RINGS, machine, quick, signals

WINDOWS = np.array([machine(label, 1024, seed=seed) for seed in range(11) for label in RINGS])


def in_torch(model, device="cpu"):
    return Runner(model.network, model.wavelets, model.mean_image[..., None].repeat(256, 2), device)


def best(count):
    return np.full(count, -1)


def assert_same(found, wanted, share=1e-4):
    for one, other in zip(found, wanted, strict=True):
        np.testing.assert_allclose(one, other, atol=share * np.abs(other).max(), rtol=0)


def test_the_kernels_answer_as_torch_does(compact):
    fused, plain, targets = compact.inference.runner("cpu"), in_torch(compact), np.array([1, -1, 0])
    assert_same(fused.classify(WINDOWS[:3]), plain.classify(WINDOWS[:3]))
    assert_same(fused.trace(WINDOWS[:3], targets), plain.trace(WINDOWS[:3], targets))


def test_a_batch_is_traced_as_its_items_are_and_no_weight_gets_a_gradient(compact):
    plain = in_torch(compact)
    plain.exact.requires_grad_()
    assert_same([each[3:4] for each in plain.trace(WINDOWS[:5], best(5))], plain.trace(WINDOWS[3:4], best(1)))
    assert all(weight.grad is None for weight in plain.exact.parameters())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_compiled_equals_eager_and_is_not_rebuilt_for_each_batch_size(compact, device, monkeypatch):
    from torch._dynamo.testing import CompileCounterWithBackend

    torch._dynamo.reset()
    # Graph capture and the backward pass are what can go wrong; C++ code generation takes a minute more.
    counter, compile_ = (
        CompileCounterWithBackend("aot_eager" if device == "cpu" else "inductor"),
        torch.compile,
    )
    monkeypatch.setattr(
        torch, "compile", lambda function, **options: compile_(function, backend=counter, **options)
    )
    eager, fast = in_torch(compact, device), in_torch(compact, device)
    fast.compile()
    for count in (1, 7, 32, 5):
        batch = WINDOWS[:count], best(count)
        assert_same(fast.trace(*batch), eager.trace(*batch), 1e-4 if device == "cpu" else 2e-2)
    assert fast.compiled and counter.frame_count == 2


def test_a_machine_without_a_compiler_still_answers(compact, tmp_path, fresh_python):
    compact.save(tmp_path / "m.mbt")
    script = f"""
        import warnings, mbt, mbt_kernels.encoder.weights
        from tests.models.machines import FS, machine

        mbt_kernels.encoder.weights.Shape.fits = False  # and so run by torch
        model = mbt.load({str(tmp_path / "m.mbt")!r}).compile("cpu")
        with warnings.catch_warnings(record=True) as caught:
            print(mbt.diagnose(machine("outer", 1024), fs=FS, model=model, device="cpu")[0].label)
        print(any("runs uncompiled" in str(each.message) for each in caught))
    """
    assert (
        fresh_python(script, CXX="no-such-compiler", TORCHINDUCTOR_CACHE_DIR=str(tmp_path)) == "outer\nTrue\n"
    )


def test_only_a_job_that_pays_for_it_is_compiled(compact, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda function, **options: function)
    plain = in_torch(compact)
    plain.expect(10**9)
    assert not plain.compiled
    plain._seconds, plain._items = 1.0, 1000
    plain.expect(40_000)
    assert not plain.compiled
    plain.expect(4_000_000)
    assert plain.compiled


def test_close_calls_in_reduced_precision_are_settled_in_float32(compact):
    model, starts = compact.restore(*compact.state()), np.zeros(6, int)
    exact = model.inference.classify(WINDOWS[:6], starts[:1], "cpu")[:, 0]
    maps = [each.saliency for each in model.inference.trace(WINDOWS[:6], starts, None, "cpu")]
    mixed = model.inference._runners["cpu"] = in_torch(compact)
    mixed.fast, margins = in_torch(compact).exact.half(), int8.margins(exact)
    mixed.close_call = float(margins.min() + margins.max()) / 2
    with torch.autocast("cpu"), torch.inference_mode():  # A caller's modes must not reach the network.
        logits = model.inference.classify(WINDOWS[:6], starts[:1], "cpu")[:, 0]
        traces = model.inference.trace(WINDOWS[:6], starts, None, "cpu")
    for found in (logits, [each.logits for each in traces]):
        error = np.abs(found - exact).max(1)
        assert error[margins.argmin()] < 2e-5 < error[margins.argmax()] < 0.05
    assert_same([each.saliency for each in traces], maps, 2e-2)


@pytest.mark.skipif(not int8.AVAILABLE, reason="needs an x86 CPU")
def test_integers_keep_the_labels_whatever_the_batch_and_survive_saving(compact, monkeypatch, tmp_path):
    monkeypatch.setattr(Inference, "is_wide", True)
    model = compact.restore(*compact.state())
    exact = model.window_probabilities(WINDOWS)
    model.calibrate(WINDOWS[:12])
    model.save(tmp_path / "m.mbt")
    rough = mbt.load(tmp_path / "m.mbt").window_probabilities(WINDOWS)
    assert 1e-7 < np.abs(rough - exact).max() < 0.02 and (rough.argmax(1) == exact.argmax(1)).all()
    np.testing.assert_allclose(model.window_probabilities(WINDOWS[5:6]), rough[5:6], atol=1e-4)

    for name in ("head.weight", "head.bias"):
        model.weights[name][1] = model.weights[name][0]
    model.calibrate(WINDOWS[:12])
    assert model.calibration is None  # Two classes now tie, so too many calls are close.


def test_the_map_is_a_bicubic_enlargement():
    relevance = np.random.default_rng(0).random((1, 8, 5), np.float32) ** 4
    dense = torch.nn.functional.interpolate(torch.tensor(relevance[None]), (8, 125), mode="bicubic")[0].relu()
    wanted = (dense - dense.min()) / (dense.max() - dense.min())
    np.testing.assert_allclose(saliency(relevance, (8, 125)), wanted, atol=1e-5)


def test_uniform_relevance_gives_a_blank_map():
    assert saliency(np.full((1, 8, 5), 1 / 40, np.float32), (8, 125)).max() < 1e-2


def test_graphs_answer_as_plain_calls_do_and_overwrite_no_earlier_result(compact, monkeypatch):
    captured = []

    class Recorder:
        def capture(self, function, inputs):
            captured.append(len(inputs[0]))
            outputs = function(*inputs)
            return lambda: [a.copy_(b) for a, b in zip(outputs, function(*inputs), strict=True)], outputs

    monkeypatch.setattr(graphs, "Recorder", Recorder)
    plain, graphed = in_torch(compact), in_torch(compact)
    graphed.graphs = graphs.Graphs(graphed.device)
    batches = [(WINDOWS[at:][:count], np.arange(count) % 3 - 1) for at in range(4) for count in (1, 3, 4)]
    results = [(*graphed.classify(batch[0]), *graphed.trace(*batch)) for batch in batches]
    for found, batch in zip(results, batches, strict=True):
        assert_same(found, (*plain.classify(batch[0]), *plain.trace(*batch)))
    assert captured == [4, 4, 1, 1]


@pytest.mark.gpu
@pytest.mark.parametrize("explain", [False, True])
def test_the_gpu_answers_as_the_cpu_does_through_graphs_on_a_side_stream(compact, explain):
    import cupy

    expected = mbt.diagnose(WINDOWS, fs=FS, model=compact, explain=True, device="cpu")
    with torch.cuda.stream(torch.cuda.Stream()):
        kinds = [np.asarray, cupy.asarray, lambda x: torch.tensor(x, device="cuda")] * 3
        runs = [
            mbt.diagnose(kind(WINDOWS[at:][:7]), fs=FS, model=compact, explain=explain, device="cuda")
            for at, kind in enumerate(kinds)
        ]
    for at, run in enumerate(runs):
        for found, wanted in zip(run, expected[at:][:7], strict=True):
            assert (found.label, found.device) == (wanted.label, "cuda:0")
            assert found.probabilities == pytest.approx(wanted.probabilities, abs=1e-2)
            assert not explain or np.abs(found.evidence.saliency - wanted.evidence.saliency).max() < 0.05


@pytest.mark.gpu
def test_training_converges_on_the_gpu_and_resamples_there(monkeypatch):
    monkeypatch.setitem(PRESETS, "compact", quick("compact", 40, 12))
    model = mbt.train(signals(), list(RINGS), fs=FS, device="cuda")
    batch = torch.tensor(np.array([machine(label, 20000, 20000) for label in RINGS]), device="cuda")
    assert [result.label for result in mbt.diagnose(batch, fs=20000, model=model)] == list(RINGS)


@pytest.mark.gpu
def test_a_tensor_is_diagnosed_on_its_own_gpu_or_on_the_one_that_is_named(compact):
    last = f"cuda:{torch.cuda.device_count() - 1}"
    batch = torch.tensor(np.array([machine(label) for label in RINGS]), device=last)
    for asked, used in {"auto": last, "cuda": last, "cuda:0": "cuda:0", "cpu": "cpu"}.items():
        found = mbt.diagnose(batch, fs=FS, model=compact, device=asked)
        assert [(each.label, each.device) for each in found] == [(label, used) for label in RINGS]
