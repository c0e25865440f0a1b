"""Evidence of the built-in model."""

from dataclasses import dataclass, field

import numpy as np

from mbt.core.evidence import Envelope, Evidence


@dataclass(frozen=True, kw_only=True)
class Line:
    """One line that the fault should put in the envelope spectrum, and what stands there."""

    harmonic: int  # 1 is the strike rate itself
    sideband: int  # 0 for the harmonic; -1 and +1 lie one shaft (inner) or cage (ball) rate to either side
    expected_hz: float  # from the bearing's orders and the speed used, without slip
    found_hz: float | None  # None where no line stands clear of the floor
    level_db: float  # above the local floor


@dataclass(frozen=True, kw_only=True, eq=False)
class OrderMap:
    """What the network saw of one candidate part, and the traceback (TST) on it."""

    image: np.ndarray = field(repr=False)  # (wavelets, bands, orders): dB of envelope power above its floor
    saliency: np.ndarray = field(repr=False)  # (bands, orders), scaled to 0..1
    relevance: np.ndarray = field(repr=False)  # (bands, harmonics), one value per token; sums to 1
    bands: np.ndarray = field(repr=False)  # (bands, 2): lower and upper edge in Hz, rising with the row
    # (orders,) multiples of shaft speed. The columns are equal windows side by side, one per harmonic of
    # the part's order, so the axis jumps between windows.
    orders: np.ndarray = field(repr=False)
    gate: dict[str, float]  # CCA's weight for each wavelet, in the order of `image`
    # The network's own input, (parts, wavelets, bands, columns) for inner, outer and ball: beside each
    # harmonic's window it holds sidebands, depths and facts about the speed.
    inputs: np.ndarray = field(repr=False)
    blank: np.ndarray = field(repr=False)  # the traced part's input with its lines sunk to the floor


@dataclass(frozen=True, kw_only=True, eq=False)
class OrderEvidence(Evidence):
    """The envelope analysis behind an answer. `samples` is the stretch of the recording that decided it."""

    # The part described: the label if that is a fault, else the likeliest. None without speed or bearing.
    target: str | None
    band: tuple[float, float]  # the carrier band in Hz
    frequencies: np.ndarray = field(repr=False)  # (lines,) Hz
    envelope_spectrum: np.ndarray = field(repr=False)  # (lines,) amplitude over the floor, so 1 is noise
    envelope_amplitudes: np.ndarray = field(repr=False)  # (lines,) the band as it is, in the signal's unit
    shaft_hz: float | None  # the mean speed used
    # Seconds and rpm, where the speed changed. Frequencies are then those at the mean speed.
    speed: tuple[np.ndarray, np.ndarray] | None = field(repr=False)
    fault_hz: dict[str, float]  # each part's strike rate without slip; empty without speed or bearing
    rate_hz: float | None  # measured rate of the repeating impacts; None where there are none
    harmonics: tuple[Line, ...]  # of `target`, or else of `rate_hz`
    # Like `harmonics`, each has `expected_hz`, `found_hz` (None if absent) and `level_db`.
    sidebands: tuple[Line, ...]
    impact_times: np.ndarray = field(repr=False)  # seconds from the start of the recording; may be empty
    order_map: OrderMap | None  # None where the network was not asked: no speed, no bearing, or too short

    def envelope(self) -> Envelope:
        """The band, its envelope spectrum and the lines that were found, as figures draw them."""
        return Envelope(
            self.band,
            self.frequencies,
            self.envelope_amplitudes,
            self.impact_times,
            self.rate_hz,
            tuple(line.found_hz for line in self.harmonics if line.found_hz),
            tuple(line.found_hz for line in self.sidebands if line.found_hz),
        )
