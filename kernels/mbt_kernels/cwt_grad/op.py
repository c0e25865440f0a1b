"""The transform and the scalogram under autograd. The latter is a torch op, so it compiles whole."""

import importlib.util
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mbt_kernels.cwt import cpu_scalogram
from mbt_kernels.cwt.geometry import SIDE, WINDOW
from mbt_kernels.cwt.gpu import scalogram_in_torch
from mbt_kernels.cwt_grad import cpu, gpu, portable

Map = Callable[[Tensor], Tensor]
_HAS_CUPY = importlib.util.find_spec("cupy") is not None


def _path(x: Tensor, dtype: torch.dtype) -> ModuleType:
    """An image in float64 serves to check gradients, and is not worth compiling kernels for."""
    return cpu if x.is_cpu and dtype == torch.float32 else gpu


class _Linear(torch.autograd.Function):
    """A linear map and its adjoint are each other's gradient, to any order."""

    @staticmethod
    def forward(x: Tensor, apply: Map, adjoint: Map) -> Tensor:
        return apply(x.detach())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Map, Map], output: Tensor) -> None:
        _, ctx.apply_map, ctx.adjoint = inputs

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Linear.apply(grad, ctx.adjoint, ctx.apply_map), None, None


def cwt(x: Tensor, transform: Map, scales: np.ndarray, name: str, filters: str) -> Tensor:
    """`transform(x)`, the transform of these scales, with its gradient."""

    def adjoint(grad: Tensor) -> Tensor:
        rows = (cpu if grad.is_cpu else gpu).adjoint(
            grad.reshape(-1, *grad.shape[-2:]), scales, name, filters
        )
        return rows.reshape(*grad.shape[:-2], grad.shape[-1])

    return _Linear.apply(x, transform, adjoint)


def _levelled(x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Centred windows of about unit size, and what they were divided by. No image depends on either."""
    x = x - x[:, :1]  # This is exact, so a constant window becomes zeros and not rounding error.
    peak = x.abs().amax(1, keepdim=True)
    peak = peak.where(peak != 0, 1)
    x = (x / peak).to(dtype)
    return x - x.mean(1, keepdim=True), peak


# An op takes no list of strings, so wavelets are joined by spaces.
@torch.library.custom_op("mbt::scalogram", mutates_args=())
def _scalogram(x: Tensor, wavelets: str, height: int, width: int, dtype: torch.dtype) -> Tensor:
    standard = (x.shape[1], height, width, dtype) == (WINDOW, SIDE, SIDE, torch.float32)
    if not len(x):
        return _shape(x, wavelets, height, width, dtype)
    if standard and x.is_cpu:
        images = torch.from_numpy(cpu_scalogram.scalogram(x.numpy(force=True), wavelets.split())[0])
    elif standard and x.is_cuda and _HAS_CUPY:
        images, _ = scalogram_in_torch(x, wavelets.split())
    else:
        images = _path(x, dtype).images(_levelled(x, dtype)[0], wavelets.split(), height, width)
    # The kernels' clamps hide a NaN, which a layer must pass on. A GPU is not made to wait for the question,
    # and a CPU asks NumPy, since torch's threads would go on spinning against the next kernel.
    if x.is_cpu and np.isfinite(x.numpy(force=True)).all():
        return images
    return images.add_((0 * x).sum(1)[:, None, None, None])


@torch.library.custom_op("mbt::scalogram_backward", mutates_args=())
def _adjoint(grad: Tensor, x: Tensor, wavelets: str) -> Tensor:
    """Only the windows are kept for it: the coefficients would take hundreds of times their memory."""
    if not len(x):
        return x.new_empty(x.shape)
    levelled, peak = _levelled(x, grad.dtype)
    back = _path(x, grad.dtype).images_adjoint(grad, levelled, wavelets.split())
    return (back - back.mean(1, keepdim=True)) / peak


def _shape(x: Tensor, wavelets: str, height: int, width: int, dtype: torch.dtype) -> Tensor:
    return x.new_empty(x.shape[0], len(wavelets.split()), height, width, dtype=dtype)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0])
    ctx.wavelets = inputs[1]


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _adjoint(grad, ctx.saved_tensors[0], ctx.wavelets), None, None, None, None


_scalogram.register_fake(_shape)
_adjoint.register_fake(lambda grad, x, wavelets: x.new_empty(x.shape))
_scalogram.register_autograd(_backward, setup_context=_keep)


def scalogram(x: Tensor, wavelets: Sequence[str], height: int, width: int, dtype: torch.dtype) -> Tensor:
    """Float32 or float64 (n, time) -> (n, wavelets, height, width) of `dtype`, each view scaled to 0..1."""
    if torch.compiler.is_exporting():
        return portable.images(_levelled(x, dtype)[0], wavelets, height, width)
    return _scalogram(x, " ".join(wavelets), height, width, dtype)
