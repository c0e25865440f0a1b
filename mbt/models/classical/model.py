"""The `svm` and `knn` models: 23 features of each segment, scaled, into a classifier held as plain arrays."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mbt.analysis.features import MIN_SAMPLES, NAMES, segments
from mbt.core import units
from mbt.core.answer import INCONCLUSIVE, Answer
from mbt.core.recording import Block
from mbt.models.classical.evidence import FeatureEvidence
from mbt.models.segments import at_rate, disagreement, likeness, softmax, unusable
from mbt.models.trained import TrainedModel
from mbt_kernels.arrays import product, to_host
from mbt_kernels.features import cpu
from mbt_kernels.shapley import links, reference, solve
from mbt_kernels.shapley.neighbours import Neighbours
from mbt_kernels.shapley.rbf import Machine

RMS = NAMES.index("p4 RMS")
_LEVEL_MARGIN = 2.0  # times louder or quieter than any training segment of the class
_DISTANCES = 1 << 20  # held at once
_SAMPLES = 1 << 23  # resampled at once
_AT_ONCE = 1 << 18  # samples that one thread takes


def measure(signals: np.ndarray, fs: float, length: int) -> np.ndarray:
    """(n, time) to (n, segments, 23). Each segment loses its mean, so a sensor's offset changes nothing."""
    cut = segments(signals, length)
    return cpu.features(cut.reshape(-1, length), fs, centre=True).reshape(*cut.shape[:2], -1)


@dataclass(eq=False, repr=False, kw_only=True)
class ClassicalModel(TrainedModel):
    family = "features"
    uses_gpu = False

    unit: str | None
    length: int  # samples in a segment
    parameters: dict[str, float]  # "C" and "gamma", or "k"
    sharpness: float  # probabilities = softmax(sharpness * class scores)
    columns: np.ndarray  # which of the 23 features it reads
    middle: np.ndarray  # (columns,)
    scale: np.ndarray  # (columns,)
    points: np.ndarray  # (segments, columns) scaled training segments, sorted by class
    targets: np.ndarray  # (segments,)
    weights: np.ndarray  # (pairs of classes, segments) of the SVM; no rows for kNN
    intercepts: np.ndarray  # (pairs of classes,)
    reach: np.ndarray  # (classes,) how far a familiar segment may lie from the nearest of `points`
    levels: np.ndarray  # (classes, 2) the lowest and highest RMS in training

    _SETTINGS = ("unit", "length", "parameters", "sharpness")
    _ARRAYS = ("columns", "middle", "scale", "points", "targets", "weights", "intercepts", "reach", "levels")

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(NAMES[column] for column in self.columns)

    def _classify(self, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(rows, classes) twice: the probabilities, and the distance to the nearest training segment."""
        classes, step = len(self.labels), max(1, _DISTANCES // len(self.points))
        scores, nearest = np.empty((2, len(scaled), classes))
        starts = np.searchsorted(self.targets, np.arange(classes))
        for first in range(0, len(scaled), step):
            part = slice(first, first + step)
            squares = reference.squared_distances(scaled[part], self.points)
            nearest[part] = np.sqrt(np.minimum.reduceat(squares, starts, axis=1))
            if isinstance(self._game, Machine):
                kernel = np.exp(-self._game.gamma * squares[:, self._support])
                scores[part] = reference.class_scores(
                    product(kernel, self._game.weights.T) + self.intercepts, classes
                )
            else:
                voters = np.argpartition(squares, self._game.k - 1, axis=1)[:, : self._game.k]
                scores[part] = np.eye(classes)[self.targets[voters]].mean(axis=1)
        return softmax(self.sharpness * scores), nearest

    @functools.cached_property
    def _support(self) -> np.ndarray:
        return np.flatnonzero(self.weights.any(axis=0))

    @functools.cached_property
    def _game(self) -> Machine | Neighbours:
        link = links.link(links.SOFTMAX, len(self.labels), self.sharpness)
        if self.name == "knn":
            return Neighbours(self.points, self.targets, int(self.parameters["k"]), False, link)
        vectors, weights = self.points[self._support], self.weights[:, self._support]
        return Machine(vectors, weights, self.intercepts, self.parameters["gamma"], link, per_class=True)

    def samples_at_once(self) -> int:
        return _AT_ONCE

    def answer(self, block: Block, *, explain: bool, device: str) -> list[Answer]:
        if refused := unusable(block, self.fs, self.length):
            return refused
        count, length = block.samples.shape
        gain = units.gain(block.unit, self.unit) if block.unit and self.unit else 1.0
        if gain is None:
            reason = f"The recording is in {block.unit!r}, and the model was trained on {self.unit!r}."
            return [Answer(label=INCONCLUSIVE, reason=reason) for _ in range(count)]
        results, step = [], max(1, _SAMPLES // length)
        for first in range(0, count, step):
            results += self._answers(
                replace(block, samples=block.samples[first : first + step]), gain, explain
            )
        return results

    def _answers(self, block: Block, gain: float, explain: bool) -> list[Answer]:
        signals = at_rate(to_host(block.samples), block.fs, self.fs, self.length)
        signals = signals if gain == 1 else signals * gain
        table = measure(signals, self.fs, self.length)  # (n, segments, 23)
        scaled = np.clip(np.nan_to_num((table[..., self.columns] - self.middle) / self.scale), -1e12, 1e12)
        probabilities, nearest = (
            each.reshape(*table.shape[:2], -1)
            for each in self._classify(scaled.reshape(-1, len(self.columns)))
        )
        pooled = probabilities.mean(axis=1)
        best = pooled.argmax(axis=1)
        votes = (probabilities.argmax(axis=2) == best[:, None]).sum(axis=1)
        level = np.median(table[..., RMS], axis=1)
        distance = np.median(nearest[np.arange(len(best)), :, best], axis=1)
        refusals = self.familiarity.check(signals, best, self.labels)
        evidence = self._evidence(signals, table, scaled, pooled) if explain else iter(())
        results = []
        for row, target in enumerate(best.tolist()):
            own_evidence = next(evidence, None)
            refusal = refusals[row] or self._out_of_range(target, level[row], distance[row], scaled[row])
            refusal = refusal or disagreement("segment", self.labels[target], votes[row], table.shape[1])
            shares = pooled[row].tolist()
            reason = refusal or _reason(
                self.labels[target], shares[target], votes[row], table.shape[1], own_evidence
            )
            results.append(self._answer(shares, target, reason, bool(refusal), own_evidence))
        return self._cross_checked(block, signals, best, results)

    def _out_of_range(self, target: int, level: float, distance: float, scaled: np.ndarray) -> str | None:
        """The spectrum's check ignores gain, but half of these features follow it."""
        lead = f"The recording is unlike the training data: the model leans to {self.labels[target]!r}, but"
        low, high = self.levels[target]
        if not low / _LEVEL_MARGIN <= level <= high * _LEVEL_MARGIN:
            known = f"that class had {low:.3g} to {high:.3g}"
            return f"{lead} its RMS is {level:.3g} and {known}, so check the unit and the gain."
        if distance > self.reach[target]:
            gaps = np.median(scaled, axis=0) - self.points[self.targets == target]
            gap = gaps[np.argmin((gaps**2).sum(axis=1))]
            worst = np.argmax(np.abs(gap))
            side = "above" if gap[worst] > 0 else "below"
            return (
                f"{lead} its features are far from that class, {self.feature_names[worst]} being well {side}."
            )
        return None

    def _evidence(
        self, signals: np.ndarray, table: np.ndarray, scaled: np.ndarray, pooled: np.ndarray
    ) -> Iterator[FeatureEvidence]:
        background = self.points[np.linspace(0, len(self.points) - 1, min(100, len(self.points))).astype(int)]
        rows = scaled.reshape(-1, len(self.columns))
        base = self._classify(background)[0].mean(axis=0)
        gains, players = self._classify(rows)[0] - base, np.ones(len(self.columns), bool)
        budget = solve.default_budget(len(players))
        values, _ = solve.sampled(self._game.worth, rows, background, gains, players, budget, seed=0)
        typical = np.median(self.points, axis=0) * self.scale + self.middle
        for row, contributions in enumerate(values.reshape(*scaled.shape, -1).mean(axis=1)):
            yield FeatureEvidence(
                samples=signals[row, : table.shape[1] * self.length].copy(),
                fs=self.fs,
                target=self.labels[pooled[row].argmax()],
                labels=self.labels,
                names=self.feature_names,
                values=table[row][:, self.columns].mean(axis=0),
                typical=typical,
                contributions=contributions,
                base_values=base,
            )

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = super().state()
        settings |= {name: getattr(self, name) for name in self._SETTINGS}
        return settings, arrays | {name: getattr(self, name) for name in self._ARRAYS}

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        fields: dict[str, Any] = {name: arrays[name] for name in cls._ARRAYS}
        fields |= {name: settings[name] for name in cls._SETTINGS}
        fields["length"] = int(fields["length"])
        model = cls(**fields, **cls._shared_fields(settings, arrays))
        model._check()
        return model

    def _check(self) -> None:
        """The kernels index without bounds checks, so a file's arrays must fit one another."""
        classes, (count, width) = len(self.labels), self.points.shape
        pairs = {"svm": classes * (classes - 1) // 2, "knn": 0}[self.name]
        shapes = {"points": (count, width), "targets": (count,), "weights": (pairs, count)}
        shapes |= {"intercepts": (pairs,), "reach": (classes,), "levels": (classes, 2)}
        arrays = [getattr(self, name) for name in self._ARRAYS]
        sound = (
            all(getattr(self, name).shape == shapes.get(name, (width,)) for name in self._ARRAYS)
            and all(np.isfinite(array).all() for array in [*arrays, self.sharpness, self.fs])
            and self.targets.dtype.kind == "i"
            and np.array_equal(np.unique(self.targets), np.arange(classes))
            and (np.diff(self.targets) >= 0).all()
            and min(classes - 1, len(self.feature_names), self.scale.min(), self.fs) > 0
            and self.length >= MIN_SAMPLES
            and (
                self.weights.any() and self.parameters["gamma"] > 0
                if pairs
                else 1 <= self.parameters["k"] <= count
            )
        )
        if not sound:
            raise ValueError("its arrays do not fit one another")


def _reason(label: str, probability: float, votes: int, count: int, evidence: FeatureEvidence | None) -> str:
    reason = likeness("segment", label, probability, votes, count)
    if evidence is None:
        return reason + "."
    typical = dict(zip(evidence.names, evidence.typical, strict=True))
    main = [
        f"{'high' if value > typical[name] else 'low'} {name} ({push:+.2f})"
        for name, value, push in evidence.ranked()
        if push > 0
    ][:3]
    return f"{reason}, mainly from {', '.join(main)}." if main else reason + "."
