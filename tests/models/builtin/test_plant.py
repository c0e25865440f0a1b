"""What a plant can tell the built-in model, and what must never come out normal."""

from dataclasses import replace

import numpy as np
import pytest

import mbt
from mbt.models.builtin import decide
from mbt.research.builtin import replays

PARTS = ["inner", "outer", "ball"]


def one(batch, **options):
    (result,) = mbt.diagnose(batch, **options)
    return result


def faulty(part, **options):
    return mbt.simulate(part, **{"snr_db": 6, "seed": 1, "seconds": 4} | options)


@pytest.mark.parametrize("part", PARTS)
def test_a_speed_that_drifts_is_tracked_and_shown(part):
    record = faulty(part, drift=0.24)
    result = one(record, explain=True)
    assert (result.faults, result.rpm_source) == ((part,), "tracked")
    times, rpm = result.evidence.speed
    true = np.gradient(record.turns) * record.fs * 60
    assert np.median(np.abs(rpm / true[(times * record.fs).astype(int)] - 1)) < 0.01
    misses = np.abs(result.evidence.impact_times[:, None] - record.impact_times).min(axis=1)
    assert np.median(misses) < 1e-3


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("source", ["tacho", "encoder", "speeds"])
def test_a_run_up_is_followed_by_its_tacho_or_its_speeds(source, part):
    record = faulty(part, drift=0.66)
    given = {
        "tacho": {"tacho": 5.0 * (record.turns % 1 < 0.1)},
        "encoder": {"tacho": np.sin(2 * np.pi * 12 * record.turns), "pulses": 12},
        "speeds": {"rpm": np.gradient(record.turns) * record.fs * 60},
    }[source]
    result = one(record.samples, fs=record.fs, bearing="6205", **given)
    assert result.faults == (part,)
    assert result.rpm == pytest.approx(record.rpm, rel=0.01)
    assert (result.rpm_source == "tacho") == (source != "speeds")


def test_rows_that_are_tracked_in_one_batch_get_what_each_gets_alone():
    """The wide swing makes its spectra anew, between rows that resample those of the batch."""
    records = [faulty("outer", drift=drift) for drift in (0.2, 0.5, 0.24, 0)]
    given = {"fs": records[0].fs, "rpm": records[0].rpm, "bearing": records[0].bearing}
    together = mbt.diagnose(np.stack([each.samples for each in records * 2]), **given)
    assert [each.rpm_source == "tracked" for each in together] == [True, True, True, False] * 2
    for record, result in zip(records * 2, together, strict=True):
        (alone,) = mbt.diagnose(record.samples, **given)
        assert (result.reason, result.rpm, result.levels) == (alone.reason, alone.rpm, alone.levels)


def test_a_tacho_that_falls_silent_is_no_worse_than_none():
    rng, lost_faults = np.random.default_rng(0), 0
    for seed in range(24):
        part = PARTS[seed % 2]
        record = faulty(part, seed=seed, snr_db=-2, drift=0.05, seconds=6)
        tacho = 5.0 * (record.turns % 1 < 0.3)
        lost = int(len(tacho) * rng.uniform(0.6, 0.9))
        first = (len(tacho) - lost) * (seed % 3) // 2  # at the start, in the middle or at the end
        tacho[first : first + lost] = 0
        result, without = one(record, tacho=tacho), one(record)
        assert result.label in (part, "inconclusive", without.label)
        assert result.rpm_source != "tacho" and any("silent" in note for note in result.notes)
        if without.label == part != result.label:
            lost_faults += 1
    assert lost_faults <= 2


def test_a_tacho_still_follows_a_start_after_a_long_standstill():
    record = faulty("outer", drift=0)
    places = np.cumsum(np.linspace(-4, 1, 5 * len(record.samples)).clip(0))
    rng, played = np.random.default_rng(0), np.arange(len(record.samples))
    samples = np.interp(places, played, record.samples) + 0.05 * rng.standard_normal(len(places))
    tacho = 1.0 * (np.interp(places, played, record.turns) % 1 > 0.7)
    result = one(samples, fs=record.fs, bearing="6205", tacho=tacho)
    assert result.rpm_source == "tacho" and any("silent" in note for note in result.notes)


def test_a_tacho_without_pulses_is_set_aside_with_a_note():
    record = faulty("outer")
    result = one(record, tacho=np.zeros(len(record.samples)))
    assert result.label == "outer"
    assert any("tacho" in note for note in result.notes)


@pytest.mark.parametrize("part", [*PARTS, "normal"])
def test_a_range_of_speeds_is_searched(part):
    record = faulty(part)
    result = one(replace(record, rpm=(1500, 2250)))
    assert result.label == part
    assert result.rpm == pytest.approx(record.rpm, rel=0.01)


def test_a_speed_fitted_to_the_fault_is_not_offered_as_a_match():
    train = np.zeros(48_000)
    train[(np.arange(1, 400) / 104.0 * 12_000).astype(int)] = 1
    after, noise = np.arange(120) / 12_000, np.random.default_rng(0).standard_normal(len(train))
    x = (
        np.convolve(train, np.exp(-800 * after) * np.sin(2 * np.pi * 3000 * after))[: len(train)]
        + 0.2 * noise
    )
    result = one(x, fs=12_000, rpm=1772, bearing="6205")
    assert (result.label, result.rpm_source) == ("outer", "fault line")
    assert "104.0 Hz" in result.reason and "105.9 Hz expected at the stated 1,772 rpm" in result.reason


@pytest.mark.parametrize("part", PARTS[:2])
@pytest.mark.parametrize("number", ["6309", "6312 C3", "NU 316 ECP", "7310 BECBP"])
def test_a_designation_is_searched_and_called_an_estimate(number, part):
    result = one(faulty(part, bearing=number, rpm=1480, fs=20_000))
    assert result.faults == (part,)
    assert "estimated" in result.reason


def test_of_several_bearings_the_answer_names_which():
    for bearing in ("6205", "ZA-2115"):
        result = one(replace(faulty("outer", bearing=bearing), bearing=["6205", "ZA-2115"]))
        assert (result.label, result.bearing.name, result.findings[0].bearing) == ("outer", bearing, bearing)
        assert f"outer race of {bearing}" in result.reason
    assert one(replace(faulty("normal"), bearing=["6205", "ZA-2115"])).label == "normal"


@pytest.mark.parametrize("part", PARTS)
def test_the_outer_ring_may_turn(part):
    bearing = mbt.Bearing.from_geometry(9, 7.94, 39.04, rotating_ring="outer")
    assert one(faulty(part, bearing=bearing)).faults == (part,)


def test_without_a_bearing_a_comb_off_the_shaft_is_a_likely_defect():
    result = one(replace(faulty("outer"), bearing=None))
    assert (result.label, result.findings[0].kind, result.urgency) == ("inconclusive", "bearing", "plan")
    assert result.findings[0].order == pytest.approx(3.585, rel=0.01)
    assert not one(replace(faulty("normal"), bearing=None)).findings


@pytest.mark.parametrize("part", PARTS[:2])
@pytest.mark.parametrize("sensor", [{"seconds": 1, "rpm": 1480}, {"fs": 3200}, {"fs": 6400}])
def test_one_second_or_a_mems_sensor_names_a_plain_fault(sensor, part):
    assert one(faulty(part, **sensor)).faults == (part,)


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize(
    "replay",
    [replays.stated(0.9), replays.stated(1.1), replays.COAST_DOWN, replays.filtered(0, 500, 0.01),
     replays.filtered(2, None, 0.001), replays.filtered(1, 1000, 0.01)],
    ids=["slow", "fast", "coast-down", "low-pass", "displacement", "velocity"],
)  # fmt: skip
def test_a_hidden_fault_is_never_normal_nor_another_part(replay, part):
    assert one(replay(replace(faulty(part), turns=None))).label in (part, "inconclusive")


@pytest.mark.parametrize("rpm", [1480, 1800, 2990])
@pytest.mark.parametrize("seed", range(6))
def test_a_stopped_machine_or_a_dead_sensor_is_never_normal(seed, rpm):
    stopped = mbt.simulate(stopped=True, seed=seed, rpm=rpm, seconds=1 + seed)
    dead = np.random.default_rng(seed).standard_normal(len(stopped.samples)).round()
    for record in (stopped, replace(stopped, samples=dead)):
        assert one(record).label in ("inconclusive", "bad-data")


@pytest.mark.parametrize("seconds", [1, 3, 10])
@pytest.mark.parametrize("height", [10, 100, 1000])
def test_a_towering_shaft_line_is_no_low_pass_filter(height, seconds):
    time = np.arange(12_000 * seconds) / 12_000
    shaft = sum(np.sin(2 * np.pi * order * 24.67 * time) / order for order in range(1, 6))
    x = height * shaft + np.random.default_rng(0).standard_normal(len(time))
    assert one(x, fs=12_000, rpm=1480, bearing="6205").label == "normal"


def test_a_clear_but_shallow_comb_is_a_faint_line():
    time, noise = np.arange(240_000) / 12_000, np.random.default_rng(0).standard_normal(240_000)
    swell = sum(0.04 * np.cos(2 * np.pi * harmonic * 105.9 * time) for harmonic in range(1, 5))
    x = noise * (1 + swell) + np.sin(2 * np.pi * 1772 / 60 * time)
    result = one(x, fs=12_000, rpm=1772, bearing="6205")
    assert (result.label, result.urgency) == ("inconclusive", "watch")
    assert (result.findings[0].kind, result.findings[0].faint) == ("outer", True)


def test_the_manual_lists_every_rule(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/built-in-model.md").read_text().lower()
    assert [rule.cause for rule in decide.RULES if f"| {rule.cause} |" not in manual] == []
