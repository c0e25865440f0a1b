"""The sizes of a network and of its weights. Apart from it, because a saved model needs no torch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mbt_kernels.encoder.weights import Shape

Weights = dict[str, np.ndarray]  # float32, by their names in the torch network's state dict


@dataclass(frozen=True)
class Architecture:
    image: tuple[int, int, int]  # channels, height, width
    patch: tuple[int, int]  # height, width
    dim: int
    depth: int
    heads: int
    outputs: int
    mlp_ratio: int = 4
    gate: bool = True  # off, the views are only stacked
    pool: tuple[int, int] = (1, 1)  # Blocks of this many pixels, powers of two, share one embedding weight.
    banded: bool = False  # Each row of patches has an embedding of its own.

    def __post_init__(self) -> None:
        for name in ("image", "patch", "pool"):  # JSON gives them back as lists.
            object.__setattr__(self, name, tuple(getattr(self, name)))
        sides = zip(self.image[1:], self.patch, self.pool, strict=True)
        uneven = any(
            not 0 < pool <= patch or side % patch or patch % pool or pool & (pool - 1)
            for side, patch, pool in sides
        )
        if uneven or self.heads < 1 or self.dim % self.heads:
            raise ValueError("its patches, pools or heads do not divide what they cut")
        sizes = *self.image, *self.patch, self.dim, self.heads, self.outputs, self.mlp_ratio
        if not all(isinstance(size, int) and size > 0 for size in sizes):
            raise ValueError("its sizes are not whole numbers above zero")

    @property
    def grid(self) -> tuple[int, int]:
        return self.image[1] // self.patch[0], self.image[2] // self.patch[1]

    @property
    def embeddings(self) -> int:
        return self.grid[0] if self.banded else 1

    @property
    def early_pool(self) -> tuple[int, int]:
        """As much of `pool` as the CPU's scalogram can do, which then never writes the whole image."""
        return min(self.pool[0], 16), min(self.pool[1], 16)

    @property
    def for_kernel(self) -> Shape:
        tokens, hidden = self.grid[0] * self.grid[1], self.mlp_ratio * self.dim
        return Shape(*self.patch, *self.pool, tokens, self.embeddings, self.dim, self.heads, hidden)

    def weights_among(self, arrays: dict[str, np.ndarray]) -> Weights:
        """This network's weights out of a file's arrays, checked: the kernels index without bounds checks."""
        weights = {}
        for name, shape in self._weight_shapes():
            if arrays[name].shape != shape:
                raise ValueError(f"its {name} has the shape {arrays[name].shape}, not {shape}")
            with np.errstate(over="ignore"):
                weights[name] = arrays[name].astype(np.float32, order="C", casting="same_kind")
            if not np.isfinite(weights[name]).all():
                raise ValueError("its weights are not finite")
        return weights

    def _weight_shapes(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        yield "position", (self.for_kernel.tokens, self.dim)
        for layer, shape in self._layers():
            yield f"{layer}.weight", shape
            yield f"{layer}.bias", shape[:1]

    def _layers(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        """One at a time, so that a damaged file's depth is refused at the first weight that it lacks."""
        channels, dim, hidden = self.image[0], self.dim, self.mlp_ratio * self.dim
        if self.gate:
            yield "excite.0", (4 * channels, channels)
            yield "excite.2", (channels, 4 * channels)
        pooled_patch = self.patch[0] // self.pool[0], self.patch[1] // self.pool[1]
        yield "project", (self.embeddings * dim, channels, *pooled_patch)
        for block in range(self.depth):
            yield f"blocks.{block}.attention_norm", (dim,)
            yield f"blocks.{block}.mlp_norm", (dim,)
            yield f"blocks.{block}.qkv", (3 * dim, dim)
            yield f"blocks.{block}.merge", (dim, dim)
            yield f"blocks.{block}.widen", (hidden, dim)
            yield f"blocks.{block}.narrow", (dim, hidden)
        yield "norm", (dim,)
        yield "head", (self.outputs, dim)
