"""The continuous wavelet transform, and the three-wavelet scalogram fused onto it."""

import functools
import importlib
from types import ModuleType

from mbt_kernels.arrays import Array, on_gpu


def fast_path(x: Array) -> ModuleType:
    """The module whose `cwt` and `scalogram` serve the device that `x` is on."""
    return _imported("gpu" if on_gpu(x) else "cpu")


@functools.cache
def _imported(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
