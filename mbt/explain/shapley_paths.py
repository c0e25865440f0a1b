"""Recognise the scikit-learn estimators that have a fast path, and read out what the kernels need."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

from mbt_kernels.shapley import links
from mbt_kernels.shapley.neighbours import Neighbours
from mbt_kernels.shapley.rbf import Machine, pair_weights

# Each changes every column by itself, so it makes no difference whether rows are masked before or after.
_COLUMNWISE = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
)


@dataclass(frozen=True)
class Part:
    """One kernel's share of a model. The model is the mean of its parts."""

    game: Machine | Neighbours
    columns: np.ndarray  # the user's columns that reach the game, in its order
    prepare: Callable[[np.ndarray], np.ndarray]  # the user's rows to the game's


def parts_of(estimator: Any, method: str, features: int) -> list[Part] | None:
    """The parts of `estimator.method`, or None where there is no fast path."""
    try:
        return _parts(estimator, method, np.arange(features), ())
    except (_NoFastPath, AttributeError):  # A few of the attributes read here are private, and may move.
        return None


class _NoFastPath(Exception):
    pass


def unwrapped(estimator: Any) -> Any:
    while isinstance(estimator, GridSearchCV | RandomizedSearchCV | FrozenEstimator):
        estimator = estimator.estimator if type(estimator) is FrozenEstimator else estimator.best_estimator_
    return estimator


def named_for(estimator: Any, rows: np.ndarray) -> Any:
    """`rows` with the column names that `estimator` was fitted with, if it had any."""
    if not hasattr(estimator, "feature_names_in_"):
        return rows
    import pandas as pd

    return pd.DataFrame(rows, columns=estimator.feature_names_in_, copy=False)


def _parts(estimator: Any, method: str, columns: np.ndarray, steps: tuple[Any, ...]) -> list[Part]:
    estimator = unwrapped(estimator)
    kind = type(estimator)  # Not isinstance: a subclass may predict in its own way.
    if kind is Pipeline:
        for step in _transformers(estimator.steps[:-1]):
            if isinstance(step, SelectorMixin):
                columns = columns[step.get_support()]
            elif type(step) not in _COLUMNWISE:
                raise _NoFastPath
            steps = (*steps, step)
        return _parts(estimator[-1], method, columns, steps)
    if kind is CalibratedClassifierCV and method in ("predict_proba", "decision_function"):
        members = estimator.calibrated_classifiers_
        if method == "decision_function":
            return [part for each in members for part in _parts(each.estimator, method, columns, steps)]
        return [_calibrated(each, columns, steps) for each in members]

    def prepare(rows: np.ndarray) -> np.ndarray:
        for step in steps:
            rows = np.asarray(step.transform(named_for(step, rows)))
        return rows

    if kind is KNeighborsClassifier and method == "predict_proba":
        return [Part(_neighbours(estimator), columns, prepare)]
    if kind in (SVC, NuSVC) and method in ("predict_proba", "decision_function"):
        return [Part(_classifier(estimator, method), columns, prepare)]
    if (kind in (SVR, NuSVR) and method == "predict") or (
        kind is OneClassSVM and method == "decision_function"
    ):
        return [Part(_machine(estimator), columns, prepare)]
    raise _NoFastPath


def _transformers(steps: list[tuple[str, Any]]) -> list[Any]:
    found = [unwrapped(step) for _, step in steps if step is not None and step != "passthrough"]
    return [
        each for step in found for each in (_transformers(step.steps) if type(step) is Pipeline else [step])
    ]


def _machine(svm: Any) -> Machine:
    """The margins of a fitted RBF machine: one for two classes or a regression, else one per pair."""
    if svm.kernel != "rbf" or scipy.sparse.issparse(svm.support_vectors_) or not len(svm.support_vectors_):
        raise _NoFastPath
    weights = pair_weights(svm.dual_coef_, svm.n_support_)
    identity = links.link(links.IDENTITY, len(weights))
    return Machine(
        svm.support_vectors_, weights, svm.intercept_, float(svm._gamma), identity, per_class=False
    )


def _classifier(svm: Any, method: str) -> Machine:
    machine, classes = _machine(svm), len(svm.classes_)
    if method == "predict_proba":
        sign = -1 if classes == 2 else 1  # scikit-learn turns libsvm's margin round for two classes.
        table = np.column_stack([sign * svm._probA, svm._probB])[:, None]
        return replace(machine, link=links.link(links.COUPLING, classes, table))
    if classes > 2 and svm.decision_function_shape == "ovr":
        return replace(machine, link=links.link(links.IDENTITY, classes), per_class=True)
    return machine


def _neighbours(knn: Any) -> Neighbours:
    plain = knn.effective_metric_ == "euclidean" and knn.weights in ("uniform", "distance", None)
    if not plain or knn.outputs_2d_ or scipy.sparse.issparse(knn._fit_X):
        raise _NoFastPath
    identity = links.link(links.IDENTITY, len(knn.classes_))
    points = np.asarray(knn._fit_X, np.float64)
    return Neighbours(points, knn._y, int(knn.n_neighbors), knn.weights == "distance", identity)


def _calibrated(member: Any, columns: np.ndarray, steps: tuple[Any, ...]) -> Part:
    method = "decision_function" if hasattr(member.estimator, "decision_function") else "predict_proba"
    (part, *others), classes = _parts(member.estimator, method, columns, steps), len(member.classes)
    game = part.game
    if others or game.link.kind != links.IDENTITY or len(member.estimator.classes_) != classes:
        raise _NoFastPath
    if isinstance(game, Machine):
        if classes > 2 and not game.per_class:
            raise _NoFastPath
        game = replace(game, per_class=True)
    # Of two classes only the second is calibrated. The first's score is this total less the second's.
    total = 0.0 if isinstance(game, Machine) else 1.0
    if member.method == "sigmoid":
        lines = [(each.a_, each.b_) for each in member.calibrators]
        if classes == 2:
            lines.insert(0, (lines[0][0], -lines[0][0] * total - lines[0][1]))
        link = links.link(links.SIGMOID, classes, np.array(lines)[:, None])
    elif member.method == "isotonic":
        curves = [np.column_stack([each.X_thresholds_, each.y_thresholds_]) for each in member.calibrators]
        if classes == 2:
            curves.insert(0, np.array([total, 1]) - curves[0][::-1])
        knots = max(map(len, curves))
        link = links.link(
            links.ISOTONIC, classes, [np.pad(c, ((0, knots - len(c)), (0, 0)), "edge") for c in curves]
        )
    elif member.method == "temperature":
        kind = links.SOFTMAX if isinstance(game, Machine) else links.SOFTMAX_OF_LOG
        link = links.link(kind, classes, member.calibrators[0].beta_)
    else:
        raise _NoFastPath
    return replace(part, game=replace(game, link=link))
