"""Filter spectra, packed and cached for the fast paths.

An inverse FFT returns a complex row, so it carries either one complex filter or two real ones.
"""

import functools
from typing import NamedTuple

import numpy as np

from mbt_kernels.arrays import Array, namespace
from mbt_kernels.cwt import filters, geometry
from mbt_kernels.simd import LANES, aligned

SCALOGRAM_FFT = 2 * geometry.WINDOW  # No lag inside a window wraps round.
_CACHED_BYTES = 256 << 20


class Band(NamedTuple):
    """Up to eight inverse FFTs' worth of neighbouring scales, applied by overlap-save."""

    rows: np.ndarray  # output row of each filter; -1 pads. (2, lanes): real and imaginary part, or (1, lanes)
    halo: int  # samples at each end of a block that only feed their neighbours
    hop: int  # samples that a block yields
    spectra: np.ndarray  # (size, 2, lanes), as `pack` lays them out


@functools.cache
def bit_reversal(size: int) -> np.ndarray:
    return np.arange(size, dtype=np.int32).reshape((2,) * (size.bit_length() - 1)).T.ravel()


@functools.cache
def twiddles(size: int, dtype: np.dtype) -> np.ndarray:
    """For each radix-4 pass in turn and each butterfly in it: w, w^2 and w^3 as (real, imaginary)."""
    quarters = [size >> shift for shift in range(2, size.bit_length(), 2)][::-1]
    turns = np.concatenate([np.outer(np.arange(q), [1, 2, 3]) / (4 * q) for q in quarters])
    return np.exp(2j * np.pi * turns).view(np.float64).astype(dtype).ravel()


def pack(rows: list[np.ndarray], size: int, dtype: np.dtype, *, paired: bool) -> np.ndarray:
    """(size, real and imaginary, lanes): spectra over `size`, in the bit-reversed order the FFT reads.

    When `paired`, filter i + 8 rides in the imaginary part of filter i.
    """
    packed = aligned((size, 2, LANES), dtype)
    packed[:] = 0
    for lane, centred in enumerate(rows[:LANES]):
        if paired and lane + LANES < len(rows):
            partner = rows[lane + LANES]
            width = max(centred.size, partner.size)
            centred, partner = (np.pad(each, (width - each.size) // 2) for each in (centred, partner))
            centred = centred + 1j * partner
        spectrum = filters.spectrum_of(centred, size)[bit_reversal(size)] / size
        spectrum[np.abs(spectrum) < 1e-12 / size] = 0  # Products of such values would be slow denormals.
        packed[:, 0, lane], packed[:, 1, lane] = spectrum.real, spectrum.imag
    return packed


def _blocking(half: int, length: int) -> tuple[int, int, int]:
    """The FFT size, halo and hop that cost least for filters reaching `half` samples each way."""
    whole = max(16, 1 << max(length + half - 1, 2 * half).bit_length())
    options = [(whole, 0, length)]
    halo = 1 << max(4, (half - 1).bit_length())  # Rounded up, so that bands share their forward FFTs.
    size = max(512, 4 * halo)
    while size < whole:
        options.append((size, halo, size - 2 * halo))
        size *= 2
    # A point costs more in a larger FFT: more passes, and slower caches.
    return min(options, key=lambda o: -(-length // o[2]) * o[0] * o[0].bit_length() ** 2)


_plans: dict[tuple, list[Band]] = {}


def plan(name: str, scales: np.ndarray, length: int, kind: str, dtype: np.dtype) -> list[Band]:
    """The bands that cover `scales` for signals of `length` samples."""
    key = (name, scales.tobytes(), scales.dtype, length, kind, dtype)
    if (bands := _plans.get(key)) is not None:
        return bands
    paired = filters.wavelet(name).is_real
    per_band = LANES * (1 + paired)
    order = np.argsort(scales)
    bands = []
    for first in range(0, scales.size, per_band):
        members = order[first : first + per_band]
        rows = [filters.taps(name, scales[row], length, kind, dtype) for row in members]
        size, halo, hop = _blocking(max(row.size for row in rows) // 2, length)
        outputs = np.pad(members, (0, per_band - members.size), constant_values=-1).reshape(-1, LANES)
        bands.append(Band(outputs, halo, hop, pack(rows, size, dtype, paired=paired)))
    if sum(band.spectra.nbytes for kept in [bands, *_plans.values()] for band in kept) > _CACHED_BYTES:
        _plans.clear()
    _plans[key] = bands
    return bands


def block_spectra(x: Array, band: Band, first: int, count: int) -> Array:
    """(n, time) -> (n, count, size / 2 + 1): spectra of the band's blocks, from block `first` on."""
    xp, size = namespace(x), len(band.spectra)
    start = first * band.hop - band.halo
    padded = xp.zeros((len(x), (count - 1) * band.hop + size), band.spectra.dtype)
    piece = x[:, max(start, 0) : start + padded.shape[1]]
    padded[:, max(-start, 0) :][:, : piece.shape[1]] = piece
    strides = (padded.strides[0], band.hop * padded.itemsize, padded.itemsize)
    return xp.fft.rfft(xp.lib.stride_tricks.as_strided(padded, (len(x), count, size), strides))


class ScalogramBank(NamedTuple):
    views: np.ndarray  # (transforms, 2): the view in the real and the imaginary part; equal when complex
    spectra: np.ndarray  # (transforms, 16 groups of rows, 2048, 2, lanes)


@functools.lru_cache(maxsize=8)
def scalogram_bank(wavelets: tuple[str, ...]) -> ScalogramBank:
    real = [view for view, name in enumerate(wavelets) if filters.wavelet(name).is_real]
    transforms = [real[at : at + 2] for at in range(0, len(real), 2)]
    transforms += [[view] for view in range(len(wavelets)) if view not in real]
    scales = [geometry.row_scales(name).reshape(-1, LANES) for name in wavelets]
    spectra = aligned((len(transforms), len(scales[0]), SCALOGRAM_FFT, 2, LANES), np.float32)
    for index, group in np.ndindex(spectra.shape[:2]):
        rows = [
            filters.exact_taps(wavelets[view], scale, geometry.WINDOW)
            for view in transforms[index]
            for scale in scales[view][group]
        ]
        spectra[index, group] = pack(rows, SCALOGRAM_FFT, spectra.dtype, paired=True)
    # A real wavelet alone has no imaginary part, so it is read like a complex one.
    return ScalogramBank(np.array([(views[0], views[-1]) for views in transforms], np.int32), spectra)


def window_spectra(windows: Array) -> Array:
    """(n, 1024) of any type, offset and gain -> (n, 1025) complex64, centred and scaled to a peak of 1."""
    xp = namespace(windows)
    centred = windows.astype(xp.float64, order="C")
    centred -= centred[:, :1].copy()  # Exact, so that a constant window becomes zeros and not rounding error.
    centred /= xp.maximum(xp.abs(centred).max(axis=1, keepdims=True), 1e-300)
    centred -= centred.mean(axis=1, keepdims=True)
    return xp.ascontiguousarray(xp.fft.rfft(centred, SCALOGRAM_FFT), xp.complex64)
