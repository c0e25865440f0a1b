import itertools

import numpy as np
import pytest

from mbt.analysis import speed

TURNS = np.cumsum(np.linspace(15, 30, 40_000)) / 10_000  # a 2:1 run-up at 10 kHz


def miss(tacho, pulses=1):
    """The largest error in turns, apart from where the count starts."""
    angle = speed.angle_between(speed.from_tacho(tacho, pulses), slice(0, len(tacho)))
    return np.ptp(np.interp(np.linspace(0, len(angle) - 1, len(TURNS)), np.arange(len(angle)), angle) - TURNS)


@pytest.mark.parametrize("pulses", [1, 7])
@pytest.mark.parametrize("shape", ["square", "inverted", "sine", "counts"])
def test_any_tacho_gives_the_angle(shape, pulses):
    phase, noise = TURNS * pulses % 1, np.random.default_rng(0).normal(0, 0.03, len(TURNS))
    tacho = {
        "square": 5.0 * (phase < 0.2) + noise,
        "inverted": 24 - 10.0 * (phase < 0.2) + noise,
        "sine": np.sin(2 * np.pi * phase) + noise,
        "counts": (30_000 * (2 * (phase < 0.5) - 1)).astype(np.int16),
    }[shape]
    assert miss(tacho, pulses) < 0.06


def test_a_missed_pulse_and_a_stray_one_lose_no_turn():
    tacho = 1.0 * (TURNS % 1 < 0.1)
    tacho[(TURNS > 19.5) & (TURNS < 20.5)] = 0
    tacho[(TURNS > 50.4) & (TURNS < 50.45)] = 1
    assert miss(tacho) < 0.06


@pytest.mark.parametrize("pulses", [0.5, 1, 7])
def test_a_tacho_that_drops_out_is_silent_from_there_on(pulses):
    halves = [slice(0, 20_000), slice(20_000, 40_000)]
    dropped = speed.from_tacho(1.0 * ((TURNS * pulses % 1 < 0.3) & (TURNS < 41)), pulses)
    assert speed.silent_in(dropped, pulses, halves) == [False, True]


@pytest.mark.parametrize("seed", range(3))
def test_noise_and_a_flat_line_are_no_tacho(seed):
    assert speed.from_tacho(np.random.default_rng(seed).standard_normal(40_000), 1) is None
    assert speed.from_tacho(np.full(1000, float(seed)), 1) is None


@pytest.mark.parametrize("seed", range(20))
def test_a_pulse_rises_wherever_the_first_sample_above_follows_one_below(seed):
    tacho = np.append(np.random.default_rng(seed).choice([0.0, 0.5, 1.0], 60, p=[0.2, 0.6, 0.2]), [1, 0])
    decided = np.flatnonzero(tacho != 0.5)
    expected = [(a + b) / 2 for a, b in itertools.pairwise(decided) if tacho[a] < tacho[b]]
    assert speed.pulse_times(tacho) == pytest.approx(expected)


@pytest.mark.parametrize("length", [256, 300, 40_000])
def test_a_speed_at_each_sample_gives_the_angle(length):
    rpm = np.linspace(900, 1800, length)
    angle, turns = speed.angle_from_rpm(rpm, 10_000), np.cumsum(rpm) / 600_000
    expected = np.interp(np.linspace(0, length - 1, len(angle)), np.arange(length), turns - turns[0])
    np.testing.assert_allclose(angle, expected, atol=1e-4)
