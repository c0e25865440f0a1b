"""Decide: from probabilities to findings and a label. Rules never name a part; they only abstain."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mbt.core import units
from mbt.core.answer import INCONCLUSIVE, NORMAL
from mbt.models.builtin.measure import HUMP, SMEARED, MeasuredComb, Measurement
from mbt_kernels.envelope.combs import HARMONICS, SLIP, SURE_SUPPORT

NAMED = 0.6  # probability from which a part is named
SECOND = 0.8  # and a second part beside it, since one damaged part shakes the others
SUSPECT = 0.25  # from which a part's comb is a faint line, however unclear
CLEAR = 6.0  # score of a comb that noise does not make: three lines at 13 dB
DEEP = 0.3  # modulation that sound bearings seldom reach
RINGING_HZ = 3200.0  # Housings seldom ring lower.
_USUAL_SLIP = 0.01
_RIVALRY = 1.5
ANY, FAULT = "any", "fault"  # what a rule may forbid, beside NORMAL


class Stated(NamedTuple):
    """What is known of a stretch before it is measured."""

    fs: float
    seconds: float
    rpm: float | None  # the mean, or the top of a range
    has_bearing: bool
    fastest_hz: float | None  # of the bearings' strike rates; None without a bearing or a speed
    unit: str | None

    @property
    def revolutions(self) -> float:
        return math.inf if self.rpm is None else self.seconds * self.rpm / 60

    @property
    def needed_hz(self) -> float:
        """The bandwidth in which a fault is sure to show."""
        return max(RINGING_HZ, HARMONICS * (self.fastest_hz or 0))


class Case(NamedTuple):
    """All that the rules look at. Combs are indices into `measured.combs`, the likeliest fault first."""

    stated: Stated
    measured: Measurement
    probabilities: Sequence[float]
    named: list[int]
    faint: list[int]
    stray: int | None  # the strongest comb, if it stands out and is no part's
    masked: int | None  # a part whose orders hold deep impacts on a harmonic of the shaft or the mains

    @property
    def first(self) -> MeasuredComb:
        return self.measured.combs[self.named[0]]

    @property
    def rival_speed(self) -> float | None:
        """In rpm, where the shaft's lines support a speed outside the range far better than any within."""
        measured = self.measured
        return measured.rival_rpm if measured.rival_support > _RIVALRY * (measured.support + 2) else None

    @property
    def fits_stated_speed(self) -> bool:
        """Whether a stray comb fits a part at the stated speed, as if the lines found were a neighbour's."""
        measured, speed = self.measured, self.measured.setting.speed
        if self.stray is None or not measured.support or not speed or speed.exact or speed.low < speed.high:
            return False
        order = measured.combs[self.stray].rate_hz * 60 / speed.low
        ranges = (
            ends
            for part, bearing in measured.setting.candidates
            if part and bearing
            for ends in bearing.strike_ranges[part]
        )
        return any(low * (1 - _USUAL_SLIP) < order < high * (1 + _USUAL_SLIP) for low, high in ranges)

    @property
    def likely_defect(self) -> bool:
        """Whether, with a speed but no bearing, the strongest comb is a bearing's."""
        known = self.measured.rpm and not self.stated.has_bearing
        return bool(known) and self.stray is not None and self.probabilities[self.stray] >= NAMED


class Rule(NamedTuple):
    cause: str
    forbids: str  # ANY answer, naming a FAULT (and so "normal" too), or NORMAL alone
    limit: float
    applies: Callable[..., object]  # to the limit and to Stated, if it forbids ANY, or else to the Case
    ground: str


def _contested(case: Case, _: float) -> bool:
    measured, comb = case.measured, case.first
    if not case.rival_speed:
        return False
    order = comb.rate_hz * 60 / case.rival_speed
    others = (each.candidate for each in measured.combs if each.candidate.part != comb.candidate.part)
    ranges = (ends for part, bearing in others if part and bearing for ends in bearing.strike_ranges[part])
    return any(0.97 * low < order < 1.03 * high for low, high in ranges)


def _ambiguous(case: Case, limit: float) -> bool:
    first, best = case.first, case.probabilities[case.named[0]]
    return any(
        comb.candidate.part not in (None, first.candidate.part)
        and case.measured.same_rate(comb, first)
        and best * (1 - other) < limit * other * (1 - best)  # odds, multiplied out: `other` may be 0
        for comb, other in zip(case.measured.combs, case.probabilities, strict=True)
    )


# The first rule that applies is the reason given.
RULES = (
    Rule("foreign unit", ANY, 0, lambda stated, _: units.is_foreign(stated.unit),
         "A current or a force has lines of its own, and is no vibration."),
    Rule("standstill", ANY, 0, lambda stated, limit: stated.revolutions <= limit,
         "The tacho or the stated speeds say so."),
    Rule("slow sampling", ANY, 5, lambda stated, limit: stated.fs < limit * (stated.fastest_hz or 0),
         "An envelope must hold two harmonics of the fastest strike rate."),
    Rule("few revolutions", ANY, 14, lambda stated, limit: stated.fastest_hz and stated.revolutions < limit,
         "The network has seen no fewer, and a cage's sidebands merge with their lines."),
    Rule("contested speed", FAULT, _RIVALRY, _contested,
         "Shaft lines support another speed this many times better, where the comb is another part's."),
    Rule("poor fit", FAULT, SLIP,
         lambda case, limit: case.measured.support >= SURE_SUPPORT and case.first.misfit > limit,
         "Slip explains no larger share, so at a well measured speed the orders are not this bearing's."),
    Rule("ambiguous part", FAULT, 3, _ambiguous,
         "One comb fits two parts, with odds within this factor."),
    Rule("stopped", NORMAL, 3.5,
         lambda case, limit: not case.measured.shaft_shows and case.measured.relief_db < limit,
         "A running machine shows shaft lines, or resonances that lift the noise floor by this many dB."),
    Rule("varying speed", NORMAL, SMEARED, lambda case, limit: case.measured.smear > limit,
         "The shaft's lines are smeared and could not be tracked, so a fault's would be too."),
    Rule("faint line", NORMAL, 0, lambda case, _: case.faint,
         "Faults in the field can be shallower than the lines of sound bearings, so only a history tells."),
    Rule("masked line", NORMAL, 0, lambda case, _: case.masked is not None,
         "A fault that slips little can hide on a harmonic of the shaft or the mains."),
    Rule("stray comb", NORMAL, 0, lambda case, _: case.stray is not None,
         "With a wrong speed or bearing, a fault fits no part."),
    Rule("other speed", NORMAL, 2.5,
         lambda case, limit: case.measured.rival_support > limit * (case.measured.support + 2),
         "Shaft lines support another speed this many times better, so a weak fault was looked for amiss."),
    Rule("no kinematics", NORMAL, 0, lambda case, _: not case.stated.fastest_hz,
         "Without a speed and a bearing, a fault's lines cannot be told from others."),
    Rule("not acceleration", NORMAL, 0,
         lambda case, _: units.quantity(case.stated.unit) in (units.VELOCITY, units.DISPLACEMENT),
         "Impacts ring at frequencies that such sensors hardly pass."),
    Rule("bandwidth", NORMAL, RINGING_HZ,
         lambda case, _: case.measured.bandwidth_hz < case.stated.needed_hz,
         "Housings seldom ring below this many hertz."),
    Rule("short", NORMAL, 20, lambda case, limit: case.stated.revolutions < limit,
         "In fewer revolutions a moderate fault's lines stay under the noise."),
    Rule("hump", NORMAL, HUMP, lambda case, limit: case.measured.hump > limit,
         "Impacts whose rate wanders leave a hump in the envelope's floor, and no line."),
    Rule("rough", NORMAL, 1.7, lambda case, limit: case.measured.roughness > limit,
         "The envelope's floor is this many times that of steady noise, as when impacts are smeared."),
)  # fmt: skip
_BEFORE = [rule for rule in RULES if rule.forbids == ANY]
_FAULT_RULES = [rule for rule in RULES if rule.forbids == FAULT]
_NORMAL_RULES = [rule for rule in RULES if rule.forbids == NORMAL]

_DEAFNESS = [rule for rule in RULES if rule.cause in ("stopped", "not acceleration", "bandwidth", "short")]


class Decision(NamedTuple):
    label: str
    rule: Rule | None  # why it is inconclusive
    case: Case

    @property
    def faults(self) -> list[int]:
        return [] if self.rule else self.case.named

    @property
    def shown(self) -> list[int]:
        """The combs that are findings, the foremost first."""
        case = self.case
        return [*case.named, *case.faint, *(each for each in (case.masked, case.stray) if each is not None)]

    @property
    def stopped(self) -> bool:
        return bool(self.rule and self.rule.cause in ("stopped", "standstill"))

    def seen_from(self, axis: "Decision") -> "Decision":
        """A sensor's decision, over the spectra and images of one of its axes, if that was searched alike."""
        if len(axis.case.measured.combs) != len(self.case.measured.combs):
            return axis
        measured = axis.case.measured._replace(combs=self.case.measured.combs)
        return self._replace(case=self.case._replace(measured=measured))

    @property
    def clocked_by_fault(self) -> bool:
        """Whether a named fault tells the speed better than shaft lines: none show, or few disagree."""
        support = self.case.measured.support
        return bool(self.faults) and (
            not support or (support < SURE_SUPPORT and self.case.first.misfit > _USUAL_SLIP)
        )


def obstacle(stated: Stated) -> Rule | None:
    """Why no part can be looked for at all."""
    return next((rule for rule in _BEFORE if rule.applies(stated, rule.limit)), None)


def is_deaf(case: Case) -> bool:
    """Whether the recording could hardly have heard a fault."""
    return not case.named and any(rule.applies(case, rule.limit) for rule in _DEAFNESS)


def _case(stated: Stated, measured: Measurement, probabilities: Sequence[float]) -> Case:
    combs, free = measured.combs, len(measured.combs) - 1
    found: list[int] = []  # One comb is one finding, even where two parts' ranges overlap.
    for index in sorted(range(free), key=probabilities.__getitem__, reverse=True):
        comb = combs[index]
        stands_out = probabilities[index] >= SUSPECT or (comb.lines.score >= CLEAR and comb.misfit < 2 * SLIP)
        if stands_out and not any(measured.same_rate(comb, combs[other]) for other in found):
            found.append(index)
    # Beside a named fault, a faint line is no news.
    if named := [
        index for index, least in zip(found, (NAMED, SECOND), strict=False) if probabilities[index] >= least
    ]:
        return Case(stated, measured, probabilities, named, [], None, None)
    # Beating tones make combs in the bands as they are, so such a comb must show when whitened too.
    lines = combs[free].lines
    stray = max(lines.score, min(lines.loud_score, 2 * lines.score)) >= CLEAR
    stray = stray and not any(measured.same_rate(combs[free], combs[index]) for index in found)
    if stray:  # A part's comb that the network doubts may only share harmonics with that stronger one.
        found = [i for i in found if probabilities[i] >= SUSPECT or combs[i].lines.score >= lines.score]
    deep = (
        index
        for index, comb in enumerate(combs[:free])
        if comb.lines.masked_score >= CLEAR and comb.lines.masked_depth >= DEEP and index not in found
    )
    return Case(stated, measured, probabilities, [], found, free if stray else None, next(deep, None))


def decide(stated: Stated, measured: Measurement, probabilities: Sequence[float]) -> Decision:
    case = _case(stated, measured, probabilities)
    rules = _FAULT_RULES if case.named else _NORMAL_RULES
    rule = obstacle(stated) or next((rule for rule in rules if rule.applies(case, rule.limit)), None)
    label = INCONCLUSIVE if rule else case.first.candidate.part if case.named else NORMAL
    return Decision(label or INCONCLUSIVE, rule, case)
