import numpy as np
import pytest

from mbt_kernels.envelope import bank, cpu, noise_floor


def shape(rng, gains):
    """Of noise whose spectrum has those gains at each frequency."""
    fs, length = rng.choice([12_000.0, 25_600.0, 51_200.0]), rng.integers(40_000, 90_000)
    hertz = np.fft.rfftfreq(length, 1 / fs)
    samples = np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) * gains(hertz), length)
    grid = bank.Grid.of(length, fs, rng.uniform(15, 50), 800)
    return fs, *noise_floor.find(cpu.spectra(samples[None], grid), grid)[0].tolist()


@pytest.mark.parametrize("seed", range(8))
def test_a_filter_shows_as_the_bandwidth(seed):
    rng = np.random.default_rng(seed)
    cut_off = rng.uniform(700, 1_800)
    _, bandwidth, *_ = shape(rng, lambda hertz: np.where(hertz < cut_off, 30, 1))
    assert cut_off < bandwidth < 1.45 * cut_off


@pytest.mark.parametrize("seed", range(8))
def test_a_resonance_shows_as_relief_and_flat_noise_has_none(seed):
    rng = np.random.default_rng(seed)
    fs, bandwidth, relief, _ = shape(rng, lambda hertz: np.where(abs(hertz - 3_000) < 800, 10, 1))
    assert (bandwidth, relief) == (fs / 2, pytest.approx(20, abs=3))
    fs, bandwidth, relief, share = shape(rng, np.ones_like)
    assert bandwidth == fs / 2 and relief < 3.5 and share < 1
