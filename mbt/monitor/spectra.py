"""The spectra in a history. Of a day with many visits, the first, the last and the worst keep theirs."""

import functools
import zlib
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from mbt.core.answer import BAD_DATA, INCONCLUSIVE, NORMAL
from mbt.core.spectra import AxisSpectra, PackedSpectra
from mbt.monitor import times
from mbt.monitor.former import FormerAxes
from mbt.monitor.tables import RESTORE, Damaged, PointRow, Tables

_KEPT_A_DAY = 3
_CHECKSUM = 4  # bytes before the spectra
_KEPT = "recordings JOIN spectra ON recording = recordings.id"


def _checksum(recording: int, packed: bytes) -> bytes:
    return zlib.crc32(packed, recording & 0xFFFFFFFF).to_bytes(_CHECKSUM)


def keep(tables: Tables, spectra: Iterable[tuple[int, PackedSpectra]]) -> None:
    """By the ids of their recordings."""
    rows = [(recording, _checksum(recording, packed) + packed) for recording, packed in spectra]
    tables.database.executemany("REPLACE INTO spectra VALUES (?, ?)", rows)


def thin(tables: Tables, point: int, stamps: Iterable[int]) -> None:
    """On the days of some times. The worst visit is the loudest of those with a fault, or else of all."""
    query = f"""SELECT time, verdict NOT IN ('{NORMAL}', '{INCONCLUSIVE}', '{BAD_DATA}'), coalesce(rms, 0), id
        FROM {_KEPT} WHERE point = ? AND time >= ? AND time < ? AND NOT replaced ORDER BY time"""
    for day in {stamp // times.DAY for stamp in stamps}:
        rows = tables.database.execute(query, (point, day * times.DAY, (day + 1) * times.DAY)).fetchall()
        if len({row[0] for row in rows}) > _KEPT_A_DAY:
            kept = {rows[0][0], rows[-1][0], max(rows, key=lambda row: row[1:3])[0]}
            dropped = [(recording,) for time, _, _, recording in rows if time not in kept]
            tables.database.executemany("DELETE FROM spectra WHERE recording = ?", dropped)


class Kept(NamedTuple):
    """Of one axis at one visit. A sensor leaves thousands, of which a reader unpacks few."""

    time: datetime | None
    rpm: float | None
    unpack: Callable[[], AxisSpectra]


def of_point(tables: Tables, point: PointRow, until: int | None = None) -> list[Kept]:
    """Of every visit up to a stamp that has them, oldest first."""
    return _kept(tables, point, _rows(tables, point, until))


def of_visit(tables: Tables, point: PointRow, time: int | None) -> list[AxisSpectra]:
    """Of the visit at a stamp, or else of the latest that has them. Its band is as in `of_point`."""
    rows = _rows(tables, point, None)
    if time is None and rows:
        time = rows[-1][1]
    return [one.unpack() for row, one in zip(rows, _kept(tables, point, rows), strict=True) if row[1] == time]


def _rows(tables: Tables, point: PointRow, until: int | None) -> list[tuple]:
    query = f"""SELECT recordings.id, time, offset, axis, rpm, unit, CAST(spectra AS BLOB) FROM {_KEPT}
        JOIN setups ON setups.id = setup WHERE point = ? AND time <= ? AND NOT replaced ORDER BY time, axis"""
    last = times.horizon() if until is None else until
    return tables.database.execute(query, (point.id, last)).fetchall()


def _vouched(recording: int, stored: bytes | None) -> PackedSpectra:
    packed = PackedSpectra((stored or b"")[_CHECKSUM:])
    if not stored or stored[:_CHECKSUM] != _checksum(recording, packed):
        raise Damaged(f"the spectra of recording {recording} have changed, so {RESTORE} or remove that visit")
    return packed


def _kept(tables: Tables, point: PointRow, rows: Sequence[tuple]) -> list[Kept]:
    """So that its visits compare, an axis shows one band at all: that of its latest impacts."""
    spectra = [_vouched(row[0], row[-1]) for row in rows]
    bands: dict[str, int] = {}
    for row, packed in zip(rows, spectra, strict=True):
        if packed.band_of_impacts is not None:
            bands[row[3]] = packed.band_of_impacts
    name = FormerAxes(tables, point.id).present_name
    found = []
    for (_, stamp, offset, axis, rpm, unit, _), packed in zip(rows, spectra, strict=True):
        time = times.moment(stamp, offset)
        unpack = functools.partial(
            packed.unpacked, axis=name(axis), time=time, rpm=rpm, unit=unit or None, band=bands.get(axis)
        )
        found.append(Kept(time, rpm, unpack))
    return found
