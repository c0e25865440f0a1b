"""Recognise the scikit-learn estimators that have a fast path, and read out what the kernels need."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
import sklearn
from sklearn import preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

from mbt.models.classical.feature_transformer import FeatureTransformer
from mbt_kernels.shapley import links
from mbt_kernels.shapley.neighbours import Neighbours
from mbt_kernels.shapley.rbf import Machine, pair_weights

# From 1.10 on, a calibrator prefers probabilities to margins, and takes them as logits.
_CALIBRATES_LOGITS = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 10)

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


def behind_features(estimator: Any) -> tuple[FeatureTransformer | None, Any]:
    """The `FeatureTransformer` that an estimator begins with and the rest of it, or None and all of it."""
    inner = unwrapped(estimator)
    if isinstance(inner, Pipeline):
        steps = _transformers(inner.steps[:-1])
        if steps and isinstance(steps[0], FeatureTransformer):
            return steps[0], Pipeline([(str(at), step) for at, step in enumerate([*steps[1:], inner[-1]])])
        if not steps:
            front, rest = behind_features(inner[-1])
            return front, rest if front else estimator
    elif members := getattr(inner, "calibrated_classifiers_", None):
        fronts, rests = zip(*(behind_features(member.estimator) for member in members), strict=True)
        # A search inside may have chosen other settings in each fold.
        if all(front and front.get_params() == fronts[0].get_params() for front in fronts):
            rest = copy.copy(inner)
            rest.calibrated_classifiers_ = [copy.copy(member) for member in members]
            for member, each in zip(rest.calibrated_classifiers_, rests, strict=True):
                member.estimator = each
            for name in ("n_features_in_", "feature_names_in_"):
                vars(rest).pop(name, None)
                if hasattr(rests[0], name):
                    setattr(rest, name, getattr(rests[0], name))
            return fronts[0], rest
    return None, estimator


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
    active = [unwrapped(step) for _, step in steps if step is not None and step != "passthrough"]
    return [
        each for step in active for each in (_transformers(step.steps) if type(step) is Pipeline else [step])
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

    def referee(rows: np.ndarray) -> np.ndarray:
        return knn.predict_proba(named_for(knn, rows))

    return Neighbours(points, knn._y, int(knn.n_neighbors), knn.weights == "distance", identity, referee)


def _calibrated(member: Any, columns: np.ndarray, steps: tuple[Any, ...]) -> Part:
    methods = ("decision_function", "predict_proba")[:: -1 if _CALIBRATES_LOGITS else 1]
    method = next(name for name in methods if hasattr(member.estimator, name))
    (part, *others), classes = _parts(member.estimator, method, columns, steps), len(member.classes)
    game = part.game
    if others or game.link.kind != links.IDENTITY or len(member.estimator.classes_) != classes:
        raise _NoFastPath
    if isinstance(game, Machine):
        if classes > 2 and not game.per_class:
            raise _NoFastPath
        game = replace(game, per_class=True)
    # Of two classes only the second is calibrated. The first's score is this total less the second's.
    of_logits = _CALIBRATES_LOGITS and isinstance(game, Neighbours) and member.method != "isotonic"
    total = 0.0 if isinstance(game, Machine) or of_logits else 1.0
    if member.method == "sigmoid":
        lines = [(each.a_, each.b_) for each in member.calibrators]
        if classes == 2:
            lines.insert(0, (lines[0][0], -lines[0][0] * total - lines[0][1]))
        link = links.link(
            links.SIGMOID_OF_LOGIT if of_logits else links.SIGMOID, classes, np.array(lines)[:, None]
        )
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
        floor = np.finfo(float).eps if of_logits else 1e-12
        link = links.link(kind, classes, (float(member.calibrators[0].beta_), floor))
    else:
        raise _NoFastPath
    return replace(part, game=replace(game, link=link))
