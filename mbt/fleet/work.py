"""What a worker does, whether it is this process, a local one or a cluster's."""

import contextlib
import hashlib
import json
import pickle
import threading
from dataclasses import dataclass, replace
from typing import Self

from mbt import api
from mbt.core import devices
from mbt.core.diagnosis import Diagnosis
from mbt.core.recording import Recording
from mbt.io import Entry, Unreadable, outcomes, sensors
from mbt.io.batch import item_of
from mbt.models.base import Model

_HELD_SAMPLES = 1 << 20  # Short recordings are diagnosed together, until they come to this many samples.
_ORIGIN = ("source", "channel", "sensor", "asset", "point", "time")

_loaded: dict[str, Model] = {}  # the one model that this worker last used
_loading = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Job:
    """The settings that all files share."""

    model: str | None  # a digest of its weights; None is the built-in model
    device: str
    figures: bool

    @classmethod
    def of(cls, model: Model | None, *, device: str, figures: bool) -> Self:
        if model is None:
            return cls(model=None, device=device, figures=figures)
        settings, arrays = model.state()
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
        for name in sorted(arrays):
            digest.update(arrays[name].tobytes())
        return cls(model=digest.hexdigest(), device=device, figures=figures)


@dataclass(frozen=True)
class Task:
    job: Job
    bundles: list[list[Entry]]  # No sensor has axes in two of them.


Read = list[Recording | Unreadable]  # what came of one entry


def run(task: Task, model: Model | bytes | None) -> list[list[Diagnosis]]:
    """The rows of each entry. `model` is pickled if it came from the caller's process."""
    results: list[list[Diagnosis]] = []
    held: list[list[Read]] = []
    samples = 0
    for bundle in task.bundles:
        held.append(list(outcomes(bundle, need_rate=True)))
        samples += sum(len(each.samples) for each in _recordings(held[-1]))
        if samples >= _HELD_SAMPLES or bundle is task.bundles[-1]:
            results += _rows(held, task.job, model)
            held, samples = [], 0
    return results


def _recordings(bundle: list[Read]) -> list[Recording]:
    return [each for outcome in bundle for each in outcome if isinstance(each, Recording)]


def _rows(bundles: list[list[Read]], job: Job, given: Model | bytes | None) -> list[list[Diagnosis]]:
    lots = list(filter(None, map(_recordings, bundles)))
    rows = iter(_diagnose(lots, job, _model(job, given)) if lots else ())
    return [
        [next(rows) if isinstance(each, Recording) else Diagnosis.unread(each) for each in outcome]
        for bundle in bundles
        for outcome in bundle
    ]


def _model(job: Job, model: Model | bytes | None) -> Model:
    with _loading:  # A cluster's worker has several threads.
        if not isinstance(model, bytes):
            return api.as_model(model)
        assert job.model is not None
        if job.model not in _loaded:
            _loaded.clear()
            _loaded[job.model] = pickle.loads(model)
        return _loaded[job.model]


def _diagnose(lots: list[list[Recording]], job: Job, model: Model) -> list[Diagnosis]:
    """Together, which is faster. Failing that sensor by sensor, so that a failure costs only its own row."""
    device = devices.resolve(job.device, uses_gpu=model.uses_gpu)  # This may raise: it is the job's fault.
    if sum(map(len, lots)) > 1 and not job.figures:  # Evidence is large, and is drawn one at a time anyway.
        with contextlib.suppress(Exception):
            return api.diagnosed((map(item_of, lot) for lot in lots), {}, model, False, device)
    results = []
    for lot in lots:
        rows: dict[int, Diagnosis] = {}
        for group in sensors.groups(lot):
            diagnoses = _of_sensor([lot[index] for index in group], model, device, job.figures)
            rows.update(zip(group, diagnoses, strict=True))
        results += [rows[index] for index in range(len(lot))]
    return results


def _of_sensor(axes: list[Recording], model: Model, device: str, figures: bool) -> list[Diagnosis]:
    try:
        diagnoses = api.diagnose(axes, model=model, explain=figures, device=device)
    except Exception as error:
        if len(axes) > 1:
            return [row for axis in axes for row in _of_sensor([axis], model, device, figures)]
        reason = f"{axes[0].source} could not be diagnosed ({type(error).__name__}: {error})."
        origin = {name: getattr(axes[0], name) for name in _ORIGIN}
        return [Diagnosis.unread(Unreadable(reason=reason, **origin))]
    return list(map(_drawn, diagnoses)) if figures else diagnoses


def _drawn(diagnosis: Diagnosis) -> Diagnosis:
    from mbt.report.figure import packed

    try:
        figure, notes = packed(diagnosis), diagnosis.notes
    except Exception as error:  # The verdict matters more than its picture.
        note = f"The figure could not be drawn ({type(error).__name__}: {error})."
        figure, notes = None, (*diagnosis.notes, note)
    return replace(diagnosis, figure=figure, notes=notes, evidence=None, samples=None)
