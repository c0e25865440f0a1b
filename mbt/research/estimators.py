"""Everything that the harness can train. An estimator's `repr` names it in the cache."""

import inspect
import pkgutil
import runpy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torch import Tensor, nn

from mbt.api import load
from mbt.core.errors import InputError
from mbt.models.classical import model as classical
from mbt.models.classical import training as classical_training
from mbt.models.transformer.inference import chunks
from mbt.models.transformer.model import ScalogramModel
from mbt.models.transformer.training import PRESETS, Preset, View, fit_network, fit_preset, fit_transformer
from mbt.nn.runner import view
from mbt.research import cwru, networks
from mbt.research.tasks import FS, Task
from mbt_kernels.arrays import torch_stream
from mbt_kernels.cwt.geometry import SIDE, WINDOW

BEST_VIEW = slice(1, 2)  # of `compact`'s three, the one that does best alone
SINGLE_VIEW = PRESETS["compact"].wavelets[BEST_VIEW]


class Run(NamedTuple):
    """One training. `stem` is a path without a suffix, which is its own."""

    task: Task
    preset: Preset  # the schedule, which every network follows
    crops: int  # windows for an estimator that is fitted in one go
    seed: int
    device: str
    stem: Path
    progress: bool

    def training(self) -> dict[str, Any]:
        checkpoint = self.stem.with_suffix(".checkpoint")
        return {"seed": self.seed, "checkpoint": checkpoint, "progress": self.progress}


@dataclass(frozen=True, eq=False)
class Fitted:
    predict: Callable[[np.ndarray], np.ndarray]  # windows (n, 1024) to class indices
    history: list[dict[str, float]] = field(default_factory=list)
    network: nn.Module | None = None
    model: ScalogramModel | None = None


class Estimator(Protocol):
    @property
    def preset(self) -> str: ...
    def fit(self, run: Run) -> Fitted: ...


def _fitted(network: nn.Module, inputs_of: View, history: list[dict[str, float]], device: str) -> Fitted:
    network.requires_grad_(False).eval().to(device)

    def predict(windows: np.ndarray) -> np.ndarray:
        with torch_stream(device):
            logits = torch.cat(
                [network(*inputs_of(windows[chunk])) for chunk in chunks(len(windows), device)]
            )
        return logits.argmax(1).numpy(force=True)

    return Fitted(predict, history, network)


@dataclass(frozen=True)
class Transformer:
    """A preset as `mbt.train` trains it, or with a part changed."""

    preset: str = "compact"
    wavelets: tuple[str, ...] | None = None
    patch: int | None = None
    gate: bool = True
    encoder: bool = True
    average: bool = False  # one view, the mean of the wavelets'
    noise: str = "white"  # in training

    def fit(self, run: Run) -> Fitted:
        usual, task, device = run.preset.architecture, run.task, run.device
        patch = (self.patch, self.patch) if self.patch else usual.patch
        wavelets = self.wavelets or run.preset.wavelets
        architecture = replace(
            usual,
            image=(1 if self.average else len(wavelets), SIDE, SIDE),
            patch=patch,
            outputs=len(task.labels),
            gate=self.gate,
            depth=usual.depth if self.encoder else 0,
        )
        preset = replace(run.preset, architecture=architecture, wavelets=wavelets)
        if self.average:
            return self._fit_average(run, preset)
        saved = run.stem.with_suffix(f".{preset.recipe.epochs}.mbt")
        if not saved.exists():
            fit_preset(
                *task.dataset(),
                self.preset,
                preset,
                self.noise,
                device=device,
                **run.training(),
            ).save(saved)
        model = load(saved)
        assert isinstance(model, ScalogramModel)

        def predict(windows: np.ndarray) -> np.ndarray:
            return model.window_probabilities(windows, device).argmax(1)

        return Fitted(predict, model.validation["history"], model.network, model)

    def _fit_average(self, run: Run, preset: Preset) -> Fitted:
        def inputs_of(windows: np.ndarray) -> tuple[Tensor, ...]:
            return tuple(each.mean(1, keepdim=True) for each in view(windows, preset.wavelets, run.device))

        task, options = run.task, run.training()
        train, held_out = (task.windows(side, self.noise) for side in (task.train, task.validation))
        one_view = replace(preset, wavelets=preset.wavelets[:1])
        with torch_stream(run.device):
            network, _, history = fit_transformer(
                inputs_of, train, held_out, one_view, device=run.device, **options
            )
        return _fitted(network, inputs_of, history, run.device)


@dataclass(frozen=True)
class Convolutional:
    """Trained on the crops, the noise, the optimiser and the schedule of `compact`."""

    name: str  # "WDCNN" or "ResNet"
    preset = "compact"

    def fit(self, run: Run) -> Fitted:
        def inputs_of(windows: np.ndarray) -> tuple[Tensor, ...]:
            if self.name == "ResNet":
                return view(windows, SINGLE_VIEW, run.device)[:1]
            return (torch.tensor(_standardised(windows)[:, None], dtype=torch.float32, device=run.device),)

        task = run.task
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(run.seed)
            network = (networks.ResNet if self.name == "ResNet" else networks.wdcnn)(len(task.labels))
        train, held_out = task.windows(task.train), task.windows(task.validation)
        with torch_stream(run.device):
            history = fit_network(
                network.to(run.device), inputs_of, train, held_out, run.preset, **run.training()
            )
        return _fitted(network, inputs_of, history, run.device)


@dataclass(frozen=True)
class Classifier:
    """Anything with scikit-learn's `fit` and `predict`, on raw noisy windows (n, 1024)."""

    name: str
    make: Callable[[], Any] = field(repr=False)
    version: str = ""  # changes when the code does
    preset = "compact"

    def fit(self, run: Run) -> Fitted:
        estimator = self.make()
        if hasattr(estimator, "get_params"):  # Seeds that the user left open are the run's.
            unset = (k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None)
            estimator.set_params(**dict.fromkeys(unset, run.seed))
        estimator.fit(*run.task.windows(run.task.train).noisy(run.crops, np.random.default_rng(run.seed)))

        def predict(windows: np.ndarray) -> np.ndarray:
            predicted = np.asarray(estimator.predict(windows))
            if (
                predicted.shape != (len(windows),)
                or not np.isin(predicted, range(-1, len(run.task.labels))).all()
            ):
                raise InputError(f"{self.name} must predict one of the classes of `y` per window, or -1.")
            return predicted.astype(int)

        return Fitted(predict)


def custom(spec: Any, name: str | None = None) -> Classifier:
    """From "file.py:name", "module:name", a function that makes an estimator, or an estimator to clone."""
    estimator, source = spec, None
    if isinstance(spec, str):
        where, _, attribute = spec.rpartition(":")
        name, source = name or attribute, where if where.endswith(".py") else None
        try:
            estimator = runpy.run_path(source)[attribute] if source else pkgutil.resolve_name(spec)
        except (OSError, ImportError, KeyError, AttributeError, ValueError) as error:
            raise InputError(f"Cannot load {spec!r}, as FILE.py:NAME or MODULE:NAME: {error!r}") from error
        source = source or inspect.getfile(pkgutil.resolve_name(where or spec.rpartition(".")[0]))
    is_maker = inspect.isclass(estimator) or (callable(estimator) and not hasattr(estimator, "fit"))
    make = estimator if is_maker else lambda: clone(estimator, safe=False)
    if not all(callable(getattr(make(), method, None)) for method in ("fit", "predict")):
        raise InputError(f"The estimator {name} needs the methods fit(X, y) and predict(X).")
    # Without a file whose change would show, earlier scores are never taken for this estimator's.
    version = f"{spec} {cwru.checksum(source)}" if source else str(np.random.default_rng().random())
    return Classifier(name or type(estimator).__name__, make, version)


def _standardised(windows: np.ndarray) -> np.ndarray:
    return (windows - windows.mean(1, keepdims=True)) / windows.std(1, keepdims=True)


def _level(windows: np.ndarray) -> np.ndarray:
    return np.log(windows.std(1, keepdims=True))


def _spectrum(windows: np.ndarray) -> np.ndarray:
    return np.abs(np.fft.rfft(_standardised(windows)))[:, 1:]


def _features(windows: np.ndarray) -> np.ndarray:
    return classical.measure(windows, FS, WINDOW)[:, 0]


def _on(name: str, describe: Callable[[np.ndarray], np.ndarray], *steps: Any) -> Classifier:
    pipeline = make_pipeline(FunctionTransformer(describe), *steps)
    return Classifier(name, lambda: clone(pipeline), repr(steps))


COMPACT = Transformer()
BASELINES: dict[str, Estimator] = {
    "single-view ViT": Transformer(wavelets=SINGLE_VIEW, gate=False),
    "ResNet": Convolutional("ResNet"),
    "WDCNN": Convolutional("WDCNN"),
    "spectrum": _on("spectrum", _spectrum, StandardScaler(), LogisticRegression(C=0.1, max_iter=500)),
    "SVM": _on("SVM", _features, classical_training.estimator("svm")),
    "kNN": _on("kNN", _features, classical_training.estimator("knn")),
    "RMS": _on("RMS", _level, KNeighborsClassifier(25)),
}
NEURAL = ("single-view ViT", "ResNet", "WDCNN")
