"""How a report's bytes are shared among its points, so that a large plant's can still be mailed."""

from collections.abc import Iterable

from mbt.core.status import OK
from mbt.monitor import Point

CHART_BYTES = 16_000_000  # of base64 for all points' trends and spectra. The library takes 2 MB more.
_ATTENTION = 4  # A point that is not ok gets this many times the share of one that is.


class Budget:
    """What one point leaves unspent, or overspends, is shared among those after it."""

    def __init__(self, points: Iterable[Point]) -> None:
        self._bytes, self._weights = CHART_BYTES, sum(map(_weight, points))

    def share(self, point: Point) -> int:
        """Of the next point."""
        return max(0, self._bytes) * _weight(point) // self._weights

    def spend(self, point: Point, spent: int) -> None:
        self._bytes -= spent
        self._weights -= _weight(point)


def _weight(point: Point) -> int:
    return 1 if point.status.urgency == OK else _ATTENTION
