"""Reading at rising places with vectors. A processor's own gather takes as long as a load for each lane."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from mbt_kernels._cpu.simd import _FEATURES, LANES, binary, lanewise

_INDICES = ir.VectorType(ir.IntType(32), LANES)
_PERMUTE = "llvm.x86.avx512.permvar.sf.512" if LANES == 16 else "llvm.x86.avx2.permps"


def _emit_pick(builder: Any, values: Any, places: Any) -> Any:
    indices = builder.fptosi(places, _INDICES)
    if "+avx2" in _FEATURES:
        shape = ir.FunctionType(values.type, [values.type, _INDICES])
        picked = builder.call(
            cgutils.get_or_insert_function(builder.module, shape, _PERMUTE), [values, indices]
        )
    else:
        picked, wrapped = values, builder.and_(indices, _INDICES([LANES - 1] * LANES))
        for lane in map(_INDICES.element, range(LANES)):
            value = builder.extract_element(values, builder.extract_element(wrapped, lane))
            picked = builder.insert_element(picked, value, lane)
    is_inside = builder.icmp_unsigned("<", indices, _INDICES([LANES] * LANES))
    return builder.select(is_inside, picked, values.type(None))


# `pick(values, places)`: the lanes of `values` at `places`, which are whole numbers in float32. It is 0 where
# there is no such lane, so a sum over adjoining vectors reads any places among them.
pick = binary(_emit_pick)
floor = lanewise("floor")
