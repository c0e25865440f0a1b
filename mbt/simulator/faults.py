"""The impacts of a local defect."""

from typing import NamedTuple

import numpy as np

from mbt.simulator.machine import Machine, Mode, at_level


class Fault(NamedTuple):
    signal: np.ndarray
    times: np.ndarray  # seconds
    order: float  # impacts per revolution, slip included


def strike(machine: Machine, part: str, modes: list[Mode]) -> Fault:
    machine.begin(part)
    order, rng = machine.order(part), machine.rng
    count = int(machine.turns[-1] * order) + 2
    if machine.if_harsh(0.08):
        return _textbook(machine, order, count, modes)
    turns = (np.arange(count) + machine.luck.random() + _jitter(machine, part, count)) / order
    times = machine.times_of(turns)
    heights = _heights(machine, part, turns, times, machine.bearing.ftf * (1 - machine.slip))
    felt = (times >= 0) & (times < machine.seconds) & (heights > 0)
    times, heights = times[felt], heights[felt]

    period = 1 / (order * machine.shaft_hz)
    if machine.chance(0, 0.25):  # A wide spall: the element scrapes across it.
        signal = machine.ring(times, heights, modes, period * machine.spread(0.02, 0.6))
    elif machine.chance(0, 0.25):  # The element drops into the spall, then hits its far edge.
        entries = times - period * rng.uniform(0.03, 0.35)
        both = np.concatenate([heights, heights * rng.uniform(-0.8, 0.8)])
        signal = machine.ring(np.concatenate([times, entries]), both, modes)
    else:
        signal = machine.ring(times, heights, modes)
    if machine.harsh:
        signal = _with_side_effects(machine, at_level(signal, 0), part, order, modes)
    return Fault(signal, np.sort(times), order)


def _textbook(machine: Machine, order: float, count: int, modes: list[Mode]) -> Fault:
    """As a test signal or a shaker makes it: equal impacts, rounded to whole samples."""
    scatter = machine.rng.standard_normal(count) * (0 if machine.chance(0.6) else machine.spread(1e-3, 0.02))
    times = np.rint(machine.times_of((np.arange(count) + 0.5 + scatter) / order) * machine.fs) / machine.fs
    times = np.sort(times[(times >= 0) & (times < machine.seconds)])
    return Fault(machine.ring(times, np.ones(len(times)), modes), times, order)


def _with_side_effects(
    machine: Machine, impacts: np.ndarray, part: str, order: float, modes: list[Mode]
) -> np.ndarray:
    """A real defect also moves the rotor, and its play makes noise once a turn of shaft and cage."""
    rng, signal = machine.rng, impacts
    if machine.chance(0.6):
        heights = machine.harmonics(
            order * machine.shaft_hz, int(machine.spread(2, 20)), rng.uniform(-0.5, 1)
        )
        load = _load_zone(machine, machine.turns * (machine.bearing.sideband_orders[part] or 0))
        signal = signal + at_level(machine.tones(heights, machine.turns * order) * load, rng.uniform(-35, -5))
    for cycles in (machine.turns, machine.turns * machine.bearing.ftf * (1 - machine.slip)):
        if machine.chance(0.25):
            noise = machine.filtered(machine.white() * _load_zone(machine, cycles), machine.transfer(modes))
            signal = signal + at_level(noise, rng.uniform(-15, -2))
    return signal


def _jitter(machine: Machine, part: str, count: int) -> np.ndarray:
    """Each impact's offset in periods: slip accumulates, and play in the cage pocket does not."""
    if machine.chance(0, 0.12):
        return np.zeros(count)
    rng = machine.luck
    steps = rng.standard_normal(count) * machine.spread(
        machine.either(5e-4, 5e-5), machine.either(0.01, 0.025)
    )
    if part == "ball" and machine.chance(0, 0.5):  # The ball's axis wanders, and the defect comes back late.
        jumps = rng.uniform(-0.5, 0.5, count)
        steps += np.where(rng.random(count) < machine.spread(0.003, 0.08), jumps, 0)
    walk = np.cumsum(steps - steps.mean())
    return walk + rng.standard_normal(count) * machine.spread(
        machine.either(1e-3, 3e-4), machine.either(0.01, 0.04)
    )


def _load_zone(machine: Machine, cycles: np.ndarray) -> np.ndarray:
    rng = machine.rng
    if machine.if_harsh(0.08):  # An axial load presses on all elements alike.
        return np.ones(len(cycles))
    cosine = np.cos(2 * np.pi * (cycles + rng.random()))
    if machine.chance(0.5):
        return 1 + max(machine.either(0.4, 0), rng.uniform(-0.1, 1)) * cosine
    # Stribeck's distribution; a width of 0.5 loads half the ring.
    width = machine.spread(machine.either(0.5, 0.2), 1.5)
    return np.maximum(0, 1 - (1 - cosine) / (2 * width)) ** 1.5 + machine.spread(0.01, 0.3)


def _heights(machine: Machine, part: str, turns: np.ndarray, times: np.ndarray, cage: float) -> np.ndarray:
    rng, count = machine.rng, len(turns)
    heights = np.exp(machine.luck.standard_normal(count) * machine.spread(0.03, machine.either(0.25, 0.7)))
    if part == "inner":
        heights *= _load_zone(machine, turns)
    elif part == "ball":
        heights *= _load_zone(machine, turns * cage * (2 if machine.chance(0, 0.2) else 1))
        if machine.chance(0.7):  # The hit on the inner race has further to travel.
            heights[::2] *= max(0, rng.uniform(machine.either(0.6, -0.15), 1))
    else:
        if machine.chance(0, 0.3):  # Under a loose fit or heavy unbalance, the load turns with the shaft.
            heights *= _load_zone(machine, turns)
        elif machine.chance(0.3):
            heights *= 1 + rng.uniform(0, 0.3) * np.cos(2 * np.pi * (turns + rng.random()))
        if machine.chance(0, 0.35):  # No two rolling elements are quite the same size.
            elements = max(3, round(machine.bearing.bpfo + machine.bearing.bpfi))
            heights *= np.resize(np.exp(rng.standard_normal(elements) * rng.uniform(0, 0.9)), count)
    for cycles in (turns, turns * cage):  # No shaft or cage runs quite true, whichever part is struck.
        if machine.if_harsh(0.35):
            heights *= np.exp(
                machine.tones(machine.harmonics(1, 4, 1), cycles).clip(-2, 2) * machine.spread(0.1, 0.7)
            )
    if machine.chance(0.5, 0.65) if part == "ball" else machine.chance(0, 0.15):
        bursts = machine.slow(machine.turns[-1] / machine.spread(4, 40), times)
        heights *= np.exp(np.minimum(bursts, 1.5) * rng.uniform(0.2, machine.either(0.6, 1.5)))
    return heights
