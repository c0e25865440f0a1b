"""Whether a recording's impacts repeat as those of another class do.

On one rig, defects in different parts can ring the same resonance, and then differ only in how often they
strike. A window is too short to show that, but a recording of a second is not, and it needs no stated speed.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mbt_kernels.arrays import Array, namespace, product, to_host

_FRAME, _SHORTEST = 0.5, 0.9  # seconds: three frames, which may overlap
_MOST_FRAMES = 8
_ENVELOPE_FS = 2000  # Hz, at least
_RATES = np.geomspace(15, 600, 190)  # Hz
_SPEED_RANGE = 0.04  # how far load may move a line
_FLOOR_LINES = 20  # that share a floor
_OVER_FLOOR = 3  # times the floor, which noise seldom reaches over several frames
_LEAD = 1 / 3  # in correlation. Under another load, the true class trailed by under 0.2 on two rigs.
_PER_CLASS = 64
_SAMPLES = 1 << 18  # of whole rows at a time


@functools.lru_cache(maxsize=8)
def _pooling(lines: int, spacing: float) -> np.ndarray:
    """(lines, rates): triangles as wide as a line may move."""
    offsets = np.abs(np.log(spacing * np.arange(1, lines + 1)[:, None] / _RATES))
    weights = np.maximum(0, 1 - offsets / np.maximum(_SPEED_RANGE, spacing / _RATES))
    return weights / np.sqrt(weights.sum(axis=0) + 1e-9)


def _line_patterns(samples: Array, fs: float) -> np.ndarray:
    """(n, time) -> (n, rates): the envelope spectrum's clear lines. Its norm nears 1 as they grow."""
    xp, step = namespace(samples), max(1, int(fs / _ENVELOPE_FS))
    points = int(_FRAME * fs / step)
    length, total = points * step + 1, samples.shape[1]
    count = min(_MOST_FRAMES, max(3, total // length))
    starts = (np.arange(count) * (total - length) // (count - 1)).tolist()
    frames = xp.stack([samples[:, start : start + length] for start in starts], axis=1)
    # Differences favour the ringing over the shaft's tones.
    changes = xp.subtract(frames[..., 1:], frames[..., :-1], dtype=xp.result_type(frames.dtype, xp.float32))
    sums = product(xp.abs(changes, out=changes).reshape(-1, step), xp.ones(step, changes.dtype))
    envelopes = to_host(sums).astype(np.float64).reshape(len(samples), count, points)
    envelopes -= envelopes.mean(axis=2, keepdims=True)
    spacing = fs / step / points
    lines = min(points // 2, int(1.1 * _RATES[-1] / spacing)) // _FLOOR_LINES * _FLOOR_LINES
    spectra = np.fft.rfft(envelopes * np.hanning(points))[..., 1 : 1 + lines]
    powers = (spectra * spectra.conj()).real.sum(axis=1).reshape(len(samples), -1, _FLOOR_LINES)
    floors = np.sort(powers)[..., _FLOOR_LINES // 2, None] + 1e-300
    heights = np.log(np.maximum(1, powers / (_OVER_FLOOR * floors)))
    patterns = product(heights.reshape(-1, lines), _pooling(lines, spacing))
    return patterns / (1 + np.linalg.norm(patterns, axis=1, keepdims=True))


def _shows_rates(length: int, fs: float) -> bool:
    return length >= _SHORTEST * fs and fs >= _ENVELOPE_FS / 2


@dataclass(frozen=True, eq=False)
class StrikeRates:
    patterns: np.ndarray  # (kept, rates) of training signals; none where they were too short
    targets: np.ndarray  # (kept,) their classes

    @classmethod
    def fit(cls, signals: Sequence[np.ndarray], targets: np.ndarray, fs: float) -> Self:
        usable = np.array([_shows_rates(len(signal), fs) for signal in signals])
        rng, classes = np.random.default_rng(0), np.unique(targets)
        kept = np.concatenate(
            [rng.permutation(np.flatnonzero(usable & (targets == c)))[:_PER_CLASS] for c in classes]
        )
        patterns = np.array([_line_patterns(signals[index][None], fs) for index in kept])
        return cls(patterns.reshape(len(kept), len(_RATES)), targets[kept])

    def objections(
        self, samples: Array, fs: float, predicted: np.ndarray, labels: Sequence[str]
    ) -> dict[int, str]:
        """By row of (n, time) at the model's rate: why its predicted class cannot be trusted."""
        reasons: dict[int, str] = {}
        if not _shows_rates(samples.shape[1], fs) or not len(self.targets):
            return reasons
        step = max(1, _SAMPLES // samples.shape[1])
        for first in range(0, len(samples), step):
            patterns = _line_patterns(samples[first : first + step], fs)
            correlations = product(patterns, self.patterns.T)
            same = predicted[first : first + step, None] == self.targets
            lead = correlations.max(axis=1) - (correlations * same).max(axis=1)
            for row in np.flatnonzero((lead > _LEAD) & same.any(axis=1)).tolist():
                rival = correlations[row].argmax()
                rate = _RATES[(patterns[row] * self.patterns[rival]).argmax()]
                reasons[first + row] = (
                    f"The model leans to {labels[predicted[first + row]]!r}, but the envelope's lines, "
                    f"such as one near {rate:.0f} Hz, are those of the {labels[self.targets[rival]]!r} "
                    "training recordings."
                )
        return reasons

    def arrays(self) -> dict[str, np.ndarray]:
        return {"strike_rates.patterns": self.patterns, "strike_rates.targets": self.targets}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], classes: int) -> Self:
        """Files of format 1 and 2 hold none."""
        patterns = arrays.get("strike_rates.patterns", np.zeros((0, len(_RATES))))
        targets = arrays.get("strike_rates.targets", np.zeros(0, int))
        if patterns.shape != (len(targets), len(_RATES)) or not np.isin(targets, range(classes)).all():
            raise ValueError("its envelope lines do not fit its classes")
        return cls(patterns, targets.astype(int))
