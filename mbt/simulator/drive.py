"""What a machine's gears, belts, vanes and motor add, sound or failing."""

import numpy as np

from mbt.core.errors import InputError
from mbt.core.machine import CAGE, FLOOR, IMPACTS, PATTERNS, SIDEBANDS, TONE, Mounting, Rate
from mbt.simulator.machine import HIGHEST, Machine, Mode, at_level

_SOUND_DB = -12.0  # of each tone that a sound drive makes, over the broadband noise
_CAGE_JITTER = 0.005  # of a period. Teeth and belts keep far better time.


def rate_of(fault: str, mounting: Mounting | None) -> Rate:
    """Of a kind of fault, or of one of its patterns. Of two gears, the driven one fails."""
    if fault in (CAGE, "noise"):
        return Rate(fault, "", 0, 0)
    patterns = (
        [fault] if fault in PATTERNS else [name for name, each in PATTERNS.items() if each.kind == fault]
    )
    rates = [rate for rate in (mounting.rates if mounting else ()) if rate.pattern == patterns[0]]
    if not rates:
        raise InputError(f"A fault of the kind {fault!r} needs a `plant` whose machine has such a part.")
    return rates[-1]


def _cycles(machine: Machine, rate: Rate) -> np.ndarray:
    """At each sample. A range stands for slip, which the machine keeps from one visit to the next."""
    share = np.random.default_rng([machine.seed, 3, *rate.shaft.encode()]).uniform(0.3, 0.7)
    return machine.turns * (rate.low + share * (rate.high - rate.low)) + machine.time * rate.hertz


def _tones(machine: Machine, rate: Rate) -> np.ndarray:
    cycles, signal = _cycles(machine, rate), np.zeros(machine.length)
    for harmonic in range(1, PATTERNS[rate.pattern].harmonics + 1):
        if harmonic * cycles[-1] / machine.seconds < HIGHEST * machine.fs:
            signal += np.cos(2 * np.pi * (harmonic * cycles + machine.rng.random())) / harmonic
    return signal


def sound_drive(machine: Machine, mounting: Mounting) -> np.ndarray:
    machine.begin("drive")
    tones = (rate for rate in mounting.rates if PATTERNS[rate.pattern].form == TONE)
    return sum((at_level(_tones(machine, rate), _SOUND_DB) for rate in tones), np.zeros(machine.length))


def failing(machine: Machine, rate: Rate, modes: list[Mode]) -> np.ndarray:
    """At any level."""
    machine.begin(rate.pattern)
    pattern = PATTERNS[rate.pattern]
    if pattern.form == FLOOR:
        return machine.filtered(machine.white(), machine.frequencies / (machine.frequencies + machine.fs / 8))
    if pattern.form == TONE:
        return _tones(machine, rate)
    if pattern.kind == CAGE:
        rate = rate._replace(low=machine.bearing.ftf, high=machine.bearing.ftf)
    cycles = _cycles(machine, rate)
    if pattern.form == SIDEBANDS:
        return np.cos(2 * np.pi * cycles) * np.cos(2 * np.pi * rate.carrier * machine.turns)
    assert pattern.form == IMPACTS
    if pattern.is_smooth:
        return machine.filtered(machine.white(), machine.transfer(modes)) * (
            1 + 0.7 * np.cos(2 * np.pi * cycles)
        )
    strikes = np.arange(int(cycles[-1])) + machine.luck.random()
    if pattern.kind == CAGE:
        strikes += _CAGE_JITTER * np.cumsum(machine.luck.standard_normal(len(strikes)))
    heights = np.exp(0.15 * machine.luck.standard_normal(len(strikes)))
    return machine.ring(np.interp(strikes, cycles, machine.time), heights, modes)
