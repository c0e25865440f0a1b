"""The maps that TST is compared with, and whether TST depends on the weights and on the class."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mbt.core.errors import whole
from mbt.explain.checks.inputs import Diagnosed, traced_inputs
from mbt.models.base import Model
from mbt.models.traced import TracedInput
from mbt.nn.network import Network


def attention_map(diagnoses: Diagnosed, *, model: Model | None = None) -> np.ndarray:
    """(n, grid rows, grid columns): the attention that each token receives in the last block.

    The network pools by the mean, so all tokens' queries take the place of a class token's.
    """
    return np.array([attention(traced) for traced in traced_inputs(model, diagnoses)])


@torch.no_grad()
def attention(traced: TracedInput) -> np.ndarray:
    network = traced.network
    *earlier, last = network.blocks
    tokens = nn.Sequential(*earlier)(network.embed(torch.tensor(traced.image[None])))
    queries, keys, _ = last.queries_keys_values(tokens)  # type: ignore[operator]
    weights = (queries @ keys.mT * queries.shape[-1] ** -0.5).softmax(-1)
    return weights.mean((0, 1, 2)).reshape(network.architecture.grid).numpy()


@torch.no_grad()
def class_activation(features: Tensor, head: nn.Linear, targets: Tensor) -> np.ndarray:
    """CAM, (n, rows, columns), of a CNN that averages `features` (n, channels, rows, columns) into `head`."""
    return torch.einsum("nchw,nc->nhw", features, head.weight[targets]).relu().numpy(force=True)


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """Per diagnosis, the correlation of its map with another. Near 1, the map does not explain the model."""

    random_weights: np.ndarray  # (n,) with the map of an untrained network
    other_class: np.ndarray  # (n,) with the map of the next likeliest class


def map_sensitivity(diagnoses: Diagnosed, *, model: Model | None = None, seed: int = 0) -> Sensitivity:
    """Trace each image again with fresh random weights, and again for another class.

    Returns a `Sensitivity`, with one correlation of each kind per diagnosis.
    """
    inputs = traced_inputs(model, diagnoses)
    rng = np.random.default_rng([whole("seed", seed, 0), 1])  # never the weights that training began with
    random_weights, other_class = [], []
    for traced in inputs:
        untrained = Network.seeded(traced.network.architecture, int(rng.integers(2**62)))
        random_weights.append(_alike(traced, traced.retrace(untrained, traced.image, traced.target)))
        other_class.append(_alike(traced, traced.retrace(traced.network, *traced.rival)))
    return Sensitivity(np.array(random_weights), np.array(other_class))


def _alike(traced: TracedInput, other: np.ndarray) -> float:
    """Pearson's correlation; 0 where either map is flat."""
    first, second = ((each - each.mean()).ravel().astype(float) for each in (traced.relevance, other))
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-30))
