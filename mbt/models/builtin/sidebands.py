"""Where estimated ranges overlap, one comb fits two parts, and its sidebands may say which it is.

A defect is louder each time that it passes through the load zone: once a turn on the turning race, and once
a turn of the cage on an element. A lack of sidebands says nothing, since an axial load has no such zone.
"""

from collections.abc import Sequence

import numpy as np

from mbt.models.builtin.measurement import CLEAR_SCORE, Measurement
from mbt_kernels.envelope import bank
from mbt_kernels.envelope.order_map import COLUMN

_NOISE_SNR = 4.0  # A cell under this adds nothing to a score.
# The sidebands' score that is needed, as a share of the lines'. Unbalance gives a standing race some too.
_CAGE_SHARE, _SHAFT_SHARE = 0.25, 0.5
_LEAD = 2.0  # of one kind of sideband over the other


def bear_out(measured: Measurement, index: int) -> bool:
    """Whether a comb has the sidebands of its candidate's part, in the band that shows it best."""
    part, bearing = measured.combs[index].candidate
    cells = measured.cells[index][:, : bank.ENVELOPES].reshape(-1, len(COLUMN), bank.ENVELOPES)
    scores = np.log(np.maximum(1, cells / _NOISE_SNR)).sum(axis=0)  # (columns, rows)
    scores = scores[:, scores[COLUMN["line"]].argmax()]
    line = scores[COLUMN["line"]]
    shaft, cage, second = (
        (scores[COLUMN[f"{load} below"]] + scores[COLUMN[f"{load} above"]]) / 2
        for load in ("shaft", "cage", "second")
    )
    if bearing is None or line < CLEAR_SCORE:
        return False
    if part == "ball":
        # Many a real element is loudest twice in a turn of the cage.
        return max(cage, second) > max(_CAGE_SHARE * line, _LEAD * shaft)
    return part == bearing.rotating_ring and shaft > max(_SHAFT_SHARE * line, _LEAD * cage)


def settled(probabilities: Sequence[float], measured: Measurement) -> list[float]:
    """With none left to a part of an estimated bearing whose comb has another part's sidebands."""
    kept = list(probabilities)
    for index, comb in enumerate(measured.combs):
        bearing = comb.candidate.bearing
        if bearing is None or not bearing.estimated or not kept[index]:
            continue
        rivals = [
            row
            for row, other in enumerate(measured.combs)
            if row != index and other.candidate.bearing is bearing and measured.same_rate(comb, other)
        ]
        if rivals and bear_out(measured, index):
            # A race that is loose in its seat has the shaft's sidebands too, so those overrule nothing.
            for row in rivals:
                if comb.candidate.part == "ball" or probabilities[row] <= probabilities[index]:
                    kept[row] = 0.0
    return kept
