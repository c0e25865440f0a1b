"""The wavelets and their FIR filters, in NumPy: the one source for every view and device.

Frequencies are in cycles a sample. Names and normalisation follow PyWavelets.
"""

import functools
import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

WAVELETS = ("morl", "mexh", "cmor1.5-1.0")
NYQUIST_TAIL = 1024  # A spectrum cut at Nyquist rings for ever; this many samples are kept on each side.
_NEGLIGIBLE = 1e-8


class Wavelet(NamedTuple):
    is_real: bool
    peak: float  # scale times frequency at which a tone's response is largest, under equation 1
    reach: float  # in scales: beyond it the wavelet is negligible
    shape: Callable[[np.ndarray], np.ndarray]  # psi(t)
    spectrum: Callable[[np.ndarray], np.ndarray]  # its Fourier transform, which is real

    @property
    def cycles(self) -> float:
        """Periods of a row's own frequency within its reach. The more, the narrower its band."""
        return self.reach * self.peak


def _gaussian(t: np.ndarray) -> np.ndarray:
    return np.exp(-t * t / 2)


@functools.lru_cache(maxsize=64)
def wavelet(name: str) -> Wavelet:
    """By name: "morl", "mexh", or "cmorB-C" for bandwidth B and centre frequency C."""
    tau, root_tau = math.tau, math.sqrt(math.tau)
    if name == "morl":
        return Wavelet(
            True,
            (5 + math.sqrt(27)) / 2 / tau,
            5.5,
            lambda t: _gaussian(t) * np.cos(5 * t),
            lambda f: root_tau / 2 * (_gaussian(tau * f - 5) + _gaussian(tau * f + 5)),
        )
    if name == "mexh":
        norm = 2 / math.sqrt(3) / math.pi**0.25
        return Wavelet(
            True,
            math.sqrt(2.5) / tau,
            6.2,
            lambda t: norm * (1 - t * t) * _gaussian(t),
            lambda f: norm * root_tau * (tau * f) ** 2 * _gaussian(tau * f),
        )
    numbers = re.fullmatch(r"cmor(\d+\.?\d*)-(\d+\.?\d*)", name)
    if not numbers or not float(numbers[1]) > 0:
        raise ValueError(f"Unknown wavelet {name!r}: use 'morl', 'mexh' or 'cmorB-C', such as 'cmor1.5-1.0'.")
    band, centre = float(numbers[1]), float(numbers[2])
    return Wavelet(
        False,
        (centre + math.sqrt(centre**2 + 1 / (math.pi**2 * band))) / 2,
        5.5 * math.sqrt(band / 2),
        lambda t: np.exp(-t * t / band + 1j * tau * centre * t) / math.sqrt(math.pi * band),
        lambda f: np.exp(-(math.pi**2) * band * (f - centre) ** 2),
    )


def response(name: str, scale: float | np.ndarray, f: np.ndarray, *, analytic: bool = False) -> np.ndarray:
    """The real gain of equation 1 at frequencies `f` in -0.5..0.5; `scale` and `f` broadcast.

    The analytic form drops negative frequencies, so that a row's magnitude is an envelope.
    """
    gain = np.sqrt(scale) * wavelet(name).spectrum(scale * f)
    return np.where(f > 0, gain, 0) if analytic else gain


def exact_taps(name: str, scale: float, length: int) -> np.ndarray:
    """Equation 1, cut at Nyquist, as a centred filter of odd length for signals of `length` samples."""
    psi = wavelet(name)
    half = math.ceil(min(psi.reach * scale, length - 1))
    if scale / 2 > psi.peak and psi.spectrum(np.array(scale / 2)) < _NEGLIGIBLE:
        return np.conj(psi.shape(np.arange(half, -half - 1, -1) / scale)) / math.sqrt(scale)
    half = max(half, min(NYQUIST_TAIL, length - 1))
    # The inverse transform of a staircase through the response is a DFT times a sinc.
    steps = 16 * max(NYQUIST_TAIL, half)
    lags = np.arange(-half, half + 1)
    gain = response(name, scale, np.fft.fftfreq(steps) + 0.5 / steps)
    taps = np.fft.ifft(gain)[lags] * np.exp(1j * np.pi * lags / steps) * np.sinc(lags / steps)
    return taps.real if psi.is_real else taps


def pywt_taps(name: str, scale: np.floating, length: int, dtype: np.dtype) -> np.ndarray:
    """The filter that `pywt.cwt` applies: differences of the wavelet's integral, read from a table.

    PyWavelets 1.9 tabulates 4,096 points on -8..8, and rounds the grid to the signal's precision, which
    moves some of the look-ups. So the filter depends on `dtype`.
    """
    grid = np.linspace(-8, 8, 4096)
    integral = np.conj(np.cumsum(wavelet(name).shape(grid))) * (grid[1] - grid[0])
    first, second = grid[:2].astype(dtype)
    entries = (np.arange(scale * 16 + 1) / (scale * (second - first))).astype(int)
    sampled = integral[entries[entries < grid.size]][::-1]
    if sampled.size < 2:
        raise ValueError(f"Scale {scale} is too small for PyWavelets' filters.")
    taps = -math.sqrt(scale) * np.diff(sampled, prepend=0, append=0)
    return cropped(np.pad(taps, (1 - taps.size % 2, 0)), length - 1)


def cropped(centred: np.ndarray, half: int) -> np.ndarray:
    """A centred filter without its lags beyond `half`."""
    surplus = max(0, centred.size // 2 - half)
    return centred[surplus : centred.size - surplus]


def taps(name: str, scale: np.floating, length: int, filters: str, dtype: np.dtype) -> np.ndarray:
    if filters == "pywt":
        return pywt_taps(name, scale, length, dtype)
    return exact_taps(name, float(scale), length)


def spectrum_of(centred: np.ndarray, size: int) -> np.ndarray:
    """The `size`-point spectrum of a centred filter."""
    return np.fft.fft(np.roll(np.pad(centred, (0, size - centred.size)), -(centred.size // 2)))
