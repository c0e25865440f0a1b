"""Adding files to a history as their results arrive, so that a stopped run loses nothing."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mbt.core.errors import InputError
from mbt.core.status import Status
from mbt.fleet import Runner
from mbt.fleet.journal import file_state, keys
from mbt.io import Entry
from mbt.monitor import places, records, times
from mbt.monitor.filing import Filing, settle_home
from mbt.monitor.history import History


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
                accepted: list[tuple[places.Place, records.Measured]] = []
                for i, rows in sorted(batch.items()):
                    refusals |= dict.fromkeys(row.reason for row in rows if row.model is None)
                    try:
                        usable, where = places.fileable(rows)
                        for place in where[:1]:
                            settle_home(tables, place)
                    except InputError as error:
                        refusals[str(error)] = None
                        continue
                    accepted += zip(where, map(records.measured, usable), strict=True)
                    if any(row.model for row in rows):
                        stored.add(i)
                    if all(row.model for row in rows):  # Otherwise it may be readable next time.
                        tables.hold([files[i]])
                filing.add(tables, accepted)
    return Tracked(list(refusals), len(stored))


def _in_doubt(entries: Sequence[Entry], held: set[int]) -> dict[int, str]:
    """The new entries whose machines would share a name though their folders differ, and why."""
    names = {i: places.named_after(entry.source) for i, entry in enumerate(entries) if not entry.asset}
    homes: dict[str, dict[str, int]] = {}
    for i, (asset, home) in names.items():
        homes.setdefault(places.key(asset), {}).setdefault(home, i)
    doubtful = {}
    for i, (asset, _) in names.items():
        rivals = homes[places.key(asset)]
        # Where the history knows one of them, that one keeps its name, and the others are refused later.
        if len(rivals) > 1 and held.isdisjoint(rivals.values()):
            doubtful[i] = str(places.in_doubt(asset, *list(rivals)[:2]))
    return doubtful


def latest_files(history: History, statuses: Iterable[Status]) -> set[str]:
    """The files of the visit on which each status rests, as they were named when they were added."""
    query = """SELECT source FROM points JOIN recordings ON recordings.point = points.id
        WHERE (asset_key, point_key, time) = (?, ?, ?) AND NOT replaced"""
    visits = [
        (places.key(status.asset), places.key(status.point), times.stamp(status.measured)[0])
        for status in statuses
        if status.measured
    ]
    with history.store.open() as tables:
        return {source for visit in visits for (source,) in tables.database.execute(query, visit)}
