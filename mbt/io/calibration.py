"""Samples in a unit of vibration, by the calibration that their file states."""

from dataclasses import replace

from mbt.core import units
from mbt.core.sensitivity import Sensitivity
from mbt.io.channel import Channel, is_whole

CALIBRATED = "The file's own calibration is applied: "
_AMPLIFIED = (
    "The file's sensitivity is not applied, since its samples may or may not include the gain of {:g} that "
    "it states too: give the `sensitivity` of the whole chain."
)


def applied(channel: Channel, given_unit: str | None, given: Sensitivity | None) -> Channel:
    """A given sensitivity replaces the file's. A given unit of vibration is the one to convert to."""
    factor, unit, stated = channel.scale, channel.unit, channel.sensitivity
    if stated and not given:
        stored = given_unit if units.quantity(given_unit) in units.RAW else unit
        # Whole numbers of g are counts, whatever the unit says, but whole numbers of mg may be converted.
        may_be_counts = factor is None and units.gain(stored or "", "mg") != 1
        if units.quantity(stated.raw_unit) == units.COUNTS and may_be_counts and is_whole(channel.samples):
            stored = units.COUNTS
        if gain := units.gain(stored or "", stated.raw_unit):
            if channel.amplification:
                note = _AMPLIFIED.format(channel.amplification)
                return replace(channel, unit=stored, notes=(*channel.notes, note))
            factor, unit = (factor or 1.0) * gain / stated.size, stated.unit
    if factor is None:
        return channel
    if gain := units.gain(unit or "", given_unit or ""):
        factor, unit = factor * gain, given_unit
    if abs(factor - 1) < 1e-6:
        return replace(channel, unit=unit)
    note = f"{CALIBRATED}a stored 1 is {factor:.6g} {unit}."
    return replace(channel, samples=channel.samples * factor, unit=unit, notes=(*channel.notes, note))
