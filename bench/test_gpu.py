"""The GPU gates: "not measured" without a GPU. tests/test_gpu_gates.py checks their logic on a CPU."""

import copy

import numpy as np
import pytest
import torch

import mbt
from bench import inputs, peers
from bench.test_pipeline import agrees_with_stock, flops
from mbt_kernels.cwt import reference

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="not measured: no CUDA GPU")


@pytest.fixture
def device():
    return "cuda"


def on_h100(limit_ms, device):
    return limit_ms if device == "cuda" and "H100" in torch.cuda.get_device_name() else None


def signal_to_class(device, batch, *, explain=False):
    """A warm call from host windows to labels, with its check and its work."""
    model, windows = inputs.model("paper"), inputs.windows_for("paper", batch)
    if device == "cuda":
        model.compile(device)

    def ours():
        return mbt.diagnose(windows, fs=inputs.FS, model=model, explain=explain, device=device)

    def check(results):
        agrees_with_stock(model, windows)(results)
        for _ in range(5 if device == "cuda" else 1):  # past the capture of its graph, which must agree too
            later = ours()
        agrees_with_stock(model, windows)(later)

    work, reruns = {"flops": batch * flops(model.network)}, inputs.reruns(model, windows, device)
    return {"ours": ours, "check": check, "device": device, "work": work, "reruns": reruns}


def stock_pipeline(device, batch, dtype):
    stock = peers.StockNetwork(inputs.model("paper").network).to(device, dtype)
    windows = torch.from_numpy(inputs.windows(batch))

    @torch.inference_mode()
    def run():
        return stock(peers.torch_scalogram(windows.to(device)).to(dtype)).argmax(1).cpu()

    return {"torch.fft and eager": run}


def test_scalogram(race, device, batch=256):
    host = inputs.windows(batch)
    windows = torch.from_numpy(host).to(device)
    race(
        lambda: mbt.scalogram(windows, fs=inputs.FS),
        {"torch.fft": lambda: peers.torch_scalogram(windows)},
        check=lambda images: np.testing.assert_allclose(
            images[-1].cpu(), reference.scalogram(host[-1]), atol=1e-4
        ),
        target=3,
        device=device,
        work={"bytes": batch * 3 * 256 * 256 * 4},
    )


def test_gate_and_embedding(race, device, batch=256):
    network = copy.deepcopy(inputs.model("paper").network).to(device, torch.float16)
    stock = peers.StockNetwork(network)
    images = mbt.scalogram(torch.from_numpy(inputs.windows(batch)).to(device), fs=inputs.FS)
    means = images.mean((2, 3))  # The scalogram kernel gives these for nothing.
    race(
        lambda: network.embed(images, means),
        {"eager": lambda: stock.embed(images.half())},
        check=lambda tokens: torch.testing.assert_close(
            tokens, stock.embed(images.half()), atol=1e-2, rtol=0
        ),
        target=2,
        device=device,
        work={"bytes": images.nbytes + batch * 256 * 320 * 2},
    )


def test_builtin_model(race, device, batch=256):
    """Records of 1 s, from the host, against all the cores of that host."""
    faults = [inputs.FAULTS[i % 3] for i in range(batch)]
    settings = {"fs": 20_480, "rpm": 2000, "bearing": "6205"}
    records = np.float32(
        [mbt.simulate(fault, seconds=1, seed=i, **settings).samples for i, fault in enumerate(faults)]
    )

    def on(where):
        return lambda: mbt.diagnose(records, device=where, **settings)

    def check(results):
        assert np.mean([a.label == b.label for a, b in zip(results, on("cpu")(), strict=True)]) >= 0.99
        assert {each.device[:4] for each in results} == {device}

    race(on(device), {"the host's CPU": on("cpu")}, check=check, target=10, device=device)


def test_compact_throughput(race, device, batch=8192):
    """Windows in recordings of up to 128, which lie on the device, to the recordings' labels."""
    model, host = inputs.model("compact"), inputs.windows(batch)
    signals = torch.from_numpy(host).to(device).reshape(max(1, batch // 128), -1)
    stock = peers.StockNetwork(model.network).to(device, torch.float16)

    def ours():
        return mbt.diagnose(signals, fs=inputs.FS, model=model, device=device)

    @torch.inference_mode()
    def in_stock_torch():
        images = (peers.torch_scalogram(part, model.wavelets) for part in signals.view(-1, 1024).split(256))
        chances = torch.cat([stock(each.half()).float().softmax(1) for each in images])
        return chances.unflatten(0, (len(signals), -1)).mean(1).cpu()

    def check(results):
        # The peer's transform wraps round, which changes the rows of long wavelets, so it is no reference.
        first = host[: len(host) // len(results)]
        images = torch.tensor(mbt.scalogram(first, fs=inputs.FS, wavelets=model.wavelets))
        with torch.inference_mode():
            expected = peers.StockNetwork(model.network).float().cpu()(images).softmax(1).mean(0)
        np.testing.assert_allclose(list(results[0].probabilities.values()), expected, atol=0.03)

    rivals, limit_ms = {"torch.fft and eager": in_stock_torch}, on_h100(batch / 200, device)
    race(ours, rivals, check=check, target=2, limit_ms=limit_ms, device=device)


# These come last because they wait for `torch.compile`.
def test_latency_of_the_paper(race, device):
    """The paper's own target, on any CUDA device. Its reference card is the RTX 3060."""
    race(**signal_to_class(device, 1), limit_ms=14.7)


def test_batch_1(race, device):
    rivals = stock_pipeline(device, 1, torch.float32)
    race(**signal_to_class(device, 1), peers=rivals, target=3, limit_ms=on_h100(0.7, device))


def test_batch_1_with_traceback(race, device):
    alone = signal_to_class(device, 1)
    alone["check"](alone["ours"]())
    traced = signal_to_class(device, 1, explain=True)
    race(**traced, peers={"class alone": alone["ours"]}, target=0.4, limit_ms=on_h100(1.5, device))


def test_batch_256(race, device, batch=256):
    rivals = stock_pipeline(device, batch, torch.float16)
    race(**signal_to_class(device, batch), peers=rivals, target=2, limit_ms=on_h100(batch / 20, device))
