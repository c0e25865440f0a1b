import base64
import dataclasses
import pickle
import shutil
import zlib
from datetime import timedelta, timezone
from pathlib import Path

import numpy as np
import pytest

import mbt
from mbt.report import budget, packing, scripting, thinning, visits
from tests.report.pages import MONTH, START, Page, packed, year

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(scope="module")
def years():
    return {fault: year(fault, seed, 6) for seed, fault in enumerate(("outer", "normal"))}


@pytest.fixture
def history(tmp_path):
    return mbt.History(tmp_path / "plant.db")


def report(history):
    mbt.write_report(history, history.path.with_suffix(".html"))
    return Page(history.path.with_suffix(".html").read_text())


def lines(data, visit, kind, axis=0):
    spectrum = data["visits"][visit]["axes"][axis][kind]
    return data["grids"][spectrum["grid"]], spectrum["amplitudes"]


@pytest.mark.parametrize("seed", range(20))
def test_a_thinned_and_packed_spectrum_keeps_each_peak_at_its_height_and_place(seed):
    rng = np.random.default_rng(seed)
    count, most = rng.integers(200, 3000), rng.integers(thinning.FEWEST_LINES, 3000)
    hertz = 10 ** rng.uniform(-2, 1) * np.cumsum(1 + np.arange(count) ** 2 // rng.integers(10**4, 10**7))
    amplitudes = rng.rayleigh(size=count)
    peaks = np.arange(1, 6) * (count // 6)
    amplitudes[peaks] = 10 ** rng.uniform(1, 2.5, 5)
    amplitudes *= 10 ** rng.uniform(-9, 6)
    (thin, rows), packer = thinning.thinned(hertz, amplitudes[None], most), packing.Packer()
    places, heights = packing.unpacked(packer.text([packer.rising(thin), *packer.amplitudes(rows)]))
    assert len(places) == len(heights) == min(count, most)
    for peak in peaks:
        near = np.abs(places - hertz[peak]).argmin()
        assert heights[near - 1 : near + 2].max() == pytest.approx(amplitudes[peak], rel=0.036)


def test_a_small_plant_has_the_historys_own_spectra(years, history):
    history.add(years["outer"], asset="pump", point="DE")
    (data,) = report(history).unpacked("charts")
    assert data["axes"] == list("xyz") and len(data["visits"]) == 6
    for visit in (data["baseline"], data["latest"]):
        for axis, kept in enumerate(history.spectra("pump", "DE", START + visit * MONTH)):
            for kind in thinning.KINDS:
                hertz, amplitudes = lines(data, visit, kind, axis)
                np.testing.assert_allclose(hertz, getattr(kept, kind).frequencies, rtol=1e-6)
                np.testing.assert_allclose(amplitudes, getattr(kept, kind).amplitudes, rtol=0.036)


@pytest.mark.parametrize("limit", [4_000, 80_000, 200_000, 600_000])
def test_a_large_plant_keeps_to_its_budget_and_spends_it_where_it_matters(years, history, monkeypatch, limit):
    monkeypatch.setattr(budget, "CHART_BYTES", limit)
    for n in range(10):
        history.add(years["normal" if n else "outer"], asset=f"pump {n}", point="DE")
    page = report(history)
    trends = 10 * 500  # are never left out
    assert sum(map(len, packed(page.source, "charts"))) <= 1.02 * limit + trends
    failing, *_, sound = page.unpacked("charts")
    assert ("To stay small" in page.text) == (len(sound["visits"]) < 6)
    if sound["visits"]:
        urgent, calm = (len(lines(data, data["latest"], "acceleration")[0]) for data in (failing, sound))
        assert (
            urgent >= calm and (urgent > calm) <= sound["visits"][-1]["axes"][0]["acceleration"]["isThinned"]
        )
        assert len(lines(failing, 1, "acceleration")[0]) < urgent
        (kept, *_) = history.spectra("pump 0", "DE")
        assert lines(failing, -1, "envelope")[1].max() == pytest.approx(kept.envelope.amplitudes.max(), 1e-3)
    assert bool(sound["visits"]) == (limit > 4_000)


def test_the_baseline_is_a_like_visit_since_the_last_rebase(years, history):
    sound = [one for one in years["normal"] if one.channel == "x"]
    history.add([dataclasses.replace(sound[0], rpm=1200.0), *sound[1:]], asset="pump", point="DE")
    assert report(history).unpacked("charts")[0]["baseline"] == 1
    history.rebase("pump", START + 2.5 * MONTH)
    assert report(history).unpacked("charts")[0]["baseline"] == 3


def test_the_baseline_is_a_visit_before_the_fault_even_at_another_speed(years, history):
    own = [one for one in years["outer"] if one.channel == "x"]
    history.add([dataclasses.replace(one, rpm=1400.0) for one in own[:4]] + own[4:], asset="pump", point="DE")
    (data,) = report(history).unpacked("charts")
    assert data["trend"]["onset"] == data["visits"][4]["time"] and data["baseline"] == 0


@pytest.mark.parametrize("event", ["pickled", "corrected", "added to", "moved", "replaced"])
def test_a_review_never_shows_spectra_that_came_after_it_and_outlives_its_file(
    years, history, tmp_path, event
):
    failing, sound = ([one for one in years[fault] if one.channel == "x"] for fault in ("outer", "normal"))
    history.add(failing, asset="pump", point="DE")
    before, points = report(history).unpacked("charts")[0]["visits"], history.review()
    if event in ("moved", "replaced"):
        history.path.rename(tmp_path / "elsewhere.db")
    if event == "pickled":
        points = pickle.loads(pickle.dumps(points))
    elif event == "corrected":
        history.add(sound[-1], asset="pump", point="DE")
    elif event == "added to":
        history.add(sound[-1], asset="pump", point="DE", time=START + 7 * MONTH)
    elif event == "replaced":
        mbt.History(history.path).add(sound, asset="pump", point="DE")
    mbt.write_report(points, tmp_path / "a.html")
    page = Page((tmp_path / "a.html").read_text())
    count = {"pickled": 6, "added to": 6, "corrected": 5}.get(event, 0)
    (data,) = page.unpacked("charts")
    assert [one["time"] for one in data["visits"]] == [one["time"] for one in before[:count]]
    assert "Outer race since" in page.text and ("no longer at its path" in page.text) == (count == 0)
    assert history.path.exists() == (event != "moved")


def test_an_axis_that_continues_one_of_format_1_has_one_name(years, tmp_path):
    history = mbt.History(shutil.copy(STORED / "format1-history.db", tmp_path))
    status = history.status()[0]
    history.add(years["outer"][-3:], asset=status.asset, point=status.point, time=status.time + MONTH)
    point = next(one for one in history.review(asset=status.asset) if one.status.point == status.point)
    assert sorted(one.axis for one in point.readings) == list("xyz")


@pytest.mark.parametrize("resonance", [1200, 4500])
def test_a_damaged_tooth_is_shown_in_the_band_in_which_it_rings(history, resonance):
    shafts = {"motor": {}, "out": {"from": "motor", "teeth": [23, 71]}}
    plant = mbt.Plant({"machines": {"box": {"rpm": 1485, "shafts": shafts}}})
    options = {"plant": plant, "asset": "box", "rpm": 1485, "bearing": "6312"}
    for month, fault in enumerate(["normal", "normal", "gear", "gear"]):
        signal = mbt.simulate(fault, visit=month, snr_db=6, resonance=resonance, **options)
        history.add(signal.samples, fs=signal.fs, time=START + month * MONTH, **options)
    (data,) = report(history).unpacked("charts")
    bands = {tuple(visit["axes"][0]["band"]) for visit in data["visits"]}
    ((low, high),) = bands
    assert history.status()[0].fault == "gear" and 1.2 * low < resonance and resonance < high / 1.2


def test_the_library_is_compiled_at_its_first_reading():
    assert b"self : this, (function () {" in zlib.decompress(base64.b64decode(scripting.library().text))


def test_a_visit_in_another_unit_is_converted_to_the_latest_ones(years, history):
    first, second = [one for one in years["normal"] if one.channel == "x"][:2]
    history.add([first, dataclasses.replace(second, unit="g")], asset="pump", point="DE")
    (data,) = report(history).unpacked("charts")
    assert {visit["axes"][0]["envelope"]["unit"] for visit in data["visits"]} == {"g"}
    stored = history.spectra("pump", "DE", START)[0].envelope.amplitudes
    assert lines(data, 0, "envelope")[1].max() == pytest.approx(stored.max() / 9.80665, 1e-3)


def test_the_page_says_which_spectra_a_history_lacks(years, history, tmp_path):
    for hour in range(6):
        history.add(years["normal"][0], asset="pump", point="DE", time=START + timedelta(hours=hour))
    assert "at most three visits a day" in report(history).text
    old = mbt.History(shutil.copy(STORED / "format2-history.db", tmp_path))
    page = report(old)
    assert "stored by an earlier version" in page.text
    assert page.unpacked("charts") and not any(data["visits"] for data in page.unpacked("charts"))


def test_a_long_history_shows_a_spread_of_its_visits_with_the_first_and_the_latest(years, history):
    for day in range(100):
        history.add(years["normal"][0], asset="pump", point="DE", time=START + timedelta(days=day))
    page = report(history)
    (data,) = page.unpacked("charts")
    assert len(data["visits"]) <= visits.MOST_VISITS and "of 100 visits" in page.text
    shown = [data["visits"][data[name]]["time"] for name in ("baseline", "latest")]
    assert shown == [data["trend"]["times"][0], data["trend"]["times"][-1]]


@pytest.mark.parametrize("seed", range(10))
def test_any_mix_of_visits_has_its_spectra_on_the_visits_of_its_trend(years, history, tmp_path, seed):
    rng = np.random.default_rng(seed)
    changes = [{}, {}, {"packed_spectra": None}, {"rpm": None}, {"unit": None}, {"stopped": True}]
    changes += [{"label": "bad-data", "levels": None, "faults": (), "packed_spectra": None}]
    rows = []
    for visit in range(rng.integers(1, 9)):
        zone = timezone(timedelta(hours=int(rng.integers(-5, 6)))) if seed % 2 else None
        for axis in rng.choice(3, rng.integers(1, 4), replace=False):
            one = years[rng.choice(list(years))][3 * rng.integers(6) + axis]
            names = {"asset": "pump", "point": "DE", "time": (START + visit * MONTH).replace(tzinfo=zone)}
            rows.append(dataclasses.replace(one, **names, **changes[rng.integers(len(changes))]))
    history.add(rows)
    for results in (history, rows):
        mbt.write_report(results, tmp_path / "a.html")
        page = Page((tmp_path / "a.html").read_text())
        drawn = page.unpacked("charts")
        assert sum(len(data["visits"]) for data in drawn) == len(
            {one.time for one in rows if one.packed_spectra}
        )
        for data in drawn:
            assert not data["trend"] or {one["time"] for one in data["visits"]} <= {*data["trend"]["times"]}
        assert "None" not in page.text and " nan" not in page.text
