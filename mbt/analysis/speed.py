"""The shaft's angle through a recording: from a tacho or from stated speeds."""

import math

import numpy as np

_KNOTS_PER_TURN, _LEAST_KNOTS = 4, 256  # at which an angle is held
_EVEN_GAPS = 0.1  # change from one interval between pulses to the next, as a share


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


def from_tacho(tacho: np.ndarray, pulses: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Fractional samples, and the turns made by each. None unless the pulses are regular."""
    times = pulse_times(tacho)
    counted = _counted(times) if len(times) >= 4 else None
    if counted is None:
        return None
    times, counts = counted
    # One pulse a turn is enough, and takes out the uneven spacing of an encoder's marks.
    turns = np.arange(counts[-1] // pulses + 1)
    return (np.interp(turns * pulses, counts, times), turns) if len(turns) >= 3 else (times, counts / pulses)


def angle_between(samples: np.ndarray, turns: np.ndarray, span: slice) -> np.ndarray:
    """Turns at even times through `span`, from `from_tacho`. Beyond the pulses the speed stays as it was."""
    length = span.stop - span.start
    at = span.start + knots_of(length, length * turns[-1] / (samples[-1] - samples[0]))
    return through(samples, turns, at, 1)


def through(x: np.ndarray, y: np.ndarray, at: np.ndarray, steps: int) -> np.ndarray:
    """A line through the points. Past each end it keeps the slope of its last `steps`."""
    first, last = (y[steps] - y[0]) / (x[steps] - x[0]), (y[-1] - y[-1 - steps]) / (x[-1] - x[-1 - steps])
    return np.interp(at, x, y) + first * np.minimum(at - x[0], 0) + last * np.maximum(at - x[-1], 0)
