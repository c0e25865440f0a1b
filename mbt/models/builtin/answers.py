"""A decision as the findings and measurements of an answer."""

from typing import Any

from mbt.analysis import spectra
from mbt.core.answer import NORMAL, Finding, PackedCombs
from mbt.core.bearing import PARTS
from mbt.models.builtin import wording
from mbt.models.builtin.decide import Case, Decision, hindrance, is_muffled
from mbt.models.builtin.measure import loudest_band
from mbt.models.builtin.measurement import Measurement

_NO_SHARES = dict.fromkeys((NORMAL, *PARTS), 0.0)


def _shares(case: Case) -> dict[str, float]:
    """The parts' probabilities as one distribution: that each is the strongest fault, or none is there."""
    probabilities, shares, left = case.probabilities, _NO_SHARES.copy(), 1.0
    rest = [i for i in range(len(probabilities) - 1) if probabilities[i] and i not in case.named]
    for index in (*case.named, *sorted(rest, key=probabilities.__getitem__, reverse=True)):
        share = left * probabilities[index]
        shares[case.measured.combs[index].candidate.part or NORMAL] += share
        left -= share
    shares[NORMAL] = left
    return shares


def _combs(measured: Measurement, rpm: float | None) -> PackedCombs:
    """For trends: each candidate's, and the shaft's."""
    chosen, rates = measured.setting, [comb.rate_hz for comb in measured.combs]
    rates.append((rpm or 0) / 60)
    return PackedCombs(chosen.parts.comb_names, rates, chosen.centres, measured.amplitudes[:, 1:].tobytes())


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
        bearing=measured.setting.parts.comb_names[index][1],
        depth=comb.lines.depth,
    )


def _detectable(case: Case) -> dict[str, float]:
    depths: dict[str, float] = {}
    for comb in case.measured.combs:
        if part := comb.candidate.part:
            depths[part] = max(depths.get(part, 0.0), comb.cover.depth, comb.lines.masked_depth)
    return depths


def fields_of(decision: Decision, axis: Decision | None = None) -> dict[str, Any]:
    """All but an `Answer`'s reason and levels. If `decision` is a sensor's, `axis` is the recording's."""
    case, (rpm, source), axis = decision.case, decision.speed(), axis or decision
    own = axis.case.measured
    fields: dict[str, Any] = {
        "label": decision.label,
        "probabilities": _shares(case) if len(case.measured.combs) > 1 else {},
        "combs": _combs(own, rpm),
        "lines": own.lines,
        "packed_spectra": own.packed_spectra,
        "rpm": rpm,
        "rpm_source": source,
        "stopped": axis.stopped,
        "detectable": _detectable(case),
    }
    if (shown := decision.shown) and not decision.stopped:
        findings, heard = [_finding(decision, index, rpm) for index in shown], decision.seen_alone(axis)
        fields["findings"] = tuple(findings)
        fields["faults"] = tuple(
            dict.fromkeys([finding.kind for finding in findings[: len(decision.faults)]])
        )
        fields["strength"] = heard.combs[shown[0]].lines.snr_db
        fields["bearing"] = heard.combs[shown[0]].candidate.bearing
        if own.packed_spectra:
            fields["packed_spectra"] = own.packed_spectra.showing(
                spectra.group_of(loudest_band(heard, shown[0]))
            )
    if rule := hindrance(decision):
        fields["hindrance"] = wording.doubt(decision._replace(rule=rule))
        fields["muffled"] = is_muffled(case, rule)
    return fields
