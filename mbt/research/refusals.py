"""What a user is told by a trained model: right, inconclusive or wrong, on what it was not trained on."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mbt.api import diagnose, train
from mbt.core.answer import BAD_DATA, INCONCLUSIVE
from mbt.core.recording import Recording
from mbt.models.base import Model
from mbt.research.estimators import COMPACT
from mbt.research.lab import CLEAN, WHITE, Condition, Lab
from mbt.research.outcome import Outcome, Spread, Table, claim
from mbt.research.tasks import FS, Task
from mbt.research.training_sizes import MOST_WRONG_CLEAN, by_pair, by_size, passes_for_another

NEW_BEARING, OTHER_LOAD, PAPERS_TASK = "CWRU, new bearing", "CWRU, other load", "The paper's task"
NEW_BEARING_LARGE, OTHER_LOAD_LARGE = f"{NEW_BEARING}, large set", f"{OTHER_LOAD}, large set"
WORST_BEARING = "all clean windows of the worst bearing"
WHOLE, CHECKED = "recordings", "recordings, with speed and bearing"
MOST_WRONG = {CLEAN: MOST_WRONG_CLEAN, WHITE[0]: 12.0}  # percent of a new bearing's windows
LEAST_RIGHT = {(OTHER_LOAD, CLEAN): 97.0} | {
    (PAPERS_TASK, condition): goal for condition, goal in zip(WHITE, (99.7, 99.3, 98.5), strict=True)
}
_ANY_NETWORK = "any network, at worst"

Shares = dict[str, float]  # of the answers


def _windows(condition: Condition) -> str:
    return f"windows, {condition}"


def _shares(model: Model, recordings: Sequence[Recording], truth: Sequence[str], device: str) -> Shares:
    labels = np.array([answer.label for answer in diagnose(recordings, model=model, device=device)])
    right, refused = np.mean(labels == truth), np.isin(labels, (INCONCLUSIVE, BAD_DATA)).mean()
    return {"Right": right, "Inconclusive": refused, "Wrong": np.mean(labels != truth) - refused}


def _worst_bearing(model: Model, task: Task, device: str) -> Shares:
    """Of the bearings that were not trained on, the one whose windows are wrong most often."""
    by_bearing = []
    for specimen in task.new_specimens():
        signals = [signal for signal in task.test if signal.specimen == specimen]
        recordings = [Recording(window, FS) for signal in signals for window in signal.windows()]
        by_bearing.append(_shares(model, recordings, [signals[0].label] * len(recordings), device))
    return max(by_bearing, key=lambda shares: shares["Wrong"])


def _measured(lab: Lab, name: str, task: Task, run: int) -> Iterator[tuple[str, str, Shares]]:
    """The model, what it was given, and its answers."""
    compact = lab.fitted(COMPACT, task, run).model
    assert compact
    for condition in WHITE if name == PAPERS_TASK else MOST_WRONG:
        windows, targets = lab.test_windows(task, condition, run, lab.effort.tested)
        recordings, truth = [Recording(each, FS) for each in windows], [task.labels[i] for i in targets]
        yield "compact", _windows(condition), _shares(compact, recordings, truth, lab.device)
        if name == NEW_BEARING:
            passing = passes_for_another(compact.familiarity, windows, targets)
            yield _ANY_NETWORK, _windows(condition), {"Wrong": passing.mean()}
    if task.new_specimens():
        yield "compact", WORST_BEARING, _worst_bearing(compact, task, lab.device)
    if name == PAPERS_TASK:
        return
    batch, labels = zip(*((signal.recording, signal.label) for signal in task.train), strict=True)
    others = {
        kind: train(batch, labels, model=kind, seed=lab.seed + run, progress=False) for kind in ("svm", "knn")
    }
    stated, truth = [signal.recording for signal in task.test], [signal.label for signal in task.test]
    for kind, model in ({"compact": compact} | others).items():
        yield kind, WHOLE, _shares(model, [replace(r, rpm=None, bearing=None) for r in stated], truth, "cpu")
        yield kind, CHECKED, _shares(model, stated, truth, "cpu")


def refusals(lab: Lab) -> Outcome:
    """New bearings and another load, after small and large training sets, and the paper's task."""
    protocols: dict[str, Callable[[int], Task]] = {
        NEW_BEARING: lab.data.held_out_specimen,
        NEW_BEARING_LARGE: lambda fold: lab.data.all_records(fold, new_bearings=True),
        OTHER_LOAD: lambda _: lab.data.held_out_load(),
        OTHER_LOAD_LARGE: lambda fold: lab.data.all_records(fold, new_bearings=False),
        PAPERS_TASK: lambda _: lab.data.time_blocks(),
    }
    protocols |= {f"{rig}, new bearing": tasks for rig, tasks in lab.data.specimens_elsewhere().items()}
    runs: dict[tuple[str, str, str], list[Shares]] = defaultdict(list)
    for name, tasks in protocols.items():
        for run in range(lab.effort.runs):
            lab.tell(f"{name}, run {run + 1} of {lab.effort.runs}")
            for kind, given, shares in _measured(lab, name, tasks(run), run):
                runs[name, kind, given].append(shares)
    spreads = {key: {c: Spread.of(run[c] for run in each) for c in each[0]} for key, each in runs.items()}
    rows = [dict(zip(("Test", "Model", "Input"), key, strict=True)) | each for key, each in spreads.items()]

    claims = []
    for condition, most in MOST_WRONG.items():
        wrong = spreads[NEW_BEARING, "compact", _windows(condition)]["Wrong"]
        text = f"{NEW_BEARING}: wrong on at most {most:g}% of {_windows(condition)}"
        claims.append(claim(text, wrong.mean <= most, f"{wrong}%"))
    wrong = max(
        (each["Wrong"] for key, each in spreads.items() if key[2] in (WHOLE, CHECKED)), key=lambda s: s.mean
    )
    claims.append(claim("No model is wrong on a whole recording", wrong.mean == 0, f"{wrong}% at most"))
    for name in (NEW_BEARING, NEW_BEARING_LARGE):
        worst = 100 * max(shares["Wrong"] for shares in runs[name, "compact", WORST_BEARING])
        text = f"{name}: wrong on at most {MOST_WRONG[CLEAN]:g}% of any one bearing's clean windows"
        claims.append(claim(text, worst <= MOST_WRONG[CLEAN], f"{worst:.2f}%"))
    for (name, condition), least in LEAST_RIGHT.items():
        right = spreads[name, "compact", _windows(condition)]["Right"]
        claims.append(
            claim(f"{name}: right on {least:g}% of {_windows(condition)}", right.mean >= least, f"{right}%")
        )
    title = (
        f"What `mbt.diagnose` says, in percent; runs: {lab.effort.runs}. Each holds out another defect size."
    )
    return Outcome([Table("answers", title, rows), by_size(lab), by_pair(lab)], claims)
