"""Overall levels, bands and shaft harmonics, from each recording's power spectrum."""

import functools
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mbt.core.answer import record
from mbt.core.levels import BAND_EDGES, ORDERS, Levels, integrations, millimetres
from mbt_kernels.arrays import Array, namespace, on_gpu, to_host
from mbt_kernels.envelope import velocity

# ISO 20816-3 takes velocity from 10 to 1,000 Hz, and from 2 Hz at 600 rpm and below.
LOW_HZ, SLOW_LOW_HZ, HIGH_HZ, SLOW_RPM = 10.0, 2.0, 1000.0, 600.0
SLOWEST_RPM = 120.0  # that the standard grades
WHOLE_REVOLUTIONS = 2.5  # With fewer, part of the shaft's line lies among what is left of the mean.
COARSEST_HZ = 50.0  # A spectrum with wider lines says nothing of velocity.
SPEED_ERROR = 0.02  # of a stated speed
LEAST_REVOLUTIONS = 8  # Fewer do not keep half orders apart.
_SPREADS = {1: 0.75, 0: 1.0, -1: 0.0}  # by the integrations: they undo the tilt that the taper gives a sum
_ORDERS = np.array(ORDERS, float)
_REACH = ORDERS[-1] * (1 + SPEED_ERROR)  # the highest order that is needed
_HARMONICS = slice(velocity.FIRST_ORDER, velocity.FIRST_ORDER + len(ORDERS))
_SHARES = slice(_HARMONICS.stop, _HARMONICS.stop + len(ORDERS))
_PIECE = 1 << 20  # A longer recording is measured in pieces, so that memory stays bounded.
_HOST_TILE, _GPU_TILE = 1 << 16, 1 << 25  # samples at a time


class Spectra(NamedTuple):
    """All that levels are made from, for n recordings with their means removed and under a sine taper."""

    power: Array  # (n, lines) float32, from 0 Hz to half the sampling rate, on either device
    scales: np.ndarray  # (n, 3) on the host: the RMS, the peak, and the gain of the samples behind `power`
    per_power: float  # times `power` and the gain's square, it gives the mean square in each line
    step: float  # Hz between lines
    seconds: float  # under the taper


def measure(samples: Array, fs: float, unit: str | None, rpms: Sequence[float | None]) -> list[Levels]:
    """The levels of each row of `samples`, (n, time), whose shaft turns at its entry in `rpms`."""
    rows = max(1, (_GPU_TILE if on_gpu(samples) else _HOST_TILE) // samples.shape[1])
    return [
        levels
        for first in range(0, len(samples), rows)
        for levels in from_spectra(
            spectra(samples[first : first + rows], fs), unit, rpms[first : first + rows]
        )
    ]


def why_no_zone(slowest_rpm: float | None, is_known: bool, seconds: float, fs: float) -> str | None:
    """A sentence, if the velocity's band cannot hold the shaft's speed, where most of the velocity lies.

    is_known: whether `slowest_rpm` is the speed that the levels were measured at, and not a range's low end.
    """
    rpm = slowest_rpm or SLOW_RPM
    if rpm < SLOWEST_RPM:
        cause = f"ISO 20816-3 starts at {SLOWEST_RPM:g} rpm"
    elif rpm < SLOW_RPM and not is_known:
        cause = f"the shaft may turn slower than the {LOW_HZ:g} Hz at which the band starts"
    elif rpm / 60 * seconds < WHOLE_REVOLUTIONS or seconds * COARSEST_HZ < 1:
        needed = max(WHOLE_REVOLUTIONS * 60 / rpm, 1 / COARSEST_HZ)
        cause = f"the recording is too short to hold the shaft's own vibration, which takes {needed:.2g} s"
    elif rpm / 60 > min(HIGH_HZ, fs / 2):
        cause = f"the shaft turns faster than the {min(HIGH_HZ, fs / 2):,g} Hz at which the band ends"
    else:
        return None
    return f"No ISO zone is given, and the velocity may be far higher than it reads: {cause}."


def spectra(samples: Array, fs: float, piece: int = _PIECE) -> Spectra:
    """The spectra of rows, (n, time), that are finite and not flat, averaged over pieces of equal length."""
    import scipy.fft

    xp, total = namespace(samples), samples.shape[1]
    rfft = xp.fft.rfft if on_gpu(samples) else scipy.fft.rfft
    exact = np.result_type(samples.dtype, np.float32)
    mean = samples.mean(axis=1, keepdims=True, dtype=np.float64).astype(exact)
    peak = xp.maximum(samples.max(axis=1, keepdims=True) - mean, mean - samples.min(axis=1, keepdims=True))
    pieces = -(-total // piece)
    length = total // pieces
    size = scipy.fft.next_fast_len(length, real=True)
    taper = xp.asarray(_taper(length))
    power = square = 0
    for start in range(0, pieces * length, length):
        # Divided by the peak, samples of any gain have squares that float32 can hold.
        centred = samples[:, start : start + length] - mean
        centred /= peak
        centred = centred.astype(np.float32, copy=False)
        square += xp.square(centred).mean(axis=1)
        centred *= taper
        lines = rfft(centred, size)
        power += xp.square(lines.real) + xp.square(lines.imag)
    peaks = to_host(peak)[:, 0].astype(float)
    rms = peaks * np.sqrt(to_host(square) / pieces)
    scales = np.stack([rms, peaks, peaks], axis=1)
    return Spectra(power, scales, 4 / (pieces * length * size), fs / size, length / fs)


@functools.lru_cache(maxsize=4)
def _taper(length: int) -> np.ndarray:
    return np.sin(np.pi / length * (np.arange(length) + 0.5)).astype(np.float32)


def from_spectra(spectra: Spectra, unit: str | None, rpms: Sequence[float | None]) -> list[Levels]:
    """`measure`, for a caller that has the spectra already."""
    power, scales, per_power, step, seconds = spectra
    speeds = [rpm or 0.0 for rpm in rpms]
    reach = HIGH_HZ * 2 ** math.ceil(math.log2(max(1, max(speeds) / 60 * _REACH / HIGH_HZ)))
    edges, band = _plan(power.shape[1], step, seconds, reach, integrations(unit))
    if on_gpu(power):
        power, edges = _condensed(power, edges, band.lines)
    to_mm, is_resolved = millimetres(unit), band.low < band.high and seconds * COARSEST_HZ >= 1
    rows = velocity.find(power, scales, per_power, np.array(speeds, float), edges, band, to_mm or 1.0)
    levels = []
    for row, rpm in zip(map(tuple, rows.tolist()), speeds, strict=True):
        rms, peak, velocity_rms, dominant = row[: velocity.FIRST_ORDER]
        harmonics, shares = row[_HARMONICS], row[_SHARES]
        if not (is_resolved and to_mm):
            velocity_rms = dominant = None
        if not is_resolved or rpm < LEAST_REVOLUTIONS * 60 / seconds:
            harmonics = shares = ()
        levels.append(
            record(Levels, (rms, peak, velocity_rms, row[_SHARES.stop :], harmonics, shares, dominant))
        )
    return levels


def _condensed(power: Array, edges: np.ndarray, lines: int) -> tuple[np.ndarray, np.ndarray]:
    """From a GPU, only the first `lines` and then each band's sum as one more, with the edges of those."""
    # CuPy's reduceat subtracts running sums, which loses a quiet band beside a loud one.
    sums = [power[:, low:high].sum(axis=1, keepdims=True) for low, high in pairwise(edges.tolist())]
    joined = namespace(power).concatenate([power[:, :lines], *sums], axis=1)
    return to_host(joined), lines + np.arange(len(edges))


@functools.lru_cache(maxsize=256)
def _plan(
    lines: int, step: float, seconds: float, reach: float, integrations: int
) -> tuple[np.ndarray, velocity.Band]:
    """The first line of each band and the end of the last, and the velocity's band."""
    edges = [math.ceil(edge / step) for edge in BAND_EDGES]
    # The last band ends at half the sampling rate, and is left out if little of it lies below that.
    count = sum(1.2 * edge < lines for edge in edges)
    bands = np.array(sorted({min(edge, lines) for edge in edges[: count + 1]}), np.intp)
    needed, spread = min(lines, int(reach / step) + 4), _SPREADS[integrations] / seconds**2
    # A tone on a limit is inside the band with its neighbours. The first lines hold what is left of the mean.
    slow_low, low = (
        math.ceil(max(edge - 1.1 / seconds, 1.5 / seconds) / step) for edge in (SLOW_LOW_HZ, LOW_HZ)
    )
    high = min(needed, int((HIGH_HZ + 1.1 / seconds) / step) + 1)
    return bands, velocity.Band(
        needed,
        spread,
        integrations,
        step,
        slow_low,
        low,
        high,
        SLOW_RPM,
        SLOWEST_RPM,
        _ORDERS,
        SPEED_ERROR,
    )
