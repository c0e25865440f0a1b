"""Faults that must never be cleared, and machines whose bearings must never be blamed.

The signals share no code with the simulator that the network learns from. A recording's `source` is the
truth about its bearing.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.signal

from mbt.core.answer import NORMAL
from mbt.core.bearing import CATALOGUE, PARTS, Bearing
from mbt.core.recording import Recording

Draw = Callable[[np.random.Generator], Recording]


class _Machine:
    """A sound one with a random bearing: noise of RMS 1 through a housing, and three lines of the shaft."""

    def __init__(self, rng: np.random.Generator, rpm: float | None = None) -> None:
        self.rng, self.rpm = rng, rpm or float(rng.uniform(600, 3000))
        self.fs, self.hz = float(rng.choice([12_800, 20_000, 25_600])), self.rpm / 60
        self.time = np.arange(int(self.fs * rng.uniform(40, 120) / self.hz)) / self.fs
        self.ring_hz = rng.uniform(0.15, 0.35) * self.fs
        balls = int(rng.integers(7, 15))
        self.bearing = Bearing.from_geometry(balls, np.pi / balls * rng.uniform(0.5, 0.7), 1)
        if rng.random() < 0.5:
            self.bearing = list(CATALOGUE.values())[rng.integers(len(CATALOGUE))]
        noise = self.white() + 2 * self.rung(self.white(), 8)
        self.samples, self.source = noise / noise.std(), NORMAL
        for order in (1, 2, 3):
            self.tone(order * self.hz, rng.uniform(0.1, 0.6) / order)

    def white(self) -> np.ndarray:
        return self.rng.standard_normal(len(self.time))

    def rung(self, signal: np.ndarray, sharpness: float) -> np.ndarray:
        return scipy.signal.lfilter(*scipy.signal.iirpeak(self.ring_hz, sharpness, self.fs), signal)

    def wave(self, hz: float) -> np.ndarray:
        return np.sin(2 * np.pi * (hz * self.time + self.rng.random()))

    def tone(self, hz: float, height: float) -> None:
        if hz < self.fs / 2:
            self.samples += height * self.wave(hz)

    def add(self, signal: np.ndarray) -> None:
        """As loud as the noise, or up to four times so."""
        self.samples += signal / signal.std() * 4 ** self.rng.random()

    def impacts(self, order: float, jitter: float, load_order: float = 0.0) -> None:
        rng, hz = self.rng, order * self.hz
        count = int(self.time[-1] * hz)
        times = np.cumsum(1 + jitter * rng.standard_normal(count)) / hz
        heights = 1 + 0.15 * rng.standard_normal(count)
        if load_order:
            heights *= 0.25 + np.maximum(0, np.cos(2 * np.pi * load_order * self.hz * times))
        train = np.bincount((times * self.fs).astype(int), heights, len(self.time))[: len(self.time)]
        self.add(self.rung(train, rng.uniform(6, 16)))

    def fault(self, part: str) -> None:
        self.source = part
        jitter = self.rng.choice([0.0, 0.002, 0.01])
        self.impacts(self.bearing.strike_orders[part], jitter, self.bearing.sideband_orders[part])

    def recording(self) -> Recording:
        return Recording(self.samples, self.fs, rpm=self.rpm, bearing=self.bearing, source=self.source)


def sound(rng: np.random.Generator) -> Recording:
    return _Machine(rng).recording()


def at_whole_order(rng: np.random.Generator) -> Recording:
    """A plain fault whose rate is a harmonic of the shaft."""
    machine, part = _Machine(rng), PARTS[rng.integers(len(PARTS))]
    name, strikes = {"inner": ("bpfi", 1), "outer": ("bpfo", 1), "ball": ("bsf", 2)}[part]
    whole = round(machine.bearing.strike_orders[part]) / strikes
    machine.bearing = replace(machine.bearing, **{name: whole, "name": None})  # type: ignore[arg-type]
    machine.fault(part)
    return machine.recording()


def in_wide_range(rng: np.random.Generator) -> Recording:
    """A plain fault, whose speed is known only to lie in a range of 1:2 to 1:6."""
    machine = _Machine(rng)
    machine.fault(PARTS[rng.integers(len(PARTS))])
    width = rng.uniform(2, 6)
    low = machine.rpm / width ** rng.random()
    return replace(machine.recording(), rpm=(low, low * width))


def chipped_tooth(rng: np.random.Generator) -> Recording:
    """On the wheel that the shaft's own wheel drives."""
    machine, own = _Machine(rng), int(rng.integers(17, 40))
    for harmonic in (1, 2, 3):
        machine.tone(harmonic * own * machine.hz, 4 / harmonic**2)
    machine.impacts(own / rng.integers(13, 120), 0.0005)
    return machine.recording()


def slapping_belt(rng: np.random.Generator) -> Recording:
    machine = _Machine(rng)
    machine.ring_hz /= 2
    machine.impacts(2 * rng.uniform(0.12, 0.45), 0.002)
    return machine.recording()


def humming_inverter(rng: np.random.Generator) -> Recording:
    """A four-pole motor, whose noise swells at twice the supply's frequency, on eight balls: near 2 x BSF."""
    machine = _Machine(rng)
    machine.bearing = Bearing.from_geometry(8, rng.uniform(0.22, 0.24), 1)
    hz = 4 * machine.hz * rng.uniform(1.01, 1.035)
    machine.tone(hz, rng.uniform(0, 1))
    swell = (1 + rng.uniform(0.4, 0.9) * machine.wave(hz)) ** rng.uniform(1, 2)
    machine.add(machine.rung(machine.white() * swell, 1.5))
    return machine.recording()
