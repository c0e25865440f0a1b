"""A whole diagnosis by the built-in model against the spectra alone of well-written envelope analysis."""

import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import mbt
from bench import envelope_peer
from mbt_kernels._cpu import threads
from mbt_kernels.envelope import bank, cpu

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

    grid = bank.Grid.of(25_600, 25_600.0, 30, 700)

    def diagnoses():
        return mbt.diagnose(samples, **options)

    def spectra():
        """What the machine's second core is worth with nothing to share. A virtual one may be half a core."""
        return threads.each(lambda rows: cpu.spectra(rows, grid).means, np.split(samples, 8))

    def on(count, job):
        with mock.patch.dict(os.environ, OMP_NUM_THREADS=count):
            return job()

    race(
        lambda: on("2", diagnoses),
        {"one thread": lambda: on("1", diagnoses)},
        shown={"spectra on one thread": lambda: on("1", spectra), "spectra on two": lambda: on("2", spectra)},
        check=labelled(*labels),
        target=1.8,
        rounds=5,
    )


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


def test_builtin_on_sensors(race):
    """Three axes are searched for their speed, and then two again at the speed of the third."""
    (_, samples, options), rng = simulated(63, 1, 25_600), np.random.default_rng(0)
    labels, axes = [], []
    for sensor, rpm in enumerate(rng.uniform(1_400, 2_144, 21)):
        label = FAULTS[sensor % len(FAULTS)]
        shaking = mbt.simulate(label, fs=25_600, rpm=rpm, seconds=1, seed=sensor).samples
        for axis in "xyz":
            heard = np.float32(shaking + rng.normal(0, shaking.std() / 4, len(shaking)))
            names = {"asset": f"pump {sensor}", "point": "DE", "channel": axis}
            axes.append(mbt.Recording(heard, 25_600, rpm=rpm, bearing="6205", **names))
            labels.append(label)
    alike = {"one array": lambda: mbt.diagnose(samples, **options)}
    race(lambda: mbt.diagnose(axes, device="cpu"), alike, check=labelled(*labels))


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
