"""A recording's diagnosis does not depend on its batch, on the threads, or on what was diagnosed before."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest

import mbt
from mbt.models.builtin import first_call, model, shipped
from mbt.models.builtin.measure import Wanted, measure
from mbt.models.builtin.setting import Speed, kinematics
from mbt_kernels.encoder import cpu as encoder
from mbt_kernels.envelope import combs, order_map

FAULTS = ("normal", "inner", "outer", "ball")


def rows_of(rng, count, seconds):
    rows = [
        mbt.simulate(
            FAULTS[rng.integers(4)],
            seconds=seconds,
            seed=int(seed),
            drift=rng.choice([0, 0, 0.2]),
            harsh=True,
        ).samples
        for seed in rng.integers(1000, size=count)
    ]
    return np.array(rows, [np.float32, np.float64][count % 2])


@pytest.mark.parametrize("seed", range(8))
def test_a_batch_gives_what_its_rows_give_alone(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    rows = rows_of(rng, rng.integers(2, 14), rng.uniform(0.6, 3))
    rows[rng.integers(len(rows), size=2), 100] = np.nan
    options = {"fs": 12_000, "rpm": [1772, (1200, 2400)][seed % 2], "bearing": "6205", "unit": "g"}
    monkeypatch.setenv("OMP_NUM_THREADS", str(1 + seed % 3))
    monkeypatch.setitem(model._AT_ONCE, "cpu", int(rng.integers(1, 5)) * rows.shape[1])
    together = [each.to_dict() for each in mbt.diagnose(rows, **options)]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert together == [mbt.diagnose(row, **options)[0].to_dict() for row in rows]
    assert "bad-data" in [each["label"] for each in together]


def test_the_logits_are_the_networks_and_noise_is_not_asked_about():
    rng = np.random.default_rng(0)
    rows = np.array([*rows_of(rng, 6, 1), rng.standard_normal(12_000)])
    parts = kinematics((mbt.Bearing.from_name("6205"),))
    measured, _ = measure(rows, 12_000.0, Speed(1772.0, 1772.0), parts, Wanted(shipped().judge.networks))
    logits = np.array([[comb.logit for comb in each.combs] for each in measured])
    asked = ~np.isnan(logits)
    assert asked.any() and not asked[-1].any()
    images = np.array([each.images for each in measured])[asked]
    wanted = encoder.classify(shipped().weights, images, images.mean(axis=(2, 3)))[:, 0]
    np.testing.assert_allclose(logits[asked], wanted, atol=1e-4)


def test_combs_are_plain_tuples_however_a_diagnosis_is_copied():
    (one,) = mbt.diagnose(mbt.simulate("outer", seconds=1))
    copies = (
        pickle.loads(pickle.dumps(one)),
        copy.copy(one),
        dataclasses.replace(one),
        mbt.Diagnosis.from_dict(one.to_dict()),
    )
    assert type(one.combs) is tuple and [comb.kind for comb in one.combs][-2:] == ["bearing", "shaft"]
    assert all(other == one and other.combs == one.combs and vars(other) is not vars(one) for other in copies)
    with pytest.raises(dataclasses.FrozenInstanceError):
        one.combs = ()


def test_the_second_process_of_a_first_call_compiles_what_the_first_will_ask_for():
    first_call._compile_later_stages()
    mbt.diagnose(mbt.simulate("outer", seconds=1))
    assert [len(kernel.overloads) for kernel in (combs.find_all, order_map.map_all)] == [1, 1]
