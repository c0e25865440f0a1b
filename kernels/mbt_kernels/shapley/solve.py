"""Kernel SHAP: from a way to evaluate coalitions to Shapley values, in bounded memory."""

from collections.abc import Callable

import numpy as np

from mbt_kernels.shapley.coalitions import design

Worth = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # see `reference.worth`

_ROWS = 512
_CELLS = 1 << 22  # worths held at once


def default_budget(features: int) -> int:
    return 2 * features + 2048  # as in the shap package


def _moving(rows: np.ndarray, background: np.ndarray, players: np.ndarray) -> np.ndarray:
    """(rows, features): where a player differs from some of its background."""
    return players & ((rows != background.min(axis=0)) | (rows != background.max(axis=0)))


def enumerates(rows: np.ndarray, background: np.ndarray, players: np.ndarray, budget: int) -> bool:
    """Whether `sampled` will evaluate every coalition, which makes its values exact."""
    return budget >= 2 ** int(_moving(rows, background, players).any(axis=0).sum()) - 2


def sampled(
    worth: Worth,
    rows: np.ndarray,
    background: np.ndarray,
    gains: np.ndarray,
    players: np.ndarray,
    budget: int,
    seed: int,
) -> tuple[np.ndarray, bool]:
    """Values of shape (rows, features, outputs) that sum to `gains`, and whether they are exact.

    gains: (rows, outputs), each prediction less the base value.
    players: (features,) bool, the features that can matter. The others get 0.
    """
    moves = _moving(rows, background, players)
    playing = np.flatnonzero(moves.any(axis=0))
    values = np.zeros((*rows.shape, gains.shape[1]))
    complete = True
    if len(playing) > 1:
        plan = design(len(playing), budget, seed)
        coalitions = np.zeros((len(plan.coalitions), rows.shape[1]), bool)
        coalitions[:, playing], complete = plan.coalitions, plan.complete
        for first in range(0, len(rows), _ROWS):
            part = slice(first, first + _ROWS)
            solved = plan.of_gain[:, None, None] * gains[part]
            step = max(1, _CELLS // (2 * gains[part].size))
            for start in range(0, len(coalitions), step):
                both = worth(rows[part], background, coalitions[start : start + step])
                # Not BLAS: its threads would go on spinning into the next call of `worth`.
                solved += np.einsum(
                    "jp,pro->jro", plan.solver[:, start : start + step], both[:, 0] - both[:, 1]
                )
            values[part, playing] = solved.transpose(1, 0, 2)
    # A feature that equals its whole background does nothing, and the others share its sampling noise.
    values *= moves[:, :, None]
    share = moves / np.maximum(moves.sum(axis=1, keepdims=True), 1)
    return values + share[:, :, None] * (gains - values.sum(axis=1))[:, None], complete
