import contextlib
import http.server
import json
import queue
import signal
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import mbt
from mbt.cli import main
from mbt.io import messages
from mbt.monitor import notifying, watching
from tests.conftest import ROOT

SETTINGS = {"fs": 12_000, "rpm": 1772, "bearing": "6205", "unit": "mg"}
NOW = datetime.now(UTC).replace(microsecond=0)
STORY = ["normal"] * 3 + ["outer"] * 3


def message(visit, fault="normal", **fields):
    samples = mbt.simulate(fault, seconds=1, seed=1, visit=visit, snr_db=6).samples.round(3).tolist()
    names = {"asset": "pump", "point": "DE", "time": (NOW - timedelta(minutes=10 - visit)).isoformat()}
    return json.dumps({"samples": samples} | SETTINGS | names | fields)


@pytest.fixture
def stream(tmp_path, monkeypatch, capsys):
    def run(lines, *arguments, history="plant.db"):
        (tmp_path / "lines").write_bytes(b"".join(line.encode() + b"\n" for line in lines))
        with (tmp_path / "lines").open() as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            code = main(["track", "-", "--history", str(tmp_path / history), *arguments])
        out, err = capsys.readouterr()
        return code, [json.loads(line) for line in out.splitlines()], err

    return run


@pytest.fixture
def receiver():
    """A local web hook that keeps what it is sent, unless it is `down`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not server.down:
                server.received.append(body)
                server.paths.append(self.path)
            self.send_response(503 if server.down else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths = []
        server.received, server.down, server.url = (
            [],
            False,
            f"http://127.0.0.1:{server.server_port}/hook",
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_changes_and_their_ids_are_the_same_however_the_messages_are_cut(stream):
    lines = [message(visit, fault) for visit, fault in enumerate(STORY)]
    code, together, _ = stream(lines)
    assert code == 3 and [one["urgency"] for one in together][:3] == ["ok", "watch", "plan"]
    assert [one["previous"] for one in together][:2] == [None, "ok"] and together[-1]["fault"] == "outer"
    apart = [change for line in lines for change in stream([line], history="other.db")[1]]
    assert apart == together and len({one["id"] for one in together}) == len(together)
    assert stream(lines)[:2] == (3, [])  # A broker that sends them again changes nothing.


def test_a_bad_message_costs_only_itself(stream, monkeypatch):
    monkeypatch.setattr(messages, "MOST_BYTES", 400_000)
    wrong = {
        "no JSON": "{cut off",
        "no JSON object": "[1, 2]",
        "over the limit": "x" * 1_000_000,
        "no `samples`": message(0, samples=[]),
        "other than numbers": message(0, samples=[1, "high"]),
        "shape": message(0, samples=[[[1.0] * 300] * 2]),
        "over 16 lists": message(0, samples=[[1, 2, 3]] * 300),
        "no `asset`": message(0, asset=None),
        "no `time`": message(0, time=None),
        "in the future": message(0, time="2142-01-01"),
        "rate is unknown": message(0, fs=None),
        "Unknown bearing": message(0, bearing="?"),
        "real numbers": message(0, rpm={"a": 1}),
    }
    code, changes, err = stream([message(0), *wrong.values(), "", message(1, battery=3.1)])
    assert (code, [one["urgency"] for one in changes]) == (4, ["ok"])
    for number, (cause, told) in enumerate(zip(wrong, err.splitlines()[-len(wrong) :], strict=True), 2):
        assert told.startswith(f"Not used: Line {number}: ") and cause in told


def test_a_message_holds_axes_and_takes_the_rest_from_a_plant(stream, tmp_path):
    (tmp_path / "plant.toml").write_text(
        "[machines.Pump]\nrpm = 1772\n"
        'points.DE = { bearing = "6205", fs = 12000, unit = "V", sensitivity = "1 V/mg" }'
    )
    axes = {name: mbt.simulate("inner", seconds=1, seed=i).samples.tolist() for i, name in enumerate("xyz")}
    lines = [
        json.dumps({"asset": name, "time": NOW.isoformat(), "samples": axes}) for name in ("pump", "pmup")
    ]
    _, (change,), err = stream(lines, "--plant", str(tmp_path / "plant.toml"))
    assert (change["asset"], change["point"], change["fault"]) == ("Pump", "DE", "inner")
    assert change["velocity_rms"] and "did you mean 'Pump'" in err


def test_silence_is_judged_by_the_clock(stream, monkeypatch, tmp_path):
    stream([message(0), message(1)])
    printed = []
    watch = watching.Watch(mbt.History(tmp_path / "plant.db"), None, printed.append, print)
    watch.tick()
    real = watching.times.by_the_clock
    for module in (watching.times, watching.changes):
        monkeypatch.setattr(module, "by_the_clock", lambda offset: real(offset) + 2 * watching.times.HOUR)
    watch.tick()
    watch.tick()
    assert [(one["urgency"], one["silent"]) for one in map(json.loads, printed)] == [("unknown", True)]


def test_a_change_that_could_not_be_printed_comes_after_a_restart(stream, tmp_path):
    def broken(_):
        raise BrokenPipeError

    watch = watching.Watch(mbt.History(tmp_path / "plant.db"), None, broken, print)
    with pytest.raises(BrokenPipeError):
        watch.take([mbt.diagnose(mbt.simulate("outer"), asset="pump", time=NOW)])
    assert [one["urgency"] for one in stream([])[1]] == ["plan"] and stream([])[1] == []


def test_a_receiver_that_is_down_stops_nothing_and_gets_each_change_later(stream, receiver):
    lines = [message(visit, fault) for visit, fault in enumerate(STORY)]
    receiver.down = True
    code, changes, err = stream(lines, "--notify", receiver.url)
    assert code == 3 and "could not be sent" in err and receiver.url not in err
    receiver.down = False
    for _ in range(2):
        assert stream([], "--notify", receiver.url)[1] == []
    assert receiver.received == changes[1:] and "receiver 1 (HTTP status 503)" in err


def test_a_web_hook_keeps_its_query_and_a_service_gets_a_title(stream, receiver):
    service = receiver.url.replace("http", "json")
    stream([message(0, "outer")], "--notify", f"{receiver.url}?sig=a%2Fb", "--notify", service)
    assert receiver.paths[0].endswith("?sig=a%2Fb") and receiver.received[1]["title"] == "pump · DE: plan"


def test_a_messages_named_lists_are_read_as_a_files_columns(stream, tmp_path):
    signal = mbt.simulate("normal", seed=1)
    samples = {"x": signal.samples.tolist(), "KP": (5.0 * (signal.turns % 1 < 0.1)).tolist(), "temp": 41.5}
    unix = int(NOW.timestamp())
    lines = [
        message(0, samples=samples, tacho="kp", rpm=None, time=unix - 60),
        message(1, rpm=0, time=unix * 1000),
    ]
    code, changes, err = stream(lines, "--rpm", "1772")
    trend = mbt.History(tmp_path / "plant.db").trend("pump")
    assert (code, err, len(trend)) == (0, "", 2) and changes[0]["urgency"] == "ok"
    assert trend["rpm"][0] == pytest.approx(1772, rel=0.01)


def test_a_silent_sensor_shows_in_the_table_and_the_exit_code(stream, tmp_path):
    lines = [message(visit, time=(NOW - timedelta(days=9 - visit)).isoformat()) for visit in range(3)]
    code, changes, _ = stream(lines, "--out", str(tmp_path / "status.json"))
    (row,) = json.loads((tmp_path / "status.json").read_text())
    assert code == 4 and row["silent"] and row["urgency"] == changes[-1]["urgency"] == "unknown"


def test_a_receiver_that_comes_back_is_tried_again(receiver, tmp_path, monkeypatch):
    monkeypatch.setattr(notifying, "_FIRST_WAIT", 0.05)
    history, failures, receiver.down = mbt.History(tmp_path / "plant.db"), queue.Queue(), True
    with notifying.Notifier([receiver.url], failures.put).started(history.store) as notifier:
        watch = watching.Watch(history, notifier, print, print)
        watch.take([mbt.diagnose(mbt.simulate("outer"), asset="pump", time=NOW)])
        failures.get(timeout=20)
        receiver.down, deadline = False, time.monotonic() + 20
        while not receiver.received and time.monotonic() < deadline:
            time.sleep(0.05)
        assert len(receiver.received) == 1


def test_a_nightly_run_notifies_too(receiver, tmp_path):
    np.save(tmp_path / "DE_2024-01-15.npy", mbt.simulate("outer").samples)
    options = [f"--{name}={value}" for name, value in SETTINGS.items()]
    command = ["track", str(tmp_path), "--history", str(tmp_path / "plant.db"), *options, "--notify"]
    assert main([*command, "nonsense"]) == 2
    assert [main([*command, receiver.url]) for _ in range(2)] == [3, 3] and len(receiver.received) == 1


def test_a_file_is_taken_once_it_has_stopped_changing(tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(watching.time, "monotonic", lambda: now[0])
    arrivals, told = watching.Arrivals([tmp_path]), []
    (tmp_path / "b.csv.part").write_text("1")
    for second in range(12):
        now[0] = second
        if second in (0, 1, 2, 8):
            (tmp_path / "a.csv").write_text("1" * (second + 1))
        told += [(second, path.name) for path in arrivals.complete()]
    assert told == [(4, "a.csv"), (10, "a.csv")]


@pytest.mark.skipif(sys.platform == "win32", reason="no interrupt signal")
def test_a_watched_folder_is_followed_until_interrupted(tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "broken.csv").write_text('file,asset\n"unclosed')
    command = [sys.executable, "-m", "mbt", "track", folder, "--watch", "--history", tmp_path / "plant.db"]
    with contextlib.ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True))
        stack.callback(process.kill)
        stack.callback((timer := threading.Timer(120, process.kill)).cancel)
        timer.start()
        for visit, (fault, urgency) in enumerate([("normal", "ok"), ("outer", "watch")]):
            (folder / f"{visit}.json").write_text(message(visit, fault))
            change = json.loads(process.stdout.readline())
            assert (change["asset"], change["point"], change["urgency"]) == ("pump", "DE", urgency)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
