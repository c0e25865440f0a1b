"""One bin of all the rows as one vector, which LLVM spreads over as many registers as it takes."""

from typing import Any

from llvmlite import ir
from numba import types

from mbt_kernels._cpu.simd import LANES, Vector, emit_load, emit_store, intrinsic, makers
from mbt_kernels.envelope.bank import ROWS

_WIDTH = 1 << (ROWS - 1).bit_length()  # In a loop, LLVM takes a vector of any other length apart.
_STARTS = [min(first, ROWS - LANES) for first in range(0, _WIDTH, LANES)]  # The last rows come twice.
_, full_rows = makers(lambda dtype: Vector(dtype, _WIDTH))


def _lanes(start: int, count: int) -> ir.Constant:
    return ir.VectorType(ir.IntType(32), count)(list(range(start, start + count)))


@intrinsic
def load_rows(_: Any, array: Any, at: Any) -> Any:
    """From a flat index. The spare lanes repeat rows, so the lanes must not be summed."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = (builder.add(args[1], args[1].type(start)) for start in _STARTS)
        parts = [emit_load(context, builder, array, args[0], place) for place in places]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [builder.shuffle_vector(a, b, _lanes(0, 2 * a.type.count)) for a, b in pairs]
        return parts[0]

    return Vector(array.dtype, _WIDTH)(array, types.intp), build


@intrinsic
def store_rows(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        written, at, rows = args
        for number, start in enumerate(_STARTS):
            part = builder.shuffle_vector(rows, rows, _lanes(number * LANES, LANES))
            emit_store(context, builder, array, written, builder.add(at, at.type(start)), part)

    return types.void(array, types.intp, vector), build
