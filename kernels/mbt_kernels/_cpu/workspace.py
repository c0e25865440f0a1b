"""Work arrays that a thread keeps between calls, because fresh pages would cost as much as the arithmetic."""

import functools
import math
import threading

import numpy as np

from mbt_kernels._cpu.jit import kernel
from mbt_kernels._cpu.simd import aligned

# A kernel that fills its caller's arrays needs neither counted references nor array rewrites, and
# compiles the sooner for it.
in_place = functools.partial(kernel, _nrt=False, no_rewrites=True)
# One that takes microseconds keeps the GIL, since winning it back from another thread would take longer.
brief = functools.partial(in_place, nogil=False)
_MOST_KEPT = 1 << 23  # values in one array; a larger one is freed after its call


class _Kept(threading.local):
    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.views: dict[str, np.ndarray] = {}  # the last of each, which the next call mostly wants again


_kept = _Kept()


def floats(name: str, *shape: int) -> np.ndarray:
    """An aligned float32 array of any content. It is this thread's until the thread asks for `name` again."""
    if (view := _kept.views.get(name)) is not None and view.shape == shape:
        return view
    size, array = math.prod(shape), _kept.arrays.get(name)
    if array is None or len(array) < size:
        array = aligned((size,), np.float32)
        if size > _MOST_KEPT:
            return array.reshape(shape)
        _kept.arrays[name] = array
    view = _kept.views[name] = array[:size].reshape(shape)
    return view


def abandon() -> None:
    """Leave this thread's arrays to whoever may still write into them."""
    _kept.arrays, _kept.views = {}, {}
