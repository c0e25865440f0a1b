"""Running a network on a CPU through the scalogram and encoder kernels, with no call into torch."""

import functools

import numpy as np

from mbt.nn.architecture import Architecture, Weights
from mbt.nn.int8 import CLOSE_CALL, Calibration
from mbt_kernels.arrays import Array, to_host
from mbt_kernels.cwt.cpu_scalogram import scalogram
from mbt_kernels.encoder import cpu, int8
from mbt_kernels.encoder.weights import Backward, pack, reversed_from


class _Packed:
    """The weights in one precision. Those for the way back are laid out only when they are needed."""

    def __init__(self, architecture: Architecture, weights: Weights, *, integers: bool) -> None:
        self.forward = pack(weights, architecture.for_kernel, integers=integers)
        self.pooled = self.forward._replace(shape=self.forward.shape.after(architecture.early_pool))

    @functools.cached_property
    def backward(self) -> Backward:
        return reversed_from(self.forward)


class FusedRunner:
    """Takes what `Runner` takes and gives what it gives."""

    def __init__(
        self,
        architecture: Architecture,
        weights: Weights,
        wavelets: tuple[str, ...],
        blank: np.ndarray,
        calibration: Calibration | None,
    ) -> None:
        self._wavelets, integers = wavelets, calibration is not None and int8.AVAILABLE
        self._pool = architecture.early_pool
        self.close_call = max(CLOSE_CALL, calibration.close_call) if calibration and integers else 0.0
        self._packed = functools.cache(
            lambda exact: _Packed(architecture, weights, integers=integers and not exact)
        )
        self._rest = cpu.embed(self._packed(False).forward, blank[None], blank[None].mean((2, 3)))

    def expect(self, windows: int) -> None:
        """No job is worth more preparation: the kernels are compiled already."""

    def compile(self) -> None:
        """As `expect`."""

    def classify(self, windows: Array, *, exact: bool = False) -> tuple[np.ndarray, ...]:
        images, means = scalogram(to_host(windows), self._wavelets, self._pool)
        return (cpu.classify(self._packed(exact).pooled, images, means),)

    def trace(self, windows: Array, targets: np.ndarray, *, exact: bool = False) -> tuple[np.ndarray, ...]:
        (images, means), packed = scalogram(to_host(windows), self._wavelets), self._packed(exact)
        return *cpu.trace(packed.forward, packed.backward, images, means, self._rest, targets), images
