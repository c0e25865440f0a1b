"""The baselines of one point: one for each series at each of the speeds that it has run at."""

import math
from typing import Any, NamedTuple

import numpy as np

from mbt_kernels._cpu.jit import helper, inlined

BASELINE = np.dtype(
    [
        ("count", "i4"),  # of the visits in it
        ("first", "f4"),
        ("median", "f4"),
        ("level", "f4"),  # what growth is measured against
    ]
)
UNBORN = np.iinfo(np.int64).max


class Baselines(NamedTuple):
    """Series are numbered as the point met them."""

    cells: np.ndarray  # (series, speeds) of BASELINE
    visits: np.ndarray  # (series, speeds, baseline_visits): the levels in each, rising
    series: np.ndarray  # of measurements.SERIES
    born: np.ndarray  # the visit at which each series got its first baseline, or UNBORN
    speeds: np.ndarray  # rpm; NaN for visits that state none


@inlined
def is_same_speed(rpm: float, other: float, limits: Any) -> bool:
    if math.isnan(rpm) or math.isnan(other):
        return math.isnan(rpm) and math.isnan(other)
    return max(rpm, other) <= min(rpm, other) * (1 + limits.same_speed)


@inlined
def distance(one: float, other: float) -> float:
    """The ratio of two speeds or frequencies, the larger over the smaller. An unknown one is far from all."""
    if math.isnan(one) or math.isnan(other):
        return 1e30
    return 1.0 if one == other else max(one, other) / min(one, other)


@inlined
def allowance(rpm: float, usual_rpm: float, limits: Any) -> float:
    """The rise that a higher speed explains. It is bounded, since the speed may be mistyped."""
    if rpm > usual_rpm:
        return min((rpm / usual_rpm) ** limits.speed_power, limits.plan)
    return 1.0


@helper
def nearest_speed(baselines: Baselines, series: int, rpm: float) -> int:
    """Of the speeds at which a series has a baseline."""
    nearest, least = -1, math.inf
    for speed in range(len(baselines.speeds)):
        apart = distance(rpm, baselines.speeds[speed])
        if baselines.cells[series, speed].count and apart < least:
            nearest, least = speed, apart
    return nearest


@helper
def lender(baselines: Baselines, series: int, visit: int, rpm: float) -> int:
    """The series whose baseline stands in for that of a new one, or -1.

    It measures the same source and quantity. The same axis is preferred, then the oldest series, so that a
    chain of loans cannot creep upwards, then the nearest in frequency, and then the loudest.
    """
    own = baselines.series[series]
    best, best_rank = -1, (True, UNBORN, math.inf, 0.0)
    for other in range(len(baselines.series)):
        theirs = baselines.series[other]
        if baselines.born[other] >= visit or theirs.source != own.source or theirs.quantity != own.quantity:
            continue
        level = baselines.cells[other, nearest_speed(baselines, other, rpm)].level
        rank = (
            theirs.axis != own.axis,
            baselines.born[other],
            distance(own.hertz, theirs.hertz),
            -1.0 * level,
        )
        if rank < best_rank:
            best, best_rank = other, rank
    return best


@helper
def admit(baselines: Baselines, series: int, speed: int, level: float, visit: int, limits: Any) -> None:
    """Add a level to a baseline that is not full, unless it has grown against the first one there."""
    cell, levels = baselines.cells[series, speed], baselines.visits[series, speed]
    if cell.count == 0:
        cell.first = level
        baselines.born[series] = min(baselines.born[series], visit)
    elif level >= limits.calm * cell.first:
        return
    place = cell.count
    while place > 0 and levels[place - 1] > level:
        levels[place] = levels[place - 1]
        place -= 1
    levels[place] = level
    cell.count += 1
    cell.median = levels[cell.count // 2]
    # The highest, so that a baseline never rises because a fault began earlier and left it fewer visits.
    # The median bounds it, so that a knock at the first visit does not hide what comes later.
    cell.level = min(levels[cell.count - 1], limits.calm * cell.median)


@helper
def forget(baselines: Baselines, series: int) -> None:
    baselines.born[series] = UNBORN
    for speed in range(len(baselines.speeds)):
        baselines.cells[series, speed].count = 0
