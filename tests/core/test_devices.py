import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

import mbt
from mbt.core import devices


class OnGpu:
    """An array that, like CuPy's on another device, can only be fetched."""

    def __init__(self, samples, index):
        self.get, self.device = lambda: samples, SimpleNamespace(id=index)
        self.dtype, self.ndim, self.shape = samples.dtype, samples.ndim, samples.shape


@pytest.fixture
def cupy(monkeypatch):
    """A stand-in for CuPy on a machine with two GPUs."""
    module = SimpleNamespace(
        ndarray=OnGpu,
        arange=lambda count, dtype: None,
        fft=SimpleNamespace(rfft=lambda _: SimpleNamespace(get=lambda: None)),
        cuda=SimpleNamespace(Device=contextlib.nullcontext),
    )
    monkeypatch.setitem(sys.modules, "cupy", module)
    monkeypatch.setattr(devices, "_has_cupy", lambda: True)
    monkeypatch.setattr(devices, "_obstacle", devices._obstacle.__wrapped__)
    for name, value in {"is_available": True, "current_device": 0, "device_count": 2}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    return module


def test_auto_takes_a_working_gpu_only_for_a_model_that_gains_by_it(cupy):
    chosen = [devices.resolve("auto", uses_gpu=uses) for uses in (True, "if asked", False)]
    assert chosen == ["cuda:0", "cpu", "cpu"]
    assert devices.resolve("cuda", uses_gpu="if asked") == "cuda:0"
    with pytest.raises(mbt.MbtError, match="CPU only"):
        devices.resolve("cuda", uses_gpu=False)


def test_a_cupy_for_another_cuda_sends_auto_to_the_cpu_and_is_named_when_asked_for(cupy):
    def rfft(_):
        raise ImportError("libcufft.so.11: cannot open shared object file")

    cupy.fft.rfft = rfft
    assert devices.resolve("auto") == "cpu"
    with pytest.raises(mbt.MbtError, match=r"libcufft.*'cuda' extra"):
        devices.resolve("cuda")


def test_the_gpu_is_the_inputs_unless_one_is_named(cupy):
    array = OnGpu(np.zeros(8), 1)
    with FakeTensorMode():
        tensor = torch.empty(8, device="cuda:1")
    for given in (array, tensor, mbt.Recording(array)):
        inputs = ["pump.csv", np.zeros(8), given]
        chosen = [devices.resolve(asked, inputs=inputs) for asked in ("auto", "cuda", "cuda:0", "cpu")]
        assert chosen == ["cuda:1", "cuda:1", "cuda:0", "cpu"]
        assert devices.within_reach(given, "cuda:1") is given
    assert devices.within_reach(tensor, "cuda:0").is_cpu


def test_input_on_a_gpu_that_does_not_do_the_work_is_fetched(cupy):
    machine = mbt.simulate("outer")
    options, array = {"fs": machine.fs, "rpm": machine.rpm, "bearing": "6205"}, OnGpu(machine.samples, 1)
    found = mbt.diagnose([array, mbt.Recording(array)], **options)
    assert [(each.label, each.device) for each in found] == [("outer", "cpu")] * 2
