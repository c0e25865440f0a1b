"""The lines that a record keeps of a diagnosis's combs. Recordings with like combs are taken as one array."""

import functools
import math
from array import array
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from mbt.core.bearing import PARTS
from mbt.core.diagnosis import Diagnosis
from mbt.monitor.records import Line, PackedLines, carrier_lines, stored_numbers, to_si
from mbt.monitor.sources import COMBS, IMPACTS, NUMBERS, SHAFT_IMPACTS

SOURCE_OF = {part: NUMBERS[part] for part in PARTS} | {
    "bearing": IMPACTS,
    "impacts": IMPACTS,
    "shaft": SHAFT_IMPACTS,
}
_Form = tuple[tuple[str, tuple[float, ...]], ...]  # each comb's kind and bands


class _Layout(NamedTuple):
    lines: tuple[Line, ...]
    # (most, lines): among the bands of all combs end to end, those of each line. A short list repeats itself.
    members: np.ndarray
    clearances: np.ndarray  # (lines, 1)


def lines_of(diagnoses: Sequence[Diagnosis]) -> list[PackedLines]:
    alike = defaultdict(list)
    for index, diagnosis in enumerate(diagnoses):
        if diagnosis.combs:
            alike[tuple([(comb.kind, comb.bands) for comb in diagnosis.combs])].append(index)
    found = [PackedLines()] * len(diagnoses)
    for form, indices in alike.items():
        layout = _layout(form)
        for index, row in zip(indices, _highest([diagnoses[i] for i in indices], layout), strict=True):
            found[index] = PackedLines(layout.lines, row.tobytes())
    return found


@functools.lru_cache(maxsize=256)
def _layout(form: _Form) -> _Layout:
    bands = defaultdict(list)
    every_line = chain.from_iterable(carrier_lines(SOURCE_OF[kind], centres) for kind, centres in form)
    for band, line in enumerate(every_line):
        bands[line].append(band)
    most = max(map(len, bands.values()))
    members = np.stack([np.resize(own, most) for own in bands.values()], axis=1)
    return _Layout(
        tuple(bands), members, np.array([[COMBS[NUMBERS[line.source]].clearance] for line in bands])
    )


def _highest(diagnoses: list[Diagnosis], layout: _Layout) -> np.ndarray:
    """Of a line's carriers and bearings, the highest that stands out, or else the highest: (n, lines, 2)."""
    every_amplitude, every_floor = array("d"), array("d")
    for diagnosis in diagnoses:
        for comb in diagnosis.combs:
            every_amplitude.extend(comb.amplitudes)
            every_floor.extend(comb.floors)
    # (most, lines, n), so that NumPy's inner loops are long
    amplitudes, floors = (
        np.frombuffer(values).reshape(len(diagnoses), -1).T[layout.members]
        for values in (every_amplitude, every_floor)
    )
    sizes = np.hypot(amplitudes, floors)
    is_best = np.full(sizes.shape, True)
    for rank in (sizes > layout.clearances * floors, sizes, floors):
        is_best &= ~(rank < np.where(is_best, rank, 0).max(axis=0))  # A NaN is kept, and not read as silence.
    amplitude, floor = (np.where(is_best, values, 0).max(axis=0) for values in (amplitudes, floors))
    # NumPy's hypot rounds as the system's library does, and a record must be the same on every system.
    size = np.fromiter(map(math.hypot, amplitude.ravel().tolist(), floor.ravel().tolist()), float)
    gains = [to_si(diagnosis.unit) for diagnosis in diagnoses]
    return stored_numbers((np.array([size.reshape(floor.shape), floor]) * gains).T)
