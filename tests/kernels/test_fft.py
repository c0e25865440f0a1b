import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from mbt_kernels._cpu import fft
from mbt_kernels._cpu.simd import LANES
from tests.conftest import ROOT

inverse = numba.njit(lambda *args: fft.inverse(*args))
spectrum = numba.njit(lambda *args: fft.spectrum(*args))


def complex_noise(*shape):
    return np.random.default_rng(shape).standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


@pytest.mark.parametrize("low", [False, True])
@pytest.mark.parametrize(
    "size", [2, 6, 8, 9, 10, 12, 15, 24, 32, 81, 105, 128, 600, 1280, 2048, 3 * 4096, 16 * 49]
)
def test_inverse_equals_numpy(size, low):
    bins, factors, plan = complex_noise(size, LANES), complex_noise(size), fft.plan(size)
    bins[size // 4 :] *= not low
    source = np.stack([bins.real, bins.imag], axis=1)[plan.order].ravel()
    work = np.full_like(source, np.nan)
    inverse(source, factors[plan.order].view(np.float32), plan, work, low)
    re, im = work.reshape(size, 2, LANES).swapaxes(0, 1)
    expected = np.fft.ifft(bins * factors[:, None], axis=0, norm="forward")
    np.testing.assert_allclose(re + 1j * im, expected, atol=4e-6 * size**0.5)


@pytest.mark.parametrize("size", [256, 768, 1280, 4096])
def test_spectrum_equals_numpy(size):
    x, found = complex_noise(size).real.copy(), np.full(2 * size, np.nan, np.float32)
    spectrum(x, fft.real_plan(size), np.full(4 * size, np.nan, np.float32), found)
    expected = np.fft.fft(x)[fft.plan(size).order]
    np.testing.assert_allclose(found.view(np.complex64), expected, atol=2e-6 * size**0.5)


@pytest.mark.skipif(LANES == 8, reason="every other test runs on eight lanes here")
def test_the_kernels_are_right_on_eight_lanes_too():
    chosen = "equals_numpy or odd_shapes or scalogram_equals or (equals_torch and 0-1)"
    files = [f"tests/kernels/test_{name}.py" for name in ("fft", "cwt", "encoder")]
    narrow = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    command = [sys.executable, "-m", "pytest", "-q", *files, "-k", f"({chosen}) and not gpu"]
    result = subprocess.run(command, cwd=ROOT, env=narrow, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
