"""The patterns that a shaft's harmonics make in the velocity spectrum of a machine that shakes too much."""

from bisect import bisect
from collections.abc import Sequence
from itertools import compress

from mbt.core.answer import Comb, Finding
from mbt.core.levels import BAND_EDGES, ORDERS, Levels

LEAST_SHARE = 0.35  # of the velocity's power, for a pattern to be the cause of the level
SECOND_HARMONIC = 0.5  # the usual mark of misalignment: 2x reaches half of 1x
VISIBLE = 0.15  # of the highest harmonic
MANY = 3  # visible orders besides 1x and 2x, as a loose part makes them
# Impacts once a turn: their envelope lines over the noise, and as a share of the RMS of the band that rings.
_OVER_NOISE, _SHARE_OF_BAND = 4.0, 0.3
LOWEST_RING_HZ = 1000.0  # Below it, the shaft's own harmonics beat once a turn.
_WHOLE = [order % 1 == 0 for order in ORDERS]  # Low-frequency noise can fill the half order.
OTHERS = [order not in (1, 2) for order in ORDERS]
ONCE, TWICE = ORDERS.index(1), ORDERS.index(2)


def kind_of(shares: Sequence[float]) -> str | None:
    """The pattern that holds most of the velocity, if one does. Every machine has one at some level."""
    if sum(compress(shares, _WHOLE)) < LEAST_SHARE:
        return None
    once, twice = shares[ONCE], shares[TWICE]
    visible = VISIBLE**2 * max(shares)
    if len([share for share in compress(shares, OTHERS) if share >= visible]) >= MANY:
        return "looseness"
    if once + twice < LEAST_SHARE:
        return None
    return "misalignment" if twice >= SECOND_HARMONIC**2 * once else "unbalance"


def pattern(levels: Levels, rpm: float | None) -> Finding | None:
    """`kind_of`, as a finding."""
    if not rpm or not (kind := kind_of(levels.shares)):
        return None
    line = TWICE if kind == "misalignment" else ONCE
    order = ORDERS[line]
    return Finding(
        kind=kind, rate=order * rpm / 60, order=order, amplitude=levels.harmonics[line], probability=None
    )


def impacts(combs: Sequence[Comb], levels: Levels) -> Finding | None:
    """Impacts once a turn, as from a rub, a loose part or a chipped tooth, if they dominate a band."""
    comb = next((one for one in combs if one.kind == "shaft"), None)
    if comb is None or not levels.bands:
        return None
    deep = [
        amplitude
        for hz, amplitude, floor in zip(comb.bands, comb.amplitudes, comb.floors, strict=True)
        if hz >= LOWEST_RING_HZ
        and amplitude > _OVER_NOISE * floor
        and amplitude > _SHARE_OF_BAND * levels.bands[: bisect(BAND_EDGES, hz)][-1]
    ]
    if not deep:
        return None
    return Finding(kind="shaft impacts", rate=comb.rate, order=1.0, amplitude=max(deep), probability=None)
