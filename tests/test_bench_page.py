"""The timings on the pages, from made-up results."""

import pytest

from bench import page, results

MACHINE = {
    "processor": "X1",
    "threads": 2,
    "vector unit": "AVX2",
    "gpu": None,
    "python": "3.11",
    "libraries": {},
}


def gate(file="test_cwt.py", **changes):
    row = {"ms": 2.0, "cold_ms": 9.0, "target": 3, "peer": "best", "ratio": 4.0, "passed": True, "file": file}
    return (
        row | {"peers_ms": {"best": 8.0}, "peer_scale": 1, "shown": [], "job": None, "reruns": None} | changes
    )


@pytest.mark.parametrize(("path", "block"), [(page.PAGE, page.cpu_block), (page.README, page.readme_block)])
def test_a_page_keeps_each_miss_and_says_which_time_is_an_estimate(path, block):
    eight = {"peers_ms": {"best": 8.0, "slow": 7.0, "fast": 1.0}, "shown": ["slow", "fast"]}
    gates = {
        "builtin[short]": gate(job="One record", passed=False, **eight),
        "signal_to_class[compact-float32-3-1]": gate(ratio=2.5, passed=False),
        "shapley[svm-500-300]": gate(peer_scale=500),
    }
    text = page.with_block(path.read_text(), "cpu", block({"machine": MACHINE, "gates": gates}))
    assert "| One record | 2 | 4 **(missed)** | 3 | 0.5 |" in text
    assert "| 2.5 **(missed)** |" in text and "| `compact`, 32 windows | not measured |" in text
    assert "| `shap`, estimated: one row's time x 500 | 8 | 4 | 3 |" in text


def test_a_miss_that_has_no_row_is_counted_in_words():
    assert set(page.SUBJECTS) == {path.name for path in (results.ROOT / "bench").glob("test_*.py")}
    gates = {"a[1]": gate(passed=False), "a[2]": gate(passed=False), "b": gate()}
    gates["c"] = gate("test_shapley.py", passed=False)
    said = page.verdict({"gates": gates})
    assert said.startswith(
        "1 of the 4 gates that ran passed. **Missed:** 2 for wavelet transforms; 1 for SHAP."
    )


def test_a_row_of_costs_gives_its_range_and_is_missed_if_its_dearest_gate_is():
    gates = {
        "real_recordings[a]": gate(ratio=0.5, target=1 / 1.5, passed=False),
        "real_recordings[b]": gate(ratio=1.0, target=1 / 1.5),
    }
    text = "\n".join(page.costs_block({"gates": gates}))
    assert "of their size | 1 to 2 **(missed)** | 1.5 |" in text and "10 s | not measured |" in text


def test_the_share_of_reruns_stands_beside_its_figure():
    found = {"machine": MACHINE, "gates": {"signal_to_class[paper-int8-1.5-32]": gate(reruns=1 / 16)}}
    assert any(
        line.startswith("| `paper`, 32 windows, 6% rerun in float32 | 2 |") for line in page.cpu_block(found)
    )


def test_a_file_that_runs_again_replaces_its_own_gates_on_the_same_hardware_alone():
    earlier = {"machine": MACHINE, "gates": {"kept": gate(), "renamed": gate("test_b.py")}}
    rest, new = results.without(earlier, {"test_b.py"}), {"new": gate("test_b.py")}
    assert list(results.merged(rest, MACHINE, new)["gates"]) == ["kept", "new"]
    assert list(results.merged(rest, MACHINE | {"vector unit": "AVX512"}, new)["gates"]) == ["new"]


@pytest.mark.parametrize("kept", sorted(results.published("cpu").parent.glob("*.json")))
def test_the_pages_show_the_published_results(kept):
    for path, place, block in page.BLOCKS[kept.stem]:
        assert page.with_block(path.read_text(), place, block(results.read(kept))) == path.read_text()
