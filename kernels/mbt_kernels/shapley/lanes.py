"""A 64-byte SIMD value for Numba kernels: 16 float32 or 8 float64, with arithmetic as for a number.

Numba's loop vectoriser cannot hold a tile of sums in registers, nor vectorise `exp`. With this type a
kernel does both, and LLVM maps it to whatever vector unit the machine has.
"""

import functools
import operator
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from mbt_kernels import jit

WIDTH = 16  # of float32

_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
_INT = ir.IntType(32)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """`jit.kernel`, cached under a name that changes with any file of this folder.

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
    padded = np.empty((len(rows) + -len(rows) % width, rows.shape[1]), dtype)
    padded[: len(rows)] = rows
    padded[len(rows) :] = rows[-1] if fill is None else fill
    return np.ascontiguousarray(padded.reshape(-1, width, rows.shape[1]).transpose(0, 2, 1))


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 512 // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count)
        )


def _repeat(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INT, count)(None))


def _call(builder: Any, name: str, result: Any, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    vector = values[-1].type
    suffix = f"v{vector.count}f{32 if vector.element == ir.FloatType() else 64}"
    shape = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.{suffix}")
    return builder.call(function, values, fastmath=flags)


def _bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, ir.VectorType(_INT, WIDTH))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    given = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    first = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(first, context.get_value_type(Lanes(array_type.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The lanes that start at `array[index]`. The last axis must be contiguous, and is not checked."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        return builder.load(address, align=4, typ=context.get_value_type(signature.return_type))

    return Lanes(array.dtype)(array, index), build


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return (types.void(array, index, value), build) if value == Lanes(array.dtype) else None


@intrinsic
def full(_: Any, like: Any, number: Any) -> Any:
    """`number` in every lane, in the type of the array `like`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeat(builder, context.cast(builder, values[1], number, like.dtype), Lanes(like.dtype).count)

    return Lanes(like.dtype)(like, number), build


@intrinsic
def fixed(_: Any, array: Any) -> Any:
    """`array`, whose last axis is one set of lanes, with that length known to the compiler.

    Offsets then become constants in the instructions and no longer take up registers. For helpers only:
    the reference is not counted.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view, last = context.make_array(array)(context, builder, values[0]), array.ndim - 1
        view.shape = builder.insert_value(
            view.shape, context.get_constant(types.intp, Lanes(array.dtype).count), last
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


def _unary(emit: Callable[[Any, Any], Any], *, to_number: bool = False) -> Any:
    def typer(_: Any, a: Any) -> Any:
        return (a.dtype if to_number else a)(a), lambda _, builder, __, values: emit(builder, values[0])

    return intrinsic(typer)


def _binary(emit: Callable[[Any, Any, Any], Any], result: Any = None) -> Any:
    """An operation on two lanes, of which one may be a number."""

    def typer(_: Any, a: Any, b: Any) -> Any:
        kind = a if isinstance(a, Lanes) else b

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            left, right = (
                value
                if given == kind
                else _repeat(builder, context.cast(builder, value, given, kind.dtype), kind.count)
                for value, given in zip(values, signature.args, strict=True)
            )
            return emit(builder, left, right)

        return (result or kind)(a, b), build

    return intrinsic(typer)


def _define(instruction: str, *operators: Any) -> None:
    operation = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba wants the lambda's signature, to the letter.
        return (lambda a, b: operation(a, b)) if isinstance(a, Lanes) or isinstance(b, Lanes) else None

    for each in operators:
        overload(each, jit_options={"forceinline": True})(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)

least = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
most = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _pick_by_bits(comparison: str) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        left, right = _bits(builder, a), _bits(builder, b)
        return builder.bitcast(
            builder.select(builder.icmp_signed(comparison, left, right), left, right), a.type
        )

    return _binary(emit)


# For distances. Floats that are not negative sort as their bits do, and the integer units are quicker.
nearer, farther = _pick_by_bits("<"), _pick_by_bits(">")
# 1 where a < b, else 0
below = _binary(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), a.type))


def _emit_any_below(builder: Any, a: Any, b: Any) -> Any:
    # Asked of all 16 at once, AVX2 would pack the answers through four shuffles.
    found, half = builder.sext(builder.fcmp_ordered("<", a, b), ir.VectorType(_INT, WIDTH)), WIDTH // 2
    halves = (ir.VectorType(_INT, half)(list(range(start, start + half))) for start in (0, half))
    either = builder.or_(*(builder.shuffle_vector(found, found, each) for each in halves))
    signs = builder.bitcast(builder.icmp_signed("<", either, either.type(None)), ir.IntType(half))
    return builder.icmp_unsigned("!=", signs, signs.type(0))


any_below = _binary(_emit_any_below, types.boolean)
# a bit for each lane where a < b
bits_below = _binary(
    lambda builder, a, b: builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH)), types.uint16
)
smallest = _unary(
    lambda builder, a: _call(builder, "vector.reduce.fmin", a.type.element, a, flags=("nnan",)),
    to_number=True,
)
total = _unary(
    lambda builder, a: _call(
        builder, "vector.reduce.fadd", a.type.element, a.type.element(-0.0), a, flags=("reassoc",)
    ),
    to_number=True,
)
sqrt = _unary(lambda builder, a: _call(builder, "sqrt", a.type, a))
log = _unary(lambda builder, a: _call(builder, "log", a.type, a))
_nearest = _unary(lambda builder, a: _call(builder, "rint", a.type, a))


def _emit_power_of_two(builder: Any, whole: Any) -> Any:
    integers = ir.VectorType(_INT, WIDTH)
    exponent = builder.add(builder.fptosi(whole, integers), integers([127] * WIDTH))
    return builder.bitcast(builder.shl(exponent, integers([23] * WIDTH)), whole.type)


_power_of_two = _unary(_emit_power_of_two)


@inlined
def exp(x: Any) -> Any:
    """For float32, with `x` held to -80..80."""
    x = least(most(x, -80.0), 80.0)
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
        new, low = (_repeat(builder, value, WIDTH) for value in values[1:])
        kept = builder.and_(_bits(builder, values[0]), builder.not_(low))
        return builder.bitcast(builder.or_(kept, new), values[0].type)

    return a(a, types.int32, types.int32), build


@intrinsic
def has_tag(_: Any, a: Any, tag: Any, mask: Any) -> Any:
    """1 where `a` carries `tag`, else 0."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted, low = (_repeat(builder, value, WIDTH) for value in values[1:])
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
