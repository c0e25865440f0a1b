"""From a sensor's volts or counts to the unit of vibration that they stand for."""

import re
from typing import Any, NamedTuple

import numpy as np

from mbt.core import units
from mbt.core.errors import InputError, positive
from mbt_kernels.arrays import Array

_FORM = re.compile(
    r"\s*(\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)\s*([^\W\d]+)\s*(?:/|\bper\b)\s*(.+?)\s*", re.IGNORECASE
)


class Sensitivity(NamedTuple):
    size: float
    raw_unit: str
    unit: str

    def __str__(self) -> str:
        return f"{self.size:g} {self.raw_unit}/{self.unit}"


def is_sensitivity(text: str) -> bool:
    match = _FORM.fullmatch(text)
    if match is None:
        return False
    quantities = {units.quantity(match[2]), units.quantity(match[3])}
    return not quantities.isdisjoint(units.RAW) and not quantities.isdisjoint(units.MOTION)


def as_sensitivity(name: str, value: Any) -> Sensitivity:
    """From "100 mV/g", or from the inverse that data sheets of digital sensors give, "0.061 mg/LSB"."""
    if isinstance(value, Sensitivity):
        return value
    match = _FORM.fullmatch(value) if isinstance(value, str) and is_sensitivity(value) else None
    if match is None:
        raise InputError(f"{name} must be such as '100 mV/g' or '16384 counts/g', not {value!r}.")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", match[1]):
        raise InputError(f"The comma in the {name} {value!r} could mark decimals or thousands: leave it out.")
    size = positive(name, float(match[1].replace(",", ".")))
    above, below = match[2], match[3].removeprefix("(").removesuffix(")")
    if units.quantity(above) in units.RAW:
        return Sensitivity(size, above, below)
    return Sensitivity(1 / size, below, above)


def calibrated(samples: Array, unit: str | None, sensitivity: Sensitivity) -> Array:
    """Samples of a raw `unit`, in the sensitivity's own."""
    if unit is None and units.quantity(sensitivity.raw_unit) == units.COUNTS:
        unit = sensitivity.raw_unit
    if unit is None:
        raise InputError(f"{sensitivity} needs to know whether the samples are in V or in mV: give `unit`.")
    gain = units.gain(unit, sensitivity.raw_unit)
    if gain is None:
        raise InputError(
            f"{sensitivity} cannot convert samples in {unit!r}: "
            "`unit` is that of the samples as they are stored, such as V or mV."
        )
    return samples.astype(np.result_type(samples.dtype, np.float32), copy=False) * (gain / sensitivity.size)
