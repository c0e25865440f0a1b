"""Users' arrays in, and the same kind of array out."""

import contextlib
from typing import Any

import numpy as np

from mbt.core import extras
from mbt.core.errors import InputError, MbtError
from mbt_kernels import arrays
from mbt_kernels.arrays import Array


def real_array(x: Any, name: str = "The signal") -> Array:
    """`x` as a NumPy or CuPy array of real numbers, on its own device and without a copy where possible."""
    if type(x) is np.ndarray and x.dtype.kind in "fiu" and x.dtype.isnative:
        return x  # The usual case, which the questions below would slow.
    if arrays.is_tensor(x):
        try:
            x = arrays.from_tensor(x)
        except ImportError as error:
            raise MbtError(f"A CUDA tensor needs CuPy: {extras.advice('cuda')}.") from error
    elif np.ma.is_masked(x):
        x = x.astype(float).filled(np.nan)
    elif not arrays.on_gpu(x):
        try:
            x = np.asarray(x)
        except (ValueError, TypeError) as error:
            raise InputError(f"{name} must be an array of numbers with rows of one length.") from error
    if x.dtype.kind not in "fiu":
        raise InputError(f"{name} must hold real numbers, not {x.dtype}.")
    return x if x.dtype.isnative else x.astype(x.dtype.newbyteorder())


def like(result: Array, given: Any) -> Any:
    """`result` as the kind of array that the user gave."""
    if arrays.is_tensor(given):
        return arrays.to_tensor(result).to(given.device)
    return arrays.namespace(given).asarray(result)


def stream_of(given: Any) -> contextlib.AbstractContextManager[Any]:
    """The device and stream on which to work on the user's array."""
    if arrays.on_gpu(given):
        return given.device
    return arrays.torch_stream(given.device) if arrays.is_tensor(given) else contextlib.nullcontext()
