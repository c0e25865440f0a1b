"""How deep a modulation could hide in the floor of the envelope spectra.

A depth is the modulation of the band's power as a share of its mean, as in `order_map.Measures`.
"""

import math

import numpy as np

from mbt_kernels._cpu.jit import spliced
from mbt_kernels._cpu.simd import keep_small
from mbt_kernels._cpu.workspace import in_place
from mbt_kernels.envelope import bank
from mbt_kernels.envelope.bank import BANDS
from mbt_kernels.envelope.peaks import LINE
from mbt_kernels.envelope.speed import SPEED, SUPPORT

POWER_PER_MAGNITUDE = 2.0  # A magnitude's modulation is half that of its square.
FIRST_EDGE, LAST_EDGE = 2, 8  # of the floors, about an order apart: above changes of load, among the parts
HUMP_SIDE = 2  # edges from a hump to the floors beside it
HUMP_NOISE = 8.0  # Noise alone makes humps of 1 plus this over the root of the bins in a block.

# The columns of a result. In the range of rates that is asked for: the depth whose line would just stand
# clear of the floor, and the depth that impacts with no steady rate have put into one order of that floor.
# At any rate: the depth in the highest hump, which a line that wanders leaves, and that hump's height over
# the floors beside it. And the floor of the roughest band, as a multiple of what Gaussian noise gives.
NOISE, BURSTS, HUMP, HUMP_HEIGHT, ROUGHNESS = COLUMNS = range(5)

_ROBUST, _WIDE = bank.ROBUST.start, bank.WIDE.start


@in_place
def find_all(
    floors: np.ndarray, constants: np.ndarray, block: int, low: float, high: float, shafts: np.ndarray,
    orders: np.ndarray, depths: np.ndarray,
) -> None:  # fmt: skip
    """Fills `depths`, (n, candidates, COLUMNS), from `Spectra.floors` and `order_map.constants_of`.

    low, high: those of the `Shaft`. shafts: from `speed.find`. orders: as `combs.find_all` takes them.
    """
    keep_small()
    for item in range(len(floors)):
        speed = shafts[item, SPEED]
        slowest, fastest = (speed, speed) if shafts[item, SUPPORT] else (low, high)
        _find(floors[item], constants, block, speed, slowest, fastest, orders, depths[item])


@spliced
def _find(
    floors: np.ndarray, constants: np.ndarray, block: int, speed: float, slowest: float, fastest: float,
    orders: np.ndarray, depths: np.ndarray,
) -> None:  # fmt: skip
    keep_small()
    edges, per_power, gaussian = floors.shape[1], constants[0], constants[1]
    hump = height = roughness = 0.0
    for edge in range(FIRST_EDGE, edges - HUMP_SIDE):
        for row in range(_WIDE, _WIDE + BANDS - 1):  # Two neighbouring bands together are less noisy.
            top = side = 1.0
            for band in range(row, row + 2):
                top *= floors[band, edge]
                side *= (floors[band, max(1, edge - HUMP_SIDE)] + floors[band, edge + HUMP_SIDE]) / 2
            top, side = math.sqrt(top), math.sqrt(side)
            height = max(height, top / side)
            hump = max(hump, (top - side * (1 + HUMP_NOISE / math.sqrt(block))) * block * per_power[row])
    last = min(LAST_EDGE, edges)
    for row in range(_ROBUST, _ROBUST + BANDS):
        floor = 0.0
        for edge in range(FIRST_EDGE, last):
            floor += floors[row, edge] / ((last - FIRST_EDGE) * gaussian[row])
        roughness = max(roughness, floor)
    for candidate in range(len(orders)):
        noise = bursts = 0.0
        low, high = orders[candidate, 0, 0] * slowest / block, orders[candidate, -1, 1] * fastest / block
        for edge in range(int(min(low + 0.5, edges - 1)), int(min(high + 0.5, edges - 1)) + 1):
            floor = excess = 0.0
            for row in range(_ROBUST, _ROBUST + BANDS):
                floor += floors[row, edge] * per_power[row] / BANDS
                excess += (floors[row, edge] - gaussian[row]) * per_power[row] / BANDS
            noise, bursts = max(noise, floor * LINE), max(bursts, excess * speed)
        own = depths[candidate]
        own[NOISE] = POWER_PER_MAGNITUDE * math.sqrt(noise)
        own[BURSTS] = POWER_PER_MAGNITUDE * math.sqrt(bursts)
        own[HUMP], own[HUMP_HEIGHT], own[ROUGHNESS] = math.sqrt(hump), height, roughness
