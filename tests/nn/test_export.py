import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

import mbt
from tests.models import machines

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(scope="module")
def model():
    return mbt.load(STORED / "format2-compact.mbt")


@pytest.fixture(scope="module")
def windows(model):
    """The mixtures of two classes that the model is least sure of, where an error would show most."""
    pure = np.array([machines.machine(label, 1024) for label in ("normal", "inner")])
    mixtures = (np.linspace([0, 1], [1, 0], 100) @ pure + 3).astype(np.float32)
    return mixtures[diagnosed(model, mixtures).max(axis=1).argsort()[:5]]


def diagnosed(model, windows):
    results = mbt.diagnose(windows, fs=model.fs, model=model)
    return np.array([[result.probabilities[label] for label in model.labels] for result in results])


def test_the_module_is_the_model_and_training_it_leaves_the_model_alone(model, windows):
    module, before = model.to_torch(), diagnosed(model, windows)
    assert ((before > 0.01) & (before < 0.99)).any()
    x = torch.tensor(windows, requires_grad=True)
    np.testing.assert_allclose(module(x).softmax(1).detach(), before, atol=1e-3)

    def loss():
        return torch.nn.functional.cross_entropy(module(x), torch.tensor(before.argmin(1)))

    (first := loss()).backward()
    assert x.grad.any() and all(weight.grad.any() for weight in module.parameters())
    with torch.no_grad():
        for weight in module.parameters():
            weight -= 1e-4 * weight.grad
    assert loss() < first
    np.testing.assert_array_equal(diagnosed(model.restore(*model.state()), windows), before)


def test_onnx_runtime_agrees_with_diagnose_at_any_batch_size(model, windows, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    model.to_onnx(tmp_path / "model.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    assert bytes(STORED.parents[1]) not in (tmp_path / "model.onnx").read_bytes()
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    assert tuple(json.loads(session.get_modelmeta().custom_metadata_map["labels"])) == model.labels
    for some in (windows[:1], windows):
        logits = torch.tensor(session.run(["logits"], {"windows": some})[0])
        np.testing.assert_allclose(logits.softmax(1), diagnosed(model, some), atol=1e-3)


def test_a_model_that_is_no_such_network_says_so(tmp_path):
    with pytest.raises(mbt.InputError, match="compact"):
        mbt.load(STORED / "format1-svm.mbt").to_onnx(tmp_path / "model.onnx")


def test_the_module_compiles_whole_for_a_gpu(model, monkeypatch):
    """Traced on fake CUDA tensors, which take the GPU's branches."""
    # torch's attention asks the card itself which kernel to use.
    monkeypatch.setattr("mbt.nn.network.attend", lambda queries, keys, values: queries @ keys.mT @ values)
    module, graphs = model.to_torch().requires_grad_(False), []
    with FakeTensorMode():
        weights = {name: torch.empty(each.shape, device="cuda") for name, each in module.named_parameters()}
        batches = [torch.empty(count, 1024, device="cuda") for count in (2, 5)]
        module.load_state_dict(weights, assign=True)
        compiled = torch.compile(
            module, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph
        )
        assert [compiled(x).shape for x in batches] == [(2, 3), (5, 3)]
    assert all("mbt.scalogram" in graph.code and "mbt.gated_patch_embed" in graph.code for graph in graphs)


@pytest.mark.parametrize(
    ("device", "how"),
    [
        ("cpu", {"backend": "aot_eager"}),
        pytest.param("cuda", {"mode": "reduce-overhead"}, marks=pytest.mark.gpu),
    ],
)
def test_the_compiled_module_has_the_plain_ones_logits_and_gradients(model, windows, device, how):
    def step(module, x):
        x = x.clone().requires_grad_()
        logits = module(x)
        return logits.detach().clone(), torch.autograd.grad(logits[:, 0].sum(), x)[0].clone()

    torch._dynamo.reset()
    plain = model.to_torch().to(device)
    compiled = torch.compile(plain, fullgraph=True, **how)
    for shift in range(4):  # A CUDA graph is warmed up, recorded, and only then replayed.
        x = torch.tensor(windows, device=device).roll(shift, 0)
        for found, wanted in zip(step(compiled, x), step(plain, x), strict=True):
            assert (found - wanted).norm() < 1e-2 * wanted.norm()
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
