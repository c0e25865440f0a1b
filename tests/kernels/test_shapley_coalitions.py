import math

import numpy as np
import pytest

from mbt_kernels.shapley.coalitions import design


@pytest.mark.parametrize(
    ("features", "budget"), [(2, 2), (5, 10), (6, 40), (12, 2072), (23, 2094), (80, 400)]
)
def test_a_design_is_distinct_within_budget_and_exact_for_additive_games(features, budget):
    plan = design(features, budget, 0)
    both = np.vstack([plan.coalitions, ~plan.coalitions])
    assert len(np.unique(both, axis=0)) == len(both) == budget
    assert (both.sum(axis=1) == 1).sum() == features
    pay = np.random.default_rng(0).standard_normal(features)
    differences = np.where(plan.coalitions, 1, -1) @ pay
    np.testing.assert_allclose(plan.solver @ differences + plan.of_gain * pay.sum(), pay, atol=1e-9)


@pytest.mark.parametrize("features", range(2, 12))
def test_up_to_eleven_features_are_enumerated(features):
    plan = design(features, 2 * features + 2048, 0)
    assert plan.complete
    for size in range(1, (features + 1) // 2):
        assert (plan.coalitions.sum(axis=1) == size).sum() == math.comb(features, size)


def test_the_seed_alone_decides_the_draw():
    first, again, other = (design.__wrapped__(23, 300, seed).coalitions for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
