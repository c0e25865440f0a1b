"""The report of a large plant: 500 three-axis machines with a year of monthly visits."""

import time

import pytest

import mbt
from tests.report import pages

MACHINES, SOUND_YEARS = 500, 4
FAULTS = ("outer", "inner", "ball")


@pytest.fixture(scope="module")
def years():
    """Each point is deflated alone, so filing the same year under many machines saves the report nothing."""
    faults = [*FAULTS, *["normal"] * SOUND_YEARS]
    return [pages.year(fault, seed, seconds=4) for seed, fault in enumerate(faults)]


@pytest.mark.parametrize("failing", [50, MACHINES])
def test_a_report_of_500_machines(benchmark, years, failing, tmp_path, capsys):
    history, path = mbt.History(tmp_path / "plant.db"), tmp_path / "report.html"
    for n in range(MACHINES):
        year = years[n % len(FAULTS) if n < failing else len(FAULTS) + n % SOUND_YEARS]
        history.add(year, asset=f"Pump {n + 1}", point="DE")
    history.status()  # compiles, where that has not been done
    start, cpu_start = time.perf_counter(), time.process_time()
    benchmark.pedantic(mbt.write_report, (history, path))
    found = {"write_s": time.perf_counter() - start, "write_cpu_s": time.process_time() - cpu_start}
    found["megabytes"] = path.stat().st_size / 1e6

    with pages.chromium() as browser:
        page = browser.new_page()
        start = time.perf_counter()
        page.goto(path.as_uri())
        found["open_s"] = time.perf_counter() - start
        start = time.perf_counter()
        page.locator(".machines .name a").first.click()  # at once, so before the library has loaded
        page.wait_for_selector("section:target[data-drawn]")
        found["first_click_s"] = time.perf_counter() - start
        assert page.locator("section:target [data-chart=waterfall] .trace").count() == 12
    benchmark.extra_info.update(found)
    with capsys.disabled():
        print(f"\n{failing} failing:", ", ".join(f"{name} {value:.2f}" for name, value in found.items()))
    assert found["write_s"] < 10 and found["megabytes"] < 20 and found["first_click_s"] < 2
