"""Fitting the `svm` and `knn` models: a grouped 5-fold grid search, and calibration on its folds."""

import sys
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import scipy.optimize
from sklearn.model_selection import ParameterGrid, PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from mbt.analysis.features import NAMES
from mbt.core.errors import InputError, positive
from mbt.models.class_names import announcement
from mbt.models.classical.model import RMS, ClassicalModel, measure
from mbt.models.dataset import Dataset
from mbt.models.familiarity import Familiarity
from mbt.models.scores import scores
from mbt.models.segments import softmax
from mbt.models.strike_rates import StrikeRates
from mbt_kernels._cpu.threads import spread
from mbt_kernels.shapley.rbf import pair_weights
from mbt_kernels.shapley.reference import squared_distances

SEGMENT = 0.4  # seconds
FOLDS = 5
MIN_LENGTH = 128  # samples
# Fitting an SVM takes the square of the segments, so each class is thinned evenly to its share of these.
SEARCHED, KEPT = 2500, 10_000
# The paper's setting comes first, and so wins ties. Gamma is in units of 1 / features.
GRIDS: dict[str, dict[str, list[float]]] = {
    "svm": {"C": [43, 4, 400], "gamma": [1, 0.25, 4]},
    "knn": {"k": [1, 3, 5, 9]},
}
_MIN_REACH = 0.5  # standard deviations per feature


def estimator(name: str, parameters: dict[str, float] | None = None) -> Pipeline:
    """The scaled classifier, by default with the paper's setting."""
    parameters = parameters or {}
    if name == "knn":
        return make_pipeline(StandardScaler(), KNeighborsClassifier(int(parameters.get("k", 1))))
    return make_pipeline(
        StandardScaler(), SVC(C=parameters.get("C", 43), gamma=parameters.get("gamma", "scale"))
    )


def fit(
    dataset: Dataset,
    name: str,
    *,
    seed: int,
    progress: bool = False,
    segment: float | None = None,
    features: Sequence[str] | None = None,
    **unknown: Any,
) -> ClassicalModel:
    """segment: seconds; by default 0.4, or the shortest recording. features: such as ["p6", "p10"]."""
    if unknown:
        raise InputError(f"{name!r} takes the options segment and features, not {', '.join(unknown)}.")
    length, columns, classes = _length(dataset, segment), _columns(features), len(dataset.labels)
    tables = [measure(signal[None], dataset.fs, length)[0] for signal in dataset.signals]
    recording = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    kept = _thinned(dataset.targets[recording], KEPT)
    starts = length * np.concatenate([np.arange(len(table)) for table in tables])[kept]
    table, recording = np.concatenate(tables)[kept], recording[kept]
    X, y = table[:, columns], dataset.targets[recording]
    if (counts := np.bincount(y)).min() < 2:
        raise InputError(
            f"Class {dataset.labels[counts.argmin()]!r} has too little signal to both train and validate on: "
            f"it needs two segments of {length:,} samples. Record more, or pass a shorter `segment`."
        )
    if not np.isfinite(X).all() or not np.ptp(X, axis=0).any():
        raise InputError("The features are the same for every segment, or too large to compute.")

    some = _thinned(y, SEARCHED)
    group_of = np.array(dataset.groups or dataset.takes or range(len(tables)))
    groups = group_of[recording]
    folds, by_time = grouped_folds(y[some], groups[some], seed)
    parameters, held_out = _search(name, X[some], y[some], folds)
    fitted = estimator(name, parameters).fit(X, y)
    scaler, points = fitted[0], fitted[0].transform(X)
    weights, intercepts = np.zeros((0, len(X))), np.zeros(0)
    if name == "svm":
        svm = fitted[-1]
        weights, intercepts = np.zeros((len(svm.intercept_), len(X))), svm.intercept_
        weights[:, svm.support_] = pair_weights(svm.dual_coef_, svm.n_support_)

    members = y[some] == np.arange(classes)[:, None]
    recognised = held_out.argmax(axis=1) == y[some]
    reach = [_reach(points[some][rows], folds[rows], recognised[rows]) for rows in members]
    familiarity = Familiarity.fit(dataset.signals, dataset.targets, length)
    if (apart := ~by_time[y[some]]).any():
        misfits = np.zeros(len(some))
        for fold in np.unique(folds[apart]):
            rows = apart & (folds == fold)
            others = by_time[dataset.targets] | ~np.isin(group_of, groups[some][rows])
            known = Familiarity.fit(list(compress(dataset.signals, others)), dataset.targets[others], length)
            places = zip(recording[some][rows], starts[some][rows], strict=True)
            samples = np.array([dataset.signals[index][start : start + length] for index, start in places])
            misfits[rows] = known.misfits(samples, held_out[rows].argmax(axis=1))
        familiarity = familiarity.limited_by(misfits[apart], recognised[apart], len(set(groups[some][apart])))
    whole = "recordings" if dataset.groups is None else "groups"
    validation = scores(y[some], held_out.argmax(axis=1), classes) | {
        "split": {label: "time" if by_time[c] else whole for c, label in enumerate(dataset.labels)},
        "folds": int(folds.max()) + 1,
        "segments": len(some),
    }
    if progress:
        print(announcement(dataset.healthy), file=sys.stderr)
        setting = ", ".join(f"{key} = {value:.3g}" for key, value in parameters.items())
        print(f"{name}: {setting}; {validation['accuracy']:.1%} of held-out segments right", file=sys.stderr)
    return ClassicalModel(
        name=name,
        labels=dataset.labels,
        stated_healthy=dataset.healthy,
        fs=dataset.fs,
        unit=dataset.unit,
        length=length,
        parameters=parameters,
        sharpness=_sharpness(held_out, y[some], len(np.unique(groups))),
        validation=validation,
        columns=columns,
        middle=scaler.mean_,
        scale=scaler.scale_,
        points=points,
        targets=y.astype(np.int64),
        weights=weights,
        intercepts=intercepts,
        reach=np.array(reach),
        levels=np.array([np.quantile(table[y == c, RMS], [0, 1]) for c in range(classes)]),
        familiarity=familiarity,
        strike_rates=StrikeRates.fit(dataset.signals, dataset.targets, dataset.fs),
    )


def _length(dataset: Dataset, segment: float | None) -> int:
    shortest = min(map(len, dataset.signals))
    length = round(dataset.fs * (SEGMENT if segment is None else positive("segment", segment)))
    if segment is None:
        length = min(max(length, MIN_LENGTH), shortest)
    if not MIN_LENGTH <= length <= shortest:
        raise InputError(
            f"A segment of {length:,} samples will not do: it needs at least {MIN_LENGTH}, "
            f"and the shortest recording has {shortest:,}."
        )
    return length


def _columns(features: Sequence[str] | None) -> np.ndarray:
    if features is None:
        return np.arange(len(NAMES))
    given = np.ravel(features)
    if given.dtype == bool and len(given) == len(NAMES) and given.any():  # a selector's `get_support()`
        return np.flatnonzero(given)
    known = {key.lower(): column for column, name in enumerate(NAMES) for key in (name, *name.split(" ", 1))}
    wrong = [str(each) for each in given if str(each).lower() not in known]
    if wrong or not len(given):
        raise InputError(f"features must be names from mbt.features.names, or 'p1' to 'p23', not {wrong}.")
    return np.unique([known[str(each).lower()] for each in given])


def _thinned(targets: np.ndarray, limit: int) -> np.ndarray:
    """Indices sorted by class, and in their own order within it."""
    members = [np.flatnonzero(targets == c) for c in range(targets.max() + 1)]
    share = len(targets) if len(targets) <= limit else max(FOLDS, limit // len(members))
    return np.concatenate(
        [rows[np.linspace(0, len(rows) - 1, min(share, len(rows))).round().astype(int)] for rows in members]
    )


def grouped_folds(targets: np.ndarray, groups: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each segment's fold, and for each class whether it had to be split by time.

    A group goes whole to the fold that has least of its classes. A class that then lies in one fold
    could not be learned when that fold is held out, so it is cut into stretches of time instead.
    """
    classes, groups = targets.max() + 1, np.unique(groups, return_inverse=True)[1]
    holds = np.zeros((groups.max() + 1, classes), bool)
    holds[groups, targets] = True
    load, fold_of = np.zeros((FOLDS, classes)), np.empty(len(holds), int)
    for group in np.random.default_rng(seed).permutation(len(holds)):
        fold_of[group] = np.lexsort((load.sum(axis=1), load @ (holds[group] / holds.sum(axis=0))))[0]
        load[fold_of[group]] += holds[group]
    folds, by_time = fold_of[groups], (load > 0).sum(axis=0) < 2
    for target in np.flatnonzero(by_time):
        count = (targets == target).sum()
        folds[targets == target] = np.arange(count) * FOLDS // count
    return np.unique(folds, return_inverse=True)[1], by_time


def _search(
    name: str, X: np.ndarray, y: np.ndarray, folds: np.ndarray
) -> tuple[dict[str, float], np.ndarray]:
    """The setting with the best mean recall, and its held-out class scores."""
    grid = list(ParameterGrid(GRIDS[name]))
    if name == "svm":
        grid = [each | {"gamma": each["gamma"] / (np.ptp(X, axis=0) > 0).sum().item()} for each in grid]
    else:  # A class must be able to win the vote in every fold.
        fewest = min(np.bincount(y[folds != fold]).min() for fold in np.unique(folds))
        grid = [each for each in grid if each["k"] <= fewest]
    method = "decision_function" if name == "svm" else "predict_proba"
    outcomes: dict[int, np.ndarray] = {}

    def work(start: int, stop: int) -> None:
        for at in range(start, stop):
            scored = cross_val_predict(
                estimator(name, grid[at]), X, y, cv=PredefinedSplit(folds), method=method
            )
            outcomes[at] = scored if scored.ndim == 2 else np.column_stack([-scored, scored])

    # libsvm releases the GIL; the neighbour search has threads of its own.
    spread(work, len(grid), grain=1 if name == "svm" else len(grid))
    recalls = [scores(y, outcomes[at].argmax(axis=1), y.max() + 1)["recall"] for at in range(len(grid))]
    best = int(np.argmax(recalls))
    return grid[best], outcomes[best]


def _sharpness(held_out: np.ndarray, y: np.ndarray, groups: int) -> float:
    """The inverse temperature that best fits held-out scores, which leaves their order as it is.

    A flawless search proves little when it saw few groups, so the truth is softened as in Platt's method,
    and a typical lead is never worth more than that softened truth.
    """
    classes, doubt = held_out.shape[1], np.clip(1 / (groups + 2), 0.02, 0.1)
    truth = np.where(np.eye(classes)[y], 1 - doubt, doubt / (classes - 1))

    def loss(sharpness: float) -> float:
        return -(truth * np.log(softmax(sharpness * held_out) + 1e-300)).sum(axis=1).mean()

    most = np.log((classes - 1) * (1 - doubt) / doubt)  # for a lead of 1: a unanimous vote
    return float(scipy.optimize.minimize_scalar(loss, bounds=(0.05, most), method="bounded").x)


def _reach(points: np.ndarray, folds: np.ndarray, recognised: np.ndarray) -> float:
    """Twice as far as a class's segments commonly lie from the rest of it.

    That is measured from fold to fold only if the class was recognised across that gap. Otherwise the gap
    is no sign of what the model can be trusted with, and the nearest other segment counts.
    """
    apart = folds if recognised.mean() >= 0.9 else np.arange(len(points))
    squares = np.where(apart[:, None] == apart, np.inf, squared_distances(points, points))
    return max(2 * np.sqrt(np.quantile(squares.min(axis=1), 0.9)), _MIN_REACH * np.sqrt(points.shape[1]))
