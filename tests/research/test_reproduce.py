import csv
import json

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.dummy import DummyClassifier

import mbt
from mbt import cli
from mbt.models.builtin import shipped
from mbt.nn import training
from mbt.research import cwru, outcome, tasks
from mbt.research.estimators import BASELINES, COMPACT, custom
from mbt.research.lab import CLEAN, EFFORTS, Condition, Effort, Lab
from mbt.research.reproduce import EXPERIMENTS, reproduce

OWN = """
from sklearn.dummy import DummyClassifier

def guess():
    return DummyClassifier(strategy="constant", constant={})
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


def lab_in(folder, data, effort=EFFORTS["tiny"]):
    folder.mkdir(exist_ok=True)
    return Lab(tasks.Data(data), folder, folder, effort, progress=False)


# "paper" differs from "noise" only in its preset, and the others have tests of their own.
@pytest.mark.parametrize(
    "name", [name for name in EXPERIMENTS if not name.startswith(("paper", "shap", "built-in", "desig"))]
)
def test_a_tiny_run_writes_tables_figures_and_their_origin(name, stand_ins, out):
    found = reproduce(name, stand_ins, out=out, mode="tiny", device="cpu", progress=False)
    saved = json.loads((out / name / "results.json").read_text())
    assert saved["settings"]["mode"] == "tiny" and saved["versions"]["mbt"] == mbt.__version__
    if name not in ("impacts", "monitoring"):
        assert saved["sha256"]["cwru/97.mat"] == cwru.checksum(stand_ins / "cwru/97.mat")
    for table in found.tables:
        with (out / name / f"{table.name}.csv").open(encoding="utf-8") as stream:
            assert len(list(csv.DictReader(stream))) == len(saved["tables"][table.name]) > 0
    assert found.claims and all((out / name / f"{each}.png").stat().st_size > 5000 for each in found.figures)
    assert ("not reproduced" in str(found)) == (name == "noise")
    if name == "noise":  # Two steps of training refute nothing.
        assert "does not hold" not in str(found)


def test_the_built_in_model_is_made_by_one_command(stand_ins, out):
    reproduce("built-in-weights", stand_ins, out=out, mode="tiny", progress=False)
    made = mbt.load(out / "built-in-weights/weights.mbt")
    assert made.calibration != shipped().calibration
    assert mbt.diagnose(mbt.simulate(), model=made)[0].probabilities


def test_the_other_two_tables_run_from_the_same_command(stand_ins, out):
    assert "| Torino |" in str(reproduce("shap", stand_ins, out=out, mode="tiny"))
    assert list((out / "shap").glob("*.png"))
    rows = {
        row["Measure"]: row for row in reproduce("built-in", stand_ins, out=out, mode="tiny").tables[0].rows
    }
    assert rows["CWRU, HIT and IMS, healthy: called faulty"]["Of"] == 2 and "not run" in str(
        rows["ADI, race faults: right part"]
    )


def test_the_command_takes_an_estimator_from_a_file(stand_ins, out, tmp_path, capsys):
    (tmp_path / "own.py").write_text(OWN.format(2))
    options = ["--data", str(stand_ins), "--out", str(out), "--estimator", f"{tmp_path}/own.py:guess"]
    assert cli.main(["reproduce", "splits", "--tiny", "--json", "--device", "cpu", *options]) == 0
    rows = {row["Estimator"]: row for row in json.loads(capsys.readouterr().out)["tables"]["accuracy"]}
    assert (rows["guess"]["Blocks of time"], rows["guess"]["Held-out rig"]) == (25, 0)


def test_an_edited_estimator_is_never_given_its_old_scores(stand_ins, tmp_path):
    lab = lab_in(tmp_path, stand_ins)

    def called(estimator):
        (found,) = lab.score("", estimator, lab.data.time_blocks(), [CLEAN])[CLEAN]
        return int(np.sum(found["confusion"], axis=0).argmax())

    for constant in (1, 3):
        (tmp_path / "own.py").write_text(OWN.format(constant))
        assert called(custom(f"{tmp_path}/own.py:guess")) == constant
        assert called(custom(DummyClassifier(strategy="constant", constant=constant), "own")) == constant


def test_an_interrupted_run_resumes_and_a_finished_one_is_not_repeated(stand_ins, tmp_path, monkeypatch):
    effort, steps, step = Effort(runs=2, epochs=2, steps=2, batch=4, tested=8), [], training.step

    def score(folder):
        lab = lab_in(tmp_path / folder, stand_ins, effort)
        return lab.score("", BASELINES["WDCNN"], lab.data.time_blocks(), [Condition(0)])[Condition(0)]

    def interrupted(*arguments):
        steps.append(1)
        if len(steps) == 7:
            raise KeyboardInterrupt
        step(*arguments)

    whole = score("whole")
    monkeypatch.setattr(training, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        score("stopped")
    assert score("stopped") == score("stopped") == whole and len(steps) == 8 + 1
    assert whole[0]["history"] != whole[1]["history"]


def test_no_sample_lies_on_two_sides(stand_ins):
    data = tasks.Data(stand_ins)
    specimens = [data.held_out_specimen(fold) for fold in range(3)]
    for task in (data.time_blocks(10), data.random_windows(0), data.held_out_load(), *specimens):
        taken = [
            (signal.recording.source, signal.start + index)
            for signal in task.train + task.validation + task.test
            for index in range(len(signal.recording.samples))
        ]
        assert len(taken) == len(set(taken))
        assert {signal.label for signal in task.test} == set(task.labels)
    held = [{s.recording.source for s in task.test if s.label != "normal"} for task in specimens]
    assert len(set.union(*held)) == 9
    assert not any(
        s.recording.source in own for task, own in zip(specimens, held, strict=True) for s in task.train
    )
    assert {len(signal.recording.samples) for signal in data.time_blocks().train} == {
        10920
    }  # all at one rate


def test_test_windows_get_the_stated_noise(stand_ins, tmp_path):
    lab = lab_in(tmp_path, stand_ins)
    task = lab.data.time_blocks()
    (clean, truth), (noisy, same) = (
        lab.test_windows(task, each, 0, 3) for each in (CLEAN, Condition(-4, "pink"))
    )
    assert np.bincount(truth).tolist() == [3] * 4 and (truth == same).all()
    assert 20 * np.log10(clean.std(1) / (noisy - clean).std(1)) == pytest.approx(-4)


@pytest.mark.parametrize(
    ("ahead", "behind", "verdict"),
    [
        (0.95, 0.90, "holds"),
        (0.92, 0.90, "holds, by less"),
        (0.90, 0.90, "does not hold"),
        (0.8, 0.9, "does not hold"),
    ],
)
def test_a_claimed_lead_is_judged_against_the_spread(ahead, behind, verdict):
    def judged(count):
        return outcome.lead("", *([{"accuracy": a, "count": count}] * 3 for a in (ahead, behind)), 4)[
            "Verdict"
        ]

    assert (judged(10_000), judged(5)) == (verdict, "undecided")


@pytest.mark.parametrize("name", ["report.md", "results.json", "scores.csv", "chart.png"])
def test_a_users_file_in_the_folder_is_replaced_only_by_force(tmp_path, monkeypatch, name):
    table = outcome.Table("scores", "", [{"Name": "=a", "Score": outcome.Spread.of([0.1, 0.7])}, {"n": 1}])
    monkeypatch.setitem(EXPERIMENTS, "impacts", lambda _: outcome.Outcome([table], [], {"chart": Figure()}))
    command = ["reproduce", "impacts", "--out", str(tmp_path), "--device", "cpu"]
    assert cli.main(command) == cli.main(command) == 0
    (mine := tmp_path / "impacts" / name).write_text("mine")
    assert cli.main(command) == 2 and mine.read_text() == "mine"
    assert cli.main([*command, "--force"]) == 0 and mine.read_bytes() != b"mine"


def test_names_stay_text_in_tables():
    table = outcome.Table("t", "", [{"Estimator": "=1|<b>", "Accuracy": outcome.Spread.of([0.5, 0.7])}])
    assert table.markdown().endswith(r"| =1\|&lt;b> | 60.00 ± 14.14 |") and "'=1" in table.csv()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "everything"}, "must be one of"),
        ({"data": None}, "needs the folder"),
        ({"runs": 0}, "runs"),
        ({"classes": 5}, "4 or 10"),
        ({"estimators": ["absent.py:f"]}, "Cannot load"),
        ({"estimators": {"SVM": DummyClassifier()}}, "already"),
        ({"estimators": {"text": object()}}, "fit"),
        ({"name": "noise", "estimators": {"own": DummyClassifier()}}, "baselines and splits"),
    ],
)
def test_a_wrong_call_names_its_cause_before_any_work(stand_ins, tmp_path, options, cause):
    with pytest.raises(mbt.InputError, match=cause):
        reproduce(**{"name": "baselines", "data": stand_ins, "out": tmp_path} | options)
    assert not list(tmp_path.iterdir())


def test_a_short_training_and_the_spectrum_solve_the_papers_task(data, tmp_path):
    lab = lab_in(tmp_path, data, Effort(runs=1, epochs=1, steps=60, batch=16, crops=1000, tested=25))
    for estimator, least in ((COMPACT, 0.85), (BASELINES["spectrum"], 0.97)):
        (found,) = lab.score("", estimator, lab.data.time_blocks(), [Condition(0)])[Condition(0)]
        assert found["accuracy"] >= least
