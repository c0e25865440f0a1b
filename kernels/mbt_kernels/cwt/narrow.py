"""A shortcut for scalogram rows with a narrow band, whose long filters would need the longest FFT.

Such a row's magnitude does not change when its band is moved to zero frequency. It is then slow enough to
be found at every sixteenth sample by a small FFT, and interpolated. As in a non-uniform FFT, the
interpolator is a short Kaiser-Bessel window, whose droop is divided out of the filter beforehand.
"""

import functools
from typing import NamedTuple

import numpy as np

from mbt_kernels._cpu import fft
from mbt_kernels._cpu.fft import POINT
from mbt_kernels._cpu.jit import helper, inlined
from mbt_kernels._cpu.simd import LANES, full, load, splat, store, transpose_tile
from mbt_kernels.cwt import filters
from mbt_kernels.cwt.geometry import WINDOW

SIZE = 4 * WINDOW  # of the signal's FFT: room for a filter to fade out beyond the lags that a window has
STEP = 16  # samples between the points of the small FFT
_POINTS = SIZE // STEP
_BINS = _POINTS // 2  # of a band. The empty half keeps the interpolator's images away.
_TAPS, _SHAPE = 6, 13.86  # of the window, for errors under 1e-5
_SPILL = 2e-5  # the share of a filter, in L2, that may lie outside its band


class Tables(NamedTuple):
    forward: fft.RealPlan  # gives the bins in their natural order, from half a band below zero
    small: fft.Plan
    places: np.ndarray  # (2 bins,) of a band's real and imaginary parts in the small FFT's input
    weights: np.ndarray  # (STEP, taps)


def _window(offsets: np.ndarray) -> np.ndarray:
    return np.i0(_SHAPE * np.sqrt(1 - (2 * offsets / (_TAPS * STEP)) ** 2)) / np.i0(_SHAPE)


def tables() -> Tables:
    band, small = np.arange(_BINS) - _BINS // 2, fft.plan(_POINTS)
    forward = fft.real_plan(SIZE)
    natural = np.argsort(fft.plan(SIZE).order)[np.arange(-_BINS // 2, (SIZE + _BINS) // 2)]
    return Tables(
        forward._replace(places=forward.places[natural]),
        small,
        (np.argsort(small.order)[band, None] * POINT + [0, LANES]).ravel(),
        _window(np.arange(STEP)[:, None] - STEP * (np.arange(_TAPS) - 2)).astype(np.float32),
    )


@functools.cache
def _droop_and_fade() -> tuple[np.ndarray, np.ndarray]:
    import scipy.special  # `mbt.cwt` loads this module too, and needs no SciPy.

    offsets, lags = np.arange(-3 * STEP, 3 * STEP), np.arange(1 - 3 * WINDOW, 3 * WINDOW)
    cosines = np.cos(2 * np.pi / SIZE * np.outer(np.arange(_BINS) - _BINS // 2, offsets))
    fade = scipy.special.ndtr((2 * WINDOW - np.abs(lags)) / (WINDOW / 5))
    return (cosines * _window(offsets)).sum(axis=1) / STEP, fade


def bands(name: str, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Each scale's middle bin and its gains, (2 bins,); or None if any band is too wide."""
    droop, fade = _droop_and_fade()
    middles = np.rint(filters.wavelet(name).peak / scales * SIZE).astype(int)
    gains = []
    for scale, middle in zip(scales, middles, strict=True):
        taps = filters.exact_taps(name, scale, 3 * WINDOW)
        taps = taps * filters.cropped(fade, len(taps) // 2)
        # Lags beyond half the size wrap round, but never on to those within a window.
        spectrum = filters.spectrum_of(taps, 2 * SIZE)[::2].real
        band = np.arange(middle - _BINS // 2, middle + _BINS // 2)
        if np.linalg.norm(np.delete(spectrum, band)) > _SPILL * np.linalg.norm(spectrum):
            return None
        gains.append(np.repeat(spectrum[band] / (SIZE * droop), 2))
    return middles, np.array(gains)


@helper
def envelopes(
    signal: np.ndarray, middles: np.ndarray, gains: np.ndarray, tables: Tables, work: np.ndarray
) -> None:
    """Leave each lane's row, at every STEP samples, in `work`. `signal` is a spectrum by `tables.forward`."""
    width, strips = 2 * _BINS, work[_POINTS * POINT :]
    for lane in range(LANES):
        for at in range(0, width, LANES):
            to = lane * width + at
            store(strips, to, load(signal, 2 * middles[lane] + at) * load(gains, to))
    for at in range(0, _POINTS * POINT, LANES):
        store(work, at, full(work, 0))
    for at in range(0, width, LANES):
        transpose_tile(strips, at, width, work, 0, tables.places[at:])
    fft.inverse(work, tables.forward.ones, tables.small, work, np.bool_(False))


@inlined
def _near(work: np.ndarray, point: int, part: int) -> tuple:
    def at(offset: int) -> int:
        return (point + offset) % _POINTS * POINT + part

    return (
        load(work, at(-2)), load(work, at(-1)), load(work, at(0)),
        load(work, at(1)), load(work, at(2)), load(work, at(3)),
    )  # fmt: skip


@helper
def interpolated(work: np.ndarray, first: int, count: int, weights: np.ndarray, out: np.ndarray) -> None:
    """`count` samples from sample `first` on, both multiples of STEP, of what `envelopes` left."""
    for start in range(0, count, STEP):
        re, im = _near(work, (first + start) // STEP, 0), _near(work, (first + start) // STEP, LANES)
        for phase in range(STEP):
            real = imaginary = full(work, 0)
            for tap in range(_TAPS):
                weight = splat(weights, phase * _TAPS + tap)
                real, imaginary = real + re[tap] * weight, imaginary + im[tap] * weight
            store(out, (start + phase) * POINT, real)
            store(out, (start + phase) * POINT + LANES, imaginary)
