"""The figures behind a status, for a report to write out: from a history's records, or from a diagnosis."""

import json
import math
from datetime import datetime
from typing import NamedTuple

from mbt.core.bearing import Bearing
from mbt.core.diagnosis import Diagnosis
from mbt.monitor import extracting, times
from mbt.monitor.judging import Alarm, Judge, Visit
from mbt.monitor.records import Details
from mbt.monitor.sources import COMB, NUMBERS, PATTERN, SOURCES, ZONE
from mbt.monitor.trends import Trend

_SHAFT_ORDERS = {"unbalance": 1, "misalignment": 2, "looseness": 1}


class MachineLine(NamedTuple):
    """Where a gear, a belt or the like shows."""

    pattern: str  # a key of `machine.PATTERNS`
    shaft: str
    hertz: float
    stands_out: bool


class Reading(NamedTuple):
    """One axis at one visit."""

    axis: str
    details: Details
    bearing: Bearing | None  # None also where an earlier version of mbt stored the visit
    lines: tuple[MachineLine, ...]


class Symptom(NamedTuple):
    """The line that a status tells of first, at the latest visit that showed it."""

    source: str  # the name of one of SOURCES, or the kind of a finding
    title: str
    axis: str
    time: datetime | None
    rpm: float | None
    hertz: float | None  # None for a level, which has no one frequency
    amplitude: float | None
    baseline: float | None
    unit: str | None
    carrier: float | None = None  # Hz, of the band in which impacts were measured


def of_visit(visit: Visit, judge: Judge) -> tuple[Reading, ...]:
    return tuple(
        _reading(judge.setups[axis.setup].axis, judge.tables.details(axis.recording, axis.checksum))
        for axis in visit.axes
    )


def of_diagnosis(diagnosis: Diagnosis) -> Reading:
    return _reading(diagnosis.channel or "", extracting.details_of(diagnosis))


def _reading(axis: str, details: Details) -> Reading:
    extras = json.loads(details.extras)
    lines = []
    for field, stands_out in (("rates", True), ("quiet_rates", False)):
        for name, hertz in extras.get(field, {}).items():
            pattern, _, shaft = name.partition("/")
            lines.append(MachineLine(pattern, shaft, hertz, stands_out))
    bearing = Bearing.from_dict(extras["orders"]) if "orders" in extras else None
    return Reading(axis, details, bearing, tuple(lines))


def of_alarm(alarm: Alarm, trend: Trend, judge: Judge) -> Symptom:
    """`trend` is that of the alarm."""
    axis = alarm.axis
    reading = _reading(judge.setups[axis.setup].axis, judge.tables.details(axis.recording, axis.checksum))
    source = SOURCES[axis.pattern if alarm.source == ZONE and axis.pattern else alarm.source]
    is_comb = source.family == COMB
    return Symptom(
        source=source.name,
        title=trend.name,
        axis=reading.axis,
        time=times.moment(*alarm.shown),
        rpm=reading.details.rpm,
        hertz=_hertz(source.name, alarm, reading),
        amplitude=trend.amplitude,
        baseline=trend.baseline,
        unit=trend.unit,
        carrier=alarm.line.hertz if alarm.line and is_comb else None,
    )


def _hertz(source: str, alarm: Alarm, reading: Reading) -> float | None:
    family, rpm = SOURCES[NUMBERS[source]].family, reading.details.rpm
    if family == COMB:
        return None if math.isnan(alarm.sign.rate) else alarm.sign.rate or None
    if family == PATTERN:
        own = [line for line in reading.lines if line.pattern == source and line.stands_out]
        on_shaft = [line for line in own if alarm.line and line.shaft == alarm.line.shaft]
        return next((line.hertz for line in on_shaft or own), None)
    if source in _SHAFT_ORDERS and rpm:
        return _SHAFT_ORDERS[source] * rpm / 60
    return json.loads(reading.details.extras).get("dominant") if alarm.source == ZONE else None


def of_finding(diagnosis: Diagnosis) -> Symptom | None:
    """The clearest of a recording that is judged alone."""
    if not diagnosis.findings:
        return None
    finding = min(diagnosis.findings, key=lambda one: one.faint)
    return Symptom(
        source=finding.kind,
        title="First line",
        axis=diagnosis.channel or "",
        time=None,
        rpm=diagnosis.rpm,
        hertz=finding.rate,
        amplitude=finding.amplitude,
        baseline=None,
        unit=diagnosis.unit,
    )
