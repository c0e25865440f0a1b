"""Which channels are the axes of one sensor, by their names."""

import functools
import re

from mbt.io import headers

_XYZ = re.compile(r"(?:(?:^|[\W_])a?|acc(?:el(?:eration)?)?)([xyz])(?:[\W_]*axis)?$", re.IGNORECASE)
_WORDS = "horizontal|horiz|hor|vertical|vert|ver|axial|ax|radial|rad|tangential|tan"
_SPELLED = "horizontal|vertical|axial|radial|tangential"
_SURE = re.compile(rf"(^|[\W_]+)(h|{_SPELLED})[)\]]?$", re.IGNORECASE)
# Where a direction may stand in a name: "DE (H)", "IH", "H1", "x_motor". `rest` and `more` name the sensor.
_FORMS = tuple(
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"(?P<rest>.*?)[\W_]*(?P<way>{_WORDS}|[a-z])[)\]]?(?P<more>[\W_]*\d*)",
        rf"(?P<rest>)(?P<way>{_WORDS}|[a-z])([\W_]*axis)?[\W_]+(?P<more>.+)",
    )
)
_INPUT = re.compile(r"^(ch|chan|channel|ai|input)[\W_]*\d+[\W_]+(?=\w)", re.IGNORECASE)
_DIRECTION = re.compile(rf"{_WORDS}|[hvaxyzrt]", re.IGNORECASE)
_LETTER = re.compile(rf"{_XYZ.pattern}|(?:^|[\W_])([hvart]|{_SPELLED})$", re.IGNORECASE)


@functools.lru_cache(maxsize=1024)
def sensor(channel: str | None, beside: tuple[str, ...] = ()) -> str | None:
    """A channel's name without its axis and unit, so that "DE x" and "DE y" agree. None if it is no axis.

    beside: the names of the file's signals. A letter such as "A" or "V" is a direction only beside another
    direction, and beside no letter that is none: "H, V, A" are axes, and "A, B, C" are not.
    """
    if not channel:
        return None
    # A logger numbers its inputs, as in "Ch1 X", "Ch2 Y". The numbers name sensors only where a name repeats.
    bare = tuple(_INPUT.sub("", one) for one in beside)
    are_distinct = len(bare) > 1 and len(set(bare)) == len(bare)
    if are_distinct and bare != beside and channel in beside:
        return sensor(bare[beside.index(channel)], bare)
    name = headers.split_unit(channel)[0]
    for spelling in (channel, name):
        if _XYZ.search(spelling):
            return _XYZ.sub("", spelling)
    for form in _FORMS:
        stem, way = _split(form, channel)
        if not _DIRECTION.fullmatch(way):
            continue
        ways = {way} | {other for own, other in (_split(form, one) for one in beside) if own == stem}
        if len(ways) > 1:
            # Without a radial beside it, "T" is more often a temperature.
            if all(map(_DIRECTION.fullmatch, ways)) and ("t" not in ways or "r" in ways):
                return stem
            if _SURE.search(name):  # The "H" of "A" to "H"
                return None
    return _SURE.sub("", name) if _SURE.search(name) else None


def letter(name: str) -> str | None:
    """The axis in which a channel's or a file's name ends, such as "x" or "h"."""
    match = _LETTER.search(name)
    return (match[1] or match[2])[0].lower() if match else None


@functools.lru_cache(maxsize=4096)
def _split(form: re.Pattern[str], channel: str) -> tuple[str | None, str]:
    """The sensor's name and the would-be direction."""
    # In "DE (V)" and "DE_A" the letter reads as volts or amperes, but it may be a direction too.
    name, unit = headers.split_unit(channel)
    match = form.fullmatch(channel.strip() if unit in ("V", "A") else name)
    if match is None:
        return None, ""
    return (match["rest"] + match["more"]).strip(" _-."), match["way"].lower()
