"""The kernels: stages of the network on blocks of tokens, forwards and back.

Blocks meet only in attention, so a stage ends where the next attention begins. A job is one stage of
the tokens that fill a cache line, and any number of threads may take jobs from the same counters.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from mbt_kernels._cpu import jobs
from mbt_kernels._cpu.jit import helper, kernel
from mbt_kernels._cpu.simd import (
    LANES,
    Vector,
    full,
    intrinsic,
    keep_small,
    load,
    splat,
    store,
    total,
)
from mbt_kernels._cpu.workspace import brief
from mbt_kernels.encoder import int8, layers
from mbt_kernels.encoder.int8 import GROUP
from mbt_kernels.encoder.weights import Layers, Shape

Floats = np.ndarray
LINE = 16  # tokens of a job. Threads that wrote within one cache line would stall each other.
# As plain literals, each value would compile a copy of the helper that it is passed to.
VECTOR, SET, ADD = np.intp(LANES), np.False_, np.True_
_REAL = np.repeat([1, 0], LANES).astype(np.float32)  # From its nth value on, it masks the last n lanes.


class Offsets(NamedTuple):
    """Offsets into one item's work array. It holds all that the way back needs of the way forward."""

    row: int  # the step between features, where each holds all the tokens
    block: int  # the step between blocks of `tokens` and `embedded`
    slots: int  # layers whose `qkv` is kept at once
    slope_step: int  # from one block's `slopes` to the next, or 0 where they are not kept
    tokens: int  # (blocks, dim and spare, lanes), and on the way back their gradient
    embedded: int  # the same, as they entered the first layer
    qkv: int  # (slots, 3 dim, row)
    norms: int  # (2 depth + 1, row) each LayerNorm's scale
    softmax: int  # (depth, heads, 2, row) each query's peak and scale
    mixed: int  # (2, dim, row) the gradient of attention's output, of odd and of even layers
    slopes: int  # (depth, blocks, hidden, lanes) of the GELU
    first: int  # this and the next two: blocks of one thread's own, wide enough for any layer
    second: int
    third: int
    member: int  # of the team: 0 for the thread that waits for the result


@brief
def gate(squeeze: Floats, excite: Floats, means: Floats, gates: Floats) -> None:
    """CCA's weight of each channel, (n, channels), from the channels' means. It is 1 without a gate."""
    (count, channels), hidden = means.shape, len(squeeze)
    for item in range(count):
        for channel in range(channels):
            logit = excite[channel, hidden] if hidden else np.float32(np.inf)
            for unit in range(hidden):
                x = squeeze[unit, channels]
                for other in range(channels):
                    x += squeeze[unit, other] * means[item, other]
                logit += excite[channel, unit] * x * (1 + math.erf(x * 0.5**0.5)) / 2
            gates[item, channel] = 1 / (1 + math.exp(-logit))


@brief
def head(weights: Floats, pooled: Floats, tokens: int, logits: Floats) -> None:
    """(n, outputs), from what `forward` has pooled. The last column of `weights` is the bias."""
    keep_small()
    count, blocks, dim = pooled.shape
    for item in range(count):
        for output in range(len(weights)):
            logit = 0.0
            for block in range(blocks):
                for d in range(dim):
                    logit += pooled[item, block, d] * weights[output, d]
            logits[item, output] = logit / tokens + weights[output, dim]


@helper
def _linear(
    values: Floats, at: int, work: Floats, x: int, inputs: int, out: int, outputs: int, apart: int, add: bool,
    integers: bool | None,
) -> None:  # fmt: skip
    """The matrix at `at` times the block `x`, into features `apart` from `out` on. `x` needs spare rows."""
    keep_small()
    if integers is None:
        store(work, x + inputs * LANES, full(work, 1))  # for the bias
        elements = at, GROUP, 1, (inputs + 1) * GROUP
        layers.product(values, elements, work, (x, LANES, inputs + 1), (out, apart, outputs), add)
    if integers is not None:
        int8.linear(values, at, work, x, inputs, out, outputs, apart, add)


@intrinsic
def _gather(_: Any, images: Any, at: Any, corners: Any, first: Any) -> Any:
    """In each lane the pixel at `at` past a corner, from the `first` corner on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pixels, offsets = (
            context.make_array(signature.args[i])(context, builder, args[i]).data for i in (0, 2)
        )
        pixels, offsets = builder.gep(pixels, [args[1]]), builder.gep(offsets, [args[3]])
        vector = context.get_value_type(signature.return_type)(None)
        for lane in map(args[1].type, range(LANES)):
            pixel = builder.gep(pixels, [builder.load(builder.gep(offsets, [lane]))])
            vector = builder.insert_element(vector, builder.load(pixel), lane)
        return vector

    return Vector(images.dtype)(images, types.intp, corners, types.intp), build


@helper
def _patches(
    shape: Shape, images: Floats, gates: Floats, item: int, corners: np.ndarray, lanes: int,
    work: Floats, out: int,
) -> int:  # fmt: skip
    """A block's gated and pooled pixels into `out`, and their count. `corners` is where each patch starts."""
    keep_small()
    channels, height, width = images.shape[1], images.shape[2], images.shape[3]
    tall, wide, count = shape.pool_height, shape.pool_width, 0
    for channel in range(item * channels, (item + 1) * channels):
        gain = splat(gates, channel) / (tall * wide)
        for y in range(shape.patch_height // tall):
            for x in range(shape.patch_width // wide):
                sums, at = full(work, 0), (channel * height + y * tall) * width + x * wide
                for _ in range(tall):
                    for right in range(wide):
                        sums += _gather(images, at + right, corners, lanes)
                    at += width
                store(work, out + count * LANES, sums * gain)
                count += 1
    return count


@kernel
def forward(
    shape: Shape, values: Floats, at: Layers, integers: bool | None, images: Floats, gates: Floats,
    corners: np.ndarray, works: Floats, pooled: Floats, stages: int, progress: np.ndarray,
    bell: np.ndarray, offsets: Offsets,
) -> None:  # fmt: skip
    """Stage 0 embeds. Stage `depth` ends with each block's sum of tokens in `pooled`, (n, blocks, dim).

    works: (n, size) work arrays, or (1, size) where nothing need be kept.
    """
    keep_small()
    dim, count, hidden, row, first, second = (
        shape.dim,
        shape.tokens,
        shape.hidden,
        offsets.row,
        offsets.first,
        offsets.second,
    )
    size, blocks, lines = dim // shape.heads, pooled.shape[1], (count + LINE - 1) // LINE
    jobs.enter(progress, bell, offsets.member)
    end = len(images) * stages * lines
    job = jobs.take(progress, offsets.member, lines, end)
    while job < end:
        item, stage, line = job // lines // stages, job // lines % stages, job % lines
        work, layer = works[item % len(works)], stage - 1
        jobs.wait_for(progress, job - line)
        for lanes in range(line * LINE, min(count, (line + 1) * LINE), LANES):
            block = lanes // LANES
            tokens, norms = offsets.tokens + block * offsets.block, offsets.norms + 2 * stage * row + lanes
            if stage == 0:
                pixels = _patches(shape, images, gates, item, corners, lanes, work, first)
                project = (blocks * LANES + lanes * shape.embeddings // count * (pixels + 1)) * dim
                _linear(values, project, work, first, pixels, tokens, dim, VECTOR, SET, None)
                for d in range(dim):
                    token = load(work, tokens + d * LANES) + load(values, lanes * dim + d * LANES)
                    store(work, tokens + d * LANES, token)
                    store(work, offsets.embedded + block * offsets.block + d * LANES, token)
            else:
                for head in range(shape.heads):
                    queries = offsets.qkv + (layer % offsets.slots * 3 * dim + head * size) * row
                    peak = offsets.softmax + (layer * shape.heads + head) * 2 * row + lanes
                    layers.match(work, row, count, size, queries + dim * row, queries + lanes, second)
                    layers.softmax(work, second, count, peak, peak + row)
                    layers.mix(
                        work, row, count, size, queries + 2 * dim * row, second, first + head * size * LANES
                    )
                own, slopes = layer * at.step, offsets.slopes + (layer * blocks + block) * offsets.slope_step
                _linear(values, own + at.merge, work, first, dim, tokens, dim, VECTOR, ADD, integers)
                layers.normalise(work, tokens, dim, first, norms - row)
                _linear(values, own + at.widen, work, first, dim, second, hidden, VECTOR, SET, integers)
                layers.gelu(work, second, hidden, slopes)
                _linear(values, own + at.narrow, work, second, hidden, tokens, dim, VECTOR, ADD, integers)
            layers.normalise(work, tokens, dim, first, norms)
            if stage < at.depth:
                qkv = offsets.qkv + stage % offsets.slots * 3 * dim * row + lanes
                _linear(values, stage * at.step + at.qkv, work, first, dim, qkv, 3 * dim, row, SET, integers)
            else:
                real = load(_REAL, 0 if count - lanes >= LANES else lanes + LANES - count)
                for d in range(dim):
                    pooled[item, block, d] = total(load(work, first + d * LANES) * real)
        jobs.count(progress, jobs.DONE)
        job = jobs.take(progress, offsets.member, lines, end)
    jobs.leave(progress, bell, offsets.member, end)


@kernel
def backward(
    shape: Shape, values: Floats, at: Layers, integers: bool | None, heads: Floats, rest: Floats,
    works: Floats, relevance: Floats, progress: np.ndarray,
    bell: np.ndarray, offsets: Offsets,
) -> None:  # fmt: skip
    """`forward`'s stages in reverse, with attention weights and LayerNorm's divisors held constant.

    heads: (n, dim or more), the gradient at each token of the last LayerNorm's output.
    rest: (n or 1, blocks, dim, lanes), the tokens that content is measured from.
    relevance: (n, blocks * lanes), which the last stage fills with gradient times content.
    """
    keep_small()
    dim, count, hidden, row, first, second = (
        shape.dim,
        shape.tokens,
        shape.hidden,
        offsets.row,
        offsets.first,
        offsets.second,
    )
    size, blocks, lines, stages = dim // shape.heads, rest.shape[1], (count + LINE - 1) // LINE, at.depth + 1
    jobs.enter(progress, bell, offsets.member)
    end = len(heads) * stages * lines
    job = jobs.take(progress, offsets.member, lines, end)
    while job < end:
        item, layer, line = job // lines // stages, at.depth - job // lines % stages, job % lines
        work, own = works[item], (layer - 1) * at.step
        jobs.wait_for(progress, job - line)
        for lanes in range(line * LINE, min(count, (line + 1) * LINE), LANES):
            block = lanes // LANES
            gradient, norms = offsets.tokens + block * offsets.block, offsets.norms + 2 * layer * row + lanes
            if layer == at.depth:
                for d in range(dim):
                    store(work, first + d * LANES, splat(heads, item * heads.shape[1] + d))
                    store(work, gradient + d * LANES, full(work, 0))
            else:
                for head in range(shape.heads):  # The weights are made again, with a key in each lane.
                    queries = offsets.qkv + (layer * 3 * dim + head * size) * row
                    peaks = offsets.softmax + (layer * shape.heads + head) * 2 * row
                    mixed = offsets.mixed + (layer % 2 * dim + head * size) * row
                    layers.match(work, row, count, size, queries, queries + dim * row + lanes, second)
                    layers.softmax_again(work, second, count, peaks, peaks + row)
                    layers.mix(work, row, count, size, mixed, second, offsets.third + head * size * LANES)
                qkv = layer * at.step + at.qkv
                _linear(values, qkv, work, offsets.third, dim, first, dim, VECTOR, SET, integers)
            layers.add_through_norm(work, first, dim, gradient, norms)
            if layer > 0:
                slopes = offsets.slopes + ((layer - 1) * blocks + block) * offsets.slope_step
                _linear(values, own + at.narrow, work, gradient, dim, second, hidden, VECTOR, SET, integers)
                for i in range(0, hidden * LANES, LANES):
                    store(work, second + i, load(work, second + i) * load(work, slopes + i))
                _linear(values, own + at.widen, work, second, hidden, first, dim, VECTOR, SET, integers)
                layers.add_through_norm(work, first, dim, gradient, norms - row)
                mixed = offsets.mixed + (layer - 1) % 2 * dim * row + lanes
                _linear(values, own + at.merge, work, gradient, dim, mixed, dim, row, SET, integers)
            else:
                sums, blank = full(work, 0), (item % len(rest) * blocks + block) * dim * LANES
                for d in range(dim):
                    token = load(work, offsets.embedded + block * offsets.block + d * LANES)
                    sums += load(work, gradient + d * LANES) * (token - load(rest, blank + d * LANES))
                store(relevance, item * blocks * LANES + lanes, sums)
        jobs.count(progress, jobs.DONE)
        job = jobs.take(progress, offsets.member, lines, end)
    jobs.leave(progress, bell, offsets.member, end)
