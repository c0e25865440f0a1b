"""One thread pool for every CPU kernel."""

import atexit
import collections
import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Sequence
from itertools import pairwise
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_inside = threading.local()
_torch_setting = threading.Lock()


@functools.cache
def cores() -> int:
    """The cores this process may use, given its affinity and a container's CPU quota."""
    from joblib import cpu_count

    return cpu_count()


def thread_count() -> int:
    """Threads a kernel may use. `OMP_NUM_THREADS` sets it, as it does for torch and BLAS."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(asked)) if asked.isdigit() else cores()


@functools.cache
def inbox(name: str, member: int) -> SimpleQueue:
    """For calls that a thread of its own makes in turn. What they raise is dropped.

    An executor's futures would cost each call a tenth of a window's transform, and Ctrl-C can leave its
    locks held for good.
    """
    calls: SimpleQueue = SimpleQueue()
    thread = threading.Thread(target=_serve, args=(calls,), name=f"mbt {name} {member}", daemon=True)
    thread.start()
    atexit.register(thread.join)  # It must have left its kernel before the interpreter frees the arrays.
    atexit.register(calls.put, None)
    atexit.register(inbox.cache_clear)
    return calls


def _serve(calls: SimpleQueue) -> None:
    while call := calls.get():
        with contextlib.suppress(Exception):
            call()
        del call  # and with it the caller's arrays


if hasattr(os, "register_at_fork"):  # A forked child inherits the inboxes but none of their threads.
    os.register_at_fork(after_in_child=inbox.cache_clear)
    os.register_at_fork(after_in_child=cores.cache_clear)  # It may be pinned to fewer, too.


def _run_share(share: Callable[[], object], errors: SimpleQueue) -> None:
    """It leaves its error in `errors`, or else None."""
    error = None
    try:
        _inside.share = True
        share()
    except BaseException as raised:
        error = raised
    finally:
        _inside.share = False
    errors.put(error)


def _run_shares(shares: Sequence[Callable[[], object]], *, takes_first: bool = True) -> None:
    """Each on a thread. Unless Ctrl-C ends the wait, all have ended when it returns or raises."""
    errors: SimpleQueue = SimpleQueue()
    for member in range(1 if takes_first else 0, len(shares)):
        inbox("pool", member).put(functools.partial(_run_share, shares[member], errors))
    if takes_first:
        _run_share(shares[0], errors)
    for error in [errors.get() for _ in shares]:
        if error is not None:
            raise error


def spread(work: Callable[[int, int], object], count: int, *, grain: int = 1) -> None:
    """Call `work(start, stop)` on one share of `range(count)` per thread, each at least `grain` long.

    `work` must release the GIL to gain anything. A nested call runs on its caller's thread.
    """
    shares = min(thread_count(), count // grain) if count >= 2 * grain else 1
    if shares <= 1 or getattr(_inside, "share", False):
        if count:
            work(0, count)
        return
    # Rounding up gives the caller, which has no need to wake, the larger share.
    edges = [-(-count * share // shares) for share in range(shares + 1)]
    _run_shares([functools.partial(work, start, stop) for start, stop in pairwise(edges)])


def _keep_torch_on_this_thread() -> None:
    torch: Any = sys.modules.get("torch")  # Another thread may still be importing it.
    if getattr(_inside, "torch", False) or not hasattr(torch, "Tensor"):
        return
    _inside.torch = True
    with _torch_setting:
        # The call also sets the default of later threads, which another thread then restores.
        restore = threading.Thread(target=torch.set_num_threads, args=(torch.get_num_threads(),))
        torch.set_num_threads(1)
        restore.start()
        restore.join()


def each(work: Callable[[Item], Result], items: Sequence[Item], *, runs_torch: bool = False) -> list[Result]:
    """`work` on every item, an item to a thread, with kernels and torch inside it kept to that thread.

    A pipeline of small steps runs far faster so than with each step threaded: nothing waits at the end of a
    step, data stays in one core's cache, and OpenMP's idle threads do not spin against the kernels.

    The caller is one of the threads, since two that it woke would often start on one core. If the work
    `runs_torch`, it only waits, because its own setting of torch's threads must stay.
    """
    if len(items) <= 1 or thread_count() <= 1 or getattr(_inside, "share", False):
        return [work(item) for item in items]

    waiting, results = collections.deque(enumerate(items)), dict[int, Result]()

    def drain() -> None:  # A task for each item would wake the caller, which then competes for the GIL.
        if runs_torch:
            _keep_torch_on_this_thread()
        while True:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[index] = work(item)
            except BaseException:  # No more is begun.
                waiting.clear()
                raise

    try:
        _run_shares([drain] * min(len(items), thread_count()), takes_first=not runs_torch)
    finally:
        waiting.clear()  # for Ctrl-C while waiting
    return [results[index] for index in range(len(items))]
