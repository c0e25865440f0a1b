"""What the SHAP kernels add to `simd`: vectors of one cache line (16 float32 or 8 float64), `exp`, tags.

Rows are held in blocks of one such vector per feature, and `distances` is the tile that both models share.
"""

import functools
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from mbt_kernels import jit, simd
from mbt_kernels.simd import (
    Vector,
    binary,
    emit_call,
    emit_repeat,
    intrinsic,
    lanewise,
    maximum,
    minimum,
    unary,
)

WIDTH = 16  # of float32
FAR = 1e12  # Coordinates are held to this, which keeps their squares inside float32.
_BACKGROUND_TILE = 128

_FILES = [Path(simd.__file__), *sorted(Path(__file__).parent.glob("*.py"))]
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in _FILES))
_INT = ir.IntType(32)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """`jit.kernel`, cached under a name that changes with `simd` or any file of this folder.

    Numba's cache watches only a function's own file, and these kernels call into their neighbours.
    """
    function.__qualname__ += f"_{_SOURCES:08x}"
    return jit.kernel(function, no_cfunc_wrapper=True, **options)


# For inner loops: these neither allocate nor return an array, so they need not count references.
helper = functools.partial(kernel, _nrt=False, no_cpython_wrapper=True)
inlined = functools.partial(helper, forceinline=True)


def in_blocks(rows: np.ndarray, fill: float | None = None, dtype: type = np.float32) -> np.ndarray:
    """(n, features) to (blocks, features, lanes), padded with `fill` or else with the last row."""
    width = 64 // np.dtype(dtype).itemsize
    padded: np.ndarray = np.empty((len(rows) + -len(rows) % width, rows.shape[1]), dtype)
    padded[: len(rows)] = rows
    padded[len(rows) :] = rows[-1] if fill is None else fill
    return np.ascontiguousarray(padded.reshape(-1, width, rows.shape[1]).transpose(0, 2, 1))


def _line_of(dtype: Any) -> Vector:
    return Vector(dtype, 512 // dtype.bitwidth)


def _bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, ir.VectorType(_INT, WIDTH))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    given = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    first = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(first, context.get_value_type(_line_of(array_type.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The lanes that start at `array[index]`. The last axis must be contiguous, and is not checked."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        return builder.load(address, align=4, typ=context.get_value_type(signature.return_type))

    return _line_of(array.dtype)(array, index), build


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return (types.void(array, index, value), build) if value == _line_of(array.dtype) else None


@intrinsic
def full(_: Any, like: Any, number: Any) -> Any:
    """`number` in every lane, in the type of the array `like`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_repeat(
            builder, context.cast(builder, values[1], number, like.dtype), _line_of(like.dtype).count
        )

    return _line_of(like.dtype)(like, number), build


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
    # Asked of all 16 at once, AVX2 would pack the answers through four shuffles.
    found, half = builder.sext(builder.fcmp_ordered("<", a, b), ir.VectorType(_INT, WIDTH)), WIDTH // 2
    halves = (ir.VectorType(_INT, half)(list(range(start, start + half))) for start in (0, half))
    either = builder.or_(*(builder.shuffle_vector(found, found, each) for each in halves))
    signs = builder.bitcast(builder.icmp_signed("<", either, either.type(None)), ir.IntType(half))
    return builder.icmp_unsigned("!=", signs, signs.type(0))


any_below = binary(_emit_any_below, types.boolean)
# a bit for each lane where a < b
bits_below = binary(
    lambda builder, a, b: builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH)), types.uint16
)
smallest = unary(
    lambda builder, a: emit_call(builder, "vector.reduce.fmin", a.type.element, a, flags=("nnan",)),
    to_number=True,
)
total = unary(
    lambda builder, a: emit_call(
        builder, "vector.reduce.fadd", a.type.element, a.type.element(-0.0), a, flags=("reassoc",)
    ),
    to_number=True,
)
log, _nearest = lanewise("log"), lanewise("rint")


def _emit_power_of_two(builder: Any, whole: Any) -> Any:
    integers = ir.VectorType(_INT, WIDTH)
    exponent = builder.add(builder.fptosi(whole, integers), integers([127] * WIDTH))
    return builder.bitcast(builder.shl(exponent, integers([23] * WIDTH)), whole.type)


_power_of_two = unary(_emit_power_of_two)


@inlined
def exp(x: Any) -> Any:
    """For float32, with `x` held to -80..80."""
    x = minimum(maximum(x, -80.0), 80.0)
    whole = _nearest(x * 1.4426950408889634)
    r = x - whole * 0.6931471805599453
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _power_of_two(whole)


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
        found = builder.icmp_unsigned("==", builder.and_(_bits(builder, values[0]), low), wanted)
        return builder.uitofp(found, values[0].type)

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
    for first in range(0, len(background), _BACKGROUND_TILE):
        tile = background[first : first + _BACKGROUND_TILE]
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
