"""A first look at recordings for damage, which clears nearly all of them.

The loops are few and plain, so the kernel's own Python is its reference.
"""

import numpy as np

from mbt_kernels._cpu import threads
from mbt_kernels._cpu.simd import (
    LANES,
    bit_count,
    equal_lanes,
    keep_small,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    total,
)
from mbt_kernels._cpu.workspace import in_place
from mbt_kernels.arrays import read_only

SHORTEST = 16  # samples: the widest vector
_SAMPLES_PER_THREAD = 1 << 19
_EVERY_FOURTH = 0x1111  # of the lanes

# The columns of a result: the highest and the lowest sample, or NaN if any is not finite; how many samples
# are one of those two; and how many aligned blocks of four samples end as they begin.
TOP, BOTTOM, ON_RAILS, STILL = COLUMNS = range(4)


def screen(samples: np.ndarray) -> np.ndarray:
    """(n, COLUMNS), from float32 or float64 rows of at least SHORTEST samples."""
    counts, rows = np.empty((len(samples), len(COLUMNS))), read_only(samples, samples.dtype)
    if rows.size < 2 * _SAMPLES_PER_THREAD:
        _screen(rows, counts)
    else:
        threads.spread(lambda start, stop: _screen(rows[start:stop], counts[start:stop]), len(rows))
    return counts


@in_place
def _screen(rows: np.ndarray, counts: np.ndarray) -> None:
    keep_small()
    for item in range(len(rows)):
        x = rows[item]
        tops = bottoms = load(x, len(x) - LANES)
        zeros = tops * 0  # A sample that is not finite leaves NaN here.
        for i in range(0, len(x) - LANES, LANES):
            values = load(x, i)
            tops, bottoms, zeros = maximum(tops, values), minimum(bottoms, values), zeros + values * 0
        top, bottom, on_rails, still = largest(tops), smallest(bottoms), 0, 0
        whole = (len(x) - 3) // LANES * LANES
        for i in range(0, whole, LANES):
            values = load(x, i)
            on_rails += bit_count(equal_lanes(values, top) | equal_lanes(values, bottom))
            still += bit_count(equal_lanes(values, load(x, i + 3)) & _EVERY_FOURTH)
        for i in range(whole, len(x)):
            on_rails += (x[i] == top) | (x[i] == bottom)
            still += i % 4 == 3 and x[i - 3] == x[i]
        is_finite = total(zeros) == 0
        counts[item, TOP], counts[item, BOTTOM] = (top, bottom) if is_finite else (np.nan, np.nan)
        counts[item, ON_RAILS], counts[item, STILL] = on_rails, still
