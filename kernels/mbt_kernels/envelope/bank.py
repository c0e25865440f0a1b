"""The three wavelets in analytic form, on one grid of carrier bands, and the layout of their spectra."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from mbt_kernels.arrays import Array, to_host
from mbt_kernels.cwt.filters import WAVELETS, wavelet
from mbt_kernels.envelope.long_fft import long_size

Table = TypeVar("Table")

BANDS = 8
ENVELOPES = len(WAVELETS) * BANDS
SIGNAL = ENVELOPES  # One more row holds the low end of the signal's own spectrum.
ROWS = ENVELOPES + 1
CUT_OFF = 0.1  # A filter ends where its gain falls below this share of its peak.
DYNAMIC_RANGE = 1e-8  # Below this share of the mean power lies rounding, which repeats as a tone does.
LEAST_FLOOR = 0.05  # share of the floor that Gaussian noise would give; stops 0/0 on noiseless input
# A floor is a mean of power cut at CLIP times that mean, starting from the mean of fourth roots.
CLIP = 3.0
CLIPPED_MEAN = 0.9405  # what that settles at for exponential noise of mean 1
FOURTH_ROOT_MEAN = 0.9064  # of the same noise
_ALIGNED = 16  # the widest vector
_SHORT = 1 << 17  # points of a transform whose tables take under 3 MB


class View(NamedTuple):
    ceiling: float  # power over the floor at which tones are clipped, after whitening; 0 for neither
    squared: bool  # whether the envelope is the squared magnitude or the magnitude


# morl and cmor have nearly one shape, so each wavelet gets its own job. The first resists knocks and bursts.
# The wide mexh gathers short, weak impacts. The third is the analyst's envelope, in the signal's unit, and
# keeps impacts so regular that their spectrum is all tones.
VIEWS = dict(zip(WAVELETS, (View(3, False), View(10, True), View(0, False)), strict=True))
ROBUST, WIDE, PLAIN = (slice(view * BANDS, (view + 1) * BANDS) for view in range(3))  # their rows
WHITENED = slice(ROBUST.start, WIDE.stop)


class Grid(NamedTuple):
    """The bins of a stretch's spectra. Bin k lies at k * fs / size hertz."""

    fs: float
    size: int  # of the transform: the stretch and some zeros
    block: int  # bins that share one estimate of the floor
    bins: int  # kept of each envelope spectrum

    @classmethod
    def of(cls, length: int, fs: float, block_hz: float, top_hz: float) -> "Grid":
        """Spectra up to `top_hz`, whose floors follow changes slower than `block_hz`."""
        size = long_size(length)
        block = min(size // 4, 16 * max(2, round(block_hz / fs * size / 16)))
        return cls(fs, size, block, block * min(math.ceil(top_hz / fs * size / block), size // 2 // block))


class Spectra(NamedTuple):
    """Of n stretches, each without its mean and under a sine taper."""

    lines: Array  # (n, ROWS, 2, bins) real and imaginary parts. An envelope's are shares of its mean.
    snr: Array  # (n, ROWS, bins) their power over the local floor: exponential with mean 1 for noise
    floors: Array  # (n, ROWS, blocks + 1) that floor at the edges of the blocks
    means: Array  # (n, ENVELOPES) the mean envelopes
    power: Array  # (n, size / 2) of the signal, with a mean of 1
    power_floors: Array  # (n, its blocks + 1)
    # (n, 3) float64, in the signal's unit: RMS, peak, and `gain`, the root of the tapered signal's energy
    scales: Array

    def mean_envelopes(self, length: int) -> Array:
        """(n, BANDS) in the signal's unit. Twice a plain row's line times this is a tone's amplitude."""
        return self.means[:, PLAIN] * self.scales[:, 2:] * (np.pi / length)

    def on_host(self, rows: slice = slice(None)) -> "Spectra":
        """Views of `rows`, or copies if they lie on a GPU."""
        return Spectra(*[to_host(part[rows]) for part in self])


def cached_by_size(function: Callable[..., Table]) -> Callable[..., Table]:
    """For tables that grow with their first argument. It keeps a route's many short ones, and few long."""
    short, long = functools.lru_cache(maxsize=128)(function), functools.lru_cache(maxsize=6)(function)
    return functools.wraps(function)(lambda size, *rest: (short if size <= _SHORT else long)(size, *rest))


@functools.lru_cache(maxsize=16)
def centres(fs: float) -> np.ndarray:
    """The bands' centre frequencies in Hz, rising. Housings ring between about 0.5 and 30 kHz."""
    top = min(0.4 * fs, 32_000.0)
    return np.geomspace(min(top / 6.4, 500 * (top / 3200) ** 0.2), top, BANDS)


class Filters(NamedTuple):
    """One for each wavelet and band, in that order."""

    gains: np.ndarray  # of all, end to end. Each peaks at 1, and has zeros up to a multiple of _ALIGNED bins.
    edges: np.ndarray  # (ENVELOPES + 1,) where each begins in `gains`
    firsts: np.ndarray  # (ENVELOPES,) the bin of each one's first gain
    widths: np.ndarray  # (ENVELOPES,) bins, without the zeros

    def each(self) -> list[tuple[int, np.ndarray]]:
        """The first bin and the gains."""
        return list(zip(self.firsts.tolist(), np.split(self.gains, self.edges[1:-1]), strict=True))


@functools.cache
def _reach(name: str) -> tuple[float, float, float]:
    """Where a wavelet's band begins and ends, as multiples of its centre, and its highest response."""
    ratios = np.linspace(0.01, 3, 600)
    shape = wavelet(name).spectrum(wavelet(name).peak * ratios)
    low, high = ratios[shape >= CUT_OFF * shape.max()][[0, -1]].tolist()
    return low, high, float(shape.max())


@cached_by_size
def filters(size: int, fs: float) -> Filters:
    """For a transform of `size` points."""
    bands, firsts, widths = [], [], []
    for name in WAVELETS:
        (low, high, top), own = _reach(name), wavelet(name)
        # In a few microseconds no housing rings, but each band must still hold a bin.
        for centre in np.maximum(centres(fs) * size / fs, 1).tolist():
            start, stop = int(low * centre) + 1, min(int(high * centre) + 2, size // 2)
            first = start - start % _ALIGNED
            gains = np.zeros(stop + -stop % _ALIGNED - first, np.float32)
            response = own.spectrum(np.arange(start, stop, dtype=np.float32) * (own.peak / centre))
            np.divide(response, top, out=gains[start - first : stop - first])
            bands.append(gains)
            firsts.append(first)
            widths.append(stop - start)
    return Filters(
        np.concatenate(bands), np.cumsum([0, *map(len, bands)]), np.array(firsts), np.array(widths)
    )


class Limits(NamedTuple):
    empty: np.ndarray  # (ENVELOPES,) added to a mean, so that a band of mere rounding shows no modulation
    least: np.ndarray  # (ROWS,) floor
    gaussian: np.ndarray  # (ENVELOPES,) floor that Gaussian noise gives at low rates, without zeros added


@functools.lru_cache(maxsize=256)
def limits(size: int, fs: float) -> Limits:
    ceilings, squared = np.repeat(list(VIEWS.values()), BANDS, axis=0).T
    gains, edges, _, widths = filters(size, fs)
    power = widths * np.where(ceilings, 1e-3, DYNAMIC_RANGE)
    # A squared envelope's spectrum is the band's autocorrelation. The factors are the tapers' bandwidths.
    squares = gains * gains
    second, fourth = (
        np.add.reduceat(each, edges[:-1]).astype(float) for each in (squares, squares * squares)
    )
    return Limits(
        np.where(squared, power, np.sqrt(power)).astype(np.float32),
        np.append(LEAST_FLOOR / widths, DYNAMIC_RANGE).astype(np.float32),
        fourth / second**2 * np.where(squared, 1.5, np.pi**2 / 8 / 4),
    )


def warp(angle: np.ndarray, length: int, size: int, points: int) -> np.ndarray:
    """The times of `points` even steps of the shaft, counted in `points` to `size` samples. The zeros stay.

    angle: at even times from the first of `length` samples to the last, in any unit; it never falls.
    """
    last, times = (length - 1) * points / size, np.arange(points, dtype=float)
    inside, knots = times[: math.ceil(last)], np.arange(len(angle)) * (last / (len(angle) - 1))
    inside[:] = np.interp(inside, (angle - angle[0]) * (last / (angle[-1] - angle[0])), knots)
    return times
