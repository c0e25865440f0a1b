"""A signal together with what is known about it."""

from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Any, Self

import numpy as np

from mbt.core import units
from mbt.core.arrays import real_array
from mbt.core.errors import InputError
from mbt.core.machine import Mounting
from mbt.core.options import FACTS, Bearings, Speed, checked, facts_of
from mbt.core.sensitivity import Sensitivity, calibrated
from mbt_kernels.arrays import Array

# Opens the note on a channel that may be vibration and got no answer. A run with one does not exit with 0.
UNSETTLED = "Passed over on its name alone: "


@dataclass(frozen=True, eq=False)
class Recording:
    """One channel of vibration, made as `Recording(samples, fs, **fields)`. None means unknown."""

    samples: Array = field(repr=False)  # (time,) in `unit`
    fs: float | None = None  # the sampling rate in Hz
    _: KW_ONLY
    rpm: Speed | None = None  # revolutions a minute: a number, (low, high), or one value per sample
    bearing: Bearings | None = None  # a `Bearing` or a designation, or a list of several
    unit: str | None = None  # of the samples, such as "g" or "mm/s"
    tacho: np.ndarray | None = field(default=None, repr=False)  # (time,) the shaft's pulses, at the rate `fs`
    pulses: int = 1  # of the tacho, per revolution
    iso_class: str | None = None  # the machine's class in ISO 20816-3, such as "medium-rigid"
    # Such as "100 mV/g". The samples are converted at once, and `unit` is then the sensitivity's.
    sensitivity: Sensitivity | None = None
    # From a plant. `rpm` is then the first shaft's.
    mounting: Mounting | None = field(default=None, repr=False)
    source: str | None = None  # the file it came from
    channel: str | None = None  # its name in that file
    sensor: str | None = None  # the channel's name without its axis; None if it is no axis
    asset: str | None = None  # the machine it was taken on
    point: str | None = None  # the place on that machine
    time: datetime | None = None  # when it was taken; with a time zone only if its source states one
    no_time: str | None = None  # why `time` is None although a date was found, as a sentence
    notes: tuple[str, ...] = ()  # what the user should be told, such as an option that overrode the file

    def __post_init__(self) -> None:
        samples = real_array(self.samples)
        if samples.ndim != 1:
            raise InputError(f"A Recording holds one channel of shape (time,), not {tuple(samples.shape)}.")
        vars(self).update(checked(self.facts), samples=samples)
        check_waveforms(self.rpm, self.tacho, samples.shape)
        if self.sensitivity and units.quantity(self.unit) not in units.MOTION:
            vars(self).update(
                samples=calibrated(samples, self.unit, self.sensitivity), unit=self.sensitivity.unit
            )
        elif self.sensitivity:
            note = f"The samples are in {self.unit} already, so the sensitivity is not used."
            vars(self).update(notes=(*self.notes, note))
        vars(self).update(sensitivity=None)

    def named(self, names: dict[str, Any]) -> Self:
        """A copy under other names, which are checked already."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **names)
        return copy

    @property
    def facts(self) -> dict[str, Any]:
        """What it states, under the names of the options."""
        return dict(zip(FACTS, facts_of(self), strict=True))


def check_waveforms(rpm: Any, tacho: Any, shape: tuple[int, ...]) -> None:
    """A speed per sample and a tacho must each have the signal's shape, or that of one of its rows."""
    if isinstance(tacho, str | int):
        raise InputError(f"tacho names the channel {tacho!r}, but there is no file: give its waveform.")
    for name, values in (("rpm", rpm), ("tacho", tacho)):
        if isinstance(values, np.ndarray) and values.shape not in (shape, shape[-1:]):
            raise InputError(
                f"{name} needs one value per sample, but has the shape {values.shape}, not {shape}."
            )


@dataclass(frozen=True, eq=False)
class Block:
    """Recordings of one length, taken under the same conditions: the unit of work of a model."""

    samples: Array  # (n, time), of any real type and strides; never written to
    fs: float
    rpm: Speed | None = None  # an array is (time,), float64, on the host and shared by the rows
    bearing: Bearings | None = None
    unit: str | None = None
    tacho: np.ndarray | None = None  # (time,), on the host and shared by the rows
    pulses: float = 1
    iso_class: str | None = None
    mounting: Mounting | None = None  # The speed and the pulses are those of its own shaft.
    keeps_spectra: bool = False  # whether its answers need their `packed_spectra`
