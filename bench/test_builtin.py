"""A whole diagnosis by the built-in model against the spectra alone of classic envelope analysis."""

import itertools

import numpy as np
import pytest
import scipy.fft
import scipy.signal

import mbt


@pytest.mark.parametrize(
    ("fault", "fs", "rpm", "seconds", "target"),
    [
        ("inner", 12_000, 1_772, 10, 2),
        ("normal", 12_000, 1_772, 10, 2),
        ("outer", 25_600, 2_950, 10, 2),
        ("outer", 48_000, 1_772, 10, 2),
        ("ball", 100_000, 600, 10, 2),
        ("outer", 12_000, 1_772, 100, 2),
        ("outer", 20_480, 2_000, 1, 1),
    ],
)
def test_builtin_diagnosis(race, fault, fs, rpm, seconds, target):
    record = mbt.simulate(fault, fs=fs, rpm=rpm, seconds=seconds)
    edges = np.linspace(0.04, 0.45, 9) * fs
    # The peer's filters are designed beforehand and run once, forwards.
    filters = [
        scipy.signal.butter(4, band, "band", fs=fs, output="sos") for band in itertools.pairwise(edges)
    ]

    def classic():
        bands = (scipy.signal.sosfilt(sos, record.samples) for sos in filters)
        return [np.abs(scipy.fft.rfft(np.abs(scipy.signal.hilbert(band)))) for band in bands]

    def check(results):
        assert results[0].label == fault

    work = {"bytes": record.samples.nbytes}
    race(
        lambda: mbt.diagnose(record, device="cpu"), {"scipy": classic}, check=check, target=target, work=work
    )
