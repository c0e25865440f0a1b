"""Gears, belts, vanes, motors, cages and noise: named, and never blamed on a bearing."""

import numpy as np
import pytest

import mbt
from tests.plant import trials

FS = 25_600
GEARBOX = {"input": {}, "output": {"from": "input", "teeth": [23, 71]}}


def plant_of(shafts, points=None, **machine):
    points = points or {"DE": {"bearing": "6205", "unit": "g"}}
    return mbt.Plant({"mains": 50, "machines": {"m": {"shafts": shafts, "points": points, **machine}}})


def diagnosed(samples, plant, rpm=1485, **options):
    return mbt.diagnose(samples, fs=FS, rpm=rpm, plant=plant, asset="m", **options)[0]


def tone(hertz, mm_s, seconds=4):
    """In g, over a little noise."""
    time = np.arange(seconds * FS) / FS
    noise = np.random.default_rng(0).normal(0, 0.01, len(time))
    return mm_s * 2**0.5 * 2 * np.pi * hertz / 9806.65 * np.sin(2 * np.pi * hertz * time) + noise


@pytest.mark.parametrize("seed", range(12))
def test_a_history_names_each_kind_and_a_race_beside_it(seed):
    assert [name for name, holds in trials.outcomes(seed, None).items() if not holds] == []


@pytest.mark.parametrize("seed", range(6))
def test_a_known_tone_is_measured_at_its_size(seed):
    rng = np.random.default_rng(seed)
    vanes, rpm, mm_s = int(rng.integers(3, 12)), rng.uniform(900, 3000), rng.uniform(5, 9)
    hertz = vanes * rpm / 60
    samples = tone(hertz, mm_s)
    found = diagnosed(samples, plant_of({"pump": {"vanes": vanes}}, iso_class="medium-rigid"), rpm)
    (line,) = (line for line in found.lines if line.pattern == "vane pass")
    assert line.rate == pytest.approx(hertz, rel=0.003)
    assert line.amplitude == pytest.approx(2**0.5 * samples.std(), rel=0.03)
    assert "vane" in [finding.kind for finding in found.findings] and "vane pass on the pump" in found.reason


def test_with_no_plant_a_high_level_gives_its_frequency_and_order():
    found = mbt.diagnose(tone(7 * 24.75, 6), fs=FS, rpm=1485, unit="g", iso_class="medium-rigid")[0]
    assert found.levels.dominant == pytest.approx(173.25, abs=0.3) and "173" in found.reason


@pytest.mark.parametrize("seed", range(4))
def test_a_tooth_at_the_rate_of_a_race_is_told_as_either(seed):
    shafts = {"input": {}, "output": {"from": "input", "teeth": [104, 29]}}  # 3.586, as the outer race
    plant = plant_of(shafts)
    signal = mbt.simulate("gear", fs=FS, rpm=1485, snr_db=10, seed=seed, drift=0, plant=plant, asset="m")
    found = diagnosed(signal.samples, plant)
    assert found.urgency != "ok" and not found.faults
    assert "output gear" in found.reason and "outer race" in found.reason


@pytest.mark.parametrize("seed", range(4))
def test_a_bearing_of_another_shaft_is_found_at_its_own_speed(seed):
    shafts = {"input": {}, "output": {"from": "input", "teeth": [23, 41]}}
    points = {"in": {"bearing": "6205"}, "out": {"shaft": "output", "bearing": "6203"}}
    signal = mbt.simulate("outer", fs=FS, rpm=1485 * 23 / 41, bearing="6203", snr_db=6, seed=seed, drift=0)
    own = mbt.simulate("normal", fs=FS, rpm=1485, seconds=len(signal.samples) / FS, seed=seed, drift=0)
    found = diagnosed(signal.samples + own.samples, plant_of(shafts, points), point="in")
    assert [(one.kind, one.shaft, one.bearing) for one in found.findings] == [("outer", "output", "6203")]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["cage", "gear"])
def test_a_cage_and_a_wheel_at_one_rate_are_told_apart_by_slip(kind, seed):
    plant = plant_of({"input": {}, "output": {"from": "input", "teeth": [33, 83]}})  # 0.398, as the cage
    signal = mbt.simulate(kind, fs=FS, rpm=1485, snr_db=9, seed=seed, drift=0, plant=plant, asset="m")
    found = diagnosed(signal.samples, plant)
    assert {"cage", "gear"} & {one.kind for one in found.findings} == {kind}
    assert "cage" in found.reason and "tooth" in found.reason


def test_a_figure_marks_the_failing_gear():
    plant = plant_of(GEARBOX)
    signal = mbt.simulate("gear", fs=FS, rpm=1485, snr_db=6, drift=0, plant=plant, asset="m")
    assert "tooth 8.0" in mbt.to_svg(diagnosed(signal.samples, plant, explain=True))


def test_the_simulator_makes_no_fault_of_a_part_that_the_machine_lacks():
    with pytest.raises(mbt.InputError, match="such a part"):
        mbt.simulate("belt", plant=plant_of(GEARBOX), asset="m")


@pytest.mark.parametrize("seed", range(6))
def test_describing_a_machine_never_clears_a_fault_at_one_of_its_rates(seed):
    rng = np.random.default_rng(seed)
    rpm, order = 60 * 100 / 4.08, 4.08 if seed % 2 else 3.0  # on a motor's hum, or on vane pass
    bearing = mbt.Bearing(bpfo=order, bpfi=order * 1.52, bsf=order * 0.64, ftf=0.4)
    plant = plant_of({"motor": {"poles": 4, "vanes": 3}}, {"DE": {"bearing": bearing}})
    settings = {"fs": FS, "rpm": rpm, "bearing": bearing}
    signal = mbt.simulate("outer", **settings, snr_db=rng.uniform(-3, 9), seed=seed, drift=0).samples
    assert mbt.diagnose(signal, **settings)[0].urgency != "ok"
    assert diagnosed(signal, plant, rpm).urgency != "ok"


@pytest.mark.parametrize("seed", range(12))
def test_a_sound_gearbox_on_an_inverter_stays_under_plan(seed, tmp_path):
    shafts = {"motor": {"poles": 4, "inverter": True}, "pump": {"from": "motor", "teeth": [23, 35]}}
    plant, history = plant_of(shafts, rpm=[900, 1500]), mbt.History(tmp_path / "plant.db")
    for visit, rpm in enumerate(np.random.default_rng(seed).uniform(950, 1480, 7)):
        hertz = rpm / 60
        samples = tone(hertz, 1) + tone(hertz * 23 / 35, 1) + tone(23 * hertz, 0.6) + tone(46 * hertz, 0.12)
        (found,) = history.add(samples, fs=FS, plant=plant, asset="m", time=f"2024-0{visit + 1}-01")
        assert found.rpm == pytest.approx(rpm, rel=0.005)
        assert history.status()[0].urgency not in ("plan", "act")


def test_a_harmonic_of_another_shafts_bearing_is_not_blamed_on_the_points_own():
    shafts = {
        "input": {},
        "output": {"from": "input", "teeth": [25, 38]},
    }  # Twice its outer race is a ball's.
    points = {"in": {"bearing": "6205"}, "out": {"shaft": "output", "bearing": "6205"}}
    signal = mbt.simulate("outer", fs=FS, rpm=1485 * 25 / 38, seconds=4, snr_db=9, drift=0).samples
    found = diagnosed(signal + 20 * tone(24.75, 30), plant_of(shafts, points), point="in")
    assert "ball" not in found.faults and found.urgency != "ok"
