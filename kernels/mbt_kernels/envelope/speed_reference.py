"""The search for the shaft's speed as defined, for one recording. `speed` explains each threshold."""

from typing import NamedTuple

import numpy as np

from mbt_kernels.envelope import bank, peaks
from mbt_kernels.envelope import speed as named
from mbt_kernels.envelope.speed import Shaft


class Trial(NamedTuple):
    speed: float  # fitted to the lines near the multiples of the speed that was tried
    support: float
    merit: float
    error: float


def summit(row: np.ndarray, k: int) -> float:
    left, top, right = np.log(row[k - 1 : k + 2] / row[k] + peaks.TINY)
    return k + float(np.clip((left - right) / 2 / min(left - 2 * top + right, -peaks.TINY), -0.5, 0.5))


def tallest(snr: np.ndarray) -> np.ndarray:
    """(bins,): of the envelopes in `snr`, (ROWS, bins)."""
    return np.maximum(snr[bank.WHITENED].max(axis=0), peaks.PLAIN_SHARE * snr[bank.PLAIN].max(axis=0))


def _lines(row: np.ndarray, hertz: float) -> dict[int, tuple[float, float]]:
    """For each bin beside a peak that is no hum: the weight and the place of the heaviest one."""
    lines: dict[int, tuple[float, float]] = {}
    for k in range(2, len(row) - 1):
        if row[k] <= max(peaks.LINE, row[k - 1]) or row[k] < row[k + 1]:
            continue
        place, weight = summit(row, k), np.log(min(row[k], named.TALLEST) / named.WEIGHTLESS)
        hums = [max(1, round(place / (hz * hertz))) * hz * hertz for hz in peaks.MAINS_HZ if hertz]
        if all(abs(place - hum) >= named.HUM_BINS + peaks.MAINS_TOLERANCE * place for hum in hums):
            for near in (k - 1, k, k + 1):
                lines[near] = max(lines.get(near, (0, 0)), (weight, place), key=lambda line: line[0])
    return lines


def _trial(speed: float, sources: list[dict[int, tuple[float, float]]], shaft: Shaft) -> Trial | None:
    orders = np.arange(1, named.ORDERS + 1)
    weights, places = np.zeros((2, named.ORDERS, len(sources)))
    for at, order in enumerate(orders.tolist()):
        k, is_high = int(order * speed + 0.5), order > named.LOW_ORDERS
        worths = (shaft.trust, shaft.trust * named.ENVELOPE_HIGH) if is_high else (1, named.ENVELOPE_LOW)
        for source, lines in enumerate(sources):
            if k in lines:
                weight, places[at, source] = lines[k]
                tolerance = named.MISS + named.MISS_IF_FAINT / weight + named.MISS_PER_BIN * k
                miss = (places[at, source] - order * speed) / (tolerance + named.MISS_PER_ORDER * order)
                weights[at, source] = worths[source] * weight * max(0, 1 - miss**2) / order**0.5
    if weights.sum() <= named.MEASURED:
        return None
    families = (orders % family == 0 for family in range(shaft.family, named.ORDERS + 1))
    largest = max(families, key=lambda family: weights[family].sum())
    left_out, weights[largest] = weights[largest].sum(), 0
    if (support := weights.sum()) <= named.MEASURED:
        return None
    inertia = orders**2 @ weights.sum(axis=1)
    away = max(0, shaft.low / speed - 1, speed / shaft.high - 1)
    merit = support * max(named.LEAST_MERIT, 1 - named.AWAY_COST * away) + named.FAMILY_MERIT * left_out
    fitted = orders @ (weights * places).sum(axis=1) / inertia
    return Trial(fitted, support, merit, named.PLACE_ERROR / inertia**0.5 / speed)


def _smear(row: np.ndarray, speed: float) -> float:
    most, smear = named.SMEAR_POWER, 0.0
    for line in speed * np.arange(1, named.LOW_ORDERS + 1):
        near = row[int((1 - named.SMEAR_REACH) * line) : int((1 + named.SMEAR_REACH) * line) + 2]
        power = np.maximum(near - named.SMEAR_FLOOR, 0)
        if power.sum() - named.SMEAR_NOISE * line > most:
            sharpest = np.convolve(power, np.ones(named.SHARP_BINS + int(named.SHARP_SHARE * line))).max()
            most, smear = power.sum(), 1 - sharpest / power.sum()
    return smear


def find(snr: np.ndarray, shaft: Shaft) -> np.ndarray:
    """(speed.COLUMNS,), from `snr`, (ROWS, bins)."""
    reach = min(snr.shape[1], int((named.ORDERS + 0.5) * shaft.fastest * named.RIVALS))
    envelope = np.minimum(tallest(snr) / named.BEST_OF_MANY, named.OVER_PLAIN * snr[bank.PLAIN].max(axis=0))
    sources = [_lines(row[:reach], shaft.hertz) for row in (snr[bank.SIGNAL], envelope)]
    assumed = Trial((shaft.low * shaft.high) ** 0.5, 0, 0, 0)
    best, rival, second, speed = assumed, Trial(0, 0, 0, 0), 0.0, shaft.slowest / named.RIVALS
    while speed < min(shaft.fastest * named.RIVALS, reach) and shaft.certainty >= 0:
        trial = _trial(speed, sources, shaft)
        if trial and shaft.slowest <= speed <= shaft.fastest:
            if speed > named.DISTINCT * best.speed:
                second = max(second, min(trial.merit, best.merit))
            best = max(best, trial, key=lambda each: each.merit)
        elif trial:
            rival = max(rival, trial, key=lambda each: each.support)
        speed += named.STEP + named.STEP_SHARE * speed
    if shaft.low < shaft.high and second > named.CLOSE_SECOND * best.merit:
        best = assumed._replace(error=best.error)
    if shaft.certainty > 0:
        return np.array([shaft.low, max(best.support, shaft.certainty), rival.speed, 0, 0, 0])
    smear = _smear(snr[bank.SIGNAL], best.speed) if shaft.certainty == 0 else 0
    return np.array([best.speed, best.support, rival.speed, rival.support, smear, best.error])
