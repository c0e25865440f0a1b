"""`mbt.cwt` and `mbt.scalogram`."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from mbt.core.arrays import like, real_array, stream_of
from mbt.core.errors import InputError, positive
from mbt_kernels.arrays import Array, is_tensor, namespace, to_host
from mbt_kernels.cwt import fast_path, geometry
from mbt_kernels.cwt.filters import WAVELETS
from mbt_kernels.cwt.filters import wavelet as parse_wavelet

MIN_SCALE, MAX_SCALE = 1e-2, 1e6
MAX_OUTPUT_BYTES = 1 << 36
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def wavelet_names(wavelets: str | Sequence[str]) -> tuple[str, ...]:
    names = (wavelets,) if isinstance(wavelets, str) else tuple(wavelets)
    if not 1 <= len(names) <= 16:
        raise InputError(f"Give from 1 to 16 wavelets, not {len(names)}.")
    try:
        for name in names:
            parse_wavelet(str(name))
    except ValueError as error:
        raise InputError(str(error)) from None
    return tuple(map(str, names))


def needs_gradient(x: Any) -> bool:
    return is_tensor(x) and x.requires_grad and sys.modules["torch"].is_grad_enabled()


def _checked(x: Any, bytes_per_sample: int) -> Array:
    signal = real_array(x)
    if signal.ndim == 0 or signal.shape[-1] == 0:
        raise InputError(f"The signal needs samples along its last axis, but its shape is {signal.shape}.")
    if (size := signal.size * bytes_per_sample) > MAX_OUTPUT_BYTES:
        raise InputError(f"The result would take {size >> 30:,} GiB, over the limit of 64: work in pieces.")
    if not namespace(signal).isfinite(signal).all():
        raise InputError("The signal holds NaN or infinite samples.")
    return signal


@functools.lru_cache(maxsize=32)
def _scale_grid(scales: bytes, dtype: np.dtype, ndim: int) -> np.ndarray:
    """A checked copy. It is kept, since for a short signal the check would take a tenth of the time."""
    grid = np.frombuffer(scales, dtype).astype(np.float32 if dtype == np.float32 else np.float64)
    if ndim > 1 or grid.size == 0 or not (grid.min() >= MIN_SCALE and grid.max() <= MAX_SCALE):
        raise InputError(f"scales must be a list of positive numbers, from {MIN_SCALE} to {MAX_SCALE:,.0f}.")
    return grid


def cwt(x: Any, scales: Any, wavelet: str, *, filters: str = "exact") -> Any:
    """The continuous wavelet transform with zero padding: (..., time) -> (..., scales, time).

    wavelet: "morl", "mexh" or "cmorB-C", such as "cmor1.5-1.0". Only the last gives complex coefficients.
    filters: "exact" is equation 1 with each spectrum cut at Nyquist; "pywt" equals `pywt.cwt`.

    Float32 and float16 input is transformed in single precision, and all else in double.
    The gradient of a torch tensor flows back to `x`.

    Scales are in samples. The result is the same kind of array as `x`, on the same device.
    """
    (name,) = wavelet_names(str(wavelet))
    if filters not in ("exact", "pywt"):
        raise InputError(f"filters must be 'exact' or 'pywt', not {filters!r}.")
    if needs_gradient(scales):
        raise InputError("No gradient flows to the scales: pass scales.detach().")
    given = to_host(real_array(scales, "scales"))
    grid = _scale_grid(given.tobytes(), given.dtype, given.ndim)
    if needs_gradient(x):
        from mbt_kernels.cwt_grad import op

        return op.cwt(x, lambda signal: cwt(signal, grid, name, filters=filters), grid, name, filters)
    with stream_of(x):
        signal = _checked(x, 4 * grid.size)
        dtype = _SINGLE if signal.dtype.char in "ef" else _DOUBLE  # "e" is float16
        try:
            rows = fast_path(signal).cwt(signal.reshape(-1, signal.shape[-1]), grid, name, filters, dtype)
        except ValueError as error:  # a scale too small for PyWavelets' table
            raise InputError(str(error)) from error
        return like(rows.reshape(*signal.shape[:-1], *rows.shape[1:]), x)


def scalogram(x: Any, *, fs: float, wavelets: Sequence[str] = WAVELETS) -> Any:
    """Windows to images: (..., 1024) -> float32 (..., 3, 256, 256), each view scaled to 0..1.

    Rows fall on a log axis from 0.45 `fs` to `fs` / 240, and columns run with time: see `scalogram_axes`.
    The gradient of a torch tensor flows back to `x`.
    """
    positive("fs", fs)
    names = wavelet_names(wavelets)
    with stream_of(x):
        signal = _checked(x, 4 * len(names) * geometry.SIDE**2 // geometry.WINDOW)
        if signal.shape[-1] != geometry.WINDOW:
            raise InputError(
                f"A scalogram is made from windows of {geometry.WINDOW} samples, not {signal.shape[-1]}: "
                f"cut the signal to the shape (n, {geometry.WINDOW})."
            )
        if needs_gradient(x):
            import torch

            from mbt_kernels.cwt_grad import op

            windows = x.reshape(-1, geometry.WINDOW).to(torch.promote_types(x.dtype, torch.float32))
            images = op.scalogram(windows, names, geometry.SIDE, geometry.SIDE, torch.float32)
            return images.reshape(*x.shape[:-1], *images.shape[1:])
        images, _ = fast_path(signal).scalogram(signal.reshape(-1, geometry.WINDOW), names)
        return like(images.reshape(*signal.shape[:-1], *images.shape[1:]), x)


def scalogram_axes(*, fs: float) -> tuple[np.ndarray, np.ndarray]:
    """Two arrays (256,): the seconds of each column of a scalogram, and the hertz of each row."""
    fs = positive("fs", fs)
    return geometry.times(fs), geometry.frequencies(fs)
