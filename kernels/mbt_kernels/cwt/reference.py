"""Plain float64 statements of the transform and the scalogram."""

from collections.abc import Sequence

import numpy as np

from mbt_kernels.cwt import geometry
from mbt_kernels.cwt.filters import WAVELETS, taps


def cwt(x: np.ndarray, scales: np.ndarray, name: str, filters: str = "exact") -> np.ndarray:
    """(time,) -> (scales, time), by direct convolution with zero padding."""
    rows = []
    for scale in scales:
        centred = taps(name, scale, x.size, filters, x.dtype)
        rows.append(np.convolve(x.astype(np.float64), centred)[centred.size // 2 :][: x.size])
    return np.array(rows)


def scalogram(window: np.ndarray, wavelets: Sequence[str] = WAVELETS) -> np.ndarray:
    """(1024,) -> (wavelets, 256, 256) in 0..1."""
    views = []
    for name in wavelets:
        magnitude = np.abs(cwt(window - window.mean(dtype=np.float64), geometry.row_scales(name), name))
        columns = magnitude.reshape(geometry.ROWS, geometry.SIDE, -1).mean(axis=2).T
        image = np.array([np.interp(geometry.source_rows(), range(geometry.ROWS), c) for c in columns]).T
        views.append((image - image.min()) / (np.ptp(image) or 1))
    return np.array(views)
