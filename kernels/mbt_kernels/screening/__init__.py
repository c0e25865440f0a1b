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
from mbt_kernels.arrays import read_only_floats

SHORTEST = 16  # samples: the widest vector
_SAMPLES_PER_THREAD = 1 << 19
RUN = 8  # equal samples in a row

# The columns of a result: the highest and the lowest sample, or NaN if any is not finite; how many samples
# are one of those two; and how many begin a RUN.
TOP, BOTTOM, ON_RAILS, STILL = COLUMNS = range(4)


def screen(samples: np.ndarray) -> np.ndarray:
    """(n, COLUMNS), from rows of at least SHORTEST samples."""
    counts, rows = np.empty((len(samples), len(COLUMNS))), read_only_floats(samples)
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
        whole = (len(x) - RUN + 1) // LANES * LANES
        for i in range(0, whole, LANES):
            values = load(x, i)
            on_rails += bit_count(equal_lanes(values, top) | equal_lanes(values, bottom))
            runs = equal_lanes(values, load(x, i + RUN - 1))
            if runs:
                for lag in range(1, RUN - 1):
                    runs &= equal_lanes(values, load(x, i + lag))
                still += bit_count(runs)
        run, held = 0, top
        for i in range(whole, len(x)):
            on_rails += (x[i] == top) | (x[i] == bottom)
            run = run + 1 if x[i] == held else 1
            held = x[i]
            still += run >= RUN
        is_finite = total(zeros) == 0
        counts[item, TOP], counts[item, BOTTOM] = (top, bottom) if is_finite else (np.nan, np.nan)
        counts[item, ON_RAILS], counts[item, STILL] = on_rails, still
