"""Gate, patch gather, projection, bias and position in one Triton kernel.

Products are taken in the weight's type and summed in float32. Float32 products use TF32 only where torch's
own do (`torch.set_float32_matmul_precision`).
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def embed_kernel(
    image: tl.tensor, gate: tl.tensor, weight: tl.tensor, bias: tl.tensor, position: tl.tensor,
    out: tl.tensor,
    CHANNELS: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr, TALL: tl.constexpr, WIDE: tl.constexpr,
    DIM: tl.constexpr, PRECISION: tl.constexpr,
    TOKEN_TILE: tl.constexpr, DIM_TILE: tl.constexpr, PIXEL_TILE: tl.constexpr,
) -> None:  # fmt: skip
    # Loop bounds are constants: Triton 3.6's interpreter cannot run any other kind under NumPy 2.4.
    ACROSS: tl.constexpr = WIDTH // WIDE
    TOKENS: tl.constexpr = ACROSS * (HEIGHT // TALL)
    AREA: tl.constexpr = TALL * WIDE
    item = tl.program_id(0).to(tl.int64)
    token = tl.program_id(1) * TOKEN_TILE + tl.arange(0, TOKEN_TILE)
    dim = tl.program_id(2) * DIM_TILE + tl.arange(0, DIM_TILE)
    corner = (token // ACROSS) * TALL * WIDTH + (token % ACROSS) * WIDE

    total = tl.zeros((TOKEN_TILE, DIM_TILE), tl.float32)
    for channel in range(CHANNELS):
        plane = image + (item * CHANNELS + channel) * (HEIGHT * WIDTH)
        view = tl.zeros((TOKEN_TILE, DIM_TILE), tl.float32)
        for first in range(0, AREA, PIXEL_TILE):
            pixel = first + tl.arange(0, PIXEL_TILE)
            patch = tl.load(
                plane + corner[:, None] + ((pixel // WIDE) * WIDTH + pixel % WIDE)[None, :],
                (token < TOKENS)[:, None] & (pixel < AREA)[None, :],
                0.0,
            )
            taps = tl.load(
                weight + (dim[None, :] * CHANNELS + channel) * AREA + pixel[:, None],
                (pixel < AREA)[:, None] & (dim < DIM)[None, :],
                0.0,
            )
            view = tl.dot(patch.to(taps.dtype), taps, view, input_precision=PRECISION)
        total += view * tl.load(gate + item * CHANNELS + channel).to(tl.float32)

    inside = (token < TOKENS)[:, None] & (dim < DIM)[None, :]
    place = token[:, None] * DIM + dim[None, :]
    total += tl.load(bias + dim, dim < DIM, 0.0).to(tl.float32)[None, :]
    total += tl.load(position + place, inside, 0.0).to(tl.float32)
    tl.store(out + item * (TOKENS * DIM) + place, total.to(out.dtype.element_ty), inside)


def constants(image: Tensor, weight: Tensor) -> dict[str, Any]:
    sizes = (*image.shape[1:], *weight.shape[2:], len(weight))
    return dict(zip(("CHANNELS", "HEIGHT", "WIDTH", "TALL", "WIDE", "DIM"), sizes, strict=True)) | {
        "PRECISION": "ieee" if torch.get_float32_matmul_precision() == "highest" else "tf32",
        "TOKEN_TILE": 64,
        "DIM_TILE": 64,
        "PIXEL_TILE": 32 if weight.dtype == torch.float32 else 64,
    }


def embed(image: Tensor, gate: Tensor, weight: Tensor, bias: Tensor, position: Tensor) -> Tensor:
    out = weight.new_empty((len(image), *position.shape))
    fixed = constants(image, weight)
    grid = (
        len(image),
        triton.cdiv(len(position), fixed["TOKEN_TILE"]),
        triton.cdiv(len(weight), fixed["DIM_TILE"]),
    )
    with torch.cuda.device_of(image):
        embed_kernel[grid](
            *(each.contiguous() for each in (image, gate, weight, bias, position)), out, **fixed
        )
    return out
