"""What the SHAP kernels add to `simd`: vectors of one cache line (16 float32 or 8 float64), and tags.

Rows are held in blocks of one such vector per feature, and `distances` is the tile that both models share.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from mbt_kernels._cpu.jit import inlined, kernel
from mbt_kernels._cpu.simd import (
    LANES,
    Vector,
    aligned,
    binary,
    emit_repeat,
    intrinsic,
    lanewise,
    makers,
    store,
)

WIDTH = 16  # of float32
FAR = 1e12  # Coordinates are held to this, which keeps their squares inside float32.
BACKGROUND_TILE = 128
_INT = ir.IntType(32)


def in_blocks(rows: np.ndarray, fill: float | None = None, dtype: type = np.float32) -> np.ndarray:
    """(n, features) to (blocks, features, lanes), padded with `fill` or else with the last row."""
    width = 64 // np.dtype(dtype).itemsize
    padded: np.ndarray = np.empty((len(rows) + -len(rows) % width, rows.shape[1]), dtype)
    padded[: len(rows)] = rows
    padded[len(rows) :] = rows[-1] if fill is None else fill
    blocks = aligned((len(padded) // width, rows.shape[1], width), dtype)
    blocks[:] = padded.reshape(-1, width, rows.shape[1]).transpose(0, 2, 1)
    return blocks


def _line_of(dtype: Any) -> Vector:
    return Vector(dtype, 512 // dtype.bitwidth)


def _bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, ir.VectorType(_INT, WIDTH))


load, full = makers(_line_of)


@intrinsic
def fixed(_: Any, array: Any) -> Any:
    """`array`, whose last axis is one set of lanes, with that length known to the compiler.

    Offsets then become constants in the instructions and no longer take up registers. For helpers only:
    the reference is not counted.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view, last = context.make_array(array)(context, builder, values[0]), array.ndim - 1
        view.shape = builder.insert_value(
            view.shape, context.get_constant(types.intp, _line_of(array.dtype).count), last
        )
        view.strides = builder.insert_value(view.strides, context.get_constant(types.intp, 64), last - 1)
        return view._getvalue()

    return array(array), build


@intrinsic
def rolled(_: Any) -> Any:
    """Keep LLVM from unrolling the loop round this call: a loop of a few turns is slower unrolled."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        builder.call(nothing, [], attrs=("convergent", "nounwind"))

    return types.void(), build


def _pick_by_bits(comparison: str) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        left, right = _bits(builder, a), _bits(builder, b)
        return builder.bitcast(
            builder.select(builder.icmp_signed(comparison, left, right), left, right), a.type
        )

    return binary(emit)


# For distances. Floats that are not negative sort as their bits do, and the integer units are quicker.
nearer, farther = _pick_by_bits("<"), _pick_by_bits(">")
# 1 where a < b, else 0
below = binary(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), a.type))


def _emit_any_below(builder: Any, a: Any, b: Any) -> Any:
    if LANES == WIDTH:
        bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))
    # Asked of all 16 at once, AVX2 would pack the answers through four shuffles.
    is_below, half = builder.sext(builder.fcmp_ordered("<", a, b), ir.VectorType(_INT, WIDTH)), WIDTH // 2
    halves = (ir.VectorType(_INT, half)(list(range(start, start + half))) for start in (0, half))
    either = builder.or_(*(builder.shuffle_vector(is_below, is_below, each) for each in halves))
    signs = builder.bitcast(builder.icmp_signed("<", either, either.type(None)), ir.IntType(half))
    return builder.icmp_unsigned("!=", signs, signs.type(0))


any_below = binary(_emit_any_below, types.boolean)
# a bit for each lane where a < b
bits_below = binary(
    lambda builder, a, b: builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH)), types.uint16
)
log = lanewise("log")


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return types.uint64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic
def tagged(_: Any, a: Any, tag: Any, mask: Any) -> Any:
    """`a` with `tag` in place of its lowest bits, those of `mask`: sorting then carries the tag along."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        new, low = (emit_repeat(builder, value, WIDTH) for value in values[1:])
        kept = builder.and_(_bits(builder, values[0]), builder.not_(low))
        return builder.bitcast(builder.or_(kept, new), values[0].type)

    return a(a, types.int32, types.int32), build


@intrinsic
def has_tag(_: Any, a: Any, tag: Any, mask: Any) -> Any:
    """1 where `a` carries `tag`, else 0."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted, low = (emit_repeat(builder, value, WIDTH) for value in values[1:])
        matches = builder.icmp_unsigned("==", builder.and_(_bits(builder, values[0]), low), wanted)
        return builder.uitofp(matches, values[0].type)

    return a(a, types.int32, types.int32), build


@inlined
def distances(lanes: np.ndarray, points: np.ndarray, features: np.ndarray, out: np.ndarray) -> None:
    """out[i, lane] = squared distance over `features` between two blocks, each (features, 16)."""
    lanes, points, out = fixed(lanes), fixed(points), fixed(out)
    for i in range(0, WIDTH, 4):
        d0 = d1 = d2 = d3 = full(lanes, 0)
        for j in features:
            rolled()
            x = load(lanes, (j, 0))
            e0, e1, e2, e3 = (
                x - points[j, i],
                x - points[j, i + 1],
                x - points[j, i + 2],
                x - points[j, i + 3],
            )
            d0, d1, d2, d3 = d0 + e0 * e0, d1 + e1 * e1, d2 + e2 * e2, d3 + e3 * e3
        store(out, (i, 0), d0)
        store(out, (i + 1, 0), d1)
        store(out, (i + 2, 0), d2)
        store(out, (i + 3, 0), d3)


def background_tiles(background: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Up to 128 rows at a time, in blocks, with each lane's share of the mean: none for padding."""
    for first in range(0, len(background), BACKGROUND_TILE):
        tile = background[first : first + BACKGROUND_TILE]
        yield in_blocks(tile), in_blocks(np.full((len(tile), 1), 1 / len(background)), fill=0).ravel()


@kernel
def split(coalition: np.ndarray, side: int, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features inside and outside a coalition (side 0) or its complement (1), as views of `order`."""
    inside, outside = 0, len(order)
    for j in range(len(order)):
        if coalition[j] != side:
            order[inside] = j
            inside += 1
        else:
            outside -= 1
            order[outside] = j
    return order[:inside], order[inside:]
