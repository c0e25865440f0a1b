"""What the references of the searches share.

They are array code that follows its input's namespace, so CuPy runs on a GPU what NumPy runs in the tests.
The first axis is that of the recordings. No shape depends on their spectra, and nothing is read back to the
host. So each choice is a mask, and each search is as long as the setting allows at most.

Places are fractional bins in float64. Spectra keep the type that they come in.
"""

import numpy as np

from mbt_kernels.arrays import Array, namespace
from mbt_kernels.envelope import bank, peaks


def whole(places: Array) -> Array:
    """Rounded towards zero, as by `int`."""
    return places.astype(np.int64)


def at(values: Array, places: Array) -> Array:
    """Each recording's `values`, (n, bins, ...), at its `places`, (n or 1, ...), or at the nearer end."""
    items = namespace(values).arange(len(values)).reshape(-1, *[1] * (places.ndim - 1))
    return values[items, whole(places).clip(0, values.shape[1] - 1)]


def between(values: Array, places: Array) -> Array:
    """As `at`, on the straight line between two bins."""
    left, right = at(values, places), at(values, whole(places) + 1)
    share = (places - whole(places)).reshape(places.shape + (1,) * (values.ndim - 2))
    return left + share * (right - left)


def best(merits: Array, *columns: Array) -> list[Array]:
    """The first highest of `merits` along the last axis, and then each of `columns` there. The axis stays."""
    xp, index = namespace(merits), merits.argmax(axis=-1)[..., None]
    return [xp.take_along_axis(xp.broadcast_to(each, merits.shape), index, -1) for each in (merits, *columns)]


def highest(rows: Array, start: Array, stop: Array, widest: int) -> Array:
    """Of `rows`, (n, bins, ROWS), from each `start` up to its `stop`; 0 where that is empty.

    A range is covered by two runs whose length is a power of two, one from each end.
    """
    xp = namespace(rows)
    tops, run = xp.zeros(1, rows.dtype), 1
    while run <= widest:  # Each bin of `rows` holds the highest of the run that starts there.
        covered = xp.maximum(at(rows, start), at(rows, stop - run))
        tops = xp.where((stop - start >= run)[..., None], covered, tops)
        rows, run = xp.maximum(rows[:, :-run], rows[:, run:]), 2 * run
    return tops


def tallest(rows: Array) -> Array:
    """(n, bins): of the envelopes in `rows`, (n, bins, ROWS)."""
    plain = peaks.PLAIN_SHARE * rows[..., bank.PLAIN].max(axis=-1)
    return namespace(rows).maximum(rows[..., bank.WHITENED].max(axis=-1), plain)


def is_line(snr: Array, bins: Array) -> Array:
    """Whether `snr`, (n, bins), peaks clear of the noise at each of `bins`."""
    left, top, right = (at(snr, bins + side) for side in (-1, 0, 1))
    return (top > peaks.LINE) & (top > left) & (top >= right) & (bins < snr.shape[1] - 1)


def summit(snr: Array, bins: Array) -> Array:
    """Where the parabola through the logarithms at each of `bins` and its two neighbours peaks."""
    xp = namespace(snr)
    top = xp.maximum(at(snr, bins), peaks.TINY).astype(float)
    left, right = (xp.log(at(snr, bins + side) / top + peaks.TINY) for side in (-1, 1))
    return bins + ((left - right) / 2 / xp.minimum(left + right, -peaks.TINY)).clip(-0.5, 0.5)
