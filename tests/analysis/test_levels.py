import numpy as np
import pytest

import mbt
from mbt.analysis import levels
from mbt.core.levels import NO_UNIT, ORDERS, zone

FS = 12_000


def shaking(tones, seconds=2.0, fs=FS, noise=0.0, seed=0):
    """Acceleration in g, on top of gravity, of tones given as {hertz: velocity RMS in mm/s}."""
    rng, time = np.random.default_rng(seed), np.arange(round(seconds * fs)) / fs
    waves = (
        v * 2**0.5 * 2 * np.pi * hz * np.sin(2 * np.pi * (hz * time + rng.random()))
        for hz, v in tones.items()
    )
    return 1 + sum(waves) / 9806.65 + noise * rng.standard_normal(len(time))


def measured(x, fs=FS, unit="g", rpm=None):
    return levels.measure(x[None], fs, unit, [rpm])[0]


@pytest.mark.parametrize("seed", range(25))
def test_velocity_is_within_2_percent_beside_gravity_and_tones_out_of_band(seed):
    rng = np.random.default_rng(seed)
    fs, seconds = rng.choice([5000, 12_000, 25_600]), rng.uniform(1, 6)
    inside = {rng.uniform(10, 14): 2, rng.uniform(20, 900): rng.uniform(0.5, 5), rng.uniform(950, 1000): 1}
    x = shaking(inside | {rng.uniform(2, 5): 10, rng.uniform(1050, 2400): 10}, seconds, fs, seed=seed)
    assert measured(x, fs).velocity_rms == pytest.approx(np.linalg.norm(list(inside.values())), rel=0.02)


@pytest.mark.parametrize("seconds", [0.1, 0.37, 3.0, 100.0])
def test_levels_do_not_depend_on_the_length(seconds):
    found = measured(shaking({60: 5.0, 3000: 0.1}, seconds), rpm=3600)
    low, high = (v * 2 * np.pi * hz / 9806.65 for hz, v in [(60, 5.0), (3000, 0.1)])
    assert found.velocity_rms == pytest.approx(5, rel=0.02)
    assert found.rms == pytest.approx(np.hypot(low, high), rel=0.01)
    assert found.bands == pytest.approx([low, 0, 0, high, 0], abs=0.01 * low)
    if seconds > 0.1:
        assert found.harmonics[ORDERS.index(1)] == pytest.approx(low * 2**0.5, rel=0.02)


def test_every_unit_of_motion_gives_the_same_velocity():
    wave, omega = np.sin(2 * np.pi * 47.3 * np.arange(FS) / FS) * 2**0.5, 2 * np.pi * 47.3
    sizes = {"m/s^2": omega / 1e3, "mm/s": 1, "in/s": 1 / 25.4, "um": 1e3 / omega}
    for unit, size in sizes.items():
        assert measured(4 * size * wave, unit=unit).velocity_rms == pytest.approx(4, rel=0.005)
    assert measured(wave, unit="V").velocity_rms is None


def test_a_slow_machine_is_measured_from_2_hz():
    x = shaking({5: 4.0, 50: 3.0}, 8)
    assert [measured(x, rpm=rpm).velocity_rms for rpm in (300, 3000)] == pytest.approx([5, 3], rel=0.01)


@pytest.mark.parametrize(
    ("gain", "dtype"), [(1e-41, "f4"), (1e-25, "f4"), (1e25, "f4"), (1e4, "i2"), (1, "f2")]
)
def test_any_gain_and_number_type(gain, dtype):
    x = shaking({30: 20.0})
    found, plain = measured((x * gain).astype(dtype)), measured(x)
    assert np.divide(found[:3], gain) == pytest.approx(plain[:3], rel=0.005)


@pytest.mark.gpu
def test_a_gpu_measures_the_same():
    import cupy

    x = np.stack([shaking({25: 4.0, 50: 1.0}, noise=0.01, seed=seed) for seed in range(3)]).astype("f4")
    found, plain = (levels.measure(rows, FS, "g", [1500.0, None, 500.0]) for rows in (cupy.asarray(x), x))
    for one, other in zip(found, plain, strict=True):
        assert np.hstack(one) == pytest.approx(np.hstack(other), rel=1e-3, abs=1e-6)


def test_a_boundary_belongs_to_the_zone_below():
    assert [zone(v, "medium-rigid") for v in (1.4, 1.41, 2.8, 2.81, 4.5, 4.51)] == list("ABBCCD")


@pytest.mark.parametrize(
    ("orders", "iso_class", "expected"),
    [
        ({1: 25, 2: 2}, None, (None, "act", ["unbalance"])),
        ({1: 8}, None, (None, "plan", ["unbalance"])),
        ({1: 2, 2: 3, 3: 1}, "medium-rigid", ("C", "plan", ["misalignment"])),
        ({0.5: 2} | {k: 6 / k for k in range(1, 9)}, "large-rigid", ("D", "act", ["looseness"])),
        ({6: 6, 1: 1}, "medium-rigid", ("D", "act", [])),
        ({1: 2}, "medium-rigid", ("B", "ok", [])),
    ],
)
def test_a_high_level_is_urgent_and_its_pattern_is_named(orders, iso_class, expected):
    x = shaking({order * 24.8: v for order, v in orders.items()}, 4, noise=0.02)
    (found,) = mbt.diagnose(x, fs=FS, rpm=1490, bearing="6205", unit="g", iso_class=iso_class)
    assert (found.zone, found.urgency, [one.kind for one in found.findings]) == expected
    assert found.label == "normal", found.reason
    assert ("mm/s" in found.reason) == (found.urgency != "ok")
    assert mbt.Diagnosis.from_dict(found.to_dict()) == found


def test_impacts_once_a_turn_are_named_only_at_a_high_level():
    time = np.arange(4 * FS) / FS
    knocks = np.exp(-1500 * (time % (1 / 24.8))) * np.sin(2 * np.pi * 3000 * time)
    for velocity, expected in [(12, ["unbalance", "shaft impacts"]), (1, [])]:
        x = shaking({24.8: velocity}, 4, noise=0.02) + knocks
        (found,) = mbt.diagnose(x, fs=FS, rpm=1490, bearing="6205", unit="g")
        assert [one.kind for one in found.findings] == expected


def test_without_a_unit_the_level_is_said_to_be_unchecked():
    x = shaking({25: 25.0}, 0.05, noise=0.01)
    found, broken = mbt.diagnose(np.stack([x, 0 * x]), fs=FS, rpm=1500, iso_class="medium-rigid")
    assert found.notes == (NO_UNIT,) and found.zone is None and found.levels.rms == pytest.approx(x.std())
    assert broken.levels is None and broken.urgency == "unknown"
