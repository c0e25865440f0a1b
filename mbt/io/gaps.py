"""Missing samples: a few are filled in place, and more than that split the recording."""

import numpy as np

from mbt.io.channel import SHORTEST, Refusal

MISSING_SHARE = 1e-3
_ORDER = 48  # of the autoregressive model: enough for a dozen tones and resonances
_FITTED = 8192  # samples that the model is fitted to predict
_MARGIN = 512  # samples beyond an end that are solved for too, so that the end itself does not pull


def mended(
    samples: np.ndarray, places: np.ndarray | None, beside: dict[str, np.ndarray]
) -> tuple[np.ndarray, dict[str, np.ndarray], list[str]]:
    """An unbroken signal, the waveforms `beside` it cut and filled to match, and notes on what was done.

    samples, beside: (rows,), with NaN for an empty cell.
    places: (rows,), where each row lies on an even grid, if the clock shows gaps.
    """
    has_empty = samples.dtype.kind == "f" and len(samples) and np.isnan(samples.min())
    if not has_empty and places is None:
        return samples, {name: bridged(values) for name, values in beside.items()}, []
    places = np.arange(len(samples)) if places is None else places[: len(samples)]
    rows = np.flatnonzero(~np.isnan(samples))
    if not len(rows):
        raise Refusal("has a channel with no number in any of its cells.")
    notes = []
    if blank_end := len(samples) - 1 - rows[-1]:
        count = "1 row" if blank_end == 1 else f"{blank_end:,} rows"
        notes.append(f"The channel ends {count} before the file does.")

    known = places[rows]
    length = known[-1] + 1
    start, stop = 0, length
    if length - len(known) > max(1, MISSING_SHARE * length):
        start, stop = _longest_stretch(known)
        if stop - start < min(SHORTEST, len(known)):
            raise Refusal(f"lacks {1 - len(known) / length:.1%} of its samples, and no stretch is whole.")
        notes.append(
            f"{length - len(known):,} samples are missing, which is over {MISSING_SHARE:.1%}, so only the "
            f"longest stretch is used: data rows {np.searchsorted(places, start) + 1:,} to "
            f"{np.searchsorted(places, stop):,} of {len(samples):,}."
        )
    rows = rows[(known >= start) & (known < stop)]
    signal = np.full(stop - start, np.nan, np.result_type(samples, np.float32))
    signal[places[rows] - start] = samples[rows]
    if len(missing := np.flatnonzero(np.isnan(signal))):
        signal[missing] = _predicted(signal, missing)
        count = "1 missing sample was" if len(missing) == 1 else f"{len(missing):,} missing samples were"
        first = np.searchsorted(places, start + missing[0]) + 1
        notes.append(f"{count} filled in, first at data row {first:,}.")
    grid = np.arange(start, stop)
    beside = {name: np.interp(grid, places, bridged(wave)[: len(places)]) for name, wave in beside.items()}
    return signal, beside, notes


def bridged(values: np.ndarray) -> np.ndarray:
    """A slow or stepped waveform, with straight lines across its empty cells."""
    if values.dtype.kind != "f" or not np.isnan(values.min()) or np.isnan(values).all():
        return values
    known = np.flatnonzero(~np.isnan(values))
    return np.interp(np.arange(len(values)), known, values[known])


def _longest_stretch(known: np.ndarray) -> tuple[int, int]:
    """The longest span between gaps that lacks no more than its share. `known` are rising places."""
    breaks = np.flatnonzero(np.diff(known) > 1)
    firsts, lasts = np.r_[0, breaks + 1], np.r_[breaks, len(known) - 1]
    # A span is within its share where this balance is no lower at its end than at its start.
    opening, closing = (rows - (1 - MISSING_SHARE) * known[rows] for rows in (firsts, lasts))
    earliest = np.searchsorted(-np.minimum.accumulate(opening), -closing - MISSING_SHARE)
    best = np.argmax(lasts - firsts[earliest])
    return int(known[firsts[earliest[best]]]), int(known[lasts[best]]) + 1


def _predicted(signal: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """The values at `missing` that an autoregressive model of the signal finds least surprising.

    A straight line would put kinks into every strong tone, and kinks ring in the high bands as impacts do.
    This is the method of Janssen, Veldhuis and Vries, IEEE Trans. ASSP 34 (1986) 317.
    """
    from scipy.linalg import solveh_banded

    order = max(1, min(_ORDER, len(signal) // 16))
    windows = np.lib.stride_tricks.sliding_window_view(signal, order + 1)
    windows = windows[:: len(windows) // _FITTED | 1].astype(float)
    windows = windows[np.isfinite(windows).all(axis=1)]
    if not len(windows) or not np.ptp(windows) or np.isinf(signal).any():
        return bridged(signal)[missing]
    mean = windows.mean()
    covariance = (windows - mean).T @ (windows - mean)
    covariance += 1e-10 * covariance[0, 0] * np.eye(order + 1)  # A pure tone alone would make it singular.
    whitener = np.r_[-np.linalg.solve(covariance[:-1, :-1], covariance[:-1, -1]), 1]
    weights = np.correlate(whitener, whitener, "full")  # of the lags -order to order

    before = np.arange(-_MARGIN if missing[0] < order else 0, 0)
    after = len(signal) + np.arange(_MARGIN if missing[-1] >= len(signal) - order else 0)
    unknown = np.r_[before, missing, after]
    pull = np.zeros(len(unknown))
    for lag, weight in enumerate(weights, -order):
        inside = (unknown + lag >= 0) & (unknown + lag < len(signal))
        pull[inside] -= weight * np.nan_to_num(signal[unknown[inside] + lag].astype(float) - mean)
    bands = np.zeros((min(order + 1, len(unknown)), len(unknown)))
    by_lag = np.r_[weights[order:], 0]
    for k in range(len(bands)):
        lags = unknown[k:] - unknown[: len(unknown) - k]
        bands[k, : len(lags)] = by_lag[np.minimum(lags, order + 1)]
    bands[0] *= 1 + 1e-12
    return mean + solveh_banded(bands, pull, lower=True)[len(before) :][: len(missing)]
