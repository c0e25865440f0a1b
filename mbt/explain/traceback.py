"""Token-to-spectrum traceback (TST): equations 17-19."""

import functools
from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

if TYPE_CHECKING:
    from mbt.models.network import Network


def blank_image(mean_image: np.ndarray, width: int) -> Tensor:
    """(channels, height, width) with no information in it, from a model's (channels, height) mean."""
    return torch.tensor(mean_image, dtype=torch.float32)[..., None].expand(-1, -1, width)


def trace(
    network: "Network",
    images: Tensor,
    means: Tensor | None = None,
    targets: Tensor | None = None,
    *,
    rest: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Logits (n, outputs), and each token's relevance (n, grid rows, grid columns) to its item's target.

    Targets default to the strongest output. One backward pass serves the batch, because items do not
    interact, and it stops at the tokens, so no weight gets a gradient.

    Tokens are read at the patch embedding. Later ones will not do: gradient times activation is zero ahead
    of the last LayerNorm, and after it no better than a random order. They are measured from `rest`, the
    tokens of a blank image, so that relevance is to first order what blanking the token would lose.
    By default that is their position, which suits an image that is zero where it says nothing.
    """
    with torch.inference_mode(False):
        with torch.no_grad():
            tokens = network.embed(images, means)
        with torch.enable_grad():
            logits = network.classify(tokens.requires_grad_())
            chosen = logits.argmax(1) if targets is None else targets.clone()
            # Mean pooling divides every gradient by the token count. Undone here, float16 can hold them.
            score = logits.gather(1, chosen[:, None]).sum() * tokens.shape[1]
            (gradient,) = torch.autograd.grad(score, tokens)
    content = tokens.detach().float() - (network.position if rest is None else rest).detach()
    relevance = (gradient.float() * content).sum(2).relu()
    relevance = relevance / (relevance.sum(1, keepdim=True) + 1e-12)
    return logits.detach().float(), relevance.unflatten(1, network.architecture.grid)


@functools.lru_cache(maxsize=32)
def _bicubic(source: int, target: int, device: torch.device) -> Tensor:
    """(target, source). Bicubic interpolation is separable, and two small products beat its direct form."""
    return F.interpolate(torch.eye(source)[None, None], (target, source), mode="bicubic")[0, 0].to(device)


def saliency(relevance: Tensor, size: tuple[int, int]) -> Tensor:
    """Token relevance (n, rows, columns) as bicubic maps (n, *size), each scaled to 0..1."""
    down, across = (_bicubic(*each, relevance.device) for each in zip(relevance.shape[1:], size, strict=True))
    maps = (down @ (relevance @ across.T)).clamp_(min=0)
    low, high = maps.amin((1, 2), keepdim=True), maps.amax((1, 2), keepdim=True)
    # Uniform relevance differs by rounding alone, which must not be stretched into a pattern.
    return maps.sub_(low).div_(torch.maximum(high - low, 1e-3 * high + 1e-30))
