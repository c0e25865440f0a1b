"""CCA's gate and the patch embedding in one step, so that no gated image is written out.

Every path takes: image (n, channels, height, width); gate (n, channels); weight (dim, channels, patch
height, patch width); bias (dim,); position (tokens, dim). It returns (n, tokens, dim), tokens in row order.
"""

from torch import Tensor

from mbt_kernels.patch_embed import cpu


def embed(image: Tensor, gate: Tensor, weight: Tensor, bias: Tensor, position: Tensor) -> Tensor:
    if not image.is_cuda:
        return cpu.embed(image, gate, weight, bias, position)
    from mbt_kernels.patch_embed import op  # Registering a torch op costs seconds.

    return op.embed(image, gate, weight, bias, position)
