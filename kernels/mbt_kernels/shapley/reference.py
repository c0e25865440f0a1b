"""Shapley values by their definition, in float64. `worth` is also the path for models of any kind."""

import math
from collections.abc import Callable

import numpy as np

Predict = Callable[[np.ndarray], np.ndarray]  # (rows, features) to (rows, outputs)

_CELLS = 1 << 20  # of masked rows at a time


def worth(predict: Predict, rows: np.ndarray, background: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
    """The mean output with `rows` inside each coalition and the background outside it.

    `coalitions` is (pairs, features) bool. The result is (pairs, 2, rows, outputs): each coalition, then
    its complement.
    """
    features = rows.shape[1]
    masks = np.stack([coalitions, ~coalitions], axis=1).reshape(-1, features)
    tile = min(len(background), max(1, _CELLS // features))
    step, cases = max(1, _CELLS // (tile * features)), len(masks) * len(rows)
    sums = []
    for first in range(0, cases, step):
        mask, row = np.divmod(np.arange(first, min(first + step, cases)), len(rows))
        inside, explained, worths = masks[mask, None], rows[row, None], np.zeros(())
        for start in range(0, len(background), tile):
            masked = np.where(inside, explained, background[start : start + tile])
            worths = worths + predict(masked.reshape(-1, features)).reshape(*masked.shape[:2], -1).sum(axis=1)
        sums.append(worths)
    return np.concatenate(sums).reshape(len(coalitions), 2, len(rows), -1) / len(background)


def shapley(predict: Predict, rows: np.ndarray, background: np.ndarray) -> np.ndarray:
    """(rows, features, outputs), from all 2 ** features coalitions."""
    n = rows.shape[1]
    half = (np.arange(1 << (n - 1))[:, None] >> np.arange(n) & 1).astype(bool)
    masks = np.stack([half, ~half], axis=1)
    by_size = np.array([1 / (n * math.comb(n - 1, size)) for size in range(n)])
    size = masks.sum(axis=-1, keepdims=True)
    # A coalition counts for each of its members, and against each feature that could still join it.
    weights = np.where(masks, by_size[size - 1], -by_size[size % n])
    return np.einsum("psj,psro->rjo", weights, worth(predict, rows, background, half))


def squared_distances(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(rows, points)"""
    return np.maximum((rows**2).sum(axis=1)[:, None] + (points**2).sum(axis=1) - 2 * rows @ points.T, 0)


def class_scores(margins: np.ndarray, classes: int) -> np.ndarray:
    """(rows, pairs) to (rows, classes): each class's votes, with ties broken by its margins."""
    if classes == 2:
        return np.hstack([-margins, margins])
    first, second = (np.eye(classes)[each] for each in np.triu_indices(classes, 1))
    lead = margins @ (first - second)
    return (margins >= 0) @ first + (margins < 0) @ second + lead / (3 * (np.abs(lead) + 1))
