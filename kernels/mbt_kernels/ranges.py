"""Named stages for Nsight."""

import contextlib
from typing import Any

NO_CONTEXT = contextlib.nullcontext()


def stage(name: str, device: object) -> contextlib.AbstractContextManager[Any]:
    """An NVTX range called `mbt.<name>` where `device` is a GPU, and nothing elsewhere."""
    if device == "cpu" or not str(device).lower().lstrip("<").startswith(
        "cuda"
    ):  # torch's "cuda:0", CuPy's "<CUDA Device 0>"
        return NO_CONTEXT
    import torch

    return torch.cuda.nvtx.range(f"mbt.{name}")
