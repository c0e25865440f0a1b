import random
from datetime import timedelta

import pytest

import mbt
from tests.monitor.visits import DAY, SOUND, START, dated, named, visit

FAILED = SOUND + named(20, 20, 20)
AFTER = START + 8.5 * DAY


def states(history, at=None):
    return {(one.asset, one.point): one.urgency for one in history.status(at)}


def test_a_repair_ends_the_alarms_of_its_point_and_keeps_the_baseline(history):
    history.add(dated(FAILED + SOUND[:3] + [visit(high=5)] * 3))
    history.add(dated(SOUND + named(20, 20, 20, part="inner") * 3, point="NDE"))
    history.repaired("pump", AFTER, "DE")
    seen = [{one.point: one for one in history.status(START + days * DAY)} for days in (8, 8.7, 9, 11, 14)]
    assert [(one["DE"].urgency, one["DE"].change) for one in seen] == [
        ("act", "worse"), ("unknown", "repaired"), ("ok", "repaired"), ("ok", None), ("plan", "worse"),
    ]  # fmt: skip
    assert seen[-1]["NDE"].urgency == "act" and seen[-1]["DE"].visits == 6


@pytest.mark.parametrize("fault", [visit(20), visit(high=12), visit(velocity=25.0, once=0)])
def test_a_repair_that_changed_nothing_keeps_the_alarm_at_once(history, fault):
    history.add(dated(SOUND + [fault] * 4))
    history.repaired("pump", AFTER)
    (status,) = history.status()
    assert status.urgency == "act" and "still there" in status.reason and "since 7 Jan" in status.reason


def test_a_repair_lowers_a_baseline_that_held_the_fault_but_not_for_a_loose_sensor(history):
    history.add(dated(named(20, high=30) * 9 + SOUND[:3] + [visit(high=5)] * 3, asset="faulty at first"))
    history.add(dated(named(20) * 9 + [visit(gain=0.1)] * 6, asset="sensor left loose"))
    for asset in ("faulty at first", "sensor left loose"):
        history.repaired(asset, AFTER)
    assert list(states(history, START + 11 * DAY).values()) == ["unknown", "ok"]
    assert list(states(history).values()) == ["plan", "unknown"]


def test_a_new_baseline_accepts_a_level_but_mends_no_bearing(history):
    cases = {"gain": [visit(gain=10)] * 6, "low": [visit(gain=0.1)] * 6, "unit": [visit(unit="mV")] * 6}
    for asset, visits in (cases | {"bearing": FAILED[6:] + SOUND[:3]}).items():
        history.add(dated(SOUND + visits, asset=asset))
        assert history.status(asset=asset)[0].urgency != "ok"
        history.rebase(asset, AFTER)
    assert states(history) == {("bearing", "DE"): "act"} | {(asset, "DE"): "ok" for asset in cases}


@pytest.mark.parametrize("news", [named(9), named(5, once=5), [visit(5, velocity=25.0)]])
def test_an_acknowledged_alarm_stays_listed_and_speaks_when_it_gets_worse(history, news):
    history.add(dated(SOUND + named(5, 5, 5, 5.5) + news * 2))
    history.note("pump", START + 8 * DAY, "Bearing ordered.", acknowledge=True)
    before, known, worse, later = (history.status(START + day * DAY)[0] for day in (7, 9, 10, 11))
    assert (known.urgency, known.acknowledged, known.change) == ("plan", True, None)
    assert not (before.acknowledged or worse.acknowledged or later.acknowledged) and worse.change


def test_a_plain_note_changes_no_status(history):
    history.add(dated(FAILED))
    before, entry = history.status(), history.note("pump", AFTER, "Greased.", "DE")
    assert history.status() == before and history.log() == [entry] and entry.text == "Greased."


def test_a_move_takes_the_repairs_along_and_leaves_those_of_others_alone(history):
    history.add(dated(FAILED + SOUND[:1], asset="pmup") + dated(FAILED + SOUND[:1], point="NDE"))
    history.repaired("pmup", AFTER)
    history.move("pmup", to_asset="pump")
    assert states(history) == {("pump", "NDE"): "act", ("pump", "DE"): "ok"}


def test_swapped_names_swap_their_entries_too(history):
    history.add(dated(FAILED + SOUND[:1], asset="a") + dated(SOUND + SOUND[:4], asset="b"))
    history.repaired("b", AFTER)
    for old, new in ("at", "ba", "tb"):
        history.move(old, to_asset=new)
    assert states(history) == {("b", "DE"): "act", ("a", "DE"): "ok"}
    history.remove("a")
    history.move("b", to_asset="a")
    assert states(history) == {("a", "DE"): "act"}


def test_files_that_name_their_machine_follow_its_move_but_a_given_name_does_not(history):
    def files(visits, start):
        return [
            one.labelled({"time": START + (start + i) * DAY, "source": "/d/pump/DE.csv"})
            for i, one in enumerate(visits)
        ]

    history.add(files(SOUND, 0))
    history.move("pump/DE", to_asset="P3")
    history.move("P3", to_point="Drive end")
    history.add(files([visit(high=12)] * 3, 6))
    history.add(dated(SOUND[:1], asset="pump/DE", point="", start=START + 8 * DAY))
    assert states(history) == {("P3", "Drive end"): "act", ("pump/DE", ""): "ok"}


def test_a_move_can_respell_a_name(history):
    history.add(dated(FAILED + SOUND[:1]) + dated(SOUND + SOUND[:4], point="NDE"))
    history.repaired("pump", AFTER, "DE")
    before, entry = history.status(), history.move("pump", "de", to_asset="Pump", to_point="De")
    assert states(history) == {("Pump", "De"): "ok", ("Pump", "NDE"): "ok"}
    assert history.undo(entry) and history.status() == before


def test_a_repair_is_not_cleared_without_the_axis_that_showed_the_fault(history):
    history.add(dated([visit(channel="x")] * 12) + dated([one.labelled({"channel": "z"}) for one in FAILED]))
    history.repaired("pump", AFTER)
    (status,) = history.status()
    assert status.urgency == "unknown" and "Axis z" in status.reason
    history.add(dated([visit(channel="z")], start=START + 11 * DAY))
    assert history.status()[0].urgency == "ok"


def test_a_removed_machine_counts_again_with_new_recordings(history):
    history.add(dated(FAILED))
    history.remove("pump")
    assert history.status() == []
    history.add(dated(named(20), start=START + 20 * DAY))
    assert [(one.urgency, one.visits) for one in history.status()] == [("plan", 1)]


def test_a_wrong_entry_names_its_cause_and_changes_nothing(history):
    history.add(dated(FAILED) + dated(SOUND, point="NDE"))
    moved = history.move("pump", "DE", START, to_time=START - DAY)
    history.remove("pump", "DE", START - DAY)
    again = history.remove("pump", "NDE", START)
    history.add(dated(SOUND[:1], point="NDE"))
    before = history.status(), history.log()
    calls = {
        "nearest are at 2024-01-02": lambda: history.remove("pump", "DE", START + timedelta(hours=20)),
        "needs to_asset": lambda: history.move("pump"),
        "name the one": lambda: history.move("pump", to_point="X"),
        "needs `time`": lambda: history.move("pump", to_time=START),
        "has a visit at": lambda: history.move("pump", "DE", to_point="nde"),
        "future": lambda: history.move("pump", "NDE", START, to_time="2142-01-01"),
        "must be text": lambda: history.note("pump", START, None),
        "no entry 9": lambda: history.undo(9),
        "go to has a visit": lambda: history.undo(again),
        "undo that one first": lambda: history.undo(moved),
    }
    for cause, call in calls.items():
        with pytest.raises(mbt.InputError, match=cause):
            call()
    assert (history.status(), history.log()) == before


@pytest.mark.parametrize("seed", range(10))
def test_undoing_every_entry_gives_back_each_earlier_status(history, seed):
    rng = random.Random(seed)
    for hour, (asset, point) in enumerate(("aD", "aN", "bD", "cN")):
        history.add(
            dated(rng.choice([FAILED, SOUND]), asset=asset, point=point, start=START + hour * DAY / 24)
        )
    done = []
    while len(done) < 8 and (statuses := history.status()):
        asset, point = (one := rng.choice(statuses)).asset, one.point
        time = rng.choice(list(history.trend(asset, point)["time"]))
        point = rng.choice([point, None])
        verb, arguments, keywords = rng.choice(
            [
                ("repaired", (time, point), {}),
                ("rebase", (time, point), {}),
                ("note", (time, "Seen.", point), {"acknowledge": True}),
                ("remove", (point, rng.choice([time, time, None])), {}),
                ("move", (point, time), {"to_time": time + timedelta(minutes=len(done) + 1)}),
                ("move", (point, rng.choice([time, None])), {"to_asset": rng.choice(["d", "e"]) + asset}),
            ]
        )
        entry = getattr(history, verb)(asset, *arguments, **keywords)
        if entry not in (earlier for earlier, _ in done):
            done.append((entry, statuses))
    for entry, statuses in reversed(done):
        assert history.undo(entry).undone and history.status() == statuses
    assert len(history.log()) == len(done)
