"""Dates as people write them in names, headers and cells. A text that has two readings gives none."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    rf"(?<![a-z])(?P<month>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?(?![a-z])"
)
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_MARK = r"(?P<mark>[-./_ ])"
_DATES = (
    rf"{_YEAR}{_MARK}(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    rf"{_YEAR}(?P<month>0[1-9]|1[0-2])(?P<day>[0-3]\d)",
    rf"{_YEAR}[年년] ?(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日일]?",
    rf"{_YEAR}[-./_ ]?{_MONTH}[-./_ ]?(?P<day>\d\d?)",
    rf"(?P<day>\d\d?)(?:st|nd|rd|th)?\.?[-/_ ]?{_MONTH}[.,]?[-/_ ]?(?P<year>(?:19|20)\d\d|\d\d(?!:))",
    rf"{_MONTH}\.?[-/_ ]?(?P<day>\d\d?)(?:st|nd|rd|th)?,?[-/_ ]{_YEAR}",
    rf"(?P<first>\d\d?){_MARK}(?P<second>\d\d?)(?P=mark){_YEAR}",
    rf"(?P<first>\d\d)(?P<second>\d\d){_YEAR}",
    r"(?P<first>\d\d?)(?P<mark>[-./])(?P<second>\d\d?)(?P=mark)(?P<year>\d\d)",
)
_CLOCK = (
    r"(?:(?:[-_ .,t]{0,3}| at )"
    r"(?!(?:19|20)\d\d[-._]\d\d[-._]\d\d(?!\d))"  # a second date
    r"(?P<hour>[01]\d|2[0-3]|\d(?=[:.h时時]))(?P<colon>[-:._h时時]?)(?P<minute>[0-5]\d)"
    r"(?:[-:._m分]?(?P<sec>[0-5]\d)(?:[.,](?P<fraction>\d+))?[s秒]?)?"
    r"(?:[ _]?(?P<half>[ap]m))?"
    r"(?P<zone> ?(?:z|utc|gmt)(?![-+]\d)|(?: ?utc| ?gmt| )?[-+]\d\d:?\d\d)?(?![a-z]))?"
)
_UNIX = r"(?P<unix>1[3-9]\d{8}|2[01]\d{8})(?P<fraction>\d{3})?"  # 2011 to 2039, in seconds or milliseconds
_PATTERNS = (*(date + _CLOCK for date in _DATES), _UNIX)
# A date stands apart. Digits that touch a letter, or follow a label such as "SN", number something else.
_BEFORE = r"(?<![a-z\d#])(?<![^a-z][sp]n[-_ #:])(?<!^[sp]n[-_ #:])(?<!serial[-_ #:])"
_AFTER = r"(?![a-z\d])"
_CODES = {  # of strptime
    **{"Y": _YEAR, "y": r"(?P<year>\d\d)", "m": r"(?P<month>1[0-2]|0?[1-9])", "b": _MONTH, "B": _MONTH},
    **{"d": r"(?P<day>[12]\d|3[01]|0?[1-9])", "H": r"(?P<hour>\d\d?)", "I": r"(?P<hour>\d\d?)"},
    **{"M": r"(?P<minute>\d\d)", "S": r"(?P<sec>\d\d)", "f": r"(?P<fraction>\d+)", "p": r"(?P<half>[ap]m)"},
    **{"z": r"(?P<zone>z|[-+]\d\d:?\d\d)", "s": _UNIX},
}
# Every date has one of these. Most names have none, and are spared the patterns above.
_HINT = rf"(19|20)\d\d|\d{{10}}|\d[-./]\d\d?[-./]\d\d|{'|'.join(_MONTHS)}"
_ADVICE = "give its `time_format`, such as '%d-%m-%Y', or the `time` itself."
_FIRST_YEAR = 1980  # A clock that was never set says 1904 or 1970.


class UnclearDate(ValueError):
    """Why a text gives no one time, as the rest of a sentence about it."""


def joined(values: Iterable[str]) -> str:
    """One text from the values of a header's date and time settings, with a bare time of day last."""
    return " ".join(sorted(dict.fromkeys(values), key=lambda value: bool(re.match(r"\d\d?:", value))))


def parse(text: str, day_first: bool | None = None, time_format: str | None = None) -> datetime | None:
    """The date in a text, with its time of day and zone if they follow it. Raises UnclearDate."""
    text = " ".join(text[:300].split())
    text = re.sub(r"(?<=[A-Za-z]{3} )(\d\d?) ([\d:]{8}) (\d{4})", r"\1 \3 \2", text)  # C puts the year last.
    matches = []
    if time_format:
        pattern = re.sub("%(.)", lambda code: _CODES[code[1]], re.escape(time_format))
        clock = "" if re.search("%[HIMSfpzs]", time_format) else _CLOCK
        matches = list(re.finditer(rf"(?<!\d){pattern}{clock}(?!\d)", text, re.IGNORECASE))
    readings = [(match, time) for match in matches or _readings(text) if (time := _time(match, day_first))]
    if not readings:
        return None
    first, time = readings[0]
    for match, other in readings[1:]:
        overlaps = match.start() < first.end()
        allowed_days = 0 if overlaps else 1  # Side by side, they may be a start and an end.
        if abs(other.toordinal() - time.toordinal()) > allowed_days:
            raise UnclearDate(f"can be read as {time:%Y-%m-%d} or as {other:%Y-%m-%d}")
    return time if time.year >= _FIRST_YEAR else None


def _readings(text: str) -> list[re.Match[str]]:
    """Every part of a text that looks like a date, though they overlap."""
    if not re.search(_HINT, text, re.IGNORECASE):
        return []
    patterns = [re.compile(_BEFORE + pattern + _AFTER, re.IGNORECASE) for pattern in _PATTERNS]
    starts = [word.start() for word in re.finditer(r"(?i)(?<![a-z\d])[a-z\d]", text)]
    matches = [match for start in starts for pattern in patterns if (match := pattern.match(text, start))]
    # The "02.16.03" in "2004.02.16.03.12" is no second reading.
    full = [match for match in matches if len(match.groupdict().get("year", "")) == 4]
    return [
        match
        for match in matches
        if match in full or not any(one.start() <= match.start() and match.end() <= one.end() for one in full)
    ]


def _time(match: re.Match[str], day_first: bool | None) -> datetime | None:
    parts = defaultdict(str, match.groupdict(""))
    microsecond = int(parts["fraction"][:6].ljust(6, "0"))
    if parts["unix"]:
        return datetime.fromtimestamp(int(parts["unix"]), UTC).replace(microsecond=microsecond)
    if parts["first"]:
        day, month = int(parts["first"]), int(parts["second"])
        if min(day, month) not in range(1, 13) or max(day, month) > 31:
            return None
        if len(parts["year"]) == 2 and parts["mark"] != "/":
            raise UnclearDate(f"has {match[0]!r}, in which the year could be first or last")
        if day != month and max(day, month) <= 12 and day_first is None:
            raise UnclearDate(f"has {match[0]!r}, in which the day or the month could be first")
        if month > 12 or (day <= 12 and not day_first):
            day, month = month, day
    else:
        name = parts["month"].lower()
        day, month = int(parts["day"]), int(name) if name.isdigit() else _MONTHS.index(name) + 1
    year = int(parts["year"])
    if year < 100:
        year += 2000 if year < 69 else 1900
    hour, minute, second = (int(parts[name] or 0) for name in ("hour", "minute", "sec"))
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"].lower() == "pm" else 0)
    zone = (parts["zone"].lower().strip(" utcgmz") or "Z") if parts["zone"] else ""
    if zone[:1] == "-" and parts.get("colon", ":") != ":":  # In a file's name, "-0001" is a counter.
        zone = ""
    try:
        time = datetime.fromisoformat(
            f"{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{zone}"
        )
    except ValueError:
        return None
    return time.replace(microsecond=microsecond)


def from_serial(cell: str) -> str:
    """A spreadsheet's count of days since 1899, or its fraction of a day, as text. Other cells stay."""
    if not re.fullmatch(r"[3-5]\d{4}([.,]\d+)?|0[.,]\d+", cell):
        return cell
    days = float(cell.replace(",", "."))
    time = datetime(1899, 12, 30) + timedelta(seconds=round(days * 86400))
    if days < 1:
        return f"{time:%H:%M:%S}"
    return f"{time:%Y-%m-%d %H:%M:%S}" if days % 1 else f"{time:%Y-%m-%d}"


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """The order in a column of dates, if some of them show it and none contradicts."""
    pairs = (re.match(r"(\d\d?)[-./ ](\d\d?)[-./ ]\d\d", text) for text in texts)
    shown = {int(pair[1]) > 12 for pair in pairs if pair and (int(pair[1]) > 12) != (int(pair[2]) > 12)}
    return shown.pop() if len(shown) == 1 else None


def undated(name: str) -> str:
    """A name without the date and time in it. One that touches a letter counts if no other does."""
    if not re.search(_HINT, name, re.IGNORECASE):
        return name.strip("-_ .")
    for before, after in ((_BEFORE, _AFTER), (r"(?<!\d)(?<![sp]n)(?<![sp]n[-_ #:])", r"(?!\d)")):
        bare = name
        for pattern in _PATTERNS:
            bare = re.sub(rf"[-_ .]*{before}{pattern}{after}", "", bare, flags=re.IGNORECASE)
        if bare != name:
            break
    return bare.strip("-_ .")


@functools.lru_cache(maxsize=8)  # The channels of a file ask in turn.
def recorded(
    stated: tuple[str, ...], path: Path, time_format: str | None
) -> tuple[datetime | None, str | None]:
    """When a file was recorded, by what it states, its name or its folder; or else why that is unclear."""
    # A folder counts only if it is a date and nothing else: "backup_2023-05-01" is not when they were taken.
    near = path.parts[-4:-1]
    folders = [name for name in (*near[::-1], "/".join(near)) if re.fullmatch(r"[-\d._ /T:]{8,}", name)]
    cause = None
    for where, texts in (("header", stated), ("name", [path.name]), ("folder", folders)):
        for text in texts:
            try:
                if time := parse(text, time_format=time_format):
                    return time, None
            except UnclearDate as unclear:
                cause = cause or f"Its {where} {unclear}: {_ADVICE}"
        if cause and where == "name":  # The folder would give one time to visits that their names tell apart.
            break
    if not cause and undated(path.name) != path.name.strip("-_ ."):
        cause = f"The digits in its name do not stand apart as a date does: {_ADVICE}"
    return None, cause
