"""A recording's waveform and its model's view in a few kilobytes, for a page and `Diagnosis.figure`."""

from typing import Any

import numpy as np

from mbt.monitor.records import storable
from mbt.report import packing
from mbt.report.marks import Axis, Curve, Dots, Mark, Panel, Raster

_FEW_POINTS = 16  # are written out
_MOST_POINTS = 2000  # of a trace
_MOST_CELLS = 96, 128  # rows and columns of an image
_SHADES = 16


def packed(groups: dict[str, list[Panel]]) -> str:
    """The groups are named as `mbt.plot` names its panels."""
    packer = packing.Packer()
    return packer.text(
        [_panel(panel, packer) | {"group": name} for name, panels in groups.items() for panel in panels]
    )


def _panel(panel: Panel, packer: packing.Packer) -> dict[str, Any]:
    return vars(panel) | {
        "title": storable(panel.title),
        "x": _axis(panel.x),
        "y": _axis(panel.y),
        "key": [(storable(text), colour) for text, colour in panel.key],
        "marks": [_mark(mark, packer) for mark in panel.marks],
    }


def _axis(axis: Axis) -> dict[str, Any]:
    return vars(axis) | {"label": storable(axis.label)}


def _mark(mark: Mark, packer: packing.Packer) -> dict[str, Any]:
    fields = vars(mark) | {"type": type(mark).__name__}
    if isinstance(mark, Curve):
        fields["parts"] = [_points(_thinned(part), packer) for part in mark.parts]
    elif isinstance(mark, Dots):
        fields["points"] = _points(mark.points, packer)
    elif isinstance(mark, Raster):
        values = _shrunk(mark.values)
        fields |= {"values": packer.levels(values, _SHADES), "columns": values.shape[1]}
    return fields


def _points(points: np.ndarray, packer: packing.Packer) -> list[Any]:
    x, y = points.T
    if len(points) <= _FEW_POINTS:
        return [x.tolist(), y.tolist()]
    return [packer.rising(x) if (np.diff(x) >= 0).all() else packer.levels(x), packer.levels(y)]


def _thinned(trace: np.ndarray) -> np.ndarray:
    """Each stretch keeps its lowest and its highest value, so no peak is lost."""
    if len(trace) <= _MOST_POINTS:
        return trace
    starts = np.arange(0, len(trace), -(-2 * len(trace) // _MOST_POINTS))
    extremes = np.c_[np.minimum.reduceat(trace[:, 1], starts), np.maximum.reduceat(trace[:, 1], starts)]
    return np.c_[np.repeat(trace[starts, 0], 2), extremes.ravel()]


def _shrunk(image: np.ndarray) -> np.ndarray:
    """Each cell keeps the highest of those that it stands for."""
    for axis, most in enumerate(_MOST_CELLS):
        image = np.maximum.reduceat(
            image, np.arange(0, image.shape[axis], -(-image.shape[axis] // most)), axis
        )
    return image


def unpacked(text: str) -> dict[str, list[Panel]]:
    groups: dict[str, list[Panel]] = {}
    for fields in packing.unpacked(text):
        fields |= {"x": Axis(**fields["x"]), "y": Axis(**fields["y"])}
        fields["marks"] = [_unpacked_mark(mark.pop("type"), mark) for mark in fields["marks"]]
        groups.setdefault(fields.pop("group"), []).append(Panel(**fields))
    return groups


def _unpacked_mark(kind: str, fields: dict[str, Any]) -> Mark:
    if kind == "Raster":
        return Raster(fields["values"].reshape(-1, fields["columns"]))
    if kind == "Dots":
        return Dots(np.transpose(fields.pop("points")), **fields)
    return Curve([np.transpose(part) for part in fields.pop("parts")], **fields)
