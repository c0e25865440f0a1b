"""Gradients of the wavelet transform and the scalogram, and the scalogram at any length and size.

Every path takes and gives torch tensors. `images` turns centred windows of about unit size, (n, time), into
(n, wavelets, height, width), in the steps of `to_images`.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mbt_kernels.cwt import filters


def spectra(name: str, scales: np.ndarray, length: int, kind: str, dtype: np.dtype) -> np.ndarray:
    """The filters' complex (scales, size), at a power of two that no filter wraps round."""
    rows = [filters.taps(name, scale, length, kind, dtype) for scale in scales]
    size = 1 << (length + max(row.size for row in rows) // 2 - 1).bit_length()
    return np.array([filters.spectrum_of(row, size) for row in rows], np.result_type(dtype, 1j))


def to_images(magnitudes: Sequence[Tensor], height: int, width: int) -> Tensor:
    """Each view's (n, scales, time), averaged to `width`, interpolated to `height` and scaled to 0..1."""
    if magnitudes[0].shape[2] % width:
        columns = [F.adaptive_avg_pool1d(view, width) for view in magnitudes]
    else:
        columns = [view.unflatten(2, (width, -1)).mean(3) for view in magnitudes]
    pixels = F.interpolate(torch.stack(columns, 1), (height, width), mode="bilinear").flatten(2)
    low, high = pixels.min(2, keepdim=True).values, pixels.max(2, keepdim=True).values
    return ((pixels - low) / (high - low).where(high > low, 1)).unflatten(2, (height, width))
