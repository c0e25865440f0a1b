"""The visits whose spectra a report shows of one point, and which of them is the baseline."""

import itertools
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from mbt.core.diagnosis import Diagnosis
from mbt.core.limits import Limits
from mbt.core.spectra import AxisSpectra
from mbt.monitor import Point, log, places, times

MOST_VISITS = 48  # A waterfall of more cannot be read.


@dataclass(frozen=True, eq=False)
class Visit:
    time: datetime | None
    axes: dict[str, AxisSpectra]

    @property
    def rpm(self) -> float | None:
        return next((axis.rpm for axis in self.axes.values() if axis.rpm), None)


@dataclass(frozen=True)
class Visits:
    shown: list[Visit]  # oldest first
    latest: Visit | None  # at which the machine ran
    baseline: Visit | None
    count: int  # of all that have spectra


def of(point: Point) -> Visits:
    kept = point.read_spectra() if point.read_spectra else []
    visits = [
        Visit(time, {one.axis: one for one in axes})
        for time, axes in itertools.groupby(kept, lambda one: one.time)
    ]
    stored = {visit.time for visit in visits}
    visits += _of_diagnoses([one for one in (*point.latest, *point.earlier) if one.time not in stored])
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


def _of_diagnoses(diagnoses: list[Diagnosis]) -> list[Visit]:
    """So that its visits compare, an axis shows the band of the first diagnosis that has it."""
    diagnoses = [one for one in diagnoses if one.packed_spectra]
    if all(one.time for one in diagnoses):
        names = [place.axis or "" for place in places.places(diagnoses)]
    else:
        names = [one.channel or "" for one in diagnoses]
    visits: dict[datetime | None, dict[str, AxisSpectra]] = {}
    bands: dict[str, int] = {}
    for one, name in zip(diagnoses, names, strict=True):
        axes, spectra = visits.setdefault(one.time, {}), one.spectra
        assert spectra
        if name in axes:
            name = one.source or f"{name} {len(axes) + 1}"
        band = bands.setdefault(name, list(spectra.envelopes).index(spectra.band))
        axes[name] = replace(spectra, band=list(spectra.envelopes)[band])
    return [Visit(time, axes) for time, axes in visits.items()]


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
