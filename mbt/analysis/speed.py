"""The shaft's angle at each sample: from a tacho, from stated speeds, or from the vibration itself."""

import math

import numpy as np

_STEP = 0.002  # of the logarithmic axis on which spectra are compared
_LOWEST_ORDER = 0.7
_FRAME_TURNS = 8
_REACHES = 0.07, 0.02, 0.01  # for each pass, the largest change of speed between frames that do not overlap
_PROMISING = 1.1  # gain in focus from the first pass


def swing(shares: np.ndarray) -> tuple[float, float]:
    """The least and the most of some speeds over their mean, rounded outwards so that few plans serve."""
    return max(0.01, math.floor(100 * shares.min()) / 100), math.ceil(100 * shares.max()) / 100


def pulse_times(tacho: np.ndarray) -> np.ndarray:
    """The fractional samples at which a tacho's pulses rise. Noise about the trigger level adds none."""
    low, high = float(np.nanmin(tacho)), float(np.nanmax(tacho))
    level, margin = (low + high) / 2, (high - low) / 6
    decided = np.flatnonzero((tacho > level + margin) | (tacho < level - margin))
    above = tacho[decided] > level
    rises = np.flatnonzero(above[1:] & ~above[:-1])
    before, after = decided[rises], decided[rises + 1]
    start, end = tacho[before].astype(float), tacho[after].astype(float)
    return before + (after - before) * (level - start) / (end - start)


def from_tacho(tacho: np.ndarray, pulses: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Fractional samples, and the turns made by each. None unless the pulses are regular."""
    times = pulse_times(tacho)
    if len(times) < 4:
        return None
    from scipy.ndimage import median_filter

    # A pulse that is missed doubles an interval, and a stray one splits an interval in two.
    gaps = np.diff(times)
    steps = gaps / median_filter(gaps, 9, mode="mirror")
    whole = np.abs(steps - np.rint(steps)) < 0.25
    if np.mean(whole & (steps > 0.5)) < 0.8:
        return None
    counts = np.r_[0, np.cumsum(np.where(whole, np.rint(steps), steps))]
    kept = np.r_[True, whole] | np.r_[whole, True]
    times, counts = times[kept], np.r_[0, np.cumsum(np.rint(np.diff(counts[kept])))]
    # One pulse a turn is enough, and takes out the uneven spacing of an encoder's marks.
    turns = np.arange(counts[-1] // pulses + 1)
    return (np.interp(turns * pulses, counts, times), turns) if len(turns) >= 3 else (times, counts / pulses)


def angle_between(samples: np.ndarray, turns: np.ndarray, span: slice) -> np.ndarray:
    """Turns at each sample of `span`, from `from_tacho`. Beyond the pulses the speed goes on as it was."""
    at = np.arange(span.start, span.stop, dtype=float)
    first, last = (np.diff(turns[ends]) / np.diff(samples[ends]) for ends in (slice(2), slice(-2, None)))
    beyond = first * np.minimum(at - samples[0], 0) + last * np.maximum(at - samples[-1], 0)
    return np.interp(at, samples, turns) + beyond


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


def _through(x: np.ndarray, y: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A line through the points that keeps its slope past both ends."""
    ends = (
        y[0] + (y[2] - y[0]) * (at[0] - x[0]) / (x[2] - x[0]),
        y[-1] + (y[-1] - y[-3]) * (at[-1] - x[-1]) / (x[-1] - x[-3]),
    )
    return np.interp(at, np.r_[at[0], x, at[-1]], np.r_[ends[0], y, ends[1]])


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
