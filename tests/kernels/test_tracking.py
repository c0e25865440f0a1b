import numpy as np
import pytest

from mbt_kernels.envelope import bank
from mbt_kernels.tracking import cpu, reference
from mbt_kernels.tracking import rows as tracked_rows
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


@pytest.mark.parametrize("pace", [0.3, 1.0, 9.0])
@pytest.mark.parametrize("threads", ["1", "3"])
def test_frames_are_read_at_any_pace_by_any_threads(pace, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    rng, axis = np.random.default_rng(0), Axis.of(80, 4.0, 70)
    times = np.cumsum(rng.uniform(0, 32 * pace, 250))
    series = rng.standard_normal((2, int(times[-1]) + 2), np.float32)
    expected = reference.log_spectra(series, times, axis)
    np.testing.assert_allclose(cpu.log_spectra(series, times, axis), expected, atol=2e-3)


@pytest.mark.parametrize(("bins", "first"), [(32, 4), (64, 40), (336, 7), (2000, 148)])
def test_the_rows_to_track_and_their_focus_match_the_reference(bins, first):
    rng = np.random.default_rng(bins)
    lines = rng.standard_normal((bank.ROWS, 2, bins), np.float32)
    snr, gaussian = rng.random((bank.ROWS, bins), np.float32), rng.uniform(1, 1.2, bank.ENVELOPES)
    found, expected = (each.liveliest(lines, snr, gaussian, first) for each in (tracked_rows, reference))
    np.testing.assert_allclose(found, expected, atol=1e-5)
    focus = reference.focus(lines, gaussian, first)
    assert tracked_rows.focus(lines, gaussian, first) == pytest.approx(focus, rel=1e-5)
