"""Signals and models to time."""

import functools
import os
from dataclasses import replace

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

import mbt
from mbt.analysis.noise import add_noise
from mbt.core import devices
from mbt.models.transformer.training import PRESETS
from mbt.nn import int8
from mbt.nn.runner import view
from mbt.research.tasks import Data

FS = 12000
FAULTS = "normal", "inner", "outer", "ball"


@functools.cache
def recordings():
    return [mbt.simulate(fault, fs=FS, seconds=10, seed=seed) for seed, fault in enumerate(FAULTS)]


def windows(count):
    starts = np.random.default_rng(count).integers(100_000, size=count)
    return np.array([recordings()[i % 4].samples[at : at + 1024] for i, at in enumerate(starts)], np.float32)


def real_windows(count, snr_db=0):
    """From the test block of the paper's four records."""
    task, rng = Data(os.environ["MBT_DATA"]).time_blocks(), np.random.default_rng(count)
    return add_noise(task.windows(task.test).clean(count, rng)[0], snr_db, rng).astype(np.float32)


def windows_for(name, count):
    """Of the kind that the model knows. On a strange one it is often undecided, and then runs twice."""
    return real_windows(count) if os.environ.get(f"MBT_{name.upper()}") else windows(count)


@functools.cache
def model(name):
    """The model file named by MBT_PAPER or MBT_COMPACT, or else one that is quick to train."""
    if path := os.environ.get(f"MBT_{name.upper()}"):
        return mbt.load(path)
    if name not in PRESETS:
        return mbt.train(recordings(), FAULTS, model=name, progress=False)
    if name == "compact":
        return mbt.train(recordings(), FAULTS, epochs=2, progress=False)
    preset = PRESETS[name]
    PRESETS[name] = replace(
        preset, recipe=replace(preset.recipe, batch_size=4), steps=(1, 1), validation_windows=4
    )
    try:
        stand_in = mbt.train(recordings(), FAULTS, model=name, epochs=1, progress=False)
    finally:
        PRESETS[name] = preset
    return with_fitted_head(stand_in)


def with_fitted_head(model):
    """Training `paper` takes an hour, but its head alone learns the faults from the other layers in seconds.

    The margins between its logits are then real ones, and so is the share of close calls that run twice.
    """
    examples, layers = windows(48), model.network
    with torch.no_grad():
        tokens = (layers.embed(*view(four, model.wavelets, "cpu")) for four in np.split(examples, 12))
        pooled = torch.cat([layers.norm(layers.blocks(each)).mean(1) for each in tokens])
    head = LogisticRegression(C=10, max_iter=1000).fit(pooled.numpy(), FAULTS * 12)
    assert tuple(head.classes_) == model.labels
    weights = {"head.weight": np.float32(head.coef_), "head.bias": np.float32(head.intercept_)}
    fitted = replace(model, weights=model.weights | weights)
    fitted.calibrate(windows(12))
    return fitted


def reruns(model, windows, device="cpu"):
    """The share of `windows` that are close calls, or None where the model runs in float32 anyway."""
    runner = model.inference.runner(devices.resolve(device))
    if not runner.close_call:
        return None
    return float(np.mean(int8.margins(runner.classify(windows)[0]) < runner.close_call))
