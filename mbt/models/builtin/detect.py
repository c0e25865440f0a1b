"""Detect: the network and its calibration give each candidate a probability. Nothing here is worded."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mbt.models.builtin import sidebands
from mbt.models.builtin.measurement import MeasuredComb, Measurement
from mbt_kernels.arrays import Array, namespace, on_gpu
from mbt_kernels.encoder import cpu as encoder
from mbt_kernels.encoder.weights import Weights
from mbt_kernels.envelope.order_map import SHAPE

_NOISE_SCORE = 2.5
_SUREST = 8.0  # logit
_EVEN_WEIGHTS = np.full(SHAPE[1] * SHAPE[2], 1 / (SHAPE[1] * SHAPE[2]), np.float32)  # a channel's mean

OnGpu = Callable[[Array], list[float]]  # the network, from images on a GPU to their logits


class Terms(NamedTuple):
    """What the calibration weighs. Their weighted sum is the log-odds of a fault."""

    constant: float
    network: float  # its logit
    depth: float  # of the modulation, which unlike a line's height does not grow with the recording's length
    ball: float
    free: float


def terms(logit: float, comb: MeasuredComb) -> Terms:
    return Terms(
        constant=1.0,
        network=max(-_SUREST, min(_SUREST, logit)),
        depth=math.log(0.1 + comb.lines.loud_depth + comb.lines.depth / 2),
        ball=comb.candidate.part == "ball",
        free=comb.candidate.part is None,
    )


def stands_out(comb: MeasuredComb) -> bool:
    """Whether there is a comb to judge. The network is not trained on noise alone."""
    return max(comb.lines.score, comb.lines.loud_score) > _NOISE_SCORE


def logits(
    network: Weights, measurements: Sequence[Measurement], on_device: OnGpu | None = None
) -> list[list[float | None]]:
    """The network's answer for each candidate of each measurement; None where there is nothing to judge."""
    answers: list[list[float | None]] = [[None] * len(each.combs) for each in measurements]
    asked = [
        (row, index)
        for row, each in enumerate(measurements)
        for index, comb in enumerate(each.combs)
        # Beside a bearing's parts, the free comb matters only where it is none of theirs.
        if stands_out(comb)
        and not comb.is_denser
        and (comb.candidate.part or not any(each.same_rate(comb, part) for part in each.combs[:-1]))
    ]
    if on_device and (there := [(row, index) for row, index in asked if on_gpu(measurements[row].images)]):
        views = [measurements[row].images[index] for row, index in there]
        for (row, index), logit in zip(there, on_device(namespace(views[0]).stack(views)), strict=True):
            answers[row][index] = logit
        asked = [(row, index) for row, index in asked if answers[row][index] is None]  # as after tracking
    if asked:
        images = np.array([measurements[row].images[index] for row, index in asked])
        means = np.vecdot(images.reshape(*images.shape[:2], -1), _EVEN_WEIGHTS)
        for (row, index), logit in zip(
            asked, encoder.classify(network, images, means)[:, 0].tolist(), strict=True
        ):
            answers[row][index] = logit
    return answers


def probabilities(calibration: Terms, logits: Sequence[float | None], measured: Measurement) -> list[float]:
    calibrated = [
        1 / (1 + math.exp(-sum(map(operator.mul, calibration, terms(logit, comb)))))
        if logit is not None
        else 0.0
        for logit, comb in zip(logits, measured.combs, strict=True)
    ]
    return sidebands.settled(calibrated, measured)
