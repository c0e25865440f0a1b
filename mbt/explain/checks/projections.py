"""Saliency times energy, summed on to the time axis (STIM) or the frequency axis (S(f))."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from mbt.core.diagnosis import Diagnosis
from mbt.core.errors import InputError
from mbt.explain.checks.inputs import traceback_of
from mbt.models.transformer.evidence import ScalogramEvidence
from mbt_kernels.cwt.filters import wavelet

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHORT_CYCLES = 10  # A longer wavelet smears an impact, so it is left out of STIM.
PROMINENCE = 0.5  # of the curve's range: how far a peak must stand above the valleys beside it


@dataclass(frozen=True, eq=False)
class Stim:
    """The spectral-temporal integral mapping of one window. Each curve is scaled to a peak of 1."""

    evidence: ScalogramEvidence = field(repr=False)  # the window that it is made from
    times: np.ndarray = field(repr=False)  # seconds from the start of the recording
    curve: np.ndarray = field(repr=False)  # (times,) saliency times energy, integrated over hertz
    uniform: np.ndarray = field(repr=False)  # the control: the same with a saliency of 1 everywhere
    peaks: np.ndarray  # seconds, each timed as a pulse is: where it has risen to half its height
    summits: np.ndarray  # seconds at which the same peaks are highest
    uniform_peaks: np.ndarray  # seconds: the peaks of `uniform`

    def plot(self, impacts: np.ndarray | None = None) -> "Figure":
        """The curves as a Matplotlib figure. `impacts` are true times in seconds, to mark."""
        from mbt.explain.checks import figures as checks

        return checks.stim(self.evidence, self.curve, self.uniform, self.peaks, impacts)


@dataclass(frozen=True, eq=False)
class SpectralEvidence:
    """Both curves are in one unit, in which `power` peaks at 1."""

    frequencies: np.ndarray = field(repr=False)  # Hz, falling
    evidence: np.ndarray = field(repr=False)  # S(f): saliency times energy, summed over time
    power: np.ndarray = field(repr=False)  # P(f), which is also S(f) under uniform saliency
    retained: float  # the share of the power that the saliency lets through
    similarity: float  # the overlap of the two curves, each of area 1. Uniform saliency gives 1.

    def plot(self) -> "Figure":
        """Both curves, as a Matplotlib figure."""
        from mbt.explain.checks import figures as checks

        return checks.spectra({"": (self.frequencies, self.evidence, self.power, None)})


def _energy(diagnosis: Diagnosis, what: str) -> tuple[ScalogramEvidence, np.ndarray]:
    evidence = traceback_of(diagnosis)
    if not isinstance(evidence, ScalogramEvidence):
        raise InputError(
            f"{what} needs a map with a time axis, as the 'paper' and 'compact' models have. "
            "The built-in model's evidence holds `impact_times` and `envelope_spectrum` instead."
        )
    return evidence, np.square(evidence.image, dtype=np.float64)


def stim(diagnosis: Diagnosis) -> Stim:
    """When the evidence of a `compact` or `paper` model occurred, as a `Stim` with times in seconds."""
    evidence, energy = _energy(diagnosis, "STIM")
    cycles = np.array([wavelet(name).cycles for name in evidence.gate])
    energy = energy[cycles <= max(_SHORT_CYCLES, cycles.min())].mean(axis=0)
    # On a logarithmic axis, a row's width in hertz goes with its place.
    energy *= evidence.frequencies[:, None]
    curve, uniform = (
        each / (each.max() or 1) for each in ((evidence.saliency * energy).sum(0), energy.sum(0))
    )
    (peaks, summits), (uniform_peaks, _) = (_peaks(each, evidence.times) for each in (curve, uniform))
    return Stim(evidence, evidence.times, curve, uniform, peaks, summits, uniform_peaks)


def _peaks(curve: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """When each peak has risen halfway, and when it is highest. Long ringing delays only the second."""
    from scipy.signal import find_peaks

    summits, about = find_peaks(curve, prominence=PROMINENCE * np.ptp(curve), width=0, rel_height=0.5)
    return np.interp(about["left_ips"], np.arange(len(times)), times), times[summits]


def spectral_evidence(diagnosis: Diagnosis) -> SpectralEvidence:
    """At which frequencies a model's evidence lies, beside where the energy does: a `SpectralEvidence`."""
    evidence, energy = _energy(diagnosis, "Spectral evidence")
    energy = energy.mean(axis=0)
    power = energy.sum(1)
    weighted, power = (evidence.saliency * energy).sum(1) / power.max(), power / power.max()
    similarity = np.minimum(weighted / (weighted.sum() or 1), power / power.sum()).sum()
    return SpectralEvidence(
        evidence.frequencies, weighted, power, float(weighted.sum() / power.sum()), float(similarity)
    )
