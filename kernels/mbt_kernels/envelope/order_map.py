"""The order map: a comb as the network sees it, free of rate, speed, gain and geometry, and its measures.

Each candidate gets an image of wavelets by bands by harmonics, centred on the comb that fits it best. The
network has only to judge whether that comb is the candidate's fault.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from mbt_kernels._cpu import workspace
from mbt_kernels._cpu.jit import helper, spliced
from mbt_kernels._cpu.simd import LANES, keep_small, log, maximum, minimum, sqrt, transpose_tile
from mbt_kernels._cpu.workspace import in_place
from mbt_kernels.envelope import bank
from mbt_kernels.envelope.bank import BANDS, ENVELOPES, ROWS, SIGNAL
from mbt_kernels.envelope.combs import (
    ASSUMED_MISFIT,
    BASIS,
    CLEAN,
    HARMONICS,
    HIGHEST,
    MISFIT,
    NOISE,
    POWER,
    RATE,
    RAW,
    SLIP,
    SPREAD,
)
from mbt_kernels.envelope.peaks import MAINS_HZ
from mbt_kernels.envelope.rows import load_rows, store_rows
from mbt_kernels.envelope.speed import RIVAL_SUPPORT, SPEED, SUPPORT, Shaft

Floats = np.ndarray
Terms = dict[str, float]  # coefficients of BASIS


def _cells(h: int) -> dict[str, tuple[Terms, Terms, int, int]]:
    """For harmonic `h`: each cell's place, its reach to either side, its spectrum and its kind."""
    narrow, side = {"bin": 0.5, "rate": 3e-4 * h}, {"bin": 0.6, "shaft": 0.008}
    caged, window = {"bin": 0.6, "shaft": 0.015}, {"bin": 1.5, "rate": 0.003 * h}
    return {
        "line": ({"rate": h}, narrow, CLEAN, HIGHEST),
        "hump": ({"rate": h}, {"shaft": 0.06, "rate": 0.004 * h}, CLEAN, SPREAD),
        "shaft below": ({"rate": h, "shaft": -1}, side, CLEAN, HIGHEST),
        "shaft above": ({"rate": h, "shaft": 1}, side, CLEAN, HIGHEST),
        "cage below": ({"rate": h, "cage": -1}, caged, CLEAN, HIGHEST),
        "cage above": ({"rate": h, "cage": 1}, caged, CLEAN, HIGHEST),
        "second below": ({"rate": h, "load": -2}, caged, CLEAN, HIGHEST),
        "second above": ({"rate": h, "load": 2}, caged, CLEAN, HIGHEST),
        # Lines here belong to a slower comb, or to an element's spin.
        "half": ({"rate": h - 1 / 2}, narrow, CLEAN, HIGHEST),
        "third": ({"rate": h - 1 / 3}, narrow, CLEAN, HIGHEST),
        "quarter": ({"rate": h - 1 / 4}, narrow, RAW, HIGHEST),
        "between": ({"rate": h - 1 / 2}, {"rate": 0.5, "shaft": -0.2}, CLEAN, HIGHEST),
        "erased": ({"rate": h}, {"shaft": 0.1}, RAW, HIGHEST),
        "shaft": ({"shaft": h}, {"bin": 0.6, "shaft": 0.005 * h}, RAW, HIGHEST),
        "cage": ({"cage": h}, caged, CLEAN, HIGHEST),
        "anywhere": ({"rate": 2 * h - 1, "shaft": 1.2}, {"rate": 1}, CLEAN, HIGHEST),
        # The rest are measured, but no column of the image holds them as they are.
        "power": ({"rate": h}, window, CLEAN, POWER),
        "noise": ({"rate": h}, window, CLEAN, NOISE),
        "broad power": ({"rate": h}, {"bin": 3, "rate": 0.04 * h}, CLEAN, POWER),
        "shaft power": ({"shaft": h}, {"bin": 1.5, "shaft": 0.003 * h}, RAW, POWER),
        "shaft noise": ({"shaft": h}, {"bin": 1.5, "shaft": 0.003 * h}, RAW, NOISE),
        "masked power": ({"masked": h}, {"bin": 1.5}, RAW, POWER),
        "masked noise": ({"masked": h}, {"bin": 1.5}, RAW, NOISE),
        # The shaft's harmonics from the trough upwards, of which the masked line's own comb fills few
        "trough power": ({"trough": 1, "shaft": h - 1}, {"bin": 1.5}, RAW, POWER),
    }


COLUMN = {name: column for column, name in enumerate(_cells(1))}
CELLS = np.array(
    [
        [*(place.get(term, 0) for term in BASIS), *(reach.get(term, 0) for term in BASIS), plane, kind]
        for harmonic in range(1, HARMONICS + 1)
        for place, reach, plane, kind in _cells(harmonic).values()
    ],
    float,
)
_COLUMNS = len(COLUMN)
_LINE, _HALF, _QUARTER, _POWER, _NOISE, _BROAD, _SHAFT_POWER, _MASKED, _MASKED_NOISE, _TROUGH = (
    COLUMN[name]
    for name in (
        "line", "half", "quarter", "power", "noise", "broad power", "shaft power", "masked power",
        "masked noise", "trough power",
    )
)  # fmt: skip
# Columns of a patch: the SNRs, the depth, two views of the floor, and facts, one to each wavelet.
_DEPTH, _FLOOR, _FACTS, PATCH = _POWER, _POWER + 1, _POWER + 3, _POWER + 9
# The facts, in the order in which the network has learnt them. The first four are a candidate's `kinds`.
(
    TURNING, STANDING, ELEMENT, LOOSENESS, _OWN_MISFIT, _OWN_ASSUMED_MISFIT, _SPEED_SUPPORT, _RIVALRY,
    _REVOLUTIONS, _SPEED_RANGE, _ON_SHAFT, _ON_MAINS, _CARRIER, _SHARE, _LOG_SHARE, _TONE, _HALF_TONE,
    _QUARTER_TONE,
) = range(18)  # fmt: skip
KINDS = LOOSENESS + 1
SHAPE = (len(bank.VIEWS), BANDS, HARMONICS * PATCH)
_ROBUST, _WIDE, _PLAIN = bank.ROBUST.start, bank.WIDE.start, bank.PLAIN.start
_TAPER_WIDTHS = np.repeat([1.5 if view.squared else np.pi**2 / 8 for view in bank.VIEWS.values()], BANDS)
TREND_HARMONICS = 3
SCORELESS, TOWERING = 3.0, 200.0  # A line scores from this SNR, and no more than at so many times that.
NOISY = 3.0  # times the floor's power, which noise alone may add to the few bins of a line


class Measures(NamedTuple):
    """Of one comb. A depth is the modulation as a share of the mean envelope."""

    score: float  # sum of the logarithms of its lines' SNRs, in the whitened band that shows it best
    loud_score: float  # the same in the bands as they are, where tones beat too
    snr_db: float  # of its first three harmonics over the floor
    depth: float  # of a whitened band, by its first harmonic
    loud_depth: float  # of a band as it is, by any of three harmonics, times that band's share of the power
    sharpness: float  # share of the power near its lines that lies on them
    masked_depth: float  # of the line that was erased in its range, less what impacts once a turn explain


_SCORE, _LOUD_SCORE, _SNR_DB, _OWN_DEPTH, _LOUD_DEPTH, _SHARPNESS, _MASKED_DEPTH = range(
    len(Measures._fields)
)


class Maps(NamedTuple):
    images: Floats  # (n, candidates, *SHAPE)
    measures: Floats  # (n, candidates, fields of Measures)
    # (n, candidates + 1, 3, BANDS) in the signal's unit, with the shaft last: the first line, the first three
    # together, and the noise under those
    amplitudes: Floats


@functools.lru_cache(maxsize=512)
def constants_of(size: int, fs: float, length: int) -> Floats:
    """(3, ROWS): depth squared per unit of power, Gaussian noise's floor, and the carrier in bins."""
    # A line of amplitude a has the power (a / 2)² in each of as many bins as its taper is wide.
    constants = np.ones((3, ROWS), np.float32)
    constants[0, :ENVELOPES] = 4 * length / size / _TAPER_WIDTHS
    constants[1, :ENVELOPES] = bank.limits(size, fs).gaussian
    constants[2, :ENVELOPES].reshape(-1, BANDS)[:] = bank.centres(fs) * (size / fs)
    return constants


def work_array() -> Floats:
    return workspace.floats("map", HARMONICS * PATCH + 2, ROWS)


@in_place
def map_all(
    means: Floats, scales: np.ndarray, length: int, shafts: np.ndarray, combs: np.ndarray, cells: Floats,
    shaft: Shaft, kinds: Floats, constants: Floats, work: Floats, images: Floats, measures: np.ndarray,
    amplitudes: np.ndarray,
) -> None:  # fmt: skip
    """Fills the last three, as `Maps` has them. cells: by CELLS. kinds: (candidates, KINDS)."""
    keep_small()
    for item in range(len(means)):
        gain = scales[item, 2] * math.pi / length  # as in `Spectra.mean_envelopes`
        _measures(
            cells[item], means[item, _PLAIN:], gain, constants, work[-1], measures[item], amplitudes[item]
        )
        _images(cells[item], shafts[item], combs[item], shaft, kinds, constants, work, images[item])


@helper
def _score(cells: Floats, first: int, stop: int) -> float:
    keep_small()
    best = 1.0
    for row in range(first, stop):
        product = 1.0
        for at in range(0, len(cells), _COLUMNS):
            product *= min(max(cells[at + _LINE, row] / SCORELESS, 1.0), TOWERING)
        best = max(best, product)
    return math.log(best)


@spliced
def _measures(
    cells: Floats, envelopes: Floats, gain: float, constants: Floats, shares: Floats, out: np.ndarray,
    amplitudes: np.ndarray,
) -> None:  # fmt: skip
    keep_small()
    loudest = 1e-300
    for band in range(BANDS):
        loudest = max(loudest, envelopes[band])
    for band in range(BANDS):
        shares[band] = (envelopes[band] / loudest) * (envelopes[band] / loudest)
    for candidate in range(len(amplitudes)):
        own = cells[min(candidate, len(cells) - 1)]
        column = _POWER if candidate < len(cells) else _SHAFT_POWER
        for band in range(BANDS):
            row, power, noise = _PLAIN + band, 0.0, 0.0
            for at in range(column, TREND_HARMONICS * _COLUMNS, _COLUMNS):
                power, noise = power + own[at, row], noise + own[at + 1, row]
            scale = gain * envelopes[band] * math.sqrt(constants[0, row])
            amplitudes[candidate, 0, band] = scale * math.sqrt(own[column, row])
            amplitudes[candidate, 1, band] = scale * math.sqrt(power)
            amplitudes[candidate, 2, band] = scale * math.sqrt(noise)
    for candidate in range(len(cells)):
        own, snr = cells[candidate], 1.0
        depth = loud = narrow = broad = masked = 0.0
        for row in range(_PLAIN):
            snr = max(
                snr, (own[_LINE, row] + own[_COLUMNS + _LINE, row] + own[2 * _COLUMNS + _LINE, row]) / 3
            )
        for band in range(BANDS):
            wide, plain = _WIDE + band, _PLAIN + band
            depth = max(depth, own[_POWER, wide] - own[_NOISE, wide])
            for at in range(0, TREND_HARMONICS * _COLUMNS, _COLUMNS):
                loud = max(
                    loud, (own[at + _POWER, plain] - own[at + _NOISE, plain]) * shares[band] * shares[band]
                )
            for row, share in ((wide, 1.0), (plain, np.float64(shares[band]))):
                power = own[_MASKED, row] - NOISY * own[_MASKED_NOISE, row]
                if power <= 0:  # What whitening takes away altogether is a beat of tones.
                    break
                power -= min(own[_TROUGH, row], own[_COLUMNS + _TROUGH, row])
                masked = max(masked, power * constants[0, row] * share * share)
            narrow += own[_POWER, wide] + own[_COLUMNS + _POWER, wide]
            broad += own[_BROAD, wide] + own[_COLUMNS + _BROAD, wide]
        first, middle, last = np.intp(0), np.intp(_PLAIN), np.intp(ENVELOPES)
        measures = out[candidate]
        measures[_SCORE], measures[_LOUD_SCORE] = _score(own, first, middle), _score(own, middle, last)
        measures[_SNR_DB], measures[_OWN_DEPTH] = 10 * math.log10(snr), math.sqrt(depth * constants[0, _WIDE])
        measures[_LOUD_DEPTH], measures[_SHARPNESS] = (
            math.sqrt(loud * constants[0, _PLAIN]),
            narrow / (broad + 1e-30),
        )
        measures[_MASKED_DEPTH] = math.sqrt(masked)


@helper
def _nearness(place: float, spacing: float) -> float:
    """1 on a multiple of `spacing`, falling to 0 over a few bins."""
    keep_small()
    return (
        math.exp(-abs(place - spacing * int(place / spacing + 0.5)) / (1.5 + 0.002 * place))
        if spacing
        else 0.0
    )


@spliced
def _images(
    cells: Floats, speeds: np.ndarray, combs: np.ndarray, shaft: Shaft, kinds: Floats, constants: Floats,
    work: Floats, images: Floats,
) -> None:  # fmt: skip
    keep_small()
    shares, facts, width = work[-1], work[-2], HARMONICS * PATCH
    facts[_SPEED_SUPPORT], facts[_REVOLUTIONS] = min(speeds[SUPPORT], 12) / 6, math.log(speeds[SPEED] / 80)
    facts[_RIVALRY] = math.log(max(1.0, (speeds[RIVAL_SUPPORT] + 2) / (speeds[SUPPORT] + 2)))
    facts[_SPEED_RANGE] = 4 * math.log(shaft.high / shaft.low)
    for candidate in range(len(cells)):
        own, comb = cells[candidate], combs[candidate]
        for fact in range(KINDS):
            facts[fact] = kinds[candidate, fact]
        facts[_OWN_MISFIT], facts[_OWN_ASSUMED_MISFIT] = (
            min(comb[MISFIT] / SLIP, 4),
            min(comb[ASSUMED_MISFIT] / (2 * SLIP), 3),
        )
        for harmonic in range(HARMONICS):
            source, patch, place = harmonic * _COLUMNS * ROWS, harmonic * PATCH, comb[RATE] * (harmonic + 1)
            for column in range(_DEPTH):
                snr = minimum(load_rows(own, source + column * ROWS), 1e5)
                store_rows(work, (patch + column) * ROWS, log(snr * (1 / 3) + 1) * 0.5)
            power, noise = load_rows(own, source + _POWER * ROWS), load_rows(own, source + _NOISE * ROWS)
            depth = sqrt(maximum(power - noise, 0) * load_rows(constants, 0))
            store_rows(work, (patch + _DEPTH) * ROWS, log(depth * 10 + 1))
            store_rows(work, (patch + _FLOOR) * ROWS, log(noise) * 0.25 + 1.5)
            store_rows(
                work, (patch + _FLOOR + 1) * ROWS, log(noise / load_rows(constants, ROWS) * 0.25) * 0.5
            )
            facts[_ON_SHAFT] = _nearness(place, speeds[SPEED] * (shaft.certainty >= 0))
            facts[_ON_MAINS] = 0
            for hz in MAINS_HZ:
                facts[_ON_MAINS] = max(facts[_ON_MAINS], _nearness(place, hz * shaft.hertz))
            # Tones in the signal itself: waviness or electrical hum, whose beats are all the envelope shows.
            facts[_TONE], facts[_HALF_TONE] = work[patch + _LINE, SIGNAL], work[patch + _HALF, SIGNAL]
            facts[_QUARTER_TONE] = work[patch + _QUARTER, SIGNAL]
            for band in range(BANDS):
                facts[_CARRIER] = math.log(min(constants[2, band] / place, 100.0)) / 2 - 1
                facts[_SHARE], facts[_LOG_SHARE] = shares[band], math.log(max(shares[band], 1e-4)) / 4 + 0.5
                for column in range(PATCH - _FACTS):
                    for view in range(3):
                        work[patch + _FACTS + column, view * BANDS + band] = facts[3 * column + view]
        for first in range(0, ENVELOPES, LANES):
            for start in range(0, width, LANES):
                row, column = min(first, ENVELOPES - LANES), min(start, width - LANES)
                transpose_tile(
                    work,
                    column * ROWS + row,
                    ROWS,
                    images,
                    (candidate * ENVELOPES + row) * width + column,
                    width,
                )


def blank(image: Floats) -> Floats:
    """`image`, of SHAPE, with its lines sunk to the floor and its facts kept."""
    patches = image.reshape(*SHAPE[:2], HARMONICS, PATCH).copy()
    patches[..., :_DEPTH] = np.minimum(patches[..., :_DEPTH], math.log(1 / 3 + 1) / 2)
    patches[..., _DEPTH] = 0
    return patches.reshape(SHAPE)
