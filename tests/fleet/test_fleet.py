import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import mbt
from mbt.fleet import pools
from mbt_kernels._cpu.threads import thread_count
from tests.fleet.probe import FATAL, RAISES, Probe, kept, write

ROOT = Path(__file__).parents[2]


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_processes_share_the_cores_load_once_and_agree_with_this_process(tmp_path):
    folder, model = write(tmp_path / "in", range(40)), Probe(tmp_path / "log")
    results = mbt.diagnose_files(folder, fs=8000, model=model, workers=2)
    assert [one.strength for one in results] == list(range(40))
    loads = model.events("load")
    assert 1 <= len(loads) == len(set(loads)) <= 2 and os.getpid() not in dict(loads)
    assert {threads for _, threads in loads} == {str(max(1, thread_count() // 2))}
    assert results == mbt.diagnose_files(folder, fs=8000, model=model, workers=1)


def test_a_bad_file_costs_one_row_even_if_it_kills_its_worker(tmp_path):
    folder = write(tmp_path / "in", [0, 1, FATAL, 3, RAISES, 5, 6, 7, 8, 9])
    (folder / "007.npy").write_bytes(b"\x93NUMPY broken")
    results = mbt.diagnose_files(folder, fs=8000, model=Probe(tmp_path / "log"), workers=2)
    assert [one.strength for one in results] == [0, 1, None, 3, None, 5, 6, None, 8, 9]
    for row, cause in ((2, "crashed the worker"), (4, "ZeroDivisionError"), (7, "damaged")):
        assert results[row].label == "bad-data" and cause in results[row].reason


def test_a_wrong_call_raises_instead_of_filling_rows(tmp_path):
    folder, model = write(tmp_path / "in", range(3)), Probe(tmp_path / "log")
    for options in (
        {"device": "cuda", "workers": 2},
        {"workers": 0},
        {"client": "address"},
        {"journal": folder / "000.npy"},
    ):
        with pytest.raises(mbt.MbtError):
            mbt.diagnose_files(folder, fs=8000, model=model, **options)
    assert np.load(folder / "000.npy").shape == (2001,)


def test_a_killed_run_leaves_no_worker_and_resumes_where_it_stopped(tmp_path):
    folder, model, journal = write(tmp_path / "in", range(60)), Probe(tmp_path / "log", 0.03), tmp_path / "j"
    script = (
        "import mbt; from tests.fleet.probe import Probe; "
        f"mbt.diagnose_files({str(folder)!r}, fs=8000, model=Probe({str(model.log)!r}, 0.03), "
        f"workers=2, journal={str(journal)!r})"
    )
    path = os.pathsep.join([str(ROOT), str(ROOT / "kernels")])
    with subprocess.Popen([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": path}) as first:
        until(lambda: len(model.events("answer")) > 24 and journal.exists() and kept(journal))
        workers = [psutil.Process(pid) for pid, _ in model.events("load")]
        first.kill()  # Until the block ends nobody waits for it, so it stays as a zombie.
        until(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in workers))
    held = kept(journal)
    model.log.unlink()
    results = mbt.diagnose_files(folder, fs=8000, model=model, workers=1, journal=journal)
    assert [one.strength for one in results] == list(range(60))
    assert 0 < len(model.events("answer")) == 60 - held < 60


def test_short_recordings_are_diagnosed_together(tmp_path):
    model = Probe(tmp_path / "log")
    mbt.diagnose_files(write(tmp_path / "in", range(60)), fs=8000, model=model, workers=1)
    assert len(model.events("block")) < len(model.events("answer")) == 60


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_a_cluster_gives_the_local_results_with_the_built_in_model(tmp_path, client):
    from mbt.cli import main

    for i, fault in enumerate(["outer", "normal", "inner"]):
        np.save(tmp_path / f"{i}.npy", mbt.simulate(fault, seconds=2, seed=i).samples)
    command = [
        "diagnose",
        str(tmp_path),
        "--fs",
        "12000",
        "--rpm",
        "1772",
        "--bearing",
        "6205",
        "--device",
        "cpu",
    ]
    assert main([*command, "--out", str(tmp_path / "far.json"), "--scheduler", client.scheduler.address]) == 3
    assert main([*command, "--out", str(tmp_path / "near.json"), "--workers", "1"]) == 3
    far, near = (json.loads((tmp_path / name).read_text()) for name in ("far.json", "near.json"))
    for one, other in zip(far, near, strict=True):  # The number of threads changes the order of sums.
        for field in ("probabilities", "strength", "rpm"):
            assert (one.pop(field) or 0) == pytest.approx(other.pop(field) or 0, rel=1e-4, abs=1e-5)
        assert one == other


def test_killing_a_cluster_worker_loses_and_repeats_no_row(tmp_path, client):
    folder, model = write(tmp_path / "in", range(60)), Probe(tmp_path / "log", 0.02)
    killed = []

    def kill_one():
        until(lambda: len(model.events("answer")) > 12)
        killed.append(model.events("answer")[-1][0])
        os.kill(killed[0], signal.SIGKILL)

    killer = threading.Thread(target=kill_one)
    killer.start()
    results = mbt.diagnose_files(folder, fs=8000, model=model, client=client)
    killer.join()
    assert killed and [one.strength for one in results] == list(range(60))
    loads = model.events("load")
    assert len(loads) == len(set(loads)) >= 2


def test_a_cluster_without_workers_does_not_hang(tmp_path, client, monkeypatch):
    monkeypatch.setattr(pools, "PATIENCE", 0.5)
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        type(client.cluster)(**options) as empty,
        empty.get_client() as idle,
        pytest.raises(mbt.MbtError, match="no workers"),
    ):
        mbt.diagnose_files(write(tmp_path / "in", range(2)), fs=8000, client=idle)
