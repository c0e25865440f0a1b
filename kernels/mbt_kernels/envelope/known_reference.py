"""The lines of known sources as defined, in the way of `batched`. `known` explains each threshold.

What belongs to a recording is (n, 1), and its last axis grows where several rates or harmonics are asked.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mbt_kernels.arrays import Array, namespace
from mbt_kernels.envelope import bank
from mbt_kernels.envelope.batched import at, best, between, whole
from mbt_kernels.envelope.known import (
    IN_ENVELOPE,
    IN_SPECTRUM,
    LEAST_ERROR,
    LEAST_OFFSET,
    LOBE,
    MAINS_ERROR,
    NOISE_SNR,
    TALLEST,
    Measures,
    Sources,
)
from mbt_kernels.envelope.speed import ERROR, SPEED, SUPPORT

_WIDTH = 2 * LOBE + 1  # of a line, in bins


class _Range(NamedTuple):
    """Where a source is sought."""

    low: Array
    high: Array
    widest: float  # that it can be, at any speed
    harmonics: int
    shaft: Array | None  # whose harmonics are passed over

    def trials(self) -> tuple[Array, Array]:
        """(n, trials): rates whose last harmonics lie half a bin apart, and whether each is inside."""
        steps = namespace(self.low).arange(int(self.widest * self.harmonics * 2) + 1)
        count = whole((self.high - self.low) * self.harmonics * 2) + 1
        return self.low + (self.high - self.low) * (steps + 0.5) / count, steps < count

    def is_usable(self, places: Array, bins: int, lobes: int = 1) -> Array:
        """Whether each line lies inside a spectrum, and clear of the shaft's."""
        xp, is_inside = namespace(places), (places >= LOBE + 1) & (places < bins - LOBE - 1)
        if self.shaft is None:
            return is_inside
        nearest = self.shaft * xp.maximum(whole(places / self.shaft + 0.5), 1)
        return is_inside & (xp.abs(places - nearest) > lobes * LOBE + 0.5)

    def multiples(self, rate: Array) -> Array:
        return rate * namespace(rate).arange(1, self.harmonics + 1)


def _lobes(values: Array, places: Array) -> Array:
    """(n, places, _WIDTH, ...): the bins of each line."""
    return at(values, whole(places + 0.5)[..., None] + namespace(values).arange(-LOBE, LOBE + 1))


def _best_comb(snr: Array, sought: _Range, lead: int) -> tuple[Array, Array, Array]:
    """The rate, the score and the first lines' SNR, from `snr`, (n, bins, rows)."""
    xp, (rates, is_tried) = namespace(snr), sought.trials()
    product, first = xp.ones(1), xp.zeros(1)
    for harmonic in range(1, sought.harmonics + 1):
        height = at(snr, harmonic * rates + 0.5).astype(float)
        counts = (is_tried & sought.is_usable(harmonic * rates, snr.shape[1]))[..., None] & (
            height > NOISE_SNR
        )
        product = product * xp.where(counts, xp.minimum(height / NOISE_SNR, TALLEST), 1)
        if harmonic <= lead:
            first = xp.maximum(first, xp.where(counts, height, 0))
    # Among rates whose lines are all as tall as can count, the tallest wins.
    most = product.max(axis=(1, 2))[:, None]
    first, rate = best(xp.where(product == most[..., None], first, -1).max(axis=2), rates)
    return xp.where(most > 1, rate, (sought.low + sought.high) / 2), xp.log(most), first


def _impacts(
    spectra: bank.Spectra, sources: Sources, source: int, sought: _Range, length: int, depths: Array
) -> dict[str, Array]:
    xp, snr = namespace(depths), spectra.snr.swapaxes(1, 2)
    rate, score, first_snr = _best_comb(snr[..., bank.WHITENED], sought, int(sources.leads[source]))
    places = sought.multiples(rate)
    floors = at(spectra.floors.swapaxes(1, 2), places / sources.block + 0.5).astype(float)
    floors = xp.where(sought.is_usable(places, snr.shape[1])[..., None], floors, 0)
    lines = (_lobes(snr, places).sum(axis=2) * floors).sum(axis=1) * depths  # (n, ROWS), as squared depths
    under = _WIDTH * floors.sum(axis=1) * depths
    bands = np.s_[:, sources.first_band :]
    amplitude, noise = best(
        *((spectra.mean_envelopes(length) * xp.sqrt(each[:, bank.PLAIN]))[bands] for each in (lines, under))
    )
    excess = xp.maximum(lines - under, 0)[:, bank.WIDE][bands].max(axis=1, keepdims=True)
    depth, noise = xp.sqrt(excess / sought.harmonics), xp.where(amplitude > 0, noise, 0)
    return {
        "rate": rate,
        "score": score,
        "first_snr": first_snr,
        "depth": depth,
        "amplitude": amplitude,
        "noise": noise,
    }


def _best_tones(power: Array, sought: _Range) -> tuple[Array, Array]:
    """The rate whose harmonics are highest, and their power."""
    xp, (rates, is_tried) = namespace(power), sought.trials()
    lobes = min(sought.harmonics, 2)  # With several harmonics to go by, none need touch a line of the shaft.
    heights = xp.zeros_like(rates)
    for harmonic in range(1, sought.harmonics + 1):
        counts = is_tried & sought.is_usable(harmonic * rates, power.shape[1], lobes)
        heights += xp.where(counts, between(power, harmonic * rates), 0)
    height, rate = best(heights, rates)
    rate = xp.where(height > 0, rate, (sought.low + sought.high) / 2)
    places = sought.multiples(rate)
    lines = _lobes(power, places)
    is_skirt = xp.maximum(lines[..., 0], lines[..., -1]) > lines[..., LOBE - 1 : LOBE + 2].max(axis=-1)
    counts = sought.is_usable(places, power.shape[1], lobes) & ~is_skirt
    return rate, xp.where(counts, lines.sum(axis=-1), 0).sum(axis=1, keepdims=True)


def _best_sidebands(power: Array, centre: Array, sought: _Range) -> tuple[Array, Array]:
    """The distance of the pair of peaks whose lower is highest, and the power of that one."""
    xp = namespace(power)
    nearest = xp.maximum(sought.low, LEAST_OFFSET)
    distances = (whole(2 * nearest) + xp.arange(int(2 * sought.widest) + 2)) / 2

    def peak(places: Array) -> Array:
        left, top, right = (at(power, whole(places + 0.5) + side) for side in (-1, 0, 1))
        counts = sought._replace(shaft=None).is_usable(places, power.shape[1]) & (distances <= sought.high)
        return xp.where(counts & (top >= left) & (top >= right), left + top + right, 0)

    lower, distance = best(xp.minimum(peak(centre - distances), peak(centre + distances)), distances)
    return xp.where(lower > 0, distance, nearest), lower


def _ends(sources: Sources, source: int, speed: Array | float, error: Array | float) -> tuple[Array, Array]:
    (low, high), bins = sources.orders[source].tolist(), float(sources.bins[source])
    return (
        low * speed * (1 - error) + bins * (1 - MAINS_ERROR),
        high * speed * (1 + error) + bins * (1 + MAINS_ERROR),
    )


def _most_error(assumed_error: float, fastest: float) -> float:
    """A speed that is measured is off by less than a bin."""
    return max(assumed_error, LEAST_ERROR + 1 / fastest)


def most_trials(sources: Sources, assumed_error: float, fastest: float) -> int:
    """The rates that are tried for one source, at most."""
    error, most = _most_error(assumed_error, fastest), 0.0
    for source, harmonics in enumerate(sources.harmonics.tolist()):
        low, high = _ends(sources, source, fastest, error)
        most = max(most, (high - low) * harmonics, 2 * sources.carriers[source] * fastest * error)
    return math.ceil(2 * most) + 2


def find(
    spectra: bank.Spectra,
    sources: Sources,
    shafts: Array,
    assumed_error: float,
    length: int,
    depths: np.ndarray,
    fastest: float,
) -> tuple[Array, Array]:
    """As `known.find`. `sources` and `depths` are on the host. fastest: the most that a speed may be."""
    xp, speed, power = namespace(shafts), shafts[:, SPEED, None], spectra.power
    error = xp.where(shafts[:, SUPPORT] > 0, LEAST_ERROR + shafts[:, ERROR], assumed_error)[:, None]
    most_error = _most_error(assumed_error, fastest)
    per_tone = spectra.scales[:, 2:] ** 2 * (4 / (length * power.shape[1]))  # squared amplitude, per power

    def noise_at(places: Array) -> Array:
        floors = at(spectra.power_floors, places / sources.block + 0.5)
        return xp.sqrt(_WIDTH * floors.sum(axis=1, keepdims=True) * per_tone)

    out = xp.zeros((len(shafts), len(sources.forms), len(Measures._fields)))
    for source, form in enumerate(sources.forms.tolist()):
        low, high = _ends(sources, source, fastest, most_error)
        shaft = speed if sources.avoids_shaft[source] else None
        sought = _Range(
            *_ends(sources, source, speed, error), high - low, int(sources.harmonics[source]), shaft
        )
        if form == IN_ENVELOPE:
            own = _impacts(spectra, sources, source, sought, length, xp.asarray(depths))
        elif form == IN_SPECTRUM:
            rate, lines = _best_tones(power, sought)
            own = {
                "rate": rate,
                "amplitude": xp.sqrt(lines * per_tone),
                "noise": noise_at(sought.multiples(rate)),
            }
        else:
            order = float(sources.carriers[source])
            ends = order * speed * (1 - error), order * speed * (1 + error)
            centre, tone = _best_tones(power, _Range(*ends, 2 * order * fastest * most_error, 1, None))
            rate, lines = _best_sidebands(power, centre, sought)
            own = {"rate": rate, "amplitude": xp.sqrt(lines * per_tone), "noise": noise_at(centre)}
            own["carrier"] = xp.sqrt(tone * per_tone)
        for name, values in own.items():
            out[:, source, Measures._fields.index(name)] = values[:, 0]

    noise = xp.zeros((len(shafts), max(0, len(sources.noise_edges) - 1)))
    for band, (first, stop) in enumerate(pairwise(sources.noise_edges.tolist())):
        noise[:, band] = spectra.power_floors[:, first:stop].sum(axis=1)
    return out, xp.sqrt(noise * sources.block * per_tone / 2)
