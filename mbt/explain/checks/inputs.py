"""From diagnoses back to their network's input."""

from collections.abc import Sequence

import numpy as np

from mbt.api import as_model
from mbt.core.diagnosis import Diagnosis
from mbt.core.errors import InputError
from mbt.models.base import Model
from mbt.models.builtin.evidence import OrderMap
from mbt.models.traced import TracedInput
from mbt.models.transformer.evidence import ScalogramEvidence

Diagnosed = Diagnosis | Sequence[Diagnosis]


def traceback_of(diagnosis: Diagnosis) -> ScalogramEvidence | OrderMap:
    """The part of the evidence that holds TST."""
    if not isinstance(diagnosis, Diagnosis):
        raise InputError(f"Give one Diagnosis, such as mbt.diagnose(...)[0], not {type(diagnosis).__name__}.")
    traceback = getattr(diagnosis.evidence, "order_map", diagnosis.evidence)
    if isinstance(traceback, ScalogramEvidence | OrderMap):
        return traceback
    if diagnosis.model in ("svm", "knn"):
        raise InputError(f"The {diagnosis.model} model is explained by SHAP: it has no traceback to check.")
    cause = "Call mbt.diagnose with explain=True." if diagnosis.samples is None else diagnosis.reason
    raise InputError(f"This diagnosis holds no traceback. {cause}")


def traced_inputs(model: Model | None, diagnoses: Diagnosed) -> list[TracedInput]:
    """`model` is the one that made the diagnoses; None is the built-in one."""
    listed = list(diagnoses) if isinstance(diagnoses, Sequence) else [diagnoses]
    if not listed:
        raise InputError("There is no diagnosis to check.")
    model = as_model(model)
    for diagnosis in listed:
        traceback_of(diagnosis)
        if diagnosis.model != model.name or set(diagnosis.probabilities) != set(model.labels):
            raise _foreign(diagnosis)
    inputs = [model.traced_input(diagnosis) for diagnosis in listed]
    # Two trainings share a name and classes, so only their maps tell them apart.
    first, shape = inputs[0], inputs[0].network.architecture
    if (first.image.shape, first.relevance.shape) != (shape.image, shape.grid):
        raise _foreign(listed[0])
    again = first.retrace(first.network, first.image, first.target)
    if again.any() and np.abs(again - first.relevance).sum() > 0.2:
        raise _foreign(listed[0])
    return inputs


def _foreign(diagnosis: Diagnosis) -> InputError:
    return InputError(
        f"The diagnosis was made by another {diagnosis.model!r} model: pass that one as `model`."
    )
