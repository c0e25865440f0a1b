"""Images to logits and token relevance: the work arrays, and the team of threads for a large image."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mbt_kernels._cpu import jobs, workspace
from mbt_kernels._cpu.simd import LANES
from mbt_kernels.encoder import stages
from mbt_kernels.encoder.stages import LINE, Offsets
from mbt_kernels.encoder.weights import Backward, Layers, Shape, Weights

Floats = np.ndarray
_SHARE = 1 << 21  # multiplications in a layer's matrices that repay one more thread
_KEPT = 1 << 18  # numbers that are kept for the way back at once, unless one item needs more


class _Layout(NamedTuple):
    size: int  # of an item's work array
    blocks: int
    offsets: tuple[Any, ...]  # the record of each thread's `Offsets`
    corners: np.ndarray  # (blocks * lanes,) where each patch starts. Spare lanes repeat the last.


@functools.lru_cache(maxsize=64)
def _record(numbers: Shape | Layers | Offsets) -> Any:
    """The same fields in a form that Numba passes as one pointer, which is quicker to compile and call."""
    return np.array(numbers, [(name, np.intp) for name in numbers._fields])[()]


@functools.lru_cache(maxsize=32)
def _layout(shape: Shape, depth: int, image: tuple[int, ...], keep: bool, team: int) -> _Layout:
    dim, blocks, (channels, _, width) = shape.dim, -(-shape.tokens // LANES), image
    pixels = channels * shape.patch_height * shape.patch_width // (shape.pool_height * shape.pool_width)
    row = (-(-shape.tokens // LINE) | 1) * LINE  # An odd count keeps features out of each other's cache sets.
    # A product puts a row for its bias, or its input as bytes, after that input.
    block, scratch = (rows * 5 // 4 * LANES for rows in (dim, max(dim, shape.hidden, pixels, shape.tokens)))
    slots, slope_step = (depth, shape.hidden * LANES) if keep else (2, 0)
    sizes = [blocks * block, blocks * block, slots * 3 * dim * row, (2 * depth + 1) * row]
    sizes += depth * shape.heads * 2 * row, 2 * dim * row if keep else 0, depth * blocks * slope_step
    *shared, slopes, end = itertools.accumulate(sizes, initial=0)
    offsets = []
    for member in range(team):
        own = [end + (3 * member + part) * scratch for part in range(3)]
        fields = row, block, slots, slope_step, *shared, slopes if keep else own[2], *own, member
        offsets.append(_record(Offsets._make(fields)))
    down, across = np.divmod(np.arange(blocks * LANES).clip(max=shape.tokens - 1), width // shape.patch_width)
    corners = down * shape.patch_height * width + across * shape.patch_width
    return _Layout(end + 3 * team * scratch, blocks, tuple(offsets), corners)


def _layout_for(weights: Weights, images: Floats, *, keep: bool) -> _Layout:
    shape = weights.shape
    work = shape.tokens * shape.dim * (4 * shape.dim + 2 * shape.hidden)
    team = jobs.team_size(min(work // _SHARE, shape.tokens // LINE))
    return _layout(shape, weights.layers.depth, images.shape[1:], keep, team)


def _run(kernel: Callable[..., None], layout: _Layout, steps: int, *operands: Any) -> None:
    jobs.together(kernel, operands, jobs.counters(steps), layout.offsets)


def gates_of(weights: Weights, means: Floats) -> Floats:
    """CCA's weight of each channel, (n, channels)."""
    gates = np.empty(means.shape, np.float32)
    stages.gate(*weights.gate, np.ascontiguousarray(means, np.float32), gates)
    return gates


def _forward(
    weights: Weights, images: Floats, gates: Floats, layout: _Layout, works: Floats, count: int
) -> Floats:
    """The first `count` stages. After them all, the result is each block's sum of tokens."""
    network = _record(weights.shape), weights.values, _record(weights.layers), weights.integers
    images = np.ascontiguousarray(images, np.float32)
    pooled = np.empty((len(images), layout.blocks, weights.shape.dim), np.float32)
    _run(
        stages.forward,
        layout,
        len(images) * count,
        *network,
        images,
        gates,
        layout.corners,
        works,
        pooled,
        count,
    )
    return pooled


def _logits(weights: Weights, pooled: Floats) -> Floats:
    logits = np.empty((len(pooled), len(weights.head)), np.float32)
    stages.head(weights.head, pooled, weights.shape.tokens, logits)
    return logits


def operands_for_one(weights: Weights, image: tuple[int, ...]) -> tuple[tuple[Any, ...], int, int]:
    """For a kernel that calls the stages itself: their tables, and the work array's size and blocks."""
    layout = _layout(weights.shape, weights.layers.depth, image, False, 1)
    network = _record(weights.shape), weights.values, _record(weights.layers), weights.integers
    return (
        (*network, layout.corners, *layout.offsets, *weights.gate, weights.head),
        layout.size,
        layout.blocks,
    )


def classify(weights: Weights, images: Floats, means: Floats) -> Floats:
    """Images (n, channels, height, width) and their means (n, channels) to logits (n, outputs)."""
    layout = _layout_for(weights, images, keep=False)
    works = workspace.floats("encoder", 1, layout.size)
    pooled = _forward(weights, images, gates_of(weights, means), layout, works, weights.layers.depth + 1)
    return _logits(weights, pooled)


def embed(weights: Weights, images: Floats, means: Floats) -> Floats:
    """Tokens as `trace` takes its `rest`: (n, blocks, dim, lanes)."""
    layout = _layout_for(weights, images, keep=False)
    works, offsets = workspace.floats("encoder", len(images), layout.size), layout.offsets[0]
    _forward(weights, images, gates_of(weights, means), layout, works, 1)
    blocks = works[:, offsets["embedded"] : offsets["qkv"]].reshape(len(images), layout.blocks, -1, LANES)
    return blocks[:, :, : weights.shape.dim].copy()


def trace(
    weights: Weights, backward: Backward, images: Floats, means: Floats, rest: Floats, targets: np.ndarray
) -> tuple[Floats, Floats, Floats]:
    """Logits, (n, tokens) gradient times content, and the gate's weights (n, channels).

    rest: from `embed`, of one blank image or of one for each item. Content is measured from it.
    targets: an output for each item, or -1 for its strongest.
    """
    layout, gates = _layout_for(weights, images, keep=True), gates_of(weights, means)
    network = _record(weights.shape), backward.values, _record(backward.layers), weights.integers
    logits = np.empty((len(images), len(weights.head)), np.float32)
    relevance = np.empty((len(images), layout.blocks * LANES), np.float32)
    most = max(1, _KEPT // layout.size)
    for start in range(0, len(images), most):
        some = slice(start, start + most)
        works = workspace.floats("encoder", len(images[some]), layout.size)
        pooled = _forward(weights, images[some], gates[some], layout, works, weights.layers.depth + 1)
        logits[some] = _logits(weights, pooled)
        heads = weights.head[np.where(targets[some] < 0, logits[some].argmax(1), targets[some])]
        operands = *network, heads, rest[some] if len(rest) > 1 else rest, works, relevance[some]
        _run(stages.backward, layout, len(works) * (weights.layers.depth + 1), *operands)
    return logits, relevance[:, : weights.shape.tokens], gates
