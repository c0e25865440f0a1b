"""The lines of known sources, such as a gear or a belt, each sought within a narrow range of rates.

Places are fractional bins. `known_reference` says the same in plain array code.
"""

import math
from typing import NamedTuple

import numpy as np

from mbt_kernels._cpu.jit import helper, spliced
from mbt_kernels._cpu.simd import keep_small
from mbt_kernels._cpu.workspace import brief
from mbt_kernels.envelope.bank import BANDS, PLAIN, WHITENED, WIDE, Spectra
from mbt_kernels.envelope.speed import ERROR, SPEED, SUPPORT

IN_ENVELOPE, IN_SPECTRUM, ROUND_A_TONE = range(3)  # where a source is sought
LOBE = 2  # bins to either side of a line that hold its power, under the taper
LEAST_ERROR = 0.002  # of a speed that is measured, as a share
NOISE_SNR, TALLEST = 3.0, 200.0  # A line scores the logarithm of its SNR over the first, up to the second.
MAINS_ERROR = 0.004  # The grid keeps its frequency within this share.
LEAST_OFFSET = 3  # bins between a tone and a sideband that can be told from it
_PLAIN, _WIDE, _WHITENED = PLAIN.start, WIDE.start, WHITENED.stop


class Sources(NamedTuple):
    """What is sought in the recordings of one setting."""

    forms: np.ndarray  # (sources,) IN_ENVELOPE, IN_SPECTRUM or ROUND_A_TONE
    has_tones: bool  # whether any is of the last two
    harmonics: np.ndarray  # (sources,) how many are measured
    leads: np.ndarray  # (sources,) one of so many first harmonics must show, or the comb is a faster source's
    orders: np.ndarray  # (sources, 2) the range of the rate; for sidebands, of their distance from the tone
    bins: np.ndarray  # (sources,) added to that range, for a rate that follows the mains
    carriers: np.ndarray  # (sources,) the order of the tone that sidebands lie round
    avoids_shaft: np.ndarray  # (sources,) whether lines on the shaft's own harmonics are passed over
    first_band: int  # the lowest carrier band in which impacts count
    block: int  # bins between the floors
    noise_edges: np.ndarray  # the first floor of each band of noise, and the end of the last


class Measures(NamedTuple):
    """Of one source. An amplitude is that of all the harmonics together."""

    rate: float
    score: float  # of impacts, in the whitened envelope that shows them best
    first_snr: float  # there, of the highest of their leading lines
    depth: float  # of their modulation, as a share of the mean envelope
    amplitude: float  # in the signal's unit
    noise: float  # the amplitude of the noise under it
    carrier: float  # the amplitude of the tone that sidebands lie round


_RATE, _SCORE, _FIRST_SNR, _DEPTH, _AMPLITUDE, _NOISE, _CARRIER = range(len(Measures._fields))


def find(
    spectra: Spectra,
    sources: Sources,
    shafts: np.ndarray,
    assumed_error: float,
    length: int,
    depths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """(n, sources, fields of Measures), and (n, bands of noise): the RMS of the floor in each.

    shafts: as `speed.find` gives them. assumed_error: of a speed that no line supports, as a share.
    depths: (ROWS,) squared, per power.
    """
    out = np.zeros((len(shafts), len(sources.forms), len(Measures._fields)))
    noise = np.empty((len(shafts), max(0, len(sources.noise_edges) - 1)))
    _, snr, floors, means, power, power_floors, scales = spectra
    find_impacts(
        sources, shafts, assumed_error, scales, length, snr, floors, means, depths, power_floors,
        power.shape[1], out, noise,
    )  # fmt: skip
    add_tones(spectra, sources, shafts, assumed_error, length, out)
    return out, noise


def add_tones(
    spectra: Spectra, sources: Sources, shafts: np.ndarray, assumed_error: float, length: int, out: np.ndarray
) -> None:
    """Fill the rows of `out` that `find_impacts` leaves."""
    if sources.has_tones:  # Without a plant there are none, and their kernel is never compiled.
        _find_tones(
            sources, shafts, assumed_error, spectra.scales, length, spectra.power, spectra.power_floors, out
        )


@helper
def _error(shaft: np.ndarray, assumed_error: float) -> float:
    return LEAST_ERROR + shaft[ERROR] if shaft[SUPPORT] else assumed_error


@spliced
def _range(sources: Sources, source: int, speed: float, error: float) -> tuple[float, float, float]:
    """The least and the most rate, and the shaft whose harmonics are passed over, or 0."""
    low = sources.orders[source, 0] * speed * (1 - error) + sources.bins[source] * (1 - MAINS_ERROR)
    high = sources.orders[source, 1] * speed * (1 + error) + sources.bins[source] * (1 + MAINS_ERROR)
    return low, high, speed if sources.avoids_shaft[source] else 0.0


@helper
def _per_tone(gain: float, length: int, bins: int) -> float:
    """A tone's squared amplitude, per unit of `Spectra.power`."""
    return gain * gain * 4 / (length * bins)


@brief
def find_impacts(
    sources: Sources, shafts: np.ndarray, assumed_error: float, scales: np.ndarray, length: int,
    snr: np.ndarray, floors: np.ndarray, means: np.ndarray, depths: np.ndarray, power_floors: np.ndarray,
    bins: int, out: np.ndarray, noise_rms: np.ndarray,
) -> None:  # fmt: skip
    """The sources IN_ENVELOPE, and the noise. `out` starts as zeros."""
    keep_small()
    edges = sources.noise_edges
    for item in range(len(shafts)):
        gain, error = scales[item, 2], _error(shafts[item], assumed_error)
        for band in range(noise_rms.shape[1]):
            under = 0.0
            for edge in range(edges[band], min(edges[band + 1], power_floors.shape[1])):
                under += power_floors[item, edge]
            noise_rms[item, band] = math.sqrt(under * sources.block * _per_tone(gain, length, bins) / 2)
        for source in range(len(sources.forms)):
            if sources.forms[source] != IN_ENVELOPE:
                continue
            low, high, shaft = _range(sources, source, shafts[item, SPEED], error)
            own, count = out[item, source], sources.harmonics[source]
            rate, score, first_snr = _best_comb(snr[item], low, high, count, sources.leads[source], shaft)
            own[_RATE], own[_SCORE], own[_FIRST_SNR] = rate, score, first_snr
            for band in range(sources.first_band, BANDS):
                row = _PLAIN + band
                envelope = means[item, row] * gain * math.pi / length
                lines, under = _in_envelope(
                    snr[item, row], floors[item, row], sources.block, rate, count, shaft
                )
                if envelope * math.sqrt(lines * depths[row]) > own[_AMPLITUDE]:
                    own[_AMPLITUDE] = envelope * math.sqrt(lines * depths[row])
                    own[_NOISE] = envelope * math.sqrt(under * depths[row])
                row = _WIDE + band
                lines, under = _in_envelope(
                    snr[item, row], floors[item, row], sources.block, rate, count, shaft
                )
                own[_DEPTH] = max(own[_DEPTH], math.sqrt(max(0.0, lines - under) * depths[row] / count))


@brief
def _find_tones(
    sources: Sources, shafts: np.ndarray, assumed_error: float, scales: np.ndarray, length: int,
    power: np.ndarray, floors: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """The sources IN_SPECTRUM and ROUND_A_TONE."""
    keep_small()
    for item in range(len(shafts)):
        per_tone, error = (
            _per_tone(scales[item, 2], length, power.shape[1]),
            _error(shafts[item], assumed_error),
        )
        for source in range(len(sources.forms)):
            if sources.forms[source] == IN_ENVELOPE:
                continue
            low, high, shaft = _range(sources, source, shafts[item, SPEED], error)
            own, under = out[item, source], 0.0
            if sources.forms[source] == IN_SPECTRUM:
                rate, lines = _best_tones(power[item], low, high, sources.harmonics[source], shaft)
                for harmonic in range(1, sources.harmonics[source] + 1):
                    under += _floor_under(floors[item], sources.block, harmonic * rate)
            else:
                centre = sources.carriers[source] * shafts[item, SPEED]
                centre, tone = _best_tones(
                    power[item], centre * (1 - error), centre * (1 + error), np.intp(1), 0.0
                )
                rate, lines = _best_sidebands(power[item], centre, max(low, LEAST_OFFSET), high)
                own[_CARRIER], under = (
                    math.sqrt(tone * per_tone),
                    _floor_under(floors[item], sources.block, centre),
                )
            own[_RATE], own[_AMPLITUDE], own[_NOISE] = (
                rate,
                math.sqrt(lines * per_tone),
                math.sqrt(under * per_tone),
            )


@helper
def _is_usable(place: float, bins: int, shaft: float, lobes: int = 1) -> bool:
    """Whether a line lies inside a spectrum, and clear of the harmonics of `shaft` if that is given."""
    if not LOBE + 1 <= place < bins - LOBE - 1:
        return False
    return shaft == 0 or abs(place - shaft * max(1, int(place / shaft + 0.5))) > lobes * LOBE + 0.5


@helper
def _best_comb(
    snr: np.ndarray, low: float, high: float, count: int, lead: int, shaft: float
) -> tuple[float, float, float]:
    """The rate, the score and the first lines' SNR."""
    keep_small()
    best, best_rate, best_first = 1.0, (low + high) / 2, 0.0
    steps = int((high - low) * count * 2) + 1
    for step in range(steps):
        rate = low + (high - low) * (step + 0.5) / steps
        for row in range(_WHITENED):
            product, first = 1.0, 0.0
            for harmonic in range(1, count + 1):
                height = snr[row, min(int(harmonic * rate + 0.5), snr.shape[1] - 1)]
                if height > NOISE_SNR and _is_usable(harmonic * rate, snr.shape[1], shaft):
                    product *= min(height / NOISE_SNR, TALLEST)
                    first = max(first, height) if harmonic <= lead else first
            # Among rates whose lines are all as tall as can count, the tallest wins.
            if product > best or (product == best and first > best_first):
                best, best_rate, best_first = product, rate, first
    return best_rate, math.log(best), best_first


@helper
def _floor_under(floors: np.ndarray, block: int, place: float) -> float:
    """The power of the noise in the bins of one line."""
    return (2 * LOBE + 1) * floors[min(int(place / block + 0.5), len(floors) - 1)]


@helper
def _in_envelope(
    snr: np.ndarray, floors: np.ndarray, block: int, rate: float, count: int, shaft: float
) -> tuple[float, float]:
    """The power of a comb's lines in one envelope, and of the noise under them."""
    keep_small()
    lines = under = 0.0
    for harmonic in range(1, count + 1):
        if _is_usable(harmonic * rate, len(snr), shaft):
            floor = _floor_under(floors, block, harmonic * rate)
            lines, under = lines + _lobe(snr, harmonic * rate) * floor / (2 * LOBE + 1), under + floor
    return lines, under


@helper
def _lobe(values: np.ndarray, place: float) -> float:
    keep_small()
    total = 0.0
    for k in range(int(place + 0.5) - LOBE, int(place + 0.5) + LOBE + 1):
        total += values[k]
    return total


@helper
def _best_tones(power: np.ndarray, low: float, high: float, count: int, shaft: float) -> tuple[float, float]:
    """The rate whose harmonics are highest, and their power."""
    keep_small()
    best, best_rate = 0.0, (low + high) / 2
    lobes = min(count, 2)  # With several harmonics to go by, none need touch a line of the shaft.
    steps = int((high - low) * count * 2) + 1
    for step in range(steps):
        rate, height = low + (high - low) * (step + 0.5) / steps, 0.0
        for harmonic in range(1, count + 1):
            if _is_usable(harmonic * rate, len(power), shaft, lobes):
                k = int(harmonic * rate)
                height += power[k] + (harmonic * rate - k) * (power[k + 1] - power[k])
        if height > best:
            best, best_rate = height, rate
    lines = 0.0
    for harmonic in range(1, count + 1):
        k = int(harmonic * best_rate + 0.5)
        if _is_usable(harmonic * best_rate, len(power), shaft, lobes):
            is_skirt = max(power[k - LOBE], power[k + LOBE]) > max(power[k - 1], power[k], power[k + 1])
            lines += 0.0 if is_skirt else _lobe(power, harmonic * best_rate)
    return best_rate, lines


@helper
def _best_sidebands(power: np.ndarray, centre: float, nearest: float, furthest: float) -> tuple[float, float]:
    """The distance of the pair of peaks whose lower is highest, and the power of that one."""
    keep_small()
    best, best_distance = 0.0, nearest
    for step in range(int(2 * nearest), int(2 * furthest) + 1):
        below, above = centre - step / 2, centre + step / 2
        if _is_usable(below, len(power), 0.0) and _is_usable(above, len(power), 0.0):
            lower = min(_peak(power, int(below + 0.5)), _peak(power, int(above + 0.5)))
            if lower > best:
                best, best_distance = lower, step / 2
    return best_distance, best


@helper
def _peak(power: np.ndarray, k: int) -> float:
    """The power of a line that peaks at a bin, or 0 on the skirt of another."""
    is_peak = power[k] >= power[k - 1] and power[k] >= power[k + 1]
    return power[k - 1] + power[k] + power[k + 1] if is_peak else 0.0
