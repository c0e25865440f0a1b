"""The `paper` and `compact` models: scalograms of 1,024-sample windows, through CCA and a ViT."""

import functools
from dataclasses import asdict, dataclass
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mbt.analysis.transforms import wavelet_names
from mbt.core import devices, extras
from mbt.core.answer import Answer
from mbt.core.recording import Block
from mbt.models import segments
from mbt.models.traced import TracedInput
from mbt.models.trained import TrainedModel
from mbt.models.transformer.evidence import ScalogramEvidence
from mbt.models.transformer.inference import Inference, window_starts
from mbt.nn import int8
from mbt.nn.architecture import Architecture, Weights
from mbt.nn.relevance import as_shares
from mbt_kernels.arrays import Array, torch_stream
from mbt_kernels.cwt import geometry
from mbt_kernels.cwt.geometry import SIDE, WINDOW
from mbt_kernels.ranges import stage

if TYPE_CHECKING:
    from mbt.nn.export import Classifier
    from mbt.nn.network import Network

_MOST_ON_DEVICE = 1 << 27  # samples


@dataclass(eq=False, repr=False, kw_only=True)
class ScalogramModel(TrainedModel):
    family = "scalogram"

    wavelets: tuple[str, ...]
    architecture: Architecture
    weights: Weights
    mean_image: np.ndarray  # (wavelets, 256), over training windows and time: the blank image
    calibration: int8.Calibration | None = None

    @functools.cached_property
    def inference(self) -> Inference:
        return Inference(self.architecture, self.weights, self.wavelets, self.mean_image, self.calibration)

    @functools.cached_property
    def network(self) -> "Network":
        """A frozen copy in torch, from scalograms to logits."""
        extras.require("torch", "torch", "A model's torch module")
        from mbt.nn.network import Network

        return Network.from_arrays(self.architecture, self.weights)

    def calibrate(self, windows: np.ndarray) -> None:
        """Let a wide network classify in 8-bit integers on a CPU, if typical windows show it is safe."""
        self.calibration = self.inference.calibrated(windows)
        del self.inference

    def compile(self, device: str = "auto") -> Self:
        """Use `torch.compile` from the next call on, without waiting until it would have paid.

        A `compact` model on a CPU is one compiled kernel already, and stays as it is.
        """
        self.inference.runner(devices.resolve(device)).compile()
        return self

    def to_torch(self) -> "Classifier":
        """A trainable copy, from windows (n, 1024) at `fs` to logits in the order of `labels`."""
        extras.require("torch", "torch", "A model's torch module")
        from mbt.nn.export import Classifier

        return Classifier(self.network, self.wavelets, self.labels, self.fs)

    def window_probabilities(self, windows: Array, device: str = "cpu") -> np.ndarray:
        """The bare network's (n, classes) for (n, 1024) windows at the model's rate, with no refusals."""
        with torch_stream(device):
            return segments.softmax(self.inference.classify(windows, np.zeros(1, np.int64), device)[:, 0])

    def runs_torch(self) -> bool:
        return not self.inference.suits_kernels

    def answer(self, block: Block, *, explain: bool, device: str) -> list[Answer]:
        if refused := segments.unusable(block, self.fs, WINDOW):
            return refused
        signals, count = block.samples, len(block.samples)
        # A few windows are checked sooner on the host, and a huge block goes over a chunk at a time.
        if device == "cpu" or 8 * WINDOW < signals.size < _MOST_ON_DEVICE:
            signals = devices.place(signals, device)
        with stage("resample", device):
            signals = segments.at_rate(signals, block.fs, self.fs, WINDOW)
        starts = window_starts(signals.shape[1])
        evidence: list[ScalogramEvidence] = []
        if explain and len(starts) == 1:  # The pass that classifies a lone window traces it too.
            evidence, probabilities = self._traced(signals, np.zeros(count, np.int64), None, device)
        else:
            probabilities = segments.softmax(self.inference.classify(signals, starts, device))
        if len(starts) == 1:
            pooled = probabilities[:, 0]
            best, votes = pooled.argmax(axis=1), [1] * count
        else:
            pooled = probabilities.mean(axis=1)
            best = pooled.argmax(axis=1)
            votes = (probabilities.argmax(axis=2) == best[:, None]).sum(axis=1).tolist()
            if explain:
                surest = starts[probabilities[np.arange(count), :, best].argmax(axis=1)]
                evidence, _ = self._traced(signals, surest, best, device)
        with stage("familiarity", device):
            refusals = self.familiarity.check(signals, best, self.labels)
        answers = []
        for shares, target, agreeing, refusal, own_evidence in zip_longest(
            pooled.tolist(), best.tolist(), votes, refusals, evidence
        ):
            label = self.labels[target]
            refusal = refusal or segments.disagreement("window", label, agreeing, len(starts))
            reason = (
                refusal or segments.likeness("window", label, shares[target], agreeing, len(starts)) + "."
            )
            answers.append(self._answer(shares, target, reason, bool(refusal), own_evidence))
        return self._cross_checked(block, signals, best, answers)

    def _traced(
        self, signals: Array, starts: np.ndarray, targets: np.ndarray | None, device: str
    ) -> tuple[list[ScalogramEvidence], np.ndarray]:
        """The evidence of one window of each signal, and its probabilities (n, 1, classes)."""
        traces = self.inference.trace(signals, starts, targets, device)
        logits = np.array([trace.logits for trace in traces])
        traced = logits.argmax(1) if targets is None else targets
        times, frequencies = geometry.times(self.fs), geometry.frequencies(self.fs)
        evidence = [
            ScalogramEvidence(
                samples=trace.samples,
                fs=self.fs,
                start=start,
                target=self.labels[target],
                saliency=trace.saliency,
                relevance=trace.relevance,
                image=trace.image,
                times=start + times,
                frequencies=frequencies,
                gate=dict(zip(self.wavelets, trace.gate.tolist(), strict=True)),
            )
            for trace, start, target in zip(traces, (starts / self.fs).tolist(), traced, strict=True)
        ]
        return evidence, segments.softmax(logits)[:, None]

    def traced_input(self, answer: Answer) -> TracedInput:
        import torch

        from mbt.nn.traceback import blank_image, token_relevance

        evidence, blank = answer.evidence, blank_image(self.mean_image, SIDE)
        assert isinstance(evidence, ScalogramEvidence)
        rival = max(
            (each for each in self.labels if each != evidence.target), key=answer.probabilities.__getitem__
        )

        def retrace(network: "Network", image: np.ndarray, target: int) -> np.ndarray:
            with torch.no_grad():
                rest = network.embed(blank[None])
            _, relevance = token_relevance(
                network, torch.tensor(image[None]), None, torch.tensor([target]), rest
            )
            return as_shares(relevance.numpy(), network.architecture.grid)[0]

        return TracedInput(
            network=self.network,
            image=evidence.image,
            blank=blank.numpy(),
            target=self.labels.index(evidence.target),
            relevance=evidence.relevance,
            rival=(evidence.image, self.labels.index(rival)),
            retrace=retrace,
        )

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = super().state()
        settings["wavelets"], settings["architecture"] = self.wavelets, asdict(self.architecture)
        settings["calibration"] = self.calibration and asdict(self.calibration)
        return settings, arrays | self.weights | {"mean_image": self.mean_image}

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        architecture = Architecture(**settings["architecture"])
        shared, wavelets = cls._shared_fields(settings, arrays), wavelet_names(settings["wavelets"])
        if architecture.outputs != len(shared["labels"]) or architecture.image != (len(wavelets), SIDE, SIDE):
            raise ValueError("its network does not fit its labels or wavelets")
        if arrays["mean_image"].shape != (len(wavelets), SIDE):
            raise ValueError("its blank image does not fit its wavelets")
        return cls(
            **shared,
            wavelets=wavelets,
            architecture=architecture,
            weights=architecture.weights_among(arrays),
            mean_image=arrays["mean_image"],
            calibration=settings.get("calibration")
            and int8.Calibration(float(settings["calibration"]["close_call"])),
        )
