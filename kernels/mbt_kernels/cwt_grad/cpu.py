"""On a CPU, with a filter in each vector lane. No row of coefficients ever leaves the cache.

A row is y = sum over k of H X e^(iwt). So a gradient g on y is, on x, the real part of the sum over k of
conj(H G) e^(iwt), where G is the inverse FFT of conj(g): the forward pass's own FFT serves both steps.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mbt_kernels._cpu import fft
from mbt_kernels._cpu.fft import POINT
from mbt_kernels._cpu.jit import helper, inlined, kernel
from mbt_kernels._cpu.simd import (
    LANES,
    absolute,
    empty,
    full,
    load,
    maximum,
    sqrt,
    store,
    total,
    transpose_tile,
)
from mbt_kernels._cpu.threads import spread, thread_count
from mbt_kernels.cwt import bank
from mbt_kernels.cwt.cpu import THREADED_OUTPUT
from mbt_kernels.cwt.geometry import row_scales, scale_count, source_rows
from mbt_kernels.cwt_grad import resize

Floats = np.ndarray
_TINY = 1e-18  # A magnitude below it has no direction. Signals come scaled to about 1.


class _Group(NamedTuple):
    """`bank.Bands` and their tables."""

    rows: np.ndarray  # (bands, parts, lanes), with -1 in each spare lane
    halo: int
    hop: int
    spectra: np.ndarray
    low: np.ndarray
    forward: fft.RealPlan
    plan: fft.Plan
    places: np.ndarray  # (size,) where each sample goes in an FFT's input
    ones: np.ndarray  # factors that change nothing


@functools.lru_cache(maxsize=64)
def _tables(size: int, dtype: Any) -> tuple[Any, ...]:
    plan = fft.plan(size, dtype)
    return (
        fft.real_plan(size, dtype),
        plan,
        np.argsort(plan.order) * POINT,
        np.tile(np.array([1, 0], dtype), size),
    )


def _groups(name: str, scales: np.ndarray, length: int, filters: str, dtype: Any, first: int) -> list[_Group]:
    """`first` is the output row of the first scale."""
    groups = []
    for bands in bank.plan(name, scales, length, filters, dtype):
        rows, tables = bands.rows.ravel() + first, _tables(bands.spectra.shape[1], dtype)
        rows[1:][rows[1:] == rows[:-1]] = -1  # A spare lane repeats the one before it.
        groups.append(
            _Group(rows.reshape(bands.rows.shape), bands.halo, bands.hop, bands.spectra, bands.low, *tables)
        )
    return groups


@helper
def _block_spectrum(x: Floats, time: int, group: _Group, work: Floats, signal: Floats) -> None:
    size = len(group.places)
    piece, padded = (
        x[max(0, time - group.halo) : time - group.halo + size],
        signal[max(0, group.halo - time) :],
    )
    signal[:size] = 0
    for i in range(len(piece)):
        padded[i] = piece[i]
    fft.spectrum(signal, group.forward, work, signal)


@inlined
def _magnitudes(work: Floats, at: int, paired: bool) -> tuple[Any, Any, Any, Any]:
    """A point's two parts and the magnitude of each: its own if they are two real rows, else the shared."""
    re, im = load(work, at), load(work, at + LANES)
    if paired:
        return re, im, absolute(re), absolute(im)
    both = sqrt(re * re + im * im)
    return re, im, both, both


@inlined
def _covering(start: int, stop: int, count: int, others: int) -> tuple[int, int]:
    """A span is cut into `count` parts, and into `others`: those that meet parts `start` to `stop`."""
    return start * others // count, -(-stop * others // count)


@kernel
def _edges(length: int, columns: int) -> np.ndarray:
    """(columns, 2): the samples that each column begins and ends at."""
    edges = np.empty((columns, 2), np.intp)
    for column in range(columns):
        edges[column, 0], edges[column, 1] = _covering(column, column + 1, columns, length)
    return edges


@helper
def _add_band(gradient: Floats, spectra: Floats, group: _Group, sums: Floats) -> None:
    """Add conj(H G) to `sums`. `gradient` holds conj(g) in the FFT's order, and is overwritten."""
    fft.inverse(gradient, group.ones, group.plan, gradient, np.bool_(False))
    for point, frequency in enumerate(group.plan.order):
        at = point * POINT
        re, im = load(gradient, frequency * POINT), load(gradient, frequency * POINT + LANES)
        cos, sin = load(spectra, at), load(spectra, at + LANES)
        store(sums, at, load(sums, at) + re * cos - im * sin)
        store(sums, at + LANES, load(sums, at + LANES) - re * sin - im * cos)


@helper
def _add_block(sums: Floats, group: _Group, time: int, out: Floats) -> None:
    """Add the gradient that `sums` holds to the samples that the block at `time` was made from."""
    fft.inverse(sums, group.ones, group.plan, sums, np.bool_(False))
    origin = time - group.halo
    for t in range(max(0, origin), min(len(out), origin + len(group.places))):
        out[t] += total(load(sums, (t - origin) * POINT))


@kernel
def _adjoint(grad: Floats, group: _Group, out: Floats) -> None:
    """grad: (n, scales, time * parts), with the two parts of a complex coefficient side by side."""
    size, length = len(group.places), out.shape[1]
    parts = grad.shape[2] // length
    gradient, sums = empty((size * POINT,), out), empty((size * POINT,), out)
    strips = empty((LANES, parts * size + LANES), out)  # The spare vector keeps them out of one cache set.
    targets = np.empty(parts * size, np.intp)  # of each number of a strip, in the FFT's input
    for at in range(parts * (size - group.halo)):
        targets[at] = group.places[group.halo + at // parts] + at % parts * LANES
    for item in range(len(out)):
        for time in range(0, length, group.hop):
            sums[:] = 0
            start, stop = parts * time, parts * min(time + group.hop, length)
            for band in range(len(group.rows)):
                gradient[:] = 0
                for half, rows in enumerate(group.rows[band]):  # A second real row is the imaginary part.
                    _gather(grad[item], rows, start, stop, strips)
                    for at in range(0, stop - start, LANES):
                        transpose_tile(strips, at, strips.shape[1], gradient, half * LANES, targets[at:])
                for at in range(LANES, size * POINT, POINT):
                    store(gradient, at, 0 - load(gradient, at))
                _add_band(gradient, group.spectra[band].ravel(), group, sums)
            _add_block(sums, group, time, out[item])


@helper
def _gather(grad: Floats, rows: np.ndarray, start: int, stop: int, strips: Floats) -> None:
    """Each lane's row from `start` to `stop`, and then a vector of zeros. A spare lane is all zeros."""
    for lane, row in enumerate(rows):
        given, strip = grad[row, start : stop if row >= 0 else start], strips[lane]
        for at in range(len(given)):
            strip[at] = given[at]
        strip[len(given) : stop - start + LANES] = 0


@kernel
def _pooled(x: Floats, group: _Group, out: Floats) -> None:
    """out: (n, rows, columns), zeroed."""
    size, length, columns, paired = len(group.places), x.shape[1], out.shape[2], group.rows.shape[1] == 2
    work, signal, means = empty((size * POINT,), x), empty((2 * size,), x), empty((columns * POINT,), x)
    edges = _edges(length, columns)
    for item in range(len(x)):
        for time in range(0, length, group.hop):
            stop = min(time + group.hop, length)
            first, last = _covering(time, stop, length, columns)
            _block_spectrum(x[item], time, group, work, signal)
            for band in range(len(group.rows)):
                fft.inverse(group.spectra[band].ravel(), signal, group.plan, work, group.low[band])
                for column in range(first, last):
                    begin, end = edges[column, 0], edges[column, 1]
                    upper = lower = full(x, 0)
                    for t in range(max(begin, time), min(end, stop)):
                        _, _, a, b = _magnitudes(work, (t - time + group.halo) * POINT, paired)
                        upper, lower = upper + a, lower + b
                    store(means, column * POINT, upper * (1 / (end - begin)))
                    store(means, column * POINT + LANES, lower * (1 / (end - begin)))
                for lane, row in enumerate(group.rows[band].ravel()):
                    if row >= 0:
                        for column in range(np.uintp(first), np.uintp(last)):
                            out[item, row, column] += means[np.uintp(column * POINT + lane)]


@kernel
def _pooled_adjoint(grad: Floats, x: Floats, group: _Group, out: Floats) -> None:
    """grad: (n, rows, columns). Each row is made again, which is quicker than reading a stored one."""
    size, length, columns, paired = len(group.places), x.shape[1], grad.shape[2], group.rows.shape[1] == 2
    work, gradient, sums = empty((size * POINT,), x), empty((size * POINT,), x), empty((size * POINT,), x)
    signal, weights = empty((2 * size,), x), empty((columns * POINT,), x)
    edges = _edges(length, columns)
    for item in range(len(x)):
        for time in range(0, length, group.hop):
            stop = min(time + group.hop, length)
            first, last = _covering(time, stop, length, columns)
            _block_spectrum(x[item], time, group, work, signal)
            sums[:] = 0
            for band in range(len(group.rows)):
                fft.inverse(group.spectra[band].ravel(), signal, group.plan, work, group.low[band])
                for lane, row in enumerate(group.rows[band].ravel()):
                    for column in range(first, last):
                        weights[np.uintp(column * POINT + lane)] = grad[item, row, column] if row >= 0 else 0
                gradient[:] = 0
                for column in range(first, last):
                    begin, end = edges[column, 0], edges[column, 1]
                    upper = load(weights, column * POINT) * (1 / (end - begin))
                    lower = load(weights, column * POINT + LANES) * (1 / (end - begin)) if paired else upper
                    for t in range(max(begin, time) - time + group.halo, min(end, stop) - time + group.halo):
                        re, im, a, b = _magnitudes(work, t * POINT, paired)
                        to = group.places[t]
                        re, im = upper * re / maximum(a, _TINY), lower * im / maximum(b, _TINY)
                        store(gradient, to, load(gradient, to) + re)
                        store(gradient, to + LANES, load(gradient, to + LANES) - im)
                _add_band(gradient, group.spectra[band].ravel(), group, sums)
            _add_block(sums, group, time, out[item])


def _share_out(work: Callable[[int, slice], None], groups: int, count: int) -> None:
    """`work(group, items)` for all. Shares rotate, so that the groups of a lone item fall to all threads."""
    shares = thread_count()

    def run(start: int, stop: int) -> None:
        for group in range(groups):
            for share in ((share + group) % shares for share in range(start, stop)):
                items = slice(count * share // shares, count * (share + 1) // shares)
                if items.stop > items.start:
                    work(group, items)

    spread(run, shares)


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def adjoint(grad: Tensor, scales: np.ndarray, name: str, filters: str) -> Tensor:
    """A gradient on the coefficients, (n, scales, time), as one on the signal."""
    (n, _, length), given = grad.shape, _array(grad)
    numbers = given.view(given.real.dtype)
    groups = _groups(name, scales, length, filters, numbers.dtype, 0)
    out = np.zeros((len(groups), n, length), numbers.dtype)

    def work(at: int, items: slice) -> None:
        _adjoint(numbers[items], groups[at], out[at, items])

    if given.size > THREADED_OUTPUT:
        _share_out(work, len(groups), n)
    else:
        for at in range(len(groups)):
            work(at, slice(n))
    return torch.from_numpy(out.sum(axis=0))


@functools.lru_cache(maxsize=8)
def _view_groups(wavelets: tuple[str, ...], length: int, height: int) -> list[_Group]:
    groups, single = [], np.dtype(np.float32)
    for view, name in enumerate(wavelets):
        scales = row_scales(name, height)
        groups += _groups(name, scales, length, "exact", single, view * len(scales))
    return groups


def _views(x: Floats, wavelets: Sequence[str], height: int, width: int) -> tuple[Floats, list[_Group]]:
    """The pooled magnitudes, (n, wavelets * scales, width), and the groups that made them."""
    scales, groups = scale_count(height), _view_groups(tuple(wavelets), x.shape[1], height)
    out = np.zeros((len(x), len(wavelets) * scales, width), x.dtype)
    _share_out(lambda at, items: _pooled(x[items], groups[at], out[items]), len(groups), len(x))
    return out, groups


def images(x: Tensor, wavelets: Sequence[str], height: int, width: int) -> Tensor:
    """In float32 alone, as is its adjoint."""
    sources, pooled = source_rows(height), _views(_array(x), wavelets, height, width)[0]
    out = x.new_empty(len(x), len(wavelets), height, width)
    views, flat = pooled.reshape(-1, scale_count(height), width), out.numpy().reshape(-1, height, width)
    spread(lambda a, b: resize.forward(views[a:b], sources, flat[a:b]), len(views), grain=len(wavelets))
    return out


def images_adjoint(grad: Tensor, x: Tensor, wavelets: Sequence[str]) -> Tensor:
    signals, given, (height, width) = _array(x), _array(grad.flatten(0, 1)), grad.shape[2:]
    sources, (pooled, groups) = source_rows(height), _views(signals, wavelets, height, width)
    views = pooled.reshape(-1, scale_count(height), width)
    spread(lambda a, b: resize.backward(given[a:b], sources, views[a:b]), len(views), grain=len(wavelets))
    out = np.zeros((len(groups), *x.shape), signals.dtype)

    def work(at: int, items: slice) -> None:
        _pooled_adjoint(pooled[items], signals[items], groups[at], out[at, items])

    _share_out(work, len(groups), len(x))
    return torch.from_numpy(out.sum(axis=0))
