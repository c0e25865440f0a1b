"""Word: a decision as a sentence, and as the findings and measurements of an answer."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mbt.analysis import patterns, spectra
from mbt.analysis.envelopes import band_edges
from mbt.core.answer import INCONCLUSIVE, NORMAL, Answer, Comb, Finding
from mbt.core.bearing import PARTS, span
from mbt.core.spectra import PackedSpectra
from mbt.models.builtin.decide import Case, Decision, Stated, hindrance, is_muffled, is_unheard
from mbt.models.builtin.measure import lines_found, loudest_band
from mbt.models.builtin.measurement import MeasuredComb, Measurement
from mbt_kernels.envelope import bank

_NAMES = {"inner": "inner race", "outer": "outer race", "ball": "rolling element"}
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


def speed(decision: Decision) -> tuple[float | None, str | None]:
    """The mean speed used, and where it came from."""
    measured, known = decision.case.measured, decision.case.measured.setting.speed
    if known is None:
        return None, None
    if known.exact:
        return measured.rpm, "tacho"
    if decision.clocked_by_fault:
        part, bearing = decision.case.first.candidate
        if part and bearing and not bearing.estimated:
            return decision.case.first.rate_hz * 60 / bearing.strike_orders[part], "fault line"
    if measured.speed_is_open:
        return None, None
    return measured.rpm, "tracked" if known.nominal else "shaft lines" if measured.support else "stated"


def _at(decision: Decision) -> str:
    (rpm, source), known = speed(decision), decision.case.measured.setting.speed
    assert known
    if rpm is None or source not in _AT:
        return f"the stated {known.low:,.0f}" + f" to {known.high:,.0f}" * (known.low < known.high) + " rpm"
    swing = known.swing and f", varying from {rpm * known.swing[0]:,.0f} to {rpm * known.swing[1]:,.0f}"
    return _AT[source].format(rpm) + (swing or "")


def _part(comb: MeasuredComb, measured: Measurement) -> str:
    part, bearing = comb.candidate
    assert part and bearing
    several = len(measured.combs) > len(PARTS) + 1
    return f"the {_NAMES[part]}" + f" of {bearing.name or bearing}" * several


def _expected(comb: MeasuredComb, decision: Decision) -> str:
    """The rate that the bearing's orders give, never from a speed that was fitted to this very comb."""
    measured, (part, bearing) = decision.case.measured, comb.candidate
    known = measured.setting.speed
    assert part and bearing and known and measured.rpm
    low, high = (measured.rpm,) * 2 if speed(decision)[1] in _AT else (known.low, known.high)
    ranges = bearing.strike_ranges[part]
    hz = span(min(ranges)[0] * low / 60, max(end for _, end in ranges) * high / 60)
    return f"{hz} Hz {'estimated' if bearing.estimated else 'expected'}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _fault(decision: Decision, band: int) -> str:
    measured, comb = decision.case.measured, decision.case.first
    part, bearing = comb.candidate
    assert part and bearing
    harmonics, sidebands = lines_found(measured, decision.faults[0], band)
    lines = _counted(harmonics, "harmonic") + f" and {_counted(sidebands, 'sideband')}" * bool(
        bearing.sideband_orders[part]
    )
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
    inner, outer, ball = (_expected(comb, decision).removesuffix(" expected") for comb in combs)
    return (
        f"No impacts repeat at the rate of the inner race ({inner}), the outer race ({outer}) "
        f"or a rolling element ({ball}), at {_at(decision)}."
    )


def _needed_rate(stated: Stated) -> str:
    return f"{math.ceil(stated.needed_hz / 400) * 1000:,} Hz or more"


def _missing(stated: Stated) -> str:
    return " and the ".join(["speed (rpm)"] * (stated.rpm is None) + ["bearing"] * (not stated.has_bearing))


def _stray(case: Case) -> str:
    assert case.stray is not None
    comb, rpm = case.measured.combs[case.stray], case.measured.rpm
    start = f"Impacts repeat at {comb.fundamental_hz:.1f} Hz" + (
        f" ({comb.fundamental_hz * 60 / rpm:.2f} times shaft speed)" if rpm else ""
    )
    if case.stated.fastest_hz and case.rival_speed:
        return (
            f"{start} but fit no part at that speed: check it, "
            f"since the shaft's lines point to {case.rival_speed:,.0f} rpm."
        )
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


def _doubt(decision: Decision) -> str:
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
            return (
                "The signal shows no shaft line and no resonance, "
                "as from a stopped machine or a dead sensor: "
                "check both, and the speed."
            ) + f" It also has little bandwidth (about {measured.bandwidth_hz:,.0f} Hz)." * (
                measured.bandwidth_hz < stated.needed_hz
            )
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
        return _doubt(decision)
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


def _shares(case: Case) -> dict[str, float]:
    """The parts' probabilities as one distribution: that each is the strongest fault, or none is there."""
    shares, left = dict.fromkeys((NORMAL, *PARTS), 0.0), 1.0
    rest = sorted(
        set(range(len(case.probabilities) - 1)) - set(case.named), key=lambda i: -case.probabilities[i]
    )
    for index in (*case.named, *rest):
        share = left * case.probabilities[index]
        shares[case.measured.combs[index].candidate.part or NORMAL] += share
        left -= share
    return shares | {NORMAL: left}


def _names(measured: Measurement) -> list[str | None]:
    """Of each candidate's bearing, where there are several."""
    several = len(measured.combs) > len(PARTS) + 1
    return [
        str(bearing.name or bearing) if bearing and several else None
        for _, bearing in measured.setting.candidates
    ]


def combs(measured: Measurement, rpm: float | None) -> tuple[Comb, ...]:
    """For trends: each candidate's, and the shaft's."""
    kinds = [part or "bearing" for part, _ in measured.setting.candidates]
    rates = [comb.rate_hz for comb in measured.combs]
    bands = tuple(bank.centres(measured.setting.grid.fs).tolist())
    each = (
        [*kinds, "shaft"],
        [*_names(measured), None],
        [*rates, (rpm or 0) / 60],
        measured.amplitudes.tolist(),
    )
    return tuple(
        Comb(kind, name, rate, bands, array("d", three), array("d", noise))
        for kind, name, rate, (_, three, noise) in zip(*each, strict=True)
        if rate
    )


def _finding(decision: Decision, index: int, rpm: float | None) -> Finding:
    case, measured = decision.case, decision.case.measured
    comb = measured.combs[index]
    kind = comb.candidate.part if index != case.stray else None
    kind = kind or ("bearing" if case.likely_defect else "impacts")
    rate = comb.masked_hz if index == case.masked else comb.fundamental_hz
    return Finding(
        kind=kind,
        rate=rate,
        order=rpm and rate * 60 / rpm,
        amplitude=max(measured.amplitudes[index, 0].tolist()),
        probability=case.probabilities[index],
        faint=index not in decision.faults and kind != "bearing",
        bearing=_names(measured)[index],
        depth=comb.lines.depth,
    )


def _detectable(case: Case) -> dict[str, float]:
    depths: dict[str, float] = {}
    for comb in case.measured.combs:
        if part := comb.candidate.part:
            depths[part] = max(depths.get(part, 0.0), comb.cover.depth, comb.lines.masked_depth)
    return depths


def _packed_spectra(decision: Decision, axis: Decision) -> PackedSpectra | None:
    packed = axis.case.measured.packed_spectra
    if packed is None or decision.stopped or not decision.shown:
        return packed
    return packed.showing(spectra.group_of(loudest_band(decision.seen_alone(axis), decision.shown[0])))


def fields(decision: Decision, axis: Decision | None = None) -> dict[str, Any]:
    """Those of an `Answer` that need no words. If `decision` is a sensor's, `axis` is the recording's."""
    case, (rpm, source), axis = decision.case, speed(decision), axis or decision
    findings = () if decision.stopped else tuple(_finding(decision, index, rpm) for index in decision.shown)
    first = decision.seen_alone(axis).combs[decision.shown[0]] if findings else None
    return {
        "label": decision.label,
        "probabilities": _shares(case) if len(case.measured.combs) > 1 else {},
        "faults": tuple(dict.fromkeys(finding.kind for finding in findings[: len(decision.faults)])),
        "strength": first and first.lines.snr_db,
        "findings": findings,
        "combs": combs(axis.case.measured, rpm),
        "lines": axis.case.measured.lines,
        "packed_spectra": _packed_spectra(decision, axis),
        "hindrance": (rule := hindrance(decision)) and _doubt(decision._replace(rule=rule)),
        "muffled": is_muffled(decision),
        "rpm": rpm,
        "rpm_source": source,
        "bearing": first and first.candidate.bearing,
        "stopped": axis.stopped,
        "detectable": _detectable(case),
    }


def witnesses(joint: Decision, axes: Sequence[Decision]) -> str:
    """A sentence to follow the reason for a sensor's verdict."""
    if not joint.faults:
        return f" The sensor's {len(axes)} axes are judged together."
    hearing = sum(joint.faults[0] in axis.shown for axis in axes)
    return f" They show on {hearing} of the sensor's {len(axes)} axes."


def unheard(joint: Decision, axis: Decision) -> tuple[str, ...]:
    """A note for an axis that had no part in its sensor's verdict."""
    if is_unheard(axis) and axis.rule is not joint.rule:
        return (f"The verdict is that of the sensor's other axes. {_doubt(axis)}",)
    return ()
