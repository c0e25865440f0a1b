"""One bin of all the rows as one vector, which LLVM spreads over as many registers as it takes."""

from typing import Any

from llvmlite import ir
from numba import types

from mbt_kernels._cpu.simd import Vector, emit_load, emit_store, intrinsic, makers
from mbt_kernels.envelope.bank import ROWS

_WIDTH = 1 << (ROWS - 1).bit_length()  # In a loop, LLVM takes a vector of any other length apart.
_, full_rows = makers(lambda dtype: Vector(dtype, _WIDTH))


def _lanes(numbers: list[int]) -> ir.Constant:
    return ir.VectorType(ir.IntType(32), len(numbers))(numbers)


@intrinsic
def load_rows(_: Any, array: Any, at: Any) -> Any:
    """From a flat index. The spare lanes are zero."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = emit_load(context, builder, array, args[0], args[1], ROWS)
        return builder.shuffle_vector(
            rows, rows.type(None), _lanes([min(lane, ROWS) for lane in range(_WIDTH)])
        )

    return Vector(array.dtype, _WIDTH)(array, types.intp), build


@intrinsic
def store_rows(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows = builder.shuffle_vector(args[2], args[2], _lanes(list(range(ROWS))))
        emit_store(context, builder, array, args[0], args[1], rows)

    return types.void(array, types.intp, vector), build
