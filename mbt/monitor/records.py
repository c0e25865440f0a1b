"""What a history keeps of one recording. The numbers are packed, so that a million are read as one array.

A record is a HEAD, then an amplitude and a floor as float32 for each line of its `Setup`.
"""

import functools
import json
import math
import struct
import zlib
from bisect import bisect
from itertools import chain
from typing import NamedTuple

import numpy as np

from mbt.analysis import patterns, shaft
from mbt.core import answer, units
from mbt.core import levels as iso
from mbt.core.answer import INCONCLUSIVE, NORMAL, Finding
from mbt.core.bearing import PARTS
from mbt.core.diagnosis import Diagnosis
from mbt.core.levels import BAND_EDGES, ORDERS, Levels
from mbt.core.machine import PATTERNS, TONE
from mbt.monitor.sources import (
    BANDS,
    COMB_COUNT,
    COMBS,
    FIRST_PATTERN,
    IMPACTS,
    NUMBERS,
    SHAFT_IMPACTS,
    SHAFT_LINES,
)

BAD, CLIPPED, STOPPED, RUNNING = range(4)  # the state of a capture, as its diagnosis has it
NOT_ASKED, NOT_RUN, RAN = range(3)  # a check
ABSENT, FAINT, DEEP, NAMED = range(4)  # what the model found of a comb. Only stray impacts are DEEP.
ZONES = (None, "A", "B", "C", "D")
ZONE_C = ZONES.index("C")
CARRIERS = 4  # Neighbouring carrier bands share a line, which halves a record.
LEAST_SHARE = 0.2  # of the velocity's power. A shaft line under it is not what shakes the machine.
# The tone of a gear, a belt or a motor counts from this share of its band or of the velocity.
_LEAST_TONE = 0.1

HEAD = np.dtype(
    [
        ("id", "<i8"),  # of its row in the table `recordings`
        ("replaces", "<i8"),  # the id of the recording that it corrects, or 0
        ("time", "<i8"),  # This and the next are a `times.stamp`.
        ("offset", "<i4"),
        ("setup", "<u4"),
        ("checksum", "<u4"),  # of its Details
        ("rpm", "<f4"),  # NaN where unknown, as is the next
        ("velocity", "<f4"),  # mm/s
        ("rates", "<f4", COMB_COUNT),  # Hz, of the combs that were found
        ("found", "u1", COMB_COUNT),
        ("state", "u1"),
        ("bearing_check", "u1"),
        ("zone_check", "u1"),
        ("zone", "u1"),  # This and the next index ZONES. With no class, they are by the most lenient.
        ("shaft_zone", "u1"),  # of the shaft's lines alone, which no knock or transient raises
        ("pattern", "u1"),  # the number of the source that holds most of the velocity, or 0
        ("has_notes", "?"),  # If not, a status need not read its details.
        ("deep", "<u4"),  # a bit for each of `machine.PATTERNS` whose impacts are deep
    ]
)
FILING = struct.Struct("<qqqiI")  # the fields up to `setup`, which the store fills in
_MEASURES = struct.Struct(f"<I{2 + COMB_COUNT}f{COMB_COUNT + 7}BI")
_LARGEST = 3e38  # that float32 holds
_COMB_SOURCES = {part: NUMBERS[part] for part in PARTS} | {
    "bearing": IMPACTS,
    "impacts": IMPACTS,
    "shaft": SHAFT_IMPACTS,
}


class Line(NamedTuple):
    """One measured amplitude, in SI units where the unit is known."""

    source: str
    hertz: float  # a comb's carrier, or the top of a band; otherwise 0
    shaft: str = ""  # of a gear, a belt and the like


class Setup(NamedTuple):
    """What a record's numbers mean. It is stored once for all the records that share it."""

    axis: str
    quantity: str  # such as "acceleration"; the unit itself where it converts to no other
    iso_class: str
    lines: tuple[Line, ...]


class Details(NamedTuple):
    """What is kept in plain columns. Amplitudes are in the recording's own unit."""

    source: str
    channel: str
    verdict: str
    advice: str  # why the bearing could not be judged
    notes: str  # one to a line
    unit: str
    fs: float | None
    rpm: float | None
    rms: float | None
    peak: float | None
    velocity_rms: float | None
    extras: str  # a JSON object, with what only some sentences need

    @property
    def checksum(self) -> int:
        return checksum(self)


class Measured(NamedTuple):
    """A recording before it is filed."""

    details: Details
    quantity: str
    iso_class: str
    lines: tuple[Line, ...]
    packed: bytes  # its record, less the FILING


class Head(NamedTuple):
    """The fields of HEAD that are measured."""

    state: int
    rpm: float | None = None
    velocity: float | None = None
    rates: tuple[float, ...] = (math.nan,) * COMB_COUNT
    found: tuple[int, ...] = (ABSENT,) * COMB_COUNT
    bearing_check: int = NOT_ASKED
    zone_check: int = NOT_ASKED
    zone: int = 0
    shaft_zone: int = 0
    pattern: int = 0
    deep: int = 0


Amplitudes = dict[Line, tuple[float, float]]  # the amplitude and the floor of each line


def checksum(row: tuple[object, ...]) -> int:
    return zlib.crc32(ascii(tuple(row)).encode())


def storable(text: str | None) -> str:
    """A file's name need not be valid Unicode."""
    return (text or "").encode(errors="backslashreplace").decode()


def to_si(unit: str | None) -> float:
    known = units.parse(unit)
    return known.to_si if known and known.to_si else 1.0


def quantity_of(unit: str | None) -> str:
    known = units.parse(unit)
    if known and (known.to_si or known.quantity == units.COUNTS):
        return known.quantity
    return storable(unit).strip().casefold()


def zone_of(velocity: float | None, iso_class: str | None) -> int:
    return 0 if velocity is None else ZONES.index(iso.zone(velocity, iso_class))


def _rounded(hertz: float) -> float:
    """To two digits, since a rate that is read from a clock differs a little at each visit."""
    return float(f"{hertz:.2g}")


@functools.lru_cache(maxsize=64)
def band_lines(fs: float) -> tuple[Line, ...]:
    """The last band that a rate reaches is cut short, and so is another line than the whole band."""
    tops = (_rounded(min(top, fs / 2)) for top in BAND_EDGES[1:])
    return tuple(Line(band.name, top) for band, top in zip(BANDS, tops, strict=True))


@functools.lru_cache(maxsize=256)
def carrier_lines(source: int, centres: tuple[float, ...]) -> tuple[Line, ...]:
    """The line that each carrier band counts under."""
    name = COMBS[source].name
    if source == SHAFT_IMPACTS:  # A gear's sidebands make this comb too, and change band with the speed.
        return tuple(
            Line(name, shaft.LOWEST_RING_HZ if hz >= shaft.LOWEST_RING_HZ else 0.0) for hz in centres
        )
    shared = max(1, len(centres) // CARRIERS)
    return tuple(Line(name, _rounded(centres[i - i % shared])) for i in range(len(centres)))


SHAFT_ORDERS = tuple(Line(source.name, 0.0) for source in SHAFT_LINES)
VELOCITY_LINE, RMS_LINE = Line("velocity", 0.0), Line("rms", 0.0)


def packed(details: Details, iso_class: str | None, head: Head, amplitudes: Amplitudes) -> Measured:
    """`amplitudes` are in SI units, as far as the unit is known."""
    rpm, velocity = (
        math.nan if value is None else min(value, _LARGEST) for value in (head.rpm, head.velocity)
    )
    measures = _MEASURES.pack(
        details.checksum, rpm, velocity, *head.rates, *head.found, head.state,
        head.bearing_check, head.zone_check, head.zone, head.shaft_zone, head.pattern, bool(details.notes),
        head.deep,
    )  # fmt: skip
    values = list(chain.from_iterable(amplitudes.values()))
    if max(values, default=0) > _LARGEST:
        values = [min(value, _LARGEST) for value in values]
    quantity = quantity_of(details.unit)
    return Measured(
        details,
        quantity,
        iso_class or "",
        tuple(amplitudes),
        measures + struct.pack(f"<{len(values)}f", *values),
    )


def measured(diagnosis: Diagnosis) -> Measured:
    details, levels = _details(diagnosis), diagnosis.levels
    if diagnosis.clipped_rms:
        loudness = {RMS_LINE: (to_si(diagnosis.unit) * diagnosis.clipped_rms, 0.0)}
        return packed(details, diagnosis.iso_class, Head(CLIPPED, diagnosis.rpm), loudness)
    if levels is None:
        return packed(details, diagnosis.iso_class, Head(BAD), {})
    found, rates = _findings(diagnosis, levels)
    lines = patterns.believed(diagnosis)
    pattern, velocity = shaft.pattern(levels, diagnosis.rpm), levels.velocity_rms
    zone_check = RAN if diagnosis.zone else NOT_RUN
    head = Head(
        state=STOPPED if diagnosis.stopped else RUNNING,
        rpm=diagnosis.rpm or None,
        velocity=velocity,
        rates=rates,
        found=found,
        bearing_check=_bearing_check(diagnosis),
        zone_check=zone_check if diagnosis.iso_class else NOT_ASKED,
        zone=zone_of(velocity, diagnosis.iso_class),
        shaft_zone=zone_of(velocity and velocity * min(1, sum(levels.shares)) ** 0.5, diagnosis.iso_class),
        pattern=_main_pattern(diagnosis, pattern),
        deep=sum(
            {1 << (NUMBERS[line.pattern] - FIRST_PATTERN) for line in lines if patterns.is_damaged(line)}
        ),
    )
    amplitudes = _amplitudes(diagnosis, levels, pattern.kind if pattern else None, lines)
    return packed(details, diagnosis.iso_class, head, amplitudes)


def _main_pattern(diagnosis: Diagnosis, of_shaft: Finding | None) -> int:
    """The source that holds most of the velocity."""
    if line := patterns.what_shakes(diagnosis):
        return NUMBERS[line.pattern]
    return NUMBERS[of_shaft.kind] if of_shaft else 0


def extras(**values: object) -> str:
    given = {name: value for name, value in values.items() if value}
    return json.dumps(given) if given else "{}"


def _extras_of(diagnosis: Diagnosis) -> str:
    part = next((finding for finding in diagnosis.findings if finding.kind in PARTS), None)
    shaking, levels = patterns.what_shakes(diagnosis), diagnosis.levels
    clear = {
        f"{line.pattern}/{line.shaft or ''}": line
        for line in diagnosis.lines
        if line.stands_out and line.pattern != "noise"
    }
    rivals = {key: patterns.RIVALS[line.rival] for key, line in clear.items() if line.rival}
    if part and part.rival:
        rivals[f"{part.kind}/{part.shaft}"] = part.rival
    return extras(
        bearing=part and part.bearing,
        shaft=part and part.shaft,
        shaking_shaft=shaking and shaking.shaft,
        dominant=levels.dominant
        if levels and iso.is_high(levels.velocity_rms, diagnosis.iso_class)
        else None,
        rates={key: round(line.rate, 2) for key, line in clear.items()},
        rivals=rivals,
    )


def _number(value: float | None) -> float | None:
    """As SQLite gives it back, which turns NaN into NULL."""
    return None if value is None or math.isnan(value) else float(value)


def _details(diagnosis: Diagnosis) -> Details:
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
        return NOT_RUN
    has_parts = any(comb.kind in PARTS for comb in diagnosis.combs)
    if diagnosis.combs and not has_parts and diagnosis.bearing is None:
        return NOT_ASKED
    # Whether a faint line matters, and whether the machine runs, is for the history to say.
    has_line = any(one.faint for one in diagnosis.findings) or any(line.rival for line in diagnosis.lines)
    return RAN if has_parts and (diagnosis.stopped or has_line) else NOT_RUN


def _findings(diagnosis: Diagnosis, levels: Levels) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """What was found of each comb, and at what rate."""
    found, rates = [ABSENT] * COMB_COUNT, [math.nan] * COMB_COUNT
    # The clearest finding of a source comes last, and stays.
    for finding in sorted(diagnosis.findings, key=lambda one: (not one.faint, one.amplitude)):
        if (source := _COMB_SOURCES.get(finding.kind)) is not None:
            found[source] = FAINT if finding.faint or finding.kind == "impacts" else NAMED
            rates[source] = finding.rate
            if finding.kind == "impacts" and (finding.depth is None or finding.depth >= answer.DEEP):
                found[source] = DEEP
    for fault in diagnosis.faults:  # A trained model's own classes count as impacts of no known part.
        found[NUMBERS[fault] if fault in PARTS else IMPACTS] = NAMED
    # A damaged inner race also sounds once a turn.
    if not diagnosis.faults and (knocks := shaft.impacts(diagnosis.combs, levels)):
        found[SHAFT_IMPACTS], rates[SHAFT_IMPACTS] = FAINT, knocks.rate
    return tuple(found), tuple(rates)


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
        top, floor = _rounded(known.rate) if known.pattern == "noise" else 0.0, known.floor
        if PATTERNS[known.pattern].form == TONE:
            floor = max(floor, _least_tone(diagnosis, levels, known.rate))
        amplitudes[Line(known.pattern, top, known.shaft or "")] = (
            gain * max(known.amplitude, floor),
            gain * floor,
        )
    # Of the carriers and bearings of one line, the highest that stands out is kept, or else the highest.
    best: dict[Line, tuple[bool, float, float]] = {}
    for comb in diagnosis.combs:
        source = _COMB_SOURCES[comb.kind]
        clearance = COMBS[source].clearance
        lines = carrier_lines(source, comb.bands)
        for line, amplitude, floor in zip(lines, comb.amplitudes, comb.floors, strict=True):
            with_noise = math.hypot(amplitude, floor)
            candidate = with_noise > clearance * floor, with_noise, floor
            if line not in best or candidate > best[line]:
                best[line] = candidate
    amplitudes.update((line, (gain * size, gain * floor)) for line, (_, size, floor) in best.items())
    return amplitudes


def _shaft_lines(levels: Levels, unit: str | None, pattern: str | None) -> list[tuple[float, float]]:
    """1x, 2x and the other orders together. The floor is the amplitude that would hold LEAST_SHARE."""
    power = iso.integrations(unit)  # Each order counts by its velocity.
    as_once = {order: size / order**power for order, size in zip(ORDERS, levels.harmonics, strict=True)}
    share = sum(levels.shares)
    floor = math.hypot(*as_once.values()) * math.sqrt(LEAST_SHARE / share) if share else math.inf
    once, twice = as_once.pop(1), as_once.pop(2)
    rest = math.hypot(*as_once.values())
    # Noise and vanes fill the other orders too, so they stand out only in the pattern of looseness.
    rest_floor = floor if pattern == "looseness" else max(floor, rest)
    return [(once, floor), (twice * 2**power, floor * 2**power), (rest, rest_floor)]
