"""A history through its three parts: from the store to growth, and from growth to each point's alarms."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mbt.monitor import alarms, growth, log, measurements, steps, times
from mbt.monitor.alarms import AlarmState
from mbt.monitor.growth import Axis, Growth
from mbt.monitor.limits import Limits
from mbt.monitor.measurements import Events, Layouts
from mbt.monitor.signs import Sign
from mbt.monitor.tables import PointRow, Tables

_RECENT_VISITS = 1000  # that tell a point's usual interval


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


class Judged(NamedTuple):
    """All that is known of one point."""

    row: PointRow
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

    def __init__(self, tables: Tables, limits: Limits, at: int | None = None) -> None:
        self.tables, self.limits = tables, limits
        self.setups = tables.setups()
        self.layouts, self._log = Layouts.of(self.setups), log.ByPoint(tables)
        self.rows = tables.points()
        self.until = times.horizon() if at is None else at
        self.now = (
            max((row.latest for row in self.rows if row.latest is not None), default=0) if at is None else at
        )

    def points(self, rows: Sequence[PointRow] | None = None) -> Iterator[Judged]:
        """Of all points, or of some whole machines."""
        machines = [
            list(own) for _, own in groupby(self.rows if rows is None else rows, lambda row: row.asset_key)
        ]
        for some, batches in measurements.batches(self.tables, machines, self.layouts, self.until):
            logs = [self._entries(row) for machine in some for row in machine]
            parts, done = [], 0
            for batch in batches:
                count = len(batch.starts) - 1
                parts.append(
                    growth.compared(batch, self.layouts, Events.of(logs[done : done + count]), self.limits)
                )
                done += count
            yield from self._judged(some, logs, Growth.joined(parts))

    def _entries(self, row: PointRow) -> list[log.Entry]:
        entries = self._log.of(row.asset_key, row.point_key)
        return [entry for entry in entries if entry.time and times.stamp(entry.time)[0] <= self.until]

    def _judged(
        self, machines: list[list[PointRow]], logs: list[list[log.Entry]], found: Growth
    ) -> Iterator[Judged]:
        rows = [row for machine in machines for row in machine]
        starts = steps.Starts.of(found)
        graded = steps.graded(found, starts, np.cumsum([0, *map(len, machines)]), self.layouts, self.limits)
        raised = alarms.raised(found, starts, graded, Events.of(logs), self.limits)

        def visit(number: int) -> Visit:
            time, offset, count, _ = found.visits.item(number)
            first = starts.axes.item(number)
            return Visit(time, offset, [Axis(*found.axes.item(axis)) for axis in range(first, first + count)])

        own_alarms: list[list[Alarm]] = [[] for _ in rows]
        ended: list[list[Alarm]] = [[] for _ in rows]
        is_active = (raised.alarms["step"] > steps.CALM) | (raised.alarms["step_before"] > steps.CALM)
        for point, source in np.argwhere(is_active | raised.alarms["was_ended"]).tolist():
            state = AlarmState(*raised.alarms.item(point, source))
            neighbour = graded.heard_from.item(state.sign)
            alarm = Alarm(
                source,
                state,
                Sign(*found.signs.item(state.sign)),
                Axis(*found.axes.item(graded.axes.item(state.sign))),
                found.visits.item(state.onset)[:2],
                found.visits.item(state.visit)[:2],
                state.visit == raised.points.item(point)[0],
                None if neighbour == steps.NOBODY else rows[neighbour].point,
            )
            (own_alarms if is_active[point, source] else ended)[point].append(alarm)

        edges, stamps = starts.visits.tolist(), found.visits["time"]
        for point, (heard_at, heard_count, visits, is_cleared) in enumerate(raised.points.tolist()):
            span = slice(edges[point], edges[point + 1])
            latest = visit(span.stop - 1) if span.stop > span.start else None
            heard = (
                latest if heard_at == span.stop - 1 else visit(heard_at) if heard_at != alarms.NONE else None
            )
            is_heard = raised.is_heard[span]
            is_silent = heard is not None and self._is_overdue(heard.time, stamps[span], is_heard)
            yield Judged(
                rows[point], logs[point], latest, heard, visits, heard_count, is_cleared, is_silent,
                own_alarms[point], ended[point], found, span, is_heard,
            )  # fmt: skip

    def _is_overdue(self, last_heard: int, stamps: np.ndarray, is_heard: np.ndarray) -> bool:
        """Whether a point has not heard its machine run for longer than is usual for it."""
        silence, limits = self.now - last_heard, self.limits
        if silence <= limits.grace_hours * times.HOUR:
            return False
        longest_allowed = limits.silence_days * times.DAY
        if len(stamps) == 1:
            return silence > longest_allowed
        stamps, is_heard = stamps[-_RECENT_VISITS:], is_heard[-_RECENT_VISITS:]
        intervals = np.sort(np.diff(stamps))
        usual = intervals[len(intervals) // 2]
        pause = min(np.diff(stamps[is_heard]).max(initial=0), longest_allowed)  # such as a night or a weekend
        return bool(silence > max(limits.overdue * usual, pause + usual))
