"""From a diagnosis to the record that a history keeps of it."""

import functools
import math
from bisect import bisect
from collections.abc import Sequence
from itertools import compress
from operator import truediv

from mbt.analysis import patterns, shaft
from mbt.core import answer
from mbt.core import levels as iso
from mbt.core.answer import INCONCLUSIVE, NORMAL
from mbt.core.bearing import PARTS
from mbt.core.diagnosis import Diagnosis
from mbt.core.levels import BAND_EDGES, ORDERS, Levels
from mbt.core.machine import PATTERNS, TONE
from mbt.monitor import carriers
from mbt.monitor.records import (
    ABSENT,
    BAD,
    CLIPPED,
    DEEP_STRAY,
    FAINT,
    LEAST_SHARE,
    MUFFLED,
    NAMED,
    NOT_ASKED,
    NOT_RUN,
    RAN,
    RMS_LINE,
    RUNNING,
    SHAFT_ORDERS,
    STOPPED,
    VELOCITY_LINE,
    Amplitudes,
    Details,
    Head,
    Line,
    Measured,
    PackedLines,
    band_lines,
    extras,
    packed,
    rounded,
    storable,
    to_si,
    zone_of,
)
from mbt.monitor.sources import (
    COMB_COUNT,
    FIRST_PATTERN,
    IMPACTS,
    NUMBERS,
    SHAFT_IMPACTS,
)

# The tone of a gear, a belt or a motor counts from this share of its band or of the velocity.
_LEAST_TONE = 0.1


def measured(diagnoses: Sequence[Diagnosis]) -> list[Measured]:
    return list(map(_measured, diagnoses, carriers.lines_of(diagnoses)))


def _measured(diagnosis: Diagnosis, comb_lines: PackedLines) -> Measured:
    details, levels = details_of(diagnosis), diagnosis.levels
    if diagnosis.clipped_rms:
        loudness = {RMS_LINE: (to_si(diagnosis.unit) * diagnosis.clipped_rms, 0.0)}
        return packed(details, diagnosis.iso_class, Head(CLIPPED, diagnosis.rpm), loudness)
    if levels is None:
        return packed(details, diagnosis.iso_class, Head(BAD), {})
    findings, rates = _findings(diagnosis, levels)
    lines = patterns.believed(diagnosis)
    pattern, velocity = shaft.kind_of(levels.shares) if diagnosis.rpm else None, levels.velocity_rms
    zone_check = RAN if diagnosis.zone else NOT_RUN
    head = Head(
        state=STOPPED if diagnosis.stopped else RUNNING,
        rpm=diagnosis.rpm or None,
        velocity=velocity,
        rates=rates,
        findings=findings,
        bearing_check=_bearing_check(diagnosis),
        zone_check=zone_check if diagnosis.iso_class else NOT_ASKED,
        zone=zone_of(velocity, diagnosis.iso_class),
        shaft_zone=zone_of(velocity and velocity * min(1, sum(levels.shares)) ** 0.5, diagnosis.iso_class),
        pattern=_main_pattern(patterns.what_shakes(diagnosis), pattern),
        deep=sum(
            {1 << (NUMBERS[line.pattern] - FIRST_PATTERN) for line in lines if patterns.is_damaged(line)}
        ),
    )
    amplitudes = _amplitudes(diagnosis, levels, pattern, lines)
    return packed(details, diagnosis.iso_class, head, amplitudes, comb_lines, diagnosis.packed_spectra)


def _main_pattern(shaking: answer.Line | None, of_shaft: str | None) -> int:
    """The source that holds most of the velocity."""
    if shaking:
        return NUMBERS[shaking.pattern]
    return NUMBERS[of_shaft] if of_shaft else 0


def _extras_of(diagnosis: Diagnosis) -> str:
    shaking, levels = patterns.what_shakes(diagnosis), diagnosis.levels
    clear, quiet_rates = {}, {}
    for line in diagnosis.lines:
        if line.pattern != "noise" and line.stands_out:
            clear[f"{line.pattern}/{line.shaft or ''}"] = line
        elif line.pattern not in ("noise", "cage"):
            quiet_rates[f"{line.pattern}/{line.shaft or ''}"] = round(line.rate, 2)
    rates, rivals = {}, {}
    for key, line in clear.items():
        rates[key] = round(line.rate, 2)
        if line.rival:
            rivals[key] = patterns.RIVALS[line.rival]
    part = next((finding for finding in diagnosis.findings if finding.kind in PARTS), None)
    if part and part.rival:
        rivals[f"{part.kind}/{part.shaft}"] = part.rival
    is_high = levels and iso.is_high(levels.velocity_rms, diagnosis.iso_class)
    return extras(
        bearing=part and part.bearing,
        shaft=part and part.shaft,
        shaking_shaft=shaking and shaking.shaft,
        dominant=levels.dominant if levels and is_high else None,
        rates=rates,
        rivals=rivals,
        # These two are for a report to mark on the spectra.
        orders=diagnosis.bearing,
        quiet_rates=quiet_rates,
    )


def _number(value: float | None) -> float | None:
    """As SQLite gives it back, which turns NaN into NULL."""
    return None if value is None or math.isnan(value) else float(value)


def details_of(diagnosis: Diagnosis) -> Details:
    levels = diagnosis.levels
    rms, peak, velocity = levels[:3] if levels else (None, None, None)
    is_judged = diagnosis.faults or diagnosis.outcome == NORMAL
    return Details(
        storable(diagnosis.source),
        storable(diagnosis.channel),
        storable(diagnosis.verdict),
        "" if is_judged else storable(diagnosis.hindrance or diagnosis.reason),
        storable("\n".join(diagnosis.notes)),
        storable(diagnosis.unit),
        _number(diagnosis.fs),
        _number(diagnosis.rpm),
        _number(rms),
        _number(peak),
        _number(velocity),
        _extras_of(diagnosis),
    )


def _bearing_check(diagnosis: Diagnosis) -> int:
    if diagnosis.label != INCONCLUSIVE:
        return RAN
    if diagnosis.hindrance:
        return MUFFLED if diagnosis.muffled else NOT_RUN
    has_parts = any(comb.kind in PARTS for comb in diagnosis.combs)
    if diagnosis.combs and not has_parts and diagnosis.bearing is None:
        return NOT_ASKED
    # Whether a faint line matters, and whether the machine runs, is for the history to say.
    has_line = any(one.faint for one in diagnosis.findings) or any(line.rival for line in diagnosis.lines)
    return RAN if has_parts and (diagnosis.stopped or has_line) else NOT_RUN


def _findings(diagnosis: Diagnosis, levels: Levels) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """What was found of each comb, and at what rate."""
    findings, rates = [ABSENT] * COMB_COUNT, [math.nan] * COMB_COUNT
    # The clearest finding of a source comes last, and stays.
    for finding in sorted(diagnosis.findings, key=lambda one: (not one.faint, one.amplitude)):
        if (source := carriers.SOURCE_OF.get(finding.kind)) is not None:
            findings[source] = FAINT if finding.faint or finding.kind == "impacts" else NAMED
            rates[source] = finding.rate
            if finding.kind == "impacts" and (finding.depth is None or finding.depth >= answer.DEEP):
                findings[source] = DEEP_STRAY
    for fault in diagnosis.faults:  # A trained model's own classes count as impacts of no known part.
        findings[NUMBERS[fault] if fault in PARTS else IMPACTS] = NAMED
    # A damaged inner race also sounds once a turn.
    if not diagnosis.faults and (knocks := shaft.impacts(diagnosis.combs, levels)):
        findings[SHAFT_IMPACTS], rates[SHAFT_IMPACTS] = FAINT, knocks.rate
    return tuple(findings), tuple(rates)


def _band_rms(levels: Levels, hertz: float) -> float:
    """Of the band that is nearest."""
    band = min(max(1, bisect(BAND_EDGES, hertz)), len(levels.bands))
    return levels.bands[band - 1] if band else 0.0


def _least_tone(diagnosis: Diagnosis, levels: Levels, hertz: float) -> float:
    """The amplitude from which a tone matters."""
    rms = _band_rms(levels, hertz)
    if levels.velocity_rms and (to_mm := iso.millimetres(diagnosis.unit)):
        rms = min(
            rms, levels.velocity_rms / to_mm * (2 * math.pi * hertz) ** iso.integrations(diagnosis.unit)
        )
    return _LEAST_TONE * math.sqrt(2) * rms


def _amplitudes(
    diagnosis: Diagnosis, levels: Levels, pattern: str | None, known_lines: list[answer.Line]
) -> Amplitudes:
    gain = to_si(diagnosis.unit)
    amplitudes: Amplitudes = {RMS_LINE: (gain * levels.rms, 0.0)}
    if levels.velocity_rms is not None:
        amplitudes[VELOCITY_LINE] = levels.velocity_rms / 1000, 0.0
    for line, rms in zip(band_lines(diagnosis.fs or math.inf), levels.bands, strict=False):
        amplitudes[line] = gain * rms, 0.0
    if levels.harmonics and diagnosis.rpm:
        for line, (amplitude, floor) in zip(
            SHAFT_ORDERS, _shaft_lines(levels, diagnosis.unit, pattern), strict=True
        ):
            amplitudes[line] = gain * amplitude, gain * floor
    for known in known_lines:
        floor = known.floor
        if PATTERNS[known.pattern].form == TONE:
            floor = max(floor, _least_tone(diagnosis, levels, known.rate))
        line = _line_of(known.pattern, known.rate if known.pattern == "noise" else 0.0, known.shaft)
        amplitudes[line] = gain * max(known.amplitude, floor), gain * floor
    return amplitudes


@functools.lru_cache(maxsize=1024)
def _line_of(pattern: str, top: float, shaft: str | None) -> Line:
    return Line(pattern, rounded(top), shaft or "")


@functools.cache
def _order_gains(power: int) -> list[float]:
    return [order**power for order in ORDERS]


def _shaft_lines(levels: Levels, unit: str | None, pattern: str | None) -> list[tuple[float, float]]:
    """1x, 2x and the other orders together. The floor is the amplitude that would hold LEAST_SHARE."""
    power = iso.integrations(unit)  # Each order counts by its velocity.
    as_once = list(map(truediv, levels.harmonics, _order_gains(power)))
    share = sum(levels.shares)
    floor = math.hypot(*as_once) * math.sqrt(LEAST_SHARE / share) if share else math.inf
    once, twice, rest = (
        as_once[shaft.ONCE],
        as_once[shaft.TWICE],
        math.hypot(*compress(as_once, shaft.OTHERS)),
    )
    # Noise and vanes fill the other orders too, so they stand out only in the pattern of looseness.
    rest_floor = floor if pattern == "looseness" else max(floor, rest)
    return [(once, floor), (twice * 2**power, floor * 2**power), (rest, rest_floor)]
