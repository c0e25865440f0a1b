import json

from mbt.cli import main


def test_the_demo_finds_what_it_put_in(tmp_path, capsys):
    assert main(["demo", "--json", "--report", str(tmp_path / "demo.html")]) == 0
    found = {(row["asset"], row["point"]): row for row in json.loads(capsys.readouterr().out)}
    pump = next(iter(found.values()))
    assert (pump["asset"], pump["fault"], pump["urgency"]) == ("Feed pump", "outer", "act")
    assert found["Feed pump", "free end"]["heard_from"] == "drive end"
    assert found["Cooling fan", "drive end"]["fault"] == "unbalance"
    assert found["Compressor", "drive end"]["fault"] == "inner"
    assert found["Conveyor motor", "drive end"]["change"] == "repaired"
    gearbox = found["Kiln gearbox", "input side"]
    assert (gearbox["fault"], gearbox["shaft"], gearbox["urgency"]) == ("gear", "output", "plan")
    assert found["Extractor", "drive end"]["fault"] == "belt"
    assert found["Mixer", "drive end"]["urgency"] == "ok"
    page = (tmp_path / "demo.html").read_text()
    assert page.count('<div data-packed="charts">') == page.count('<div data-packed="panels">') == len(found)
    assert len(page.encode()) < 3e6
