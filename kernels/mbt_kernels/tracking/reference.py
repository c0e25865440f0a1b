"""The tracker's steps as defined, in float64."""

import numpy as np

from mbt_kernels.envelope import bank
from mbt_kernels.tracking.axis import APART, FARTHEST_COST, HOPS, KEENNESS, PADDING, STRIDE, Axis


def liveliest(lines: np.ndarray, snr: np.ndarray, gaussian: np.ndarray, first: int) -> np.ndarray:
    """Of each whitened view the envelope that most exceeds noise, and the signal's own, from the bin `first`.

    The arguments are of one stretch, as in `bank.Spectra` and `bank.Limits`.
    """
    bins = lines.shape[2]
    lower_half = lines[bank.WHITENED, :, first : bins // 2]
    excess = np.abs(lower_half).sum(axis=(1, 2)) ** 2 / gaussian[bank.WHITENED]
    rows = [view.start + int(excess[view].argmax()) for view in (bank.ROBUST, bank.WIDE)]
    chosen = lines[[*rows, bank.SIGNAL]].astype(float)
    # The signal's is whitened, which its SNR has already done.
    chosen[-1] *= np.sqrt(snr[bank.SIGNAL] / (np.square(chosen[-1]).sum(axis=0) + 1e-30))
    chosen[..., :first] = 0
    return chosen


def focus(lines: np.ndarray, gaussian: np.ndarray, first: int) -> float:
    """How much of the envelopes' power lies in sharp lines: it grows as they gather in fewer bins."""
    power = np.square(lines[bank.WHITENED, :, first:], dtype=float).sum(axis=1)
    return float(np.square((1 / gaussian[bank.WHITENED]) @ power).sum())


def log_spectra(series: np.ndarray, times: np.ndarray, axis: Axis) -> np.ndarray:
    """(frames, steps): how far each frame's lines stand out, summed over the rows of `series`.

    times: the fractional points of `series` at which every STRIDE-th point of the frames is read.
    """
    at = np.interp(np.arange((len(times) - 1) * STRIDE) / STRIDE, np.arange(len(times)), times)
    warped = np.array([np.interp(at, np.arange(len(row)), row) for row in series])
    frames = np.lib.stride_tricks.sliding_window_view(warped, axis.width, axis=1)[:, :: axis.width // HOPS]
    lines = np.abs(np.fft.rfft(frames * np.hanning(axis.width), PADDING * axis.width))[..., : axis.top]
    heights = np.log1p(np.square(lines / lines.mean(axis=2, keepdims=True))).sum(axis=0)
    # Only peaks count, and not the slope under them.
    bins = range(axis.top)
    slopes = [heights[:, max(k - axis.reach, 0) + 1 : k + axis.reach + 1].mean(axis=1) for k in bins]
    return (
        np.array([np.interp(axis.places, bins, row) for row in heights - np.transpose(slopes)]) * axis.weights
    )


def _best_lags(own: np.ndarray, others: np.ndarray, reach: int) -> np.ndarray:
    """How many steps each row of `own` lies above its row of `others`."""
    scores = np.array(
        [np.correlate(np.pad(row, reach), other) for row, other in zip(own, others, strict=True)]
    )
    scores[1:-1] += (scores[:-2] + scores[2:]) / 2  # A shaft's speed changes smoothly.
    scores -= scores.min(axis=1, keepdims=True)
    scores /= scores.max(axis=1, keepdims=True) + 1e-30
    lags = np.arange(-reach, reach + 1)
    weights = (scores * (1 - FARTHEST_COST * (lags / reach) ** 2)) ** KEENNESS
    return weights @ lags / (weights.sum(axis=1) + 1e-30)


def neighbour_lags(spectra: np.ndarray, reach: int) -> np.ndarray:
    """(frames - APART,): each frame's shift from the one APART before it, of `reach` steps at most."""
    return _best_lags(spectra[APART:], spectra[:-APART], reach)


def common_lags(spectra: np.ndarray, shifts: np.ndarray, reach: int) -> np.ndarray:
    """(frames,): each one's shift from all that share no noise with it, once `shifts` are undone."""
    padded = np.pad(spectra, ((0, 0), (int(np.abs(shifts).max()) + 2,) * 2))
    steps, frames = np.arange(padded.shape[1]), np.arange(len(spectra))
    moved = np.array(
        [np.interp(steps + shift, steps, row) for shift, row in zip(shifts, padded, strict=True)]
    )
    others = np.array([moved[np.abs(frames - frame) >= APART].sum(axis=0) for frame in frames])
    return _best_lags(moved, others, reach)
