"""Growth: each visit of each point against its baselines, and whether it could be checked at all."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mbt.core.limits import Limits
from mbt.monitor.baselines import COMPARISON, NEVER, Baselines, compare, empty_baselines, forget_all, learn
from mbt.monitor.measurements import REBASE, REPAIR, Events, Layouts, Measurements
from mbt.monitor.records import ABSENT, BAD, CLIPPED, MUFFLED, NAMED, NOT_RUN, RAN, STOPPED, ZONE_C
from mbt.monitor.rows import Byte, Float32, Int32, UInt32, dtype_of
from mbt.monitor.signs import SIGN, find_signs
from mbt.monitor.sources import IMPACTS, SOURCE_COUNT, is_band
from mbt_kernels._cpu.jit import helper, inlined, kernel

# The doubt about one axis at one visit, from none to the gravest
NO_DOUBT, FIRST_VISIT, AT_REST, NEW_QUANTITY, NO_ZONE, NO_BEARING, TOO_QUIET, BAD_CAPTURE = range(8)

VISIT = np.dtype([("time", "i8"), ("offset", "i4"), ("axes", "i4"), ("signs", "i4")], align=True)


class Axis(NamedTuple):
    """One record. The fields that its head has too are copied from there."""

    recording: int
    replaces: int
    name: Int32  # the number that its name has in the Layouts
    checksum: UInt32
    setup: UInt32
    rpm: Float32
    velocity: Float32
    rms: Float32
    growth: Float32  # of the line that has grown most
    bands: Byte  # how many have a baseline
    doubt: Byte
    is_running: bool  # The machine was heard, about as loud as it should be.
    is_trusted: bool  # The model agrees, so the record can join a baseline and end an alarm.
    has_sunk: bool  # A band is far under its baseline, as through a loose sensor, so no alarm may fall.
    has_line: bool  # of a bearing, faint or not
    has_notes: bool
    bearing_check: Byte
    zone_check: Byte
    zone: Byte
    shaft_zone: Byte
    pattern: Byte


AXIS = dtype_of(Axis)
# What a point carries from one record to the next
_PROGRESS = np.dtype(
    [
        ("event", "i8"),  # the next of the Events
        ("founded", "i8"),  # the visit that gave the first baselines
        ("repaired", "i8"),  # the first running visit after the last repair; NEVER until there is one
        ("began_faulty", "?"),  # The baselines hold a fault.
    ],
    align=True,
)


class Growth(NamedTuple):
    """Of some points. Each array is in the order of the one before it, which counts its entries."""

    points: np.ndarray  # how many visits each has
    visits: np.ndarray
    axes: np.ndarray
    signs: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Growth"]) -> "Growth":
        return parts[0] if len(parts) == 1 else cls(*map(_joined, zip(*parts, strict=True)))


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """As plain bytes, since NumPy copies an array with fields one field at a time."""
    return np.concatenate([array.view(np.uint8) for array in arrays]).view(arrays[0].dtype)


def compared(measurements: Measurements, layouts: Layouts, events: Events, limits: Limits) -> Growth:
    heads = measurements.heads
    growth = Growth(
        np.zeros(len(measurements.starts) - 1, np.int64),
        np.zeros(len(heads), VISIT),
        np.zeros(len(heads), AXIS),
        np.empty(len(heads) * SOURCE_COUNT, SIGN),  # Only what is written takes memory.
    )
    visits, signs = _compare_points(measurements, layouts, events, limits.as_record(), growth)
    return growth._replace(visits=growth.visits[:visits], signs=_joined([growth.signs[:signs]]))


@kernel
def _compare_points(
    measurements: Measurements, layouts: Layouts, events: Events, limits: Any, growth: Growth
) -> tuple[int, int]:
    """Fill `growth`, and count its visits and signs."""
    numbers, comparisons = np.zeros(len(layouts.series), np.int64), np.empty(len(layouts.series), COMPARISON)
    progresses = np.zeros(len(growth.points), _PROGRESS)
    visit, sign = -1, 0
    for point in range(len(growth.points)):
        first, progress = measurements.starts[point], progresses[point]
        heads = measurements.heads[first : measurements.starts[point + 1]]
        baselines = empty_baselines(heads, layouts, numbers, limits)
        progress.event, progress.founded, progress.repaired = events.starts[point], NEVER, -1
        for record in range(len(heads)):
            head, axis = heads[record], growth.axes[first + record]
            if record == 0 or head.time != heads[record - 1].time:
                visit += 1
                growth.points[point] += 1
                growth.visits[visit].time, growth.visits[visit].offset = head.time, head.offset
                _follow_log(progress, events.events[: events.starts[point + 1]], head.time, visit, baselines)
            lines = layouts.lines[layouts.starts[head.setup] : layouts.starts[head.setup + 1]]
            values = measurements.values[measurements.firsts[first + record] :]
            compare(baselines, record, visit, head.rpm, lines, values, limits, comparisons)
            _copy(head, axis)
            if len(lines):  # The RMS is a record's first line.
                axis.rms, axis.name = values[0], layouts.series[lines[0]].axis
            _listen(head, axis, visit, lines, baselines, progress, limits, comparisons)

            signs = growth.signs[sign:]
            count, axis.growth = find_signs(head, lines, values, layouts.series, comparisons, limits, signs)
            for each in range(count):
                signs[each].axis = growth.visits[visit].axes
            sign += count
            growth.visits[visit].signs += count
            growth.visits[visit].axes += 1
            if axis.is_trusted:
                progress.founded, progress.repaired = (
                    min(progress.founded, visit),
                    min(progress.repaired, visit),
                )
                learn(
                    baselines, record, visit, head.rpm, lines, progress.repaired == visit, limits, comparisons
                )
                if progress.founded == visit and _shows_fault(head):
                    progress.began_faulty = True
    return visit + 1, sign


@inlined
def _follow_log(progress: Any, events: np.ndarray, time: int, visit: int, baselines: Baselines) -> None:
    """Carry out the entries up to a new visit."""
    if progress.repaired == visit - 1 and progress.founded < visit - 1:
        progress.began_faulty = False  # That visit has lowered the baselines.
    while progress.event < len(events) and events[progress.event].time <= time:
        kind = events[progress.event].kind
        if kind == REPAIR:
            progress.repaired = NEVER
        elif kind == REBASE:
            progress.founded, progress.began_faulty = NEVER, False
            forget_all(baselines)
        progress.event += 1


@inlined
def _copy(head: Any, axis: Any) -> None:
    axis.replaces = head.replaces
    axis.recording, axis.checksum, axis.setup = head.id, head.checksum, head.setup
    axis.rpm, axis.velocity, axis.pattern = head.rpm, head.velocity, head.pattern
    axis.bearing_check, axis.zone_check = head.bearing_check, head.zone_check
    axis.zone, axis.shaft_zone, axis.has_notes = head.zone, head.shaft_zone, head.has_notes
    for source in range(IMPACTS + 1):
        if head.findings[source] != ABSENT:
            axis.has_line = True


@helper
def _shows_fault(head: Any) -> bool:
    for source in range(IMPACTS + 1):
        if head.findings[source] == NAMED:
            return True
    return head.zone >= ZONE_C


@inlined
def _listen(
    head: Any, axis: Any, visit: int, lines: np.ndarray, baselines: Baselines, progress: Any, limits: Any,
    comparisons: np.ndarray,
) -> None:  # fmt: skip
    """Say whether an axis heard the machine run, and what keeps it from being `ok`."""
    has_baseline = progress.founded < visit
    if head.bearing_check == RAN and len(lines):
        baselines.checked[baselines.numbers[lines[0]]] = head.setup
    elif head.bearing_check == MUFFLED:
        # A sensor that has heard the bearing before, and is as loud now in every band, still hears it.
        bands, loud = _loud_bands(1 / limits.watch, lines, baselines, comparisons)
        was_checked = baselines.checked[baselines.numbers[lines[0]]] == head.setup
        axis.bearing_check = RAN if was_checked and bands > 0 and loud == bands else NOT_RUN
    bands, loud = _loud_bands(limits.quiet, lines, baselines, comparisons)
    # A repair may well quieten most bands, where the baselines hold the fault. It does not quieten all.
    axis.bands, axis.has_sunk, is_quiet = bands, loud < bands, 2 * loud < bands
    if progress.began_faulty and progress.repaired >= visit:
        is_quiet = is_quiet and loud == 0
    if head.state == BAD or head.state == CLIPPED:
        axis.doubt = BAD_CAPTURE
    elif head.state == STOPPED and _is_at_rest(has_baseline, lines, baselines, limits, comparisons):
        axis.doubt = AT_REST
    elif is_quiet:
        axis.doubt = TOO_QUIET
    else:
        axis.is_running, axis.is_trusted = True, head.state != STOPPED
        if axis.bearing_check == NOT_RUN:
            axis.doubt = NO_BEARING
        elif head.zone_check == NOT_RUN:
            axis.doubt = NO_ZONE
        elif has_baseline and not _has_quantity(baselines.numbers[lines[0]], baselines, progress.founded):
            axis.doubt = NEW_QUANTITY
        elif not has_baseline and head.bearing_check != RAN and head.zone_check != RAN:
            axis.doubt = FIRST_VISIT


@inlined
def _loud_bands(
    share: float, lines: np.ndarray, baselines: Baselines, comparisons: np.ndarray
) -> tuple[int, int]:
    """How many bands have a baseline, and how many of those reach a share of it."""
    bands = loud = 0
    for line in range(len(lines)):
        comparison = comparisons[line]
        if comparison.baseline > 0 and is_band(baselines.series[baselines.numbers[lines[line]]].source):
            bands += 1
            if comparison.level >= share * comparison.least:
                loud += 1
    return bands, loud


@helper
def _is_at_rest(
    has_baseline: bool, lines: np.ndarray, baselines: Baselines, limits: Any, comparisons: np.ndarray
) -> bool:
    """Of a machine that the model takes for stopped: whether it is quiet too, once it has a baseline."""
    bands, loud = _loud_bands(1 / limits.watch, lines, baselines, comparisons)
    return not has_baseline or 2 * loud < bands


@inlined
def _has_quantity(series: int, baselines: Baselines, founded: int) -> bool:
    """Whether the point's first baselines are of the quantity that a series measures."""
    for other in range(len(baselines.series)):
        is_alike = baselines.series[other].quantity == baselines.series[series].quantity
        if is_alike and baselines.born[other] == founded:
            return True
    return False
