"""Changes of status, kept in the history until they have been told, so that a restart loses none."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mbt.core.limits import Limits
from mbt.core.status import OK, Status
from mbt.monitor.judging import Judge, Judged
from mbt.monitor.sources import SOURCES
from mbt.monitor.statuses import shown, status_of
from mbt.monitor.store import Store
from mbt.monitor.tables import Tables
from mbt.monitor.telling import faults
from mbt.monitor.times import by_the_clock

PRINT, SEND = "to_print", "to_send"  # the ways in which a change is told, as columns of the table `changes`


class Announcer:
    """Compares statuses with those that were last announced, and queues each change."""

    def __init__(self, limits: Limits, ways: Sequence[str], *, by_clock: bool) -> None:
        self._limits, self._ways, self._by_clock = limits, ways, by_clock

    def of_all(self, tables: Tables) -> None:
        judge = Judge(tables, self._limits, by_clock=self._by_clock)
        self._announce(judge, shown(judge, judge.rows))

    def of_overdue(self, tables: Tables) -> None:
        """The machines with a point that has fallen silent since it was last judged."""
        query = "SELECT DISTINCT asset_key FROM announced JOIN points ON id = announced.point WHERE due < ?"
        self.of_machines(tables, {key: [] for (key,) in tables.database.execute(query, (by_the_clock(0),))})

    def of_machines(
        self, tables: Tables, machines: dict[str, list[int]], unsettled: Iterable[str] = ()
    ) -> None:
        """Some machines by their keys, each with the stamps of the visits that it has just been given.

        Visits that arrive together are announced one by one, as if they had come apart. That is spared
        where the latest status is the announced one, unless the machine is among the `unsettled`.
        """
        if not machines:
            return
        judge = Judge(tables, self._limits, by_clock=self._by_clock)
        points = list(shown(judge, [row for key in machines for row in tables.machine(key)]))
        replayed = set(unsettled)
        for point in points:
            if len(machines[point.row.asset_key]) > 1 and self._has_changed(judge, point):
                replayed.add(point.row.asset_key)
        for key in sorted(replayed):
            for time in sorted(machines[key])[:-1]:
                earlier = Judge(tables, self._limits, time, by_clock=self._by_clock)
                self._announce(earlier, shown(earlier, tables.machine(key)), is_replay=True)
        self._announce(judge, points)

    def _has_changed(self, judge: Judge, point: Judged) -> bool:
        return _announced(judge.tables, point)[0] != _state(status_of(point, judge), point)

    def _announce(self, judge: Judge, points: Iterable[Judged], *, is_replay: bool = False) -> None:
        database = judge.tables.database
        for point in points:
            before, count, judged_until = _announced(judge.tables, point)
            latest = point.latest.time if point.latest else 0
            if is_replay and latest <= judged_until:  # A late visit must not retell what is past.
                continue
            status = status_of(point, judge)
            if (state := _state(status, point)) != before:
                count += 1
                previous = json.loads(before)[0] if before else None
                # That a new point is sound is no news to wake anyone with.
                is_news = previous is not None or status.urgency != OK
                ways = PRINT in self._ways, SEND in self._ways and is_news
                if any(ways):
                    line = _line(
                        status, previous, (point.row.asset_key, point.row.point_key, count, state, latest)
                    )
                    database.execute("INSERT INTO changes VALUES (NULL, ?, ?, ?)", (line, *ways))
            due = None if status.silent else judge.due_in_utc(point)
            database.execute(
                "REPLACE INTO announced VALUES (?, ?, ?, ?, ?)", (point.row.id, state, count, latest, due)
            )


def _announced(tables: Tables, point: Judged) -> tuple[str | None, int, int]:
    """A point's last announced state, how many it has had, and the stamp of the visit that it rests on."""
    query = "SELECT state, count, time FROM announced WHERE point = ?"
    return tables.database.execute(query, (point.row.id,)).fetchone() or (None, 0, -(2**63))


def _state(status: Status, point: Judged) -> str:
    """What must differ for a status to have changed."""
    sources = [SOURCES[alarm.source].name for alarm in faults(point) if alarm.state.step]
    return json.dumps([status.urgency, status.fault, sources, status.silent, status.acknowledged])


def _line(status: Status, previous: str | None, identity: tuple[Any, ...]) -> str:
    name = hashlib.sha256(ascii(identity).encode()).hexdigest()[:20]
    return json.dumps({"id": name, "previous": previous} | status.to_dict())


def waiting(store: Store, way: str) -> Iterator[list[tuple[int, str]]]:
    """The number and the JSON line of each change that is still to be told in one way, some at a time."""
    query, last = f"SELECT number, line FROM changes WHERE {way} AND number > ? ORDER BY number LIMIT 500", 0
    while True:
        with store.open() as tables:
            some = tables.database.execute(query, (last,)).fetchall()
        if not some:
            return
        yield some
        last = some[-1][0]


def mark_told(store: Store, way: str, numbers: Iterable[int]) -> None:
    rows = [(number,) for number in numbers]
    with store.open(write=True) as tables:
        tables.database.executemany(f"UPDATE changes SET {way} = 0 WHERE number = ?", rows)
        tables.database.executemany(
            f"DELETE FROM changes WHERE number = ? AND NOT {PRINT} AND NOT {SEND}", rows
        )
