"""An inverse FFT of one signal per vector lane, so that no butterfly needs a shuffle.

A point is a vector of real parts and then one of imaginary parts. The transform runs in place, by decimation
in time: its input lies in `Plan.order` and its output in natural order.
"""

import cmath
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from mbt_kernels._cpu.jit import helper, spliced
from mbt_kernels._cpu.linking import linked
from mbt_kernels._cpu.simd import (
    LANES,
    emit_load,
    emit_prefetch,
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
# Those whose points fit in the registers: wider vectors come with twice as many. Powers of two go first.
_RADICES = (16, 8, 4, 2, 15, 12, 10, 9, 7, 6, 5, 3) if LANES == 16 else (8, 4, 2, 7, 6, 5, 3)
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


@functools.lru_cache(maxsize=1024)
def radices_of(size: int) -> tuple[int, ...] | None:
    """As few and as even passes as will do, or None where `size` has a prime factor above 7."""
    if size == 1:
        return ()
    rests = {radix: radices_of(size // radix) for radix in _RADICES if size % radix == 0}
    ways = [(radix, *rest) for radix, rest in rests.items() if rest is not None]
    return min(ways, key=lambda way: (len(way), sum(way)), default=None)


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
        return self.times(other.re) + self.times(other.im).times_i()

    def times(self, real: Any) -> "Complex":
        return self._each("fmul", real, real)

    def scaled(self, number: float) -> "Complex":
        return self.times(self.re.type([number] * LANES))

    def power(self) -> Any:
        squares = self._each("fmul", self.re, self.im)
        return self._emit("fadd", squares.re, squares.im)

    def times_i(self) -> "Complex":
        return Complex(self.builder, self.builder.fneg(self.im), self.re)

    def turned(self, turns: float) -> "Complex":
        if turns in (0, 0.25):
            return self.times_i() if turns else self
        root = cmath.exp(2j * math.pi * turns)
        return self.scaled(root.real) + self.scaled(root.imag).times_i()


@dataclass(frozen=True)
class Flat:
    """A kernel's array, from some index on, for an intrinsic to read and write."""

    context: Any
    builder: Any
    kind: Any
    array: Any
    start: Any

    def at(self, count: Any, step: Any = 1) -> "Flat":
        """`count` times `step` further on. Each is an int, or a value of LLVM's."""
        count, step = (self.start.type(each) if isinstance(each, int) else each for each in (count, step))
        return replace(self, start=self.builder.add(self.start, self.builder.mul(count, step)))

    def _emit(self, emit: Callable[..., Any], *values: Any) -> Any:
        return emit(self.context, self.builder, self.kind, self.array, self.start, *values)

    def vector(self) -> Any:
        return self._emit(emit_load)

    def point(self) -> Complex:
        return Complex(self.builder, self.vector(), self.at(LANES).vector())

    def number(self, apart: int = 1) -> Complex:
        """One complex number in every lane, whose parts lie `apart`."""
        return Complex(self.builder, self._emit(emit_splat), self.at(apart)._emit(emit_splat))

    def prefetch(self) -> None:
        self._emit(emit_prefetch)

    def put_vector(self, vector: Any) -> None:
        self._emit(emit_store, vector)

    def put(self, point: Complex) -> None:
        self.put_vector(point.re)
        self.at(LANES).put_vector(point.im)


def flats(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """An intrinsic's arguments, with each array as a `Flat`."""
    zero = context.get_constant(types.intp, 0)
    return [
        Flat(context, builder, kind, value, zero) if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, args, strict=True)
    ]


def emit_steps(size: int, value: Callable[[int], Complex]) -> Iterator[tuple[int, Complex]]:
    """Each output of a DFT, with its number. All inputs are asked for before the first is given.

    LLVM keeps the order of the code, so a value that is made late and used at once is spared the stack.
    """
    outer = next((factor for factor in (4, 3, 2) if size % factor == 0 and size > factor), 1)
    inner = size // outer
    if outer == 1:
        yield from enumerate(_emit_prime([value(j) for j in range(size)]))
    elif math.gcd(outer, inner) == 1:  # Good's order of the inputs and the outputs needs no twiddles.
        parts = [
            emit_dft([value((inner * r + outer * j) % size) for j in range(inner)]) for r in range(outer)
        ]
        for k in range(inner):
            outputs = emit_dft([part[k] for part in parts])
            yield from ((n, outputs[n % outer]) for n in range(k, size, inner))
    else:
        parts = [emit_dft([value(j) for j in range(r, size, outer)]) for r in range(outer)]
        for k in range(inner):
            outputs = emit_dft([part[k].turned(r * k / size) for r, part in enumerate(parts)])
            yield from zip(range(k, size, inner), outputs, strict=True)


def emit_dft(values: list[Complex]) -> list[Complex]:
    outputs = dict(emit_steps(len(values), values.__getitem__))
    return [outputs[k] for k in range(len(values))]


def _emit_prime(values: list[Complex]) -> list[Complex]:
    size = len(values)
    if size == 2:
        return [values[0] + values[1], values[0] - values[1]]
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


def _emit_butterfly(size: int, count: int, source: Flat, work: Flat, gap: Any, factors: Flat) -> None:
    """Multiply `count` points of `source`, `gap` apart, by as many `factors`. Their DFT goes to `work`."""

    def value(j: int) -> Complex:
        if j < count:
            return source.at(j, gap).point() * factors.at(2 * j).number()
        zero = source.vector().type(None)  # LLVM drops the additions of it.
        return Complex(source.builder, zero, zero)

    for k, point in emit_steps(size, value):
        work.at(k, gap).put(point)


@intrinsic
def _butterflies(
    _: Any, radix: Any, span: Any, source: Any, work: Any, at: Any, factors: Any, first: Any
) -> Any:
    """The `span` that join one run of transforms, from the point `at` and the `first` factor on.

    A negative radix says that only the first quarter of the points is not zero.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        radix, span, source, work, at, factors, first = flats(context, builder, signature, args)
        gap = builder.mul(span, span.type(POINT))
        for case in (*_RADICES, *(-size for size in _RADICES if size % 8 == 0)):
            size, count = abs(case), case if case > 0 else -case // 4
            is_case = builder.icmp_signed("==", radix, radix.type(case))
            with builder.if_then(is_case), cgutils.for_range(builder, span) as k:
                read, written = (each.at(builder.add(at, k.index), POINT) for each in (source, work))
                _emit_butterfly(size, count, read, written, gap, factors.at(first).at(k.index, 2 * size))

    index = types.intp
    return types.void(index, index, source, work, index, factors, index), build


@helper
def _one_pass(
    radix: int, span: int, source: np.ndarray, work: np.ndarray, start: int, stop: int, factors: np.ndarray,
    first: int, advance: int,
) -> None:  # fmt: skip
    """Join transforms of `span` points, `radix` at a time. Their factors lie `advance` apart."""
    keep_small()
    while start < stop:
        _butterflies(radix, span, source, work, start, factors, first)
        start, first = start + abs(radix) * span, first + advance


_pass = linked(_one_pass)  # Most of a transform's code, which is thus compiled once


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
        _pass(radix, span, work, work, min(start, stop - span * radix), stop, twiddles, table, 0)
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
    leading = -span if low and span % 8 == 0 else span
    for start in range(0, len(order), tile):
        _pass(leading, 1, source, work, start, start + tile, factors, 2 * start, 2 * span)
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
    _pass(LANES, 1, joined, joined, 0, rows, plan.ones, 0, 0)
    for point in range(len(plan.places)):
        at = plan.places[point]
        factors[np.uint32(2 * point)], factors[np.uint32(2 * point + 1)] = (
            work[at],
            -work[at + np.uint32(LANES)],
        )
