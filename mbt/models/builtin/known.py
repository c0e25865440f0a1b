"""The lines that a machine explains: measured for its trends, and taken out before a bearing is searched."""

import functools
import math
from bisect import bisect
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from mbt.analysis.shaft import LOWEST_RING_HZ
from mbt.core.answer import Line, record
from mbt.core.bearing import Bearing
from mbt.core.levels import BAND_EDGES
from mbt.core.machine import CAGE, IMPACTS, PATTERNS, SIDEBANDS, TONE, Rate
from mbt_kernels.arrays import Array, to_host
from mbt_kernels.envelope import bank, known, speed
from mbt_kernels.envelope.known import LOBE
from mbt_kernels.envelope.peaks import LINE

_FORMS = {IMPACTS: known.IN_ENVELOPE, TONE: known.IN_SPECTRUM, SIDEBANDS: known.ROUND_A_TONE}
_CLEAR_SCORE, _CLEAR_LINE = 6.0, 12.0  # of impacts that stand out: their comb's, and one early line's SNR
_OVER_NOISE = 3.0  # times the noise's amplitude, for a tone to stand out
_LEAST_SIDEBAND = 0.05  # of its tone: 26 dB down, where analysts begin to suspect a rotor bar
_SAME_RATE = 0.01
_RACE_SLIP, _CAGE_SLIP = 0.01, 0.025  # how far each strays from its kinematic rate
_ODD_ONE_OUT = 4.0  # times its neighbours' power. A harmonic that is higher holds another source's line too.
_NARROW = 1.1  # A range of speeds within this ratio seldom holds two shafts.
_CLEARER = math.log(10)  # The tones at one speed must stand this much higher than at any other.
_OVERTONES = 0.1  # of a line's power. A swell's third and fourth harmonics hold a hundredth.
_BEYOND_CHANCE = 5.0  # standard deviations of a sum of noise
_LATE, _FADED = slice(16, 48), 20.0  # Slip leaves these harmonics this many times weaker than the first.
_SHAFT_PATTERNS = (("unbalance", 1), ("misalignment", 2))
_SMOOTH_HARMONICS = 2  # A swell has no more, and so few tell a rate no better than it is known.


class Known(NamedTuple):
    """What is sought under one setting."""

    rates: tuple[Rate, ...]
    sources: known.Sources
    parts: list[tuple[str, float, float]]  # each part of the bearings, and a range of its orders
    noise_tops: list[float]  # Hz, of the bands in which housings ring


@functools.lru_cache(maxsize=1024)
def sought(rates: tuple[Rate, ...], bearings: tuple[Bearing, ...], fs: float, size: int, block: int) -> Known:
    """The machine's `rates`, the bearings' cage and the noise, on the bins of a `bank.Grid`."""
    (rates, sources, parts, noise_edges), hertz = _sought_in_hertz(rates, bearings, fs), fs / size
    starts = [round(edge / (block * hertz)) for edge in noise_edges]
    if any(low >= high for low, high in pairwise(starts)):
        starts, noise_edges = [], []
    sources = sources._replace(bins=sources.bins / hertz, block=block, noise_edges=np.array(starts, np.intp))
    return Known(rates, sources, parts, noise_edges[1:])


@functools.lru_cache(maxsize=256)
def _sought_in_hertz(
    rates: tuple[Rate, ...], bearings: tuple[Bearing, ...], fs: float
) -> tuple[tuple[Rate, ...], known.Sources, list[tuple[str, float, float]], list[float]]:
    """As `Known`, with bins of 1 Hz, and with all the edges of the bands of noise."""
    parts = [
        (part, low * (1 - _RACE_SLIP), high * (1 + _RACE_SLIP))
        for bearing in bearings
        for part, ranges in bearing.strike_ranges.items()
        for low, high in ranges
    ]
    if cages := [order for bearing in bearings for order in bearing.order_ranges["ftf"] if order < 1]:
        parts.append((CAGE, min(cages) * (1 - _CAGE_SLIP), max(cages) * (1 + _CAGE_SLIP)))
        rates = (*rates, Rate(CAGE, "", *parts[-1][1:]))
    patterns = [PATTERNS[rate.pattern] for rate in rates]
    edges = [edge for edge in BAND_EDGES if LOWEST_RING_HZ <= edge < 0.4 * fs]
    sources = known.Sources(
        np.array([_FORMS[pattern.form] for pattern in patterns], np.int64),
        any(pattern.form != IMPACTS for pattern in patterns),
        np.array([pattern.harmonics for pattern in patterns], np.int64),
        np.array([pattern.lead for pattern in patterns], np.int64),
        np.array([(rate.low, rate.high) for rate in rates], float).reshape(-1, 2),
        np.array([rate.hertz for rate in rates], float),
        np.array([rate.carrier for rate in rates], float),
        np.array([not _is_whole_order(rate) for rate in rates], bool),
        min(bisect(bank.centres(fs).tolist(), LOWEST_RING_HZ), bank.BANDS - 2),
        1,
        np.empty(0, np.intp),
    )
    return rates, sources, parts, [*edges, min(2 * edges[-1], fs / 2)] if edges else []


def _is_whole_order(rate: Rate) -> bool:
    is_one_order = rate.low == rate.high and rate.low > 0
    return is_one_order and math.isclose(rate.low, round(rate.low), rel_tol=1e-6)


def settled_speed(spectra: bank.Spectra, item: int, chosen: Known, shaft: speed.Shaft) -> np.ndarray | None:
    """Of the speeds that a range leaves open, the one at which the machine's own tones show.

    A driven shaft's lines compete with the first one's, but a mesh lies at a multiple of one speed alone.
    It gives a row of `speed.find`, or None.
    """
    follow = [PATTERNS[rate.pattern].form == TONE and not rate.hertz for rate in chosen.rates]
    if not any(follow):
        return None
    one = spectra.on_host(slice(item, item + 1))
    pieces = math.ceil(math.log(shaft.fastest / shaft.slowest, _NARROW))
    trials = []
    for low, high in pairwise(np.geomspace(shaft.slowest, shaft.fastest, pieces + 1).tolist()):
        (row,) = speed.find(one.snr, shaft._replace(slowest=low, fastest=high, low=low, high=high))
        if row[speed.SUPPORT]:
            (rows,), _ = known.find(one, chosen.sources, row[None], 0.0, 1, np.zeros(bank.ROWS, np.float32))
            sought_lines = map(known.Measures._make, rows.tolist())
            tones = (
                each
                for each in compress(sought_lines, follow)
                if each.noise and each.amplitude > _OVER_NOISE * each.noise
            )
            trials.append((sum(math.log(each.amplitude / each.noise) for each in tones), row))
    if not trials:
        return None
    score, best = max(trials, key=lambda trial: trial[0])
    others = (each for each, row in trials if abs(row[speed.SPEED] / best[speed.SPEED] - 1) > _SAME_RATE)
    if score < max(others, default=0) + _CLEARER:
        return None
    best[speed.RIVAL_SUPPORT] = 0  # The rival is the shaft that has just been ruled out.
    return best


def lines_of(
    chosen: Known, measured: list[list[float]], snr: Array, item: int, shaft: float, hertz: float
) -> tuple[list[Line], np.ndarray | None]:
    """One recording's lines, and `snr[item]` without those of the impacts that stand out, if there are any.

    measured: its rows of `known.find`. shaft: in bins. hertz: per bin.
    """
    lines = [
        _line(rate, record(known.Measures, row), hertz)
        for rate, row in zip(chosen.rates, measured, strict=True)
    ]
    raw = rest = None  # Its spectra on the host, as they are and after erasing
    for index, rate in enumerate(chosen.rates):
        if not lines[index].stands_out:
            continue
        raw = to_host(snr[item]) if raw is None else raw
        _attribute(index, lines, raw, shaft * hertz, chosen, hertz)
        pattern = PATTERNS[lines[index].pattern]
        is_shaft = (rate.low, rate.high) == (1, 1)  # The search for the bearing sets those aside itself.
        if lines[index].stands_out and pattern.is_erased and not is_shaft:
            rest = raw.copy() if rest is None else rest
            _erase(rest[: bank.ENVELOPES], lines[index].rate / hertz, pattern.is_smooth)
    return lines, rest


def noise_lines(chosen: Known, levels: list[float]) -> list[Line]:
    return [
        record(Line, ("noise", None, top, rms, 0.0, 0.0, None))
        for top, rms in zip(chosen.noise_tops, levels, strict=True)
    ]


def _attribute(
    index: int, lines: list[Line], snr: np.ndarray, shaft_hz: float, chosen: Known, hertz: float
) -> None:
    """Sink a line that stands out if another source makes it, or else name its rival."""
    rate, line = chosen.rates[index], lines[index]
    pattern, rival = PATTERNS[line.pattern], _rival(line, shaft_hz, chosen)
    is_borrowed = rate.carrier and _lie_on_a_tone(line, rate.carrier * shaft_hz, lines, LOBE * hertz)
    is_struck = pattern.is_smooth and rival and _has_overtones(snr, line.rate / hertz)
    is_cage = (
        rival == CAGE and not pattern.is_smooth and lines[-1].stands_out and _slips(snr, line.rate / hertz)
    )
    if is_cage:  # whose line is the last
        lines[-1] = lines[-1]._replace(rival=line.pattern)
    if is_borrowed or is_struck or is_cage or _is_explained(index, lines):
        lines[index] = line.sunk()
    else:
        lines[index] = line._replace(rival=rival or line.rival)


def _rival(line: Line, shaft_hz: float, chosen: Known) -> str | None:
    """What else makes a line of this form at this rate."""
    pattern, order = PATTERNS[line.pattern], line.rate / shaft_hz
    if pattern.form == TONE:
        return next((name for name, own in _SHAFT_PATTERNS if abs(order / own - 1) < known.LEAST_ERROR), None)
    if not pattern.is_erased:
        return None
    orders = order, order * pattern.lead
    return next((part for each in orders for part, low, high in chosen.parts if low <= each <= high), None)


def _has_overtones(snr: np.ndarray, rate: float) -> bool:
    """Whether a line has the third and fourth harmonics of impacts, which a swell lacks. `rate` is in bins.

    They are summed over the width to which a bearing's slip may smear them.
    """
    envelopes = snr[bank.WIDE]
    row = envelopes[envelopes[:, round(rate) - LOBE : round(rate) + LOBE + 1].max(axis=1).argmax()]

    def around(harmonic: int) -> np.ndarray:
        place, reach = harmonic * rate, LOBE + _RACE_SLIP * harmonic * rate
        return row[max(0, round(place - reach)) : round(place + reach) + 1] - 1

    overtones = np.r_[around(3), around(4)]
    return overtones.sum() > max(_OVERTONES * around(1).sum(), _BEYOND_CHANCE * math.sqrt(len(overtones)))


def _slips(snr: np.ndarray, rate: float) -> bool:
    """Whether a comb's later lines have smeared away, as a cage's do. Teeth and belts keep time."""
    heights = _harmonics(snr, rate, _LATE.stop)[1][bank.WHITENED].max(axis=0)
    late = heights[_LATE]
    return len(late) > 0 and heights[: _LATE.start].max() > _FADED * np.percentile(late, 75)


def _line(rate: Rate, measured: known.Measures, hertz: float) -> Line:
    if PATTERNS[rate.pattern].form != IMPACTS:
        floor, depth = max(_OVER_NOISE * measured.noise, _LEAST_SIDEBAND * measured.carrier), 0.0
    elif measured.score >= _CLEAR_SCORE and measured.first_snr >= _CLEAR_LINE:
        floor, depth = measured.noise, measured.depth
    else:
        floor, depth = max(measured.amplitude, measured.noise), 0.0
    return Line(
        rate.pattern, rate.shaft or None, measured.rate * hertz, max(measured.amplitude, floor), floor, depth
    )


def _is_explained(index: int, lines: list[Line]) -> bool:
    """Whether a line's impacts are every so many of another's. Of two at one rate, the first is kept."""
    line = lines[index]
    if not (line.stands_out and PATTERNS[line.pattern].form == IMPACTS):
        return False
    for place, other in enumerate(lines):
        pattern = PATTERNS[other.pattern]
        if place == index or not other.stands_out or pattern.form != IMPACTS or pattern.is_smooth:
            continue
        multiple = round(line.rate / other.rate)
        is_first = multiple == 1 and index < place
        if multiple and not is_first and abs(line.rate / (multiple * other.rate) - 1) < _SAME_RATE:
            return True
    return False


def _lie_on_a_tone(sidebands: Line, centre: float, lines: list[Line], width: float) -> bool:
    """Whether both are harmonics of another source that is as high, as a belt's may be. Rates are in Hz."""
    tones = (line for line in lines if PATTERNS[line.pattern].form == TONE and line.stands_out)
    harmonics = [
        harmonic * tone.rate
        for tone in tones
        if tone.amplitude >= sidebands.amplitude
        for harmonic in range(1, PATTERNS[tone.pattern].harmonics + 1)
    ]
    places = centre - sidebands.rate, centre + sidebands.rate
    return all(any(abs(place - harmonic) <= width for harmonic in harmonics) for place in places)


def _erase(snr: np.ndarray, rate: float, is_smooth: bool) -> None:
    """Sink the harmonics of a rate in bins to the floor of the envelopes, (rows, bins)."""
    places, heights = _harmonics(snr, rate, _SMOOTH_HARMONICS if is_smooth else snr.shape[1])
    # A belt's odd and even harmonics differ, so each is held against the next but one to either side.
    beside = np.pad(heights, ((0, 0), (2, 2)))
    usual = np.maximum(beside[:, :-4], beside[:, 4:])
    is_own = heights > LINE if is_smooth else (usual > LINE / 2) & (heights <= _ODD_ONE_OUT * usual)
    # The taper's side lobes fall with the fourth power of the distance.
    reaches = np.minimum(LOBE + (heights / 16) ** 0.25, max(LOBE, rate / 4)).astype(np.intp)
    for offset in range(-reaches.max(initial=0), reaches.max(initial=0) + 1):
        rows, harmonics = np.nonzero(is_own & (reaches >= abs(offset)))
        bins = np.clip(places[harmonics] + offset, 0, snr.shape[1] - 1)
        snr[rows, bins] = np.minimum(snr[rows, bins], 1)


def _harmonics(rows: np.ndarray, rate: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The bin of each, and its SNR, (rows, harmonics). Each line that is found tells where the next lies."""
    snr = rows[bank.WHITENED].max(axis=0)
    places: list[int] = []
    moment = inertia = 0.0
    while len(places) < most and (place := round((len(places) + 1) * rate)) < len(snr) - 2 * LOBE:
        harmonic, start = len(places) + 1, max(0, place - LOBE)
        peak = start + int(snr[start : place + LOBE + 1].argmax())
        if snr[peak] > _CLEAR_LINE and harmonic > _SMOOTH_HARMONICS:
            moment, inertia = moment + harmonic * peak, inertia + harmonic**2
            rate = moment / inertia
        places.append(place)
    bins = np.array(places, np.intp)
    return bins, rows[:, bins[:, None] + np.arange(-LOBE, LOBE + 1)].max(axis=2)
