"""The tracker's steps on a CPU. A lane transforms two frames, as its real and its imaginary part."""

import functools
import math

import numpy as np

from mbt_kernels._cpu import fft, jobs, workspace
from mbt_kernels._cpu.fft import POINT
from mbt_kernels._cpu.jit import helper
from mbt_kernels._cpu.picking import floor, pick
from mbt_kernels._cpu.simd import (
    LANES,
    full,
    keep_small,
    largest,
    load,
    log,
    maximum,
    minimum,
    smallest,
    sqrt,
    store,
    total,
    transpose_tile,
)
from mbt_kernels._cpu.workspace import in_place
from mbt_kernels.tracking.axis import APART, FARTHEST_COST, HOPS, KEENNESS, PADDING, STRIDE, Axis, frame_count

Floats = np.ndarray
_RAMP = np.arange(STRIDE, dtype=np.float32)
_FRAMES_PER_THREAD = 64  # With fewer, one more thread costs more than it saves.
_LAGS = 12  # that are scored together
_LEAST_SHARE = 0.1  # of the best score. To the power of KEENNESS, less would be a subnormal number.


@functools.lru_cache(maxsize=16)
def _plan(width: int) -> tuple[fft.Plan, np.ndarray, Floats]:
    """A frame's transform, where in its input each point belongs, and the window as its factors."""
    plan = fft.plan(PADDING * width)
    window = np.pad(np.hanning(width), (0, len(plan.order) - width))[plan.order]
    return plan, POINT * np.argsort(plan.order), window.astype(np.complex64).view(np.float32)


def log_spectra(series: Floats, times: np.ndarray, axis: Axis) -> Floats:
    """As the reference. The result lies in this thread's workspace until its next call."""
    count, hop = frame_count(len(times), axis.width), axis.width // HOPS
    rows, points = series.shape
    source = workspace.floats("tracked series", rows, points + 2 * LANES)  # A last vector reaches past them.
    source[:, :points] = series
    team = jobs.team_size(1 + count // _FRAMES_PER_THREAD)
    warped = workspace.floats("warped", team, STRIDE * math.ceil((POINT + HOPS) * hop / STRIDE))
    work = workspace.floats("frames", team, 3, PADDING * axis.width * POINT)
    spectra = workspace.floats("log spectra", count + -count % POINT, len(axis.places))
    operands = (source, times, axis, *_plan(axis.width), warped, work, spectra)
    jobs.together(_log_spectra, operands, jobs.counters(0), range(team))
    return spectra[:count]


@helper
def _read(source: Floats, times: np.ndarray, out: Floats) -> None:
    """Past the last of `times` come zeros."""
    keep_small()
    for at in range(0, len(out), LANES):
        knot, value = at // STRIDE, full(out, 0)
        if knot < len(times) - 1:
            step = (times[knot + 1] - times[knot]) / STRIDE
            time = times[knot] + at % STRIDE * step
            offsets = load(_RAMP, 0) * step + (time - int(time))
            places = floor(offsets)
            fractions = offsets - places
            for start in range(int(time), int(time) + int(largest(places)) + 1, LANES):
                left = pick(load(source, start), places)
                value += left + (pick(load(source, start + 1), places) - left) * fractions
                places -= LANES
        store(out, at, value)


@helper
def _raise_by_lines(both: Floats, top: int, power: Floats, heights: Floats) -> None:
    """Multiply `heights` by one plus each frame's power over its noise. `both` holds the transforms."""
    keep_small()
    for part in range(0, POINT, LANES):
        roots, sign = full(both, 0), 1.0 if part == 0 else -1.0
        for at in range(0, top * POINT, POINT):
            mirror = len(both) - at if at else 0
            re = load(both, at) + load(both, mirror) * sign
            im = load(both, at + LANES) - load(both, mirror + LANES) * sign
            store(power, at, re * re + im * im)
            roots += sqrt(re * re + im * im)
        over_noise = (top * top) / (roots * roots + 1e-20)
        for at in range(0, top * POINT, POINT):
            store(heights, at + part, load(heights, at + part) * (load(power, at) * over_noise + 1))


@helper
def _onto_axis(heights: Floats, axis: Axis, sums: Floats, tile: Floats, spectra: Floats) -> None:
    """Fill the first POINT rows of `spectra`."""
    keep_small()
    top, steps = axis.top, len(axis.places)
    for part in range(0, POINT, LANES):
        running = full(heights, 0)
        for at in range(part, top * POINT, POINT):
            store(heights, at, log(load(heights, at)))
            running += load(heights, at)
            store(sums, at, running)
        for k in range(top):
            first, last, at = max(k - axis.reach, 0), min(k + axis.reach, top - 1), k * POINT + part
            slope = (load(sums, last * POINT + part) - load(sums, first * POINT + part)) / (last - first)
            store(heights, at, load(heights, at) - slope)
        for first in range(0, steps, LANES):
            for step in range(first, first + LANES):
                k = int(axis.places[step])
                left, right = load(heights, k * POINT + part), load(heights, (k + 1) * POINT + part)
                height = left + (right - left) * (axis.places[step] - np.float32(k))
                store(tile, (step - first) * LANES, height * axis.weights[step])
            transpose_tile(tile, 0, LANES, spectra, part * steps + first, steps)


@in_place
def _log_spectra(
    series: Floats, times: np.ndarray, axis: Axis, plan: fft.Plan, places: np.ndarray, window: Floats,
    all_warped: Floats, works: Floats, spectra: Floats, counters: np.ndarray, bell: np.ndarray, seat: int,
) -> None:  # fmt: skip
    """A job is POINT frames."""
    keep_small()
    frames, spare, heights, warped = works[seat, 0], works[seat, 1], works[seat, 2], all_warped[seat]
    jobs.enter(counters, bell, seat)
    hop, first = axis.width // HOPS, POINT * jobs.count(counters, 0)
    while first < len(spectra):
        for at in range(0, axis.top * POINT, LANES):
            store(heights, at, full(frames, 1))
        for row in range(len(series)):
            _read(series[row], times[first * hop // STRIDE :], warped)
            for at in range(0, len(frames), LANES):
                store(frames, at, full(frames, 0))
            for part in range(0, POINT, LANES):
                for i in range(0, axis.width, LANES):
                    transpose_tile(warped, part * hop + i, hop, frames, part, places[i:])
            fft.inverse(frames, window, plan, frames, np.bool_(False))
            _raise_by_lines(frames, axis.top, spare, heights)
        _onto_axis(heights, axis, spare, frames, spectra[first:])
        jobs.count(counters, jobs.DONE)
        first = POINT * jobs.count(counters, 0)
    jobs.leave(counters, bell, seat, len(spectra) // POINT)


def neighbour_lags(spectra: Floats, reach: int) -> np.ndarray:
    """As the reference."""
    return _lags(spectra, np.zeros(len(spectra)), reach, APART)


def common_lags(spectra: Floats, shifts: np.ndarray, reach: int) -> np.ndarray:
    """As the reference."""
    return _lags(spectra, shifts, reach, 0)


@functools.lru_cache(maxsize=16)
def _lag_table(reach: int) -> Floats:
    """(2, scores): each lag, and the share of its score that it keeps. Both are 0 for the spare scores."""
    lags = np.arange(-reach, reach + 1)
    spare = _LAGS + -(len(lags) + _LAGS) % LANES
    return np.pad([lags, 1 - FARTHEST_COST * (lags / reach) ** 2], ((0, 0), (0, spare))).astype(np.float32)


def _lags(spectra: Floats, shifts: np.ndarray, reach: int, apart: int) -> np.ndarray:
    """apart: frames from each to the one that it is held against; 0 for all the others."""
    (count, steps), table = spectra.shape, _lag_table(reach)
    # On either side of a row lie zeros, that shifts move heights into and that lags read past.
    margin = 16 * ((int(np.abs(shifts).max()) + reach) // 16 + 3)
    moved = workspace.floats("moved", count + 1, steps + 2 * margin)
    padded = workspace.floats("padded", steps + 4 * margin)
    scores, lags = workspace.floats("scores", count - apart + 1, table.shape[1]), np.empty(count - apart)
    _align(spectra, shifts, reach, apart, table, padded, moved, scores, lags)
    return lags


@helper
def _correlate(own: Floats, other: Floats, start: int, stop: int, reach: int, scores: Floats) -> None:
    """Four shifts of `own` meet three of `other`, so that seven loads serve _LAGS products.

    `own` is 0 outside of `start` + 3 to `stop`. The spare `scores` repeat the first.
    """
    keep_small()
    for lag in range(-reach, reach + 1, _LAGS):
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = full(own, 0)
        for at in range(start, stop, LANES):
            a, b, c = load(other, at - lag), load(other, at - lag - 4), load(other, at - lag - 8)
            a0, b0, c0 = a0 + a * load(own, at), b0 + b * load(own, at), c0 + c * load(own, at)
            a1, b1, c1 = a1 + a * load(own, at + 1), b1 + b * load(own, at + 1), c1 + c * load(own, at + 1)
            a2, b2, c2 = a2 + a * load(own, at + 2), b2 + b * load(own, at + 2), c2 + c * load(own, at + 2)
            a3, b3, c3 = a3 + a * load(own, at + 3), b3 + b * load(own, at + 3), c3 + c * load(own, at + 3)
        out = scores[lag + reach :]
        out[0], out[1], out[2], out[3] = total(a0), total(a1), total(a2), total(a3)
        out[4], out[5], out[6], out[7] = total(b0), total(b1), total(b2), total(b3)
        out[8], out[9], out[10], out[11] = total(c0), total(c1), total(c2), total(c3)
    for at in range(2 * reach + 1, len(scores)):
        scores[at] = scores[0]


@helper
def _best_lag(scores: Floats, frame: int, table: Floats) -> float:
    """The last row of `scores` is spare."""
    keep_small()
    smooth, least, most = scores[-1], full(scores, math.inf), full(scores, -math.inf)
    for at in range(0, len(smooth), LANES):
        score = load(scores, (frame, at))
        if 0 < frame < len(scores) - 2:
            score += (load(scores, (frame - 1, at)) + load(scores, (frame + 1, at))) * 0.5
        least, most = minimum(least, score), maximum(most, score)
        store(smooth, at, score)
    low, scale = smallest(least), 1 / (largest(most) - smallest(least) + 1e-30)
    moments = weights = full(scores, 0)
    for at in range(0, len(smooth), LANES):
        weight = share = maximum((load(smooth, at) - low) * scale * load(table, (1, at)), _LEAST_SHARE)
        for _ in range(KEENNESS - 1):
            weight *= share
        moments, weights = moments + weight * load(table, (0, at)), weights + weight
    return total(moments) / total(weights)


@helper
def _add(sums: Floats, row: Floats, sign: float) -> None:
    keep_small()
    for at in range(0, len(sums), LANES):
        store(sums, at, load(sums, at) + load(row, at) * sign)


@in_place
def _align(
    spectra: Floats, shifts: np.ndarray, reach: int, apart: int, table: Floats, padded: Floats, moved: Floats,
    scores: Floats, lags: np.ndarray,
) -> None:  # fmt: skip
    keep_small()
    (count, steps), others = spectra.shape, moved[-1]
    margin = (len(others) - steps) // 2
    for at in range(0, len(padded), LANES):
        store(padded, at, full(moved, 0))
    for at in range(0, len(others), LANES):
        store(others, at, full(moved, 0))
    for frame in range(count):
        for at in range(0, steps, LANES):
            store(padded, 2 * margin + at, load(spectra, (frame, at)))
        shift = math.floor(shifts[frame])
        for at in range(0, len(others), LANES):
            left, right = load(padded, margin + at + shift), load(padded, margin + at + shift + 1)
            store(moved, (frame, at), left + (right - left) * (shifts[frame] - shift))
        if not apart and frame >= APART - 1:
            _add(others, moved[frame], 1.0)
    for frame in range(apart, count):
        # From one frame to the next, one more of the others is too near and one no longer is.
        if not apart and frame + APART - 1 < count:
            _add(others, moved[frame + APART - 1], -1.0)
        if not apart and frame >= APART:
            _add(others, moved[frame - APART], 1.0)
        first = margin - math.floor(shifts[frame])
        other = moved[frame - apart] if apart else others
        _correlate(
            moved[frame], other, (first - 4) // LANES * LANES, first + steps, reach, scores[frame - apart]
        )
    for frame in range(len(lags)):
        lags[frame] = _best_lag(scores, frame, table)
