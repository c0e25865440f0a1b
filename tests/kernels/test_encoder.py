from dataclasses import replace

import numpy as np
import pytest
import torch

from mbt.models.transformer.training import PRESETS
from mbt.nn.architecture import Architecture
from mbt.nn.network import Network
from mbt.nn.relevance import as_shares
from mbt.nn.traceback import token_relevance
from mbt_kernels.encoder import cpu, int8, reference, weights

COMPACT = PRESETS["compact"].architecture
TARGETS = np.array([1, -1, 0])
ARCHITECTURES = [
    COMPACT,
    replace(COMPACT, banded=False, heads=1, outputs=11),
    replace(COMPACT, depth=0, gate=False, image=(1, 256, 256)),
    replace(COMPACT, patch=(128, 64), image=(2, 256, 256), banded=False, pool=(4, 8)),
    Architecture((2, 6, 20), (3, 5), dim=16, depth=1, heads=2, outputs=2),
    Architecture((3, 8, 180), (1, 36), dim=48, depth=2, heads=2, outputs=2, mlp_ratio=2, pool=(1, 2)),
    Architecture((3, 8, 1024), (4, 32), dim=48, depth=3, heads=6, outputs=2, mlp_ratio=1, banded=True),
]


def perturbed(architecture, sharpness=1):
    """A network, three images with their means, and a blank one."""
    network, rng = Network.seeded(architecture, 1).requires_grad_(False), torch.Generator().manual_seed(0)
    for name, weight in network.named_parameters():  # Norms start as the identity, which would hide them.
        weight += 0.05 * torch.randn(weight.shape, generator=rng)
        if "qkv" in name:
            weight[: architecture.dim] *= sharpness
    images = torch.rand((4, *architecture.image), generator=rng)
    return network, (images[1:], images[1:].mean((2, 3))), images[:1]


def by_kernel(network, batch, blank, integers=False):
    arrays, shape = [each.numpy() for each in batch], network.architecture.for_kernel
    forward = weights.pack(network.arrays(), shape, integers=integers)
    rest = cpu.embed(forward, blank.numpy(), blank.mean((2, 3)).numpy())
    found = cpu.trace(forward, weights.reversed_from(forward), *arrays, rest, TARGETS)
    np.testing.assert_array_equal(cpu.classify(forward, *arrays), found[0])
    return found


@pytest.mark.parametrize("sharpness", [1, 30])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_kernel_equals_torch_and_autograd(architecture, sharpness):
    assert architecture.for_kernel.fits
    network, batch, blank = perturbed(architecture, sharpness)
    logits, relevance, gates = by_kernel(network, batch, blank)
    wanted = token_relevance(network, *batch, torch.tensor(TARGETS), network.embed(blank))
    np.testing.assert_allclose(logits, wanted[0], atol=2e-5, rtol=0)
    shares = [as_shares(each, architecture.grid) for each in (relevance, wanted[1].numpy())]
    np.testing.assert_allclose(*shares, atol=3e-5, rtol=0)
    np.testing.assert_allclose(gates, network.gate(batch[1]), atol=1e-6)


@pytest.mark.parametrize(
    "architecture", [*ARCHITECTURES, replace(COMPACT, patch=(64, 64)), replace(COMPACT, patch=(256, 256))]
)
def test_the_reference_equals_torch_and_autograd(architecture):
    network, batch, blank = perturbed(architecture)
    state, shape = architecture.weights_among(network.arrays()), architecture.for_kernel
    assert state.keys() == network.state_dict().keys()
    found = reference.trace(
        state, shape, batch[0].numpy(), reference.embed(state, shape, blank.numpy()), TARGETS
    )
    wanted = token_relevance(network, *batch, torch.tensor(TARGETS), network.embed(blank))
    for one, other in zip(found, (*wanted, network.gate(batch[1])), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4 * float(other.abs().max()), rtol=0)


@pytest.mark.parametrize("shares", [2, 3])
def test_threads_that_share_an_image_find_the_same(shares, monkeypatch):
    case = perturbed(ARCHITECTURES[-1])
    alone = by_kernel(*case)
    monkeypatch.setattr(cpu, "_SHARE", 1)
    monkeypatch.setenv("OMP_NUM_THREADS", str(shares))
    for one, other in zip(by_kernel(*case), alone, strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.mark.skipif(not int8.AVAILABLE, reason="needs an x86 CPU with AVX2")
@pytest.mark.parametrize("architecture", [COMPACT, ARCHITECTURES[-2]])
def test_integers_are_within_a_few_percent(architecture):
    case = perturbed(architecture)
    for rough, exact in zip(by_kernel(*case, integers=True)[:2], by_kernel(*case), strict=False):
        assert 1e-4 < np.linalg.norm(rough - exact) / np.linalg.norm(exact) < 0.05


@pytest.mark.parametrize("shape", [np.ones, np.eye, lambda size: -np.tri(size)])
def test_no_bytes_can_overflow_a_sum_in_16_bits(shape):
    matrix = np.float32(shape(65) * np.ones((65, 65)))[:64]
    counts = int8.quantised(matrix)[:, :16].copy().view(np.int8).reshape(64, -1, 4, 2, 2).astype(int)
    worst = max(255 * np.maximum(sign * counts, 0).sum((2, 4)).max() for sign in (1, -1))
    assert 30_000 < worst < 2**15


def test_shapes_that_do_not_fill_vectors_are_not_for_the_kernel():
    assert not replace(COMPACT, patch=(64, 64)).for_kernel.fits
    assert not replace(COMPACT, heads=16).for_kernel.fits
