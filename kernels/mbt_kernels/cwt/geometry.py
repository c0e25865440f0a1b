"""The scalogram's shape and axes."""

import numpy as np

from mbt_kernels.cwt.filters import wavelet

WINDOW = 1024  # samples
ROWS = 128  # scales per wavelet
SIDE = 256  # pixels
TOP, BOTTOM = 0.45, 1 / 240  # cycles a sample


def row_scales(name: str) -> np.ndarray:
    """Scales that put a tone on the same row in every wavelet's view."""
    return wavelet(name).peak / np.geomspace(TOP, BOTTOM, ROWS)


def source_rows() -> np.ndarray:
    """Where each image row lies among the scales, with pixel centres aligned."""
    return np.clip((np.arange(SIDE) + 0.5) * ROWS / SIDE - 0.5, 0, ROWS - 1)


def frequencies(fs: float) -> np.ndarray:
    """Hertz of each image row, falling."""
    return fs * TOP * (BOTTOM / TOP) ** (source_rows() / (ROWS - 1))


def times(fs: float) -> np.ndarray:
    """Seconds from the window's first sample to the middle of each image column."""
    return ((np.arange(SIDE) + 0.5) * WINDOW / SIDE - 0.5) / fs
