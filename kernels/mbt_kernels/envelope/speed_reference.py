"""The search for the shaft's speed as defined, in the way of `batched`. `speed` explains each threshold."""

import math
from typing import NamedTuple

import numpy as np

from mbt_kernels.arrays import Array, namespace
from mbt_kernels.envelope import bank, peaks
from mbt_kernels.envelope import speed as named
from mbt_kernels.envelope.batched import at, best, is_line, summit, tallest, whole
from mbt_kernels.envelope.speed import MEASURED, ORDERS, Shaft


class Trials(NamedTuple):
    """Each is (n, speeds tried). Support and merit are 0 where the lines are too few."""

    fitted: Array  # the speed, from the lines near the multiples of the one that was tried
    support: Array
    merit: Array
    error: Array


def _reach(shaft: Shaft, bins: int) -> int:
    return max(1, min(bins, int((ORDERS + 0.5) * shaft.fastest * named.RIVALS)))


def tried(shaft: Shaft, bins: int) -> np.ndarray:
    """The speeds, rising. Each is STEP plus STEP_SHARE above the last."""
    offset = named.STEP / named.STEP_SHARE
    first, end = shaft.slowest / named.RIVALS, min(shaft.fastest * named.RIVALS, _reach(shaft, bins))
    count = math.ceil(math.log((end + offset) / (first + offset), 1 + named.STEP_SHARE))
    return (first + offset) * (1 + named.STEP_SHARE) ** np.arange(max(1, count)) - offset


def _lines(snr: Array, hertz: float) -> tuple[Array, Array]:
    """Of (n, bins), for each bin and one more: the weight and the place of the heaviest line beside it."""
    xp = namespace(snr)
    beside = xp.arange(snr.shape[1] + 1)[None, :, None] + xp.arange(-1, 2)
    places, counts = summit(snr, beside), is_line(snr, beside) & (beside >= 2)
    for mains in [hz * hertz for hz in peaks.MAINS_HZ if hertz]:
        hum = xp.maximum(whole(places / mains + 0.5), 1) * mains
        counts &= xp.abs(places - hum) >= named.HUM_BINS + peaks.MAINS_TOLERANCE * places
    weights = xp.log(at(snr, beside).clip(named.WEIGHTLESS, named.TALLEST) / named.WEIGHTLESS)
    weight, place = best(xp.where(counts, weights, 0), places)
    return weight[..., 0], place[..., 0]


def _votes(snr: Array, speeds: Array, hertz: float) -> tuple[Array, Array]:
    """(n, speeds, ORDERS): how well a line of `snr`, (n, bins), fits each order, and where it lies."""
    xp = namespace(snr)
    orders = xp.arange(1, ORDERS + 1)
    expected = speeds[None, :, None] * orders
    bins = whole(expected + 0.5)
    weights, places = (at(each, bins) for each in _lines(snr, hertz))
    tolerance = named.MISS + named.MISS_IF_FAINT / xp.maximum(weights, peaks.TINY)
    miss = (places - expected) / (tolerance + named.MISS_PER_BIN * bins + named.MISS_PER_ORDER * orders)
    return weights * xp.maximum(1 - miss**2, 0) / xp.sqrt(orders), places


def _trials(snr: Array, speeds: Array, shaft: Shaft) -> Trials:
    xp, rows = namespace(snr), snr[..., : _reach(shaft, snr.shape[2])].swapaxes(1, 2)
    plain = named.OVER_PLAIN * rows[..., bank.PLAIN].max(axis=-1)
    envelope = xp.minimum(tallest(rows) / named.BEST_OF_MANY, plain)
    in_signal, signal_places = _votes(rows[..., bank.SIGNAL], speeds, shaft.hertz)
    in_envelope, envelope_places = _votes(envelope, speeds, shaft.hertz)
    orders = xp.arange(1, ORDERS + 1)
    is_high = orders > named.LOW_ORDERS
    in_signal *= xp.where(is_high, shaft.trust, 1.0)
    in_envelope *= xp.where(is_high, shaft.trust * named.ENVELOPE_HIGH, named.ENVELOPE_LOW)
    weights, moments = in_signal + in_envelope, in_signal * signal_places + in_envelope * envelope_places

    # A fault near a whole order offers lines at its multiples, so the largest such family is left out.
    families = [weights[..., first - 1 :: first].sum(axis=-1) for first in range(shaft.family, ORDERS + 1)]
    left_out, family = best(xp.stack(families, axis=-1), xp.arange(shaft.family, ORDERS + 1))
    weights, moments = (xp.where(orders % family == 0, 0, each) for each in (weights, moments))
    support, inertia = weights.sum(axis=-1), xp.maximum((orders**2 * weights).sum(axis=-1), peaks.TINY)
    away = xp.maximum(xp.maximum(shaft.low / speeds, speeds / shaft.high) - 1, 0)
    merit = support * xp.maximum(1 - named.AWAY_COST * away, named.LEAST_MERIT)
    counts = (support > MEASURED) & (shaft.certainty >= 0)
    return Trials(
        fitted=(orders * moments).sum(axis=-1) / inertia,
        support=xp.where(counts, support, 0),
        merit=xp.where(counts, merit + named.FAMILY_MERIT * left_out[..., 0], 0),
        error=named.PLACE_ERROR / xp.sqrt(inertia) / speeds,
    )


def _second(merits: Array, fitted: Array, speeds: Array) -> Array:
    """(n, 1): the most merit that a speed shares with the best of the slower ones, if that is distinct."""
    xp, step = namespace(merits), 1
    trials = xp.arange(len(speeds))[None]
    leader = xp.broadcast_to(trials, merits.shape)
    while step < len(speeds):  # Each round doubles how far back a trial has looked for its leader.
        earlier = at(leader, trials - step)
        leader, step = xp.where(at(merits, earlier) >= at(merits, leader), earlier, leader), 2 * step
    before = at(leader, trials - 1)
    is_distinct = (trials > 0) & (speeds > named.DISTINCT * at(fitted, before))
    return xp.where(is_distinct, xp.minimum(merits, at(merits, before)), 0).max(axis=1, keepdims=True)


def _smear(snr: Array, speed: Array) -> Array:
    """(n, 1), from the signal's `snr`, (n, bins)."""
    xp = namespace(snr)
    bins, most, smear = xp.arange(snr.shape[1]), xp.full(speed.shape, named.SMEAR_POWER), xp.zeros_like(speed)
    for order in range(1, named.LOW_ORDERS + 1):
        line = order * speed
        first, stop = whole((1 - named.SMEAR_REACH) * line), whole((1 + named.SMEAR_REACH) * line) + 2
        excess = xp.where((bins >= first) & (bins < stop), xp.maximum(snr - named.SMEAR_FLOOR, 0), 0)
        sums, before = excess.astype(float).cumsum(axis=1), bins - named.SHARP_BINS
        before = before - whole(named.SHARP_SHARE * line)
        sharpest = (sums - xp.where(before >= 0, at(sums, before), 0)).max(axis=1, keepdims=True)
        power = sums[:, -1:]
        is_stronger = power - named.SMEAR_NOISE * line > most
        smear = xp.where(is_stronger, 1 - sharpest / xp.maximum(power, peaks.TINY), smear)
        most = xp.where(is_stronger, power, most)
    return smear


def find(snr: Array, shaft: Shaft) -> Array:
    """As `speed.find`."""
    xp = namespace(snr)
    speeds = xp.asarray(tried(shaft, snr.shape[2]))
    trials, is_inside = _trials(snr, speeds, shaft), (speeds >= shaft.slowest) & (speeds <= shaft.fastest)
    merits = xp.where(is_inside, trials.merit, 0)
    merit, speed, support, error = best(merits, trials.fitted, trials.support, trials.error)
    rival_support, rival = best(xp.where(is_inside, 0, trials.support), trials.fitted)
    rival, error = xp.where(rival_support > 0, rival, 0), xp.where(merit > 0, error, 0)
    is_found, nothing = merit > 0, xp.zeros_like(merit)
    if shaft.low < shaft.high:
        is_found &= _second(merits, trials.fitted, speeds) <= named.CLOSE_SECOND * merit
    speed, support = (
        xp.where(is_found, speed, (shaft.low * shaft.high) ** 0.5),
        xp.where(is_found, support, 0),
    )
    if shaft.certainty > 0:
        speed, support = nothing + shaft.low, xp.maximum(support, shaft.certainty)
        rival_support = error = nothing
    smear = _smear(snr[:, bank.SIGNAL], speed) if shaft.certainty == 0 else nothing
    return xp.concatenate([speed, support, rival, rival_support, smear, error], axis=1)
