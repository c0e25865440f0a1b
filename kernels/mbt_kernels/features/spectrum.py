"""Magnitudes of the real FFT. Float32 rows go eight abreast, one to a lane, so no butterfly needs a shuffle.

Other types, lone rows, long rows and lengths with a large prime factor go to SciPy.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from mbt_kernels.jit import kernel
from mbt_kernels.simd import LANES, aligned, load, splat, sqrt, store, transpose

LONGEST = 1 << 16  # Eight longer rows would leave the cache.
_RADICES = (4, 2, 3, 5, 7)
_POINT = 2 * LANES  # floats: the real parts of eight rows, then their imaginary parts

inlined = kernel(forceinline=True, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


class _Plan(NamedTuple):
    radices: np.ndarray  # of each stage
    roots: np.ndarray  # exp(-2 pi i k / n) for k < n, as real and imaginary parts
    places: np.ndarray  # where each line of the half-length transform ends up, with line 0 again at the end


@functools.lru_cache(maxsize=8)
def _plan(n: int) -> _Plan | None:
    if n % 2 or not 4 * LANES <= n <= LONGEST:
        return None
    radices, rest, digits, places = [], n // 2, np.arange(n // 2 + 1), np.zeros(n // 2 + 1, np.int64)
    for radix in _RADICES:
        while rest % radix == 0:
            radices.append(radix)
            rest //= radix
            digits, digit = np.divmod(digits, radix)
            places += digit * rest * _POINT
    roots = np.exp(-2j * np.pi * np.arange(n) / n).astype(np.complex64).view(np.float32)
    return _Plan(np.array(radices), roots, places) if rest == 1 else None


class Transform:
    """Room for up to `count` rows of `n` samples. It is reused: fresh pages would cost more than the FFT."""

    def __init__(self, count: int, n: int, dtype: type) -> None:
        self._plan = _plan(n) if dtype is np.float32 and count > 1 else None
        if self._plan:
            count += -count % LANES
            self._z = aligned(((n + 3 * LANES) * LANES,), dtype)
        self.rows: np.ndarray = np.zeros((count, n), dtype)
        self._out: np.ndarray = np.empty((count, n // 2 + LANES), dtype)

    def magnitudes(self, count: int) -> np.ndarray:
        """Of the first `count` of `rows`: (count, at least n // 2 + 1). Later columns mean nothing."""
        if self._plan:
            _transform(self.rows[: count + -count % LANES], self._plan, self._z, self._out)
        else:
            import scipy.fft

            lines = scipy.fft.rfft(self.rows[:count], workers=1)
            np.abs(lines, out=self._out[:count, : lines.shape[1]])
        return self._out[:count]


@inlined
def _get(z: np.ndarray, at: int) -> Any:
    return load(z, at), load(z, at + LANES)


@inlined
def _put(z: np.ndarray, at: int, value: Any) -> None:
    store(z, at, value[0])
    store(z, at + LANES, value[1])


@inlined
def _turned(value: Any, roots: np.ndarray, k: int) -> Any:
    cos, sin = splat(roots, 2 * k), splat(roots, 2 * k + 1)
    return value[0] * cos - value[1] * sin, value[0] * sin + value[1] * cos


@inlined
def _turn_over(source: np.ndarray, at: int, step: int, target: np.ndarray, to: int, stride: int) -> None:
    """Transpose one 8 x 8 tile."""
    a, b, c, d = (
        load(source, at),
        load(source, at + step),
        load(source, at + 2 * step),
        load(source, at + 3 * step),
    )
    at += 4 * step
    e, f, g, h = (
        load(source, at),
        load(source, at + step),
        load(source, at + 2 * step),
        load(source, at + 3 * step),
    )
    for column in transpose((a, b, c, d, e, f, g, h)):
        store(target, to, column)
        to += stride


@inlined
def _four(z: np.ndarray, at: int, gap: int, roots: np.ndarray, k: int) -> None:
    (ar, ai), (br, bi), (cr, ci), (dr, di) = (
        _get(z, at),
        _get(z, at + gap),
        _get(z, at + 2 * gap),
        _get(z, at + 3 * gap),
    )
    ar, ai, cr, ci = ar + cr, ai + ci, ar - cr, ai - ci
    br, bi, dr, di = br + dr, bi + di, br - dr, bi - di
    _put(z, at, (ar + br, ai + bi))
    _put(z, at + gap, _turned((cr + di, ci - dr), roots, k))
    _put(z, at + 2 * gap, _turned((ar - br, ai - bi), roots, 2 * k))
    _put(z, at + 3 * gap, _turned((cr - di, ci + dr), roots, 3 * k))


@inlined
def _odd(z: np.ndarray, at: int, gap: int, roots: np.ndarray, k: int, radix: int, spare: int) -> None:
    """A butterfly of odd radix, from the sums and differences of mirrored inputs, which go to `spare`."""
    (zero_r, zero_i), unit = _get(z, at), len(roots) // 2 // radix
    sum_r, sum_i = zero_r, zero_i
    for j in range(1, radix // 2 + 1):
        (ar, ai), (br, bi) = _get(z, at + j * gap), _get(z, at + (radix - j) * gap)
        _put(z, spare + 2 * j * _POINT, (ar + br, ai + bi))
        _put(z, spare + (2 * j + 1) * _POINT, (ar - br, ai - bi))
        sum_r, sum_i = sum_r + ar + br, sum_i + ai + bi
    _put(z, at, (sum_r, sum_i))
    for q in range(1, radix // 2 + 1):
        even_r, even_i, odd_r, odd_i, angle = zero_r, zero_i, zero_r * 0, zero_i * 0, 0
        for j in range(1, radix // 2 + 1):
            angle += q if angle + q < radix else q - radix
            cos, sin = splat(roots, 2 * angle * unit), splat(roots, 2 * angle * unit + 1)
            (ar, ai), (br, bi) = _get(z, spare + 2 * j * _POINT), _get(z, spare + (2 * j + 1) * _POINT)
            even_r, even_i, odd_r, odd_i = (
                even_r + ar * cos,
                even_i + ai * cos,
                odd_r - bi * sin,
                odd_i + br * sin,
            )
        _put(z, at + q * gap, _turned((even_r + odd_r, even_i + odd_i), roots, q * k))
        _put(z, at + (radix - q) * gap, _turned((even_r - odd_r, even_i - odd_i), roots, (radix - q) * k))


@kernel
def _transform(rows: np.ndarray, plan: _Plan, z: np.ndarray, out: np.ndarray) -> None:
    """Even and odd samples are the two parts of a half-length transform, done in place by decimation."""
    n, width, (radices, roots, places) = rows.shape[1], out.shape[1], plan
    half, spare = n // 2, n * LANES
    for top in range(0, len(rows), LANES):
        for start in range(0, n, LANES):
            first = min(start, n - LANES)
            _turn_over(rows, top * n + first, n, z, first * LANES, LANES)
        span = half
        for radix in radices:
            step, gap = n // span, span // radix * _POINT
            for block in range(0, spare, span * _POINT):
                for j in range(span // radix):
                    at = block + j * _POINT
                    if radix == 4:
                        _four(z, at, gap, roots, j * step)
                    elif radix == 2:
                        (ar, ai), (br, bi) = _get(z, at), _get(z, at + gap)
                        _put(z, at, (ar + br, ai + bi))
                        _put(z, at + gap, _turned((ar - br, ai - bi), roots, j * step))
                    elif radix == 3:  # A constant radix lets the compiler unroll the butterfly.
                        _odd(z, at, gap, roots, j * step, 3, spare)
                    elif radix == 5:
                        _odd(z, at, gap, roots, j * step, 5, spare)
                    else:
                        _odd(z, at, gap, roots, j * step, 7, spare)
            span //= radix
        for first in range(0, half + 1, LANES):
            for lane in range(LANES):
                k = min(first + lane, half)
                (ar, ai), (br, bi) = _get(z, places[k]), _get(z, places[half - k])
                real, imaginary = _turned((ai + bi, br - ar), roots, k)
                real, imaginary = real + (ar + br), imaginary + (ai - bi)
                store(z, spare + lane * LANES, 0.5 * sqrt(real * real + imaginary * imaginary))
            _turn_over(z, spare, LANES, out, top * width + first, width)
