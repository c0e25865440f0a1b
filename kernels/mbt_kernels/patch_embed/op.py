"""The fused embedding as the torch op `mbt::gated_patch_embed`, which trains and compiles whole."""

import functools
import subprocess
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from mbt_kernels.patch_embed import cpu


@torch.library.custom_op("mbt::gated_patch_embed", mutates_args=(), device_types="cpu")
def embed(image: Tensor, gate: Tensor, weight: Tensor, bias: Tensor, position: Tensor) -> Tensor:
    return cpu.embed(image, gate, weight, bias, position)


@functools.cache
def has_triton() -> bool:
    """Triton has no wheel for Windows, and builds its launchers with the machine's C compiler."""
    try:
        import triton

        triton.runtime.driver.active.get_current_target()
    except (ImportError, OSError, RuntimeError, subprocess.CalledProcessError):
        return False
    return True


@embed.register_kernel("cuda")
def _on_gpu(image: Tensor, gate: Tensor, weight: Tensor, bias: Tensor, position: Tensor) -> Tensor:
    if not has_triton():  # Asked inside the op, because `torch.compile` cannot trace the question.
        operands = (each.to(weight.dtype) for each in (image, gate, weight, bias, position))
        tokens = cpu.embed(*operands)
        return tokens.to(position.dtype).contiguous()
    from mbt_kernels.patch_embed import gpu

    return gpu.embed(image, gate, weight, bias, position)


@embed.register_fake
def _shape(image: Tensor, gate: Tensor, weight: Tensor, bias: Tensor, position: Tensor) -> Tensor:
    return position.new_empty((image.shape[0], *position.shape))


def _keep(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    image, gate, weight = ctx.saved_tensors
    dim, patch = grad.shape[2], weight.shape[2:]
    weights = weight.unflatten(0, (-1, dim))  # (bands, dim, channels, patch height, patch width)
    in_bands = grad.unflatten(1, (weights.shape[0], -1))
    slopes, patches = in_bands.to(weight.dtype), cpu.patches(image, weight).to(weight.dtype)
    # Each item's gradient for its gated weight gives both the gate's and the weight's.
    per_item = (
        (slopes.mT @ patches.unflatten(1, in_bands.shape[1:3])).unflatten(3, weight.shape[1:]).flatten(1, 2)
    )
    grad_image = None
    if ctx.needs_input_grad[0]:
        folded = F.fold((slopes @ weights.flatten(2)).flatten(1, 2).mT, image.shape[2:], patch, stride=patch)
        grad_image = (folded * gate[:, :, None, None]).to(image.dtype)
    grad_gate = (per_item * weight).sum((1, 3, 4)).to(gate.dtype)
    grad_weight = (per_item * gate[:, None, :, None, None]).sum(0).to(weight.dtype)
    return grad_image, grad_gate, grad_weight, in_bands.sum((0, 2)).flatten(), grad.sum(0)


embed.register_autograd(_backward, setup_context=_keep)


@register_flop_formula(torch.ops.mbt.gated_patch_embed)
def _flops(image: torch.Size, *others: torch.Size, out_shape: torch.Size) -> int:
    return 2 * image.numel() * out_shape[2]
