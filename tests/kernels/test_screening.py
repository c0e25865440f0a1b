import numpy as np
import pytest

from mbt_kernels import screening


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_counts_equal_numpy_at_every_length(dtype):
    rng = np.random.default_rng(0)
    for length in [*range(screening.SHORTEST, 90), 1001]:
        rows = rng.integers(-2, 3, (3, length)).astype(dtype)
        top, bottom, blocks = rows.max(1), rows.min(1), rows[:, : length // 4 * 4].reshape(3, -1, 4)
        on_rails = ((top == rows.T) | (bottom == rows.T)).sum(0)
        still = (blocks[..., 0] == blocks[..., 3]).sum(1)
        np.testing.assert_array_equal(screening.screen(rows).T, [top, bottom, on_rails, still])
