"""Evidence of the `svm` and `knn` models."""

from dataclasses import dataclass, field

import numpy as np

from mbt.core.evidence import Evidence


@dataclass(frozen=True, kw_only=True, eq=False)
class FeatureEvidence(Evidence):
    """How far each feature moved each class's probability from its average: the SHAP values.

    Of a recording with several segments, `values` and `contributions` are means over the segments.
    `base_values + contributions.sum(axis=0)` equals the probabilities of the diagnosis.
    """

    target: str  # the most probable class
    labels: tuple[str, ...]  # the model's classes
    names: tuple[str, ...]  # one per feature that the model reads, such as "p6 skewness"
    values: np.ndarray = field(repr=False)  # (features,) as measured
    typical: np.ndarray = field(repr=False)  # (features,) the median of the training segments
    contributions: np.ndarray = field(repr=False)  # (features, labels), in probability
    base_values: np.ndarray = field(repr=False)  # (labels,) mean probabilities of the training segments

    def ranked(self, label: str | None = None) -> list[tuple[str, float, float]]:
        """(name, value, contribution) of every feature for one class, the largest in size first."""
        pushes = self.contributions[:, self.labels.index(label or self.target)]
        order = np.argsort(-np.abs(pushes), kind="stable")
        return [(self.names[i], float(self.values[i]), float(pushes[i])) for i in order]
