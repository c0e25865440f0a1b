"""The survey on a GPU. The spectra and the images stay there, and the other tables come to the host."""

from collections.abc import Callable

import numpy as np

from mbt_kernels.arrays import Array, namespace
from mbt_kernels.envelope import bank, gpu_searches, noise_floor, order_map
from mbt_kernels.survey import Sought, Survey, asking

Network = Callable[[Array], list[float]]  # from images on a GPU to their logits


def of_spectra(spectra: bank.Spectra, sought: Sought, network: Network) -> Survey:
    grid, length, shaft, sources, assumed_error, orders, sidebands, kinds = sought
    shafts, depths = (
        gpu_searches.speeds(spectra.snr, shaft),
        order_map.constants_of(grid.size, grid.fs, length)[0],
    )
    lines, noise = gpu_searches.known_lines(spectra, sources, shafts, assumed_error, length, depths, shaft)
    (_, combs, cells), (images, measures, amplitudes), hidden = gpu_searches.combs(
        spectra, grid, length, shaft, shafts, orders, sidebands, kinds
    )
    logits = np.empty(combs.shape[:2])
    asking.choose(kinds, combs, measures, logits)
    if len(asked := np.flatnonzero(logits == 0)):
        logits.flat[asked] = network(images.reshape(-1, *order_map.SHAPE)[namespace(images).asarray(asked)])
    shapes = noise_floor.find(spectra, grid)
    return Survey(shafts, shapes, lines, noise, combs, measures, hidden, logits, cells, images, amplitudes)
