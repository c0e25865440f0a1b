import dataclasses
import json
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

import mbt
from mbt import Diagnosis
from mbt.monitor import review
from tests.monitor.visits import DAY, MINUTES, MONTH, SOUND, START, bad, dated, faint, named, visit


def trained(label):
    return visit(label=label, faults=(label,) * (label != "healthy"), combs=(), model="svm")


UNBALANCED = SOUND + [visit(once=5)] * 3
UNJUDGED = visit(label="inconclusive", reason="Too short.")
STOPPED = visit(gain=0.01, stopped=True, label="inconclusive")
ROARING = visit(gain=60, velocity=25.0, once=0, stopped=True)
NO_SPEED = dataclasses.replace(visit(high=7, label="inconclusive"), rpm=None)
CASES = {
    "sound": (SOUND, DAY, "ok", None),
    "one odd visit": (SOUND + named(30), MINUTES, "watch", "outer"),
    "one odd visit, refuted": (SOUND + named(30) + SOUND[:1], MINUTES, "ok", None),
    "one odd visit, then a slower one": ([*SOUND, visit(30), visit(rpm=900.0)], MINUTES, "watch", "outer"),
    "named at two of three": (SOUND + named(30) + SOUND[:1] + named(30), MINUTES, "plan", "outer"),
    "a knock": ([*SOUND, visit(high=50)], MONTH, "watch", None),
    "a knock at the first visit": ([visit(high=50), *SOUND] + [visit(high=8)] * 3, DAY, "plan", None),
    "a faint line, doubled": (SOUND + faint(3, 3, 3), MINUTES, "watch", "outer"),
    "a faint line, five times": (SOUND + faint(5, 5, 5), MINUTES, "plan", "outer"),
    "a named part": (SOUND + named(3, 3, 3, part="ball"), MINUTES, "plan", "ball"),
    "ten times": (SOUND + named(5, 11, 12, 13), MINUTES, "act", "outer"),
    "a fall is no recovery": (SOUND + named(12, 12, 12) + faint(2, 2, 2) + SOUND, DAY, "act", "outer"),
    "gone for months": (SOUND + named(12, 12, 12) + SOUND, MONTH, "act", "outer"),
    "a steady faint line": (faint(5, 6, 5, 4, 6), DAY, "ok", None),
    "a faint line with no baseline": (faint(5), DAY, "watch", "outer"),
    "a steady line named now and then": ((named(6) + faint(5, 5, 5)) * 9, MONTH, "ok", None),
    "faulty from the first": (named(20, 20) + faint(19) + named(21), DAY, "plan", "outer"),
    "faulty from the second": (SOUND[:1] + [visit(high=7)] * 20, DAY, "plan", None),
    "faulty from the first, and growing": (named(20, 20, 20, 300, 300, 300), DAY, "act", "outer"),
    "a route of three": (SOUND[:2] + named(6, part="inner"), MONTH, "plan", "inner"),
    "a route's odd visit, taken back": (SOUND[:2] + named(6) + SOUND[:1], MONTH, "ok", None),
    "a slow fault is no baseline": ([visit(high=1.1**i) for i in range(25)], DAY, "plan", None),
    "nor is one through slower speeds": (
        [visit(high=1.08**i, rpm=1500 * 0.89 ** (i // 4)) for i in range(22)], DAY, "watch", None,
    ),
    "unbalance": (UNBALANCED, DAY, "plan", "unbalance"),
    "unbalance that has passed": (UNBALANCED + SOUND[:3], DAY, "ok", None),
    "unbalance that has eased": (UNBALANCED + [visit(once=1.7)] * 5, DAY, "watch", "unbalance"),
    "a band": (SOUND + [visit(high=12)] * 3, DAY, "act", None),
    "everything": (SOUND + [visit(gain=7)] * 3, DAY, "plan", None),
    "zone D by its shaft, at once": ([*SOUND, visit(velocity=25.0)], MINUTES, "act", "unbalance"),
    "zone D by a transient": ([*SOUND, visit(velocity=25.0, once=0)], MINUTES, "plan", None),
    "zone D, taken for stopped": (SOUND + [ROARING] * 3, DAY, "act", None),
    "zone C, steady": ([visit(velocity=3.0, iso_class="medium-rigid")] * 5, DAY, "plan", "unbalance"),
    "a class but no unit": ([visit(unit="mV", iso_class="medium-rigid")] * 5, DAY, "unknown", None),
    "a bearing that cannot be judged": ([*SOUND, UNJUDGED], DAY, "unknown", None),
    "a little faster": (faint(5, 5, 5) + faint(7, 7, 7, rpm=1800.0, once=2.1, high=1.5), DAY, "ok", None),
    "twice as fast": (SOUND + [visit(rpm=3000.0, gain=3, once=2)] * 4, DAY, "ok", None),
    "a mistyped speed": (SOUND + [visit(rpm=15_000.0, high=7)] * 9, DAY, "watch", None),
    "a missing speed": (SOUND + [NO_SPEED] * 3, DAY, "plan", None),
    "another rate": (SOUND + [visit(fs=48e3, high=2.5)] * 4, DAY, "ok", None),
    "a fault with another rate": (SOUND + [visit(fs=48e3, high=9)] * 4, DAY, "plan", None),
    "another unit": (faint(5, 5, 5) + faint(5, 5, 5, unit="m/s^2", gain=9.81), DAY, "ok", None),
    "another quantity": (SOUND + [visit(unit="mV", gain=1e5, high=5)] * 4, DAY, "unknown", None),
    "growth across a change of unit": (SOUND + faint(5, 5, 5, unit="mg", gain=1e3), DAY, "plan", "outer"),
    "growth at two speeds in turn": (
        [visit(), visit(rpm=3000.0)] * 3 + ([*faint(5), visit(rpm=3000.0)]) * 3, DAY, "plan", "outer",
    ),
    "a new speed ends nothing": (UNBALANCED + [visit(rpm=700.0, once=0.2)] * 5, DAY, "plan", "unbalance"),
    "stopped at first": ([STOPPED] * 5 + SOUND, DAY, "ok", None),
    "stopped today": ([*SOUND, STOPPED], DAY, "ok", None),
    "stopped for long": (SOUND + [STOPPED] * 3, DAY, "unknown", None),
    "stopped at weekends": (([visit()] * 5 + [STOPPED] * 3) * 3, DAY, "ok", None),
    "ten times low": ([*SOUND, visit(gain=0.1)], DAY, "unknown", None),
    "quiet clears nothing": (UNBALANCED + [visit(gain=0.02, once=0)] * 5, DAY, "plan", "unbalance"),
    "bad captures clear nothing": (UNBALANCED + [bad()] * 20, DAY, "plan", "unbalance"),
    "bad captures break no run": (SOUND + ([*faint(5), bad()]) * 3, DAY, "plan", "outer"),
    "a bad capture": ([*SOUND, bad()], DAY, "unknown", None),
    "never running": ([bad()] * 3, DAY, "unknown", None),
    "a trained class": ([trained("healthy")] * 9 + [trained("bad tooth")] * 3, DAY, "plan", "bad tooth"),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_what_plants_do(history, case):
    visits, every, urgency, fault = CASES[case]
    history.add(dated(visits, every))
    (status,) = history.status()
    assert (status.urgency, status.fault) == (urgency, fault), status.reason
    assert status.reason.endswith(".") and "nan" not in status.reason
    assert json.loads(history.status().to_json())[0]["urgency"] == urgency
    (point,) = history.review()
    assert len(history.trend("pump", "DE")) == len(visits) == (len(point.trend.times) if point.trend else 1)


def test_points_assessed_together_get_what_each_gets_alone(history):
    alone = {}
    for name, (visits, every, urgency, fault) in CASES.items():
        history.add(dated(visits, every, asset=name, start=START - len(visits) * every + every))
        alone[name] = urgency, fault
    assert {one.asset: (one.urgency, one.fault) for one in history.status()} == alone


def test_the_sentence_and_the_change_since_the_previous_visit(history):
    start = datetime(2004, 2, 16, 2, 12)
    history.add(dated(SOUND + named(4, 5, 6, 8.95, 11, 11, 11), MINUTES, start=start))
    (status,) = history.status(at="2004-02-16T03:42")
    assert status.reason == "Outer race since 16 Feb 03:12, 9 times its baseline and rising."
    assert status.since == start + 6 * MINUTES and status.growth == pytest.approx(9, rel=0.01)
    changes = [history.status(start + i * MINUTES)[0].change for i in (5, 6, 7, 8, 11, 12)]
    assert changes == [None, "new", "worse", None, None, "worse"] and history.status(start - DAY) == []


def test_a_second_fault_is_new_though_the_point_is_in_alarm(history):
    history.add(dated(SOUND + named(20, 20, 20, 20) + named(20, once=5)))
    assert [history.status(START + day * DAY)[0].change for day in (9, 10)] == [None, "new"]


def test_a_zone_is_dated_from_the_day_it_was_entered(history):
    history.add(dated([visit(velocity=v, iso_class="medium-rigid") for v in (2.0, 3.0, 3.0, 3.0, 5.0, 5.0)]))
    (status,) = history.status()
    assert "zone D since 5 Jan" in status.reason and status.since == START + 4 * DAY


def test_a_check_that_could_not_run_gives_its_cause_and_advice(history):
    history.add(dated([*SOUND, dataclasses.replace(UNJUDGED, notes=("A gap was filled.",))]))
    (status,) = history.status()
    assert status.reason == "The bearing could not be judged. Too short."
    assert status.notes == ("A gap was filled.",) and "A gap was filled." in history.status().to_csv()


def test_limits_set_the_rule_and_are_checked(history):
    history.add(dated(SOUND + [visit(high=3.5)] * 2))
    strict = mbt.History(history.path, limits=mbt.Limits(plan=3, lasting=2))
    assert (history.status()[0].urgency, strict.status()[0].urgency) == ("watch", "plan")
    assert len(dataclasses.fields(mbt.Limits)) <= 15
    for wrong in (
        {"plan": 1.8},
        {"lasting": 0},
        {"lasting": 2.5},
        {"quiet": 4},
        {"act": "10"},
        {"louder": 1},
    ):
        with pytest.raises(mbt.InputError, match=next(iter(wrong))):
            mbt.Limits(**wrong)


def test_a_line_belongs_to_a_clearly_louder_point(history):
    history.add(dated(SOUND + named(30, 31, 30, 29) + SOUND, point="1"))
    history.add(dated(SOUND + named(12, 13, 11, 12) + SOUND, point="near", start=START - MINUTES))
    history.add(dated(SOUND + named(27, 28, 27, 26) * 2, point="as loud", start=START + MINUTES))
    history.add(dated(SOUND + named(5, order=3.1) * 10, point="other bearing"))
    history.add(dated(SOUND + named(5) * 10, asset="fan"))

    def blamed(at=None):
        return {one.point: (one.urgency, one.fault, one.heard_from) for one in history.status(at)}

    own = {"as loud": ("act", "outer", None), "other bearing": ("plan", "outer", None)}
    own["DE"] = ("plan", "outer", None)
    assert blamed(START + 9.5 * DAY) == own | {"1": ("act", "outer", None), "near": ("watch", None, "1")}
    history.repaired("pump", START + 9.5 * DAY, "1")
    assert blamed() == own | dict.fromkeys(("1", "near"), ("ok", None, None))


def test_a_neighbour_explains_across_its_bad_captures_but_not_across_its_repair(history):
    history.add(dated(SOUND + named(90, 90, 90) + [bad()] * 4, point="source"))
    history.add(dated(SOUND + named(20) * 7))
    assert {one.point: one.urgency for one in history.status()} == {"source": "act", "DE": "watch"}
    history.repaired("pump", START + 9.5 * DAY)
    assert {one.point: one.urgency for one in history.status()} == {"source": "unknown", "DE": "act"}


def test_a_neighbour_that_has_stopped_reporting_explains_nothing(history):
    history.add(dated(SOUND + named(90, 90, 90), point="gone"))
    history.add(dated(SOUND * 2 + named(20, 20, 20)))
    assert [one.urgency for one in history.status()] == ["act", "act"]


def test_the_axes_of_a_sensor_give_one_status(history):
    for axis in (SOUND + SOUND[:3], faint(0, 0, 0, 0, 0, 0, 6, 6, 6, gain=0.8), [bad()] * 9):
        history.add(dated(axis))
    (status,) = history.status()
    assert (status.urgency, status.fault, status.visits) == ("plan", "outer", 9)
    assert "on axis 3, the capture is bad" in status.reason


def test_a_file_that_cannot_be_opened_is_no_further_point(history):
    history.add(dated(SOUND) + dated([bad()], point="") + dated([bad()], asset="fan", point=""))
    assert [(one.asset, one.urgency) for one in history.status()] == [("fan", "unknown"), ("pump", "ok")]


def test_a_point_that_stops_reporting_says_so(history):
    history.add(dated(SOUND * 10))
    history.add(dated(SOUND, asset="quiet"))
    history.add(dated(named(9, 9, 9), asset="faulty"))
    history.add(dated(SOUND[:2], MONTH, asset="route"))
    found = {one.asset: (one.urgency, "not reported since" in one.reason) for one in history.status()}
    assert found == {
        "faulty": ("plan", True),
        "quiet": ("unknown", True),
        "pump": ("ok", False),
        "route": ("ok", False),
    }
    assert all(one.silent for one in history.status(at="2030-01-01"))


def test_times_in_different_zones_are_one_moment(history):
    east = timezone(timedelta(hours=9))
    for zone in (UTC, east):
        history.add(dated(SOUND + named(5, 5, 5), start=START.replace(tzinfo=UTC).astimezone(zone)))
    (status,) = history.status()
    assert status.visits == 9 and status.since.isoformat() == "2024-01-07T09:00:00+09:00"


def test_diagnoses_with_dates_rank_by_the_latest_state():
    repaired = dated([*named(50, 60), visit(gain=0.05)], MONTH)
    failing = dated(SOUND[:2] + named(5), MONTH, asset="shaft")
    undated = [visit(velocity=25.0), Diagnosis(label="bad-data", reason="Empty.", source="a.csv")]
    points = review(repaired + failing + undated)
    assert [(one.status.asset, one.status.urgency, one.status.change) for one in points] == [
        ("", "act", None), ("shaft", "plan", "new"), ("a.csv", "unknown", None), ("pump", "ok", "repaired"),
    ]  # fmt: skip
    assert points[1].latest == (failing[-1],) and points[1].earlier == tuple(failing[1::-1])
    np.testing.assert_allclose(points[1].trend.values / points[1].trend.baseline, [1, 1, 26**0.5], rtol=1e-5)


@pytest.mark.parametrize(
    ("sound", "high", "urgency"), [(3, 1.0, "ok"), (3, 0.3, "unknown"), (0, 1.0, "unknown")]
)
def test_a_doubt_about_the_sensor_is_refuted_only_by_checked_visits_as_loud(tmp_path, sound, high, urgency):
    muffled = visit(high=high, label="inconclusive", hindrance="Little bandwidth.", muffled=True)
    history = mbt.History(tmp_path / "plant.db")
    history.add(dated([visit()] * sound + [muffled] * 3))
    assert history.status()[0].urgency == urgency
