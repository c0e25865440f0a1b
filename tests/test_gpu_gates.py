"""The GPU gates' own logic, with the CPU as the device and nothing timed."""

import inspect

import pytest

from bench import inputs
from bench import test_gpu as gates
from tests.conftest import ROOT


@pytest.mark.parametrize("name", [name for name in vars(gates) if name.startswith("test_")])
def test_gate_checks_its_output_and_has_a_target(name, compact, monkeypatch):
    raced, model = [], inputs.model
    monkeypatch.setattr(inputs, "model", lambda name: compact if name == "compact" else model(name))

    def race(ours, peers=None, *, check, target=None, limit_ms=None, **_):
        check(ours())
        for peer in (peers or {}).values():
            peer()
        raced.append(target or limit_ms)

    gate = getattr(gates, name)
    gate(race, "cpu", *([2] if "batch" in inspect.signature(gate).parameters else []))
    assert len(raced) == 1 and raced[0] > 0


def test_make_gpu_needs_no_library_of_the_files_the_report_or_the_peers(fresh_python):
    script = f"""
        import sys, pytest
        sys.modules.update(dict.fromkeys(["plotly", "psutil", "pywt", "shap", "soundfile"]))
        asked = ["--collect-only", "-qq", "-m", "gpu", {str(ROOT / "tests")!r}]
        assert pytest.main(asked) == 0
        import bench.conftest, bench.test_gpu, mbt
        print(mbt.diagnose(mbt.simulate(), explain=True)[0].label)
    """
    assert fresh_python(script).endswith("outer\n")
