"""What a unit's spelling means: the quantity that it measures, and its size in SI."""

import functools
import math
import re
import unicodedata
from typing import NamedTuple

ACCELERATION, VELOCITY, DISPLACEMENT = "acceleration", "velocity", "displacement"
MOTION = (ACCELERATION, VELOCITY, DISPLACEMENT)
VOLTAGE, COUNTS = "voltage", "counts"
RAW = (VOLTAGE, COUNTS)  # A sensor's output before calibration, which may stand for anything.
GRAVITY = 9.80665  # m/s²
SI = {ACCELERATION: "m/s²", VELOCITY: "m/s", DISPLACEMENT: "m", VOLTAGE: "V"}
# The size of each unit of time and of frequency, in lower case
SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds", "sek"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "µs", "μs", "usec", "micros", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanos", "nanosecond", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "minutes"), 60.0),
}
# These mean time only in a column that is known to be a clock: "vib_h" is horizontal.
CLOCK_SECONDS = SECONDS | {"h": 3600.0, "hr": 3600.0, "hours": 3600.0, "d": 86400.0, "days": 86400.0}
SAMPLES_PER_SECOND = {
    **dict.fromkeys(("sps", "s/s", "sa/s", "samples/s", "samples/sec"), 1.0),
    **dict.fromkeys(("ks/s", "ksps", "ksa/s"), 1e3),
    **dict.fromkeys(("ms/s", "msps", "msa/s"), 1e6),
}
RPM = {"rpm", "cpm", "1/min", "r/min", "u/min", "rev/min", "min-1", "tr/min"}
HERTZ = {
    **dict.fromkeys(("hz", "1/s", "rps", "rev/s"), 1.0),
    **dict.fromkeys(RPM, 1 / 60),
    **SAMPLES_PER_SECOND,
    "khz": 1e3,
    "rad/s": 1 / math.tau,
}


class Unit(NamedTuple):
    quantity: str
    to_si: float | None  # None where no factor will do, as for counts, decibels and degrees Fahrenheit


def _spelled(*rows: tuple[str, float | None]) -> dict[str, float | None]:
    return {name: size for names, size in rows for name in names.split()}


_LENGTHS = _spelled(
    ("m meter meters metre metres", 1.0),
    ("cm centimeter centimeters centimetre centimetres", 1e-2),
    ("mm millimeter millimeters millimetre millimetres", 1e-3),
    ("um micron microns micrometer micrometers micrometre micrometres", 1e-6),
    ("in inch inches", 0.0254),
    ("mil mils thou", 25.4e-6),
    ("ft foot feet", 0.3048),
)
_SIZES = {
    ACCELERATION: _spelled(
        ("g gs gn grav gravity g-force gforce", GRAVITY),
        ("mg millig milli-g", 1e-3 * GRAVITY),
        ("ug microg micro-g", 1e-6 * GRAVITY),
        ("gal", 1e-2),
        ("ms2 mps2 mss", 1.0),
        ("ips2", 0.0254),
    )
    | {name + per: size for name, size in _LENGTHS.items() for per in ("/s2", "/s/s", "/ss", "s-2", "_s2")},
    VELOCITY: _spelled(("ips", 0.0254), ("mps", 1.0), ("mmps", 1e-3))
    | {name + per: size for name, size in _LENGTHS.items() for per in ("/s", "s-1", "_s")},
    DISPLACEMENT: _LENGTHS,
    VOLTAGE: _spelled(("v volt volts vac vdc", 1.0), ("mv millivolt millivolts", 1e-3), ("uv", 1e-6)),
    COUNTS: _spelled(("count counts lsb adc digit digits eu", None)),
    "current": _spelled(("a amps ampere amperes", 1.0), ("ma", 1e-3), ("ua", 1e-6), ("ka", 1e3)),
    "supply voltage": _spelled(("kv", 1e3)),
    "force": _spelled(("n newton newtons", 1.0), ("kn", 1e3), ("lbf lb lbs", 4.448222), ("kgf kg", GRAVITY)),
    "torque": _spelled(("nm n-m n_m", 1.0), ("knm", 1e3), ("lbfft lbft lb-ft ftlb ft-lb ft-lbf", 1.355818)),
    "pressure": _spelled(
        ("pa pascal pascals", 1.0),
        ("hpa mbar", 1e2),
        ("kpa", 1e3),
        ("bar barg bara", 1e5),
        ("mpa", 1e6),
        ("psi psig psia", 6894.757),
    ),
    "temperature": _spelled(("k kelvin", 1.0), ("c f °c °f oc degc degf deg_c celsius fahrenheit", None)),
    "power": _spelled(("w watt watts", 1.0), ("kw", 1e3), ("hp", 745.7)),
    "flow": _spelled(
        ("m3/s", 1.0), ("m3/h", 1 / 3600), ("l/s", 1e-3), ("l/min lpm", 1e-3 / 60), ("gpm", None)
    ),
    "strain": _spelled(("strain", 1.0), ("uε ue ustrain microstrain um/m", 1e-6)),
    "angle": _spelled(("radians", 1.0), ("° deg degree degrees", None)),
    "rate of turn": _spelled(("°/s deg/s dps mdps rad/s", None)),
    "magnetic field": _spelled(("tesla", 1.0), ("mt", 1e-3), ("ut", 1e-6), ("gauss", 1e-4)),
    "level": _spelled(("db dba", None)),
    "percentage": _spelled(("% %rh percent", None)),
}
_UNITS = {name: Unit(quantity, size) for quantity, sizes in _SIZES.items() for name, size in sizes.items()}
_REWRITES = (
    # An analyser labels a waveform as it does its spectra, but the samples are instantaneous values.
    (r"(?<=\S)[ _,-]*\(?(rms|pk-pk|0-pk?|p-p|peak|pk)\)?$", ""),
    (r"sec(ond)?s?", "s"),
    (r"[ _]per[ _]", "/"),
    (r" squared", "2"),
    (r"[\s^*·⋅.'\u2019()\[\]{}]", ""),
    ("\u03bc", "u"),
    ("\u2212", "-"),
)


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text[:64]).lower().strip()
    for pattern, plain in _REWRITES:
        text = re.sub(pattern, plain, text)
    return text


@functools.lru_cache(maxsize=1024)
def parse(text: str | None) -> Unit | None:
    """The unit that `text` spells, as "m/s^2", "m s-2" and "[m/s²]" all do, or None if it is not known."""
    if text == "nm":  # The one spelling whose case tells two quantities apart: N·m is a torque.
        return Unit(DISPLACEMENT, 1e-9)
    if text in ("a", "c", "f", "k", "n", "w"):  # Small letters label things, and these units are capitals.
        return None
    return _UNITS.get(_plain(text)) if text else None


def quantity(text: str | None) -> str | None:
    """What a unit measures: one of `MOTION` or `RAW`, another such as "current", or None if unknown."""
    unit = parse(text)
    return unit.quantity if unit else None


def is_foreign(text: str | None) -> bool:
    """Whether a unit is known to measure something other than vibration."""
    return quantity(text) not in (None, *MOTION, *RAW)


@functools.lru_cache(maxsize=1024)
def gain(given: str, wanted: str) -> float | None:
    """The factor that turns values in one unit into the other, or None if none does."""
    first, second = parse(given), parse(wanted)
    if first and second and first.to_si and second.to_si:
        return first.to_si / second.to_si if first.quantity == second.quantity else None
    are_counts = {quantity(given), quantity(wanted)} == {COUNTS}
    return 1.0 if are_counts or _plain(given) == _plain(wanted) else None
