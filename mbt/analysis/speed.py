"""The shaft's angle through a recording: from a tacho, from stated speeds, or from the vibration itself."""

import math

import numpy as np

_KNOTS_PER_TURN, _LEAST_KNOTS = 4, 256  # at which an angle is held
_EVEN_GAPS = 0.1  # change from one interval between pulses to the next, as a share
_STEP = 0.002  # of the logarithmic axis on which spectra are compared
_LOWEST_ORDER = 0.7
_FRAME_TURNS = 8
_REACHES = 0.07, 0.02, 0.01  # for each pass, the largest change of speed between frames that do not overlap
_PROMISING = 1.1  # gain in focus from the first pass


def swing(shares: np.ndarray) -> tuple[float, float]:
    """The least and the most of some speeds over their mean, rounded outwards so that few plans serve."""
    return max(0.01, math.floor(100 * shares.min()) / 100), math.ceil(100 * shares.max()) / 100


def shares_of_mean(angle: np.ndarray, parts: int) -> tuple[np.ndarray, np.ndarray]:
    """Of two or more even `parts` of an angle: their middles from 0 to 1, and their speeds over the mean."""
    parts = max(2, parts)
    edges = np.arange(parts + 1) / parts
    turns = np.interp(edges * (len(angle) - 1), np.arange(len(angle)), angle)
    return edges[1:] - 0.5 / parts, (turns[1:] - turns[:-1]) * (parts / (turns[-1] - turns[0]))


def _knots(length: int, turns: float) -> np.ndarray:
    """The fractional samples at which an angle is held: evenly from the first to the last."""
    steps = min(length - 1, max(_LEAST_KNOTS, int(_KNOTS_PER_TURN * turns)))
    return np.arange(steps + 1) * ((length - 1) / steps)


def angle_from_rpm(rpm: np.ndarray, fs: float) -> np.ndarray:
    """Turns at even times from the first sample to the last, from the speed at each."""
    knots = _knots(len(rpm), rpm.sum() / (60 * fs))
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
    at = span.start + _knots(length, length * turns[-1] / (samples[-1] - samples[0]))
    return _through(samples, turns, at, 1)


def focus(power: np.ndarray) -> float:
    """Of spectra (rows, bins): it grows as the same power gathers in fewer bins."""
    return float(np.square(power.sum(axis=0), dtype=float).sum())


def track(series: np.ndarray, revolutions: float) -> np.ndarray | None:
    """The speed at each point of `series`, (rows, points), as a share of its mean; None if none is found.

    A change of speed slides a spectrum along a logarithmic axis. So short spectra are aligned, first each
    with its neighbour and then with the mean of all the others, and the series are resampled and tried again.
    """
    import scipy.fft

    points = series.shape[1]
    width = 2 * round(min(_FRAME_TURNS, revolutions / 4) / revolutions * points / 2)
    if width < 32 or revolutions < _FRAME_TURNS:
        return None
    speeds, even, warped = np.ones(points), np.arange(points, dtype=float), series
    times, size = even, scipy.fft.next_fast_len(points, real=True)
    for number, reach in enumerate(_REACHES):
        if number:
            angle = np.cumsum(speeds)
            times = np.interp(np.linspace(angle[0], angle[-1], points), angle, even)
            warped = np.array([np.interp(times, even, row) for row in series], np.float32)
        if number == 1:  # Most recordings that come here are steady, and only noisy. They leave now.
            before, after = (np.abs(scipy.fft.rfft(each, size)) ** 2 for each in (series, warped))
            unit = before.mean(axis=1, keepdims=True) + 1e-30
            if focus(after / unit) < _PROMISING * focus(before / unit):
                return None
        centres, spectra = _log_spectra(warped, width, points / revolutions)
        shifts = _aligned(spectra, round(reach / _STEP), chain=number == 0)
        speeds *= np.exp(_STEP * _through(np.interp(centres, even, times), shifts, even))
        speeds /= speeds.mean()
    return speeds


def _through(x: np.ndarray, y: np.ndarray, at: np.ndarray, steps: int = 2) -> np.ndarray:
    """A line through the points. Past each end it keeps the slope of its last `steps`."""
    first, last = (y[steps] - y[0]) / (x[steps] - x[0]), (y[-1] - y[-1 - steps]) / (x[-1] - x[-1 - steps])
    return np.interp(at, x, y) + first * np.minimum(at - x[0], 0) + last * np.maximum(at - x[-1], 0)


def _log_spectra(series: np.ndarray, width: int, per_turn: float) -> tuple[np.ndarray, np.ndarray]:
    """The middle of each frame, and (frames, axis): how far its lines stand out, summed over the rows."""
    import scipy.fft

    hop, size = width // 4, scipy.fft.next_fast_len(3 * width, real=True)
    frames = np.lib.stride_tricks.sliding_window_view(series, width, axis=1)[:, ::hop]
    frames = (frames - frames.mean(axis=2, keepdims=True)) * np.hanning(width).astype(np.float32)
    lines = scipy.fft.rfft(frames, size)[
        ..., : size // 4
    ]  # The series are sampled twice as often as they need.
    power = lines.real**2 + lines.imag**2
    noise = np.square(np.sqrt(power).mean(axis=2, keepdims=True)) + np.float32(1e-30)
    heights = np.log(power / noise + 1).sum(axis=0)
    lowest = _LOWEST_ORDER * size / per_turn
    places = lowest * np.exp(_STEP * np.arange(int(np.log((heights.shape[1] - 1) / lowest) / _STEP)))
    below, part = places.astype(np.intp), (places % 1).astype(np.float32)
    spectra = heights[:, below] * (1 - part) + heights[:, below + 1] * part
    # Only peaks count, and not the slope under them. Low orders fill more of this axis, and say less.
    sums, reach = np.cumsum(heights, axis=1), round(0.5 * size / per_turn)
    first, last = np.maximum(below - reach, 0), np.minimum(below + reach, heights.shape[1] - 1)
    spectra -= (sums[:, last] - sums[:, first]) / (last - first).astype(np.float32)
    return np.arange(frames.shape[1]) * hop + (width - 1) / 2, spectra * np.sqrt(
        places / lowest, dtype=np.float32
    )


def _aligned(spectra: np.ndarray, reach: int, chain: bool) -> np.ndarray:
    """Each frame's shift along the axis, in its steps."""
    import scipy.fft

    count, size = len(spectra), scipy.fft.next_fast_len(spectra.shape[1] + 4 * reach, real=True)
    transforms, lags = scipy.fft.rfft(spectra, size), np.arange(-reach, reach + 1)
    phases = np.arange(transforms.shape[1], dtype=np.float32) * np.float32(2 * np.pi / size)

    def best_lags(products: np.ndarray) -> np.ndarray:
        scores = scipy.fft.irfft(products, size)[:, lags]
        scores[1:-1] += (scores[:-2] + scores[2:]) / 2  # A shaft's speed changes smoothly.
        scores -= scores.min(axis=1, keepdims=True)
        weights = (
            scores * (1 - 0.2 * (lags / reach) ** 2) / (scores.max(axis=1, keepdims=True) + 1e-30)
        ) ** 24
        return weights @ lags / (weights.sum(axis=1) + 1e-30)

    shifts = np.zeros(count)
    if chain:  # Frames three hops apart hardly overlap, so they share no noise.
        slopes = best_lags(transforms[3:] * transforms[:-3].conj()) / 3
        shifts[1:] = np.cumsum(np.pad(slopes, 1, mode="edge"))
    for _ in range(2 if chain else 1):
        turn = shifts.astype(np.float32)[:, None] * phases
        moved = transforms * (np.cos(turn) + 1j * np.sin(turn))
        sums, rows = np.cumsum(moved, axis=0), np.arange(count)
        near = sums[np.minimum(rows + 2, count - 1)] - np.where(rows[:, None] > 2, sums[rows - 3], 0)
        shifts += best_lags(moved * (sums[-1] - near).conj())
    return shifts
