"""What `mbt.diagnose` asks of a model."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from mbt.core import extras
from mbt.core.answer import Answer
from mbt.core.devices import UsesGpu
from mbt.core.errors import InputError
from mbt.core.recording import Block
from mbt.io import npz
from mbt.models.traced import TracedInput


class Model(ABC):
    """A trained classifier with its labels and preprocessing.

    `train` and `load` make one, and `diagnose` takes it. A trained one also has `fs`, its sampling rate
    in Hz, and `healthy`, the classes that mean no fault, which `set_healthy` changes. Of the methods,
    users need only `save`, `to_torch` and `to_onnx`.
    """

    family: ClassVar[str]  # names the class in a model file
    uses_gpu: ClassVar[UsesGpu] = True  # whether it runs on a GPU: True, False, or only "if asked"

    name: str  # "built-in", "compact", "paper", "svm" or "knn"
    labels: tuple[str, ...]  # its classes
    validation: dict[str, Any]  # scores on held-out data, and how it was held out

    @abstractmethod
    def answer(self, block: Block, *, explain: bool, device: str) -> list[Answer]:
        """One diagnosis per row. Rows have passed the quality rules and may lie on either device.

        `device` is "cpu" or "cuda:N", and CuPy is already on torch's stream.
        """

    def answer_axes(self, axes: Sequence[Block], *, explain: bool, device: str) -> list[Answer]:
        """One for each axis of a sensor, given as blocks of one row. Here each is judged alone."""
        return [self.answer(axis, explain=explain, device=device)[0] for axis in axes]

    def samples_at_once(self) -> int | None:
        """The size of the blocks that threads should take in turn. None if it shares one out itself."""
        return None

    def runs_torch(self) -> bool:
        """Whether its answers on a CPU may call into torch."""
        return False

    def compiling(self) -> contextlib.AbstractContextManager[None]:
        """A context for each diagnosis, in which a model can hasten the compiling that the first needs."""
        return contextlib.nullcontext()

    def traced_input(self, answer: Answer) -> TracedInput:
        """The network's input behind one of this model's own answers, whose evidence holds a traceback."""
        raise InputError(f"The {self.name} model has no traceback to check.")

    @abstractmethod
    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Settings that JSON can hold, and numeric arrays: all that `restore` needs."""

    @classmethod
    @abstractmethod
    def restore(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        """The inverse of `state`. A KeyError, TypeError or ValueError is reported as a damaged file."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `mbt.load` opens. A failed save leaves an older file whole."""
        npz.write(path, self.family, *self.state())

    def to_torch(self) -> Any:
        """A torch module from windows (n, 1024) to logits (n, labels). It holds none of the refusals."""
        raise InputError(
            f"The {self.name} model is not a network from windows to logits: only 'compact' and 'paper' are."
        )

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write `to_torch()` as one ONNX file with a free batch size."""
        extras.require("onnxscript", "onnx", "Writing ONNX")
        self.to_torch().to_onnx(path)

    def __reduce__(self) -> tuple[Any, ...]:
        # Worker processes get the state alone, not caches of compiled code.
        return self.restore, self.state()

    def __repr__(self) -> str:
        return f"<mbt.Model {self.name!r}: {', '.join(self.labels)}>"
