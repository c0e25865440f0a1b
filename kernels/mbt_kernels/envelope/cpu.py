"""The envelope spectra on a CPU.

A band holds few of the spectrum's bins, so it is shifted to zero frequency and inverted at its own width,
which leaves its magnitude as it was. Two real envelopes then share one complex transform.

All three transforms are inverse ones. The first gives the spectrum's conjugate, so the envelopes run
backwards in time, and the inverse transform of those is the forward transform of the true ones.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from mbt_kernels._cpu import fft, jobs, workspace
from mbt_kernels._cpu.fft import POINT
from mbt_kernels._cpu.jit import helper
from mbt_kernels._cpu.simd import (
    LANES,
    absolute,
    full,
    keep_small,
    largest,
    load,
    maximum,
    minimum,
    mirrored,
    sqrt,
    store,
    total,
)
from mbt_kernels._cpu.workspace import in_place
from mbt_kernels.arrays import read_only
from mbt_kernels.envelope import bank, by_angle
from mbt_kernels.envelope.bank import BANDS, CLIP, CLIPPED_MEAN, ENVELOPES, FOURTH_ROOT_MEAN, ROWS, SIGNAL

Floats = np.ndarray
_SAMPLES_PER_THREAD = 16_000  # With fewer, one more thread costs more than it saves.
_RAMP = np.arange(LANES, dtype=np.float32) + np.float32(0.5)
_CEILINGS = np.array([view.ceiling for view in bank.VIEWS.values()], np.float32)
_SQUARED = np.array([view.squared for view in bank.VIEWS.values()])
_PAIRS = ENVELOPES // 2


class _Plan(NamedTuple):
    transforms: fft.LongPlans  # one for each pair of rows, and last the signal's
    # (pairs, 2, 4): each member's row, first bin, and where its filter starts and ends in `gains`
    pairs: np.ndarray
    gains: Floats
    widest: int  # of the pairs' transforms


@functools.lru_cache(maxsize=16)
def _plan(size: int, fs: float, bins: int) -> _Plan:
    filters = bank.filters(size, fs)
    gains = [np.pad(gain, (0, -len(gain) % LANES)) for _, gain in filters]
    ends = np.cumsum([len(gain) for gain in gains])
    table = np.c_[np.arange(ENVELOPES), [first for first, _ in filters], np.r_[0, ends[:-1]], ends]
    widths = np.array([len(gain) for _, gain in filters])
    # Rows of like width make a pair. Threads take the widest first, so that they finish together.
    pairs = np.argsort(widths, kind="stable").reshape(-1, 2)[::-1]
    # A squared envelope is no wider than its band, so at this size none of it folds onto the bins kept.
    sizes = [
        fft.long_size(width + min(width, bins) + 2 * LANES) for width in widths[pairs].max(axis=1).tolist()
    ]
    return _Plan(fft.long_plans([*sizes, size]), table[pairs], np.concatenate(gains), max(sizes))


def spectra(samples: np.ndarray, grid: bank.Grid, angle: np.ndarray | None = None) -> bank.Spectra:
    """As the reference, for finite rows. The result lies in this thread's workspace until its next call."""
    count, (fs, size, block, bins) = len(samples), grid
    plan, limits, half = _plan(size, fs, bins), bank.limits(size, fs), size // 2
    padded = half + -half % block
    samples = read_only(samples, np.float32 if samples.dtype == np.float32 else np.float64)
    lines, snr = workspace.floats("lines", count, ROWS, 2, bins), workspace.floats("snr", count, ROWS, bins)
    power, carriers = (
        workspace.floats("power", count, padded),
        workspace.floats("carriers", 5, padded + LANES),
    )
    floors = np.empty((count, ROWS, bins // block + 1), np.float32)
    power_floors = np.empty((count, padded // block + 1), np.float32)
    means, scales = np.empty((count, ENVELOPES), np.float32), np.empty((count, 3))

    work = workspace.floats("signal work", 2, 2 * size + LANES)
    team = jobs.team_size(min(_PAIRS // 3, 1 + size // _SAMPLES_PER_THREAD))
    band_work = workspace.floats("band work", team, 3, 2 * plan.widest + LANES)
    for item in range(count):
        _centre(samples[item], work[1], scales[item])
        _carriers(samples.shape[1], plan.transforms, block, work, carriers, power[item], power_floors[item],
                  lines[item, SIGNAL], scales[item])  # fmt: skip
        operands = carriers, plan, limits.empty, band_work, lines[item].reshape(ROWS, -1), means[item]
        jobs.together(_envelopes, operands, jobs.counters(0), range(team))
    if angle is not None:
        by_angle.resample(lines, grid, samples.shape[1], angle)
    _over_floors(lines, limits.least, block, snr, floors)
    return bank.Spectra(lines, snr, floors, means, power[:, :half], power_floors, scales)


@in_place
def _centre(x: np.ndarray, out: Floats, scales: np.ndarray) -> None:
    """Offset and gain go before float32 comes, which could hold neither every gain nor a large offset."""
    mean, size = 0.0, 0.0
    for i in range(len(x)):
        mean += x[i]
    mean /= len(x)
    for i in range(len(x)):
        size += abs(x[i] - mean)
    scales[2] = size = size / len(x) if size > 0 else 1.0
    for i in range(len(x)):
        out[i] = (x[i] - mean) * (1 / size)


@helper
def _floors(power: Floats, block: int, least: float, edges: Floats, reciprocals: Floats) -> None:
    """The noise at the edges of each block of `power`, and one over the noise under each of its bins."""
    keep_small()
    blocks, share = len(edges) - 1, np.float32(1 / block)
    # Each sweep waits on no other block's sum, so the processor overlaps them.
    for index in range(blocks):
        sums = full(power, 0)
        for k in range(index * block, (index + 1) * block, LANES):
            sums += sqrt(sqrt(load(power, k)))
        root = total(sums) * share * np.float32(CLIPPED_MEAN**0.25 / FOURTH_ROOT_MEAN)
        edges[index] = root * root * root * root
    for _ in range(2):
        for index in range(blocks):
            sums, limit = full(power, 0), np.float32(CLIP) * edges[index]
            for k in range(index * block, (index + 1) * block, LANES):
                sums += minimum(load(power, k), limit)
            edges[index] = total(sums) * share
    edges[blocks], before = edges[blocks - 1], np.float32(0)
    for index in range(blocks + 1):
        floor = edges[index] * np.float32(1 / CLIPPED_MEAN)
        root = math.sqrt(floor if floor > least else least)
        edges[index], before = root * (before if index else root), np.float32(root)
    for index in range(blocks):
        low = np.float32(1) / edges[index]
        slope = (np.float32(1) / edges[index + 1] - low) * share
        for k in range(0, block, LANES):
            store(reciprocals, index * block + k, (load(_RAMP, 0) + k) * slope + low)


@in_place
def _carriers(
    length: int, plans: fft.LongPlans, block: int, work: Floats, carriers: Floats, power: Floats,
    edges: Floats, low_end: Floats, scales: np.ndarray,
) -> None:  # fmt: skip
    """From the centred samples in `work[1]`. `carriers` gets the spectrum's parts and each view's gain."""
    keep_small()
    source, x, first = work[0], work[1], plans.starts[_PAIRS, 1]
    size = (len(x) - LANES) // 2
    for i in range(length, size):
        x[i] = 0
    squares = energy = peak = full(x, 0)
    for i in range(0, size, LANES):
        value, u = load(x, i), (load(_RAMP, 0) + (i - length / 2)) * (math.pi / length)
        u = minimum(u * u, 2.5)  # The taper is the cosine of u, by its series to 5e-7.
        tapered = value * (
            1 + u * (-1 / 2 + u * (1 / 24 + u * (-1 / 720 + u * (1 / 40320 - u * (1 / 3628800)))))
        )
        squares, energy, peak = (
            squares + value * value,
            energy + tapered * tapered,
            maximum(peak, absolute(value)),
        )
        store(source, plans.places[first + i // LANES], tapered)
        store(source, plans.places[first + i // LANES] + LANES, full(x, 0))
    gain = math.sqrt(total(energy) + 1e-30)
    scales[0], scales[1] = scales[2] * math.sqrt(total(squares) / length), scales[2] * largest(peak)
    scales[2] *= gain

    fft.inverse_long(plans, np.intp(_PAIRS), source, x)
    for k in range(0, carriers.shape[1], LANES):
        scale = 1 / gain if 2 * k < size else 0.0
        re, im = load(x, 2 * min(k, size - LANES)) * scale, load(x, 2 * min(k, size - LANES) + LANES) * scale
        store(carriers, (0, k), re)
        store(carriers, (1, k), im)
        if k < len(power):
            store(power, k, re * re + im * im)
        if k < low_end.shape[1]:
            store(low_end, (0, k), re)
            store(low_end, (1, k), 0 - im)
    for k in range(size // 2, len(power)):
        power[k] = power[size - 1 - k]
    _floors(power, block, np.float32(bank.DYNAMIC_RANGE), edges, source)
    for view in range(len(_CEILINGS)):
        for k in range(0, len(power), LANES):
            gains = full(x, 1)
            if _CEILINGS[view]:
                gains = sqrt(minimum(load(source, k), _CEILINGS[view] / (load(power, k) + 1e-30)))
            store(carriers, (2 + view, k), gains)
        store(carriers, (2 + view, len(power)), full(x, 0))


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
def _envelopes(
    carriers: Floats, plan: _Plan, empty: Floats, works: Floats, rows: Floats, means: Floats,
    counters: np.ndarray, _bell: np.ndarray, seat: int,
) -> None:  # fmt: skip
    keep_small()
    plans, band, analytic, both = plan.transforms, works[seat, 0], works[seat, 1], works[seat, 2]
    for _ in range(_PAIRS):
        pair = jobs.count(counters, 0)
        if pair >= _PAIRS:
            break
        places = plans.places[plans.starts[pair, 1] : plans.starts[pair + 1, 1]]
        size = len(places) * LANES
        for member in range(2):
            row, first = plan.pairs[pair, member, 0], plan.pairs[pair, member, 1]
            gains = plan.gains[plan.pairs[pair, member, 2] : plan.pairs[pair, member, 3]]
            view, sums = row // BANDS, full(band, 0)
            for k in range(0, size, LANES):
                re = im = full(band, 0)
                if k < len(gains):
                    gain = load(gains, k) * load(carriers, (2 + view, first + k))
                    re, im = load(carriers, (0, first + k)) * gain, load(carriers, (1, first + k)) * gain
                    sums += re * re + im * im
                store(band, places[k // LANES], re)
                store(band, places[k // LANES] + LANES, im)
            fft.inverse_long(plans, pair, band, analytic)
            # Both members come to about 1, so that the rounding of one cannot drown the other.
            mean_square = total(sums) + np.float32(1e-20)
            means[row] = mean_square if _SQUARED[view] else math.sqrt(mean_square)
            for point in range(len(places)):
                re, im = load(analytic, point * POINT), load(analytic, point * POINT + LANES)
                squared = (re * re + im * im) * (np.float32(1) / mean_square)
                store(both, places[point] + member * LANES, squared if _SQUARED[view] else sqrt(squared))
        fft.inverse_long(plans, pair, both, analytic)
        one, other = plan.pairs[pair, 0, 0], plan.pairs[pair, 1, 0]
        one_unit, other_unit = means[one] / size, means[other] / size
        means[one], means[other] = (
            analytic[0] * one_unit + empty[one],
            analytic[LANES] * other_unit + empty[other],
        )
        _split(analytic, size, rows[one], one_unit / means[one], rows[other], other_unit / means[other])
        jobs.count(counters, jobs.DONE)
    if seat == 0:
        jobs.wait_for(counters, _PAIRS)


@in_place
def _over_floors(lines: Floats, least: Floats, block: int, snr: Floats, floors: Floats) -> None:
    keep_small()
    for item in range(len(lines)):
        for row in range(ROWS):
            parts, out = lines[item, row], snr[item, row]
            for k in range(0, len(out), LANES):
                re, im = load(parts, (0, k)), load(parts, (1, k))
                store(out, k, re * re + im * im)
            _floors(out, block, least[row], floors[item, row], out)
            for k in range(0, len(out), LANES):
                re, im = load(parts, (0, k)), load(parts, (1, k))
                store(out, k, (re * re + im * im) * load(out, k))
