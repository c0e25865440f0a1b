"""The shaft's angle through a recording: from a tacho or from stated speeds."""

import math
from typing import NamedTuple

import numpy as np

_KNOTS_PER_TURN, _LEAST_KNOTS = 4, 256  # at which an angle is held
_EVEN_GAPS = 0.1  # change from one interval between pulses to the next, as a share
_LEAST_SEEN = 0.6  # of the pulses that are due in a stretch. With fewer, its angle is largely a guess.
_SPARE_PULSES = 2  # that a short stretch may lack besides
_TURNS_BESIDE = 8  # a stretch, which tell its speed if it has no pulses of its own


class Tacho(NamedTuple):
    samples: np.ndarray  # fractional
    turns: np.ndarray  # made by each of those
    seen: np.ndarray  # the fractional sample of every true pulse


def swing(shares: np.ndarray) -> tuple[float, float]:
    """The least and the most of some speeds over their mean, rounded outwards so that few plans serve."""
    return max(0.01, math.floor(100 * shares.min()) / 100), math.ceil(100 * shares.max()) / 100


def shares_of_mean(angle: np.ndarray, parts: int) -> tuple[np.ndarray, np.ndarray]:
    """Of two or more even `parts` of an angle: their middles from 0 to 1, and their speeds over the mean."""
    parts = max(2, parts)
    edges = np.arange(parts + 1) / parts
    turns = np.interp(edges * (len(angle) - 1), np.arange(len(angle)), angle)
    return edges[1:] - 0.5 / parts, (turns[1:] - turns[:-1]) * (parts / (turns[-1] - turns[0]))


def knots_of(length: int, turns: float) -> np.ndarray:
    """The fractional samples at which an angle is held: evenly from the first to the last."""
    steps = min(length - 1, max(_LEAST_KNOTS, int(_KNOTS_PER_TURN * turns)))
    return np.arange(steps + 1) * ((length - 1) / steps)


def angle_from_rpm(rpm: np.ndarray, fs: float) -> np.ndarray:
    """Turns at even times from the first sample to the last, from the speed at each."""
    knots = knots_of(len(rpm), rpm.sum() / (60 * fs))
    whole = np.rint(knots).astype(np.intp)
    turns = np.append(0, np.add.reduceat(rpm[1:], whole[:-1]).cumsum()) / (60 * fs)
    return np.interp(knots, whole, turns)


def pulse_times(tacho: np.ndarray) -> np.ndarray:
    """The fractional samples at which a tacho's pulses rise. Noise about the trigger level adds none."""
    low, high = float(np.fmin.reduce(tacho)), float(np.fmax.reduce(tacho))
    level, margin = (low + high) / 2, (high - low) / 6
    below, above = tacho < level - margin, tacho > level + margin
    (lasts,), (firsts,) = (below[:-1] > below[1:]).nonzero(), (above[1:] > above[:-1]).nonzero()
    # A pulse rises from the last sample below to the first one above, with no other of either between.
    following = firsts.searchsorted(lasts)
    rises = following != np.append(following[1:], len(firsts))
    before, after = lasts[rises], firsts[following[rises]] + 1
    start, end = tacho[before].astype(float), tacho[after].astype(float)
    return before + (after - before) * (level - start) / (end - start)


def _counted(times: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The times of the true pulses, and how many have passed at each. None unless they are regular."""
    gaps = times[1:] - times[:-1]
    # Where each interval is nearly as long as the last, no pulse is missing and none is stray.
    if np.abs(gaps[1:] / gaps[:-1] - 1).max() < _EVEN_GAPS:
        return times, np.arange(len(times), dtype=float)
    from scipy.ndimage import median_filter

    # A pulse that is missed doubles an interval, and a stray one splits an interval in two.
    steps = gaps / median_filter(gaps, 9, mode="mirror")
    whole = np.abs(steps - np.rint(steps)) < 0.25
    if np.mean(whole & (steps > 0.5)) < 0.8:
        return None
    counts = np.append(0, np.cumsum(np.where(whole, np.rint(steps), steps)))
    kept = np.append(True, whole) | np.append(whole, True)
    return times[kept], np.append(0, np.cumsum(np.rint(np.diff(counts[kept]))))


def from_tacho(tacho: np.ndarray, pulses: float) -> Tacho | None:
    """None unless the pulses are regular."""
    times = pulse_times(tacho)
    counted = _counted(times) if len(times) >= 4 else None
    if counted is None:
        return None
    times, counts = counted
    # One pulse a turn is enough, and takes out the uneven spacing of an encoder's marks.
    turns = np.arange(counts[-1] // pulses + 1)
    if len(turns) < 3:
        return Tacho(times, counts / pulses, times)
    return Tacho(np.interp(turns * pulses, counts, times), turns, times)


def silent_in(tacho: Tacho, pulses: float, spans: list[slice]) -> list[bool]:
    """For each of some adjoining spans, whether too many of its pulses are missing for an angle."""
    edges = np.array([spans[0].start, *(span.stop for span in spans)], float)
    turns, seen = through(tacho.samples, tacho.turns, edges, 1), tacho.seen.searchsorted(edges)
    due = pulses * (turns[1:] - turns[:-1])
    return (seen[1:] - seen[:-1] + _SPARE_PULSES < _LEAST_SEEN * due).tolist()


def usual_speed(tacho: Tacho, span: slice) -> float:
    """In turns a sample, in and beside `span`. A median, since a silence may cut a pulse short."""
    first, last = tacho.samples.searchsorted([span.start, span.stop]).tolist()
    near = slice(max(0, first - _TURNS_BESIDE), last + _TURNS_BESIDE)
    return float(np.median(np.diff(tacho.turns[near]) / np.diff(tacho.samples[near])))


def angle_between(tacho: Tacho, span: slice) -> np.ndarray:
    """Turns at even times through `span`. Beyond the pulses the speed stays as it was."""
    (samples, turns, _), length = tacho, span.stop - span.start
    at = span.start + knots_of(length, length * turns[-1] / (samples[-1] - samples[0]))
    return through(samples, turns, at, 1)


def through(x: np.ndarray, y: np.ndarray, at: np.ndarray, steps: int) -> np.ndarray:
    """A line through the points. Past each end it keeps the slope of its last `steps`."""
    first, last = (y[steps] - y[0]) / (x[steps] - x[0]), (y[-1] - y[-1 - steps]) / (x[-1] - x[-1 - steps])
    return np.interp(at, x, y) + first * np.minimum(at - x[0], 0) + last * np.maximum(at - x[-1], 0)
