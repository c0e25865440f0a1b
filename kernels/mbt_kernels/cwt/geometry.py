"""The scalogram's shape and axes."""

import numpy as np

from mbt_kernels.cwt.filters import wavelet

WINDOW = 1024  # samples
ROWS = 128  # scales per wavelet
SIDE = 256  # pixels
TOP, BOTTOM = 0.45, 1 / 240  # cycles a sample


def scale_count(height: int) -> int:
    """One scale for each two rows of an image."""
    return (height + 1) // 2


def row_scales(name: str, height: int = SIDE) -> np.ndarray:
    """Scales that put a tone on the same row in every wavelet's view."""
    return wavelet(name).peak / np.geomspace(TOP, BOTTOM, scale_count(height))


def source_rows(height: int = SIDE) -> np.ndarray:
    """Where each image row lies among the scales, with pixel centres aligned."""
    scales = scale_count(height)
    return np.clip((np.arange(height) + 0.5) * scales / height - 0.5, 0, scales - 1)


def frequencies(fs: float, height: int = SIDE) -> np.ndarray:
    """Hertz of each image row, falling."""
    return fs * TOP * (BOTTOM / TOP) ** (source_rows(height) / max(1, scale_count(height) - 1))


def times(fs: float, length: int = WINDOW, width: int = SIDE) -> np.ndarray:
    """Seconds from the window's first sample to the middle of each image column."""
    return ((np.arange(width) + 0.5) * length / width - 0.5) / fs
