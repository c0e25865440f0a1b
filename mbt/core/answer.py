"""What a model says of one recording."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mbt.core.bearing import Bearing
from mbt.core.evidence import Evidence
from mbt.core.levels import Levels

NORMAL = "normal"
INCONCLUSIVE = "inconclusive"
BAD_DATA = "bad-data"


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing that was seen in a recording."""

    # "inner", "outer" or "ball"; "bearing" for a likely defect whose part is unknown; "impacts" for a comb
    # that fits no part; or a shaft pattern: "unbalance", "misalignment", "looseness" or "shaft impacts".
    kind: str
    rate: float  # Hz
    order: float | None  # the rate as a multiple of shaft speed
    amplitude: float  # of its first line, in the signal's unit
    probability: float | None  # that it is a fault; None for a pattern, which no model judges
    faint: bool = False  # The line is there, but too shallow or unclear to call a fault.
    bearing: str | None = None  # which of the bearings near the sensor


class Comb(NamedTuple):
    """The first three envelope harmonics of one rate, measured whether or not they stand out."""

    kind: str  # "inner", "outer", "ball", "shaft", or "bearing" for the strongest comb of unknown origin
    bearing: str | None  # which of the bearings near the sensor
    rate: float  # Hz
    # One value for each carrier band. Amplitudes are root sums of squares in the signal's unit, with the
    # noise's power taken off, so they do not depend on the recording's length.
    bands: tuple[float, ...]  # centre in Hz; the same for every recording at one sampling rate
    # Arrays of the standard library: as tuples, these two would be half the memory of a fleet's rows.
    amplitudes: Sequence[float]
    floors: Sequence[float]  # the amplitude of the noise under the three lines


@dataclass(frozen=True, kw_only=True)
class Answer:
    label: str  # one of the model's classes, "inconclusive" or "bad-data"
    reason: str  # one plain sentence
    probabilities: dict[str, float] = field(default_factory=dict)  # empty where the model was not asked
    faults: tuple[str, ...] = ()  # every fault found, strongest first
    strength: float | None = None  # dB of the strongest fault's lines above the floor; ranks equal labels
    findings: tuple[Finding, ...] = ()  # all that was seen, faint lines included
    levels: Levels | None = None  # None for bad data; `mbt.diagnose` measures them where a model has not
    combs: tuple[Comb, ...] = field(default=(), repr=False)  # from the built-in model, for trends
    evidence: Evidence | None = field(default=None, repr=False, compare=False)
    rpm: float | None = None  # the mean speed used, refined from the signal by the built-in model
    rpm_source: str | None = None  # "stated", "tacho", "shaft lines", "tracked" or "fault line"
    bearing: Bearing | None = None  # of several near the sensor, the one that the label is about
    stopped: bool = False  # The signal holds no sign of a running machine.
    # From the built-in model, for each part: the smallest modulation at its rate that would have shown, as a
    # share of the vibration's power. "normal" needs all three to be small.
    detectable: dict[str, float] = field(default_factory=dict, repr=False)
    notes: tuple[str, ...] = ()
