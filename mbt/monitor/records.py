"""What a history keeps of one recording. The numbers are packed, so that a million are read as one array.

A record is a HEAD, then an amplitude and a floor as float32 for each line of its `Setup`.
"""

import functools
import json
import math
import struct
import zlib
from itertools import chain
from typing import NamedTuple

import numpy as np

from mbt.analysis import shaft
from mbt.core import levels as iso
from mbt.core import units
from mbt.core.bearing import Bearing
from mbt.core.levels import BAND_EDGES
from mbt.core.spectra import PackedSpectra
from mbt.monitor.sources import (
    BANDS,
    COMB_COUNT,
    COMBS,
    SHAFT_IMPACTS,
    SHAFT_LINES,
)

BAD, CLIPPED, STOPPED, RUNNING = range(4)  # the state of a capture, as its diagnosis has it
NOT_ASKED, NOT_RUN, RAN, MUFFLED = range(4)  # a check. The last has run, if the sensor is as it was.
ABSENT, FAINT, DEEP_STRAY, NAMED = range(4)  # what the model found of a comb
ZONES = (None, "A", "B", "C", "D")
ZONE_C = ZONES.index("C")
CARRIERS = 4  # Neighbouring carrier bands share a line, which halves a record.
LEAST_SHARE = 0.2  # of the velocity's power. A shaft line under it is not what shakes the machine.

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
        ("findings", "u1", COMB_COUNT),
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
    spectra: PackedSpectra | None = None


class Head(NamedTuple):
    """The fields of HEAD that are measured."""

    state: int
    rpm: float | None = None
    velocity: float | None = None
    rates: tuple[float, ...] = (math.nan,) * COMB_COUNT
    findings: tuple[int, ...] = (ABSENT,) * COMB_COUNT
    bearing_check: int = NOT_ASKED
    zone_check: int = NOT_ASKED
    zone: int = 0
    shaft_zone: int = 0
    pattern: int = 0
    deep: int = 0


class PackedLines(NamedTuple):
    lines: tuple[Line, ...] = ()
    numbers: bytes = b""  # `stored_numbers`: the amplitude and the floor of each


Amplitudes = dict[Line, tuple[float, float]]  # the amplitude and the floor of each line


def checksum(row: tuple[object, ...]) -> int:
    return zlib.crc32(ascii(tuple(row)).encode())


def storable(text: str | None) -> str:
    """A file's name need not be valid Unicode."""
    if not text:
        return ""
    return text.encode(errors="backslashreplace").decode()


@functools.lru_cache(maxsize=256)
def to_si(unit: str | None) -> float:
    known = units.parse(unit)
    return known.to_si if known and known.to_si else 1.0


@functools.lru_cache(maxsize=256)
def quantity_of(unit: str | None) -> str:
    known = units.parse(unit)
    if known and (known.to_si or known.quantity == units.COUNTS):
        return known.quantity
    return storable(unit).strip().casefold()


def zone_of(velocity: float | None, iso_class: str | None) -> int:
    return 0 if velocity is None else ZONES.index(iso.zone(velocity, iso_class))


def rounded(hertz: float) -> float:
    """To two digits, since a rate that is read from a clock differs a little at each visit."""
    return float(f"{hertz:.2g}")


@functools.lru_cache(maxsize=64)
def band_lines(fs: float) -> tuple[Line, ...]:
    """The last band that a rate reaches is cut short, and so is another line than the whole band."""
    tops = (rounded(min(top, fs / 2)) for top in BAND_EDGES[1:])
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
    return tuple(Line(name, rounded(centres[i - i % shared])) for i in range(len(centres)))


SHAFT_ORDERS = tuple(Line(source.name, 0.0) for source in SHAFT_LINES)
VELOCITY_LINE, RMS_LINE = Line("velocity", 0.0), Line("rms", 0.0)


def stored_numbers(values: np.ndarray) -> np.ndarray:
    return np.minimum(values, _LARGEST).astype("<f4", order="C")


def packed(
    details: Details, iso_class: str | None, head: Head, amplitudes: Amplitudes,
    more: PackedLines = PackedLines(), spectra: PackedSpectra | None = None,  # noqa: B008 - a tuple
) -> Measured:  # fmt: skip
    """`amplitudes` are in SI units, as far as the unit is known. `more` lines follow them."""
    rpm = math.nan if head.rpm is None else min(head.rpm, _LARGEST)
    velocity = math.nan if head.velocity is None else min(head.velocity, _LARGEST)
    measures = _MEASURES.pack(
        checksum(details), rpm, velocity, *head.rates, *head.findings, head.state,
        head.bearing_check, head.zone_check, head.zone, head.shaft_zone, head.pattern, bool(details.notes),
        head.deep,
    )  # fmt: skip
    values = list(chain.from_iterable(amplitudes.values()))
    if values and max(values) > _LARGEST:
        values = [min(value, _LARGEST) for value in values]
    record = measures + struct.pack(f"<{len(values)}f", *values) + more.numbers
    lines = (*amplitudes, *more.lines)
    return Measured(details, quantity_of(details.unit), iso_class or "", lines, record, spectra)


def extras(**values: object) -> str:
    """As `json.dumps` writes those that are given. A `Bearing` stands for its `to_dict`."""
    pairs = [
        f'"{name}": {value._json if isinstance(value, Bearing) else json.dumps(value)}'
        for name, value in values.items()
        if value
    ]
    return "{" + ", ".join(pairs) + "}"
