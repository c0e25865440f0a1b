"""What a plant file adds to diagnosing, and a stream of messages into a history of a million visits."""

import itertools
import json
import os
import queue
import subprocess
import threading
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import orjson
import psutil
import pytest

import mbt
from bench.test_fleet import MBT, output
from bench.test_history import filled

FS, RPM = 25_600, 1485
TYPES = {
    "Pump": 'motor = { poles = 4 }\npump = { from = "motor", vanes = 5 }',
    "Fan": 'motor = { poles = 4 }\nfan = { from = "motor", pulleys = [160, 280], belt = 1800, vanes = 9 }',
    "Conveyor": 'motor = { poles = 4 }\ndrum = { from = "motor", teeth = [23, 41] }',
    "Mixer": 'motor = { poles = 4, inverter = true }\npaddle = { from = "motor", teeth = [19, 31] }',
    "Blower": 'motor = { poles = 4, bars = 46 }\nrotor = { from = "motor", vanes = 3 }',
}
POINTS = ("MDE", "MNDE", "DE", "NDE")


def described(each):
    """A plant file with so many machines of each type."""
    lines = ["mains = 50"]
    for kind, shafts in TYPES.items():
        table, driven = f'machines."{kind} 0"', shafts.splitlines()[1].split()[0]
        lines += [f"[{table}]", f"rpm = {RPM}", f"[{table}.shafts]", shafts, f"[{table}.points]"]
        lines += [
            f'{point} = {{ shaft = "{shaft}", bearing = "6205", fs = {FS}, unit = "mg", '
            'files = "{asset}/{point}.npz" }'
            for point, shaft in zip(POINTS, ("motor", "motor", driven, driven), strict=True)
        ]
        lines += [f'[machines."{kind} {number}"]\nlike = "{kind} 0"' for number in range(1, each)]
    return "\n".join(lines)


def test_1200_files_with_a_plant_against_none(race, tmp_path):
    (path := tmp_path / "plant.toml").write_text(described(60))
    assert len(path.read_text().splitlines()) < 1000
    plant, rows = mbt.Plant(path), ["file,rpm"]
    for kind, number, point in itertools.product(TYPES, range(60), POINTS):
        file = tmp_path / "route" / f"{kind} {number}" / f"{point}.npz"
        file.parent.mkdir(parents=True, exist_ok=True)
        place = {"asset": f"{kind} {number}", "point": point}
        if number < 10:  # One machine in ten has a fault. The rest are links, which keep the disk small.
            settings = {
                "fs": FS,
                "rpm": RPM,
                "seconds": 2,
                "drift": 0,
                "seed": number,
                "plant": plant,
            } | place
            axes = {
                axis: mbt.simulate("normal" if number else "outer", visit=visit, **settings).samples
                for visit, axis in enumerate("xyz")
            }
            np.savez(file, **{axis: samples.astype(np.float32) for axis, samples in axes.items()})
        else:
            os.link(tmp_path / "route" / f"{kind} {number % 10}" / file.name, file)
        rows.append(f"{file},{RPM * plant.options(**place).mounting.ratio}")
    (manifest := tmp_path / "speeds.csv").write_text("\n".join(rows))

    def check(text):
        found = json.loads(text)
        assert len(found) == 3600 and len({one["asset"] for one in found}) == 300
        assert 300 <= sum(one["label"] == "outer" for one in found) <= 360

    common = [*MBT, "diagnose", "--json", "--device", "cpu"]
    alone = [*common, manifest, "--fs", str(FS), "--bearing", "6205", "--unit", "mg"]
    race(
        lambda: output([*common, tmp_path / "route", "--plant", path]),
        {"no plant": lambda: output(alone)},
        check=check,
        target=1 / 1.2,
    )


class Stream:
    """`mbt track -` on a million visits of 1,000 points, and messages of one second for it."""

    def __init__(self, folder):
        history = filled(folder / "million.db", 200)
        self.assets = sorted({status.asset for status in history.status()})
        command = [*MBT, "track", "-", "--history", history.path, "--device", "cpu"]
        self.process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.changes = queue.Queue()  # They are read as they come, or a full pipe would hold mbt up.
        threading.Thread(target=self._listen, daemon=True).start()
        signals = (mbt.simulate("normal", fs=FS, rpm=RPM, seconds=1, drift=0, visit=i) for i in range(16))
        self.samples = [orjson.dumps(signal.samples.round(3).tolist()) for signal in signals]
        self.sent, self.start = 0, datetime.now(UTC) - timedelta(minutes=30)
        self.wait_for_all()

    def _listen(self):
        for line in self.process.stdout:
            self.changes.put(json.loads(line))
        self.changes.put(None)

    def send(self, asset, point):
        self.sent += 1
        time = self.start + timedelta(milliseconds=10 * self.sent)
        fields = {"asset": asset, "point": point, "time": time.isoformat(), "fs": FS, "rpm": RPM}
        head = orjson.dumps(fields | {"bearing": "6205", "unit": "mg"})[:-1]
        self.process.stdin.write(b'%s,"samples":%s}\n' % (head, self.samples[self.sent % 16]))

    def wait_for_all(self):
        """A new point's status is a change, so its line shows that all before it has been judged."""
        point = f"new {self.sent}"
        self.send(self.assets[self.sent % len(self.assets)], point)
        self.process.stdin.flush()
        return next(one for one in iter(self.changes.get, None) if one["point"] == point)

    def flood(self, count):
        for number in range(count - 1):
            self.send(self.assets[number % len(self.assets)], f"{number // len(self.assets) % 5}")
        return self.wait_for_all()


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    stream = Stream(tmp_path_factory.mktemp("stream"))
    yield stream
    stream.process.stdin.close()
    stream.process.wait()


def judged(change):
    assert change["visits"] == 1


def test_one_message_into_a_million_visits(race, stream):
    race(stream.wait_for_all, check=judged, limit_ms=50, rounds=7)


def test_a_stream_of_1000_messages(race, stream):
    race(lambda: stream.flood(1000), check=judged, limit_ms=5000)


def test_a_streams_memory_stays_flat(benchmark, stream):
    stream.flood(1000)
    before, start = stream.process.memory_info().rss, time.perf_counter()
    benchmark.pedantic(stream.flood, (10_000,))
    after = stream.process.memory_info().rss
    per_second = 10_000 / (time.perf_counter() - start)
    benchmark.extra_info.update(before_mb=before / 1e6, after_mb=after / 1e6, per_second=per_second)
    assert after <= 1.1 * before
