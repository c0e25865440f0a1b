"""Adding recordings to a history: which axis each one is, and which earlier one it corrects."""

import json
import os
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, count
from typing import NamedTuple

from mbt.core.options import name_key
from mbt.monitor import chunks, log, places, spectra, times
from mbt.monitor.former import FormerAxes
from mbt.monitor.places import Place
from mbt.monitor.records import FILING, Details, Measured, Setup, storable
from mbt.monitor.tables import PointRow, Tables

ANY_FOLDER = "*/"  # begins a home of which only the end is known
_INSERT = f"INSERT INTO recordings VALUES ({', '.join('?' * (11 + len(Details._fields)))})"
_OF_VISITS = """SELECT time, recordings.id, axis, path, channel, rms, peak, setup, offset, digest
    FROM recordings JOIN setups ON setups.id = setup
    WHERE point = ? AND time IN (SELECT value FROM json_each(?)) AND NOT replaced ORDER BY 2"""


@dataclass(slots=True)
class Axis:
    """A recording that a visit holds. A new one gets its id, name and setup as it is filed."""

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
    def identity(self) -> tuple[object, ...]:
        return self.path, self.channel, self.rms, self.peak

    @property
    def content(self) -> tuple[object, ...]:
        """Equal only for the very same recording, diagnosed in the same way."""
        return *self.identity, self.setup, self.offset, self.digest

    @property
    def samples(self) -> str | None:
        """Tells one set of samples from another, whatever speed, bearing or unit they were given."""
        return None if self.rms is None else f"{self.rms:.4g} {self.peak:.4g}"


class _Added(NamedTuple):
    axis: Axis
    time: int
    details: Details
    record: bytes


class Filing:
    """One call's or one run's additions, which may take several transactions.

    What it adds itself is never taken for a correction of something else that it added.
    """

    def __init__(self) -> None:
        self._own: set[int] = set()  # the ids of the recordings that it added, or found to be there already

    def add(self, tables: Tables, recordings: Iterable[tuple[Place, Measured]]) -> list[Place]:
        """Returns the place under which each was filed."""
        points: dict[tuple[str, str], list[tuple[Place, Measured]]] = {}
        filed, spellings = [], _Spellings(tables)
        for place, measured in recordings:
            place = spellings.usual(_continued(tables, place))
            filed.append(place)
            points.setdefault((name_key(place.asset), name_key(place.point)), []).append((place, measured))
        for own in points.values():
            self._add_to_point(tables, tables.point(own[0][0].asset, own[0][0].point), own)
        return filed

    def _add_to_point(
        self, tables: Tables, point: PointRow, recordings: list[tuple[Place, Measured]]
    ) -> None:
        visits, held = defaultdict(list), defaultdict(list)
        for place, one in recordings:
            time, offset = times.stamp(place.time)
            visits[time].append((_new_axis(place, one, offset), place, one))
        first_id, former = tables.next_id("recordings"), FormerAxes(tables, point.id)
        for time, *row in tables.database.execute(_OF_VISITS, (point.id, json.dumps(list(visits)))):
            held[time].append(Axis(*row))
        added, replaced = list[_Added](), list[tuple[int]]()
        new_spectra = {}  # by the ids of their recordings
        for time, axes in visits.items():
            for new, corrected, one in self._named(axes, held.get(time, []), former):
                setup = Setup(former.stored_name(new.name), one.quantity, one.iso_class, one.lines)
                new.id, new.setup = first_id + len(added), tables.setup_id(setup)
                is_held = corrected is not None and corrected.content == new.content
                if one.spectra:
                    new_spectra[corrected.id if corrected and is_held else new.id] = one.spectra
                if is_held:
                    continue
                if corrected:
                    replaced.append((corrected.id,))
                self._own.add(new.id)
                filing = FILING.pack(new.id, corrected.id if corrected else 0, time, new.offset, new.setup)
                added.append(_Added(new, time, one.details, filing + one.packed))
        records = [each.record for each in added]
        rows = [
            _row(each, point, where)
            for each, where in zip(added, chunks.append(tables, point.id, records), strict=True)
        ]
        tables.database.executemany(_INSERT, rows)
        tables.database.executemany("UPDATE recordings SET replaced = 1 WHERE id = ?", replaced)
        if new_spectra:
            spectra.keep(tables, point.id, visits, new_spectra)
        tables.renew(point, zlib.crc32(b"".join(records), point.checksum))

    def _named(
        self, axes: list[tuple[Axis, Place, Measured]], held: list[Axis], former: FormerAxes
    ) -> list[tuple[Axis, Axis | None, Measured]]:
        """The new axes of one visit, each with its name and with the one among `held` that it corrects."""
        for axis in held:
            axis.name = former.present_name(axis.name)
        named: dict[tuple[object, ...], tuple[Axis, Axis | None, Measured]] = {}
        taken = [axis.name for axis in held]
        for new, place, one in axes:
            if (identity := new.identity) in named:  # The very same, given twice
                earlier, corrected, _ = named[identity]
                new.name = earlier.name
            elif held and (corrected := self._corrected(new, held, is_point_given=place.channel is None)):
                held.remove(corrected)
                taken.remove(corrected.name)
                self._own.add(corrected.id)
                inherited = None if corrected.name in former.unclaimed else corrected.name
                new.name = _claimed_name((new.name, inherited), taken)
                former.claim(new.name, corrected.name)
            else:
                corrected, new.name = None, _claimed_name((new.name,), taken)
            named[identity] = new, corrected, one
        if former.unclaimed:
            former.claim_by_levels({new.name: one for new, _, one in named.values()})
        return list(named.values())

    def _corrected(self, new: Axis, held: list[Axis], *, is_point_given: bool) -> Axis | None:
        """The recording of the same file and channel, or else of the same samples or axis."""
        for axis in held:
            if axis.identity == new.identity:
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
        if not (is_point_given and new.channel):
            return None
        return next((axis for axis in earlier if axis.name == new.name), None)


def _new_axis(place: Place, one: Measured, offset: int) -> Axis:
    details, path = one.details, ""
    if places.is_file(details.source, details.channel):
        path = storable(os.path.abspath(details.source))  # noqa: PTH100 - it also resolves ".."
    digest = zlib.crc32(one.packed)
    return Axis(0, place.axis or "", path, details.channel, details.rms, details.peak, 0, offset, digest)


def _row(added: _Added, point: PointRow, where: tuple[int, int]) -> tuple[object, ...]:
    """Of the table `recordings`. `where` is its chunk, and its place in that."""
    axis, size = added.axis, len(added.record)
    return (
        axis.id,
        point.id,
        added.time,
        axis.offset,
        axis.setup,
        *where,
        size,
        axis.digest,
        0,
        axis.path,
        *added.details,
    )


def _claimed_name(wishes: Iterable[str | None], taken: list[str]) -> str:
    """The first of the wishes that is free, or else the first number. It is then taken."""
    for name in chain(wishes, map(str, count(1))):
        if name and name not in taken:
            taken.append(name)
            return name
    raise AssertionError("There is always another number.")


def _continued(tables: Tables, place: Place) -> Place:
    """A name that was taken from a path or a channel, as the history has that point now."""
    if place.home is None and place.channel is None:
        return place
    # Format 1 had a point for each of the channels H, V and A, and such a point goes on.
    if place.channel and place.channel != place.point and _holds(tables, place.asset, place.channel):
        return place._replace(point=place.channel, axis=None)
    for move in tables.remembered("log", log.ByPoint).moves_of(place.asset, place.point):
        is_inferred = (place.home or not move.to_asset) and (
            place.channel is not None or move.to_point is None
        )
        if not is_inferred or _holds(tables, place.asset, place.point):
            break
        place = place._replace(asset=move.to_asset or place.asset, point=move.to_point or place.point)
    return place


class _Spellings:
    """A point that is named after its channel goes on when an export writes its unit in another way."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._points: dict[str, list[str]] = {}  # of each machine, by its key

    def usual(self, place: Place) -> Place:
        sensor = None if place.channel is None else places.sensor_key(place.point)
        if sensor is None:
            return place
        asset = name_key(place.asset)
        if asset not in self._points:
            self._points[asset] = [row.point for row in self._tables.machine(asset)]
        alike = [point for point in self._points[asset] if places.sensor_key(point) == sensor]
        if not alike:
            self._points[asset].append(place.point)
        elif name_key(place.point) not in map(name_key, alike):
            return place._replace(point=alike[0])
        return place


def _holds(tables: Tables, asset: str, point: str) -> bool:
    row = tables.find(asset, point)
    return row is not None and row.has_recordings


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
