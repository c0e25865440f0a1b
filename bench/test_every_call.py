"""The public functions and commands that have no peer, on one item and on a batch."""

import contextlib
import functools
import io
import pickle
import pkgutil

import numpy as np
import pytest
import torch

import mbt
from bench import inputs
from bench.inputs import FAULTS, FS
from mbt import cli
from mbt.cli import commands
from mbt.research import cwru

RACED_ELSEWHERE = {
    "History", "cwt", "diagnose", "diagnose_files", "features", "plot", "read", "scalogram", "shapley",
    "to_svg", "Plant",
}  # fmt: skip
# These take one small item and have no peer, so a race could only be against themselves.
ONE_AT_A_TIME = {
    "band_overlap",
    "load",
    "load_catalogue",
    "scalogram_axes",
    "spectral_evidence",
    "stim",
    "to_html",
}
NOT_CALLS = {
    "Bearing",
    "Diagnosis",
    "Finding",
    "InputError",
    "Levels",
    "Limits",
    "MbtError",
    "Model",
    "Recording",
    "Status",
}


@functools.cache
def explained(count):
    """Windows of an outer-race fault, with their tracebacks."""
    windows = inputs.windows(4 * count)[2::4]
    options = {"fs": FS, "rpm": 1772, "bearing": "6205", "explain": True, "device": "cpu"}
    return mbt.diagnose(windows, model=inputs.model("compact"), **options)


def whole(function, count):
    return functools.partial(function, explained(count), model=inputs.model("compact"))


def labelled(count):
    """`count` times eight segments of each class."""
    return [np.resize(one.samples, count * 8 * 4800) for one in inputs.recordings()], FAULTS


def table(count):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=100 * count)
    return rng.standard_normal((len(y), 23)) + y[:, None], y


def reported(count, folder):
    def write():
        mbt.write_report(list(explained(1)) * count, folder / "report.html")
        return (folder / "report.html").read_bytes()

    return write


# name: how many items are many, and the call for a count of them
CALLS = {
    "Diagnoses": (10_000, lambda n, _: mbt.Diagnoses(list(explained(1)) * n).to_csv),
    "FeatureTransformer": (
        10_000,
        lambda n, _: functools.partial(mbt.FeatureTransformer(FS).fit_transform, inputs.windows(n)),
    ),
    "ShapSelector": (10, lambda n, _: functools.partial(mbt.ShapSelector(rows=32).fit, *table(n))),
    "attention_map": (100, lambda n, _: whole(mbt.attention_map, n)),
    "class_activation": (
        10_000,
        lambda n, _: functools.partial(
            mbt.class_activation, torch.ones(n, 64, 8, 8), torch.nn.Linear(64, 4), torch.zeros(n, dtype=int)
        ),
    ),
    "faithfulness": (10, lambda n, _: whole(mbt.faithfulness, n)),
    "map_sensitivity": (100, lambda n, _: whole(mbt.map_sensitivity, n)),
    "simulate": (100, lambda n, _: functools.partial(mbt.simulate, seconds=n)),
    "train": (
        10,
        lambda n, _: functools.partial(mbt.train, *labelled(n), fs=FS, model="svm", progress=False),
    ),
    "write_report": (100, reported),
}


def test_no_public_call_or_command_goes_untimed():
    assert set(CALLS) | RACED_ELSEWHERE | ONE_AT_A_TIME | NOT_CALLS | {"reproduce"} == set(mbt.__all__)
    verbs = {found.name for found in pkgutil.iter_modules(commands.__path__) if found.name[0] != "_"}
    assert verbs == {*COMMANDS, "diagnose", "reproduce", "track"}


@pytest.mark.parametrize("name", CALLS)
def test_many_items(race, name, tmp_path):
    """An item among many costs at most twice what it costs alone. Many must yield more than one does."""
    count, make = CALLS[name]
    many, one = make(count, tmp_path), make(1, tmp_path)

    def check(found):
        assert len(pickle.dumps(found)) > len(pickle.dumps(one()))

    race(many, {f"one, {count:,} times": one}, check=check, target=0.5, peer_scale=count, rounds=1)


COMMANDS = {
    "demo": ("demo --report report.html", "outer"),
    "train": (
        f"train {' '.join(f'{name}.npy' for name in FAULTS)} --labels {','.join(FAULTS)} --fs {FS} -o m.mbt"
        " --epochs 1",
        "Saved",
    ),
    "bearing": ("bearing 6205 --rpm 1772", "105.9"),
    "plant": ("plant plant.toml", "105.9"),
    "history": ("history plant.db repaired --asset Fan --time 2024-03-02", "Fan"),
    "fetch": ("fetch cwru --records 105", "105.mat"),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_command(benchmark, name, tmp_path, monkeypatch, request):
    """One run, after the imports. `fetch` finds its record present, so it only checks it."""
    monkeypatch.chdir(tmp_path)
    for label, recording in zip(FAULTS, inputs.recordings(), strict=True):
        np.save(f"{label}.npy", recording.samples)
    if name == "plant":
        (tmp_path / "plant.toml").write_text('machines.Fan = { rpm = 1772, points.DE.bearing = "6205" }')
    if name == "history":
        mbt.History("plant.db").add(mbt.simulate(), asset="Fan", time="2024-03-01")
    if name == "fetch":
        (tmp_path / "data/cwru").mkdir(parents=True)
        (tmp_path / "data/cwru/105.mat").symlink_to(cwru.locate(request.getfixturevalue("data"), 105))
    command, expected = COMMANDS[name]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        benchmark.pedantic(cli.main, (command.split(),))
    assert expected in printed.getvalue()
    benchmark.extra_info["measured"] = f"`mbt {command}`"
