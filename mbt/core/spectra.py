"""The spectra of one recording, as a history keeps them."""

import functools
import math
import struct
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Self

import numpy as np

from mbt.core.levels import integrations, millimetres

Band = tuple[float, float]  # Hz
_VELOCITY_HZ = 2.0, 1000.0  # ISO 20816-3's band, which is widened to hold the orders below
_VELOCITY_ORDERS = 0.3, 12.0
_FIRST_VELOCITY_BIN = 2  # Those below hold what is left of the mean.
# Hz per bin; the bins of the signal's spectrum and of an envelope's; the band to show; whether it has impacts
_HEAD = struct.Struct("<dIIB?")
_PAIR = struct.Struct("<2f")
_BANDS = 4
_CODE_SHARES = np.arange(256) / 255  # of the way from a spectrum's least logarithm to its most


class Spectrum(NamedTuple):
    """Each line holds the highest of the finer lines that it stands for, so a peak keeps its height."""

    frequencies: np.ndarray  # (lines,) Hz, rising. The lines lie further apart towards the top.
    amplitudes: np.ndarray  # (lines,) in `unit`
    unit: str | None  # None where the recording stated none


@dataclass(frozen=True, kw_only=True, eq=False)
class AxisSpectra:
    """The spectra of one axis at one visit. Each is a `Spectrum`."""

    axis: str  # its name, such as "x"
    time: datetime | None  # of the visit
    rpm: float | None  # the shaft's speed at that visit
    acceleration: Spectrum  # RMS amplitudes, in the recording's unit unless that is of another motion
    velocity: Spectrum  # RMS amplitudes, in mm/s where the unit is known
    envelope: Spectrum  # of `band`: peak amplitudes, in the recording's unit
    band: Band  # (low, high) in Hz: the carrier band that shows the impacts best
    _packed: "PackedSpectra" = field(repr=False)

    @property
    def envelopes(self) -> dict[Band, Spectrum]:
        """The envelope spectrum of each of four carrier bands."""
        return {self._packed.band(n): self._packed.spectrum(n, self.envelope.unit) for n in range(_BANDS)}


class PackedSpectra(bytes):
    """A head; as float32 the bands and the logarithms of each spectrum's extremes; and a byte for each line.

    This layout and `thinning.edges` are part of the history's format.
    """

    __slots__ = ()

    @classmethod
    def of(
        cls, step_hz: float, bins: tuple[int, int], bands: np.ndarray, ends: np.ndarray, codes: np.ndarray
    ) -> Self:
        """From one row of `thinning.thinned`. It shows the third band, where housings most often ring."""
        numbers = np.concatenate([bands, ends], dtype="<f4")
        return cls(_HEAD.pack(step_hz, *bins, 2, False) + numbers.tobytes() + codes.tobytes())

    def showing(self, band: int) -> Self:
        """With the number of the band in which impacts were found."""
        return type(self)(_HEAD.pack(*_HEAD.unpack_from(self)[:3], band, True) + self[_HEAD.size :])

    @property
    def band_of_impacts(self) -> int | None:
        *_, band, has_impacts = _HEAD.unpack_from(self)
        return band if has_impacts else None

    def unpacked(
        self,
        *,
        axis: str,
        time: datetime | None,
        rpm: float | None,
        unit: str | None,
        band: int | None = None,
    ) -> AxisSpectra:
        """band: the number of one to show in place of its own."""
        number = _HEAD.unpack_from(self)[3] if band is None else band
        signal = self.spectrum(None, unit)
        return AxisSpectra(
            axis=axis,
            time=time,
            rpm=rpm,
            acceleration=_acceleration(signal),
            velocity=_velocity(signal, rpm),
            envelope=self.spectrum(number, unit),
            band=self.band(number),
            _packed=self,
        )

    def band(self, number: int) -> Band:
        return _PAIR.unpack_from(self, _HEAD.size + number * _PAIR.size)

    def spectrum(self, band: int | None, unit: str | None) -> Spectrum:
        """Of the envelope of the band with that number, or with None of the signal."""
        step_hz, signal_bins, envelope_bins, _, _ = _HEAD.unpack_from(self)
        signal_hz, envelope_hz = _frequencies(step_hz, signal_bins, envelope_bins)
        row, hertz, start = 0, signal_hz, _HEAD.size + (2 * _BANDS + 1) * _PAIR.size
        if band is not None:
            row, hertz, start = 1 + band, envelope_hz, start + len(signal_hz) + band * len(envelope_hz)
        least, most = _PAIR.unpack_from(self, _HEAD.size + (_BANDS + row) * _PAIR.size)
        levels = np.exp(least + (most - least) * _CODE_SHARES)
        return Spectrum(hertz, levels.take(np.frombuffer(self, np.uint8, len(hertz), start)), unit)


@functools.lru_cache(maxsize=64)
def _frequencies(step_hz: float, signal_bins: int, envelope_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the signal's lines and an envelope's. Many spectra share them, so they cannot be written to."""
    from mbt_kernels.envelope import thinning  # It loads Numba, which a status does not need.

    def centres(bins: int, most_lines: int) -> np.ndarray:
        edges = thinning.edges(bins, most_lines)
        hertz = (edges[:-1] + edges[1:] - 1) * (step_hz / 2)
        hertz.flags.writeable = False
        return hertz

    return centres(signal_bins, thinning.SIGNAL_LINES), centres(envelope_bins, thinning.ENVELOPE_LINES)


def _acceleration(signal: Spectrum) -> Spectrum:
    hertz, amplitudes, unit = signal
    derivatives, to_mm = 1 - integrations(unit), millimetres(unit)
    if not derivatives:
        return signal
    amplitudes = amplitudes * (2 * math.pi * hertz) ** derivatives
    return Spectrum(hertz, amplitudes * to_mm / 1000, "m/s^2") if to_mm else Spectrum(hertz, amplitudes, None)


def _velocity(signal: Spectrum, rpm: float | None) -> Spectrum:
    """Without a unit of vibration the signal is taken for an acceleration."""
    low, high = _VELOCITY_HZ
    if rpm:
        low, high = min(low, _VELOCITY_ORDERS[0] * rpm / 60), max(high, _VELOCITY_ORDERS[1] * rpm / 60)
    first, stop = np.searchsorted(signal.frequencies, (low, high))
    shown = slice(max(first, _FIRST_VELOCITY_BIN), stop)
    hertz, to_mm = signal.frequencies[shown], millimetres(signal.unit)
    amplitudes = signal.amplitudes[shown] / (2 * math.pi * hertz) ** integrations(signal.unit)
    return Spectrum(hertz, amplitudes * to_mm, "mm/s") if to_mm else Spectrum(hertz, amplitudes, None)
