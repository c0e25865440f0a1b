"""A trained transformer as a torch module and as an ONNX file, from windows to logits."""

import contextlib
import json
import logging
import os
import warnings
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from mbt.core import atomic, extras
from mbt.nn.network import Network
from mbt.nn.scalogram import Scalogram


@contextlib.contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It warns of torchvision and of torch's own deprecations, none of which a user can act on."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        logger.setLevel(level)


class Classifier(nn.Module):
    """Windows (..., 1024) at `fs` -> logits (..., classes) in the order of `labels`. It refuses nothing."""

    def __init__(self, network: Network, wavelets: Sequence[str], labels: Sequence[str], fs: float) -> None:
        super().__init__()
        self.labels, self.fs, self.scalogram = tuple(labels), fs, Scalogram(wavelets)
        self.network = Network.from_arrays(network.architecture, network.arrays()).requires_grad_().train()

    def forward(self, windows: Tensor) -> Tensor:
        images = self.scalogram(windows).to(self.network.position.dtype)
        logits = self.network(images.reshape(-1, *images.shape[-3:]))
        return logits.reshape(*windows.shape[:-1], logits.shape[1])

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write one file that takes float32 `windows` (batch, 1024) and gives `logits` (batch, classes)."""
        extras.require("onnxscript", "onnx", "Writing ONNX")
        copy = Classifier(self.network, self.scalogram.wavelets, self.labels, self.fs).eval()  # on the CPU
        with _quiet_exporter():
            program = torch.onnx.export(
                copy,
                (torch.zeros(2, self.scalogram.length),),  # A batch of one would be taken as fixed.
                input_names=["windows"],
                output_names=["logits"],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
        assert program
        proto = program.model_proto
        for node in proto.graph.node:  # The exporter's notes hold this machine's paths.
            del node.metadata_props[:]
        proto.metadata_props.add(key="labels", value=json.dumps(self.labels))
        proto.metadata_props.add(key="fs", value=repr(self.fs))
        with atomic.replacing(path) as stream:
            stream.write(proto.SerializeToString())
