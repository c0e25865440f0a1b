"""Simulated vibration of sound and damaged machines, with the truth attached."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mbt.core.bearing import PARTS, Bearing, as_bearing
from mbt.core.errors import InputError, positive, whole
from mbt.core.machine import KINDS, PATTERNS, Mounting
from mbt.core.recording import Recording
from mbt.simulator import drive
from mbt.simulator.background import background
from mbt.simulator.faults import strike
from mbt.simulator.machine import Machine, at_level
from mbt.simulator.sensor import sensed

MAX_SAMPLES = 100_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Simulation(Recording):
    """A `Recording`, with all its fields, that also holds what was put into it."""

    faults: tuple[str, ...] = ()  # those that were put in; empty for "normal"
    impacts: dict[str, np.ndarray] = field(default_factory=dict, repr=False)  # seconds, per fault
    strike_hz: dict[str, float] = field(default_factory=dict)  # mean rate of each fault, slip included
    turns: np.ndarray | None = field(default=None, repr=False)  # (time,) of the shaft, at each sample
    resonance: float = math.nan  # Hz: the strongest of the modes that the impacts ring

    @property
    def impact_times(self) -> np.ndarray:
        """The impacts of all faults, in seconds, in order."""
        return np.sort(np.concatenate([np.empty(0), *self.impacts.values()]))


def simulate(
    fault: str | Sequence[str] = "outer",
    *,
    fs: float = 12_000,
    rpm: float = 1_772,
    bearing: Bearing | str = "6205",
    seconds: float | None = None,
    snr_db: float = 0.0,
    seed: int = 0,
    resonance: float | None = None,
    drift: float | None = None,
    harsh: bool = False,
    visit: int | None = None,
    stopped: bool = False,
    plant: Any = None,
    asset: str | None = None,
    point: str | None = None,
) -> Simulation:
    """A recording of a random machine with the given fault, as a `Simulation`. `seed` picks the machine.

    fault: "normal", "inner", "outer" or "ball", or several, as in "inner+outer" or ("inner", "outer").
        "cage" and "noise" too, and with a plant "gear", "belt", "vane" and "electrical".
    seconds: by default 100 revolutions, and at least 2 s.
    snr_db: power of each fault's impacts over the broadband noise. Tones and knocks come on top.
    resonance: the frequency in Hz at which the impacts ring most; by default random.
    drift: range of the speed as a share of `rpm`; by default random and small.
    harsh: draw from the wider ranges that the built-in model is trained on, where lines and impacts
        that are not the bearing's crowd its orders. Some such records cannot be diagnosed.
    visit: record the machine of `seed` again. Its resonances and tones stay, whatever the speed and the
        fault, and its noise is new. Twenty decibels more of `snr_db` is then a fault ten times as large.
    stopped: the shaft stands still, so the sensor hears only itself, the mains and the neighbours.
    plant, asset, point: the point whose drive is made. `rpm` is then that of the machine's first shaft.
    """
    names, mounting = _faults(fault), _mounting(plant, asset, point)
    parts = [name for name in names if name in PARTS]
    others = [drive.rate_of(name, mounting) for name in names if name not in PARTS]
    fs, rpm, bearing = positive("fs", fs), positive("rpm", rpm), as_bearing(bearing)
    stated_rpm, rpm = rpm, rpm * mounting.ratio if mounting else rpm
    seconds = max(2.0, 6000 / rpm) if seconds is None else positive("seconds", seconds)
    if not 2 <= seconds * fs <= MAX_SAMPLES:
        raise InputError(f"seconds times fs must give 2 to {MAX_SAMPLES:,} samples, not {seconds * fs:,.0f}.")
    if max(bearing.strike_orders.values()) * rpm / 60 >= fs / 2:
        raise InputError(f"At {rpm:g} rpm this bearing is struck too often to be sampled at {fs:g} Hz.")
    if not isinstance(snr_db, numbers.Real) or not abs(snr_db) <= 200:
        raise InputError(f"snr_db must be a number from -200 to 200, not {snr_db!r}.")
    if resonance is not None and positive("resonance", resonance) >= fs / 2:
        raise InputError(f"resonance must lie below half the sampling rate, {fs / 2:g} Hz.")
    if drift is not None and not (isinstance(drift, numbers.Real) and 0 <= float(drift) <= 1):
        raise InputError(f"drift must be a share of the speed from 0 to 1, not {drift!r}.")

    seed, visit = whole("seed", seed, least=0), None if visit is None else whole("visit", visit, least=0)
    machine = Machine(seed, visit, fs, round(seconds * fs), rpm / 60, bearing, drift, harsh)
    modes = machine.modes(resonance)
    samples = background(machine, modes, running=not stopped).astype(np.float64)
    faults = {part: strike(machine, part, modes) for part in parts if not stopped}
    for index, each in enumerate(faults.values()):
        samples += at_level(
            each.signal, snr_db - (machine.rng.uniform(0, machine.either(0, 10)) if index else 0)
        )
    if mounting and not stopped:
        samples += drive.sound_drive(machine, mounting)
    for rate in () if stopped else others:
        samples += at_level(drive.failing(machine, rate, modes), snr_db)
    machine.begin("sensor")
    return Simulation(
        sensed(machine, samples),
        fs,
        rpm=stated_rpm,
        mounting=mounting,
        asset=asset,
        point=point,
        bearing=bearing,
        source=f"simulated {'+'.join(names) or 'normal'}",
        faults=() if stopped else names,
        turns=machine.turns,
        impacts={part: each.times for part, each in faults.items()},
        strike_hz={part: each.order * rpm / 60 for part, each in faults.items()},
        resonance=modes[0].hz,
    )


def _faults(fault: str | Sequence[str] | None) -> tuple[str, ...]:
    if fault is None:
        return ()
    names = fault.split("+") if isinstance(fault, str) else fault
    if not isinstance(names, Sequence) or any(
        name not in ("normal", *PARTS, *KINDS, *PATTERNS) for name in names
    ):
        raise InputError(
            f"Unknown fault {fault!r}: use 'normal', {', '.join(map(repr, (*PARTS, *KINDS)))}, "
            "or several as 'inner+outer'."
        )
    return tuple(str(name) for name in dict.fromkeys(names) if name != "normal")


def _mounting(plant: Any, asset: str | None, point: str | None) -> Mounting | None:
    if plant is None:
        return None
    if asset is None:
        raise InputError("With a plant, give the `asset` that is to be simulated.")
    from mbt.plant import Plant

    return (plant if isinstance(plant, Plant) else Plant(plant)).options(asset, point).mounting
