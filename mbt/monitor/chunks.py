"""A point's records lie end to end in a few rows, since SQLite reads a page about as fast as a row."""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

from mbt.monitor.records import FILING
from mbt.monitor.schema import REMOVED
from mbt.monitor.tables import RESTORE, Damaged, PointRow, Tables

_CHUNK_BYTES = 16_000  # so that one fits on a page
_RECORD = """SELECT recordings.id, substr(CAST(packed AS BLOB), start + 1, size) FROM recordings
    JOIN chunks ON chunks.id = chunk"""


class Filed(NamedTuple):
    """Where a recording belongs."""

    point: int
    time: int
    offset: int


def _unchecked(tables: Tables, point: PointRow) -> bytes:
    query = "SELECT CAST(packed AS BLOB) FROM chunks WHERE point = ? ORDER BY id"
    return b"".join([packed or b"" for (packed,) in tables.database.execute(query, (point.id,))])


def _vouched(packed: bytes, point: PointRow) -> bytes:
    if zlib.crc32(packed) != point.checksum:
        name = " ".join(filter(None, (point.asset, point.point)))
        raise Damaged(f"the measurements of {name!r} have changed, so {RESTORE} or remove that point")
    return packed


def read(tables: Tables, point: PointRow) -> bytes:
    """All of a point's records, in the order of their ids."""
    return _vouched(_unchecked(tables, point), point)


def is_damaged(tables: Tables, point: PointRow) -> bool:
    return zlib.crc32(_unchecked(tables, point)) != point.checksum


def append(tables: Tables, point: int, records: Iterable[bytes]) -> list[tuple[int, int]]:
    """Store records after the point's others. Return the chunk of each, and its place in that."""
    query = "SELECT id, CAST(packed AS BLOB) FROM chunks WHERE point = ? ORDER BY id DESC LIMIT 1"
    last = tables.database.execute(query, (point,)).fetchone()
    number, packed = (
        (last[0], bytearray(last[1] or b"")) if last and point != REMOVED else (None, bytearray())
    )
    next_number, changed, places = tables.next_id("chunks"), {}, []
    for record in records:
        # A removed record has a row of its own, from which it can come back alone.
        if number is None or point == REMOVED or len(packed) + len(record) > _CHUNK_BYTES:
            number, next_number, packed = next_number, next_number + 1, bytearray()
        places.append((number, len(packed)))
        packed += record
        changed[number] = packed
    rows = [(number, point, packed) for number, packed in changed.items()]
    tables.database.executemany("REPLACE INTO chunks VALUES (?, ?, ?)", rows)
    return places


def refile(tables: Tables, changes: dict[int, Filed]) -> None:
    """Put recordings under other points or times, by their ids."""
    database = tables.database
    query = "SELECT point FROM recordings WHERE id = ?"
    origins = {recording: database.execute(query, (recording,)).fetchone()[0] for recording in changes}
    touched = {*origins.values(), *(filed.point for filed in changes.values())}
    points = [point for point in map(PointRow._make, tables.sealed("points")) if point.id in touched]
    held: dict[int, dict[int, bytes]] = {REMOVED: {}}
    for point in points:
        query = f"{_RECORD} WHERE recordings.point = ? ORDER BY 1"
        held[point.id] = dict(database.execute(query, (point.id,)))
        _vouched(b"".join(held[point.id].values()), point)  # or a new checksum would vouch for damage
        database.execute("DELETE FROM chunks WHERE point = ?", (point.id,))
    for recording, filed in changes.items():
        origin = origins[recording]
        record = _brought_back(tables, recording) if origin == REMOVED else held[origin].pop(recording)
        number, replaces, _, _, setup = FILING.unpack_from(record)
        filing = FILING.pack(number, replaces, filed.time, filed.offset, setup)
        held[filed.point][recording] = filing + record[FILING.size :]
        database.execute(
            "UPDATE recordings SET (point, time, offset) = (?, ?, ?) WHERE id = ?", (*filed, recording)
        )
    for number, records in held.items():
        held[number] = records = dict(sorted(records.items()))
        places = append(tables, number, records.values())
        rows = [(*place, recording) for place, recording in zip(places, records, strict=True)]
        database.executemany("UPDATE recordings SET (chunk, start) = (?, ?) WHERE id = ?", rows)
    for point in points:
        tables.renew(point, zlib.crc32(b"".join(held[point.id].values())))


def _brought_back(tables: Tables, recording: int) -> bytes:
    """The record of one that was removed."""
    query = """SELECT chunk, packed, digest FROM recordings JOIN chunks ON chunks.id = chunk
        WHERE recordings.id = ?"""
    chunk, record, digest = tables.database.execute(query, (recording,)).fetchone() or (0, b"", None)
    if zlib.crc32(record[FILING.size :]) != digest:
        raise Damaged(f"the removed recording {recording} has changed, so {RESTORE}")
    tables.database.execute("DELETE FROM chunks WHERE id = ?", (chunk,))
    return record


def discard(tables: Tables, point: PointRow) -> None:
    """Remove a point for good, without reading its records."""
    for table in ("chunks", "recordings"):
        tables.database.execute(f"UPDATE {table} SET point = ? WHERE point = ?", (REMOVED, point.id))
    tables.renew(point, 0)
