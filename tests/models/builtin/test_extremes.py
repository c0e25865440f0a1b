"""The kernels check no bounds, so every corner of the inputs must come to an answer."""

import json

import numpy as np
import pytest

import mbt

BEARINGS = [
    None,
    "6205",
    "22220 E",
    ["6205", "NU 316"],
    mbt.Bearing(bpfo=0.01, bpfi=900, bsf=0.02, ftf=0.001),
]


def draw(rng):
    length, fs = int(256 * 200 ** rng.random()), float(10 ** rng.uniform(0.5, 6.5))
    rpm = float(60 * fs / length * 10 ** rng.uniform(0, 3.5))
    time = np.arange(length)
    samples = [
        rng.standard_normal(length),
        np.sin(time * rng.uniform(0, 3)) + 1e-9 * rng.standard_normal(length),
        np.sin(time**2 / length * rng.uniform(0, 1.5)) ** 9 + 0.01 * rng.standard_normal(length),
        rng.standard_cauchy(length),
        np.cumsum(np.cumsum(rng.standard_normal(length))),
    ][rng.integers(5)] * 10.0 ** rng.integers(-100, 100)
    course = rpm * np.maximum(0, 1 + rng.uniform(0, 3) * np.sin(time / length * rng.uniform(1, 20)))
    speed = [
        {},
        {"rpm": rpm},
        {"rpm": rpm},
        {"rpm": (rpm / 10 ** rng.uniform(0.01, 3), rpm)},
        {"rpm": course},
        {"tacho": np.sin(np.cumsum(course) / fs / 60 * 2 * np.pi)},
    ][rng.integers(6)]
    return samples, {"fs": fs, "bearing": BEARINGS[rng.integers(len(BEARINGS))], **speed}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_any_input_gets_a_finite_answer(seed):
    samples, options = draw(np.random.default_rng(seed))
    plain, explained = (mbt.diagnose(samples, explain=explain, **options)[0] for explain in (False, True))
    assert plain.label == explained.label
    json.dumps(plain.to_dict(), allow_nan=False)
    if explained.evidence:
        assert np.isfinite(explained.evidence.envelope_spectrum).all()
        assert np.isfinite(explained.evidence.envelope_amplitudes).all()


def any_bearing(rng):
    """A third of them have two parts whose rates lie within a few percent."""
    if rng.random() < 0.33:
        outer = rng.uniform(2.5, 9)
        return mbt.Bearing(bpfo=outer, bpfi=1.6 * outer, bsf=outer / 2 * rng.uniform(0.93, 1.07), ftf=0.385)
    balls = int(rng.integers(6, 30))
    return mbt.Bearing.from_geometry(balls, np.pi / balls * rng.uniform(0.45, 0.9), 1, rng.uniform(0, 40))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(8))
def test_any_description_of_any_fault_raises_only_our_own_errors(seed):
    rng, answered = np.random.default_rng(seed), 0
    for _ in range(20):
        bearing, rpm = any_bearing(rng), 10 ** rng.uniform(2.7, 3.5)
        part, seconds = str(rng.choice(["inner", "outer", "ball"])), rng.uniform(15, 50) * 60 / rpm
        record = mbt.simulate(part, bearing=bearing, rpm=rpm, seconds=seconds, seed=int(rng.integers(1000)))
        wild = 10.0 ** rng.uniform(-300, 300, 3)
        speeds = [
            rpm,
            rpm,
            (rpm / 3, rpm * 2),
            (1, 200_000),
            (1e-5, rpm),
            rpm * 10 ** rng.uniform(-4, 8),
            wild[0],
        ]
        options = {
            "fs": rng.choice([record.fs, record.fs * 10 ** rng.uniform(-9, 7), wild[1]], p=[0.8, 0.15, 0.05]),
            "rpm": speeds[rng.integers(len(speeds))],
            "bearing": [bearing, bearing, None, any_bearing(rng)][rng.integers(4)],
            "unit": ["g", "mm/s", "um", None][rng.integers(4)],
            "explain": rng.random() < 0.5,
        }
        gain = rng.choice([1, 1, 1, 1e135, 1e-135, 1e300, wild[2]])
        try:
            (result,) = mbt.diagnose(record.samples * gain, **options)
        except mbt.MbtError:
            continue
        json.dumps(result.to_dict(), allow_nan=False)
        answered += result.label != "bad-data"
    assert answered >= 5


def test_a_rival_part_that_has_no_probability_is_no_rival():
    bearing = mbt.Bearing(bpfo=4.2412, bpfi=6.7588, bsf=1.9996, ftf=0.3856)
    record = mbt.simulate("outer", bearing=bearing, rpm=1490, fs=25600, seconds=2, seed=460)
    assert mbt.diagnose(record)[0].label == "outer"
