"""In torch's own FFTs, which run on any device."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from mbt_kernels.cwt.filters import wavelet
from mbt_kernels.cwt.geometry import row_scales
from mbt_kernels.cwt_grad import spectra, to_images

_CHUNK_POINTS = 1 << 25


def _uploaded(rows: np.ndarray, device: torch.device) -> Tensor:
    """A table to keep. It is made on another thread, out of the caller's inference mode and memory pool.

    `mode="reduce-overhead"` warms up with its thread's memory drawn from the pool of its CUDA graphs, and
    refuses a call that leaves anything there but its outputs.
    """
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: torch.from_numpy(rows).to(device)).result()


@functools.lru_cache(maxsize=16)
def _resident(
    name: str,
    scales: bytes,
    stored: np.dtype,
    length: int,
    filters: str,
    real: np.dtype,
    device: torch.device,
) -> Tensor:
    return _uploaded(spectra(name, np.frombuffer(scales, stored), length, filters, real), device)


@functools.cache  # Never dropped, because a CUDA graph may hold their addresses.
def _view_gains(name: str, height: int, length: int, real: np.dtype, device: torch.device) -> Tensor:
    return _uploaded(spectra(name, row_scales(name, height), length, "exact", real), device)


def _real_type(x: Tensor) -> np.dtype:
    return np.dtype(np.float64 if x.dtype.to_real() == torch.float64 else np.float32)


def adjoint(grad: Tensor, scales: np.ndarray, name: str, filters: str) -> Tensor:
    """A gradient on the coefficients, (n, scales, time), as one on the signal."""
    gains = _resident(
        name, scales.tobytes(), scales.dtype, grad.shape[2], filters, _real_type(grad), grad.device
    )
    sums = [
        torch.linalg.vecdot(gains, torch.fft.fft(part, gains.shape[1]), dim=-2)
        for part in grad.split(max(1, _CHUNK_POINTS // gains.numel()))
    ]
    return torch.fft.ifft(torch.cat(sums)).real[:, : grad.shape[2]]


def _images(x: Tensor, wavelets: Sequence[str], height: int, width: int) -> Tensor:
    magnitudes = []
    for name in wavelets:
        gains = _view_gains(name, height, x.shape[1], _real_type(x), x.device)
        size = gains.shape[1]
        if wavelet(name).is_real:
            rows = torch.fft.irfft(torch.fft.rfft(x, size)[:, None] * gains[:, : size // 2 + 1], size)
        else:
            rows = torch.fft.ifft(torch.fft.fft(x, size)[:, None] * gains)
        magnitudes.append(rows[..., : x.shape[1]].abs())
    return to_images(magnitudes, height, width)


def _chunk(x: Tensor, wavelets: Sequence[str], height: int) -> int:
    return max(1, _CHUNK_POINTS // (x.shape[1] * height * len(wavelets)))


def images(x: Tensor, wavelets: Sequence[str], height: int, width: int) -> Tensor:
    return torch.cat(
        [_images(part, wavelets, height, width) for part in x.split(_chunk(x, wavelets, height))]
    )


def images_adjoint(grad: Tensor, x: Tensor, wavelets: Sequence[str]) -> Tensor:
    step = _chunk(x, wavelets, grad.shape[2])
    forward = functools.partial(_images, wavelets=wavelets, height=grad.shape[2], width=grad.shape[3])
    parts = zip(x.split(step), grad.split(step), strict=True)
    return torch.cat([torch.func.vjp(forward, part)[1](given)[0] for part, given in parts])
