"""Reading text, beside Arrow's own reader."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

import mbt

FS = 25_600


@pytest.mark.parametrize(
    ("shape", "rows"),
    [
        ("time_and_three", 2_950_000),
        ("coarse_time", 5_600_000),
        ("time_and_one", 5_000_000),
        ("one_column", 10_700_000),
        ("timestamps", 2_750_000),
    ],
)
def test_read_100_mb_csv(race, tmp_path, shape, rows):
    signal = np.random.default_rng(0).standard_normal(rows).round(6)
    times = (np.arange(rows) / FS).round(7)
    columns = {
        "time_and_three": {"time (s)": times, "x": signal, "y": signal.round(4), "z": signal.round(3)},
        "time_and_one": {"time (s)": times, "x": signal},
        "coarse_time": {"time (s)": times.round(4), "x": signal},  # stamps repeat
        "one_column": {"x": signal},
        "timestamps": {
            "when": np.datetime64("2024-01-01", "us") + (times * 1e6).astype("m8[us]"),
            "x": signal,
        },
    }[shape]
    path = tmp_path / "a.csv"
    csv.write_csv(pa.table(columns), path)
    assert 95e6 < path.stat().st_size < 115e6

    def check(recording):
        np.testing.assert_array_equal(recording.samples, signal)
        assert recording.fs == (None if shape == "one_column" else FS)

    race(
        lambda: mbt.read(path, channel="x"),
        {"pyarrow": lambda: csv.read_csv(path)},
        check=check,
        target=1 / 1.5,
        work={"bytes": path.stat().st_size},
    )
    path.unlink()
