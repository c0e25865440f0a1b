"""Tell which part of a rolling bearing is failing, from its vibration, and show the evidence.

Public names load on first use, so `import mbt` costs no heavy library.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Bearing": "core.bearing",
    "Diagnoses": "core.diagnosis",
    "Diagnosis": "core.diagnosis",
    "FeatureTransformer": "models.classical.feature_transformer",
    "Finding": "core.answer",
    "History": "monitor.history",
    "InputError": "core.errors",
    "Levels": "core.levels",
    "Limits": "core.limits",
    "MbtError": "core.errors",
    "Model": "models.base",
    "Plant": "plant",
    "Recording": "core.recording",
    "ShapSelector": "explain.selection",
    "Status": "core.status",
    "attention_map": "explain.checks",
    "band_overlap": "explain.checks",
    "class_activation": "explain.checks",
    "cwt": "analysis.transforms",
    "diagnose": "api",
    "diagnose_files": "fleet",
    "faithfulness": "explain.checks",
    "features": "analysis.features",
    "load": "api",
    "load_catalogue": "core.catalogue",
    "map_sensitivity": "explain.checks",
    "plot": "report.figure",
    "read": "io",
    "reproduce": "research.reproduce",
    "scalogram": "analysis.transforms",
    "scalogram_axes": "analysis.transforms",
    "shapley": "explain.shapley",
    "simulate": "simulator",
    "spectral_evidence": "explain.checks",
    "stim": "explain.checks",
    "to_html": "report.html",
    "to_svg": "report.figure",
    "train": "api",
    "write_report": "report",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "nn":
        return importlib.import_module("mbt.nn")
    if name not in _HOMES:
        raise AttributeError(f"module 'mbt' has no attribute {name!r}")
    try:
        home = importlib.import_module(f"mbt.{_HOMES[name]}")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        return _needs_torch(name)
    globals()[name] = getattr(home, name)
    return globals()[name]


def _needs_torch(name: str) -> Any:
    """The error waits for the call, so that `help(mbt)` and `from mbt import *` work without torch."""
    from mbt.core import extras

    def call(*arguments: Any, **options: Any) -> Any:
        """This needs the 'torch' extra."""
        extras.require("torch", "torch", f"mbt.{name}")
        return __getattr__(name)(*arguments, **options)

    return call


def __dir__() -> list[str]:
    return [*__all__, "__version__", "nn"]
