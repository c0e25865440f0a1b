"""Labelled recordings at one rate: what every trainer starts from."""

import hashlib
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from mbt.analysis import quality
from mbt.analysis.resample import resample
from mbt.core.answer import BAD_DATA, INCONCLUSIVE
from mbt.core.errors import InputError
from mbt.io import Entry, Unreadable, warn
from mbt.io.batch import items, members
from mbt.models.class_names import as_name, healthy_classes
from mbt_kernels.arrays import to_host

_RESERVED = (INCONCLUSIVE, BAD_DATA)


@dataclass(frozen=True, eq=False)
class Dataset:
    signals: list[np.ndarray]  # each (time,), of any real type; never written to
    targets: np.ndarray  # index into `labels`, per signal
    labels: tuple[str, ...]
    groups: list[str] | None  # per signal: the specimen or run that must not span a split
    fs: float
    unit: str | None = None
    takes: list[int] | None = None  # per signal: equal for the channels of one file, which share their time
    healthy: tuple[str, ...] = ()  # the classes that mean no fault

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.targets.tolist(), self.labels, self.groups, self.fs)).encode())
        for signal in self.signals:
            digest.update(np.ascontiguousarray(signal).data)
        return digest.hexdigest()


def gather(
    batch: Any, labels: Any, groups: Any, *, any_units: bool, healthy: Any = None, **reading: Any
) -> Dataset:
    """Check what the user gave to `train`, and bring it to its lowest rate. `reading` is for `items`."""
    signals: list[np.ndarray] = []
    entries: list[Entry | None] = []
    rates, units, owners, takes = [], set(), [], []
    firsts: dict[str, int] = {}  # each file's first signal
    given = members(batch)
    for owner, member in enumerate(given):
        for item in items([member], rpm=None, bearing=None, **reading):
            if isinstance(item, Unreadable):
                raise InputError(item.reason)
            samples = to_host(item.block.samples)
            for signal, origin, defect in zip(samples, item.origins, quality.defects(samples), strict=True):
                if defect:
                    name = origin and " ".join(filter(None, (origin.source, origin.channel)))
                    raise InputError(f"Cannot train on {name or f'recording {len(signals)}'}. {defect}")
                take = len(signals)
                if item.entry and origin:
                    warn(origin, stacklevel=4)
                    take = firsts.setdefault(str(item.entry.path), take)
                signals.append(signal)
                rates.append(item.block.fs)
                entries.append(item.entry)
                owners.append(owner)
                takes.append(take)
            units.add(item.block.unit)

    if len(stated := units - {None}) > 1 and not any_units:
        raise InputError(
            f"This model depends on gain, but the recordings mix units: {sorted(map(str, stated))}."
        )
    if labels is None:
        if unlabelled := next((entry for entry in entries if entry and not entry.label), None):
            raise InputError(
                f"{unlabelled.source} has no label: give it one in a manifest, or pass `labels`."
            )
        labels = [entry and entry.label for entry in entries]
    if groups is None and any(entry and entry.group for entry in entries):
        # A row that names no group is one by itself.
        groups = [(entry and entry.group) or f"#{take}" for entry, take in zip(entries, takes, strict=True)]
    names = _names("labels", labels, owners, len(given))
    classes = tuple(dict.fromkeys(names))
    if len({name.casefold() for name in classes}) < len(classes) and max(map(len, classes)) > 1:
        raise InputError(f"Some labels differ only in their case, so spell them alike: {sorted(classes)}.")
    if len(classes) < 2:
        raise InputError(f"Training needs at least two classes, but the labels are {list(classes)}.")
    if reserved := [name for name in classes if name in _RESERVED]:
        raise InputError(f"{reserved[0]!r} is an answer of mbt's own, so it cannot be a class: rename it.")
    classes = tuple(sorted(classes, key=lambda name: (len(name) * name.isdecimal(), name)))
    rate = min(rates)
    return Dataset(
        [resample(signal, fs, rate) for signal, fs in zip(signals, rates, strict=True)],
        np.array([classes.index(name) for name in names]),
        classes,
        None if groups is None else _names("groups", groups, owners, len(given)),
        rate,
        stated.pop() if len(stated) == 1 else None,
        takes,
        healthy_classes(classes, healthy),
    )


def _names(what: str, values: Any, owners: list[int], member_count: int) -> list[str]:
    """A name per signal, from one value per signal or per member of the batch."""
    if isinstance(values, str | Mapping | Set) or not np.iterable(values):
        raise InputError(f"{what} must be a list with one value per recording, not {type(values).__name__}.")
    names = []
    for index, value in enumerate(values.to_numpy() if hasattr(values, "to_numpy") else values):
        if (name := as_name(value)) is None:
            raise InputError(f"Recording {index} needs a name or a number in {what}, not {value!r}.")
        names.append(name)
    if len(names) == len(owners):
        return names
    if len(names) == member_count:
        return [names[owner] for owner in owners]
    either = ""
    if member_count not in (0, 1, len(owners)):
        either = f", or {member_count:,}: one per file, folder or array"
    raise InputError(f"There are {len(owners)} recordings but {len(names)} {what}: give one each{either}.")
