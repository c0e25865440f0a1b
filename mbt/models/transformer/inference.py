"""Running a trained transformer on windows of signals, by the fastest path that each device has."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar

import numpy as np

from mbt.core import extras
from mbt.nn import int8
from mbt.nn.architecture import Architecture, Weights
from mbt.nn.fused import FusedRunner
from mbt.nn.relevance import as_shares, saliency
from mbt_kernels._cpu import threads
from mbt_kernels.arrays import Array, namespace, to_host
from mbt_kernels.cwt.cpu import scalogram
from mbt_kernels.cwt.geometry import SIDE, WINDOW
from mbt_kernels.encoder.int8 import AVAILABLE

if TYPE_CHECKING:
    from mbt.nn.plain import PlainRunner
    from mbt.nn.runner import Runner

AnyRunner: TypeAlias = "FusedRunner | PlainRunner | Runner"
Result = TypeVar("Result")
_TRACED_ON_GPU = 32  # windows at once. A `paper` window keeps about 30 MB for the way back.


class Trace(NamedTuple):
    """The traceback of one window."""

    logits: np.ndarray  # (classes,)
    samples: np.ndarray  # (1024,)
    image: np.ndarray  # (wavelets, 256, 256)
    relevance: np.ndarray  # (grid rows, grid columns), summing to 1
    saliency: np.ndarray  # (256, 256), scaled to 0..1
    gate: np.ndarray  # (wavelets,)


def chunks(count: int, device: str, *, few: bool = False, on_gpu: int = 256) -> list[slice]:
    """Windows to take at once: on a CPU few enough to stay in cache, on a GPU enough to fill it.

    few: for a wide network, or one whose calls cost too little to be worth sharing out.
    """
    size = on_gpu if device != "cpu" else min(2 if few else 16, max(1, count // threads.thread_count()))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def window_starts(length: int) -> np.ndarray:
    """The fewest evenly spaced windows that cover every sample."""
    count = -(-length // WINDOW)
    if count == 1:
        return np.zeros(1, np.int64)
    return np.rint(np.arange(count) * ((length - WINDOW) / (count - 1))).astype(np.int64)


def _cut(signals: Array, chunk: slice, starts: np.ndarray) -> Array:
    """A chunk of the windows of `signals`, (n, time), which begin at `starts`: (n or 1, windows)."""
    if signals.shape[1] == WINDOW:
        return signals[chunk]
    xp, (rows, windows) = namespace(signals), np.divmod(np.arange(chunk.start, chunk.stop), starts.shape[1])
    firsts = starts[rows % len(starts), windows]
    return signals[xp.asarray(rows)[:, None], xp.asarray(firsts)[:, None] + xp.arange(WINDOW)]


def _settled(
    run: Callable[..., tuple[np.ndarray, ...]], close_call: float, *batch: Array
) -> tuple[np.ndarray, ...]:
    """`run`, with close calls run again in float32, so that reduced precision changes no label."""
    outputs = run(*batch)
    # A NaN from an overflow counts as close.
    if close_call and len(close := np.flatnonzero(~(int8.margins(outputs[0]) >= close_call))):
        for rough, exact in zip(outputs, run(*(each[close] for each in batch), exact=True), strict=True):
            rough[close] = exact
    return outputs


@dataclass(eq=False, repr=False)
class Inference:
    """A frozen network, with a runner for each device that it has been asked to use."""

    architecture: Architecture
    weights: Weights
    wavelets: tuple[str, ...]
    mean_image: np.ndarray  # (wavelets, 256), over training windows and time: the blank image
    calibration: int8.Calibration | None = None
    _runners: dict[str, AnyRunner] = field(default_factory=dict, init=False)

    @property
    def is_wide(self) -> bool:
        """Whether the network's matrix products outweigh all else, as in the `paper` preset."""
        return self.architecture.dim >= 256

    @functools.cached_property
    def suits_kernels(self) -> bool:
        # Beyond x86, torch's matrix library serves a wide network better than the kernel's products.
        torch_is_faster = self.is_wide and not AVAILABLE and extras.installed("torch")
        return self.architecture.for_kernel.fits and not torch_is_faster

    def calibrated(self, windows: np.ndarray) -> int8.Calibration | None:
        """What lets a wide network run in 8-bit integers on a CPU, if typical windows show it is safe."""
        if not self.is_wide:
            return None
        return int8.calibrate(self.architecture, self.weights, *scalogram(windows, self.wavelets))

    def runner(self, device: str) -> AnyRunner:
        if device not in self._runners:
            self._runners[device] = self._new_runner(device)
        return self._runners[device]

    def _new_runner(self, device: str) -> AnyRunner:
        blank = self.mean_image.astype(np.float32)[..., None].repeat(SIDE, 2)
        if device == "cpu" and self.suits_kernels:
            return FusedRunner(self.architecture, self.weights, self.wavelets, blank, self.calibration)
        if not extras.installed("torch"):
            from mbt.nn.plain import PlainRunner

            return PlainRunner(self.architecture, self.weights, self.wavelets, blank)
        from mbt.nn.network import Network
        from mbt.nn.runner import Runner

        return Runner(Network.from_arrays(self.architecture, self.weights), self.wavelets, blank, device)

    def classify(self, signals: Array, starts: np.ndarray, device: str) -> np.ndarray:
        """Logits (n, windows, classes) of signals (n, time), whose windows all begin at `starts`."""
        runner, count = self.runner(device), len(signals) * len(starts)
        runner.expect(count)
        # One array, because thousands of small results would each pin a hole in the heap.
        logits = np.empty((count, self.architecture.outputs), np.float32)

        def classify(chunk: slice) -> None:
            (logits[chunk],) = _settled(
                runner.classify, runner.close_call, _cut(signals, chunk, starts[None])
            )

        self._in_chunks(classify, count, device, 256 if self.is_wide else 512)
        return logits.reshape(len(signals), len(starts), -1)

    def trace(
        self, signals: Array, starts: np.ndarray, targets: np.ndarray | None, device: str
    ) -> list[Trace]:
        """The traceback of one window of each signal, to its class in `targets` or else to its top logit.

        starts: (n,) where that window begins in each signal.
        """
        runner, asked = self.runner(device), np.full(len(signals), -1) if targets is None else targets

        def trace(chunk: slice) -> list[Trace]:
            windows = _cut(signals, chunk, starts[:, None])
            logits, relevance, gates, images = _settled(
                runner.trace, runner.close_call, windows, asked[chunk]
            )
            shares = as_shares(relevance, self.architecture.grid)
            maps = saliency(shares, (SIDE, SIDE))
            return list(map(Trace, logits, to_host(windows).copy(), images, shares, maps, gates))

        return [one for part in self._in_chunks(trace, len(signals), device, _TRACED_ON_GPU) for one in part]

    def _in_chunks(
        self, work: Callable[[slice], Result], count: int, device: str, on_gpu: int
    ) -> list[Result]:
        if count == 1:
            return [work(slice(0, 1))]
        parts = chunks(count, device, few=self.suits_kernels or self.is_wide, on_gpu=on_gpu)
        if device != "cpu":
            return [work(part) for part in parts]
        return threads.each(work, parts, runs_torch=not self.suits_kernels)
