"""What the shape of a spectrum's noise floor says of the sensor and the machine.

The loops are few and plain, so the kernel's own Python is its reference.
"""

import functools
import math

import numpy as np

from mbt_kernels._cpu import workspace
from mbt_kernels._cpu.jit import spliced
from mbt_kernels._cpu.simd import keep_small
from mbt_kernels._cpu.workspace import brief
from mbt_kernels.arrays import to_host
from mbt_kernels.envelope import bank

_LOWEST_HZ = 100.0
_PER_OCTAVE = 4
_FLAT_DB = 3.0  # A floor this near its lowest level is the sensor's own noise...
_STEP_DB = 12.0  # ...if the two octaves below rise this far above it, which pink noise does not.
_RINGS_HZ = 2500.0  # Below this a smaller step will do, since it is less likely a housing's resonance.
_SKIRT = 8  # blocks to either side of a tone
_SKIRT_SHAPE = (2 * np.maximum(np.abs(np.arange(-_SKIRT, _SKIRT) + 0.5) - 0.75, 0.1)) ** -4
_DEAD_DB = 45.0  # So far under the first two octaves, only leakage and rounding are left.
_TOP = 0.4  # of the sampling rate, where anti-alias filters start
_MOST_BANDS = 128

# The columns of a result: the hertz up to which the signal holds more than the sensor's own noise; the
# floor's largest rise in dB, which only a resonance makes; and of the floor in a typical band, the share that
# may be the machine's, which is 0 on the sensor's flat noise and 1 from where it stands clear of that.
BANDWIDTH, RELIEF, SHARE = COLUMNS = range(3)
WORK = 2, _MOST_BANDS  # the shape of the work array


def find(spectra: bank.Spectra, grid: bank.Grid) -> np.ndarray:
    """(n, COLUMNS). `spectra` may lie on a GPU."""
    shapes = _shapes(to_host(spectra.power_floors), grid)
    discount_skirts(shapes, spectra, grid)
    return shapes


def discount_skirts(shapes: np.ndarray, spectra: bank.Spectra, grid: bank.Grid) -> None:
    """Look again at each narrow bandwidth in what `find_all` gave."""
    for item, shape in enumerate(shapes.tolist()):
        if shape[BANDWIDTH] < grid.fs / 2:
            floors, power = to_host(spectra.power_floors[item]), to_host(spectra.power[item])
            shapes[item, BANDWIDTH] = _shapes(_without_skirts(floors, power, grid.block)[None], grid)[
                0, BANDWIDTH
            ]


def _without_skirts(floors: np.ndarray, power: np.ndarray, block: int) -> np.ndarray:
    """The skirts of a towering tone lift the floor too, and are no filter's pass band."""
    sums = np.add.reduceat(power, np.arange(0, len(power), block))
    skirts = np.convolve(sums, _SKIRT_SHAPE / float(block) ** 4)[_SKIRT - 1 :][: len(floors)]
    upper = np.sort(floors[len(floors) // 2 :])
    flat = (upper[len(upper) // 2] + upper[(len(upper) - 1) // 2]) / 2
    return np.where(floors < skirts, np.minimum(floors, flat), floors)


def _shapes(floors: np.ndarray, grid: bank.Grid) -> np.ndarray:
    shapes = np.empty((len(floors), len(COLUMNS)))
    find_all(floors, *bands(grid), workspace.floats("floor", *WORK), shapes)
    return shapes


@functools.lru_cache(maxsize=512)
def bands(grid: bank.Grid) -> tuple[float, float, int, float, float]:
    """What `find_all` takes after the floors."""
    lowest = min(_LOWEST_HZ, grid.fs / 50)
    steps = min(round(_PER_OCTAVE * math.log2(_TOP * grid.fs / lowest)), _MOST_BANDS - 1)
    per_hertz, ratio = grid.size / grid.fs / grid.block, (_TOP * grid.fs / lowest) ** (1 / steps)
    return lowest * per_hertz, ratio, steps, per_hertz, grid.fs / 2


@brief
def find_all(
    floors: np.ndarray, lowest: float, ratio: float, steps: int, per_hertz: float, nyquist: float,
    work: np.ndarray, shapes: np.ndarray,
) -> None:  # fmt: skip
    """The bands start at the floor `lowest` and rise by `ratio`. Those that share their floors are one."""
    keep_small()
    levels, tops = work[0], work[1]  # each band's floor in dB, and its upper edge in Hz
    for item in range(len(floors)):
        count, place, start = 0, lowest, max(1, int(lowest + 0.5))
        for step in range(steps + 1):
            place *= ratio
            stop = min(int(place + 0.5) if step < steps else start + 1, floors.shape[1])
            if stop > start:
                total = 0.0
                for edge in range(start, stop):
                    total += math.log(floors[item, edge])
                levels[count], tops[count] = total / (stop - start) * (10 / math.log(10)), stop / per_hertz
                count, start = count + 1, stop
        shapes[item, BANDWIDTH] = _bandwidth(levels, tops, count, nyquist)
        # Resonances lie above the first octave, whose few floors are the least certain.
        first, least, relief, median = min(_PER_OCTAVE, count - 1), math.inf, 0.0, -math.inf
        for band in range(first, count):
            least = min(least, levels[band])
            relief, lower = max(relief, levels[band] - least), 0
            for other in range(first, count):
                lower += levels[other] < levels[band]
            if lower <= (count - first) // 2:
                median = max(median, levels[band])
        shapes[item, RELIEF], shapes[item, SHARE] = relief, min(1.0, (median - least) / _FLAT_DB)


@spliced
def _bandwidth(levels: np.ndarray, tops: np.ndarray, count: int, nyquist: float) -> float:
    least, low_mean, low_peak = math.inf, 0.0, -math.inf
    for band in range(count):
        least = min(least, levels[band])
        if band < 2 * _PER_OCTAVE:
            low_mean += levels[band] / min(count, 2 * _PER_OCTAVE)
        if band < 3 * _PER_OCTAVE:
            low_peak = max(low_peak, levels[band])
    heard, audible = count, max(least + _FLAT_DB, low_mean - _DEAD_DB)
    while heard and levels[heard - 1] < audible:
        heard -= 1
    # A floor that only falls towards the end is no sensor's: that one is flat for over an octave.
    if heard == 0 or heard >= count - _PER_OCTAVE:
        return nyquist
    if low_peak < least + 2 * _FLAT_DB:  # A filter passes the low end, and a resonance does not.
        return nyquist
    step = 0.0
    for band in range(max(0, heard - 2 * _PER_OCTAVE), heard):
        step = max(step, levels[band] - least)
    return tops[heard - 1] if step > _STEP_DB * math.sqrt(min(1.0, tops[heard - 1] / _RINGS_HZ)) else nyquist
