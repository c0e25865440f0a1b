"""The report in the system's Chromium, at a desktop's and at a phone's width."""

import csv
import dataclasses
import io
import re

import numpy as np
import pytest

import mbt
from tests.report import pages
from tests.report.pages import MONTH, START, year

HOSTILE = [
    '</script><img src="missing.png" onerror="document.title=1">',
    '=HYPERLINK("missing.html","x"),"\n2',
    '<a href="missing.html">%{x}</a> &amp; {{ 7 * 7 }} <!--',
]
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True},
}
FAILING, MACHINES = 9, 60


@pytest.fixture(scope="module")
def browser():
    with pages.chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    made = mbt.History(tmp_path_factory.mktemp("plant") / "plant.db")
    failing, sound = year("outer", 0, 6, "xy"), year("normal", 1, 6, "x")
    # The failing pumps' faults are new at the latest visit, and the second visit has no spectra.
    failing = [one for one in failing if one.time <= START + 4 * MONTH]
    failing[2:4] = [dataclasses.replace(one, packed_spectra=None) for one in failing[2:4]]
    for n in range(1, MACHINES + 1):
        made.add(failing if n <= FAILING else sound[:5], asset=f"Pump {n}", point="DE")
    return made


@pytest.fixture(scope="module")
def plant(history):
    mbt.write_report(history, history.path.with_suffix(".html"))
    return history.path.with_suffix(".html")


@pytest.fixture(params=SCREENS)
def opened(request, browser):
    """Opens a file. Afterwards it checks that the page raised no error and asked for nothing."""
    contexts, problems = [], []

    def open_page(path, fragment="", **options):
        contexts.append(browser.new_context(**SCREENS[request.param], timezone_id="Asia/Kolkata", **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(30_000)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on(
            "request", lambda asked: asked.url.startswith((path.as_uri(), "blob:")) or problems.append(asked)
        )
        page.goto(path.as_uri() + fragment)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not problems


def section(page):
    page.wait_for_selector("section:target[data-drawn]")
    return page.locator("section:target")


def chart(page, name):
    return section(page).locator(f"[data-chart={name}]").first


def read(figure, expression):
    """Of Plotly's own element, which is `plot`."""
    return figure.locator(".plot").evaluate(f"plot => {expression}")


def spot(figure, x, y=None):
    """The place on the screen of a point of a chart."""
    figure.evaluate("figure => figure.scrollIntoView({block: 'center'})")
    box = figure.locator(".nsewdrag").bounding_box()
    across = figure.locator(".plot").evaluate("(plot, x) => plot._fullLayout.xaxis.d2p(x)", x)
    down = box["height"] / 2 if y is None else read(figure, f"plot._fullLayout.yaxis.d2p({y})")
    return box["x"] + across, box["y"] + down


def press(page, place):
    if page.evaluate("navigator.maxTouchPoints"):
        page.touchscreen.tap(*place)
    else:
        page.mouse.move(*place)
        page.wait_for_selector(".hoverlayer > *", state="attached")
        page.mouse.click(*place)


def listed(page):
    return page.locator("[data-machine]:visible > :is(a, .name)").all_inner_texts()


def saved(page):
    with page.expect_download() as download:
        page.click("#save")
    text = download.value.path().read_bytes().decode()
    assert text.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(text[1:], newline="")))


def page_count(pdf):
    return len(re.findall(rb"/Type\s*/Page\b", pdf))


def test_each_link_lands_on_its_own_machine_and_leads_back(opened, plant):
    page = opened(plant)
    for number in (MACHINES, 7, 31):
        link = page.locator("[data-machine] a").filter(has_text=re.compile(f"^Pump {number}$"))
        link.click()
        heading = section(page).locator("h2")
        assert page.locator("h2:visible").all_inner_texts() == [f"Pump {number} · DE"]
        assert 0 <= heading.bounding_box()["y"] < 100
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        section(page).get_by_text("Work list").click()
        assert 0 <= link.bounding_box()["y"] < page.viewport_size["height"]
    assert page.locator(".js-plotly-plot").count() == page.locator("[data-drawn] .js-plotly-plot").count()
    assert page.locator("[data-drawn]").count() == 3


def test_the_list_and_the_figures_read_without_scripts(opened, plant):
    page = opened(plant, java_script_enabled=False)
    assert len(listed(page)) == MACHINES and not page.locator("#search").is_visible()
    assert "Repair now" in page.inner_text(".tiles") and "Schedule the work" in page.inner_text(".tiles")
    page.goto(f"{plant.as_uri()}#p2")
    assert re.search("Pump 2 .* against a baseline of .*BPFO", page.inner_text("body"), re.DOTALL)


def test_a_spectrum_zooms_switches_its_axes_and_shows_its_values(opened, plant, history):
    page = opened(plant, "#p1")
    envelope = chart(page, "envelope")
    kept = history.spectra("Pump 1", "DE")[
        read(envelope, "plot.closest('section').querySelector('[name=axis]').selectedIndex")
    ]
    hertz, amplitudes, _ = kept.envelope
    np.testing.assert_allclose(read(envelope, "plot.data[1].x"), hertz, rtol=1e-6)
    np.testing.assert_allclose(read(envelope, "plot.data[1].y"), amplitudes, rtol=0.035)
    assert {"BPFO", "2\u00d7BPFO"} <= {*envelope.locator(".annotation").all_text_contents()}

    whole = read(envelope, "plot.layout.xaxis.range")
    envelope.get_by_label("Zoom in").click()
    assert np.ptp(read(envelope, "plot.layout.xaxis.range")) == pytest.approx(np.ptp(whole) / 2)
    envelope.get_by_text("Reset").click()
    assert read(envelope, "plot.layout.xaxis.range") == whole
    if not page.evaluate("navigator.maxTouchPoints"):
        start, end = spot(envelope, 80), spot(envelope, 240)
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*end, steps=3)
        page.mouse.up()
        page.wait_for_function(
            "() => document.querySelector('#p1 [data-chart=envelope] .plot').layout.xaxis.range[0]"
        )
        assert read(envelope, "plot.layout.xaxis.range") == pytest.approx([80, 240], abs=2)
        page.mouse.move(*spot(envelope, hertz[amplitudes.argmax()]))
        envelope.locator(".hoverlayer").get_by_text(f"{amplitudes.max():.3g} {kept.envelope.unit}").wait_for()

    before = np.array(read(envelope, "plot.layout.xaxis.range"))
    section(page).locator("[name=unit]").select_option("orders")
    section(page).locator("[name=scale]").select_option("log")
    assert read(envelope, "plot.layout.xaxis.range") == pytest.approx(before * 60 / kept.rpm)
    for name in ("trend", "envelope", "velocity", "acceleration"):
        assert read(chart(page, name), "plot._fullLayout.yaxis.type") == "log"
    assert "orders" in chart(page, "waterfall").text_content()


def test_clicking_a_visit_shows_its_spectra_over_the_baselines(opened, plant):
    page = opened(plant, "#p1")
    trend, key = chart(page, "trend"), chart(page, "envelope").locator(".key")
    assert re.match("15 May 2025.*15 Jan 2025", key.text_content())
    press(page, spot(trend, "2025-03-16"))
    key.get_by_text("16 Mar 2025").wait_for()
    trend.locator(".hoverlayer").get_by_text("16 Mar 2025").wait_for()
    assert re.match("16 Mar 2025.*15 Jan 2025", key.text_content())
    assert read(chart(page, "waterfall"), "plot.data.map((trace) => trace.line.width > 1)") == [0, 1, 0, 0]
    page.wait_for_timeout(400)  # Two clicks in less would be a double click.
    press(page, spot(trend, "2025-02-14"))
    section(page).get_by_text("The visit of 2025-02-14 00:00 has no spectra").wait_for()


def test_the_cursor_starts_on_the_fault_and_can_be_set_with_harmonics_and_sidebands(opened, plant, history):
    page = opened(plant, "#p1")
    shown, envelope = section(page), chart(page, "envelope")

    def readout():
        return [row.split("\t") for row in shown.locator(".readout tbody tr").all_inner_texts()]

    assert [float(row[2]) for row in readout()] == pytest.approx(3.585 * np.arange(1, 5), rel=0.02)
    assert float(readout()[0][-1]) > 3  # times the baseline
    for name, value in {"hertz": "150", "harmonics": "2", "spacing": "30"}.items():
        shown.locator(f"[name={name}]").fill(value)
        shown.locator(f"[name={name}]").press("Enter")
    assert [float(row[1]) for row in readout()] == pytest.approx([150, 90, 120, 180, 210, 300], abs=3)
    assert read(envelope, "plot.data.slice(2).map((trace) => trace.x.length)") == [2, 8]

    shown.locator("[name=clear]").click()
    assert not readout()
    hertz, amplitudes = (np.array(read(envelope, f"plot.data[1].{name}")) for name in "xy")
    envelope.get_by_label("Zoom out").click()
    zoomed = read(envelope, "plot.layout.xaxis.range")
    press(page, spot(envelope, hertz[amplitudes.argmax()] + 1))
    shown.locator(".readout table").wait_for()
    assert read(envelope, "plot.layout.xaxis.range") == zoomed
    assert float(shown.locator("[name=hertz]").input_value()) == pytest.approx(
        hertz[amplitudes.argmax()], 1e-4
    )


def test_the_list_is_searched_filtered_and_saved(opened, plant, history):
    page = opened(plant)
    urgency = history.status()[0].urgency
    assert [row["machine"] for row in saved(page)] == [f"Pump {n}" for n in range(1, MACHINES + 1)]
    page.click(f".tiles [value={urgency}]")
    assert len(listed(page)) == FAILING and f"Showing {FAILING} of {MACHINES}" in page.inner_text("#filters")
    page.fill("#search", "3 BEARING pump")
    assert listed(page) == ["Pump 3 DE"]
    (row,) = saved(page)
    assert (row["urgency"], row["point"], row["fault"]) == (urgency, "DE", "bearing outer race")
    assert row["bearing"] == "6205"
    page.click("#clear")
    page.select_option("#change", "new")
    assert len(listed(page)) == FAILING
    page.click("#clear")
    page.click(".tiles [value=ok]")
    assert len(listed(page)) == MACHINES - FAILING and not page.locator(".machines").is_visible()


def test_the_list_prints_alone_with_every_name_and_the_evidence_on_request(opened, plant):
    page = opened(plant)
    assert "Pump 9" not in page.inner_text(".changes")
    assert page_count(page.pdf(format="A4")) == 1
    page.emulate_media(media="print")
    assert "Pump 9" in page.inner_text(".changes") and not page.locator("section:visible").count()
    page.emulate_media(media="null")

    page.fill("#search", "pump 4")  # Of these, one is not ok.
    page.evaluate("window.print = () => document.body.dataset.printed = ''")
    page.click("#print-evidence")
    page.wait_for_selector("[data-printed]")
    assert page.locator("section:visible h2").all_inner_texts() == ["Pump 4 · DE"]
    assert read(page.locator("section:visible [data-chart=waterfall]"), "plot.layout.width") == 700
    assert page.locator("section:visible figcaption").last.get_attribute("data-point") == "Pump 4 · DE"
    assert 2 <= page_count(page.pdf(format="A4")) <= 3
    assert not page.locator("section:visible").count()


def test_hostile_names_stay_text_on_the_page_in_the_charts_and_in_the_csv(opened, tmp_path):
    signals = [mbt.simulate(fault, seconds=2, visit=0) for fault in ("normal", "outer")]
    pair = mbt.diagnose(signals, explain=True, device="cpu")
    history, latest = mbt.History(tmp_path / "plant.db"), []
    for name in HOSTILE:
        names = dict.fromkeys(("asset", "point", "unit", "channel"), name)
        bearing = dataclasses.replace(pair[1].bearing, name=name)
        latest += history.add(
            [
                dataclasses.replace(one, **names, bearing=bearing, time=START + n * MONTH)
                for n, one in enumerate(pair)
            ]
        )
        history.note(name, START, name)
    mbt.write_report(history.review(latest=latest), tmp_path / "a.html", title=HOSTILE[0])
    page = opened(tmp_path / "a.html")
    assert sorted(row["machine"] for row in saved(page)) == sorted([HOSTILE[0], f"'{HOSTILE[1]}", HOSTILE[2]])
    for number, status in enumerate(history.review(), 1):
        name = status.status.asset
        page.goto(f"{page.url.partition('#')[0]}#p{number}")
        page.wait_for_selector(f"#p{number}[data-drawn]")
        assert section(page).locator("h2").text_content() == f"{name} · {name}"
        for kind in ("trend", "envelope", "panel"):
            assert name.split()[0] in chart(page, kind).locator(".ytitle").text_content()
    assert page.title() == HOSTILE[0] and not page.locator("img, svg a").count()


@pytest.mark.parametrize("opened", ["phone"], indirect=True)
def test_long_names_fit_and_a_line_is_found_in_a_baseline_whose_speed_is_the_nameplates(opened, tmp_path):
    name, (one,) = "vibration_" * 12, mbt.diagnose(mbt.simulate("outer"), time=START, device="cpu")
    history = mbt.History(tmp_path / "plant.db")
    for month, rpm in enumerate([1.025 * one.rpm, one.rpm]):
        axes = [dataclasses.replace(one, rpm=rpm, channel=f"{name}{n}", sensor="") for n in (1, 2)]
        history.add(axes, asset=name, point=name, time=START + month * MONTH)
    mbt.write_report(history, tmp_path / "a.html")
    page = opened(tmp_path / "a.html", "#p1")
    assert section(page).locator(".readout tbody td:last-child").all_inner_texts() == ["1"] * 4
    assert name in section(page).locator("[name=axis]").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_every_models_view_is_drawn(opened, tmp_path, diagnoses):
    flat = mbt.diagnose(np.zeros(5000), fs=8000, explain=True)[0]
    rows = [dataclasses.replace(one, asset=name) for name, one in (diagnoses | {"flat": flat}).items()]
    mbt.write_report(rows, tmp_path / "a.html")
    page, titles = opened(tmp_path / "a.html"), []
    for number in range(1, len(rows) + 1):
        page.goto(f"{page.url.partition('#')[0]}#p{number}")
        page.wait_for_selector(f"#p{number}[data-drawn]")
        last = section(page).locator("figure").last
        assert last.locator(".heatmaplayer image, .scatterlayer path").count()
        titles.append(re.split("[: ]", last.locator("h4").inner_text())[0])
    assert sorted(titles) == ["Order", "SHAP", "Scalogram", "Waveform"]
