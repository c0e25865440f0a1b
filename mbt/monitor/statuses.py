"""The status of a point: its urgency, and which of its alarms and doubts are told."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime

from mbt.core.status import ACT, OK, PLAN, UNKNOWN, URGENCIES, WATCH, Status
from mbt.monitor import log, records, steps, telling, times, wording
from mbt.monitor.judging import Alarm, Judge, Judged
from mbt.monitor.sources import BANDS, SOURCES, ZONE
from mbt.monitor.tables import PointRow

_URGENCIES = {steps.CALM: OK, steps.WATCH: WATCH, steps.PLAN: PLAN, steps.ACT: ACT}
_USUAL_ZONE_C = 4.5  # mm/s. With this, a list weighs a high velocity against a high growth.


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


def status_of(point: Judged, judge: Judge) -> Status:
    row, latest, heard = point.row, point.latest, point.heard
    if latest is None:
        return Status(
            asset=row.asset, point=row.point, urgency=UNKNOWN, reason=wording.ALL_IN_FUTURE, visits=0
        )
    today = times.moment(latest.time, latest.offset)
    alarms = telling.told(point)
    step = max((alarm.state.step for alarm in alarms), default=steps.CALM)
    voice, is_uniform = wording.Voice(judge, today, point.limits), telling.uniform_gain(point) is not None
    doubts, advice = voice.doubts(point)
    if is_uniform and SOURCES[alarms[0].source] in BANDS and alarms[0].heard_from is None:
        advice = advice or wording.NEW_SENSOR
    elif alarms and alarms[0].heard_from is None:
        advice = " ".join(dict.fromkeys(filter(None, (*map(voice.check, alarms), advice))))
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
        shaft=voice.shaft(first) if first and is_own else None,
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
    return is_urgency_known and all(
        one.state.step_acknowledged for one in telling.faults(point) if one.state.step
    )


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
    has_new_fault = any(not alarm.state.step_before for alarm in telling.faults(point))
    if has_new_fault or (step_before == steps.CALM and step > steps.CALM):
        return "new"
    if step != step_before:
        return "worse" if step > step_before else "better"
    grew = (
        alarm.sign.growth > notable_growth * alarm.state.growth_before
        for alarm in own
        if alarm.state.step and alarm.state.growth_before
    )
    return "worse" if any(grew) else None
