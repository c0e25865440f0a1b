"""Finding a bearing's number in what people type: among makers, brackets, seals and sleeves."""

import re
import unicodedata
from typing import NamedTuple

_LONGEST = 96  # characters
_DASHES = re.compile("[\u2010-\u2015\u2212]")
_PUNCTUATION = re.compile(r"[\s()\[\]{},;:*#'\"\u00ae\u2122]+")

# Any maker may stand in front as a word. These are also known when joined to the number, or behind it.
_MAKERS = (
    "ISO|SKF|FAG|INA|SCHAEFFLER|NSK|NTN|SNR|KOYO|JTEKT|NACHI|TIMKEN|FAFNIR|NKE|ZKL|ZVL|URB|RHP|MRC|ZWZ|"
    "ASAHI|BARDEN|CRAFT|C&U|CX|EZO|FYH|GMN|KG|SNFA"
)
_GRADES = "4T|E2"  # NTN's case-hardened steel, and SKF's energy-efficient bearings
_MAKER = re.compile(rf"^(?:(?:{_MAKERS}|{_GRADES})[ .-]*)+|\b(?:{_MAKERS})\b")
# Letters in front of a number may name another type, and then dropping them would give the wrong bearing:
# NA 6910 has needles, and 6910 has balls. So one or two letters are never taken for a maker, nor are these.
_TYPE_LETTERS = re.compile(
    r"[A-Z]{1,2}|R?N[AKNCJUPF][A-Z]{0,2}|RSL|LSL|ZSL|AXK|AXW|HFL|HMK|TLA|TAF|SCE|BSA|BSD|BTM|BTW|QJF|[AO]HX?"
)
# Adapter and withdrawal sleeves, angle rings, nuts, washers and housings, which are ordered with a bearing.
_ACCESSORY = re.compile(r"(?:O?H[AES]?|AO?HX?)[ -]*[23]|(?:HJ|KM|MB|SN[A-Z]?|SE|SAF)[ -]*\d")
_NAME = re.compile(
    r"(?:[2-4] ?X )?"  # a set, as in 2 x 7310
    r"(?P<words>(?:(?:[^\W\d_]|[&.])+[ -]+)*)"
    r"(?P<letters>[A-Z]*)(?P<digits>\d+)(?P<suffix>(?:[A-Z ./_-][A-Z0-9 ./_-]*)?)"
)


class Name(NamedTuple):
    # The letters in front of the digits, as they may be read, the likeliest first: "NU" or none for "ZEN NU".
    prefixes: tuple[str, ...]
    digits: str
    suffix: str


def plain(text: str) -> str:
    """In capitals, with ordinary digits and hyphens, and a space for each run of other punctuation."""
    text = unicodedata.normalize("NFKC", _PUNCTUATION.sub(" ", text)).upper()
    return _PUNCTUATION.sub(" ", _DASHES.sub("-", text)).strip()


def is_accessory(text: str) -> bool:
    """Whether `text` names a part that goes with a bearing, as "H 320" does in "22220 EK + H 320"."""
    return bool(_ACCESSORY.match(plain(text)))


def parse(text: str) -> Name | None:
    """The parts of a name that holds one number, without its maker and accessories."""
    if len(text) > _LONGEST:
        return None
    parts = _NAME.fullmatch(_MAKER.sub(" ", plain(text)).strip())
    if not parts:
        return None
    words, letters = re.findall(r"[^ -]+", parts["words"]), parts["letters"]
    # The last word may be the type, as in "NU 316", or its material, as in "W 6000", or else it is a maker.
    if not words:
        prefixes: tuple[str, ...] = (letters,)
    elif not letters and _TYPE_LETTERS.fullmatch(words[-1]):
        prefixes = (words[-1],)
    else:
        prefixes = (words[-1] + letters, letters)
    return Name(prefixes, parts["digits"], parts["suffix"])
