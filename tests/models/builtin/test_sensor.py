"""The axes of one sensor get one verdict."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mbt
from mbt.cli import main

FS, RPM = 12_000, 1_772
KNOWN = {"fs": FS, "rpm": RPM, "bearing": "6205"}
PLACE = {"asset": "pump", "point": "DE", "time": "2024-03-01"}


def axis(fault="normal", seed=0, **options):
    return mbt.simulate(fault, **{"seed": seed, "seconds": 2, "snr_db": 6, "drift": 0} | options).samples


def tone(hz, length=2 * FS):
    return np.sin(2 * np.pi * hz * np.arange(length) / FS)


def verdicts(results):
    return {(one.label, one.faults, one.findings, one.urgency, one.rpm) for one in results}


def labels(results):
    return [one.label for one in results]


@pytest.mark.parametrize("seed", range(12))
def test_a_strong_fault_that_one_axis_hears_is_named_on_all(seed):
    part = ("inner", "outer", "ball")[seed % 3]
    rows = np.roll([axis(part, seed), axis(seed=seed + 20), axis(seed=seed + 40)], seed // 3, axis=0)
    apart = mbt.diagnose(rows, **KNOWN)
    together = mbt.diagnose(rows, explain=seed % 2, **KNOWN, **PLACE)
    assert labels(apart).count(part) == 1
    assert len(verdicts(together)) == 1 and together[0].faults == (part,)
    assert "1 of the sensor's 3 axes" in together[0].reason
    assert [one.levels.rms for one in together] == pytest.approx([one.levels.rms for one in apart])
    assert len({max(one.combs[0].amplitudes) + max(one.combs[0].floors) for one in together}) == 3


def test_an_axis_that_hears_a_neighbours_shaft_takes_the_speed_of_the_others():
    noise = np.random.default_rng(0).standard_normal((3, 2 * FS))
    rows = noise + np.array([tone(1705 / 60), tone(RPM / 60), tone(RPM / 60)])
    assert mbt.diagnose(rows, **KNOWN)[0].rpm == pytest.approx(1705, rel=2e-3)
    assert [one.rpm for one in mbt.diagnose(rows, **KNOWN, **PLACE)] == pytest.approx([RPM] * 3, rel=2e-3)


def test_a_speed_that_one_axis_tracks_serves_the_others():
    record = mbt.simulate("outer", snr_db=6, seed=1, seconds=4, drift=0.24)
    noise = np.random.default_rng(0).standard_normal(len(record.samples))
    results = mbt.diagnose([noise, record.samples], explain=True, **KNOWN, **PLACE)
    assert {(one.label, one.rpm_source) for one in results} == {("outer", "tracked")}
    assert results[0].evidence.speed is not None


def test_the_loudest_axis_sets_the_urgency_and_each_keeps_its_zone():
    rows = 0.01 * np.array([axis(seed=seed) for seed in range(3)])
    rows[1] += 0.3 * tone(RPM / 60)
    results = mbt.diagnose(rows, unit="g", iso_class="medium-rigid", **KNOWN, **PLACE)
    assert [(one.urgency, one.zone) for one in results] == [("act", "A"), ("act", "D"), ("act", "A")]
    assert {one.findings[0].kind for one in results} == {"unbalance"}
    assert mbt.Diagnosis.from_dict(results[0].to_dict()) == results[0]


def test_axes_may_differ_in_rate_length_unit_and_quality():
    axes = [
        mbt.Recording(axis(fs=25_600, seconds=3), 25_600),
        mbt.Recording(np.zeros(5000), FS),
        mbt.Recording(axis("outer"), FS),
        mbt.Recording(axis(fs=400), 400),
        mbt.Recording(axis(seed=1) / 100, FS, unit="mm/s"),
        mbt.Recording(axis()[:100], FS),
    ]
    for explain in (False, True):
        results = mbt.diagnose(axes, rpm=RPM, bearing="6205", explain=explain, **PLACE)
        assert labels(results) == ["outer", "bad-data", "outer", "outer", "outer", "bad-data"]
        assert "other axes" in results[3].notes[0]


def test_a_dead_axis_does_not_block_the_others():
    dead = np.random.default_rng(0).standard_normal((2, 2 * FS))
    results = mbt.diagnose([dead[0], axis()], **KNOWN, **PLACE)
    assert [(one.label, one.stopped) for one in results] == [("inconclusive", True), ("normal", False)]
    assert labels(mbt.diagnose(dead, **KNOWN, **PLACE)) == ["inconclusive"] * 2


def test_long_axes_are_judged_stretch_by_stretch():
    rows = [axis("outer", seconds=45), axis(seconds=45, seed=1)]
    results = mbt.diagnose(rows, **KNOWN, **PLACE)
    assert len(verdicts(results)) == 1 and results[1].label == "outer"


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ({"asset": "pump"}, "o n n n"),
        ({"time": "2024-03-01"}, "o n n n"),
        ({"point": "DE"}, "o n n n"),  # Four with no time are visits.
        ({"point": ["DE", "NDE", "DE", "NDE"]}, "o n o n"),
        ({"asset": ["a", "b", "b", "a"], "time": "2024-03-01"}, "o n n o"),
        (PLACE | {"time": ["2024-03-01", "2024-03-01", "2024-03-02", "2024-03-02"]}, "o o n n"),
        (PLACE, "o o o o"),
    ],
)
def test_recordings_are_axes_only_if_they_are_said_to_be(names, expected):
    rows = np.array([axis("outer"), axis(), axis(), axis()]) * [[1], [2], [3], [4]]
    results = mbt.diagnose(rows, **KNOWN, **names)
    assert " ".join(one.label[0] for one in results) == expected
    assert [one.levels.rms for one in results] == pytest.approx(rows.std(axis=1), rel=1e-4)


@pytest.mark.parametrize("count", [0, 2, 4])
def test_a_list_of_names_must_fit_the_recordings(count):
    with pytest.raises(mbt.InputError, match=f"point has {count} values, but there are 3"):
        mbt.diagnose([axis()] * 3, point=["DE"] * count, **KNOWN)


@pytest.mark.parametrize(("columns", "faulty"), [("x y z", 3), ("H V A", 3), ("A B C", 1), ("IH OH IV", 2)])
def test_a_files_axes_are_one_sensor(columns, faulty, tmp_path):
    table = pd.DataFrame(np.transpose([axis("inner"), axis(), axis(seed=1)]), columns=columns.split())
    table.to_csv(tmp_path / "pump.csv", index=False)
    for results in (
        mbt.diagnose(table, **KNOWN),
        mbt.diagnose(tmp_path / "pump.csv", **KNOWN),
        mbt.diagnose_files(tmp_path, figures=True, **KNOWN),
    ):
        assert [one.channel for one in results] == columns.split()
        assert labels(results).count("inner") == faulty


def plant(folder, times=("2024-03-01", "2024-04-01")):
    """A file for each axis and visit, listed axis by axis. Only the last visit's x hears a fault."""
    lines = ["file,asset,point,time"]
    for name in "xyz":
        for visit, time in enumerate(times):
            np.save(
                folder / f"{name}{visit}.npy", axis("outer" if (name, time) == ("x", times[-1]) else "normal")
            )
            lines.append(f"{name}{visit}.npy,pump,DE,{time}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder / "manifest.csv"


def test_a_manifest_may_put_the_axes_in_separate_files(tmp_path, capsys):
    manifest = plant(tmp_path)
    results = mbt.diagnose(manifest, **KNOWN)
    assert labels(results) == ["normal", "outer"] * 3
    assert mbt.diagnose_files(manifest, workers=1, **KNOWN) == results
    assert main(["diagnose", str(manifest), "--fs=12000", "--rpm=1772", "--bearing=6205", "--workers=1"]) == 3
    assert "3 fault" in capsys.readouterr().out


def test_a_journal_forgets_an_axis_when_another_changes(tmp_path):
    manifest, options = plant(tmp_path), KNOWN | {"workers": 1, "journal": tmp_path / "a.journal"}
    assert labels(mbt.diagnose_files(manifest, **options)) == ["normal", "outer"] * 3
    np.save(tmp_path / "x1.npy", axis())
    assert labels(mbt.diagnose_files(manifest, **options)) == ["normal"] * 6


def test_axes_that_are_given_different_bearings_are_judged_apart():
    first = mbt.simulate("outer", snr_db=6)
    other = replace(mbt.simulate("normal"), bearing="6203")
    assert labels(mbt.diagnose([first, other], **PLACE)) == ["outer", "normal"]


def test_an_axis_that_was_not_heard_is_not_cleared_by_the_others():
    short, dead = axis("outer")[:3000], 1e-4 * np.random.default_rng(0).standard_normal(2 * FS)
    for unheard in (short, dead):
        results = mbt.diagnose([unheard, axis(seed=1), axis(seed=2)], **KNOWN, **PLACE)
        assert labels(results) == ["inconclusive", "normal", "normal"] and results[0].urgency != "ok"


def test_the_axis_that_decides_leads_a_review():
    axes = [axis(seed=1), axis(seed=2) + 30 * tone(RPM / 60), axis("outer", seed=3)]
    results = mbt.diagnose(axes, **KNOWN, unit="mg", asset="pump", point="DE")
    (point,) = mbt.monitor.review(results)
    assert point.latest[0] is results[2] and point.status.velocity_rms == results[1].levels.velocity_rms


@pytest.mark.parametrize(
    ("names", "speeds", "second"),
    [("x y", (RPM, RPM), "outer"), ("before after", (RPM, RPM), "normal"), ("x y", (RPM, 1_500), "normal")],
)
def test_undated_files_are_axes_only_by_their_names_and_at_one_speed(names, speeds, second):
    recordings = [
        mbt.Recording(axis(fault, rpm=rpm), FS, rpm=rpm, source=f"{name}.wav", asset="pump", point="DE")
        for fault, name, rpm in zip(("outer", "normal"), names.split(), speeds, strict=True)
    ]
    assert labels(mbt.diagnose(recordings, bearing="6205")) == ["outer", second]


def test_a_loggers_input_numbers_name_no_sensors_unless_a_direction_repeats():
    for names, sensors in (("Ch1 X,Ch2 Y,Ch3 Z", 1), ("Ch1 X,Ch1 Y,Ch2 X,Ch2 Y", 2)):
        table = pd.DataFrame({name: axis(seed=seed) for seed, name in enumerate(names.split(","))})
        assert len({one.sensor for one in mbt.diagnose(table, **KNOWN)}) == sensors
