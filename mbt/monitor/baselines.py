"""The baselines of one point: one for each series at each of the speeds that it has run at."""

import math
from typing import Any, NamedTuple

import numpy as np

from mbt.monitor.measurements import SERIES, Layouts
from mbt.monitor.sources import is_band
from mbt_kernels._cpu.jit import helper, inlined, kernel

NEVER = np.iinfo(np.int64).max  # in place of a visit
_LEAST_LEVEL = 1e-37  # stands in for no amplitude at all, so that any later one has grown
_CELL = np.dtype(
    [
        ("count", "i4"),  # of the visits in it
        ("first", "f4"),
        ("floor", "f4"),  # of the first
        ("median", "f4"),
        ("level", "f4"),  # what growth is measured against
    ]
)
# One line of one record against its baseline. What is of that is 0 where there is none.
COMPARISON = np.dtype(
    [
        ("level", "f4"),
        ("floor", "f4"),
        ("baseline", "f4"),  # with all that is allowed for
        ("median", "f4"),  # of the baseline's visits, with nothing allowed for
        ("least", "f4"),  # the same, less what a lower speed or another axis explains
        ("is_pooled", "?"),  # with a neighbouring band, so it says nothing of this line's own baseline
    ],
    align=True,
)


class Baselines(NamedTuple):
    """Its series are numbered as the point met them."""

    cells: np.ndarray  # (series, speeds) of _CELL
    levels: np.ndarray  # (series, speeds, baseline_visits): those of each cell's visits, rising
    series: np.ndarray  # of SERIES
    born: np.ndarray  # the visit at which each series got its first baseline, or NEVER
    origin: np.ndarray  # the speed of that baseline
    checked: np.ndarray  # for an axis's RMS, the setup in which its bearing was last checked, or NEVER
    speeds: np.ndarray  # rpm; NaN for visits that state none
    numbers: np.ndarray  # for each series of the Layouts that the point has, its number here
    speed_of: np.ndarray  # for each of the point's records, its entry in `speeds`


@kernel
def empty_baselines(heads: np.ndarray, layouts: Layouts, numbers: np.ndarray, limits: Any) -> Baselines:
    """With room for one point's records. `numbers` is as long as `layouts.series`, and may hold anything."""
    met = np.empty(len(layouts.series), np.int64)
    speeds, speed_of = np.empty(len(heads)), np.empty(len(heads), np.int64)
    series_count = speed_count = 0
    for record in range(len(heads)):
        head = heads[record]
        if record == 0 or head.setup != heads[record - 1].setup:
            for line in layouts.lines[layouts.starts[head.setup] : layouts.starts[head.setup + 1]]:
                if not (0 <= numbers[line] < series_count and met[numbers[line]] == line):
                    numbers[line], met[series_count] = series_count, line
                    series_count += 1
        speed_of[record] = _same_speed(head.rpm, speeds[:speed_count], limits)
        if speed_of[record] == speed_count:
            speeds[speed_count] = head.rpm
            speed_count += 1
    series, born = np.empty(series_count, SERIES), np.empty(series_count, np.int64)
    for number in range(series_count):
        series[number], born[number] = layouts.series[met[number]], NEVER
    cells = np.zeros((series_count, speed_count), _CELL)
    levels = np.empty((series_count, speed_count, limits.baseline_visits), np.float32)
    return Baselines(
        cells, levels, series, born, np.zeros_like(born), born.copy(), speeds[:speed_count], numbers, speed_of
    )


@inlined
def distance(one: float, other: float) -> float:
    """The ratio of two speeds or frequencies, the larger over the smaller. Unknown is far from known."""
    if one == other or (math.isnan(one) and math.isnan(other)):
        return 1.0
    if math.isnan(one) or math.isnan(other):
        return 1e30
    return max(one, other) / min(one, other)


@inlined
def _same_speed(rpm: float, speeds: np.ndarray, limits: Any) -> int:
    """The nearest of `speeds` that counts as the same, or else their count."""
    nearest, least = len(speeds), 1 + limits.same_speed
    for speed in range(len(speeds)):
        if distance(rpm, speeds[speed]) <= least:
            nearest, least = speed, distance(rpm, speeds[speed])
    return nearest


@inlined
def _allowance(rpm: float, usual_rpm: float, limits: Any) -> float:
    """The rise that a higher speed explains. It is bounded, since the speed may be mistyped."""
    if rpm > usual_rpm:
        return min((rpm / usual_rpm) ** limits.speed_power, limits.plan)
    return 1.0


@helper
def _nearest_speed(baselines: Baselines, series: int, rpm: float) -> int:
    """Of the speeds at which a series has a baseline."""
    nearest, least = 0, math.inf
    for speed in range(len(baselines.speeds)):
        apart = distance(rpm, baselines.speeds[speed])
        if baselines.cells[series, speed].count and apart < least:
            nearest, least = speed, apart
    return nearest


@helper
def _lender(baselines: Baselines, series: int, visit: int, rpm: float) -> int:
    """The series whose baseline stands in for that of a new one, or -1.

    It measures the same source and quantity. The same axis is preferred, then the oldest series, so that a
    chain of loans cannot creep upwards, then the nearest in frequency, and then the loudest.
    """
    own = baselines.series[series]
    best, best_rank = -1, (True, NEVER, math.inf, 0.0)
    for other in range(len(baselines.series)):
        theirs, born = baselines.series[other], baselines.born[other]
        is_alike = (
            theirs.source == own.source and theirs.shaft == own.shaft and theirs.quantity == own.quantity
        )
        if born >= visit or not is_alike:
            continue
        level = baselines.cells[other, _nearest_speed(baselines, other, rpm)].level
        rank = (theirs.axis != own.axis, born, distance(own.hertz, theirs.hertz), -1.0 * level)
        if rank < best_rank:
            best, best_rank = other, rank
    return best


@inlined
def compare(
    baselines: Baselines, record: int, visit: int, rpm: float, lines: np.ndarray, values: np.ndarray,
    limits: Any, comparisons: np.ndarray,
) -> None:  # fmt: skip
    """Fill in a COMPARISON for each line of one of the point's records."""
    speed = baselines.speed_of[record]
    faster = _allowance(rpm, baselines.speeds[speed], limits)
    # At another speed a shaft line may meet the mains' hum, and at a mistyped one it is looked for amiss. So
    # a baseline is then at least its floor, under which such a line may have lain.
    has_moved = distance(rpm, baselines.speeds[speed]) > 1 + limits.same_rate
    for line in range(len(lines)):
        series, comparison = baselines.numbers[lines[line]], comparisons[line]
        scale, comparison.is_pooled = 1.0, False
        if baselines.series[series].integrations != 0:
            scale = 1 / rpm if baselines.series[series].integrations > 0 else rpm
        comparison.level, comparison.floor = scale * values[2 * line], scale * values[2 * line + 1]
        cell = baselines.cells[series, speed]
        if cell.count == 0:
            _borrow(baselines, series, visit, rpm, limits, comparison)
            continue
        floor = cell.floor if has_moved else 0
        comparison.baseline, comparison.median = max(cell.level, floor) * faster, max(cell.median, floor)
        comparison.least = cell.median
    if len(lines) and distance(rpm, baselines.speeds[baselines.origin[baselines.numbers[lines[0]]]]) > 1:
        for step in range(-1, 2, 2):  # down and up
            displaced = 0.0
            for line in range(1, len(lines) - 1) if step > 0 else range(len(lines) - 1, 0, -1):
                if _is_band(baselines, lines[line]) and _is_band(baselines, lines[line + step]):
                    displaced = _pool(comparisons[line], comparisons[line + step], displaced, limits)


@inlined
def _pool(giver: Any, taker: Any, displaced: float, limits: Any) -> float:
    """Judge two neighbouring bands as one, if a change of speed may have carried a tone over their edge.

    A tone's harmonics cross their edges together, so a band that has taken one may have passed its own on.
    `displaced` is the giver's own baseline if that is so, and otherwise 0. It returns the same of the taker.
    """
    if displaced > 0:
        level, baseline, least = taker.level, math.hypot(displaced, taker.baseline), giver.least
    elif giver.level * limits.calm < giver.median:
        level, baseline = math.hypot(giver.level, taker.level), math.hypot(giver.baseline, taker.baseline)
        least = math.hypot(giver.least, taker.least)
    else:
        return 0.0
    own = taker.baseline
    if own == 0 or not giver.least < limits.calm * level < limits.calm**2 * baseline:
        return 0.0
    if taker.level > limits.calm * own and least < limits.calm * level:
        taker.baseline = taker.median = taker.level * baseline / level
        giver.is_pooled = taker.is_pooled = True
    return own if giver.least < limits.calm * taker.level else 0.0


@inlined
def _is_band(baselines: Baselines, line: int) -> bool:
    return is_band(baselines.series[baselines.numbers[line]].source)


@helper
def _borrow(baselines: Baselines, series: int, visit: int, rpm: float, limits: Any, comparison: Any) -> None:
    """Compare a line with its baseline at the nearest speed or, if it is new, with a lender's."""
    margin = 1.0  # by which a sound machine's line may differ from the baseline, either way
    if baselines.born[series] == NEVER:
        series, margin = _lender(baselines, series, visit, rpm), limits.watch
        if series < 0:
            comparison.baseline = comparison.median = comparison.least = 0
            return
    speed = _nearest_speed(baselines, series, rpm)
    cell, usual_rpm = baselines.cells[series, speed], baselines.speeds[speed]
    comparison.baseline = max(cell.level, cell.floor) * margin * _allowance(rpm, usual_rpm, limits)
    comparison.median = max(cell.median, cell.floor)
    comparison.least = cell.median / (margin * _allowance(usual_rpm, rpm, limits))


@inlined
def learn(
    baselines: Baselines, record: int, visit: int, rpm: float, lines: np.ndarray, is_after_repair: bool,
    limits: Any, comparisons: np.ndarray,
) -> None:  # fmt: skip
    """Let the lines of a running machine join their baselines, unless they have grown."""
    speed = baselines.speed_of[record]
    faster = _allowance(rpm, baselines.speeds[speed], limits)
    for line in range(len(lines)):
        series, comparison = baselines.numbers[lines[line]], comparisons[line]
        is_full = baselines.cells[series, speed].count == limits.baseline_visits
        if is_after_repair and comparison.level * limits.watch < comparison.least:
            _empty(baselines, series)  # It held the fault that has been repaired.
            baselines.origin[series] = speed
        elif is_full or comparison.is_pooled or _has_grown(baselines, series, rpm, comparison, limits):
            continue
        if baselines.born[series] == NEVER:
            baselines.born[series], baselines.origin[series] = visit, speed
        cell, level = baselines.cells[series, speed], max(comparison.level / faster, _LEAST_LEVEL)
        if cell.count == 0:
            cell.first, cell.floor = level, comparison.floor / faster
        _admit(cell, baselines.levels[series, speed], level, limits)


@helper
def _has_grown(baselines: Baselines, series: int, rpm: float, comparison: Any, limits: Any) -> bool:
    """Whether a line is too high to join a baseline."""
    if comparison.baseline == 0:
        return False
    if comparison.level >= min(limits.calm * comparison.baseline, limits.plan * comparison.median):
        return True
    if baselines.born[series] == NEVER:
        return False
    # It is held against the very first visit too, or a slow fault would lift its baseline step by step.
    cell, first_rpm = (
        baselines.cells[series, baselines.origin[series]],
        baselines.speeds[baselines.origin[series]],
    )
    first = cell.first if distance(rpm, first_rpm) <= 1 + limits.same_rate else max(cell.first, cell.floor)
    faster = (rpm / first_rpm) ** limits.speed_power if rpm > first_rpm else 1.0
    return comparison.level >= limits.calm * first * faster


@helper
def _admit(cell: Any, levels: np.ndarray, level: float, limits: Any) -> None:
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
def _empty(baselines: Baselines, series: int) -> None:
    for speed in range(len(baselines.speeds)):
        baselines.cells[series, speed].count = 0


@helper
def forget_all(baselines: Baselines) -> None:
    for series in range(len(baselines.series)):
        _empty(baselines, series)
        baselines.born[series] = baselines.checked[series] = NEVER
