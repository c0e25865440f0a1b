import dataclasses
from html.parser import HTMLParser

import pytest

import mbt
from mbt.report import page


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def results():
    machines = [mbt.simulate(fault, seconds=2, snr_db=6) for fault in ("normal", "outer", "outer")]
    names = ["calm fan", "<script>alert(1)</script>", "<script>alert(1)</script>"]
    recordings = [
        dataclasses.replace(one, asset=name, unit='"><img>')
        for one, name in zip(machines, names, strict=True)
    ]
    return mbt.diagnose(recordings, explain=True, device="cpu")


def test_the_page_is_ranked_self_contained_and_keeps_names_as_text(results, tmp_path):
    mbt.write_report(results, tmp_path / "a.html")
    found = Page(tmp_path / "a.html")
    assert (
        found.text.index("<script>alert(1)</script>")
        < found.text.index("2 of 2")
        < found.text.index("calm fan")
    )
    assert not {"script", "img", "link"} & {tag for tag, _ in found.tags}
    anchors = {f"#{about['id']}" for _, about in found.tags if "id" in about}
    links = [about["href"] for _, about in found.tags if "href" in about]
    assert links and all(link in anchors or link.startswith("data:image/") for link in links)
    assert found.text.count("BPFO 3.585") == sum(about.get("role") == "img" for _, about in found.tags) == 3


def test_a_fault_without_a_name_is_listed_to_visit_under_its_place_in_the_batch(tmp_path):
    pump = mbt.Diagnosis(label="outer", reason="", faults=("outer",), strength=9, asset="pump")
    mbt.write_report([pump, pump, dataclasses.replace(pump, asset=None, strength=20)], tmp_path / "a.html")
    to_visit = Page(tmp_path / "a.html").text.partition("Recordings, worst first")[0]
    assert to_visit.index("batch[2]") < to_visit.index("pump")


def test_past_the_limit_rows_stay_and_figures_go(results, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_DETAILED", 2)
    mbt.write_report(results, tmp_path / "a.html")
    found = Page(tmp_path / "a.html")
    assert "calm fan" in found.text and "for the first 2" in found.text
    assert [tag for tag, _ in found.tags].count("section") == 2


def test_a_failure_leaves_the_old_report_whole(results, tmp_path):
    (tmp_path / "a.html").write_text("old")
    with pytest.raises(AttributeError):
        mbt.write_report([dataclasses.replace(results[0], evidence="broken")], tmp_path / "a.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
