"""The log of what people did. An entry can be undone, and none erases a measurement."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from mbt.core.errors import InputError
from mbt.core.options import name_key
from mbt.monitor import chunks, times
from mbt.monitor.chunks import Filed
from mbt.monitor.schema import REMOVED
from mbt.monitor.tables import PointRow, Tables

REPAIRED, REBASE, ACKNOWLEDGE, NOTE, REMOVE, MOVE = (
    "repaired", "rebase", "acknowledge", "note", "remove", "move",
)  # fmt: skip
_TIMES = ("time", "to_time", "made", "undone")
_DAMAGED = "Its measurements were damaged."


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One thing that a person did."""

    number: int = 0  # for `History.undo`
    verb: str  # "repaired", "rebase", "remove", "move", "note" or "acknowledge"
    asset: str
    point: str | None = None  # None means the whole machine.
    time: datetime | None = None  # from which it holds; for "remove" and "move", of the one visit
    text: str | None = None
    to_asset: str | None = None
    to_point: str | None = None
    to_time: datetime | None = None
    made: datetime | None = None  # when it was entered
    undone: datetime | None = None  # when it was taken back

    def to_dict(self) -> dict[str, Any]:
        """Values that JSON can hold."""
        return vars(self) | {name: value.isoformat() for name in _TIMES if (value := getattr(self, name))}

    def __str__(self) -> str:
        text = f"{self.number}. {self.verb} {_place(self.asset, self.point, self.time)}"
        if self.verb == MOVE:
            text += f" to {_place(self.to_asset, self.to_point, self.to_time)}"
        if self.text:
            text += f": {self.text}"
        return f"{text} (undone)" if self.undone else text


def _place(asset: str | None, point: str | None, time: datetime | None) -> str:
    return " · ".join(filter(None, (asset, point, time.isoformat(" ") if time else None)))


def _entry(row: tuple[Any, ...]) -> Entry:
    values = dict(zip(Entry.__annotations__, row, strict=False))
    values.update((name, datetime.fromisoformat(values[name])) for name in _TIMES if values[name])
    return Entry(**values)


def _row(entry: Entry, points: str) -> tuple[Any, ...]:
    return (*entry.to_dict().values(), points)


def _now() -> datetime:
    return datetime.now().astimezone().replace(microsecond=0)


def entries(tables: Tables) -> list[Entry]:
    return [_entry(row) for row in tables.sealed("log")]


def write(tables: Tables, entry: Entry, points: Iterable[PointRow] = ()) -> Entry:
    """Append it as it is. `points` are those that a move takes along."""
    entry = replace(entry, number=tables.next_id("log"))
    tables.put("log", _row(entry, json.dumps([point.point_key for point in points])))
    return entry


class ByPoint:
    """The repairs, new baselines and notes that hold for each point, which follow it when it is moved."""

    def __init__(self, tables: Tables) -> None:
        self._entries: defaultdict[tuple[str, str | None], list[Entry]] = defaultdict(list)
        for row in tables.sealed("log"):
            entry = _entry(row)
            asset = name_key(entry.asset)
            if entry.undone or entry.verb == REMOVE:
                continue
            if entry.verb != MOVE:
                self._entries[asset, None if entry.point is None else name_key(entry.point)].append(entry)
            elif entry.time is None:
                for point in json.loads(row[-1]):
                    to_point = point if entry.to_point is None else name_key(entry.to_point)
                    self._entries[name_key(entry.to_asset or asset), to_point] += self.of(asset, point)

    def of(self, asset_key: str, point_key: str) -> list[Entry]:
        """In the order in which they were made."""
        found = {*self._entries.get((asset_key, None), ()), *self._entries.get((asset_key, point_key), ())}
        return sorted(found, key=lambda entry: entry.number)


def enter(tables: Tables, entry: Entry) -> Entry:
    """Check an entry, carry it out and keep it."""
    entry = replace(entry, made=_now())
    if entry.verb in (REMOVE, MOVE):
        return _refile(tables, entry)
    assert entry.time
    times.refuse_future("The entry", entry.time, local=True)
    if tables.points():  # An empty history has no names to check.
        tables.named(entry.asset, entry.point)
    if entry.verb in (REPAIRED, REBASE):  # A script may give the same one every night.
        for earlier in entries(tables):
            if replace(earlier, number=0, made=entry.made) == entry:
                return earlier
    return write(tables, entry)


def _refile(tables: Tables, entry: Entry) -> Entry:
    points = tables.named(entry.asset, entry.point)
    if entry.verb == MOVE:
        _check_move(entry, points)
    elif entry.time is None and any(chunks.is_damaged(tables, point) for point in points):
        for point in points:  # so that the rest of the history can be read again
            chunks.discard(tables, point)
        return write(tables, replace(entry, text=_DAMAGED))
    changes: dict[int, Filed] = {}
    for point in points:
        recordings = _recordings(tables, point, entry.time)
        target = REMOVED
        if entry.verb == MOVE and recordings:
            to_point = point.point if entry.to_point is None else entry.to_point
            target = tables.point(entry.to_asset or point.asset, to_point).id
        for recording, *stamp in recordings:
            time, offset = times.stamp(entry.to_time) if entry.to_time else stamp
            changes[recording] = Filed(target, time, offset)
    if not changes:
        raise InputError(_no_visit(tables, entry, points))
    for target, time in {filed[:2] for filed in changes.values() if filed.point != REMOVED}:
        query = "SELECT offset FROM recordings WHERE point = ? AND time = ?"
        if taken := tables.database.execute(query, (target, time)).fetchone():
            raise InputError(
                f"The point that it would move to has a visit at {times.moment(time, taken[0])} already: "
                "remove or move one of the two first."
            )
    entry = write(tables, entry, points)
    tables.database.executemany(
        "INSERT INTO refiled SELECT ?, id, point, time, offset FROM recordings WHERE id = ?",
        [(entry.number, recording) for recording in changes],
    )
    chunks.refile(tables, changes)
    return entry


def _check_move(entry: Entry, points: list[PointRow]) -> None:
    if entry.to_asset is None and entry.to_point is None and entry.to_time is None:
        raise InputError("A move needs to_asset, to_point or to_time.")
    if entry.to_point is not None and len(points) > 1:
        raise InputError(f"{entry.asset!r} has {len(points)} points: name the one that is to be moved.")
    if entry.to_time:
        if entry.time is None:
            raise InputError("to_time needs `time`, that of the one visit which is to be moved.")
        times.refuse_future("The visit", entry.to_time, local=False)


def _recordings(tables: Tables, point: PointRow, time: datetime | None) -> list[tuple[int, int, int]]:
    """The id, time and offset of each, at one visit or at all."""
    query = "SELECT id, time, offset FROM recordings WHERE point = ?"
    if time is None:
        return tables.database.execute(query, (point.id,)).fetchall()
    return tables.database.execute(f"{query} AND time = ?", (point.id, times.stamp(time)[0])).fetchall()


def _no_visit(tables: Tables, entry: Entry, points: list[PointRow]) -> str:
    assert entry.time
    wanted = times.stamp(entry.time)[0]
    stamps = {row[1:] for point in points for row in _recordings(tables, point, None)}
    nearest = sorted(sorted(stamps, key=lambda stamp: abs(stamp[0] - wanted))[:3])
    listed = ", ".join(times.moment(*stamp).isoformat() for stamp in nearest)
    name = _place(entry.asset, entry.point, None)
    return f"{name} has no visit at {entry.time.isoformat()}. The nearest are at {listed}."


def undo(tables: Tables, number: int) -> Entry:
    """Take an entry back. It stays in the log, marked as undone."""
    row = next((row for row in tables.sealed("log") if row[0] == number), None)
    if row is None:
        raise InputError(f"The log has no entry {number}.")
    entry, database = _entry(row), tables.database
    if entry.undone:
        raise InputError(f"Entry {number} is undone already.")
    if (entry.verb, entry.text) == (REMOVE, _DAMAGED):
        raise InputError(f"Entry {number} removed damaged measurements, which only a copy can bring back.")
    (later,) = database.execute(
        "SELECT max(entry) FROM refiled WHERE entry > ?1"
        " AND recording IN (SELECT recording FROM refiled WHERE entry = ?1)",
        (number,),
    ).fetchone()
    if later:
        raise InputError(f"Entry {later} has since moved or removed the same visits: undo that one first.")
    query = "SELECT recording, point, time, offset FROM refiled WHERE entry = ?"
    if changes := {row[0]: Filed(*row[1:]) for row in database.execute(query, (number,))}:
        chunks.refile(tables, changes)
        database.execute("DELETE FROM refiled WHERE entry = ?", (number,))
    entry = replace(entry, undone=_now())
    tables.put("log", _row(entry, row[-1]), row)
    return entry
