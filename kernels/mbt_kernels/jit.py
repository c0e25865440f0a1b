"""The one way a CPU kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Reordering and fusing let LLVM vectorise sums. NaN and infinity keep their meaning.
_FASTMATH = {"reassoc", "contract", "nsz", "arcp", "afn"}


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile with Numba: cached on disk, and free of the GIL so that `threads.spread` scales it.

    Numba's own `parallel=True` is not used, because its threads reset torch's thread count, kill
    forked workers and abort when entered from two Python threads. A kernel and the jitted helpers
    it calls must share one file: the cache misses edits made in other files.
    """
    if function is None:
        return lambda later: kernel(later, **options)
    options = {"nogil": True, "fastmath": _FASTMATH, "error_model": "numpy", **options}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the home folder is writable.
        return numba.njit(**options)(function)
