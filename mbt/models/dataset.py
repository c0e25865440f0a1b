"""Labelled recordings at one rate: what every trainer starts from."""

import hashlib
from dataclasses import dataclass

import numpy as np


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
