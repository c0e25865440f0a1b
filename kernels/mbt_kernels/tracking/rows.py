"""The rows of one stretch's spectra that the tracker follows, and how sharp their lines are, on a CPU."""

import numpy as np

from mbt_kernels._cpu import workspace
from mbt_kernels._cpu.simd import LANES, absolute, full, keep_small, load, sqrt, store, total
from mbt_kernels._cpu.workspace import in_place
from mbt_kernels.envelope import bank
from mbt_kernels.envelope.bank import BANDS, SIGNAL

Floats = np.ndarray
_WHITENED = bank.WHITENED.stop  # rows, which come first
_VIEWS = _WHITENED // BANDS


def liveliest(lines: Floats, snr: Floats, gaussian: np.ndarray, first: int) -> Floats:
    """As the reference. The result lies in this thread's workspace until its next call."""
    chosen = workspace.floats("liveliest", _VIEWS + 1, 2, lines.shape[2])
    _liveliest(lines, snr, gaussian, first, chosen)
    chosen[..., :first] = 0
    return chosen


@in_place
def _liveliest(lines: Floats, snr: Floats, gaussian: np.ndarray, first: int, chosen: Floats) -> None:
    keep_small()
    bins = lines.shape[2]
    whole = first + max(0, bins // 2 - first) // LANES * LANES
    for view in range(_VIEWS):
        best, most = view * BANDS, 0.0
        for row in range(view * BANDS, (view + 1) * BANDS):
            sums = full(lines, 0)
            for k in range(first, whole, LANES):
                sums += absolute(load(lines, (row, 0, k))) + absolute(load(lines, (row, 1, k)))
            size = total(sums)
            for k in range(whole, bins // 2):
                size += abs(lines[row, 0, k]) + abs(lines[row, 1, k])
            if size * size / gaussian[row] > most:
                best, most = row, size * size / gaussian[row]
        for at in range(0, 2 * bins, LANES):
            store(chosen[view], at, load(lines[best], at))
    for k in range(0, bins, LANES):
        re, im = load(lines, (SIGNAL, 0, k)), load(lines, (SIGNAL, 1, k))
        gain = sqrt(load(snr, (SIGNAL, k)) / (re * re + im * im + 1e-30))
        store(chosen, (_VIEWS, 0, k), re * gain)
        store(chosen, (_VIEWS, 1, k), im * gain)


def focus(lines: Floats, gaussian: np.ndarray, first: int) -> float:
    """As the reference."""
    return float(_focus(lines, gaussian, first, workspace.floats("focus", lines.shape[2])))


@in_place
def _focus(lines: Floats, gaussian: np.ndarray, first: int, power: Floats) -> float:
    keep_small()
    for row in range(_WHITENED):
        weight = np.float32(1 / gaussian[row])
        for k in range(0, len(power), LANES):
            re, im = load(lines, (row, 0, k)), load(lines, (row, 1, k))
            store(power, k, (re * re + im * im) * weight + (load(power, k) if row else full(power, 0)))
    squares = 0.0
    for each in power[first:]:
        squares += np.float64(each) * each
    return squares
