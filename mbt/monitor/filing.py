"""Adding recordings to a history: which axis each one is, and which earlier one it corrects."""

import os
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from mbt.core.options import name_key
from mbt.monitor import chunks, places, times
from mbt.monitor.places import Place
from mbt.monitor.records import FILING, Details, Measured, Setup, storable
from mbt.monitor.tables import PointRow, Tables

ANY_FOLDER = "*/"  # begins a home of which only the end is known
_INSERT = f"INSERT INTO recordings VALUES ({', '.join('?' * (11 + len(Details._fields)))})"
_OF_VISIT = """SELECT recordings.id, axis, path, channel, rms, peak, setup, offset, digest FROM recordings
    JOIN setups ON setups.id = setup WHERE point = ? AND time = ? AND NOT replaced ORDER BY 1"""


class Axis(NamedTuple):
    """A recording that a visit holds."""

    id: int
    name: str
    path: str  # absolute, or empty if it came from no file
    channel: str
    rms: float | None
    peak: float | None
    setup: int
    offset: int
    digest: int

    @property
    def samples(self) -> str | None:
        """Tells one set of samples from another, whatever speed, bearing or unit they were given."""
        return None if self.rms is None else f"{self.rms:.4g} {self.peak:.4g}"


class Filing:
    """One call's or one run's additions, which may take several transactions.

    What it adds itself is never taken for a correction of something else that it added.
    """

    def __init__(self) -> None:
        self._own: set[int] = set()  # the ids of the recordings that it added, or found to be there already

    def add(self, tables: Tables, recordings: Iterable[tuple[Place, Measured]]) -> None:
        points: dict[tuple[str, str], list[tuple[Place, Measured]]] = {}
        for place, measured in recordings:
            # Format 1 had a point for each of the channels H, V and A, and such a point goes on.
            if place.channel and place.channel != place.point and tables.find(place.asset, place.channel):
                place = place._replace(point=place.channel, axis=None)
            points.setdefault((name_key(place.asset), name_key(place.point)), []).append((place, measured))
        for own in points.values():
            self._add_to_point(tables, tables.point(own[0][0].asset, own[0][0].point), own)

    def _add_to_point(
        self, tables: Tables, point: PointRow, recordings: list[tuple[Place, Measured]]
    ) -> None:
        database, first_id = tables.database, tables.next_id("recordings")
        visits: dict[int, list[Axis]] = {}
        added, records, replaced = [], list[bytes](), []
        for place, one in recordings:
            time, offset = times.stamp(place.time)
            if time not in visits:
                visits[time] = [Axis(*row) for row in database.execute(_OF_VISIT, (point.id, time))]
            held, details = visits[time], one.details
            new = Axis(
                first_id + len(records), place.axis or "", _path(details), details.channel, details.rms,
                details.peak, 0, offset, zlib.crc32(one.packed),
            )  # fmt: skip
            corrected = self._corrected(new, held, is_point_given=place.channel is None)
            name = _free_name(new, corrected, [axis for axis in held if axis is not corrected])
            new = new._replace(
                name=name, setup=tables.setup_id(Setup(name, one.quantity, one.iso_class, one.lines))
            )
            if corrected and corrected == new._replace(id=corrected.id):
                self._own.add(corrected.id)
                continue
            if corrected:
                held.remove(corrected)
                replaced.append((corrected.id,))
            held.append(new)
            self._own.add(new.id)
            added.append((new, time, details))
            records.append(
                FILING.pack(new.id, corrected.id if corrected else 0, time, offset, new.setup) + one.packed
            )
        stored = zip(added, records, chunks.append(tables, point.id, records), strict=True)
        rows = (
            (
                new.id,
                point.id,
                time,
                new.offset,
                new.setup,
                *where,
                len(record),
                new.digest,
                0,
                new.path,
                *details,
            )
            for (new, time, details), record, where in stored
        )
        database.executemany(_INSERT, rows)
        database.executemany("UPDATE recordings SET replaced = 1 WHERE id = ?", replaced)
        tables.renew(point, zlib.crc32(b"".join(records), point.checksum))

    def _corrected(self, new: Axis, held: list[Axis], *, is_point_given: bool) -> Axis | None:
        """The recording of the same file and channel, or else of the same samples or the same axis."""
        for axis in held:
            if (axis.path, axis.channel, axis.rms, axis.peak) == (new.path, new.channel, new.rms, new.peak):
                return axis  # The very same, given twice
        earlier = [axis for axis in held if axis.id not in self._own]
        for axis in earlier:
            # A file that could not be read named no channel.
            is_unread = axis.samples is None and not axis.channel
            if new.path and axis.path == new.path and (is_unread or axis.channel == new.channel):
                return axis
        for axis in earlier:
            if new.samples and axis.samples == new.samples:
                return axis
        # Where no point is given, another file may be another sensor with the same axes.
        return next((axis for axis in earlier if is_point_given and axis.name == new.name), None)


def _path(details: Details) -> str:
    if not places.is_file(details.source, details.channel):
        return ""
    return storable(os.path.abspath(details.source))  # noqa: PTH100 - it also resolves ".."


def _free_name(new: Axis, corrected: Axis | None, others: list[Axis]) -> str:
    """Its own name, or else the first number that the visit has not used."""
    taken = {axis.name for axis in others}
    if new.name and new.name not in taken:
        return new.name
    if corrected:
        return corrected.name
    return next(str(number) for number in range(1, len(taken) + 2) if str(number) not in taken)


def settle_home(tables: Tables, place: Place) -> None:
    """Refuse a file whose machine would take the name of one in another folder."""
    if place.home is None:
        return
    # A home inside the history's own folder is kept relative to it, so that the two can move together.
    inside = "/".join(("", *places.undated_folders(tables.folder), ""))
    absolute = place.home
    home = absolute.removeprefix(inside)
    row = tables.database.execute(
        "SELECT path FROM homes WHERE asset_key = ?", (name_key(place.asset),)
    ).fetchone()
    known = row[0] if row else ANY_FOLDER
    if known in (home, absolute):
        return
    if known.startswith(ANY_FOLDER) and (row is None or absolute.endswith(known[1:])):
        tables.database.execute("REPLACE INTO homes VALUES (?, ?)", (name_key(place.asset), home))
        return
    raise places.in_doubt(place.asset, known.removeprefix(ANY_FOLDER), home)
