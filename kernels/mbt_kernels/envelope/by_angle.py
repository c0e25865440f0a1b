"""Envelope spectra as they would be at a steady speed, on a CPU.

Each row goes into time, is read at even steps of the shaft, and comes back. Two rows share a transform, as
its real and its imaginary part.
"""

import math
from typing import NamedTuple

import numpy as np

from mbt_kernels._cpu import workspace
from mbt_kernels._cpu.fft import POINT
from mbt_kernels._cpu.jit import helper
from mbt_kernels._cpu.linking import linked
from mbt_kernels._cpu.picking import floor, pick
from mbt_kernels._cpu.simd import LANES, full, keep_small, load, mirrored, store
from mbt_kernels._cpu.workspace import in_place
from mbt_kernels.envelope import bank, long_fft
from mbt_kernels.envelope.long_fft import BLOCK, first_pass, join, middle_passes

Floats = np.ndarray
# A B-spline through _TAPS points, at this many points for each bin, mirrors 4% of a line in the top bin,
# and 0.2% of one at four fifths of that.
_POINTS_PER_BIN, _TAPS = 2.5, 8
_BEFORE = _TAPS // 2 - 1  # taps before the point that a time follows
_MARGIN = 2 * LANES  # points at either end of a series, which repeat its other end


def _spline() -> Floats:
    """(_TAPS / 2, _TAPS): the early taps' weights as polynomials, the highest power first.

    They are in a time's distance from halfway between two points, so the late taps' are their mirror images.
    """
    weights = np.zeros((_TAPS // 2, _TAPS))
    for tap in range(_TAPS // 2):
        for knot in range(_TAPS - tap):
            piece = np.poly([tap + knot + 0.5 - _TAPS] * (_TAPS - 1))
            weights[tap] += (-1) ** knot * math.comb(_TAPS, knot) * piece
    return (weights / math.factorial(_TAPS - 1)).astype(np.float32)


_SPLINE = _spline()


class Plan(NamedTuple):
    """Of a transform into time. The first three are as in `long_fft.Plans`."""

    radices: np.ndarray
    places: np.ndarray
    factors: Floats
    gains: Floats  # (points,) of each bin, and then of their mirror images

    @classmethod
    def of(cls, gains: np.ndarray) -> "Plan":
        return cls(*long_fft.plans([len(gains)])[1:], gains.astype(np.float32))


@bank.cached_by_size
def _plan(points: int) -> Plan:
    """Its gains undo the spline's droop, and scale the two transforms and the split."""
    return Plan.of(0.5 / points / np.sinc(np.fft.fftfreq(points)) ** _TAPS)


def plan(bins: int) -> Plan:
    return _plan(long_fft.quickest_size(math.ceil(_POINTS_PER_BIN * bins)))


@bank.cached_by_size
def _plain_plan(points: int) -> Plan:
    return Plan.of(np.full(points, 1 / math.sqrt(points)))


def series_of(lines: Floats, least: int) -> Floats:
    """The orthonormal inverse of `lines`, (rows, 2, bins), at `least` points or a few more: over two a bin.

    Rows go in pairs, which should be of like size. The result lies in this thread's workspace.
    """
    rows, points = len(lines), long_fft.quickest_size(least)
    series = workspace.floats("plain series", rows + 1, points + 2 * _MARGIN)
    work, plan = workspace.floats("by angle", 2 * points + BLOCK), _plain_plan(points)
    for row in range(0, rows, 2):
        in_time(lines[row], lines[min(row + 1, rows - 1)], plan, work, series[row : row + 2])
    return series[:rows, _MARGIN:-_MARGIN]


def work_arrays(points: int, team: int) -> tuple[Floats, Floats]:
    """For each seat, the `work` and the `series` of `resample`."""
    return (
        workspace.floats("by angle", team, 2 * points + BLOCK),
        workspace.floats("series", team, 2, points + 2 * _MARGIN),
    )


@in_place
def warp(angle: np.ndarray, last: float, bases: np.ndarray, offsets: Floats) -> None:
    """As `bank.warp`, whose last sample lies at `last`: a whole base for each vector, and offsets from it."""
    keep_small()
    per_angle, per_knot = last / (angle[-1] - angle[0]), last / (len(angle) - 1)
    first = base = 0
    for knot in range(len(angle)):
        stop, low, slope = len(offsets), last, 1.0  # Past the last knot lie the zeros.
        if knot < len(angle) - 1:
            low, high = (angle[knot] - angle[0]) * per_angle, (angle[knot + 1] - angle[0]) * per_angle
            stop, slope = min(stop, math.ceil(high)), per_knot / (high - low)
        for i in range(first, stop):
            time = knot * per_knot + slope * (i - low)
            if i % LANES == 0:
                bases[i // LANES] = base = int(time)
            offsets[i] = max(time - base, 0.0)
        first = max(first, stop)


@in_place
def in_time(one: Floats, other: Floats, plan: Plan, work: Floats, series: Floats) -> None:
    """Two rows of lines, each (2, bins), as the two rows of `series`. Their first points lie at _MARGIN."""
    keep_small()
    radices, places, factors, gains = plan
    blocks, bins, points, zero = len(places), one.shape[1], len(gains), full(work, 0)
    for index in range(blocks):
        k, to = index * LANES, places[index] * BLOCK
        for at in range(to, to + BLOCK, POINT):
            re = im = zero
            if k < bins:
                re = (load(one, k) - load(other, bins + k)) * load(gains, k)
                im = (load(other, k) + load(one, bins + k)) * load(gains, k)
            elif points - k <= bins:
                top, below = points - k, points - k - LANES
                if top < bins:
                    re, im = (
                        load(one, top) + load(other, bins + top),
                        load(other, top) - load(one, bins + top),
                    )
                re = mirrored(re, load(one, below) + load(other, bins + below)) * load(gains, k)
                im = mirrored(im, load(other, below) - load(one, bins + below)) * load(gains, k)
            store(work, at, re)
            store(work, at + LANES, im)
            k += blocks * LANES
        first_pass(work, to)
    middle_passes(work, blocks, radices, factors)
    spare = work[blocks * BLOCK :]
    for index in range(blocks):
        join(work, index, factors, spare, np.intp(0), np.intp(POINT))
        for point in range(LANES):
            at = _MARGIN + (index + blocks * point) * LANES
            store(series, (0, at), load(spare, point * POINT))
            store(series, (1, at), load(spare, point * POINT + LANES))
    for row in range(2):
        for at in range(0, _MARGIN, LANES):
            store(series, (row, at), load(series, (row, points + at)))
            store(series, (row, points + _MARGIN + at), load(series, (row, _MARGIN + at)))


_in_time = linked(in_time)


@helper
def _read(series: Floats, base: int, offsets: Floats, first: int, work: Floats, to: int) -> None:
    """One point of a transform, at the vector of times that starts at `first`."""
    places = floor(load(offsets, first))
    u = load(offsets, first) - places - 0.5
    squared, re, im = u * u, full(work, 0), full(work, 0)
    for start in range(0, int(offsets[first + LANES - 1]) + 1, LANES):
        for tap in range(_TAPS // 2):
            odd, even = full(work, _SPLINE[tap, 0]), full(work, _SPLINE[tap, 1])
            for power in range(2, _TAPS, 2):
                odd, even = odd * squared + _SPLINE[tap, power], even * squared + _SPLINE[tap, power + 1]
            early, late = base + start + tap, base + start + _TAPS - 1 - tap
            re += (even + odd * u) * pick(load(series, (0, early)), places) + (even - odd * u) * pick(
                load(series, (0, late)), places
            )
            im += (even + odd * u) * pick(load(series, (1, early)), places) + (even - odd * u) * pick(
                load(series, (1, late)), places
            )
        places -= LANES
    store(work, to, re)
    store(work, to + LANES, im)


@in_place
def resample(
    lines: Floats, one: int, other: int, plan: Plan, bases: np.ndarray, offsets: Floats, work: Floats,
    series: Floats, out: Floats,
) -> None:  # fmt: skip
    """Two rows of `lines`, (ROWS, 2, bins), into those of `out`, at the times from `warp`.

    The rows may be the same, and so may the arrays.
    """
    keep_small()
    radices, places, factors, _ = plan
    blocks, points = len(places), len(offsets)
    _in_time(lines[one], lines[other], plan, work, series)
    for index in range(blocks):
        for point in range(LANES):
            vector, to = index + blocks * point, places[index] * BLOCK + point * POINT
            _read(series, bases[vector] + _MARGIN - _BEFORE, offsets, vector * LANES, work, to)
        first_pass(work, places[index] * BLOCK)
    middle_passes(work, blocks, radices, factors)
    for index in range(blocks):
        join(work, index, factors, series[0], index * POINT, blocks * POINT)
    # An inverse transform has the forward one's bin k at -k.
    for k in range(0, lines.shape[2], LANES):
        at, before = 2 * (points - k) if k else 0, 2 * (points - k - LANES)
        re = mirrored(load(series, at), load(series, before))
        im = mirrored(load(series, at + LANES), load(series, before + LANES))
        mirror_re, mirror_im = load(series, 2 * k), load(series, 2 * k + LANES)
        store(out, (other, 0, k), im + mirror_im)
        store(out, (other, 1, k), mirror_re - re)
        store(out, (one, 0, k), re + mirror_re)
        store(out, (one, 1, k), im - mirror_im)
