"""Rules that tell a damaged recording from an ordinary one, whatever its gain, offset or number type."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from mbt_kernels import screening
from mbt_kernels._cpu import threads
from mbt_kernels.arrays import Array, namespace, on_gpu, to_host

CLIPPED = "The signal is clipped"  # how the sentence on such a recording begins
CLIPPED_SHARE = 0.005  # Real faults touch the rail on fewer samples than this.
CLIPPED_SAMPLES = 8  # Fewer can share the extreme value by chance.
PILE_UP = 3.0  # A tone's crest holds at most 2.4 times the samples of the level beneath it.
DROPOUT_RUN = screening.RUN
DROPOUT_SHARE = 0.001
DROPOUT_SAMPLES = 24
# Of the largest sample. No sensor goes beyond these, and there its square would not fit a float64.
SMALLEST, LARGEST = 1e-140, 1e140
_HOST_TILE = 1 << 18  # samples; stays in cache over the passes
_GPU_TILE = 1 << 25
_MOST_COPIED = 1 << 21  # samples
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


def defects(samples: Array) -> list[str | None]:
    """For each row of `samples`, (n, time), a sentence on what is wrong with it, or None."""
    count, length = samples.shape
    if length == 0:
        return ["The recording is empty."] * count
    if not _suits_kernel(samples):
        return _defects(samples)
    suspects = _suspects(screening.screen(samples), length)
    sentences: list[str | None] = [None] * count
    if len(suspects) == count:
        return _defects(samples)
    for row in suspects:
        (sentences[row],) = _judge(samples[row : row + 1])
    return sentences


def _suits_kernel(samples: Array) -> bool:
    """Other rows than contiguous floats are copied for it, so long ones are judged in tiles."""
    if on_gpu(samples) or samples.shape[1] < screening.SHORTEST or samples.itemsize > 8:
        return False
    return samples.size <= _MOST_COPIED or (samples.flags.c_contiguous and samples.dtype in _FLOATS)


def _suspects(screened: np.ndarray, length: int) -> list[int]:
    """The rows that are not plainly sound, which takes few samples on a rail and next to none that repeat."""
    least_clipped, least_lost = _least_clipped(length), _least_lost(length)
    suspects = []
    for row, (top, bottom, on_rails, still) in enumerate(screened.tolist()):
        is_in_range = SMALLEST < max(top, -bottom) < LARGEST
        if not is_in_range or on_rails >= least_clipped or still * DROPOUT_RUN >= least_lost:
            suspects.append(row)
    return suspects


def _least_clipped(length: int) -> float:
    return max(CLIPPED_SAMPLES, CLIPPED_SHARE * length)


def _least_lost(length: int) -> float:
    return max(DROPOUT_SAMPLES, DROPOUT_SHARE * length)


def _defects(samples: Array) -> list[str | None]:
    rows = max(1, _tile(samples) // samples.shape[1])
    tiles = [samples[first : first + rows] for first in range(0, len(samples), rows)]
    return list(itertools.chain(*(map(_judge, tiles) if on_gpu(samples) else threads.each(_judge, tiles))))


def _tile(samples: Array) -> int:
    return _GPU_TILE if on_gpu(samples) else _HOST_TILE


def _pieces(rows: Array) -> Iterator[Array]:
    for start in range(0, rows.shape[-1], _tile(rows)):
        yield rows[..., start : start + _tile(rows)]


def _count(mask: Array) -> Array:
    # Summing bytes is several times faster than count_nonzero along an axis.
    return mask.view(np.uint8).sum(axis=1, dtype=np.int32).astype(np.int64)


def _in_range(top: Array, bottom: Array) -> Array:
    """Per row. It is false for NaN and infinity too."""
    xp = namespace(top)
    if top.dtype.kind != "f" or top.dtype.itemsize < 8:  # No other type reaches so far.
        return xp.isfinite(top) & xp.isfinite(bottom)
    size = xp.maximum(top, -bottom)
    return (size > SMALLEST) & (size < LARGEST)


def _judge(rows: Array) -> list[str | None]:
    length = rows.shape[1]
    top, bottom = rows.max(axis=1, keepdims=True), rows.min(axis=1, keepdims=True)
    sentences: list[str | None] = [None] * len(rows)
    at_top, at_bottom, still_blocks = to_host(sum(_screen(piece, top, bottom) for piece in _pieces(rows)))
    highs, lows = to_host(top)[:, 0], to_host(bottom)[:, 0]
    finite = np.isfinite(highs) & np.isfinite(lows)
    for row in np.flatnonzero(~finite):
        bad = sum(int((~namespace(rows).isfinite(piece)).sum()) for piece in _pieces(rows[row]))
        sentences[row] = f"{bad:,} of the {length:,} samples are not finite (NaN or infinity)."
    for row in np.flatnonzero(finite & (highs == lows)):
        sentences[row] = "The signal is flat: check the sensor, its cable and the channel."
    varies = finite & (highs != lows)
    for row in np.flatnonzero(varies & ~_in_range(highs, lows)):
        sentences[row] = (
            f"The samples run from {lows[row]:.1e} to {highs[row]:.1e}, which no sensor gives: "
            "check the file's number type and scale."
        )
        varies[row] = False

    least_clipped = _least_clipped(length)
    suspects = np.flatnonzero(varies & (at_top + at_bottom >= least_clipped))
    if len(suspects):
        chosen = slice(None) if len(suspects) == len(rows) else namespace(rows).asarray(suspects)
        below_top, above_bottom = _beside_rails(rows[chosen], top[chosen], bottom[chosen])
        high, low = at_top[suspects], at_bottom[suspects]
        two_levels = high + low == length
        piled = np.where(two_levels | (high > PILE_UP * below_top), high, 0)
        piled += np.where(two_levels | (low > PILE_UP * above_bottom), low, 0)
        for row, clipped in zip(suspects, piled, strict=True):
            if clipped >= least_clipped:
                sentences[row] = (
                    f"{CLIPPED}: {clipped / length:.1%} of the samples sit at its limit, "
                    "so record again with a wider input range."
                )

    least_lost = _least_lost(length)
    for row in np.flatnonzero(varies & (still_blocks * DROPOUT_RUN >= least_lost)):
        lost = sum(_lost(to_host(piece), highs[row], lows[row]) for piece in _pieces(rows[row]))
        if lost >= least_lost:
            sentences[row] = (
                f"The signal drops out: {lost:,} samples ({lost / length:.1%}) lie in stretches that hold "
                "one value, so check the cable and the recorder."
            )
    return sentences


def _screen(piece: Array, top: Array, bottom: Array) -> Array:
    """Per row: samples at the top, samples at the bottom, and aligned blocks of four equal samples."""
    end = piece.shape[1] // 4 * 4
    first = piece[:, 0:end:4]
    still = first == piece[:, 3:end:4]
    if still.any():
        still &= (first == piece[:, 1:end:4]) & (first == piece[:, 2:end:4])
    return namespace(piece).stack([_count(piece == top), _count(piece == bottom), _count(still)])


def _beside_rails(rows: Array, top: Array, bottom: Array) -> Iterator[np.ndarray]:
    """For each rail, the samples off it but within 1% of the range, or on the first level past that.

    Clipping piles samples on the rail alone. A tone or a coarse converter puts as many on the next level.
    """
    xp = namespace(rows)
    span = top.astype(float) - bottom.astype(float)
    for rail in (top, bottom):

        def depths(rail: Array = rail) -> Iterator[Array]:
            return (xp.abs(piece.astype(float) - rail) / span for piece in _pieces(rows))

        levels = xp.stack([xp.where(depth > 0.01, depth, 1.0).min(axis=1) for depth in depths()])
        reach = levels.min(axis=0)[:, None] + 0.001
        yield to_host(sum(_count((depth > 0) & (depth <= reach)) for depth in depths()))


def _lost(piece: np.ndarray, top: float, bottom: float) -> int:
    """Samples in runs of one value that a coarse converter does not explain."""
    piece = piece.astype(float)
    steps = np.abs(np.diff(piece))
    changes = np.flatnonzero(steps)
    edges = np.concatenate([[0], changes + 1, [len(piece)]])
    long = np.flatnonzero(np.diff(edges) >= DROPOUT_RUN)
    starts, stops = edges[long], edges[long + 1]
    held, lengths = piece[starts], stops - starts
    if not len(long) or not len(changes):
        return int(lengths.sum())

    # A quiet stretch is entered or left by single counts. A dropout cuts into a lively signal on both sides.
    quantum, near = steps[changes].min(), np.arange(4)
    before = np.abs(piece.take(starts[:, None] - 1 - near, mode="clip") - held[:, None]).max(axis=1)
    after = np.abs(piece.take(stops[:, None] + near, mode="clip") - held[:, None]).max(axis=1)
    abrupt = ((before > 2.5 * quantum) | (starts == 0)) & ((after > 2.5 * quantum) | (stops == len(piece)))
    # Where all steps are single counts, only a run far beyond the signal's habit of repeating tells.
    repeats = 1 - len(changes) / (len(piece) - lengths.max() + 1)
    usual = math.log(len(piece)) / -math.log(max(repeats, 0.1))
    clipping = ((held == top) | (held == bottom)) & (held != 0)
    return int(lengths[(abrupt | (lengths > 50 * usual)) & ~clipping].sum())
