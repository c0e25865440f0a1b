"""The sampling step of a column of times, and whether any samples are missing."""

import numpy as np

from mbt.signals.files.channel import Refusal

_PIECE = 1 << 16  # stamps checked at a time, to stay in cache
_PROBE = 64  # stamps read to learn how they were rounded


class Jitter(Refusal):
    """The stamps are too uneven to give a rate, but they show no lost samples either."""


def is_ramp(values: np.ndarray) -> bool:
    """Whether a column runs one way, as times and counters do and vibration does not."""
    if len(values) < 8:
        steps = np.diff(values.astype(float))
        return len(steps) > 1 and steps[0] != 0 and bool(np.allclose(steps, steps[0], rtol=1e-3, atol=0))
    # An odd stride over the whole column, so that a slow wave or one locked to the rate shows its turns.
    steps = np.concatenate(
        [np.diff(part.astype(float)) for part in (values[:256], values[:: len(values) // 256 | 1])]
    )
    rises, falls = sorted((int((steps > 0).sum()), int((steps < 0).sum())), reverse=True)
    return rises >= 3 and falls <= max(1, 0.03 * rises) and rises > 4 * falls


def is_even(values: np.ndarray) -> bool:
    """Whether a ramp mostly keeps one pace, unlike a rising temperature."""
    steps = np.diff(values[:: max(1, len(values) // 12)].astype(float))
    usual = np.sort(steps)[len(steps) // 2]
    return bool(usual) and float(np.mean(np.abs(steps - usual) < 0.2 * abs(usual))) > 0.6


def step_of(times: np.ndarray, name: str, resolution: float | None = None) -> tuple[float, float]:
    """The step between samples and its relative uncertainty. Stamps may be rounded, even to repeats.

    Raises a Refusal that names the row where samples are missing, repeated or out of order.
    """
    pace = (float(times[-1]) - float(times[0])) / (len(times) - 1)
    if pace > 0 and _is_plain(times, pace):
        rounding = resolution or _rounding(times[-_PROBE:], pace)
        return pace, max(min(rounding, pace / 2) / (pace * len(times)), 1e-8)
    if not (known := np.isfinite(times)).all():
        raise Refusal(f"has no time in column {name!r} at data row {int(known.argmin()) + 1}.")

    elapsed = (times - times[0]).astype(float) if times.dtype.kind != "u" else times - float(times[0])
    steps = np.diff(elapsed)
    # The mean of all but the wildest steps: unlike the median it survives rounding, unlike `pace` a gap.
    wildest = 2 * np.quantile(steps[steps > 0], 0.9, method="lower") if (steps > 0).any() else 0.0
    pace = float(np.mean(np.where((steps < 0) | (steps > wildest), 0.0, steps)))
    if pace <= 0 or (steps < 0).any():
        raise _broken(name, steps, int(steps.argmin()), pace)

    # Formats that keep a fixed number of digits round later stamps more coarsely, so each piece is probed.
    edges = np.linspace(0, len(steps), min(64, len(steps) // _PROBE + 1) + 1).astype(int)
    probed = [_rounding(times[max(0, edge - _PROBE) : edge + _PROBE], pace) for edge in edges]
    roundings = np.maximum(np.maximum(probed[:-1], probed[1:]), resolution or 0.0)
    excess = np.abs(steps - pace) - np.repeat(np.maximum(1.01 * roundings, pace / 2), np.diff(edges))
    if (excess > 0).any():
        if min(np.mean((excess > 0) & (steps < pace)), np.mean((excess > 0) & (steps > pace))) > 0.02:
            if steps.max() < 10 * pace:
                raise Jitter(f"has times in column {name!r} that are too uneven to give a sampling rate")
        raise _broken(name, steps, int(excess.argmax()), pace)

    # A stamp that repeats is right at the middle of its run. The first and last runs may be partial.
    ticks = np.flatnonzero(steps) + 1
    if len(ticks) < 3:
        raise Jitter(f"has times in column {name!r} that are too coarse to give a sampling rate")
    slope, offset = np.polyfit((ticks[:-1] + ticks[1:] - 1) / 2, elapsed[ticks[:-1]], 1)
    drift = elapsed - slope * np.arange(len(elapsed)) - offset
    rounding = float(roundings.max())
    odd = np.flatnonzero(np.abs(steps - np.median(steps)) > pace / 2)
    if 0 < len(odd) <= 3 and np.median(steps) > 0:  # Rounding would have made many odd steps.
        raise _broken(name, steps, int(odd[0]), pace)
    if np.ptp(drift) > rounding + slope * (0.1 + 3 / np.sqrt(len(ticks)) + (rounding < pace / 2)):
        raise Refusal(f"is not evenly sampled: column {name!r} loses samples or changes its rate.")
    return float(slope), max(min(rounding, slope) / elapsed[-1] * min(1, 4 / np.sqrt(len(ticks))), 1e-8)


def _is_plain(times: np.ndarray, pace: float) -> bool:
    """Whether every step is near `pace`, and the whole keeps to it. NaN fails every comparison."""
    for start in range(0, len(times) - 1, _PIECE):
        steps = np.diff(times[start : start + _PIECE + 1])
        if not (steps.min() > 0.6 * pace and steps.max() < 1.4 * pace):
            return False
    rows = np.linspace(0, len(times) - 1, 33).astype(int)
    drift = (times[rows] - times[0]) - rows * pace
    return bool(np.abs(drift).max() <= pace * max(1, 1e-3 * len(times)))


def _rounding(stamps: np.ndarray, pace: float) -> float:
    """The coarsest grid that some of the stamps lie on: a power of ten, or their floating-point spacing."""
    exact = stamps.astype(float)
    largest = np.abs(exact).max()
    single = stamps.dtype.kind == "f" and np.allclose(exact.astype(np.float32), exact, rtol=1e-15, atol=0)
    noise = float(np.spacing(np.float32(largest) if single and np.ptp(exact % 1) else largest))
    grids = 10.0 ** (np.floor(np.log10(pace)) + np.arange(5, -7, -1))[:, None]
    if stamps.dtype.kind != "f":  # Nanoseconds since 1970 do not fit a float.
        exact, noise = (stamps - stamps.min()).astype(float), 0.0
    # Half of the stamps suffice, since the probe may straddle a change in the number of decimals.
    offsets = np.abs(exact - np.round(exact / grids) * grids)
    on_grid = (offsets <= np.maximum(1e-6 * grids, np.minimum(2 * noise, 0.05 * grids))) & (exact != 0)
    half = len(stamps) // 2
    fits = on_grid[:, :half].all(axis=1) | on_grid[:, half:].all(axis=1)
    # A grid must not pass merely because the probe saw one repeated value, such as 10.000.
    limit = max(np.ptp(exact), pace) if np.ptp(exact) else np.inf
    fits &= grids[:, 0] <= 1.01 * limit
    return max(float(grids[fits.argmax(), 0]) if fits.any() else 0.0, 2 * noise)


def _broken(name: str, steps: np.ndarray, at: int, pace: float) -> Refusal:
    where = f"in column {name!r} after data row {at + 1}"
    if steps[at] < 0:
        return Refusal(f"goes back in time {where}: sort it, or split it into one file per recording.")
    if steps[at] <= pace:
        return Refusal(f"repeats a time {where}: remove the repeated rows.")
    return Refusal(
        f"has a gap {where} (about {max(1, round(steps[at] / pace) - 1):,} missing): "
        "split it there, or export it again."
    )
