"""The rates that are marked on a spectrum: the shaft's, the bearing's, and those of other parts."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from mbt.core.bearing import PART_NAMES, Bearing
from mbt.core.machine import IMPACTS, PATTERNS, TONE
from mbt.monitor.readings import Reading
from mbt.report.marks import MUTED, STRIKE_RATES

SHAFT = "1\u00d7"
SHAFT_HARMONICS = 10
AT_MAINS = ("hum", "buzz")  # These do not follow the shaft's speed.
STRIKING = {name for name, pattern in PATTERNS.items() if pattern.form == IMPACTS}  # as a tooth does
_BEARING_HARMONICS = 12
# Each has a dash and a label of its own, so that they differ in grey too.
_STYLES = {"outer": ("#c0268a", "dash"), "inner": ("#0a8a5f", "dashdot"), "ball": ("#9a6a00", "longdash")}
_LINE_COLOURS = ("#1f6fd6", "#7a3fc4", "#00798c")
_LINES_SHOWN = 3  # at first
_HARMONICS_IN_VIEW = 4.4
_USUAL_TOP_HZ = 600.0


@dataclass(frozen=True, kw_only=True)
class Rate:
    name: str  # beside its mark
    title: str  # in a key
    ranges: list[tuple[float, float]]  # Hz. An estimated bearing has one for each plausible design.
    harmonics: dict[str, int]  # how many are marked on the "envelope", "velocity" and "acceleration"
    colour: str
    dash: str
    is_fault: bool = False
    is_fixed: bool = False  # It stays where it is when the speed changes.
    is_shown: bool = True  # until the reader switches it


def of(reading: Reading, faults: Collection[str]) -> list[Rate]:
    """At the reading's speed. `faults` are parts, patterns or kinds."""
    shaft_hz = (reading.details.rpm or 0.0) / 60
    if not shaft_hz:
        return []
    shaft = Rate(
        name=SHAFT,
        title=f"{SHAFT} shaft",
        ranges=[(shaft_hz, shaft_hz)],
        harmonics={"velocity": SHAFT_HARMONICS, "envelope": 1},
        colour=MUTED,
        dash="dot",
    )
    of_bearing = _of_bearing(reading.bearing, shaft_hz, faults) if reading.bearing else ()
    return [shaft, *of_bearing, *_of_machine(reading, faults)]


def _of_bearing(bearing: Bearing, shaft_hz: float, faults: Collection[str]) -> Iterator[Rate]:
    for part, (colour, dash) in _STYLES.items():
        yield Rate(
            name=STRIKE_RATES[part],
            title=f"{STRIKE_RATES[part]} {PART_NAMES[part]}",
            ranges=[(low * shaft_hz, high * shaft_hz) for low, high in bearing.strike_ranges[part]],
            harmonics={"envelope": _BEARING_HARMONICS, "velocity": 3 if part in faults else 0},
            colour=colour,
            dash=dash,
            is_fault=part in faults,
        )
    low, high = bearing.order_ranges["ftf"]
    yield Rate(
        name="FTF",
        title="FTF cage",
        ranges=[(low * shaft_hz, high * shaft_hz)],
        harmonics={"envelope": 4},
        colour="#b3261e",
        dash="solid",
        is_fault="cage" in faults,
        is_shown="cage" in faults,
    )


def _of_machine(reading: Reading, faults: Collection[str]) -> Iterator[Rate]:
    def is_fault(pattern: str) -> bool:
        return pattern in faults or PATTERNS[pattern].kind in faults

    lines = [
        one
        for one in reading.lines
        if PATTERNS[one.pattern].form in (TONE, IMPACTS) and one.pattern != "cage"
    ]
    lines.sort(key=lambda line: (not line.stands_out, not is_fault(line.pattern)))
    for number, (line, colour) in enumerate(zip(lines, itertools.cycle(_LINE_COLOURS))):
        pattern = PATTERNS[line.pattern]
        kinds = ("velocity", "acceleration") if pattern.form == TONE else ("envelope",)
        yield Rate(
            name=line.pattern,
            title=f"{line.pattern} ({line.shaft})" if line.shaft else line.pattern,
            ranges=[(line.hertz, line.hertz)],
            harmonics=dict.fromkeys(kinds, pattern.harmonics),
            colour=colour,
            dash="solid",
            is_fault=line.stands_out and is_fault(line.pattern),
            is_fixed=line.pattern in AT_MAINS,
            is_shown=line.stands_out and number < _LINES_SHOWN,
        )


def envelope_top(rates: list[Rate], impacts_hz: float | None) -> float:
    """In Hz: room for four harmonics of every part of the bearing, and of the impacts that were found."""
    parts = [high for rate in rates if rate.name in STRIKE_RATES.values() for _, high in rate.ranges]
    has_other_fault = any(rate.is_fault and rate.name not in STRIKE_RATES.values() for rate in rates)
    if parts and impacts_hz and has_other_fault:  # A gear or a belt strikes far more slowly than a bearing.
        return max(1.2 * max(parts), _HARMONICS_IN_VIEW * impacts_hz)
    if parts:
        return _HARMONICS_IN_VIEW * max(*parts, impacts_hz or 0.0)
    return 1.5 * _HARMONICS_IN_VIEW * impacts_hz if impacts_hz else _USUAL_TOP_HZ


def velocity_top(rpm: float | None) -> float | None:
    """In Hz: room for the shaft's harmonics."""
    return (SHAFT_HARMONICS + 0.95) * rpm / 60 if rpm else None


def drift_top(rpm: float | None) -> float:
    """The Hz under which integration may have lifted a sensor's drift into a slope of the velocity."""
    return min(10.0, 0.4 * rpm / 60) if rpm else 10.0
