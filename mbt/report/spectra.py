"""The spectra of `mbt.plot`: velocity for the shaft, the envelope for the bearing, and acceleration."""

from dataclasses import dataclass

import numpy as np

from mbt.core.diagnosis import Diagnosis
from mbt.core.evidence import Envelope
from mbt.core.spectra import Spectrum
from mbt.monitor import readings
from mbt.report import rates
from mbt.report.marks import ACCENT, SIGNAL, Axis, Curve, Dots, Label, Panel, rectangle, uprights

_HEADROOM = 12  # times the noise: the least height of an envelope spectrum, so that noise looks like noise
_NOTABLE = 0.25  # of the highest line: the axis of a velocity reaches every line above this
_LOG_DECADES = 4  # at most
_LABEL_SHARE = 0.0075  # of a panel's width, for each letter


@dataclass
class Drawer:
    """Of one diagnosis. A spectrum that has no lines in the range gives no panel."""

    diagnosis: Diagnosis
    frequencies: tuple[float, float] | None = None  # Hz, in place of each spectrum's own range
    is_log: bool = False

    def __post_init__(self) -> None:
        faults = {*self.diagnosis.faults, *(one.kind for one in self.diagnosis.findings if not one.faint)}
        self.rates = rates.of(readings.of_diagnosis(self.diagnosis), faults)

    def velocity(self, spectrum: Spectrum) -> list[Panel]:
        hertz, amplitudes, unit = spectrum
        if len(hertz) < 2:
            return []
        drift = min(rates.drift_top(self.diagnosis.rpm), hertz[-1] / 2)
        last = hertz[amplitudes >= _NOTABLE * amplitudes[hertz >= drift].max()][-1]
        top = max(rates.velocity_top(self.diagnosis.rpm) or hertz[-1], 1.1 * last)
        label = f"{unit} RMS" if unit else "arbitrary unit"
        return self._panels("velocity", "Velocity spectrum", spectrum, label, top, drift)

    def acceleration(self, spectrum: Spectrum) -> list[Panel]:
        label = f"{spectrum.unit} RMS" if spectrum.unit else "arbitrary unit"
        return self._panels("acceleration", "Acceleration spectrum", spectrum, label, np.inf)

    def envelope(self, envelope: Envelope) -> list[Panel]:
        title = f"Envelope spectrum of {envelope.band[0]:,.0f} to {envelope.band[1]:,.0f} Hz"
        spectrum = Spectrum(envelope.frequencies, envelope.amplitudes, self.diagnosis.unit)
        top = rates.envelope_top(self.rates, envelope.rate)
        panels = self._panels("envelope", title, spectrum, spectrum.unit or "amplitude", top)
        for panel in panels:
            for lines, size in ((envelope.harmonics, 7), (envelope.sidebands, 4)):
                if lines:
                    rows = np.searchsorted(envelope.frequencies, lines).clip(0, len(envelope.frequencies) - 1)
                    peaks = [envelope.amplitudes[max(0, row - 2) : row + 2].max() for row in rows]
                    panel.marks.append(Dots(np.c_[lines, peaks], ACCENT, size))
            if envelope.harmonics or envelope.sidebands:
                panel.key.append(("● found", ACCENT))
        return panels

    def _panels(
        self, kind: str, title: str, spectrum: Spectrum, label: str, top: float, drift: float = 0.0
    ) -> list[Panel]:
        """Lines under `drift` Hz do not set the scale."""
        hertz, amplitudes, _ = spectrum
        low, high = self.frequencies or (0.0, min(top, hertz.max(initial=0)))
        is_shown = (low <= hertz) & (hertz <= high)
        scaling = amplitudes[is_shown & (hertz >= min(drift, high / 2))]
        if len(scaling) < 2:
            return []
        panel = Panel(title, Axis("frequency (Hz)", low, high), self._axis(kind, label, scaling), [])
        self._add_rates(panel, kind)
        panel.marks.append(Curve([np.c_[hertz, amplitudes][is_shown]], SIGNAL))
        return [panel]

    def _axis(self, kind: str, label: str, amplitudes: np.ndarray) -> Axis:
        most = float(amplitudes.max()) or 1.0
        if self.is_log:
            least = max(float(np.quantile(amplitudes, 0.02)), most / 10**_LOG_DECADES)
            return Axis(label, min(least, most / 10), 4 * most, is_log=True)
        if kind == "envelope":
            most = max(most, _HEADROOM * float(np.median(amplitudes)))
        return Axis(label, 0, 1.3 * most)

    def _add_rates(self, panel: Panel, kind: str) -> None:
        x, y = panel.x, panel.y
        labels = []
        for rate in self.rates:
            low, high = np.min(rate.ranges), np.max(rate.ranges)
            harmonics = low * np.arange(1, rate.harmonics.get(kind, 0) + 1)
            if not (rate.is_shown and (harmonics < x.high).any()):
                continue
            labels.append(Label(low, y.high, rate.name, rate.colour))
            if low < high:  # An estimated bearing. The ranges of its harmonics would cover the whole axis.
                boxes = [rectangle(*ends, y.low, y.high) for ends in rate.ranges]
                panel.marks.append(Curve(boxes, rate.colour, 0.5, rate.dash, fill=0.2))
                panel.key.append((f"{rate.name} {low:.0f}\u2013{high:.0f} Hz", rate.colour))
                continue
            width = 1.4 if rate.is_fault else 0.7
            panel.marks.append(
                Curve(uprights(harmonics[harmonics < x.high], y), rate.colour, width, rate.dash)
            )
            panel.key.append((f"{rate.name} {low:.1f} Hz", rate.colour))
            if rate.name == rates.SHAFT and low > 4 * _LABEL_SHARE * (x.high - x.low):
                labels += [
                    Label(hz, y.high, f"{n}\u00d7", rate.colour) for n, hz in enumerate(harmonics[1:], 2)
                ]
        panel.marks += _staggered([label for label in labels if x.low <= label.x and label.x < x.high], x)


def _staggered(labels: list[Label], x: Axis) -> list[Label]:
    """Each in the first row in which it has room."""
    row_ends: dict[int, float] = {}
    for label in sorted(labels, key=lambda label: label.x):
        label.row = next((row for row, end in row_ends.items() if end < label.x), len(row_ends))
        row_ends[label.row] = label.x + (len(label.text) + 1) * _LABEL_SHARE * (x.high - x.low)
    return labels
