import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import mbt
from mbt.io import gathering
from mbt.io.batch import items, lots, stacked

X = np.random.default_rng(0).standard_normal((2, 2000))
T = np.arange(2000) / 8000
COLUMNS = {"x (g)": X[0], "y (g)": X[1]}
STAMPS = np.datetime64("2024-01-01", "us") + (T * 1e6).round().astype("m8[us]")


def blocks(batch, **options):
    return [item.block for item in stacked(items(batch, **options))]


def with_attrs(frame, **attrs):
    frame.attrs = attrs
    return frame


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"time (s)": T, **COLUMNS, "site": "A"}),
        pd.DataFrame(COLUMNS, pd.DatetimeIndex(STAMPS)),
        pd.DataFrame(COLUMNS, pd.Index(T, name="t (s)")),
        with_attrs(pd.DataFrame(X.T), fs=8000, unit="g"),
        pl.DataFrame({"when": STAMPS, **COLUMNS}).with_columns(sensor=pl.lit("A").cast(pl.Categorical)),
        pl.DataFrame({"when": STAMPS.astype(str), **COLUMNS}),
        io.BytesIO(pd.DataFrame({"time (s)": T, **COLUMNS}).to_csv().encode()),
    ],
    ids=range(7),
)
def test_the_columns_of_a_table_or_an_open_file_are_channels(table):
    for batch in (table, [table]):
        (block,) = blocks(batch)
        np.testing.assert_array_equal(block.samples, X)
        assert (block.fs, block.unit) == (8000, "g")


def test_a_column_with_a_word_among_its_numbers_is_not_dropped_unseen():
    table = pd.DataFrame({"x": X[0].astype(str), "y": [*X[1, 1:], "overload"], "site": ["north"] * 2000})
    read, unread, _ = items(table.set_axis(["x", "y", "x"], axis=1), fs=8000)
    np.testing.assert_array_equal(read.block.samples[0], X[0])
    assert "no number, in column 'y'" in unread.reason and "overload" in unread.reason


def test_a_table_with_a_recording_in_each_row_is_an_array():
    np.testing.assert_array_equal(blocks(pd.DataFrame(X), fs=8000)[0].samples, X)


def test_options_reach_the_block():
    options = {"unit": "g", "pulses": 2, "iso_class": "Large, rigid", "bearing": ["6205", "6203", "6205"]}
    pulses = X[0] > 1
    for batch in (X, [mbt.Recording(row) for row in X]):
        (block,) = blocks(batch, fs=8000, rpm="900:1800", tacho=pulses, **options)
        assert (block.rpm, block.unit, block.pulses, block.iso_class) == ((900, 1800), "g", 2, "large-rigid")
        assert [bearing.name for bearing in block.bearing] == ["6205", "6203"]
        np.testing.assert_array_equal(block.tacho, X[0] > 1)


def test_each_row_may_have_its_own_speeds():
    speeds = 1500 + X
    np.testing.assert_array_equal([block.rpm for block in blocks(X, fs=8000, rpm=speeds)], speeds)


def test_an_option_overrules_a_recording_with_a_note_but_a_default_does_not():
    recording = mbt.Recording(X[0], 8000, rpm=1490, unit="m/s^2", tacho=X[1], pulses=4)
    (item,) = items(recording, rpm=1800, unit="m/s²", pulses=1)
    assert (item.block.rpm, item.block.pulses) == (1800, 4)
    assert item.origins[0].notes == ("The recording states 1490 rpm, but the given 1800 rpm is used.",)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rpm": (1800, 900)}, r"\(low, high\)"),
        ({"rpm": [900, 1800]}, "a tuple"),
        ({"rpm": np.ones(99)}, "one value per sample"),
        ({"rpm": X[0]}, "finite speed"),
        ({"rpm": "900:fast"}, "900:1800"),
        ({"tacho": "KP"}, "there is no file"),
        ({"tacho": X[0, :99]}, "one value per sample"),
        ({"pulses": 0.5}, "whole number"),
        ({"bearing": []}, "empty list"),
        ({"iso_class": "small"}, "medium-rigid"),
        ({"encoding": "hex"}, "text encoding"),
        ({"unit": 9.81}, "must be text"),
    ],
)
def test_wrong_options(options, cause):
    with pytest.raises(mbt.InputError, match=cause):
        mbt.diagnose(X, fs=8000, **options)


def test_a_file_open_as_text_is_refused():
    with pytest.raises(mbt.InputError, match="'rb'"):
        mbt.diagnose(io.StringIO("1\n2\n"))


def gathered(batch, **names):
    names = gathering.names(**names)
    return list(gathering.Gathering(lots([batch], names, None, fs=8000), names))


def test_an_array_whose_rows_only_get_names_is_not_copied():
    (item,) = gathered(X, asset="pump", point="DE", time=["2024-01-01", "2024-01-02"])
    assert item.block.samples is X and [origin.time.day for origin in item.origins] == [1, 2]


def test_rows_that_share_their_names_are_axes_and_the_others_are_not():
    rows = np.random.default_rng(1).standard_normal((4, 2000))
    axes, others = gathered(rows, asset="pump", point="DE", time=[f"2024-01-0{day}" for day in (1, 2, 1, 3)])
    np.testing.assert_array_equal([item.block.samples[0] for item in axes.items], rows[[0, 2]])
    np.testing.assert_array_equal(others.block.samples, rows[[1, 3]])
