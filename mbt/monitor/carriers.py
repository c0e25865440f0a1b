"""The lines that a record keeps of a diagnosis's combs. Recordings with like combs are taken as one array."""

import functools
import math
from array import array
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mbt.core.answer import PackedCombs
from mbt.core.bearing import PARTS
from mbt.core.diagnosis import Diagnosis
from mbt.monitor.records import Line, PackedLines, carrier_lines, stored_numbers, to_si
from mbt.monitor.sources import COMBS, IMPACTS, NUMBERS, SHAFT_IMPACTS

SOURCE_OF = {part: NUMBERS[part] for part in PARTS} | {
    "bearing": IMPACTS,
    "impacts": IMPACTS,
    "shaft": SHAFT_IMPACTS,
}
_Form = tuple[tuple[str | None, tuple[float, ...]], ...]  # each comb's kind and bands. None leaves it out.


class _Layout(NamedTuple):
    lines: tuple[Line, ...]
    # (2, most, lines): where the amplitudes and floors of each line's bands lie. A short list repeats itself.
    members: np.ndarray
    clearances: np.ndarray  # (lines, 1)


def lines_of(diagnoses: Sequence[Diagnosis]) -> list[PackedLines]:
    alike = defaultdict(list)
    for index, diagnosis in enumerate(diagnoses):
        form, numbers = _as_numbers(diagnosis)
        alike[form].append((index, numbers, to_si(diagnosis.unit)))
    found = [PackedLines()] * len(diagnoses)
    for form, own in alike.items():
        if layout := _layout(form):
            indices, rows, gains = zip(*own, strict=True)
            highest = _highest(np.frombuffer(b"".join(rows)).reshape(len(rows), -1), layout)
            for index, row in zip(indices, stored_numbers((highest * gains).T), strict=True):
                found[index] = PackedLines(layout.lines, row.tobytes())
    return found


def _as_numbers(diagnosis: Diagnosis) -> tuple[_Form, bytes]:
    """As float64, each comb's amplitudes and then its floors. Unpacking them would cost the most."""
    combs = vars(diagnosis)["combs"]
    if isinstance(combs, PackedCombs):
        named = zip(combs.names, combs.rates, strict=True)
        return tuple([(kind if rate else None, combs.bands) for (kind, _), rate in named]), combs.numbers
    numbers = array("d")
    for comb in combs:
        numbers.extend(comb.amplitudes)
        numbers.extend(comb.floors)
    return tuple([(comb.kind, comb.bands) for comb in combs]), numbers.tobytes()


@functools.lru_cache(maxsize=256)
def _layout(form: _Form) -> _Layout | None:
    places, start = defaultdict(list), 0
    for kind, centres in form:
        for at, line in enumerate(carrier_lines(SOURCE_OF[kind], centres) if kind else (), start):
            places[line].append((at, at + len(centres)))
        start += 2 * len(centres)
    if not places:
        return None
    most = max(map(len, places.values()))
    members = np.array([np.resize(own, (most, 2)) for own in places.values()]).T
    clearances = [[COMBS[NUMBERS[line.source]].clearance] for line in places]
    return _Layout(tuple(places), members, np.array(clearances))


def _highest(numbers: np.ndarray, layout: _Layout) -> np.ndarray:
    """Of a line's carriers and bearings, the highest that stands out, or else the highest: (2, lines, n)."""
    amplitudes, floors = numbers.T[layout.members]  # (most, lines, n), so that NumPy's inner loops are long
    sizes = np.sqrt(amplitudes**2 + floors**2)
    is_best = np.full(sizes.shape, True)
    for rank in (sizes > layout.clearances * floors, sizes, floors):
        is_best &= ~(rank < np.where(is_best, rank, 0).max(axis=0))  # A NaN is kept, and not read as silence.
    amplitude, floor = (np.where(is_best, values, 0).max(axis=0) for values in (amplitudes, floors))
    # That root may differ from this in its last bit, which would change a record's checksum.
    size = np.fromiter(map(math.hypot, amplitude.ravel().tolist(), floor.ravel().tolist()), float)
    return np.array([size.reshape(floor.shape), floor])
