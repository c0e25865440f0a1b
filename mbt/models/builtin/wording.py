"""A decision as a sentence."""

import math
from collections.abc import Sequence
from dataclasses import replace

from mbt.analysis import patterns
from mbt.analysis.envelopes import band_edges
from mbt.core.answer import INCONCLUSIVE, NORMAL, Answer
from mbt.core.bearing import PART_NAMES, PARTS, span
from mbt.models.builtin.decide import Case, Decision, Stated, is_unheard
from mbt.models.builtin.measure import lines_found
from mbt.models.builtin.measurement import MeasuredComb, Measurement

_AT = {
    "stated": "the stated {:,.0f} rpm",
    "tacho": "the tacho's {:,.0f} rpm",
    "shaft lines": "the measured {:,.0f} rpm",
    "tracked": "a tracked {:,.0f} rpm",
}
_STEADY = "record again at a steady speed, or with a tacho"
_COVERS = {
    "noise": ("The recording is too short for its bandwidth", "record for longer"),
    "smear": ("The speed is varying, which smears a fault's lines", _STEADY),
    "bursts": (
        "The signal holds impacts or bursts that keep no steady rate, "
        "as when a rolling element is damaged or the speed is varying",
        _STEADY,
    ),
    "sensor": (
        "The machine is hardly heard above a flat noise",
        "check the sensor's mounting and range, or record for longer",
    ),
}


def _at(decision: Decision) -> str:
    (rpm, source), known = decision.speed(), decision.case.measured.setting.speed
    assert known
    if rpm is None or source not in _AT:
        if known.low == known.high:
            return f"the stated {known.low:,.0f} rpm"
        return f"the stated {known.low:,.0f} to {known.high:,.0f} rpm"
    text = _AT[source].format(rpm)
    if known.swing:
        text += f", varying from {rpm * known.swing[0]:,.0f} to {rpm * known.swing[1]:,.0f}"
    return text


def _part(comb: MeasuredComb, measured: Measurement) -> str:
    part, bearing = comb.candidate
    assert part and bearing
    if len(measured.combs) > len(PARTS) + 1:
        return f"the {PART_NAMES[part]} of {bearing.name or bearing}"
    return f"the {PART_NAMES[part]}"


def _expected_rates(combs: Sequence[MeasuredComb], decision: Decision) -> list[str]:
    """Those that the bearing's orders give, never from a speed that was fitted to one of these very combs."""
    measured, known = decision.case.measured, decision.case.measured.setting.speed
    assert known and measured.rpm
    slowest, fastest = (measured.rpm, measured.rpm) if decision.speed()[1] in _AT else (known.low, known.high)
    rates = []
    for comb in combs:
        part, bearing = comb.candidate
        assert part and bearing
        low, high = bearing.strike_spans[part]
        hertz = span(low * slowest / 60, high * fastest / 60)
        rates.append(f"{hertz} Hz estimated" if bearing.estimated else f"{hertz} Hz")
    return rates


def _expected(comb: MeasuredComb, decision: Decision) -> str:
    (rate,) = _expected_rates([comb], decision)
    return rate if rate.endswith("estimated") else f"{rate} expected"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _fault(decision: Decision, band: int) -> str:
    measured, comb = decision.case.measured, decision.case.first
    part, bearing = comb.candidate
    assert part and bearing
    harmonics, sidebands = lines_found(measured, decision.faults[0], band)
    lines = _counted(harmonics, "harmonic")
    if bearing.sideband_orders[part]:
        lines += f" and {_counted(sidebands, 'sideband')}"
    low, high = band_edges(measured.setting.grid.fs)[band].tolist()
    others = "".join(
        f", and others at {measured.combs[index].rate_hz:.1f} Hz match "
        f"{_part(measured.combs[index], measured)}"
        for index in decision.faults[1:]
    )
    return (
        f"Impacts at {comb.rate_hz:.1f} Hz match {_part(comb, measured)} ({_expected(comb, decision)} at "
        f"{_at(decision)}), with {lines} in the {low:,.0f}-{high:,.0f} Hz band{others}."
    )


def _normal(decision: Decision) -> str:
    combs = decision.case.measured.combs[:-1]
    if len(combs) > len(PARTS):
        return (
            f"No impacts repeat at the rate of any part of the {len(combs) // len(PARTS)} bearings, "
            f"at {_at(decision)}."
        )
    inner, outer, ball = _expected_rates(combs, decision)
    return (
        f"No impacts repeat at the rate of the inner race ({inner}), the outer race ({outer}) "
        f"or a rolling element ({ball}), at {_at(decision)}."
    )


def _needed_rate(stated: Stated) -> str:
    return f"{math.ceil(stated.needed_hz / 400) * 1000:,} Hz or more"


def _missing(stated: Stated) -> str:
    if stated.rpm is not None:
        return "bearing"
    return "speed (rpm)" if stated.has_bearing else "speed (rpm) and the bearing"


def _stray(case: Case) -> str:
    assert case.stray is not None
    comb, rpm = case.measured.combs[case.stray], case.measured.rpm
    start = f"Impacts repeat at {comb.fundamental_hz:.1f} Hz"
    if case.stated.fastest_hz and case.rival_speed:  # With the speed in doubt, an order would mislead.
        return (
            f"{start} but fit no part at the given speed: check it, "
            f"since the shaft's lines point to {case.rival_speed:,.0f} rpm."
        )
    if rpm:
        start += f" ({comb.fundamental_hz * 60 / rpm:.2f} times shaft speed)"
    if comb.is_denser and rpm:
        return f"{start}, too slowly for a race or an element: look for a damaged tooth, belt or cage."
    if case.stated.fastest_hz:
        return (
            f"{start} but fit no part of the bearing: check the speed and the bearing, "
            "and what else turns nearby."
        )
    if case.likely_defect:
        return (
            f"{start}, which is no shaft, mains or gear line, so a bearing defect is likely: "
            "give the bearing to learn the part."
        )
    return f"{start}: give the {_missing(case.stated)} to learn whether a bearing part makes them."


def doubt(decision: Decision) -> str:
    """The reason for abstaining, and what to change."""
    assert decision.rule
    case = decision.case
    stated, measured = case.stated, case.measured
    match decision.rule.cause:
        case "foreign unit":
            return f"A signal in {stated.unit!r} is no vibration: give the channel of an accelerometer."
        case "standstill":
            return "The shaft stands still: record while the machine runs."
        case "slow sampling":
            return (
                f"Sampling at {stated.fs:,.0f} Hz gives too little bandwidth for impacts at "
                f"{stated.fastest_hz:,.0f} Hz: sample at {_needed_rate(stated)}."
            )
        case "few revolutions" | "short":
            needed = math.ceil(300 * stated.seconds / stated.revolutions) / 10
            return (
                f"The recording holds too few revolutions ({stated.revolutions:.1f}) to rule out a fault: "
                f"record 30, which takes {needed:g} s."
            )
        case "contested speed":
            return (
                f"Impacts at {case.first.rate_hz:.1f} Hz fit {_part(case.first, measured)} at "
                f"{_at(decision)}, but "
                f"the shaft's lines point to {measured.rival_rpm:,.0f} rpm, "
                "where they fit another part: check the speed."
            )
        case "poor fit":
            return (
                f"Impacts at {case.first.rate_hz:.1f} Hz lie near the rate of {_part(case.first, measured)} "
                f"({_expected(case.first, decision)} at {_at(decision)}), but further than slip explains: "
                "check the bearing's orders."
            )
        case "ambiguous part":
            return (
                f"Impacts at {case.first.rate_hz:.1f} Hz fit {_part(case.first, measured)} and "
                "another part as "
                "well: give the exact speed and the bearing's exact orders."
            )
        case "smooth":
            return (
                f"The vibration swells at {case.first.rate_hz:.1f} Hz, near the rate of "
                f"{_part(case.first, measured)}, but smoothly, as at twice an inverter's frequency: "
                "see whether it ends when the power is cut, and watch whether it grows."
            )
        case "stopped":
            text = (
                "The signal shows no shaft line and no resonance, "
                "as from a stopped machine or a dead sensor: check both, and the speed."
            )
            if measured.bandwidth_hz < stated.needed_hz:
                text += f" It also has little bandwidth (about {measured.bandwidth_hz:,.0f} Hz)."
            return text
        case "coincidence":
            line = case.coincidence
            assert line and line.rival
            return (
                f"A line at {line.rate:.1f} Hz fits {patterns.RIVALS[line.rival]} as well as "
                f"{patterns.subject(line.pattern, line.shaft, None)}: "
                "inspect both, or watch whether it grows."
            )
        case "faint line":
            comb = measured.combs[case.faint[0]]
            return (
                f"A faint line at {comb.rate_hz:.1f} Hz may come from {_part(comb, measured)} "
                f"({_expected(comb, decision)} at {_at(decision)}): check the speed, "
                "and watch whether it grows."
            )
        case "masked line":
            comb = measured.combs[case.masked or 0]
            return (
                f"A line at {comb.masked_hz:.1f} Hz fits {_part(comb, measured)} but cannot be told "
                "from a shaft "
                "or mains harmonic: record again for longer or at another speed, so that the two move apart."
            )
        case "stray comb":
            return _stray(case)
        case "other speed":
            return (
                f"No fault shows at {_at(decision)}, but the shaft's lines point to "
                f"{measured.rival_rpm:,.0f} rpm: check the speed."
            )
        case "no kinematics":
            return (
                "No repeating impacts stand out, but a fault cannot be ruled out without the "
                f"{_missing(stated)}."
            )
        case "not acceleration":
            return (
                f"No fault shows, but a signal in {stated.unit} can hide one: "
                "record acceleration to rule it out."
            )
        case "bandwidth":
            return (
                f"The signal has too little bandwidth (about {measured.bandwidth_hz:,.0f} Hz) to rule "
                "out a fault: "
                f"record unfiltered acceleration at {_needed_rate(stated)}."
            )
    assert decision.rule.cause == "insensitive"
    cover = case.cover
    start, advice = _COVERS[cover._fields[cover.index(max(cover))]]
    return f"{start}, so a modulation of up to {min(cover.depth, 1):.0%} could hide: {advice}."


def reason(decision: Decision, band: int) -> str:
    """band: the carrier band that shows a named fault best."""
    if decision.rule:
        return doubt(decision)
    return _normal(decision) if decision.label == NORMAL else _fault(decision, band)


def too_short(length: int) -> str:
    return f"The recording is too short to analyse ({length} samples): record 30 revolutions or more."


def intermittent(answer: Answer, when: str, lasting: bool) -> Answer:
    """Of a fault that only some stretches of a long recording show."""
    if lasting:
        return replace(answer, reason=f"{answer.reason} They show {when}.")
    findings = tuple(replace(finding, faint=True) for finding in answer.findings)
    reason = f"{answer.reason} But they show only {when}: diagnose that time, or record again."
    return replace(answer, label=INCONCLUSIVE, faults=(), findings=findings, reason=reason)


def witnesses(joint: Decision, axes: Sequence[Decision]) -> str:
    """A sentence to follow the reason for a sensor's verdict."""
    if not joint.faults:
        return f" The sensor's {len(axes)} axes are judged together."
    hearing = sum(joint.faults[0] in axis.shown for axis in axes)
    return f" They show on {hearing} of the sensor's {len(axes)} axes."


def unheard(joint: Decision, axis: Decision) -> tuple[str, ...]:
    """A note for an axis that had no part in its sensor's verdict."""
    if is_unheard(axis) and axis.rule is not joint.rule:
        return (f"The verdict is that of the sensor's other axes. {doubt(axis)}",)
    return ()
