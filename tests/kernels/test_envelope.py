import numpy as np
import pytest

from mbt.models.builtin.known import sought
from mbt_kernels.envelope import bank, by_angle, combs, cpu, order_map, reference, speed
from mbt_kernels.survey import Sought
from mbt_kernels.survey import cpu as survey

FS = 12_000


def modulated(length, rate_hz, depth=0.5, amplitude=2.0, seed=0, clock=None):
    """A carrier at the centre of band 5 whose envelope is `amplitude` times 1 + depth * cos."""
    time = np.arange(length) / FS
    envelope = 1 + depth * np.cos(2 * np.pi * rate_hz * (time if clock is None else clock))
    noise = 0.05 * np.random.default_rng(seed).standard_normal(length)
    return amplitude * envelope * np.sin(2 * np.pi * bank.centres(FS)[5] * time) + noise


def impacts(length, rate_hz, seed=0, shaft_hz=None):
    rng, train = np.random.default_rng(seed), np.zeros(length)
    counts = np.arange(1, int(length / FS * rate_hz) - 1)
    train[((counts + 0.01 * rng.standard_normal(len(counts))) / rate_hz * FS).astype(int)] = 8
    after, time = np.arange(60) / FS, np.arange(length) / FS
    ringing = np.convolve(train, np.exp(-900 * after) * np.sin(2 * np.pi * 3000 * after))[:length]
    return ringing + rng.standard_normal(length) + (np.sin(2 * np.pi * shaft_hz * time) if shaft_hz else 0)


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("is_by_angle", [False, True])
@pytest.mark.parametrize(("length", "top_hz"), [(257, 3000), (5_003, 800), (20_480, 6000), (37_001, 500)])
def test_a_batch_matches_the_reference(length, top_hz, is_by_angle):
    samples = np.stack([impacts(length, 400 - 90 * seed, seed) * 10.0**seed + seed for seed in range(3)])
    grid = bank.Grid.of(length, FS, 30, top_hz)
    angle = np.cumsum(np.linspace(0.9, 1.1, length)) if is_by_angle else None
    found, expected = cpu.spectra(samples, grid, angle), reference.spectra(samples, grid, angle)
    # A magnitude is not band-limited, so at a band's own width a little of it folds back.
    bounds = {"lines": 0.02, "snr": 0.15, "floors": 0.05, "means": 2e-3}
    for name, ours, theirs in zip(found._fields, found, expected, strict=True):
        assert ours.shape == theirs.shape
        assert error(ours, theirs) < bounds.get(name, 1e-4), name
    if not is_by_angle:
        assert error(found.lines[:, bank.WIDE], expected.lines[:, bank.WIDE]) < 1e-5


@pytest.mark.parametrize("slowest", [0.0, 0.1, 0.7])
@pytest.mark.parametrize("threads", ["1", "3"])
def test_low_lines_are_resampled_closely_even_where_the_shaft_stands(slowest, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    samples, grid = modulated(40_000, 20)[None], bank.Grid.of(40_000, FS, 30, 1500)
    angle = np.cumsum(np.maximum(1 + 2 * np.sin(np.linspace(-1, 9, 77)), slowest))
    found, expected = (each.spectra(samples, grid, angle).lines for each in (cpu, reference))
    assert error(found[0, bank.PLAIN][5, :, :200], expected[0, bank.PLAIN][5, :, :200]) < 2e-3


@pytest.mark.parametrize(("rows", "bins", "least"), [(1, 16, 96), (2, 304, 1216), (3, 2000, 4100)])
def test_series_are_the_inverse_transforms_of_their_lines(rows, bins, least):
    lines = np.random.default_rng(bins).standard_normal((rows, 2, bins), np.float32)
    lines[:, 1, 0] = 0
    series = by_angle.series_of(lines, least)
    expected = np.fft.irfft(lines[:, 0] + 1j * lines[:, 1], series.shape[1], norm="ortho")
    assert series.shape[1] >= least and error(series, expected) < 1e-5


def test_steady_spectra_are_resampled_as_if_made_by_angle_and_stay_as_they_were():
    samples, grid = impacts(20_000, 100, 0)[None], bank.Grid.of(20_000, FS, 30, 800)
    angle = np.cumsum(np.linspace(0.8, 1.2, 50))
    expected = [part.copy() for part in cpu.spectra(samples, grid, angle)]
    steady = cpu.spectra(samples, grid)
    before = [part.copy() for part in steady]
    found = cpu.resampled(steady, grid, 20_000, angle)
    for ours, theirs in zip((*found, *steady), expected + before, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_rows_depend_on_neither_their_batch_nor_the_threads(threads, monkeypatch):
    samples, grid = (
        np.stack([impacts(40_000, 100, seed) for seed in range(3)]),
        bank.Grid.of(40_000, FS, 30, 800),
    )
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    alone = cpu.spectra(samples[2:], grid).snr.copy()
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    np.testing.assert_array_equal(cpu.spectra(samples, grid).snr[2:], alone)


def test_noise_stands_at_one_over_its_floor_and_at_the_gaussian_level():
    grid = bank.Grid.of(120_000, FS, 30, 120)
    spectra = cpu.spectra(np.random.default_rng(0).standard_normal((1, 120_000)), grid)
    assert spectra.snr[0, :, 5:].mean(axis=1) == pytest.approx(1, abs=0.08)
    ratios = spectra.floors[0, :, 1:3].mean(axis=1)[: bank.ENVELOPES] / bank.limits(grid.size, FS).gaussian
    assert ratios == pytest.approx(1, abs=0.3)


def searched(samples, orders, shaft_hz=30.0, angle=None):
    grid = bank.Grid.of(len(samples), FS, shaft_hz, 800)
    spectra, bins = cpu.spectra(samples[None], grid, angle), grid.size / FS
    stated = shaft_hz * bins
    shaft = speed.Shaft(0.95 * stated, 1.05 * stated, stated, stated, bins, 3, 1.0, 0.0)
    ranges = np.array([[(order, order)] for order in orders] + [[(1.5, 11.0)]])
    sources, kinds = sought((), (), FS, grid.size, grid.block).sources, np.zeros((len(ranges), 4), np.float32)
    sidebands = np.full((len(ranges), 2), (0.4, 1.0))
    found = survey.of_spectra(
        spectra, Sought(grid, len(samples), shaft, sources, 0.05, ranges, sidebands, kinds), None
    )
    return spectra, found, order_map.Maps(found.images, found.measures, found.amplitudes), bins


@pytest.mark.parametrize("seed", range(5))
def test_the_shaft_and_the_comb_are_found_between_bins(seed):
    rng = np.random.default_rng(seed)
    shaft_hz, order = 28.3 * rng.uniform(0.97, 1.03), rng.uniform(3.3, 3.7)
    _, found, maps, bins = searched(impacts(24_000, order * shaft_hz, seed, shaft_hz), [order, 5.4], 28.3)
    assert found.shafts[0, 0] / bins == pytest.approx(shaft_hz, rel=2e-3)
    assert found.combs[0, [0, 2], 0] / bins == pytest.approx(order * shaft_hz, rel=2e-3)
    present, absent, _ = (order_map.Measures(*row) for row in maps.measures[0])
    assert present.score > 10 and present.depth > 5 * absent.depth


@pytest.mark.parametrize("length", [12_000, 17_777, 90_000])
@pytest.mark.parametrize("swing", [0, 0.2])
def test_amplitudes_are_in_the_signals_unit_at_any_length_and_speed(length, swing):
    clock = np.cumsum(np.linspace(1 - swing, 1 + swing, length)) / FS
    samples = modulated(length, 67.3, clock=clock)
    _, _, maps, _ = searched(samples, [67.3 / 30], angle=clock if swing else None)
    assert maps.amplitudes[0, 0, 0, 5] == pytest.approx(2.0 * 0.5, rel=0.03)


def test_a_line_on_the_shafts_harmonic_is_erased_and_reported():
    _, found, maps, bins = searched(impacts(48_000, 3 * 28.3, shaft_hz=28.3), [3.05], 28.3)
    comb = order_map.Measures(*maps.measures[0, 0])
    assert comb.masked_depth > 0.5 and comb.score < 4
    assert found.combs[0, 0, combs.MASKED] / bins == pytest.approx(3 * 28.3, rel=2e-3)
