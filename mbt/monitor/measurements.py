"""The records of a few points and the entries of their log, as the arrays that compiled code reads."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mbt.core import units
from mbt.monitor import chunks, log, times
from mbt.monitor.records import HEAD, Setup
from mbt.monitor.sources import BANDS, NUMBERS, SHAFT, SOURCES
from mbt.monitor.tables import Damaged, PointRow, Tables
from mbt_kernels._cpu.jit import kernel

REPAIR, REBASE, ACKNOWLEDGE = range(3)
_EVENTS = {log.REPAIRED: REPAIR, log.REBASE: REBASE, log.ACKNOWLEDGE: ACKNOWLEDGE}
_BATCH_BYTES = 1 << 22  # of records that are compared together, unless one point has more
_HEAD_WORDS, _SETUP_WORD = HEAD.itemsize // 4, HEAD.fields["setup"][1] // 4  # type: ignore[index]

EVENT = np.dtype([("time", "i8"), ("kind", "i8")])
# A series is one line of one axis, which has a baseline of its own. Axes, quantities and shafts are numbered.
SERIES = np.dtype(
    [
        ("axis", "i4"),
        ("quantity", "i4"),
        ("source", "i4"),
        ("shaft", "i4"),
        ("hertz", "f4"),
        ("clearance", "f4"),
        ("integrations", "i2"),  # A shaft line is compared as a velocity, which follows the speed least.
    ],
    align=True,
)


class Layouts(NamedTuple):
    """The series that each setup's lines belong to."""

    starts: np.ndarray  # by setup id: where its lines begin in `lines`, and after the last, where they end
    lines: np.ndarray  # indices of `series`
    series: np.ndarray  # of SERIES
    conditions: np.ndarray  # by setup id: equal for those of one axis, quantity, class and sampling rate

    @classmethod
    def of(cls, setups: dict[int, Setup]) -> "Layouts":
        series: dict[tuple[object, ...], int] = {}
        names: dict[str, int] = {}
        lines, counts = [], np.zeros(max(setups, default=0) + 2, np.int64)
        conditions, alike = np.zeros_like(counts), dict[tuple[object, ...], int]()
        for number, setup in sorted(setups.items()):
            axis, quantity = (names.setdefault(name, len(names)) for name in setup[:2])
            integrations = {units.VELOCITY: 0, units.DISPLACEMENT: -1}.get(setup.quantity, 1)
            for name, hertz, shaft in setup.lines:
                source = SOURCES[NUMBERS[name]]
                power = integrations if source.family == SHAFT else 0
                facts = (
                    axis,
                    quantity,
                    NUMBERS[name],
                    names.setdefault(shaft, len(names)),
                    hertz,
                    source.clearance,
                    power,
                )
                lines.append(series.setdefault(facts, len(series)))
            counts[number + 1] = len(setup.lines)
            bands = tuple(line for line in setup.lines if SOURCES[NUMBERS[line.source]] in BANDS)
            conditions[number] = alike.setdefault((setup[:3], bands), number)
        return cls(np.cumsum(counts), np.array(lines, np.int64), np.array(list(series), SERIES), conditions)


class Measurements(NamedTuple):
    """Of some points, one after the other. A point's records are in the order of time."""

    heads: np.ndarray  # of HEAD
    firsts: np.ndarray  # for each head, where its amplitudes and floors begin in `values`
    values: np.ndarray  # float32
    starts: np.ndarray  # where each point's heads begin, and after the last, where they end


class Events(NamedTuple):
    """The repairs, new baselines and acknowledgements of some points, each point's in the order of time."""

    events: np.ndarray  # of EVENT
    starts: np.ndarray

    @classmethod
    def of(cls, logs: Sequence[Sequence[log.Entry]]) -> "Events":
        events, starts = [], [0]
        for entries in logs:
            events += sorted(_event(entry) for entry in entries if entry.verb in _EVENTS)
            starts.append(len(events))
        return cls(np.array(events, EVENT), np.array(starts))


def _event(entry: log.Entry) -> tuple[int, int]:
    """An event comes before a visit at the same time, but an acknowledgement is of what that visit showed."""
    assert entry.time
    time = times.stamp(entry.time)[0]
    return (time + 1 if entry.verb == log.ACKNOWLEDGE else time), _EVENTS[entry.verb]


def batches(
    tables: Tables, machines: Iterable[list[PointRow]], layouts: Layouts, until: int
) -> Iterator[tuple[list[list[PointRow]], Iterator[Measurements]]]:
    """A few whole machines at a time, with their points' records up to a time, in pieces of bounded size."""
    some, held, size = list[list[PointRow]](), list[bytes](), 0
    for machine in machines:
        some.append(machine)
        for done, point in enumerate(machine, 1):
            held.append(chunks.read(tables, point))
            size += len(held[-1])
            if size >= _BATCH_BYTES:
                rest = (chunks.read(tables, other) for other in machine[done:])
                yield some, _pieces(held, rest, layouts, until)
                some, held, size = [], [], 0
                break
    if some:
        yield some, _pieces(held, (), layouts, until)


def _pieces(held: list[bytes], rest: Iterable[bytes], layouts: Layouts, until: int) -> Iterator[Measurements]:
    yield unpacked(held, layouts, until)
    held.clear()
    for packed in rest:
        yield unpacked([packed], layouts, until)


def unpacked(packed: list[bytes], layouts: Layouts, until: int) -> Measurements:
    """`packed` holds each point's records."""
    words = np.frombuffer(b"".join(packed), "<u4")
    firsts = np.empty(len(words) // _HEAD_WORDS, np.int64)
    count = _find_records(words, layouts.starts, firsts)
    if count < 0:  # Compiled code checks no bounds, so it is never given such records.
        raise Damaged("its records do not fit their setups, so restore it from a copy")
    firsts = firsts[:count]
    # A view with a head at every word, from which the real ones are picked as plain bytes
    anywhere = np.ndarray((max(0, len(words) - _HEAD_WORDS + 1),), f"V{HEAD.itemsize}", words, strides=(4,))
    heads = anywhere[firsts].view(HEAD)
    ends = np.cumsum([len(own) // 4 for own in packed])
    points = np.searchsorted(ends, firsts, side="right")

    is_kept = heads["time"] <= until
    if heads["replaces"].any():
        is_kept &= ~np.isin(heads["id"], heads["replaces"])
    is_in_order = (np.diff(heads["time"]) >= 0) | (np.diff(points) > 0)
    if not (is_kept.all() and is_in_order.all()):
        order = np.lexsort((heads["time"], points))
        order = order[is_kept[order]]
        firsts, points = firsts[order], points[order]
        heads = anywhere[firsts].view(HEAD)
    starts = np.searchsorted(points, np.arange(len(packed) + 1))
    return Measurements(heads, firsts + _HEAD_WORDS, words.view("<f4"), starts)


@kernel
def _find_records(words: np.ndarray, line_starts: np.ndarray, firsts: np.ndarray) -> int:
    """Fill `firsts` with the word at which each record begins, and count them. -1 if they do not add up."""
    first = count = 0
    while first + _HEAD_WORDS <= len(words):
        setup = words[first + _SETUP_WORD]
        if setup >= len(line_starts) - 1:
            return -1
        firsts[count] = first
        count += 1
        first += _HEAD_WORDS + 2 * (line_starts[setup + 1] - line_starts[setup])
    return count if first == len(words) else -1
