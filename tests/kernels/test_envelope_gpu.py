import numpy as np
import pytest

from mbt_kernels.envelope import bank, gpu, reference

CASES = [(12_000, 12_000, 1000), (8_000, 4_099, 500), (100_000, 30_000, 1500), (12_000, 600, 3000)]


@pytest.fixture(params=["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def xp(request):
    return __import__(request.param)


@pytest.mark.parametrize("by_angle", [False, True])
@pytest.mark.parametrize(("fs", "length", "top_hz"), CASES)
def test_a_batch_equals_the_reference_at_any_gain_and_offset(xp, fs, length, top_hz, by_angle, monkeypatch):
    modulated = np.random.default_rng(length).standard_normal((3, length)) * (
        2 + np.sin(np.arange(length) / 25)
    )
    samples, grid = (modulated + 1e4) * [[1], [1e-30], [1e60]], bank.Grid.of(length, fs, 30, top_hz)
    angle = np.cumsum(np.linspace(1, 1.1, length)) if by_angle else None
    monkeypatch.setattr(gpu, "_CHUNK", 2 * grid.size)
    found, wanted = (
        gpu.spectra(xp.asarray(samples), grid, angle).on_host(),
        reference.spectra(samples, grid, angle),
    )
    assert all(each.dtype == np.float32 and each.flags.c_contiguous for each in found[:-1])
    np.testing.assert_allclose(found.scales, wanted.scales, rtol=1e-5)
    for one, other in zip(found[:-1], wanted[:-1], strict=True):
        # Unlike its square, a magnitude is wider than its band, so a little of it folds at the reduced rate.
        assert one.shape == other.shape and np.linalg.norm(one - other) < 0.02 * np.linalg.norm(other)
    squared = found.snr[:, bank.WIDE], wanted.snr[:, bank.WIDE]
    np.testing.assert_allclose(*map(np.sqrt, squared), atol=0.05 if by_angle else 1e-3)


@pytest.mark.parametrize("fs", [1_000, 12_000, 51_200, 250_000])
def test_the_bands_share_at_most_three_sizes(fs):
    grid = bank.Grid.of(fs, fs, 10, fs / 50)
    assert len(gpu._plan(np, None, grid.size, fs, grid.bins).groups) <= 3
