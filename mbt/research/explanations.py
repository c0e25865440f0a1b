"""The experiments that check explanations."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from mbt.api import diagnose
from mbt.core.answer import NORMAL
from mbt.core.diagnosis import Diagnosis
from mbt.core.recording import Recording
from mbt.explain import checks
from mbt.explain.checks import figures
from mbt.explain.checks.perturbation import perturb
from mbt.models.transformer.model import ScalogramModel
from mbt.nn.runner import view
from mbt.nn.traceback import blank_image
from mbt.research import published
from mbt.research.estimators import BASELINES, BEST_VIEW, COMPACT, Fitted
from mbt.research.lab import CLEAN, WHITE, Condition, Lab
from mbt.research.networks import ResNet
from mbt.research.outcome import Outcome, Spread, Table, claim
from mbt.research.tasks import STATES, Task, at_rate, by_time, part_of
from mbt.simulator import simulate
from mbt_kernels.cwt.geometry import SIDE, WINDOW

DEVIATIONS = (*published.DEVIATIONS, *published.EXPLANATION_DEVIATIONS)
DELETION_TARGET = 0.6  # of the random order's area
NEAR, NEAR_TARGET = 1e-3, 90.0  # seconds from an impact; percent of peaks
MACHINES = 3  # simulated in each run
_OVERLAP = ("IoU", "Coverage", "Over-coverage", "Under-coverage")
_NOISES = (CLEAN, *WHITE, Condition(-4, "pink"), Condition(-4, "brown"))

Measured = dict[tuple[str, str], float]  # by row and column


def _model(fitted: Fitted) -> ScalogramModel:
    assert fitted.model
    return fitted.model


def _table(name: str, title: str, first: str, runs: list[Measured], scale: float, digits: int) -> Table:
    rows: dict[str, dict[str, Any]] = {}
    for row, column in dict.fromkeys(key for run in runs for key in run):
        values = [run[row, column] for run in runs if (row, column) in run]
        rows.setdefault(row, {first: row})[column] = Spread.of(values, scale, digits)
    return Table(name, title, list(rows.values()))


def _mean(runs: list[Measured], row: str, column: str) -> float:
    return float(np.mean([run[row, column] for run in runs]))


def _explained(lab: Lab, task: Task, model: ScalogramModel, run: int) -> tuple[list[Diagnosis], list[str]]:
    """Test windows at 0 dB, right or wrong, and their true classes."""
    windows, truth = lab.test_windows(task, WHITE[0], run, lab.effort.explained)
    origins = {signal.label: signal.recording for signal in task.test}
    labels = [task.labels[target] for target in truth]
    recordings = [
        Recording(window, model.fs, rpm=origins[label].rpm, bearing=origins[label].bearing)
        for window, label in zip(windows, labels, strict=True)
    ]
    return diagnose(recordings, model=model, explain=True, device=lab.device), labels


def _areas(faithfulness: checks.Faithfulness, names: Mapping[str, str]) -> Measured:
    areas = {"Deletion": faithfulness.deletion_area, "Insertion": faithfulness.insertion_area}
    return {(row, column): each[key] for key, row in names.items() for column, each in areas.items()}


def _cam(
    resnet: Fitted, model: ScalogramModel, diagnoses: list[Diagnosis], steps: int, seed: int
) -> tuple[np.ndarray, Measured]:
    """The ResNet's own maps of the same windows, and how faithful they are to it."""
    assert isinstance(resnet.network, ResNet)
    network, rng = resnet.network.cpu(), np.random.default_rng(seed)
    images = torch.tensor(np.array([each.evidence.image[BEST_VIEW] for each in diagnoses]))  # type: ignore[union-attr]
    targets = network(images).argmax(1)
    maps = checks.class_activation(network.features(images), network.head, targets)
    blank = blank_image(model.mean_image[BEST_VIEW], SIDE)
    cases = [(image, blank, int(target)) for image, target in zip(images, targets, strict=True)]
    curves = perturb(network, cases, {"CAM": list(maps), "random": list(rng.random(maps.shape))}, steps, rng)
    return maps, _areas(curves, {"CAM": "ResNet: CAM", "random": "ResNet: random"})


def _builtin_areas(task: Task, steps: int, seed: int, device: str) -> Measured:
    answers = diagnose([signal.recording for signal in task.test], explain=True, device=device)
    if not (named := [answer for answer in answers if answer.faults]):
        return {}
    faithfulness = checks.faithfulness(named, steps=steps, seed=seed)
    return _areas(
        faithfulness,
        {"tst": "built-in: TST"} | {k: f"built-in: {k}" for k in list(faithfulness.deletion)[1:]},
    )


def _overlaps(diagnoses: list[Diagnosis], labels: list[str], maps: Mapping[str, Any]) -> Measured:
    shares = defaultdict(list)
    for index, (diagnosis, label) in enumerate(zip(diagnoses, labels, strict=True)):
        if label != NORMAL:
            for name, each in maps.items():
                overlap = checks.band_overlap(diagnosis, part=part_of(label), relevance=each[index])
                for suffix, values in (
                    ("", overlap.measured),
                    (", chance", overlap.chance),
                    (", ideal", overlap.ideal),
                ):
                    shares[name + suffix].append(values)
    return {
        (row, c): v
        for row, values in shares.items()
        for c, v in zip(_OVERLAP, np.mean(values, 0), strict=True)
    }


def _gates(lab: Lab, task: Task, model: ScalogramModel, run: int) -> Measured:
    measured: Measured = {}
    for noise in _NOISES:
        means = view(lab.test_windows(task, noise, run, lab.effort.explained)[0], model.wavelets, "cpu")[1]
        weights = model.network.gate(means).mean(0).tolist()
        measured |= {(str(noise), wavelet): w for wavelet, w in zip(model.wavelets, weights, strict=True)}
    return measured


def _spectra(diagnoses: list[Diagnosis], labels: list[str]) -> Measured:
    spectra = defaultdict(list)
    for diagnosis, label in zip(diagnoses, labels, strict=True):
        spectrum = checks.spectral_evidence(diagnosis)
        spectra[part_of(label), "Power retained"].append(spectrum.retained)
        spectra[part_of(label), "Overlap of S(f) with P(f)"].append(spectrum.similarity)
    return {key: float(np.mean(spectra[key])) for key in sorted(spectra, key=lambda key: key[0])}


def _pictures(diagnoses: list[Diagnosis], labels: list[str]) -> dict[str, Any]:
    """The first window of each part's smallest defect, whatever it shows."""
    first = {part_of(label): diagnoses[labels.index(label)] for label in sorted(set(labels), reverse=True)}
    first = dict(sorted(first.items()))
    bands = {p: None if p == NORMAL else checks.band_overlap(d, part=p).mask[:, 0] for p, d in first.items()}
    spectra = {part: checks.spectral_evidence(diagnosis) for part, diagnosis in first.items()}
    return {
        "saliency": figures.saliency({p: (d.evidence, bands[p]) for p, d in first.items()}),  # type: ignore[misc]
        "stim": checks.stim(first["outer"]).plot(),
        "spectra": figures.spectra(
            {p: (s.frequencies, s.evidence, s.power, bands[p]) for p, s in spectra.items()}
        ),
    }


def explanations(lab: Lab) -> Outcome:
    """Deletion and insertion, fault bands, spectral evidence, sensitivity and CCA's weights."""
    task, pictures = lab.data.time_blocks(lab.classes or 10), {}
    steps = 2 * lab.effort.explained
    areas, overlaps, spectra, alike, gates = ([] for _ in range(5))
    for run in range(lab.effort.runs):
        lab.tell(f"explanations, run {run + 1} of {lab.effort.runs}")
        model, seed = _model(lab.fitted(COMPACT, task, run)), lab.seed + run
        diagnoses, labels = _explained(lab, task, model, run)
        faithfulness = checks.faithfulness(diagnoses, model=model, steps=steps, seed=seed)
        cams, cam_areas = _cam(lab.fitted(BASELINES["ResNet"], task, run), model, diagnoses, steps, seed)
        names = {"tst": "TST"} | {key: key for key in list(faithfulness.deletion)[1:]}
        areas.append(_areas(faithfulness, names) | cam_areas | _builtin_areas(task, steps, seed, lab.device))
        maps = {
            "TST": [None] * len(labels),
            "attention": checks.attention_map(diagnoses, model=model),
            "CAM": cams,
        }
        overlaps.append(_overlaps(diagnoses, labels, maps))
        spectra.append(_spectra(diagnoses, labels))
        changed = checks.map_sensitivity(diagnoses, model=model, seed=seed)
        alike.append({(k.replace("_", " "), "Correlation"): v.mean() for k, v in vars(changed).items()})
        gates.append(_gates(lab, task, model, run))
        if not run:
            pictures = _pictures(diagnoses, labels) | {"perturbation": faithfulness.plot()}

    weights = np.array([list(run.values()) for run in gates]).reshape(len(gates), len(_NOISES), -1)
    pictures["gates"] = figures.gates(weights, list(map(str, _NOISES)), model.wavelets)
    setting = f"`compact`, {len(task.labels)} classes, 0 dB, {len(labels)} windows a run"
    bands = _table("bands", "Overlap with the fault bands, in percent.", "Map", overlaps, 100, 1)
    for name, values in published.OVERLAP.items():
        at = [row["Map"] for row in bands.rows].index(name)
        bands.rows.insert(at, {"Map": f"{name}, published"} | dict(zip(_OVERLAP, values, strict=True)))
    tables = [
        _table(
            "perturbation",
            f"Areas; deletion should be low and insertion high. {setting}.",
            "Order",
            areas,
            1,
            3,
        ),
        bands,
        _table("spectra", "Spectral evidence. Uniform saliency gives 1 in both.", "True part", spectra, 1, 2),
        _table("sensitivity", "TST beside TST after a change. Unchanged is 1.", "Change", alike, 1, 2),
        _table("gates", "CCA's mean weights.", "Noise", gates, 1, 3),
    ]
    return Outcome(tables, _claims(areas, overlaps, spectra, alike, weights), pictures, DEVIATIONS)


def _claims(
    areas: list[Measured],
    overlaps: list[Measured],
    spectra: list[Measured],
    alike: list[Measured],
    gates: np.ndarray,
) -> list[dict[str, str]]:
    tst, attention, energy, random = (
        _mean(areas, k, "Deletion") for k in ("TST", "attention", "energy", "random")
    )
    iou = {row: 100 * _mean(overlaps, row, "IoU") for row, column in overlaps[0] if column == "IoU"}
    rivals = iou["attention"], iou["CAM"], iou["TST, chance"]
    retained = {part: _mean(spectra, part, "Power retained") for part in STATES}
    healthy, faulty = retained.pop(NORMAL), min(retained.values())
    correlations = {key[0]: _mean(alike, *key) for key in alike[0]}
    favourites = gates[:, : 1 + len(WHITE)].argmax(2)  # (runs, levels of white noise)
    steady, goal = int((favourites == favourites[:, :1]).all(1).sum()), published.OVERLAP["TST"][0]
    return [
        claim(
            f"TST's deletion area is at most {DELETION_TARGET} of random's",
            tst <= DELETION_TARGET * random,
            f"{tst / random:.2f} of it",
        ),
        claim("It is lower than attention's", tst < attention, f"{tst:.3f} against {attention:.3f}"),
        claim("It is lower than plain energy's", tst < energy, f"{tst:.3f} against {energy:.3f}"),
        *(
            claim(f"TST changes with {change}: a correlation under 0.5", value < 0.5, f"{value:.2f}")
            for change, value in correlations.items()
        ),
        claim(
            f"TST lies on the fault bands, with an IoU of {goal}%",
            iou["TST"] >= goal,
            f"{iou['TST']:.1f}%; chance {iou['TST, chance']:.1f}%, ideal {iou['TST, ideal']:.1f}%",
        ),
        claim(
            "Its IoU beats attention's, CAM's and chance",
            iou["TST"] > max(rivals),
            f"{iou['TST']:.1f}% against {', '.join(f'{each:.1f}%' for each in rivals)}",
        ),
        claim(
            "S(f) is much weaker for a healthy bearing: half, or less",
            healthy <= faulty / 2,
            f"{healthy:.2f} of the power, against at least {faulty:.2f} for faults",
        ),
        claim(
            "CCA favours one wavelet at every level of white noise",
            steady == len(gates),
            f"in {steady} of {len(gates)} runs",
        ),
    ]


def _near(times: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (np.abs(times[:, None] - others) <= NEAR).any(1)


def impacts(lab: Lab) -> Outcome:
    """STIM's peaks against the true impacts of simulated faults. It needs no recordings."""
    runs, pictures = [], {}
    for run in range(lab.effort.runs):
        lab.tell(f"impacts, run {run + 1} of {lab.effort.runs}")
        # A seed is a machine: its four states share their noise, tones and knocks.
        seeds = MACHINES * (lab.seed + run) + np.arange(MACHINES)
        made = [(simulate(state, seconds=5, seed=int(seed)), state) for seed in seeds for state in STATES]
        task = by_time([at_rate(*each) for each in made])
        model = _model(lab.fitted(COMPACT, task, run))
        hits = defaultdict(list)
        for (record, state), signal in zip(made, task.test, strict=True):
            samples = signal.recording.samples
            windows = samples[: len(samples) // WINDOW * WINDOW].reshape(-1, WINDOW)[
                : 2 * lab.effort.explained
            ]
            if state == NORMAL:
                continue
            for index, answer in enumerate(
                diagnose(windows, fs=model.fs, model=model, explain=True, device=lab.device)
            ):
                stim = checks.stim(answer)
                true = record.impact_times - (signal.start + index * WINDOW) / model.fs
                within = true[(true >= stim.times[0]) & (true <= stim.times[-1])]
                timed = {"STIM": stim.peaks, "STIM, timed at the summit": stim.summits}
                for name, peaks in (timed | {"uniform saliency": stim.uniform_peaks}).items():
                    hits[name, "Peaks on an impact"].append(_near(peaks, true))
                    hits[name, "Impacts with a peak"].append(_near(within, peaks))
                hits["chance", "Peaks on an impact"].append(_near(stim.times, true))
                if not run and f"stim-{state}" not in pictures:
                    pictures[f"stim-{state}"] = stim.plot(within)
        runs.append({key: sum(map(np.sum, each)) / max(1, sum(map(len, each))) for key, each in hits.items()})
    title = (
        f"Within {1000 * NEAR:g} ms, in percent. Each run trains `compact` on {MACHINES} simulated machines "
        f"at 0 dB; epochs: {len(model.validation['history'])}."
    )
    ours, plain = (100 * _mean(runs, name, "Peaks on an impact") for name in ("STIM", "uniform saliency"))
    claims = [
        claim(f"{NEAR_TARGET:g}% of STIM's peaks lie on an impact", ours >= NEAR_TARGET, f"{ours:.1f}%"),
        claim("Saliency adds to energy alone", ours > plain, f"{ours:.1f}% against {plain:.1f}%"),
    ]
    return Outcome(
        [_table("impacts", title, "Curve", runs, 100, 1)],
        claims,
        pictures,
        published.EXPLANATION_DEVIATIONS,
    )
