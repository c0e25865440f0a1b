"""The spectra of one recording, as a history keeps them."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np


class Spectrum(NamedTuple):
    """Each line holds the highest of the finer lines that it stands for, so a peak keeps its height."""

    frequencies: np.ndarray  # (lines,) Hz, rising. The lines may lie further apart towards the top.
    amplitudes: np.ndarray  # (lines,) in `unit`
    unit: str | None  # None where the recording stated none


@dataclass(frozen=True, kw_only=True, eq=False)
class AxisSpectra:
    """Of one axis at one visit. A spectrum that could not be measured has no lines."""

    axis: str
    time: datetime
    rpm: float | None
    acceleration: Spectrum  # RMS amplitudes of the signal as it was recorded
    velocity: Spectrum  # RMS amplitudes, in mm/s where the unit is known
    envelope: Spectrum  # peak amplitudes of the envelope of `band`, in the recording's unit
    band: tuple[float, float] | None  # Hz
