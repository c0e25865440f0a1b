"""The log of what people did. An entry can be undone, and none erases a measurement."""

import json
from collections.abc import Iterable, Iterator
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
    asset: str  # the machine
    point: str | None = None  # None means the whole machine.
    time: datetime | None = None  # from which it holds; for "remove" and "move", of the one visit
    text: str | None = None  # of a note
    to_asset: str | None = None  # the machine that a move leads to
    to_point: str | None = None  # the point that a move leads to
    to_time: datetime | None = None  # the time that a move leads to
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
    """Append it as it is. `points` are all of a machine's, where the whole of it is moved or removed."""
    entry = replace(entry, number=tables.next_id("log"))
    tables.put("log", _row(entry, json.dumps([point.point_key for point in points])))
    return entry


class ByPoint:
    """The repairs, new baselines and notes that hold for each point. They go where its visits go."""

    def __init__(self, tables: Tables) -> None:
        self._entries: dict[tuple[str, str | None], list[Entry]] = {}  # None stands for a whole machine.
        self._moves: list[Entry] = []
        for row in tables.sealed("log"):
            entry = _entry(row)
            if entry.undone:
                continue
            if entry.verb not in (MOVE, REMOVE):
                point = None if entry.point is None else name_key(entry.point)
                self._entries.setdefault((name_key(entry.asset), point), []).append(entry)
            elif entry.time is None:
                self._take_along(entry, json.loads(row[-1]))

    def _take_along(self, entry: Entry, whole_machine: list[str]) -> None:
        asset = name_key(entry.asset)
        shared = self._entries.pop((asset, None), []) if whole_machine else []
        for point in whole_machine or [name_key(entry.point or "")]:
            own = self._entries.pop((asset, point), []) + shared
            if entry.verb == MOVE:
                to_point = point if entry.to_point is None else name_key(entry.to_point)
                self._entries.setdefault((name_key(entry.to_asset or asset), to_point), []).extend(own)
        if entry.verb == MOVE:
            self._moves.append(entry)

    def of(self, asset_key: str, point_key: str) -> list[Entry]:
        """In the order in which they were made."""
        entries = {*self._entries.get((asset_key, None), ()), *self._entries.get((asset_key, point_key), ())}
        return sorted(entries, key=lambda entry: entry.number)

    def moves_of(self, asset: str, point: str) -> Iterator[Entry]:
        """The entries that have moved a whole point on, from this name to its present one."""
        for move in self._moves:
            if _concerns(move, asset, point):
                yield move
                asset, point = move.to_asset or asset, move.to_point or point


def _concerns(entry: Entry, asset: str, point: str | None) -> bool:
    is_any_point = point is None or entry.point is None
    return name_key(entry.asset) == name_key(asset) and (
        is_any_point or name_key(entry.point or "") == name_key(point or "")
    )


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
    whole_machine = points if len(points) == len(tables.named(entry.asset)) else []
    if entry.verb == MOVE:
        _check_move(entry, points)
        if _is_respelling(entry, points[0]):
            entry = replace(entry, asset=points[0].asset, point=entry.to_point and points[0].point)
            _respell(tables, entry, entry.to_asset, entry.to_point)
            return write(tables, entry)
    elif entry.time is None and any(chunks.is_damaged(tables, point) for point in points):
        for point in points:  # so that the rest of the history can be read again
            chunks.discard(tables, point)
        return write(tables, replace(entry, text=_DAMAGED), whole_machine)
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
    _refuse_collisions(tables, changes)
    entry = write(tables, entry, whole_machine)
    tables.database.executemany(
        "INSERT INTO refiled SELECT ?, id, point, time, offset FROM recordings WHERE id = ?",
        [(entry.number, recording) for recording in changes],
    )
    chunks.refile(tables, changes)
    return entry


def _refuse_collisions(tables: Tables, changes: dict[int, Filed]) -> None:
    for target, time in {filed[:2] for filed in changes.values() if filed.point != REMOVED}:
        query = "SELECT offset FROM recordings WHERE point = ? AND time = ?"
        if taken := tables.database.execute(query, (target, time)).fetchone():
            raise InputError(
                f"The point that it would go to has a visit at {times.moment(time, taken[0])} already: "
                "remove or move one of the two first."
            )


def _is_respelling(move: Entry, point: PointRow) -> bool:
    """Whether a move changes only the case or the spaces of a name."""
    keys = (
        name_key(move.to_asset or point.asset),
        name_key(point.point if move.to_point is None else move.to_point),
    )
    return move.time is None and keys == (point.asset_key, point.point_key)


def _respell(tables: Tables, move: Entry, asset: str | None, point: str | None) -> None:
    for row in tables.machine(name_key(move.asset)):
        own = point if point and name_key(point) == row.point_key else row.point
        tables.put("points", row._replace(asset=asset or row.asset, point=own), row)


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


def require_visit(tables: Tables, point: PointRow, time: datetime) -> None:
    if not _recordings(tables, point, time):
        raise InputError(
            _no_visit(tables, Entry(verb="", asset=point.asset, point=point.point, time=time), [point])
        )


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
    if later := _resting_on(tables, entry):
        raise InputError(f"Entry {later} has since been made on the same visits: undo that one first.")
    query = "SELECT recording, point, time, offset FROM refiled WHERE entry = ?"
    if changes := {row[0]: Filed(*row[1:]) for row in database.execute(query, (number,))}:
        _refuse_collisions(tables, changes)
        chunks.refile(tables, changes)
        database.execute("DELETE FROM refiled WHERE entry = ?", (number,))
    elif entry.verb == MOVE:
        _respell(tables, entry, entry.asset, entry.point)
    entry = replace(entry, undone=_now())
    tables.put("log", _row(entry, row[-1]), row)
    return entry


def _resting_on(tables: Tables, entry: Entry) -> int | None:
    """The last entry that moved the same visits on, or that was made under the name that a move gave them."""
    query = """SELECT entry FROM refiled WHERE entry > ?1
        AND recording IN (SELECT recording FROM refiled WHERE entry = ?1)"""
    numbers = [number for (number,) in tables.database.execute(query, (entry.number,))]
    if entry.verb == MOVE and entry.time is None:
        asset, point = entry.to_asset or entry.asset, entry.to_point or entry.point
        later = (other for other in entries(tables) if other.number > entry.number and not other.undone)
        numbers += [other.number for other in later if _concerns(other, asset, point)]
    return max(numbers, default=None)
