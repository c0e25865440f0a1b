"""`mbt.diagnose`, `mbt.train` and `mbt.load`."""

import functools
import importlib
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from mbt.core import devices, extras
from mbt.core.bearing import Bearing
from mbt.core.diagnosis import Diagnoses
from mbt.core.errors import InputError, whole
from mbt.core.options import READING
from mbt.io import gathering
from mbt.io.batch import Lot, Names, lots, members
from mbt.io.gathering import Gathering
from mbt.models import dataset, diagnosing, file
from mbt.models.base import Model
from mbt_kernels.arrays import torch_stream
from mbt_kernels.ranges import stage

if TYPE_CHECKING:
    from mbt.plant import Plant

# Modules are imported when their model is used, because each costs a different heavy library.
_TRAINERS = {
    "compact": "mbt.models.transformer.training",
    "paper": "mbt.models.transformer.training",
    "svm": "mbt.models.classical.training",
    "knn": "mbt.models.classical.training",
}


def diagnose(
    batch: Any,
    *,
    fs: float | None = None,
    rpm: Any = None,
    bearing: Bearing | str | Sequence[Bearing | str] | None = None,
    unit: str | None = None,
    tacho: Any = None,
    pulses: int = 1,
    iso_class: str | None = None,
    sensitivity: str | None = None,
    plant: Any = None,
    asset: Any = None,
    point: Any = None,
    time: Any = None,
    model: Model | str | os.PathLike[str] | None = None,
    explain: bool = False,
    device: str = "auto",
    channel: str | int | None = None,
    encoding: str = "utf-8",
    **reading: Any,
) -> Diagnoses:
    """Say which part of the bearing is failing. Returns `Diagnoses`: a list of one `Diagnosis` per recording.

    batch: an array (time,) or (n, time) from NumPy, torch or CuPy, a `Recording`, a path, an open binary
        file, a pandas or polars table whose columns are channels, or a list of those.
    fs: the sampling rate in Hz.
    rpm: the shaft's speed: a number, a tuple (low, high), or an array with one value per sample.
    bearing: a `Bearing`, a designation such as "6205", or a list of the bearings near the sensor.
    unit: of the samples, such as "g" or "mm/s".
    tacho, pulses: a channel of the file or a waveform at the signal's rate, and its pulses per revolution.
    iso_class: the machine's size and mounting in ISO 20816-3, such as "medium-rigid".
    sensitivity: such as "100 mV/g". It turns samples in volts or counts into that unit.
    plant: an `mbt.Plant`, or its file. It gives each recording the options of its point, and `rpm` is then
        the speed of the machine's first shaft.
    asset, point, time: the machine, the place on it, and a datetime or ISO text: one value, or a list with
        one per recording. Recordings that share all three are the axes of one sensor, as a file's columns
        x, y, z or H, V, A are. The built-in model gives each of them the sensor's joint verdict.
    model: from `train` or `load`, or a model file. By default the built-in one, which needs no training.
    explain: also return `.evidence`.
    device: "auto", "cpu", "cuda" or "cuda:N". Only "auto" falls back. N is by default the input's GPU.
    channel: which channel of a file to read. By default every signal channel gets an answer.
    encoding: of text files.
    reading: for a file that does not explain itself: `header`, `separator`, `time_column`, `time_unit`,
        `time_format`, `channel_column` and `ignore`. The manual's page on files describes them.

    A bad recording gets the label "bad-data" and the rest their answers. A wrong call raises `MbtError`.
    """
    chosen = as_model(model)
    given = members(batch)
    where = devices.resolve(device, uses_gpu=chosen.uses_gpu, inputs=given)
    given = [devices.within_reach(member, where) for member in given]
    names = gathering.names(asset=asset, point=point, time=time)
    stream = lots(
        given, names, as_plant(plant), fs=fs, rpm=rpm, bearing=bearing, unit=unit, tacho=tacho, pulses=pulses,
        iso_class=iso_class, sensitivity=sensitivity, channel=channel, encoding=encoding, **reading,
    )  # fmt: skip
    results = diagnosed(stream, names, chosen, bool(explain), where)
    if results and all(result.model is None for result in results):
        raise InputError(results[0].reason)  # Nothing could be read, so the call itself is wrong.
    return results


def diagnosed(stream: Iterable[Lot], names: Names, model: Model, explain: bool, device: str) -> Diagnoses:
    """`diagnose`, once its arguments are settled."""
    gathered = Gathering(stream, names)
    with torch_stream(device), stage("diagnose", device), model.compiling():
        results = diagnosing.of_pieces(gathered, model, explain, device)
    gathered.check_count()
    return Diagnoses(gathered.in_order(results))


def train(
    batch: Any,
    labels: Any = None,
    *,
    fs: float | None = None,
    model: str = "compact",
    groups: Any = None,
    healthy: Any = None,
    epochs: int | None = None,
    seed: int = 0,
    device: str = "auto",
    channel: str | int | None = None,
    encoding: str = "utf-8",
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Model:
    """Train on labelled recordings of your own machine. Returns a `Model`, with its scores in `.validation`.

    batch: as for `diagnose`, of any lengths. Mixed rates are brought down to the lowest.
    labels: one per recording, or one per file, folder or array in `batch`. A manifest supplies its own.
    model: "compact" or "paper" (transformers), "svm" or "knn".
    groups: likewise, the bearing or run that each came from. Whole groups are held out for validation;
        without them, the last stretch of each recording is.
    healthy: the class or classes that mean no fault. By default, any whose whole label is "normal",
        "healthy", "ok" or the like; the model's `.healthy` says which.
    checkpoint: a file that is written after each epoch, and resumed from if it exists.
    options: for transformers, `patch`, `wavelets`, `gate` and the colour of the training `noise`;
        for "svm" and "knn", `segment` in seconds and the `features` to use;
        for files, those that say how to read them, as in `diagnose`.
    """
    if not isinstance(model, str) or model not in _TRAINERS:
        raise InputError(f"model must be one of {', '.join(map(repr, _TRAINERS))}, not {model!r}.")
    seed = whole("seed", seed, 0)
    is_network = model in ("compact", "paper")
    given = members(batch)
    where = devices.resolve(device, uses_gpu=is_network, inputs=given)
    if is_network:
        extras.require("torch", "torch", f"Training {model!r}")
        options |= {"epochs": epochs, "checkpoint": checkpoint, "device": where}
    elif epochs is not None or checkpoint is not None:
        raise InputError(f"{model!r} is fitted in one go, so it takes neither epochs nor a checkpoint.")
    data = dataset.gather(
        [devices.within_reach(member, "cpu") for member in given],
        labels,
        groups,
        any_units=is_network,
        healthy=healthy,
        fs=fs,
        channel=channel,
        encoding=encoding,
        **{name: options.pop(name) for name in READING if name in options},
    )
    trainer = importlib.import_module(_TRAINERS[model])
    return trainer.fit(data, model, seed=seed, progress=progress is not False, **options)


def load(path: str | os.PathLike[str]) -> Model:
    """The `Model` in a file from `Model.save`. The file holds numbers and text only, so no code runs."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"model must be an mbt.Model or the path of a model file, not {type(path).__name__}."
        )
    return file.read(path)


def as_plant(plant: Any) -> "Plant | None":
    if plant is None:
        return None
    from mbt.plant import Plant  # Its validator takes a tenth of a second to import.

    return plant if isinstance(plant, Plant) else Plant(plant)


@functools.cache
def _built_in() -> Model:
    from mbt.models.builtin import shipped

    return shipped()


def as_model(model: Model | str | os.PathLike[str] | None) -> Model:
    if model is None:
        return _built_in()
    if isinstance(model, str) and model in _TRAINERS and not os.path.exists(model):  # noqa: PTH110
        raise InputError(f"{model!r} has to be trained on your machine first: pass the result of mbt.train.")
    return model if isinstance(model, Model) else load(model)
