"""A history through its three parts: from the store to growth, and from growth to each point's alarms."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from mbt.core.limits import Limits
from mbt.monitor import alarms, growth, log, measurements, steps, times
from mbt.monitor.alarms import AlarmState
from mbt.monitor.growth import Axis, Growth
from mbt.monitor.measurements import Events, Layouts, Measurements
from mbt.monitor.records import Line, Setup
from mbt.monitor.signs import Sign
from mbt.monitor.tables import PointRow, Tables

_RECENT_VISITS = 1000  # that tell a point's usual interval
_FOR_EVER = 100_000 * times.DAY


class Visit(NamedTuple):
    time: int
    offset: int
    axes: list[Axis]


class Alarm(NamedTuple):
    """Of one source, which is not calm now or was not at the visit before."""

    source: int
    state: AlarmState
    sign: Sign  # the latest
    axis: Axis  # of that sign
    onset: tuple[int, int]  # This and the next are stamps.
    shown: tuple[int, int]
    is_shown_now: bool
    heard_from: str | None
    line: Line | None  # that has grown most


class Judged(NamedTuple):
    """All that is known of one point."""

    row: PointRow
    limits: Limits
    entries: list[log.Entry]
    latest: Visit | None  # None where every visit is dated in the future
    heard: Visit | None  # the latest at which the machine ran
    visits: int  # since the last repair
    heard_count: int
    is_cleared: bool  # A person has ended an alarm, and the machine has not been heard since.
    is_silent: bool
    alarms: list[Alarm]
    ended: list[Alarm]  # those that a repair has ended
    growth: Growth  # of several points, among whose visits this one has `span`
    span: slice
    is_heard: np.ndarray  # for each of those visits


class Judge:
    """Of an open history, as it stood at a time."""

    def __init__(
        self, tables: Tables, limits: Limits, at: int | None = None, *, by_clock: bool = False
    ) -> None:
        """by_clock: whether silence is judged by the clock, and not by `at` or the newest visit."""
        self.tables, self.at, self._limits, self._by_clock = tables, at, limits, by_clock
        self.setups, self.layouts = tables.remembered("setups", _setups)
        self._log = tables.remembered("log", log.ByPoint)
        self._own_limits = tables.remembered("limits", Tables.limits)
        self.until = times.horizon() if at is None else at

    @functools.cached_property
    def rows(self) -> list[PointRow]:
        return self.tables.points()

    @functools.cached_property
    def _newest(self) -> int:
        return max((row.latest for row in self.rows if row.latest is not None), default=0)

    def now(self, offset: int) -> int:
        """The stamp against which silence is judged, for visits of that offset."""
        if self._by_clock:
            return times.by_the_clock(offset)
        return self._newest if self.at is None else self.at

    def points(self, rows: Sequence[PointRow] | None = None) -> Iterator[Judged]:
        """Of all points, or of some whole machines."""
        alike: dict[tuple[Any, ...], list[list[PointRow]]] = {}
        for key, own in groupby(self.rows if rows is None else rows, lambda row: row.asset_key):
            alike.setdefault(tuple(self._own_limits.get(key, {}).items()), []).append(list(own))
        for fields, machines in alike.items():
            yield from self._under(
                replace(self._limits, **dict(fields)) if fields else self._limits, machines
            )

    def _under(self, limits: Limits, machines: list[list[PointRow]]) -> Iterator[Judged]:
        """A second thread compares the next machines with their baselines while the last are worded."""

        def compared(batch: Measurements, logs: list[list[log.Entry]]) -> Growth:
            return growth.compared(batch, self.layouts, Events.of(logs[: len(batch.starts) - 1]), limits)

        earlier: Iterable[Judged] = ()
        with ThreadPoolExecutor(1) as beside:
            for some, batches in measurements.batches(self.tables, machines, self.layouts, self.until):
                logs = [self._entries(row) for machine in some for row in machine]
                first = beside.submit(compared, next(batches), logs)
                yield from earlier
                parts = [first.result()]
                for batch in batches:
                    parts.append(compared(batch, logs[sum(len(part.points) for part in parts) :]))
                earlier = self._judged(some, logs, Growth.joined(parts), limits)
        yield from earlier

    def _entries(self, row: PointRow) -> list[log.Entry]:
        entries = self._log.of(row.asset_key, row.point_key)
        return [entry for entry in entries if entry.time and times.stamp(entry.time)[0] <= self.until]

    def _judged(
        self, machines: list[list[PointRow]], logs: list[list[log.Entry]], compared: Growth, limits: Limits
    ) -> Iterator[Judged]:
        rows = [row for machine in machines for row in machine]
        starts = steps.Starts.of(compared)
        events, machine_starts = Events.of(logs), np.cumsum([0, *map(len, machines)])
        graded = steps.graded(compared, starts, machine_starts, events, self.layouts, limits)
        raised = alarms.raised(compared, starts, graded, self.layouts, events, limits)

        def visit(number: int) -> Visit:
            time, offset, count, _ = compared.visits.item(number)
            first = starts.axes.item(number)
            return Visit(
                time, offset, [Axis(*compared.axes.item(axis)) for axis in range(first, first + count)]
            )

        own_alarms: list[list[Alarm]] = [[] for _ in rows]
        ended: list[list[Alarm]] = [[] for _ in rows]
        is_active = (raised.alarms["step"] > steps.CALM) | (raised.alarms["step_before"] > steps.CALM)
        for point, source in np.argwhere(is_active | raised.alarms["was_ended"]).tolist():
            state = AlarmState(*raised.alarms.item(point, source))
            neighbour = graded.heard_from.item(state.sign)
            sign, axis = (
                Sign(*compared.signs.item(state.sign)),
                Axis(*compared.axes.item(graded.axes.item(state.sign))),
            )
            alarm = Alarm(
                source,
                state,
                sign,
                axis,
                compared.visits.item(state.onset)[:2],
                compared.visits.item(state.visit)[:2],
                state.visit == raised.points.item(point)[0],
                None if neighbour == steps.NOBODY else rows[neighbour].point,
                self._line(sign, axis),
            )
            (own_alarms if is_active[point, source] else ended)[point].append(alarm)

        edges, stamps = starts.visits.tolist(), compared.visits["time"]
        for point, (heard_at, heard_count, visits, is_cleared) in enumerate(raised.points.tolist()):
            span = slice(edges[point], edges[point + 1])
            latest = visit(span.stop - 1) if span.stop > span.start else None
            if heard_at == alarms.NONE:
                heard = None
            else:
                heard = latest if heard_at == span.stop - 1 else visit(heard_at)
            is_heard = raised.is_heard[span]
            is_silent = heard is not None and self._is_overdue(heard, stamps[span], is_heard, limits)
            yield Judged(
                rows[point], limits, logs[point], latest, heard, visits, heard_count, is_cleared, is_silent,
                own_alarms[point], ended[point], compared, span, is_heard,
            )  # fmt: skip

    def _line(self, sign: Sign, axis: Axis) -> Line | None:
        if sign.series < 0:
            return None
        series = self.layouts.lines[self.layouts.starts[axis.setup] : self.layouts.starts[axis.setup + 1]]
        return self.setups[axis.setup].lines[series.tolist().index(sign.series)]

    def due_in_utc(self, point: Judged) -> int | None:
        """The stamp after which a point is silent, unless it hears its machine run again."""
        if point.heard is None:
            return None
        longest = _longest_silence(point.growth.visits["time"][point.span], point.is_heard, point.limits)
        return point.heard.time + longest + times.by_the_clock(0) - times.by_the_clock(point.heard.offset)

    def _is_overdue(self, heard: Visit, stamps: np.ndarray, is_heard: np.ndarray, limits: Limits) -> bool:
        silence = self.now(heard.offset) - heard.time
        return silence > limits.grace_hours * times.HOUR and silence > _longest_silence(
            stamps, is_heard, limits
        )


def _setups(tables: Tables) -> tuple[dict[int, Setup], Layouts]:
    setups = tables.setups()
    return setups, Layouts.of(setups)


def _longest_silence(stamps: np.ndarray, is_heard: np.ndarray, limits: Limits) -> int:
    """For how many microseconds a point may not hear its machine run, from its visits so far."""
    longest = limits.silence_days * times.DAY
    if len(stamps) > 1:
        stamps, is_heard = stamps[-_RECENT_VISITS:], is_heard[-_RECENT_VISITS:]
        intervals = np.sort(np.diff(stamps))
        usual = intervals[len(intervals) // 2]
        pause = min(np.diff(stamps[is_heard]).max(initial=0), longest)  # such as a night or a weekend
        longest = max(limits.overdue * usual, pause + usual)
    return int(min(max(longest, limits.grace_hours * times.HOUR), _FOR_EVER))
