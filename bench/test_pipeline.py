"""Signal to class on a CPU, beside the same network in a stock pipeline."""

import copy
import functools
import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import mbt
from bench import inputs, peers
from mbt.models.transformer.training import PRESETS, Conditioned
from mbt.nn import training
from mbt.nn.runner import view


def flops(network):
    """Of one window. The counter sees attention only in its unfused form."""
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, *network.architecture.image))
    return counter.get_total_flops()


def agrees_with_stock(model, windows):
    def check(results):
        with torch.no_grad():
            images = peers.torch_scalogram(torch.from_numpy(windows[:4]), model.wavelets)
            expected = peers.StockNetwork(model.network)(images).softmax(1)
        np.testing.assert_allclose(
            [list(each.probabilities.values()) for each in results[:4]], expected, atol=0.03
        )

    return check


def test_paper_flops(benchmark):
    tokens, dim = 256, 320
    counted = benchmark.pedantic(flops, (inputs.model("paper").network,))
    benchmark.extra_info["measured"] = f"{counted / 1e9:.2f} GFLOPs, of 10.7 allowed"
    assert counted == pytest.approx(2 * tokens * dim * (768 + 8 * (12 * dim + 2 * tokens)), rel=1e-5)
    assert counted <= 10.7e9


@functools.cache
def stock_pipelines(name, batch):
    """The peers in float32, and the one in 8-bit integers."""
    stock = peers.StockNetwork(inputs.model(name).network)
    images = peers.fcwt_scalogram(inputs.windows_for(name, batch))
    exact, int8 = peers.onnx_runs(stock, images())
    eager = torch.inference_mode()(lambda: stock(images()))
    return {
        "float32": {"eager": eager, "ONNX Runtime": lambda: exact(images())},
        "int8": {"ONNX Runtime int8": lambda: int8(images())},
    }


@pytest.mark.parametrize("batch", [1, 32])
@pytest.mark.parametrize(
    ("name", "precision", "target"),
    [("compact", "float32", 3), ("paper", "float32", 2), ("paper", "int8", 1.5)],
)
def test_signal_to_class(race, name, precision, target, batch):
    """The default call against peers of one precision. `compact` runs in float32, and `paper` in int8."""
    model, windows = inputs.model(name), inputs.windows_for(name, batch)
    race(
        lambda: mbt.diagnose(windows, fs=inputs.FS, model=model, device="cpu"),
        stock_pipelines(name, batch)[precision],
        check=agrees_with_stock(model, windows),
        target=target,
        work={"flops": batch * flops(model.network)},
        reruns=inputs.reruns(model, windows),
    )


def test_compact_training_step(race):
    model, windows, targets = inputs.model("compact"), inputs.windows(32), torch.arange(32) % 4
    ours = Conditioned(copy.deepcopy(model.network).requires_grad_(), model.mean_image, PRESETS["compact"])
    recipe, pool = PRESETS["compact"].recipe, model.network.architecture.early_pool
    optimisers = training.make_optimisers(ours, recipe)
    stock, images = peers.StockNetwork(model.network).requires_grad_().train(), peers.fcwt_scalogram(windows)
    adam, before = [torch.optim.AdamW(stock.parameters(), fused=True)], ours.weight.detach().clone()

    def stock_step(bfloat16):
        return lambda: training.step(stock, adam, replace(recipe, bfloat16=bfloat16), ((images(),), targets))

    def check(_):
        assert ours.weight.isfinite().all() and not torch.equal(ours.weight, before)

    race(
        lambda: training.step(
            ours, optimisers, recipe, (view(windows, model.wavelets, "cpu", pool), targets)
        ),
        {"eager": stock_step(bfloat16=False), "eager, bfloat16 if there is any": stock_step(bfloat16=True)},
        check=check,
        target=2,
        work={"flops": 3 * 32 * flops(model.network)},
    )


@pytest.mark.parametrize(("name", "batch"), [("compact", 1), ("compact", 32), ("paper", 1), ("paper", 8)])
def test_class_with_traceback(race, name, batch):
    """At most 2.5 times the default call is a ratio of at least 0.4."""
    model, windows = inputs.model(name), inputs.windows_for(name, batch)

    def check(results):
        agrees_with_stock(model, windows)(results)
        assert all(each.evidence.saliency.max() == 1 for each in results)

    def run(explain):
        return lambda: mbt.diagnose(windows, fs=inputs.FS, model=model, explain=explain, device="cpu")

    work = {"flops": 2 * batch * flops(model.network)}  # The way back takes no gradient of a weight.
    race(run(True), {"class alone": run(False)}, check=check, target=0.4, work=work)


def test_integers_change_under_a_thousandth_of_the_labels(benchmark, data):
    """Of a trained `paper` model, on 3,000 real windows at 0, -2 and -4 dB."""
    if not os.environ.get("MBT_PAPER"):
        pytest.skip("not measured: set MBT_PAPER to a model trained on the paper's four records")
    model, windows = inputs.model("paper"), inputs.real_windows(3000, np.repeat([0, -2, -4], 1000))
    assert model.calibration, "this model does not use integers"
    rough = benchmark.pedantic(model.window_probabilities, (windows,))
    exact = replace(model, calibration=None).window_probabilities(windows)
    changed = int((rough.argmax(1) != exact.argmax(1)).sum())
    benchmark.extra_info["measured"] = (
        f"{changed} of 3,000 labels changed; no probability by more than {np.abs(rough - exact).max():.3f}"
    )
    assert changed < 3
