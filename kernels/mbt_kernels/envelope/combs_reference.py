"""The search for combs as defined, in the way of `batched`. `combs` explains each threshold.

A spectrum here is (n, bins, ROWS). What belongs to a candidate is (n, candidates, 1), and its last axis
grows where several rates are tried.
"""

import functools
import math

import numpy as np

from mbt_kernels.arrays import Array, namespace
from mbt_kernels.envelope import bank, peaks
from mbt_kernels.envelope import combs as named
from mbt_kernels.envelope.batched import at, best, between, highest, is_line, summit, tallest, whole
from mbt_kernels.envelope.combs import HARMONICS, SLIP, Combs
from mbt_kernels.envelope.speed import ERROR, ORDERS, SPEED, SUPPORT, Shaft


def speed_limits(shaft: Shaft) -> tuple[float, float]:
    """The least and the most speed that may be found under `shaft`, or be handed over by another axis.

    One that is fitted lies within a bin of one that was tried, and none of its lines lies in the first bin.
    """
    slowest, fastest = min(shaft.slowest, shaft.low) * (1 - SLIP), max(shaft.fastest, shaft.high) * (1 + SLIP)
    return max(slowest - 1, min(slowest, 1 / ORDERS)), fastest + 1


def _lobes(raw: Array, spacing: Array, error: Array, is_there: Array, closest: float) -> Array:
    """The amplitude, in each bin of `raw`, of the lines at the multiples of `spacing`.

    spacing, error, is_there: (n, 1). closest: the least that `spacing` may be.
    """
    xp, count = namespace(raw), raw.shape[1]
    most_slack = count * (named.MOST_SLACK + named.LEAST_SLACK)
    harmonics = xp.arange(int(count / closest) + 2)  # The first and the last stand for all that are outside.
    centres = harmonics * spacing
    slacks = centres * error
    start, stop = whole(centres - slacks + 0.5), xp.minimum(whole(centres + slacks + 1.5), count)
    tops = highest(raw, start, stop, int(2 * most_slack) + 2)
    is_erased = is_there & (harmonics > 0) & (centres <= count - 1) & (tops.max(axis=-1) >= named.ERASED_FROM)
    heights = named.BETWEEN_BINS * xp.sqrt(xp.maximum(tops - named.ERASED_NOISE, 0))
    reaches = slacks + named.LOBE_BINS + xp.minimum(xp.sqrt(heights.max(axis=-1)), named.SKIRT_BINS)

    bins, lobes = xp.arange(count), xp.zeros_like(raw)
    within_reach = math.ceil((most_slack + named.LOBE_BINS + named.SKIRT_BINS + 1) / closest)
    for neighbour in range(1 - within_reach, 1 + within_reach):
        harmonic = whole(bins / spacing) + neighbour
        centre, slack, reach = (at(each, harmonic) for each in (centres, slacks, reaches))
        square = xp.maximum(xp.abs(bins - centre) - slack, 0) ** 2
        main = 1 / (1 + named.LOBE_SQUARE * square + named.LOBE_FOURTH * square**2)
        is_near = at(is_erased, harmonic) & (bins >= whole(centre - reach)) & (bins <= centre + reach)
        lobe = xp.where(is_near, xp.maximum(main, named.SKIRT / (square + 1)), 0).astype(raw.dtype)
        lobes = xp.maximum(lobes, at(heights, harmonic) * lobe[..., None])
    return lobes


def clean(raw: Array, shaft: Shaft, shafts: Array) -> Array:
    """Without the lines of the shaft and the mains."""
    xp, speeds = namespace(raw), shafts[..., None]
    is_there = (speeds[:, SUPPORT] > 0) | (shaft.certainty == 0 and shaft.low == shaft.high)
    error = xp.minimum(2 * speeds[:, ERROR], named.MOST_SLACK) + named.LEAST_SLACK
    lobes = xp.zeros_like(raw)
    if shaft.certainty >= 0:
        lobes = _lobes(raw, speeds[:, SPEED], error, is_there, speed_limits(shaft)[0])
    hum = xp.maximum(raw[..., bank.SIGNAL], tallest(raw) / named.HUM_IN_ENVELOPES)
    for mains in (hz * shaft.hertz for hz in peaks.MAINS_HZ):
        places = [int(multiple * mains + 0.5) for multiple in named.HUM_MULTIPLES]
        if inside := [place for place in places if 0 < place < raw.shape[1]]:
            is_there = at(hum, xp.asarray([inside])).max(axis=1, keepdims=True) > peaks.LINE
            spacing, error = xp.full(error.shape, mains), xp.full(error.shape, peaks.MAINS_TOLERANCE)
            lobes = xp.maximum(lobes, _lobes(raw, spacing, error, is_there, mains))
    return xp.minimum(raw, xp.maximum(xp.sqrt(raw) - lobes, 1) ** 2)


def _heights(cleaned: Array, speed: Array) -> Array:
    """(n, bins): what a line or a hump in each bin adds to a comb's score. speed: (n, 1)."""
    xp = namespace(cleaned)
    half, bins = whole(named.HUMP_REACH * speed), xp.arange(cleaned.shape[1])
    capped = xp.minimum(cleaned[..., bank.WHITENED], named.HUMP_CAP)
    excess = (capped.mean(axis=-1).astype(float) - 1).cumsum(axis=1)
    hump = (at(excess, bins + half) - at(excess, bins - half - 1)) / xp.sqrt(2 * half + 1)
    line = xp.minimum(tallest(cleaned), named.TOWERING) / named.HEIGHTLESS
    return xp.log(xp.maximum(line, 1) * xp.maximum(hump, 1))


def _score(heights: Array, rates: Array) -> Array:
    xp, score = namespace(heights), 0
    for harmonic in range(1, HARMONICS + 1):
        line = xp.where(harmonic * rates < heights.shape[1] - 1, between(heights, harmonic * rates), 0)
        score = score + (1 - named.HARMONIC_COST * (harmonic - 1)) * line
    return score


def _misfit(rates: Array, orders: Array, low: Array | float, high: Array | float) -> Array:
    """How far each rate lies from the nearest of its candidate's ranges, as a share."""
    xp = namespace(rates)
    ranges = ((orders[:, each, :1] * low, orders[:, each, 1:] * high) for each in range(orders.shape[1]))
    ratio = functools.reduce(xp.minimum, (xp.maximum(first / rates, rates / last) for first, last in ranges))
    return xp.maximum(ratio - 1, 0)


def _refined(rate: Array, snr: Array) -> Array:
    """By least squares, from the lines of `snr`, (n, bins), in the two bins beside each harmonic."""
    xp = namespace(snr)
    harmonics, sides = xp.arange(2 * HARMONICS) // 2 + 1, xp.arange(2 * HARMONICS) % 2
    bins = whole(harmonics * rate) + sides
    weights = xp.where(is_line(snr, bins), xp.minimum(at(snr, bins), named.TOWERING), 0) * harmonics
    moment = rate + (weights * summit(snr, bins)).sum(axis=-1, keepdims=True)
    return moment / (1 + (weights * harmonics).sum(axis=-1, keepdims=True))


def _divisor(raw: Array, rate: Array, turn: Array) -> Array:
    xp = namespace(raw)
    amplitudes = xp.sqrt(xp.maximum(raw[:, :-1, bank.WHITENED], raw[:, 1:, bank.WHITENED]))
    in_rows = (at(amplitudes, rate[..., 0]) + at(amplitudes, 2 * rate[..., 0])) / 2
    own, row = best(in_rows, xp.arange(in_rows.shape[-1]))
    divisors, multiples = xp.arange(2, named.DENSEST + 1), xp.arange(1, 2 * named.DENSEST)[:, None]
    # (n, candidates, multiples, divisors), in the row in which the comb is highest
    places = whole(multiples * rate[..., None] / divisors)
    others = at(amplitudes.reshape(len(raw), -1), places * in_rows.shape[-1] + row[..., None])
    is_other = (multiples < 2 * divisors) & (multiples != divisors)
    missing = (is_other & (others < named.DENSE * own[..., None])).sum(axis=2)
    is_dense = (missing <= named.MISSING * (2 * divisors - 2)) & (divisors <= rate / named.CLOSEST)
    is_dense &= (
        xp.abs(rate / divisors - turn) >= SLIP * turn
    )  # A fault's own sidebands may lie at the shaft's.
    is_dense &= (own**2 >= peaks.LINE) & (2 * rate + 1 < raw.shape[1])
    return xp.where(is_dense, divisors, 1).max(axis=-1, keepdims=True)


def most_trials(shaft: Shaft, orders: np.ndarray, bins: int) -> int:
    """The rates that are tried for one candidate, at most."""
    slowest, fastest = speed_limits(shaft)
    last = np.minimum(bins - 1, orders[:, -1, 1] * fastest * (1 + SLIP))
    return max(0, int((last - orders[:, 0, 0] * slowest * (1 - SLIP)).max() * named.STEPS)) + 1


def _search(raw: Array, cleaned: Array, shaft: Shaft, shafts: Array, orders: np.ndarray) -> Array:
    """(n, candidates, combs.COLUMNS)."""
    xp, count = namespace(raw), raw.shape[1]
    steps, orders = xp.arange(most_trials(shaft, orders, count)), xp.asarray(orders)
    speed, support = shafts[:, SPEED, None, None], shafts[:, SUPPORT, None, None]
    is_free = xp.arange(len(orders))[:, None] == len(orders) - 1
    low, high = xp.where(support > 0, speed, shaft.low), xp.where(support > 0, speed, shaft.high)
    # The range round the stated speed stays open, because a neighbour's 1x can pass for this shaft's.
    first = orders[:, 0, :1] * xp.minimum(low * (1 - SLIP), shaft.slowest)
    last = xp.minimum(orders[:, -1, 1:] * xp.maximum(high * (1 + SLIP), shaft.fastest), count - 1)

    heights, trials = _heights(cleaned, speed[:, 0]), first + steps / named.STEPS
    cost = named.MISFIT_COST + named.COST_PER_SUPPORT * xp.minimum(support, named.SURE_SUPPORT)
    beyond = xp.maximum(_misfit(trials, orders, low, high) / SLIP - named.FREE_SLIP, 0)
    scores = (_score(heights, trials) + named.LEAST_SCORE) / (1 + cost * beyond**2)
    is_tried = (steps <= (last - first) * named.STEPS) & (
        ~is_free | (at(heights, trials + 0.5) >= named.FIRST_LINE)
    )
    score, best_rate = best(xp.where(is_tried, scores, -1), trials)
    rate = best_rate
    for divisor in range(2, named.MOST_DIVISOR + 1):  # The slowest that does nearly as well is taken.
        slower = best_rate / divisor
        does_as_well = (slower >= first) & (_score(heights, slower) > named.NEARLY_AS_WELL * score)
        rate = xp.where(is_free & does_as_well, slower, rate)
    before, after = tallest(raw), tallest(cleaned)
    rate = _refined(rate, after)

    # In a range of speeds, what was taken for the shaft's line and erased may be a fault's.
    bins, speeds = xp.arange(1, count), (shaft.low, shaft.high) if shaft.low < shaft.high else (low, high)
    fits = (bins >= whole(first)) & (bins <= last) & (_misfit(bins, orders, *speeds) < SLIP + 1 / bins)
    erased, masked = best(xp.where(fits, (before - after)[:, None, 1:], 0), bins)
    masked = xp.where(masked < count - 1, summit(before, masked), masked)
    masked = xp.where(erased > named.ERASED_NOISE, masked, 0)

    # Where no line supports the speed, the comb is the only clock for its sidebands.
    turn = rate / ((orders[:, 0, :1] + orders[:, -1, 1:]) / 2)
    if orders.shape[1] > 1:
        turn = xp.minimum(xp.maximum(turn, low), high)
    turn = xp.where((support > 0) | is_free, speed, turn)
    misfits = _misfit(rate, orders, low, high), _misfit(rate, orders, shaft.low, shaft.high)
    return xp.concatenate([rate, *misfits, masked, turn, _divisor(raw, rate, turn).astype(float)], axis=-1)


def _cells(raw: Array, cleaned: Array, floors: Array, combs: Array, sidebands: Array, cells: Array) -> Array:
    """(n, candidates, cells, ROWS)."""
    xp, bins, terms = namespace(raw), raw.shape[1], len(named.BASIS)
    rate, turn, masked = combs[..., named.RATE], combs[..., named.TURN], combs[..., named.MASKED]
    # Impacts once a turn fill every harmonic of the shaft. A fault on one leaves a trough half way to it.
    trough = turn * (whole(masked / turn + 0.5) // 2)
    cage, load = turn * sidebands[:, 0], turn * sidebands[:, 1]
    basis = xp.stack([rate, turn, cage, load, masked, trough, xp.ones_like(rate)], axis=-1)[:, :, None]
    place = (basis * cells[:, :terms]).sum(axis=-1)
    reach = xp.maximum((basis * cells[:, terms:-2]).sum(axis=-1), 0)
    start = xp.maximum(whole(place - reach + 0.5), 3)  # The bins below hold the mean envelope.
    count = xp.maximum(xp.minimum(whole(place + reach + 1.5), bins) - start, 0)

    both = xp.concatenate([raw, cleaned], axis=1)
    start = xp.where(cells[:, -2] == named.CLEAN, start + bins, start)
    sums = (both.astype(float) - 1).cumsum(axis=1)
    excess = xp.maximum(at(sums, start + count - 1) - at(sums, start - 1), 0)
    block = bins // (floors.shape[2] - 1)
    floor = 1 / between(1 / floors.swapaxes(1, 2), place.clip(0, bins - 1) / block)
    width = xp.maximum(count, 1)[..., None]
    kinds = {named.SPREAD: excess / xp.sqrt(width), named.POWER: excess * floor, named.NOISE: width * floor}
    tallest_bins = highest(both, start, start + count, bins)
    for kind, values in kinds.items():
        tallest_bins = xp.where(cells[:, -1:] == kind, values, tallest_bins)
    return tallest_bins.astype(raw.dtype)


def find(
    snr: Array,
    floors: Array,
    shaft: Shaft,
    shafts: Array,
    orders: np.ndarray,
    sidebands: np.ndarray,
    cells: np.ndarray,
) -> Combs:
    """As `combs.find_all`. The last three are on the host."""
    xp = namespace(snr)
    raw = xp.ascontiguousarray(snr.swapaxes(1, 2))
    cleaned = clean(raw, shaft, shafts)
    combs = _search(raw, cleaned, shaft, shafts, orders)
    return Combs(shafts, combs, _cells(raw, cleaned, floors, combs, xp.asarray(sidebands), xp.asarray(cells)))
