import json
import pickle

import pytest

import mbt
from mbt.core.bearing import CATALOGUE, as_bearing


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("6205", (3.5848, 5.4152, 2.3568, 0.3983)),
        ("6203", (3.0530, 4.9469, 1.9937, 0.3817)),
        ("ZA-2115", (7.0921, 8.9079, 4.1975, 0.4433)),
    ],
)
def test_catalogue_geometry_gives_the_published_orders(name, published):
    bearing = as_bearing(name)
    assert (bearing.bpfo, bearing.bpfi, bearing.bsf, bearing.ftf) == pytest.approx(published, abs=4e-4)


@pytest.mark.parametrize("name", ["6205", 6205, "skf 6205-2RS JEM", "6205-2Z/C3"])
def test_maker_and_seal_codes_name_the_same_bearing(name):
    assert as_bearing(name).name == "6205"


@pytest.mark.parametrize("name", ["6299", "62050", "62/23", "XY6206", "", None, 6205.5])
def test_unknown_bearing_lists_the_catalogue(name):
    with pytest.raises(mbt.InputError, match="6203"):
        as_bearing(name)


def test_a_vendors_doubled_ball_frequency_is_not_doubled_again():
    orders = {"bpfo": 3.5848, "bpfi": 5.4152, "ftf": 0.3983}
    assert mbt.Bearing(bsf=2.3568, **orders).strike_orders["ball"] == pytest.approx(4.7136)
    assert mbt.Bearing(bsf=4.7136, **orders).strike_orders["ball"] == pytest.approx(4.7136)


@pytest.mark.parametrize(
    ("orders", "cause"),
    [
        ((107.4, 162.2, 70.6, 11.9), "not hertz"),
        ((17.9, 27.1, 11.8, 1.99), "not hertz"),
        ((17.9, 27.1, 23.6, 1.99), "not hertz"),
        ((17.9, 27.1, 11.8, 3.01), "not hertz"),
        ((5.4, 3.6, 2.4, 0.4), "swapped"),
        ((3.6, 5.4, float("nan"), 0.4), "bsf"),
    ],
)
def test_impossible_orders_are_refused(orders, cause):
    with pytest.raises(mbt.InputError, match=cause):
        mbt.Bearing(**dict(zip(("bpfo", "bpfi", "bsf", "ftf"), orders, strict=True)))


@pytest.mark.parametrize("geometry", [(9.5, 8, 39), (9, 39, 8), (9, 8, 39, 120)])
def test_impossible_geometry_is_refused(geometry):
    with pytest.raises(mbt.InputError):
        mbt.Bearing.from_geometry(*geometry)


def test_a_planets_cage_may_outrun_its_carrier():
    assert mbt.Bearing(bpfo=10.24, bpfi=13.04, bsf=4.73, ftf=1.12).strike_orders["ball"] == 9.46


def test_a_turning_outer_ring_changes_the_cage_and_the_sidebands():
    bearing = as_bearing("6203, rotating_ring=outer")
    assert bearing.strike_orders == CATALOGUE["6203"].strike_orders
    # Timken lists 0.618 for the cage of its 203K when the outer ring turns.
    assert bearing.sideband_orders == pytest.approx({"inner": 0, "outer": 1, "ball": 0.618}, abs=1e-3)
    assert as_bearing("6309,rotating_ring=outer").order_ranges["ftf"] == pytest.approx((0.62, 0.62), abs=0.02)


def test_text_spells_out_orders_or_geometry():
    assert as_bearing("balls=9, ball_diameter=0.3126, pitch_diameter=1.537") == CATALOGUE["6205"]
    assert (
        str(as_bearing("fan,BPFO=3,bpfi=5,bsf=1.9,ftf=0.375")) == "fan (BPFO 3, BPFI 5, BSF 1.9, FTF 0.375)"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bpfo=3,bpfi=5", "lacks bsf, ftf"),
        ("bpfo=3,5,bpfi=5,bsf=2,ftf=0.4", "must give"),
        ("6205,ring=outer", "must give"),
        ("6205,rotating_ring=both", "'inner' or 'outer'"),
        ("rotating_ring=outer", "no name"),
    ],
)
def test_wrong_text_names_its_cause(text, cause):
    with pytest.raises(mbt.InputError, match=cause):
        as_bearing(text)


@pytest.mark.parametrize("text", ["6205", "ISO 6205", "NU 316 ECP,rotating_ring=outer"])
def test_a_bearing_survives_json_and_pickle(text):
    bearing = as_bearing(text)
    stored = mbt.Bearing.from_dict(json.loads(json.dumps(bearing.to_dict())))
    for copy in (stored, pickle.loads(pickle.dumps(bearing))):
        assert (copy, hash(copy), str(copy)) == (bearing, hash(bearing), str(bearing))


def test_an_estimate_says_so_and_shows_no_exact_figure():
    bearing = as_bearing("NSK 6205 DDU")
    assert bearing.estimated and bearing == mbt.Bearing.estimate("6205") != CATALOGUE["6205"]
    assert "estimated: BPFO 3.5" in repr(bearing)
    assert all(bearing.to_dict()[order][0] < bearing.to_dict()[order][1] for order in ("bpfo", "ftf"))
