"""The figure of one diagnosis: for Matplotlib, as SVG, or packed for a report."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mbt.core.answer import BAD_DATA
from mbt.core.diagnosis import Diagnosis
from mbt.core.errors import InputError
from mbt.core.evidence import Envelope
from mbt.report import packed_panels, spectra, waveforms
from mbt.report.marks import Panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PANELS = ("velocity", "envelope", "acceleration", "waveform", "model")
_USUAL_PANELS = ("velocity", "envelope", "waveform", "model")


def plot(
    diagnosis: Diagnosis,
    *,
    frequencies: tuple[float, float] | None = None,
    scale: str = "linear",
    panels: str | Sequence[str] | None = None,
) -> "Figure":
    """The evidence of a diagnosis that was made with `explain=True`, as a Matplotlib figure.

    frequencies: the lowest and the highest Hz of the spectra. By default each has a range of its own.
    scale: "linear" or "log", for the spectra's amplitudes.
    panels: which to draw, in order, of "velocity", "envelope", "acceleration", "waveform" and "model".
        By default, all but the acceleration.
    """
    names = _USUAL_PANELS if panels is None else _checked_panels(panels)
    if scale not in ("linear", "log"):
        raise InputError(f"scale must be 'linear' or 'log', not {scale!r}.")
    ends = None if frequencies is None else _checked_range(frequencies)
    if not has_evidence(diagnosis):
        cause = diagnosis.reason if diagnosis.label == BAD_DATA else "Call mbt.diagnose with explain=True."
        raise InputError(f"There is no evidence to plot. {cause}")
    drawn = panels_of(diagnosis, names, ends, is_log=scale == "log")
    if not drawn:
        within = f" between {ends[0]:g} and {ends[1]:g} Hz" if ends else ""
        raise InputError(f"This recording has no {' or '.join(names)} to draw{within}.")
    from mbt.report import canvas

    return canvas.figure(drawn, _title(diagnosis))


def to_svg(diagnosis: Diagnosis) -> str | None:
    """The figure of `plot` as SVG text, or None where there is no evidence."""
    if not has_evidence(diagnosis):
        return None
    from mbt.report import canvas

    return canvas.svg(panels_of(diagnosis))


def packed(diagnosis: Diagnosis) -> str | None:
    """What a report shows of a recording beside its spectra, or None where there is no evidence."""
    if not _has_samples(diagnosis):
        return diagnosis.figure
    return packed_panels.packed(_own_panels(diagnosis, waveforms.envelope_of(diagnosis)))


def has_evidence(diagnosis: Diagnosis) -> bool:
    return _has_samples(diagnosis) or diagnosis.figure is not None


def panels_of(
    diagnosis: Diagnosis,
    names: Sequence[str] = _USUAL_PANELS,
    frequencies: tuple[float, float] | None = None,
    *,
    is_log: bool = False,
) -> list[Panel]:
    envelope = waveforms.envelope_of(diagnosis)
    if diagnosis.figure and not _has_samples(diagnosis):
        groups = packed_panels.unpacked(diagnosis.figure)
    else:
        groups = _own_panels(diagnosis, envelope)
    drawer = spectra.Drawer(diagnosis, frequencies, is_log)
    if kept := diagnosis.spectra:
        groups["velocity"] = drawer.velocity(kept.velocity)
        groups["acceleration"] = drawer.acceleration(kept.acceleration)
        envelope = envelope or Envelope(kept.band, *kept.envelope[:2], np.empty(0))
    if envelope:
        groups["envelope"] = drawer.envelope(envelope)
    return [panel for name in names for panel in groups.get(name, ())]


def _has_samples(diagnosis: Diagnosis) -> bool:
    return diagnosis.evidence is not None or diagnosis.samples is not None


def _own_panels(diagnosis: Diagnosis, envelope: Envelope | None) -> dict[str, list[Panel]]:
    """Those that need the samples or the evidence."""
    from mbt.report import views  # It loads the models.

    model = views.of(diagnosis.evidence) if diagnosis.evidence else []
    return {"waveform": waveforms.panels(diagnosis, envelope), "model": model}


def _title(diagnosis: Diagnosis) -> str:
    verdict = f"Verdict: {diagnosis.verdict}"
    return f"{verdict} ({diagnosis.name})" if diagnosis.name else verdict


def _checked_panels(panels: Any) -> Sequence[str]:
    names = panels if isinstance(panels, list | tuple) else [panels]
    if not names or any(name not in PANELS for name in names):
        raise InputError(f"panels must be one or more of {', '.join(PANELS)}, not {panels!r}.")
    return names


def _checked_range(frequencies: Any) -> tuple[float, float]:
    problem = f"frequencies must be a lower and a higher number of Hz, such as (0, 500), not {frequencies!r}."
    try:
        low, high = map(float, frequencies)
    except (TypeError, ValueError):
        raise InputError(problem) from None
    if not (low >= 0 and high > low and math.isfinite(high)):
        raise InputError(problem)
    return low, high
