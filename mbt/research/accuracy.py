"""The experiments that score classifiers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mbt.analysis.noise import SLOPES
from mbt.models.transformer.training import PRESETS
from mbt.research import charts, published
from mbt.research.estimators import BASELINES, COMPACT, NEURAL, Transformer
from mbt.research.lab import WHITE, Condition, Lab, Results, Scores, Tasks
from mbt.research.outcome import UNDECIDED, Outcome, Spread, Table, claim, lead
from mbt.research.published import DEVIATIONS
from mbt.research.tasks import Task
from mbt_kernels.cwt.filters import WAVELETS

MILD, SEVERE = WHITE[0], WHITE[-1]
TEN_CLASS_TARGET = 93.0
_WHOLE = Transformer(wavelets=WAVELETS)  # Ablations start from the wavelets of the `paper` preset.
_STACKED = replace(_WHOLE, gate=False)
_MEASURES = {
    "Accuracy": "accuracy",
    "Precision": "precision",
    "Recall": "recall",
    "F1": "f1",
    "False positives": "false_positive_rate",
}
_TOLD = "What `mbt.diagnose` would say, in percent."
_BUILTIN_NOTE = "The built-in model is not trained, and names the part of whole test signals, not of windows."


def _spread(runs: Sequence[Scores], key: str = "accuracy") -> Spread:
    return Spread.of(run[key] for run in runs)


def _measures(runs: Sequence[Scores]) -> dict[str, Spread]:
    return {column: _spread(runs, key) for column, key in _MEASURES.items()}


def _curve(results: Results, colour: str = "white") -> dict[float, Spread]:
    return {
        c.snr_db: _spread(runs) for c, runs in results.items() if c.colour == colour and c.snr_db is not None
    }


def _setting(task: Task, runs: Sequence[Scores]) -> str:
    return f"{len(task.labels)} classes, epochs: {len(runs[0]['history'])}, runs: {len(runs)}, in percent"


def _against_published(name: str, task: Task, results: Results) -> Outcome:
    same_task = len(task.labels) == 4
    theirs = {Condition(snr): Spread(*each) for snr, each in published.ACCURACY.items() if same_task}
    rows: list[dict[str, Any]] = [
        {"Noise": f"CWRU, {condition}", "Published": theirs.get(condition)} | _measures(runs)
        for condition, runs in results.items()
    ]
    rows += [
        {"Noise": f"IMUST, {snr} dB", "Published": Spread(*each), "Accuracy": "not reproduced"}
        for snr, each in published.IMUST_ACCURACY.items()
    ]
    epochs, usual = len(results[MILD][0]["history"]), PRESETS[name].recipe.epochs
    claims = []
    for condition, goal in theirs.items():
        ours = _spread(results[condition])
        # A training that was cut short can confirm a figure, but not refute it.
        verdict = ours.mean >= goal.mean or (epochs < usual and UNDECIDED)
        claims.append(
            claim(f"{goal.mean}% at {condition}", verdict, f"{ours}% after {epochs} of {usual} epochs")
        )
    curves = {colour: _curve(results, colour) for colour in dict.fromkeys(c.colour for c in results)}
    if same_task:
        curves["published"] = {snr: Spread(*each) for snr, each in published.ACCURACY.items()}
    figures = {
        "accuracy": charts.lines(curves),
        "confusion": charts.confusion({str(condition): results[condition] for condition in WHITE}),
        "training": charts.training(results[MILD]),
    }
    title = f"`{name}`, {results[MILD][0]['parameters']:,} parameters: {_setting(task, results[MILD])}."
    return Outcome([Table("accuracy", title, rows)], claims, figures, DEVIATIONS)


def paper(lab: Lab) -> Outcome:
    """The paper's network and optimiser on its four records."""
    task = lab.data.time_blocks(lab.classes or 4)
    return _against_published("paper", task, lab.score("paper", Transformer("paper"), task, WHITE))


def noise(lab: Lab) -> Outcome:
    """One model, trained in white noise, in white, pink and brown noise at 0, -2 and -4 dB."""
    task = lab.data.time_blocks(lab.classes or 4)
    grid = [each._replace(colour=colour) for colour in SLOPES for each in WHITE]
    results = lab.score("compact", COMPACT, task, [Condition(), *grid])
    outcome = _against_published("compact", task, results)
    told = [
        {"Noise": str(condition), "Inconclusive": _spread(runs, "refused"), "Wrong": _spread(runs, "wrong")}
        for condition, runs in results.items()
    ]
    outcome.tables.append(Table("answers", _TOLD, told))
    return outcome


def colours(lab: Lab) -> Outcome:
    """A model for each colour of noise, trained and tested in it."""
    task, scores = lab.data.time_blocks(lab.classes or 4), {}
    for colour in SLOPES:
        grid = [each._replace(colour=colour) for each in WHITE]
        results = lab.score(f"trained in {colour}", Transformer(noise=colour), task, grid)
        scores[colour] = _curve(results, colour)
    rows = [
        {"Noise": colour} | {f"{snr} dB": each for snr, each in scores[colour].items()} for colour in scores
    ]
    title = f"Accuracy of `compact`, trained in that colour: {_setting(task, results[grid[0]])}."
    goal = published.ACCURACY[-4][0]  # The paper gives coloured noise as a picture, so white sets the bar.
    claims = [
        claim(f"As robust in {colour} noise: {goal}% at -4 dB", curve[-4].mean >= goal, f"{curve[-4]}%")
        for colour, curve in list(scores.items())[1:]
    ]
    return Outcome([Table("accuracy", title, rows)], claims, {"accuracy": charts.lines(scores)}, DEVIATIONS)


def _ablation(
    lab: Lab, what: str, variants: Mapping[str, Transformer], theirs: Mapping[str, tuple[Any, Any]]
) -> tuple[Outcome, dict[str, list[Scores]]]:
    """The table of `variants`, and their runs at 0 dB."""
    task = lab.data.time_blocks(lab.classes or 4)
    scores = {name: lab.score(name, variant, task, WHITE) for name, variant in variants.items()}
    rows = []
    for name, results in scores.items():
        accuracy, f1 = theirs.get(name, (None, None)) if len(task.labels) == 4 else (None, None)
        ours = {str(condition): _spread(runs) for condition, runs in results.items()}
        scored = {"Published F1": f1, f"F1, {MILD}": _spread(results[MILD], "f1")}
        rows.append({what: name, "Published": accuracy} | ours | scored)
    mild = {name: results[MILD] for name, results in scores.items()}
    table = Table("accuracy", f"Accuracy of `compact`: {_setting(task, next(iter(mild.values())))}.", rows)
    figure = charts.lines({name: _curve(results) for name, results in scores.items()})
    return Outcome([table], [], {"accuracy": figure}, DEVIATIONS), mild


def _leads(
    runs: Mapping[str, list[Scores]], theirs: Mapping[str, tuple[Any, Any]], *pairs: tuple[str, str]
) -> list[dict[str, str]]:
    return [lead(f"{a} beats {b}", runs[a], runs[b], theirs[a][0] - theirs[b][0]) for a, b in pairs]


def inputs(lab: Lab) -> Outcome:
    """Each wavelet alone, their average, stacked, and gated by CCA."""
    alone = [replace(_STACKED, wavelets=(wavelet,)) for wavelet in WAVELETS]
    variants = dict(
        zip(published.INPUTS, [*alone, replace(_STACKED, average=True), _STACKED, _WHOLE], strict=True)
    )
    variants["gated, with compact's own wavelets"] = COMPACT
    outcome, runs = _ablation(lab, "Input", variants, published.INPUTS)
    pairs = ("gated", "stacked"), ("stacked", "Morlet"), ("stacked", "average"), ("Morlet", "Mexican hat")
    outcome.claims = _leads(runs, published.INPUTS, *pairs, ("Morlet", "complex Morlet"))
    return outcome


def patches(lab: Lab) -> Outcome:
    """Patches of 8, 16 and 32 pixels."""
    variants = {f"{side} x {side}": replace(_WHOLE, patch=side) for side in (8, 16, 32)}
    outcome, runs = _ablation(lab, "Patch", variants, published.PATCHES)
    outcome.claims = _leads(runs, published.PATCHES, ("16 x 16", "8 x 8"), ("16 x 16", "32 x 32"))
    return outcome


def modules(lab: Lab) -> Outcome:
    """Without CCA, the second and third wavelets, or the encoder."""
    morlet = replace(_STACKED, wavelets=WAVELETS[:1])
    lesser = {"no CCA": _STACKED, "Morlet alone": morlet, "no encoder": replace(_WHOLE, encoder=False)}
    variants = {"whole": _WHOLE, **lesser, "none of the three": replace(morlet, encoder=False)}
    outcome, runs = _ablation(lab, "Network", variants, published.MODULES)
    least = published.LEAST_MODULE_LOSS
    outcome.claims = [lead(f"whole beats {name}", runs["whole"], runs[name], least) for name in lesser]
    outcome.claims += _leads(runs, published.MODULES, ("whole", "none of the three"))
    return outcome


def baselines(lab: Lab) -> Outcome:
    """`compact` beside every baseline, on ten classes."""
    task = lab.data.time_blocks(lab.classes or 10)
    estimators = {"compact": COMPACT, **BASELINES, **lab.extra}
    scores = {name: lab.score(name, estimator, task, WHITE) for name, estimator in estimators.items()}
    builtin = {"built-in (parts only)": lab.score_builtin("built-in", task, WHITE)}
    rows = [
        {"Estimator": name}
        | ({"Published": published.BASELINES.get(name)} if len(task.labels) == 4 else {})
        | {str(condition): _spread(runs) for condition, runs in results.items()}
        | {f"F1, {SEVERE}": _spread(results[SEVERE], "f1"), "Parameters": results[MILD][0].get("parameters")}
        for name, results in (scores | builtin).items()
    ]
    detail = [
        {"Estimator": name, "Noise": str(condition)} | _measures(runs)
        for name, results in scores.items()
        for condition, runs in results.items()
    ]
    severe = {name: _spread(results[SEVERE]) for name, results in scores.items()}
    ours = severe.pop("compact")
    claims = [
        claim(
            f"compact matches or beats {name} at {SEVERE}",
            ours.mean >= theirs.mean,
            f"{ours} against {theirs}",
        )
        for name, theirs in severe.items()
        if name in (*NEURAL, *lab.extra) or theirs.mean > ours.mean
    ]
    if len(task.labels) == 10:
        claims.insert(
            0,
            claim(
                f"compact reaches {TEN_CLASS_TARGET:g}% at {SEVERE}", ours.mean >= TEN_CLASS_TARGET, str(ours)
            ),
        )
    rival = max(severe, key=lambda name: _spread(scores[name][MILD]).mean)
    text = f"The transformer beats the strongest baseline at {MILD}, here {rival}"
    claims.append(lead(text, scores["compact"][MILD], scores[rival][MILD], published.LEAD_OVER_BASELINES))
    best = max(severe, key=lambda name: severe[name].mean)
    figures = {
        "accuracy": charts.lines({name: _curve(results) for name, results in scores.items()}),
        "confusion": charts.confusion(
            {f"{name}, {SEVERE}": scores[name][SEVERE] for name in ("compact", best)}
        ),
    }
    title = f"Accuracy: {_setting(task, scores['compact'][MILD])}. {_BUILTIN_NOTE}"
    return Outcome(
        [Table("accuracy", title, rows), Table("scores", "Every score.", detail)], claims, figures, DEVIATIONS
    )


def splits(lab: Lab) -> Outcome:
    """Random windows, blocks of time, and a held-out load, specimen and rig, side by side."""
    data, elsewhere = lab.data, lab.data.other_rigs()
    protocols: dict[str, Tasks] = {
        "Random windows": lambda run: data.random_windows(lab.seed + run),
        "Blocks of time": data.time_blocks(),
        "Held-out load": data.held_out_load(),
        "Held-out specimen": data.held_out_specimen,
    }

    def held_out_rig(run: int) -> Task:
        task = data.held_out_specimen(run)
        return Task(task.labels, task.train, task.validation, elsewhere)

    if elsewhere:
        protocols["Held-out rig"] = held_out_rig
    plain = {name: each for name, each in BASELINES.items() if name not in NEURAL[:2]}
    results = {
        name: {
            split: lab.score(f"{name}, {split}", each, tasks, [MILD])[MILD]
            for split, tasks in protocols.items()
        }
        for name, each in {"compact": COMPACT, **plain, **lab.extra}.items()
    }
    results["built-in"] = {
        split: lab.score_builtin(f"built-in, {split}", tasks, [MILD])[MILD]
        for split, tasks in list(protocols.items())[1:]
    }
    missing = {} if elsewhere else {"Held-out rig": "not run: no other rig in manifest.csv"}

    def row(name: str, key: str) -> dict[str, Any]:
        return {split: _spread(runs, key) for split, runs in results[name].items()} | missing

    epochs = len(results["compact"]["Blocks of time"][0]["history"])
    title = (
        f"Accuracy at {MILD}: 4 classes, epochs: {epochs}, runs: {lab.effort.runs}, in percent. "
        f"Each run holds out another defect size. {_BUILTIN_NOTE}"
    )
    told = [
        {"Estimator": name, "Answer": answer} | row(name, key)
        for name in ("compact", "built-in")
        for answer, key in (("inconclusive", "refused"), ("wrong", "wrong"))
    ]
    tables = [
        Table("accuracy", title, [{"Estimator": name} | row(name, "accuracy") for name in results]),
        Table("answers", _TOLD, told),
    ]
    goal = published.ACCURACY[0][0]
    claims = [
        claim(
            f"{goal}% with {split.lower()}",
            np.mean([r["accuracy"] for r in runs]) >= goal / 100,
            f"{_spread(runs)}%",
        )
        for split, runs in results["compact"].items()
    ]
    return Outcome(tables, claims, {"confusion": charts.confusion(results["compact"])}, DEVIATIONS)
