"""`mbt.features` as a step of a scikit-learn pipeline."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import validate_data

from mbt.analysis.features import NAMES, features
from mbt.core.errors import InputError, positive


class FeatureTransformer(TransformerMixin, BaseEstimator):
    """Segments of shape (n, time), sampled at `fs` Hz, to their 23 features.

    It learns only the segment length: several features depend on it, so another length is refused.
    """

    def __init__(self, fs: float | None = None, *, centre: bool = False) -> None:
        self.fs = fs
        self.centre = centre

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the length of the segments `X` (n, time). Returns itself."""
        positive("fs", self.fs)
        self._checked(X, reset=True)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Segments (n, time) to features (n, 23) in float64, as `mbt.features` gives them."""
        return features(self._checked(X, reset=False), fs=self.fs, centre=self.centre)

    def _checked(self, X: Any, *, reset: bool) -> np.ndarray:
        try:
            return validate_data(self, X, reset=reset, ensure_all_finite=False)  # The kernel sees a NaN.
        except ValueError as error:
            raise InputError(f"FeatureTransformer takes segments of shape (n, time). {error}") from error

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the 23 columns."""
        return np.array(NAMES, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
