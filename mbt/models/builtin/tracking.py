"""Which stretches were taken at a changing speed, and the shaft's angle in each, from the vibration alone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mbt.analysis import speed as speeds
from mbt.models.builtin.measurement import SMEARED, Measurement
from mbt.models.builtin.setting import Setting
from mbt_kernels.envelope import bank, combs

# A speed is worth tracking if the envelopes hold more than noise, and yet not in sharp lines.
_HUMP = 2.8  # Noise alone reaches about 2.
_SHARP_SCORE, _SHARP = 8.0, 0.85  # a comb that needs no tracking, and its sharpness
_BLUNT_SCORE, _BLUNT, _BLUNT_DEPTH = 3.5, 0.6, 0.12  # and one that does
_ROUGH_IF_STEADY = 2.3  # roughness, where sharp shaft lines make a change of speed unlikely
_ROUGH, _ROUGH_NOISE = 0.9, 5.0  # and elsewhere. The second is divided by the root of the revolutions.
_LEAST_SWING, _MOST_SWING = 0.005, 1.5  # of a tracked speed that is believed, as a share of its mean
_SHARPER = 1.5  # times the focus that tracking must give
_LOWEST_TRACKED, _LOWEST_FOCUSED = 0.5, 0.7  # orders. Below these lie changes of load.


class Tracked(NamedTuple):
    angle: np.ndarray  # of the shaft, as `bank.warp` takes it
    swing: tuple[float, float]  # the slowest and the fastest moment, as shares of the mean speed
    focus: float  # of the spectra before they are resampled


def courses(spectra: bank.Spectra, measured: Sequence[Measurement]) -> dict[int, Tracked]:
    """Of the rows whose speed seems to change. `spectra` stay as they are."""
    tracked = {}
    for item, each in enumerate(measured):
        chosen = each.setting
        course = speeds.track(_series(spectra, item, chosen), each.revolutions) if _smeared(each) else None
        if course is None or not _LEAST_SWING <= np.ptp(course) <= _MOST_SWING:
            continue
        turns = np.append(0, np.cumsum(course))
        tracked[item] = Tracked(turns, speeds.swing(course), _focus(spectra, item, chosen))
    return tracked


def is_sharper(resampled: bank.Spectra, chosen: Setting, tracked: Tracked) -> bool:
    return _focus(resampled, 0, chosen) > _SHARPER * tracked.focus


def _smeared(measured: Measurement) -> bool:
    """Whether the shaft's lines or the envelopes hold more than noise, and yet not in sharp lines."""
    best = max(comb.lines for comb in measured.combs)  # by score
    if best.score > _SHARP_SCORE and best.sharpness > _SHARP:
        return False
    if measured.smear > SMEARED or measured.hump > _HUMP:
        return True
    if best.score > _BLUNT_SCORE and best.sharpness < _BLUNT and best.depth > _BLUNT_DEPTH:
        return True
    if measured.support > combs.SURE_SUPPORT:
        return measured.roughness > _ROUGH_IF_STEADY
    return measured.roughness > _ROUGH + _ROUGH_NOISE / math.sqrt(measured.revolutions)


def _series(spectra: bank.Spectra, item: int, chosen: Setting) -> np.ndarray:
    """The liveliest envelopes and the signal's low end, in time, for the tracker."""
    import scipy.fft

    grid, first = chosen.grid, int(_LOWEST_TRACKED * chosen.shaft.low)
    lines = spectra.lines[item, :, 0] + 1j * spectra.lines[item, :, 1]
    lines[:, :first] = 0
    excess = (
        np.abs(lines[: bank.ENVELOPES, : grid.bins // 2]).mean(axis=1) ** 2
        / bank.limits(grid.size, grid.fs).gaussian
    )
    rows = [view.start + int(excess[view].argmax()) for view in (bank.ROBUST, bank.WIDE)]
    floors = np.interp(
        np.arange(grid.bins),
        grid.block * np.arange(spectra.floors.shape[2]),
        spectra.floors[item, bank.SIGNAL],
    )
    lines[bank.SIGNAL] /= np.sqrt(floors)
    points = scipy.fft.next_fast_len(4 * grid.bins, real=True)
    return scipy.fft.irfft(lines[[*rows, bank.SIGNAL]], points)[:, : points * chosen.length // grid.size]


def _focus(spectra: bank.Spectra, item: int, chosen: Setting) -> float:
    """How much of the envelopes' power lies in sharp lines."""
    lines = spectra.lines[item, bank.WHITENED, :, int(_LOWEST_FOCUSED * chosen.shaft.low) :]
    power = (
        np.square(lines).sum(axis=1)
        / bank.limits(chosen.grid.size, chosen.grid.fs).gaussian[bank.WHITENED, None]
    )
    return speeds.focus(power)
