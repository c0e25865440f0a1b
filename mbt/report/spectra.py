"""The two spectra that an analyst reads: velocity for the shaft, and the envelope for the bearing."""

import math

import numpy as np

from mbt.analysis.levels import LOW_HZ, velocity_spectrum
from mbt.core.diagnosis import Diagnosis
from mbt.core.evidence import Envelope, Evidence
from mbt.core.machine import IMPACTS, PATTERNS, TONE
from mbt.core.marks import (
    ACCENT,
    MUTED,
    SIGNAL,
    STRIKE_RATES,
    Axis,
    Curve,
    Dots,
    Label,
    Mark,
    Panel,
    rectangle,
    uprights,
)

_COLOURS = {"outer": "#c0268a", "inner": "#0a8a5f", "ball": "#9a6a00"}
_KNOWN_COLOURS = ("#1f6fd6", "#7a3fc4")
_SHAFT_HARMONICS = 10
_HEADROOM = 12  # times the noise: the least height of an envelope spectrum, so that noise looks like noise
_NOTABLE = 0.25  # of the highest line: the axis reaches every line above this


def _known(diagnosis: Diagnosis, form: str, x: Axis, y: Axis) -> tuple[list[Mark], list[tuple[str, str]]]:
    """Cursors and a key for the highest lines of one form that gears, belts and the like make."""
    shown = [
        line
        for line in diagnosis.lines
        if PATTERNS[line.pattern].form == form and line.stands_out and line.rate < x.high
    ]
    marks: list[Mark] = []
    key = []
    for line, colour in zip(sorted(shown, key=lambda line: -line.amplitude), _KNOWN_COLOURS, strict=False):
        harmonics = line.rate * np.arange(1, PATTERNS[line.pattern].harmonics + 1)
        marks.append(Curve(uprights(harmonics[harmonics < x.high], y), colour, 1.2, dashed=True))
        key.append((f"{line.pattern} {line.rate:.1f}", colour))
    return marks, key


def velocity(recording: Evidence, diagnosis: Diagnosis) -> list[Panel]:
    """With cursors at the shaft's harmonics. No panel if the recording is too short for a spectrum."""
    hertz, amplitudes, unit = velocity_spectrum(recording.samples, recording.fs, diagnosis.unit)
    if len(hertz) < _SHAFT_HARMONICS:
        return []
    shaft_hz, top = (diagnosis.rpm or 0.0) / 60, hertz[-1]
    # Integration lifts a sensor's drift into a slope at the lowest lines, which must not set the scale.
    peak = amplitudes[hertz >= min(LOW_HZ, 0.4 * shaft_hz or LOW_HZ, top / 2)].max()
    if shaft_hz:
        last = hertz[amplitudes >= _NOTABLE * peak][-1]
        top = min(top, max((_SHAFT_HARMONICS + 0.95) * shaft_hz, 1.1 * last))
    x = Axis.linear("frequency (Hz)", 0, top, 8)
    y = Axis.linear(f"{unit} RMS" if unit else "arbitrary unit", 0, 1.2 * peak, 5)
    marks, key = _known(diagnosis, TONE, x, y)
    if shaft_hz:
        orders = np.arange(1, min(_SHAFT_HARMONICS, int(top / shaft_hz)) + 1)
        marks.append(Curve(uprights(orders * shaft_hz, y), MUTED, 0.7, dashed=True))
        every = math.ceil(top / shaft_hz / 13)  # So many labels fit on a phone.
        marks += [Label(n * shaft_hz, y.high, f"{n}\u00d7", MUTED) for n in orders[::every]]
        key.append((f"1\u00d7 is the shaft's speed, {shaft_hz:.1f} Hz", MUTED))
    marks.append(Curve([np.c_[hertz, amplitudes][hertz <= top]], SIGNAL))
    return [Panel("Velocity spectrum", x, y, marks, key, height=90)]


def strike_rates(diagnosis: Diagnosis) -> dict[str, np.ndarray]:
    """For each part, (designs, 2): the least and the most Hz at which it may be struck."""
    if not (diagnosis.rpm and diagnosis.bearing):
        return {}
    ranges = diagnosis.bearing.strike_ranges
    return {part: np.array(ranges[part]) * diagnosis.rpm / 60 for part in _COLOURS}


def highest(diagnosis: Diagnosis, rate: float | None = None) -> float:
    """The top of an envelope spectrum in Hz: room for four harmonics of every part."""
    if rates := strike_rates(diagnosis):
        return 4.4 * max(hertz.max() for hertz in rates.values())
    return 6.5 * rate if rate else 600.0


def envelope(found: Envelope, diagnosis: Diagnosis) -> list[Panel]:
    """With cursors at each part's harmonics, shaded for a fault. No panel if there is no spectrum."""
    if len(found.frequencies) < 2:
        return []
    x = Axis.linear("frequency (Hz)", 0, min(highest(diagnosis, found.rate), found.frequencies[-1]), 8)
    shown = found.frequencies <= x.high
    top = max(1.1 * found.amplitudes[shown].max(), _HEADROOM * np.median(found.amplitudes[shown]))
    y = Axis.linear(diagnosis.unit or "amplitude", 0, top, 5)
    marks, key = _known(diagnosis, IMPACTS, x, y)
    for part, hertz in strike_rates(diagnosis).items():
        colour, low, high = _COLOURS[part], hertz.min(), hertz.max()
        if low < high:  # An estimated bearing. The ranges of its harmonics would cover the whole axis.
            marks.append(Curve([rectangle(a, b, y.low, y.high) for a, b in hertz], colour, 0.3, fill=0.2))
            key.append((f"{STRIKE_RATES[part]} {low:.0f}\u2013{high:.0f}", colour))
            continue
        harmonics = np.arange(low, x.high, low)[:12]
        marks.append(Curve(uprights(harmonics, y), colour, 0.7, dashed=True))
        if part in diagnosis.faults:
            bands = [rectangle(hz - x.high / 200, hz + x.high / 200, y.low, y.high) for hz in harmonics]
            marks.append(Curve(bands, colour, 0, fill=0.15))
        key.append((f"{STRIKE_RATES[part]} {low:.1f}", colour))
    marks.append(Curve([np.c_[found.frequencies[shown], found.amplitudes[shown]]], SIGNAL))
    for lines, size in ((found.harmonics, 7), (found.sidebands, 4)):
        if lines:
            rows = np.searchsorted(found.frequencies, lines).clip(0, len(found.frequencies) - 1)
            peaks = [found.amplitudes[max(0, row - 2) : row + 2].max() for row in rows]
            marks.append(Dots(np.c_[lines, peaks], ACCENT, size))
    key += [("● found", ACCENT)] * bool(found.harmonics or found.sidebands)
    return [Panel(f"Envelope spectrum of {found.band[0]:,.0f} to {found.band[1]:,.0f} Hz", x, y, marks, key)]
