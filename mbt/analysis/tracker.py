"""The shaft's angle through a recording, from the vibration itself."""

import math

import numpy as np

from mbt.analysis.speed import knots_of, through
from mbt_kernels.tracking import cpu
from mbt_kernels.tracking.axis import APART, HOPS, PADDING, STEP, STRIDE, Axis, frame_count

LEAST_REVOLUTIONS, LEAST_ORDERS = 8, 2  # that a series must hold
_FRAME_TURNS = 8
_POINTS_PER_CYCLE = 2.05  # in a frame, at the highest order
# The largest change of speed between frames that do not overlap, and what is left of it once they are aligned
_FAR, _NEAR = round(0.07 / STEP), round(0.02 / STEP)


def _quick_size(least: float) -> int:
    """The next of four sizes in each octave, so that few plans serve and each has one odd pass at most."""
    unit = 1 << max(4, math.ceil(least).bit_length() - 3)
    return unit * math.ceil(least / unit)


def track(series: np.ndarray, revolutions: float, top_order: float) -> np.ndarray:
    """The shaft's angle, from 0 to 1, at even times through `series`: (rows, points), 4 to a top cycle.

    A change of speed slides a spectrum along a logarithmic axis. So short spectra are aligned, first each
    with its neighbour and then with the sum of all the others. Then the series are read at even steps of
    that angle, which sharpens their lines, and are aligned once more.
    """
    turns = min(_FRAME_TURNS, revolutions / 4)
    width = max(64, _quick_size(_POINTS_PER_CYCLE * top_order * turns))
    strides = math.ceil(revolutions / turns * width / STRIDE)
    share = width / (strides * STRIDE)  # of the whole that a frame covers
    axis = Axis.of(width, share * revolutions, int(top_order * share * revolutions * PADDING))
    # Times and angles are shares of the whole.
    last, even = series.shape[1] - 2, np.arange(strides + 1) / strides
    middles = np.arange(HOPS / 2, HOPS / 2 + frame_count(len(even), width)) * (share / HOPS)
    knots = knots_of(last + 1, revolutions) / last
    between = knots[1:] - knots[1] / 2

    spectra = cpu.log_spectra(series, even * last, axis)
    slopes = cpu.neighbour_lags(spectra, _FAR)
    shifts = np.concatenate([[0], slopes[:1], slopes, slopes[-1:]]).cumsum() / APART
    shifts -= shifts[len(shifts) // 2]
    for reach in _FAR, _NEAR:
        shifts += cpu.common_lags(spectra, shifts, reach)
    rough = through(middles, shifts, between, 2)
    angle = _angle(rough)

    spectra = cpu.log_spectra(series, np.interp(even, angle, knots) * last, axis)
    shifts = cpu.common_lags(spectra, np.zeros(len(spectra)), _NEAR)
    return _angle(rough + through(np.interp(middles, angle, knots), shifts, between, 2))


def _angle(shifts: np.ndarray) -> np.ndarray:
    """At the knots, from the shifts between them."""
    angle = np.zeros(len(shifts) + 1)
    np.exp(STEP * shifts).cumsum(out=angle[1:])
    return angle / angle[-1]
