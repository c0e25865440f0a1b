"""Statuses with their trends and recordings, for a report: from a history, or from diagnoses alone."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from mbt.core.answer import NORMAL
from mbt.core.diagnosis import Diagnoses, Diagnosis
from mbt.core.levels import PATTERNS
from mbt.core.limits import Limits
from mbt.core.options import name_key
from mbt.core.status import OK, UNKNOWN, Status
from mbt.monitor import extracting, log, places, readings, spectra, store, trends
from mbt.monitor.filing import Filing
from mbt.monitor.former import FormerAxes
from mbt.monitor.judging import Judge, Judged
from mbt.monitor.places import Place
from mbt.monitor.readings import Reading, Symptom
from mbt.monitor.statuses import rank, status_of
from mbt.monitor.telling import told
from mbt.monitor.times import stamp
from mbt.monitor.trends import Trend

Visits = dict[int, list[Diagnosis]]  # the axes of each visit, by its time


@dataclass(frozen=True, eq=False)
class Point:
    """What a report shows of one point."""

    status: Status
    trend: Trend | None = None  # None with one visit
    latest: tuple[Diagnosis, ...] = field(default=(), repr=False)  # the axes of its latest visit, worst first
    earlier: tuple[Diagnosis, ...] = field(default=(), repr=False)
    readings: tuple[Reading, ...] = field(default=(), repr=False)  # of the axes, when the machine last ran
    symptom: Symptom | None = field(default=None, repr=False)
    entries: tuple[log.Entry, ...] = field(default=(), repr=False)  # of the log
    stored_spectra: spectra.Stored | None = field(default=None, repr=False)  # None with no history

    @property
    def leading_reading(self) -> Reading | None:
        """Of the axis that shows the symptom, or else of the one that shakes most."""
        if not self.readings:
            return None
        axis = self.symptom and self.symptom.axis
        return max(self.readings, key=lambda one: (one.axis == axis, one.details.velocity_rms or 0.0))


def reviewed(point: Judged, judge: Judge, file: store.Store | None = None) -> Point:
    """file: the history that `judge` reads, unless that is only in memory."""
    status = status_of(point, judge)
    if point.latest is None:
        return Point(status)
    standing = next(iter(told(point)), None)
    # A trend shows the latest alarm, also where a repair has since ended it.
    trend = trends.curve(point, standing or next(iter(point.ended), None), judge)
    symptom = standing and readings.of_alarm(standing, trend, judge)
    axes = readings.of_visit(point.heard or point.latest, judge)
    name = FormerAxes(judge.tables, point.row.id).present_name  # as its spectra are named
    return Point(
        status,
        replace(trend, axis=trend.axis and name(trend.axis)) if len(trend.times) > 1 else None,
        readings=tuple(one._replace(axis=name(one.axis)) for one in axes),
        symptom=symptom and symptom._replace(axis=name(symptom.axis)),
        entries=tuple(point.entries) if file else (),
        stored_spectra=spectra.Stored.of(file, judge.tables, point.row, judge.until) if file else None,
    )


def natural(name: str) -> list[str]:
    """A key by which "Pump 2" sorts before "Pump 10"."""
    return [part.zfill(30) if part.isdecimal() else part for part in re.split(r"(\d+)", name.casefold())]


def in_order(points: Iterable[Point]) -> list[Point]:
    """Most urgent first. Equals go by name, but single recordings of a fault keep their own ranking."""

    def key(point: Point) -> tuple[object, ...]:
        status = point.status
        if status.time is None and point.latest and status.urgency != OK:
            return rank(status), [], []
        return rank(status), natural(status.asset), natural(status.point)

    return sorted(points, key=key)


def with_unmeasured(points: list[Point], names: Iterable[tuple[str, str]]) -> list[Point]:
    """With a point for each name of a machine and a point that is not among them yet."""
    known = {(name_key(point.status.asset), name_key(point.status.point)) for point in points}
    assets = {name_key(point.status.asset): point.status.asset for point in points}  # as they are spelt
    reason = "The plant file lists it, but no recording of it was found."
    missing = [
        Status(
            asset=assets.get(name_key(asset), asset), point=point, urgency=UNKNOWN, reason=reason, visits=0
        )
        for asset, point in names
        if (name_key(asset), name_key(point)) not in known
    ]
    return in_order([*points, *map(Point, missing)])


def review(diagnoses: Iterable[Diagnosis]) -> list[Point]:
    """Each point that the diagnoses come from, most urgent first.

    Nothing here records a repair, so a latest visit that finds a faulty bearing sound is taken for one.
    """
    given = list(diagnoses)
    alone: dict[object, list[Diagnosis]] = {}
    for i, one in enumerate(Diagnoses(given).ranked()):
        if one.time is None:  # Undated recordings are axes only if they are said to be, or share a file.
            name = (one.asset, one.point) if one.point else (one.asset, one.source, places.sensor(one))
            alone.setdefault(name if one.point or one.channel else i, []).append(one)
    points = [_undated(axes) for axes in alone.values()]
    if dated := [one for one in given if one.time]:
        points += _review_dated(dated, [one for one in given if one.no_time and not one.time])
    return in_order(points)


def _review_dated(diagnoses: list[Diagnosis], unclear: list[Diagnosis]) -> list[Point]:
    """unclear: recordings whose dates have no one reading. Any of them may be its machine's latest."""
    at_any_time = [replace(one, time=diagnoses[0].time) for one in unclear]
    where = places.told_apart(places.places([*diagnoses, *at_any_time]))
    where, unclear_places = where[: len(diagnoses)], where[len(diagnoses) :]
    left_out = {name_key(place.asset): one for place, one in zip(unclear_places, unclear, strict=True)}
    points = []
    with store.in_memory() as tables:
        where = Filing().add(tables, zip(where, extracting.measured(diagnoses), strict=True))
        filed = by_point(diagnoses, where)
        for (asset, point), visits in filed.items():
            *earlier, latest = visits.values()
            was_faulty = any(one.faults for axes in earlier for one in axes)
            if was_faulty and all(one.outcome == NORMAL for one in latest):
                # The sound bearing may be far quieter than any visit before it.
                log.write(tables, log.Entry(verb=log.REBASE, asset=asset, point=point, time=latest[0].time))
                log.write(tables, log.Entry(verb=log.REPAIRED, asset=asset, point=point, time=latest[0].time))
        judge = Judge(tables, Limits())
        for judged in judge.points():
            visits = filed[judged.row.asset_key, judged.row.point_key]
            shown = with_recordings(reviewed(judged, judge), visits)
            if len(visits) == 1 and shown.status.heard_from is None:  # Its diagnosis has more to say.
                worst = shown.latest[0]
                shown = replace(
                    shown, status=replace(shown.status, urgency=worst.urgency, reason=worst.reason)
                )
            elif judged.row.asset_key in left_out:
                shown = replace(shown, status=_without(shown.status, left_out[judged.row.asset_key]))
            points.append(shown)
    return points


def _without(status: Status, unclear: Diagnosis) -> Status:
    """The status of a trend that may lack its latest visit."""
    reason = f"{status.reason} The trend lacks {unclear.name or 'a recording'}. {unclear.no_time}"
    return replace(status, urgency=UNKNOWN if status.urgency == OK else status.urgency, reason=reason)


def by_point(diagnoses: Sequence[Diagnosis], where: Sequence[Place]) -> dict[tuple[str, str], Visits]:
    """By the keys of their machines and points, and in the order of time."""
    filed: dict[tuple[str, str], Visits] = {}
    for one, place in zip(diagnoses, where, strict=True):
        visits = filed.setdefault((name_key(place.asset), name_key(place.point)), {})
        visits.setdefault(stamp(place.time)[0], []).append(one)
    return {name: dict(sorted(visits.items())) for name, visits in filed.items()}


def with_recordings(point: Point, visits: Visits) -> Point:
    """With the last of `visits` at which the machine ran as its latest."""
    newest_first = list(visits.values())[::-1]
    usable = (axes for axes in newest_first if any(one.levels and not one.stopped for one in axes))
    latest = next(usable, newest_first[0])
    earlier = tuple(one for axes in newest_first if axes is not latest for one in axes)
    return replace(point, latest=tuple(Diagnoses(latest).ranked()), earlier=earlier)


def _undated(axes: list[Diagnosis]) -> Point:
    """`axes` are ranked."""
    return Point(
        _status_of(axes),
        latest=tuple(axes),
        readings=tuple(map(readings.of_diagnosis, axes)),
        symptom=readings.of_finding(axes[0]),
    )


def _status_of(axes: list[Diagnosis]) -> Status:
    diagnosis = axes[0]
    loudest = max(axes, key=lambda axis: (axis.levels and axis.levels.velocity_rms) or 0.0)
    findings = sorted(diagnosis.findings, key=lambda one: (one.faint, one.kind not in PATTERNS))
    return Status(
        asset=diagnosis.asset or diagnosis.source or "",
        point=diagnosis.point or diagnosis.channel or "",
        urgency=diagnosis.urgency,
        reason=diagnosis.reason,
        fault=next(iter((*diagnosis.faults, *(one.kind for one in findings))), None),
        shaft=next((one.shaft for one in findings), None),
        velocity_rms=loudest.levels.velocity_rms if loudest.levels else None,
        zone=loudest.zone,
        notes=diagnosis.notes,
    )
