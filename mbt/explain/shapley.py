"""Interventional SHAP values of any model, with fast paths for RBF support vector machines and kNN."""

import functools
import math
import time
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import ThreadpoolController

from mbt.core import extras
from mbt.core.arrays import real_array
from mbt.core.errors import InputError, whole
from mbt.explain.shapley_paths import Part, behind_features, named_for, parts_of, unwrapped
from mbt_kernels.arrays import to_host
from mbt_kernels.shapley import reference, solve
from mbt_kernels.shapley.neighbours import Neighbours
from mbt_kernels.shapley.rbf import Machine

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_FEATURES = 2000
MAX_MASK_CELLS = 1 << 26  # coalitions times features
_PATIENCE = 0.2  # seconds. A prediction that takes less is given twice the rows the next time.
_PREDICTED_ALONE = 512  # rows that one thread predicts


@dataclass(frozen=True, kw_only=True, eq=False)
class ShapleyValues:
    """`values.sum(axis=1) + base_values` equals `predictions`. One output has no outputs axis."""

    values: np.ndarray = field(repr=False)  # (rows, features, outputs)
    base_values: np.ndarray = field(repr=False)  # (rows, outputs): the mean prediction of the background
    predictions: np.ndarray = field(repr=False)  # (rows, outputs)
    data: np.ndarray = field(repr=False)  # (rows, features): what was explained
    feature_names: tuple[str, ...]  # one for each feature
    output_names: tuple[str, ...]  # one for each output, such as the classes
    path: str  # "rbf-exact", "rbf", "knn" or "general"
    exact: bool  # False where coalitions were sampled

    def importance(self) -> np.ndarray:
        """The mean size of each feature's value: (features, outputs)."""
        return np.abs(self.values).mean(axis=0)

    def plot_row(self, row: int = 0, output: Any = None, *, top: int = 10) -> "Figure":
        """One prediction, from the base value up. `output` is a name or index; by default the largest."""
        from mbt.explain import figures

        values, predictions = np.atleast_3d(self.values)[row], np.atleast_1d(self.predictions[row])
        if isinstance(output, str) and output not in self.output_names:
            raise InputError(f"output must be one of {', '.join(self.output_names)}, not {output!r}.")
        at = self.output_names.index(output) if isinstance(output, str) else output
        at = predictions.argmax() if at is None else at
        name = self.output_names[at]
        return figures.waterfall(
            values[:, at], self.data[row], self.feature_names, predictions[at], name, top
        )

    def plot_beeswarm(self, *, top: int = 10) -> "Figure":
        """Every row's values, one panel per output, coloured by the feature's own value."""
        from mbt.explain import figures

        return figures.beeswarm(
            np.atleast_3d(self.values), self.data, self.feature_names, self.output_names, top
        )

    def plot_importance(self, *, top: int = 10) -> "Figure":
        """`importance`, stacked over the outputs."""
        from mbt.explain import figures

        sizes = self.importance().reshape(len(self.feature_names), -1)
        return figures.importance(sizes, self.feature_names, self.output_names, top)

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for that package's plots."""
        extras.require("shap", "shap", "to_shap")
        import shap

        return shap.Explanation(
            self.values,
            base_values=self.base_values,
            data=self.data,
            feature_names=list(self.feature_names),
            output_names=list(self.output_names) if self.values.ndim == 3 else None,
        )


def shapley(
    estimator: Any,
    X: Any,
    background: Any,
    *,
    output: str = "probability",
    seed: int = 0,
    coalitions: int | None = None,
    feature_names: Any = None,
) -> ShapleyValues:
    """How far each feature of each row of `X` moves the prediction from the mean over `background`.

    estimator: a fitted scikit-learn estimator, or a function of a (rows, features) array. One that begins
        with `FeatureTransformer` takes segments as `X` and `background`, and is explained by its 23 features.
    X, background: arrays or data frames of shape (rows, features). Time grows with the product of their rows.
    output: "probability" explains `predict_proba` and "margin" `decision_function`. A regressor's
        `predict`, or a function, is explained as it is.
    coalitions: how many to evaluate; by default 2 * features + 2048. Exact margins need none.

    Returns a `ShapleyValues`, whose values are (rows, features, outputs) in the unit of the prediction.
    """
    if output not in ("probability", "margin"):
        raise InputError(f"output must be 'probability' or 'margin', not {output!r}.")
    owner, method = _method(estimator, output)
    front, owner = behind_features(owner)
    if front:
        X, background = (front.transform(_as_rows(each)) for each in (X, background))
        feature_names = front.get_feature_names_out() if feature_names is None else feature_names
    header = _header(owner, X, background)
    rows, background = _table(X, "X", header), _table(background, "background", header)
    count = rows.shape[1]
    if background.shape[1] != count:
        raise InputError(f"X has {count} features and background has {background.shape[1]}.")
    if getattr(owner, "n_features_in_", count) != count:
        raise InputError(f"X has {count} features, and the estimator was fitted on {owner.n_features_in_}.")
    names = header if feature_names is None else list(feature_names)
    if names is not None and len(names) != count:
        raise InputError(f"feature_names has {len(names)} names for {count} features.")
    budget, seed = _budget(coalitions, count), whole("seed", seed, 0)

    predict = _paced(_predictor(owner, method, header))
    predictions, of_background = np.split(predict(np.vstack([rows, background])), [len(rows)])
    base = of_background.mean(axis=0)
    gains = (predictions - base).reshape(len(rows), -1)
    parts = (
        parts_of(owner, method, count) if np.isfinite(rows).all() and np.isfinite(background).all() else None
    )
    values, path, exact = _values(parts, predict, rows, background, gains, budget, seed)
    return ShapleyValues(
        values=values if predictions.ndim == 2 else values[:, :, 0],
        base_values=np.broadcast_to(base, predictions.shape).copy(),
        predictions=predictions,
        data=rows,
        feature_names=tuple(map(str, names or [f"feature {j}" for j in range(count)])),
        output_names=_output_names(owner, method, gains.shape[1], path),
        path=path,
        exact=exact,
    )


def _values(
    parts: list[Part] | None,
    predict: reference.Predict,
    rows: np.ndarray,
    background: np.ndarray,
    gains: np.ndarray,
    budget: int,
    seed: int,
) -> tuple[np.ndarray, str, bool]:
    worth: solve.Worth = functools.partial(reference.worth, predict)
    players, path = np.ones(rows.shape[1], bool), "general"
    machines = [part.game for part in parts or () if isinstance(part.game, Machine) and part.game.is_margin]
    if parts and machines:
        values = np.zeros((*rows.shape, gains.shape[1]))
        for part, machine in zip(parts, machines, strict=True):
            values[:, part.columns] += machine.exact(part.prepare(rows), part.prepare(background)) / len(
                parts
            )
        if np.abs(values.sum(axis=1) - gains).max() <= 1e-6 * max(1, np.abs(gains).max()):
            return values, "rbf-exact", True
    elif parts:
        used = np.isin(np.arange(len(players)), np.concatenate([part.columns for part in parts]))
        if not solve.enumerates(rows, background, used, budget):
            parts = list(map(_without_referee, parts))
        if _agree(fast := functools.partial(_mean_worth, parts), worth, rows, background):
            worth, players, path = fast, used, "rbf" if isinstance(parts[0].game, Machine) else "knn"
    values, exact = solve.sampled(worth, rows, background, gains, players, budget, seed)
    return values, path, exact


def _without_referee(part: Part) -> Part:
    """Finding ties slows the search, and a few broken otherwise are lost in the sampling error."""
    return replace(part, game=replace(part.game, referee=None)) if isinstance(part.game, Neighbours) else part


def _mean_worth(
    parts: list[Part], rows: np.ndarray, background: np.ndarray, coalitions: np.ndarray
) -> np.ndarray:
    total = np.zeros(())
    for part in parts:
        masks = np.ascontiguousarray(coalitions[:, part.columns])
        prepared = np.split(part.prepare(np.vstack([rows, background])), [len(rows)])
        total = total + part.game.worth(prepared[0], prepared[1], masks)
    return total / len(parts)


def _agree(fast: solve.Worth, general: solve.Worth, rows: np.ndarray, background: np.ndarray) -> bool:
    """Try the fast path against the estimator itself on up to 512 masked rows.

    They part where many neighbours tie with no referee, since scikit-learn breaks ties by search order, and
    where weights are too large for float32.
    """
    rng = np.random.default_rng(0)
    rows, background = rows[:: -(-len(rows) // 4)], background[:: -(-len(background) // 16)]
    masks = rng.random((4, rows.shape[1])) < 0.5
    expected = general(rows, background, masks)
    quick = fast(rows, background, masks)
    # One masked row that rounds to the other side of a boundary is no reason to give up.
    allowed = (1e-4 + 1.5 / (8 * len(rows) * len(background))) * np.abs(expected).max()
    return quick.shape == expected.shape and bool(np.abs(quick - expected).mean() <= allowed)


def _method(estimator: Any, output: str) -> tuple[Any, str]:
    """The object to ask, and the name of its method."""
    if hasattr(getattr(estimator, "__self__", None), "fit"):  # such as `svm.predict_proba`
        return estimator.__self__, estimator.__name__
    wanted = "predict_proba" if output == "probability" else "decision_function"
    if hasattr(estimator, wanted) or (output == "margin" and _calibrated_members(estimator)):
        return estimator, wanted
    if hasattr(estimator, "decision_function"):
        raise InputError(
            f"This {type(estimator).__name__} gives no probabilities: pass output='margin', "
            "or wrap it in CalibratedClassifierCV."
        )
    if hasattr(estimator, "predict_proba"):
        raise InputError(f"This {type(estimator).__name__} has no margin: pass output='probability'.")
    if hasattr(estimator, "predict"):
        return estimator, "predict"
    if callable(estimator):
        return estimator, "__call__"
    raise InputError(f"estimator must be a fitted estimator or a function, not {type(estimator).__name__}.")


def _calibrated_members(estimator: Any) -> list[Any]:
    """The estimators with a margin inside a calibrated one, each behind the steps that come before it."""
    from sklearn.pipeline import Pipeline

    estimator = unwrapped(estimator)
    if isinstance(estimator, Pipeline):
        return [Pipeline([*estimator.steps[:-1], ("margin", m)]) for m in _calibrated_members(estimator[-1])]
    members = [each.estimator for each in getattr(estimator, "calibrated_classifiers_", ())]
    return [each for each in members if hasattr(each, "decision_function")]


@functools.cache
def _openmp() -> ThreadpoolController:
    """Found after scikit-learn has loaded its own. A limit on it holds for the calling thread alone."""
    return ThreadpoolController().select(user_api="openmp")


def _predictor(owner: Any, method: str, header: list[Any] | None) -> reference.Predict:
    members = [owner] if hasattr(owner, method) else _calibrated_members(owner)

    def ask(member: Any, rows: np.ndarray) -> np.ndarray:
        if method == "__call__":
            given = rows.copy()  # A function may write to its argument.
            if header is not None:
                import pandas as pd

                return _numbers(member(pd.DataFrame(given, columns=header, copy=False)), len(rows))
            return _numbers(member(given), len(rows))
        try:
            # OpenMP's threads would go on spinning on the cores that the kernels need next.
            with _openmp().limit(limits=1 if len(rows) <= _PREDICTED_ALONE else None):
                answer = getattr(member, method)(named_for(member, rows))
        except ValueError as error:  # scikit-learn's word for an unfitted estimator, and for NaN
            raise InputError(f"The estimator cannot predict these rows. {error}") from error
        return _numbers(answer, len(rows))

    return lambda rows: np.mean([ask(member, rows) for member in members], axis=0)


def _numbers(answer: Any, rows: int) -> np.ndarray:
    if getattr(answer, "dtype", None) == np.bool_:
        answer = answer * 1.0
    predictions = to_host(real_array(answer, "The prediction")).astype(np.float64, copy=False)
    if predictions.ndim not in (1, 2) or len(predictions) != rows:
        raise InputError(
            f"The prediction for {rows} rows has shape {predictions.shape}, not (rows,) or (rows, outputs)."
        )
    if not np.isfinite(predictions).all():
        raise InputError("The model predicts NaN or infinity for some mix of X and background.")
    return predictions


def _paced(predict: reference.Predict) -> reference.Predict:
    """`predict` in calls short enough for Ctrl-C to be heard, since compiled code does not listen."""
    step, before = _PREDICTED_ALONE, math.inf

    def in_steps(rows: np.ndarray) -> np.ndarray:
        nonlocal step, before
        pieces = []
        while len(rows):
            began = time.perf_counter()
            pieces.append(predict(rows[:step]))
            rows, taken = rows[step:], time.perf_counter() - began
            # Where twice the rows took little longer, the time is the call's own and more rows are free.
            if len(pieces[-1]) == step:
                step, before = (2 * step, taken) if taken < max(_PATIENCE, 1.2 * before) else (step, 0)
        return np.concatenate(pieces)

    return in_steps


def _as_rows(segments: Any) -> Any:
    return segments if hasattr(segments, "columns") else np.atleast_2d(to_host(real_array(segments)))


def _header(owner: Any, *tables: Any) -> list[Any] | None:
    if hasattr(owner, "feature_names_in_"):
        return list(owner.feature_names_in_)
    return next((list(table.columns) for table in tables if hasattr(table, "columns")), None)


def _table(table: Any, name: str, header: list[Any] | None) -> np.ndarray:
    if hasattr(table, "to_frame") and header is not None and set(table.index) == set(header):
        table = table.to_frame().T  # one row of a data frame
    if hasattr(table, "columns") and header is not None:
        if set(table.columns) != set(header):
            odd = sorted(map(str, set(table.columns) ^ set(header)))
            raise InputError(
                f"The columns of {name} are not those expected; they differ in {', '.join(odd[:5])}."
            )
        try:
            table = np.asarray(table if list(table.columns) == header else table[header], np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must hold numbers alone ({error}).") from error
    if getattr(table, "dtype", None) == np.bool_:
        table = table * 1.0
    numbers = np.array(to_host(real_array(table, name)), np.float64, order="C", ndmin=2)
    if numbers.ndim != 2 or not numbers.size:
        raise InputError(f"{name} must have shape (rows, features) and not be empty; it has {numbers.shape}.")
    if numbers.shape[1] > MAX_FEATURES:
        raise InputError(f"{name} has {numbers.shape[1]} features, and the limit is {MAX_FEATURES}.")
    return numbers


def _budget(coalitions: int | None, features: int) -> int:
    if coalitions is None:
        return solve.default_budget(features)
    budget = min(whole("coalitions", coalitions, min(2 * features, 2**features - 2)), 2**features - 2)
    if budget * features > MAX_MASK_CELLS:
        raise InputError(f"With {features} features, coalitions is limited to {MAX_MASK_CELLS // features}.")
    return budget


def _output_names(owner: Any, method: str, outputs: int, path: str) -> tuple[str, ...]:
    classes = [str(label) for label in getattr(owner, "classes_", ())]
    if method == "decision_function" and classes:
        if outputs == 1:
            return (classes[-1],)
        last = unwrapped(owner)
        last = last[-1] if hasattr(last, "steps") else last
        if path == "rbf-exact" or getattr(last, "decision_function_shape", None) == "ovo":
            return tuple(f"{a} against {b}" for i, a in enumerate(classes) for b in classes[i + 1 :])
    return tuple(classes) if len(classes) == outputs else tuple(f"output {o}" for o in range(outputs))
