import numpy as np
import pytest

from mbt.analysis import tracker

PER_TURN = 100  # points
TOP = PER_TURN // 4


def series_of(course, rng):
    """Two rows of noise, with a comb of lines that follows the speed."""
    turns = np.cumsum(course / course.mean()) / PER_TURN
    lines = sum(np.cos(2 * np.pi * order * 3.58 * turns) for order in range(1, 5))
    return (lines + rng.standard_normal((2, len(turns)))).astype(np.float32)


@pytest.mark.parametrize("seed", range(8))
def test_a_changing_speed_is_tracked_and_a_steady_one_is_left(seed):
    rng, share = np.random.default_rng(seed), np.linspace(0, 1, 150 * PER_TURN)
    course = (
        1 + rng.uniform(-0.2, 0.2) * (share - 0.5) + 0.03 * np.sin(2 * np.pi * (3 * share + rng.random()))
    )
    found = np.diff(tracker.track(series_of(course, rng), 150, TOP))
    found = np.interp(share, (np.arange(len(found)) + 0.5) / len(found), found * len(found))
    assert np.std(found / course) < 0.003
    steady = np.diff(tracker.track(series_of(np.ones(len(share)), rng), 150, TOP))
    assert np.ptp(steady) / steady.mean() < 0.005


@pytest.mark.parametrize("revolutions", [tracker.LEAST_REVOLUTIONS, 11, 620])
@pytest.mark.parametrize("top", [tracker.LEAST_ORDERS, 7.3, 200])
@pytest.mark.parametrize("level", [0, 1])
def test_noise_or_silence_of_any_size_gives_an_angle_that_rises(revolutions, top, level):
    series = level * np.random.default_rng(0).standard_normal((3, int(4 * top * revolutions)), np.float32)
    angle = tracker.track(series, revolutions, top)
    assert (angle[0], angle[-1]) == (0, 1) and (np.diff(angle) > 0).all()
