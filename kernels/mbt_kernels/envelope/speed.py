"""The shaft's speed: the one that most lines agree on, in the signal and in its envelopes.

Speeds are in bins per order. `speed_reference` says the same in plain array code.
"""

import math
from typing import NamedTuple

import numpy as np

from mbt_kernels._cpu import workspace
from mbt_kernels._cpu.jit import helper, spliced
from mbt_kernels._cpu.simd import LANES, full, keep_small, load, maximum, minimum, store
from mbt_kernels._cpu.workspace import brief
from mbt_kernels.envelope.bank import ENVELOPES, PLAIN, SIGNAL
from mbt_kernels.envelope.peaks import LINE, MAINS_HZ, MAINS_TOLERANCE, PLAIN_SHARE, summit

ORDERS = 9  # of the shaft, whose lines are asked
LOW_ORDERS = 2  # Above these, a line may be a fault's harmonic or sideband.
RIVALS = 1.3  # Other speeds are looked for this many times above and below the range.
STEP, STEP_SHARE = 0.04, 1e-4  # between the speeds that are tried: in bins, plus a share of the speed

# A peak weighs the logarithm of its SNR over WEIGHTLESS, up to TALLEST.
WEIGHTLESS, TALLEST = 4.0, 1e4
BEST_OF_MANY = 2.0  # times as much noise in the highest of the envelopes as in one
OVER_PLAIN = 3.0  # Clipping tones can make lines, so none counts for more than this times the plain view's.
ENVELOPE_LOW, ENVELOPE_HIGH = 0.8, 0.3  # an envelope's line against the signal's, at LOW_ORDERS and above
HUM_BINS = 0.3  # Hum lies just above a motor's 1x or 2x, and outlasts its stop. So near it, no line counts.
# How far a peak may lie from its order, in bins: always; over its weight, since a tall line's place is known
# well; per bin, for drift; and per order, for the steps of the search.
MISS, MISS_IF_FAINT, MISS_PER_BIN, MISS_PER_ORDER = 0.05, 0.35, 0.001, 0.02

MEASURED = 1.5  # support from which the lines give the speed: a lone 1x line at 13 dB
# A speed's merit falls by AWAY_COST times its distance from the stated range, down to LEAST_MERIT.
AWAY_COST, LEAST_MERIT = 6.0, 0.5
FAMILY_MERIT = 0.1  # of the support that was left out, to break ties
DISTINCT = 1.03  # A speed this many times another is a second one.
CLOSE_SECOND = 0.7  # In a range, a second speed with this share of the merit leaves the speed unknown.
PLACE_ERROR = 0.25  # bins, of a line of weight 1

# Smear is measured within SMEAR_REACH of 1x and 2x. A steady line is SHARP_BINS plus SHARP_SHARE wide.
SMEAR_REACH, SHARP_BINS, SHARP_SHARE = 0.15, 4, 0.01
SMEAR_FLOOR = 2.0  # SNR that is taken off each bin
SMEAR_NOISE = 0.05  # what noise still gives, per bin up to the line
SMEAR_POWER = 50.0  # summed SNR, under which a line is too weak to tell

_PLAIN = PLAIN.start
_ORDER_WEIGHTS = np.maximum(np.arange(ORDERS + 1), 1) ** -0.5


class Shaft(NamedTuple):
    """What is known of the speed beforehand."""

    slowest: float  # the range that is searched
    fastest: float
    low: float  # the range that is assumed where no lines are found
    high: float
    hertz: float  # bins per hertz, for the mains; 0 where resampling has smeared its lines
    family: int  # Lines at the multiples of this order, or of any higher one, never give a speed alone.
    trust: float  # in the lines above LOW_ORDERS
    certainty: float  # support that is granted without any line, as to a tacho; negative without a speed


# The columns of a result: the speed; its support, or 0 where it had to be assumed; the same two for the best
# speed outside the range; how smeared its lines are; and how far it may be off, as a share.
SPEED, SUPPORT, RIVAL, RIVAL_SUPPORT, SMEAR, ERROR = COLUMNS = range(6)


def find(snr: np.ndarray, shaft: Shaft) -> np.ndarray:
    """(n, COLUMNS), from `Spectra.snr`."""
    shafts = np.empty((len(snr), len(COLUMNS)))
    find_all(snr, shaft, work_array(snr.shape[2]), shafts)
    return shafts


def work_array(bins: int) -> np.ndarray:
    return workspace.floats("speed rows", 7, bins + 2 * ORDERS + 1)


@brief
def find_all(snr: np.ndarray, shaft: Shaft, work: np.ndarray, shafts: np.ndarray) -> None:
    keep_small()
    for item in range(len(snr)):
        _find(snr[item], shaft, work, shafts[item])


@helper
def _tallest_envelope(snr: np.ndarray, reach: int, out: np.ndarray) -> None:
    keep_small()
    for k in range(0, reach, LANES):
        whitened = plain = full(snr, 0)
        for row in range(_PLAIN):
            whitened = maximum(whitened, load(snr, (row, k)))
        for row in range(_PLAIN, ENVELOPES):
            plain = maximum(plain, load(snr, (row, k)))
        tallest = maximum(whitened, plain * PLAIN_SHARE) * (1 / BEST_OF_MANY)
        store(out, k, minimum(tallest, plain * OVER_PLAIN))


@helper
def _peaks(row: np.ndarray, reach: int, hertz: float, weights: np.ndarray, places: np.ndarray) -> None:
    """Give each bin the weight and the place of the peak beside it."""
    keep_small()
    for k in range(reach):
        weights[k] = 0
    for k in range(2, reach - 1):
        if row[k] > LINE and row[k] > row[k - 1] and row[k] >= row[k + 1]:
            place, weight = summit(row, k), math.log(min(row[k], TALLEST) / WEIGHTLESS)
            if hertz:
                for hz in MAINS_HZ:
                    nearest = max(1, int(place / (hz * hertz) + 0.5)) * hz * hertz
                    if abs(place - nearest) < HUM_BINS + MAINS_TOLERANCE * place:
                        weight = 0.0
            for near in range(k - 1, k + 2):
                if weight > weights[near]:
                    weights[near], places[near] = weight, place


@helper
def _smear(snr: np.ndarray, speed: float) -> float:
    """Of the power near the stronger of 1x and 2x, the share off its best few bins; 0 if it is weak."""
    keep_small()
    most, smear = SMEAR_POWER, 0.0
    for order in range(1, LOW_ORDERS + 1):
        line = order * speed
        first, width = int((1 - SMEAR_REACH) * line), SHARP_BINS + int(SHARP_SHARE * line)
        power = near = best = 0.0
        for k in range(first, min(len(snr), int((1 + SMEAR_REACH) * line) + 2)):
            power += max(snr[k] - SMEAR_FLOOR, 0)
            near += max(snr[k] - SMEAR_FLOOR, 0)
            if k - width >= first:
                near -= max(snr[k - width] - SMEAR_FLOOR, 0)
            best = max(best, near)
        if power - SMEAR_NOISE * line > most:
            most, smear = power, 1 - best / power
    return smear


@spliced
def _find(snr: np.ndarray, shaft: Shaft, work: np.ndarray, out: np.ndarray) -> None:
    """work: the peaks' weights in the signal and in the envelopes, their places, and three spare rows."""
    keep_small()
    reach, shares = min(snr.shape[1], int((ORDERS + 0.5) * shaft.fastest * RIVALS)), work[5]
    _tallest_envelope(snr, reach, work[4])
    _peaks(snr[SIGNAL], reach, shaft.hertz, work[0], work[2])
    _peaks(work[4], reach, shaft.hertz, work[1], work[3])
    ceilings = work[4]  # the most that each bin can add to a speed's support. The last stands for all beyond.
    for k in range(reach):
        ceilings[k] = work[0, k] + work[1, k]
    ceilings[reach] = 0
    rises, rise = work[6], math.inf  # for each bin, the place where the next begins whose ceiling is higher
    for k in range(reach, -1, -1):
        rises[k] = rise
        if k and ceilings[k] > ceilings[k - 1]:
            rise = k - 0.5

    assumed = math.sqrt(shaft.low * shaft.high)
    out[SPEED] = assumed
    out[SUPPORT] = out[RIVAL] = out[RIVAL_SUPPORT] = out[SMEAR] = out[ERROR] = 0
    best, second, speed = 0.0, 0.0, shaft.slowest / RIVALS
    last = min(shaft.fastest * RIVALS, reach)
    while speed < last and shaft.certainty >= 0:
        support, ceiling, next_rise = 0.0, 0.0, last
        for order in range(1, ORDERS + 1):
            k = min(int(order * speed + 0.5), reach)
            ceiling += ceilings[k] * _ORDER_WEIGHTS[order]
            next_rise = min(next_rise, rises[k] / order)
        for order in range(1, ORDERS + 1 if ceiling > MEASURED else 0):
            k, weights, places = int(order * speed + 0.5), 0.0, 0.0
            for source in range(2 if ceilings[min(k, reach)] else 0):
                if work[source, k]:
                    tolerance = MISS + MISS_IF_FAINT / work[source, k] + MISS_PER_BIN * k
                    miss = (work[2 + source, k] - order * speed) / (tolerance + MISS_PER_ORDER * order)
                    weight = work[source, k] * max(0.0, 1 - miss * miss) * _ORDER_WEIGHTS[order]
                    if source:
                        weight *= ENVELOPE_HIGH if order > LOW_ORDERS else ENVELOPE_LOW
                    if order > LOW_ORDERS:
                        weight *= shaft.trust
                    weights, places = weights + weight, places + weight * work[2 + source, k]
            shares[order], shares[ORDERS + order] = weights, places
            support += weights
        if support > MEASURED:
            # A fault near a whole order m offers lines at m, 2m, 3m..., so the largest family is left out.
            largest_share, left_out = 0.0, ORDERS + 1
            for family in range(shaft.family, ORDERS + 1):
                share = 0.0
                for order in range(family, ORDERS + 1, family):
                    share += shares[order]
                if share > largest_share:
                    largest_share, left_out = share, family
            support, moment, inertia = support - largest_share, 0.0, 0.0
            for order in range(1, ORDERS + 1):
                if order % left_out:
                    moment += order * shares[ORDERS + order]
                    inertia += order * order * shares[order]
            away = max(0.0, max(shaft.low / speed, speed / shaft.high) - 1)
            merit = support * max(LEAST_MERIT, 1 - AWAY_COST * away) + FAMILY_MERIT * largest_share
            if not shaft.slowest <= speed <= shaft.fastest:
                if support > max(MEASURED, out[RIVAL_SUPPORT]):
                    out[RIVAL], out[RIVAL_SUPPORT] = moment / inertia, support
            elif support > MEASURED:
                if speed > DISTINCT * out[SPEED]:
                    second = max(second, min(merit, best))
                if merit > best:
                    best, out[ERROR] = merit, PLACE_ERROR / math.sqrt(inertia) / speed
                    out[SPEED], out[SUPPORT] = moment / inertia, support
        speed += STEP + STEP_SHARE * speed
        while ceiling <= MEASURED and speed + STEP < next_rise:
            speed += STEP + STEP_SHARE * speed

    if shaft.low < shaft.high and second > CLOSE_SECOND * best:
        out[SPEED], out[SUPPORT] = assumed, 0
    if shaft.certainty == 0:
        out[SMEAR] = _smear(snr[SIGNAL], out[SPEED])
    if shaft.certainty > 0:
        out[SPEED], out[SUPPORT] = shaft.low, max(out[SUPPORT], shaft.certainty)
        out[RIVAL_SUPPORT] = out[ERROR] = 0
