import json

import numpy as np
import pytest

import mbt
from mbt import fleet
from mbt.cli import main
from mbt.core.levels import NO_UNIT
from mbt.fleet import work
from mbt.models.class_names import announcement
from mbt.report import scripting
from tests.fleet.probe import Probe
from tests.report.pages import unpacked

RATES = ["--fs", "12000", "--rpm", "1772", "--workers", "1"]
SETTINGS = [*RATES, "--bearing", "6205"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    (tmp_path / "in").mkdir()
    np.save("in/calm.npy", mbt.simulate("normal", seconds=4).samples)
    np.save("in/worn.npy", mbt.simulate("outer", seconds=4, snr_db=6).samples)
    np.save("in/zero.npy", np.zeros(9000))
    return tmp_path


def test_help_imports_nothing_heavy(fresh_python):
    script = """
        import runpy, sys
        sys.argv = ["mbt", "--help"]
        try:
            runpy.run_module("mbt", run_name="__main__")
        except SystemExit as stop:
            assert stop.code == 0 and not {"numpy", "torch", "rich"} & sys.modules.keys()
    """
    assert {"demo", "diagnose", "train"} <= set(fresh_python(script).split())


def test_a_folder_gives_a_table_exports_and_a_report(folder, capsys):
    for _ in range(2):  # The second run must not take the first one's outputs for recordings.
        assert (
            main(
                [
                    "diagnose",
                    "in",
                    *SETTINGS,
                    "--report",
                    "in/a.html",
                    "--csv",
                    "in/a.csv",
                    "--out",
                    "a.json",
                ]
            )
            == 3
        )
        rows = [line.split()[1] for line in capsys.readouterr().out.splitlines()[1:-2]]
        assert rows == ["outer", "bad-data", "normal"]
    assert [row["label"] for row in json.loads((folder / "a.json").read_text())] == rows
    assert main(["diagnose", "in", *SETTINGS, "--json", "a.json"]) == 2
    assert "Order map" in unpacked((folder / "in/a.html").read_text(), "panels")[0][-1]["title"]
    assert not list(folder.rglob("*.journal"))


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["in/calm.npy", *SETTINGS], 0, "normal"),
        (["in/calm.npy", "in/zero.npy", *SETTINGS], 4, "bad-data"),
        (["in/worn.npy", "gone.mat", *SETTINGS], 3, "gone.mat does not exist"),
        (["in/worn.npy", *RATES, "--bearing", "bpfo=3.585,bpfi=5.415,bsf=2.357,ftf=0.398"], 3, "outer"),
        (
            ["in/worn.npy", *RATES, "--bearing", "balls=9,ball_diameter=7.94,pitch_diameter=39.04"],
            3,
            "outer",
        ),
        (["in/worn.npy"], 2, "no sampling rate"),
        (["in", "--workers", "1"], 2, "None of the other 2"),
        (["in", *RATES, "--bearing", "bpfo=3"], 2, "lacks bpfi"),
        (["in", *SETTINGS, "--fs", "nan"], 2, "positive number"),
        (["in", *SETTINGS, "--model", "in/calm.npy"], 2, "not an mbt model"),
        (["in", *SETTINGS, "--report", "no/a.html"], 2, "folder is missing"),
        (["in", *SETTINGS, "--out", "in/calm.npy"], 2, "one of the inputs"),
        (["--csv", "in/calm.npy", "in/worn.npy", *SETTINGS], 2, "not an earlier output"),
        (["in", *SETTINGS, "--json", "new.json"], 2, "give --out new.json"),
    ],
)
def test_exit_codes_tell_a_fault_from_a_failure(capsys, arguments, code, said):
    assert main(["diagnose", *arguments]) == code
    printed = capsys.readouterr()
    assert said in (printed.err if code == 2 else printed.out) and "Traceback" not in printed.err


@pytest.mark.parametrize(
    "command",
    [
        ["diagnose", "in/calm.npy", *SETTINGS, "--out"],
        ["diagnose", "in/calm.npy", *SETTINGS, "--report"],
        ["demo", "--report"],
        ["train", "in/calm.npy", "in/worn.npy", "--labels=good,worn", "--fs=12000", "--model=knn", "--out"],
    ],
    ids=lambda command: command[0] + command[-1],
)
def test_an_output_replaces_a_users_file_only_by_force(folder, capsys, command):
    (mine := folder / "mine.csv").write_text("time;g\n0;unreadable\n")
    assert main([*command, "mine.csv"]) == 2 and "--force" in capsys.readouterr().err
    assert "unreadable" in mine.read_text()
    assert main([*command, "mine.csv", "--force"]) == 0 and b"unreadable" not in mine.read_bytes()
    assert main([*command, "mine.csv"]) == 0


def test_an_input_is_never_an_output(folder):
    kept = {"in/list.csv": "file,fs\ncalm.npy,12000\n", "pump.json": '{"site": "north"}'}
    for name, text in kept.items():
        (folder / name).write_text(text)
    assert main(["diagnose", "in/calm.npy", "pump.json", *SETTINGS, "--json"]) == 4
    assert main(["diagnose", "in/calm.npy", "pump.json", *SETTINGS, "--out", "pump.json", "--force"]) == 2
    assert main(["diagnose", "in", "--out", "in/list.csv", "--force"]) == 2
    assert {name: (folder / name).read_text() for name in kept} == kept


@pytest.mark.parametrize("outputs", [[], ["--report", "a.html"]])
def test_the_same_command_resumes_after_ctrl_c(folder, monkeypatch, capsys, outputs):
    started, run = [], work.run

    def interrupted_once(task, model):
        started.append(len(task.bundles))
        if len(started) == 2:
            raise KeyboardInterrupt
        return run(task, model)

    monkeypatch.setattr(work, "run", interrupted_once)
    (folder / "a.html").touch()
    assert main(["diagnose", "in", *SETTINGS, *outputs]) == 130
    assert (folder / "a.html").read_text() == ""
    assert main(["diagnose", "in", *SETTINGS, *outputs]) == 3
    assert sum(started[2:]) == 3 - started[0] and "Resuming" in capsys.readouterr().err
    drawn = unpacked((folder / "a.html").read_text(), "charts")
    assert sum("envelope" in data["visits"][0]["axes"][0] for data in drawn) == (2 if outputs else 0)


def test_the_input_options_reach_the_model_from_the_shell_and_from_python(folder, monkeypatch):
    rows = np.c_[np.random.default_rng(0).standard_normal(4000), np.arange(4000) % 200 < 20]
    np.savetxt("a.csv", rows, delimiter=",", header="Lüfter,Geber", comments="", encoding="cp1252")
    blocks, answer = [], Probe.answer

    def watched(model, block, **options):
        blocks.append(block)
        return answer(model, block, **options)

    monkeypatch.setattr(Probe, "answer", watched)
    monkeypatch.setattr(fleet, "as_model", lambda _: Probe(folder / "log"))
    options = {"fs": 8000, "unit": "g", "tacho": "Geber", "pulses": 2, "iso_class": "large-rigid"}
    options |= {"encoding": "cp1252", "model": "probe"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    assert main(["diagnose", "a.csv", *flags, "--rpm=900:1800", "--bearing=6205", "--bearing=6312 C3"]) == 3
    (row,) = mbt.diagnose_files("a.csv", rpm=(900, 1800), bearing=["6205", "6312 C3"], **options)
    assert row.channel == "Lüfter" and len(blocks) == 2
    for block in blocks:
        assert (block.rpm, block.unit, block.pulses, block.iso_class) == ((900, 1800), "g", 2, "large-rigid")
        assert len(block.bearing) == 2 and block.tacho.tolist() == rows[:, 1].tolist()


def test_a_high_level_needs_work_though_the_bearing_is_sound(capsys):
    shaking = 0.4 * np.sin(2 * np.pi * 1772 / 60 * np.arange(48_000) / 12_000)  # 15 mm/s RMS
    np.save("fan.npy", shaking + 0.1 * np.load("in/calm.npy"))
    assert main(["diagnose", "fan.npy", *SETTINGS, "--unit", "g", "--json"]) == 3
    (row,) = json.loads(capsys.readouterr().out)
    assert (row["faults"], row["urgency"]) == ([], "act")


def test_training_says_which_class_it_took_as_healthy(capsys):
    command = ["train", "in/calm.npy", "in/worn.npy", "--fs=12000", "--model=knn", "--out=a.mbt", "--quiet"]
    assert main([*command, "--labels=neu,alt", "--healthy=neu"]) == 0
    assert announcement(["neu"]) in capsys.readouterr().out
    assert main(["diagnose", "in/calm.npy", "--fs=12000", "--model=a.mbt"]) == 0
    assert main([*command, "--labels=ok,alt", "--healthy="]) == 0 and not mbt.load("a.mbt").healthy


def test_train_then_diagnose(folder, capsys):
    (folder / "list.csv").write_text("file,fs,label\nin/calm.npy,12000,good\nin/worn.npy,12000,worn\n")
    assert main(["train", "list.csv", "--model", "knn", "--out", "a.mbt"]) == 0
    assert "Held out for good, worn: stretches of the training recordings" in capsys.readouterr().out
    named = ["in/calm.npy", "in/worn.npy", "--fs", "12000", "--model", "knn", "--out", "a.mbt"]
    assert main(["train", *named]) == main(["train", *named, "--labels", "good"]) == 2
    options = ["--labels", "good,worn", "--segment", "0.2", "--features", "p6,rms,kurtosis"]
    assert main(["train", *named, *options, "--json"]) == 0
    assert (mbt.load("a.mbt").length, mbt.load("a.mbt").columns.tolist()) == (2400, [3, 5, 6])
    assert json.loads(capsys.readouterr().out)["labels"] == ["good", "worn"]
    assert (
        main(["diagnose", "list.csv", "--model", "a.mbt", "--workers", "1", "--json", "--report", "a.html"])
        == 3
    )
    assert [row["label"] for row in json.loads(capsys.readouterr().out)] == ["worn", "good"]
    drawn = unpacked((folder / "a.html").read_text(), "panels")
    assert len(drawn) == 2 and all("SHAP contributions" in panels[-1]["title"] for panels in drawn)


def test_the_real_manifest_yields_one_report(data, folder):
    assert (
        main(
            [
                "diagnose",
                str(data / "manifest.csv"),
                "--workers",
                "1",
                "--report",
                "a.html",
                "--out",
                "a.json",
            ]
        )
        == 3
    )
    rows = json.loads((folder / "a.json").read_text())
    assert len(rows) == 123 and "bad-data" not in {row["label"] for row in rows}
    assert {note for row in rows for note in row["notes"]} <= {NO_UNIT}
    page = (folder / "a.html").read_text()
    # Each point is drawn once, and 32 of the recordings are four visits to each of 8 points.
    views = [panels[-1]["title"].partition(":")[0] for panels in unpacked(page, "panels")]
    assert views == ["Order map"] * (123 - 32 + 8)
    assert (len(page) - len(scripting.library().text)) / 123 < 25_000
