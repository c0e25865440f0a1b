"""The transform and the scalogram on a CPU. One inverse FFT runs a filter in each vector lane."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mbt_kernels import fft
from mbt_kernels.cwt import bank
from mbt_kernels.cwt.filters import WAVELETS, wavelet
from mbt_kernels.cwt.geometry import ROWS, SIDE, WINDOW
from mbt_kernels.fft import POINT
from mbt_kernels.jit import helper, inlined, kernel
from mbt_kernels.simd import (
    LANES,
    absolute,
    aligned,
    full,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    sqrt,
    store,
    total,
    turn_over,
)
from mbt_kernels.threads import spread, thread_count

Floats = np.ndarray
_POOL = WINDOW // SIDE
_CHUNK_POINTS = 1 << 17  # of forward spectra held by a thread
_THREADED_OUTPUT = 1 << 18  # coefficients. Fewer take less time than waking a thread.


@helper
def _unfold(half: Floats, order: np.ndarray, signal: Floats) -> None:
    """A real signal's half spectrum to its whole one, in the order that the inverse FFT reads."""
    size = len(order)
    for point in range(size):
        k = order[point]
        mirrored = 2 * k > size
        value = half[size - k if mirrored else k]
        signal[2 * point] = value.real
        signal[2 * point + 1] = -value.imag if mirrored else value.imag


@helper
def _emit(work: Floats, count: int, starts: np.ndarray, out: Floats, time: int) -> None:
    """Copy `count` points to the flat `out` from `time` on. `starts`, (parts, lanes), is where rows begin.

    A complex row is the two vectors of each point in turn, so one transposition interleaves them too.
    """
    parts = len(starts)
    step, count, time = LANES * parts, count * 2 // parts, time * 2 // parts
    for part in range(parts):
        if count < LANES:
            for t in range(count):
                for lane in range(LANES):
                    out[starts[part, lane] + time + t] = work[t * step + part * LANES + lane]
            continue
        for tile in range(0, count, LANES):
            t = min(tile, count - LANES)
            turn_over(work, t * step + part * LANES, step, out, time + t, starts[part])


@kernel
def _transform(
    halves: Any, bands: Any, plan: fft.Plan, scratch: Floats, out: Floats, first: int, end: int
) -> None:
    """Filter the blocks in `halves`, (n, blocks, bins), which start at block `first`."""
    rows, halo, hop, spectra = bands
    work, signal = scratch[: spectra[0].size], scratch[spectra[0].size :]
    starts = np.empty_like(rows[0])
    for item in range(halves.shape[0]):
        for block in range(halves.shape[1]):
            time = (first + block) * hop
            _unfold(halves[item, block], plan.order, signal)
            for band in range(len(rows)):
                fft.inverse(spectra[band].ravel(), signal, plan, work)
                np.multiply(rows[band], out.shape[2], starts)
                _emit(work[halo * POINT :], min(hop, end - time), starts, out[item].ravel(), time)


def cwt(x: np.ndarray, scales: np.ndarray, name: str, filters: str, dtype: np.dtype) -> np.ndarray:
    """(n, time) -> (n, scales, time), computed in `dtype`."""
    n, length = x.shape
    out = aligned((n, scales.size, length), dtype if wavelet(name).is_real else np.result_type(dtype, 1j))
    plan = bank.plan(name, scales, length, filters, dtype)
    workers = thread_count() if out.size > _THREADED_OUTPUT else 1
    scratch_size = max(bands.spectra.shape[1] for bands in plan) * (POINT + 2)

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
                        halves, mine, fft.plan(size, dtype), scratch, out[some].view(dtype), first, length
                    )

    spread(run, workers)
    return out


@helper
def _pool(work: Floats, paired: bool, rows: Floats, first_row: int) -> None:
    """Sum magnitudes over each image column, into `rows`, (2, scales, columns). `work` is overwritten."""
    for tile in range(0, SIDE, LANES):
        for column in range(LANES):
            at = (tile + column) * _POOL * POINT
            first = second = full(work, 0)
            for point in range(_POOL):
                re, im = load(work, at + point * POINT), load(work, at + point * POINT + LANES)
                if paired:
                    first, second = first + absolute(re), second + absolute(im)
                else:
                    first = first + sqrt(re * re + im * im)
            store(work, column * POINT, first)
            store(work, column * POINT + LANES, second)
        for part in range(1 + paired):
            turn_over(work, part * LANES, POINT, rows, (part * ROWS + first_row) * SIDE + tile, SIDE)


@inlined
def _blend(rows: Floats, row: int, column: int) -> tuple[Any, Any]:
    """The two image rows between scale `row` and the next."""
    upper, lower = load(rows, row * SIDE + column), load(rows, (row + 1) * SIDE + column)
    return upper * 0.75 + lower * 0.25, upper * 0.25 + lower * 0.75


@helper
def _finish(rows: Floats, image: Floats) -> float:
    """(128, 256) magnitudes -> (256, 256), interpolated and scaled to 0..1. Returns the image's mean."""
    last = (ROWS - 1) * SIDE
    low = high = load(rows, 0)
    sums = full(rows, 0)
    for column in range(0, SIDE, LANES):
        top, bottom = load(rows, column), load(rows, last + column)
        low, high = minimum(low, minimum(top, bottom)), maximum(high, maximum(top, bottom))
        sums += top + bottom
    for row in range(ROWS - 1):
        row_sums = full(rows, 0)
        for column in range(0, SIDE, LANES):
            a, b = _blend(rows, row, column)
            low, high = minimum(low, minimum(a, b)), maximum(high, maximum(a, b))
            row_sums += a + b
        sums += row_sums
    least, most = smallest(low), largest(high)
    gain = (1 + 2e-7) / (most - least) if most > least else 0.0  # Rounds up, so that the clamp gives just 1.
    for column in range(0, SIDE, LANES):
        store(image, column, minimum((load(rows, column) - least) * gain, 1))
        store(image, (SIDE - 1) * SIDE + column, minimum((load(rows, last + column) - least) * gain, 1))
    for row in range(ROWS - 1):
        for column in range(0, SIDE, LANES):
            a, b = _blend(rows, row, column)
            store(image, (2 * row + 1) * SIDE + column, maximum(minimum((a - least) * gain, 1), 0))
            store(image, (2 * row + 2) * SIDE + column, maximum(minimum((b - least) * gain, 1), 0))
    return (total(sums) / (SIDE * SIDE) - least) * gain


@kernel
def _scalograms(
    halves: Any, filters: bank.ScalogramBank, plans: Any, scratch: Floats, images: Floats, means: Floats
) -> None:
    """`halves` and `plans` are pairs: for the long FFT, and for the short one."""
    views, spectra, short = filters
    size = spectra.shape[2]
    work, rows = scratch[: size * POINT], scratch[size * POINT :].reshape(2, ROWS, SIDE)
    signals = np.empty((2, 2 * size), np.float32)
    for item in range(len(images)):
        for kind in range(2):
            _unfold(halves[kind][item], plans[kind].order, signals[kind])
        for transform in range(len(views)):
            paired = views[transform, 0] != views[transform, 1]
            for group in range(ROWS // LANES):
                kind = 1 if short[transform, group] else 0
                fft.inverse(spectra[transform, group].ravel(), signals[kind], plans[kind], work)
                _pool(work, paired, rows, group * LANES)
            for part in range(1 + paired):
                view = views[transform, part]
                means[item, view] = _finish(rows[part], images[item, view])


def scalogram(windows: np.ndarray, wavelets: Sequence[str] = WAVELETS) -> tuple[Floats, Floats]:
    """(n, 1024) -> float32 images (n, wavelets, 256, 256) and their means (n, wavelets)."""
    filters = bank.scalogram_bank(tuple(wavelets), allow_short=True)
    sizes = bank.SCALOGRAM_FFT, bank.SHORT_FFT
    plans = tuple(map(fft.plan, sizes))
    images = aligned((len(windows), len(wavelets), SIDE, SIDE), np.float32)
    means = np.empty(images.shape[:2], np.float32)

    def run(start: int, stop: int) -> None:
        scratch = aligned((sizes[0] * POINT + 2 * ROWS * SIDE,), np.float32)
        halves = bank.window_spectra(windows[start:stop], *sizes)
        _scalograms(halves, filters, plans, scratch, images[start:stop], means[start:stop])

    spread(run, len(windows))
    return images, means
