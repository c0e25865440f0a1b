"""Which stretches were taken at a changing speed, and the shaft's angle in each, from the vibration alone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mbt.analysis import speed as speeds
from mbt.analysis import tracker
from mbt.models.builtin.measurement import SMEARED, Measurement
from mbt.models.builtin.setting import Setting
from mbt_kernels.envelope import bank, by_angle, combs
from mbt_kernels.envelope import speed as shaft_speed
from mbt_kernels.tracking import rows
from mbt_kernels.tracking.axis import LOWEST_ORDER

# A speed is worth tracking if the envelopes hold more than noise, and yet not in sharp lines.
_HUMP = 2.8  # Noise alone reaches about 2.
_SHARP_SCORE, _SHARP = 8.0, 0.85  # a comb that needs no tracking, and its sharpness
_BLUNT_SCORE, _BLUNT, _BLUNT_DEPTH = 3.5, 0.6, 0.12  # and one that does
_STEADY_SUPPORT = 2.5 * combs.SURE_SUPPORT  # Beside so many sharp shaft lines, slip has made it blunt.
_ROUGH_IF_STEADY = 2.3  # roughness, where sharp shaft lines make a change of speed unlikely
_ROUGH, _ROUGH_NOISE = 0.9, 3.0  # and elsewhere. The second is divided by the root of the revolutions.
_LEAST_SWING, _MOST_SWING = 0.005, 1.5  # of a tracked speed that is believed, as a share of its mean
_SHARPER = 1.5  # times the focus that tracking must give
_LOWEST_TRACKED = 0.5  # order. Below it lie changes of load.


class Tracked(NamedTuple):
    angle: np.ndarray  # of the shaft, as `bank.warp` takes it
    swing: tuple[float, float]  # the slowest and the fastest moment, as shares of the mean speed
    focus: float  # of the spectra before they are resampled


def courses(spectra: bank.Spectra, measured: Sequence[Measurement]) -> dict[int, Tracked]:
    """Of the rows whose speed seems to change. `spectra` stay as they are."""
    tried = {
        item: _tracked(spectra.on_host(slice(item, item + 1)), 0, each)
        for item, each in enumerate(measured)
        if _smeared(each)
    }
    return {item: tracked for item, tracked in tried.items() if tracked}


def shafts_if_sharper(resampled: bank.Spectra, chosen: Setting, tracked: Tracked) -> np.ndarray | None:
    """As `speed.find` gives them, of one stretch. None unless tracking has made its lines sharper."""
    focus, (least, most) = _focus(resampled, 0, chosen), tracked.swing
    if focus <= _SHARPER * tracked.focus:
        return None
    shafts = shaft_speed.find(resampled.snr, chosen.shaft)
    # A wide swing has much to gain where it is true. If it gained little, a fault may still be smeared.
    if focus < (most / least) ** 2 * tracked.focus:
        shafts[:, shaft_speed.SMEAR] = 1
    return shafts


def _smeared(measured: Measurement) -> bool:
    """Whether the shaft's lines or the envelopes hold more than noise, and yet not in sharp lines."""
    best = max(comb.lines for comb in measured.combs)  # by score
    if best.score > _SHARP_SCORE and best.sharpness > _SHARP:
        return False
    if measured.smear > SMEARED or measured.hump > _HUMP:
        return True
    is_blunt = best.score > _BLUNT_SCORE and best.sharpness < _BLUNT and best.depth > _BLUNT_DEPTH
    if is_blunt and measured.support < _STEADY_SUPPORT:
        return True
    if measured.support > combs.SURE_SUPPORT:
        return measured.roughness > _ROUGH_IF_STEADY
    return measured.roughness > _ROUGH + _ROUGH_NOISE / math.sqrt(measured.revolutions)


def _tracked(spectra: bank.Spectra, item: int, measured: Measurement) -> Tracked | None:
    chosen, revolutions = measured.setting, measured.revolutions
    grid = chosen.grid
    order = revolutions * grid.size / chosen.length  # in bins
    if revolutions < tracker.LEAST_REVOLUTIONS or grid.bins < tracker.LEAST_ORDERS * order:
        return None
    gaussian, first = bank.limits(grid.size, grid.fs).gaussian, int(_LOWEST_TRACKED * chosen.shaft.low)
    lines = rows.liveliest(spectra.lines[item], spectra.snr[item], gaussian, first)
    series = by_angle.series_of(lines, 4 * grid.bins)  # twice what they need, to be read between points
    series = series[:, : series.shape[1] * chosen.length // grid.size]  # without the zeros
    angle = tracker.track(series, revolutions, grid.bins / order)
    shares = (angle[1:] - angle[:-1]) * (len(angle) - 1)
    if not _LEAST_SWING <= shares.max() - shares.min() <= _MOST_SWING:
        return None
    return Tracked(angle, speeds.swing(shares), _focus(spectra, item, chosen))


def _focus(spectra: bank.Spectra, item: int, chosen: Setting) -> float:
    gaussian = bank.limits(chosen.grid.size, chosen.grid.fs).gaussian
    return rows.focus(spectra.lines[item], gaussian, int(LOWEST_ORDER * chosen.shaft.low))
