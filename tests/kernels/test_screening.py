import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from mbt_kernels import screening


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "i4"])
def test_the_counts_equal_numpy_at_every_length(dtype):
    rng = np.random.default_rng(0)
    for length in [*range(screening.SHORTEST, 90), 1001]:
        held = rng.integers(-2, 3, 3 * length).repeat(rng.integers(1, 12, 3 * length))
        rows = held[: 3 * length].reshape(3, length).astype(dtype)
        top, bottom = rows.max(1), rows.min(1)
        on_rails = ((top == rows.T) | (bottom == rows.T)).sum(0)
        still = (np.ptp(sliding_window_view(rows, screening.RUN, axis=1), axis=2) == 0).sum(1)
        np.testing.assert_array_equal(screening.screen(rows).T, [top, bottom, on_rails, still])
