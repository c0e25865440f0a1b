"""Which recordings are the axes of one sensor, and so are judged together."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

from mbt.core.recording import Recording
from mbt.io import directions
from mbt.io.entry import Entry

MOST_UNDATED = 3  # More recordings of one point than this, with no time to tell them apart, are visits.
_SAME_SPEED = 1.03


def may_be_axis(recording: Recording) -> bool:
    return _place(recording) is not None or _column(recording) is not None


def _place(recording: Recording) -> Hashable:
    """Where and when it was said to be taken. A file that is given no asset is a machine of its own."""
    if not (recording.point or (recording.asset and recording.time)):
        return None
    channel = recording.channel if recording.sensor is None else recording.sensor
    return recording.asset or recording.source, recording.point or channel or "", recording.time


def _column(recording: Recording) -> Hashable:
    if recording.sensor is None or recording.source is None:
        return None
    return recording.source, recording.asset, recording.point, recording.time, recording.sensor


def _look_like_axes(undated: list[Recording]) -> bool:
    """Recordings of one point may as well be from before and after a repair."""
    speeds = {one.rpm for one in undated if isinstance(one.rpm, float)}
    if len(undated) > MOST_UNDATED or (speeds and max(speeds) > _SAME_SPEED * min(speeds)):
        return False
    files = {Path(one.source) for one in undated if one.source and one.sensor is None}
    names = tuple(file.stem for file in files if file.suffix)
    return len(names) < 2 or all(directions.sensor(name, names) is not None for name in names)


def groups(recordings: Sequence[Recording]) -> list[list[int]]:
    """The indices of each sensor's axes. A recording that is no axis is a group of one."""
    places = defaultdict(list)
    for index, recording in enumerate(recordings):
        places[_place(recording)].append(index)
    axes = defaultdict(list)
    for place, indices in places.items():
        together = [recordings[index] for index in indices]
        is_sensor = place and (together[0].time or _look_like_axes(together))
        for index in indices:
            # Axes that are given different bearings are asked different questions.
            key = place if is_sensor else _column(recordings[index]) or index
            axes[key, recordings[index].bearing].append(index)
    return sorted(axes.values())


def bundles(entries: Sequence[Entry]) -> list[list[int]]:
    """The indices of entries that must be read together: those of one file, and of one sensor's files.

    No file is opened, so the time is that of the options or of the file's name.
    """
    files = [list(rows) for _, rows in itertools.groupby(range(len(entries)), lambda i: entries[i].path)]
    places = defaultdict(set)
    for number, rows in enumerate(files):
        for entry in (entries[row] for row in rows):
            if entry.asset and (entry.option("point") or entry.listed_time):
                places[entry.asset, entry.option("point"), entry.listed_time].add(number)
    joined = [{number} for number in range(len(files))]
    for (_, _, time), numbers in places.items():
        if len(numbers) > 1 and (time or len(numbers) <= MOST_UNDATED):
            together = set[int]().union(*(joined[number] for number in numbers))
            for number in together:
                joined[number] = together
    return [
        [row for each in sorted(together) for row in files[each]]
        for number, together in enumerate(joined)
        if number == min(together)
    ]


def runs(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    """The entries in their order, cut wherever no bundle is cut."""
    start = stop = 0
    for bundle in bundles(entries):
        if start < stop and stop <= bundle[0]:
            yield entries[start:stop]
            start = stop
        stop = max(stop, bundle[-1] + 1)
    yield entries[start:]
