"""Adding recordings to a history: which axis each one is, and which earlier one it corrects."""

import os
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from mbt.monitor import places, times
from mbt.monitor.places import Place, key
from mbt.monitor.records import FILING, Details, Measured, Setup, storable
from mbt.monitor.tables import PointRow, Tables

ANY_FOLDER = "*/"  # begins a home of which only the end is known
_IDS = 16  # bytes at the start of a record, in which two copies of it differ
_INSERT = f"INSERT INTO recordings VALUES ({', '.join('?' * (7 + len(Details._fields)))})"
_OF_VISIT = """SELECT recordings.id, axis, path, channel, rms, peak FROM recordings
    JOIN setups ON setups.id = setup WHERE point = ? AND time = ? AND NOT replaced ORDER BY 1"""


class Axis(NamedTuple):
    """A recording that a visit holds."""

    id: int
    name: str
    path: str  # absolute, or empty if it came from no file
    channel: str
    rms: float | None
    peak: float | None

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
            points.setdefault((key(place.asset), key(place.point)), []).append((place, measured))
        number = tables.next_id("recordings")
        for own in points.values():
            point = tables.point(*own[0][0][:2])
            checksum = point.checksum
            for place, measured in own:
                if record := self._file(tables, point, number, place, measured):
                    number, checksum = number + 1, zlib.crc32(record, checksum)
            tables.renew(point, checksum)

    def _file(
        self, tables: Tables, point: PointRow, number: int, place: Place, one: Measured
    ) -> bytes | None:
        """Store it, and return its record, unless the very same is there already."""
        database, details, stamp = tables.database, one.details, times.stamp(place.time)
        path = ""
        if places.is_file(details.source, details.channel):
            path = storable(os.path.abspath(details.source))  # noqa: PTH100 - it also resolves ".."
        new = Axis(number, place.axis or "", path, details.channel, details.rms, details.peak)
        held = [Axis(*row) for row in database.execute(_OF_VISIT, (point.id, stamp[0]))]
        corrected = self._corrected(new, held, is_point_given=place.channel is None)
        name = _free_name(new, corrected, [axis for axis in held if axis is not corrected])
        setup = tables.setup_id(Setup(name, one.quantity, one.iso_class, one.lines))
        if corrected:
            query = "SELECT record FROM records WHERE point = ? AND id = ?"
            stored = database.execute(query, (point.id, corrected.id)).fetchone()
            if stored and stored[0].endswith(FILING.pack(0, 0, *stamp, setup)[_IDS:] + one.packed):
                self._own.add(corrected.id)
                return None
            database.execute("UPDATE recordings SET replaced = 1 WHERE id = ?", (corrected.id,))
        record = FILING.pack(number, corrected.id if corrected else 0, *stamp, setup) + one.packed
        database.execute("INSERT INTO records VALUES (?, ?, ?)", (point.id, number, record))
        database.execute(_INSERT, (number, point.id, *stamp, setup, 0, path, *details))
        self._own.add(number)
        return record

    def _corrected(self, new: Axis, held: list[Axis], *, is_point_given: bool) -> Axis | None:
        """The recording of the same file and channel, or else of the same samples or the same axis."""
        for axis in held:
            if axis[2:] == new[2:]:  # The very same, given twice
                return axis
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
        "SELECT path FROM homes WHERE asset_key = ?", (key(place.asset),)
    ).fetchone()
    known = row[0] if row else ANY_FOLDER
    if known in (home, absolute):
        return
    if known.startswith(ANY_FOLDER) and (row is None or absolute.endswith(known[1:])):
        tables.database.execute("REPLACE INTO homes VALUES (?, ?)", (key(place.asset), home))
        return
    raise places.in_doubt(place.asset, known.removeprefix(ANY_FOLDER), home)
