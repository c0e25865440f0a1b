"""Choosing the device, and moving signals to it."""

import functools
import importlib
import os
import re
import sys
from collections.abc import Iterable
from typing import Any, Literal

from mbt.core import extras
from mbt.core.errors import InputError, MbtError
from mbt.core.recording import Recording
from mbt_kernels.arrays import Array, is_tensor, on_gpu, to_host

UsesGpu = bool | Literal["if asked"]  # the last where no gate has shown a GPU to be the faster


def resolve(device: object, *, uses_gpu: UsesGpu = True, inputs: Iterable[Any] = ()) -> str:
    """Either "cpu" or "cuda:N". Only "auto" may settle for the CPU.

    inputs: unless `device` names a GPU by its number, that of the first of these to lie on one is taken.
    """
    asked = str(device).lower()
    if asked not in ("auto", "cpu") and not re.fullmatch(r"cuda(:\d+)?", asked):
        raise InputError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    if asked == "cpu" or (asked == "auto" and (uses_gpu is not True or not _has_cupy() or _obstacle())):
        return "cpu"
    if obstacle := _obstacle() if uses_gpu else "this model runs on the CPU only":
        raise MbtError(f"Cannot use device {asked!r}: {obstacle}.")
    import torch

    if ":" not in asked:
        return next(filter(None, map(_gpu_of, inputs)), f"cuda:{torch.cuda.current_device()}")
    index = int(asked.removeprefix("cuda:"))
    if index >= torch.cuda.device_count():
        raise MbtError(f"Cannot use device {asked!r}: there are only {torch.cuda.device_count()} GPUs.")
    return f"cuda:{index}"


def _gpu_of(given: Any) -> str | None:
    """Where an array or a Recording lies, as "cuda:N". None for all else."""
    samples = given.samples if isinstance(given, Recording) else given
    if on_gpu(samples):
        return f"cuda:{samples.device.id}"
    return str(samples.device) if is_tensor(samples) and samples.is_cuda else None


def within_reach(given: Any, device: str) -> Any:
    """`given`, copied to the host if it lies on a GPU other than `device`: CuPy works on one at a time."""
    if _gpu_of(given) in (None, device):
        return given
    if isinstance(given, Recording):
        return given.named({"samples": to_host(given.samples)})
    return given.detach().cpu() if is_tensor(given) else to_host(given)


@functools.cache
def _has_cupy() -> bool:
    return extras.installed("cupy")


@functools.cache
def _obstacle() -> str | None:
    if not extras.installed("torch"):
        return f"PyTorch is missing, so {extras.advice('cuda')}"
    import torch

    if not torch.cuda.is_available():
        return "PyTorch sees no CUDA GPU"
    extra = "cuda12" if str(torch.version.cuda).startswith("12") else "cuda"
    if not _has_cupy():
        return f"CuPy is missing, so {extras.advice(extra)}"
    try:  # CuPy loads cuFFT and its compiler only on their first use, and each can fail in its own way.
        cupy = importlib.import_module("cupy")
        with cupy.cuda.Device(torch.cuda.current_device()):
            cupy.fft.rfft(cupy.arange(8, dtype="float32")).get()
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        return f"CuPy cannot run an FFT ({cause}). This PyTorch goes with mbt's {extra!r} extra"
    return None


def has_bfloat16() -> bool:
    """Whether this CPU multiplies bfloat16 in hardware. Emulated, it is slower than float32."""
    import torch

    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def place(samples: Array, device: str) -> Array:
    """`samples` as NumPy for "cpu", and otherwise as CuPy on the current device."""
    if device == "cpu":
        return to_host(samples)
    import cupy

    return cupy.asarray(samples)


def _one_torch_thread() -> None:
    # OpenMP's threads do not survive a fork, and a child that waits for them hangs.
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_one_torch_thread)
