"""The sampling step of a column of times, and where samples are missing."""

from typing import NamedTuple

import numpy as np

from mbt.io.channel import Refusal
from mbt.io.gaps import MISSING_SHARE

_PIECE = 1 << 16  # stamps checked at a time, to stay in cache
_PROBE = 64  # stamps read to learn how they were rounded
_WITHOUT_CLOCK = "To read the rows as they stand, give `time_column` as 'none', and `fs`."


class Jitter(Refusal):
    """The stamps are too uneven to give a rate, but they show no lost samples either."""


class Timeline(NamedTuple):
    step: float  # between samples, in the unit of the times
    tolerance: float  # of the step, as a share of it
    places: np.ndarray | None = None  # (rows,) on an even grid of samples, if some are missing
    notes: tuple[str, ...] = ()


def rate_of(step: float, tolerance: float = 5e-6) -> float:
    """The rate in hertz of a rounded time step: the shortest number within `tolerance` of its inverse."""
    rate = 1 / step
    shortest = (float(f"{rate:.{digits}g}") for digits in range(1, 18))
    return next(tidy for tidy in shortest if abs(tidy - rate) <= tolerance * rate)


def is_ramp(values: np.ndarray) -> bool:
    """Whether a column runs one way, as times and counters do and vibration does not."""
    # An odd stride over the whole column, so that a slow wave or one locked to the rate shows its turns.
    parts = (values[:256], values[:: len(values) // 256 | 1])
    steps = np.concatenate([np.diff(part.astype(float)) for part in parts])
    falls, rises = sorted((np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)))
    return bool(rises >= 4 and falls <= 0.03 * rises + 1 and rises > 4 * falls)


def timeline(times: np.ndarray, name: str, resolution: float | None = None) -> Timeline:
    """The even grid behind some stamps, which may be rounded, or shared by a packet of samples.

    Raises a Refusal that names the row where they repeat or go back.
    """
    pace = (float(times[-1]) - float(times[0])) / max(1, len(times) - 1)
    if pace > 0 and np.isfinite(pace) and _is_plain(times, pace):
        rounding = max(resolution or 0.0, _rounding(times[-_PROBE:]))
        return Timeline(pace, max(min(rounding, pace / 2) / (pace * (len(times) - 1)), 1e-8))
    rows, stamps = _new_stamps(times, name)
    steps, spans = np.diff(stamps), np.diff(rows)
    rounding = max(resolution or 0.0, _rounding(stamps[:_PROBE]), _rounding(stamps[-_PROBE:]))
    some = slice(None, None, len(steps) // 999 | 1)
    if np.median(steps[some]) > 4 * rounding and np.ptp(spans[some]) == 0:
        pace = float(np.median(steps[some] / spans[some]))
    else:  # Long strides survive rounding, and their median survives a few gaps.
        stride = max(1, len(steps) // 16)
        pace = float(np.median(np.diff(stamps[::stride]) / np.diff(rows[::stride])))
    excess, slack = -pace * spans, pace * float(np.median(spans[some])) / 2
    excess += steps  # Fresh arrays of this size cost more than the arithmetic.
    if np.count_nonzero((excess > slack) | (excess < -slack)) > max(3, MISSING_SHARE * len(steps)):
        slack = max(slack, 1.05 * min(rounding, pace))  # Rounding makes many odd steps, and losses a few.
    gaps, early = np.flatnonzero(excess > slack), np.flatnonzero(excess < -slack)
    if len(early):
        if len(gaps) >= len(early) / 2 and excess.max() < 20 * slack:
            raise Jitter(f"has times in column {name!r} that are too uneven to give a sampling rate")
        raise _out_of_step("repeats a time", name, rows[early[0]])

    step, scatter, longest = _fitted(rows, stamps, gaps)
    tolerance = max(min(scatter, step) / step / longest * min(1, 5 / np.sqrt(min(len(rows), _PIECE))), 1e-8)
    notes: tuple[str, ...] = ()
    if scatter > 2 * slack + step * MISSING_SHARE * longest:
        raise Refusal(f"loses samples or changes its rate in column {name!r}. {_WITHOUT_CLOCK}")
    if scatter > 1.2 * step and rounding > step / 2:
        tolerance = max(tolerance, 2 * scatter / step / longest)
        notes = (
            f"A few samples are missing, but the times in column {name!r} are too coarse to show where.",
        )
    if not len(gaps):
        return Timeline(step, tolerance, None, notes)
    lost = np.zeros(len(times), np.int64)
    lost[rows[gaps + 1]] = np.clip(np.round(steps[gaps] / step - spans[gaps]), 1, 2**40)
    return Timeline(step, tolerance, np.arange(len(times)) + np.cumsum(lost), notes)


def _out_of_step(problem: str, name: str, row: int) -> Refusal:
    return Refusal(
        f"{problem} in column {name!r} after data row {row + 1}. If a column tells its channels apart, give "
        f"it as `channel_column`. If the clock is in parts, list them as `time_column`. {_WITHOUT_CLOCK}"
    )


def _new_stamps(times: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows at which the time changes, and their times. Only there is a rounded or shared stamp right."""
    is_new = np.r_[True, times[1:] != times[:-1]] & np.isfinite(times)
    rows = np.flatnonzero(is_new)
    if len(rows) > 4 and len(rows) < 0.99 * len(times):
        rows = rows[1:]  # The first stamp may have stood for a while before the recording began.
    stamps = times[rows] if times.dtype.kind == "f" else times[rows].astype(np.int64)
    if (goes_back := stamps[1:] < stamps[:-1]).any():
        raise _out_of_step("goes back in time", name, rows[goes_back.argmax() + 1] - 1)
    if len(rows) < 4:
        raise Jitter(f"has too few different times in column {name!r} to give a sampling rate")
    return rows, stamps


def _fitted(rows: np.ndarray, stamps: np.ndarray, gaps: np.ndarray) -> tuple[float, float, int]:
    """The step that the stretches between gaps share, how far stamps stray from it, and the most rows."""
    if len(rows) > _PIECE:
        some = np.random.default_rng(0).integers(len(rows), size=_PIECE)
    else:
        some = np.arange(len(rows))
    if len(gaps) < len(rows) / 8:  # A gap may take the first rows of a stamp with it.
        some = some[~np.isin(some, gaps + 1)]
    stretch = np.searchsorted(gaps, some)
    counts = np.bincount(stretch)[stretch]
    x, y = rows[some].astype(float), (stamps[some] - stamps[0]).astype(float)
    x, y = (values - np.bincount(stretch, values)[stretch] / counts for values in (x, y))
    step = float((x * y).sum() / (x * x).sum())  # BLAS would wake its threads, which go on spinning.
    longest = np.diff(np.r_[0, rows[gaps + 1], rows[-1] + 1]).max()
    return step, float(np.ptp(y - step * x)), int(longest)


def _is_plain(times: np.ndarray, pace: float) -> bool:
    """Whether every step is near `pace`, and the whole keeps to it. NaN fails every comparison."""
    for start in range(0, len(times) - 1, _PIECE):
        steps = np.diff(times[start : start + _PIECE + 1])
        if not (steps.min() > 0.6 * pace and steps.max() < 1.4 * pace):
            return False
    rows = np.linspace(0, len(times) - 1, 33).astype(int)
    drift = (times[rows] - times[0]) - rows * pace
    return bool(np.abs(drift).max() <= pace * max(1, 1e-3 * len(times)))


def _rounding(stamps: np.ndarray) -> float:
    """The grid that rising stamps lie on: a power of ten, or the spacing of their floating-point type."""
    noise = 0.0
    if stamps.dtype.kind == "f":
        is_single = np.array_equal(stamps.astype(np.float32), stamps) and (stamps % 1).any()
        noise = float(np.spacing(np.abs(stamps).max().astype(np.float32 if is_single else float)))
    # Where the probe crosses a power of ten, the stamps beyond it may have a decimal less.
    beyond = stamps[stamps >= 10.0 ** np.floor(np.log10(max(stamps[-1], 1e-9)))]
    steps = np.diff(beyond if len(beyond) > 1 else stamps).astype(float)
    grids = 10.0 ** (np.floor(np.log10(steps.min() * 1.05)) - np.arange(7))[:, None]
    offsets = np.abs(steps - np.round(steps / grids) * grids)
    fits = (offsets <= np.clip(2 * noise, 1e-4 * grids, 0.05 * grids)).all(axis=1)
    return max(float(grids[fits.argmax(), 0]) if fits.any() else 0.0, 2 * noise)
