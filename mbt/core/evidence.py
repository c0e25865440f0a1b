"""What `explain=True` returns: plain data, one class per kind of model."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Envelope(NamedTuple):
    """The envelope analysis of one carrier band."""

    band: tuple[float, float]  # Hz
    frequencies: np.ndarray  # (lines,) Hz
    amplitudes: np.ndarray  # (lines,) in the signal's unit
    impact_times: np.ndarray  # seconds
    rate: float | None = None  # Hz, of the repeating impacts that a model found
    harmonics: tuple[float, ...] = ()  # Hz, of the lines that it found
    sidebands: tuple[float, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class Evidence:
    """The signal that the rest of the evidence describes."""

    samples: np.ndarray = field(repr=False)  # (time,), on the host
    fs: float  # the sampling rate in Hz
    start: float = 0.0  # seconds from the start of the recording to `samples[0]`

    def envelope(self) -> Envelope | None:
        """The envelope analysis behind the answer, if the model made one."""
        return None
