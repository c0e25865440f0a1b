"""A whole diagnosis by the built-in model against the spectra alone of well-written envelope analysis."""

import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import mbt
from bench import envelope_peer

FAULTS = ("outer", "normal", "inner", "normal")


def simulated(count, seconds, fs, rpm=1_772):
    """Their labels, and the records as one float32 array with its options."""
    labels = [FAULTS[seed % len(FAULTS)] for seed in range(count)]
    records = [
        mbt.simulate(label, fs=fs, rpm=rpm, seconds=seconds, seed=seed) for seed, label in enumerate(labels)
    ]
    samples = np.array([record.samples for record in records], np.float32)
    return labels, samples, {"fs": fs, "rpm": rpm, "bearing": "6205", "device": "cpu"}


def labelled(*labels):
    def check(results):
        assert np.mean([result.label == label for result, label in zip(results, labels, strict=True)]) >= 0.9

    return check


@pytest.mark.parametrize(
    ("count", "seconds", "fs", "target"),
    [(1, 1, 12_000, 4), (64, 1, 25_600, 3), (16, 4, 25_600, 4), (1, 8, 51_200, 6), (1, 100, 12_000, 2)],
)
def test_builtin_diagnosis(race, count, seconds, fs, target):
    labels, samples, options = simulated(count, seconds, fs)
    eight = envelope_peer.runs(samples, fs, envelope_peer.DEVIATIONS[:1])
    race(
        lambda: mbt.diagnose(samples, **options),
        envelope_peer.runs(samples, fs),
        shown={f"{name}, eight bands": run for name, run in eight.items()},
        check=labelled(*labels),
        target=target,
        work={"bytes": samples.nbytes},
        job=f"{'One record' if count == 1 else f'{count} records'} of {seconds} s at {fs / 1000:g} kHz",
    )


def test_builtin_on_two_threads_against_one(race):
    labels, samples, options = simulated(64, 1, 25_600)

    def on(threads):
        with mock.patch.dict(os.environ, OMP_NUM_THREADS=threads):
            return mbt.diagnose(samples, **options)

    race(lambda: on("2"), {"one thread": lambda: on("1")}, check=labelled(*labels), target=1.8)


def test_builtin_on_a_route(race):
    """Each record has its own speed and length, against an array of their mean speed and length."""
    (labels, samples, options), rng = simulated(64, 1, 25_600), np.random.default_rng(0)
    own = zip(labels, rng.uniform(1_400, 2_144, 64), rng.uniform(0.8, 1.2, 64), strict=True)
    records = [
        mbt.simulate(label, fs=25_600, rpm=rpm, seconds=seconds, seed=seed)
        for seed, (label, rpm, seconds) in enumerate(own)
    ]
    route = [
        mbt.Recording(one.samples.astype(np.float32), one.fs, rpm=one.rpm, bearing="6205") for one in records
    ]
    alike = {"one array": lambda: mbt.diagnose(samples, **options)}
    race(lambda: mbt.diagnose(route, device="cpu"), alike, check=labelled(*labels), target=1 / 1.3)


@pytest.mark.parametrize(("fs", "seconds"), [(20_480, 1), (12_000, 10)])
def test_builtin_evidence(race, fs, seconds):
    """Explaining may take twice the time of the default call."""
    record = mbt.simulate("inner", fs=fs, seconds=seconds)
    plain = {"without evidence": lambda: mbt.diagnose(record, device="cpu")}
    race(lambda: mbt.diagnose(record, device="cpu", explain=True), plain, check=labelled("inner"), target=0.5)


def test_builtin_first_call(benchmark, tmp_path):
    """With no compiled kernel on disk. The imports are part of the call."""
    np.save(tmp_path / "x.npy", mbt.simulate().samples)
    script = (
        f"import time, numpy, mbt; x = numpy.load({str(tmp_path / 'x.npy')!r}); start = time.perf_counter(); "
        "assert mbt.diagnose(x, fs=12_000, rpm=1_772, bearing='6205')[0].label == 'outer'; "
        "print(time.perf_counter() - start)"
    )
    cold = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    printed = benchmark.pedantic(subprocess.check_output, ([sys.executable, "-c", script],), {"env": cold})
    benchmark.extra_info["seconds"] = seconds = float(printed)
    assert seconds < 8
