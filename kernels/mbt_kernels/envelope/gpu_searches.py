"""The searches on a GPU: their references, over as many recordings at once as a bound on memory allows.

The spectra are on the device. All else comes from the host and returns to it, except the images.
"""

from collections.abc import Callable, Sequence

import numpy as np

from mbt_kernels.arrays import Array, namespace, to_host
from mbt_kernels.envelope import (
    bank,
    combs_reference,
    hiding_reference,
    known_reference,
    order_map,
    order_map_reference,
    speed_reference,
)
from mbt_kernels.envelope.combs import Combs
from mbt_kernels.envelope.known import Sources
from mbt_kernels.envelope.speed import Shaft

_MOST_BYTES = 1 << 30  # of work arrays. The sizes below are rounded up from what NumPy takes.
# The searches launch some thousands of kernels at any size, and in that time the host would search this much.
_LEAST_VALUES = 1 << 21


def pay_for(snr: Array) -> bool:
    """Whether a batch is large enough to be searched on the device."""
    return len(snr) > 1 and snr.size >= _LEAST_VALUES


def _in_pieces(search: Callable[[slice], Sequence[Array]], count: int, bytes_each: float) -> list[Array]:
    step = max(1, int(_MOST_BYTES / bytes_each))
    pieces = [search(slice(start, start + step)) for start in range(0, count, step)]
    return [namespace(parts[0]).concatenate(parts) for parts in zip(*pieces, strict=True)]


def speeds(snr: Array, shaft: Shaft) -> np.ndarray:
    """As `speed.find`."""
    bytes_each = 1000 * len(speed_reference.tried(shaft, snr.shape[2])) + 300 * snr.shape[2]
    (shafts,) = _in_pieces(lambda rows: [speed_reference.find(snr[rows], shaft)], len(snr), bytes_each)
    return to_host(shafts)


def known_lines(
    spectra: bank.Spectra,
    sources: Sources,
    shafts: np.ndarray,
    assumed_error: float,
    length: int,
    depths: np.ndarray,
    shaft: Shaft,
) -> tuple[np.ndarray, np.ndarray]:
    """As `known.find`."""
    on_device, (_, fastest) = namespace(spectra.snr).asarray(shafts), combs_reference.speed_limits(shaft)

    def search(rows: slice) -> Sequence[Array]:
        some = bank.Spectra(*(part[rows] for part in spectra))
        return known_reference.find(some, sources, on_device[rows], assumed_error, length, depths, fastest)

    bytes_each = 1000 * known_reference.most_trials(sources, assumed_error, fastest) + 20_000
    lines, noise = _in_pieces(search, len(shafts), bytes_each)
    return to_host(lines), to_host(noise)


def combs(
    spectra: bank.Spectra,
    grid: bank.Grid,
    length: int,
    shaft: Shaft,
    shafts: np.ndarray,
    orders: np.ndarray,
    sidebands: np.ndarray,
    kinds: np.ndarray,
) -> tuple[Combs, order_map.Maps, np.ndarray]:
    """What `combs.find_all`, `order_map.map_all` and `hiding.find_all` give."""
    on_device = namespace(spectra.snr).asarray(shafts)
    constants = order_map.constants_of(grid.size, grid.fs, length)

    def search(rows: slice) -> Sequence[Array]:
        some, own = bank.Spectra(*(part[rows] for part in spectra)), on_device[rows]
        searched = combs_reference.find(some.snr, some.floors, shaft, own, orders, sidebands, order_map.CELLS)
        hidden = hiding_reference.find(some.floors, constants, grid.block, shaft, own, orders)
        return *order_map_reference.maps(some, searched, grid, length, shaft, kinds), *searched[1:], hidden

    spacings = combs_reference.speed_limits(shaft)[0], 50 * shaft.hertz
    erased = grid.bins / min(each for each in spacings if each)
    per_candidate = 120 * combs_reference.most_trials(shaft, orders, grid.bins) + 60 * grid.bins + 200_000
    bytes_each = 1600 * grid.bins + 800 * erased + len(orders) * per_candidate
    images, *small = _in_pieces(search, len(shafts), bytes_each)
    measures, amplitudes, searched, cells, hidden = map(to_host, small)
    return Combs(shafts, searched, cells), order_map.Maps(images, measures, amplitudes), hidden
