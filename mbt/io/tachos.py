"""A channel that tells the shaft's turns: by pulses, by the times of pulses, or by speeds."""

from typing import Any

import numpy as np

from mbt.core import units
from mbt.io import gaps, settings
from mbt.io.channel import Channel, Refusal, is_whole


def facts(tacho: Channel, signal: Channel, known: dict[str, Any]) -> dict[str, Any]:
    """The `tacho` or the `rpm` at the signal's rows. `known` holds the signal's other facts."""
    if tacho.problem:
        raise Refusal(tacho.problem)
    places = np.arange(len(signal.samples)) if signal.places is None else signal.places
    values, fs = tacho.samples, known.get("fs")
    times = values[np.isfinite(values)].astype(float)
    if fs and tacho.role != "speed" and len(times) < len(places) / 2 and (np.diff(times) > 0).all():
        return _from_pulse_times(tacho, times, places, fs, known.get("pulses", 1))
    if len(values) != len(places) and tacho.fs and signal.fs:
        own = np.arange(len(values)) if tacho.places is None else tacho.places
        values = np.interp(places / signal.fs, own / tacho.fs, gaps.bridged(values))
    if tacho.role != "speed":
        return {"tacho": values}
    if (to_rpm := settings.of_column(tacho, 1.0).rpm) is None:
        raise Refusal(f"has speeds in {tacho.name!r}, but no unit for them: add (rpm) or (Hz) to its name.")
    return {"rpm": values * to_rpm}


def _from_pulse_times(
    tacho: Channel, times: np.ndarray, places: np.ndarray, fs: float, pulses: int
) -> dict[str, Any]:
    """The times count from the signal's first sample: in seconds, in their stated unit, or in samples."""
    per_unit = 1.0 if is_whole(times) else fs
    if seconds := units.SECONDS.get((tacho.unit or "").lower()):
        per_unit = seconds * fs
    rises = times * per_unit
    if len(rises) < 4 or not np.isclose(rises[-1] - rises[0], places[-1], rtol=0.4):
        raise Refusal(
            f"has times of pulses in {tacho.name!r} that do not span the signal: add their unit to its name."
        )
    if np.median(np.diff(rises)) < 8:  # An encoder's marks are too close to draw, and one a turn will do.
        rises, pulses = rises[::pulses], 1
    return {"tacho": np.sin(2 * np.pi * np.interp(places, rises, np.arange(len(rises)))), "pulses": pulses}
