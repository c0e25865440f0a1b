"""Every public function on inputs that nothing was tuned to. Each gate is a ratio to mbt's own best case."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import mbt
from bench import inputs, machine
from bench.inputs import FS

SCALES = np.geomspace(4, 200, 32)
CALLS = {
    "cwt": lambda x: mbt.cwt(x, SCALES, "morl"),
    "scalogram": lambda x: mbt.scalogram(x, fs=FS),
    "features": lambda x: mbt.features(x, fs=FS),
    "compact": lambda x: mbt.diagnose(x, fs=FS, model=inputs.model("compact"), device="cpu"),
    "svm": lambda x: mbt.diagnose(x, fs=FS, model=inputs.model("svm")),
    "built-in": lambda x: mbt.diagnose(
        x, fs=FS, rpm=inputs.recordings()[2].rpm, bearing="6205", device="cpu"
    ),
}
FORMS = {
    "float64": lambda x: x.astype(np.float64),
    "int16": lambda x: x.astype(np.int16),
    "torch": torch.from_numpy,
    "strided": np.asfortranarray,
}


def signal(samples):
    """An outer-race fault in whole counts, so that every number type holds the same values."""
    x = inputs.recordings()[2].samples
    return np.resize((x * 20000 / np.abs(x).max()).round().astype(np.float32), samples)


def numbers(result):
    if isinstance(result, mbt.Diagnoses):
        return np.array([list(each.probabilities.values()) for each in result])
    return np.asarray(result)


def moved(name, x):
    """The bytes that a call must read and write."""
    samples = np.asarray(x)
    each = {"cwt": len(SCALES) * (4 if samples.dtype == np.float32 else 8), "scalogram": 3 * 64 * 4}
    return {"bytes": samples.nbytes + samples.size * each.get(name, 0)}


def answered(result):
    assert numbers(result).size and np.isfinite(numbers(result)).all()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CALLS)
def test_number_types(race, name, form):
    """At most three times the cost of contiguous float32. Double precision alone doubles a transform's."""
    usual = signal((32, 1024) if name in ("scalogram", "compact") else (3, 120_000))
    given, expected = FORMS[form](usual), numbers(CALLS[name](usual))

    def check(found):
        np.testing.assert_allclose(numbers(found), expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())

    race(
        lambda: CALLS[name](given),
        {"float32": lambda: CALLS[name](usual)},
        check=check,
        target=1 / 3,
        work=moved(name, given),
    )


@pytest.mark.parametrize("name", [name for name in CALLS if name != "scalogram"])
def test_prime_length(race, name):
    """An FFT of prime length costs two complex ones of twice the size, but it is not all of the work."""
    prime, round_ = signal(119_993), signal(120_000)
    peers = {"120,000 samples": lambda: CALLS[name](round_)}
    race(lambda: CALLS[name](prime), peers, check=answered, target=1 / 5, work=moved(name, prime), rounds=1)


@pytest.mark.parametrize(
    ("name", "few", "many"),
    [
        ("cwt", (1000, 1024), (10_000, 1024)),
        ("scalogram", (100, 1024), (1000, 1024)),
        ("features", (1000, 4800), (10_000, 4800)),
        ("compact", (200, 1024), (2000, 1024)),
        ("svm", (1000, 4800), (10_000, 4800)),
        ("built-in", (10, 120_000), (100, 120_000)),
        ("features", (360 * FS,), (3600 * FS,)),
        ("svm", (360 * FS,), (3600 * FS,)),
        ("built-in", (360 * FS,), (3600 * FS,)),
    ],
    ids=lambda value: value if isinstance(value, str) else "x".join(map(str, value)),
)
def test_ten_times_the_size(race, name, few, many):
    """Ten times the input takes at most twenty times as long."""
    small, large = signal(few), signal(many)
    peers = {"a tenth, ten times": lambda: CALLS[name](small)}
    race(
        lambda: CALLS[name](large),
        peers,
        check=answered,
        target=0.5,
        peer_scale=10,
        work=moved(name, large),
        rounds=1,
    )


@pytest.mark.parametrize("name", CALLS)
def test_threads(race, name, monkeypatch):
    """All threads are never much slower than one."""
    x = signal((64, 1024) if name in ("scalogram", "compact") else (8, 120_000))

    def on_one():
        with monkeypatch.context() as patch, machine.one_torch_thread():
            patch.setenv("OMP_NUM_THREADS", "1")
            return CALLS[name](x)

    def check(found):
        np.testing.assert_allclose(numbers(found), numbers(on_one()), rtol=1e-4, atol=1e-4)

    race(lambda: CALLS[name](x), {"one thread": on_one}, check=check, target=0.8, work=moved(name, x))


def test_an_hour_with_compact_needs_under_a_gigabyte(benchmark, tmp_path):
    """Peak memory of a fresh process, libraries included, less the signal."""
    inputs.model("compact").save(tmp_path / "compact.mbt")
    np.save(tmp_path / "hour.npy", signal(3600 * FS))
    script = f"""
import re, numpy, mbt
x = numpy.load("hour.npy")
assert mbt.diagnose(x, fs={FS}, model="compact.mbt", explain=True, device="cpu")[0].probabilities
print(1024 * int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) - x.nbytes)
"""
    beyond = int(
        benchmark.pedantic(subprocess.check_output, ([sys.executable, "-c", script],), {"cwd": tmp_path})
    )
    benchmark.extra_info["measured"] = f"{beyond / 1e6:.0f} MB beyond the signal"
    assert beyond < 1e9
