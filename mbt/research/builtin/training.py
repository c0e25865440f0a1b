"""Make the built-in model: a network from simulation alone, and then its calibration."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import joblib
import numpy as np
import torch
import torch.nn.functional as F

from mbt.models.builtin import BuiltinModel
from mbt.models.builtin.measure import Wanted, measure
from mbt.models.builtin.measurement import MeasuredComb, Measurement
from mbt.models.builtin.setting import Speed, kinematics
from mbt.nn import training
from mbt.nn.architecture import Architecture
from mbt.nn.network import Network
from mbt.research.builtin import calibration
from mbt.research.builtin.machines import Described, machines
from mbt_kernels._cpu.threads import thread_count
from mbt_kernels.envelope import order_map
from mbt_kernels.survey.asking import stands_out

ARCHITECTURE = Architecture(
    order_map.SHAPE, (1, order_map.PATCH), dim=32, depth=2, heads=2, outputs=1, mlp_ratio=2
)
RECORDS, EPOCHS = 30_000, 6
_LOT = 2_000  # records drawn from one seed. The first lot is held out.
_VISIBLE = 3.5  # comb score under which a fault is buried: about two harmonics at 12 dB

Examples = tuple[np.ndarray, np.ndarray]  # images, and whether each shows its candidate's fault


def truth(comb: MeasuredComb, measured: Measurement, strike_hz: dict[str, float]) -> bool | None:
    """Whether a comb is its candidate's fault. None where a fault is there, but not in this comb."""
    wanted = [part for part in strike_hz if comb.candidate.part in (part, None)]
    for part in wanted:
        reach = measured.setting.hertz + strike_hz[part] * (0.02 if part == "ball" else 0.012)
        if (
            max(comb.lines.score, comb.lines.loud_score) > _VISIBLE
            and abs(comb.rate_hz - strike_hz[part]) < reach
        ):
            return True
    return None if wanted else False


def measured_machines(
    described: Iterable[Described], rng: np.random.Generator
) -> Iterator[tuple[Measurement, dict[str, float]]]:
    """Some users state no bearing, and a few no speed."""
    for record, rpm, bearing in described:
        assert record.fs
        luck = rng.random()
        stated = Speed(*rpm) if isinstance(rpm, tuple) else Speed(rpm, rpm)
        speed = None if luck < 0.02 else stated
        (measured,), _ = measure(
            record.samples[None], record.fs, speed, kinematics(() if luck < 0.08 else (bearing,)), Wanted()
        )
        yield measured, record.strike_hz


def examples(described: Iterable[Described], rng: np.random.Generator) -> Examples:
    """The order maps of those machines, less the ones that could teach nothing."""
    images, targets = [], []
    for measured, strike_hz in measured_machines(described, rng):
        for comb, image in zip(measured.combs, measured.images, strict=True):
            target = truth(comb, measured, strike_hz)
            repeats = target and comb.candidate.part is None and len(measured.combs) > 1  # a part's own comb
            if (
                target is not None
                and stands_out(comb.lines.score, comb.lines.loud_score)
                and (not repeats or rng.random() < 0.15)
            ):
                images.append(image.astype(np.float16))
                targets.append(target)
    return np.stack(images), np.array(targets, np.float32)


def _lot(size: int, seed: int, lot: int) -> Examples:
    rng = np.random.default_rng([seed, lot])
    return examples(itertools.islice(machines(rng), size), np.random.default_rng([seed + 1, lot]))


def _loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    # Plain cross-entropy: the output is read as a probability, which a focal term would bend.
    return F.binary_cross_entropy_with_logits(logits[:, 0], targets)


def fit(
    data: Examples, held_out: Examples, epochs: int, seed: int, progress: bool = True
) -> tuple[Network, dict[str, float]]:
    network = Network.seeded(ARCHITECTURE, seed)
    recipe = training.Recipe(
        epochs, 128, learning_rate=2e-3, weight_decay=0.05, schedule="cosine", muon_rate=3e-3
    )
    images, targets = map(torch.from_numpy, data)
    steps = max(1, len(images) // recipe.batch_size)

    def batches(rng: np.random.Generator) -> Iterator[training.Batch]:
        for chosen in torch.from_numpy(rng.permutation(len(images))).split(recipe.batch_size)[:steps]:
            # Impacts may ring in any band, so their order is no evidence. Shuffling it curbs overfitting.
            bands = torch.from_numpy(rng.permutation(order_map.SHAPE[1]))
            yield (images[chosen][:, :, bands].float(),), targets[chosen]

    def validate() -> dict[str, float]:
        logits = torch.cat([network(each.float()) for each in torch.from_numpy(held_out[0]).split(256)])
        faulty, named = torch.from_numpy(held_out[1]), (logits[:, 0] > 0).float()
        return {
            "loss": float(_loss(logits, faulty)),
            "found": float(named[faulty == 1].mean()),
            "false": float(named[faulty == 0].mean()),
        }

    history = training.fit(
        network, recipe, batches, steps, validate, seed=seed, loss=_loss, progress=progress
    )
    return network, min(history, key=lambda each: each["loss"])


def make(
    folder: Path,
    rigs: Path | None = None,
    *,
    records: int = RECORDS,
    epochs: int = EPOCHS,
    seed: int = 0,
    progress: bool = True,
) -> BuiltinModel:
    """folder, rigs: the real recordings that the calibration is fitted on."""
    labelled, size = calibration.labelled(folder, rigs), min(_LOT, records)
    jobs = (joblib.delayed(_lot)(size, seed, lot) for lot in range(1 + records // size))
    held_out, *lots = joblib.Parallel(thread_count() if records > _LOT else 1)(jobs)
    images, targets = map(np.concatenate, zip(*lots, strict=True))
    network, scores = fit((images, targets), held_out, epochs, seed, progress)
    arrays = network.arrays() | {"calibration": np.array(calibration.NETWORK_ALONE)}
    model = BuiltinModel(ARCHITECTURE, arrays, {"split": "other simulated machines", **scores})
    return model.calibrated(calibration.fit(calibration.observations(model, labelled)))
