"""A spectrum's velocity: its RMS, its highest line, and what lies at each order of the shaft.

Places are lines of the spectrum. The loops are few and plain, so the kernel's own Python is its reference.
"""

import math
from typing import NamedTuple

import numpy as np

from mbt_kernels._cpu.jit import inlined
from mbt_kernels._cpu.simd import keep_small
from mbt_kernels._cpu.workspace import brief

RMS, HIGHEST, FIRST_ORDER = range(3)  # columns of a result. The orders' amplitudes follow, then their shares.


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


def find(power: np.ndarray, scale: np.ndarray, rpms: np.ndarray, band: Band, gain: float) -> np.ndarray:
    """(n, columns), from `power`, (n, lines), which times `scale`, (n,), is each line's mean square.

    rpms: (n,), 0 where unknown. gain: from the signal's integral to the unit of the RMS.
    """
    out = np.empty((len(power), FIRST_ORDER + 2 * len(band.orders)))
    _find(np.ascontiguousarray(power, np.float32), scale, rpms, band, gain, out)
    return out


@inlined
def _weight(line: int, band: Band) -> float:
    """From the signal's power to the velocity's."""
    square = 4 * math.pi * math.pi * (line * band.step * line * band.step + band.spread)
    return 1 / square if band.integrations > 0 else square if band.integrations < 0 else 1.0


@brief
def _find(
    power: np.ndarray, scale: np.ndarray, rpms: np.ndarray, band: Band, gain: float, out: np.ndarray
) -> None:
    keep_small()
    count = len(band.orders)
    for item in range(len(power)):
        rpm, overall, highest, place = rpms[item], 0.0, -1.0, 0
        for line in range(band.slow_low if 0 < rpm <= band.slow_rpm else band.low, band.high):
            own = power[item, line] * _weight(line, band)
            overall += own
            if own > highest:
                highest, place = own, line
        out[item, RMS], out[item, HIGHEST] = math.sqrt(overall * scale[item]) * gain, place * band.step
        for order in range(count):
            hertz, own = band.orders[order] * rpm / 60, 0.0
            # The window is rounded outwards, over the taper's main lobe.
            first = int(min(hertz / band.step * (1 - band.error) - 0.5, band.lines))
            for line in range(first, int(min(hertz / band.step * (1 + band.error) + 2.5, band.lines))):
                own += power[item, line] * _weight(line, band)
            amplitude = math.sqrt(own * 2 * scale[item])
            if band.integrations > 0:
                amplitude *= 2 * math.pi * hertz
            elif band.integrations < 0 and hertz > 0:
                amplitude /= 2 * math.pi * hertz
            out[item, FIRST_ORDER + order], out[item, FIRST_ORDER + count + order] = amplitude, own
            if rpm < band.crawling_rpm:
                overall = max(overall, own)
        for order in range(count):
            out[item, FIRST_ORDER + count + order] /= max(overall, 1e-300)
