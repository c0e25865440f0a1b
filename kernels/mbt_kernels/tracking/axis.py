"""The frames and the logarithmic axis, which the reference and the kernel share."""

import math
from typing import NamedTuple

import numpy as np

STEP = 0.004  # of the axis, as a logarithm. A line in the 25th order is 2.5 steps wide.
HOPS = 4  # in a frame
APART = 3  # hops between frames that hardly overlap, and so share no noise
PADDING = 2  # points of a frame's transform, for each of its own
STRIDE = 16  # points of a frame from one given time to the next
LOWEST_ORDER = 0.7
SLOPE_ORDERS = 0.5  # to either side, whose mean height is the slope under a peak
FARTHEST_COST = 0.2  # share of its score that the largest lag loses
KEENNESS = 24  # Lags are averaged with their scores to this power.


class Axis(NamedTuple):
    width: int  # points in a frame
    top: int  # bins of its transform that count
    reach: int  # SLOPE_ORDERS in bins
    places: np.ndarray  # the fractional bin at each step
    weights: np.ndarray  # of each step. Low orders fill more of the axis, and say less.

    @classmethod
    def of(cls, width: int, turns: float, top: int) -> "Axis":
        """For frames of `width` points and so many `turns`."""
        order = PADDING * turns
        count = int(math.log((top - 1) / (LOWEST_ORDER * order)) / STEP) // 16 * 16
        rise = np.exp(STEP * np.arange(-count, 0, dtype=np.float32))
        return cls(width, top, round(SLOPE_ORDERS * order), (top - 1) * rise, np.sqrt(rise))


def frame_count(times: int, width: int) -> int:
    return ((times - 1) * STRIDE - width) // (width // HOPS) + 1
