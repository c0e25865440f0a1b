"""The transform and the scalogram on a CPU.

One inverse FFT runs eight filters at once, a filter in each vector lane, so that no butterfly needs a
shuffle. Its work array holds, for each point, eight real parts and then eight imaginary parts.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mbt_kernels.cwt import bank
from mbt_kernels.cwt.filters import WAVELETS, wavelet
from mbt_kernels.cwt.geometry import ROWS, SIDE, WINDOW
from mbt_kernels.jit import kernel
from mbt_kernels.simd import (
    LANES,
    absolute,
    aligned,
    interleave,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    transpose,
)
from mbt_kernels.threads import spread, thread_count

Floats = np.ndarray
_POINT = 2 * LANES
_TILE = 256  # points whose passes all fit in the L1 cache
_POOL = WINDOW // SIDE
_CHUNK_POINTS = 1 << 17  # of forward spectra held by a thread
_inlined = kernel(forceinline=True, _nrt=False)  # No array is made, so no reference needs counting.


@_inlined
def _times(re: Any, im: Any, by_re: Any, by_im: Any) -> tuple[Any, Any]:
    return re * by_re - im * by_im, re * by_im + im * by_re


@_inlined
def _filtered(signal: Floats, spectra: Floats, point: int) -> tuple[Any, Any]:
    at = point * _POINT
    re, im = splat(signal, 2 * point), splat(signal, 2 * point + 1)
    return _times(load(spectra, at), load(spectra, at + LANES), re, im)


@_inlined
def _butterfly(work: Floats, at: int, gap: int, a: Any, b: Any, c: Any, d: Any) -> None:
    """A 4-point inverse DFT of inputs in bit-reversed order, stored `gap` apart."""
    sum_re, sum_im, diff_re, diff_im = a[0] + b[0], a[1] + b[1], a[0] - b[0], a[1] - b[1]
    odd_re, odd_im, turn_re, turn_im = c[0] + d[0], c[1] + d[1], d[1] - c[1], c[0] - d[0]
    store(work, at, sum_re + odd_re)
    store(work, at + LANES, sum_im + odd_im)
    store(work, at + gap, diff_re + turn_re)
    store(work, at + gap + LANES, diff_im + turn_im)
    store(work, at + 2 * gap, sum_re - odd_re)
    store(work, at + 2 * gap + LANES, sum_im - odd_im)
    store(work, at + 3 * gap, diff_re - turn_re)
    store(work, at + 3 * gap + LANES, diff_im - turn_im)


@_inlined
def _twiddled(work: Floats, at: int, twiddles: Floats, index: int) -> tuple[Any, Any]:
    return _times(load(work, at), load(work, at + LANES), splat(twiddles, index), splat(twiddles, index + 1))


@kernel(_nrt=False)
def _radix4(work: Floats, start: int, stop: int, quarter: int, twiddles: Floats, table: int) -> None:
    gap = quarter * _POINT
    for first in range(start, stop, 4 * quarter):
        for k in range(quarter):
            at, w = (first + k) * _POINT, table + 6 * k
            a = load(work, at), load(work, at + LANES)
            b = _twiddled(work, at + gap, twiddles, w + 2)
            c = _twiddled(work, at + 2 * gap, twiddles, w)
            d = _twiddled(work, at + 3 * gap, twiddles, w + 4)
            _butterfly(work, at, gap, a, b, c, d)


@kernel(_nrt=False)
def _radix4_half(work: Floats, quarter: int, twiddles: Floats, table: int) -> None:
    """A last pass of which only the first half of the outputs is wanted."""
    gap = quarter * _POINT
    for k in range(quarter):
        at, w = k * _POINT, table + 6 * k
        re, im = load(work, at), load(work, at + LANES)
        b = _twiddled(work, at + gap, twiddles, w + 2)
        c = _twiddled(work, at + 2 * gap, twiddles, w)
        d = _twiddled(work, at + 3 * gap, twiddles, w + 4)
        store(work, at, re + b[0] + (c[0] + d[0]))
        store(work, at + LANES, im + b[1] + (c[1] + d[1]))
        store(work, at + gap, re - b[0] + (d[1] - c[1]))
        store(work, at + gap + LANES, im - b[1] + (c[0] - d[0]))


@kernel(_nrt=False)
def _radix5(work: Floats, fifth: int, twiddles: Floats) -> None:
    """The last pass of a size that is five times a power of two."""
    roots = len(twiddles) - 4
    cos1, sin1 = splat(twiddles, roots), splat(twiddles, roots + 1)
    cos2, sin2 = splat(twiddles, roots + 2), splat(twiddles, roots + 3)
    gap = fifth * _POINT
    for k in range(fifth):
        at, w = k * _POINT, roots - 8 * (fifth - k)
        re, im = load(work, at), load(work, at + LANES)
        b, e = _twiddled(work, at + gap, twiddles, w), _twiddled(work, at + 4 * gap, twiddles, w + 6)
        c, d = _twiddled(work, at + 2 * gap, twiddles, w + 2), _twiddled(work, at + 3 * gap, twiddles, w + 4)
        outer, outer_turn = (b[0] + e[0], b[1] + e[1]), (e[1] - b[1], b[0] - e[0])
        inner, inner_turn = (c[0] + d[0], c[1] + d[1]), (d[1] - c[1], c[0] - d[0])
        for part, first in ((0, re), (1, im)):
            here = at + part * LANES
            near = first + outer[part] * cos1 + inner[part] * cos2
            far = first + outer[part] * cos2 + inner[part] * cos1
            near_turn = outer_turn[part] * sin1 + inner_turn[part] * sin2
            far_turn = outer_turn[part] * sin2 - inner_turn[part] * sin1
            store(work, here, first + outer[part] + inner[part])
            store(work, here + gap, near + near_turn)
            store(work, here + 2 * gap, far + far_turn)
            store(work, here + 3 * gap, far - far_turn)
            store(work, here + 4 * gap, near - near_turn)


@kernel(_nrt=False)
def _convolve(signal: Floats, spectra: Floats, twiddles: Floats, work: Floats, wanted: int) -> None:
    """Multiply and invert, for the first `wanted` points. Each pass runs while its inputs are in cache."""
    size = len(spectra)
    binary = size & -size
    tile = min(binary, _TILE)
    even = binary & 0x55555555 != 0  # a power of four; otherwise one radix-2 pass comes first
    for start in range(0, size, tile):
        stop = start + tile
        if even:
            for p in range(start, stop, 4):
                a, b = _filtered(signal, spectra, p), _filtered(signal, spectra, p + 1)
                c, d = _filtered(signal, spectra, p + 2), _filtered(signal, spectra, p + 3)
                _butterfly(work, p * _POINT, _POINT, a, b, c, d)
        else:
            for p in range(start, stop, 2):
                a, b = _filtered(signal, spectra, p), _filtered(signal, spectra, p + 1)
                store(work, p * _POINT, a[0] + b[0])
                store(work, p * _POINT + LANES, a[1] + b[1])
                store(work, (p + 1) * _POINT, a[0] - b[0])
                store(work, (p + 1) * _POINT + LANES, a[1] - b[1])
        quarter, table = (4, 6) if even else (2, 0)
        while quarter < binary and stop % (4 * quarter) == 0:
            if 4 * quarter == size and 2 * wanted <= size:
                _radix4_half(work, quarter, twiddles, table)
            else:
                _radix4(work, min(start, stop - 4 * quarter), stop, quarter, twiddles, table)
            table += 6 * quarter
            quarter *= 4
    if binary < size:
        _radix5(work, binary, twiddles)


@kernel(_nrt=False)
def _unfold(half: Floats, order: np.ndarray, signal: Floats) -> None:
    """A real signal's half spectrum to its whole one, in the order that the inverse FFT reads."""
    size = len(order)
    for point in range(size):
        k = order[point]
        mirrored = 2 * k > size
        value = half[size - k if mirrored else k]
        signal[2 * point] = value.real
        signal[2 * point + 1] = -value.imag if mirrored else value.imag


@_inlined
def _columns(source: Floats, at: int, step: int) -> Any:
    """Eight points of eight filters, as one vector over time per filter."""
    return transpose((
        load(source, at), load(source, at + step), load(source, at + 2 * step), load(source, at + 3 * step),
        load(source, at + 4 * step), load(source, at + 5 * step), load(source, at + 6 * step),
        load(source, at + 7 * step),
    ))  # fmt: skip


@kernel(_nrt=False)
def _emit(work: Floats, halo: int, count: int, rows: np.ndarray, out: Floats, time: int) -> None:
    """Copy `count` points to `out`, (scales, time) or (scales, 2 * time) if complex, from `time` on."""
    is_complex, width = len(rows) == 1, out.shape[1]
    whole = count - count % LANES
    for t in range(0, whole, LANES):
        re = _columns(work, (halo + t) * _POINT, _POINT)
        im = _columns(work, (halo + t) * _POINT + LANES, _POINT)
        for lane in range(LANES):
            if rows[0, lane] < 0:
                break
            if is_complex:
                early, late = interleave(re[lane], im[lane])
                store(out, rows[0, lane] * width + 2 * (time + t), early)
                store(out, rows[0, lane] * width + 2 * (time + t) + LANES, late)
            else:
                store(out, rows[0, lane] * width + time + t, re[lane])
                if rows[1, lane] >= 0:
                    store(out, rows[1, lane] * width + time + t, im[lane])
    for t in range(whole, count):
        for slot in range(_POINT):
            part, lane = divmod(slot, LANES)
            row = rows[0 if is_complex else part, lane]
            if row >= 0:
                out[row, 2 * (time + t) + part if is_complex else time + t] = work[(halo + t) * _POINT + slot]


@kernel
def _transform(
    halves: Any, bands: Any, tables: Any, scratch: Floats, out: Floats, first: int, end: int
) -> None:
    """Filter the blocks in `halves`, (n, blocks, bins), which start at block `first`."""
    rows, halo, hop, spectra = bands
    work, signal = scratch[: spectra[0].size], scratch[spectra[0].size :]
    for item in range(halves.shape[0]):
        for block in range(halves.shape[1]):
            time = (first + block) * hop
            _unfold(halves[item, block], tables[0], signal)
            for band in range(len(rows)):
                _convolve(signal, spectra[band], tables[1], work, halo + hop)
                _emit(work, halo, min(hop, end - time), rows[band], out[item], time)


def _tables(size: int, dtype: np.dtype) -> tuple[np.ndarray, Floats]:
    return bank.input_order(size), bank.twiddles(size, dtype)


def cwt(x: np.ndarray, scales: np.ndarray, name: str, filters: str, dtype: np.dtype) -> np.ndarray:
    """(n, time) -> (n, scales, time), computed in `dtype`."""
    n, length = x.shape
    out = np.empty((n, scales.size, length), dtype if wavelet(name).is_real else np.result_type(dtype, 1j))
    plan = bank.plan(name, scales, length, filters, dtype)
    workers = thread_count() if out.size > 1 << 17 else 1
    scratch_size = max(bands.spectra.shape[1] for bands in plan) * (_POINT + 2)

    def run(start: int, stop: int) -> None:
        scratch = aligned((scratch_size,), dtype)
        for turn, bands in enumerate(plan):
            size = bands.spectra.shape[1]
            # Threads share out the signals, or else the blocks, or else the bands.
            spans = [range(n), range(-(-length // bands.hop)), range(len(bands.rows))]
            axis = next((i for i in (0, 1) if len(spans[i]) >= 4 * workers), 2)
            count = len(spans[axis])
            spans[axis] = range(
                (count * start + turn % workers) // workers, (count * stop + turn % workers) // workers
            )
            items, blocks, chosen = spans
            mine = (
                bands.rows[chosen.start : chosen.stop],
                *bands[1:3],
                bands.spectra[chosen.start : chosen.stop],
            )
            held = max(1, _CHUNK_POINTS // size)
            together = max(1, held // len(blocks))
            for item in items[::together] if chosen else ():
                some = slice(item, min(items.stop, item + together))
                for first in blocks[::held]:
                    halves = bank.block_spectra(x[some], bands, first, min(held, blocks.stop - first))
                    _transform(
                        halves, mine, _tables(size, dtype), scratch, out[some].view(dtype), first, length
                    )

    spread(run, workers)
    return out


@kernel(_nrt=False)
def _pool(work: Floats, paired: bool, pooled: Floats) -> None:
    """Sum magnitudes over each image column: `pooled` is (columns, 2, lanes)."""
    for column in range(SIDE):
        at = column * _POOL * _POINT
        zero = load(work, at) - load(work, at)
        first, second = zero, zero
        for point in range(_POOL):
            re, im = load(work, at + point * _POINT), load(work, at + point * _POINT + LANES)
            if paired:
                first, second = first + absolute(re), second + absolute(im)
            else:
                first = first + sqrt(re * re + im * im)
        store(pooled, column * _POINT, first)
        store(pooled, column * _POINT + LANES, second)


@_inlined
def _blend(rows: Floats, row: int, column: int, near: Any, far: Any) -> tuple[Any, Any]:
    """The two image rows between scale `row` and the next."""
    upper, lower = load(rows, row * SIDE + column), load(rows, (row + 1) * SIDE + column)
    return upper * near + lower * far, upper * far + lower * near


@kernel
def _finish(rows: Floats, image: Floats) -> float:
    """(128, 256) magnitudes -> (256, 256), interpolated and scaled to 0..1. Returns the image's mean."""
    numbers = np.empty(3 * LANES, np.float32)
    numbers[0], numbers[1] = 0.75, 0.25
    near, far = splat(numbers, 0), splat(numbers, 1)
    last = (ROWS - 1) * SIDE
    low = high = load(rows, 0)
    for column in range(0, SIDE, LANES):
        top, bottom = load(rows, column), load(rows, last + column)
        low, high = minimum(low, minimum(top, bottom)), maximum(high, maximum(top, bottom))
    total = low - low
    for row in range(ROWS - 1):
        row_total = low - low
        for column in range(0, SIDE, LANES):
            a, b = _blend(rows, row, column, near, far)
            low, high = minimum(low, minimum(a, b)), maximum(high, maximum(a, b))
            row_total = row_total + (a + b)
        total = total + row_total
    store(numbers, 0, low)
    store(numbers, LANES, high)
    store(numbers, 2 * LANES, total)
    least, most = numbers[:LANES].min(), numbers[LANES : 2 * LANES].max()
    mean = (numbers[2 * LANES :].sum() + rows[0].sum() + rows[-1].sum()) / (SIDE * SIDE)
    gain = (1 + 2e-7) / (most - least) if most > least else 0.0  # Rounds up, so that the clamp gives just 1.
    numbers[0], numbers[1], numbers[2], numbers[3] = least, gain, 0, 1
    offset, scale, zero, one = splat(numbers, 0), splat(numbers, 1), splat(numbers, 2), splat(numbers, 3)
    for column in range(0, SIDE, LANES):
        store(image, column, minimum((load(rows, column) - offset) * scale, one))
        store(image, (SIDE - 1) * SIDE + column, minimum((load(rows, last + column) - offset) * scale, one))
    for row in range(ROWS - 1):
        for column in range(0, SIDE, LANES):
            a, b = _blend(rows, row, column, near, far)
            store(image, (2 * row + 1) * SIDE + column, maximum(minimum((a - offset) * scale, one), zero))
            store(image, (2 * row + 2) * SIDE + column, maximum(minimum((b - offset) * scale, one), zero))
    return (mean - least) * gain


@kernel
def _scalograms(
    halves: Any,
    filters: Any,
    tables: Any,
    scratch: Floats,
    images: Floats,
    means: Floats,
    start: int,
    stop: int,
) -> None:
    """Jobs `start` to `stop`, where a job is one transform (one or two views) of one window."""
    views, spectra, short = filters
    size = spectra.shape[2]
    work, pooled = scratch[: size * _POINT], scratch[size * _POINT :][: SIDE * _POINT]
    rows = scratch[-2 * ROWS * SIDE :].reshape(2, ROWS, SIDE)
    signals = np.empty((2, 2 * size), np.float32)
    for job in range(start, stop):
        item, transform = divmod(job, len(views))
        parts = 1 if views[transform, 0] == views[transform, 1] else 2
        for kind in range(2):
            _unfold(halves[kind][item], tables[kind][0], signals[kind])
        for group in range(ROWS // LANES):
            kind = 1 if short[transform, group] else 0
            order, twiddles = tables[kind]
            _convolve(signals[kind], spectra[transform, group][: len(order)], twiddles, work, WINDOW)
            _pool(work, parts == 2, pooled)
            for part in range(parts):
                for column in range(0, SIDE, LANES):
                    lines = _columns(pooled, column * _POINT + part * LANES, _POINT)
                    for lane in range(LANES):
                        store(rows, (part * ROWS + group * LANES + lane) * SIDE + column, lines[lane])
        for part in range(parts):
            view = views[transform, part]
            means[item, view] = _finish(rows[part], images[item, view])


def scalogram(windows: np.ndarray, wavelets: Sequence[str] = WAVELETS) -> tuple[Floats, Floats]:
    """(n, 1024) -> float32 images (n, wavelets, 256, 256) and their means (n, wavelets)."""
    filters, sizes = (
        bank.scalogram_bank(tuple(wavelets), allow_short=True),
        (bank.SCALOGRAM_FFT, bank.SHORT_FFT),
    )
    tables = tuple(_tables(size, filters.spectra.dtype) for size in sizes)
    images = aligned((len(windows), len(wavelets), SIDE, SIDE), np.float32)
    means = np.empty(images.shape[:2], np.float32)
    each = len(filters.views)

    def run(start: int, stop: int) -> None:
        scratch = aligned(((sizes[0] + SIDE) * _POINT + 2 * ROWS * SIDE,), np.float32)
        own, skipped = slice(start // each, -(-stop // each)), start // each * each
        halves = shared or bank.window_spectra(windows[own], *sizes)
        _scalograms(
            halves, tuple(filters), tables, scratch, images[own], means[own], start - skipped, stop - skipped
        )

    shared = bank.window_spectra(windows, *sizes) if len(windows) == 1 else None
    spread(run, len(windows) * each)
    return images, means
