"""What the names, units and numbers in headers mean."""

import functools
import re
import unicodedata

from mbt.core import units
from mbt.core.units import HERTZ, SECONDS

EMPTY = ("", "nan", "NaN", "NAN", "-nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-", "--")
SHEET_ERROR = r"#[A-Z/0]+[!?]"  # "#DIV/0!", "#NAME?"
_NUMBER = re.compile(r"[-+\u2212]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?|[iI]nf)")
_DATE = r"\d{1,4}[-./ ](?:\d\d?|[A-Za-z]{3})[-./ ]\d{2,4}"
_TIME = re.compile(
    rf"(?:(?:{_DATE}|\d+ days?)[T_ ]+)?\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)? ?(?:[AP]M|Z|UTC|[-+][\d:]+)?"
)
# Without brackets most units are ordinary words: "motor_in" is inboard, and "pump_hp" is high pressure.
_PLAIN_SUFFIXES = {"um", "µm", "mm", "mil", "mils", "amps", "kn", "nm", "kpa", "psi", "degc", "°c", "kw", "%"}
_WIDE_BRACKETS = str.maketrans("\uff08\uff09\uff3b\uff3d\u3010\u3011", "()[][]")  # of East Asian keyboards
# What a column or setting may be called, in lower case and without marks between the words
_KINDS = {
    "fs": r"fs|sr|srate|sfreq|fsamp(le)?|odr|sps|samplespersec(ond)?|abtast(rate|frequenz)|采样(率|频率)"
    r"|(samp(le|ling)?|scan|frame|(output)?data|acq(uisition)?|record(ing)?)(rate|freq(uency)?)",
    "step": r"dt|delta[tx]|[tx]delta|[tx]?inc(r|rement)?|interval"
    r"|(sampl(e|ing)|time|t|horizontal)(interval|period|step|increment|delta|spacing)",
    "rpm": r"(shaft|motor|rotor|running|rotation(al)?|rotating|machine|nominal|input)?(speed|rpm)|drehzahl"
    r"|(shaft|rotation(al)?|rotating)(rate|freq(uency)?)?",
    "unit": r"(y|yaxis|vertical|eng(ineering)?|physical)?units?(string|label|name)?|eu|uom|einheit|单位",
    "scale": r"scale|conversion|(scale|scaling|conversion|cal(ibration)?)factor|multiplier",
    "time": r"t|ts|xvalue|elapsed|epoch|date|zeit(stempel)?|temps|tiempo|tempo|tijd|czas|время|时间|時間|시간"
    r"|(elapsed|rel(ative)?|abs(olute)?|date|unix|epoch|sample|utc)?time(stamps?|s|vector|axis)?(utc)?",
    "index": r"i|n|no|nr|idx|(sample|row|packet|frame|seq(uence)?)?(index|number|num|no|id|count(er)?)?"
    r"|samples|table|unnamed0|indexlevel0",
    "frequency": r"f|freqs?|frequenc(y|ies|e)|frequenz|fréquence|orders?",
    "channel": r"(sensor|ch|chan|channel|kanal|axis|direction|signal|point|location|tag|field|measurement"
    r"|variable|parameter|metric|device|node|asset|machine)(name|id|no|number|label)?|name|legend|result",
}


def words(name: str) -> list[str]:
    """The lower-case words of a name such as "X105_sampleRate"."""
    name = unicodedata.normalize("NFKC", name)
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=\d)(?=RPM)", " ", name).lower())


@functools.lru_cache(maxsize=4096)
def kind(name: str) -> str | None:
    """Which of `_KINDS` a name stands for. Of a dotted name, the last part counts."""
    stem, unit = split_unit(name)
    if key := "".join(words(stem.rpartition(".")[2] or stem)):
        return next((what for what, pattern in _KINDS.items() if re.fullmatch(pattern, key)), None)
    if unit is None:
        return None
    if unit.lower() in SECONDS:
        return "time"
    return "rpm" if unit.lower() == "rpm" else "frequency"


def cell_type(cell: str) -> str:
    """One of "empty", "number", "time" and "text"."""
    if cell in EMPTY:
        return "empty"
    if len(cell) > 64:
        return "text"
    if _NUMBER.fullmatch(cell):
        return "number"
    return "time" if _TIME.fullmatch(cell) else "text"


def is_value(cell: str) -> bool:
    return cell_type(cell) in ("number", "time")


def is_unit(text: str) -> bool:
    return text.lower() in SECONDS or text.lower() in HERTZ or bool(units.parse(text))


def is_surely_unit(text: str) -> bool:
    """Whether a word is a unit even with no brackets to say so."""
    is_wordlike = units.is_foreign(text) or units.quantity(text) == units.DISPLACEMENT
    return text.lower() in _PLAIN_SUFFIXES if is_wordlike else is_unit(text)


def unit_text(text: str) -> str:
    return text.strip().strip("()[]").strip()


@functools.lru_cache(maxsize=4096)
def split_unit(name: str) -> tuple[str, str | None]:
    """ "Time (ms)", "time_ms" and "t / ms" give the name without its unit, and "ms"."""
    name = name.strip()[:200].translate(_WIDE_BRACKETS)
    for pattern in (r"(.*?)\s*[(\[]([^()\[\]]*)[)\]]", r"(.+?)(?:\s+in\s+|\s+/\s*|\s*,\s*)(\S+)"):
        match = re.fullmatch(pattern, name)
        if match and is_unit(unit := unit_text(match[2])):
            return match[1], unit
    if not is_unit(name):
        for mark in re.finditer(r"(?<=.)(?<!per)[_ /]", name):  # The longest first: "vel_mm_s" is no time.
            if is_surely_unit(unit := name[mark.end() :]):
                return name[: mark.start()], unit
    if len(name) > 1 and name.lower() in SECONDS | HERTZ:
        return "", name
    return name, None


def number(text: str, decimal: str | None) -> float:
    """A rate, speed or order typed in a header. `decimal` is the file's decimal mark, if that is known.

    Raises ValueError, with the cause, for what is no number or could be two.
    """
    text = re.sub(r"(?<=\d)[\s'\u2019_](?=\d{3})", "", text.strip())
    if grouped := re.fullmatch(r"[1-9]\d{0,2}(?P<mark>[.,])\d{3}(?P<decimals>(?!\1)[.,]\d+)?", text):
        if decimal is None and not grouped["decimals"]:
            raise ValueError(
                f"{text!r} could have a thousands mark or a decimal mark; write it without either"
            )
        if grouped["decimals"] or grouped["mark"] != decimal:
            text = text.replace(grouped["mark"], "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None


def split_quantity(text: str) -> tuple[str, str]:
    """ "25.6 kHz" gives "25.6" and "kHz"."""
    match = re.fullmatch(r"(.*?\d\.?)\s*((?!e[-+]?\d)[^\W\d].*)", text.strip()[:200], re.IGNORECASE)
    return (match[1], match[2]) if match else (text.strip(), "")
