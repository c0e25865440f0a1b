"""A batch on a GPU gets the CPU's answers. Without a GPU, a strict stand-in for CuPy runs the same code."""

import contextlib
import sys

import numpy as np
import pytest

import mbt
from mbt.core import devices
from mbt_kernels import arrays
from mbt_kernels.envelope import bank, gpu_searches
from tests.kernels import strict_cupy

FAULTS = ["normal", "inner", "outer", "ball"]
SHAFTS = {
    "motor": {"poles": 4, "vanes": 5},
    "wheel": {"from": "motor", "teeth": [23, 71]},
    "fan": {"from": "motor", "pulleys": [160, 280], "belt": 1800},
}


@pytest.fixture
def stand_in(monkeypatch):
    import torch

    monkeypatch.setitem(sys.modules, "cupy", strict_cupy.module)
    monkeypatch.setattr(devices, "resolve", lambda device, **_: device)
    monkeypatch.setattr(arrays, "_shared_stream", lambda _: contextlib.nullcontext())
    monkeypatch.setattr(torch.cuda.nvtx, "range", lambda _: contextlib.nullcontext())
    strict_cupy.fetched.clear()


@pytest.fixture(params=["stand-in", pytest.param("cupy", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    monkeypatch.setattr(gpu_searches, "_LEAST_VALUES", 0)


def agreed(rows, **options):
    """The GPU's diagnoses, once they are found to be the CPU's. Their spectra differ by what folds."""
    found, wanted = (mbt.diagnose(np.float32(rows), device=device, **options) for device in ("cuda:0", "cpu"))
    for ours, theirs in zip(found, wanted, strict=True):
        assert (ours.label, ours.faults, ours.rpm_source) == (theirs.label, theirs.faults, theirs.rpm_source)
        assert [each.kind for each in ours.findings] == [each.kind for each in theirs.findings]
        assert ours.probabilities == pytest.approx(theirs.probabilities, abs=0.03)
        assert (ours.rpm or 0) == pytest.approx(theirs.rpm or 0, rel=1e-3)
        assert ours.levels.bands == pytest.approx(theirs.levels.bands, rel=1e-3)
        assert (ours.levels.velocity_rms or 0) == pytest.approx(theirs.levels.velocity_rms or 0, rel=1e-3)
    return found


@pytest.mark.parametrize("seed", range(15))
def test_random_machines_under_all_that_may_be_known(gpu, seed):
    rng = np.random.default_rng(seed)
    fs, rpm, seconds = float(rng.choice([12_000, 20_480])), rng.uniform(1200, 3000), rng.uniform(0.8, 1.5)
    records = [
        mbt.simulate(fault, fs=fs, rpm=rpm, seconds=seconds, snr_db=6, harsh=True, seed=4 * seed + row)
        for row, fault in enumerate(FAULTS)
    ]
    speed = [
        {"rpm": 1.02 * rpm},
        {"rpm": (0.7 * rpm, 1.4 * rpm)},
        {"rpm": np.full(len(records[0].samples), rpm)},
        {"rpm": (0.3 * rpm, 1.1 * rpm)},
        {},
    ][seed % 5]
    bearing = ["6205", ["6312", "6205"], None][seed % 3]
    agreed([record.samples for record in records], fs=fs, bearing=bearing, unit="g", **speed)


@pytest.mark.parametrize("rpm", [1485, (900, 1600)])
def test_a_plants_own_lines_are_named_and_erased(gpu, rpm):
    point = {"bearing": "6205", "unit": "g"}
    plant = {"mains": 50, "machines": {"drive": {"shafts": SHAFTS, "points": {"DE": point}}}}
    options = {"plant": mbt.Plant(plant), "asset": "drive", "fs": 12_000}
    faults = ["normal", "tooth", ["tooth", "outer"], "belt", "buzz"]
    rows = [
        0.01 * mbt.simulate(each, rpm=1485, seconds=2, snr_db=6, drift=0, **options).samples
        for each in faults
    ]
    found = agreed(rows, rpm=rpm, **options)
    assert found[2].faults == ("outer",) and "gear" in [each.kind for each in found[2].findings]


def test_tracking_evidence_and_a_narrow_bandwidth_get_their_spectra(gpu):
    rows = [
        mbt.simulate("outer", seconds=3, snr_db=6, seed=1, drift=drift).samples for drift in (0, 0.1, 0.4)
    ]
    lines = np.fft.rfft(mbt.simulate("normal", seconds=3).samples)
    lines[len(lines) // 8 :] *= 1e-3
    rows.append(np.fft.irfft(lines))
    for explain in (False, True):
        found = agreed(rows, fs=12_000, rpm=1772, bearing="6205", explain=explain)
        assert [each.rpm_source == "tracked" for each in found] == [False, True, True, False]
        assert found[3].label == "inconclusive"
    assert all(
        isinstance(each.evidence.order_map.inputs, np.ndarray) and each.packed_spectra for each in found[:3]
    )


@pytest.mark.parametrize(("length", "fs"), [(256, 1_000), (300, 100_000), (2_000, 48_000)])
@pytest.mark.parametrize("rpm", [None, 20_000, (60, 30_000)])
def test_the_shortest_recordings(gpu, length, fs, rpm):
    agreed(np.random.default_rng(length).standard_normal((2, length)), fs=fs, rpm=rpm, bearing="6205")


def test_no_spectrum_or_image_of_a_steady_batch_comes_to_the_host(stand_in, monkeypatch):
    faults = FAULTS[:3]  # A ball's fault has lines at the cage's rate, which the host attributes.
    rows = [mbt.simulate(fault, seconds=1, snr_db=6, drift=0).samples for fault in faults]
    options = {"fs": 12_000, "rpm": 1772, "bearing": "6205"}
    agreed(rows, **options)
    large = {shape for shape in strict_cupy.fetched if len(shape) > 2 and shape[1] == bank.ROWS}
    assert large  # So few are searched on the host.
    monkeypatch.setattr(gpu_searches, "_LEAST_VALUES", 0)
    strict_cupy.fetched.clear()
    assert [each.label for each in agreed(rows, **options)] == faults
    assert sum(map(np.prod, strict_cupy.fetched)) < len(rows) * 12_000  # Most of it is the combs' cells.
    assert all(shape[0] == len(rows) for shape in strict_cupy.fetched)


def test_a_sensors_axes_follow_the_one_that_was_tracked(gpu):
    shaking = mbt.simulate("outer", seconds=3, snr_db=6, seed=1, drift=0.1).samples
    rows = [shaking, np.random.default_rng(0).standard_normal(len(shaking))]
    sensor = {"asset": "pump", "point": "DE", "time": "2024-01-01"}
    found = agreed(rows, fs=12_000, rpm=1772, bearing="6205", **sensor)
    assert [(each.label, each.rpm_source) for each in found] == [("outer", "tracked")] * 2
