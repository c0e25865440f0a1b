"""Decide: from probabilities to findings and a label. Rules never name a part; they only abstain."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mbt.core import units
from mbt.core.answer import DEEP, INCONCLUSIVE, NORMAL, Line
from mbt.core.machine import PATTERNS
from mbt.models.builtin import sidebands
from mbt.models.builtin.measure import is_smooth
from mbt.models.builtin.measurement import CLEAR_SCORE, Cover, MeasuredComb, Measurement
from mbt.models.builtin.setting import SPEED_ERROR
from mbt_kernels.envelope.combs import HARMONICS, SLIP, SURE_SUPPORT

NAMING_PROBABILITY = 0.6  # from which a part is named
SECOND_PROBABILITY = 0.8  # and a second part beside it, since one damaged part shakes the others
SUSPECT_PROBABILITY = 0.25  # from which a part's comb is a faint line, however unclear
RINGING_HZ = 3200.0  # Housings seldom ring lower.
_USUAL_SLIP = 0.01
_FAINT_MISFIT = 2 * SLIP  # Further off than this, a comb is no part's faint line.
_RIVALRY, _SURE_RIVALRY = 1.5, 2.5  # times the support of the speed that was found...
_CHANCE_SUPPORT = 2.0  # ...plus this, which lines can give by chance
_RIVAL_MISFIT = 0.03  # of a comb from a part's rate, at a speed that is only suspected
_IMPACTS = 0.5  # depth from which a comb of no known part is taken for a bearing's defect
_MASKED_IN_RANGE = 0.2  # in place of DEEP, where the masked line may itself have set the speed
_POLES = range(2, 14, 2)  # of a motor
_MOTOR_SLIP = 0.05
ANY, FAULT = "any", "fault"  # what a rule may forbid, beside NORMAL


class Stated(NamedTuple):
    """What is known of a stretch before it is measured."""

    fs: float
    seconds: float
    rpm: float | None  # the mean, or the top of a range
    revolutions: float  # at that speed; infinite without one
    has_bearing: bool
    fastest_hz: float | None  # of the bearings' strike rates; None without a bearing or a speed
    unit: str | None

    @property
    def needed_hz(self) -> float:
        """The bandwidth in which a fault is sure to show."""
        return max(RINGING_HZ, HARMONICS * (self.fastest_hz or 0))


def _has_rival(measured: Measurement, factor: float) -> bool:
    """Whether the shaft's lines support a speed outside the range so many times better than any within."""
    return measured.rival_support > factor * (measured.support + _CHANCE_SUPPORT)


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
    def coincidence(self) -> Line | None:
        for line in self.measured.lines:
            if line.rival and PATTERNS[line.pattern].is_erased:
                return line
        return None

    @property
    def cover(self) -> Cover:
        """At the rate of the part whose fault could best hide."""
        return max((comb.cover for comb in self.measured.combs[:-1]), key=lambda cover: cover.depth)

    @property
    def rival_speed(self) -> float | None:
        """In rpm, where the shaft's lines support a speed outside the range far better than any within."""
        return self.measured.rival_rpm if _has_rival(self.measured, _RIVALRY) else None

    @property
    def fits_stated_speed(self) -> bool:
        """Whether a stray comb fits a part at the stated speed, as if the lines found were a neighbour's."""
        measured, speed = self.measured, self.measured.setting.speed
        if self.stray is None or not measured.support or not speed or speed.exact or speed.low < speed.high:
            return False
        order = measured.combs[self.stray].rate_hz * 60 / speed.low
        ranges = (
            ends
            for part, bearing in measured.setting.parts.candidates
            if part and bearing
            for ends in bearing.strike_ranges[part]
        )
        return any(low * (1 - _USUAL_SLIP) < order < high * (1 + _USUAL_SLIP) for low, high in ranges)

    @property
    def likely_defect(self) -> bool:
        """Whether, with a speed but no bearing, the strongest comb is a bearing's."""
        if not self.measured.rpm or self.stated.has_bearing or self.stray is None:
            return False
        lines = self.measured.combs[self.stray].lines
        is_deep = max(lines.depth, lines.loud_depth) >= _IMPACTS
        return (
            self.probabilities[self.stray] >= NAMING_PROBABILITY and is_deep and not self.is_hum(self.stray)
        )

    def is_hum(self, index: int) -> bool:
        """Whether a comb is a smooth swell at twice a motor's supply: the poles' order, plus its slip."""
        measured = self.measured
        assert measured.rpm and measured.setting.speed
        rpm, (low, high, *_) = measured.combs[index].rate_hz * 60, measured.setting.speed
        slowest, fastest = low * (1 - SPEED_ERROR), high * (1 + SPEED_ERROR)
        if measured.support:
            slowest = fastest = measured.rpm
        for poles in _POLES:
            if slowest < rpm / poles < fastest * (1 + _MOTOR_SLIP):
                return is_smooth(measured, index)
        return False


class Rule(NamedTuple):
    cause: str
    forbids: str  # ANY answer, naming a FAULT (and so "normal" too), or NORMAL alone
    limit: float
    applies: Callable[..., object]  # to the limit and to Stated, if it forbids ANY, or else to the Case
    ground: str


def _contested(case: Case, limit: float) -> bool:
    measured, comb = case.measured, case.first
    if not _has_rival(measured, limit):
        return False
    order = comb.rate_hz * 60 / measured.rival_rpm
    others = (each.candidate for each in measured.combs if each.candidate.part != comb.candidate.part)
    ranges = (ends for part, bearing in others if part and bearing for ends in bearing.strike_ranges[part])
    return any(low * (1 - _RIVAL_MISFIT) < order < high * (1 + _RIVAL_MISFIT) for low, high in ranges)


def _is_bare_ball(case: Case) -> bool:
    """Whether an element is the likeliest part, with no sidebands of its cage to show for it."""
    return case.first.candidate.part == "ball" and not sidebands.bear_out(case.measured, case.named[0])


def _fits_another_part(case: Case) -> bool:
    """At some speed in the range that was given."""
    setting, rpm = case.measured.setting, case.first.rate_hz * 60
    assert setting.speed
    return any(
        ranges[0][0] * setting.speed.low < rpm < ranges[-1][1] * setting.speed.high
        for (part, _), ranges in zip(setting.parts.candidates, setting.orders.tolist(), strict=True)
        if part not in (None, case.first.candidate.part)
    )


def _ambiguous(case: Case, limit: float) -> bool:
    first, best = case.first, case.probabilities[case.named[0]]
    rivals = [
        (comb, probability)
        for comb, probability in zip(case.measured.combs, case.probabilities, strict=True)
        if comb.candidate.part not in (None, first.candidate.part) and case.measured.same_rate(comb, first)
    ]
    if case.measured.speed_is_open and _is_bare_ball(case) and _fits_another_part(case):
        return True
    # A rival that lies on the second harmonic of a comb was never judged. The odds are multiplied out, since
    # a probability may be 0.
    return any(comb.is_denser or best * (1 - other) < limit * other * (1 - best) for comb, other in rivals)


def _narrow(case: Case, _: float) -> bool:
    if case.measured.bandwidth_hz >= case.stated.needed_hz:
        return False
    # A smeared shaft line looks like a filter's pass band, and its smear is then the better reason.
    return not any(comb.cover.smear > DEEP for comb in case.measured.combs[:-1])


def _insensitive(case: Case, limit: float) -> bool:
    return max([comb.cover.depth for comb in case.measured.combs[:-1]]) > limit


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
         "One comb fits two parts, with odds within this factor, or at two speeds of a range."),
    Rule("smooth", FAULT, _MOTOR_SLIP, lambda case, _: case.is_hum(case.named[0]),
         "An inverter hums within this share above an even order, with two harmonics and no sidebands."),
    Rule("stopped", NORMAL, 3.5,
         lambda case, limit: not case.measured.shaft_shows and case.measured.relief_db < limit,
         "A running machine shows shaft lines, or resonances that lift the noise floor by this many dB."),
    Rule("faint line", NORMAL, 0, lambda case, _: case.faint,
         "Faults in the field can be shallower than the lines of sound bearings, so only a history tells."),
    Rule("masked line", NORMAL, 0, lambda case, _: case.masked is not None,
         "A fault that slips little can hide on a harmonic of the shaft or the mains."),
    Rule("stray comb", NORMAL, 0, lambda case, _: case.stray is not None,
         "With a wrong speed or bearing, a fault fits no part."),
    Rule("coincidence", NORMAL, 0, lambda case, _: case.coincidence,
         "A line at the rate of a gear, a belt or a motor and of a bearing's part may come from either."),
    Rule("other speed", NORMAL, _SURE_RIVALRY, lambda case, limit: _has_rival(case.measured, limit),
         "Shaft lines support another speed this many times better, so a weak fault was looked for amiss."),
    Rule("no kinematics", NORMAL, 0, lambda case, _: not case.stated.fastest_hz,
         "Without a speed and a bearing, a fault's lines cannot be told from others."),
    Rule("not acceleration", NORMAL, 0,
         lambda case, _: units.quantity(case.stated.unit) in (units.VELOCITY, units.DISPLACEMENT),
         "Impacts ring at frequencies that such sensors hardly pass."),
    Rule("bandwidth", NORMAL, RINGING_HZ, _narrow,
         "Housings seldom ring below this many hertz."),
    Rule("short", NORMAL, 20, lambda case, limit: case.stated.revolutions < limit,
         "In fewer revolutions a moderate fault's lines stay under the noise."),
    Rule("insensitive", NORMAL, DEEP, _insensitive,
         "Noise, a smeared speed or bursts would hide a modulation that sound bearings seldom reach."),
)  # fmt: skip
_BEFORE = [rule for rule in RULES if rule.forbids == ANY]
_FAULT_RULES = [rule for rule in RULES if rule.forbids == FAULT]
_NORMAL_RULES = [rule for rule in RULES if rule.forbids == NORMAL]

_OUTCOMES = ("stopped", "faint line", "stray comb", "coincidence")  # of a search, which a history can weigh
_HINDRANCES = [rule for rule in _NORMAL_RULES if rule.cause not in _OUTCOMES]
_MUFFLED = ("bandwidth", "insensitive")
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
        shown = case.named + case.faint
        if case.masked is not None:
            shown.append(case.masked)
        if case.stray is not None:
            shown.append(case.stray)
        return shown

    @property
    def stopped(self) -> bool:
        return bool(self.rule and self.rule.cause in ("stopped", "standstill"))

    def seen_alone(self, axis: "Decision") -> Measurement:
        """What one axis measured of a sensor's candidates, if it was searched alike."""
        is_alike = len(axis.case.measured.combs) == len(self.case.measured.combs)
        return (axis if is_alike else self).case.measured

    def seen_from(self, axis: "Decision") -> "Decision":
        """A sensor's decision, over the spectra and images of one of its axes, if that was searched alike."""
        if len(axis.case.measured.combs) != len(self.case.measured.combs):
            return axis
        measured = axis.case.measured._replace(combs=self.case.measured.combs)
        return self._replace(case=self.case._replace(measured=measured))

    def speed(self) -> tuple[float | None, str | None]:
        """The mean speed used, and where it came from."""
        measured, known = self.case.measured, self.case.measured.setting.speed
        if known is None:
            return None, None
        if known.exact:
            return measured.rpm, "tacho"
        if self.faults and self._is_clocked_by_fault():
            part, bearing = self.case.first.candidate
            if part and bearing and not bearing.estimated:
                return self.case.first.rate_hz * 60 / bearing.strike_orders[part], "fault line"
        if measured.speed_is_open:
            return None, None
        if known.nominal:
            return measured.rpm, "tracked"
        return measured.rpm, "shaft lines" if measured.support else "stated"

    def _is_clocked_by_fault(self) -> bool:
        """Whether a named fault tells the speed better than shaft lines: none show, or few disagree."""
        support = self.case.measured.support
        return not support or (support < SURE_SUPPORT and self.case.first.misfit > _USUAL_SLIP)


def _first_to_apply(rules: Sequence[Rule], facts: Stated | Case) -> Rule | None:
    for rule in rules:
        if rule.applies(facts, rule.limit):
            return rule
    return None


def obstacle(stated: Stated) -> Rule | None:
    """Why no part can be looked for at all."""
    return _first_to_apply(_BEFORE, stated)


def hindrance(decision: Decision) -> Rule | None:
    """Why a bearing that is given was not fully searched, even if a line or a quiet machine is the reason."""
    rule, case = decision.rule, decision.case
    if rule is None or not case.stated.has_bearing:
        return None
    if rule.cause not in _OUTCOMES:
        return rule
    return _first_to_apply(_HINDRANCES, case)


def is_muffled(case: Case, hindered_by: Rule) -> bool:
    """Whether all that hindered the search is a floor that looks like a filter's or a poor sensor's."""
    if hindered_by.cause not in _MUFFLED:
        return False
    others = [rule for rule in _HINDRANCES if rule.cause not in _MUFFLED]
    depth = max(comb.cover._replace(sensor=0.0).depth for comb in case.measured.combs[:-1])
    return depth <= DEEP and _first_to_apply(others, case) is None


def is_deaf(case: Case) -> bool:
    """Whether the recording could hardly have heard a fault."""
    return not case.named and _first_to_apply(_DEAFNESS, case) is not None


def is_unheard(decision: Decision) -> bool:
    """Whether an axis has no part in its sensor's verdict."""
    return bool(decision.rule and (decision.rule.forbids == ANY or is_deaf(decision.case)))


def _stands_out(measured: Measurement, comb: MeasuredComb, probability: float) -> bool:
    if probability >= SUSPECT_PROBABILITY:
        return True
    # With only a range for the speed, the network doubts every comb. Depth needs no speed.
    is_deep = comb.lines.depth - comb.cover.noise >= DEEP and measured.speed_is_open
    return (comb.clarity >= CLEAR_SCORE or is_deep) and comb.misfit < _FAINT_MISFIT and not comb.is_denser


def _case(stated: Stated, measured: Measurement, probabilities: Sequence[float]) -> Case:
    combs, free = measured.combs, len(measured.combs) - 1
    standing_out: list[int] = []  # One comb is one finding, even where two parts' ranges overlap.

    def is_new(comb: MeasuredComb) -> bool:
        return not standing_out or not any(measured.same_rate(comb, combs[other]) for other in standing_out)

    for index in sorted(range(free), key=probabilities.__getitem__, reverse=True):
        comb = combs[index]
        if _stands_out(measured, comb, probabilities[index]) and is_new(comb):
            standing_out.append(index)
    # Beside a named fault, a faint line is no news.
    if named := [
        index
        for index, least in zip(standing_out, (NAMING_PROBABILITY, SECOND_PROBABILITY), strict=False)
        if probabilities[index] >= least
    ]:
        return Case(stated, measured, probabilities, named, [], None, None)
    stray = None
    for index in (free, *range(free)):
        comb = combs[index]
        if (index == free or comb.is_denser) and comb.clarity >= CLEAR_SCORE and is_new(comb):
            stray = index
            break
    if stray is not None:  # A part's comb that the network doubts may only share harmonics with that one.
        score = combs[stray].lines.score
        standing_out = [
            i
            for i in standing_out
            if probabilities[i] >= SUSPECT_PROBABILITY or combs[i].lines.score >= score
        ]
    if stray is not None and combs[stray].is_denser:  # Some of its many lines lie on the shaft's.
        return Case(stated, measured, probabilities, [], standing_out, stray, None)
    speed = measured.setting.speed
    least = _MASKED_IN_RANGE if speed and speed.low < speed.high else DEEP
    for index in range(free):
        if combs[index].lines.masked_depth >= least and index not in (*standing_out, stray):
            return Case(stated, measured, probabilities, [], standing_out, stray, index)
    return Case(stated, measured, probabilities, [], standing_out, stray, None)


def decide(stated: Stated, measured: Measurement, probabilities: Sequence[float]) -> Decision:
    case = _case(stated, measured, probabilities)
    rules = _FAULT_RULES if case.named else _NORMAL_RULES
    rule = obstacle(stated) or _first_to_apply(rules, case)
    if rule:
        return Decision(INCONCLUSIVE, rule, case)
    label = case.first.candidate.part if case.named else NORMAL
    return Decision(label or INCONCLUSIVE, None, case)
