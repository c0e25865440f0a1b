"""The pieces of an inverse FFT of one long signal, with LANES successive values in each point.

The signal is a number of blocks of LANES points. Each lane is transformed alone, and `join` then gives the
result a block at a time. The first and the last pass are left to the caller, which does its own work on a
block while that is in the cache: the points `index + blocks * k` of the input, or of the output.
"""

import functools
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from mbt_kernels._cpu import fft
from mbt_kernels._cpu.fft import POINT, Complex, Flat, emit_steps, flats
from mbt_kernels._cpu.jit import helper, spliced
from mbt_kernels._cpu.simd import (
    LANES,
    aligned,
    emit_across_quads,
    emit_within_quads,
    intrinsic,
    keep_small,
)

BLOCK = LANES * POINT  # numbers
_UNIT = 256  # Sizes are multiples of this, so that results do not depend on LANES.
_MOST_UNITS = 1 << 23
# For each point, as measured with AVX2: a middle pass by its radix, and all else that is done to it
_PASS_CYCLES, _FIXED_CYCLES = {8: 6.5, 4: 4.5, 2: 2.5, 3: 4.0, 5: 6.0, 7: 9.0}, 26
_CHOICES = 12

# The columns of `Plans.starts`
RADICES, PLACES, FACTORS = range(3)


class Plans(NamedTuple):
    """The tables of several sizes, end to end."""

    starts: np.ndarray  # (sizes + 1, 3) where each size begins in the next three
    radices: np.ndarray
    places: np.ndarray  # the block of the input that holds each index
    factors: (
        np.ndarray
    )  # for `join` a block and then a point's worth for each index; then the lanes' twiddles


@functools.cache
def _sizes() -> list[int]:
    units = [1]
    for prime in (2, 3, 5, 7):
        units = [
            unit * prime**power for unit in units for power in range(24) if unit * prime**power <= _MOST_UNITS
        ]
    return sorted(_UNIT * unit for unit in units if unit > 1)


def long_size(least: int) -> int:
    """The next size that can be transformed."""
    return _sizes()[bisect_left(_sizes(), least)]


@functools.lru_cache(maxsize=4096)
def quickest_size(least: int) -> int:
    """A somewhat larger size may take fewer or cheaper passes."""

    def cycles(size: int) -> float:
        return size * (_FIXED_CYCLES + sum(_PASS_CYCLES[radix] for radix in _eight_lane_radices(size)))

    first = bisect_left(_sizes(), least)
    return min(_sizes()[first : first + _CHOICES], key=cycles)


def _eight_lane_radices(size: int) -> list[int]:
    """Of the middle passes, whatever this processor's vectors, so that results do not depend on them."""
    blocks, radices = size // 64, []
    for radix in _PASS_CYCLES:
        while blocks % radix == 0:
            blocks //= radix
            radices.append(radix)
    return radices


def _roots(turns: np.ndarray) -> np.ndarray:
    """(..., 2, last) real and imaginary parts."""
    return np.stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)], axis=-2)


@functools.lru_cache(maxsize=256)
def _tables(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    blocks, lanes = size // LANES**2, np.arange(LANES)
    plan = fft.plan(LANES * blocks, radices=(LANES, *(fft.radices_of(blocks) or ())))
    within, between = (_roots(np.outer(rows, lanes) / size) for rows in (lanes, LANES * np.arange(blocks)))
    spare = np.zeros(-len(plan.twiddles) % POINT)  # The next size starts on a cache line.
    factors = np.concatenate([within, between, plan.twiddles, spare], axis=None, dtype=np.float32)
    return plan.radices, np.argsort(plan.order[::LANES]), factors


def plans(sizes: Sequence[int]) -> Plans:
    tables = [_tables(size) for size in sizes]
    starts = np.cumsum([(0, 0, 0), *(tuple(map(len, three)) for three in tables)], axis=0)
    radices, places, factors = zip(*tables, strict=True)
    joined = np.concatenate(factors, out=aligned((starts[-1, FACTORS],), np.float32))
    return Plans(starts, np.concatenate(radices), np.concatenate(places), joined)


def emit_first_pass(block: Flat, value: Callable[[int], Complex]) -> None:
    for k, point in emit_steps(LANES, value):
        block.at(k * POINT).put(point)


def _emit_shuffled(
    shuffle: Callable[[Any, list[Any]], list[Any]], points: Sequence[Complex]
) -> list[Complex]:
    builder = points[0].builder
    re, im = shuffle(builder, [each.re for each in points]), shuffle(builder, [each.im for each in points])
    return [Complex(builder, *parts) for parts in zip(re, im, strict=True)]


def emit_join(work: Flat, index: Any, factors: Flat) -> Iterator[tuple[int, Complex]]:
    """Each point of the last pass for one index, with its number. It overwrites that block of `work`."""
    block, between = work.at(index, BLOCK), factors.at(BLOCK).at(index, POINT)
    # As one run of code with the rest, LLVM would spill every point twice.
    with cgutils.for_range(work.builder, index.type(LANES // 4)) as quad:
        points, within = (
            [each.at(quad.index, 4 * POINT).at(k * POINT) for k in range(4)] for each in (block, factors)
        )
        twiddled = [point.point() * factor.point() for point, factor in zip(points, within, strict=True)]
        for point, value in zip(points, _emit_shuffled(emit_within_quads, twiddled), strict=True):
            point.put(value)

    @functools.cache
    def every_fourth(first: int) -> list[Complex]:
        return _emit_shuffled(
            emit_across_quads, [block.at(k * POINT).point() for k in range(first, LANES, 4)]
        )

    def transposed(lane: int) -> Complex:
        point = every_fourth(lane % 4)[lane // 4]
        return point * between.at(lane).number(LANES) if lane else point

    return emit_steps(LANES, transposed)


@intrinsic
def _first_pass(_: Any, work: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        whole, at = flats(context, builder, signature, args)
        block = whole.at(at)
        emit_first_pass(block, lambda k: block.at(k * POINT).point())

    return types.void(work, types.intp), build


@intrinsic
def _join(_: Any, work: Any, index: Any, factors: Any, out: Any, to: Any, gap: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        read, index, table, written, to, gap = flats(context, builder, signature, args)
        for k, point in emit_join(read, index, table):
            written.at(to).at(k, gap).put(point)

    return types.void(work, types.intp, factors, out, types.intp, types.intp), build


@helper
def first_pass(work: np.ndarray, at: int) -> None:
    """On the block that starts at `at`, in place."""
    keep_small()
    _first_pass(work, at)


@spliced
def middle_passes(work: np.ndarray, blocks: int, radices: np.ndarray, factors: np.ndarray) -> None:
    tile, twiddles = fft.tile_of(radices), factors[BLOCK + blocks * POINT :]
    for start in range(0, blocks * LANES, tile):
        fft.later_passes(radices, twiddles, work, start, start + tile)


@helper
def join(work: np.ndarray, index: int, factors: np.ndarray, out: np.ndarray, to: int, gap: int) -> None:
    """The last pass, for one index. Its points go to `out`, from `to` on and `gap` apart."""
    keep_small()
    _join(work, index, factors, out, to, gap)
