"""The built-in model: each stretch of a block through the four stages, and its weights."""

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mbt.analysis import levels
from mbt.core.answer import BAD_DATA, NORMAL, Answer, answer_of
from mbt.core.bearing import PARTS
from mbt.core.devices import place
from mbt.core.levels import Levels
from mbt.core.recording import Block
from mbt.io import npz
from mbt.models.base import Model
from mbt.models.builtin import detect, other_shafts, stretches, wording
from mbt.models.builtin.answers import fields_of
from mbt.models.builtin.decide import Decision, is_unheard
from mbt.models.builtin.judge import Judge, Rows, Verdict
from mbt.models.builtin.measure import Networks, loudest_band
from mbt.models.builtin.stretches import Outcome
from mbt.models.traced import TracedInput
from mbt.nn.architecture import Architecture
from mbt_kernels._cpu import threads
from mbt_kernels.arrays import Array, to_host, to_tensor
from mbt_kernels.encoder.weights import Backward, pack, reversed_from
from mbt_kernels.envelope import order_map
from mbt_kernels.ranges import NO_CONTEXT, stage
from mbt_kernels.survey import cpu as survey

if TYPE_CHECKING:
    from mbt.nn.network import Network

WEIGHTS = Path(__file__).with_name("weights.mbt")
LEAST_SAMPLES = 256
# Samples that go through the stages together: on a CPU enough to spread Python's cost, on a GPU to fill it.
_AT_ONCE = {"cpu": 220_000, "cuda": 1 << 23}
_MOST_ROWS = 1024  # at once. However short, each has images of 10 kB for each candidate.


_calls = itertools.count()


def _levels(spectra: levels.Spectra, block: Block, fields: list[dict[str, Any]]) -> list[Levels]:
    stated = block.rpm if isinstance(block.rpm, float) else None
    return levels.from_spectra(spectra, block.unit, [each["rpm"] or stated for each in fields])


class BuiltinModel(Model):
    family = "order-map"
    name = "built-in"
    labels = ("normal", *PARTS)
    uses_gpu = "if asked"

    def __init__(
        self, architecture: Architecture, arrays: dict[str, np.ndarray], validation: dict[str, Any]
    ) -> None:
        self.architecture, self.arrays, self.validation = architecture, arrays, validation
        self.calibration = detect.Terms(*arrays["calibration"].astype(float).tolist())
        if architecture.image != order_map.SHAPE or not architecture.for_kernel.fits:
            raise ValueError("its order map or its network is not one that this version of mbt runs")
        self.weights = pack(arrays, architecture.for_kernel)
        self.judge = Judge(Networks(survey.Network.of(self.weights), self._logits_on_gpu), self.calibration)
        self._on_gpus: dict[str, Network] = {}

    def calibrated(self, calibration: detect.Terms) -> Self:
        """The same network under another calibration."""
        return type(self)(
            self.architecture, self.arrays | {"calibration": np.array(calibration)}, self.validation
        )

    @functools.cached_property
    def _backward(self) -> Backward:
        return reversed_from(self.weights)

    @functools.cached_property
    def network(self) -> "Network":
        """As a torch module, for the checks of its explanations."""
        from mbt.nn.network import Network

        return Network.from_arrays(self.architecture, self.arrays)

    def _logits_on_gpu(self, images: Array) -> list[float]:
        import torch

        from mbt.nn.network import Network

        tensor = to_tensor(images)
        if (device := str(tensor.device)) not in self._on_gpus:
            self._on_gpus[device] = Network.from_arrays(self.architecture, self.arrays).to(device)
        # A caller's autocast must not round a verdict.
        with torch.inference_mode(), torch.autocast(tensor.device.type, enabled=False):
            return self._on_gpus[device](tensor)[:, 0].tolist()

    def samples_at_once(self) -> int:
        return _AT_ONCE["cpu"]

    def compiling(self) -> contextlib.AbstractContextManager[None]:
        if next(_calls):
            return NO_CONTEXT
        from mbt.models.builtin.first_call import shared_compiling

        return shared_compiling()

    def answer(self, block: Block, *, explain: bool, device: str) -> list[Answer]:
        answers = self._apart(block, explain, device)
        if block.mounting is None:
            return answers
        ask = functools.partial(self._together, explain=explain, device=device)
        return [
            other_shafts.traced([replace(block, samples=block.samples[row : row + 1])], [answer], ask)[0]
            for row, answer in enumerate(answers)
        ]

    def answer_axes(self, axes: Sequence[Block], *, explain: bool, device: str) -> list[Answer]:
        ask = functools.partial(self._together, explain=explain, device=device)
        return other_shafts.traced(axes, ask(axes), ask) if axes else []

    def _apart(self, block: Block, explain: bool, device: str) -> list[Answer]:
        count, length = block.samples.shape
        if length < LEAST_SAMPLES:
            return [Answer(label=BAD_DATA, reason=wording.too_short(length))] * count
        cut = stretches.cut(block)
        if len(cut.spans) == 1:
            return self._of_rows(block, cut, explain, device)
        rows = (replace(block, samples=block.samples[row : row + 1]) for row in range(count))
        return [self._of_sensor([row], [cut], explain, device)[0] for row in rows]

    def _together(self, axes: Sequence[Block], explain: bool, device: str) -> list[Answer]:
        answers: dict[int, Answer] = {}
        # Only axes that are cut alike cover the same times.
        by_stretches: dict[int, dict[int, stretches.Cut]] = defaultdict(dict)
        for index, axis in enumerate(axes):
            if axis.samples.shape[1] < LEAST_SAMPLES:
                (answers[index],) = self._apart(axis, explain, device)
            else:
                cut = stretches.cut(axis)
                by_stretches[len(cut.spans)][index] = cut
        for alike in by_stretches.values():
            own = self._of_sensor([axes[index] for index in alike], list(alike.values()), explain, device)
            answers.update(zip(alike, own, strict=True))
        return [answers[index] for index in range(len(axes))]

    def _of_rows(self, block: Block, cut: stretches.Cut, explain: bool, device: str) -> list[Answer]:
        """Recordings of one stretch each, that are judged apart."""
        (count, length), stretch = block.samples.shape, cut.stretch(0)

        def some(samples: Array) -> list[Answer]:
            with stage("order_map", device):
                decisions, spectra = self.judge.apart(
                    Rows.of(place(samples, device), stretch, block), explain
                )
            fields = list(map(fields_of, decisions))
            for row, level in enumerate(_levels(spectra, block, fields)):
                worded = self._worded(decisions[row], samples[row] if explain else None)
                fields[row].update(worded, levels=level, notes=cut.notes)
            return list(map(answer_of, fields))

        size = max(1, min(_AT_ONCE[device.partition(":")[0]] // length, _MOST_ROWS))
        if count <= size:
            return some(block.samples)
        chunks = [block.samples[start : start + size] for start in range(0, count, size)]
        return list(itertools.chain(*(threads.each(some, chunks) if device == "cpu" else map(some, chunks))))

    def _worded(self, decision: Decision, samples: Array | None, first: int = 0) -> dict[str, Any]:
        """The reason, and the evidence too if the stretch's `samples` are given."""
        if samples is None:
            faults = decision.faults
            band = loudest_band(decision.case.measured, faults[0]) if faults else 0
            return {"reason": wording.reason(decision, band)}
        from mbt.models.builtin.explain import gather

        evidence, band = gather(decision, np.array(to_host(samples)), first, self.weights, self._backward)
        return {"reason": wording.reason(decision, band), "evidence": evidence}

    def _of_sensor(
        self, axes: Sequence[Block], cuts: list[stretches.Cut], explain: bool, device: str
    ) -> list[Answer]:
        """One axis or several, of one row each, and of as many stretches as each other."""

        def judged(index: int, keep: bool = False) -> Verdict:
            rows = [
                Rows.of(place(axis.samples[:, cut.spans[index]], device), cut.stretch(index), axis)
                for axis, cut in zip(axes, cuts, strict=True)
            ]
            with stage("order_map", device):
                return self.judge.together(rows, keep)

        def outcome(index: int) -> Outcome:
            return stretches.outcome(judged(index).joint)

        total, outcomes = len(cuts[0].spans), []
        if total > 1:
            outcomes = (
                threads.each(outcome, range(total)) if device == "cpu" else list(map(outcome, range(total)))
            )
        index, agreeing = stretches.representative(outcomes) if outcomes else (0, 1)
        joint, decisions, spectra = judged(index, explain)
        shared = {} if explain and len(axes) == 1 else self._worded(joint, None)
        if len(axes) > 1:
            shared["reason"] += wording.witnesses(joint, decisions)
        answers = []
        for axis, cut, own, overall in zip(axes, cuts, decisions, spectra, strict=True):
            span = cut.spans[index]
            if joint.label == NORMAL and is_unheard(own):  # The other axes cannot clear what this one missed.
                alone = fields_of(own) | self._worded(
                    own, axis.samples[0, span] if explain else None, span.start
                )
                answers.append(Answer(**alone, notes=cut.notes))
                continue
            fields = fields_of(joint, own)
            fields["notes"] = cut.notes + wording.unheard(joint, own)
            if explain:
                fields |= self._worded(joint.seen_from(own), axis.samples[0, span], span.start)
            fields |= shared
            if not outcomes:  # The levels of a long recording are those of all its stretches.
                (fields["levels"],) = _levels(overall, axis, [fields])
            answers.append(answer_of(fields))
        if not joint.faults or agreeing == total:
            return answers
        alike = [at for at, each in enumerate(outcomes) if each.label == joint.label]
        start = alike[0] / len(outcomes) * axes[0].samples.shape[1] / axes[0].fs
        when = f"in {len(alike)} of {len(outcomes)} stretches, first from {start:,.0f} s"
        return [wording.intermittent(answer, when, lasting=bool(agreeing)) for answer in answers]

    def traced_input(self, answer: Answer) -> TracedInput:
        from mbt.models.builtin.evidence import OrderEvidence
        from mbt.models.builtin.explain import traceback

        def retrace(network: "Network", image: np.ndarray, _: int) -> np.ndarray:
            weights = pack(network.arrays(), self.architecture.for_kernel)
            return traceback(weights, reversed_from(weights), image)[0]

        assert isinstance(answer.evidence, OrderEvidence)
        picture, target = answer.evidence.order_map, answer.evidence.target
        assert picture and target
        rival = max((part for part in PARTS if part != target), key=answer.probabilities.__getitem__)
        return TracedInput(
            network=self.network,
            image=picture.inputs[PARTS.index(target)],
            blank=picture.blank,
            target=0,
            relevance=picture.relevance,
            rival=(picture.inputs[PARTS.index(rival)], 0),
            retrace=retrace,
        )

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"architecture": asdict(self.architecture), "validation": self.validation}, self.arrays

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> "BuiltinModel":
        if "calibration" not in arrays:
            # A copy of an earlier release's own model, which holds nothing of the user's. This one
            # succeeds it.
            return shipped()
        architecture = Architecture(**settings["architecture"])
        if not np.isfinite(arrays["calibration"]).all():
            raise ValueError("its calibration is not finite")
        arrays = architecture.weights_among(arrays) | {"calibration": arrays["calibration"]}
        return cls(architecture, arrays, settings["validation"])


@functools.cache
def shipped() -> BuiltinModel:
    """The model whose weights are in the package."""
    _, settings, arrays = npz.read(WEIGHTS)
    return BuiltinModel(Architecture(**settings["architecture"]), arrays, settings["validation"])
