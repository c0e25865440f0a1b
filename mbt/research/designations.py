"""What is lost when a bearing is known only by its number, on makers' real geometries."""

import csv
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mbt.api import diagnose
from mbt.core.answer import NORMAL
from mbt.core.bearing import ORDERS, PARTS, Bearing, EstimatedBearing
from mbt.core.errors import InputError
from mbt.research.lab import Lab
from mbt.research.outcome import Outcome, Table, claim
from mbt.simulator import simulate

LEAST_RIGHT, MOST_WRONG = 85.0, 0.3  # percent of the faults that are named with the exact orders
_RPM, _FS, _SECONDS = 1490, 25_600, 2
_STATES = (*PARTS, NORMAL)
_RIGHT, _UNDECIDED, _WRONG, _CLEARED = "Right", "Inconclusive", "Wrong part", "Called normal"
_BLAMED, _SPARED = "Blamed", "Not blamed"
_ROUNDING = 1e-3  # of an order that a catalogue prints


class Geometry(NamedTuple):
    exact: Bearing
    estimate: EstimatedBearing

    @property
    def held_out(self) -> bool:
        """Half of the designations, whose insides were not looked at when the proportions were set."""
        return zlib.crc32(self.estimate.number.encode()) % 2 == 1

    @property
    def covered(self) -> bool:
        """Whether one count of elements holds the strike orders of all three parts."""
        holds = [
            [low - _ROUNDING <= order <= high + _ROUNDING for low, high in self.estimate.strike_ranges[part]]
            for part, order in self.exact.strike_orders.items()
        ]
        return bool(np.all(holds, axis=0).any())


def geometries(path: Path) -> list[Geometry]:
    """From a CSV file with a `designation` and the four orders in each row."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            return [
                Geometry(
                    Bearing(**{order: float(row[order]) for order in ORDERS}),  # type: ignore[arg-type]
                    Bearing.estimate(row["designation"]),
                )
                for row in csv.DictReader(stream)
            ]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"Each row of {path} needs a designation and {', '.join(ORDERS)}: {error}"
        ) from error


def _verdicts(geometry: Geometry, seeds: Sequence[int]) -> list[str]:
    """By designation, on each simulated state that the exact orders get right."""
    verdicts = []
    for state, seed in zip(_STATES, seeds, strict=True):
        record = simulate(state, bearing=geometry.exact, rpm=_RPM, fs=_FS, seconds=_SECONDS, seed=seed)
        if diagnose(record, device="cpu")[0].label != state:
            continue
        label = diagnose(record.samples, fs=_FS, rpm=_RPM, bearing=geometry.estimate, device="cpu")[0].label
        if state == NORMAL:
            verdicts.append(_BLAMED if label in PARTS else _SPARED)
        elif label == state:
            verdicts.append(_RIGHT)
        elif label in PARTS:
            verdicts.append(_WRONG)
        else:
            verdicts.append(_CLEARED if label == NORMAL else _UNDECIDED)
    return verdicts


def _row(name: str, judged: Sequence[tuple[Geometry, list[str]]]) -> dict[str, Any]:
    counts = Counter(verdict for _, each in judged for verdict in each)
    faults = {verdict: counts[verdict] for verdict in (_RIGHT, _UNDECIDED, _WRONG, _CLEARED)}
    return {
        "Bearings": name,
        "Geometries": len(judged),
        "Within the ranges": sum(geometry.covered for geometry, _ in judged),
        "Faults": sum(faults.values()),
        **faults,
        "Sound machines": counts[_BLAMED] + counts[_SPARED],
        _BLAMED: counts[_BLAMED],
    }


def designations(lab: Lab) -> Outcome:
    """Simulate each part's fault on each geometry of `rigs`/orders.csv, and diagnose it by the number."""
    path = lab.rigs and lab.rigs / "orders.csv"
    if not (path and path.is_file()):
        row = {"Bearings": "not run: give as `rigs` a folder that holds orders.csv"}
        return Outcome([Table("faults", "By designation.", [row])])
    lab.data.note(path)
    listed, rng = geometries(path), np.random.default_rng(lab.seed)
    judged = []
    for geometry in listed[:: max(1, round(1 / lab.effort.share))]:
        seeds = rng.integers(2**31, size=(lab.effort.runs, len(_STATES))).tolist()
        judged.append((geometry, [verdict for run in seeds for verdict in _verdicts(geometry, run)]))

    rows = [_row("All", judged), _row("The held-out half", [each for each in judged if each[0].held_out])]
    for kind in dict.fromkeys(geometry.estimate.standard.kind for geometry, _ in judged):
        rows.append(
            _row(kind.capitalize(), [each for each in judged if each[0].estimate.standard.kind == kind])
        )
    faults = max(1, rows[0]["Faults"])
    right = 100 * rows[0][_RIGHT] / faults
    wrong = 100 * (rows[0][_WRONG] + rows[0][_CLEARED]) / faults
    claims = [
        claim(f"Right on at least {LEAST_RIGHT:g}%", right >= LEAST_RIGHT, f"{right:.1f}%"),
        claim(f"A wrong part or normal on at most {MOST_WRONG:g}%", wrong <= MOST_WRONG, f"{wrong:.2f}%"),
    ]
    title = "Simulated machines that the exact orders get right, when only the designation is given."
    return Outcome([Table("faults", title, rows)], claims)
