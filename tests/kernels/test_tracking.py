import numpy as np
import pytest

from mbt_kernels.tracking import cpu, reference
from mbt_kernels.tracking.axis import Axis


@pytest.mark.parametrize(
    ("rows", "width", "top", "strides"), [(1, 64, 17, 16), (3, 112, 101, 59), (2, 448, 448, 301)]
)
def test_each_step_matches_the_reference(rows, width, top, strides):
    rng, points = np.random.default_rng(width), 31 * strides
    chirp = np.cos(np.cumsum(np.linspace(0.15, 0.17, points)))
    series = (chirp + rng.standard_normal((rows, points))).astype(np.float32)
    times, axis = np.linspace(0, 1, strides + 1) ** 1.05 * (points - 2), Axis.of(width, 4.0, top)
    spectra = cpu.log_spectra(series, times, axis)
    np.testing.assert_allclose(spectra, reference.log_spectra(series, times, axis), atol=2e-3)

    shifts = rng.uniform(-3, 3, len(spectra)) + np.linspace(-40, 40, len(spectra))
    for reach in 1, 5, 18:
        found, expected = (each.neighbour_lags(spectra, reach) for each in (cpu, reference))
        np.testing.assert_allclose(found, expected, atol=0.01)
        found, expected = (each.common_lags(spectra, shifts, reach) for each in (cpu, reference))
        np.testing.assert_allclose(found, expected, atol=0.01)
