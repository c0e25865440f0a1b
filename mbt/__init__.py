"""Tell which part of a rolling bearing is failing, from its vibration, and show the evidence.

Public names load on first use, so `import mbt` costs no heavy library.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Bearing": "physics.bearing",
    "Diagnoses": "diagnosis",
    "Diagnosis": "diagnosis",
    "FeatureTransformer": "models.feature_transformer",
    "InputError": "errors",
    "MbtError": "errors",
    "Model": "models.base",
    "Recording": "signals.recording",
    "ShapSelector": "explain.selection",
    "attention_map": "explain.checks",
    "band_overlap": "explain.checks",
    "class_activation": "explain.checks",
    "cwt": "signals.transforms",
    "diagnose": "api",
    "diagnose_files": "fleet",
    "faithfulness": "explain.checks",
    "features": "signals.features",
    "load": "api",
    "map_sensitivity": "explain.checks",
    "read": "signals.files",
    "reproduce": "experiments.reproduce",
    "scalogram": "signals.transforms",
    "scalogram_axes": "signals.transforms",
    "shapley": "explain.shapley",
    "simulate": "physics.simulator",
    "spectral_evidence": "explain.checks",
    "stim": "explain.checks",
    "train": "api",
    "write_report": "report",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mbt' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"mbt.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
