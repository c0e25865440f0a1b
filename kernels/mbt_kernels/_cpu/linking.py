"""Calls from one kernel to another that is compiled, and kept on disk, by itself.

Numba would copy the callee into its caller and optimise it again, which doubles the time to compile.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from mbt_kernels._cpu.jit import Link
from mbt_kernels._cpu.simd import intrinsic


def linked(kernel: Any) -> Any:
    """`kernel`, for another kernel to call. It must return nothing, and be a global of its module."""

    def call(_: Any, *given: Any) -> Any:
        link = Link(kernel.__module__, kernel.__name__, tuple(map(types.unliteral, given)))

        def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
            link.bind()
            shape = context.call_conv.get_function_type(types.none, link.types)
            function = cgutils.get_or_insert_function(builder.module, shape, link.symbol)
            values = cgutils.unpack_tuple(builder, args[0])
            status, _ = context.call_conv.call_function(builder, function, types.none, link.types, values)
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)

        return types.void(types.StarArgTuple.from_types(link.types)), build

    return intrinsic(call)
