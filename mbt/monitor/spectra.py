"""The spectra in a history. Of a day with many visits, the first, the last and the worst keep theirs.

Those at which the machine stood still give way to those at which it ran.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple, Self, cast

from mbt.core.answer import BAD_DATA, INCONCLUSIVE, NORMAL
from mbt.core.spectra import AxisSpectra, PackedSpectra
from mbt.monitor import times
from mbt.monitor.former import FormerAxes
from mbt.monitor.records import HEAD, STOPPED
from mbt.monitor.store import Store
from mbt.monitor.tables import RESTORE, Damaged, PointRow, Tables

_KEPT_A_DAY = 3
_CHECKSUM = 4  # bytes before the spectra
_KEPT = "recordings JOIN spectra ON recording = recordings.id"
_STATE_AT = cast(Any, HEAD.fields)["state"][1] + 1  # the byte of a record, as SQL counts
# Those that have spectra, and those from some id on
_OF_DAY = f"""SELECT recordings.id, time, substr(packed, start + {_STATE_AT}, 1) != X'{STOPPED:02x}',
    verdict NOT IN ('{NORMAL}', '{INCONCLUSIVE}', '{BAD_DATA}'), coalesce(rms, 0), recording IS NOT NULL
    FROM recordings LEFT JOIN spectra ON recording = recordings.id CROSS JOIN chunks ON chunks.id = chunk
    WHERE recordings.point = ? AND time >= ? AND time < ? AND NOT replaced
    AND (recording IS NOT NULL OR recordings.id >= ?) ORDER BY time"""


class _Candidate(NamedTuple):
    recording: int
    time: int
    is_running: bool
    has_fault: bool
    rms: float
    has_spectra: bool


class _Row(NamedTuple):
    recording: int
    time: int
    offset: int
    axis: str
    rpm: float | None
    unit: str
    stored: bytes | None


def _checksum(recording: int, packed: bytes) -> bytes:
    return zlib.crc32(packed, recording & 0xFFFFFFFF).to_bytes(_CHECKSUM)


def keep(tables: Tables, point: int, stamps: Iterable[int], new: dict[int, PackedSpectra]) -> None:
    """Store spectra by the ids of their recordings, and thin out the days of their visits' `stamps`."""
    first_new, dropped = min(new), set[int]()
    for day in {stamp // times.DAY for stamp in stamps}:
        rows = tables.database.execute(_OF_DAY, (point, day * times.DAY, (day + 1) * times.DAY, first_new))
        candidates = [row for row in map(_Candidate._make, rows) if row.has_spectra or row.recording in new]
        spare = _spare(candidates)
        dropped.update([row.recording for row in spare])
        stored = [(row.recording,) for row in spare if row.has_spectra]
        tables.database.executemany("DELETE FROM spectra WHERE recording = ?", stored)
    kept = [(number, _checksum(number, own) + own) for number, own in new.items() if number not in dropped]
    tables.database.executemany("REPLACE INTO spectra VALUES (?, ?)", kept)


def _spare(day: list[_Candidate]) -> list[_Candidate]:
    """The worst visit is the loudest of those with a fault, or else of all."""
    if len({row.time for row in day}) <= _KEPT_A_DAY:
        return []
    running = [row for row in day if row.is_running] or day
    worst = max(running, key=attrgetter("has_fault", "rms"))
    kept = {running[0].time, running[-1].time, worst.time}
    return [row for row in day if row.time not in kept]


class Kept(NamedTuple):
    """Of one axis at one visit. A sensor leaves thousands, of which a reader unpacks few."""

    packed: PackedSpectra
    axis: str
    time: datetime | None
    rpm: float | None
    unit: str | None
    band: int | None = None  # the number of the one to show, in place of its own

    def unpack(self) -> AxisSpectra:
        return self.packed.unpacked(
            axis=self.axis, time=self.time, rpm=self.rpm, unit=self.unit, band=self.band
        )


def in_one_band(kept: list[Kept]) -> list[Kept]:
    """So that its visits compare, an axis shows the band of its latest impacts. `kept` is oldest first."""
    bands = {one.axis: band for one in kept if (band := one.packed.band_of_impacts) is not None}
    return [one._replace(band=bands.get(one.axis)) for one in kept]


@dataclass(frozen=True)
class Stored:
    """One point's spectra, left in the file until a report needs them: a whole plant's are too many to hold.

    Recordings that are added in between are left out, so that the spectra are those behind the status.
    """

    store: Store | None  # None where the point has no spectra
    point: PointRow
    until: int  # a stamp
    newest: int = 0  # the id of its last recording that has spectra
    digest: int = 0  # of that recording. It tells this history from another that takes its path.

    @classmethod
    def of(cls, store: Store, tables: Tables, point: PointRow, until: int) -> Self:
        query = f"SELECT max(id), digest FROM {_KEPT} WHERE point = ?"
        newest, digest = tables.database.execute(query, (point.id,)).fetchone()
        return cls(store, point, until, newest, digest) if newest else cls(None, point, until)

    def read(self) -> list[Kept] | None:
        """Oldest first, or None if the history is no longer at its path."""
        if self.store is None:
            return []
        if not self.store.path.exists():
            return None
        with self.store.open() as tables:
            query = "SELECT 1 FROM recordings WHERE id = ? AND digest = ?"
            if not tables.database.execute(query, (self.newest, self.digest)).fetchone():
                return None
            rows = [row for row in _rows(tables, self.point, self.until) if row.recording <= self.newest]
            return _kept(tables, self.point, rows)


def of_visit(tables: Tables, point: PointRow, time: int | None) -> list[AxisSpectra]:
    """Of the visit at a stamp, or else of the latest that has them. Its band is as in a report."""
    rows = _rows(tables, point, times.horizon())
    if time is None and rows:
        time = rows[-1].time
    kept = _kept(tables, point, rows)
    return [one.unpack() for row, one in zip(rows, kept, strict=True) if row.time == time]


def _rows(tables: Tables, point: PointRow, until: int) -> list[_Row]:
    query = f"""SELECT recordings.id, time, offset, axis, rpm, unit, CAST(spectra AS BLOB) FROM {_KEPT}
        JOIN setups ON setups.id = setup WHERE point = ? AND time <= ? AND NOT replaced ORDER BY time, axis"""
    return list(map(_Row._make, tables.database.execute(query, (point.id, until))))


def _vouched(recording: int, stored: bytes | None) -> PackedSpectra:
    packed = PackedSpectra((stored or b"")[_CHECKSUM:])
    if not stored or stored[:_CHECKSUM] != _checksum(recording, packed):
        raise Damaged(f"the spectra of recording {recording} have changed, so {RESTORE} or remove that visit")
    return packed


def _kept(tables: Tables, point: PointRow, rows: Sequence[_Row]) -> list[Kept]:
    name = FormerAxes(tables, point.id).present_name
    return in_one_band(
        [
            Kept(
                _vouched(row.recording, row.stored),
                name(row.axis),
                times.moment(row.time, row.offset),
                row.rpm,
                row.unit or None,
            )
            for row in rows
        ]
    )
