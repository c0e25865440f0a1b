"""Filter spectra, packed and cached for the fast paths.

An inverse FFT returns a complex row, so it carries either one complex filter or two real ones.
"""

import itertools
from typing import NamedTuple

import numpy as np

from mbt_kernels._cpu import fft
from mbt_kernels._cpu.simd import LANES, aligned
from mbt_kernels.cwt import filters

_CACHED_BYTES = 256 << 20
_BLOCKING_COST = 2.5e5  # of cutting a signal into blocks, in the units of `_blocking`


class Bands(NamedTuple):
    """Scales that are applied to the same overlap-save blocks. A band is an inverse FFT per lane."""

    rows: np.ndarray  # (bands, parts, lanes): each filter's output row. Real wavelets have two parts.
    halo: int  # samples at each end of a block that only feed their neighbours
    hop: int  # samples that a block yields
    spectra: np.ndarray  # (bands, size, 2, lanes), as `pack` lays them out
    low: np.ndarray  # (bands,) as `pack` finds it


def pack(rows: list[np.ndarray], packed: np.ndarray) -> bool:
    """Fill (size, real and imaginary, lanes) with the filters' spectra over `size`, in the FFT's order.

    Filter i + LANES, if there is one, rides in the imaginary part of filter i. Returns whether all but the
    first quarter of the bins is within rounding error of zero.
    """
    size, low = len(packed), True
    packed[:] = 0
    for lane, centred in enumerate(rows[:LANES]):
        if lane + LANES < len(rows):
            partner = rows[lane + LANES]
            width = max(centred.size, partner.size)
            centred, partner = (np.pad(each, (width - each.size) // 2) for each in (centred, partner))
            centred = centred + 1j * partner
        spectrum = filters.spectrum_of(centred, size) / size
        spill = np.linalg.norm(spectrum[size // 4 :])
        low &= bool(spill <= 10 * np.finfo(packed.dtype).eps * np.linalg.norm(spectrum))
        spectrum = spectrum[fft.plan(size).order]
        spectrum[np.abs(spectrum) < 1e-12 / size] = 0  # Products of such values would be slow denormals.
        packed[:, 0, lane], packed[:, 1, lane] = spectrum.real, spectrum.imag
    return low


def _blocking(half: int, length: int) -> tuple[int, int, int]:
    """The FFT size, halo and hop that cost least for filters reaching `half` samples each way."""
    least = max(length + half, 2 * half + 1)
    whole = min(odd * max(LANES**2, 1 << (-(-least // odd) - 1).bit_length()) for odd in (1, 3, 5))
    options = [(whole, 0, length)]
    halo = 1 << max(5, (half - 1).bit_length())  # Rounded up, so that bands share their forward FFTs.
    size = max(1024, 4 * halo)
    while size < whole:
        options.append((size, halo, size - 2 * halo))
        size *= 2

    def cost(option: tuple[int, int, int]) -> float:
        size, halo, hop = option  # A point costs more in a larger FFT: more passes, and slower caches.
        return -(-length // hop) * size * size.bit_length() ** 2 + (_BLOCKING_COST if halo else 0)

    return min(options, key=cost)


_plans: dict[tuple, list[Bands]] = {}


def plan(name: str, scales: np.ndarray, length: int, kind: str, dtype: np.dtype) -> list[Bands]:
    """The bands that cover `scales` for signals of `length` samples."""
    key = (name, scales.tobytes(), scales.dtype, length, kind, dtype)
    if (earlier := _plans.get(key)) is not None:
        return earlier
    per_band = 2 * LANES if filters.wavelet(name).is_real else LANES
    order = np.pad(np.argsort(scales), (0, -scales.size % per_band), "edge")  # Spare lanes repeat a row.
    alike: dict[tuple[int, int, int], list] = {}
    for members in order.reshape(-1, per_band):
        made = {row: filters.taps(name, scales[row], length, kind, dtype) for row in set(members)}
        taps = [made[row] for row in members]
        blocking = _blocking(max(each.size for each in taps) // 2, length)
        alike.setdefault(blocking, []).append((members.reshape(-1, LANES), taps))
    # A band or two is better run at a larger size that is in use than given a forward FFT of its own.
    whole = sorted(blocking for blocking in alike if blocking[1] == 0)
    for smaller, larger in itertools.pairwise(whole):
        if len(alike[smaller]) * (larger[0] - smaller[0]) <= 0.7 * smaller[0]:
            alike[larger] += alike.pop(smaller)
    earlier = []
    for (size, halo, hop), bands in alike.items():
        spectra = aligned((len(bands), size, 2, LANES), dtype)
        low = np.array([pack(taps, packed) for (_, taps), packed in zip(bands, spectra, strict=True)])
        earlier.append(Bands(np.array([rows for rows, _ in bands]), halo, hop, spectra, low))
    if sum(bands.spectra.nbytes for kept in [earlier, *_plans.values()] for bands in kept) > _CACHED_BYTES:
        _plans.clear()
    _plans[key] = earlier
    return earlier
