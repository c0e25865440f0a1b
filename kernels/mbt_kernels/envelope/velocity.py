"""A spectrum's levels: the RMS in bands, and its velocity's RMS, highest line and orders of the shaft.

Places are lines of the spectrum. The loops are few and plain, so the kernel's own Python is its reference.
"""

import math
from typing import NamedTuple

import numpy as np

from mbt_kernels._cpu import workspace
from mbt_kernels._cpu.jit import helper
from mbt_kernels._cpu.simd import LANES, full, keep_small, largest, load, store, total
from mbt_kernels._cpu.workspace import brief

# The columns of a result. The orders' amplitudes follow, then their shares, and then the bands.
SIGNAL_RMS, PEAK, RMS, HIGHEST, FIRST_ORDER = range(5)
_LANE_NUMBERS = np.arange(LANES, dtype=np.float32)


class Band(NamedTuple):
    """What is summed. A slow shaft's band starts lower, and a crawling one's first orders lie below that."""

    lines: int  # that are needed, for the band and for the orders
    spread: float  # added to the square of a line's hertz, since the taper spreads a tone over its neighbours
    integrations: int  # from the signal to its velocity
    step: float  # Hz between lines
    slow_low: int
    low: int
    high: int
    slow_rpm: float
    crawling_rpm: float
    orders: np.ndarray
    error: float  # of a speed, as a share


def find(
    power: np.ndarray, scales: np.ndarray, per_power: float, rpms: np.ndarray, edges: np.ndarray, band: Band,
    gain: float,
) -> np.ndarray:  # fmt: skip
    """(n, columns), from `power`, (n, lines). `scales`, (n, 3), are as in `bank.Spectra`.

    per_power: times the square of the last scale, it makes `power` a mean square.
    rpms: (n,), 0 where unknown. edges: the first line of each band, and the end of the last.
    gain: from the signal's integral to the unit of the velocity's RMS.
    """
    out = np.empty((len(power), FIRST_ORDER + 2 * len(band.orders) + max(0, len(edges) - 1)))
    work = workspace.floats("velocity", band.lines + LANES)
    _find(power, scales, per_power, rpms, edges, band, gain, work, out)
    return out


@helper
def _sum(values: np.ndarray, start: int, stop: int) -> float:
    keep_small()
    sums, whole = full(values, 0), start + max(0, stop - start) // LANES * LANES
    for line in range(start, whole, LANES):
        sums += load(values, line)
    rest = np.float64(total(sums))
    for line in range(whole, stop):
        rest += values[line]
    return rest


@helper
def _weigh(power: np.ndarray, band: Band, out: np.ndarray) -> None:
    """The velocity's power, were the lines 1 / (2 pi) Hz apart, so that float32 holds it at any rate."""
    keep_small()
    for line in range(band.lines):
        out[line] = power[line]
    for first in range(0, band.lines if band.integrations else 0, LANES):
        lines = load(_LANE_NUMBERS, 0) + first
        squares = lines * lines + band.spread / (band.step * band.step)
        store(out, first, load(out, first) / squares if band.integrations > 0 else load(out, first) * squares)


@helper
def _highest(values: np.ndarray, start: int, stop: int) -> int:
    keep_small()
    place, top = start, np.float32(-1)
    for first in range(start, stop, LANES):
        if first + LANES > stop or largest(load(values, first)) > top:
            for line in range(first, min(first + LANES, stop)):
                if values[line] > top:
                    place, top = line, values[line]
    return place


@brief
def _find(
    power: np.ndarray, scales: np.ndarray, per_power: float, rpms: np.ndarray, edges: np.ndarray, band: Band,
    gain: float, velocity: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    keep_small()
    count, radians = len(band.orders), 2 * math.pi * band.step
    for item in range(len(power)):
        rpm, row, unit = rpms[item], out[item], scales[item, 2] * math.sqrt(per_power)
        row[SIGNAL_RMS], row[PEAK] = scales[item, 0], scales[item, 1]
        for index in range(len(edges) - 1):
            row[FIRST_ORDER + 2 * count + index] = unit * math.sqrt(
                _sum(power[item], edges[index], edges[index + 1])
            )
        _weigh(power[item], band, velocity)
        low, unit = band.slow_low if 0 < rpm <= band.slow_rpm else band.low, unit / radians**band.integrations
        overall = _sum(velocity, low, band.high)
        row[RMS], row[HIGHEST] = (
            unit * math.sqrt(overall) * gain,
            _highest(velocity, low, band.high) * band.step,
        )
        for order in range(count):
            hertz = band.orders[order] * rpm / 60
            # The window is rounded outwards, over the taper's main lobe.
            first = int(min(hertz / band.step * (1 - band.error) - 0.5, band.lines))
            own = _sum(velocity, first, int(min(hertz / band.step * (1 + band.error) + 2.5, band.lines)))
            amplitude = unit * math.sqrt(own * 2)
            if band.integrations > 0:
                amplitude *= 2 * math.pi * hertz
            elif band.integrations < 0 and hertz > 0:
                amplitude /= 2 * math.pi * hertz
            row[FIRST_ORDER + order], row[FIRST_ORDER + count + order] = amplitude, own
            if rpm < band.crawling_rpm:
                overall = max(overall, own)
        for order in range(count):
            row[FIRST_ORDER + count + order] /= max(overall, 1e-300)
