"""Which coalitions to evaluate, and the one linear map from their worth to Shapley values."""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy.linalg

from mbt_kernels._cpu.jit import kernel

_REFINED_PAIRS = 2200  # Refining costs the cube of the pairs.
# The prior of `_refined`: mostly interactions of a few features, and a little of many.
_ORDERS, _MIX = np.array([2.0, 8.0]), np.array([1.0, 0.1])


class Design(NamedTuple):
    """values = solver @ (worth - worth of the complement) + of_gain * (prediction - base value)"""

    coalitions: np.ndarray  # (pairs, features) bool: the smaller of each complementary pair
    solver: np.ndarray  # (features, pairs)
    of_gain: np.ndarray  # (features,)
    complete: bool  # whether every coalition is there, which makes the values exact


@functools.lru_cache(maxsize=8)
def design(features: int, budget: int, seed: int) -> Design:
    """At most `budget` coalitions, but no fewer than the 2 * features of sizes 1 and features - 1."""
    sizes = np.arange(1, features // 2 + 1)
    halved = np.where(2 * sizes == features, 2, 1)  # The middle size holds its own complements.
    mass = 1 / (sizes * (features - sizes) * halved)  # of the Shapley kernel
    available = np.array(
        [min(math.comb(features, s) // h, 1 << 60) for s, h in zip(sizes, halved.tolist(), strict=True)]
    )
    counts = _allot(budget // 2, mass, available)
    rng = np.random.default_rng(seed)
    coalitions = np.zeros((counts.sum(), features), bool)
    for size, stop, count, there_are in zip(sizes, counts.cumsum(), counts, available, strict=True):
        if there_are <= 4 * count:
            every = np.zeros((there_are, features), bool)
            _enumerate(size, every)
            coalitions[stop - count : stop] = rng.permutation(every)[:count]
        elif count:
            coalitions[stop - count : stop] = _distinct(int(size), count, features, rng)
    shuffle = rng.permutation(len(coalitions))  # Threads take runs of coalitions, whose cost goes by size.
    coalitions, weights = coalitions[shuffle], np.repeat(mass / np.maximum(counts, 1), counts)[shuffle]

    # Weighted least squares on differences, with the values held to sum to the gain.
    signs = np.where(coalitions, 1.0, -1.0)
    centred = signs - signs.mean(axis=1, keepdims=True)
    weighted = centred.T * (weights / weights.sum())
    solver = scipy.linalg.solve(weighted @ centred + 1 / features, weighted, assume_a="pos")
    both = np.column_stack([solver, 1 / features - solver @ signs.mean(axis=1)])
    complete = bool((counts == available).all())
    if not complete and len(signs) <= _REFINED_PAIRS:
        both = _refined(both, np.vstack([signs, np.ones(features)]))
    return Design(coalitions, both[:, :-1], both[:, -1], complete)


def _allot(pairs: int, mass: np.ndarray, available: np.ndarray) -> np.ndarray:
    """Pairs per size, in proportion to its mass. A size that would get all it has is enumerated."""
    counts = np.zeros_like(available)
    for size in range(len(mass)):
        share = round(max(0, pairs - counts.sum()) * mass[size] / mass[size:].sum())
        whole = size == 0 or pairs >= available.sum(dtype=float)
        counts[size] = available[size] if whole else min(share, available[size])
    return counts


@kernel
def _enumerate(size: int, out: np.ndarray) -> None:
    """The first `len(out)` coalitions of one size. Of the middle size, the first half holds feature 0."""
    features, members = out.shape[1], np.arange(size)
    for row in range(len(out)):
        for member in members:
            out[row, member] = True
        moved = size - 1
        while moved > 0 and members[moved] == features - size + moved:
            moved -= 1
        members[moved] += 1
        for later in range(moved + 1, size):
            members[later] = members[later - 1] + 1


def _distinct(size: int, count: int, features: int, rng: np.random.Generator) -> np.ndarray:
    distinct = np.zeros((0, features), bool)
    while len(distinct) < count:
        drawn = np.zeros((count - len(distinct), features), bool)
        _draw(rng.random((len(drawn), size)), drawn)
        if 2 * size == features:
            drawn ^= ~drawn[:, :1]
        distinct = np.unique(np.vstack([distinct, drawn]), axis=0)
    return distinct


@kernel
def _draw(uniform: np.ndarray, out: np.ndarray) -> None:
    """One coalition per row of `uniform`, by Floyd's algorithm."""
    size, features = uniform.shape[1], out.shape[1]
    for row in range(len(out)):
        for member in range(size):
            limit = features - size + member
            pick = int(uniform[row, member] * (limit + 1))
            out[row, limit if out[row, pick] else pick] = True


def _refined(solver: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Add the Shapley values of what the linear fit leaves over, interpolated between the coalitions.

    The differences are a sum of products of an odd number of signs, and a product of m signs gives 1 / m
    to each of its features. Taking the products' coefficients as random, with variance decay ** m, the
    best linear estimate is a kriging whose covariances have closed forms. The last row of `signs` is the
    full coalition: it is interpolated too, so the values still sum to the gain.
    """
    features = signs.shape[1]
    decays = np.minimum(_ORDERS / features, 0.9)
    agree = np.arange(features + 1)[:, None]
    mix = _MIX / (1 + decays) ** features
    even_and_odd = (1 + decays) ** agree * (1 - decays) ** (features - agree) @ mix
    covariance = (even_and_odd - even_and_odd[::-1])[((signs @ signs.T + features) / 2).astype(np.intp)]

    nodes, node_weights = np.polynomial.legendre.leggauss(min(features // 2 + 1, 32))
    t, rest = decays[:, None] * (nodes + 1) / 2, agree[:-1, None]
    integral = (1 + t) ** rest * (1 - t) ** (features - 1 - rest) @ node_weights / 2 @ (mix * decays)
    present = signs > 0
    with_values = signs * (integral + integral[::-1])[present.sum(axis=1, keepdims=True) - present]

    covariance[np.diag_indices(len(signs))] *= 1 + 1e-9
    kriging = scipy.linalg.cho_solve(scipy.linalg.cho_factor(covariance, overwrite_a=True), with_values).T
    kriging -= kriging.mean(axis=0) - np.eye(1, len(signs), len(signs) - 1) / features  # Undo the rounding.
    return kriging + (np.eye(features) - kriging @ signs) @ solver
