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
    subject: str  # in a sentence
    check: str  # what to look at


PATTERNS = {
    "tooth": Pattern(GEAR, IMPACTS, 4, "impacts of a damaged gear tooth", "the teeth of that wheel"),
    "mesh": Pattern(GEAR, TONE, 3, "a pattern of gear wear", "the teeth, their alignment and the oil"),
    "belt slap": Pattern(BELT, IMPACTS, 4, "impacts of a worn or loose belt", "the belt and its tension"),
    "belt": Pattern(BELT, TONE, 4, "a pattern of a worn or loose belt", "the belt and its pulleys"),
    "vane pass": Pattern(VANE, TONE, 2, "a pattern of vane pass", "the flow, the vanes and their clearance"),
    "hum": Pattern(ELECTRICAL, TONE, 1, "an electrical pattern", "the stator, the air gap and the supply"),
    "buzz": Pattern(ELECTRICAL, IMPACTS, 2, "an electrical buzz", "the stator, the air gap and the supply"),
    "pole pass": Pattern(ELECTRICAL, SIDEBANDS, 1, "a pattern of broken rotor bars", "the motor's current"),
    "bar pass": Pattern(ELECTRICAL, TONE, 1, "a pattern of loose rotor bars", "the motor's current"),
    "cage": Pattern(CAGE, IMPACTS, 4, "impacts of a damaged cage", "the bearing's cage and its grease"),
    "noise": Pattern(NOISE, FLOOR, 1, "a raised noise floor", "the lubrication, and a pump for cavitation"),
}  # fmt: skip


class Rate(NamedTuple):
    """Where one of the PATTERNS lies: between `low` and `high` orders, plus some hertz."""

    pattern: str
    shaft: str
    low: float
    high: float
    hertz: float = 0.0

    def at(self, rpm: float) -> tuple[float, float]:
        """The range in Hz."""
        low, high = sorted(order * rpm / 60 + self.hertz for order in (self.low, self.high))
        return low, high

    def seen_from(self, ratio: float) -> "Rate":
        """In orders of a shaft that turns `ratio` times as fast."""
        return self._replace(low=self.low / ratio, high=self.high / ratio)


class Shaft(NamedTuple):
    name: str
    ratio: float  # of its speed to the first shaft's
    bearings: tuple[Bearing, ...] = ()


class Mounting(NamedTuple):
    """A machine as one of its points hears it. Orders are of the point's own shaft."""

    shaft: str
    ratio: float  # of its speed to the first shaft's, which is the one that users state
    rates: tuple[Rate, ...]
    others: tuple[Shaft, ...]  # the other shafts that have bearings, with ratios to this one
