"""Which stretches were taken at a changing speed, and the shaft's angle in each, from the vibration alone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mbt.analysis import speed as speeds
from mbt.analysis import tracker
from mbt.models.builtin.measurement import SMEARED, Measurement
from mbt.models.builtin.setting import Setting
from mbt_kernels.envelope import bank, combs
from mbt_kernels.envelope import speed as shaft_speed
from mbt_kernels.tracking.axis import LOWEST_ORDER

# A speed is worth tracking if the envelopes hold more than noise, and yet not in sharp lines.
_HUMP = 2.8  # Noise alone reaches about 2.
_SHARP_SCORE, _SHARP = 8.0, 0.85  # a comb that needs no tracking, and its sharpness
_BLUNT_SCORE, _BLUNT, _BLUNT_DEPTH = 3.5, 0.6, 0.12  # and one that does
_STEADY_SUPPORT = 2.5 * combs.SURE_SUPPORT  # Beside so many sharp shaft lines, slip has made it blunt.
_ROUGH_IF_STEADY = 2.3  # roughness, where sharp shaft lines make a change of speed unlikely
_ROUGH, _ROUGH_NOISE = 0.9, 5.0  # and elsewhere. The second is divided by the root of the revolutions.
_LEAST_SWING, _MOST_SWING = 0.005, 1.5  # of a tracked speed that is believed, as a share of its mean
_SHARPER = 1.5  # times the focus that tracking must give
_PROMISING = 1.35  # and that short spectra must promise, before it is tried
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


def _is_plainly_smeared(measured: Measurement) -> bool:
    """The other signs come from knocks and rough running too."""
    return measured.smear > SMEARED or measured.hump > _HUMP


def _smeared(measured: Measurement) -> bool:
    """Whether the shaft's lines or the envelopes hold more than noise, and yet not in sharp lines."""
    best = max(comb.lines for comb in measured.combs)  # by score
    if best.score > _SHARP_SCORE and best.sharpness > _SHARP:
        return False
    if _is_plainly_smeared(measured):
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
    lines = _liveliest(spectra, item, chosen)
    series = _in_time(lines, chosen)
    if not _is_plainly_smeared(measured):
        envelopes = lines[:-1, int(LOWEST_ORDER * order) :]
        if tracker.likely_gain(series[:-1, ::2], envelopes, revolutions) < _PROMISING:
            return None
    angle = tracker.track(np.ascontiguousarray(series), revolutions, grid.bins / order)
    shares = (angle[1:] - angle[:-1]) * (len(angle) - 1)
    if not _LEAST_SWING <= shares.max() - shares.min() <= _MOST_SWING:
        return None
    return Tracked(angle, speeds.swing(shares), _focus(spectra, item, chosen))


def _liveliest(spectra: bank.Spectra, item: int, chosen: Setting) -> np.ndarray:
    """(3, bins) complex: of each whitened view the envelope that most exceeds noise, and the signal's own."""
    grid, first = chosen.grid, int(_LOWEST_TRACKED * chosen.shaft.low)
    gaussian = bank.limits(grid.size, grid.fs).gaussian[bank.WHITENED]
    lower_half = spectra.lines[item, bank.WHITENED, :, first : grid.bins // 2]
    excess = np.abs(lower_half).sum(axis=(1, 2)) ** 2 / gaussian
    rows = [view.start + int(excess[view].argmax()) for view in (bank.ROBUST, bank.WIDE)]
    parts = spectra.lines[item, [*rows, bank.SIGNAL]]
    # The signal's is whitened, which its SNR has already done.
    parts[-1] *= np.sqrt(spectra.snr[item, bank.SIGNAL] / (np.square(parts[-1]).sum(axis=0) + 1e-30))
    lines = np.zeros((len(parts), grid.bins), np.complex64)
    lines.real[:, first:], lines.imag[:, first:] = parts[:, 0, first:], parts[:, 1, first:]
    return lines


def _in_time(lines: np.ndarray, chosen: Setting) -> np.ndarray:
    """At twice the rate that they need, so that they can be read between points. The zeros are cut off."""
    import scipy.fft

    points = scipy.fft.next_fast_len(4 * chosen.grid.bins, real=True)
    return scipy.fft.irfft(lines, points, norm="ortho")[:, : points * chosen.length // chosen.grid.size]


def _focus(spectra: bank.Spectra, item: int, chosen: Setting) -> float:
    """How much of the envelopes' power lies in sharp lines: it grows as they gather in fewer bins."""
    lines = spectra.lines[item, bank.WHITENED, :, int(LOWEST_ORDER * chosen.shaft.low) :]
    gaussian = bank.limits(chosen.grid.size, chosen.grid.fs).gaussian[bank.WHITENED]
    power = (1 / gaussian).astype(np.float32) @ np.einsum("rpk,rpk->rk", lines, lines)
    return float(np.square(power, dtype=float).sum())
