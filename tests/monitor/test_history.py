import json
import random
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

import mbt
from tests.monitor.visits import DAY, SOUND, START, bad, dated, visit


@pytest.mark.parametrize("seed", range(4))
def test_neither_order_nor_repeats_matter(tmp_path, seed):
    rng, axes = random.Random(seed), []
    for point, axis in zip("aabbb", "xyxyz", strict=True):
        lines = [rng.choice([0, 3, 9, 30]) * (i > 4) for i in range(12)]
        made = [visit(line, gain=rng.uniform(1, 1.4), rpm=rng.choice([900.0, 1500.0])) for line in lines]
        made = [one if rng.random() < 0.9 else bad() for one in made]
        axes += dated([replace(one, channel=axis) for one in made], point=point)
    first, second = mbt.History(tmp_path / "1.db"), mbt.History(tmp_path / "2.db")
    first.add(axes)
    shuffled = rng.sample(axes * 2, 2 * len(axes))
    for start in range(0, len(shuffled), 20):
        second.add(shuffled[start : start + 20])
    assert first.status() == second.status() and first.trend("pump", "b").equals(second.trend("pump", "b"))


def test_signals_go_in_and_only_measurements_are_kept(history):
    signals = [
        mbt.simulate("outer", snr_db=snr, seed=1, visit=i) for i, snr in enumerate([-60] * 3 + [3] * 3)
    ]
    times = np.datetime64("2024-03-01") + np.arange(6)
    found = history.add(signals, asset="pump", point="DE", time=times, unit="mg")
    (status,) = history.status()
    assert (status.fault, status.since.day) == (
        "outer",
        4,
    ) and history.path.stat().st_size < 450_000  # 16 kB a table
    table = history.trend("pump", "DE")
    np.testing.assert_allclose(table["rms"], [one.levels.rms for one in found], rtol=1e-5)
    assert list(table["time"]) == list(times) and list(table["label"]) == [one.label for one in found]
    assert json.loads(history.status().to_json())[0]["since"] == "2024-03-04T00:00:00"
    assert list(history.status().to_frame()["fault"]) == ["outer"]


def test_a_wrong_call_names_its_cause_and_stores_nothing(history):
    history.add(dated([visit()]))
    calls = {
        "no time": lambda: history.add([*dated([visit()], asset="fan"), visit()]),
        "2 values, but there are 3": lambda: history.add([visit()] * 3, time=[START, START + DAY]),
        "ISO text": lambda: history.add([visit()], time="03/04/2024"),
        "in the future": lambda: history.add([visit()] * 2, time=[START, datetime.now(UTC) + DAY]),
        "is dated 2142": lambda: history.repaired("pump", "2142-01-01"),
        "no machine 'pmup'": lambda: history.repaired("pmup", START),
        "no point 'NDE'": lambda: history.trend("pump", "NDE"),
    }
    for cause, call in calls.items():
        with pytest.raises(mbt.InputError, match=cause):
            call()
    assert [one.visits for one in history.status()] == [1]


def test_names_that_differ_in_case_and_spaces_are_one(history):
    history.add(
        dated(SOUND[:3], asset="Feed pump")
        + dated(SOUND[:3], asset="feed  PUMP ", point="de ", start=START + 3 * DAY)
    )
    assert [(one.asset, one.point, one.visits) for one in history.status(asset="FEED pump")] == [
        ("Feed pump", "DE", 6)
    ]


def test_each_axis_has_its_own_baseline_by_name(history):
    def axes(days, **gains):
        return [
            one
            for channel, gain in gains.items()
            for one in dated([visit(gain=gain, channel=channel)] * len(days), start=START + days[0] * DAY)
        ]

    history.add(axes(range(4), x=1, y=0.1) + axes(range(4, 8), y=0.1, x=1) + axes(range(8, 12), y=0.1))
    assert history.status()[0].urgency == "ok"
    history.add(axes(range(12, 15), y=0.6, x=1))
    assert history.status()[0].urgency == "plan"


def test_a_corrected_file_replaces_its_measurements_and_another_file_does_not(history):
    def add(source, gain, **names):
        history.add([visit(gain=gain, source=source, channel="x")], asset="pump", time=START, **names)
        return history.trend("pump", names.get("point", ""))["rms"].item() / 0.2

    assert [add("DE.csv", 9), add("DE.csv", 2), add("NDE.csv", 1)] == pytest.approx([9, 2, 2])
    assert [add("a.csv", 9, point="DE"), add("a fixed.csv", 1, point="DE")] == pytest.approx([9, 1])
    history.add([visit(20, source="b.csv")], asset="fan", time=START)
    history.add([visit(gain=2, source="b.csv")], asset="fan", time=START)
    assert "whose verdict was outer" in history.status(asset="fan")[0].notes[0]
    for source, line in (("Motor A.csv", 20), ("Pump A.csv", 0)):  # These letters may be no axis at all.
        history.add([visit(line, gain=1 + line, source=source)], asset="train", point="DE", time=START)
    assert history.status(asset="train")[0].fault == "outer"
    before = history.path.read_bytes()[100:]  # past SQLite's count of changes
    add("DE.csv", 2)
    assert history.path.read_bytes()[100:] == before


@pytest.mark.parametrize("seed", range(20))
def test_files_of_two_folders_are_never_one_machine(history, seed):
    rng = random.Random(seed)
    parts = [("site", "plant 2"), ("Fan A", "Fan B"), ("motor", "pump"), ("DE", "NDE")]
    kept = {}
    for day in range(1, 13):
        home = tuple(map(rng.choice, parts))
        source = "/".join(
            ("/data", *home[:2], f"2024-01-{day:02}", home[2], f"{home[3]}_2024-01-{day:02}.csv")
        )
        try:
            history.add([visit(source=source, time=START + day * DAY)])
            kept[home] = kept.get(home, 0) + 1
        except mbt.InputError as error:
            assert "give `asset`" in str(error) and home not in kept
    assert sorted(one.visits for one in history.status()) == sorted(kept.values())


def test_a_history_can_move_together_with_its_files(tmp_path):
    (tmp_path / "old").mkdir()
    mbt.History(tmp_path / "old/plant.db").add([visit(source=f"{tmp_path}/old/pump/DE.csv", time=START)])
    history = mbt.History((tmp_path / "old").rename(tmp_path / "new") / "plant.db")
    history.add([visit(source=f"{tmp_path}/new/pump/DE.csv", time=START + DAY)])
    assert [(one.asset, one.visits) for one in history.status()] == [("pump/DE", 2)]


def test_a_point_that_is_named_after_a_direction_goes_on(history):
    history.add(dated(SOUND, point="H") + dated(SOUND, point="V"))
    history.add([visit(channel=name, sensor="") for name in "HV"], asset="pump", time=START + 6 * DAY)
    assert [(one.point, one.visits) for one in history.status()] == [("H", 7), ("V", 7)]


@pytest.mark.parametrize("at_once", [1, 8])
@pytest.mark.parametrize("later", ["DE [g]", "de_g", "DE (m/s^2)"])
def test_a_point_goes_on_when_its_channel_writes_the_unit_in_another_way(history, later, at_once):
    made = [visit(channel="DE (g)")] * 5 + [visit(gain=12, channel=later)] * 3
    others = [[visit(channel=name)] * 8 for name in ("NDE (g)", "DE (mm/s)")]
    series = [dated(own, point=None) for own in (made, *others)]
    for start in range(0, 8, at_once):
        history.add([one for own in series for one in own[start : start + at_once]])
    reviewed = [point.status for point in mbt.monitor.review(one for own in series for one in own)]
    for statuses in (history.status(), reviewed):
        assert {one.point: one.urgency for one in statuses} == {
            "DE (g)": "act",
            "NDE (g)": "ok",
            "DE (mm/s)": "ok",
        }
