"""What the shape of a spectrum's noise floor says of the sensor and the machine."""

import functools
import itertools
import operator
from typing import NamedTuple

import numpy as np

_LOWEST_HZ = 100.0
_PER_OCTAVE = 4
_FLAT_DB = 3.0  # A floor this near its lowest level is the sensor's own noise...
_STEP_DB = 12.0  # ...if the two octaves below rise this far above it, which pink noise does not.
_RINGS_HZ = 2500.0  # Below this a smaller step will do, since it is less likely a housing's resonance.
_SKIRT = 8  # blocks to either side of a tone
_DEAD_DB = 45.0  # So far under the first two octaves, only leakage and rounding are left.


@functools.lru_cache(maxsize=64)
def _bands(step_hz: float, fs: float) -> tuple[np.ndarray, np.ndarray, list[float]]:
    """Each band's first floor, their count, and its upper edge. Anti-alias filters start at 0.4 fs."""
    lowest = min(_LOWEST_HZ, fs / 50)
    hz = np.geomspace(lowest, 0.4 * fs, round(_PER_OCTAVE * np.log2(0.4 * fs / lowest)) + 1)
    edges = np.unique(np.r_[1, np.maximum(1, np.rint(hz / step_hz)) + 1].astype(np.intp)[1:] - 1)
    edges = np.append(edges, edges[-1] + 1)
    return edges, np.diff(edges) * (np.log(10) / 10), (edges[1:] * step_hz).tolist()


class Shape(NamedTuple):
    bandwidth_hz: float  # up to which the signal holds more than the sensor's own noise
    relief_db: float  # the floor's largest rise, which only a resonance makes
    # Of the floor in a typical band, what may be the machine's: 0 if it lies on the sensor's flat noise, and
    # 1 from where it stands clear of that.
    share: float


def shape_of(floors: np.ndarray, power: np.ndarray, block: int, fs: float) -> Shape:
    """Of one recording.

    power: (bins,) up to half the sampling rate, under a sine taper. floors: its noise, every `block` bins.
    """
    step_hz = block * fs / 2 / len(power)
    levels, tops = _levels(floors, step_hz, fs)
    bandwidth = _bandwidth(levels, tops, fs)
    if bandwidth < fs / 2:  # The skirts of a towering tone lift the floor too, and are no filter's pass band.
        sums = np.add.reduceat(power, np.arange(0, len(power), block))
        distances = block * np.maximum(np.abs(np.arange(-_SKIRT, _SKIRT) + 0.5) - 0.75, 0.1)
        skirts = np.convolve(sums, (4 * distances**2) ** -2.0)[_SKIRT - 1 :][: len(floors)]
        flat = np.median(floors[len(floors) // 2 :])
        without = np.where(floors < skirts, np.minimum(floors, flat), floors)
        bandwidth = _bandwidth(*_levels(without, step_hz, fs), fs)
    # Resonances lie above the first octave, whose few floors are the least certain.
    upper = levels[min(_PER_OCTAVE, len(levels) - 1) :]
    relief = max(map(operator.sub, upper, itertools.accumulate(upper, min)))
    typical = sorted(upper)[len(upper) // 2] - min(upper)
    return Shape(bandwidth, relief, min(1.0, typical / _FLAT_DB))


def _levels(floors: np.ndarray, step_hz: float, fs: float) -> tuple[list[float], list[float]]:
    """Each band's floor in dB, and its upper edge in Hz."""
    edges, counts, tops = _bands(step_hz, fs)
    return (np.add.reduceat(np.log(floors[: edges[-1]]), edges[:-1]) / counts).tolist(), tops


def _bandwidth(levels: list[float], tops: list[float], fs: float) -> float:
    lowest, first = min(levels), levels[: 2 * _PER_OCTAVE]
    heard, audible = len(levels), max(lowest + _FLAT_DB, sum(first) / len(first) - _DEAD_DB)
    while heard and levels[heard - 1] < audible:
        heard -= 1
    # A floor that only falls towards the end is no sensor's: that one is flat for over an octave.
    if not 0 < heard < len(levels) - _PER_OCTAVE:
        return fs / 2
    if (
        max(levels[: 3 * _PER_OCTAVE]) < lowest + 2 * _FLAT_DB
    ):  # A filter passes the low end, and a resonance does not.
        return fs / 2
    step = max(levels[max(0, heard - 2 * _PER_OCTAVE) : heard]) - lowest
    return tops[heard - 1] if step > _STEP_DB * min(1, tops[heard - 1] / _RINGS_HZ) ** 0.5 else fs / 2
