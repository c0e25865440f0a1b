"""How strongly a machine shakes, and how ISO 20816-3 grades that."""

import functools
from bisect import bisect_left
from typing import NamedTuple

from mbt.core import units

# The velocity RMS in mm/s at the top of zones A, B and C, for machines over 15 kW. Medium is up to 300 kW.
ISO_CLASSES = {
    "medium-rigid": (1.4, 2.8, 4.5),
    "medium-flexible": (2.3, 4.5, 7.1),
    "large-rigid": (2.3, 4.5, 7.1),
    "large-flexible": (3.5, 7.1, 11.0),
}
MOST_LENIENT = "large-flexible"
NO_UNIT = "The vibration level was not checked: that needs a unit such as g or mm/s."
# Hz. Narrower bands at the low end hold so few lines that a sound machine's level in them can double.
BAND_EDGES = (10.0, 500.0, 1000.0, 2000.0, 4000.0, 8000.0, 16_000.0, 32_000.0)
ORDERS = (0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0)  # the multiples of shaft speed that are measured
PATTERNS = {
    "unbalance": "mostly at shaft speed",
    "misalignment": "strong at twice shaft speed",
    "looseness": "spread over many shaft harmonics",
}


class Levels(NamedTuple):
    """The overall levels of one recording, about its mean. All but the velocity are in the signal's unit."""

    rms: float  # the root mean square
    peak: float  # the largest distance of a sample from the mean
    velocity_rms: float | None  # mm/s over 10-1,000 Hz; None without a unit of vibration
    # RMS in 10-500 Hz and in each octave from there to 32 kHz, as far as the sampling rate reaches
    bands: tuple[float, ...] = ()
    # amplitude at 0.5, 1, 1.5, 2, 2.5, 3, 4, 5 and 6 times shaft speed; empty where the speed is unknown
    harmonics: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()  # of the velocity's power, at each of those orders
    dominant: float | None = None  # Hz, of the velocity's highest line; None where there is no velocity


@functools.lru_cache(maxsize=256)
def integrations(unit: str | None) -> int:
    """How often a signal is integrated to give velocity. Without a unit it is taken for an acceleration."""
    return {units.VELOCITY: 0, units.DISPLACEMENT: -1}.get(units.quantity(unit) or "", 1)


@functools.lru_cache(maxsize=256)
def millimetres(unit: str | None) -> float | None:
    """The factor from a unit of motion to mm/s², mm/s or mm."""
    known = units.parse(unit)
    return 1000 * known.to_si if known and known.to_si and known.quantity in units.MOTION else None


@functools.lru_cache(maxsize=256)
def zone_tops(iso_class: str | None) -> tuple[float, ...]:
    """The tops of A, B and C in mm/s: of a class, of a machine's own "2.5/4/6.6", or of the most lenient."""
    return ISO_CLASSES.get(iso_class or MOST_LENIENT) or tuple(map(float, str(iso_class).split("/")))


def zone(velocity_rms: float, iso_class: str | None) -> str:
    """From "A" to "D", by the most lenient class if none is given. A boundary belongs to the zone below."""
    return "ABCD"[bisect_left(zone_tops(iso_class), velocity_rms)]


def is_high(velocity_rms: float | None, iso_class: str | None) -> bool:
    """Whether a velocity lies in zone C or D."""
    return velocity_rms is not None and velocity_rms > zone_tops(iso_class)[1]


def mostly_at(hertz: float, rpm: float | None) -> str:
    """A velocity's highest line, as part of a sentence."""
    text = f"most of all at {hertz:.4g} Hz"
    return f"{text} ({hertz * 60 / rpm:.2f} times shaft speed)" if rpm else text


def in_words(velocity_rms: float, iso_class: str | None) -> str:
    """A velocity with its zone, as part of a sentence."""
    text = f"{velocity_rms:.1f} mm/s, in zone {zone(velocity_rms, iso_class)}"
    return text if iso_class else f"{text} even for the most lenient class"
