"""The status of a point: its urgency, and which of its alarms and doubts are told."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from mbt.core.diagnosis import Diagnosis
from mbt.core.status import ACT, OK, PLAN, UNKNOWN, URGENCIES, WATCH, Status
from mbt.monitor import log, records, steps, times, wording
from mbt.monitor.judging import Alarm, Judge, Judged
from mbt.monitor.sources import BANDS, IMPACTS, LEVEL, SHAFT_IMPACTS, SOURCES, ZONE
from mbt.monitor.tables import PointRow
from mbt.monitor.trends import Trend

_URGENCIES = {steps.CALM: OK, steps.WATCH: WATCH, steps.PLAN: PLAN, steps.ACT: ACT}
_USUAL_ZONE_C = 4.5  # mm/s. With this, a list weighs a high velocity against a high growth.


@dataclass(frozen=True, eq=False)
class Point:
    """What a report shows of one point."""

    status: Status
    trend: Trend | None = None  # None with one visit
    latest: tuple[Diagnosis, ...] = field(default=(), repr=False)  # the axes of its latest visit, worst first
    earlier: tuple[Diagnosis, ...] = field(default=(), repr=False)


def rank(status: Status) -> tuple[int, float]:
    """Most urgent first, and within an urgency what has grown most or shakes most."""
    size = 1.0
    if status.growth and status.heard_from is None:
        size = status.growth
    if status.velocity_rms and status.urgency != OK:
        size = max(size, 4 * status.velocity_rms / _USUAL_ZONE_C)
    return URGENCIES.index(status.urgency), -size


def shown(judge: Judge, rows: Sequence[PointRow]) -> Iterator[Judged]:
    """Those of some whole machines' points that have a status."""
    with_points = {row.asset_key for row in rows if row.point}
    for point in judge.points(rows):
        is_unvisited = judge.at is not None and point.latest is None
        # A file that could not be opened names no channel, and is no further point of its machine.
        is_unread = not point.row.point and not point.heard and point.row.asset_key in with_points
        if not (is_unvisited or is_unread):
            yield point


def faults(point: Judged) -> list[str]:
    """The parts and patterns of its own that are in alarm."""
    own = (alarm for alarm in point.alarms if alarm.state.step and alarm.heard_from is None)
    return [SOURCES[alarm.source].name for alarm in own if not _is_vague(alarm)]


def told(point: Judged) -> list[Alarm]:
    """The alarms that its sentence tells of: the most telling, then any that is more urgent, and the zone."""
    standing = [alarm for alarm in point.alarms if alarm.state.step]
    if not standing:
        return []
    step = max(alarm.state.step for alarm in standing)
    gain = _uniform_gain(point)
    standing.sort(key=lambda alarm: (_has_only_followed(alarm, gain, point), *_telling(alarm, step)))
    most_urgent = max(standing, key=lambda alarm: alarm.state.step)
    zone = [alarm for alarm in standing if alarm.source == ZONE]
    return list({alarm.source: alarm for alarm in (standing[0], most_urgent, *zone)}.values())


def _uniform_gain(point: Judged) -> float | None:
    """The growth of the bands, if all have risen alike, as after a change of sensor or unit."""
    shown = (alarm for alarm in point.alarms if alarm.is_shown_now and alarm.state.step)
    bands = [alarm for alarm in shown if SOURCES[alarm.source] in BANDS]
    if len(bands) < max(3, bands[0].axis.bands if bands else 0):
        return None
    growths = [alarm.sign.growth for alarm in bands]
    return max(growths) if max(growths) < point.limits.calm * min(growths) else None


def _has_only_followed(alarm: Alarm, gain: float | None, point: Judged) -> bool:
    """Whether a line has risen no more than every band has, so that it points to nothing."""
    if gain is None or alarm.state.was_named or SOURCES[alarm.source] in BANDS:
        return False
    return alarm.sign.growth < point.limits.calm * gain


def _telling(alarm: Alarm, point_step: int) -> tuple[object, ...]:
    """A named part says most, and a level least, since almost any fault raises one."""
    state, is_heard = alarm.state, alarm.heard_from is not None
    # Loose parts raise 1x and 2x too, so the shape of the spectrum decides between shaft patterns.
    fits_spectrum = alarm.source == alarm.axis.pattern
    return (
        is_heard and point_step > state.step,
        _is_vague(alarm),
        -state.step,
        is_heard,
        not state.was_named,
        alarm.source != ZONE,
        SOURCES[alarm.source].family == LEVEL,
        not fits_spectrum,
        -alarm.sign.growth,
    )


def _is_vague(alarm: Alarm) -> bool:
    """Whether it points to no part and no pattern."""
    if alarm.source == IMPACTS:
        return not alarm.state.was_named
    return alarm.source == SHAFT_IMPACTS or SOURCES[alarm.source].family == LEVEL


def status_of(point: Judged, judge: Judge) -> Status:
    row, latest, heard = point.row, point.latest, point.heard
    if latest is None:
        return Status(
            asset=row.asset, point=row.point, urgency=UNKNOWN, reason=wording.ALL_IN_FUTURE, visits=0
        )
    today = times.moment(latest.time, latest.offset)
    alarms = told(point)
    step = max((alarm.state.step for alarm in alarms), default=steps.CALM)
    voice, is_uniform = wording.Voice(judge, today, point.limits), _uniform_gain(point) is not None
    doubts, advice = voice.doubts(point)
    if is_uniform and SOURCES[alarms[0].source] in BANDS and alarms[0].heard_from is None:
        advice = advice or wording.NEW_SENSOR
    is_acknowledged = _is_acknowledged(point, step)

    clauses = [
        voice.alarm(alarm, is_first=alarm is alarms[0], is_uniform=is_uniform) for alarm in alarms
    ] + doubts
    if is_acknowledged:
        clauses.append(f"acknowledged on {voice.day(_last(point, log.ACKNOWLEDGE))}")
    if not clauses:
        clauses.append(voice.calm(point, _last(point, log.REPAIRED)))
    if heard and heard is not latest and not doubts:
        clauses.append(f"the machine is stopped, and last ran on {voice.day(times.moment(*heard[:2]))}")

    first = alarms[0] if alarms else None
    is_own = first is not None and first.heard_from is None
    velocity, zone = _level(point)
    return Status(
        asset=row.asset,
        point=row.point,
        urgency=UNKNOWN if doubts and step == steps.CALM else _URGENCIES[step],
        reason=" ".join(filter(None, (wording.sentence(clauses), advice))),
        fault=voice.fault(first) if first and is_own else None,
        since=times.moment(*first.onset) if first and is_own else None,
        growth=_growth(point, first),
        heard_from=first and first.heard_from,
        change=None if is_acknowledged else _change(point, step, point.limits.calm),
        time=today,
        measured=times.moment(*heard[:2]) if heard else None,
        visits=point.visits,
        silent=point.is_silent,
        velocity_rms=velocity,
        zone=zone,
        acknowledged=is_acknowledged,
        notes=_notes(point, judge, voice),
    )


def _notes(point: Judged, judge: Judge, voice: wording.Voice) -> tuple[str, ...]:
    assert point.latest
    notes: list[str | None] = []
    for axis in point.latest.axes:
        if axis.has_notes or axis.replaces:
            details = judge.tables.details(axis.recording, axis.checksum)
            notes += [*details.notes.split("\n"), voice.correction(axis, details.verdict)]
    if (future := point.row.future) is not None and future > max(judge.until, times.horizon()):
        notes.append(wording.IN_FUTURE.format(times.moment(future, point.latest.offset)))
    return tuple(dict.fromkeys(filter(None, notes)))


def _is_acknowledged(point: Judged, step: int) -> bool:
    """Levels come and go beside a fault, so they break an acknowledgement only by raising the urgency."""
    standing = [alarm for alarm in point.alarms if alarm.state.step]
    is_urgency_known = any(alarm.state.step_acknowledged >= step for alarm in standing)
    return is_urgency_known and all(alarm.state.step_acknowledged or _is_vague(alarm) for alarm in standing)


def _last(point: Judged, verb: str) -> datetime | None:
    moments = [entry.time for entry in point.entries if entry.verb == verb and entry.time]
    return max(moments, key=times.stamp, default=None)


def _growth(point: Judged, first: Alarm | None) -> float | None:
    """Of the alarm that is told first. A zone has none, so the level that has grown most stands for it."""
    if first is None or first.heard_from is not None:
        return None
    if first.source == ZONE:
        return max(alarm.sign.growth for alarm in point.alarms if alarm.state.step) or None
    return first.sign.growth or None


def _level(point: Judged) -> tuple[float | None, str | None]:
    """The velocity on the worst axis when the machine last ran, and its zone if a class is given."""
    axes = [axis for axis in point.heard.axes if not math.isnan(axis.velocity)] if point.heard else []
    if not axes:
        return None, None
    worst = max(axes, key=lambda axis: axis.velocity)
    return worst.velocity, records.ZONES[worst.zone] if worst.zone_check == records.RAN else None


def _change(point: Judged, step: int, notable_growth: float) -> str | None:
    """Against the visit before the latest."""
    if step == steps.CALM and point.heard_count <= 1 and _last(point, log.REPAIRED):
        return "repaired"
    if point.heard is not point.latest or point.span.stop - point.span.start == 1:
        return None
    own = [alarm for alarm in point.alarms if alarm.heard_from is None]
    step_before = max((alarm.state.step_before for alarm in point.alarms), default=steps.CALM)
    has_new_fault = any(not alarm.state.step_before and not _is_vague(alarm) for alarm in own)
    if has_new_fault or step_before == steps.CALM < step:
        return "new"
    if step != step_before:
        return "worse" if step > step_before else "better"
    grew = (
        alarm.sign.growth > notable_growth * alarm.state.growth_before > 0
        for alarm in own
        if alarm.state.step
    )
    return "worse" if any(grew) else None
