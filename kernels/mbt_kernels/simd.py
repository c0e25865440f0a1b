"""Eight-lane vectors for Numba kernels whose loops LLVM would not vectorise by itself.

LLVM maps the type onto whatever the processor has. Numba's cache does not watch this file: after an
edit here, delete the `__pycache__` folders.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
_INDEX = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    start = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(start, context.get_value_type(Vector(kind.dtype)).as_pointer())


def _shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, LANES), order))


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
        empty = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        return _shuffle(builder, builder.insert_element(empty, value, _INDEX(0)), empty, [0] * LANES)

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


def _lanewise(name: str) -> Any:
    @intrinsic
    def apply(_: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = ir.FunctionType(args[0].type, [args[0].type])
            symbol = f"llvm.{name}.v{LANES}f{vector.dtype.bitwidth}"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), args)

        return vector(vector), build

    return apply


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, args: emit(builder, *args)

    return apply


def _define(symbol: Any, instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
absolute = _lanewise("fabs")
sqrt = _lanewise("sqrt")
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
