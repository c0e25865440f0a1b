"""The built-in model's calibration: a logistic regression on real recordings."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special

from mbt.core.answer import NORMAL
from mbt.core.bearing import CATALOGUE, PARTS, Bearing
from mbt.io import entries
from mbt.models.builtin import BuiltinModel, detect
from mbt.models.builtin.measure import Wanted, measure
from mbt.models.builtin.setting import Speed, kinematics
from mbt.research.cases import Case, cases
from mbt.research.monitoring import IMS_ONSET

LIFE = "life"  # the grade of a snapshot of the IMS life test
_MOST_WEIGHT = 150  # of one rig, in combs, so that the largest rigs do not decide alone
_RIDGE = 1.0  # pulls the weights towards the network alone
NETWORK_ALONE = detect.Terms(*(float(name == "network") for name in detect.Terms._fields))


def labelled(folder: Path, rigs: Path | None) -> list[Case]:
    """The recordings in `folder`, and those of the other `rigs`."""
    listed = cases(folder)
    if rigs is None:
        return listed
    if (rigs / "manifest.csv").is_file():
        listed += [case._replace(grade="more") for case in cases(rigs)]
    for path in sorted(rigs.glob("ims-life/*"))[:-2]:  # In the last two the rig is stopped.
        (entry,) = entries(path, fs=20_000, rpm=2_000, bearing=CATALOGUE["ZA-2115"])
        for row, each in enumerate(entry.read()):
            # After the onset the other bearings hear the first, so they are neither sound nor faulty.
            if (early := each.time is not None and each.time < IMS_ONSET) or row == 0:
                listed.append(Case(each, NORMAL if early else "outer", "ims", LIFE, f"ims_t2_b{row + 1}"))
    return listed


class Observation(NamedTuple):
    terms: detect.Terms
    faulty: bool
    rig: str


def observations(model: BuiltinModel, labelled: Sequence[Case]) -> list[Observation]:
    """One for each comb that the network judged, with the recording's bearing and without it."""
    observed = []
    for recording, truth, rig, *_ in labelled:
        assert (
            recording.fs
            and isinstance(recording.rpm, float)
            and isinstance(recording.bearing, Bearing | None)
        )
        if truth not in (NORMAL, *PARTS):
            continue
        rpm, bearing = recording.rpm, recording.bearing
        true_hz = bearing.strike_orders[truth] * rpm / 60 if bearing and truth in PARTS else 0.0
        for bearings in {(), (bearing,) if bearing else ()}:
            (measured,), _ = measure(
                recording.samples[None],
                recording.fs,
                Speed(rpm, rpm),
                kinematics(bearings),
                Wanted(model.judge.networks),
            )
            for comb in measured.combs:
                part = comb.candidate.part
                is_fault = part == truth if part else abs(comb.rate_hz - true_hz) < 0.035 * true_hz
                # A free comb of a faulty bearing that is not at the fault's rate may still be its doing.
                if not math.isnan(comb.logit) and (part or is_fault or truth == NORMAL):
                    observed.append(Observation(detect.terms(comb), is_fault, rig))
    return observed


def fit(observed: Sequence[Observation], *, network: bool = True) -> detect.Terms:
    """network: False replaces its logit by a constant, and fits the rest anew."""
    used = np.array([network or name != "network" for name in detect.Terms._fields])
    table = np.array([each.terms for each in observed], float).reshape(-1, len(used)) * used
    faulty, sizes = np.array([each.faulty for each in observed]), Counter(each.rig for each in observed)
    weights, prior = (
        np.array([min(1, _MOST_WEIGHT / sizes[each.rig]) for each in observed]),
        NETWORK_ALONE * used,
    )

    def loss(fitted: np.ndarray) -> tuple[float, np.ndarray]:
        odds, away = table @ fitted, fitted - prior
        value = weights @ (np.logaddexp(0, odds) - faulty * odds) + _RIDGE / 2 * away @ away
        return value, table.T @ (weights * (scipy.special.expit(odds) - faulty)) + _RIDGE * away

    return detect.Terms(*scipy.optimize.minimize(loss, prior, jac=True).x.tolist())


def leaving_out(
    model: BuiltinModel, observed: Sequence[Observation], rig: str, *, network: bool = True
) -> BuiltinModel:
    """`model`, calibrated on every rig but one."""
    return model.calibrated(fit([each for each in observed if each.rig != rig], network=network))
