"""A history of a million visits, and what tracking adds to diagnosing."""

import itertools
import json
import sys
from datetime import timedelta

import numpy as np
import pytest

import mbt
from bench.test_fleet import MBT, SETTINGS, output, plant
from tests.monitor.visits import DAY, MINUTES, START, dated, visit

MILLION = 1_000_000
POINTS = 5  # on a machine
# Run in a new process, so that the time holds the imports and the memory is the status's own.
STATUS = """
import json, sys, time
start = time.perf_counter()
import mbt
statuses = mbt.History(sys.argv[1]).status()
seconds = time.perf_counter() - start
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(json.dumps([seconds, int(peak) * 1024, [[one.visits, one.fault, one.heard_from] for one in statuses]]))
"""


def filled(path, machines):
    """A million visits. Every second point has a faint line, and every fifth machine a loud fault."""
    each, history = MILLION // (machines * POINTS), mbt.History(path)
    for asset, point in itertools.product(range(min(5, machines)), range(POINTS)):
        rng = np.random.default_rng(asset)  # The points of a machine share its speed and load.
        sizes = [4.0 * (point % 2)] * 2 + [60 / (1 + point) if asset == 0 else 4.0 * (point % 2)]
        thirds = [
            [
                visit(size, faint=size <= 4, gain=rng.uniform(0.8, 1.2), rpm=rng.uniform(1200, 1800))
                for _ in range(99)
            ]
            for size in sizes
        ]
        visits = [thirds[3 * i // each][i % 99] for i in range(each)]
        history.add(dated(visits, MINUTES, asset=f"{asset}", point=f"{point}", start=START - each * MINUTES))
    with history.store.open(write=True) as tables:  # The other machines are copies, of what a status reads.
        originals = tables.points()
        for copy, original in itertools.product(range(1, machines // 5), originals):
            point = tables.point(f"{original.asset}-{copy}", original.point)
            query = "INSERT INTO chunks SELECT NULL, ?, packed FROM chunks WHERE point = ? ORDER BY id"
            tables.database.execute(query, (point.id, original.id))
            tables.put("points", point._replace(checksum=original.checksum, latest=original.latest), point)
    return history


@pytest.fixture(scope="module", params=[1, 200, 2000], ids=lambda machines: f"{machines * POINTS}-points")
def million(request, tmp_path_factory):
    history = filled(tmp_path_factory.mktemp("history") / "million.db", request.param)
    yield history, request.param
    history.path.unlink()


def test_the_status_of_a_million_visits(race, million):
    history, machines = million

    def check(text):
        _, peak, statuses = json.loads(text)
        visits, faults, sources = zip(*statuses, strict=True)
        assert sum(visits) == MILLION and faults.count("outer") == -(-machines // 5)
        assert sources.count("0") == 4 * faults.count("outer")
        print(f"peak memory: {peak / 1e6:.0f} MB")
        assert peak < 500e6

    race(lambda: output([sys.executable, "-c", STATUS, history.path]), check=check, limit_ms=2000)


def test_adding_a_visit_to_a_million(race, million, tmp_path):
    empty, one, minutes = mbt.History(tmp_path / "empty.db"), visit(), itertools.count(1)

    def add(history):
        return history.add([one], asset="0", point="0", time=START + next(minutes) * MINUTES)

    def check(found):
        assert found[0].asset == "0"

    # The same cost, within the scatter of a disk's time to sync.
    race(lambda: add(million[0]), {"empty": lambda: add(empty)}, check=check, target=1 / 1.2, rounds=7)


def test_adding_256_arrays_against_diagnosing_them(race, tmp_path):
    signals = np.stack([mbt.simulate("outer", fs=20_000, seconds=1, visit=i).samples for i in range(256)])
    history, hours = mbt.History(tmp_path / "plant.db"), itertools.count()
    options = {"fs": 20_000, "rpm": 1772, "bearing": "6205", "unit": "mg", "device": "cpu"}

    def add():
        times = [START + timedelta(hours=next(hours)) for _ in signals]
        return history.add(signals, asset="pump", point="DE", time=times, **options)

    def check(found):
        assert history.status()[0].visits == len(found) == 256

    race(add, {"diagnose": lambda: mbt.diagnose(signals, **options)}, check=check, target=1 / 1.2, rounds=5)


def test_tracking_2000_files_against_diagnosing_them(race, tmp_path):
    files, runs = sorted(plant(tmp_path / "files", 2000).iterdir()), itertools.count()
    rows = [f"{path},{i % 40 // 4},{i % 4},{START + i // 40 * DAY}" for i, path in enumerate(files)]
    (manifest := tmp_path / "route.csv").write_text("\n".join(["file,asset,point,time", *rows]))

    def check(text):
        assert [one["visits"] for one in json.loads(text)] == [50] * 40

    race(
        lambda: output(
            [*MBT, "track", manifest, *SETTINGS, "--json", "--history", tmp_path / f"{next(runs)}.db"]
        ),
        {"diagnose": lambda: output([*MBT, "diagnose", manifest, *SETTINGS])},
        check=check,
        target=1 / 1.2,
    )
