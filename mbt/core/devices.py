"""Choosing the device, and moving signals to it."""

import functools
import importlib
import os
import re
import sys
from typing import Literal

from mbt.core import extras
from mbt.core.errors import InputError, MbtError
from mbt_kernels.arrays import Array, to_host

UsesGpu = bool | Literal["if asked"]  # the last where no gate has shown a GPU to be the faster


def resolve(device: object, *, uses_gpu: UsesGpu = True) -> str:
    """Either "cpu" or "cuda:N". Only "auto" may settle for the CPU."""
    asked = str(device).lower()
    if asked not in ("auto", "cpu") and not re.fullmatch(r"cuda(:\d+)?", asked):
        raise InputError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    if asked == "cpu" or (asked == "auto" and (uses_gpu is not True or not _has_cupy() or _obstacle())):
        return "cpu"
    if obstacle := _obstacle() if uses_gpu else "this model runs on the CPU only":
        raise MbtError(f"Cannot use device {asked!r}: {obstacle}.")
    import torch

    index = int(asked[5:]) if ":" in asked else torch.cuda.current_device()
    if index >= torch.cuda.device_count():
        raise MbtError(f"Cannot use device {asked!r}: there are only {torch.cuda.device_count()} GPUs.")
    return f"cuda:{index}"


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
