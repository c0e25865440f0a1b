"""The axes of one sensor as one witness: they share a speed, and their evidence is weighed together."""

import math
from collections.abc import Sequence

import numpy as np

from mbt.models.builtin import decide
from mbt.models.builtin.decide import NAMING_PROBABILITY, SECOND_PROBABILITY, SUSPECT_PROBABILITY, Decision
from mbt.models.builtin.measurement import CLEAR_SCORE, SMEARED, Cover, Measurement

SAME_SPEED = 0.01  # Two axes whose speeds differ by less than this share have found one shaft.


def leader(axes: Sequence[Measurement]) -> Measurement | None:
    """The axis whose speed all take: the best supported of those that agree. None if no axis has one."""
    sure = [axis for axis in axes if axis.rpm and (axis.support or axis.angle is not None)]
    # Sharp lines outrank smeared ones, and a speed that was followed outranks one that was taken for steady.
    sure = [axis for axis in sure if axis.smear <= SMEARED] or sure
    sure = [axis for axis in sure if axis.angle is not None] or sure
    camps = [[other for other in sure if _agree(axis, other)] for axis in sure]
    largest = max(camps, key=lambda camp: sum(axis.support for axis in camp), default=[])
    return max(largest, key=lambda axis: axis.support, default=None)


def _agree(one: Measurement, other: Measurement) -> bool:
    return math.isclose(one.rpm or 0, other.rpm or 0, rel_tol=SAME_SPEED)


def together(decisions: Sequence[Decision]) -> Decision:
    """One decision from those of the axes. Each comb is taken from the axis that hears it best."""
    searched = [each for each in decisions if not decide.obstacle(each.case.stated)]
    most = max((len(each.case.measured.combs) for each in searched), default=0)
    searched = [each for each in searched if len(each.case.measured.combs) == most]
    if len(searched) <= 1:
        return (searched or decisions)[0]
    # An axis that could not have heard a fault has no vote against one.
    voters = [each for each in searched if not decide.is_deaf(each.case)] or searched
    best = [max(searched, key=lambda each: _salience(each, index)) for index in range(most)]
    # Tones that beat can make a dim comb on one axis. Impacts make a clear one, or reach most axes.
    quiet = [each for each in voters if each.case.stray is None]
    if 2 * len(quiet) > len(voters) and best[-1].case.measured.combs[-1].lines.score < CLEAR_SCORE:
        best[-1] = quiet[0]
    probabilities = [_probability(index, best[index], voters) for index in range(most)]
    sources = [each.case.measured for each in best]
    heard = [each.case.measured for each in voters]
    likeliest = best[probabilities.index(max(probabilities))]
    base = likeliest if any(likeliest is each for each in voters) else voters[0]
    measured = base.case.measured._replace(
        combs=tuple(
            source.combs[index]._replace(cover=_cover(index, heard)) for index, source in enumerate(sources)
        ),
        lines=tuple(line for source in heard for line in source.lines),
        cells=[source.cells[index] for index, source in enumerate(sources)],
        amplitudes=np.array(
            [*(source.amplitudes[index] for index, source in enumerate(sources)), heard[0].amplitudes[-1]]
        ),
    )
    return decide.decide(base.case.stated, measured, probabilities)


def _cover(index: int, heard: Sequence[Measurement]) -> Cover:
    """Of the axis on which a fault could best hide, since it may reach no other."""
    return max((each.combs[index].cover for each in heard), key=lambda cover: cover.depth)


def _salience(decision: Decision, index: int) -> tuple[bool, bool, bool, float]:
    case = decision.case
    is_shown = index in decision.shown
    is_clear = is_shown and case.measured.combs[index].lines.score >= CLEAR_SCORE
    is_unexplained = index in (case.masked, case.stray)
    return is_clear and index in case.named, is_clear, is_unexplained, case.probabilities[index]


def _probability(index: int, best: Decision, voters: Sequence[Decision]) -> float:
    """The mean over the axes, in which the chance lines of one count for little.

    A load or a housing can keep a fault from all axes but one. So one axis that is sure of a clear comb is
    believed, and what one axis would name is at least suspect.
    """
    own = best.case.probabilities[index]
    mean = sum(each.case.probabilities[index] for each in voters) / len(voters)
    if own >= SECOND_PROBABILITY and best.case.measured.combs[index].lines.score >= CLEAR_SCORE:
        return max(mean, own)
    return max(mean, SUSPECT_PROBABILITY) if own >= NAMING_PROBABILITY else mean
