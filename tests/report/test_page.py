import dataclasses
from datetime import datetime, timedelta

import numpy as np
import pytest

import mbt
from mbt.monitor.reviewing import with_unmeasured
from mbt.report import evidence
from tests.monitor import visits as made
from tests.report.pages import Page

MARKUP = '<script>alert(1)</script>"><img>\n'
START = datetime(2025, 1, 6)


@pytest.fixture
def report(tmp_path):
    def write(results, **options):
        mbt.write_report(results, tmp_path / "a.html", **options)
        return Page((tmp_path / "a.html").read_text())

    return write


@pytest.fixture(scope="module")
def pair():
    """The diagnoses of one machine, sound and worn."""
    machines = [mbt.simulate(fault, seconds=2, snr_db=6, visit=0) for fault in ("normal", "outer")]
    return mbt.diagnose(machines, explain=True, device="cpu")


def visits(pair, **states):
    return [
        dataclasses.replace(pair[worn], asset=asset, time=START + timedelta(weeks=week))
        for asset, own in states.items()
        for week, worn in enumerate(own)
    ]


def test_the_page_is_self_contained_and_keeps_users_text_as_text(pair, report):
    names = dict.fromkeys(("asset", "point", "source", "channel", "unit", "reason"), MARKUP)
    rows = [dataclasses.replace(one, **names, notes=(MARKUP,)) for one in visits(pair, a=[0, 0, 1, 1])]
    rows.append(dataclasses.replace(rows[-1], time=None, label=MARKUP, faults=(MARKUP,)))
    found = report(rows, title=MARKUP)
    plain = report([*visits(pair, a=[0, 0, 1, 1]), pair[1]])
    assert found.count("script") == plain.count("script") and not found.count("img")
    for shown in (Page(mbt.to_html(rows)), Page(mbt.to_html(rows[0]))):
        assert MARKUP in shown.text and not shown.count("script") + shown.count("link")
    assert MARKUP in found.text
    anchors = {f"#{about['id']}" for _, about in found.tags if "id" in about}
    links = [about[name] for _, about in found.tags for name in ("href", "src") if name in about]
    assert links and all(link in anchors or link.startswith("data:") for link in links)


@pytest.mark.parametrize("source", ["diagnoses", "history"])
def test_machines_rank_by_their_latest_state_and_changes_come_first(pair, report, tmp_path, source):
    results = rows = visits(pair, mended=[1, 1, 1, 0], calm=[0, 0, 0, 0], failing=[0, 0, 1, 1])
    if source == "history":
        history = mbt.History(tmp_path / "plant.db")
        history.add(rows)
        history.repaired("mended", START + timedelta(days=18))
        assert "failing" in Page(mbt.to_html(history)).text
        results = history.review(latest=rows)
    found = report(results)
    assert found.overview.index("failing") < min(map(found.overview.index, ("calm", "mended")))
    assert "Repairedmended" in found.text.partition("Machines, most urgent first")[0]
    assert "Outer race" in found.overview and "since 20 Jan" in found.overview
    failing = found.unpacked("charts")[0]
    assert len(failing["visits"]) == 4 and (failing["baseline"], failing["latest"]) == (0, 3)
    assert failing["trend"]["onset"] == failing["trend"]["times"][2]
    assert found.unpacked("panels")[0][-1]["title"].startswith("Order map")


def test_the_overview_has_neither_the_shared_folder_nor_the_long_reason(pair, report):
    rows = [dataclasses.replace(pair[1], source=f"/a/long/way/{name}.csv") for name in ("pump", "fan")]
    table = report(rows).overview.partition("Written")[0]
    assert "pump.csv" in table and "long/way" not in table
    assert table.count("Outer race") == 2 and pair[1].reason not in table


def test_the_level_is_in_the_headline_when_it_is_the_cause(pair, report):
    shaking = dataclasses.replace(pair[1], levels=pair[1].levels._replace(velocity_rms=25.0), source="/a.csv")
    assert "over the noise; it shakes at 25.0 mm/s, in zone D" in report(shaking).overview


def test_a_fault_without_a_name_is_listed_under_its_place_in_the_batch(report):
    pump = mbt.Diagnosis(label="outer", reason="", faults=("outer",), strength=9, asset="pump")
    overview = report([pump, pump, dataclasses.replace(pump, asset=None, strength=20)]).overview
    assert overview.index("batch[2]") < overview.index("pump") and overview.count("pump") == 1


def test_in_a_large_plant_sound_machines_go_by_name_and_lose_their_waveforms_first(pair, report, monkeypatch):
    monkeypatch.setattr(evidence, "MAX_FIGURES", 2)
    found = report([dataclasses.replace(pair[n == 29], asset=f"pump {n}.") for n in range(30)])
    places = [found.overview.index(f"pump {n}.") for n in (29, *range(29))]
    assert places == sorted(places) and "29 machines with nothing" in found.text
    assert len(found.unpacked("panels")) == 2 and found.text.count("A waveform is left out") == 28


@pytest.fixture
def history(tmp_path):
    return mbt.History(tmp_path / "plant.db")


def test_equally_urgent_points_of_a_history_go_by_the_numbers_in_their_names(history, report):
    for n in (10, 2, 1):
        history.add(made.dated([made.bad()], asset=f"Fan {n}") + made.dated(made.SOUND, asset=f"Pump {n}"))
    overview = report(history).overview
    places = [overview.index(f"{kind} {n} ") for kind in ("Fan", "Pump") for n in (1, 2, 10)]
    assert places == sorted(places)


def test_a_first_visit_is_not_said_to_have_changed_nothing(history, report):
    history.add(made.dated(made.named(30), asset="fan"))
    assert "first visit to each point" in report(history).text
    history.add(made.dated(made.SOUND[:2], start=made.START - made.DAY))
    text = report(history).text
    assert "First visitfan (bearing outer race)" in text and "Nothing is new" not in text


def test_the_figures_behind_the_sentence_are_written_out(history, report):
    bearing = mbt.Bearing(bpfo=3.6, bpfi=5.4, bsf=2.35, ftf=0.4, name="Mine")
    options = {"bearing": bearing, "velocity": 1.0, "iso_class": "medium-rigid"}
    history.add(made.dated([made.visit(**options)] * 5 + made.named(50, 50, **options), made.MONTH))
    history.repaired("pump", made.START + made.DAY)
    history.note("pump", made.START + 2 * made.DAY, "Greased it.")
    page = report(history)
    for words in (
        "90.0 Hz, 3.60 times shaft speed. The bearing's BPFO is 90 Hz",
        "0.5 g on 29 Jun 2024, against a baseline of 0.01 g",
        "1,500 rpm",
        "Mine (BPFO 3.6",
        "Repaired2 Jan 2024",
        "3 Jan 2024: Greased it.",
        "still in zone A",
        "no spectra of this point",
    ):
        assert words in page.text
    assert "Bearing Outer race" in page.overview and "low despite the fault" in page.overview


@pytest.mark.parametrize("loud", [1, 30])
def test_the_trend_and_the_figures_are_of_the_axis_that_has_grown(history, report, loud):
    steady = [made.visit(once=loud, channel="x")] * 8
    growing = [made.visit(once=level, channel="y") for level in [1] * 5 + [5] * 3]
    history.add(made.dated(steady, made.MONTH) + made.dated(growing, made.MONTH))
    page = report(history)
    assert (
        "0.05 g peak on 29 Jul 2024, against a baseline of 0.01 g peak. It is clearest on axis y" in page.text
    )
    assert "This fault is in another part" in page.text
    (curve,) = page.unpacked("charts")[0]["trend"]["curves"]
    assert curve["name"] == "1x, axis y" and curve["values"] == pytest.approx([0.01] * 5 + [0.05] * 3)


def test_a_note_under_the_list_names_the_points_that_it_is_about(report):
    rows = [made.visit(asset=f"fan {n}", notes=("It is slow.",) if n else ()) for n in range(6)]
    assert "fan 1, fan 2, fan 3 and 2 more: It is slow." in report(rows).overview


@pytest.mark.parametrize(
    ("latest", "every", "urgency", "words"),
    [
        (made.faint(6, 6, 6), made.MONTH, "plan", "cannot name a part of the bearing. The urgency rests on"),
        ([made.visit(high=6)] * 3, made.MONTH, "plan", "finds no bearing fault. The urgency rests on"),
        (made.named(3), made.MINUTES, "watch", "says outer. The urgency weighs all the visits"),
        (made.faint(0.5, 0.5), made.MONTH, "ok", "is inconclusive. But beside the earlier visits"),
    ],
)
def test_a_verdict_that_seems_at_odds_with_the_urgency_is_explained(
    history, report, latest, every, urgency, words
):
    history.add(made.dated(made.SOUND + latest, every))
    assert history.status()[0].urgency == urgency and words in report(history).text


def test_a_fault_that_was_recorded_before_its_repair_is_said_to_be_so(history, report):
    history.add(made.dated(made.SOUND + made.named(30), made.MONTH))
    history.repaired("pump", made.START + 7 * made.MONTH)
    assert "says outer. It was made before the repair." in report(history).text


@pytest.mark.parametrize("fault", ["outer", "inner"])
def test_strong_impacts_with_no_speed_are_not_called_faint(report, fault):
    signal = mbt.simulate(fault, seconds=2, snr_db=10)
    page = report(mbt.diagnose(signal.samples, fs=signal.fs, device="cpu"))
    assert "faint" not in page.text


def test_a_point_of_the_plant_that_was_never_measured_is_listed(history, report):
    history.add(made.dated(made.SOUND))
    points = with_unmeasured(history.review(), [("Pump", "de"), ("Pump", "NDE")])
    assert [(one.status.point, one.status.urgency) for one in points] == [("NDE", "unknown"), ("DE", "ok")]
    assert "1 machine, 2 points" in report(points).text and "no recording of it" in report(points).overview


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_recordings_keeps_every_one_on_the_page(pair, report, seed):
    rng = np.random.default_rng(seed)
    bare = [dataclasses.replace(one, evidence=None, samples=None) for one in pair]
    kinds = [
        *bare,
        *(dataclasses.replace(one, unit="g", levels=one.levels._replace(velocity_rms=9.0)) for one in bare),
        dataclasses.replace(bare[0], label="inconclusive", stopped=True, rpm=None, bearing=None),
        mbt.Diagnosis(label="bad-data", reason="Flat.", fs=12_000.0, model="built-in", device="cpu"),
        mbt.Diagnosis(label="bad-data", reason="It does not exist."),
    ]
    choices = {
        "asset": [None, "pump", "fan"],
        "point": [None, "DE"],
        "channel": [None, "x", "y"],
        "iso_class": [None, "medium-rigid"],
        "time": [None, *(START + timedelta(days=day) for day in range(4))],
    }
    rows = [
        dataclasses.replace(
            kinds[rng.integers(len(kinds))],
            source=f"file-{n}.csv",
            **{name: values[rng.integers(len(values))] for name, values in choices.items()},
        )
        for n in range(rng.integers(1, 40))
    ]
    text = report(rows).text
    assert all(one.source in text for one in rows) and "None" not in text and " nan" not in text


def test_nothing_makes_a_page_and_the_wrong_thing_a_clear_error(report):
    assert "0 machines" in report([]).text
    with pytest.raises(mbt.InputError, match="not of str"):
        report("manifest.csv")


def test_a_failure_leaves_the_old_report_whole(pair, tmp_path):
    (tmp_path / "a.html").write_text("old")
    with pytest.raises(AttributeError):
        mbt.write_report([dataclasses.replace(pair[0], evidence="broken")], tmp_path / "a.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
