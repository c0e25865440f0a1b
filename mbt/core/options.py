"""What a user may say about a recording, checked once and carried as one value."""

import codecs
import functools
import numbers
import operator
import re
import unicodedata
from collections.abc import Callable
from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np

from mbt.core import units
from mbt.core.arrays import real_array
from mbt.core.bearing import Bearing, as_bearing
from mbt.core.errors import InputError, positive, whole
from mbt.core.levels import ISO_CLASSES
from mbt.core.machine import Mounting
from mbt.core.sensitivity import Sensitivity, as_sensitivity, is_sensitivity
from mbt_kernels.arrays import to_host

Speed = float | tuple[float, float] | np.ndarray  # in rpm: steady, within (low, high), or (time,)
Bearings = Bearing | tuple[Bearing, ...]  # A tuple holds two or more.

NONE = "none"  # says that a file has no header or no such column, where None says nothing

_ROUNDING = {"fs": 1e-3, "rpm": 5e-3}  # Nearer than this, two values differ by rounding alone.

_LEAST_RATE, _MOST_RATE = 1e-6, 1e12  # in Hz or rpm: far beyond any machine, and safe to count bins with


class Options(NamedTuple):
    """The keywords of a call or the cells of a manifest's row. None means that nothing was said."""

    channel: str | int | None = None
    fs: float | None = None
    rpm: Speed | None = None
    bearing: Bearings | None = None
    unit: str | None = None
    tacho: str | int | np.ndarray | None = None  # a channel of the file, or a waveform
    pulses: int | None = None
    iso_class: str | None = None
    encoding: str | None = None
    asset: str | None = None
    point: str | None = None
    time: datetime | None = None
    sensitivity: Sensitivity | None = None
    mounting: Mounting | None = None  # from a plant
    header: int | str | None = None  # the row of names, counted from 0 without blank rows; or NONE
    separator: str | None = None
    time_column: str | None = None  # one or several between commas; or NONE
    time_unit: str | None = None  # one for each time column
    time_format: str | None = None  # with the codes of strptime
    channel_column: str | None = None  # one or several between commas; or NONE
    ignore: str | None = None  # channels between commas, with * and ? as wildcards

    def under(self, other: "Options") -> "Options":
        """With all that `other` says in place of its own."""
        return self._replace(**{name: value for name, value in other._asdict().items() if value is not None})

    @property
    def states_facts(self) -> bool:
        """Whether it says anything of a recording, and not only how to read one."""
        return any(map(operator.is_not, facts_of(self), _NO_FACTS))

    @classmethod
    def of(cls, **keywords: Any) -> "Options":
        """The keywords of a call, checked. The default of one pulse overrules nothing."""
        values = checked(keywords)
        if values.get("pulses") == 1:
            del values["pulses"]
        unit, sensitivity = values.get("unit"), values.get("sensitivity")
        if unit and is_sensitivity(unit):
            raise InputError(f"{unit!r} is no unit: give it as `sensitivity`, and V or mV as `unit`.")
        if sensitivity and units.quantity(unit) in units.MOTION:
            raise InputError(
                f"Samples in {unit} need no sensitivity: `unit` is that of the samples as they are stored, "
                "such as V or mV."
            )
        return cls(**values)


def checked(keywords: dict[str, Any]) -> dict[str, Any]:
    """The options that are not None, each in its one form."""
    if not keywords.keys() <= _CHECKS.keys():
        unknown = keywords.keys() - _CHECKS.keys()
        raise InputError(f"There is no option {min(unknown)!r}. The options are {', '.join(_CHECKS)}.")
    return {name: _CHECKS[name](name, value) for name, value in keywords.items() if value is not None}


@functools.lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Names of machines and points that differ only in letter case and spaces are one name."""
    return " ".join(name.casefold().split())


def _channels(name: str, value: Any) -> str:
    if value is False or str(value).strip().lower() == NONE:
        return NONE
    several = value if isinstance(value, list | tuple) else [value]
    return ",".join(str(_channel(name, one)) for one in several)


def _header(name: str, value: Any) -> int | str:
    text = str(value).strip().lower()
    if text in (NONE, "false"):
        return NONE
    if not text.isdecimal():
        raise InputError(f"{name} must be the number of a row, counted from 0, or 'none', not {value!r}.")
    return int(text)


def _separator(name: str, value: Any) -> str:
    spelled = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
    mark = spelled.get(str(value).lower(), str(value))
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '.+-"\r\n':
        raise InputError(f"{name} must be one mark, or comma, semicolon, tab or space, not {value!r}.")
    return mark


def _time_unit(name: str, value: Any) -> str:
    several = [unit.strip().lower() for unit in _channels(name, value).split(",")]
    if not units.CLOCK_SECONDS.keys() >= set(several):
        raise InputError(f"{name} must be d, h, min, s, ms, us or ns, not {value!r}.")
    return ",".join(several)


def _time_format(name: str, value: Any) -> str:
    codes = re.findall("%(.?)", _text(name, value))
    parts = "".join(codes).translate(str.maketrans("ybBI", "YmmH"))
    is_known = set(parts) <= set("YmdHMSfpzs") and len(set(parts)) == len(codes)
    if not is_known or not (set(parts) >= set("Ymd") or parts == "s"):
        raise InputError(
            f"{name} needs a year, a month and a day, as in '%d-%m-%Y_%H%M', or else %s for Unix time. "
            f"It may hold each of %Y %y %m %b %B %d %H %I %M %S %f %p %z once, but it is {value!r}."
        )
    return value


def _one_or_more_channels(name: str, value: Any) -> str | int:
    return _channels(name, value) if isinstance(value, list | tuple) else _channel(name, value)


def _channel(name: str, value: Any) -> str | int:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Integral):
        raise InputError(f"{name} must be a name or a 0-based index, not {value!r}.")
    return value if isinstance(value, str) else int(value)


def _rate(name: str, value: Any) -> float:
    rate = positive(name, value)
    if rate < _LEAST_RATE or rate > _MOST_RATE:
        raise InputError(f"{name} must lie between {_LEAST_RATE:g} and {_MOST_RATE:g}, not {value!r}.")
    return rate


def _speed(name: str, value: Any) -> Speed:
    if isinstance(value, float | int):
        return _rate(name, value)
    if isinstance(value, str) and ":" in value:
        try:
            value = tuple(map(float, value.split(":")))
        except ValueError:
            raise InputError(f"A range of {name} is written as 900:1800, not {value!r}.") from None
    if isinstance(value, tuple) and len(value) == 2:
        low, high = (_rate(name, end) for end in value)
        if low > high:
            raise InputError(f"A range of {name} is (low, high), not {value!r}.")
        return low if low == high else (low, high)
    if isinstance(value, str) or not np.iterable(value):
        return _rate(name, value)
    speeds = to_host(real_array(value, name))
    if speeds.size == 1:
        return _rate(name, speeds)
    if speeds.size < 3:
        raise InputError(f"{name} must be a number, a tuple (low, high), or hold one value per sample.")
    slowest, fastest = speeds.min(), speeds.max()
    if np.isnan(slowest) or slowest < 0 or fastest < _LEAST_RATE or fastest > _MOST_RATE:
        raise InputError(f"Every value of {name} must be a finite speed, of zero or more, and not all zero.")
    return _waveform(speeds.astype(float, copy=False))


def _waveform(values: np.ndarray) -> np.ndarray:
    return values.ravel() if values.ndim == 2 and 1 in values.shape else values  # A row or column vector


def _tacho(name: str, value: Any) -> str | int | np.ndarray:
    if isinstance(value, str | numbers.Number):
        return _channel(name, value)
    value = getattr(value, "samples", value)  # A Recording
    if "bool" in str(getattr(value, "dtype", "")):
        value = value * 1  # The one cast that NumPy, pandas and torch share
    pulses = to_host(real_array(value, name))
    if pulses.size < 2 or not np.isfinite(pulses).all():
        raise InputError(f"{name} must be a channel's name or index, or a waveform of finite numbers.")
    return _waveform(pulses)


def _bearings(name: str, value: Any) -> Bearings:
    if not isinstance(value, list | tuple):
        return as_bearing(value)
    if not (distinct := tuple(dict.fromkeys(map(as_bearing, value)))):
        raise InputError(f"{name} is an empty list: name a bearing, or leave it out.")
    return distinct if len(distinct) > 1 else distinct[0]


def _text(name: str, value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Integral):
        raise InputError(f"{name} must be text, not {value!r}.")
    # A name must equal itself from one visit to the next, however its accents and spaces were typed.
    return unicodedata.normalize("NFC", str(value)).replace("\xa0", " ")


def _iso_class(name: str, value: Any) -> str:
    if "/" in str(value):
        return _own_zones(name, value)
    spelled = "-".join(str(value).lower().replace(",", " ").replace("_", " ").replace("-", " ").split())
    if spelled not in ISO_CLASSES:
        raise InputError(f"{name} must be one of {', '.join(ISO_CLASSES)}, not {value!r}.")
    return spelled


def _own_zones(name: str, value: str) -> str:
    try:
        tops = [positive(name, float(top)) for top in value.split("/")]
    except (ValueError, AttributeError):
        tops = []
    if len(tops) != 3 or tops != sorted(set(tops)):
        raise InputError(f"Zones are three rising velocities, the tops of A, B and C in mm/s, not {value!r}.")
    return "/".join(f"{top:g}" for top in tops)


def _mounting(name: str, value: Any) -> Mounting:
    if not isinstance(value, Mounting):
        raise InputError(f"A {name} comes from a plant: give `plant`, `asset` and `point`.")
    return value


def _encoding(name: str, value: Any) -> str:
    try:
        "".encode(value)  # Unlike `lookup`, this refuses codecs that are not for text.
        return codecs.lookup(value).name
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{name} must name a text encoding, such as cp1252 or gbk, not {value!r}.") from None


def as_time(name: str, value: Any) -> datetime:
    """A datetime from one, from a date, or from ISO 8601 text. A time zone is kept if there is one."""
    if type(value) is datetime and value.tzinfo is None and not value.fold:
        return value  # As it would come back from its text
    text = value.isoformat() if isinstance(value, date) else value
    try:
        return datetime.fromisoformat(str(text) if isinstance(text, np.datetime64) else text.strip())
    except (ValueError, TypeError, AttributeError):
        raise InputError(
            f"{name} must be a datetime or ISO text such as 2024-02-01T09:30, not {value!r}."
        ) from None


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "channel": _one_or_more_channels,
    "fs": _rate,
    "rpm": _speed,
    "bearing": _bearings,
    "unit": _text,
    "tacho": _tacho,
    "pulses": whole,
    "iso_class": _iso_class,
    "encoding": _encoding,
    "asset": _text,
    "point": _text,
    "time": as_time,
    "sensitivity": as_sensitivity,
    "mounting": _mounting,
    "header": _header,
    "separator": _separator,
    "time_column": _channels,
    "time_unit": _time_unit,
    "time_format": _time_format,
    "channel_column": _channels,
    "ignore": _channels,
}
LAYOUT = ("encoding", "header", "separator", "time_column", "time_unit", "channel_column")  # to parse a file
READING = (*LAYOUT, "time_format", "channel", "ignore")
FACTS = tuple(name for name in Options._fields if name not in READING)  # These describe a recording.
facts_of = operator.attrgetter(*FACTS)  # of Options or a Recording
_NO_FACTS = facts_of(Options())


def settled(
    stated: dict[str, Any], holder: str, given: Options, for_all: Options | None = None
) -> tuple[dict[str, Any], list[str]]:
    """The facts that hold, and a note for each contradiction. The more specific source wins.

    What is `given` for one recording overrules what its `holder` ("file" or "recording") has `stated`,
    and both overrule what was given `for_all` of a folder or manifest.
    """
    facts, notes = {}, []
    for name in FACTS:
        option, own = getattr(given, name), stated.get(name)
        general = for_all and getattr(for_all, name)
        specific = own if option is None else option
        if (value := general if specific is None else specific) is None:
            continue
        facts[name] = value
        if name in ("asset", "point", "time", "mounting"):  # Names and places, which nothing contradicts
            continue
        if _differ(name, option, own):
            notes.append(
                f"The {holder} states {_shown(name, own)}, but the given {_shown(name, option)} is used."
            )
        elif _differ(name, specific, general) and not (name == "rpm" and for_all and for_all.mounting):
            describer = "plant" if given.mounting else "manifest"
            notes.append(
                f"The {holder if option is None else describer}'s own {_shown(name, value)} is used, "
                f"not the {_shown(name, general)} given for all."
            )
    return facts, notes


def _differ(name: str, first: Any, second: Any) -> bool:
    if first is None or second is None or first is second:
        return False
    if name == "unit":
        return units.gain(first, second) != 1
    if isinstance(first, float) and isinstance(second, float):
        return abs(first / second - 1) > _ROUNDING[name]
    return first != second if name == "sensitivity" else not np.array_equal(first, second)


def _shown(name: str, value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{name} waveform"
    several = value if type(value) is tuple else (value,)
    if name in _ROUNDING:
        return f"{' to '.join(f'{one:g}' for one in several)} {'Hz' if name == 'fs' else 'rpm'}"
    return f"{name} {' and '.join(str(getattr(one, 'name', None) or one) for one in several)}"
