"""One thread pool for every CPU kernel."""

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

_inside = threading.local()


def cores() -> int:
    """The cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """Threads a kernel may use. `OMP_NUM_THREADS` sets it, as it does for torch and BLAS."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(asked)) if asked.isdigit() else cores()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(cores(), thread_count()), thread_name_prefix="mbt")


if hasattr(os, "register_at_fork"):  # A forked child inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _run_share(work: Callable[[int, int], object], start: int, stop: int) -> None:
    _inside.share = True
    try:
        work(start, stop)
    finally:
        _inside.share = False


def spread(work: Callable[[int, int], object], count: int, *, grain: int = 1) -> None:
    """Call `work(start, stop)` on one share of `range(count)` per thread, each at least `grain` long.

    `work` must release the GIL to gain anything. A nested call runs on its caller's thread.
    """
    shares = min(thread_count(), count // grain)
    if shares <= 1 or getattr(_inside, "share", False):
        if count:
            work(0, count)
        return
    edges = [count * share // shares for share in range(shares + 1)]
    others = [_pool().submit(_run_share, work, edges[i], edges[i + 1]) for i in range(1, shares)]
    try:
        _run_share(work, 0, edges[1])
    finally:
        wait(others)
    for other in others:
        other.result()
