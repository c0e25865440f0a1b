import numpy as np
import pytest
from scipy.ndimage import maximum_filter1d

from mbt.analysis import envelopes


@pytest.mark.parametrize("reach", [0, 1, 2, 7, 16, 300])
def test_the_highest_nearby_value_is_that_of_a_maximum_filter(reach):
    values = np.random.default_rng(reach).standard_normal(101, np.float32)
    expected = maximum_filter1d(values, 2 * reach + 1)
    np.testing.assert_array_equal(envelopes._highest_within(values, reach), expected)
