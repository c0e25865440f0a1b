"""What works in an environment that holds the default dependencies and nothing else, so no torch."""

import json
import os
import subprocess
import sysconfig
import textwrap
import tomllib
import venv
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import mbt
from mbt.nn.network import Network
from tests.conftest import ROOT
from tests.models.machines import FS, machine

STORED = ROOT / "tests/stored"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def distributions(requirements, extra=""):
    """Those that pip would install for them, by name."""
    found = {}
    for wanted in map(Requirement, requirements):
        if wanted.marker is None or wanted.marker.evaluate({"extra": extra}):
            one = metadata.distribution(wanted.name)
            found[one.name] = one
            for its_extra in wanted.extras or [""]:
                found |= distributions(one.requires or [], its_extra)
    return found


@pytest.fixture(scope="module")
def default():
    return distributions(PROJECT["dependencies"])


@pytest.fixture(scope="module")
def small(default, tmp_path_factory):
    """Run a script there, and return what it printed."""
    home = tmp_path_factory.mktemp("small")
    venv.create(home, symlinks=True)
    paths = sysconfig.get_paths("venv", {"base": home, "platbase": home})
    tops = {file.parts[0]: one.locate_file(file.parts[0]) for one in default.values() for file in one.files}
    for name in tops.keys() - {"..", "__pycache__"}:
        Path(paths["purelib"], name).symlink_to(tops[name])

    def run(script):
        command = [Path(paths["scripts"], "python"), "-c", textwrap.dedent(script)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "kernels")])}
        done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_the_default_install_is_under_1_1_gigabytes_and_the_gpu_extras_add_torch(default):
    assert "torch" not in default
    files = (Path(file.locate()) for one in default.values() for file in one.files)
    assert sum(file.stat().st_size for file in files if file.exists()) < 1.1e9
    assert all("mbt-xai[torch]" in PROJECT["optional-dependencies"][extra] for extra in ("cuda", "cuda12"))


def test_the_demo_with_its_history_and_report(small):
    printed = small("""
        import pathlib, mbt.cli
        mbt.cli.main(["demo", "--report", "demo.html"])
        assert "<html" in pathlib.Path("demo.html").read_text("utf-8")
    """)
    assert "outer" in printed


def test_the_built_in_model_explains_and_is_saved_and_an_svm_trains(small):
    printed = small("""
        import mbt
        from mbt.models.builtin import shipped
        shipped().save("own.mbt")
        (found,) = mbt.diagnose(mbt.simulate("outer"), model="own.mbt", explain=True)
        found.plot().savefig("evidence.png")
        labels = ["normal", "inner"]
        model = mbt.train([mbt.simulate(label, seconds=6) for label in labels], labels, model="svm")
        print(found.label, *model.labels)
    """)
    assert sorted(printed.split()) == ["inner", "normal", "outer"]


def test_every_stored_model_and_any_patch_answer_as_they_do_beside_torch(small, tmp_path):
    stored = mbt.load(STORED / "format2-compact.mbt")
    odd = replace(stored.architecture, patch=(64, 128))
    assert not odd.for_kernel.fits
    replace(stored, architecture=odd, weights=Network.seeded(odd, 0).arrays()).save(tmp_path / "odd.mbt")
    np.save(tmp_path / "signal.npy", machine("inner", seed=7))
    paths = [str(path) for path in (*sorted(STORED.glob("*.mbt")), tmp_path / "odd.mbt")]
    printed = small(f"""
        import json, mbt, numpy as np
        signal = np.load({str(tmp_path / "signal.npy")!r})
        for path in {paths}:
            mbt.load(path).save("again.mbt")
            (found,) = mbt.diagnose(signal, fs={FS}, model="again.mbt", explain=True)
            relevance = getattr(found.evidence, "relevance", np.empty(0))
            print(json.dumps([found.label, found.probabilities, relevance.tolist()]))
    """)
    for path, line in zip(paths, printed.splitlines(), strict=True):
        label, probabilities, relevance = json.loads(line)
        (wanted,) = mbt.diagnose(machine("inner", seed=7), fs=FS, model=path, explain=True)
        assert label == wanted.label and probabilities == pytest.approx(wanted.probabilities, abs=1e-5)
        if "svm" not in path and "knn" not in path:
            np.testing.assert_allclose(relevance, wanted.evidence.relevance, atol=1e-4)


def test_whatever_needs_torch_names_its_extra(small):
    calls = {
        "mbt.train([mbt.simulate()], ['outer'])": "torch",
        "mbt.nn.Scalogram()": "torch",
        "model.to_torch()": "torch",
        "model.network": "torch",
        "faithfulness([])": "torch",
        "reproduce('paper')": "torch",
        "model.to_onnx('model.onnx')": "onnx",
        "mbt.diagnose(mbt.simulate(), model=model, device='cuda')": "cuda",
    }
    printed = small(f"""
        import sys, mbt, mbt.cli
        from mbt import *
        model = mbt.load({str(STORED / "format2-compact.mbt")!r})
        for call in {list(calls)}:
            try:
                eval(call)
            except mbt.MbtError as error:
                print(error)
        sys.stderr = sys.stdout
        mbt.cli.main(["reproduce", "paper"])
    """)
    for line, extra in zip(printed.splitlines(), [*calls.values(), "torch"], strict=True):
        assert f'pip install ".[{extra}]"' in line
