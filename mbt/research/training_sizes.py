"""How the check of the spectrum holds as the training set grows. It knows nothing of the network."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from mbt.core.answer import NORMAL
from mbt.models.familiarity import Familiarity
from mbt.research.lab import Lab
from mbt.research.outcome import Table
from mbt.research.tasks import STATES, Signal

MOST_WRONG_CLEAN = 5.0  # percent of a new bearing's windows
_SIZES = {"1": 1, "2": 2, "4": 4, "8": 8, "all": None}  # training recordings of each class


def _admitted(familiarity: Familiarity, samples: np.ndarray, target: int) -> np.ndarray:
    return familiarity.misfits(samples, np.full(len(samples), target)) < familiarity.limit


def passes_for_another(familiarity: Familiarity, samples: np.ndarray, truth: np.ndarray | int) -> np.ndarray:
    """For each row of (n, time): whether its spectrum would pass for any class but the true one."""
    classes = np.unique(familiarity.targets).tolist()
    return np.any([_admitted(familiarity, samples, target) & (truth != target) for target in classes], axis=0)


def _drawn(signals: Sequence[Signal], size: int | None, rng: np.random.Generator) -> list[int]:
    """The indices of up to `size` signals of each class."""
    labels = np.array([signal.label for signal in signals])
    return [index for state in STATES for index in rng.permutation(np.flatnonzero(labels == state))[:size]]


def _trial(
    signals: Sequence[Signal], specimen: str, size: int | None, rng: np.random.Generator
) -> dict[str, list[float]]:
    """Train without one bearing, and check it, and the trained bearings' other recordings."""
    new = [signal for signal in signals if signal.specimen == specimen]
    others = [signal for signal in signals if signal.specimen != specimen]
    drawn = _drawn(others, size, rng)
    familiarity = Familiarity.fit(
        [others[index].recording.samples for index in drawn],
        np.array([STATES.index(others[index].label) for index in drawn]),
    )
    truth, trained = STATES.index(new[0].label), {others[index].specimen for index in drawn}
    windows = np.concatenate([signal.windows() for signal in new])
    known = [each for index, each in enumerate(others) if each.specimen in trained and index not in drawn]
    return {
        "windows": [passes_for_another(familiarity, windows, truth).mean()],
        "whole": [passes_for_another(familiarity, each.recording.samples[None], truth)[0] for each in new],
        "known": [_admitted(familiarity, each.windows(), STATES.index(each.label)).mean() for each in known],
    }


def by_size(lab: Lab) -> Table:
    """Each faulty CWRU bearing is left out in turn, of training sets that are drawn at random."""
    signals = lab.data.signals(record.number for record in lab.data.records())
    specimens = sorted({signal.specimen for signal in signals if signal.label != NORMAL})
    rng, rows = np.random.default_rng(lab.seed), []
    for name, size in _SIZES.items():
        lab.tell(f"Training sets of {name} of each class")
        shares: dict[str, list[float]] = defaultdict(list)
        for specimen in specimens * lab.effort.runs:
            for measure, values in _trial(signals, specimen, size, rng).items():
                shares[measure] += values
        row: dict[str, Any] = {
            "Recordings of each class": name,
            "New bearing: windows, %": 100 * float(np.mean(shares["windows"])),
            "In the worst draw, %": 100 * float(max(shares["windows"])),
            "Whole recordings": f"{np.count_nonzero(shares['whole'])} of {len(shares['whole'])}",
        }
        if shares["known"]:
            row["Trained bearings, other recordings: windows admitted, %"] = 100 * float(
                np.mean(shares["known"])
            )
        rows.append(row)
    title = "What would pass for a wrong class, whatever a network chose, by the size of the training set."
    return Table("sizes", title, rows)


def by_pair(lab: Lab) -> Table:
    """Each CWRU record alone trains its class, against each bearing of another class.

    One record gets the widest tolerance, and random draws seldom meet the few that ring like a stranger.
    """
    signals = lab.data.signals(record.number for record in lab.data.records())
    bearings: dict[str, list[Signal]] = defaultdict(list)
    for signal in signals:
        bearings[signal.specimen].append(signal)
    shares, whole = [], []
    for signal in signals[:: max(1, round(1 / lab.effort.share))]:
        familiarity = Familiarity.fit([signal.recording.samples], np.zeros(1, int))
        for new in bearings.values():
            if new[0].label != signal.label:
                windows = np.concatenate([each.windows() for each in new])
                shares.append(100 * float(_admitted(familiarity, windows, 0).mean()))
                whole += [_admitted(familiarity, each.recording.samples[None], 0)[0] for each in new]
    row = {
        "Pairs": len(shares),
        f"With over {MOST_WRONG_CLEAN:g}% of the windows": sum(share > MOST_WRONG_CLEAN for share in shares),
        "The worst, %": max(shares),
        "Whole recordings": f"{np.count_nonzero(whole)} of {len(whole)}",
    }
    return Table(
        "pairs", "The same for every pair of one training record and another class's bearing.", [row]
    )
