"""Running a trained network in torch: on a GPU in float16 and as CUDA graphs, and compiled where it pays."""

import copy
import functools
import time
import warnings

import numpy as np
import torch
from torch import Tensor

from mbt.nn.graphs import Graphs, on_host
from mbt.nn.int8 import CLOSE_CALL
from mbt.nn.network import Network
from mbt.nn.traceback import token_relevance
from mbt_kernels._cpu.threads import thread_count
from mbt_kernels.arrays import Array, to_tensor
from mbt_kernels.cwt import cpu, gpu
from mbt_kernels.ranges import stage

COMPILE_SECONDS = 30.0
_COMPILE_SAVING = {"cpu": 0.1, "cuda": 0.3}  # of the network's time; the CUDA share is an estimate


def scalograms(
    windows: Tensor, wavelets: tuple[str, ...], pool: tuple[int, int] = (1, 1)
) -> tuple[Tensor, Tensor]:
    """The network's input: images of (n, 1024) windows and their channel means, on the same device.

    pool: the network's `early_pool`, where only the network will see the images.
    """
    with stage("scalogram", windows.device):
        if windows.is_cuda:
            return gpu.scalogram_in_torch(windows, wavelets)
        images, means = cpu.scalogram(windows.numpy(), wavelets, pool)
        return torch.from_numpy(images), torch.from_numpy(means)


def as_windows(windows: Array) -> Tensor:
    """In float64, which holds small changes on a large offset."""
    return to_tensor(windows.astype(np.float64, order="C"))


def view(
    windows: Array, wavelets: tuple[str, ...], device: str, pool: tuple[int, int] = (1, 1)
) -> tuple[Tensor, Tensor]:
    """`scalograms` on `device`, of NumPy or CuPy windows."""
    return scalograms(as_windows(windows).to(device), wavelets, pool)


class Runner:
    """Takes (n, 1024) windows on any device, works on `device`, and answers in NumPy.

    exact: in float32, for windows whose top two logits were within `close_call` of each other.
    """

    def __init__(self, network: Network, wavelets: tuple[str, ...], blank: np.ndarray, device: str) -> None:
        """blank: the image that holds no information, from which the traceback measures each token."""
        self.device, self._wavelets = torch.device(device), wavelets
        on_gpu = self.device.type == "cuda"
        with torch.inference_mode(False), torch.autocast(self.device.type, enabled=False):
            self.exact = copy.deepcopy(network).requires_grad_(False).eval().to(self.device)
            self.fast = copy.deepcopy(self.exact).half() if on_gpu else self.exact
            self._rest = self.exact.embed(torch.tensor(blank[None], device=self.device))
        self.close_call = CLOSE_CALL if on_gpu else 0.0
        self.graphs = Graphs(self.device) if on_gpu else None
        self.compiled, self._may_compile = False, True
        self._seconds, self._items = 0.0, 0

    def classify(self, windows: Array, *, exact: bool = False) -> tuple[np.ndarray, ...]:
        """Logits, alone in a tuple."""
        start = time.perf_counter()
        logits = self._run("_logits", exact, as_windows(windows))
        self._seconds += time.perf_counter() - start  # Summed over threads, as `_items` is.
        self._items += len(windows)
        return logits

    def trace(self, windows: Array, targets: np.ndarray, *, exact: bool = False) -> tuple[np.ndarray, ...]:
        """Logits, (n, tokens) relevance, the gate's weights and the images. Target -1 is the top logit."""
        return self._run("_traceback", exact, as_windows(windows), torch.tensor(targets, dtype=torch.long))

    def _logits(self, network: Network, windows: Tensor) -> tuple[Tensor, ...]:
        seen = scalograms(windows, self._wavelets)
        with stage("network", self.device):
            return (network(*seen).float(),)

    def _traceback(self, network: Network, windows: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
        images, means = scalograms(windows, self._wavelets)
        with stage("traceback", self.device):
            return (
                *token_relevance(network, images, means, targets, self._rest),
                self.exact.gate(means),
                images,
            )

    def _run(self, name: str, exact: bool, *batch: Tensor) -> tuple[np.ndarray, ...]:
        function = functools.partial(getattr(self, name), self.exact if exact else self.fast)
        try:
            with (
                torch.inference_mode(False),
                torch.no_grad(),
                torch.autocast(self.device.type, enabled=False),
            ):
                if exact or not self.graphs:
                    return on_host(function, self.device, *batch)
                return self.graphs.call(name, function, *batch)
        except (torch._dynamo.exc.TorchDynamoException, torch._dynamo.exc.FailOnRecompileLimitHit) as error:
            cause = str(error).strip().partition("\n")[0]  # most often, no C++ compiler
            warnings.warn(f"torch.compile failed, so the network runs uncompiled: {cause}", stacklevel=2)
            vars(self.fast).pop("classify", None)
            self.compiled = False
            return self._run(name, exact, *batch)

    def expect(self, items: int) -> None:
        """Announce a job. It is compiled for only if that would have paid by the job's end."""
        if self._may_compile and self._items >= 1000:  # Fewer would mostly measure the cold start.
            saved = self._seconds * (1 + items / self._items) * _COMPILE_SAVING[self.device.type]
            if saved > COMPILE_SECONDS * (thread_count() if self.device.type == "cpu" else 1):
                self.compile()

    def compile(self) -> None:
        """Put the transformer under `torch.compile`, with one graph for all batch sizes above 1."""
        if not self._may_compile:
            return
        self._may_compile, self.compiled = False, True
        compiled = torch.compile(self.fast.classify, fullgraph=True)

        def classify(tokens: Tensor) -> Tensor:
            torch._dynamo.maybe_mark_dynamic(tokens, 0)
            return compiled(tokens)

        vars(self.fast)["classify"] = classify
        self.graphs = self.graphs and Graphs(self.device)
