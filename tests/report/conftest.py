import dataclasses

import numpy as np
import pytest

import mbt
from mbt.models.classical.evidence import FeatureEvidence
from mbt.models.transformer.evidence import ScalogramEvidence
from mbt_kernels.cwt import geometry


@pytest.fixture(scope="module")
def machine():
    return mbt.simulate("outer", seconds=3, snr_db=10, resonance=3500, drift=0)


@pytest.fixture(scope="module")
def diagnoses(machine):
    (built_in,) = mbt.diagnose(dataclasses.replace(machine, asset="$x^$ <b>"), explain=True, device="cpu")
    window = machine.samples[6000:7024]
    saliency = np.zeros((256, 256))
    saliency[:64, 192:] = 1  # high frequencies, late
    traced = ScalogramEvidence(
        samples=window, fs=12_000, start=0.5, target="<a>", saliency=saliency, relevance=np.ones((8, 8)) / 64,
        image=mbt.scalogram(window[None], fs=12_000)[0], times=0.5 + geometry.times(12_000),
        frequencies=geometry.frequencies(12_000), gate={"morl": 0.2, "mexh": 0.5, "cmor": 0.9},
    )  # fmt: skip
    pushes = np.linspace(-0.05, 0.1, 23)
    shared = FeatureEvidence(
        samples=machine.samples, fs=12_000, target="outer", labels=("normal", "outer"),
        names=tuple(f"p{i}" for i in range(23)), values=np.ones(23), typical=np.ones(23),
        contributions=np.c_[-pushes, pushes], base_values=np.array([0.7, 0.3]),
    )  # fmt: skip
    others = {"scalogram": traced, "features": shared}
    return {"built-in": built_in} | {
        name: dataclasses.replace(built_in, evidence=evidence, samples=machine.samples)
        for name, evidence in others.items()
    }
