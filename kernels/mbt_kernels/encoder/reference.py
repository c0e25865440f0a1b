"""The network and its traceback in plain float64. It takes every shape, which the kernels do not."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import expit, ndtr, softmax

from mbt_kernels.encoder.weights import Shape

Floats = np.ndarray
State = Mapping[str, Floats]  # the torch network's state dict
Back = Callable[[Floats], Floats]  # from the gradient on a step's output to that on its input
_NORM_EPSILON = 1e-5


def _linear(state: State, name: str, x: Floats) -> Floats:
    return x @ state[f"{name}.weight"].T + state[f"{name}.bias"]


def _norm(state: State, name: str, tokens: Floats) -> tuple[Floats, Back]:
    """LayerNorm. On the way back its divisor is held constant."""
    gain, divisor = state[f"{name}.weight"], np.sqrt(tokens.var(-1, keepdims=True) + _NORM_EPSILON)

    def centred(x: Floats) -> Floats:
        return (x - x.mean(-1, keepdims=True)) / divisor

    return centred(tokens) * gain + state[f"{name}.bias"], lambda gradient: centred(gradient * gain)


def _attention(state: State, block: str, tokens: Floats, heads: int) -> tuple[Floats, Back]:
    """On the way back the attention weights are held constant."""

    def by_head(x: Floats) -> Floats:
        return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)

    def joined(x: Floats) -> Floats:
        return x.swapaxes(1, 2).reshape(tokens.shape)

    normalised, norm_back = _norm(state, f"{block}.attention_norm", tokens)
    queries, keys, values = map(by_head, np.split(_linear(state, f"{block}.qkv", normalised), 3, -1))
    attention = softmax(queries @ keys.mT / np.sqrt(keys.shape[-1]), -1)

    def back(gradient: Floats) -> Floats:
        on_values = joined(attention.mT @ by_head(gradient @ state[f"{block}.merge.weight"]))
        return norm_back(on_values @ np.split(state[f"{block}.qkv.weight"], 3)[2])

    return _linear(state, f"{block}.merge", joined(attention @ values)), back


def _mlp(state: State, block: str, tokens: Floats) -> tuple[Floats, Back]:
    normalised, norm_back = _norm(state, f"{block}.mlp_norm", tokens)
    wide = _linear(state, f"{block}.widen", normalised)

    def back(gradient: Floats) -> Floats:
        slope = ndtr(wide) + wide * np.exp(-(wide**2) / 2) / np.sqrt(2 * np.pi)  # of GELU
        on_wide = gradient @ state[f"{block}.narrow.weight"] * slope
        return norm_back(on_wide @ state[f"{block}.widen.weight"])

    return _linear(state, f"{block}.narrow", wide * ndtr(wide)), back


def gates(state: State, images: Floats) -> Floats:
    """CCA's weight of each channel, (n, channels)."""
    means = images.mean((2, 3), dtype=np.float64)
    if "excite.0.bias" not in state:
        return np.ones_like(means)
    hidden = _linear(state, "excite.0", means)
    return expit(_linear(state, "excite.2", hidden * ndtr(hidden)))


def embed(state: State, shape: Shape, images: Floats) -> Floats:
    """Images (n, channels, height, width) to tokens (n, tokens, dim)."""
    (n, channels, height, width), kernel = images.shape, state["project.weight"]
    rows = height // shape.patch_height, kernel.shape[2], shape.pool_height
    columns = width // shape.patch_width, kernel.shape[3], shape.pool_width
    gated = images * gates(state, images)[:, :, None, None]
    patches = gated.reshape(n, channels, *rows, *columns).mean((4, 7)).transpose(0, 2, 4, 1, 3, 5)
    in_bands = patches.reshape(n, shape.embeddings, -1, kernel[0].size)
    tokens = in_bands @ kernel.reshape(shape.embeddings, shape.dim, -1).mT
    tokens += state["project.bias"].reshape(shape.embeddings, 1, shape.dim)
    return tokens.reshape(n, shape.tokens, shape.dim) + state["position"]


def classify(state: State, shape: Shape, tokens: Floats) -> tuple[Floats, Back]:
    """Logits (n, outputs), and a map from (n,) outputs to each token's gradient times the token count."""
    branches: list[Back] = []
    for layer in range(sum(name.endswith("qkv.bias") for name in state)):
        change, attention_back = _attention(state, f"blocks.{layer}", tokens, shape.heads)
        tokens = tokens + change
        change, mlp_back = _mlp(state, f"blocks.{layer}", tokens)
        tokens = tokens + change
        branches += attention_back, mlp_back
    normalised, norm_back = _norm(state, "norm", tokens)

    def back(outputs: np.ndarray) -> Floats:
        gradient = norm_back(state["head.weight"][outputs, None])
        for branch_back in reversed(branches):
            gradient = gradient + branch_back(gradient)
        return gradient

    return _linear(state, "head", normalised.mean(1)), back


def trace(
    state: State, shape: Shape, images: Floats, rest: Floats, targets: np.ndarray
) -> tuple[Floats, Floats, Floats]:
    """As `cpu.trace`, with `rest` from this module's `embed`."""
    tokens = embed(state, shape, images)
    logits, back = classify(state, shape, tokens)
    gradient = back(np.where(targets < 0, logits.argmax(1), targets))
    return logits, (gradient * (tokens - rest)).sum(2), gates(state, images)
