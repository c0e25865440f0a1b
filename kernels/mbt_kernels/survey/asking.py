"""Which combs the network is asked about.

The loops are few and plain, so the kernel's own Python is its reference.
"""

import math

import numpy as np

from mbt_kernels._cpu.jit import spliced
from mbt_kernels._cpu.simd import keep_small
from mbt_kernels._cpu.workspace import brief
from mbt_kernels.envelope.combs import DIVISOR, RATE
from mbt_kernels.envelope.order_map import ELEMENT, Measures

_NOISE_SCORE = 2.5
_SAME_RATE = 0.005  # Two combs within this share and a bin of each other are one.
_SCORE, _LOUD_SCORE = map(Measures._fields.index, ("score", "loud_score"))


def stands_out(score: float, loud_score: float) -> bool:
    """Whether there is a comb to judge. The network is not trained on noise alone."""
    return max(score, loud_score) > _NOISE_SCORE


def same_rate(one: float, other: float, bin_width: float) -> bool:
    return abs(one - other) < bin_width + _SAME_RATE * one


_stands_out, _same_rate = spliced(stands_out), spliced(same_rate)


@brief
def choose(kinds: np.ndarray, combs: np.ndarray, measures: np.ndarray, logits: np.ndarray) -> None:
    """`logits`, (n, candidates), gets 0 for each comb to ask about, and NaN for the rest.

    A comb keeps a DIVISOR above 1 only if it belongs to a slower source, such as a tooth, a belt or a cage.
    """
    keep_small()
    free = len(kinds) - 1
    for item in range(len(combs)):
        for candidate in range(len(kinds)):
            comb, lines = combs[item, candidate], measures[item, candidate]
            # An element's defect may strike one race alone, once in each spin.
            if kinds[candidate, ELEMENT] and comb[DIVISOR] == 2:
                comb[DIVISOR] = 1
            is_asked = comb[DIVISOR] == 1 and _stands_out(lines[_SCORE], lines[_LOUD_SCORE])
            # Beside a bearing's parts, the free comb matters only where it is none of theirs.
            for part in range(free if candidate == free else 0):
                is_asked = is_asked and not _same_rate(comb[RATE], combs[item, part, RATE], 1.0)
            logits[item, candidate] = 0.0 if is_asked else math.nan
