"""CCA's gate and the patch embedding in one step, so that no gated image is written out.

Every path takes: image (n, channels, height, width); gate (n, channels); weight (bands * dim, channels, patch
height, patch width); bias (bands * dim,); position (tokens, dim). It returns (n, tokens, dim), tokens in row
order. There is one band for all patches, or one for each row of them.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from mbt_kernels.patch_embed import cpu, op


def summed(image: Tensor, pool: tuple[int, int]) -> Tensor:
    """The sums of blocks of `pool` pixels. Its sides are powers of two."""
    if image.is_cuda and pool != (1, 1):
        return F.avg_pool2d(image, pool, divisor_override=1)
    for _ in range(pool[0].bit_length() - 1):  # On a CPU, sums of slices take under half the time of that.
        image = image[:, :, 0::2] + image[:, :, 1::2]
    for _ in range(pool[1].bit_length() - 1):
        image = image[..., 0::2] + image[..., 1::2]
    return image


def embed(image: Tensor, gate: Tensor, weight: Tensor, bias: Tensor, position: Tensor) -> Tensor:
    if not image.is_cuda or torch.compiler.is_exporting():
        return cpu.embed(image, gate, weight, bias, position)
    if torch.is_autocast_enabled("cuda"):  # The weight's type is that of the products.
        weight = weight.to(torch.get_autocast_dtype("cuda"))
    return op.embed(image, gate, weight, bias, position)
