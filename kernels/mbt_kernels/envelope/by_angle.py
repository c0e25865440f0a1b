"""Envelope spectra as they would be at a steady speed, on a CPU."""

import numpy as np

from mbt_kernels._cpu import fft, workspace
from mbt_kernels._cpu.fft import POINT
from mbt_kernels._cpu.jit import helper
from mbt_kernels._cpu.simd import LANES, full, keep_small, load, mirrored, store
from mbt_kernels._cpu.workspace import in_place
from mbt_kernels.envelope import bank
from mbt_kernels.envelope.bank import ROWS

Floats = np.ndarray
_OVERSAMPLING = 8  # points for each bin, when envelopes are interpolated


def resample(lines: Floats, grid: bank.Grid, length: int, angle: np.ndarray) -> None:
    """`Spectra.lines` of stretches of `length` samples, in place."""
    points = fft.long_size(_OVERSAMPLING * grid.bins)
    times, work = bank.warp(angle, grid.size, points) * points, workspace.floats("by angle", 3, 2 * points)
    _by_angle(lines.reshape(-1, ROWS, 2 * grid.bins), times, fft.long_plans([points]), work)


@helper
def _split(both: Floats, size: int, first: Floats, first_scale: float, second: Floats, scale: float) -> None:
    """Two real signals' spectra, each (2 * bins,), from the transform of the first plus i times the other."""
    keep_small()
    bins = len(first) // 2
    for k in range(0, bins, LANES):
        re = im = mirror_re = mirror_im = full(both, 0)
        if 2 * k < size:
            at, before = 2 * (size - k) if k else 0, 2 * (size - k - LANES)
            re, im = load(both, 2 * k), load(both, 2 * k + LANES)
            mirror_re = mirrored(load(both, at), load(both, before))
            mirror_im = mirrored(load(both, at + LANES), load(both, before + LANES))
        store(second, k, (im + mirror_im) * (scale / 2))
        store(second, bins + k, (mirror_re - re) * (scale / 2))
        store(first, k, (re + mirror_re) * (first_scale / 2))
        store(first, bins + k, (im - mirror_im) * (first_scale / 2))


@in_place
def _by_angle(lines: Floats, times: np.ndarray, plans: fft.LongPlans, work: Floats) -> None:
    """Take each row of `lines`, (n, ROWS, 2 * bins), into time, read it at `times`, and take it back."""
    keep_small()
    size, bins, source, series, spare = len(times), lines.shape[2] // 2, work[0], work[1], work[2]
    for item in range(len(lines)):
        for row in range(0, ROWS, 2):
            # The last row has no partner, and stands in for one.
            one, other = lines[item, row], lines[item, min(row + 1, ROWS - 1)]
            for i in range(2 * size):
                source[i] = 0
            for k in range(1 - bins, bins):
                at, side = plans.places[k % size // LANES] + k % LANES, 1 if k > 0 else -1
                source[at] = one[abs(k)] - side * other[bins + abs(k)]
                source[at + LANES] = other[abs(k)] + side * one[bins + abs(k)]
            fft.inverse_long(plans, np.intp(0), source, series)
            for part in range(0, POINT, LANES):
                for point in range(size // LANES):
                    store(spare, LANES + point * LANES, load(series, point * POINT + part))
                spare[LANES - 1], spare[LANES + size], spare[LANES + size + 1] = (
                    spare[LANES + size - 1],
                    spare[LANES],
                    spare[LANES + 1],
                )
                for i in range(size):  # A cubic through four points; written backwards in time.
                    at = LANES + int(times[i])
                    u, a, b, c, d = (
                        np.float32(times[i] + LANES - at),
                        spare[at - 1],
                        spare[at],
                        spare[at + 1],
                        spare[at + 2],
                    )
                    bend = u * (u - 1) * ((a - 2 * b + c) * (2 - u) + (b - 2 * c + d) * (1 + u)) / 6
                    to = size - i if i else 0
                    source[plans.places[to // LANES] + to % LANES + part] = b + u * (c - b) + bend
            fft.inverse_long(plans, np.intp(0), source, series)
            _split(series, size, one, np.float32(1 / size), other, np.float32(1 / size))
