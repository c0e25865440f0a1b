"""Labelled recordings at one rate: what every trainer starts from."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from mbt.errors import InputError
from mbt.signals import quality
from mbt.signals.batch import items
from mbt.signals.files import Unreadable
from mbt.signals.resample import resample
from mbt_kernels.arrays import to_host

_RESERVED = ("inconclusive", "bad-data")


@dataclass(frozen=True, eq=False)
class Dataset:
    signals: list[np.ndarray]  # each (time,), of any real type; never written to
    targets: np.ndarray  # index into `labels`, per signal
    labels: tuple[str, ...]
    groups: list[str] | None  # per signal: the specimen or run that must not span a split
    fs: float
    unit: str | None = None

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.targets.tolist(), self.labels, self.groups, self.fs)).encode())
        for signal in self.signals:
            digest.update(np.ascontiguousarray(signal).data)
        return digest.hexdigest()


def gather(
    batch: Any, labels: Any, groups: Any, *, fs: float | None, channel: str | int | None, any_units: bool
) -> Dataset:
    """Check what the user gave to `train`, and bring it to its lowest rate."""
    signals: list[np.ndarray] = []
    rates, units, entries = [], set(), []
    for item in items(batch, fs=fs, rpm=None, bearing=None, channel=channel):
        if isinstance(item, Unreadable):
            raise InputError(item.reason)
        samples = to_host(item.block.samples)
        for signal, origin, defect in zip(samples, item.origins, quality.defects(samples), strict=True):
            if defect:
                name = origin.source if origin and origin.source else f"recording {len(signals)}"
                raise InputError(f"Cannot train on {name}. {defect}")
            signals.append(signal)
            rates.append(item.block.fs)
            entries.append(item.entry)
        units.add(item.block.unit)

    if len(stated := units - {None}) > 1 and not any_units:
        raise InputError(
            f"This model depends on gain, but the recordings mix units: {sorted(map(str, stated))}."
        )
    if labels is None:
        labels = [entry and entry.label for entry in entries]
    if groups is None and all(entry and entry.group for entry in entries):
        groups = [entry and entry.group for entry in entries]
    names = _names("labels", labels, len(signals))
    classes = tuple(dict.fromkeys(names))
    if len(classes) < 2:
        raise InputError(f"Training needs at least two classes, but the labels are {list(classes)}.")
    if reserved := [name for name in classes if name in _RESERVED]:
        raise InputError(f"{reserved[0]!r} is an answer of mbt's own, so it cannot be a class: rename it.")
    classes = tuple(sorted(classes, key=lambda name: (len(name) * name.isdecimal(), name)))
    rate = min(rates)
    return Dataset(
        [resample(signal, own, rate) for signal, own in zip(signals, rates, strict=True)],
        np.array([classes.index(name) for name in names]),
        classes,
        None if groups is None else _names("groups", groups, len(signals)),
        rate,
        stated.pop() if len(stated) == 1 else None,
    )


def _names(what: str, values: Any, count: int) -> list[str]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        raise InputError(f"{what} must be a list with one value per recording, not {values!r}.")
    values = list(values)
    if len(values) != count:
        raise InputError(f"There are {count} recordings but {len(values)} {what}: give one per recording.")
    for index, value in enumerate(values):
        if not isinstance(value, str | int | float | np.generic) or value != value or not str(value).strip():
            raise InputError(f"Recording {index} needs a name or a number in {what}, not {value!r}.")
    return [str(value) for value in values]
