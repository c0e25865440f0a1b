"""What turns in a machine, and the lines that its parts make besides those of its bearings."""

from typing import NamedTuple

from mbt.core.bearing import Bearing

GEAR, BELT, VANE, ELECTRICAL, CAGE, NOISE = KINDS = ("gear", "belt", "vane", "electrical", "cage", "noise")
# How a pattern is measured: in the spectrum, in the envelope, as a pair of lines round a tone, or as a floor
TONE, IMPACTS, SIDEBANDS, FLOOR = "tone", "impacts", "sidebands", "floor"


class Pattern(NamedTuple):
    """One way in which a part other than a race or a rolling element shows."""

    kind: str  # one of KINDS
    form: str
    harmonics: int  # that are measured
    subject: str  # it follows "a pattern of", and {shaft} is its shaft's name
    check: str  # what to look at
    is_smooth: bool = False  # Its envelope swells and falls, which a sound machine's may do too.
    lead: int = 1  # the harmonic that is mostly its highest

    @property
    def is_erased(self) -> bool:
        """Before a bearing is searched. A cage's impacts are not, since a damaged ball makes them too."""
        return self.form == IMPACTS and self.kind != CAGE

    @property
    def is_damage(self) -> bool:
        """Whether one recording is enough to suspect it, if it is deep."""
        return self.form == IMPACTS and not self.is_smooth


_MOTOR, _BELT = "the stator, the air gap and the supply", "the belt, its tension and its pulleys"
# Histories store these by their places, so a new one goes at the end. A kind's first is its usual one.
PATTERNS = {
    "tooth": Pattern(GEAR, IMPACTS, 4, "a damaged tooth on the {shaft} gear", "that gear's teeth"),
    "mesh": Pattern(GEAR, TONE, 3, "wear in the {shaft} gear's mesh", "the teeth and the oil"),
    "belt slap": Pattern(BELT, IMPACTS, 8, "a slapping belt on the {shaft}", _BELT, lead=2),
    "belt": Pattern(BELT, TONE, 4, "a worn belt on the {shaft}", _BELT),
    "vane pass": Pattern(VANE, TONE, 2, "vane pass on the {shaft}", "the flow and the vanes' clearance"),
    "hum": Pattern(ELECTRICAL, TONE, 1, "electrical hum in the {shaft}", _MOTOR),
    "buzz": Pattern(ELECTRICAL, IMPACTS, 2, "electrical buzz in the {shaft}", _MOTOR, is_smooth=True),
    "pole pass": Pattern(ELECTRICAL, SIDEBANDS, 1, "broken rotor bars in the {shaft}", "the motor's current"),
    "bar pass": Pattern(ELECTRICAL, TONE, 1, "loose rotor bars in the {shaft}", "the motor's current"),
    "cage": Pattern(CAGE, IMPACTS, 4, "a damaged cage", "the cage, the balls and the grease"),
    "noise": Pattern(NOISE, FLOOR, 1, "raised noise", "the lubrication, and a pump for cavitation"),
    "cavitation": Pattern(NOISE, IMPACTS, 2, "cavitation in the {shaft}", "the suction", is_smooth=True),
}


class Rate(NamedTuple):
    """Where one of the PATTERNS lies: between `low` and `high` orders, plus some hertz."""

    pattern: str
    shaft: str
    low: float
    high: float
    hertz: float = 0.0
    carrier: float = 0.0  # For sidebands, the order of their tone. The range is then their distance from it.

    def at(self, rpm: float) -> tuple[float, float]:
        """The range in Hz."""
        return self.low * rpm / 60 + self.hertz, self.high * rpm / 60 + self.hertz

    def seen_from(self, ratio: float) -> "Rate":
        """In orders of a shaft that turns `ratio` times as fast."""
        return self._replace(low=self.low / ratio, high=self.high / ratio, carrier=self.carrier / ratio)


class Shaft(NamedTuple):
    name: str
    ratio: float  # of its speed to the first shaft's
    bearings: tuple[Bearing, ...] = ()
    error: float = 0.0  # of that ratio, as a share, where a belt lies between the two


class Mounting(NamedTuple):
    """A machine as one of its points hears it. Orders are of the point's own shaft."""

    shaft: str
    ratio: float  # of its speed to the first shaft's, which is the one that users state
    rates: tuple[Rate, ...]
    others: tuple[Shaft, ...]  # the other shafts that have bearings, with ratios to this one
