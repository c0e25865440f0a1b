"""Threads that share one short call, by taking its jobs from a counter inside the kernel.

Waking a thread takes as long as a tenth of such a call, so the caller starts alone and never waits for a
thread that has taken no job.
"""

import functools
import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from mbt_kernels._cpu import threads, workspace
from mbt_kernels._cpu.jit import helper
from mbt_kernels._cpu.simd import _FEATURES, intrinsic

_TAKEN, DONE, _TURN, _SIDES = range(4)  # the counters, and where those of each step's two ends start
# After a call the other members spin for about a millisecond, as OpenMP's threads do, unless told not to.
_SPINS = 0 if os.environ.get("OMP_WAIT_POLICY", "").lower() == "passive" else 40_000
_turns, _bell = itertools.count(1), np.array([0, _SPINS], np.int64)  # The bell holds the latest turn.


def counters(steps: int, more: int = 0) -> np.ndarray:
    """Fresh ones for each call, so that a thread that comes too late finds no job and touches nothing."""
    return np.zeros(_SIDES + 2 * steps + more, np.int64)


def team_size(most: int) -> int:
    """Up to `most` threads, or one where the caller is a share of other work already."""
    return 1 if most <= 1 or getattr(threads._inside, "share", False) else min(most, threads.thread_count())


def together(
    kernel: Callable[..., object], operands: tuple[Any, ...], progress: np.ndarray, seats: Sequence[Any]
) -> None:
    """`kernel(*operands, progress, bell, seat)` for each seat, of which the first is the caller's."""
    if len(seats) > 1:
        progress[_TURN] = next(_turns)
    try:
        for member in range(1, len(seats)):  # The caller runs the same kernel, and raises for itself.
            call = functools.partial(kernel, *operands, progress, _bell, seats[member])
            threads.inbox("team", member).put(call)
        kernel(*operands, progress, _bell, seats[0])
    except BaseException:  # After Ctrl-C in a compile, the others still do the jobs, during a later call.
        workspace.abandon()
        raise


def _counter(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


@intrinsic
def count(_: Any, counters: Any, index: Any) -> Any:
    """Add one to a counter, and return what it held. A thread that sees the sum sees this one's writes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw(
            "add", _counter(context, builder, signature, args), args[1].type(1), "acq_rel"
        )

    return types.int64(counters, types.int64), build


@intrinsic
def _after_a_pause(_: Any, counters: Any, index: Any) -> Any:
    """A counter's value. The pause leaves the core to its other hardware thread."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if "+avx2" in _FEATURES:
            pause = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, pause, "llvm.x86.sse2.pause"), [])
        return builder.load_atomic(
            _counter(context, builder, signature, args), "acquire", 8, typ=args[1].type
        )

    return types.int64(counters, types.int64), build


@helper
def wait_for(counters: np.ndarray, done: int) -> None:
    """Spin until that many jobs are done, which takes no longer than the jobs that others have in hand."""
    while _after_a_pause(counters, DONE) < done:
        pass


@helper
def enter(counters: np.ndarray, bell: np.ndarray, member: int) -> None:
    if member == 0 and counters[_TURN]:
        bell[0] = counters[_TURN]


@helper
def leave(counters: np.ndarray, bell: np.ndarray, member: int, done: int) -> None:
    """The caller waits for the result. The others wait for the next call to enter its kernel.

    So they need no waking for it, and they ask for the GIL only when the caller has no use for it.
    """
    if member == 0:
        wait_for(counters, done)
        return
    for _ in range(bell[1]):
        if _after_a_pause(bell, 0) > counters[_TURN]:
            return


@helper
def take(counters: np.ndarray, member: int, size: int, total: int) -> int:
    """The next of `total` jobs, in steps of `size`; or a number past them all.

    Neighbouring members start at opposite ends of a step. So each meets much the same data in every step and
    call, and finds it in its own cache: another core's can be further away than memory.
    """
    ticket = count(counters, _TAKEN)
    if ticket >= total:
        return ticket
    step, side = ticket // size, member % 2
    place = count(counters, _SIDES + 2 * step + side)
    return step * size + (size - 1 - place if side else place)
