"""Running a network in NumPy, where its shape does not suit the kernels and torch is not installed."""

import numpy as np

from mbt.core import extras
from mbt.nn.architecture import Architecture, Weights
from mbt_kernels.arrays import Array, to_host
from mbt_kernels.cwt.cpu_scalogram import scalogram
from mbt_kernels.encoder import reference


class PlainRunner:
    """Takes what `Runner` takes and gives what it gives."""

    close_call = 0.0

    def __init__(
        self, architecture: Architecture, weights: Weights, wavelets: tuple[str, ...], blank: np.ndarray
    ) -> None:
        self._network, self._wavelets = (weights, architecture.for_kernel), wavelets
        self._rest = reference.embed(*self._network, blank[None])

    def expect(self, windows: int) -> None:
        """There is nothing to prepare."""

    def compile(self) -> None:
        extras.require("torch", "torch", "Compiling a network of this shape")

    def classify(self, windows: Array, *, exact: bool = False) -> tuple[np.ndarray, ...]:
        images, _ = scalogram(to_host(windows), self._wavelets)
        logits, _ = reference.classify(*self._network, reference.embed(*self._network, images))
        return (logits.astype(np.float32),)

    def trace(self, windows: Array, targets: np.ndarray, *, exact: bool = False) -> tuple[np.ndarray, ...]:
        images, _ = scalogram(to_host(windows), self._wavelets)
        traced = reference.trace(*self._network, images, self._rest, targets)
        return *(each.astype(np.float32) for each in traced), images
