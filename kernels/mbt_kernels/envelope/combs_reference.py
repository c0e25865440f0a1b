"""The search for combs as defined, for one recording. `combs` explains each threshold.

A spectrum here is (ROWS, bins), and places are fractional bins.
"""

import numpy as np

from mbt_kernels.envelope import bank, peaks
from mbt_kernels.envelope import combs as named
from mbt_kernels.envelope.combs import HARMONICS, SLIP
from mbt_kernels.envelope.speed import ERROR, SPEED, SUPPORT, Shaft
from mbt_kernels.envelope.speed_reference import summit, tallest

_MULTIPLES = np.arange(1, HARMONICS + 1)


def _without(snr: np.ndarray, spacing: float, error: float) -> np.ndarray:
    """`snr` with the lines at the multiples of `spacing` taken off."""
    bins, rest = np.arange(snr.shape[1]), snr.copy()
    for centre in spacing * np.arange(1, int(bins[-1] / spacing) + 1):
        slack = centre * error
        top = snr[:, int(centre - slack + 0.5) : int(centre + slack + 1.5)].max(axis=1, keepdims=True)
        height = named.BETWEEN_BINS * np.sqrt(np.maximum(top - named.ERASED_NOISE, 0))
        square = np.maximum(np.abs(bins - centre) - slack, 0) ** 2
        main = 1 / (1 + named.LOBE_SQUARE * square + named.LOBE_FOURTH * square**2)
        lobe = np.maximum(main, named.SKIRT / (square + 1))
        reach = slack + named.LOBE_BINS + min(named.SKIRT_BINS, height.max() ** 0.5)
        near = (bins >= int(centre - reach)) & (bins <= centre + reach)
        if top.max() >= named.ERASED_FROM:
            rest[:, near] = np.minimum(rest, np.maximum(np.sqrt(snr) - height * lobe, 1) ** 2)[:, near]
    return rest


def clean(snr: np.ndarray, shaft: Shaft, found: np.ndarray) -> np.ndarray:
    """Without the lines of the shaft and the mains. `found` is from the search for the speed."""
    rests = [snr]
    if found[SUPPORT] or (shaft.certainty == 0 and shaft.low == shaft.high):
        rests.append(_without(snr, found[SPEED], min(2 * found[ERROR], named.MOST_SLACK) + named.LEAST_SLACK))
    hum = np.maximum(snr[bank.SIGNAL], tallest(snr) / named.HUM_IN_ENVELOPES)
    for mains in shaft.hertz * np.array(peaks.MAINS_HZ):
        places = (int(multiple * mains + 0.5) for multiple in named.HUM_MULTIPLES)
        if any(0 < k < len(hum) and hum[k] > peaks.LINE for k in places):
            rests.append(_without(snr, mains, peaks.MAINS_TOLERANCE))
    return np.min(rests, axis=0)


def _heights(cleaned: np.ndarray, speed: float) -> np.ndarray:
    half, bins = int(named.HUMP_REACH * speed), np.arange(cleaned.shape[1])
    excess = np.cumsum(np.minimum(cleaned[bank.WHITENED], named.HUMP_CAP).mean(axis=0) - 1)
    hump = (excess.take(bins + half, mode="clip") - excess.take(bins - half - 1, mode="clip")) / np.sqrt(
        2 * half + 1
    )
    line = np.minimum(tallest(cleaned), named.TOWERING) / named.HEIGHTLESS
    return np.log(np.maximum(line, 1) * np.maximum(hump, 1))


def _score(heights: np.ndarray, rates: np.ndarray) -> np.ndarray:
    places = np.multiply.outer(rates, _MULTIPLES)
    lines = np.where(places < len(heights) - 1, np.interp(places, np.arange(len(heights)), heights), 0)
    return lines @ (1 - named.HARMONIC_COST * (_MULTIPLES - 1))


def _misfit(rates: np.ndarray | float, ranges: np.ndarray, low: float, high: float) -> np.ndarray:
    rates = np.asarray(rates)[..., None]
    beyond = np.maximum(ranges[:, 0] * low / rates, rates / (ranges[:, 1] * high)) - 1
    return np.maximum(beyond, 0).min(axis=-1)


def _refined(rate: float, row: np.ndarray) -> float:
    """By least squares, from the peaks at its harmonics."""
    moment, inertia = rate, 1.0
    for harmonic in _MULTIPLES.tolist():
        for k in range(int(harmonic * rate), min(len(row) - 1, int(harmonic * rate) + 2)):
            if row[k] > max(peaks.LINE, row[k - 1]) and row[k] >= row[k + 1]:
                weight = min(row[k], named.TOWERING) * harmonic
                moment, inertia = moment + weight * summit(row, k), inertia + weight * harmonic
    return moment / inertia


def divisor(snr: np.ndarray, rate: float, turn: float) -> int:
    if 2 * rate + 1 >= snr.shape[1]:
        return 1
    amplitudes = np.sqrt(np.maximum(snr[bank.WHITENED, :-1], snr[bank.WHITENED, 1:]))
    own = amplitudes[:, [int(rate), int(2 * rate)]].mean(axis=1)
    if own.max() ** 2 < peaks.LINE:
        return 1
    for k in range(min(named.DENSEST, int(rate / named.CLOSEST)), 1, -1):
        others = [int(multiple * rate / k) for multiple in range(1, 2 * k) if multiple != k]
        missing = np.mean(amplitudes[own.argmax(), others] < named.DENSE * own.max())
        if missing <= named.MISSING and abs(rate / k - turn) >= SLIP * turn:
            return k
    return 1


def find(snr: np.ndarray, shaft: Shaft, found: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """(candidates, combs.COLUMNS). The arguments are those of `combs.find`, for one recording."""
    cleaned, combs = clean(snr, shaft, found), []
    heights, erased = _heights(cleaned, found[SPEED]), tallest(snr) - tallest(cleaned)
    low, high = (found[SPEED],) * 2 if found[SUPPORT] else (shaft.low, shaft.high)
    cost = named.MISFIT_COST + named.COST_PER_SUPPORT * min(found[SUPPORT], named.SURE_SUPPORT)
    for candidate, ranges in enumerate(orders):
        free = candidate == len(orders) - 1
        first = ranges[0, 0] * min(shaft.slowest, low * (1 - SLIP))
        last = min(len(heights) - 1, ranges[-1, 1] * max(shaft.fastest, high * (1 + SLIP)))
        trials = first + np.arange(np.floor((last - first) * named.STEPS) + 1) / named.STEPS
        if free:
            trials = trials[heights[(trials + 0.5).astype(int)] >= named.FIRST_LINE]
        beyond = np.maximum(_misfit(trials, ranges, low, high) / SLIP - named.FREE_SLIP, 0)
        scores = (_score(heights, trials) + named.LEAST_SCORE) / (1 + cost * beyond**2)
        rate = trials[scores.argmax()] if len(trials) else first
        if free:
            slower = rate / np.arange(named.MOST_DIVISOR, 1, -1)
            as_good = _score(heights, slower) > named.NEARLY_AS_WELL * scores.max(initial=0)
            rate = next(iter(slower[as_good & (slower >= first)]), rate)
        rate = _refined(rate, tallest(cleaned))

        bins = np.arange(max(1, int(first)), int(last) + 1)
        speeds = (shaft.low, shaft.high) if shaft.low < shaft.high else (low, high)
        bins = bins[(_misfit(bins, ranges, *speeds) < SLIP + 1 / bins) & (erased[bins] > named.ERASED_NOISE)]
        masked = bins[erased[bins].argmax()] if len(bins) else 0
        if 1 <= masked < len(heights) - 1:
            masked = summit(tallest(snr), masked)

        turn = found[SPEED]
        if not found[SUPPORT] and not free:
            turn = rate / np.mean([ranges[0, 0], ranges[-1, 1]])
            turn = np.clip(turn, low, high) if len(ranges) > 1 else turn
        misfits = _misfit(rate, ranges, low, high), _misfit(rate, ranges, shaft.low, shaft.high)
        combs.append([rate, *misfits, masked, turn, divisor(snr, rate, turn)])
    return np.array(combs)
