"""The data of one point's charts, packed for `scripts/analysis.js`."""

from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from mbt.core import units
from mbt.core.spectra import AxisSpectra, Spectrum
from mbt.monitor import Point, Trend
from mbt.monitor.readings import Reading
from mbt.monitor.records import storable, to_si
from mbt.monitor.sources import BANDS, COMBS
from mbt.report import rates, sparklines, thinning, words
from mbt.report.packing import Packer
from mbt.report.thinning import KINDS
from mbt.report.visits import Visit, Visits

_IN_ENVELOPE = {"bearing", *(comb.name for comb in COMBS), *rates.STRIKING}
_IN_ACCELERATION = {"noise", "rms", *(band.name for band in BANDS)}
_CURSOR_HARMONICS = 4


class Charts(NamedTuple):
    packed: str | None  # None where there is nothing to draw
    visits: int  # whose spectra it holds


def of(point: Point, visits: Visits, share: int) -> Charts:
    """In about `share` bytes."""
    detail = thinning.detail(visits, share)
    lines = {
        visit: detail.foremost if visit in (visits.latest, visits.baseline) else detail.others
        for visit in visits.shown
    }
    shown = [visit for visit in visits.shown if lines[visit]]
    trend = point.trend and _trend(point, point.trend)
    if not (shown or trend):
        return Charts(None, 0)
    outline: dict[str, Any] = {"trend": trend, "visits": []}
    packer = Packer()
    if shown:
        axes = sorted({name for visit in shown for name in visit.axes})
        outline |= _first_view(point, visits, shown, axes)
        coder = _Coder(visits, point.status.time)
        outline["visits"] = [coder.visit(visit, axes, lines[visit]) for visit in shown]
        outline["grids"] = coder.pack(packer)
    return Charts(packer.text(outline), len(shown))


def _milliseconds(time: datetime | None) -> int | None:
    return round(1000 * sparklines.seconds(time)) if time else None


def _trend(point: Point, trend: Trend) -> dict[str, Any] | None:
    """The measure behind the status, and beside it the velocity against the ISO zones."""
    if np.isnan(trend.values).all():
        return None
    values, velocity = trend.values.astype(np.float32), trend.velocity.astype(np.float32)
    name = (
        f"{trend.name}, axis {storable(trend.axis)}" if trend.axis and len(point.readings) > 1 else trend.name
    )
    curves: list[dict[str, Any]] = [
        {"name": name, "unit": trend.unit or "amplitude", "values": values, "baseline": trend.baseline}
    ]
    if not np.isnan(velocity).all():
        if not np.array_equal(values, velocity, equal_nan=True):
            curves.append({"name": "Velocity", "values": velocity})
        curves[-1] |= {"unit": "mm/s RMS", "zones": trend.limits}
    return {
        "times": list(map(_milliseconds, trend.times)),
        "curves": curves,
        "onset": _milliseconds(point.status.since),
        "repairs": list(map(_milliseconds, trend.repairs)),
    }


def _first_view(point: Point, visits: Visits, shown: list[Visit], axes: list[str]) -> dict[str, Any]:
    """What a point opens on: the axis, the spectrum and the line that its status tells of."""
    symptom, reading = point.symptom, point.leading_reading
    assert reading and visits.latest
    rpm, kind, impacts_hz = reading.details.rpm, "envelope", None
    faults = {fault for one in point.latest for fault in one.faults}
    if symptom:
        faults.add(symptom.source)
        if symptom.source in _IN_ENVELOPE:
            impacts_hz = symptom.hertz
        else:
            kind = "acceleration" if symptom.source in _IN_ACCELERATION else "velocity"
    marked = rates.of(reading, faults)
    axis = reading.axis if reading.axis in visits.latest.axes else next(iter(visits.latest.axes))
    return {
        "axes": [storable(name) or "unnamed" for name in axes],
        "axis": axes.index(axis),
        "latest": shown.index(visits.latest),
        "baseline": shown.index(visits.baseline) if visits.baseline else None,
        "kind": kind,
        "rpm": rpm,
        "rates": marked,
        "tops": {"envelope": rates.envelope_top(marked, impacts_hz), "velocity": rates.velocity_top(rpm)},
        "driftHertz": rates.drift_top(rpm),
        "cursor": _cursor(point, reading, kind),
    }


def _cursor(point: Point, reading: Reading, kind: str) -> dict[str, Any] | None:
    """On the symptom's line, at the reading's speed."""
    symptom, rpm = point.symptom, reading.details.rpm
    if symptom is None or not symptom.hertz:
        return None
    hertz, spacing, is_fixed = symptom.hertz, 0.0, symptom.source in rates.AT_MAINS
    if rpm and symptom.rpm and not is_fixed:
        hertz *= rpm / symptom.rpm
    if rpm and reading.bearing:
        spacing = reading.bearing.sideband_orders.get(symptom.source, 0.0) * rpm / 60
    return {
        "hertz": hertz,
        "kind": kind,
        "harmonics": _CURSOR_HARMONICS,
        "spacing": spacing,
        "isFixed": is_fixed,
    }


class _Alike(NamedTuple):
    """Spectra that have the same frequencies, and are thinned alike."""

    hertz: np.ndarray
    most_lines: int
    outlines: list[dict[str, Any]]
    amplitudes: list[np.ndarray]


class _Coder:
    """Outlines one point's visits, and then packs together those spectra that have the same frequencies."""

    def __init__(self, visits: Visits, today: datetime | None) -> None:
        assert visits.latest
        self._zone = today.tzinfo if today else None
        self._latest = next(iter(visits.latest.axes.values()))
        self._alike: dict[tuple[float, ...], _Alike] = {}

    def visit(self, visit: Visit, axes: list[str], lines: int) -> dict[str, Any]:
        time = visit.time
        if time and time.tzinfo and self._zone:  # A trend has all its times in the latest one's zone.
            time = time.astimezone(self._zone)
        return {
            "time": _milliseconds(time),
            "label": words.day(time) or "this recording",
            "axes": [self._axis(visit.axes[name], lines) if name in visit.axes else None for name in axes],
        }

    def _axis(self, spectra: AxisSpectra, lines: int) -> dict[str, Any]:
        coded: dict[str, Any] = {"rpm": spectra.rpm, "band": [round(hertz) for hertz in spectra.band]}
        for kind in KINDS:
            spectrum = getattr(spectra, kind)
            if len(spectrum.frequencies) > 1:
                coded[kind] = self._spectrum(spectrum, lines, getattr(self._latest, kind).unit)
        return coded

    def _spectrum(self, spectrum: Spectrum, lines: int, latest_unit: str | None) -> dict[str, Any]:
        hertz, amplitudes, unit = spectrum
        if unit != latest_unit and _are_convertible(unit, latest_unit):
            amplitudes, unit = amplitudes * (to_si(unit) / to_si(latest_unit)), latest_unit
        outline = {"unit": unit and storable(unit), "isThinned": len(hertz) > lines}
        key = lines, len(hertz), hertz[1], hertz[-1]  # The other frequencies follow from these.
        alike = self._alike.setdefault(key, _Alike(hertz, lines, [], []))
        alike.outlines.append(outline)
        alike.amplitudes.append(amplitudes)
        return outline

    def pack(self, packer: Packer) -> list[dict[str, Any]]:
        """Completes the outlines. It returns the grids of frequencies, to which they refer by number."""
        grids: list[dict[str, Any]] = []
        for alike in self._alike.values():
            hertz, rows = thinning.thinned(alike.hertz, np.array(alike.amplitudes), alike.most_lines)
            for outline, coded in zip(alike.outlines, packer.amplitudes(rows), strict=True):
                outline |= {"grid": len(grids), "amplitudes": coded}
            grids.append(packer.rising(hertz))
        return grids


def _are_convertible(one: str | None, other: str | None) -> bool:
    return units.quantity(one) in units.MOTION and units.quantity(one) == units.quantity(other)
