import numpy as np
import pytest

from mbt.models.builtin import detect, shipped
from mbt.research.builtin import calibration, table, training


def missed(rows):
    assert any(row["target"] for row in rows)
    return [row["measure"] for row in rows if row["met"] is False]


def test_a_sample_of_the_simulated_checks_meets_its_targets():
    assert not missed(list(table.simulated(100)))


def test_the_real_rigs_meet_their_targets_with_each_left_out(data):
    bench = table.Bench(data, data.parent / "rigs")
    rows = {row["measure"]: row for row in bench.rigs()}
    # This one misses its target, as the manual says. It must not fall below the figure given there.
    races = rows.pop("ADI, race faults: right part")
    assert races["value"] >= races["of"] * 39 / 48
    assert missed(list(rows.values())) == []
    if any(bench.rig == "adi"):  # The shipped calibration is the one that these recordings give.
        assert missed(list(bench.sensors())) == []
        assert calibration.fit(bench.observed) == pytest.approx(shipped().calibration, abs=0.05)


def test_a_rig_that_is_left_out_has_no_say():
    rng = np.random.default_rng(0)

    def observed(rig, sign):
        rows = [detect.Terms(1, 0, depth, 0, 0) for depth in rng.standard_normal(100)]
        return [calibration.Observation(terms, sign * terms.depth > 0, rig) for terms in rows]

    both = observed("a", 1) + observed("b", -1)
    weights = [calibration.leaving_out(shipped(), both, rig).calibration.depth for rig in "ab"]
    assert weights[0] < -2 and weights[1] > 2


def test_training_is_seeded_and_learns():
    lot = training._lot(60, 0, 0)
    np.testing.assert_array_equal(lot[0], training._lot(60, 0, 0)[0])
    (first, short), (again, _), (_, long) = (
        training.fit(lot, lot, epochs, 0, False) for epochs in (1, 1, 20)
    )
    np.testing.assert_array_equal(first.arrays()["head.weight"], again.arrays()["head.weight"])
    assert long["loss"] < 0.8 * short["loss"]
