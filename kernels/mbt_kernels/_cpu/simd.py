"""Vectors for Numba kernels whose loops LLVM would not vectorise. LLVM maps them onto the processor's own."""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config
from numba.extending import models, register_model

from mbt_kernels._cpu.jit import inlined, kernel

_ASKED = vars(config)["CPU_FEATURES"]  # NUMBA_CPU_FEATURES
_FEATURES = codegen.get_host_cpu_features() if _ASKED is None else _ASKED
LANES = 16 if "+avx512f" in _FEATURES else 8  # a register of float32
_INDEX = ir.IntType(32)
intrinsic: Any = extending.intrinsic  # Its own annotation counts the typing context as an argument.


class Vector(types.Type):
    def __init__(self, dtype: types.Float, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % 64)


@kernel
def empty(shape: tuple[int, ...], like: np.ndarray) -> np.ndarray:
    """`aligned` inside a kernel, in the type of `like`."""
    size = 1
    for side in shape:
        size *= side
    raw = np.empty(size + 16, like.dtype)
    start = -np.int64(raw.ctypes.data) % 64 // raw.itemsize
    return raw[start : start + size].reshape(shape)


def emit_repeat(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INDEX, count)(None))


def emit_call(builder: Any, name: str, result: Any, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    """Call one of LLVM's own functions on vectors."""
    vector = values[-1].type
    suffix = f"v{vector.count}f{32 if vector.element == ir.FloatType() else 64}"
    shape = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.{suffix}")
    return builder.call(function, values, fastmath=flags)


def _element(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """The address of a flat index of a C-contiguous array, or of a list of indices. Nothing is checked."""
    view = context.make_array(kind)(context, builder, array)
    if isinstance(index, list):
        return cgutils.get_item_pointer(context, builder, kind, view, index)
    return builder.gep(view.data, [index])


def _index(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if not isinstance(kind, types.Tuple | types.UniTuple):
        return context.cast(builder, value, kind, types.intp)
    return [
        _index(context, builder, *each)
        for each in zip(kind.types, cgutils.unpack_tuple(builder, value), strict=True)
    ]


def emit_load(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int = LANES) -> Any:
    vector = context.get_value_type(Vector(kind.dtype, count))
    address = builder.bitcast(_element(context, builder, kind, array, index), vector.as_pointer())
    return builder.load(address, align=4, typ=vector)


def emit_store(context: Any, builder: Any, kind: Any, array: Any, index: Any, value: Any) -> None:
    # Otherwise LLVM spills vectors to wherever the stack happens to lie, across cache lines too.
    builder.function.attributes.alignstack = 4 * LANES
    builder.function.attributes.add(
        "nounwind"
    )  # llvmlite writes the alignment only beside another attribute.
    address = builder.bitcast(_element(context, builder, kind, array, index), value.type.as_pointer())
    builder.store(value, address, align=4)


def emit_splat(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return emit_repeat(builder, builder.load(_element(context, builder, kind, array, index)), LANES)


def emit_prefetch(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> None:
    """Ask for a cache line that will soon be read. It may lie outside the array."""
    address = builder.bitcast(_element(context, builder, kind, array, index), cgutils.voidptr_t)
    shape = ir.FunctionType(ir.VoidType(), [address.type, *[_INDEX] * 3])
    function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
    builder.call(function, [address, *map(_INDEX, (0, 3, 1))])  # to be read, into every cache, as data


def makers(vector_of: Callable[[Any], Vector]) -> tuple[Any, Any]:
    """`load` and `full`, for the vector that `vector_of` gives each type of number."""

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        """The lanes that start at a flat index, or at a tuple of indices."""

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            at = _index(context, builder, index, args[1])
            return emit_load(context, builder, array, args[0], at, signature.return_type.count)

        return vector_of(array.dtype)(array, index), build

    @intrinsic
    def full(_: Any, like: Any, number: Any) -> Any:
        """`number` in every lane, in the type of the array `like`."""

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = context.cast(builder, args[1], number, like.dtype)
            return emit_repeat(builder, value, signature.return_type.count)

        return vector_of(like.dtype)(like, number), build

    return load, full


load, full = makers(Vector)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_store(context, builder, array, args[0], _index(context, builder, index, args[1]), args[2])

    return (types.void(array, index, vector), build) if vector.dtype == array.dtype else None


@intrinsic
def splat(_: Any, array: Any, index: Any) -> Any:
    """The value at a flat index, in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_splat(context, builder, array, *args)

    return Vector(array.dtype)(array, types.intp), build


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_prefetch(context, builder, array, *args)

    return types.void(array, types.intp), build


@intrinsic
def keep_small(_: Any) -> Any:
    """Keep LLVM from unrolling the function that calls this, or copying it into its callers.

    That halves the time to compile, and loops over explicit vectors are as wide as they need to be.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.function.attributes.update(("noinline", "optsize"))

    return types.void(), build


def _emit_shuffled(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INDEX, LANES)(lanes))


def emit_within_quads(builder: Any, rows: list[Any]) -> list[Any]:
    """Half of a transposition: of four rows, the square that each four lanes make. x86 has these shuffles."""
    for picks in (0, LANES, 1, LANES + 1), (0, 1, LANES, LANES + 1):
        low, high = ([quad + pick + by for quad in range(0, LANES, 4) for pick in picks] for by in (0, 2))
        pairs = (rows[:2], rows[2:]) if picks[1] == LANES else (rows[::2], rows[1::2])
        rows = [_emit_shuffled(builder, a, b, lanes) for a, b in pairs for lanes in (low, high)]
    return rows


def emit_across_quads(builder: Any, rows: list[Any]) -> list[Any]:
    """The other half: the square of LANES / 4 rows, where four lanes count as one."""
    even, odd = ([lane for lane in range(2 * LANES) if lane & 4 == half] for half in (0, 4))
    for _ in range(len(rows) // 2):
        pairs = list(zip(rows[::2], rows[1::2], strict=True))
        rows = [_emit_shuffled(builder, a, b, lanes) for lanes in (even, odd) for a, b in pairs]
    return rows


def emit_transposed(builder: Any, rows: list[Any]) -> list[Any]:
    quads = [emit_within_quads(builder, rows[first : first + 4]) for first in range(0, LANES, 4)]
    fourths = [emit_across_quads(builder, list(each)) for each in zip(*quads, strict=True)]
    return [fourths[lane % 4][lane // 4] for lane in range(LANES)]


@intrinsic
def transpose_tile(_: Any, source: Any, at: Any, step: Any, target: Any, to: Any, stride: Any) -> Any:
    """Transpose the square tile whose rows start at `at`, `step` apart, into rows from `to` on.

    stride: the distance between those rows, or an array of each one's distance from `to`.
    """
    listed, index = isinstance(stride, types.Array), types.intp

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        read, at, step, written, to, apart = args
        lanes = [at.type(lane) for lane in range(LANES)]
        rows = [
            emit_load(context, builder, source, read, builder.add(at, builder.mul(step, i))) for i in lanes
        ]
        for i, column in zip(lanes, emit_transposed(builder, rows), strict=True):
            offset = (
                builder.load(_element(context, builder, stride, apart, i))
                if listed
                else builder.mul(apart, i)
            )
            emit_store(context, builder, target, written, builder.add(to, offset), column)

    return types.void(source, index, index, target, index, stride if listed else index), build


def unary(emit: Callable[[Any, Any], Any], *, to_number: bool = False) -> Any:
    def apply(_: Any, a: Any) -> Any:
        return (a.dtype if to_number else a)(a), lambda context, builder, signature, args: emit(
            builder, *args
        )

    return intrinsic(apply)


def lanewise(name: str) -> Any:
    return unary(lambda builder, a: emit_call(builder, name, a.type, a))


def _on_two(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """The lowering of an operation on two vectors, of which one may be a number."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = next(given for given in signature.args if isinstance(given, Vector))

        def widened(value: Any, given: Any) -> Any:
            if given == kind:
                return value
            return emit_repeat(builder, context.cast(builder, value, given, kind.dtype), kind.count)

        return emit(builder, *map(widened, args, signature.args))

    return build


def _vector_among(a: Any, b: Any) -> Vector | None:
    return next((kind for kind in (a, b) if isinstance(kind, Vector)), None)


def binary(emit: Callable[[Any, Any, Any], Any], result: Any = None) -> Any:
    def apply(_: Any, a: Any, b: Any) -> Any:
        kind: Any = result or _vector_among(a, b)
        return kind(a, b), _on_two(emit)

    return intrinsic(apply)


def _define(instruction: str, *symbols: Any) -> None:
    """Lowered in place: `overload` would compile and link a function for each pair of types."""
    build = _on_two(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))
    for symbol in symbols:
        extending.type_callable(symbol)(lambda _: _vector_among)
        for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            extending.lower_builtin(symbol, *pair)(build)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
with_sign = binary(lambda builder, a, b: emit_call(builder, "copysign", a.type, a, b))
absolute = lanewise("fabs")
sqrt = lanewise("sqrt")
minimum = binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
# A bit for each lane in which the two are equal, with the first lane lowest
equal_lanes = binary(
    lambda builder, a, b: builder.zext(
        builder.bitcast(builder.fcmp_ordered("==", a, b), ir.IntType(a.type.count)), ir.IntType(64)
    ),
    types.int64,
)
bit_count = unary(lambda builder, bits: builder.ctpop(bits))

# The first lane of one vector, and then the other's last lanes backwards: from bin -k down, as a DFT wraps.
mirrored = binary(
    lambda builder, a, b: builder.shuffle_vector(
        a, b, ir.VectorType(_INDEX, LANES)([0, *range(2 * LANES - 1, LANES, -1)])
    )
)


def _extreme(name: str) -> Any:
    return unary(
        lambda builder, a: emit_call(builder, name, a.type.element, a, flags=("nnan",)), to_number=True
    )


smallest, largest = _extreme("vector.reduce.fmin"), _extreme("vector.reduce.fmax")
total = unary(
    lambda builder, a: emit_call(
        builder, "vector.reduce.fadd", a.type.element, a.type.element(-0.0), a, flags=("reassoc",)
    ),
    to_number=True,
)
_nearest = lanewise("rint")


def _emit_power_of_two(builder: Any, whole: Any) -> Any:
    integers, count = ir.VectorType(_INDEX, whole.type.count), whole.type.count
    exponent = builder.add(builder.fptosi(whole, integers), integers([127] * count))
    return builder.bitcast(builder.shl(exponent, integers([23] * count)), whole.type)


_power_of_two = unary(_emit_power_of_two)


@inlined
def exp(x: Any) -> Any:
    """For float32, with `x` held to -80..80."""
    x = minimum(maximum(x, -80.0), 80.0)
    whole = _nearest(x * 1.4426950408889634)
    r = x - whole * 0.6931471805599453
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _power_of_two(whole)


def _emit_exponent(builder: Any, x: Any) -> Any:
    """Of the power of two that is nearest to `x` on a log scale."""
    integers, count = ir.VectorType(_INDEX, x.type.count), x.type.count
    bits = builder.sub(builder.bitcast(x, integers), integers([0x3F3504F3] * count))  # the root of a half
    return builder.sitofp(builder.ashr(bits, integers([23] * count)), x.type)


_exponent = unary(_emit_exponent)


@inlined
def log(x: Any) -> Any:
    """For float32 from 1e-30 to 1e30, by the series of artanh."""
    whole = _exponent(x)
    rest = x * _power_of_two(0 - whole)
    z = (rest - 1) / (rest + 1)
    return whole * 0.6931471805599453 + z * (2 + z * z * (2 / 3 + z * z * (2 / 5 + z * z * (2 / 7))))
