"""Classification scores: equations 34-38, one class against the rest and averaged over classes."""

from typing import Any

import numpy as np


def scores(truth: np.ndarray, predicted: np.ndarray, classes: int) -> dict[str, Any]:
    """From class indices. A prediction of -1, for no answer, is wrong and falls in no column."""
    answered = predicted >= 0
    confusion = np.zeros((classes, classes), int)  # rows are the truth
    np.add.at(confusion, (truth[answered], predicted[answered]), 1)
    hits, actual, called = confusion.diagonal(), np.bincount(truth, minlength=classes), confusion.sum(0)

    def mean(part: np.ndarray, of: np.ndarray) -> float:
        return float((part / np.maximum(of, 1))[actual > 0].mean())

    return {
        "accuracy": float(hits.sum() / len(truth)),
        "precision": mean(hits, called),
        "recall": mean(hits, actual),
        "f1": mean(2 * hits, actual + called),
        "false_positive_rate": mean(called - hits, len(truth) - actual),
        "confusion": confusion.tolist(),
    }
