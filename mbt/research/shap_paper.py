"""The experiment of Brusa et al. (2023) on the CWRU drive-end records, and with bearings held out."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.model_selection import ShuffleSplit

from mbt.analysis.features import NAMES
from mbt.core.errors import InputError, whole
from mbt.explain import figures
from mbt.explain.selection import ShapSelector, paper_models
from mbt.explain.shapley import shapley
from mbt.models.classical.model import measure
from mbt.models.classical.training import SEGMENT, estimator
from mbt.research.cases import cases
from mbt.research.tasks import FS, at_rate

MODELS = ("svm", "knn")
ALL, SELECTED = "all", "selected"

Splits = Iterable[tuple[np.ndarray, np.ndarray]]


def run(data: str | os.PathLike[str], *, draws: int = 100) -> tuple[list[dict[str, Any]], dict[str, Figure]]:
    """One row per protocol, model and set of features, and the paper's figures.

    `data` holds `manifest.csv` and the records.

    A row has the mean accuracy over the splits and its standard deviation, the mean number of features,
    and under "usual" those that most splits selected.
    """
    X, y, specimens = segments_of(Path(data))
    drawn = list(ShuffleSplit(whole("draws", draws), test_size=0.2, random_state=0).split(X))
    # CWRU has one healthy bearing, which must stay in training: only faulty ones can be held out.
    held_out = [
        (np.flatnonzero(specimens != one), np.flatnonzero(specimens == one))
        for one in np.unique(specimens)
        if set(y[specimens != one]) == set(y)
    ]
    rows = []
    for protocol, splits in (("random 80/20", drawn), ("specimen held out", held_out)):
        accuracy, supports = _scored(X, y, splits)
        usual = [NAMES[j] for j in np.flatnonzero(supports.mean(axis=0) > 0.5)]
        for model, sets in accuracy.items():
            for which, each in sets.items():
                rows.append(
                    {
                        "protocol": protocol,
                        "model": model,
                        "features": which,
                        "accuracy": float(np.mean(each)),
                        "deviation": float(np.std(each)),
                        "splits": len(each),
                        "count": float(len(NAMES) if which == ALL else supports.sum(axis=1).mean()),
                        "usual": [] if which == ALL else usual,
                    }
                )
        if splits is drawn:
            pictures = _draw(X, y, drawn[0], accuracy)
    return rows, pictures


def segments_of(data: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features, label and specimen of every non-overlapping segment."""
    listed = [case for case in cases(data) if case.rig == "cwru" and "_DE_" in (case.recording.channel or "")]
    if not listed:
        raise InputError(f"{data / 'manifest.csv'} lists no drive-end channel whose rig is 'cwru'.")
    if not all(case.specimen for case in listed):
        raise InputError(f"{data / 'manifest.csv'} must give the `specimen` of each of those channels.")
    signals = (at_rate(case.recording, case.truth).recording.samples for case in listed)
    tables = [measure(signal[None], FS, round(SEGMENT * FS))[0] for signal in signals]
    about = [(case.truth, case.specimen) for case in listed]
    labels, specimens = np.repeat(about, [len(table) for table in tables], axis=0).T
    return np.concatenate(tables), labels, specimens


def _scored(
    X: np.ndarray, y: np.ndarray, splits: Splits
) -> tuple[dict[str, dict[str, list[float]]], np.ndarray]:
    accuracy: dict[str, dict[str, list[float]]] = {model: {ALL: [], SELECTED: []} for model in MODELS}
    supports = []
    for seed, (train, test) in enumerate(splits):
        # Selection sees the training side alone. A ranking needs fewer rows and coalitions than a picture.
        selector = ShapSelector(rows=128, background=48, coalitions=512, seed=seed).fit(X[train], y[train])
        supports.append(selector.get_support())
        for model in MODELS:
            for which, table in ((ALL, X), (SELECTED, X[:, supports[-1]])):
                fitted = estimator(model).fit(table[train], y[train])
                accuracy[model][which].append(fitted.score(table[test], y[test]))
    return accuracy, np.array(supports)


def _draw(
    X: np.ndarray, y: np.ndarray, split: tuple[np.ndarray, np.ndarray], accuracy: Any
) -> dict[str, Figure]:
    train = X[split[0]]  # already shuffled
    drawn = {"accuracy": figures.accuracy(accuracy)}
    for model, unfitted in paper_models().items():
        explanation = shapley(
            unfitted.fit(train, y[split[0]]), train[:500], train[-100:], feature_names=NAMES
        )
        drawn[f"{model}-prediction"] = explanation.plot_row(0)
        drawn[f"{model}-beeswarm"] = explanation.plot_beeswarm()
        drawn[f"{model}-importance"] = explanation.plot_importance()
    return {f"shap-{name}": figure for name, figure in drawn.items()}
