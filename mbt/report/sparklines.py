"""The small line of a trend in the work list. It is plain SVG, so that the list reads without scripts."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from mbt.monitor import Point

_EPOCH = datetime(1970, 1, 1)
_WIDTH, _HEIGHT, _MARGIN = 150, 30, 3
_LEAST_RISE = 4  # A line's top is at least this many times its usual level, so that calm looks calm.


class Sparkline(NamedTuple):
    """In pixels from the top left."""

    points: list[tuple[int, int]]
    onsets: list[int]
    repairs: list[int]


def seconds(time: datetime) -> float:
    """Since 1970, by the clock on the plant's wall."""
    return (time.replace(tzinfo=None) - _EPOCH).total_seconds()


def span(points: list[Point]) -> tuple[float, float]:
    """The first and the last visit of all the trends, in `seconds`."""
    ends = [seconds(point.trend.times[end]) for point in points if point.trend for end in (0, -1)]
    return min(ends, default=0.0), max(ends, default=0.0)


def period(first: float, last: float) -> str:
    """A `span` in words."""
    form = "%b %Y" if last - first > 90 * 86_400 else "%d %b"
    return " to ".join(
        dict.fromkeys((_EPOCH + timedelta(seconds=end)).strftime(form) for end in (first, last))
    )


def of(point: Point, first: float, last: float) -> Sparkline | None:
    """On the `span` that all the lines of a table share."""
    trend = point.trend
    if trend is None or np.isnan(trend.values).all():
        return None

    def across(times: Iterable[datetime | None]) -> np.ndarray:
        shares = (np.array([seconds(time) for time in times if time]) - first) / (last - first or 1.0)
        return np.rint(_MARGIN + (_WIDTH - 2 * _MARGIN) * shares.clip(0, 1)).astype(int)

    is_measured = ~np.isnan(trend.values)
    values = trend.values[is_measured]
    top = max(values.max(), _LEAST_RISE * (trend.baseline or np.quantile(values, 0.25))) or 1.0
    down = np.rint(_HEIGHT - 1 - (_HEIGHT - _MARGIN - 1) * values / top).astype(int)
    points = list(zip(across(trend.times)[is_measured].tolist(), down.tolist(), strict=True))
    return Sparkline(points, across([point.status.since]).tolist(), across(trend.repairs).tolist())
