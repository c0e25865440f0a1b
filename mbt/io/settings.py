"""What a file's named values say about its channels, be they title rows, variables, attributes or cells."""

import math
import numbers
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from mbt.core import units
from mbt.core.sensitivity import as_sensitivity, is_sensitivity
from mbt.io import clock, dates, headers, roles
from mbt.io.channel import Channel, is_whole

Setting = tuple[str, Any]  # A name may be a path, as in "run.header.fs".

_NAME = r"((?:[^\d:=,;|\t]|(?<=[A-Za-z^])\d+){1,60}?)"
_MEASURED = re.compile(  # A word that has a number after it is the next name, and no unit.
    rf"{_NAME}[ :=,;|\t]{{1,24}}(\d(?:[\d.']|,\d| \d{{3}}\b)*(?:[eE][-+]?\d+)?)"
    r"(?=[ ,;|\t(\[]*((?:1/)?[^\W\d][^\s,;|:=\]]*+)(?![ :=,;]*\d)|)"
)
_WORDED = re.compile(rf"{_NAME}\s*[:=,;|\t]\s*([^\s\d,;|][^,;|\t:=]*+)(?![:=])")
_DATED = re.compile(r"([^\W\d][^\d:=,;|\t]{0,30}?)[ :=,;|\t]+((?:[A-Z][a-z]{2,8}\.? )?\d(?:[^,;|\t]|, ?\d)*)")
_DATE_NAME = re.compile(
    r"(wf|absolute|measure(ment|d)?|acqui(sition|red)|record(ing|ed)?|captured?|test|trigger|sampled|collected)?"
    r"(start(ed)?)?(date(and)?(time)?|time(stamp)?|at|on)?(utc)?|t0|ts|datum|uhrzeit|zeit(stempel)?|日期|时间"
)
_RATIO = re.compile(r"(?i)([^\W_]+?)[ _]*(?:/|per)[ _]*(.+?)[)\]]?$")  # "counts_per_g", "Gain (mV/g)"
_IDLE_WORDS = {"data", "value", "values", "signal", "channel", "channels", "sample", "samples"}
# With one of these in its name, a setting is about something other than the samples, or is only a bound.
_OTHER_SUBJECTS = {
    *("min", "max", "minimum", "maximum", "rated", "limit", "range", "step", "resolution", "threshold"),
    *("ratio", "std", "var", "error", "tolerance", "index", "count", "full", "trigger", "display"),
    *("temp", "temperature", "gyro", "gyroscope", "mag", "gps", "battery", "tach", "tacho", "position"),
    *("vertical", "horizontal"),  # of an oscilloscope's screen
}
_OTHER_EVENTS = {"cal", "calibration", "firmware", "software", "export", "service", "installation"}


class _Fact(NamedTuple):
    what: str  # a field of Channel, or "date", "name", "scale" or "display"
    value: Any
    subject: frozenset[str] = frozenset()  # the words before the setting's own name: "DE" in "DE_fs"


def in_lines(lines: Iterable[str]) -> list[Setting]:
    """The settings in title rows and comments, such as "# Config: rate = 4 kHz, unit = g"."""
    settings: list[Setting] = []
    for line in lines:
        line = _numbered(re.sub(r'["{}]', "", line[:1000]))
        for dated in _DATED.finditer(line):
            lead = re.split(r"[\d:=]", line[: dated.start()])[-1]  # "Last service, date: ..."
            if is_date(dated[1]) and _OTHER_EVENTS.isdisjoint(headers.words(lead)):
                settings.append((dated[1], dated[2].strip()))
        settings += [(name, text) for name, text in _WORDED.findall(line) if _is_unit_row(name, text)]
        for name, amount, unit in _MEASURED.findall(line):
            unit = unit.rstrip(").")
            is_known = headers.is_unit(unit) or is_sensitivity(f"1 {unit}")
            if not is_date(name):
                settings.append((name, f"{amount.rstrip('.')} {unit if is_known else ''}"))
    return [(name.replace(".", " ").strip(" #%"), value) for name, value in settings]


def _numbered(text: str) -> str:
    """With "Channel 2" as one word, so that its number is not taken for a value."""
    return re.sub(
        r"([A-Za-z]+)[ _](\d+)(?![\d.,])",
        lambda pair: pair[1] + pair[2] if headers.kind(pair[1]) == "channel" else pair[0],
        text,
    )


def _is_unit_row(name: str, text: str) -> bool:
    return _kind_and_subject(headers.words(name))[0] == "unit" and headers.is_unit(text.strip())


def is_date(name: str) -> bool:
    """Whether a setting of this name tells when a recording was made, unlike a "calibration date"."""
    key = "".join(headers.words(headers.split_unit(name)[0]))
    return key not in ("", "test", "trigger", "record", "measurement") and bool(_DATE_NAME.fullmatch(key))


def is_calibration(name: str) -> bool:
    is_named = headers.kind(name) == "scale" or "sensitivity" in headers.words(name)
    return is_named or _calibration_fact(name, 1.0, "") is not None


def is_stated_in(line: str) -> bool:
    return any(_fact(name, value, "", ".") for name, value in in_lines([line]))


def apply(settings: Iterable[Setting], channels: list[Channel], decimal: str | None = None) -> None:
    """Fill in what the channels lack. Each takes a fact from the setting that is nearest to it.

    A setting speaks for the smallest struct around it that holds a channel, and among those channels for
    the ones that its name mentions.
    """
    structs = defaultdict(list)
    for channel in channels:
        for path in _paths(channel.name):
            structs[path].append(channel)
    own_words = {one: set(headers.words(f"{one.name} {_numbered(one.name)}")) for one in channels}
    offers: dict[tuple[Channel, str], dict[Any, list[Any]]] = defaultdict(lambda: defaultdict(list))
    settings = [(_usual_name(name), v) for name, v in settings if isinstance(v, str | numbers.Real)]
    by_name = dict(settings)
    for name, value in settings:
        parent, _, field = name.rpartition(".")
        if field == "rate" and f"{parent}.sr".lstrip(".") in by_name:
            field = "speed_hz"  # MFPT's layout: beside the sampling rate `sr`, `rate` is the shaft's.
        if not (fact := _fact(field, value, _unit_beside(name, by_name), decimal)):
            continue
        struct = next((path for path in _paths(parent) if path in structs), "")
        subject = (fact.subject | set(headers.words(parent[len(struct) :]))) - _IDLE_WORDS
        if fact.what not in ("unit", "scale"):  # The step of the time axis is that of the samples too.
            subject -= {"time"}
        shared = {channel: len(subject & own_words[channel]) for channel in structs[struct]}
        most = max(shared.values(), default=0)
        owners = [channel for channel, count in shared.items() if count == most]
        if subject and not most:
            if not _is_general(fact, subject):
                continue
            if fact.what == "unit":  # "accel_unit" is not that of the gyroscope beside it.
                names = tuple(one.name for one in owners)
                owners = [one for one in owners if not roles.named_quantity(one.name, True, names)]
        if fact.what == "name":  # A struct that holds a name and one array of samples is that channel.
            owners = [one for one in owners if headers.kind(one.name) != "time"]
            if not (struct or most) or len(owners) != 1:
                continue
        for channel in owners:
            what = fact.what
            # The unit in a channel's own name is nearer to it than one that does not mention it.
            if what == "unit" and (len(owners) > 1 or (headers.split_unit(channel.name)[1] and not struct)):
                what = "common_unit"
            offers[channel, what][len(struct), most, not subject].append(fact.value)
    # Factors come last, since they need the unit.
    for channel, what in sorted(offers, key=lambda offer: offer[1] in ("scale", "display")):
        by_nearness = offers[channel, what]
        _take(channel, what, list(dict.fromkeys(by_nearness[max(by_nearness)])))


def _paths(name: str) -> list[str]:
    """ "a.b[0]" gives itself, "a.b", "a" and ""."""
    return [name, *(name[: mark.start()] for mark in reversed(list(re.finditer(r"[.\[]", name)))), ""]


def _usual_name(name: str) -> str:
    name = name.replace(".quantity.label", ".unit").replace(".quantity.unit_transformation.", ".display_")
    return name.removesuffix(".value")  # as in {"sample_rate": {"value": 25.6, "unit": "kHz"}}


def _unit_beside(name: str, by_name: dict[str, Any]) -> str:
    keys = [
        name + suffix for suffix in ("_unit", "_units", "Unit", "Units", " Unit", " Units", ".unit", ".units")
    ]
    if name.endswith(".increment"):  # The struct describes the axis.
        keys.append(name.removesuffix("increment") + "unit")
    return next((str(by_name[key]) for key in keys if key in by_name), "")


def _is_general(fact: _Fact, subject: frozenset[str]) -> bool:
    """Whether a setting holds for every channel although its name mentions none, as "meta.fs" does."""
    if subject & _OTHER_SUBJECTS or "time" in subject:
        return False
    if fact.what == "date":
        return subject.isdisjoint(_OTHER_EVENTS)
    if fact.what == "unit":
        return "speed" not in subject and units.quantity(fact.value) in (*units.MOTION, *units.RAW)
    return fact.what != "display"


def _fact(name: str, value: Any, unit: str, decimal: str | None) -> _Fact | None:
    name = "dt" if name == "Ts" else name  # In any other case it is a timestamp.
    if is_date(name):
        text = dates.from_serial(str(value)) if isinstance(value, str) or value < 1e5 else f"{value:.0f}"
        return _Fact("date", text) if re.search(r"\d", text) else None
    if isinstance(value, str):
        amount, suffix = headers.split_quantity(value)
        mark = "," if "," in amount else "."
        if is_sensitivity(f"1 {suffix}"):  # "16,384 LSB/g" beside decimal points has two readings.
            decimal = mark if mark == (decimal or ".") else None
        elif suffix and suffix.lower() not in ("hz", *units.RPM):  # Nobody groups the thousands of kHz or µs.
            decimal = mark
        try:
            value, unit = headers.number(amount, decimal), suffix or unit
        except ValueError:
            return _worded_fact(name, value.strip())
    if value <= 0 or not math.isfinite(value):
        return None
    return _calibration_fact(name, value, unit) or _measured_fact(name, value, unit)


def _calibration_fact(name: str, value: float, unit: str) -> _Fact | None:
    """A number of any name is a sensitivity if its unit, or its name, is one such as mV/g."""
    if name == "display_factor":
        return _Fact("display", value)
    words = headers.words(name)
    ratio = _RATIO.search(name)
    for spelling in (unit, f"{ratio[1]}/{ratio[2]}" if ratio else ""):
        if is_sensitivity(text := f"{value:.9g} {spelling}"):
            subject = frozenset(words[:1]) - {"resolution", "sensitivity"}
            return _Fact("sensitivity", as_sensitivity(name, text), subject)
    if "gain" in words and value != 1:
        return _Fact("amplification", value, frozenset(words[: words.index("gain")]))
    return None


def _measured_fact(name: str, value: float, unit: str) -> _Fact | None:
    words = headers.words(name)
    stem, named_unit = headers.split_unit(name)
    unit = (unit or named_unit or "").lower()
    if "rpm" in words and unit in ("", *units.RPM):
        return _Fact("rpm", float(value), frozenset(words) - {"rpm", "speed"})
    words = headers.words(stem)
    if words and words[-1] in units.SECONDS | units.HERTZ and not headers.kind(stem):  # "sampleRateHz"
        unit = words.pop()
    kind, subject = _kind_and_subject(words)
    is_beyond_any_shaft = words == ["rate"] and value * units.HERTZ.get(unit, 0) >= 2000
    if kind == "fs" or unit in units.SAMPLES_PER_SECOND or is_beyond_any_shaft:
        return (
            _Fact("fs", value * units.HERTZ.get(unit, 1.0), subject) if unit in ("", *units.HERTZ) else None
        )
    if kind == "scale" and not unit:
        return _Fact("scale", value, subject)
    if subject - _IDLE_WORDS - {"time"}:  # A "critical speed" and an "upload interval" are something else.
        return None
    if kind == "rpm" and unit in units.HERTZ:
        return _Fact("rpm", round(value * units.HERTZ[unit] * 60, 6))
    if kind == "step" and unit in units.HERTZ:
        return _Fact("role", "spectrum")
    # With no unit, a step of 0.001 or less is in seconds, because in milliseconds it would be megahertz.
    if kind == "step" and (unit in units.SECONDS or (not unit and value <= 1e-3)):
        seconds = value * units.SECONDS.get(unit, 1.0)
        return _Fact("fs", clock.rate_of(seconds)) if seconds < 0.1 else None
    return None


def _worded_fact(name: str, text: str) -> _Fact | None:
    words = headers.words(name)
    if text and re.fullmatch(r"name|label|axis|(channel|signal|sensor|tag)(name|id)?", "".join(words)):
        return _Fact("name", text)
    kind, subject = _kind_and_subject(words)
    return _Fact("unit", headers.unit_text(text), subject) if text and kind == "unit" else None


def _kind_and_subject(words: list[str]) -> tuple[str | None, frozenset[str]]:
    for start in range(len(words)):
        if (kind := headers.kind("".join(words[start:]))) in ("fs", "step", "rpm", "unit", "scale"):
            return kind, frozenset(words[:start])
    return None, frozenset(words)


def _take(channel: Channel, what: str, values: list[Any]) -> None:
    unit = channel.unit or channel.common_unit or headers.split_unit(channel.name)[1]
    size = units.parse(unit)
    if what == "date":
        channel.dates += (dates.joined(values),)
    elif what == "name":
        if channel.alias is None:
            channel.alias, channel.name = channel.name, values[0]
    elif len(values) > 1:
        if what == "fs":
            channel.no_rate = f"states several sampling rates ({', '.join(f'{v:g}' for v in sorted(values))})"
    elif what == "display":  # Testlab stores SI values. Its factor leads to the unit that it shows them in.
        if size and size.to_si and size.quantity in units.SI:
            channel.unit = units.SI[size.quantity]
            channel.scale = values[0] * size.to_si
    elif what == "scale":  # Among decimals, the factor has been applied already.
        if size and size.to_si and values[0] != 1 and is_whole(channel.samples):
            if values[0] < 1:
                channel.unit, channel.scale = unit, values[0]
            else:
                channel.unit = units.COUNTS
                channel.notes += (
                    f"Its scale of {values[0]:g} may be a factor, a divisor or a range, so the samples are "
                    f"taken as counts: give `sensitivity` in counts/{unit}.",
                )
    elif what == "role" or not getattr(channel, what):
        setattr(channel, what, values[0])


def of_column(column: Channel, value: float) -> Channel:
    """A blank channel with the speed or rate that one value of a column states."""
    blank = Channel("", column.samples[:0])
    name = headers.split_unit(column.name)[0].rpartition("/")[2]  # without its sheet
    name = "rpm" if (column.unit or "").lower() in units.RPM else name
    apply([(name, value), (f"{name}_unit", column.unit or "")], [blank])
    return blank
