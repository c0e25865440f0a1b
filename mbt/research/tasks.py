"""What is trained on and what is tested on. Signals are split before any window is cut or noise added."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mbt.analysis.resample import resample
from mbt.analysis.splits import Piece, Split
from mbt.core.answer import NORMAL
from mbt.core.errors import InputError
from mbt.core.recording import Recording
from mbt.models.class_names import named_healthy
from mbt.models.dataset import Dataset
from mbt.models.transformer.training import Windows
from mbt.research import cwru
from mbt.research.cases import Case, cases
from mbt_kernels.cwt.geometry import WINDOW

FS = 12_000.0
STATES = ("ball", "inner", NORMAL, "outer")
HEALTHY = 97
BY_SIZE = ((105, 118, 130), (169, 185, 197), (209, 222, 234))  # 0.007, 0.014 and 0.021 inch, at 0 hp
UNDER_LOAD = (99, 107, 120, 132)  # the bearings of the paper's task, at 2 hp
DEFECT_MILS = (7, 14, 21)  # the sizes of which CWRU has every kind of fault
UNSEEN_HP = 2  # the load that the large training sets leave out


class Signal(NamedTuple):
    recording: Recording  # at FS
    label: str
    start: int = 0  # samples into the whole recording
    specimen: str = ""  # the physical bearing

    def cut(self, start: int, stop: int) -> "Signal":
        piece = replace(self.recording, samples=self.recording.samples[start:stop])
        return self._replace(recording=piece, start=self.start + start)

    def windows(self) -> np.ndarray:
        """(n, 1024), end to end."""
        samples = self.recording.samples
        return samples[: len(samples) // WINDOW * WINDOW].reshape(-1, WINDOW)


@dataclass(frozen=True, eq=False)
class Task:
    labels: tuple[str, ...]
    train: list[Signal]
    validation: list[Signal]
    test: list[Signal]

    def windows(self, side: list[Signal], noise: str = "white") -> Windows:
        return Windows([signal.recording.samples for signal in side], self.targets(side), noise)

    def targets(self, side: list[Signal]) -> np.ndarray:
        return np.array([self.labels.index(signal.label) for signal in side])

    def new_specimens(self) -> list[str]:
        """The bearings that are tested and not trained on."""
        return sorted({signal.specimen for signal in self.test} - {signal.specimen for signal in self.train})

    def dataset(self) -> tuple[Dataset, Split]:
        """All that training may see, as `mbt.train` holds it."""
        known = self.train + self.validation
        signals, healthy = [signal.recording.samples for signal in known], named_healthy(self.labels)
        dataset = Dataset(signals, self.targets(known), self.labels, None, FS, healthy=healthy)
        pieces = [Piece(index, 0, len(samples)) for index, samples in enumerate(dataset.signals)]
        count = len(self.train)
        return dataset, Split(pieces[:count], pieces[count:], dict.fromkeys(self.labels, "time"))


def fingerprint(*sides: list[Signal]) -> str:
    digest = hashlib.sha256()
    for side in sides:
        digest.update(repr([(signal.label, len(signal.recording.samples)) for signal in side]).encode())
        for signal in side:
            digest.update(signal.recording.samples.tobytes())
    return digest.hexdigest()


def part_of(label: str) -> str:
    """ "inner" of "inner-007"."""
    return label.partition("-")[0]


def at_rate(recording: Recording, label: str, specimen: str = "") -> Signal:
    if recording.fs is None:
        raise InputError(f"{recording.source} has no sampling rate: give it in the manifest's `fs` column.")
    samples = np.asarray(resample(recording.samples, recording.fs, FS), np.float32)
    return Signal(replace(recording, samples=samples, fs=FS), label, specimen=specimen)


def by_time(signals: Sequence[Signal]) -> Task:
    """The first 70% of each signal trains, the next 10% validates, and the last 20% tests."""

    def block(first: int, last: int) -> list[Signal]:
        sizes = (len(signal.recording.samples) for signal in signals)
        return [s.cut(n * first // 10, n * last // 10) for s, n in zip(signals, sizes, strict=True)]

    return Task(tuple(sorted({signal.label for signal in signals})), block(0, 7), block(7, 8), block(8, 10))


def _without_specimens(listed: list[Case], specimens: list[list[str]], fold: int) -> Task:
    """One of each fault's `specimens` is left out, and the healthy recordings are split by time."""
    held_out = {each[fold % len(each)] for each in specimens}
    new, known = (
        [at_rate(c.recording, c.truth, c.specimen) for c in listed if (c.specimen in held_out) == side]
        for side in (True, False)
    )
    task = by_time(known)
    return replace(task, test=[signal for signal in task.test if signal.label == NORMAL] + new)


class Data:
    """A folder of recordings, and the checksums of the files that were read from it."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.checksums: dict[str, str] = {}
        self._loaded: dict[int, Signal] = {}

    def note(self, path: str | os.PathLike[str]) -> None:
        self.checksums[Path(os.path.relpath(path, self.folder)).as_posix()] = cwru.checksum(path)

    def signals(self, numbers: Iterable[int]) -> list[Signal]:
        for number in (numbers := list(numbers)):
            if number not in self._loaded:
                facts = cwru.record(number)
                self._loaded[number] = at_rate(cwru.load(self.folder, number), facts.label, facts.specimen)
            self.note(cwru.locate(self.folder, number))
        return [self._loaded[number] for number in numbers]

    def time_blocks(self, classes: int = 4) -> Task:
        """The paper's four records, or all ten classes at 0 hp."""
        if classes == 4:
            return by_time(self.signals([HEALTHY, *BY_SIZE[0]]))
        numbers = [HEALTHY, *(number for size in BY_SIZE for number in size)]
        return by_time([signal._replace(label=signal.specimen) for signal in self.signals(numbers)])

    def random_windows(self, seed: int) -> Task:
        """The paper's split: each record's windows dealt 7:2:1, so that every record is on every side."""
        rng, task = np.random.default_rng(seed), Task(STATES, [], [], [])
        for signal in self.signals([HEALTHY, *BY_SIZE[0]]):
            starts = WINDOW * rng.permutation(len(signal.recording.samples) // WINDOW)
            shares = np.split(starts, [len(starts) * 7 // 10, len(starts) * 9 // 10])
            for side, share in zip((task.train, task.validation, task.test), shares, strict=True):
                side += [signal.cut(start, start + WINDOW) for start in share.tolist()]
        return task

    def held_out_load(self) -> Task:
        return replace(self.time_blocks(), test=self.signals(UNDER_LOAD))

    def held_out_specimen(self, fold: int) -> Task:
        """One defect size is left out. There is one healthy bearing, so that class is split by time."""
        held = BY_SIZE[fold % len(BY_SIZE)]
        task = by_time(self.signals([HEALTHY, *(n for size in BY_SIZE if size != held for n in size)]))
        return replace(task, test=[task.test[0], *self.signals(held)])

    def records(self) -> list[cwru.Record]:
        """Those of CWRU's that the folder holds."""
        signals = []
        for record in cwru.records().values():
            with contextlib.suppress(InputError):
                cwru.locate(self.folder, record.number)
                signals.append(record)
        return signals

    def all_records(self, fold: int, *, new_bearings: bool) -> Task:
        """Every record of the healthy bearing and of two defect sizes trains, but for one load.

        The test is on all other sizes, or else on the trained bearings under that load.
        """
        sizes = {0, *DEFECT_MILS} - {DEFECT_MILS[fold % len(DEFECT_MILS)]}
        trained, other_load, other_size = [], [], []
        for record in self.records():
            if record.defect_mils not in sizes:
                other_size.append(record.number)
            elif record.load_hp == UNSEEN_HP:
                other_load.append(record.number)
            else:
                trained.append(record.number)
        test = self.signals(other_size if new_bearings else other_load)
        return replace(by_time(self.signals(trained)), test=test)

    def other_rigs(self) -> list[Signal]:
        return [at_rate(case.recording, case.truth, case.specimen) for case in self._elsewhere()]

    def _elsewhere(self) -> list[Case]:
        """The manifest's recordings from rigs other than CWRU's on which faults were recorded too."""
        listed = self.cases() if (self.folder / "manifest.csv").is_file() else []
        listed = [case for case in listed if case.rig not in ("", "cwru") and case.truth in STATES]
        rigs = {case.rig for case in listed if case.truth != NORMAL}
        return [case for case in listed if case.rig in rigs]

    def specimens_elsewhere(self) -> dict[str, Callable[[int], Task]]:
        """`held_out_specimen` for each other rig in the manifest that has two specimens of every fault."""
        tasks: dict[str, Callable[[int], Task]] = {}
        elsewhere = self._elsewhere()
        for rig in dict.fromkeys(case.rig for case in elsewhere):
            listed = [case for case in elsewhere if case.rig == rig]
            faults = {case.truth for case in listed} - {NORMAL}
            specimens = [
                sorted({case.specimen for case in listed if case.truth == fault}) for fault in faults
            ]
            if min(map(len, specimens)) > 1 and len({case.truth for case in listed}) > 1:
                tasks[rig] = functools.partial(_without_specimens, listed, specimens)
        return tasks

    def cases(self) -> list[Case]:
        listed = cases(self.folder)
        self.note(self.folder / "manifest.csv")
        for path in {case.recording.source for case in listed if case.recording.source}:
            self.note(path)
        return listed
