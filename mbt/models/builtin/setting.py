"""What is searched for in a stretch: the spectra's grid, the range of speeds, and each candidate's orders."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mbt.core.bearing import PARTS, Bearing
from mbt.core.machine import Rate
from mbt.models.builtin.known import Known, sought
from mbt_kernels.envelope import bank
from mbt_kernels.envelope.combs import HARMONICS, SLIP, SURE_SUPPORT
from mbt_kernels.envelope.order_map import ELEMENT, KINDS, LOOSENESS, STANDING, TURNING
from mbt_kernels.envelope.speed import Shaft
from mbt_kernels.survey import Sought

SPEED_ERROR = 0.052  # A motor under load runs up to 5% below its synchronous speed.
_TACHO_ERROR, _RANGE_ERROR = 0.002, 0.01  # The second lies beyond either end of a range.
_ERROR_IN_RANGE = 0.06  # of the speed at which a machine's lines are sought where only a range is known
_ANY_ORDER = 1.5, 20.0  # where the impacts of an unknown bearing may lie
_ANY_CAGE = 0.41
_LOOSEST = 0.7  # The network has seen few wider estimates, and doubts even plain faults in them.
# Up to this ratio of the fastest moment to the slowest, a tracked stretch keeps the bins of a steady one, so
# that its spectra need only be resampled. They hold three harmonics and their sidebands at any moment.
_MILD_SWING = 1.35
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


@dataclass(frozen=True, eq=False)
class Kinematics:
    """What follows from the bearings alone."""

    bearings: tuple[Bearing, ...]
    candidates: tuple[Candidate, ...]
    # For each candidate and then the shaft: `Comb.kind`, and the bearing's name where there are several
    comb_names: tuple[tuple[str, str | None], ...]
    orders: np.ndarray  # (candidates, ranges, 2)
    sidebands: np.ndarray  # (candidates, 2): orders of the cage, and of the changes of load on the defect
    kinds: np.ndarray  # (candidates, KINDS): which part each is, and how loosely its order is known
    fastest_order: float
    has_even_spin: bool  # An element that spins near twice a turn offers the even orders.
    trust: float  # in the shaft's higher harmonics


class Setting(NamedTuple):
    length: int
    speed: Speed | None
    grid: bank.Grid
    shaft: Shaft
    parts: Kinematics
    orders: np.ndarray  # those of `parts`, with the free candidate's range
    known: Known
    hertz: float  # per bin
    centres: tuple[float, ...]  # Hz, of the carrier bands
    is_range: bool  # whether the speed is known less well than a stated one
    sought: Sought  # the same, as the kernels take it


def kinematics(bearings: tuple[Bearing, ...]) -> Kinematics:
    return _kinematics(bearings, *[bearing.name for bearing in bearings])


@functools.lru_cache(maxsize=1024)
def _kinematics(bearings: tuple[Bearing, ...], *_names: str | None) -> Kinematics:
    """`_names` keep apart bearings that differ in name alone, which compare as equal."""
    named = [Candidate(part, bearing) for bearing in bearings for part in PARTS]
    ranges = [sorted(bearing.strike_ranges[part]) for bearing in bearings for part in PARTS]
    fastest = max((high for each in ranges for _, high in each), default=_ANY_ORDER[1] / 2)
    ranges.append([_ANY_ORDER])
    longest = max(map(len, ranges))
    orders = np.array([each + each[-1:] * (longest - len(each)) for each in ranges])
    loads = [(bearing.ftf, bearing.sideband_orders[part] or 1.0) for bearing in bearings for part in PARTS]
    kinds = np.zeros((len(orders), KINDS), np.float32)
    for row, (part, bearing) in enumerate(named):
        assert bearing
        kinds[row, {"ball": ELEMENT, bearing.rotating_ring: TURNING}.get(part or "", STANDING)] = 1
        kinds[row, LOOSENESS] = min(_LOOSEST, 4 * np.log(orders[row, -1, 1] / orders[row, 0, 0]))
    names = [
        (part, str(one.name or one) if len(bearings) > 1 else None) for one in bearings for part in PARTS
    ]
    spins = [ends for bearing in bearings for ends in bearing.strike_ranges["ball"]]
    # Near a whole order, a race's harmonics and sidebands lie beside every higher harmonic of the shaft.
    races = [bearing.strike_orders["outer"] for bearing in bearings]
    return Kinematics(
        bearings=bearings,
        candidates=(*named, Candidate(None, None)),
        comb_names=(*names, ("bearing", None), ("shaft", None)),
        orders=orders,
        sidebands=np.array([*loads, (bearings[0].ftf if bearings else _ANY_CAGE, 1.0)]),
        kinds=kinds,
        fastest_order=fastest,
        has_even_spin=any(low < 4.4 and high > 3.6 for low, high in spins),
        trust=0.15 if any(abs(order - round(order)) < 0.1 for order in races) else 1.0,
    )


@functools.lru_cache(maxsize=64)
def _centres(fs: float) -> tuple[float, ...]:
    return tuple(bank.centres(fs).tolist())


@functools.lru_cache(maxsize=256)
def setting(
    length: int, fs: float, speed: Speed | None, parts: Kinematics, rates: tuple[Rate, ...] = ()
) -> Setting:
    """`rates` are those of the machine's other parts."""
    if speed is None:
        parts, rates = kinematics(()), ()
    low, high = (speed.low / 60, speed.high / 60) if speed else (min(_NO_SPEED_HZ, fs / 100),) * 2
    if speed and speed.exact:
        error, certainty = _TACHO_ERROR, SURE_SUPPORT
    else:
        error, certainty = SPEED_ERROR if low == high else _RANGE_ERROR, 0.0
    if speed is None or speed.unsearched:
        certainty = -1.0
    least, most = speed.swing if speed and speed.swing else (1.0, 1.0)
    slowest, fastest = low * (1 - error), high * (1 + error)
    highest = fastest * most
    if speed and speed.nominal:
        highest = fastest * max(1.0, most / least / _MILD_SWING)
        slowest, fastest = slowest / most, fastest / least
    top = (HARMONICS * parts.fastest_order * (1 + SLIP) + 2.2) * highest if speed else 3000.0
    grid = bank.Grid.of(length, fs, (low * high) ** 0.5, top)
    bins = grid.size / fs

    first_free = _ANY_ORDER[0] if speed else 8 / (low * bins)
    orders = parts.orders.copy()
    orders[-1] = first_free, max(first_free, min(grid.bins / 2.2 / (fastest * bins), 1e3))
    is_wide = fastest > 1.9 * slowest  # so that half the speed offers the even orders
    family, per_hertz = 2 if is_wide or parts.has_even_spin else 3, bins if most == 1 else 0.0
    shaft = Shaft(
        slowest * bins, fastest * bins, low * bins, high * bins, per_hertz, family, parts.trust, certainty
    )
    known = sought(rates, parts.bearings, fs, grid.size, grid.block)
    is_range = high > low * (1 + SPEED_ERROR)
    assumed_error = _ERROR_IN_RANGE if is_range else SPEED_ERROR
    for_kernels = Sought(
        grid, length, shaft, known.sources, assumed_error, orders, parts.sidebands, parts.kinds
    )
    return Setting(
        length, speed, grid, shaft, parts, orders, known, 1 / bins, _centres(fs), is_range, for_kernels
    )
