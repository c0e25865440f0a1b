"""What a figure is made of. Sizes are in CSS pixels; marks are in the units of their panel's axes."""

from dataclasses import dataclass, field

import numpy as np

COLUMNS = 3
INK, MUTED, FRAME, SIGNAL, ACCENT = "#1c2530", "#5b6773", "#c3cad1", "#35506b", "#e4570f"
COMPARED, REPAIR = "#9fb0c0", "#0a8a5f"
# Light to dark, so that a page prints with little ink and the traceback stands out on it.
SHADES = ("#ffffff", "#c6dbef", "#5aa0cd", "#1455a0", "#081946")
SHADE = SHADES[3]  # stands for them in a key
# Each part's strike rate, as analysts abbreviate it.
STRIKE_RATES = {"outer": "BPFO", "inner": "BPFI", "ball": "2\u00d7BSF"}
TRACED = 0.6  # A traceback is outlined above this share of its peak, as in the paper.


@dataclass
class Axis:
    label: str
    low: float
    high: float
    ticks: list[tuple[float, str]] | None = None  # None for round numbers
    is_log: bool = False


@dataclass
class Curve:
    parts: list[np.ndarray]  # each (points, 2)
    colour: str
    width: float = 1.0
    dash: str = "solid"  # or "dash", "dot", "dashdot" or "longdash"
    fill: float = 0.0  # opacity


@dataclass
class Dots:
    points: np.ndarray  # (points, 2)
    colour: str
    size: float = 6.0


@dataclass
class Raster:
    values: np.ndarray  # (rows, columns) in 0..1, first row on top; fills the panel


@dataclass
class Label:
    x: float
    y: float  # The text hangs below this point.
    text: str
    colour: str
    row: int = 0  # It hangs this many lines lower.


Mark = Curve | Dots | Raster | Label


@dataclass
class Panel:
    title: str
    x: Axis
    y: Axis
    marks: list[Mark]
    key: list[tuple[str, str]] = field(default_factory=list)  # (text, colour), under the title
    columns: int = COLUMNS  # Panels fill rows from the left.
    height: int = 110


def uprights(positions: np.ndarray, y: Axis) -> list[np.ndarray]:
    """Lines from the bottom of a panel to its top."""
    return [np.array([[x, y.low], [x, y.high]]) for x in positions]


def rectangle(left: float, right: float, bottom: float, top: float) -> np.ndarray:
    return np.array([[left, bottom], [right, bottom], [right, top], [left, top], [left, bottom]])
