"""What could hide in the floor as defined, in the way of `batched`. `hiding` explains each threshold."""

import numpy as np

from mbt_kernels.arrays import Array, namespace
from mbt_kernels.envelope import bank, peaks
from mbt_kernels.envelope.batched import whole
from mbt_kernels.envelope.hiding import FIRST_EDGE, HUMP_NOISE, HUMP_SIDE, LAST_EDGE, POWER_PER_MAGNITUDE
from mbt_kernels.envelope.speed import SPEED, SUPPORT, Shaft


def _hump(wide: Array, per_power: Array, block: int) -> tuple[Array, Array]:
    """(n,): the depth in the highest hump of the floors `wide`, (n, BANDS, edges), and its height."""
    xp = namespace(wide)
    if wide.shape[2] <= FIRST_EDGE + HUMP_SIDE:
        return xp.zeros(len(wide)), xp.zeros(len(wide))
    edges = xp.arange(FIRST_EDGE, wide.shape[2] - HUMP_SIDE)
    beside = (wide.take(xp.maximum(edges - HUMP_SIDE, 1), axis=2) + wide.take(edges + HUMP_SIDE, axis=2)) / 2
    # Two neighbouring bands together are less noisy.
    tops, sides = (xp.sqrt(each[:, :-1] * each[:, 1:]) for each in (wide.take(edges, axis=2), beside))
    excess = xp.maximum(tops - sides * (1 + HUMP_NOISE / block**0.5), 0)
    return xp.sqrt((excess * block * per_power[:-1]).max(axis=(1, 2))), (tops / sides).max(axis=(1, 2))


def find(
    floors: Array, constants: np.ndarray, block: int, shaft: Shaft, shafts: Array, orders: np.ndarray
) -> Array:
    """As `hiding.find_all`. `constants` and `orders` are on the host."""
    xp, floors, count = namespace(floors), floors.astype(float), floors.shape[2]
    per_power, gaussian, _ = xp.asarray(constants[..., None])
    speed, is_found = shafts[:, SPEED, None, None], shafts[:, SUPPORT, None, None] > 0
    low = xp.asarray(orders[:, 0, :1]) * xp.where(is_found, speed, shaft.low)
    high = xp.asarray(orders[:, -1, 1:]) * xp.where(is_found, speed, shaft.high)
    first, last = (xp.minimum(whole(rate / block + 0.5), count - 1) for rate in (low, high))
    is_asked = (xp.arange(count) >= first) & (xp.arange(count) <= last)  # (n, candidates, edges)

    def depth(power: Array) -> Array:
        squared = (power * per_power)[:, bank.ROBUST].mean(axis=1, keepdims=True)
        return POWER_PER_MAGNITUDE * xp.sqrt(xp.where(is_asked, xp.maximum(squared, 0), 0).max(axis=-1))

    noise, bursts = depth(peaks.LINE * floors), depth(speed * (floors - gaussian))
    among_parts = (floors / gaussian)[:, bank.ROBUST, FIRST_EDGE:LAST_EDGE]
    roughness = among_parts.sum(axis=2).max(axis=1) / max(1, among_parts.shape[2])
    at_any_rate = *_hump(floors[:, bank.WIDE], per_power[bank.WIDE], block), roughness
    return xp.stack(
        [noise, bursts, *(xp.broadcast_to(each[:, None], noise.shape) for each in at_any_rate)], axis=-1
    )
