"""The envelope spectra on a CPU.

A band holds few of the spectrum's bins, so it is shifted to zero frequency and inverted at its own width,
which leaves its magnitude as it was. Two real envelopes then share one complex transform.

All three transforms are inverse ones. The first gives the spectrum's conjugate, so the envelopes run
backwards in time, and the inverse transform of those is the forward transform of the true ones.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from mbt_kernels._cpu import jobs, workspace
from mbt_kernels._cpu.fft import POINT
from mbt_kernels._cpu.jit import helper, spliced
from mbt_kernels._cpu.linking import linked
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
from mbt_kernels.arrays import read_only, read_only_floats
from mbt_kernels.envelope import bank, by_angle, long_fft
from mbt_kernels.envelope.bands import filtered_first_pass, join_ends, join_envelope
from mbt_kernels.envelope.bank import BANDS, CLIP, CLIPPED_MEAN, ENVELOPES, FOURTH_ROOT_MEAN, ROWS, SIGNAL
from mbt_kernels.envelope.long_fft import BLOCK, FACTORS, PLACES, RADICES, first_pass, middle_passes

Floats = np.ndarray
_SAMPLES_PER_THREAD = 16_000  # With fewer, one more thread costs more than it saves.
_POINTS_PER_THREAD = 4000  # The same, of a series that is resampled
_RAMP = np.arange(LANES, dtype=np.float32) + np.float32(0.5)
_CEILINGS = np.array([view.ceiling for view in bank.VIEWS.values()], np.float32)
_SQUARED = np.array([view.squared for view in bank.VIEWS.values()])
_PAIRS = ENVELOPES // 2
_JOBS = 1 + _PAIRS  # for each stretch: its carriers, and then the pairs
_COUNTERS = jobs.DONE + 1  # for each stretch
_MARGIN = 16  # bins, which a last vector may reach past those that are kept


class _Plan(NamedTuple):
    # The pairs, (pairs, 2, 4): each member's row, first bin, and where its gains start and end. Then the
    # `long_fft.Plans` of each pair and last of the signal, the filters' gains, and two of `bank.Limits`.
    tables: tuple[np.ndarray, ...]
    widest: int  # of the pairs' transforms


@functools.lru_cache(maxsize=256)
def _pairs(size: int, fs: float) -> tuple[np.ndarray, list[int]]:
    """Rows of like width make a pair. Threads take the widest first, so that they finish together."""
    _, edges, firsts, widths = bank.filters(size, fs)
    pairs = np.argsort(widths, kind="stable").reshape(-1, 2)[::-1]
    table = np.stack([np.arange(ENVELOPES), firsts, edges[:-1], edges[1:]], axis=1)
    return table[pairs], widths[pairs].max(axis=1).tolist()


@bank.cached_by_size
def _plan(size: int, fs: float, bins: int) -> _Plan:
    pairs, widths = _pairs(size, fs)
    # A squared envelope is no wider than its band, so at this size none of it folds onto the bins kept.
    sizes = [long_fft.quickest_size(width + min(width, bins) + _MARGIN) for width in widths]
    limits, gains = bank.limits(size, fs), bank.filters(size, fs).gains
    return _Plan((pairs, *long_fft.plans([*sizes, size]), gains, limits.empty, limits.least), max(sizes))


@workspace.several
def _work(count: int, size: int, bins: int, team: int, widest: int) -> tuple[Floats, ...]:
    return (
        workspace.floats("centred", size),
        workspace.floats("carriers", len(_CEILINGS), size),
        workspace.floats("envelopes", team, 2 * BLOCK + max(4 * widest, 2 * size)),
        workspace.floats("lines", count, ROWS, 2, bins),
        workspace.floats("snr", count, ROWS, bins),
        workspace.floats("power", count, size // 2),
    )


class Call(NamedTuple):
    """Of `of_stretch`, for each stretch in turn."""

    operands: tuple[Any, ...]
    counters: np.ndarray
    seats: range
    spectra: bank.Spectra  # that it fills


def prepared(samples: np.ndarray, grid: bank.Grid, is_steady: bool) -> Call:
    """is_steady: if not, the envelopes' floors and SNRs are left for later."""
    count, (fs, size, block, bins) = len(samples), grid
    tables, widest = _plan(size, fs, bins)
    team = jobs.team_size(min(_PAIRS // 3, 1 + size // _SAMPLES_PER_THREAD))
    centred, carriers, works, lines, snr, power = _work(count, size, bins, team, widest)
    out = bank.Spectra(
        lines,
        snr,
        np.empty((count, ROWS, bins // block + 1), np.float32),
        np.empty((count, ENVELOPES), np.float32),
        power,
        np.empty((count, math.ceil(size // 2 / block) + 1), np.float32),
        np.empty((count, 3)),
    )
    operands = (read_only_floats(samples), centred, block, is_steady, *tables, carriers, works, *out)
    return Call(operands, jobs.counters(0, _COUNTERS * count), range(team), out)


def spectra(samples: np.ndarray, grid: bank.Grid, angle: np.ndarray | None = None) -> bank.Spectra:
    """As the reference, for finite rows. The result lies in this thread's workspace until its next call."""
    operands, counters, seats, out = prepared(samples, grid, angle is None)
    jobs.together(_of_all, (len(samples), operands), counters, seats)
    if angle is not None:
        _resample(out.lines, grid, samples.shape[1], angle, out)
    return out


def resampled(steady: bank.Spectra, grid: bank.Grid, length: int, angle: np.ndarray) -> bank.Spectra:
    """What `spectra` gives with an `angle`, from what it gave without. `steady` stays as it is."""
    lines = workspace.floats("resampled lines", *steady.lines.shape)
    snr, floors = workspace.floats("resampled snr", *steady.snr.shape), np.empty_like(steady.floors)
    out = steady._replace(lines=lines, snr=snr, floors=floors)
    _resample(np.ascontiguousarray(steady.lines), grid, length, angle, out)
    return out


def _resample(lines: Floats, grid: bank.Grid, length: int, angle: np.ndarray, out: bank.Spectra) -> None:
    """Fill the lines, SNRs and floors of `out`, from `lines` that were taken by time."""
    plan = by_angle.plan(grid.bins)
    points = len(plan.gains)
    team = jobs.team_size(min(_PAIRS // 3, 1 + points // _POINTS_PER_THREAD))
    operands = (
        lines, read_only(angle, np.float64), (length - 1) * points / grid.size, plan,
        np.empty(points // LANES, np.intp), workspace.floats("offsets", points),
        *by_angle.work_arrays(points, team), bank.limits(grid.size, grid.fs).least, grid.block,
        out.lines, out.snr, out.floors,
    )  # fmt: skip
    jobs.together(_all_by_angle, operands, jobs.counters(0), range(team))


@in_place
def _centre(x: np.ndarray, out: Floats, scales: np.ndarray) -> None:
    """Offset and gain go before float32 comes, which could hold neither every gain nor a large offset."""
    start = np.float64(x[0])
    mean = size = 0.0
    for i in range(len(x)):
        mean, size = mean + (x[i] - start), size + abs(x[i] - start)
    mean = start + mean / len(x)
    scales[2] = size = size / len(x) if size > 0 else 1.0
    for i in range(len(x)):
        out[i] = (x[i] - mean) * (1 / size)
    for i in range(len(x), len(out)):
        out[i] = 0


@in_place
def _job(
    pair: int, centred: Floats, length: int, block: int, is_steady: bool, pairs: np.ndarray,
    starts: np.ndarray, radices: np.ndarray, all_places: np.ndarray, factors: Floats, gains: Floats,
    empty: Floats, least: Floats, carriers: Floats, work: Floats, lines: Floats, snr: Floats, floors: Floats,
    means: Floats, power: Floats, power_floors: Floats, scales: np.ndarray,
) -> None:  # fmt: skip
    """One pair of a stretch's envelopes, or with -1 the carriers that all of them need."""
    keep_small()
    plan = pair if pair >= 0 else _PAIRS
    own_radices = radices[starts[plan, RADICES] : starts[plan + 1, RADICES]]
    places = all_places[starts[plan, PLACES] : starts[plan + 1, PLACES]]
    own_factors = factors[starts[plan, FACTORS] :]
    if pair < 0:
        _signal(centred, length, own_radices, places, own_factors, work, carriers, scales)
        _carriers(carriers, block, work, lines[SIGNAL], power, power_floors)
    else:
        _envelopes(
            pairs[pair], own_radices, places, own_factors, gains, carriers, lines.shape[2], work, means
        )
        _split(work, len(places), pairs[pair, 0, 0], pairs[pair, 1, 0], empty, lines, means)
    for member in range(2 if is_steady and pair >= 0 else 1 if is_steady else 0):
        row = pairs[pair, member, 0] if pair >= 0 else SIGNAL
        _over_floors(lines[row], least[row], block, snr[row], floors[row])


_centred, _do_job = linked(_centre), linked(_job)  # Only the first is compiled for each type of sample.


@in_place
def of_stretch(
    item: int, all_counters: np.ndarray, seat: int, samples: np.ndarray, centred: Floats, block: int,
    is_steady: bool, pairs: np.ndarray, starts: np.ndarray, radices: np.ndarray, places: np.ndarray,
    factors: Floats, gains: Floats, empty: Floats, least: Floats, carriers: Floats, works: Floats,
    lines: Floats, snr: Floats, floors: Floats, means: Floats, power: Floats, power_floors: Floats,
    scales: np.ndarray,
) -> None:  # fmt: skip
    """Every seat returns only once the stretch is done, since the next one takes the same work arrays."""
    keep_small()
    counters = all_counters[len(all_counters) - _COUNTERS * (item + 1) :]
    job = jobs.count(counters, 0)
    while job < _JOBS:
        if job == 0:
            _centred(samples[item], centred, scales[item])
        jobs.wait_for(counters, min(job, 1))
        _do_job(
            job - 1, centred, samples.shape[1], block, is_steady, pairs, starts, radices, places, factors,
            gains, empty, least, carriers, works[seat], lines[item], snr[item], floors[item], means[item],
            power[item], power_floors[item], scales[item],
        )  # fmt: skip
        jobs.count(counters, jobs.DONE)
        job = jobs.count(counters, 0)
    jobs.wait_for(counters, np.intp(_JOBS))


_of_stretch = linked(of_stretch)


@in_place
def _of_all(count: int, operands: Any, counters: np.ndarray, _bell: np.ndarray, seat: int) -> None:
    keep_small()
    for item in range(count):
        _of_stretch(item, counters, seat, *operands)


@spliced
def _signal(
    x: Floats, length: int, radices: np.ndarray, places: np.ndarray, factors: Floats, work: Floats,
    carriers: Floats, scales: np.ndarray,
) -> None:  # fmt: skip
    """The spectrum of the centred samples under the taper, with a mean power of 1, as the last carrier."""
    keep_small()
    blocks, spare = len(places), work[len(places) * BLOCK :]
    squares = energy = peak = full(x, 0)
    for index in range(blocks):
        for point in range(LANES):
            i, at = (index + blocks * point) * LANES, places[index] * BLOCK + point * POINT
            value, u = load(x, i), (load(_RAMP, 0) + (i - length / 2)) * (math.pi / length)
            u = minimum(u * u, 2.5)  # The taper is the cosine of u, by its series to 5e-7.
            series = 1 / 24 + u * (-1 / 720 + u * (1 / 40320 - u * (1 / 3628800)))
            tapered = value * (1 + u * (-1 / 2 + u * series))
            squares, energy = squares + value * value, energy + tapered * tapered
            peak = maximum(peak, absolute(value))
            store(work, at, tapered)
            store(work, at + LANES, full(x, 0))
        first_pass(work, places[index] * BLOCK)
    middle_passes(work, blocks, radices, factors)
    gain = math.sqrt(total(energy) + 1e-30)
    scales[0], scales[1] = scales[2] * math.sqrt(total(squares) / length), scales[2] * largest(peak)
    scales[2] *= gain
    spectrum, scale = carriers[-1], np.float32(1 / gain)
    for index in range(blocks):
        join_ends(work, index, factors, spare, 0, POINT, LANES // 2, 0)
        for point in range(LANES // 2):
            at = (index + blocks * point) * POINT
            store(spectrum, at, load(spare, point * POINT) * scale)
            store(spectrum, at + LANES, load(spare, point * POINT + LANES) * scale)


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


@helper
def _carriers(
    carriers: Floats, block: int, work: Floats, low_end: Floats, power: Floats, edges: Floats
) -> None:
    """From the spectrum, which is the last carrier, its power and the whitened carriers."""
    keep_small()
    spectrum, half = carriers[-1], len(power)
    for k in range(0, half, LANES):
        re, im = load(spectrum, 2 * k), load(spectrum, 2 * k + LANES)
        store(power, k, re * re + im * im)
        store(work, k, re * re + im * im)
        if k < low_end.shape[1]:
            store(low_end, (0, k), re)
            store(low_end, (1, k), 0 - im)
    for k in range(half, (len(edges) - 1) * block):  # The last block is filled with a mirror image.
        work[k] = power[2 * half - 1 - k]
    _floors(work, block, np.float32(bank.DYNAMIC_RANGE), edges, work)
    for k in range(0, half, LANES):
        re, im = load(spectrum, 2 * k), load(spectrum, 2 * k + LANES)
        whitening, inverse = load(work, k), 1 / (load(power, k) + 1e-30)
        for view in range(len(_CEILINGS) - 1):
            gains = sqrt(minimum(whitening, _CEILINGS[view] * inverse))
            store(carriers, (view, 2 * k), re * gains)
            store(carriers, (view, 2 * k + LANES), im * gains)


@spliced
def _envelopes(
    members: np.ndarray, radices: np.ndarray, places: np.ndarray, factors: Floats,
    gains: Floats, carriers: Floats, bins: int, work: Floats, means: Floats,
) -> None:  # fmt: skip
    """At the start of `work`, the transform of one band's envelope plus i times another's, to +-`bins`.

    Each is divided by what `means` gets, which brings it to about 1, so neither's rounding drowns the other.
    """
    keep_small()
    blocks = len(places)
    both = work[blocks * BLOCK :]
    for member in range(2):
        row, own = members[member, 0], gains[members[member, 2] : members[member, 3]]
        carrier, is_squared = carriers[row // BANDS, 2 * members[member, 1] :], _SQUARED[row // BANDS]
        sums = full(work, 0)
        for index in range(blocks):
            gathered = index * LANES, blocks * LANES, len(own)
            sums += filtered_first_pass(carrier, own, gathered, work, places[index] * BLOCK)
        middle_passes(work, blocks, radices, factors)
        mean_square = total(sums) + np.float32(1e-20)
        means[row], scale = mean_square if is_squared else math.sqrt(mean_square), full(work, 1 / mean_square)
        for index in range(blocks):
            join_envelope(
                work, index, factors, scale, is_squared, both, places[index] * BLOCK + member * LANES
            )
            if member:
                first_pass(both, places[index] * BLOCK)
    middle_passes(both, blocks, radices, factors)
    kept = bins // (blocks * LANES) + 1
    for index in range(blocks):
        join_ends(both, index, factors, work, index * POINT, blocks * POINT, kept, kept)


@helper
def _split(
    both: Floats, blocks: int, one: int, other: int, empty: Floats, lines: Floats, means: Floats
) -> None:
    """Two rows of `lines` and their `means`, from what `_envelopes` has left."""
    keep_small()
    size = blocks * LANES * LANES
    one_unit, other_unit = means[one] / np.float32(size), means[other] / np.float32(size)
    means[one], means[other] = both[0] * one_unit + empty[one], both[LANES] * other_unit + empty[other]
    one_scale, other_scale = one_unit / (means[one] + means[one]), other_unit / (means[other] + means[other])
    for k in range(0, lines.shape[2], LANES):
        re = im = mirror_re = mirror_im = full(both, 0)
        if 2 * k < size:
            at, before = 2 * (size - k) if k else 0, 2 * (size - k - LANES)
            re, im = load(both, 2 * k), load(both, 2 * k + LANES)
            mirror_re = mirrored(load(both, at), load(both, before))
            mirror_im = mirrored(load(both, at + LANES), load(both, before + LANES))
        store(lines, (other, 0, k), (im + mirror_im) * other_scale)
        store(lines, (other, 1, k), (mirror_re - re) * other_scale)
        store(lines, (one, 0, k), (re + mirror_re) * one_scale)
        store(lines, (one, 1, k), (im - mirror_im) * one_scale)


@helper
def _over_floors(parts: Floats, least: float, block: int, snr: Floats, edges: Floats) -> None:
    """Of one row."""
    keep_small()
    for k in range(0, len(snr), LANES):
        re, im = load(parts, (0, k)), load(parts, (1, k))
        store(snr, k, re * re + im * im)
    _floors(snr, block, least, edges, snr)
    for k in range(0, len(snr), LANES):
        re, im = load(parts, (0, k)), load(parts, (1, k))
        store(snr, k, (re * re + im * im) * load(snr, k))


_warp, _resample_pair = linked(by_angle.warp), linked(by_angle.resample)


@in_place
def _all_by_angle(
    by_time: Floats, angle: np.ndarray, last: float, plan: by_angle.Plan, bases: np.ndarray, offsets: Floats,
    works: Floats, series: Floats, least: Floats, block: int, lines: Floats, snr: Floats, floors: Floats,
    counters: np.ndarray, bell: np.ndarray, seat: int,
) -> None:  # fmt: skip
    """The first job finds the times. The signal's row goes alone, since its rounding would drown another."""
    keep_small()
    jobs.enter(counters, bell, seat)
    job, total_jobs = jobs.count(counters, 0), 1 + len(lines) * _JOBS
    while job < total_jobs:
        if job == 0:
            _warp(angle, last, bases, offsets)
        else:
            jobs.wait_for(counters, np.intp(1))
            item, one = (job - 1) // _JOBS, (job - 1) % _JOBS * 2
            other = min(one + 1, SIGNAL)
            _resample_pair(
                by_time[item], one, other, plan, bases, offsets, works[seat], series[seat], lines[item]
            )
            for row in range(one, other + 1):
                _over_floors(lines[item, row], least[row], block, snr[item, row], floors[item, row])
        jobs.count(counters, jobs.DONE)
        job = jobs.count(counters, 0)
    if seat == 0:
        jobs.wait_for(counters, total_jobs)
