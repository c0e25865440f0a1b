"""Vectors, of eight lanes unless stated, for Numba kernels whose loops LLVM would not vectorise.

LLVM maps the type onto whatever the processor has. Numba's cache does not watch this file: after an
edit here, delete the `__pycache__` folders.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

LANES = 8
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
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % 64)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    start = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(start, context.get_value_type(Vector(kind.dtype)).as_pointer())


def _shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, LANES), order))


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


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Eight values from a flat index of a C-contiguous array, unchecked."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=array.dtype.bitwidth // 8)

    return Vector(array.dtype)(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=array.dtype.bitwidth // 8)

    return types.void(array, types.intp, Vector(array.dtype)), build


@intrinsic
def splat(_: Any, array: Any, index: Any) -> Any:
    """The value at a flat index, in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(builder.gep(context.make_array(array)(context, builder, args[0]).data, args[1:]))
        return emit_repeat(builder, value, LANES)

    return Vector(array.dtype)(array, types.intp), build


@intrinsic
def interleave(_: Any, a: Any, b: Any) -> Any:
    """a0 b0 a1 b1 ... as two vectors."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        order = [lane + side * LANES for lane in range(LANES) for side in (0, 1)]
        halves = [_shuffle(builder, args[0], args[1], order[at : at + LANES]) for at in (0, LANES)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(a, 2)(a, b), build


@intrinsic
def transpose(_: Any, rows: Any) -> Any:
    """Eight vectors as the rows of a matrix, to its eight columns."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Each round swaps one bit of the row number with one of the lane number, in a single x86 shuffle.
        v = cgutils.unpack_tuple(builder, args[0])
        for step, low, high in (
            (1, [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
            (2, [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
            (4, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
        ):
            v = [
                _shuffle(builder, v[i & ~step], v[i | step], high if i & step else low) for i in range(LANES)
            ]
        return context.make_tuple(builder, rows, [v[i] for i in (0, 2, 1, 3, 4, 6, 5, 7)])

    return rows(rows), build


def unary(emit: Callable[[Any, Any], Any], *, to_number: bool = False) -> Any:
    def apply(_: Any, a: Any) -> Any:
        return (a.dtype if to_number else a)(a), lambda context, builder, signature, args: emit(
            builder, *args
        )

    return intrinsic(apply)


def lanewise(name: str) -> Any:
    return unary(lambda builder, a: emit_call(builder, name, a.type, a))


def binary(emit: Callable[[Any, Any, Any], Any], result: Any = None) -> Any:
    """An operation on two vectors, of which one may be a number."""

    def apply(_: Any, a: Any, b: Any) -> Any:
        kind = a if isinstance(a, Vector) else b

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            def widened(value: Any, given: Any) -> Any:
                if given == kind:
                    return value
                return emit_repeat(builder, context.cast(builder, value, given, kind.dtype), kind.count)

            return emit(builder, *map(widened, args, signature.args))

        return (result or kind)(a, b), build

    return intrinsic(apply)


def _define(instruction: str, *symbols: Any) -> None:
    apply = binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))
    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(
            lambda a, b: (lambda a, b: apply(a, b)) if Vector in (type(a), type(b)) else None
        )


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
absolute = lanewise("fabs")
sqrt = lanewise("sqrt")
minimum = binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
