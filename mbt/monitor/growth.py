"""Growth: each line's amplitude over its baseline, and whether each visit could be checked at all."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mbt.analysis.shaft import LOWEST_RING_HZ
from mbt.monitor.baselines import (
    BASELINE,
    UNBORN,
    Baselines,
    admit,
    allowance,
    distance,
    forget,
    is_same_speed,
    lender,
    nearest_speed,
)
from mbt.monitor.limits import Limits
from mbt.monitor.measurements import REBASE, REPAIR, SERIES, Events, Layouts, Measurements
from mbt.monitor.records import (
    ABSENT,
    BAD,
    CLIPPED,
    FAINT,
    NAMED,
    NOT_RUN,
    RAN,
    RUNNING,
    STOPPED,
    ZONES,
)
from mbt.monitor.sources import (
    COMB_COUNT,
    FIRST_BAND,
    IMPACTS,
    LAST_BAND,
    RMS,
    SHAFT_IMPACTS,
    SOURCE_COUNT,
    ZONE,
)
from mbt_kernels._cpu.jit import helper, kernel

# What was heard on one axis, from the least troubling to the most. The first three leave no doubt.
IN_ORDER, FIRST_VISIT, AT_REST, NEW_QUANTITY, NO_ZONE, NO_BEARING, TOO_QUIET, BAD_CAPTURE = range(8)
ZONE_C = ZONES.index("C")

AXIS = np.dtype(
    [
        ("recording", "i8"),
        ("checksum", "u4"),  # of the recording's details
        ("setup", "u4"),
        ("rpm", "f4"),
        ("velocity", "f4"),
        ("rms", "f4"),
        ("growth", "f4"),  # of the line that has grown most
        ("has_faint_line", "?"),
        ("heard", "u1"),
        ("is_running", "?"),  # The machine was heard, as loud as it should be.
        ("bearing_check", "u1"),
        ("zone_check", "u1"),
        ("zone", "u1"),
        ("shaft_zone", "u1"),
        ("pattern", "u1"),
    ],
    align=True,
)
VISIT = np.dtype([("time", "i8"), ("offset", "i4"), ("axes", "i4"), ("signs", "i4")], align=True)
# A source that the model found or that is not calm, on one axis at one visit
SIGN = np.dtype(
    [
        ("axis", "i4"),  # counted from its visit's first
        ("series", "i4"),  # of Layouts: the line that has grown most
        ("growth", "f4"),  # 0 where there is no baseline, or no line stands out
        ("rise", "f4"),  # likewise, over the baseline's median and with nothing allowed for
        ("amplitude", "f4"),  # of the source's highest line
        ("rate", "f4"),  # Hz for a comb, and otherwise the speed
        ("source", "u1"),
        ("found", "u1"),  # by the model
        ("is_deep", "?"),
    ],
    align=True,
)
# One line of one record against its baseline, which is 0 where there is none
_COMPARISON = np.dtype([("level", "f4"), ("baseline", "f4"), ("median", "f4"), ("least", "f4")])


class Growth(NamedTuple):
    """Of some points. Each array is in the order of the one before it, which counts its entries."""

    points: np.ndarray  # how many visits each has
    visits: np.ndarray
    axes: np.ndarray
    signs: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Growth"]) -> "Growth":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


def compared(measurements: Measurements, layouts: Layouts, events: Events, limits: Limits) -> Growth:
    count = len(measurements.heads)
    found = Growth(
        np.zeros(len(measurements.starts) - 1, np.int64),
        np.empty(count, VISIT),
        np.empty(count, AXIS),
        np.empty(count * SOURCE_COUNT, SIGN),  # Only what is written takes memory.
    )
    visits, signs = _compare_points(measurements, layouts, events, limits.as_record(), found)
    return found._replace(visits=found.visits[:visits], signs=found.signs[:signs].copy())


@kernel
def _compare_points(
    measurements: Measurements, layouts: Layouts, events: Events, limits: Any, found: Growth
) -> tuple[int, int]:
    """Fill `found`, and count its visits and signs."""
    heads, starts = measurements.heads, measurements.starts
    numbers = np.full(len(layouts.series), -1)  # of each series, among those of the point in hand
    met, speeds = np.empty(len(layouts.series), np.int64), np.empty(len(heads))
    speed_of = np.empty(len(heads), np.int64)
    comparisons, signs = np.empty(len(layouts.series), _COMPARISON), np.empty(SOURCE_COUNT, SIGN)
    visit = sign = -1
    for point in range(len(found.points)):
        first, stop = starts[point], starts[point + 1]
        series_count = _number_series(heads[first:stop], layouts, numbers, met)
        speed_count = _number_speeds(heads[first:stop], limits, speeds, speed_of[first:stop])
        baselines = Baselines(
            np.zeros((series_count, speed_count), BASELINE),
            np.empty((series_count, speed_count, limits.baseline_visits), np.float32),
            np.empty(series_count, SERIES),
            np.full(series_count, UNBORN),
            speeds[:speed_count],
        )
        for series in range(series_count):
            baselines.series[series] = layouts.series[met[series]]
        event = events.starts[point]
        founded = repaired = UNBORN  # the first visit with a baseline, and the first after a repair
        began_faulty = awaits_visit = False
        for record in range(first, stop):
            head, axis = heads[record], found.axes[record]
            if record == first or head.time != heads[record - 1].time:
                visit += 1
                found.points[point] += 1
                found.visits[visit].time, found.visits[visit].offset = head.time, head.offset
                found.visits[visit].axes = found.visits[visit].signs = 0
                if repaired < visit:
                    began_faulty, repaired = False, UNBORN
            while event < events.starts[point + 1] and events.events[event].time <= head.time:
                if events.events[event].kind == REPAIR:
                    awaits_visit = True
                elif events.events[event].kind == REBASE:
                    founded, began_faulty = UNBORN, False
                    for series in range(series_count):
                        forget(baselines, series)
                event += 1
            is_after_repair = awaits_visit or repaired == visit

            lines = layouts.lines[layouts.starts[head.setup] : layouts.starts[head.setup + 1]]
            values = measurements.values[measurements.firsts[record] :]
            _compare(head, lines, values, numbers, baselines, speed_of[record], visit, limits, comparisons)
            # A repair may well quieten a machine whose baseline holds the fault.
            may_be_quiet = is_after_repair and began_faulty
            is_quiet = not may_be_quiet and _is_under(limits.quiet, lines, layouts, comparisons)
            is_new_quantity = founded < visit and not _has_quantity(lines, layouts, baselines, founded)
            _copy(head, axis)
            axis.is_running = head.state == RUNNING and not is_quiet
            if head.state == STOPPED and (
                founded >= visit or _is_under(1 / limits.watch, lines, layouts, comparisons)
            ):
                axis.heard = AT_REST
            else:
                axis.heard = _heard(head, is_quiet, is_new_quantity, founded >= visit)

            count = _signs(head, lines, values, layouts, comparisons, limits, signs, axis)
            for each in range(count):
                sign += 1
                found.signs[sign] = signs[each]
                found.signs[sign].axis = found.visits[visit].axes
            found.visits[visit].axes += 1
            found.visits[visit].signs += count
            if axis.is_running:
                _learn(
                    head,
                    lines,
                    numbers,
                    baselines,
                    speed_of[record],
                    visit,
                    is_after_repair,
                    limits,
                    comparisons,
                )
                founded = min(founded, visit)
                if founded == visit and _shows_fault(head):
                    began_faulty = True
                if awaits_visit:
                    awaits_visit, repaired = False, visit
        for series in range(series_count):
            numbers[met[series]] = -1
    return visit + 1, sign + 1


@helper
def _number_series(heads: np.ndarray, layouts: Layouts, numbers: np.ndarray, met: np.ndarray) -> int:
    """Number the series of one point's records, list them in `met`, and count them."""
    count = 0
    for record in range(len(heads)):
        setup = heads[record].setup
        if record > 0 and setup == heads[record - 1].setup:
            continue
        for series in layouts.lines[layouts.starts[setup] : layouts.starts[setup + 1]]:
            if numbers[series] < 0:
                numbers[series], met[count] = count, series
                count += 1
    return count


@helper
def _number_speeds(heads: np.ndarray, limits: Any, speeds: np.ndarray, speed_of: np.ndarray) -> int:
    """List a point's speeds and count them. A record has the nearest earlier one that is the same as its own."""
    count = 0
    for record in range(len(heads)):
        rpm, nearest, least = heads[record].rpm, count, math.inf
        for speed in range(count):
            if is_same_speed(rpm, speeds[speed], limits) and distance(rpm, speeds[speed]) < least:
                nearest, least = speed, distance(rpm, speeds[speed])
        if nearest == count:
            speeds[count] = rpm
            count += 1
        speed_of[record] = nearest
    return count


@helper
def _compare(
    head: Any, lines: np.ndarray, values: np.ndarray, numbers: np.ndarray, baselines: Baselines, speed: int,
    visit: int, limits: Any, comparisons: np.ndarray,
) -> None:  # fmt: skip
    """Each line's level, and its baseline with all that is allowed for."""
    own_faster = allowance(head.rpm, baselines.speeds[speed], limits)
    for line in range(len(lines)):
        series, comparison = numbers[lines[line]], comparisons[line]
        facts = baselines.series[series]
        comparison.level = max(values[2 * line], values[2 * line + 1]) / _per_speed(facts, head.rpm)
        cell, faster, slower, margin = baselines.cells[series, speed], own_faster, 1.0, 1.0
        if cell.count == 0:
            if baselines.born[series] == UNBORN:
                series = lender(baselines, series, visit, head.rpm)
                if series < 0:
                    comparison.baseline = comparison.median = comparison.least = 0
                    continue
                # Another axis or band may well be louder. The loudest of the same axes, unnamed, is not.
                margin = 1.0 if baselines.series[series].is_former else limits.watch
            nearest = nearest_speed(baselines, series, head.rpm)
            cell, usual_rpm = baselines.cells[series, nearest], baselines.speeds[nearest]
            faster, slower = allowance(head.rpm, usual_rpm, limits), allowance(usual_rpm, head.rpm, limits)
            if series != numbers[lines[line]]:
                slower *= limits.watch
        comparison.baseline = cell.level * faster * margin
        comparison.median, comparison.least = cell.median, cell.median / slower


@helper
def _per_speed(series: Any, rpm: float) -> float:
    """What divides a shaft line to give a multiple of its velocity."""
    if series.integrations > 0:
        return rpm
    return 1 / rpm if series.integrations < 0 else 1.0


@helper
def _is_under(share: float, lines: np.ndarray, layouts: Layouts, comparisons: np.ndarray) -> bool:
    """Whether most bands are under that share of their baselines."""
    bands = under = 0
    for line in range(len(lines)):
        comparison = comparisons[line]
        if FIRST_BAND <= layouts.series[lines[line]].source <= LAST_BAND and comparison.baseline > 0:
            bands += 1
            if comparison.level < share * comparison.least:
                under += 1
    return 2 * under > bands


@helper
def _has_quantity(lines: np.ndarray, layouts: Layouts, baselines: Baselines, founded: int) -> bool:
    """Whether the point's first baselines are of the quantity that these lines measure."""
    for series in range(len(baselines.series)):
        if len(lines) == 0 or baselines.series[series].quantity == layouts.series[lines[0]].quantity:
            if baselines.born[series] == founded:
                return True
    return False


@helper
def _copy(head: Any, axis: Any) -> None:
    axis.recording, axis.checksum, axis.setup = head.id, head.checksum, head.setup
    axis.rpm, axis.velocity, axis.pattern = head.rpm, head.velocity, head.pattern
    axis.bearing_check, axis.zone_check = head.bearing_check, head.zone_check
    axis.zone, axis.shaft_zone = head.zone, head.shaft_zone


@helper
def _heard(head: Any, is_quiet: bool, is_new_quantity: bool, is_first: bool) -> int:
    if head.state in (BAD, CLIPPED):
        return BAD_CAPTURE
    if is_quiet:
        return TOO_QUIET
    if head.bearing_check == NOT_RUN or head.state == STOPPED:
        return NO_BEARING
    if head.zone_check == NOT_RUN:
        return NO_ZONE
    if is_new_quantity:
        return NEW_QUANTITY
    if is_first and head.bearing_check != RAN and head.zone_check != RAN:
        return FIRST_VISIT
    return IN_ORDER


@helper
def _shows_fault(head: Any) -> bool:
    for source in range(COMB_COUNT):
        if head.found[source] == NAMED:
            return True
    return head.zone >= ZONE_C


@helper
def _signs(
    head: Any, lines: np.ndarray, values: np.ndarray, layouts: Layouts, comparisons: np.ndarray, limits: Any,
    signs: np.ndarray, axis: Any,
) -> int:  # fmt: skip
    """Put the signs of one record at the start of `signs`, and count them."""
    count, has_band_grown = 0, False
    axis.rms, axis.growth, axis.has_faint_line = 0, 0, False
    for source in range(COMB_COUNT):
        if head.found[source] != ABSENT:
            _begin(signs[count], source, head.rates[source], head.found[source])
            signs[count].is_deep = (
                source == IMPACTS and head.found[source] == FAINT and head.depth >= limits.deep
            )
            axis.has_faint_line = axis.has_faint_line or source <= IMPACTS
            count += 1
    if head.zone >= ZONE_C:
        _begin(signs[count], ZONE, head.rpm, ABSENT)
        count += 1
    for line in range(len(lines)):
        series, comparison, amplitude = layouts.series[lines[line]], comparisons[line], values[2 * line]
        if not amplitude > series.clearance * values[2 * line + 1]:
            continue
        if series.source == RMS:
            axis.rms = amplitude
            if head.state != CLIPPED:  # The bands say more, unless clipping spoils them.
                continue
        growth = rise = 0.0
        if comparison.baseline > 0:
            growth, rise = comparison.level / comparison.baseline, comparison.level / comparison.median
        # Beating tones make combs too, so one counts only where the model finds it.
        if series.source < COMB_COUNT and head.found[series.source] == ABSENT:
            continue
        # So do a gear's sidebands, once a turn, but impacts also raise a band. The bands come first.
        if series.source == SHAFT_IMPACTS and not has_band_grown:
            continue
        if FIRST_BAND <= series.source <= LAST_BAND and growth >= limits.calm:
            has_band_grown = True
        axis.growth = max(axis.growth, growth)
        if series.source >= COMB_COUNT and growth < limits.calm and rise < limits.plan:
            continue
        each = 0
        while each < count and signs[each].source != series.source:
            each += 1
        if each == count:
            _begin(signs[each], series.source, head.rpm, ABSENT)
            count += 1
        sign = signs[each]
        if growth >= sign.growth:
            sign.growth, sign.series = growth, lines[line]
        sign.rise = max(sign.rise, rise)
        # Low tones travel far and beat at any point, while the ringing of impacts fades with distance.
        if series.source >= COMB_COUNT or series.hertz >= LOWEST_RING_HZ:
            sign.amplitude = max(sign.amplitude, amplitude)
    return count


@helper
def _begin(sign: Any, source: int, rate: float, found: int) -> None:
    sign.source, sign.rate, sign.found, sign.series = source, rate, found, -1
    sign.growth = sign.rise = sign.amplitude = 0
    sign.is_deep = False


@helper
def _learn(
    head: Any, lines: np.ndarray, numbers: np.ndarray, baselines: Baselines, speed: int, visit: int,
    is_after_repair: bool, limits: Any, comparisons: np.ndarray,
) -> None:  # fmt: skip
    """Let the lines of a running machine join their baselines, unless they have grown."""
    faster = allowance(head.rpm, baselines.speeds[speed], limits)
    for line in range(len(lines)):
        series, comparison = numbers[lines[line]], comparisons[line]
        if is_after_repair and comparison.level * limits.watch < comparison.least:
            born = baselines.born[series]
            forget(baselines, series)
            baselines.born[series] = born
        elif baselines.cells[series, speed].count == limits.baseline_visits:
            continue
        elif comparison.baseline > 0:
            has_grown = comparison.level >= limits.calm * comparison.baseline
            if has_grown or comparison.level >= limits.plan * comparison.median:
                continue
        # The least float32 stands in for no amplitude at all, so that any later one has grown.
        admit(baselines, series, speed, max(comparison.level / faster, 1e-37), visit, limits)
