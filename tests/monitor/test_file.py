import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

import mbt
from tests.conftest import ROOT
from tests.monitor.visits import DAY, SOUND, START, bad, dated, named, visit

STORED = Path(__file__).parents[1] / "stored"
WRITER = """
import sys, mbt
from tests.monitor.visits import DAY, START, dated, visit
history = mbt.History(sys.argv[1])
for i in range(int(sys.argv[3])):
    history.add(dated([visit()] * 5, asset=sys.argv[2], start=START + 5 * i * DAY))
    print(i, flush=True)
"""


def writer(path, asset, calls):
    command = [
        sys.executable,
        "-c",
        f"import sys; sys.path[:0] = ['.', 'kernels']{WRITER}",
        path,
        asset,
        str(calls),
    ]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)


def test_another_file_or_a_newer_format_is_left_alone(history, tmp_path):
    for content in (b"x", b"time,g\n" * 100):
        (tmp_path / "a.csv").write_bytes(content)
        with pytest.raises(mbt.InputError, match="not a history"):
            mbt.History(tmp_path / "a.csv")
        assert (tmp_path / "a.csv").read_bytes() == content
    for path, change, cause in [
        (tmp_path / "other.db", "CREATE TABLE mine (x)", "not a history"),
        (history.path, "PRAGMA user_version = 3", "newer mbt"),
    ]:
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute(change)
        with pytest.raises(mbt.InputError, match=cause):
            mbt.History(path)


def test_two_writers_and_a_kill_lose_no_stored_visit(tmp_path):
    path = tmp_path / "plant.db"
    with writer(path, "killed", 10_000) as killed, writer(path, "whole", 15) as whole:
        for _ in range(15):
            killed.stdout.readline()
        killed.kill()
        stored = 15 + len(killed.stdout.readlines())
        assert whole.wait() == 0
    visits = {one.asset: one.visits for one in mbt.History(path).status()}
    assert visits["whole"] == 75 and visits["killed"] in (5 * stored, 5 * stored + 5)


@pytest.mark.skipif(sys.platform == "win32", reason="no limit on a file's size")
def test_a_full_disk_loses_no_stored_visit(history):
    import resource

    history.add(dated([visit()] * 3))
    before, limits = history.status(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (history.path.stat().st_size + 20_000, limits[1]))
    try:
        with pytest.raises(mbt.MbtError, match="Cannot write the history"):
            history.add(dated([visit()] * 500, asset="fan"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert history.status() == before


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_history_opens_whole(tmp_path, version):
    """The file holds a simulated year, and the JSON file what was put into it."""
    history = mbt.History(shutil.copy(STORED / f"format{version}-history.db", tmp_path))
    expected = json.loads((STORED / "format1-history.json").read_text())
    found = [[one.asset, one.point, one.fault, one.heard_from, one.visits] for one in history.status()]
    if version >= 2:  # It has a machine of a plant too, whose alarm is acknowledged.
        expected["statuses"].append(["gearbox", "DE", "gear", None, 5])
        (gearbox,) = history.status(asset="gearbox")
        assert (gearbox.shaft, gearbox.acknowledged, history.log()[-1].text) == (
            "output",
            True,
            "New wheel ordered",
        )
    assert sorted(found) == sorted(expected["statuses"])
    table = history.trend("pump", "DE")
    assert [time.isoformat() for time in table["time"]] == expected["times"]
    for column, values in expected["pump DE"].items():
        np.testing.assert_allclose(table[column], values, rtol=1e-4)
    history.add(dated([visit()], asset="new"))
    assert len(history.status()) == len(found) + 1


def test_format_1_keeps_its_alarm_and_is_the_baseline_of_new_visits(tmp_path):
    history = mbt.History(shutil.copy(STORED / "format1-history.db", tmp_path))
    assert {(one.asset, one.point): one.urgency for one in history.status()} == {
        ("pump", "DE"): "act", ("pump", "NDE"): "watch", ("fan", "DE"): "ok",
    }  # fmt: skip
    last = history.trend("fan", "DE").iloc[-1]
    noise = np.random.default_rng(0).standard_normal((2, int(last["fs"])))
    times = [last["time"].to_pydatetime() + months * 30 * DAY for months in (1, 2)]
    options = {"fs": last["fs"], "rpm": last["rpm"], "unit": last["unit"]}
    history.add(20 * last["rms"] * noise, asset="fan", point="DE", time=times, **options)
    assert history.status(asset="fan")[0].growth > 10


KILLED_UPGRADE = """
import os, sys, mbt
from mbt.monitor import format1
add, calls = format1.Filing.add, []
def add_then_die(self, tables, recordings):
    tables.database.execute("PRAGMA cache_size = 1")  # so that changed pages reach the file
    add(self, tables, recordings)
    calls.append(1)
    if len(calls) == 2:
        os._exit(0)
format1.Filing.add = add_then_die
mbt.History({path!r})
sys.exit("It was not cut off.")
"""


def test_an_upgrade_that_is_cut_off_spoils_nothing(tmp_path, fresh_python):
    cut, whole = (
        shutil.copy(STORED / "format1-history.db", tmp_path / name) for name in ("cut.db", "whole.db")
    )
    fresh_python(KILLED_UPGRADE.format(path=str(cut)))
    assert cut.read_bytes() != whole.read_bytes()
    assert mbt.History(cut).status() == mbt.History(whole).status()


def test_a_read_only_history_of_format_1_is_read_and_left_as_it_is(tmp_path, monkeypatch):
    path = Path(shutil.copy(STORED / "format1-history.db", tmp_path))
    monkeypatch.setattr(os, "access", lambda *_: False)
    history = mbt.History(path)
    assert history.status()[0].fault == "outer"
    with pytest.raises(mbt.MbtError, match="read-only"):
        history.add(dated([visit()]))
    assert path.read_bytes() == (STORED / "format1-history.db").read_bytes()


def test_a_future_visit_or_repair_in_format_1_hides_nothing(tmp_path):
    path = shutil.copy(STORED / "format1-history.db", tmp_path)
    future = int(datetime(2142, 1, 1).timestamp()) * 10**6
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("INSERT INTO repairs VALUES ('pump', NULL, ?, 0)", (future,))
        for point, _, axis, record, *rest in database.execute("SELECT * FROM axes GROUP BY point").fetchall():
            row = (point, future, axis, future.to_bytes(8, "little") + record[8:], *rest)
            database.execute("INSERT INTO axes VALUES (?, ?, ?, ?, ?, ?)", row)
    history = mbt.History(path)
    worst = history.status()[0]
    assert (worst.urgency, worst.time.year) == ("act", 2024) and "2142" in worst.notes[-1]
    history.remove("pump", "DE", history.trend("pump", "DE")["time"].iloc[-1])
    assert "2142" not in " ".join(history.status()[0].notes)


def test_damaged_bytes_never_change_a_status_silently(history, tmp_path):
    history.add(
        dated(SOUND + named(20, 20, 20) + [bad()]) + dated(SOUND * 3, asset="fan") + dated(SOUND, point="NDE")
    )
    history.repaired("fan", START + 3 * DAY)
    history.note("pump", START + 9 * DAY, "Ordered.", acknowledge=True)
    whole, expected = history.path.read_bytes(), history.status()
    # Most of a small file is unused space, so the damage is aimed near what has been written.
    used, rng, refused = np.flatnonzero(np.frombuffer(whole, np.uint8)), np.random.default_rng(0), 0
    for _ in range(300):
        damaged = bytearray(whole)
        for place in rng.choice(used, rng.integers(1, 4)):
            damaged[place + rng.integers(-1, 1)] ^= int(rng.integers(1, 256))
        (tmp_path / "damaged.db").write_bytes(damaged)
        try:
            assert mbt.History(tmp_path / "damaged.db").status() == expected
        except mbt.MbtError:
            refused += 1
    assert refused > 100


def test_a_damaged_point_can_be_set_aside(history):
    history.add(dated(SOUND) + dated(SOUND, asset="fan"))
    with contextlib.closing(sqlite3.connect(history.path)) as database, database:
        database.execute("UPDATE chunks SET packed = substr(packed, 9) WHERE id = 1")
    for call in (history.status, lambda: history.move("pump", to_asset="fan 2")):
        with pytest.raises(mbt.MbtError, match="'pump DE' have changed"):
            call()
    entry = history.remove("pump")
    assert [one.asset for one in history.status()] == ["fan"]
    with pytest.raises(mbt.InputError, match="only a copy"):
        history.undo(entry)
    history.add(dated(SOUND[:2]))
    assert [one.visits for one in history.status(asset="pump")] == [2]


def test_plain_sql_reads_the_measurements(history):
    found = history.add(
        [mbt.simulate("outer", visit=i) for i in range(2)],
        asset="pump",
        point="DE",
        time=[START, START + DAY],
        unit="g",
    )
    history.add(found[1:], asset="fan")
    history.remove("fan")
    with contextlib.closing(sqlite3.connect(history.path)) as database:
        rows = database.execute("SELECT asset, time, axis, verdict, rms FROM measurements").fetchall()
        query = "SELECT amplitude FROM lines WHERE source = ? ORDER BY time, hertz"
        band, outer = (
            np.ravel(database.execute(query, (name,)).fetchall()) for name in ("band 2000", "outer")
        )
    assert rows == [
        ("pump", f"2024-01-0{day}T00:00:00.000", "1", "outer", one.levels.rms)
        for day, one in enumerate(found, 1)
    ]
    np.testing.assert_allclose(band, [9.80665 * one.levels.bands[3] for one in found], rtol=1e-6)
    np.testing.assert_allclose(
        outer.reshape(2, -1).max(axis=1) / 9.80665, history.trend("pump")["outer"], rtol=1e-6
    )
