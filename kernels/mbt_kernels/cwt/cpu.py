"""The transform on a CPU. One inverse FFT runs a filter in each vector lane."""

import numpy as np

from mbt_kernels._cpu import fft
from mbt_kernels._cpu.fft import POINT
from mbt_kernels._cpu.jit import helper, kernel
from mbt_kernels._cpu.simd import LANES, aligned, empty, transpose_tile
from mbt_kernels._cpu.threads import spread, thread_count
from mbt_kernels.arrays import read_only
from mbt_kernels.cwt import bank
from mbt_kernels.cwt.cpu_scalogram import scalogram
from mbt_kernels.cwt.filters import wavelet

__all__ = ["cwt", "scalogram"]

Floats = np.ndarray
THREADED_OUTPUT = 1 << 18  # coefficients. Fewer take less time than waking a thread.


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
            transpose_tile(work, t * step + part * LANES, step, out, time + t, starts[part])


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
    shares = thread_count() if out.size > THREADED_OUTPUT else 1

    def run(start: int, stop: int) -> None:
        for turn, bands in enumerate(plan):  # Shares rotate, so that odd jobs do not all fall to one thread.
            size = bands.spectra.shape[1]
            plans = fft.real_plan(size, dtype), fft.plan(size, dtype)
            for share in range(start + turn, stop + turn):
                _transform(x, bands, *plans, numbers, share % shares, shares)

    spread(run, shares)
    return out
