"""The transform and the scalogram on a CPU. One inverse FFT runs a filter in each vector lane."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mbt_kernels import fft
from mbt_kernels.arrays import read_only
from mbt_kernels.cwt import bank
from mbt_kernels.cwt.filters import WAVELETS, wavelet
from mbt_kernels.cwt.geometry import ROWS, SIDE, WINDOW
from mbt_kernels.fft import POINT
from mbt_kernels.jit import helper, inlined, kernel
from mbt_kernels.simd import (
    LANES,
    absolute,
    aligned,
    empty,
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
_THREADED_OUTPUT = 1 << 18  # coefficients. Fewer take less time than waking a thread.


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
    x: Floats, bands: bank.Bands, forward: fft.RealPlan, plan: fft.Plan, out: Floats, share: int, shares: int
) -> None:
    """One thread's share of the jobs, each of which is a band of a block of a signal."""
    (rows, halo, hop, spectra, low), (n, length) = bands, x.shape
    size, blocks = len(plan.order), -(-length // hop)
    work, signal, starts = empty((size * POINT,), out), empty((2 * size,), out), np.empty_like(rows[0])
    jobs = n * blocks * len(rows)
    first = jobs * share // shares
    for job in range(first, jobs * (share + 1) // shares):
        item, band, time = job // len(rows) // blocks, job % len(rows), job // len(rows) % blocks * hop
        if band == 0 or job == first:
            piece = x[item, max(0, time - halo) : time - halo + size]
            signal[:size] = 0
            padded = signal[max(0, halo - time) :]
            for i in range(len(piece)):
                padded[i] = piece[i]
            fft.spectrum(signal, forward, work, signal)
        fft.inverse(spectra[band].ravel(), signal, plan, work, low[band])
        for part in range(len(starts)):
            for lane in range(LANES):
                starts[part, lane] = rows[band, part, lane] * out.shape[2]
        _emit(work[halo * POINT :], min(hop, length - time), starts, out[item].ravel(), time)


def cwt(x: np.ndarray, scales: np.ndarray, name: str, filters: str, dtype: np.dtype) -> np.ndarray:
    """(n, time) -> (n, scales, time), computed in `dtype`."""
    x, (n, length) = read_only(x, dtype), x.shape
    out = aligned((n, scales.size, length), dtype if wavelet(name).is_real else np.result_type(dtype, 1j))
    plan, numbers = bank.plan(name, scales, length, filters, dtype), out.view(dtype)
    shares = thread_count() if out.size > _THREADED_OUTPUT else 1

    def run(start: int, stop: int) -> None:
        for turn, bands in enumerate(plan):  # Shares rotate, so that odd jobs do not all fall to one thread.
            size = bands.spectra.shape[1]
            for share in range(start + turn, stop + turn):
                _transform(
                    x,
                    bands,
                    fft.real_plan(size, dtype),
                    fft.plan(size, dtype),
                    numbers,
                    share % shares,
                    shares,
                )

    spread(run, shares)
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


@helper
def _level(window: Floats, out: Floats) -> None:
    """Centred and scaled, whatever the offset and gain.

    Taking the first sample away is exact, so a constant window becomes zeros and not rounding error.
    """
    origin, size, mean = window[0], 1e-300, 0.0
    for i in range(WINDOW):
        size += abs(window[i] - origin) / WINDOW
        mean += (window[i] - origin) / WINDOW
    for i in range(WINDOW):
        out[i] = (window[i] - origin - mean) / size


@kernel
def _scalograms(
    windows: Floats,
    filters: bank.ScalogramBank,
    plans: Any,
    images: Floats,
    means: Floats,
    start: int,
    stop: int,
) -> None:
    """Jobs `start` to `stop`, each a transform (one or two views) of a window. `plans` go by size."""
    views, spectra, kinds, low = filters
    size = spectra.shape[2]
    work, rows = empty((size * POINT,), means), empty((2, ROWS, SIDE), means)
    signals, padded = empty((len(plans), 2 * size), means), empty((size,), means)
    padded[WINDOW:] = 0
    for job in range(start, stop):
        item, transform = divmod(job, len(views))
        if transform == 0 or job == start:
            _level(windows[item], padded)
            for kind in range(len(plans)):
                fft.spectrum(padded, plans[kind][0], work, signals[kind])
        paired = views[transform, 0] != views[transform, 1]
        for group, kind in enumerate(kinds[transform]):
            fft.inverse(
                spectra[transform, group].ravel(), signals[kind], plans[kind][1], work, low[transform, group]
            )
            _pool(work, paired, rows, group * LANES)
        for part in range(1 + paired):
            view = views[transform, part]
            means[item, view] = _finish(rows[part], images[item, view])


def scalogram(windows: np.ndarray, wavelets: Sequence[str] = WAVELETS) -> tuple[Floats, Floats]:
    """(n, 1024) -> float32 images (n, wavelets, 256, 256) and their means (n, wavelets)."""
    filters = bank.scalogram_bank(tuple(wavelets), bank.SCALOGRAM_FFTS)
    plans = tuple((fft.real_plan(size), fft.plan(size)) for size in bank.SCALOGRAM_FFTS)
    images = aligned((len(windows), len(wavelets), SIDE, SIDE), np.float32)
    means = np.empty(images.shape[:2], np.float32)
    run = functools.partial(_scalograms, read_only(windows, np.float64), filters, plans, images, means)
    jobs = len(windows) * len(filters.views)
    spread(run, jobs, grain=jobs if jobs < 3 and LANES == 16 else 1)  # A thread wakes in about one such job.
    return images, means
