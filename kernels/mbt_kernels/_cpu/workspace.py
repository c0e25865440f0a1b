"""Work arrays that a thread keeps between calls, because fresh pages would cost as much as the arithmetic."""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from mbt_kernels._cpu.jit import kernel
from mbt_kernels._cpu.simd import aligned

# A kernel that fills its caller's arrays needs neither counted references nor array rewrites, and
# compiles the sooner for it.
in_place = functools.partial(kernel, _nrt=False, no_rewrites=True)
# One that takes microseconds keeps the GIL, since winning it back from another thread would take longer.
brief = functools.partial(in_place, nogil=False)
_MOST_KEPT = 1 << 23  # values in one array; a larger one is freed after its call
_MOST_VIEWS = 2048


class _Kept(threading.local):
    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.views: dict[Any, Any] = {}  # of those arrays, by what was asked for


_kept = _Kept()


def floats(name: str, *shape: int) -> np.ndarray:
    """An aligned float32 array of any content. It is this thread's until the thread asks for `name` again."""
    if (view := _kept.views.get((name, shape))) is not None:
        return view
    size, array = math.prod(shape), _kept.arrays.get(name)
    if array is None or len(array) < size:
        array = aligned((size,), np.float32)
        if size > _MOST_KEPT:
            return array.reshape(shape)
        _kept.arrays[name], _kept.views = array, {}
    return _remembered((name, shape), array[:size].reshape(shape))


def several(make: Callable[..., tuple[np.ndarray, ...]]) -> Callable[..., tuple[np.ndarray, ...]]:
    """For a function that only returns some `floats`. They are then found again in one step."""

    @functools.wraps(make)
    def arrays(*sizes: int) -> tuple[np.ndarray, ...]:
        if (views := _kept.views.get((make, sizes))) is not None:
            return views
        views = make(*sizes)
        return _remembered((make, sizes), views) if all(one.size <= _MOST_KEPT for one in views) else views

    return arrays


def _remembered(key: object, views: Any) -> Any:
    if len(_kept.views) >= _MOST_VIEWS:
        _kept.views = {}
    _kept.views[key] = views
    return views


def abandon() -> None:
    """Leave this thread's arrays to whoever may still write into them."""
    _kept.arrays, _kept.views = {}, {}
