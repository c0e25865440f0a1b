"""An inverse FFT of one signal per vector lane, so that no butterfly needs a shuffle.

A point is a vector of real parts and then one of imaginary parts. The transform runs in place, by decimation
in time: its input lies in `Plan.order` and its output in natural order.
"""

import cmath
import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import types

from mbt_kernels._cpu.jit import helper, spliced
from mbt_kernels._cpu.simd import (
    LANES,
    emit_load,
    emit_splat,
    emit_store,
    full,
    intrinsic,
    keep_small,
    load,
    store,
    transpose_tile,
)

POINT = 2 * LANES
_LARGEST_BITS = 4 if LANES == 16 else 3  # of a radix: wider vectors come with twice the registers
_ODD = 3, 5, 7
_TILE = 256  # points whose passes all fit in the L1 cache


class Plan(NamedTuple):
    radices: np.ndarray  # of each pass
    order: np.ndarray  # (size,) the bin at each point of the input
    twiddles: np.ndarray  # by pass, butterfly and input, as real and imaginary parts


class RealPlan(NamedTuple):
    """For `spectrum`, which deals one signal's samples out to the lanes and then joins their transforms."""

    lanes: Plan
    twiddles: np.ndarray  # (size / lanes, 2, lanes)
    ones: np.ndarray  # factors that change nothing
    places: np.ndarray  # (size,) where each bin of `plan(size).order` ends up in the work array


def radices_of(size: int) -> tuple[int, ...] | None:
    """As few passes as will do, or None where `size` has a prime factor above 7."""
    bits, odd = (size & -size).bit_length() - 1, []
    size >>= bits
    for radix in _ODD:
        while size % radix == 0:
            odd.append(radix)
            size //= radix
    passes = -(-bits // _LARGEST_BITS)
    return (*(1 << (bits + i) // passes for i in reversed(range(passes))), *odd) if size == 1 else None


@functools.lru_cache(maxsize=64)
def plan(size: int, dtype: Any = np.float32, radices: tuple[int, ...] | None = None) -> Plan:
    radices = radices or radices_of(size)
    assert radices and math.prod(radices) == size
    order, turns = np.zeros(1, np.int32), []
    for radix in radices:
        turns.append(np.outer(np.arange(len(order)), np.arange(radix)) / (len(order) * radix))
        order = (radix * order + np.arange(radix, dtype=np.int32)[:, None]).ravel()
    twiddles = np.exp(2j * np.pi * np.concatenate(turns, axis=None)).view(np.float64).astype(dtype)
    return Plan(np.array(radices), order, twiddles)


@functools.lru_cache(maxsize=64)
def real_plan(size: int, dtype: Any = np.float32) -> RealPlan:
    """`size` is a multiple of LANES squared."""
    rows = size // LANES
    roots = np.exp(2j * np.pi * np.outer(np.arange(rows), np.arange(LANES)) / size)
    high, low = np.divmod(plan(size).order, rows)
    return RealPlan(
        plan(rows, dtype),
        np.stack([roots.real, roots.imag], axis=1).astype(dtype),
        np.tile(np.array([1, 0], dtype), rows),
        ((rows + low // LANES * LANES + high) * POINT + low % LANES).astype(np.uint32),
    )


@dataclass(frozen=True)
class Complex:
    """Two LLVM vectors. Arithmetic on it emits instructions."""

    builder: Any
    re: Any
    im: Any

    def _emit(self, name: str, *operands: Any) -> Any:
        return getattr(self.builder, name)(*operands, flags=("contract", "nsz"))

    def _each(self, name: str, re: Any, im: Any) -> "Complex":
        return Complex(self.builder, self._emit(name, self.re, re), self._emit(name, self.im, im))

    def __add__(self, other: "Complex") -> "Complex":
        return self._each("fadd", other.re, other.im)

    def __sub__(self, other: "Complex") -> "Complex":
        return self._each("fsub", other.re, other.im)

    def __mul__(self, other: "Complex") -> "Complex":
        return self._each("fmul", other.re, other.re) + self._each("fmul", other.im, other.im).times_i()

    def scaled(self, number: float) -> "Complex":
        constant = self.re.type([number] * LANES)
        return self._each("fmul", constant, constant)

    def times_i(self) -> "Complex":
        return Complex(self.builder, self.builder.fneg(self.im), self.re)

    def turned(self, turns: float) -> "Complex":
        if turns in (0, 0.25):
            return self.times_i() if turns else self
        root = cmath.exp(2j * math.pi * turns)
        return self.scaled(root.real) + self.scaled(root.imag).times_i()


def emit_dft(values: list[Complex]) -> list[Complex]:
    size = len(values)
    if size % 2 == 0:
        odd = [value.turned(k / size) for k, value in enumerate(emit_dft(values[1::2]))]
        pairs = list(zip(emit_dft(values[::2]), odd, strict=True))
        return [a + b for a, b in pairs] + [a - b for a, b in pairs]
    # Mirrored inputs meet the same cosine and opposite sines, and so do mirrored outputs.
    lags = range(1, size // 2 + 1)
    sums, differences = [values[j] + values[-j] for j in lags], [values[j] - values[-j] for j in lags]
    outputs = [sum(sums, values[0])] * size
    for k in lags:
        roots = [cmath.exp(2j * math.pi * j * k / size) for j in lags]
        even = sum((each.scaled(root.real) for each, root in zip(sums, roots, strict=True)), values[0])
        first, *rest = (each.scaled(root.imag) for each, root in zip(differences, roots, strict=True))
        turn = sum(rest, first).times_i()
        outputs[k], outputs[-k] = even + turn, even - turn
    return outputs


@intrinsic
def _butterfly(
    _: Any, radix: Any, source: Any, work: Any, at: Any, gap: Any, factors: Any, first: Any
) -> Any:
    """Multiply `radix` points of `source`, `gap` apart, by as many `factors`, and put their DFT in `work`.

    A negative radix says that only the first quarter of the points is not zero.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        radix, read, written, at, gap, numbers, first = args

        def offset(start: Any, count: int, step: Any = None) -> Any:
            return builder.add(start, builder.mul(step, gap.type(count)) if step else gap.type(count))

        def emit(size: int, read_count: int) -> None:
            places = [[offset(offset(at, j, gap), part) for part in (0, LANES)] for j in range(size)]
            values = []
            for j, place in enumerate(places[:read_count]):
                point = (emit_load(context, builder, source, read, each) for each in place)
                by = (
                    emit_splat(context, builder, factors, numbers, offset(first, 2 * j + i)) for i in (0, 1)
                )
                values.append(Complex(builder, *point) * Complex(builder, *by))
            zero = values[0].re.type(None)  # LLVM drops the additions of it.
            values += [Complex(builder, zero, zero)] * (size - read_count)
            for value, (re, im) in zip(emit_dft(values), places, strict=True):
                emit_store(context, builder, work, written, re, value.re)
                emit_store(context, builder, work, written, im, value.im)

        even = [2 << bits for bits in range(_LARGEST_BITS)]
        for case in (*even, *_ODD, *(-size for size in even if size >= 8)):
            with builder.if_then(builder.icmp_signed("==", radix, radix.type(case))):
                emit(abs(case), case if case > 0 else -case // 4)

    index = types.intp
    return types.void(index, source, work, index, index, factors, index), build


@helper
def _pass(
    radix: int, span: int, source: np.ndarray, work: np.ndarray, start: int, stop: int, factors: np.ndarray,
    first: int, advance: int,
) -> None:  # fmt: skip
    """Join transforms of `span` points, `radix` at a time. Their factors lie `advance` apart."""
    for block in range(start, stop, abs(radix) * span):
        for k in range(span):
            _butterfly(
                radix, source, work, (block + k) * POINT, span * POINT, factors, first + 2 * abs(radix) * k
            )
        first += advance


@helper
def tile_of(radices: np.ndarray) -> int:
    """The points that the first passes take together."""
    keep_small()
    tile = radices[0]
    for radix in radices[1:]:
        if tile * radix > _TILE:
            break
        tile *= radix
    return tile


@spliced
def later_passes(radices: np.ndarray, twiddles: np.ndarray, work: np.ndarray, start: int, stop: int) -> None:
    """After the first pass over one more tile, each pass whose inputs are now complete."""
    span = radices[0]
    table = 2 * span
    for radix in radices[1:]:
        if stop % (span * radix):
            break
        _pass(radix, span, work, work, min(start, stop - span * radix), stop, twiddles, table, np.intp(0))
        span *= radix
        table += 2 * span


@helper
def inverse(source: np.ndarray, factors: np.ndarray, plan: Plan, work: np.ndarray, low: bool) -> None:
    """The transform, unscaled, of the points of `source` times `factors`: one complex number for each point.

    `source` and `work` are flat and may be the same. Each pass runs while its inputs are still in cache.
    low: whether only the first quarter of the bins counts, as for most rows of an analytic wavelet.
    """
    radices, order, twiddles = plan
    tile, span = tile_of(radices), radices[0]
    leading = -span if low and span >= 8 else span
    for start in range(0, len(order), tile):
        _pass(leading, np.intp(1), source, work, start, start + tile, factors, 2 * start, 2 * span)
        later_passes(radices, twiddles, work, start, start + tile)


@helper
def spectrum(samples: np.ndarray, plan: RealPlan, work: np.ndarray, factors: np.ndarray) -> None:
    """The forward transform of one real signal, as the `factors` of `inverse`. They may overwrite `samples`.

    It is the conjugate of the inverse transform. `work` needs four numbers for each sample.
    """
    rows = len(plan.lanes.order)
    joined = work[rows * POINT :]
    for row in range(rows):
        store(work, row * POINT, load(samples, plan.lanes.order[row] * LANES))
        store(work, row * POINT + LANES, full(work, 0))
    inverse(work, plan.ones, plan.lanes, work, np.bool_(False))
    for at in range(0, rows * POINT, POINT):
        re, im = load(work, at), load(work, at + LANES)
        cos, sin = load(plan.twiddles, at), load(plan.twiddles, at + LANES)
        store(work, at, re * cos - im * sin)
        store(work, at + LANES, re * sin + im * cos)
    for at in range(0, rows * POINT, LANES * POINT):
        transpose_tile(work, at, POINT, joined, at, POINT)
        transpose_tile(work, at + LANES, POINT, joined, at + LANES, POINT)
    zero, one = np.intp(0), np.intp(1)  # Literals would each compile a version of their own.
    _pass(np.intp(LANES), one, joined, joined, zero, rows, plan.ones, zero, zero)
    for point in range(len(plan.places)):
        at = plan.places[point]
        factors[np.uint32(2 * point)], factors[np.uint32(2 * point + 1)] = (
            work[at],
            -work[at + np.uint32(LANES)],
        )
