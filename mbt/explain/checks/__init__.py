"""Checks of whether a transformer's explanation is true. Each figure comes with its controls."""

from mbt.explain.checks.bands import BandOverlap, Overlap, band_overlap
from mbt.explain.checks.maps import Sensitivity, attention_map, class_activation, map_sensitivity
from mbt.explain.checks.perturbation import Faithfulness, faithfulness
from mbt.explain.checks.projections import SpectralEvidence, Stim, spectral_evidence, stim

__all__ = [
    "BandOverlap",
    "Faithfulness",
    "Overlap",
    "Sensitivity",
    "SpectralEvidence",
    "Stim",
    "attention_map",
    "band_overlap",
    "class_activation",
    "faithfulness",
    "map_sensitivity",
    "spectral_evidence",
    "stim",
]
