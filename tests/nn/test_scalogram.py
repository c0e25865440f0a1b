import numpy as np
import pytest
import torch

import mbt.nn
from tests.kernels.test_cwt_grad import noise


def test_the_layer_is_the_function_in_either_precision():
    x, layer = noise(2, 1, 1024) + 100, mbt.nn.Scalogram()
    expected = mbt.scalogram(x, fs=1)
    torch.testing.assert_close(layer(x), expected.double(), atol=1e-4, rtol=0)
    torch.testing.assert_close(layer(x.float()), expected, atol=1e-4, rtol=0)
    np.testing.assert_allclose(layer.axes(fs=12_000), mbt.scalogram_axes(fs=12_000))


@pytest.mark.parametrize(("length", "size"), [(40, (5, 7)), (16, 32)])
def test_the_layer_has_the_gradients_of_finite_differences(length, size):
    x = noise(2, length).requires_grad_()
    assert torch.autograd.gradcheck(mbt.nn.Scalogram(length=length, size=size), x, fast_mode=True)


def test_the_functions_gradient_is_the_layers():
    x, grad = noise(2, 1024).requires_grad_(), noise(2, 3, 256, 256)
    images = mbt.scalogram(x, fs=1)
    assert torch.equal(images, mbt.scalogram(x.detach(), fs=1))
    (found,) = torch.autograd.grad(images.mul_(2), x, grad.float() / 2)
    (expected,) = torch.autograd.grad(mbt.nn.Scalogram()(x), x, grad)
    assert (found - expected).norm() < 1e-2 * expected.norm()


def test_a_second_derivative_is_refused_and_not_wrong():
    x = noise(1024).requires_grad_()
    (first,) = torch.autograd.grad(mbt.scalogram(x, fs=1).square().sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        first.sum().backward()


def test_a_tone_peaks_on_its_row_at_any_size():
    layer = mbt.nn.Scalogram("cmor4-1.0", length=3000, size=(75, 10))
    image = layer(torch.sin(2 * torch.pi * 900 * torch.arange(3000) / 12_000))
    assert image.shape == (1, 75, 10) and 0 <= image.min() < 1e-6 and image.max() == 1
    assert layer.axes(fs=12_000)[1][image[0, :, 5].argmax()] == pytest.approx(900, rel=0.1)


@pytest.mark.parametrize("size", [256, 20])
def test_a_silent_window_has_no_gradient_and_a_nan_spoils_its_own_image(size):
    x = torch.stack([torch.full((1024,), 0.1), noise(1024).float(), noise(1024).float()])
    x[2, 5] = torch.nan
    images = mbt.nn.Scalogram(size=size)(x.requires_grad_())
    images.sum().backward()
    assert not images[0].any() and not x.grad[0].any() and x.grad[1].isfinite().all()
    assert images[1].isfinite().all() and images[2].isnan().all()


def test_a_wrong_length_is_refused_and_an_empty_batch_is_not():
    assert mbt.nn.Scalogram(length=64, size=8)(torch.zeros(0, 64)).shape == (0, 3, 8, 8)
    with pytest.raises(mbt.InputError, match="1024 samples"):
        mbt.nn.Scalogram()(torch.zeros(2, 2048))


def test_the_package_loads_without_torch(fresh_python):
    assert fresh_python("import sys, mbt.nn; print('torch' in sys.modules)").strip() == "False"


@pytest.mark.gpu
@pytest.mark.parametrize("size", [256, (31, 100)])
def test_a_cuda_graph_holds_the_layer_and_its_gradient(size):
    layer, (first, second) = mbt.nn.Scalogram(size=size), noise(2, 3, 1024).float().cuda()
    graphed = torch.cuda.make_graphed_callables(layer, (first.clone().requires_grad_(),))
    plain = mbt.nn.Scalogram(size=size)
    for x in (second.clone().requires_grad_(), first.clone().requires_grad_()):
        found, wanted = graphed(x), plain(x)
        torch.testing.assert_close(found, wanted)
        slopes = [torch.autograd.grad(images.square().sum(), x)[0] for images in (found, wanted)]
        assert (slopes[0] - slopes[1]).norm() < 1e-3 * slopes[1].norm()
