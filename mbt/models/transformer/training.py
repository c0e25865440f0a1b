"""Training the `paper` and `compact` presets on a user's recordings."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.signal
import torch
from torch import Tensor, nn

from mbt.analysis import splits
from mbt.analysis.noise import add_noise
from mbt.analysis.transforms import wavelet_names
from mbt.core.errors import InputError, whole
from mbt.core.recording import Block
from mbt.models.class_names import announcement
from mbt.models.dataset import Dataset
from mbt.models.familiarity import Familiarity
from mbt.models.scores import scores
from mbt.models.strike_rates import StrikeRates
from mbt.models.transformer.inference import chunks
from mbt.models.transformer.model import ScalogramModel
from mbt.nn import training
from mbt.nn.architecture import Architecture
from mbt.nn.network import Network
from mbt.nn.runner import view
from mbt.nn.training import Recipe
from mbt_kernels.arrays import torch_stream
from mbt_kernels.cwt.filters import WAVELETS, wavelet
from mbt_kernels.cwt.geometry import SIDE, WINDOW

View = Callable[[np.ndarray], tuple[Tensor, ...]]  # windows to a network's arguments
_ROW_CYCLES = 40  # of a wavelet whose bands just fill the gaps between the rows
_STRETCH = WINDOW // 32  # samples: 3%, as a motor slows under load
_SCORED_SNRS = (0, -2, -4)  # dB


@dataclass(frozen=True)
class Preset:
    architecture: Architecture
    recipe: Recipe
    steps: tuple[int, int]  # An epoch is one pass over the signal, kept within this many steps.
    validation_windows: int
    gain: float  # of the pixels in `Conditioned`. They vary by about 1/8.
    wavelets: tuple[str, ...] = WAVELETS
    stretched: float = 0.0  # the share of training crops that are played faster or slower


PRESETS = {
    "paper": Preset(
        Architecture((3, SIDE, SIDE), (16, 16), dim=320, depth=8, heads=5, outputs=4),
        Recipe(
            150,
            batch_size=32,
            learning_rate=3e-5,
            weight_decay=1e-4,
            schedule="plateau",
            bfloat16=True,
            at_once=4,
        ),
        steps=(1, 2000),
        validation_windows=192,
        gain=12.0,
    ),
    # Tall patches let a token weigh neighbouring bands against each other, which is what tells faults apart.
    "compact": Preset(
        Architecture(
            (3, SIDE, SIDE),
            (32, 16),
            dim=64,
            depth=2,
            heads=2,
            outputs=4,
            mlp_ratio=2,
            pool=(2, 4),
            banded=True,
        ),
        Recipe(
            12,
            batch_size=32,
            learning_rate=4e-3,
            weight_decay=0.01,
            schedule="cosine",
            muon_rate=4e-3,
            bfloat16=True,
        ),
        steps=(64, 256),
        validation_windows=320,
        gain=3.0,
        # The paper's three see much the same, and lose to the best one alone. These share the work: the
        # first times impacts, the second has bands as wide as the rows, and the third resolves single lines.
        wavelets=("mexh", "cmor96-1.0", "cmor4000-1.0"),
        stretched=1 / 8,  # Otherwise it learns where the lines lie at one speed, and errs under another load.
    ),
}


class Windows:
    """Draws windows from signals, each class as often as the others."""

    def __init__(self, signals: Sequence[np.ndarray], targets: np.ndarray, colour: str = "white") -> None:
        self.signals, self.targets, self.colour = signals, targets, colour
        self.spans = np.array([len(signal) - WINDOW + 1 for signal in signals])
        self.count = sum(len(signal) // WINDOW for signal in signals)

    def clean(
        self, count: int, rng: np.random.Generator, stretched: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        classes = np.unique(self.targets)
        targets = np.resize(rng.permutation(classes), count)
        picks = np.empty(count, int)
        for target in classes[np.isin(classes, targets)]:
            members = np.flatnonzero(self.targets == target)
            weights = self.spans[members] + WINDOW
            picks[targets == target] = rng.choice(
                members, (targets == target).sum(), p=weights / weights.sum()
            )
        starts = rng.integers(self.spans[picks])
        windows = [
            self.signals[pick][start : start + WINDOW] for pick, start in zip(picks, starts, strict=True)
        ]
        for index in np.flatnonzero(rng.random(count) < stretched) if stretched else ():
            signal = self.signals[picks[index]]
            length = min(len(signal), WINDOW + int(rng.integers(-_STRETCH, _STRETCH + 1)))
            crop = signal[min(starts[index], len(signal) - length) :][:length]
            windows[index] = scipy.signal.resample(crop.astype(np.float64), WINDOW)
        return np.array(windows, np.float64), targets

    def noisy(
        self, count: int, rng: np.random.Generator, stretched: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Mostly between -6 and 2 dB, where errors are made; the rest up to practically clean."""
        windows, targets = self.clean(count, rng, stretched)
        snr_db = np.where(rng.random(count) < 0.75, rng.uniform(-6, 2, count), 2 + rng.exponential(15, count))
        return add_noise(windows, snr_db, rng, self.colour), targets


class Conditioned(nn.Module):
    """The same network in coordinates in which it learns several times faster.

    Tokens start centred on the mean image, and a row of patches shares one position, because a window may
    begin at any moment. A view counts the less, the further its bands are from the rows' spacing: wider ones
    are mostly noise, and narrower ones invite learning one speed. `fold` writes it all back as plain weights.
    """

    def __init__(self, network: Network, mean_image: np.ndarray, preset: Preset) -> None:
        super().__init__()
        self.network, shape = network, network.architecture
        rows, self.columns = shape.grid
        self.weight = nn.Parameter(network.project.weight.detach().unflatten(0, (-1, shape.dim)).clone())
        self.rows = nn.Parameter(network.position.detach()[:: self.columns] / network.position.detach().std())
        first_gate = 0.5 if shape.gate else 1.0
        mean = torch.tensor(mean_image).unflatten(1, (rows, self.weight.shape[3], -1)).mean(3)
        self.mean = nn.Buffer(first_gate * mean)
        misfit = torch.tensor([wavelet(name).cycles / _ROW_CYCLES for name in preset.wavelets]).log().abs()
        gains = (misfit.min() - misfit).exp().sqrt()
        self.gains = nn.Buffer(preset.gain / first_gate * gains[:, None, None])
        network.project.weight.requires_grad_(False)
        network.position.requires_grad_(False)

    def _weights(self) -> dict[str, Tensor]:
        weight = self.weight * self.gains
        offset = (weight.sum(4) * self.mean.transpose(0, 1)[:, None]).sum((2, 3))
        position = (self.rows - offset).repeat_interleave(self.columns, 0)
        return {"project.weight": weight.flatten(0, 1), "position": position}

    def forward(self, *batch: Tensor) -> Tensor:
        return torch.func.functional_call(self.network, self._weights(), batch)

    def fold(self) -> None:
        self.network.load_state_dict(self._weights(), strict=False)


def fit_network(
    network: nn.Module,
    inputs_of: View,
    train: Windows,
    held_out: Windows,
    preset: Preset,
    *,
    seed: int,
    **options: Any,
) -> list[dict[str, float]]:
    """`training.fit` on noisy random crops, validated on one fixed noisy draw of held-out windows."""
    recipe, device = preset.recipe, next(network.parameters()).device
    steps = int(np.clip(-(-train.count // recipe.batch_size), *preset.steps))
    windows, truth = held_out.noisy(preset.validation_windows, np.random.default_rng(seed))
    targets = torch.as_tensor(truth, device=device)

    def batches(rng: np.random.Generator) -> Iterator[training.Batch]:
        for _ in range(steps):
            crops, classes = train.noisy(recipe.batch_size, rng, preset.stretched)
            yield inputs_of(crops), torch.as_tensor(classes, device=device)

    def validate() -> dict[str, float]:
        with training.precision(recipe, device):
            parts = chunks(len(windows), str(device), few=bool(recipe.at_once))
            logits = torch.cat([network(*inputs_of(windows[chunk])) for chunk in parts]).float()
        return {
            "loss": float(training.focal_cross_entropy(logits, targets)),
            "accuracy": float((logits.argmax(1) == targets).float().mean()),
        }

    return training.fit(network, recipe, batches, steps, validate, seed=seed, **options)


def fit_transformer(
    inputs_of: View,
    train: Windows,
    held_out: Windows,
    preset: Preset,
    *,
    seed: int,
    device: str,
    **options: Any,
) -> tuple[Network, np.ndarray, list[dict[str, float]]]:
    """The network trained on any view, frozen and on the CPU, with the mean image and the history."""
    sample, _ = train.noisy(128, np.random.default_rng(seed))
    mean_image = inputs_of(sample)[0].mean((0, 3)).numpy(force=True)
    mean_image = mean_image.repeat(SIDE // mean_image.shape[1], 1)  # where the view has pooled its rows
    network = Network.seeded(preset.architecture, seed)
    trained = Conditioned(network, mean_image, preset).to(device)
    history = fit_network(trained, inputs_of, train, held_out, preset, seed=seed, **options)
    trained.fold()
    return network.cpu().requires_grad_(False), mean_image, history


def fit(dataset: Dataset, name: str, *, seed: int, **options: Any) -> ScalogramModel:
    lengths = [len(signal) for signal in dataset.signals]
    if min(lengths) < WINDOW:
        raise InputError(
            f"Recording {np.argmin(lengths)} has {min(lengths):,} samples at {dataset.fs:g} Hz, "
            f"fewer than one window of {WINDOW:,}."
        )
    parts = splits.split(lengths, [dataset.labels[i] for i in dataset.targets], dataset.groups, WINDOW, seed)
    return fit_split(dataset, parts, name, seed=seed, **options)


def fit_split(
    dataset: Dataset,
    parts: splits.Split,
    name: str,
    *,
    seed: int,
    epochs: int | None = None,
    device: str = "cpu",
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    patch: int | tuple[int, int] | None = None,
    wavelets: Sequence[str] | None = None,
    gate: bool = True,
    noise: str = "white",
    **unknown: Any,
) -> ScalogramModel:
    if unknown:
        raise InputError(
            f"Unknown option {next(iter(unknown))!r}: {name} takes patch, wavelets, gate and noise."
        )
    preset = PRESETS[name]
    wavelets = wavelet_names(preset.wavelets if wavelets is None else wavelets)
    if epochs is not None:
        preset = replace(preset, recipe=replace(preset.recipe, epochs=whole("epochs", epochs)))
    architecture = replace(
        preset.architecture,
        image=(len(wavelets), SIDE, SIDE),
        patch=preset.architecture.patch if patch is None else _patch(patch),
        outputs=len(dataset.labels),
        gate=bool(gate),
    )
    preset = replace(preset, architecture=architecture, wavelets=wavelets)
    if progress:
        print(announcement(dataset.healthy), file=sys.stderr)
    how: dict[str, Any] = {"seed": seed, "device": device, "checkpoint": checkpoint, "progress": progress}
    return fit_preset(dataset, parts, name, preset, noise, **how)


def fit_preset(
    dataset: Dataset,
    parts: splits.Split,
    name: str,
    preset: Preset,
    noise: str,
    *,
    seed: int,
    device: str,
    checkpoint: str | os.PathLike[str] | None,
    progress: bool,
) -> ScalogramModel:
    """The preset's architecture already fits the labels and the wavelets."""
    wavelets = preset.wavelets
    train, held_out = (
        Windows([p.of(dataset.signals) for p in side], dataset.targets[[p.recording for p in side]], noise)
        for side in (parts.train, parts.held_out)
    )
    # The plateau schedule does not look ahead, so such a run may be resumed with more epochs.
    recipe = replace(preset.recipe, epochs=0) if preset.recipe.schedule == "plateau" else preset.recipe
    run = dataset.fingerprint() if checkpoint else "", preset.architecture, recipe, wavelets, noise, seed
    with torch_stream(device), torch.inference_mode(False):
        network, mean_image, history = fit_transformer(
            lambda windows: view(windows, wavelets, device, preset.architecture.early_pool), train, held_out,
            preset, seed=seed, device=device, checkpoint=checkpoint, fingerprint=repr(run),
            progress=progress,
        )  # fmt: skip
        model = ScalogramModel(
            name=name,
            labels=dataset.labels,
            stated_healthy=dataset.healthy,
            fs=dataset.fs,
            wavelets=wavelets,
            architecture=network.architecture,
            weights=network.arrays(),
            familiarity=Familiarity.fit(train.signals, train.targets),
            strike_rates=StrikeRates.fit(dataset.signals, dataset.targets, dataset.fs),
            mean_image=mean_image,
            validation={},
        )
        model.calibrate(held_out.noisy(48, np.random.default_rng(seed))[0])
        _limit_by_groups(model, dataset, parts, preset.validation_windows, device)
        model.validation = _validation(model, held_out, preset, seed, device) | {
            "split": parts.method,
            "best_epoch": 1 + int(np.argmin([epoch["loss"] for epoch in history])),
            "history": history,
        }
    return model


def _patch(patch: Any) -> tuple[int, int]:
    sides = tuple(patch) if isinstance(patch, tuple | list) else (patch, patch)
    if len(sides) != 2 or any(SIDE % whole("patch", side, 4) for side in sides):
        raise InputError(f"patch must be 4, 8, 16, 32, 64, 128 or 256, or two of them, not {patch!r}.")
    return int(sides[0]), int(sides[1])


def _limit_by_groups(
    model: ScalogramModel, dataset: Dataset, parts: splits.Split, count: int, device: str
) -> None:
    """Held-out groups show how far from its training data the network can be trusted."""
    labels = [dataset.labels[target] for target in dataset.targets]
    members = [
        piece.recording for piece in parts.held_out if parts.method[labels[piece.recording]] == "groups"
    ]
    if not dataset.groups or not members:
        return
    rng, held_out = (
        np.random.default_rng(0),
        Windows([dataset.signals[i] for i in members], dataset.targets[members]),
    )
    windows, truth = held_out.clean(count, rng)
    windows[len(windows) // 2 :] = add_noise(windows[len(windows) // 2 :], 0.0, rng)
    predicted = model.window_probabilities(windows, device).argmax(1)
    misfits, groups = model.familiarity.misfits(windows, predicted), {dataset.groups[i] for i in members}
    model.familiarity = model.familiarity.limited_by(misfits, predicted == truth, len(groups))


def _validation(
    model: ScalogramModel, held_out: Windows, preset: Preset, seed: int, device: str
) -> dict[str, Any]:
    """Scores of single held-out windows, as `diagnose` answers them: a refusal is wrong."""
    rng = np.random.default_rng([seed, 1])
    windows, truth = held_out.clean(preset.validation_windows, rng)
    index = {label: target for target, label in enumerate(model.labels)}

    def score(samples: np.ndarray) -> dict[str, Any]:
        answers = model.answer(Block(samples, model.fs), explain=False, device=device)
        return scores(truth, np.array([index.get(answer.label, -1) for answer in answers]), len(index))

    in_noise = {f"{snr} dB": score(add_noise(windows, snr, rng))["accuracy"] for snr in _SCORED_SNRS}
    return score(windows) | {"accuracy_in_white_noise": in_noise}
