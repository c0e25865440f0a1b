"""The continuous wavelet transform, and the three-wavelet scalogram fused onto it."""

from types import ModuleType

from mbt_kernels.arrays import Array, on_gpu


def fast_path(x: Array) -> ModuleType:
    """The module whose `cwt` and `scalogram` serve the device that `x` is on."""
    if on_gpu(x):
        from mbt_kernels.cwt import gpu

        return gpu
    from mbt_kernels.cwt import cpu

    return cpu
