"""Magnitudes of the real FFT. Rows go abreast, one to a vector lane.

A lone float32 row is dealt out to the lanes. Awkward lengths go to SciPy, and so do long rows, in pieces.
"""

import functools
from typing import NamedTuple

import numpy as np

from mbt_kernels._cpu import fft
from mbt_kernels._cpu.fft import POINT
from mbt_kernels._cpu.jit import kernel
from mbt_kernels._cpu.simd import LANES, aligned, empty, load, splat, sqrt, store, transpose_tile
from mbt_kernels.features import folded

LONGEST = (1 << 19) // LANES  # A vector of longer rows would leave the cache.


class _Plan(NamedTuple):
    """Even and odd samples are the two parts of a transform of half the length."""

    half: fft.Plan
    places: np.ndarray  # (n,) where each sample lies in that transform's input
    ones: np.ndarray  # its factors
    roots: np.ndarray  # exp(2 pi i k / n) for each line k, as real and imaginary parts


@functools.lru_cache(maxsize=8)
def _plan(n: int, dtype: type) -> _Plan | None:
    if n % 2 or not 4 * LANES <= n <= LONGEST or not fft.radices_of(n // 2):
        return None
    half = fft.plan(n // 2, dtype)
    places = (np.argsort(half.order)[:, None] * POINT + [0, LANES]).ravel()
    roots: np.ndarray = np.exp(2j * np.pi * np.arange(n // 2 + 1) / n).view(np.float64).astype(dtype)
    return _Plan(half, places, np.tile(np.array([1, 0], dtype), n // 2), roots)


class Transform:
    """Room for up to `count` rows of `n` samples. It is reused: fresh pages would cost more than the FFT."""

    def __init__(self, count: int, n: int, dtype: type) -> None:
        self._plan = _plan(n, dtype) if count > 1 else None
        if self._plan:
            count += -count % LANES
            self._z = aligned(((n + LANES) * LANES,), dtype)
        self.rows: np.ndarray = np.zeros((count, n), dtype)
        self._out: np.ndarray = np.empty((count, n // 2 + LANES), dtype)

    def magnitudes(self, count: int) -> np.ndarray:
        """Of the first `count` of `rows`: (count, at least n // 2 + 1). Later columns mean nothing."""
        if self._plan:
            _transform(self.rows[: count + -count % LANES], self._plan, self._z, self._out)
        elif height := folded.height(self.rows.shape[1]):
            for row, out in zip(self.rows[:count], self._out, strict=False):
                folded.magnitudes(row.reshape(height, -1), out)
        else:
            import scipy.fft

            lines = scipy.fft.rfft(self.rows[:count], workers=1)
            np.abs(lines, out=self._out[:count, : lines.shape[1]])
        return self._out[:count]


@functools.lru_cache(maxsize=8)
def _lone_plan(n: int) -> fft.RealPlan | None:
    """It gives the lines from 0 Hz to half the rate, in order."""
    if n % LANES**2 or not fft.radices_of(n):
        return None
    plan = fft.real_plan(n)
    return plan._replace(places=plan.places[np.argsort(fft.plan(n).order)[: n // 2 + 1]])


def of_lone_row(row: np.ndarray) -> np.ndarray:
    """(1, n) -> (1, n // 2 + 1). `row` may be overwritten."""
    if row.dtype == np.float32 and (plan := _lone_plan(row.shape[1])):
        return _transform_lone(row[0], plan)
    import scipy.fft

    return np.abs(scipy.fft.rfft(row, overwrite_x=True))


@kernel
def _transform_lone(row: np.ndarray, plan: fft.RealPlan) -> np.ndarray:
    out, lines = np.empty((1, len(plan.places)), row.dtype), empty((2 * len(plan.places),), row)
    fft.spectrum(row, plan, empty((4 * len(row),), row), lines)
    for k in range(out.shape[1]):
        out[0, k] = np.sqrt(lines[2 * k] * lines[2 * k] + lines[2 * k + 1] * lines[2 * k + 1])
    return out


@kernel
def _transform(rows: np.ndarray, plan: _Plan, z: np.ndarray, out: np.ndarray) -> None:
    n, width = rows.shape[1], out.shape[1]
    half, spare = n // 2, n * LANES
    for top in range(0, len(rows), LANES):
        for start in range(0, n, LANES):
            first = min(start, n - LANES)
            transpose_tile(rows, top * n + first, n, z, 0, plan.places[first:])
        fft.inverse(z, plan.ones, plan.half, z, np.bool_(False))
        for first in range(0, half + 1, LANES):
            for lane in range(LANES):
                k = min(first + lane, half)
                line, mirror = (k * POINT, (half - k) * POINT) if 0 < k < half else (0, 0)
                ar, ai, br, bi = (
                    load(z, line),
                    load(z, line + LANES),
                    load(z, mirror),
                    load(z, mirror + LANES),
                )
                cos, sin = splat(plan.roots, 2 * k), splat(plan.roots, 2 * k + 1)
                real = (ar + br) + (ai + bi) * cos - (br - ar) * sin
                imaginary = (ai - bi) + (ai + bi) * sin + (br - ar) * cos
                store(z, spare + lane * LANES, 0.5 * sqrt(real * real + imaginary * imaginary))
            transpose_tile(z, spare, LANES, out, top * width + first, width)
