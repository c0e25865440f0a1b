"""What a history follows: each source of vibration, with how it is measured and worded."""

from itertools import pairwise
from typing import NamedTuple

from mbt.core.bearing import PART_NAMES, PARTS
from mbt.core.levels import BAND_EDGES
from mbt.core.machine import PATTERNS
from mbt_kernels._cpu.jit import inlined

# The families, from the most telling to the least. A comb is a row of lines in the envelope spectrum.
# A PATTERN is one of those of a gear, a belt and the like.
COMB, PATTERN, SHAFT, LEVEL = range(4)
_OVER_NOISE = 2.25  # Noise alone reaches this in about one comb of 10,000.


class Source(NamedTuple):
    name: str  # as the history file and `Status.fault` spell it
    family: int
    subject: str  # in a sentence
    title: str  # of its trend
    column: str | None  # in `History.trend`
    clearance: float = 1.0  # A line stands out where its amplitude is over this many times its floor.


def _band(low: float, high: float) -> Source:
    hertz = f"{low:g}-{high:g} Hz" if high < 1000 else f"{low / 1000:g}-{high / 1000:g} kHz"
    return Source(
        f"band {low:g}", LEVEL, f"higher vibration at {hertz}", f"RMS {hertz}", f"rms_{low:g}_{high:g}"
    )


# A record has a place for what the model found of each comb, in this order. The first three are PARTS.
COMBS = (
    *(
        Source(part, COMB, name, f"{name.replace(' ', '-').capitalize()} lines", part, _OVER_NOISE)
        for part, name in PART_NAMES.items()
    ),
    Source("impacts", COMB, "impacts that fit no part", "Impact lines", "bearing", _OVER_NOISE),
    Source("shaft impacts", COMB, "impacts once a turn", "Impacts once a turn", "shaft_impacts", _OVER_NOISE),
)
SHAFT_LINES = (
    Source("unbalance", SHAFT, "a pattern of unbalance", "1x", "1x"),
    Source("misalignment", SHAFT, "a pattern of misalignment", "2x", "2x"),
    Source("looseness", SHAFT, "a pattern of looseness", "Shaft harmonics", "harmonics"),
)
BANDS = tuple(_band(low, high) for low, high in pairwise(BAND_EDGES))
SOURCES = (
    *COMBS,
    *SHAFT_LINES,
    *BANDS,
    Source("velocity", LEVEL, "higher velocity", "Velocity", None),
    Source("rms", LEVEL, "vibration that overloads the sensor", "RMS", None),
    Source("zone", LEVEL, "a high velocity", "Velocity", None),  # graded by ISO 20816, and not by growth
    *(
        Source(name, PATTERN, pattern.subject, name.capitalize(), name.replace(" ", "_"))
        for name, pattern in PATTERNS.items()
    ),
)
NUMBERS = {source.name: number for number, source in enumerate(SOURCES)}
IMPACTS, SHAFT_IMPACTS, VELOCITY, RMS, ZONE = (
    NUMBERS[name] for name in ("impacts", "shaft impacts", "velocity", "rms", "zone")
)
_FIRST_BAND, _LAST_BAND = NUMBERS[BANDS[0].name], NUMBERS[BANDS[-1].name]
FIRST_PATTERN, NOISE = ZONE + 1, NUMBERS["noise"]
PART_COUNT, COMB_COUNT, SOURCE_COUNT = len(PARTS), len(COMBS), len(SOURCES)


@inlined
def is_band(source: int) -> bool:
    return _FIRST_BAND <= source <= _LAST_BAND
