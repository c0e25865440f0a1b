import itertools
import math
import random

import pytest

import mbt
from mbt.core import bearing_names, designations


def orders(*geometry):
    bearing = mbt.Bearing.from_geometry(*geometry)
    return bearing.bpfo, bearing.bpfi, bearing.bsf


# BPFO, BPFI and BSF. Timken's are from its housed unit catalogue, table A-9, where 6205 is 205K.
TIMKEN = """
6004 3.578 5.422 2.339, 6006 4.588 6.412 2.933, 6202 3.125 4.875 2.175, 6203 3.053 4.947 1.994,
6204 3.052 4.948 1.992, 6205 3.574 5.426 2.328, 6206 3.568 5.432 2.311, 6207 3.565 5.435 2.303,
6208 3.547 5.453 2.256, 6209 3.621 5.379 2.461, 6210 4.093 5.907 2.665, 6211 4.078 5.922 2.620,
6212 4.066 5.934 2.584, 6213 4.099 5.901 2.685, 6214 4.104 5.896 2.702, 6303 2.545 4.455 1.696,
6304 2.574 4.426 1.757, 6306 2.574 4.426 1.757, 6307 3.006 4.994 1.888, 6308 3.023 4.977 1.925,
6309 3.037 4.963 1.955, 6310 3.047 4.953 1.981, 6311 3.057 4.943 2.002, 6312 3.064 4.936 2.020,
6314 3.076 4.924 2.050, 6315 3.081 4.919 2.062, 6316 3.086 4.914 2.073, 6318 3.093 4.907 2.091
"""
# The rest are the bearings of public data sets, as the package bearing-datasets 0.3.0 quotes their papers.
PUBLISHED = [(name, tuple(map(float, rest))) for name, *rest in map(str.split, TIMKEN.split(","))] + [
    ("SKF 6205-2RS JEM", orders(9, 7.94, 39.04)),
    ("SKF 6203-2RS JEM", orders(8, 0.2656, 1.122)),
    ("NSK 6205 DDU", orders(9, 7.90, 38.5)),
    ("NSK 6203ZZ", orders(8, 6.77, 28.5)),
    ("NTN 6201", (2.62, 4.38, 1.863)),
    ("6204", orders(8, 7.94, 34.57)),
    ("6204", orders(8, 7.6, 33.5)),
    ("6205", orders(9, 7.8, 38.5)),
    ("6206", orders(9, 9.0, 46)),
    ("6207", orders(9, 11, 53.5)),
    ("6208", orders(9, 12, 60)),
    ("SKF 6206", orders(9, 9.525, 46)),
    ("61806-2RS", orders(19, 3.18, 35.5)),
    ("FAG QJ212TVP", orders(15, 15.87, 85.15, 35)),
    ("SKF 1205 ETN9", orders(12, 7.12, 38.09, 10.2)),
    ("NTN N204", orders(11, 7.5, 34)),
    ("NU205", (5.2325, 7.7675, 2.4666)),
    ("FAG NU2205-E-XL-TVP2", orders(13, 7.5, 39)),
    ("NU206-E-XL-TVP2", (5.24, 7.76, 2.49)),
    ("FAG 22205E1KC3", (6.1852, 8.8148, 2.7015)),
    ("NTN 30204", orders(15, 6.2, 35.8, 12.6)),
    ("32305", (5.111, 7.889, 2.203)),
]


@pytest.mark.parametrize(("name", "published"), PUBLISHED)
def test_one_count_of_elements_holds_all_the_published_orders(name, published):
    ranges, (outer, inner, spin) = mbt.Bearing.estimate(name).strike_ranges, published
    assert any(
        all(low <= order <= high for order, (low, high) in zip((outer, inner, 2 * spin), design, strict=True))
        for design in zip(ranges["outer"], ranges["inner"], ranges["ball"], strict=True)
    )


@pytest.mark.parametrize(
    ("text", "kind", "bore", "outside"),
    [
        ("6312 C3", "deep groove", 60, 130),
        ("62062rs", "deep groove", 30, 62),
        ("62206-2RS1", "deep groove", 30, 62),
        ("SKF 6319 M/C3VL0241", "deep groove", 95, 200),
        ("W 6000-2Z", "deep groove", 10, 26),
        ("6910", "deep groove", 50, 72),
        ("16024", "deep groove", 120, 180),
        ("UC 208", "deep groove", 40, 80),
        ("7310 BECBP", "angular", 50, 110),
        ("3208 A-2RS1", "double row", 40, 80),
        ("2208 EKTN9", "self-aligning", 40, 80),
        ("NU 316 ECP", "cylindrical", 80, 170),
        ("nj2220", "cylindrical", 100, 180),
        ("22220 E", "spherical", 100, 180),
        ("23148 CCK/W33", "spherical", 240, 400),
        ("NSK HR30208J", "tapered", 40, 80),
        ("4T-32008X", "tapered", 40, 68),
        ("22220 EK + H 320", "spherical", 100, 180),
        ("22220 EK/C3 H3120", "spherical", 100, 180),
        ("22320 EK + H 2320 + SNL 620", "spherical", 100, 215),
        ("NJ 316 ECP+HJ 316 EC", "cylindrical", 80, 170),
        ("SKFNU316", "cylindrical", 80, 170),
        ("UCP208", "deep groove", 40, 80),
        ("UCFL 205-16", "deep groove", 25, 52),
        ("UKF310 + H2310", "deep groove", 50, 110),
        ("SUCP202", "deep groove", 15, 47),
        ("SBPP201", "deep groove", 12, 40),
        ("SKF SY 40 TF", "deep groove", 40, 80),
        ("608", "deep groove", 8, 22),
        ("6082RS", "deep groove", 8, 22),
        ("625ZZ", "deep groove", 5, 16),
        ("618/8", "deep groove", 8, 16),
        ("62/22-2RS1", "deep groove", 22, 50),
        ("B7012", "angular", 60, 95),
        ("FAG HCB71912-E-T-P4S-UL", "angular", 60, 85),
        ("71805 C", "angular", 25, 37),
        ("2 x 7310 BECBM", "angular", 50, 110),
        ("Rillenkugellager 6312", "deep groove", 60, 130),
    ],
)
def test_a_designation_gives_its_type_and_dimensions(text, kind, bore, outside):
    found = designations.read(text)
    assert found.kind.startswith(kind) and (found.bore, found.outside) == (bore, outside)


@pytest.mark.parametrize(
    "text", ["62202RS", "6252RS", "6309 6312", "6309/6312", "6309 NU 316", "6309 + 6312"]
)
def test_text_that_may_name_two_bearings_is_refused(text):
    with pytest.raises(mbt.InputError, match=r"more than one|may be"):
        designations.read(text)


@pytest.mark.parametrize(
    "text",
    [
        "NA 6910",
        "INA RNA6905",
        "HK 2212",
        "SKF C 2212",
        "NCF 2212",
        "NNU 4920",
        "H 2320",
        "6312 + a spare",
        "C3",
    ],
)
def test_a_number_of_another_type_is_not_taken_for_a_known_one(text):
    assert designations.read(text) is None


def test_the_way_a_name_is_typed_changes_nothing():
    rng = random.Random(0)
    numbers = ["6312", "608", "UCP 208", "NU 316 ECP", "7310 B", "B 7012 C", "22220 EK", "30208", "QJ 212"]
    makers = ["", "SKF ", "fag-", "Craft ", "C&U ", "Kugelfischer ", "Link Belt ", "ZEN ", "No. ", "#"]
    ends = ["", " (C3)", "/C3", "\u20132RS1", " [C4]", ", C3", "*", " (Barden)", " + H 320", "\u00a0P6 "]
    for _ in range(2000):
        number = rng.choice(numbers)
        spaced = "".join(rng.choice(["", " ", "-", "\u2013"]) if each == " " else each for each in number)
        text = rng.choice([str, str.lower])(rng.choice(makers) + spaced + rng.choice(ends))
        assert designations.read(text) == designations.read(number) is not None, text


def test_any_text_is_read_or_refused_in_our_own_words():
    rng = random.Random(0)
    pieces = [*"0123456789/+- .(\u0663\u00b2", "6", "62", "70", "UC", "NU", "SY", "H", "RS", "SKF", "X"]
    for _ in range(5000):
        try:
            assert mbt.Bearing.estimate("".join(rng.choices(pieces, k=rng.randrange(8)))).standard.designs
        except mbt.InputError:
            continue


def test_punctuation_does_not_hide_a_bearing_of_the_catalogue():
    assert not mbt.Bearing.from_name("SKF 6205\u20132RS (C3)").estimated


def test_a_sleeve_is_told_from_a_second_bearing():
    assert all(map(bearing_names.is_accessory, [" H 320", "ahx3120", "HJ 316 EC", "SNL 520-617"]))
    assert not any(map(bearing_names.is_accessory, ["6312", "NU 316", "HS7012", "SKF 6312", "SB 205"]))


def test_small_balls_have_their_own_ranges():
    usual, *fast = (designations.read(name).designs for name in ("7012 CD", "HS7012 C", "7012 CE"))
    assert fast[0] == fast[1] and fast[0][-1].elements > 1.3 * usual[-1].elements


def test_the_balls_of_every_spindle_bearing_leave_room_for_a_cage():
    for series, code in itertools.product(("718", "719", "70", "72", "73", "HS70"), range(65)):
        if found := designations.read(f"{series}{code:02} C"):
            pitch = (found.bore + found.outside) / 2
            for count, (_, largest), _ in found.designs:
                assert pitch * (math.sin(math.pi / count) - largest) > 0.4


def test_every_size_has_plausible_designs():
    series = "60 62 63 64 160 618 619 6 UC2 UC3 70 72 73 74 718 719 HS719"
    series += " 32 12 23 NU2 NU3 NU10 222 223 230 241 302 313 320"
    for name in map("".join, itertools.product(series.split(), (f"{code:02}" for code in range(100)))):
        if found := designations.read(name):
            bearing = mbt.Bearing.estimate(name)
            assert found.bore < found.outside and found.designs[0].elements >= 5, name
            for part, order in bearing.strike_orders.items():
                assert any(low <= order <= high for low, high in bearing.strike_ranges[part]), name
