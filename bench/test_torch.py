"""Forward plus backward through the scalogram and the transform, against libraries that have gradients."""

import numpy as np
import pytest
import torch

import mbt.nn
from bench import peers
from mbt_kernels.cwt.filters import WAVELETS, wavelet
from mbt_kernels.cwt.geometry import BOTTOM, TOP, row_scales
from mbt_kernels.cwt_grad import to_images


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(0))


def step(layer, x, grad):
    return lambda: torch.autograd.grad(layer(x), x, grad)[0]


@pytest.mark.parametrize(
    ("batch", "length", "size"), [(1, 1024, 256), (16, 1024, 256), (16, 512, 64), (2, 12_000, 224)]
)
def test_scalogram_layer(race, batch, length, size):
    ptwt, torchcwt, rows = peers.need("ptwt"), peers.need("torchcwt.cwt"), size // 2
    x, grad = noise(batch, length).requires_grad_(), noise(batch, 3, size, size)
    layer = mbt.nn.Scalogram(length=length, size=size)

    def by_ptwt(x):
        views = [ptwt.cwt(x, row_scales(name, size).clip(min=1), name)[0] for name in WAVELETS]
        return to_images([view.transpose(0, 1).abs().float() for view in views], size, size)

    def by_torchcwt(x):  # It has only Morlets. These are about as long as mbt's three, or shorter.
        views = [torchcwt.cwt_torch(x, 1, BOTTOM, TOP, rows, fb=cycles)[0] for cycles in (0.8, 0.25, 0.87)]
        return to_images([view.abs() for view in views], size, size)

    def check(found):
        exact, along = x.detach().double(), found.double() / found.norm()
        slope = ((layer(exact + 1e-6 * along) - layer(exact - 1e-6 * along)) * grad).sum() / 2e-6
        assert float(slope) == pytest.approx(float(found.norm()), rel=1e-2)

    rivals = {"ptwt": step(by_ptwt, x, grad), "torchcwt": step(by_torchcwt, x, grad)}
    race(step(layer, x, grad), rivals, check=check, target=3)


@pytest.mark.parametrize(("batch", "length"), [(1, 1000), (32, 1000), (1, 100_000)])
def test_cwt_with_gradient(race, batch, length):
    torchcwt, name = peers.need("torchcwt.cwt"), "cmor1.5-1.0"
    x, grad = noise(batch, length).requires_grad_(), noise(batch, 64, length, dtype=torch.complex64)
    scales = wavelet(name).peak / np.geomspace(0.4, 0.004, 64)

    def check(found):
        energy = (mbt.cwt(found, scales, name) * grad.conj()).real.sum()
        assert float(energy) == pytest.approx(float(found.square().sum()), rel=1e-3)

    rivals = {"torchcwt": step(lambda x: torchcwt.cwt_torch(x, 1, 0.004, 0.4, 64, fb=0.87)[0], x, grad)}
    race(step(lambda x: mbt.cwt(x, scales, name), x, grad), rivals, check=check, target=1)
