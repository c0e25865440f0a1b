"""What is searched for in a stretch: the spectra's grid, the range of speeds, and each candidate's orders."""

import functools
from typing import NamedTuple

import numpy as np

from mbt.core.bearing import PARTS, Bearing
from mbt.core.machine import Rate
from mbt.models.builtin.known import Known, sought
from mbt_kernels.envelope import bank
from mbt_kernels.envelope.combs import HARMONICS, SLIP, SURE_SUPPORT
from mbt_kernels.envelope.speed import Shaft

SPEED_ERROR = 0.052  # A motor under load runs up to 5% below its synchronous speed.
_ANY_ORDER = 1.5, 20.0  # where the impacts of an unknown bearing may lie
_ANY_CAGE = 0.41
_LOOSEST = 0.7  # The network has seen few wider estimates, and doubts even plain faults in them.
_NO_SPEED_HZ = 30.0  # stands in for the shaft's rate, to size floors and windows


class Candidate(NamedTuple):
    """A source of impacts. The last of a setting has no part and no bearing: it is the strongest comb."""

    part: str | None
    bearing: Bearing | None


class Speed(NamedTuple):
    """What is known of a stretch's mean speed, in rpm."""

    low: float
    high: float  # the same as `low`, unless the user gave a range
    exact: bool = False  # from a tacho
    # The slowest and the fastest moment as shares of the mean, where the envelopes are resampled by angle
    swing: tuple[float, float] | None = None
    nominal: bool = False  # It may be that of any moment, and not the mean.
    unsearched: bool = False  # The shaft's lines are not asked.


class Setting(NamedTuple):
    length: int
    speed: Speed | None
    grid: bank.Grid
    shaft: Shaft
    candidates: tuple[Candidate, ...]
    orders: np.ndarray  # (candidates, ranges, 2)
    spans: np.ndarray  # (candidates, 2): the least and the most of those orders
    sidebands: np.ndarray  # (candidates, 2): orders of the cage, and of the changes of load on the defect
    # (candidates, 4): whether the part is the turning race, the standing race or an element; and how loosely
    # its order is known
    kinds: np.ndarray
    known: Known

    @property
    def hertz(self) -> float:
        """Per bin."""
        return self.grid.fs / self.grid.size


def fastest_order(bearings: tuple[Bearing, ...]) -> float:
    ranges = (ends for bearing in bearings for each in bearing.strike_ranges.values() for ends in each)
    return max((high for _, high in ranges), default=_ANY_ORDER[1] / 2)


@functools.lru_cache(maxsize=64)
def setting(
    length: int,
    fs: float,
    speed: Speed | None,
    bearings: tuple[Bearing, ...],
    rates: tuple[Rate, ...],
    _names: object,
) -> Setting:
    """`rates` are those of the machine's other parts.

    `_names` keeps apart bearings that differ in name alone, which compare as equal.
    """
    bearings = bearings if speed else ()
    low, high = (speed.low / 60, speed.high / 60) if speed else (min(_NO_SPEED_HZ, fs / 100),) * 2
    error = 0.002 if speed and speed.exact else SPEED_ERROR if low == high else 0.01
    least, most = speed.swing if speed and speed.swing else (1.0, 1.0)
    slowest, fastest = low * (1 - error), high * (1 + error)
    if speed and speed.nominal:
        slowest, fastest = slowest / most, fastest / least
    top = (HARMONICS * fastest_order(bearings) * (1 + SLIP) + 2.2) * fastest * most if speed else 3000.0
    grid = bank.Grid.of(length, fs, (low * high) ** 0.5, top)
    bins = grid.size / fs

    named = [Candidate(part, bearing) for bearing in bearings for part in PARTS]
    ranges = [sorted(bearing.strike_ranges[part]) for bearing in bearings for part in PARTS]
    free = (_ANY_ORDER[0] if speed else 8 / (low * bins)), min(grid.bins / 2.2 / (fastest * bins), 1e3)
    ranges.append([(free[0], max(free))])
    longest = max(map(len, ranges))
    orders = np.array([each + each[-1:] * (longest - len(each)) for each in ranges])
    loads = [(bearing.ftf, bearing.sideband_orders[part] or 1.0) for bearing in bearings for part in PARTS]
    kinds = np.zeros((len(orders), 4), np.float32)
    for row, (part, bearing) in enumerate(named):
        kinds[row, 2 if part == "ball" else int(bearing is None or part != bearing.rotating_ring)] = 1
        kinds[row, 3] = min(_LOOSEST, 4 * np.log(orders[row, -1, 1] / orders[row, 0, 0]))

    # An element that spins near twice a turn offers the even orders, and so does half the speed in
    # a wide range.
    spins = [ends for bearing in bearings for ends in bearing.strike_ranges["ball"]]
    even = fastest > 1.9 * slowest or any(low < 4.4 and high > 3.6 for low, high in spins)
    # Near a whole order, a race's harmonics and sidebands lie beside every higher harmonic of the shaft.
    races = [bearing.strike_orders["outer"] for bearing in bearings]
    trust = 0.15 if any(abs(order - round(order)) < 0.1 for order in races) else 1.0
    certainty = -1.0 if speed is None or speed.unsearched else SURE_SUPPORT if speed.exact else 0.0
    shaft = Shaft(
        slowest * bins,
        fastest * bins,
        low * bins,
        high * bins,
        bins if most == 1 else 0.0,
        2 if even else 3,
        trust,
        certainty,
    )
    sidebands = np.array([*loads, (bearings[0].ftf if bearings else _ANY_CAGE, 1.0)])
    candidates, spans = (*named, Candidate(None, None)), np.c_[orders[:, 0, 0], orders[:, -1, 1]]
    return Setting(
        length,
        speed,
        grid,
        shaft,
        candidates,
        orders,
        spans,
        sidebands,
        kinds,
        sought(rates if speed else (), bearings, grid),
    )
