"""The analyst's envelope analysis of one carrier band, read from the envelope kernel's spectra."""

import functools

import numpy as np

from mbt.core.evidence import Envelope
from mbt_kernels.envelope import bank, by_angle, cpu
from mbt_kernels.envelope.peaks import LINE

_HALF_BAND = 2**0.6  # The widest wavelet passes half its power over 1.2 octaves.
_MEAN_LOBE = 3  # bins that hold the mean envelope, under the taper


@functools.lru_cache(maxsize=16)
def band_edges(fs: float) -> np.ndarray:
    """(bands, 2) in Hz."""
    return np.minimum(bank.centres(fs)[:, None] * [1 / _HALF_BAND, _HALF_BAND], fs / 2)


def of_band(
    spectra: bank.Spectra,
    grid: bank.Grid,
    length: int,
    band: int,
    rate_hz: float,
    angle: np.ndarray | None = None,
) -> Envelope:
    """From the first stretch of `spectra`. At most one impact is found in each period of `rate_hz`."""
    lines = spectra.lines[0, bank.PLAIN.start + band]
    amplitudes = np.sqrt(lines[0] ** 2 + lines[1] ** 2) * (2 * spectra.mean_envelopes(length)[0, band])
    amplitudes[:_MEAN_LOBE] = 0
    low, high = band_edges(grid.fs)[band].tolist()
    times = _impacts(lines, length / grid.size, rate_hz * grid.size / grid.fs) if rate_hz else np.empty(0)
    if angle is not None:
        times = np.interp(times * 4096, np.arange(4096), bank.warp(angle, length, grid.size, 4096)) / 4096
    frequencies = np.arange(grid.bins) * (grid.fs / grid.size)
    return Envelope((low, high), frequencies, amplitudes, times * (grid.size / grid.fs))


@functools.lru_cache(maxsize=8)
def _untapering(count: int) -> np.ndarray:
    taper = np.sin(np.arange(0.5, count, dtype=np.float32) * np.float32(np.pi / count))
    return 1 / np.maximum(taper, 0.1)


def _highest_within(values: np.ndarray, reach: int) -> np.ndarray:
    """The highest of `values` up to `reach` from each. Every pass doubles the span that is covered."""
    edge = np.full(reach, -np.inf, values.dtype)
    highest, span = np.concatenate([edge, values, edge]), 1
    while step := min(span, 2 * reach + 1 - span):
        highest, span = np.maximum(highest[:-step], highest[step:]), span + step
    return highest


def _impacts(lines: np.ndarray, filled: float, rate: float) -> np.ndarray:
    """Where an envelope peaks clear of its noise, as shares of the transform.

    lines: (2, bins). rate: in bins.
    """
    (tapered,) = by_angle.series_of(lines[None], 6 * lines.shape[1])
    points = len(tapered)
    count = int(points * filled)
    envelope = tapered[:count] * _untapering(count)
    (summits,) = (envelope == _highest_within(envelope, int(0.55 * points / rate))).nonzero()
    some, heights = np.sort(envelope[:: max(1, count // 2000)]), envelope[summits]
    low, middle = some[len(some) // 6], some[len(some) // 2]
    # Where the ringing fills the gaps no noise is to be seen, and the summits set their own scale.
    typical = np.sort(heights)[len(summits) // 2]
    return summits[heights >= min(middle + 4 * (middle - low), 0.9 * typical)] / points


def best_envelope(samples: np.ndarray, fs: float, highest_hz: float) -> Envelope:
    """Of the most deeply modulated band, to show beside the answer of a model that makes no such analysis."""
    grid = bank.Grid.of(len(samples), fs, highest_hz / 25, highest_hz)
    spectra = cpu.spectra(samples[None], grid)
    power = np.square(spectra.lines[0, bank.PLAIN, :, _MEAN_LOBE:]).sum(axis=1)
    band = int(
        np.argmax(
            power.sum(axis=1, where=spectra.snr[0, bank.PLAIN, _MEAN_LOBE:] > LINE)
            * spectra.means[0, bank.PLAIN] ** 2
        )
    )
    snr = spectra.snr[0, bank.PLAIN.start + band, _MEAN_LOBE:]
    rate_hz = (_MEAN_LOBE + power[band].argmax()) * fs / grid.size if snr.max() > 20 else 0.0
    # The strongest line may be the shaft's, which only modulates faster impacts.
    rate_hz = rate_hz and max(rate_hz, highest_hz / 4.4)
    return of_band(spectra, grid, len(samples), band, rate_hz)
