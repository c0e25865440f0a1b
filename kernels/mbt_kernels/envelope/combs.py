"""The best comb of lines in each range of orders, once the lines of the shaft and the mains are erased.

Places are fractional bins. A spectrum here is (bins, ROWS), so that a vector holds one bin of many rows.
`combs_reference` says the same in plain array code.
"""

import math
from typing import NamedTuple

import numpy as np

from mbt_kernels._cpu import workspace
from mbt_kernels._cpu.jit import helper, spliced
from mbt_kernels._cpu.simd import (
    LANES,
    full,
    keep_small,
    largest,
    load,
    log,
    maximum,
    minimum,
    sqrt,
    store,
    total,
    transpose_tile,
)
from mbt_kernels._cpu.workspace import in_place
from mbt_kernels.envelope.bank import ENVELOPES, PLAIN, ROWS, SIGNAL
from mbt_kernels.envelope.peaks import LINE, MAINS_HZ, MAINS_TOLERANCE, PLAIN_SHARE, summit
from mbt_kernels.envelope.rows import full_rows, load_rows, store_rows
from mbt_kernels.envelope.speed import ERROR, SPEED, SUPPORT, Shaft

HARMONICS = 4
SLIP = 0.025  # how far a real strike rate may lie from the kinematic one

# The shaft's lines are erased within twice the speed's error, kept between these shares.
LEAST_SLACK, MOST_SLACK = 2e-4, 0.004
HUM_MULTIPLES = (1, 2, 4, 6)  # of the mains, where motors and rectifiers put it
HUM_IN_ENVELOPES = 1.5  # times LINE, since the highest of many rows has more noise
ERASED_FROM, ERASED_NOISE = 4.0, 3.0  # SNR of a line that is erased, and how much of that is noise
BETWEEN_BINS = 1.4  # covers the height that a line loses between two bins
LOBE_BINS, SKIRT_BINS = 2.0, 10.0  # to either side: always, and at most for a tall line
LOBE_SQUARE, LOBE_FOURTH, SKIRT = 0.7, 0.35, 0.3  # fit the taper's main lobe and its skirts from above

# A bin's height is the logarithm of its SNR over HEIGHTLESS, capped so that a run beats one towering line.
HEIGHTLESS, TOWERING = 4.0, 600.0
HUMP_REACH, HUMP_CAP = 0.05, 20.0  # Bursts smear a line over this share of an order. SNR that a bin may add.
HARMONIC_COST = 0.15  # Each harmonic counts this much less than the one before.
STEPS = 2 * HARMONICS  # rates that are tried in each bin
LEAST_SCORE = 0.01  # so that among empty combs the best fit wins
FIRST_LINE = 0.7  # height. With no range to go by, a comb needs its first line.
# A score is divided by 1 + cost * (misfit / SLIP - FREE_SLIP)². The cost grows with the speed's support.
FREE_SLIP, MISFIT_COST, COST_PER_SUPPORT = 0.4, 0.05, 0.1
SURE_SUPPORT = 8.0  # of a speed: several clear shaft harmonics
# Sharp impacts have harmonics of even height, so every second or third of them scores nearly as well.
MOST_DIVISOR, NEARLY_AS_WELL = 3, 0.8
# A tooth or a belt makes a dense comb, and a candidate then takes every k-th line of it. It is that, if all
# but MISSING of the other multiples of rate / k, up to twice the rate, reach DENSE of its first two lines.
DENSEST, MISSING, DENSE = 40, 0.25, 0.65
CLOSEST = 4.0  # bins between lines that can be told apart

_WHITENED = PLAIN.start
_LAST = ROWS - LANES  # The last vector of a bin overlaps the one before it.
_TOPS, _RUN = 2, 8  # A third plane holds the highest clean SNR in each run of so many bins.
# The work rows. Of the envelopes at each bin: the highest as they are, and when clean; the whitened ones'
# mean excess over the floor, capped; the height; and the excess so far, which takes three with its margins.
_RAW_TALLEST, _TALLEST, _CAPPED, _HEIGHTS, _EXCESS = range(5)

# A cell's place and reach are sums of these, each times a coefficient.
BASIS = ("rate", "shaft", "cage", "load", "masked", "trough", "bin")
RAW, CLEAN = 0, 1  # the spectra as they are, and without the lines of the shaft and the mains
# What a cell gives: its highest SNR; the excess over the floor, scaled so that noise spreads alike at any
# reach; that excess as power; or the floor's power.
HIGHEST, SPREAD, POWER, NOISE = range(4)
# The columns of a comb: its rate; how far that lies from its range, as a share, at the speed found and at the
# speed assumed; the highest line in that range that was erased, or 0; the speed for its sidebands; and how
# many times slower the densest comb is that its lines belong to.
RATE, MISFIT, ASSUMED_MISFIT, MASKED, TURN, DIVISOR = COLUMNS = range(6)


class Combs(NamedTuple):
    shafts: np.ndarray  # (n, speed.COLUMNS), as they were given
    combs: np.ndarray  # (n, candidates, COLUMNS)
    cells: np.ndarray  # (n, candidates, cells, ROWS)


def work_arrays(bins: int, edges: int) -> tuple[np.ndarray, ...]:
    """edges: of the floors."""
    return (
        workspace.floats("planes", 3, bins, ROWS),
        workspace.floats("comb rows", _EXCESS + 3, bins),
        workspace.floats("reciprocal floors", edges, ROWS),
    )


@in_place
def find_all(
    snr: np.ndarray, floors: np.ndarray, shaft: Shaft, orders: np.ndarray, sidebands: np.ndarray,
    cells: np.ndarray, planes: np.ndarray, rows: np.ndarray, reciprocals: np.ndarray, shafts: np.ndarray,
    combs: np.ndarray, pooled: np.ndarray,
) -> None:  # fmt: skip
    """Each candidate's comb, and the cells around it: `combs` and `pooled` are filled as `Combs` has them.

    snr, floors: of `Spectra`. shafts: from `speed.find`. planes, rows, reciprocals: the `work_arrays`.
    orders: (candidates, ranges, 2), low and high. The last candidate is free of any bearing.
    sidebands: (candidates, 2), the orders of the cage and of the load's changes.
    cells: (cells, 2 * len(BASIS) + 2): those of the place and the reach, RAW or CLEAN, and the kind.
    """
    keep_small()
    for item in range(len(snr)):
        _clean(snr[item], shaft, shafts[item], planes, rows)
        _heights(rows, shafts[item, SPEED])
        _search(planes, shaft, shafts[item], orders, rows, combs[item])
        for edge in range(len(reciprocals)):
            for row in range(ROWS):
                reciprocals[edge, row] = np.float32(1) / floors[item, row, edge]
        _pool(planes, reciprocals, combs[item], sidebands, cells, pooled[item])


@helper
def _erase(planes: np.ndarray, rows: np.ndarray, spacing: float, error: float) -> None:
    """Take the taper's lobe off at each multiple, at the height found there. A line nearby survives."""
    keep_small()
    raw, clean, bins = planes[RAW], planes[CLEAN], planes.shape[1]
    for harmonic in range(1, int((bins - 1) / spacing) + 1):
        centre = harmonic * spacing
        slack = centre * error
        start, stop = int(centre - slack + 0.5), min(bins, int(centre + slack + 1.5))
        tops = full_rows(raw, 0)
        for k in range(start, stop):
            tops = maximum(tops, load_rows(raw, k * ROWS))
        if largest(tops) < ERASED_FROM:
            continue
        skirt = math.sqrt(BETWEEN_BINS * math.sqrt(largest(tops) - ERASED_NOISE))
        reach = slack + LOBE_BINS + min(SKIRT_BINS, skirt)
        heights = BETWEEN_BINS * sqrt(maximum(tops - ERASED_NOISE, 0))
        for k in range(max(0, int(centre - reach)), min(bins, int(centre + reach + 1))):
            away = max(0.0, abs(k - centre) - slack)
            square = away * away
            lobe = max(1 / (1 + square * (LOBE_SQUARE + LOBE_FOURTH * square)), SKIRT / (square + 1))
            rest = maximum(sqrt(load_rows(raw, k * ROWS)) - heights * lobe, 1)
            store_rows(clean, k * ROWS, minimum(load_rows(clean, k * ROWS), rest * rest))
            tallest, capped = load(clean, k * ROWS + ENVELOPES - LANES) * PLAIN_SHARE, full(clean, 0)
            for row in range(0, _WHITENED, LANES):
                whitened = load(clean, k * ROWS + row)
                tallest, capped = maximum(tallest, whitened), capped + minimum(whitened, HUMP_CAP)
            rows[_TALLEST, k], rows[_CAPPED, k] = largest(tallest), total(capped) / _WHITENED - 1


@spliced
def _clean(snr: np.ndarray, shaft: Shaft, speeds: np.ndarray, planes: np.ndarray, rows: np.ndarray) -> None:
    """Fill `planes`, (RAW, CLEAN and _TOPS, bins, ROWS), and the first three `rows`."""
    keep_small()
    bins = snr.shape[1]
    for k in range(0, bins, LANES):
        tallest = capped = full(snr, 0)
        for row in range(_WHITENED, ENVELOPES):
            tallest = maximum(tallest, load(snr, row * bins + k) * PLAIN_SHARE)
        for row in range(_WHITENED):
            whitened = load(snr, row * bins + k)
            tallest, capped = maximum(tallest, whitened), capped + minimum(whitened, HUMP_CAP)
        store(rows, (_RAW_TALLEST, k), tallest)
        store(rows, (_TALLEST, k), tallest)
        store(rows, (_CAPPED, k), capped * (1 / _WHITENED) - 1)
        for first in range(0, ROWS, LANES):
            row = min(first, _LAST)
            transpose_tile(snr, row * bins + k, bins, planes, k * ROWS + row, ROWS)
        for at in range(k * ROWS, (k + LANES) * ROWS, LANES):
            store(planes, bins * ROWS + at, load(planes, at))
    if speeds[SUPPORT] or (shaft.certainty == 0 and shaft.low == shaft.high):
        _erase(planes, rows, speeds[SPEED], min(2 * speeds[ERROR], MOST_SLACK) + LEAST_SLACK)
    for hz in MAINS_HZ:
        hum = 0.0
        for multiple in HUM_MULTIPLES:
            k = int(multiple * hz * shaft.hertz + 0.5)
            if 0 < k < bins:
                hum = max(hum, max(snr[SIGNAL, k], rows[_RAW_TALLEST, k] / HUM_IN_ENVELOPES))
        if hum > LINE:
            _erase(planes, rows, hz * shaft.hertz, MAINS_TOLERANCE)
    for run in range(bins // _RUN):
        tops = full_rows(snr, 0)
        for k in range(run * _RUN, (run + 1) * _RUN):
            tops = maximum(tops, load_rows(planes, (CLEAN * bins + k) * ROWS))
        store_rows(planes, (_TOPS * bins + run) * ROWS, tops)


@spliced
def _heights(rows: np.ndarray, speed: float) -> None:
    bins, running, half = rows.shape[1], 0.0, int(HUMP_REACH * speed)
    per_bin, half = 1 / math.sqrt(2 * half + 1), min(half, bins - 1)
    excess = rows[_EXCESS + 1]  # The rows to either side repeat its ends.
    for k in range(bins):
        running += rows[_CAPPED, k]
        excess[k] = running
    for k in range(0, half + 1, LANES):
        store(excess, -k - LANES, full(rows, excess[0]))
        store(excess, bins + k, full(rows, running))
    for k in range(0, bins, LANES):
        hump = (load(excess, k + half) - load(excess, k - half - 1)) * per_bin
        line = minimum(load(rows, (_TALLEST, k)), TOWERING) * (1 / HEIGHTLESS)
        store(rows, (_HEIGHTS, k), log(maximum(line, 1) * maximum(hump, 1)))


@helper
def _misfit(rate: float, orders: np.ndarray, low: float, high: float) -> float:
    keep_small()
    least = math.inf
    for index in range(len(orders)):
        least = min(least, max(0.0, max(orders[index, 0] * low / rate, rate / (orders[index, 1] * high)) - 1))
    return least


@helper
def _score(heights: np.ndarray, rate: float) -> float:
    score = 0.0
    for harmonic in range(1, HARMONICS + 1):
        k = int(harmonic * rate)
        if k + 1 < len(heights):
            height = heights[k] + (harmonic * rate - k) * (heights[k + 1] - heights[k])
            score += (1 - HARMONIC_COST * (harmonic - 1)) * height
    return score


@helper
def _amplitude(plane: np.ndarray, place: float, row: int) -> float:
    k = int(place)
    return math.sqrt(max(plane[k, row], plane[k + 1, row]))


@helper
def _divisor(raw: np.ndarray, rate: float, turn: float) -> int:
    keep_small()
    if 2 * rate + 1 >= len(raw):
        return 1
    best, row = 0.0, 0
    for each in range(_WHITENED):
        mean = (_amplitude(raw, rate, each) + _amplitude(raw, 2 * rate, each)) / 2
        if mean > best:
            best, row = mean, each
    if best * best < LINE:
        return 1
    for k in range(min(DENSEST, int(rate / CLOSEST)), 1, -1):
        if abs(rate / k - turn) < SLIP * turn:  # Near a whole order, a fault's own sidebands lie there.
            continue
        spare = int(MISSING * (2 * k - 2))
        for multiple in range(1, 2 * k):
            if multiple != k and _amplitude(raw, multiple * rate / k, row) < DENSE * best:
                spare -= 1
                if spare < 0:
                    break
        if spare >= 0:
            return k
    return 1


@helper
def _best_rate(
    heights: np.ndarray, first: float, last: float, free: bool, ranges: np.ndarray, low: float, high: float,
    cost: float,
) -> tuple[float, float]:  # fmt: skip
    """With its score."""
    keep_small()
    best, rate, step = -1.0, first, 0
    while step <= (last - first) * STEPS:
        trial = first + step / STEPS
        step, k = step + 1, int(trial + 0.5)
        if free and heights[k] < FIRST_LINE:
            while k + 1 < len(heights) and heights[k + 1] < FIRST_LINE:
                k += 1
            step = max(step, int((k + 0.5 - first) * STEPS))
            continue
        score = _score(heights, trial) + LEAST_SCORE
        if score > best:
            beyond = max(0.0, _misfit(trial, ranges, low, high) / SLIP - FREE_SLIP)
            score /= 1 + beyond * beyond * cost
            if score > best:
                best, rate = score, trial
    return rate, best


@spliced
def _search(
    planes: np.ndarray,
    shaft: Shaft,
    speeds: np.ndarray,
    orders: np.ndarray,
    rows: np.ndarray,
    combs: np.ndarray,
) -> None:
    keep_small()
    bins, raw_tallest, tallest, heights = planes.shape[1], rows[_RAW_TALLEST], rows[_TALLEST], rows[_HEIGHTS]
    low, high = (speeds[SPEED], speeds[SPEED]) if speeds[SUPPORT] else (shaft.low, shaft.high)
    # In a range of speeds, what was taken for the shaft's line and erased may be a fault's.
    slowest, fastest = (shaft.low, shaft.high) if shaft.low < shaft.high else (low, high)
    cost = MISFIT_COST + COST_PER_SUPPORT * min(speeds[SUPPORT], SURE_SUPPORT)
    for candidate in range(len(orders)):
        ranges, free = orders[candidate], candidate == len(orders) - 1
        # The range round the stated speed stays open, because a neighbour's 1x can pass for this shaft's.
        first = ranges[0, 0] * min(shaft.slowest, low * (1 - SLIP))
        last = min(bins - 1.0, ranges[-1, 1] * max(shaft.fastest, high * (1 + SLIP)))
        rate, best = _best_rate(heights, first, last, free, ranges, low, high, cost)
        for divisor in range(MOST_DIVISOR if free else 1, 1, -1):
            if rate / divisor >= first and _score(heights, rate / divisor) > NEARLY_AS_WELL * best:
                rate /= divisor
                break
        moment, inertia = rate, 1.0
        for harmonic in range(1, HARMONICS + 1):
            for k in range(int(harmonic * rate), min(bins - 1, int(harmonic * rate) + 2)):
                if tallest[k] > max(LINE, tallest[k - 1]) and tallest[k] >= tallest[k + 1]:
                    weight = min(tallest[k], TOWERING) * harmonic
                    moment, inertia = moment + weight * summit(tallest, k), inertia + weight * harmonic
        rate, masked, most = moment / inertia, 0.0, ERASED_NOISE
        for k in range(max(1, int(first)), int(last) + 1):
            erased = raw_tallest[k] - tallest[k]
            if erased > most and _misfit(float(k), ranges, slowest, fastest) < SLIP + 1 / k:
                masked, most = k, erased
        if 1 <= masked < bins - 1:
            masked = summit(raw_tallest, int(masked))
        comb = combs[candidate]
        comb[RATE], comb[MASKED], comb[TURN] = rate, masked, speeds[SPEED]
        comb[MISFIT] = _misfit(rate, ranges, low, high)
        comb[ASSUMED_MISFIT] = _misfit(rate, ranges, shaft.low, shaft.high)
        if not speeds[SUPPORT] and not free:  # The comb is then the only clock for its sidebands.
            order = (ranges[0, 0] + ranges[-1, 1]) / 2
            comb[TURN] = min(max(rate / order, low), high) if len(ranges) > 1 else rate / order
        comb[DIVISOR] = _divisor(planes[RAW], rate, comb[TURN])


@spliced
def _pool(
    planes: np.ndarray, reciprocals: np.ndarray, combs: np.ndarray, sidebands: np.ndarray, cells: np.ndarray,
    out: np.ndarray,
) -> None:  # fmt: skip
    keep_small()
    bins, terms = planes.shape[1], len(BASIS)
    block = bins // (len(reciprocals) - 1)
    for candidate in range(len(combs)):
        comb = combs[candidate]
        cage, changes = comb[TURN] * sidebands[candidate, 0], comb[TURN] * sidebands[candidate, 1]
        # Impacts once a turn fill every harmonic of the shaft. A fault on one leaves a trough half way to it.
        trough = comb[TURN] * (int(comb[MASKED] / comb[TURN] + 0.5) // 2)
        basis = (comb[RATE], comb[TURN], cage, changes, comb[MASKED], trough, 1.0)
        for cell in range(len(cells)):
            place = reach = 0.0
            for term in range(terms):
                place += cells[cell, term] * basis[term]
                reach += cells[cell, terms + term] * basis[term]
            reach = max(reach, 0.0)
            start, stop = max(3, int(place - reach + 0.5)), min(bins, int(place + reach + 1.5))
            plane, kind, count = planes[int(cells[cell, -2])], int(cells[cell, -1]), max(0, stop - start)
            value = full_rows(plane, 0)
            if kind == HIGHEST:
                k = start
                while k < stop:
                    is_run = k % _RUN == 0 and k + _RUN <= stop and cells[cell, -2] == CLEAN
                    at = (_TOPS - CLEAN) * bins + k // _RUN if is_run else k
                    value, k = maximum(value, load_rows(plane, at * ROWS)), k + (_RUN if is_run else 1)
            elif kind == NOISE:
                value += max(count, 1)
            else:
                for k in range(start, stop):
                    value += load_rows(plane, k * ROWS)
                value = maximum(value - count, 0)
            if kind == SPREAD:
                value *= 1 / math.sqrt(count + 1e-9)
            elif kind != HIGHEST:
                along = min(max(place, 0.0), bins - 1.0) / block
                left, right = (
                    load_rows(reciprocals, int(along) * ROWS),
                    load_rows(reciprocals, int(along + 1) * ROWS),
                )
                value = value / (left + (right - left) * (along - int(along)))
            store_rows(out, (candidate * len(cells) + cell) * ROWS, value)
