"""Detect: the calibration turns the network's answer into a probability. Nothing here is worded."""

import math
import operator
from typing import NamedTuple

from mbt.models.builtin import sidebands
from mbt.models.builtin.measurement import MeasuredComb, Measurement

_SUREST = 8.0  # logit


class Terms(NamedTuple):
    """What the calibration weighs. Their weighted sum is the log-odds of a fault."""

    constant: float
    network: float  # its logit
    depth: float  # of the modulation, which unlike a line's height does not grow with the recording's length
    ball: float
    free: float


def terms(comb: MeasuredComb) -> Terms:
    network, part = max(-_SUREST, min(_SUREST, comb.logit)), comb.candidate.part
    depth = math.log(0.1 + comb.lines.loud_depth + comb.lines.depth / 2)
    return Terms(1.0, network, depth, part == "ball", part is None)


def probabilities(calibration: Terms, measured: Measurement) -> list[float]:
    """For each candidate; 0 where there was nothing to judge."""
    calibrated = [
        0.0
        if math.isnan(comb.logit)
        else 1 / (1 + math.exp(-sum(map(operator.mul, calibration, terms(comb)))))
        for comb in measured.combs
    ]
    return sidebands.settled(calibrated, measured)
