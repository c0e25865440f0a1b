import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import mbt
from mbt.cli import main
from mbt.fleet import Runner

SETTINGS = ["--fs", "12000", "--rpm", "1772", "--bearing", "6205", "--workers", "1", "--quiet", "--json"]


@pytest.fixture
def track(tmp_path, monkeypatch, capsys):
    """A folder with three monthly visits to a pump, the last with a fault, and the command to run on it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pump").mkdir()
    for month, fault in enumerate(["normal", "normal", "outer"], 1):
        np.save(f"pump/DE_2024-0{month}-15.npy", mbt.simulate(fault, seed=1, visit=month).samples)

    def run(*arguments):
        code = main(["track", *arguments, "--history", "plant.db", *SETTINGS])
        out, err = capsys.readouterr()
        return code, json.loads(out or "[]"), err

    return run


def test_a_folder_is_tracked_once_and_a_repair_ends_the_alarm(track, monkeypatch):
    code, (status,), _ = track("pump", "--report", "report.html", "--out", "status.csv")
    assert (code, status["asset"], status["fault"], status["since"]) == (
        3,
        "pump/DE",
        "outer",
        "2024-03-15T00:00:00",
    )
    assert "Outer race" in Path("report.html").read_text(encoding="utf-8")

    def nothing_to_do(self, entries, skip):
        assert len(skip) == len(entries) == 3
        yield from ()

    monkeypatch.setattr(Runner, "batches", nothing_to_do)
    assert track("pump", "--out", "status.csv")[:2] == track()[:2] == (3, [status])
    assert track("--at", "2024-02-20")[0] == 0
    code, (status,), _ = track("--asset", "pump/DE", "--repaired", "2024-03-20")
    assert (code, status["fault"], status["change"]) == (4, None, "repaired")


def test_a_point_of_the_plant_that_has_no_file_is_in_the_report(track):
    points = "\n".join(f'points.{name} = {{ files = "**/{name}_*.npy" }}' for name in ("DE", "NDE"))
    Path("plant.toml").write_text(f"[machines.pump]\n{points}\n")
    track("pump", "--plant", "plant.toml", "--report", "report.html")
    assert "pump · NDE" in Path("report.html").read_text(encoding="utf-8")


def test_an_unclear_date_is_refused_with_its_cause_and_the_rest_is_kept(track):
    for name in ("DE_03-04-2024", "DE"):
        np.save(f"pump/{name}.npy", mbt.simulate("normal").samples)
    _, (status,), err = track("pump")
    assert status["visits"] == 3 and err.count("has no time") == 2 and "month" in err
    assert track("pump/DE.npy")[0] == 2 and track("pump/DE.npy", "--time", "2024-04-01")[1][0]["visits"] == 4


def test_neither_the_history_nor_a_broken_file_becomes_a_point(track):
    Path("pump/DE_2024-04-15.npy").write_bytes(b"cut off")
    for _ in range(2):
        code, (status,), err = track(".", "--asset", "pump", "--out", "status.csv", "--report", "report.html")
        assert (code, status["visits"], err.count("Not used")) == (3, 4, 1)


def test_the_history_and_other_files_are_not_overwritten(track, tmp_path):
    assert track()[0] == track("pump", "--out", "plant.db", "--force")[0] == 2
    (tmp_path / "plant.db").write_text("Mine.")
    code, _, err = track("pump")
    assert code == 2 and "not a history" in err and (tmp_path / "plant.db").read_text() == "Mine."


def test_a_path_that_leaves_the_machine_in_doubt_is_refused(track):
    for fan in ("Fan A", "Fan B"):
        shutil.copytree("pump", f"{fan}/motor")
    _, statuses, err = track(".")
    assert [one["asset"] for one in statuses] == ["pump/DE"] and "give `asset`" in err
    assert track("Fan A")[0] == 3 and track("Fan B")[0] == 2
    _, (status,), _ = track("Fan B", "--asset", "Fan B")
    assert (status["asset"], status["visits"], len(track()[1])) == ("Fan B", 3, 3)


def test_the_history_command_corrects_and_undoes(track, capsys):
    def history(*arguments):
        code = main(["history", "plant.db", *arguments])
        return code, "".join(capsys.readouterr())

    assert history("log")[0] == 2
    track("pump")
    pump = ("--asset", "pump/DE", "--time", "2024-03-15")
    assert history("acknowledge", *pump, "--text", "Order 7") == (
        0,
        "1. acknowledge pump/DE · 2024-03-15 00:00:00: Order 7\n",
    )
    assert track()[1][0]["acknowledged"]
    assert history("remove", *pump)[0] == 0 and track("pump")[0] == 0
    assert history("undo", "2")[0] == 0 and track()[0] == 3
    assert (
        history("move", "--asset", "pump/DE", "--to-asset", "P1")[0] == 0 and track()[1][0]["asset"] == "P1"
    )
    assert history("rebase", "--asset", "P1", "--time", "2142-01-01")[0] == 2
    assert [(one["verb"], bool(one["undone"])) for one in json.loads(history("log", "--json")[1])] == [
        ("acknowledge", False), ("remove", True), ("move", False),
    ]  # fmt: skip


def test_the_table_shows_the_notes_of_the_diagnoses(track, capsys):
    samples = mbt.simulate("normal", seed=1, visit=4).samples
    np.savez("pump/DE_2024-04-15.npz", signal=samples, fs=48_000)
    main(["track", "pump/DE_2024-04-15.npz", "--history", "plant.db", *SETTINGS[:-1]])
    out = capsys.readouterr().out
    assert "Note: The file states 48000 Hz" in out and "level was not checked" in out


def test_a_cluster_fills_the_same_history(track):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        code, (status,), _ = track("pump", "--scheduler", cluster.scheduler_address)
    assert (code, status["fault"], status["visits"]) == (3, "outer", 3)


@pytest.mark.parametrize("form", [SETTINGS, SETTINGS[:-1]])
def test_growth_that_no_one_recording_shows_sets_the_exit_code_of_diagnose(form, tmp_path, capsys):
    for month, gain in enumerate([1, 1, 6, 6], 1):
        samples = gain * mbt.simulate("normal", seed=1, visit=month + 1).samples
        np.save(tmp_path / f"DE_2024-0{month}-15.npy", samples)
    assert [main(["diagnose", str(path), *form]) for path in sorted(tmp_path.iterdir())] == [0] * 4
    assert main(["diagnose", str(tmp_path), *form]) == 3


@pytest.mark.parametrize(("options", "code"), [([], 4), (["--time-format", "%d-%m-%Y"], 3)])
def test_a_trend_that_lacks_a_file_of_unclear_date_is_not_ok(options, code, tmp_path, capsys):
    for month, (day, gain) in enumerate([(13, 1), (14, 1), (15, 1), (5, 6), (7, 6)], 1):
        samples = gain * mbt.simulate("normal", seed=1, visit=month + 1).samples
        np.save(tmp_path / f"pump_{day:02}-{month:02}-2024.npy", samples)
    assert main(["diagnose", str(tmp_path), *SETTINGS[:-1], *options]) == code
    assert ("`time_format`" in capsys.readouterr().out) == (not options)
