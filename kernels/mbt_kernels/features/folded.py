"""The spectrum of a row that outgrows the cache, from short FFTs down and then along it as a matrix.

Sample a * width + b lies at (a, b). After the FFTs down the columns, place (p, b) is turned by p b / n of a
circle, and the FFTs along the rows leave line p + q * height at (p, q). A real signal needs half of the rows.
"""

import math

import numpy as np

from mbt_kernels._cpu.jit import kernel
from mbt_kernels._cpu.threads import spread

_SHORTEST = 1 << 18  # samples. One FFT of fewer stays in the cache.
_COLUMNS, _ROWS = 32, 16  # that are transformed together, so that each cache line is used whole
_RUN = 64  # turns that share one sine and cosine


def height(n: int) -> int | None:
    """Of the squarest matrix of `n` samples, or None where folding would not pay."""
    if n < _SHORTEST:
        return None
    return next((rows for rows in range(math.isqrt(n), 2 * _ROWS, -1) if n % rows == 0), None)


def magnitudes(matrix: np.ndarray, out: np.ndarray) -> None:
    """Fill the first n // 2 + 1 of `out` from the n samples of `matrix`."""
    import scipy.fft

    rows, columns = matrix.shape
    half = np.empty((rows // 2 + 1, columns), np.result_type(matrix.dtype, np.complex64))

    def down(start: int, stop: int) -> None:
        for first in range(start * _COLUMNS, stop * _COLUMNS, _COLUMNS):
            some = slice(first, first + _COLUMNS)
            half[:, some] = scipy.fft.rfft(matrix[:, some].copy(), axis=0, workers=1)

    def along(start: int, stop: int) -> None:
        for first in range(start * _ROWS, stop * _ROWS, _ROWS):
            tile = half[first : first + _ROWS]
            _turn(tile, first, matrix.size)
            _place(np.abs(scipy.fft.fft(tile, overwrite_x=True, workers=1)), first, rows, out)

    spread(down, -(-columns // _COLUMNS))
    spread(along, -(-len(half) // _ROWS))


@kernel
def _turn(tile: np.ndarray, first: int, n: int) -> None:
    """`first` is the number of the tile's top row."""
    fine = np.empty(_RUN, np.complex128)
    for row in range(len(tile)):
        step = -2 * np.pi * (first + row) / n
        for b in range(_RUN):
            fine[b] = complex(np.cos(step * b), np.sin(step * b))
        for start in range(0, tile.shape[1], _RUN):
            coarse, run = complex(np.cos(step * start), np.sin(step * start)), tile[row, start : start + _RUN]
            for b in range(len(run)):
                run[b] *= coarse * fine[b]


@kernel
def _place(tile: np.ndarray, first: int, rows: int, out: np.ndarray) -> None:
    """A line above half the rate stands for its mirror image, unless that lies in its own row."""
    n = rows * tile.shape[1]
    for q in range(tile.shape[1]):
        for row in range(len(tile)):
            p = first + row
            line = p + q * rows
            if 2 * line <= n:
                out[line] = tile[row, q]
            elif 0 < 2 * p < rows:
                out[n - line] = tile[row, q]
