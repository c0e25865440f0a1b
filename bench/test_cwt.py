"""The scalogram and the bare transform on a CPU."""

import os

import numpy as np
import pytest
import torch

import mbt
from bench import inputs, peers
from mbt_kernels.cwt import geometry, reference
from mbt_kernels.cwt.filters import WAVELETS, wavelet

# Two inverse FFTs of 2,048 points per scale, at the customary 5 N log2 N.
SCALOGRAM_FLOPS = 2 * geometry.ROWS * 5 * 2048 * 11


def race_scalogram(race, windows, rivals, target):
    def check(images):
        np.testing.assert_allclose(images[-1], reference.scalogram(windows[-1]), atol=1e-4)

    work = {"flops": len(windows) * SCALOGRAM_FLOPS}
    race(lambda: mbt.scalogram(windows, fs=inputs.FS), rivals, check=check, target=target, work=work)


def test_scalogram_against_pywavelets(race):
    pywt, windows = peers.need("pywt"), inputs.windows(32)

    def three():
        return [pywt.cwt(windows, geometry.row_scales(name), name, method="fft") for name in WAVELETS]

    race_scalogram(race, windows, {"PyWavelets": three}, 10)


@pytest.mark.parametrize(("batch", "target"), [(32, 2), (1, 1.5)])
def test_scalogram_against_fcwt(race, batch, target):
    windows = inputs.windows(batch)
    race_scalogram(race, windows, peers.three_bare_transforms(windows), target)


@pytest.mark.parametrize(
    ("batch", "length", "target"),
    [(1, 1000, 1), (1, 10_007, 1), (1, 100_000, 1), (1, 1_000_000, 1), (32, 1000, 2), (32, 10_007, 2)],
)
def test_cwt(race, batch, length, target):
    """64 complex Morlet scales, from 0.4 down to 0.004 cycles a sample."""
    os.environ["SSQ_PARALLEL"] = "1"
    ssq, torchcwt, name = peers.need("ssqueezepy"), peers.need("torchcwt.cwt"), "cmor1.5-1.0"
    x = np.random.default_rng(0).standard_normal((batch, length), np.float32)
    frequencies = np.geomspace(0.4, 0.004, 64)
    scales, morlet = wavelet(name).peak / frequencies, ssq.Wavelet(("morlet", {"mu": 6, "dtype": "float32"}))
    rivals = peers.fcwt_runs(x, 0.004, 0.4, 64) | {
        "ssqueezepy": lambda: ssq.cwt(x, morlet, 6 / (2 * np.pi * frequencies), padtype="zero"),
        "torchcwt": lambda: torchcwt.cwt_torch(torch.from_numpy(x), 1, 0.004, 0.4, 64),
    }

    def check(rows):
        np.testing.assert_allclose(rows[-1, ::21], reference.cwt(x[-1], scales[::21], name), atol=1e-4)

    race(
        lambda: mbt.cwt(x, scales, name), rivals, check=check, target=target, work={"bytes": 8 * 64 * x.size}
    )
