import os
import shutil
import sqlite3

import numpy as np
import pytest

import mbt
from mbt.cli import main
from tests.fleet.probe import Probe, kept, write

COUNT = 30


@pytest.fixture
def redone(tmp_path):
    """Runs with the journal `j`, checks the answers, and says how many were worked out anew."""
    folder, probe = write(tmp_path / "in", range(COUNT)), Probe(tmp_path / "log")

    def run(**changes):
        probe.log.unlink(missing_ok=True)
        options = {"fs": 8000, "bearing": "6205", "model": probe, "workers": 1, "progress": False} | changes
        results = mbt.diagnose_files(folder, journal=tmp_path / "j", **options)
        assert [one.strength for one in results] == [np.load(path)[0] for path in sorted(folder.iterdir())]
        return len(probe.events("answer"))

    return run


def test_a_changed_file_option_or_model_is_done_again(tmp_path, redone):
    assert (redone(), redone()) == (COUNT, 0)
    before = (path := tmp_path / "in/001.npy").stat()
    np.save(path, np.r_[9, np.load(path)[1:]])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert redone() == 1 and kept(tmp_path / "j") == COUNT
    assert redone(fs=9000) == redone(bearing="6205,rotating_ring=outer") == COUNT
    assert redone(model=Probe(tmp_path / "log", 0.001)) == COUNT


@pytest.mark.parametrize("name", ["analysis/quality.py", "models/builtin/weights.mbt"])
def test_changed_code_or_weights_are_never_given_old_answers(tmp_path, redone, monkeypatch, name):
    redone()
    copy = shutil.copytree(mbt.__path__[0], tmp_path / "mbt", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(mbt, "__file__", str(copy / "__init__.py"))
    assert redone() == 0
    (copy / name).write_bytes((copy / name).read_bytes() + b"\n")
    assert redone() == COUNT


def test_the_built_in_models_rows_come_back_whole(tmp_path):
    np.save(tmp_path / "a.npy", mbt.simulate("outer", seconds=2).samples)
    options = {"fs": 12000, "rpm": 1772, "bearing": "6205", "unit": "g", "journal": tmp_path / "j"}
    first, again = (mbt.diagnose_files(tmp_path / "a.npy", figures=True, **options) for _ in range(2))
    assert first == again and first[0].figure == again[0].figure is not None
    assert first[0].packed_spectra == again[0].packed_spectra and again[0].spectra.rpm == again[0].rpm


@pytest.mark.parametrize("seed", range(6))
def test_a_damaged_journal_costs_only_time(tmp_path, redone, seed):
    redone()
    content, rng = bytearray((tmp_path / "j").read_bytes()), np.random.default_rng(seed)
    at, length = (0, 100) if seed == 0 else (rng.integers(100, len(content)), rng.choice([1, 40, 4096]))
    content[at : at + length if seed % 3 < 2 else None] = rng.bytes(length)
    (tmp_path / "j").write_bytes(content)
    redone()
    redone()  # Damage that is met while writing starts the journal afresh, without what it recalled.
    assert redone() == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda b: b[:9],
        lambda b: b.replace(b"PRIMARY", b"PR\xff(ARY"),
        lambda b: b'mbt journal 1\n["0", []]\n',
    ],
    ids=["cut in its header", "damaged schema", "first format"],
)
def test_a_journal_that_cannot_be_opened_is_started_afresh(tmp_path, redone, change):
    redone()
    (tmp_path / "j").write_bytes(change((tmp_path / "j").read_bytes()))
    assert (redone(), redone()) == (COUNT, 0)


def test_another_programs_database_is_left_alone(tmp_path, redone):
    other = sqlite3.connect(tmp_path / "j")
    other.execute("CREATE TABLE visits (asset)")
    other.close()
    content = (tmp_path / "j").read_bytes()
    with pytest.raises(mbt.InputError, match="not a journal"):
        redone()
    assert (tmp_path / "j").read_bytes() == content


@pytest.fixture
def full_disk(monkeypatch):
    def connect(*arguments, connect=sqlite3.connect, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 4")
        return database

    monkeypatch.setattr(sqlite3, "connect", connect)
    return monkeypatch


def test_a_full_disk_is_named_and_loses_nothing_that_was_kept(redone, full_disk):
    with pytest.raises(mbt.MbtError, match=r"Cannot write the journal .* disk is full"):
        redone()
    full_disk.undo()
    assert 0 < redone() < COUNT


def test_the_command_does_without_a_journal_that_it_cannot_keep(tmp_path, full_disk, capsys):
    full_disk.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (mine := tmp_path / "a.csv.journal").write_text("mine")
    folder = write(tmp_path / "in", range(COUNT))
    assert main(["diagnose", str(folder), "--fs=8000", "--workers=1", f"--out={tmp_path / 'a.csv'}"]) == 4
    assert capsys.readouterr().err.count("will not resume") == 1 and mine.read_text() == "mine"
