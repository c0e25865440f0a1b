"""Training and scoring, each done once: results are kept on disk under a hash of all that decides them."""

import hashlib
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import mbt
from mbt.analysis.noise import add_noise
from mbt.core.atomic import replacing
from mbt.models.scores import scores
from mbt.models.transformer.training import PRESETS, Preset
from mbt.research.estimators import Estimator, Fitted, Run
from mbt.research.tasks import STATES, Data, Task, fingerprint, part_of

Scores = dict[str, Any]
Tasks = Task | Callable[[int], Task]  # one for all runs, or one for each


class Condition(NamedTuple):
    snr_db: float | None = None
    colour: str = "white"

    def __str__(self) -> str:
        colour = "" if self.colour == "white" else f" {self.colour}"
        return "clean" if self.snr_db is None else f"{self.snr_db:g} dB{colour}"

    def apply(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return samples if self.snr_db is None else add_noise(samples, self.snr_db, rng, self.colour)


CLEAN = Condition()
WHITE = (Condition(0), Condition(-2), Condition(-4))
Results = dict[Condition, list[Scores]]  # per run


@dataclass(frozen=True)
class Effort:
    runs: int = 3
    epochs: int | None = None  # None is the preset's own
    steps: int | None = None  # in an epoch
    batch: int | None = None
    crops: int = 10_000  # to fit an estimator that is not a network
    tested: int = 200  # windows of each class
    explained: int = 8  # windows of each class
    share: float = 1.0  # of the draws of the SHAP paper and of the built-in model's table


EFFORTS = {
    "full": Effort(),
    "quick": Effort(runs=1, epochs=3, crops=3000, tested=50, explained=3, share=0.05),
    "tiny": Effort(runs=1, epochs=1, steps=2, batch=4, crops=60, tested=2, explained=1, share=0.002),
}


@dataclass(eq=False)
class Lab:
    data: Data
    cache: Path
    out: Path
    effort: Effort
    seed: int = 42
    device: str = "cpu"
    classes: int | None = None
    extra: Mapping[str, Estimator] = field(default_factory=dict)
    progress: bool = True
    rigs: Path | None = None  # a folder of recordings from further rigs
    log: list[dict[str, Any]] = field(default_factory=list)  # every score that was asked for

    def preset(self, name: str) -> Preset:
        preset, effort = PRESETS[name], self.effort
        recipe = preset.recipe
        recipe = replace(
            recipe, epochs=effort.epochs or recipe.epochs, batch_size=effort.batch or recipe.batch_size
        )
        return replace(
            preset,
            recipe=recipe,
            steps=(effort.steps, effort.steps) if effort.steps else preset.steps,
            validation_windows=effort.batch or preset.validation_windows,
        )

    def _run(self, estimator: Estimator, task: Task, run: int) -> Run:
        preset, seed = self.preset(estimator.preset), self.seed + run
        # The plateau schedule does not look ahead, so a longer run carries on from a shorter one.
        endless = replace(preset, recipe=replace(preset.recipe, epochs=0))
        key = endless if preset.recipe.schedule == "plateau" else preset
        stem = self._path(estimator, key, self.effort.crops, seed, fingerprint(task.train, task.validation))
        return Run(task, preset, self.effort.crops, seed, self.device, stem, self.progress)

    def _path(self, *causes: object) -> Path:
        return self.cache / hashlib.sha256(repr((mbt.__version__, *causes)).encode()).hexdigest()[:20]

    def fitted(self, estimator: Estimator, task: Task, run: int) -> Fitted:
        return estimator.fit(self._run(estimator, task, run))

    def test_windows(self, task: Task, condition: Condition, run: int, each: int) -> tuple[np.ndarray, ...]:
        """Noisy windows, `each` of every class, and their classes. All estimators get the same ones."""
        rng = np.random.default_rng([self.seed + run, 2])
        windows, truth = task.windows(task.test).clean(each * len(set(task.targets(task.test))), rng)
        return condition.apply(windows, rng), truth

    def score(
        self, name: str, estimator: Estimator, tasks: Tasks, conditions: Sequence[Condition]
    ) -> Results:
        results: Results = {condition: [] for condition in conditions}
        for index in range(self.effort.runs):
            task = tasks(index) if callable(tasks) else tasks
            run, fitted = self._run(estimator, task, index), None
            for condition in conditions:
                causes = run.stem.name, run.preset, fingerprint(task.test), condition, self.effort.tested
                path = self._path(*causes).with_suffix(".json")
                if not path.exists():
                    if fitted is None:
                        self.tell(f"{name}, run {index + 1} of {self.effort.runs}")
                        fitted = estimator.fit(run)
                    measured = _scores(
                        fitted, task, *self.test_windows(task, condition, index, self.effort.tested)
                    )
                    with replacing(path) as stream:
                        stream.write(json.dumps(measured).encode())
                results[condition].append(json.loads(path.read_bytes()))
        return self._logged(name, results)

    def score_builtin(self, name: str, tasks: Tasks, conditions: Sequence[Condition]) -> Results:
        """It needs many revolutions and knows no defect sizes, so it names the part of whole test signals."""
        results: Results = {condition: [] for condition in conditions}
        for index in range(self.effort.runs):
            task = tasks(index) if callable(tasks) else tasks
            truth = np.array([STATES.index(part_of(signal.label)) for signal in task.test])
            for condition in conditions:
                rng = np.random.default_rng([self.seed + index, 2])
                noisy = [
                    replace(s.recording, samples=condition.apply(s.recording.samples, rng)) for s in task.test
                ]
                labels = [answer.label for answer in mbt.diagnose(noisy, device=self.device)]
                predicted = np.array([STATES.index(label) if label in STATES else -1 for label in labels])
                results[condition].append(_tally(truth, predicted, predicted < 0, STATES))
        return self._logged(name, results)

    def _logged(self, name: str, results: Results) -> Results:
        for condition, runs in results.items():
            about = {"estimator": name, "condition": str(condition)}
            self.log += [about | {"seed": self.seed + index} | each for index, each in enumerate(runs)]
        return results

    def tell(self, message: str) -> None:
        if self.progress:
            print(message, file=sys.stderr, flush=True)


def _scores(fitted: Fitted, task: Task, windows: np.ndarray, truth: np.ndarray) -> Scores:
    predicted = fitted.predict(windows)
    refused = predicted < 0
    if fitted.model:
        refused = np.array(
            [bool(why) for why in fitted.model.familiarity.check(windows, predicted, task.labels)]
        )
    scores = _tally(truth, predicted, refused, task.labels) | {"history": fitted.history}
    if fitted.network:
        scores["parameters"] = sum(weight.numel() for weight in fitted.network.parameters())
    return scores


def _tally(truth: np.ndarray, predicted: np.ndarray, refused: np.ndarray, labels: Sequence[str]) -> Scores:
    """The usual scores are of the bare classifier. "refused" and "wrong" are what a user would be told."""
    told = {"refused": float(refused.mean()), "wrong": float((~refused & (predicted != truth)).mean())}
    return scores(truth, predicted, len(labels)) | told | {"count": len(truth), "labels": list(labels)}
