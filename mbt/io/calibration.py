"""Samples in a unit of vibration, by the calibration that their file states."""

from dataclasses import replace

from mbt.core import units
from mbt.core.sensitivity import Sensitivity
from mbt.io.channel import Channel, is_whole

CALIBRATED = "The file's own calibration is applied: "


def applied(channel: Channel, given_unit: str | None, given: Sensitivity | None) -> Channel:
    """A given sensitivity replaces the file's. A given unit of vibration is the one to convert to."""
    stated = channel.sensitivity
    if stated is None or (given and units.quantity(stated.raw_unit) in units.RAW):
        return channel
    stored = given_unit if units.quantity(given_unit) in units.RAW else channel.unit
    # Whole numbers of g are counts, whatever the unit says, but whole numbers of mg may be converted ones.
    if units.quantity(stated.raw_unit) == units.COUNTS and units.gain(stored or "", "mg") != 1:
        stored = units.COUNTS if is_whole(channel.samples) else stored
    if units.quantity(stated.raw_unit) in units.MOTION:  # a bare factor
        stored = stated.raw_unit
    if stored is None or (gain := units.gain(stored, stated.raw_unit)) is None:
        return channel
    unit = given_unit if given_unit and units.gain(stated.unit, given_unit) else stated.unit
    factor = gain / stated.size * (units.gain(stated.unit, unit) or 1.0)
    if abs(factor - 1) < 1e-6:
        return replace(channel, unit=unit)
    note = f"{CALIBRATED}a stored 1 is {factor:.6g} {unit}."
    return replace(channel, samples=channel.samples * factor, unit=unit, notes=(*channel.notes, note))
