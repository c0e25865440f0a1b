"""Cross-channel attention (CCA) and a vision transformer. Nothing here knows of devices or compilation."""

from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mbt.nn.architecture import Architecture
from mbt_kernels import patch_embed


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    if queries.is_cpu and queries.dtype == torch.bfloat16:  # There, torch's fused kernel is far slower.
        return (queries * queries.shape[-1] ** -0.5 @ keys.mT).softmax(-1) @ values
    return F.scaled_dot_product_attention(queries, keys, values)


class Block(nn.Module):
    def __init__(self, dim: int, heads: int, mlp_ratio: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.mlp_norm = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.qkv, self.merge = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)
        self.widen, self.narrow = nn.Linear(dim, mlp_ratio * dim), nn.Linear(mlp_ratio * dim, dim)

    def queries_keys_values(self, tokens: Tensor) -> list[Tensor]:
        """Each (n, heads, tokens, dim / heads). Split first, their gradients are joined with one copy."""
        parts = self.qkv(self.attention_norm(tokens)).chunk(3, 2)
        return [part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts]

    def forward(self, tokens: Tensor) -> Tensor:
        mixed = attend(*self.queries_keys_values(tokens))
        tokens = tokens + self.merge(mixed.transpose(1, 2).flatten(2))
        return tokens + self.narrow(F.gelu(self.widen(self.mlp_norm(tokens))))


class Network(nn.Module):
    """Images (n, channels, height, width) to logits (n, outputs), through mean-pooled tokens."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = shape = architecture
        channels = shape.image[0]
        self.excite = None
        if shape.gate:  # equation 15
            hidden = 4 * channels
            self.excite = nn.Sequential(nn.Linear(channels, hidden), nn.GELU(), nn.Linear(hidden, channels))
        patch = shape.patch[0] // shape.pool[0], shape.patch[1] // shape.pool[1]
        self.project = nn.Conv2d(channels, shape.embeddings * shape.dim, patch, stride=patch)
        self.position = nn.Parameter(0.02 * torch.randn(shape.grid[0] * shape.grid[1], shape.dim))
        self.blocks = nn.Sequential(
            *(Block(shape.dim, shape.heads, shape.mlp_ratio) for _ in range(shape.depth))
        )
        self.norm, self.head = nn.LayerNorm(shape.dim), nn.Linear(shape.dim, shape.outputs)

    @classmethod
    def seeded(cls, architecture: Architecture, seed: int) -> Self:
        """Fresh weights that depend on `seed` alone. The caller's random state is left as it was."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return cls(architecture)

    @classmethod
    def from_arrays(cls, architecture: Architecture, arrays: dict[str, np.ndarray]) -> Self:
        """A frozen network with stored weights."""
        weights = architecture.weights_among(arrays)
        # Weights that were made in inference mode could never be trained.
        with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            network = cls(architecture)
            network.load_state_dict({name: torch.from_numpy(each) for name, each in weights.items()})
        return network.requires_grad_(False).eval()

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: weight.numpy(force=True).copy() for name, weight in self.state_dict().items()}

    def gate(self, means: Tensor) -> Tensor:
        """CCA's weight of each channel, from the channel means (n, channels)."""
        means = means.to(self.position.dtype)
        return torch.ones_like(means) if self.excite is None else self.excite(means).sigmoid()

    def embed(self, images: Tensor, means: Tensor | None = None) -> Tensor:
        """(n, tokens, dim). Pass the channel `means` where the kernel that made the images gave them.

        Smaller images are taken to hold the means of blocks of pixels, and so to be pooled that far already.
        """
        gate = self.gate(images.mean((2, 3)) if means is None else means)
        bias: Any = self.project.bias
        shape = self.architecture
        tall, wide = (
            by * given // side
            for by, given, side in zip(shape.pool, images.shape[2:], shape.image[1:], strict=True)
        )
        images, gate = patch_embed.summed(images, (tall, wide)), gate / (tall * wide)
        return patch_embed.embed(images, gate, self.project.weight, bias, self.position)

    def classify(self, tokens: Tensor) -> Tensor:
        return self.head(self.norm(self.blocks(tokens)).mean(1))

    def forward(self, images: Tensor, means: Tensor | None = None) -> Tensor:
        return self.classify(self.embed(images, means))
