"""The rows of an open history, read and written together with the checksums that vouch for them."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mbt.core.errors import InputError
from mbt.core.options import name_key
from mbt.monitor.records import Details, Line, Setup, checksum
from mbt.monitor.times import horizon

Value = TypeVar("Value")

_DETAILS = ", ".join(Details._fields)
RESTORE = "restore it from a copy"


class Damaged(Exception):
    """Stored bytes are not those that were written. The text says which, and what to do."""


class PointRow(NamedTuple):
    id: int
    asset: str
    point: str
    asset_key: str
    point_key: str
    checksum: int  # of its records, in the order of their ids
    latest: int | None  # the stamp of its latest visit that is not in the future; None with no such visit
    future: int | None  # the same for those that are, which format 1 took

    @property
    def has_recordings(self) -> bool:
        return self.latest is not None or self.future is not None


class Tables:
    """Valid for one transaction."""

    def __init__(self, database: sqlite3.Connection, folder: Path, memory: dict[str, Any]) -> None:
        """memory: outlasts the transaction, and holds what `remembered` has worked out."""
        self.database, self.folder, self._memory = database, folder, memory
        self._setup_ids: dict[Setup, int] = {}

    def sealed(self, table: str) -> list[tuple[Any, ...]]:
        """All the rows of one of `schema.SEALED`, by id."""
        rows = self.database.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall()
        seal = self.database.execute("SELECT checksum FROM seals WHERE name = ?", (table,)).fetchone()
        if seal != (sum(map(checksum, rows)),):
            raise Damaged(f"its table of {table} has changed, so {RESTORE}")
        return rows

    def seals(self) -> list[tuple[str, int]]:
        """They change with all that a status rests on."""
        return self.database.execute("SELECT * FROM seals ORDER BY name").fetchall()

    def remembered(self, table: str, work_out: Callable[["Tables"], Value]) -> Value:
        """What follows from one sealed table. It is worked out again only when that table has changed."""
        seal = self.database.execute("SELECT checksum FROM seals WHERE name = ?", (table,)).fetchone()
        held = self._memory.get(table)
        if held is None or held[0] != seal:
            held = self._memory[table] = seal, work_out(self)
        return held[1]

    def put(self, table: str, row: tuple[Any, ...], old: tuple[Any, ...] | None = None) -> None:
        """Add a row to a sealed table, or replace the `old` one."""
        self.database.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
        change = checksum(row) - (checksum(old) if old else 0)
        self.database.execute("UPDATE seals SET checksum = checksum + ? WHERE name = ?", (change, table))

    def next_id(self, table: str) -> int:
        return self.database.execute(f"SELECT coalesce(max(rowid), 0) + 1 FROM {table}").fetchone()[0]

    def points(self) -> list[PointRow]:
        """Those that hold recordings, with the points of one machine side by side."""
        rows = (PointRow(*row) for row in self.sealed("points"))
        return sorted((row for row in rows if row.has_recordings), key=lambda row: row[3:5])

    def named(self, asset: str, point: str | None = None) -> list[PointRow]:
        """One point, or all of a machine's."""
        every = self.points()
        own = [row for row in every if row.asset_key == name_key(asset)]
        if not own:
            import difflib

            known = list(dict.fromkeys(row.asset for row in every))
            near = difflib.get_close_matches(asset, known, 10, 0)
            raise InputError(f"The history has no machine {asset!r}. Among its machines are {near}.")
        chosen = [row for row in own if point is None or row.point_key == name_key(point)]
        if not chosen:
            raise InputError(
                f"{asset!r} has no point {point!r}. Its points are {[row.point for row in own]}."
            )
        return chosen

    def machine(self, asset_key: str) -> list[PointRow]:
        """Its points, without the cost of checking those of every machine."""
        rows = self.database.execute(
            "SELECT * FROM points WHERE asset_key = ? ORDER BY point_key", (asset_key,)
        )
        return [point for point in map(PointRow._make, rows) if point.has_recordings]

    def limits(self) -> dict[str, dict[str, Any]]:
        """The fields of `Limits` that machines set for themselves, by their keys."""
        return {asset_key: json.loads(limits) for _, asset_key, limits in self.sealed("limits")}

    def set_limits(self, machines: dict[str, dict[str, Any]]) -> None:
        known = self.remembered("limits", Tables.limits)
        for asset_key, limits in machines.items():
            if limits != known.get(asset_key, {}):
                old = self.database.execute(
                    "SELECT * FROM limits WHERE asset_key = ?", (asset_key,)
                ).fetchone()
                self.put(
                    "limits", (old[0] if old else self.next_id("limits"), asset_key, json.dumps(limits)), old
                )

    def find(self, asset: str, point: str) -> PointRow | None:
        query = "SELECT * FROM points WHERE asset_key = ? AND point_key = ?"
        row = self.database.execute(query, (name_key(asset), name_key(point))).fetchone()
        return PointRow(*row) if row else None

    def point(self, asset: str, point: str) -> PointRow:
        """The row of a point, which is made if need be. A name keeps the spelling that it first had."""
        if row := self.find(asset, point):
            return row
        query = "SELECT asset FROM points WHERE asset_key = ?"
        (asset,) = self.database.execute(query, (name_key(asset),)).fetchone() or (asset,)
        made = PointRow(self.next_id("points"), asset, point, name_key(asset), name_key(point), 0, None, None)
        self.put("points", made)
        return made

    def renew(self, point: PointRow, records_checksum: int) -> None:
        """After its recordings have changed."""
        query = "SELECT max(time) FROM recordings WHERE point = ? AND time "
        latest, future = (
            self.database.execute(f"{query} {comparison} ?", (point.id, horizon())).fetchone()[0]
            for comparison in ("<=", ">")
        )
        self.put("points", point._replace(checksum=records_checksum, latest=latest, future=future), point)

    def setups(self) -> dict[int, Setup]:
        return {
            number: Setup(axis, quantity, iso_class, tuple(Line(*line) for line in json.loads(lines)))
            for number, axis, quantity, iso_class, lines in self.sealed("setups")
        }

    def setup_id(self, setup: Setup) -> int:
        """Of a setup, which is added if it is new."""
        if (number := self._setup_ids.get(setup)) is None:
            values = (*setup[:3], json.dumps(setup.lines))
            query = "SELECT id FROM setups WHERE (axis, quantity, iso_class, lines) = (?, ?, ?, ?)"
            if (row := self.database.execute(query, values).fetchone()) is None:
                row = (self.next_id("setups"), *values)
                self.put("setups", row)
            number = self._setup_ids[setup] = row[0]
        return number

    def details(self, recording: int, expected_checksum: int) -> Details:
        row = self.database.execute(
            f"SELECT {_DETAILS} FROM recordings WHERE id = ?", (recording,)
        ).fetchone()
        if row is None or checksum(row) != expected_checksum:
            raise Damaged(f"recording {recording} has changed, so {RESTORE} or remove that visit")
        return Details(*row)

    def held(self, files: Sequence[tuple[str, str]]) -> list[int]:
        """The indices of the files that are stored in the same state."""
        query = "SELECT 1 FROM files WHERE key = ? AND state = ?"
        return [i for i, file in enumerate(files) if self.database.execute(query, file).fetchone()]

    def hold(self, files: Iterable[tuple[str, str]]) -> None:
        self.database.executemany("REPLACE INTO files VALUES (?, ?)", files)
