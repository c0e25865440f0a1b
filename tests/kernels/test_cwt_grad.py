import weakref

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import mbt.nn
from mbt_kernels.cwt import reference
from mbt_kernels.cwt.filters import WAVELETS
from mbt_kernels.cwt.geometry import row_scales
from mbt_kernels.cwt_grad import cpu, gpu, portable, to_images

# Out of order, one twice, and more than fill a vector.
SCALES = np.array([1, 30, 2, 7, 7, 300, *range(8, 21)], float)


def noise(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


@pytest.mark.parametrize("path", [cpu, gpu])
@pytest.mark.parametrize(
    ("name", "length", "filters"),
    [("morl", 1, "exact"), ("mexh", 50, "pywt"), ("morl", 30_000, "exact"), ("cmor1.5-1.0", 30_000, "pywt")],
)
def test_the_adjoint_moves_the_transform_across_an_inner_product(path, name, length, filters):
    x = noise(2, length)
    rows = mbt.cwt(x, SCALES, name, filters=filters)
    grad = noise(*rows.shape, dtype=rows.dtype)
    moved = (path.adjoint(grad, SCALES, name, filters) * x).sum(1)
    torch.testing.assert_close(moved, (grad.conj() * rows).real.sum((1, 2)), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", ["mexh", "cmor1.5-1.0"])
def test_cwt_has_the_gradients_of_finite_differences(name):
    x = noise(2, 1, 12).requires_grad_()
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda x: mbt.cwt(x, [1, 2.5], name), x, fast_mode=True)


def test_scales_that_want_a_gradient_are_refused():
    with pytest.raises(mbt.InputError, match="scales"):
        mbt.cwt(noise(16), torch.ones(2, requires_grad=True), "morl")


@pytest.mark.parametrize(("length", "height", "width"), [(20, 5, 64), (256, 34, 32), (9001, 17, 33)])
def test_every_path_draws_the_references_coefficients(length, height, width):
    x = noise(2, length)
    plain = [abs(reference.cwt(x[1].numpy(), row_scales(name, height), name)) for name in WAVELETS]
    expected = to_images(torch.tensor(np.array(plain))[:, None].unbind(), height, width)
    for path in (cpu, gpu, portable):
        found = path.images(x.float(), WAVELETS, height, width)
        torch.testing.assert_close(found[1:], expected.float(), atol=1e-5, rtol=0)
    grad = noise(2, 3, height, width)
    by_autograd = gpu.images_adjoint(grad, x, WAVELETS)
    by_kernel = cpu.images_adjoint(grad.float(), x.float(), WAVELETS)
    assert (by_kernel - by_autograd).norm() < 1e-3 * by_autograd.norm()


def test_a_gpus_steps_read_no_value_and_keep_none_of_the_callers_memory():
    """As a CUDA graph demands. A meta tensor has no values, and a dispatch mode sees one thread's tensors."""
    made = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor):
                made.append(weakref.ref(result))
            return result

    x = torch.empty(2, 77, device="meta")
    with Watch():
        images = gpu.images(x, WAVELETS, 9, 11)
    assert len(made) > 10 and all(each() is None or each() is images for each in made)
    assert gpu.images_adjoint(images, x, WAVELETS).shape == x.shape


@pytest.mark.gpu
def test_a_gpus_gradients_are_the_cpus():
    layers = (
        lambda x: mbt.cwt(x, SCALES, "cmor1.5-1.0").abs(),
        lambda x: mbt.scalogram(x, fs=1),
        mbt.nn.Scalogram(size=(31, 100)),
    )
    for layer in layers:
        inputs = [
            noise(3, 1024, dtype=torch.float32).to(device).requires_grad_() for device in ("cpu", "cuda")
        ]
        here, there = (torch.autograd.grad(layer(x).square().sum(), x)[0].cpu() for x in inputs)
        assert (here - there).norm() < 1e-2 * here.norm()
