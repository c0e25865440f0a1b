"""Equation 16 and a ViT's patch embedding, as written, in float64."""

import torch.nn.functional as F
from torch import Tensor


def embed(image: Tensor, gate: Tensor, weight: Tensor, bias: Tensor, position: Tensor) -> Tensor:
    gated = image.double() * gate.double()[:, :, None, None]
    tokens = F.conv2d(gated, weight.double(), bias.double(), stride=weight.shape[2:])
    return tokens.flatten(2).transpose(1, 2) + position.double()
