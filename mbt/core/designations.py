"""What a bearing's number says: its type, its bore d and its outside diameter D, and so what is inside."""

import re
from typing import NamedTuple

from mbt.core import bearing_names, insides
from mbt.core.errors import InputError
from mbt.core.insides import Design, Proportions, Range

# ISO 15: the outside diameter in mm of each diameter series, by bore (0: none).
_BORES = (10, 12, 15, 17, *range(20, 115, 5), *range(120, 210, 10), *range(220, 500, 20))
_OUTSIDE = {
    series: dict(zip(_BORES, map(int, diameters.split()), strict=False))
    for series, diameters in {
        "8": "19 21 24 26 32 37 42 47 52 58 65 72 78 85 90 95 100 110 115 120 125 130 140 150 165 175 190 "
        "200 215 225 240 250 270 300 320 350 380 400 420 440 480 500 520 540 580 600",
        "9": "22 24 28 30 37 42 47 55 62 68 72 80 85 90 100 105 110 120 125 130 140 145 150 165 180 190 210 "
        "220 230 250 260 280 300 320 360 380 420 440 460 480 520 540 560 600 620 650",
        "0": "26 28 32 35 42 47 55 62 68 75 80 90 95 100 110 115 125 130 140 145 150 160 170 180 200 210 225 "
        "240 260 280 290 310 340 360 400 420 460 480 520 540 560 600 620 650 680 700",
        "1": "0 0 0 0 0 0 0 0 75 80 85 95 100 110 120 125 130 140 150 160 165 175 180 200 210 225 250 "
        "270 280 300 320 340 370 400 440 460 500 540 580 600 620 650 700 720 760 790",
        "2": "30 32 35 40 47 52 62 72 80 85 90 100 110 120 125 130 140 150 160 170 180 190 200 215 230 250 "
        "270 290 310 320 340 360 400 440 480 500 540 580 620 650 680 720 760 790 830 870",
        "3": "35 37 42 47 52 62 72 80 90 100 110 120 130 140 150 160 170 180 190 200 215 225 240 260 280 300 "
        "320 340 360 380 400 420 460 500 540 580 620 670 710 750 780 820 850 900 950 980",
        "4": "0 0 0 62 72 80 90 100 110 120 130 140 150 160 180 190 200 210 225 240 250 260 280 310",
    }.items()
}
# These bores have no code, and are written out, as in 608 and 62/22.
_WRITTEN_BORES = (3, 4, 5, 6, 7, 8, 9, 22, 28, 32)
_WRITTEN_OUTSIDE = {
    series: dict(zip(_WRITTEN_BORES, diameters, strict=True))
    for series, diameters in {
        "8": (7, 9, 11, 13, 14, 16, 17, 34, 40, 44),
        "9": (8, 11, 13, 15, 17, 19, 20, 39, 45, 52),
        "0": (9, 12, 14, 17, 19, 22, 24, 44, 52, 58),
        "2": (10, 13, 16, 19, 22, 24, 26, 50, 58, 65),
        "3": (13, 16, 19, 22, 26, 28, 30, 56, 68, 75),
    }.items()
}


class _Series(NamedTuple):
    pattern: str  # of the number less its bore code, which ends in the diameter series
    largest: int  # bore in mm
    kind: str
    choices: tuple[Proportions, ...]
    angle: Range


_DEEP_GROOVE, _ANGULAR = "deep groove ball", "angular contact ball"
_RADIAL, _ANY_ANGLE = (0.0, 0.0), (15.0, 40.0)
_ANY_ANGULAR = insides.SPINDLE, insides.HEAVY_ANGULAR
_SERIES = [
    _Series("6[0234]", 480, _DEEP_GROOVE, (insides.DEEP_GROOVE,), _RADIAL),
    _Series("62[23]|630", 75, _DEEP_GROOVE, (insides.DEEP_GROOVE,), _RADIAL),
    _Series("61?[89]", 480, _DEEP_GROOVE, (insides.LIGHT_DEEP_GROOVE,), _RADIAL),
    _Series("160", 380, _DEEP_GROOVE, (insides.NARROW_DEEP_GROOVE,), _RADIAL),
    _Series("((HC|XC)?B)?(7[0234]|71?9)", 320, _ANGULAR, _ANY_ANGULAR, _ANY_ANGLE),
    _Series("B?71?8", 320, _ANGULAR, (insides.THIN_ANGULAR,), _ANY_ANGLE),
    _Series("(HS|HC|XC)S?(70|719)", 320, _ANGULAR, (insides.HIGH_SPEED_ANGULAR,), _ANY_ANGLE),
    _Series("QJ[23]", 240, "four-point contact ball", (insides.HEAVY_ANGULAR,), (35.0, 35.0)),
    _Series("[35][23]", 110, "double row angular contact ball", (insides.DOUBLE_ROW,), (25.0, 35.0)),
    _Series("[12][23]", 150, "self-aligning ball", (insides.SELF_ALIGNING,), (7.0, 17.0)),
    _Series("N(U|J|UP|F)?2?[23]", 480, "cylindrical roller",
            (insides.REINFORCED_CYLINDRICAL, insides.CYLINDRICAL), _RADIAL),
    _Series("N(U|J|UP|F)?(10|4)", 480, "cylindrical roller", (insides.CYLINDRICAL,), _RADIAL),
    _Series("22[23]", 400, "spherical roller", (insides.SPHERICAL,), (8.0, 15.0)),
    _Series("213|23[0129]|24[01]", 480, "spherical roller", (insides.LIGHT_SPHERICAL,), (6.0, 16.0)),
    _Series("30[23]|32[0239]|33[012]", 360, "tapered roller", (insides.TAPERED,), (10.0, 20.0)),
    _Series("313", 150, "tapered roller", (insides.TAPERED,), (25.0, 30.0)),
]  # fmt: skip
_SUFFIX_ANGLES = {"B": (40.0, 40.0), "AC": (25.0, 25.0), "A": (25.0, 30.0), "C": (15.0, 15.0)}
_SUFFIX_ANGLES["E"] = _SUFFIX_ANGLES["AC"]  # as FAG and GMN write it
_STEEPEST_SPINDLE = 25.0  # degrees
_HIGH_SPEED_SUFFIX = re.compile("A?C[BE]")  # SKF's designs B and E, after the letters of the angle
# Makers' prefixes for material and finish: stainless, hybrid and high capacity.
_FINISH = re.compile("^(W|SS?|HC|HR)")

# An insert, alone or in its housing (P: pillow block, F: flange, T: take-up, and so on), has the insides of a
# deep groove bearing. The smallest bores of a family share the insides of one size, which is given here.
_HOUSING = "(?:[PFTC][A-Z]{0,2}|HA|IP|LP|LF)?"
_INSERTS = {f"(?:UC|UK|UEL){_HOUSING}": 20, f"YAR|YET|YEL|YAT|S[AB]{_HOUSING}": 17}
_LARGEST_INSERT = 140  # mm
_UNIT_BY_BORE = re.compile("SY[JK]?|FY[CJK]?|FYT[BJ]|TUJ?")  # SKF's, as in SY 40 TF, which holds a YAR 208


class Designation(NamedTuple):
    kind: str
    bore: int  # mm
    outside: int  # mm
    designs: tuple[Design, ...]  # by count of elements


def read(text: str) -> Designation | None:
    """What `text` names, or None if it is of no series and size known here."""
    first, *added = text.split("+")
    name = bearing_names.parse(first)
    if name is None:
        return None
    others = [each for each in added if not bearing_names.is_accessory(each)]
    if any(map(_starts_with_bearing, [*others, *_tails(name.suffix)])):
        raise InputError(f"{text!r} names more than one bearing: give each by itself.")
    if others:
        return None
    whole = _look_up(name)
    # In 62052RS the 2 belongs to the seals.
    sealed = name.digits.endswith("2") and name.suffix.startswith(("RS", "RZ", "Z"))
    shorter = _look_up(name._replace(digits=name.digits[:-1])) if sealed else None
    if whole and shorter:
        raise InputError(
            f"{text!r} may be a {name.digits} or a {name.digits[:-1]}: put a space after the number."
        )
    return whole or shorter


def _tails(suffix: str) -> list[str]:
    """What follows each space, slash or dash, up to any accessory."""
    tails = []
    for gap in re.finditer("[ /-]", suffix):
        if bearing_names.is_accessory(suffix[gap.end() :]):
            break
        tails.append(suffix[gap.end() :])
    return tails


def _starts_with_bearing(text: str) -> bool:
    name = bearing_names.parse(text)
    return name is not None and _look_up(name) is not None


def _look_up(name: bearing_names.Name) -> Designation | None:
    for prefix in name.prefixes:
        for letters in (prefix, _FINISH.sub("", prefix)):
            if designs := _insert(letters, name.digits) or _standard(letters, name.digits, name.suffix):
                return designs
    return None


def _coded_bore(code: str) -> int:
    """In mm, from a number's last two digits."""
    return _BORES[int(code)] if int(code) < 4 else 5 * int(code)


def _insert(letters: str, digits: str) -> Designation | None:
    if _UNIT_BY_BORE.fullmatch(letters):
        letters, series, bore = "YAR", "2", int(digits)
    elif len(digits) == 3 and digits[0] in "23":
        series, bore = digits[0], _coded_bore(digits[1:])
    else:
        return None
    smallest = next((least for pattern, least in _INSERTS.items() if re.fullmatch(pattern, letters)), None)
    if smallest is None or bore not in _BORES or bore > _LARGEST_INSERT:
        return None
    like = max(bore, smallest)
    outside = _OUTSIDE[series][like]
    designs = insides.designs(like, outside, _deep_groove_choices(series, like), _RADIAL)
    return Designation(_DEEP_GROOVE, bore, outside, designs)


def _standard(letters: str, digits: str, suffix: str) -> Designation | None:
    written = re.fullmatch(r"(6(?:[02389]|1[89]))/(\d\d?)(?!\d).*", digits + suffix)
    written = written or re.fullmatch(r"(6[02389])(\d)", digits)
    if written:
        series, bore, diameters = written[1], int(written[2]), _WRITTEN_OUTSIDE
    elif len(digits) > 2:
        series, bore, diameters = digits[:-2], _coded_bore(digits[-2:]), _OUTSIDE
    else:
        return None
    row = next((row for row in _SERIES if re.fullmatch(row.pattern, letters + series)), None)
    if row is None or bore > row.largest or not (outside := diameters[series[-1]].get(bore)):
        return None
    choices, angle, suffix = row.choices, row.angle, suffix.lstrip(" ./_-")
    if bore < _BORES[0]:
        choices = (insides.MINIATURE,)
    elif choices == (insides.DEEP_GROOVE,):
        choices = _deep_groove_choices(series[-1], bore)
    elif insides.REINFORCED_CYLINDRICAL in choices and suffix.startswith("E"):
        choices = (insides.REINFORCED_CYLINDRICAL,)
    elif row.kind == _ANGULAR:
        choices, angle = _angular_choices(choices, suffix)
    return Designation(row.kind, bore, outside, insides.designs(bore, outside, choices, angle))


def _angular_choices(usual: tuple[Proportions, ...], suffix: str) -> tuple[tuple[Proportions, ...], Range]:
    """What a suffix says of an angular contact bearing's balls, and its angle."""
    stated = re.match(r"B|AC|A|E|C(?![1-5N])", suffix)
    angle = _SUFFIX_ANGLES[stated[0]] if stated else _ANY_ANGLE
    if _HIGH_SPEED_SUFFIX.match(suffix):
        return (insides.HIGH_SPEED_ANGULAR,), angle
    if usual == _ANY_ANGULAR and angle[1] <= _STEEPEST_SPINDLE:
        return (insides.SPINDLE,), angle
    if usual == _ANY_ANGULAR and angle == _SUFFIX_ANGLES["B"]:
        return (insides.HEAVY_ANGULAR,), angle
    return usual, angle


def _deep_groove_choices(diameter_series: str, bore: int) -> tuple[Proportions, ...]:
    if diameter_series == "2" and 17 <= bore <= 35:
        return (insides.MOTOR_62,)
    if diameter_series == "3" and 45 <= bore <= 100:
        return (insides.MOTOR_63,)
    if bore > 110 or (bore < 20 and diameter_series in "02"):
        return insides.DEEP_GROOVE, insides.LIGHT_DEEP_GROOVE
    return (insides.DEEP_GROOVE,)
