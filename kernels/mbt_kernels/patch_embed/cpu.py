"""The gate scales the projection and not the image: less to multiply, and no image gradient to train it."""

import torch
from torch import Tensor


def patches(image: Tensor, weight: Tensor) -> Tensor:
    """(n, tokens, channels * patch height * patch width), in the order of `weight`'s last three axes."""
    n, channels, height, width = image.shape
    tall, wide = weight.shape[2:]
    grid = image.reshape(n, channels, height // tall, tall, width // wide, wide).permute(0, 2, 4, 1, 3, 5)
    return grid.flatten(3).flatten(1, 2)


def embed(image: Tensor, gate: Tensor, weight: Tensor, bias: Tensor, position: Tensor) -> Tensor:
    gated = (gate[:, None, :, None, None] * weight).flatten(2)
    return torch.baddbmm(position + bias, patches(image, weight).to(weight.dtype), gated.transpose(1, 2))
