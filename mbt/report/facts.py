"""The figures behind a point's sentence, written out, and why its parts may seem to disagree."""

from collections.abc import Iterator

import numpy as np

from mbt.core.answer import BAD_DATA, INCONCLUSIVE, NORMAL
from mbt.core.bearing import PARTS, span
from mbt.core.status import ACT, OK, PLAN, WATCH
from mbt.monitor import Point, log, times
from mbt.monitor.readings import Reading, Symptom
from mbt.report import words
from mbt.report.marks import STRIKE_RATES

_NO_FAULT = (NORMAL, INCONCLUSIVE, BAD_DATA)
_NO_BEARING = "none on record. Of several, a visit keeps only the one that it finds at fault"
_VERBS = {
    log.REPAIRED: "Repaired",
    log.REBASE: "New baseline",
    log.ACKNOWLEDGE: "Acknowledged",
    log.NOTE: "Note",
}


def figures(point: Point) -> Iterator[tuple[str, str]]:
    """Each with its name."""
    symptom, reading = point.symptom, point.leading_reading
    if reading is None:
        return
    details = reading.details
    if symptom and symptom.hertz:
        yield "Frequency", _frequency(symptom, reading)
    # A trained model's class has no line, and its trend is only the level that is given below.
    if symptom and symptom.amplitude is not None and (symptom.hertz or symptom.baseline):
        yield "Amplitude", _amplitude(symptom, point)
    yield "Speed", f"{details.rpm:,.0f} rpm ({details.rpm / 60:.4g} Hz)" if details.rpm else "not known"
    yield "Bearing", str(reading.bearing or _NO_BEARING)
    for one in point.readings:
        if one.details.rms is not None:
            yield (
                f"Levels, axis {one.axis}" if one.axis and len(point.readings) > 1 else "Levels",
                _levels(one),
            )
    entries = sorted(point.entries, key=lambda entry: times.stamp(entry.time) if entry.time else (0, 0))
    for entry in reversed(entries):
        yield _VERBS[entry.verb], ": ".join(filter(None, (words.day(entry.time), entry.text)))


def _number(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def _frequency(symptom: Symptom, reading: Reading) -> str:
    assert symptom.hertz
    text = f"{symptom.hertz:,.1f} Hz" if symptom.hertz >= 10 else f"{symptom.hertz:.3g} Hz"
    if not symptom.rpm:
        return text
    text += f", {symptom.hertz * 60 / symptom.rpm:.2f} times shaft speed"
    if reading.bearing and symptom.source in PARTS:
        expected = np.array(reading.bearing.strike_ranges[symptom.source]) * symptom.rpm / 60
        text += f". The bearing's {STRIKE_RATES[symptom.source]} is {span(expected.min(), expected.max())} Hz"
    return text


def _amplitude(symptom: Symptom, point: Point) -> str:
    assert symptom.amplitude is not None
    unit = f" {symptom.unit}" if symptom.unit else ""
    text = f"{_number(symptom.amplitude)}{unit}"
    if symptom.time:
        text += f" on {words.day(symptom.time)}"
    if symptom.baseline:
        text += f", against a baseline of {_number(symptom.baseline)}{unit}"
    text = f"{symptom.title}: {text}"
    if symptom.carrier:
        text += f" (three harmonics together, in the band near {symptom.carrier:,.0f} Hz)"
    if symptom.axis and len(point.readings) > 1:
        text += f". It is clearest on axis {symptom.axis}"
    return text


def _levels(reading: Reading) -> str:
    details = reading.details
    assert details.rms is not None and details.peak is not None
    text = f"RMS {_number(details.rms)}, peak {_number(details.peak)} {details.unit or '(unit not stated)'}"
    if details.velocity_rms is not None:
        text += f"; velocity {details.velocity_rms:.1f} mm/s RMS"
    return text


def is_urgent_though_smooth(urgency: str, zone: str | None) -> bool:
    return urgency in (ACT, PLAN) and zone in ("A", "B")


def explanations(point: Point) -> Iterator[str]:
    """Where the urgency seems at odds with the zone or with the latest recording's own verdict."""
    status = point.status
    if is_urgent_though_smooth(status.urgency, status.zone):
        cause = "on the growth" if status.growth and status.growth > 1 else "on the fault that was found"
        yield (
            f"The overall velocity is still in zone {status.zone}. A failing part can add little to it until "
            f"late, so the urgency rests {cause}, and not on the zone."
        )
    if sentence := _beside_verdicts(point):
        yield sentence


def _beside_verdicts(point: Point) -> str | None:
    status, verdicts = point.status, {one.details.verdict for one in point.readings}
    is_urgent = status.urgency in (ACT, PLAN)
    if faults := ", ".join(sorted(verdicts.difference(_NO_FAULT))):
        said = f"Taken alone, the recording of {words.day(status.measured)} says {faults}."
        if is_urgent or status.measured is None:
            return None
        if status.heard_from is not None:
            return f"{said} But point {status.heard_from} is clearly louder, so the fault is put there."
        repairs = [times.stamp(one.time) for one in point.entries if one.verb == log.REPAIRED and one.time]
        if any(repair > times.stamp(status.measured) for repair in repairs):
            return f"{said} It was made before the repair."
        return f"{said} The urgency weighs all the visits, and rises if the next ones agree."
    is_watched = status.urgency == WATCH and status.since is not None and point.trend is not None
    if verdicts and (is_urgent or is_watched):
        if words.component(status.fault) not in ("", words.BEARING):
            return "The recording's verdict, below, is on the bearing alone. This fault is in another part."
        said = "finds no bearing fault" if verdicts == {NORMAL} else "cannot name a part of the bearing"
        ground = "the whole trend" if point.trend else "the level and on what else was found"
        return (
            f"Taken alone, the latest recording {said}. The urgency rests on {ground}, and not on that "
            "verdict."
        )
    if INCONCLUSIVE in verdicts and status.urgency == OK:
        return (
            "Taken alone, the latest recording is inconclusive. But beside the earlier visits, nothing in it "
            "has grown."
        )
    return None
