"""Feature selection by SHAP values, as a scikit-learn selector."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mbt.core.errors import InputError, whole
from mbt.explain.shapley import shapley
from mbt.models.classical.training import FOLDS, estimator


def paper_models(folds: int = FOLDS) -> dict[str, Any]:
    """The paper's SVM and kNN, each scaled and giving probabilities."""
    return {
        "svm": CalibratedClassifierCV(estimator("svm"), cv=folds, ensemble=False),
        "knn": estimator("knn"),
    }


class ShapSelector(SelectorMixin, BaseEstimator):
    """Keep the features that every model ranks among its `top` for some class, by mean size of SHAP value.

    estimators: one unfitted classifier or a list; by default the paper's SVM and kNN.
    rows, background: how many training rows are explained, and against how many.
    coalitions: as for `mbt.shapley`.

    If the models have no feature in common, those of any model are kept. After `fit`, `importances_` holds
    one (features, classes) array per model and `chosen_` is (models, features) bool. Inside a `Pipeline`
    the selection is made anew in each fold, and so never sees the rows it is scored on.
    """

    def __init__(
        self,
        estimators: Any = None,
        *,
        top: int = 4,
        rows: int = 500,
        background: int = 100,
        coalitions: int | None = None,
        seed: int = 0,
    ) -> None:
        self.estimators = estimators
        self.top = top
        self.rows = rows
        self.background = background
        self.coalitions = coalitions
        self.seed = seed

    def fit(self, X: Any, y: Any) -> Self:
        """Choose from the features `X` (rows, features) with the classes `y` (rows,). Returns itself."""
        top, rng = whole("top", self.top), np.random.default_rng(whole("seed", self.seed, 0))
        try:
            X, y = validate_data(self, X, y, dtype=np.float64)
            check_classification_targets(y)
        except ValueError as error:
            raise InputError(str(error)) from error
        rows, background = (
            X[_stratified(y, whole(name, getattr(self, name)), rng)] for name in ("rows", "background")
        )
        self.estimators_ = [clone(each).fit(X, y) for each in self._models(y)]
        self.importances_ = []
        self.chosen_ = np.zeros((len(self.estimators_), X.shape[1]), bool)
        for fitted, chosen in zip(self.estimators_, self.chosen_, strict=True):
            output = "probability" if hasattr(fitted, "predict_proba") else "margin"
            explanation = shapley(
                fitted, rows, background, output=output, seed=self.seed, coalitions=self.coalitions
            )
            self.importances_.append(explanation.importance().reshape(X.shape[1], -1))
            chosen[np.argsort(-self.importances_[-1], axis=0, kind="stable")[:top]] = True
        shared = self.chosen_.all(axis=0)
        self.support_ = shared if shared.any() else self.chosen_.any(axis=0)
        return self

    def _models(self, y: np.ndarray) -> list[Any]:
        if isinstance(self.estimators, list | tuple):
            if not self.estimators:
                raise InputError(
                    "estimators is empty: give at least one classifier, or None for the paper's."
                )
            return list(self.estimators)
        if self.estimators is not None:
            return [self.estimators]
        counts = np.unique(y, return_counts=True)[1]
        if len(counts) < 2 or counts.min() < 2:
            raise InputError("Selection needs more than one class, and more than one sample of each.")
        return list(paper_models(min(FOLDS, counts.min())).values())

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.asarray(self.support_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _stratified(y: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random rows, with each class in its proportion."""
    order = rng.permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    return order[np.linspace(0, len(y) - 1, min(count, len(y))).round().astype(int)]
