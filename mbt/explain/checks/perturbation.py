"""Deletion and insertion: does the answer rest on the tokens that a map ranks first?"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from mbt.core.errors import whole
from mbt.explain.checks.inputs import Diagnosed, traced_inputs
from mbt.explain.checks.maps import attention
from mbt.models.base import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BATCH_PIXELS = 1 << 21


@dataclass(frozen=True, eq=False)
class Faithfulness:
    """The traced class's probability, as tokens are blanked or restored in each order."""

    shares: np.ndarray = field(repr=False)  # (points,) of the tokens, from 0 to 1
    deletion: dict[str, np.ndarray] = field(repr=False)  # per order, (n, points)
    insertion: dict[str, np.ndarray] = field(repr=False)  # likewise

    @property
    def deletion_area(self) -> dict[str, float]:
        """Per order, the area under the mean curve. Lower is better."""
        return {name: float(np.trapezoid(c.mean(0), self.shares)) for name, c in self.deletion.items()}

    @property
    def insertion_area(self) -> dict[str, float]:
        """Per order, the area under the mean insertion curve. Higher is better."""
        return {name: float(np.trapezoid(c.mean(0), self.shares)) for name, c in self.insertion.items()}

    def plot(self) -> "Figure":
        """The mean curves, as a Matplotlib figure."""
        from mbt.explain.checks import figures as checks

        return checks.perturbation(self.shares, self.deletion, self.insertion)

    def __repr__(self) -> str:
        areas = (f"{k} {v:.2f}/{self.insertion_area[k]:.2f}" for k, v in self.deletion_area.items())
        return f"<Faithfulness, deletion/insertion areas: {', '.join(areas)}>"


def faithfulness(
    diagnoses: Diagnosed, *, model: Model | None = None, steps: int = 32, seed: int = 0
) -> Faithfulness:
    """Deletion and insertion curves in the orders "tst", "attention", "energy" and "random".

    model: the one that made the diagnoses; by default the built-in one.
    steps: equal batches of tokens; at most one a token.

    The diagnoses must be made with `explain=True`. Returns a `Faithfulness`.
    """
    rng, items = np.random.default_rng(whole("seed", seed, 0)), traced_inputs(model, diagnoses)
    maps = {
        "tst": [traced.relevance for traced in items],
        "attention": [attention(traced) for traced in items],
    }
    maps["energy"] = [token_energy(torch.tensor(traced.image), traced.relevance.shape) for traced in items]
    maps["random"] = [rng.random(traced.relevance.shape) for traced in items]
    cases = [(torch.tensor(traced.image), torch.tensor(traced.blank), traced.target) for traced in items]
    return perturb(items[0].network, cases, maps, whole("steps", steps), rng)


def token_energy(image: Tensor, grid: tuple[int, ...]) -> np.ndarray:
    return torch.nn.functional.adaptive_avg_pool2d(image.square(), grid).sum(0).numpy()  # type: ignore[arg-type]


@torch.no_grad()
def perturb(
    network: Callable[[Tensor], Tensor],
    cases: list[tuple[Tensor, Tensor, int]],
    maps: Mapping[str, list[np.ndarray]],
    steps: int,
    rng: np.random.Generator,
) -> Faithfulness:
    """For any network from images to logits. A case is an image, its blank and the output to follow.

    maps: per order, one (grid rows, grid columns) a case. Ties are broken at random, not by position.
    """
    rows, columns = next(iter(maps.values()))[0].shape
    tokens = rows * columns
    counts = np.linspace(0, tokens, min(steps, tokens) + 1).round()
    curves = np.empty((2, len(maps), len(cases), len(counts)))
    for index, (image, blank, target) in enumerate(cases):
        shuffle = rng.random(tokens)
        ranks = np.array([np.lexsort((shuffle, -each[index].ravel())).argsort() for each in maps.values()])
        leading = ranks[:, None] < counts[:, None]  # (orders, points, tokens)
        # Every curve starts and ends on the same two images, which need only one pass each.
        kept, back = np.unique(np.array([~leading, leading]).reshape(-1, tokens), axis=0, return_inverse=True)
        masks = torch.tensor(kept, dtype=image.dtype).reshape(-1, 1, rows, 1, columns, 1)
        tiled = len(image), rows, -1, columns, image.shape[2] // columns
        ground, content = blank.reshape(tiled), (image - blank).reshape(tiled)
        logits = torch.cat([
            network(torch.addcmul(ground, some, content).reshape(-1, *image.shape))
            for some in masks.split(max(1, _BATCH_PIXELS // image.numel()))
        ])  # fmt: skip
        probabilities = logits.sigmoid() if logits.shape[1] == 1 else logits.softmax(1)
        curves[:, :, index] = probabilities[:, target].numpy()[back].reshape(2, len(maps), -1)
    return Faithfulness(counts / tokens, *(dict(zip(maps, each, strict=True)) for each in curves))
