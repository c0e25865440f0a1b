"""The visits whose spectra a report shows of one point, and which of them is the baseline."""

import functools
import itertools
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from mbt.core.diagnosis import Diagnosis
from mbt.core.limits import Limits
from mbt.core.spectra import AxisSpectra
from mbt.monitor import Point, log, places, times
from mbt.monitor.spectra import Kept, in_one_band
from mbt.report import rates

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
        return {one.axis: one.unpack() for one in self.kept}


@dataclass(frozen=True)
class Visits:
    shown: list[Visit]  # oldest first
    latest: Visit | None  # at which the machine ran
    baseline: Visit | None
    count: int  # of all that have spectra


def of(point: Point, stored: list[Kept]) -> Visits:
    """`stored` are those in its history."""
    held = {axis.time for axis in stored}
    kept = stored + _of_diagnoses([one for one in (*point.latest, *point.earlier) if one.time not in held])
    kept = _in_band_of_symptom(point, kept)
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


def _in_band_of_symptom(point: Point, kept: list[Kept]) -> list[Kept]:
    """A recording notes the band of a bearing's impacts. Those of a gear or a belt may ring in another."""
    symptom = point.symptom
    if not (symptom and symptom.hertz and symptom.source in rates.STRIKING):
        return kept
    showing = [one for one in kept if one.axis == symptom.axis and one.time == symptom.time]
    if not showing:
        return kept
    harmonics = symptom.hertz * np.arange(1, 4)
    heights = [
        np.interp(harmonics, hertz, amplitudes).sum()
        for hertz, amplitudes, _ in showing[0].unpack().envelopes.values()
    ]
    band = int(np.argmax(heights))
    return [one._replace(band=band) if one.axis == symptom.axis else one for one in kept]


def _stamp(time: datetime | None) -> int:
    return times.stamp(time)[0] if time else 0


def _of_diagnoses(diagnoses: list[Diagnosis]) -> list[Kept]:
    diagnoses = [one for one in diagnoses if one.packed_spectra]
    if all(one.time for one in diagnoses):
        names = [place.axis or "" for place in places.places(diagnoses)]
    else:
        names = [one.channel or "" for one in diagnoses]
    kept, taken = [], set()
    for number, (one, name) in enumerate(zip(diagnoses, names, strict=True), 1):
        assert one.packed_spectra
        axis = f"{one.source or name} ({number})" if (one.time, name) in taken else name
        taken.add((one.time, name))
        kept.append(Kept(one.packed_spectra, axis, one.time, one.rpm, one.unit))
    return in_one_band(sorted(kept, key=lambda one: _stamp(one.time)))


def _baseline(point: Point, earlier: list[Visit], latest: Visit) -> Visit | None:
    """The first running visit at the latest one's speed, between the last repair or rebase and the fault."""
    if point.trend:
        idle = set(itertools.compress(point.trend.times, np.isnan(point.trend.values)))
        earlier = [visit for visit in earlier if visit.time not in idle]
    # A sound visit at another speed is a truer baseline than one that has the fault.
    onset = _stamp(point.status.since or latest.time)
    earlier = [visit for visit in earlier if _stamp(visit.time) < onset] or earlier
    if not earlier:
        return None
    starts = [_stamp(one.time) for one in point.entries if one.verb in (log.REPAIRED, log.REBASE)]
    # A fault that has outlasted a repair is still measured against the time before it began.
    if starts := [start for start in starts if start <= min(onset, _stamp(earlier[-1].time))]:
        earlier = [visit for visit in earlier if _stamp(visit.time) >= max(starts)]
    return next((visit for visit in earlier if _is_same_speed(visit.rpm, latest.rpm)), earlier[0])


def _is_same_speed(one: float | None, other: float | None) -> bool:
    if one and other:
        return max(one, other) / min(one, other) <= 1 + Limits.same_speed
    return one == other
