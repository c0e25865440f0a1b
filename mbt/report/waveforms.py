"""The waveform of an explained diagnosis: all of it, and a stretch with its impacts."""

import numpy as np

from mbt.analysis.envelopes import best_envelope
from mbt.core.diagnosis import Diagnosis
from mbt.core.evidence import Envelope, Evidence
from mbt.report.marks import ACCENT, COLUMNS, SIGNAL, Axis, Curve, Dots, Mark, Panel, rectangle
from mbt_kernels.arrays import to_host

_USUAL_STRIKE_HZ = 80.0, 140.0  # the least and the most, where the speed or the bearing is unknown
_IMPACTS_SHOWN = 20
_LEAST_SHOWN = 1024  # samples: a transformer's window, which is shown whole
_MOST_ANALYSED = 1 << 17  # samples: seconds of signal, which resolve fault lines well


def panels(diagnosis: Diagnosis, envelope: Envelope | None) -> list[Panel]:
    """`envelope` is from `envelope_of`."""
    recording, evidence = _recording(diagnosis), diagnosis.evidence
    whole = _whole(recording, diagnosis.unit)
    if evidence is None or envelope is None:
        return [whole]
    rate = envelope.rate or min(_strike_rates(diagnosis))
    span = _span(evidence, _peak(evidence), _IMPACTS_SHOWN / rate)
    whole.columns = 1
    whole.marks.append(Curve([rectangle(*span, whole.y.low, whole.y.high)], ACCENT, fill=0.15))
    return [whole, _stretch(recording, span, envelope.impact_times, whole.y)]


def envelope_of(diagnosis: Diagnosis) -> Envelope | None:
    """The model's own envelope analysis or, if it makes none, an independent one near its evidence's peak."""
    evidence = diagnosis.evidence
    if evidence is None:
        return None
    if own := evidence.envelope():
        return own
    recording = _recording(diagnosis)
    samples, fs = recording.samples, recording.fs
    centre = round((_peak(evidence) - recording.start) * fs)
    first = max(0, min(centre - _MOST_ANALYSED // 2, len(samples) - _MOST_ANALYSED))
    envelope = best_envelope(samples[first : first + _MOST_ANALYSED], fs, 4.4 * max(_strike_rates(diagnosis)))
    return envelope._replace(impact_times=envelope.impact_times + recording.start + first / fs)


def _recording(diagnosis: Diagnosis) -> Evidence:
    if diagnosis.samples is not None and diagnosis.fs:
        return Evidence(samples=to_host(diagnosis.samples), fs=diagnosis.fs)
    assert diagnosis.evidence is not None
    return diagnosis.evidence


def _peak(evidence: Evidence) -> float:
    """The second of its highest sample."""
    return evidence.start + np.abs(evidence.samples - evidence.samples.mean()).argmax() / evidence.fs


def _strike_rates(diagnosis: Diagnosis) -> tuple[float, ...]:
    """In Hz, of all the bearing's parts."""
    if not (diagnosis.rpm and diagnosis.bearing):
        return _USUAL_STRIKE_HZ
    orders = np.concatenate(list(diagnosis.bearing.strike_ranges.values())).ravel()
    return tuple(orders * diagnosis.rpm / 60)


def _span(evidence: Evidence, peak: float, seconds: float) -> tuple[float, float]:
    """The start and end of that many seconds around the `peak`, within what the evidence describes."""
    seconds = max(seconds, _LEAST_SHOWN / evidence.fs)
    end = evidence.start + len(evidence.samples) / evidence.fs
    first = max(evidence.start, min(peak - seconds / 2, end - seconds))
    return first, min(first + seconds, end)


def _whole(recording: Evidence, unit: str | None) -> Panel:
    """The whole recording, as the extremes of a few hundred stretches."""
    samples = recording.samples if len(recording.samples) else np.zeros(1)
    edges = np.arange(0, len(samples), max(1, len(samples) // 500))
    extremes = np.c_[np.minimum.reduceat(samples, edges), np.maximum.reduceat(samples, edges)].astype(float)
    sound = np.isfinite(extremes).all(axis=1) & (np.abs(extremes) < 1e300).all(axis=1)
    extremes[~sound] = np.median(extremes[sound]) if sound.any() else 0.0
    times = recording.start + edges / recording.fs
    margin = 0.12 * np.ptp(extremes) or abs(extremes.max()) or 1.0
    y = Axis(unit or "amplitude", extremes.min() - margin, extremes.max() + margin)
    x = Axis("time (s)", recording.start, recording.start + len(samples) / recording.fs)
    trace = Curve([np.c_[np.repeat(times, 2), extremes.ravel()]], SIGNAL)
    panel = Panel("Waveform", x, y, [trace], height=80)
    if not sound.all():
        panel.marks.append(Dots(np.c_[times[~sound], extremes[~sound, 0]], ACCENT))
        panel.key.append(("● not a number", ACCENT))
    return panel


def _stretch(recording: Evidence, span: tuple[float, float], impacts: np.ndarray, y: Axis) -> Panel:
    first, last = (round((second - recording.start) * recording.fs) for second in span)
    rows = np.arange(max(0, first), min(len(recording.samples), last))
    trace = np.c_[recording.start + rows / recording.fs, recording.samples[rows]]
    marks: list[Mark] = [Curve([trace], SIGNAL)]
    key = []
    if len(impacts := impacts[(impacts >= span[0]) & (impacts <= span[1])]):
        marks.append(Dots(np.c_[impacts, np.full(len(impacts), y.high - 0.06 * (y.high - y.low))], ACCENT, 5))
        key.append(("● impacts", ACCENT))
    x = Axis("time (s)", *span)
    return Panel("The shaded stretch", x, y, marks, key, columns=COLUMNS - 1, height=80)
