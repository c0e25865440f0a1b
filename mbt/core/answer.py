"""What a model says of one recording."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mbt.core.bearing import Bearing
from mbt.core.evidence import Evidence
from mbt.core.levels import Levels
from mbt.core.spectra import PackedSpectra

NORMAL = "normal"
INCONCLUSIVE = "inconclusive"
BAD_DATA = "bad-data"
DEEP = 0.25  # a depth of modulation that the envelope lines of sound bearings seldom reach

# `record(Comb, values)` is `Comb(*values)` in a third of the time, for tuples that are made by the dozen.
record: Any = tuple.__new__


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing that was seen in a recording."""

    # "inner", "outer" or "ball"; "bearing" for a likely defect whose part is unknown; "impacts" for a comb
    # that fits no part; or a shaft pattern: "unbalance", "misalignment", "looseness" or "shaft impacts".
    # The other parts of a machine are "gear", "belt", "vane", "electrical", "cage" and "noise".
    kind: str
    rate: float  # Hz, at which it repeats
    order: float | None  # the rate as a multiple of shaft speed
    amplitude: float  # of its first line, in the signal's unit
    probability: float | None  # that it is a fault; None for a pattern, which no model judges
    faint: bool = False  # The line is there, but too shallow or unclear to call a fault.
    bearing: str | None = None  # which of the bearings near the sensor
    shaft: str | None = None  # which of a plant's shafts
    rival: str | None = None  # in words: a part on another shaft that would strike at the same rate
    depth: float | None = None  # of the modulation by its impacts, as a share of the mean envelope


class Comb(NamedTuple):
    """The first three envelope harmonics of one rate, measured whether or not they stand out."""

    kind: str  # "inner", "outer", "ball", "shaft", or "bearing" for the strongest comb of unknown origin
    bearing: str | None  # which of the bearings near the sensor
    rate: float  # Hz
    # One value for each carrier band. Amplitudes are root sums of squares in the signal's unit, with the
    # noise's power taken off, so they do not depend on the recording's length.
    bands: tuple[float, ...]  # centre in Hz; the same for every recording at one sampling rate
    amplitudes: Sequence[float]
    floors: Sequence[float]  # the amplitude of the noise under the three lines


class PackedCombs(NamedTuple):
    """A recording's combs until they are read. As objects they would be a third of a fleet's memory."""

    names: tuple[tuple[str, str | None], ...]  # each one's kind and bearing
    rates: list[float]  # 0 for one that is left out
    bands: tuple[float, ...]
    numbers: bytes  # float64: each one's amplitudes, and then its floors

    def unpacked(self) -> tuple[Comb, ...]:
        numbers, size, combs = array("d", self.numbers), len(self.bands), []
        for index, ((kind, bearing), rate) in enumerate(zip(self.names, self.rates, strict=True)):
            if rate:
                middle = (2 * index + 1) * size
                amplitudes, floors = numbers[middle - size : middle], numbers[middle : middle + size]
                combs.append(record(Comb, (kind, bearing, rate, self.bands, amplitudes, floors)))
        return tuple(combs)


class Line(NamedTuple):
    """One of the patterns of a machine's other parts, measured whether or not it stands out."""

    pattern: str  # a key of `machine.PATTERNS`
    shaft: str | None
    rate: float  # Hz. For noise it is the top of a band, and for sidebands their distance from their tone.
    amplitude: float  # in the signal's unit, of all its harmonics together. It is never under the floor.
    floor: float
    depth: float = 0.0  # of the modulation by impacts, as a share of the mean envelope
    rival: str | None = None  # another source whose rate it shares: a key of `patterns.RIVALS`

    @property
    def stands_out(self) -> bool:
        return self.amplitude > self.floor

    def sunk(self) -> "Line":
        """As one that does not stand out."""
        amplitude = max(self.amplitude, self.floor)
        return self._replace(amplitude=amplitude, floor=amplitude, depth=0.0)


@dataclass(frozen=True, kw_only=True)
class Answer:
    label: str  # one of the model's classes, "inconclusive" or "bad-data"
    reason: str  # one plain sentence
    # of each class, from 0 to 1; empty where the model was not asked
    probabilities: dict[str, float] = field(default_factory=dict)
    faults: tuple[str, ...] = ()  # every fault found, strongest first
    strength: float | None = None  # dB of the strongest fault's lines above the floor; ranks equal labels
    findings: tuple[Finding, ...] = ()  # all that was seen, faint lines included
    levels: Levels | None = None  # its `Levels`; None for bad data
    # From the built-in model, for trends: the amplitude of each part's envelope lines in each carrier band
    combs: tuple[Comb, ...] = field(default=(), repr=False)
    # for trends: each pattern of the machine's other parts
    lines: tuple[Line, ...] = field(default=(), repr=False)
    # With `explain=True`: an `OrderEvidence`, a `ScalogramEvidence` or a `FeatureEvidence`, by the model
    evidence: Evidence | None = field(default=None, repr=False, compare=False)
    # What `spectra` unpacks, of a recording that has a time or is explained
    packed_spectra: PackedSpectra | None = field(default=None, repr=False, compare=False)
    rpm: float | None = None  # the mean speed used, refined from the signal by the built-in model
    rpm_source: str | None = None  # "stated", "tacho", "shaft lines", "tracked" or "fault line"
    bearing: Bearing | None = None  # of several near the sensor, the one that the label is about
    stopped: bool = False  # The signal holds no sign of a running machine.
    # From the built-in model, for each part: the smallest modulation at its rate that would have shown, as a
    # share of the vibration's power. "normal" needs all three to be small.
    detectable: dict[str, float] = field(default_factory=dict, repr=False)
    # Why a bearing that is given could not be fully searched, as a sentence. It is the reason, unless that
    # tells of a faint line or a stopped machine.
    hindrance: str | None = field(default=None, repr=False)
    # Whether that is only a doubt about the sensor or a filter, which earlier visits may refute
    muffled: bool = field(default=False, repr=False)
    notes: tuple[str, ...] = ()  # what the user should be told, such as a check that could not run

    def __setstate__(self, fields: dict[str, Any]) -> None:
        # Filled one name at a time, as by default, an object's dictionary grows to twice this one's size.
        object.__setattr__(self, "__dict__", fields.copy())


def _combs_of(answer: Answer) -> tuple[Comb, ...]:
    combs = vars(answer)["combs"]
    return combs.unpacked() if isinstance(combs, PackedCombs) else combs


Answer.combs = property(_combs_of, lambda answer, combs: vars(answer).update(combs=combs))  # type: ignore[assignment]
_BLANK = vars(Answer(label="", reason=""))


def answer_of(fields: dict[str, Any]) -> Answer:
    """`Answer(**fields)`, in a tenth of the time. `fields` must hold the two dictionaries."""
    answer = object.__new__(Answer)
    vars(answer).update(_BLANK, **fields)
    return answer
