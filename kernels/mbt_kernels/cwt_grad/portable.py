"""For export: in real matrix products alone, which every runtime has and runs well. Few have a fast FFT.

It is a DFT in two steps. A bin is k = k1 * combs + k2, and a sample t = t2 * _BLOCK + t1.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mbt_kernels.cwt.filters import wavelet
from mbt_kernels.cwt.geometry import row_scales
from mbt_kernels.cwt_grad import spectra, to_images

_BLOCK = 32


def images(x: Tensor, wavelets: Sequence[str], height: int, width: int) -> Tensor:
    length = int(x.shape[1])
    blocks = -(-length // _BLOCK)
    samples = F.pad(x, (0, blocks * _BLOCK - length)).unflatten(1, (blocks, _BLOCK))

    def constant(values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=x.dtype, device=x.device)

    views = []
    for name in wavelets:
        # The filters mirror their own conjugates, so their spectra are real.
        gains = spectra(name, row_scales(name, height), blocks * _BLOCK, "exact", np.dtype(np.float64)).real
        rows, size = gains.shape
        combs = size // _BLOCK
        bins = np.arange(size).reshape(_BLOCK, combs).T  # (k2, k1)
        across = np.exp(2j * np.pi * np.outer(np.arange(blocks), np.arange(combs)) / combs)  # (t2, k2)
        within = np.exp(2j * np.pi * bins[..., None] * np.arange(_BLOCK) / size)  # (k2, k1, t1)
        cos, sin = constant(within.real), constant(within.imag)
        re, im = ((constant(part.T) @ samples)[:, :, None] for part in (across.real, -across.imag))
        re, im = (re * cos + im * sin).sum(3, keepdim=True), (im * cos - re * sin).sum(3, keepdim=True)
        waves = torch.stack([re * cos - im * sin, re * sin + im * cos], 2)  # (n, k2, 2, k1, t1)
        filtered = constant(gains.T[bins].swapaxes(1, 2)[:, None] / size) @ waves  # (n, k2, 2, rows, t1)
        filtered = filtered.flatten(3).flatten(1, 2)
        real = constant(np.stack([across.real, -across.imag], 2).reshape(blocks, -1)) @ filtered
        if wavelet(name).is_real:
            magnitudes = real.abs()
        else:
            imaginary = constant(np.stack([across.imag, across.real], 2).reshape(blocks, -1)) @ filtered
            magnitudes = (real * real + imaginary * imaginary).sqrt()
        in_time = magnitudes.unflatten(2, (rows, _BLOCK)).transpose(1, 2).flatten(2)
        views.append(in_time[..., :length])
    return to_images(views, height, width)
