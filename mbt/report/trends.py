"""A point's measurements over time: its panels, and the small line beside it in a table."""

from collections.abc import Iterable
from datetime import datetime, timedelta

import numpy as np

from mbt.core.marks import (
    ACCENT,
    COLUMNS,
    FRAME,
    MUTED,
    SIGNAL,
    Axis,
    Curve,
    Dots,
    Label,
    Mark,
    Panel,
    uprights,
)
from mbt.monitor import Point, Trend
from mbt.report import svg

_EPOCH = datetime(1970, 1, 1)
_REPAIR, _MISSED = "#0a8a5f", "#8793a0"
_ZONES = {"B": MUTED, "C": "#9a6a00", "D": "#b3261e"}
_TICKS = 5  # So many dates fit on a phone.
_DOTTED = 60  # Up to this many visits each get a dot.
_SPARK_WIDTH, _SPARK_HEIGHT = 150, 30
_LEAST_RISE = 4  # A small line's top is at least this many times its usual level, so that calm looks calm.
# NumPy's unit of time, a step in that unit, and how a tick is written
_STEPS = [
    *(("s", n, "%H:%M:%S") for n in (1, 5, 20)),
    *(("m", n, "%H:%M") for n in (1, 5, 15, 30)),
    *(("h", n, "%H:%M") for n in (1, 3, 6)),
    *(("D", n, "%d %b") for n in (1, 2, 7, 14)),
    *(("M", n, "%b") for n in (1, 2, 3, 6)),
    *(("Y", n, "%Y") for n in (1, 2, 5, 10, 100, 10_000)),
]


def panels(point: Point) -> list[Panel]:
    """The measure behind the status, and beside it the velocity against the ISO zones."""
    trend = point.trend
    if trend is None or np.isnan(trend.values).all():
        return []
    graded = not np.isnan(trend.velocity).all()
    alone = not graded or np.array_equal(trend.values, trend.velocity, equal_nan=True)
    main = _panel(f"Trend: {trend.name}", trend, trend.values, trend.unit, COLUMNS - (not alone))
    found = [main] if alone else [main, _panel("Trend: Velocity", trend, trend.velocity, "mm/s", 1)]
    if graded and trend.limits:
        _add_zones(found[-1], trend.limits)
    if trend.baseline:
        main.marks.append(_level(trend.baseline, main.x, MUTED))
        main.key.append(("- - baseline", MUTED))
    main.marks += _events(_seconds([point.status.since]), "onset", ACCENT, main, row=0)
    main.marks += _events(_seconds(trend.repairs), "repair", _REPAIR, main, row=1)
    return found


def sparkline(point: Point, first: float, last: float) -> str:
    """The trend alone, as SVG, on the `span` that all the lines of a table share."""
    trend = point.trend
    if trend is None or np.isnan(trend.values).all():
        return ""
    usual = trend.baseline or np.nanquantile(trend.values, 0.25)
    top = max(np.nanmax(trend.values), _LEAST_RISE * usual) or 1.0
    margin = 0.02 * (last - first) or 1.0
    x, y = Axis("", first - margin, last + margin, {}), Axis("", -0.05 * top, 1.1 * top, {})
    points = _measured(trend, trend.values)
    marks: list[Mark] = [
        _level(0, x, FRAME, dashed=False),
        Curve(uprights(_seconds(trend.repairs), y), _REPAIR, 1.5),
        Curve(uprights(_seconds([point.status.since]), y), ACCENT, 1.5),
        Curve([points], SIGNAL, 1.5),
        Dots(points[-1:], SIGNAL, 4),
    ]
    return svg.marks(Panel("", x, y, marks, height=_SPARK_HEIGHT), _SPARK_WIDTH)


def span(points: list[Point]) -> tuple[float, float]:
    """The first and the last visit of all the trends, in seconds."""
    ends = _seconds(point.trend.times[end] for point in points if point.trend for end in (0, -1))
    return min(ends, default=0.0), max(ends, default=0.0)


def period(first: float, last: float) -> str:
    """A `span` in words."""
    form = "%b %Y" if last - first > 90 * 86_400 else "%d %b"
    return " to ".join(dict.fromkeys(_written(end, form) for end in (first, last)))


def _written(seconds: float, form: str) -> str:
    return (_EPOCH + timedelta(seconds=seconds)).strftime(form)


def _seconds(times: Iterable[datetime | None]) -> np.ndarray:
    """Since 1970, by the clock on the plant's wall."""
    return np.array([(time.replace(tzinfo=None) - _EPOCH).total_seconds() for time in times if time])


def _measured(trend: Trend, values: np.ndarray) -> np.ndarray:
    return np.c_[_seconds(trend.times), values][~np.isnan(values)]


def _panel(title: str, trend: Trend, values: np.ndarray, unit: str | None, columns: int) -> Panel:
    times = np.r_[_seconds(trend.times), _seconds(trend.repairs)]
    x = _dates(times.min(), times.max())
    y = Axis.linear(unit or "amplitude", 0, 1.2 * np.nanmax(values), 5)
    points = _measured(trend, values)
    marks: list[Mark] = [
        Curve([points], SIGNAL, 1.5),
        Dots(points[-1 if len(points) > _DOTTED else 0 :], SIGNAL, 5),
    ]
    panel = Panel(title, x, y, marks, columns=columns)
    if (missed := np.isnan(trend.values)).any():
        marks.append(
            Dots(np.c_[_seconds(trend.times)[missed], np.full(missed.sum(), 0.04 * y.high)], _MISSED, 5)
        )
        panel.key.append(("● not measured", _MISSED))
    return panel


def _dates(first: float, last: float) -> Axis:
    margin = 0.03 * (last - first) or 1.0
    ends = np.array([first - margin, last + margin]).astype("datetime64[s]")

    def counts(unit: str, step: int) -> range:
        low, high = ends.astype(f"datetime64[{unit}]").astype(int)
        return range((low // step + 1) * step, high + 1, step)

    unit, step, form = next(each for each in _STEPS if len(counts(*each[:2])) <= _TICKS)
    ticks = np.array(counts(unit, step), f"datetime64[{unit}]").astype(ends.dtype).astype(float).tolist()
    whole = {"D": "%Y", "M": "%Y", "Y": ""}.get(unit, "%d %b %Y")  # what the ticks leave out
    label = " to ".join(dict.fromkeys(_written(end, whole) for end in (first, last)))
    return Axis(label, first - margin, last + margin, {tick: _written(tick, form) for tick in ticks})


def _level(value: float, x: Axis, colour: str, *, dashed: bool = True) -> Curve:
    return Curve([np.array([[x.low, value], [x.high, value]])], colour, dashed=dashed)


def _events(times: np.ndarray, name: str, colour: str, panel: Panel, row: int) -> list[Mark]:
    """An upright at each of `times`, and a label at the last, in a `row` of its own."""
    if not len(times):
        return []
    late = times[-1] > 0.8 * panel.x.low + 0.2 * panel.x.high
    label = Label(times[-1], panel.y.high * (1 - 0.12 * row), name, colour, before=late)
    return [Curve(uprights(times, panel.y), colour, 1.5), label]


def _add_zones(panel: Panel, limits: tuple[float, ...]) -> None:
    """The axis grows to reach zone C, so that the margin to it shows."""
    panel.y = Axis.linear(panel.y.label, 0, max(panel.y.high, 1.2 * limits[1]), 5)
    for limit, (zone, colour) in zip(limits, _ZONES.items(), strict=True):
        if limit < panel.y.high:
            panel.marks.insert(0, _level(limit, panel.x, colour))
            panel.key.append((f"{zone} over {limit:g}", colour))
