"""Adding files to a history as their results arrive, so that a stopped run loses nothing."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from mbt.core.errors import InputError
from mbt.core.options import name_key
from mbt.core.status import Status
from mbt.fleet import Runner
from mbt.fleet.journal import file_state, keys
from mbt.io import Entry
from mbt.io.entry import NO_POINT
from mbt.monitor import extracting, places, records, times
from mbt.monitor.filing import Filing, settle_home
from mbt.monitor.history import History

if TYPE_CHECKING:
    from mbt.plant import Plant


class Tracked(NamedTuple):
    refusals: list[str]  # why files could not be used
    stored: int  # how many of the entries the history now holds


def track(history: History, entries: Sequence[Entry], runner: Runner) -> Tracked:
    """Add the files that the history does not hold yet."""
    questions = keys(runner.job, entries)
    files = [(key.question, str(file_state(entry))) for key, entry in zip(questions, entries, strict=True)]
    with history.store.open() as tables:
        held = set(tables.held(files))
    doubtful = _in_doubt(entries, held)
    refusals, stored, filing = dict.fromkeys(doubtful.values()), set(held), Filing()
    with contextlib.closing(runner.batches(entries, skip=held | doubtful.keys())) as batches:
        for batch in batches:
            with history.store.open(write=True) as tables:
                accepted, filed = [], []
                for i, rows in sorted(batch.items()):
                    refusals |= dict.fromkeys(row.reason for row in rows if row.model is None)
                    try:
                        # A file that is of no point of the plant must not become a machine of its own.
                        known = [row for row in rows if row.model or NO_POINT not in row.reason]
                        usable, where = places.fileable(known)
                        for place in where[:1]:
                            settle_home(tables, place)
                    except InputError as error:
                        refusals[str(error)] = None
                        continue
                    accepted.extend(usable)
                    filed.extend(where)
                    if any(row.model for row in rows):
                        stored.add(i)
                    if all(row.model for row in rows):  # Otherwise it may be readable next time.
                        tables.hold([files[i]])
                filing.add(tables, zip(filed, extracting.measured(accepted), strict=True))
    return Tracked(list(refusals), len(stored))


def _is_unnamed(entry: Entry) -> bool:
    """Whether its machine will be named after its path. A JSON file may name its own."""
    return not (entry.asset or entry.plant or entry.problem or ".json" in entry.path.name.lower())


def _in_doubt(entries: Sequence[Entry], held: set[int]) -> dict[int, str]:
    """The new entries whose machines would share a name though their folders differ, and why."""
    names = {i: places.named_after(entry.source) for i, entry in enumerate(entries) if _is_unnamed(entry)}
    homes: dict[str, dict[str, int]] = {}
    for i, (asset, home) in names.items():
        homes.setdefault(name_key(asset), {}).setdefault(home, i)
    doubtful = {}
    for i, (asset, _) in names.items():
        rivals = homes[name_key(asset)]
        # Where the history knows one of them, that one keeps its name, and the others are refused later.
        if len(rivals) > 1 and held.isdisjoint(rivals.values()):
            doubtful[i] = str(places.in_doubt(asset, *list(rivals)[:2]))
    return doubtful


def points_without_files(
    history: History, entries: Sequence[Entry], plant: "Plant", asset: str | None
) -> list[tuple[str, str]]:
    """The names of the plant's points, or of one machine's, that none of the files is of."""
    visited = {(name_key(one.asset or ""), name_key(one.option("point") or "")) for one in entries}
    if unopened := {
        records.storable(one.source) for one in entries if one.plant
    }:  # Only the history knows theirs.
        query = """SELECT DISTINCT asset_key, point_key, source FROM points
            JOIN recordings ON recordings.point = points.id"""
        with history.store.open() as tables:
            visited |= {row[:2] for row in tables.database.execute(query) if row[2] in unopened}
    return [
        (machine.name, point.name)
        for key, machine in plant.machines.items()
        for point_key, point in machine.points.items()
        if (key, point_key) not in visited and key == name_key(asset or key)
    ]


def latest_files(history: History, statuses: Iterable[Status]) -> set[str]:
    """The files of the visit on which each status rests, as they were named when they were added."""
    query = """SELECT source FROM points JOIN recordings ON recordings.point = points.id
        WHERE (asset_key, point_key, time) = (?, ?, ?) AND NOT replaced"""
    visits = [
        (name_key(status.asset), name_key(status.point), times.stamp(status.measured)[0])
        for status in statuses
        if status.measured
    ]
    with history.store.open() as tables:
        return {source for visit in visits for (source,) in tables.database.execute(query, visit)}
