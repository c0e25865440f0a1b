"""A network's weights, laid out for the kernel."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mbt_kernels.simd import LANES, aligned

GROUP = 8  # outputs of a product that are summed at once: enough to keep two multiply-add units busy


class Shape(NamedTuple):
    patch_height: int
    patch_width: int
    pool_height: int
    pool_width: int
    dim: int
    heads: int
    hidden: int


class Weights(NamedTuple):
    """Matrices are (layers, outputs / GROUP, inputs + 1, GROUP), with the bias as the last input.

    Each LayerNorm's gain and offset are folded into the matrix after it.
    """

    shape: Shape
    squeeze: np.ndarray  # (hidden, channels + 1), and empty without a gate
    excite: np.ndarray  # (channels, hidden + 1)
    project: np.ndarray  # one layer for each row of patches, or one for all
    position: np.ndarray  # (blocks, dim, lanes), as tokens are held
    qkv: np.ndarray
    merge: np.ndarray
    widen: np.ndarray
    narrow: np.ndarray
    head: np.ndarray  # (outputs, dim + 1)


class Backward(NamedTuple):
    """The transposed matrices that carry a gradient back, and the tokens that relevance is measured from."""

    values: np.ndarray
    merge: np.ndarray
    widen: np.ndarray
    narrow: np.ndarray
    rest: np.ndarray


def fits(shape: Shape, columns: int) -> bool:
    """Whether rows of `columns` tokens and these widths fill whole vectors."""
    spare = columns % LANES, shape.dim % LANES, shape.dim // shape.heads % GROUP, LANES % shape.pool_width
    return not any(spare)


def pack(state: Mapping[str, np.ndarray], shape: Shape, rest: np.ndarray) -> tuple[Weights, Backward]:
    """From a state dict, and the tokens of a blank image, (tokens, dim)."""
    dim, depth = shape.dim, sum(name.endswith("qkv.bias") for name in state)

    def affine(name: str, norm: str = "") -> np.ndarray:
        weight, bias = state[f"{name}.weight"].astype(float), state[f"{name}.bias"]
        if norm:
            weight, bias = weight * state[f"{norm}.weight"], bias + weight @ state[f"{norm}.bias"]
        return np.column_stack([weight.reshape(len(weight), -1), bias]).astype(np.float32)

    def layers(name: str, outputs: int, inputs: int, norm: str = "") -> np.ndarray:
        each = [affine(f"blocks.{i}.{name}", norm and f"blocks.{i}.{norm}") for i in range(depth)]
        return np.array(each, np.float32).reshape(depth, outputs, inputs + 1)

    qkv, merge = layers("qkv", 3 * dim, dim, "attention_norm"), layers("merge", dim, dim)
    widen, narrow = layers("widen", shape.hidden, dim, "mlp_norm"), layers("narrow", dim, shape.hidden)
    qkv[:, :dim] *= (dim / shape.heads) ** -0.5
    project, no_gate = affine("project"), np.empty((0, 0), np.float32)
    squeeze, excite = (affine(f"excite.{i}") if "excite.0.bias" in state else no_gate for i in (0, 2))
    forward = Weights(
        shape, squeeze, excite, _grouped(project.reshape(-1, dim, project.shape[1])),
        _in_lanes(state["position"]), _grouped(qkv), _grouped(merge), _grouped(widen), _grouped(narrow),
        affine("head", "norm"),
    )  # fmt: skip
    values, merge, widen, narrow = map(_transposed, (qkv[:, 2 * dim :], merge, widen, narrow))
    return forward, Backward(values, merge, widen, narrow, _in_lanes(rest))


def _grouped(matrices: np.ndarray, size: int = GROUP) -> np.ndarray:
    count, outputs, inputs = matrices.shape
    grouped = aligned((count, outputs // size, inputs, size), np.float32)
    grouped[:] = matrices.reshape(count, outputs // size, size, inputs).swapaxes(2, 3)
    return grouped


def _transposed(matrices: np.ndarray) -> np.ndarray:
    return _grouped(np.pad(matrices[..., :-1].swapaxes(1, 2), ((0, 0), (0, 0), (0, 1))))


def _in_lanes(tokens: np.ndarray) -> np.ndarray:
    return _grouped(tokens[None], LANES)[0]
