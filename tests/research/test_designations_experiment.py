import os
from pathlib import Path

import pytest

import mbt
from mbt.research import designations
from mbt.research.reproduce import reproduce

HEADER = "designation,bpfo,bpfi,bsf,ftf\n"


def faults(tmp_path, rows):
    (tmp_path / "rigs").mkdir(exist_ok=True)
    if rows:
        (tmp_path / "rigs/orders.csv").write_text(HEADER + rows)
    found = reproduce("designations", rigs=tmp_path / "rigs", out=tmp_path, runs=1, progress=False)
    return found.tables[0].rows[0], [each["Verdict"] for each in found.claims]


def test_a_geometry_counts_as_right_only_under_its_own_number(tmp_path):
    row, verdicts = faults(tmp_path, "6312,3.064,4.936,2.020,0.383\n")
    assert row["Within the ranges"] == 1 and row["Right"] == row["Faults"] > 0 and set(verdicts) == {"holds"}
    row, verdicts = faults(tmp_path, "6312,7.3,9.7,3.42,0.43\n")
    assert row["Within the ranges"] == 0 and row["Right"] < row["Faults"] and "does not hold" in verdicts


def test_a_missing_or_wrong_table_is_named(tmp_path):
    assert "not run" in faults(tmp_path, "")[0]["Bearings"]
    with pytest.raises(mbt.InputError, match="needs a designation"):
        faults(tmp_path, "6312,3.064\n")


def test_the_ranges_hold_the_makers_geometries_that_were_held_out():
    path = Path(os.environ.get("MBT_DATA", "none")).parent / "rigs/orders.csv"
    if not path.is_file():
        pytest.skip("MBT_DATA has no rigs/orders.csv beside it")
    covered = [each.covered for each in designations.geometries(path) if each.held_out]
    assert sum(covered) >= 0.95 * len(covered) > 0
