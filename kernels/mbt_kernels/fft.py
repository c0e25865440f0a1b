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

from mbt_kernels.jit import helper
from mbt_kernels.simd import LANES, emit_load, emit_splat, emit_store, intrinsic

POINT = 2 * LANES
_LARGEST_BITS = 4 if LANES == 16 else 3  # of a radix: wider vectors come with twice the registers
_ODD = 3, 5, 7
_TILE = 256  # points whose passes all fit in the L1 cache


class Plan(NamedTuple):
    radices: np.ndarray  # of each pass
    order: np.ndarray  # (size,) the bin at each point of the input
    twiddles: np.ndarray  # by pass, butterfly and input, as real and imaginary parts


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


@dataclass(frozen=True)
class _Complex:
    """Two LLVM vectors. Arithmetic on it emits instructions."""

    builder: Any
    re: Any
    im: Any

    def _emit(self, name: str, *operands: Any) -> Any:
        return getattr(self.builder, name)(*operands, flags=("contract",))

    def _each(self, name: str, re: Any, im: Any) -> "_Complex":
        return _Complex(self.builder, self._emit(name, self.re, re), self._emit(name, self.im, im))

    def __add__(self, other: "_Complex") -> "_Complex":
        return self._each("fadd", other.re, other.im)

    def __sub__(self, other: "_Complex") -> "_Complex":
        return self._each("fsub", other.re, other.im)

    def __mul__(self, other: "_Complex") -> "_Complex":
        return self._each("fmul", other.re, other.re) + self._each("fmul", other.im, other.im).times_i()

    def scaled(self, number: float) -> "_Complex":
        constant = self.re.type([number] * LANES)
        return self._each("fmul", constant, constant)

    def times_i(self) -> "_Complex":
        return _Complex(self.builder, self.builder.fneg(self.im), self.re)

    def turned(self, turns: float) -> "_Complex":
        if turns in (0, 0.25):
            return self.times_i() if turns else self
        root = cmath.exp(2j * math.pi * turns)
        return self.scaled(root.real) + self.scaled(root.imag).times_i()


def _dft(values: list[_Complex]) -> list[_Complex]:
    size = len(values)
    if size % 2 == 0:
        odd = [value.turned(k / size) for k, value in enumerate(_dft(values[1::2]))]
        pairs = list(zip(_dft(values[::2]), odd, strict=True))
        return [a + b for a, b in pairs] + [a - b for a, b in pairs]
    # Mirrored inputs meet the same cosine and opposite sines, and so do mirrored outputs.
    lags = range(1, size // 2 + 1)
    sums, differences = [values[j] + values[-j] for j in lags], [values[j] - values[-j] for j in lags]
    found = [sum(sums, values[0])] * size
    for k in lags:
        roots = [cmath.exp(2j * math.pi * j * k / size) for j in lags]
        even = sum((each.scaled(root.real) for each, root in zip(sums, roots, strict=True)), values[0])
        first, *rest = (each.scaled(root.imag) for each, root in zip(differences, roots, strict=True))
        turn = sum(rest, first).times_i()
        found[k], found[-k] = even + turn, even - turn
    return found


@intrinsic
def _butterfly(
    _: Any, radix: Any, source: Any, work: Any, at: Any, gap: Any, factors: Any, first: Any
) -> Any:
    """Multiply `radix` points of `source`, `gap` apart, by as many `factors`, and put their DFT in `work`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        radix, read, written, at, gap, numbers, first = args

        def offset(start: Any, count: int, step: Any = None) -> Any:
            return builder.add(start, builder.mul(step, gap.type(count)) if step else gap.type(count))

        def emit(size: int) -> None:
            places = [[offset(offset(at, j, gap), part) for part in (0, LANES)] for j in range(size)]
            values = []
            for j, place in enumerate(places):
                point = (emit_load(context, builder, source, read, each) for each in place)
                by = (
                    emit_splat(context, builder, factors, numbers, offset(first, 2 * j + i)) for i in (0, 1)
                )
                values.append(_Complex(builder, *point) * _Complex(builder, *by))
            for value, (re, im) in zip(_dft(values), places, strict=True):
                emit_store(context, builder, work, written, re, value.re)
                emit_store(context, builder, work, written, im, value.im)

        for size in (*(2 << bits for bits in range(_LARGEST_BITS)), *_ODD):
            with builder.if_then(builder.icmp_signed("==", radix, radix.type(size))):
                emit(size)

    index = types.intp
    return types.void(index, source, work, index, index, factors, index), build


@helper
def _pass(
    radix: int, span: int, source: np.ndarray, work: np.ndarray, start: int, stop: int, factors: np.ndarray,
    first: int, advance: int,
) -> None:  # fmt: skip
    """Join transforms of `span` points, `radix` at a time. Their factors lie `advance` apart."""
    for block in range(start, stop, radix * span):
        for k in range(span):
            _butterfly(radix, source, work, (block + k) * POINT, span * POINT, factors, first + 2 * radix * k)
        first += advance


@helper
def inverse(source: np.ndarray, factors: np.ndarray, plan: Plan, work: np.ndarray) -> None:
    """The transform, unscaled, of the points of `source` times `factors`: one complex number for each point.

    `source` and `work` are flat and may be the same. Each pass runs while its inputs are still in cache.
    """
    radices, order, twiddles = plan
    tile = radices[0]
    for radix in radices[1:]:
        if tile * radix > _TILE:
            break
        tile *= radix
    for start in range(0, len(order), tile):
        stop, span = start + tile, radices[0]
        _pass(span, np.intp(1), source, work, start, stop, factors, 2 * start, 2 * span)
        table = 2 * span
        for radix in radices[1:]:
            if stop % (span * radix):
                break
            _pass(radix, span, work, work, min(start, stop - span * radix), stop, twiddles, table, np.intp(0))
            span *= radix
            table += 2 * span
