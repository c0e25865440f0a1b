"""Envelope spectra as they would be at a steady speed, on a CPU.

Each row goes into time, is read at even steps of the shaft, and comes back. A lane holds two rows, as its
real and its imaginary part, so that reading between two points is plain arithmetic on vectors.
"""

import math
from typing import NamedTuple

import numpy as np

from mbt_kernels._cpu import fft, jobs, workspace
from mbt_kernels._cpu.fft import POINT
from mbt_kernels._cpu.jit import helper
from mbt_kernels._cpu.simd import LANES, full, keep_small, load, splat, store, transpose_tile
from mbt_kernels._cpu.workspace import in_place
from mbt_kernels.envelope import bank
from mbt_kernels.envelope.bank import ROWS

Floats = np.ndarray
# A B-spline through _TAPS points, at this many points for each bin, mirrors 4% of a line in the top bin,
# and 0.2% of one at four fifths of that.
_POINTS_PER_BIN, _TAPS = 2.5, 8
_BEFORE = _TAPS // 2 - 1  # taps before the point that a time follows
_TILE = LANES * LANES
_GROUPS = math.ceil(ROWS / (2 * LANES))  # of rows that are transformed together
_POINTS_PER_THREAD = 4000  # With fewer, one more thread costs more than it saves.


def _spline() -> Floats:
    """(_TAPS, LANES): each tap's weight as a polynomial in a time's fraction, the highest power first."""
    weights = np.zeros((_TAPS, LANES))
    for tap in range(_TAPS):
        for knot in range(_TAPS - tap):
            piece = np.poly([tap + knot + 1 - _TAPS] * (_TAPS - 1))
            weights[:, tap] += (-1) ** knot * math.comb(_TAPS, knot) * piece
    return (weights / math.factorial(_TAPS - 1)).astype(np.float32)


_SPLINE = _spline()


class _Plan(NamedTuple):
    transform: fft.Plan
    places: np.ndarray  # where in the transform's input each point belongs
    gains: Floats  # of each bin. They undo the spline's droop, and scale the two transforms and the split.
    ones: Floats  # factors that change nothing


@bank.cached_by_size
def _plan(points: int) -> _Plan:
    transform = fft.plan(points)
    places = np.empty(points, np.intp)
    places[transform.order] = POINT * np.arange(points)
    gains = 0.5 / points / np.sinc(np.arange(points // 2, dtype=np.float32) / points) ** _TAPS
    return _Plan(transform, places, gains, np.tile(np.array([1, 0], np.float32), points))


def quick_size(least: float) -> int:
    """The next of four sizes in each octave, so that few plans serve and each has one odd pass at most."""
    unit = 1 << max(4, math.ceil(least).bit_length() - 3)
    return unit * math.ceil(least / unit)


def resample(lines: Floats, grid: bank.Grid, length: int, angle: np.ndarray) -> None:
    """`Spectra.lines` of stretches of `length` samples, in place. `angle` is as `bank.warp` takes it."""
    points = quick_size(_POINTS_PER_BIN * grid.bins)
    times = bank.warp(angle, length, grid.size, points)
    team = jobs.team_size(min(_GROUPS, 1 + points // _POINTS_PER_THREAD))
    operands = (
        lines.reshape(-1, ROWS, 2 * grid.bins), times, _plan(points),
        workspace.floats("by angle", team, 2, (points + _TAPS) * POINT),
        workspace.floats("tiles", team, 4 * _TILE),
    )  # fmt: skip
    jobs.together(_by_angle, operands, jobs.counters(0), range(team))


@helper
def _join(rows: Floats, one: int, other: int, plan: _Plan, series: Floats, tiles: Floats) -> None:
    """The whole spectrum of LANES rows from `one` on, plus i times as many from `other` on."""
    keep_small()
    bins, places = rows.shape[1] // 2, plan.places
    for k in range(bins, len(places) - bins + 1):
        store(series, places[k], full(series, 0))
        store(series, places[k] + LANES, full(series, 0))
    for first in range(0, bins, LANES):
        for part in range(4):
            start = (2 * (one if part < 2 else other) + part % 2) * bins + first
            transpose_tile(rows, start, 2 * bins, tiles, part * _TILE, LANES)
        for k in range(first, first + LANES):
            at, gain = (k - first) * LANES, plan.gains[k]
            re, im = load(tiles, at) * gain, load(tiles, at + _TILE) * gain
            other_re, other_im = load(tiles, at + 2 * _TILE) * gain, load(tiles, at + 3 * _TILE) * gain
            store(series, places[k], re - other_im)
            store(series, places[k] + LANES, other_re + im)
            store(series, places[-k], re + other_im)
            store(series, places[-k] + LANES, other_re - im)


@helper
def _read(series: Floats, times: np.ndarray, places: np.ndarray, out: Floats, weights: Floats) -> None:
    """`series` starts _BEFORE points early, and ends as it began."""
    for first in range(0, len(times), LANES):
        for i in range(first, first + LANES):  # In a loop of their own, their long sums overlap.
            fraction, each = np.float32(times[i] - int(times[i])), load(_SPLINE, 0)
            for power in range(1, _TAPS):
                each = each * fraction + load(_SPLINE, power * LANES)
            store(weights, (i - first) * LANES, each)
        for i in range(first, first + LANES):
            re = im = full(series, 0)
            for tap in range(_TAPS):
                weight, at = splat(weights, (i - first) * LANES + tap), (int(times[i]) + tap) * POINT
                re, im = re + weight * load(series, at), im + weight * load(series, at + LANES)
            store(out, places[i], re)
            store(out, places[i] + LANES, im)


@helper
def _split(both: Floats, points: int, rows: Floats, one: int, other: int, tiles: Floats) -> None:
    """Undo `_join`. `both` comes from an inverse transform, which has the forward one's bin k at -k."""
    keep_small()
    bins = rows.shape[1] // 2
    for first in range(0, bins, LANES):
        for k in range(first, first + LANES):
            at, back = (k - first) * LANES, (points - k if k else 0) * POINT
            re, im = load(both, back), load(both, back + LANES)
            mirror_re, mirror_im = load(both, k * POINT), load(both, k * POINT + LANES)
            store(tiles, at, re + mirror_re)
            store(tiles, at + _TILE, im - mirror_im)
            store(tiles, at + 2 * _TILE, im + mirror_im)
            store(tiles, at + 3 * _TILE, mirror_re - re)
        for part in range(4):
            start = (2 * (one if part < 2 else other) + part % 2) * bins + first
            transpose_tile(tiles, part * _TILE, LANES, rows, start, 2 * bins)


@in_place
def _by_angle(
    lines: Floats, times: np.ndarray, plan: _Plan, works: Floats, all_tiles: Floats, counters: np.ndarray,
    _bell: np.ndarray, seat: int,
) -> None:  # fmt: skip
    """lines: (n, ROWS, 2 * bins)."""
    keep_small()
    padded, resampled, tiles, period = works[seat, 0], works[seat, 1], all_tiles[seat], len(times) * POINT
    series, job = padded[_BEFORE * POINT :], jobs.count(counters, 0)
    while job < len(lines) * _GROUPS:
        rows, one = lines[job // _GROUPS], job % _GROUPS * 2 * LANES
        other = min(one + LANES, ROWS - LANES)  # The last rows overlap their partners.
        _join(rows, one, other, plan, series, tiles)
        fft.inverse(series, plan.ones, plan.transform, series, np.bool_(False))
        for at in range(0, _BEFORE * POINT, LANES):
            store(padded, at, load(padded, period + at))
        for at in range(_BEFORE * POINT, _TAPS * POINT, LANES):
            store(padded, period + at, load(padded, at))
        _read(padded, times, plan.places, resampled, tiles)
        fft.inverse(resampled, plan.ones, plan.transform, resampled, np.bool_(False))
        _split(resampled, len(times), rows, one, other, tiles)
        jobs.count(counters, jobs.DONE)
        job = jobs.count(counters, 0)
    if seat == 0:
        jobs.wait_for(counters, len(lines) * _GROUPS)
