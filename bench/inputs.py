"""Signals and models to time."""

import functools
import os
from dataclasses import replace

import numpy as np

import mbt
from mbt.analysis.noise import add_noise
from mbt.models.transformer.training import PRESETS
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
    stand_in.weights["head.bias"][0] += 3  # A trained network is rarely undecided, and close calls run twice.
    stand_in = stand_in.restore(*stand_in.state())
    stand_in.calibrate(windows(6))
    return stand_in
