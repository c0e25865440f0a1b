import itertools

import numpy as np
import pytest

from mbt.core.errors import InputError
from mbt.io import clock

RATES = (1000, 8000, 10_000, 10_240, 12_000, 16_384, 20_000, 25_600, 44_100, 48_828, 51_200, 65_536)
FORMATS = {
    "exact": lambda t: t,
    "six decimals": lambda t: np.round(t, 6),
    "four decimals": lambda t: np.round(t, 4),
    "whole milliseconds": lambda t: np.floor(t * 1e3 + 1e-9) / 1e3,
    "six digits": lambda t: np.char.mod("%g", t + 9.5).astype(float),
    "float32": lambda t: (t + 30).astype(np.float32),
    "epoch": lambda t: t + 1.7e9,
}


@pytest.mark.parametrize("form", FORMATS)
def test_rounded_times_give_the_true_rate(form):
    for fs, count in itertools.product(RATES, (4096, 30_001)):
        times = FORMATS[form](np.arange(count) / fs)
        assert clock.is_ramp(times)
        assert clock.rate_of(*clock.timeline(times, "t")[:2]) == pytest.approx(fs, rel=2e-4), (fs, count)


@pytest.mark.parametrize("form", FORMATS)
def test_lost_samples_are_found_wherever_the_rounding_can_show_them(form):
    random = np.random.default_rng(1)
    for fs in RATES:
        rounding = {"four decimals": 1e-4, "whole milliseconds": 1e-3, "six digits": 1e-4}.get(form, 0)
        lost = 1 if rounding * fs in (0, 1) else int(np.ceil(2 * rounding * fs)) + 1
        at = random.integers(1, 8000)
        times = FORMATS[form](np.delete(np.arange(8192), range(at, at + lost)) / fs)
        step, tolerance, places, notes = clock.timeline(times, "t")
        assert clock.rate_of(step, tolerance) == pytest.approx(fs, rel=1e-3)
        slack = rounding * fs
        if places is None:
            assert slack > 0.5 and "too coarse to show where" in notes[0]
        else:
            gaps = np.flatnonzero(np.diff(places) > 1)
            assert np.abs(gaps + 1 - at).max() <= slack and abs(places[-1] - 8191) <= np.ceil(slack) + (
                slack > 0
            ), (
                fs,
                at,
            )


@pytest.mark.parametrize("kept", [lambda rows: rows % 50 > 0, lambda rows: rows % 1100 < 1024])
def test_regular_losses_are_placed(kept):
    rows = np.flatnonzero(kept(np.arange(20_000)))
    step, tolerance, places, _ = clock.timeline(np.round(rows / 12_000, 7), "t")
    assert clock.rate_of(step, tolerance) == 12_000
    np.testing.assert_array_equal(places, rows - rows[0])


def test_a_change_of_rate_is_refused():
    rows = np.arange(20_000)
    with pytest.raises(InputError, match="changes its rate"):
        clock.timeline(np.round(np.r_[rows, 20_000 + 1.2 * rows] / 12_000, 7), "t")


def test_a_long_coarse_clock_shows_a_small_loss():
    times = np.round(np.arange(400_000) / 25_600, 4)
    assert clock.rate_of(*clock.timeline(times, "t")[:2]) == 25_600
    short = clock.timeline(np.delete(times, [250_000, 250_001]), "t")
    assert clock.rate_of(*short[:2]) == 25_600 and (short.notes or short.places is not None)


@pytest.mark.parametrize("blank", [False, True])
@pytest.mark.parametrize(("fs", "size"), [(12_000, 500), (25_600, 256), (3200, 32), (1600, 2)])
def test_a_packet_of_samples_may_share_one_time(fs, size, blank):
    rows = np.arange(20 * size + size // 2)
    for rows in (rows, rows[rows // size != 7]):  # noqa: B020
        times = np.round(rows // size * size / fs, 6)
        times[blank & (rows % size > 0)] = np.nan
        step, tolerance, places, _ = clock.timeline(times, "t")
        assert clock.rate_of(step, tolerance) == fs
        np.testing.assert_array_equal(np.arange(len(rows)) if places is None else places, rows)


def test_packets_of_varying_size_give_their_rate():
    sizes = np.random.default_rng(4).integers(28, 37, 400)
    times = np.repeat(np.round(np.cumsum(sizes) / 6400, 6), sizes)
    step, _, places, _ = clock.timeline(times, "t")
    assert 1 / step == pytest.approx(6400, rel=1e-3) and places is None


def test_jitter_is_not_called_a_gap():
    noise = np.random.default_rng(2).uniform(-1, 1, 9000)
    assert clock.rate_of(*clock.timeline((np.arange(9000) + 0.15 * noise) / 5000, "t")[:2]) == pytest.approx(
        5000, rel=1e-4
    )
    with pytest.raises(clock.Jitter):
        clock.timeline((np.arange(9000) + 0.45 * noise) / 5000, "t")


def test_vibration_is_never_a_ramp():
    random = np.random.default_rng(3)
    for count in (16, 100, 2560, 65_536):
        rows = np.arange(count)
        for signal in (
            random.standard_normal(count),
            np.sin(rows * 9 / count),
            np.ones(count),
            1.0 * (rows % 7 == 0),
        ):
            assert not clock.is_ramp(signal)
