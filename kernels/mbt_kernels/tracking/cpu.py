"""The tracker's steps on a CPU. A lane transforms two frames, as its real and its imaginary part."""

import functools
import math

import numpy as np

from mbt_kernels._cpu import fft, workspace
from mbt_kernels._cpu.fft import POINT
from mbt_kernels._cpu.jit import helper
from mbt_kernels._cpu.simd import LANES, full, keep_small, load, log, sqrt, store, total, transpose_tile
from mbt_kernels._cpu.workspace import in_place
from mbt_kernels.tracking.axis import APART, FARTHEST_COST, HOPS, KEENNESS, PADDING, STRIDE, Axis, frame_count

Floats = np.ndarray


@functools.lru_cache(maxsize=16)
def _plan(width: int) -> tuple[fft.Plan, np.ndarray, Floats]:
    """A frame's transform, where in its input each point belongs, and the window as its factors."""
    plan = fft.plan(PADDING * width)
    window = np.pad(np.hanning(width), (0, len(plan.order) - width))[plan.order]
    return plan, POINT * np.argsort(plan.order), window.astype(np.complex64).view(np.float32)


def log_spectra(series: Floats, times: np.ndarray, axis: Axis) -> Floats:
    """As the reference. The result lies in this thread's workspace until its next call."""
    count, hop = frame_count(len(times), axis.width), axis.width // HOPS
    padded = count + -count % POINT
    warped = workspace.floats("warped", len(series), (padded + HOPS) * hop)
    spectra = workspace.floats("log spectra", padded, len(axis.places))
    work = workspace.floats("frames", 3, PADDING * axis.width * POINT)
    _log_spectra(series, times, axis, *_plan(axis.width), warped, work, spectra)
    return spectra[:count]


@helper
def _read(series: Floats, times: np.ndarray, warped: Floats) -> None:
    keep_small()
    for row in range(len(series)):
        source, out = series[row], warped[row]
        for knot in range(len(times) - 1):
            time, step = times[knot], (times[knot + 1] - times[knot]) / STRIDE
            for i in range(knot * STRIDE, (knot + 1) * STRIDE):
                point = np.uint32(np.int32(time))
                left = source[point]
                out[np.uint32(i)] = left + np.float32(time - point) * (source[point + np.uint32(1)] - left)
                time += step
        for i in range((len(times) - 1) * STRIDE, len(out)):
            out[i] = 0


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
    warped: Floats, work: Floats, spectra: Floats,
) -> None:  # fmt: skip
    keep_small()
    frames, spare, heights, hop = work[0], work[1], work[2], axis.width // HOPS
    _read(series, times, warped)
    for first in range(0, len(spectra), POINT):
        for at in range(0, axis.top * POINT, LANES):
            store(heights, at, full(work, 1))
        for row in range(len(series)):
            for at in range(0, len(frames), LANES):
                store(frames, at, full(work, 0))
            for part in range(0, POINT, LANES):
                for i in range(0, axis.width, LANES):
                    transpose_tile(warped[row], (first + part) * hop + i, hop, frames, part, places[i:])
            fft.inverse(frames, window, plan, frames, np.bool_(False))
            _raise_by_lines(frames, axis.top, spare, heights)
        _onto_axis(heights, axis, spare, frames, spectra[first:])


def neighbour_lags(spectra: Floats, reach: int) -> np.ndarray:
    """As the reference."""
    return _lags(spectra, np.zeros(len(spectra)), reach, APART)


def common_lags(spectra: Floats, shifts: np.ndarray, reach: int) -> np.ndarray:
    """As the reference."""
    return _lags(spectra, shifts, reach, 0)


def _lags(spectra: Floats, shifts: np.ndarray, reach: int, apart: int) -> np.ndarray:
    """apart: frames from each to the one that it is held against; 0 for all the others."""
    count, steps = spectra.shape
    # A row has two margins of zeros on either side: one that shifts move heights into, and one to read past.
    margin = 16 * ((int(np.abs(shifts).max()) + reach) // 16 + 2)
    moved = workspace.floats("moved", count + 3, steps + 4 * margin)
    scores, lags = workspace.floats("scores", count - apart + 1, 2 * reach + 4), np.empty(count - apart)
    _align(spectra, shifts, margin, apart, moved, scores, lags)
    return lags


@helper
def _correlate(own: Floats, other: Floats, start: int, stop: int, scores: Floats) -> None:
    """Four lags at a time, which share the loads of `other`. The last three `scores` are spare."""
    keep_small()
    reach = len(scores) // 2 - 2
    for lag in range(-reach, reach + 1, 4):
        a = b = c = d = full(own, 0)
        for at in range(start, stop, LANES):
            height = load(other, at)
            a += height * load(own, at + lag)
            b += height * load(own, at + lag + 1)
            c += height * load(own, at + lag + 2)
            d += height * load(own, at + lag + 3)
        at = lag + reach
        scores[at], scores[at + 1], scores[at + 2], scores[at + 3] = total(a), total(b), total(c), total(d)


@helper
def _best_lag(scores: Floats, frame: int) -> float:
    """The last row of `scores` is spare."""
    keep_small()
    smooth, reach, least, most = scores[-1], scores.shape[1] // 2 - 2, math.inf, -math.inf
    for at in range(2 * reach + 1):
        smooth[at] = scores[frame, at]
        if 0 < frame < len(scores) - 2:
            smooth[at] += (scores[frame - 1, at] + scores[frame + 1, at]) / 2
        least, most = min(least, smooth[at]), max(most, smooth[at])
    moment, weights = 0.0, 1e-30
    for lag in range(-reach, reach + 1):
        weight = (smooth[lag + reach] - least) / (most - least + 1e-30)
        weight = (weight * (1 - FARTHEST_COST * lag * lag / (reach * reach))) ** KEENNESS
        moment, weights = moment + weight * lag, weights + weight
    return moment / weights


@in_place
def _align(
    spectra: Floats, shifts: np.ndarray, margin: int, apart: int, moved: Floats, scores: Floats,
    lags: np.ndarray,
) -> None:  # fmt: skip
    keep_small()
    count, steps = spectra.shape
    length, padded, whole, others = moved.shape[1], moved[count], moved[count + 1], moved[count + 2]
    for at in range(0, moved.size, LANES):
        store(moved, at, full(moved, 0))
    for frame in range(count):
        for at in range(0, steps, LANES):
            store(padded, 2 * margin + at, load(spectra, frame * steps + at))
        shift = math.floor(shifts[frame])
        for at in range(margin, length - margin, LANES):
            left = load(padded, at + shift)
            height = left + (load(padded, at + shift + 1) - left) * (shifts[frame] - shift)
            store(moved, frame * length + at, height)
            store(whole, at, load(whole, at) + height)
    for frame in range(apart, count):
        if not apart:
            for at in range(margin, length - margin, LANES):
                rest = load(whole, at)
                for near in range(max(frame + 1 - APART, 0), min(frame + APART, count)):
                    rest -= load(moved, near * length + at)
                store(others, at, rest)
        other = moved[frame - apart] if apart else others
        _correlate(moved[frame], other, margin, length - margin, scores[frame - apart])
    for frame in range(len(lags)):
        lags[frame] = _best_lag(scores, frame)
