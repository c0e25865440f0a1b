"""Panels as a Matplotlib figure."""

import io
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from mbt.report.marks import COLUMNS, FRAME, INK, MUTED, SHADES, Dots, Label, Mark, Panel, Raster

# In CSS pixels
_WIDTH, _HEADING, _FONT, _LETTER = 960, 30, 12, 6
_LEFT, _RIGHT, _ABOVE, _BELOW = 72, 16, 42, 36  # room around a panel's axes
_DPI = 96
_POINT = 72 / _DPI  # points per pixel
# Names come from users, so a dollar sign in one must not start a formula.
_SMALL: dict[str, Any] = {"fontsize": (_FONT - 1) * _POINT, "parse_math": False}
_DASHES = {"solid": "-", "dash": "--", "dot": ":", "dashdot": "-.", "longdash": (0, (11, 3))}


def figure(panels: list[Panel], title: str) -> Figure:
    from matplotlib import pyplot

    made = pyplot.figure(dpi=_DPI, facecolor="white", layout="none")
    if "inline" in pyplot.get_backend():  # A notebook would show it twice.
        pyplot.close(made)
    tall = _draw(made, panels, _HEADING)
    heading: dict[str, Any] = _SMALL | {"fontsize": 11, "weight": "bold", "color": INK}
    made.text(4 / _WIDTH, 1 - 22 / tall, _printable(title), **heading)
    return made


def svg(panels: list[Panel]) -> str:
    made, text = Figure(dpi=_DPI, facecolor="white"), io.StringIO()
    made.set_layout_engine("none")
    _draw(made, panels, 0)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "mbt"}):
        made.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + text.getvalue().partition("<svg")[2]  # without the prologue, so that it can go into HTML


def _printable(text: str) -> str:
    """Units and names come from users, and neither XML nor a font can take a control character."""
    return text if text.isprintable() else ascii(text)[1:-1]


def _draw(made: Figure, panels: list[Panel], top: int) -> int:
    """Panels fill rows from the left, below `top`. It returns the figure's height."""
    boxes, column, bottom = [], 0, top
    for panel in panels:
        if column + panel.columns > COLUMNS:
            column, top = 0, bottom
        room = max([_LEFT, *(10 + _LETTER * len(text) for _, text in panel.y.ticks or ())])
        width = panel.columns * _WIDTH // COLUMNS - room - _RIGHT
        boxes.append((column * _WIDTH // COLUMNS + room, top + _ABOVE + panel.height, width, room))
        column, bottom = column + panel.columns, max(bottom, top + _ABOVE + panel.height + _BELOW)
    made.set_size_inches(_WIDTH / _DPI, bottom / _DPI)
    for panel, (left, foot, width, room) in zip(panels, boxes, strict=True):
        box = left / _WIDTH, 1 - foot / bottom, width / _WIDTH, panel.height / bottom
        _panel(made.add_axes(box), panel, (4 - room) / width)
    return bottom


def _panel(axes: Axes, panel: Panel, edge: float) -> None:
    """`edge` is where the title starts, in widths of the axes."""
    for mark in panel.marks:
        _mark(axes, panel, mark)
    heading: dict[str, Any] = _SMALL | {"fontsize": _FONT * _POINT, "weight": "bold", "color": INK}
    axes.set_title(_printable(panel.title), loc="left", x=edge, y=1, pad=22 * _POINT, **heading)
    if panel.y.is_log:
        axes.set_yscale("log")
    axes.set(xlim=(panel.x.low, panel.x.high), ylim=(panel.y.low, panel.y.high))
    for side, axis in ((axes.xaxis, panel.x), (axes.yaxis, panel.y)):
        if axis.ticks is None:
            side.set_major_formatter("{x:.6g}")
        else:
            side.set_ticks(
                [at for at, _ in axis.ticks], [_printable(text) for _, text in axis.ticks], **_SMALL
            )
        side.set_label_text(_printable(axis.label), color=MUTED, **_SMALL)
        side.labelpad = 2
    axes.minorticks_off()
    axes.tick_params(colors=MUTED, direction="in", length=3, pad=3, labelsize=_SMALL["fontsize"])
    axes.spines[:].set_color(FRAME)
    neighbour: Any = axes
    for text, colour in panel.key:
        at, offset = ((edge, 1), (0, 3)) if neighbour is axes else ((1, 0), (9, 0))
        neighbour = axes.annotate(
            _printable(text), at, offset, neighbour, "offset points", va="bottom", c=colour, **_SMALL
        )


def _mark(axes: Axes, panel: Panel, mark: Mark) -> None:
    if isinstance(mark, Raster):
        extent = panel.x.low, panel.x.high, panel.y.low, panel.y.high
        shades = LinearSegmentedColormap.from_list("shades", SHADES)
        axes.imshow(mark.values, shades, vmin=0, vmax=1, extent=extent, aspect="auto", origin="upper")
    elif isinstance(mark, Label):
        place = (mark.x, mark.y), (2, -2 - mark.row * _FONT * _POINT), "data", "offset points"
        axes.annotate(mark.text, *place, va="top", color=mark.colour, **_SMALL)
    elif isinstance(mark, Dots):
        axes.plot(*mark.points.T, "o", color=mark.colour, markersize=mark.size * _POINT, markeredgewidth=0)
    else:
        for part in mark.parts:
            axes.plot(*part.T, color=mark.colour, linewidth=mark.width * _POINT, linestyle=_DASHES[mark.dash])
            if mark.fill:
                axes.fill(*part.T, color=mark.colour, alpha=mark.fill, linewidth=0)
