import numpy as np
import pytest

from mbt.analysis import speed

TURNS = np.cumsum(np.linspace(15, 30, 40_000)) / 10_000  # a 2:1 run-up at 10 kHz


def miss(tacho, pulses=1):
    """The largest error in turns, apart from where the count starts."""
    angle = speed.angle_between(*speed.from_tacho(tacho, pulses), slice(0, len(tacho)))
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


@pytest.mark.parametrize("seed", range(3))
def test_noise_and_a_flat_line_are_no_tacho(seed):
    assert speed.from_tacho(np.random.default_rng(seed).standard_normal(40_000), 1) is None
    assert speed.from_tacho(np.full(1000, float(seed)), 1) is None


@pytest.mark.parametrize("seed", range(4))
def test_a_changing_speed_is_tracked_and_a_steady_one_is_left(seed):
    rng, share = np.random.default_rng(seed), np.linspace(0, 1, 15_000)
    course = (
        1 + rng.uniform(-0.2, 0.2) * (share - 0.5) + 0.03 * np.sin(2 * np.pi * (3 * share + rng.random()))
    )

    def series(speeds):
        turns = np.cumsum(speeds) / 100
        lines = sum(np.cos(2 * np.pi * order * 3.58 * turns) for order in range(1, 5))
        return (lines + rng.standard_normal((2, len(turns)))).astype(np.float32)

    found = speed.track(series(course), course.sum() / 100)
    assert np.std(found / course) < 0.003
    assert speed.track(series(np.ones(len(share))), 150) is None
