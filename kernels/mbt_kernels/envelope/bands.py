"""Both ends of a band's long transform, each in one step, so that a block's points stay in the registers."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from mbt_kernels._cpu.fft import POINT, Complex, flats
from mbt_kernels._cpu.jit import helper
from mbt_kernels._cpu.linking import linked
from mbt_kernels._cpu.simd import LANES, Vector, emit_call, intrinsic, keep_small
from mbt_kernels.envelope.long_fft import emit_first_pass, emit_join

_AHEAD = 2 * LANES  # bins. A block is gathered from more places than the processor foresees by itself.


@intrinsic
def filtered_first_pass(_: Any, carrier: Any, gains: Any, bins: Any, work: Any, at: Any) -> Any:
    """Fill the block at `at` from `carrier` times `gains`, pass over it, and return each lane's energy.

    bins: the block's first, the step to its next point, and how many have gains.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        carrier, gains, bins, work, at = flats(context, builder, signature, args)
        first, step, count = cgutils.unpack_tuple(builder, bins)
        zero = context.get_value_type(signature.return_type)(None)
        energy, re, im = (cgutils.alloca_once_value(builder, zero) for _ in range(3))

        def filtered(point: int) -> Complex:
            k = builder.add(first, builder.mul(step, step.type(point)))
            builder.store(zero, re)
            builder.store(zero, im)
            with builder.if_then(builder.icmp_signed("<", k, count), likely=True):
                own, source = gains.at(k), carrier.at(k, 2)
                for line in own.at(_AHEAD), source.at(2 * _AHEAD), source.at(2 * _AHEAD + LANES):
                    line.prefetch()
                value = source.point().times(own.vector())
                builder.store(value.re, re)
                builder.store(value.im, im)
                builder.store(builder.fadd(builder.load(energy), value.power()), energy)
            return Complex(builder, builder.load(re), builder.load(im))

        emit_first_pass(work.at(at), filtered)
        return builder.load(energy)

    return Vector(work.dtype)(carrier, gains, types.UniTuple(types.intp, 3), work, types.intp), build


@intrinsic
def join_envelope(
    _: Any, work: Any, index: Any, factors: Any, scale: Any, is_squared: Any, out: Any, to: Any
) -> Any:
    """`long_fft.join`, whose points' power times `scale`, or its root, is one part of the block at `to`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        work, index, factors, scale, is_squared, out, to = flats(context, builder, signature, args)
        powers = {k: builder.fmul(point.power(), scale) for k, point in emit_join(work, index, factors)}
        with builder.if_else(is_squared) as branches:
            for branch, is_root in zip(branches, (False, True), strict=True):
                with branch:
                    for k, power in powers.items():
                        value = emit_call(builder, "sqrt", power.type, power) if is_root else power
                        out.at(to).at(k * POINT).put_vector(value)

    return types.void(work, types.intp, factors, scale, types.boolean, out, types.intp), build


@intrinsic
def _join_ends(_: Any, work: Any, index: Any, factors: Any, out: Any, places: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        work, index, factors, out, places = flats(context, builder, signature, args)
        to, gap, lowest, highest = cgutils.unpack_tuple(builder, places)
        for k, point in emit_join(work, index, factors):
            rank, kept = (k, lowest) if k < LANES // 2 else (LANES - 1 - k, highest)
            with builder.if_then(builder.icmp_signed("<", kept.type(rank), kept)):
                out.at(to).at(k, gap).put(point)

    return types.void(work, types.intp, factors, out, types.UniTuple(types.intp, 4)), build


@helper
def _ends(
    work: np.ndarray, index: int, factors: np.ndarray, out: np.ndarray, to: int, gap: int, lowest: int,
    highest: int,
) -> None:  # fmt: skip
    """`long_fft.join` for so many of the `lowest` and the `highest` points, up to half of them each."""
    keep_small()
    _join_ends(work, index, factors, out, (to, gap, lowest, highest))


join_ends = linked(_ends)
