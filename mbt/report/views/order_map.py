"""What the built-in model saw: the speed that it tracked, and the order map."""

import numpy as np

from mbt.models.builtin.evidence import OrderEvidence, OrderMap
from mbt.report.marks import (
    ACCENT,
    COLUMNS,
    FRAME,
    SHADE,
    SIGNAL,
    STRIKE_RATES,
    TRACED,
    Axis,
    Curve,
    Mark,
    Panel,
    Raster,
    rectangle,
    uprights,
)

_LEAST_DB = 20.0  # The shades span at least this, so that noise is not stretched to look like a line.


def of(evidence: OrderEvidence) -> list[Panel]:
    panels = [] if evidence.speed is None else [_speed(*evidence.speed)]
    if evidence.order_map and evidence.target:
        panels.append(_order_map(evidence.order_map, STRIKE_RATES[evidence.target], COLUMNS - len(panels)))
    return panels


def _speed(times: np.ndarray, rpm: np.ndarray) -> Panel:
    margin = 0.1 * np.ptp(rpm) + 0.005 * rpm.max()
    x = Axis("time (s)", times[0], times[-1])
    y = Axis("rpm", rpm.min() - margin, rpm.max() + margin)
    return Panel("Shaft speed", x, y, [Curve([np.c_[times, rpm]], SIGNAL, 1.5)], columns=1)


def _order_map(view: OrderMap, rate: str, columns: int) -> Panel:
    bands, harmonics = view.relevance.shape
    ticks = [(i + 0.5, f"{i + 1}\u00d7") for i in range(harmonics)]
    x = Axis(f"envelope spectrum around each multiple of {rate}", 0, harmonics, ticks)
    carriers = np.sqrt(view.bands.prod(axis=1))
    rows = range(0, bands, -(-bands // 5))
    y = Axis("band (Hz)", 0, bands, [(row + 0.5, f"{float(f'{carriers[row]:.2g}'):g}") for row in rows])
    decibels = np.average(view.image, axis=0, weights=list(view.gate.values()))[::-1]
    traced = np.argwhere(view.relevance >= TRACED * view.relevance.max())
    marks: list[Mark] = [
        Raster(np.clip(decibels / max(_LEAST_DB, float(decibels.max())), 0, 1)),
        Curve(uprights(np.arange(1, harmonics), y), FRAME),
        Curve([rectangle(column, column + 1, row, row + 1) for row, column in traced], ACCENT, 1.8),
    ]
    key = [("■ envelope over its noise", SHADE), ("▭ what the model weighed most", ACCENT)]
    return Panel(f"Order map: the model's view of {rate}", x, y, marks, key, columns)
