"""The visits whose spectra a report shows of one point, and which of them is the baseline."""

import functools
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from mbt.core.diagnosis import Diagnosis
from mbt.core.limits import Limits
from mbt.core.spectra import AxisSpectra
from mbt.monitor import Point, log, places, times
from mbt.monitor.spectra import Kept

MOST_VISITS = 48  # A waterfall of more cannot be read.


@dataclass(frozen=True, eq=False)
class Visit:
    time: datetime | None
    kept: list[Kept]

    @property
    def rpm(self) -> float | None:
        return next((axis.rpm for axis in self.kept if axis.rpm), None)

    @functools.cached_property
    def axes(self) -> dict[str, AxisSpectra]:
        return {spectra.axis: spectra for spectra in (axis.unpack() for axis in self.kept)}


@dataclass(frozen=True)
class Visits:
    shown: list[Visit]  # oldest first
    latest: Visit | None  # at which the machine ran
    baseline: Visit | None
    count: int  # of all that have spectra


def of(point: Point) -> Visits:
    kept = point.read_spectra() if point.read_spectra else []
    stored = {axis.time for axis in kept}
    kept += _of_diagnoses([one for one in (*point.latest, *point.earlier) if one.time not in stored])
    by_time: dict[datetime | None, list[Kept]] = {}
    for axis in kept:
        by_time.setdefault(axis.time, []).append(axis)
    visits = [Visit(time, axes) for time, axes in by_time.items()]
    if not visits:
        return Visits([], None, None, 0)
    visits.sort(key=lambda visit: _stamp(visit.time))
    last = _stamp(point.status.measured or visits[-1].time)
    latest = next((visit for visit in reversed(visits) if _stamp(visit.time) <= last), visits[-1])
    baseline = _baseline(point, visits[: visits.index(latest)], latest)
    spread = np.linspace(0, len(visits) - 1, min(len(visits), MOST_VISITS - 2)).round().astype(int)
    chosen = {latest, baseline, *(visits[i] for i in spread)}
    return Visits([visit for visit in visits if visit in chosen], latest, baseline, len(visits))


def _stamp(time: datetime | None) -> int:
    return times.stamp(time)[0] if time else 0


def _of_diagnoses(diagnoses: list[Diagnosis]) -> list[Kept]:
    """So that its visits compare, an axis shows one band at all: that of its first diagnosis with impacts."""
    diagnoses = [one for one in diagnoses if one.packed_spectra]
    if all(one.time for one in diagnoses):
        names = [place.axis or "" for place in places.places(diagnoses)]
    else:
        names = [one.channel or "" for one in diagnoses]
    bands: dict[str, int] = {}
    for one, name in zip(diagnoses, names, strict=True):
        if one.packed_spectra and one.packed_spectra.band_of_impacts is not None:
            bands.setdefault(name, one.packed_spectra.band_of_impacts)
    found, taken = [], set()
    for number, (one, name) in enumerate(zip(diagnoses, names, strict=True), 1):
        assert one.packed_spectra
        axis = f"{one.source or name} ({number})" if (one.time, name) in taken else name
        taken.add((one.time, name))
        unpack = functools.partial(
            one.packed_spectra.unpacked,
            axis=axis,
            time=one.time,
            rpm=one.rpm,
            unit=one.unit,
            band=bands.get(name),
        )
        found.append(Kept(one.time, one.rpm, unpack))
    return found


def _baseline(point: Point, earlier: list[Visit], latest: Visit) -> Visit | None:
    """The first running visit at the latest one's speed, since the last repair or rebase that has one."""
    if point.trend:
        idle = {
            time for time, value in zip(point.trend.times, point.trend.values, strict=True) if np.isnan(value)
        }
        earlier = [visit for visit in earlier if visit.time not in idle]
    starts = [_stamp(one.time) for one in point.entries if one.verb in (log.REPAIRED, log.REBASE)]
    # A fault that has outlasted a repair is still measured against the time before it began.
    onset = _stamp(point.status.since or latest.time)
    for start in sorted((start for start in starts if start <= onset), reverse=True):
        if since := [visit for visit in earlier if start <= _stamp(visit.time) < onset]:
            earlier = since
            break
    alike = (visit for visit in earlier if _is_same_speed(visit.rpm, latest.rpm))
    return next(alike, earlier[0] if earlier else None)


def _is_same_speed(one: float | None, other: float | None) -> bool:
    if one and other:
        return max(one, other) / min(one, other) <= 1 + Limits.same_speed
    return one == other
