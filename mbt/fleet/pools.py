"""Where the work runs. One loop feeds every kind of pool, so all give the same rows."""

import contextlib
import functools
import logging
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from typing import Any, NamedTuple, Self

from mbt.core import devices
from mbt.core.diagnosis import Diagnosis
from mbt.core.errors import InputError, MbtError
from mbt.fleet import work
from mbt.fleet.work import Job, Task
from mbt.io import Entry
from mbt.models.base import Model
from mbt_kernels._cpu.threads import thread_count

Numbered = list[tuple[int, Entry]]  # the entries of a file or of one sensor's files, with their places

PATIENCE = 600.0  # seconds to wait for a cluster without workers, which may be scaling up
# A task starts small and grows while it is quick: enough to hide the cost of sending it and to fill the
# kernels' batches, and little to lose in an interruption.
_FILES_PER_TASK, _MOST_FILES_PER_TASK, _TASK_SECONDS = 4, 64, 0.5
_FILES_PER_PROCESS = 4  # Fewer do not repay the start of a process; the kernels' threads take over.
_DEATHS_IN_A_ROW = 5  # Beyond this it is not the files that are at fault.
_KILLED = "crashed the worker that read it: it is damaged, or too large for the memory."
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_compiling = logging.getLogger("mbt_kernels")


class _Sent(NamedTuple):
    files: list[Numbered]
    alone: bool  # Nothing else is under way, so if a worker dies this file killed it.
    since: float


class Pool:
    """This process. Subclasses send the tasks elsewhere."""

    deaths: tuple[type[Exception], ...] = ()  # what a task raises when its worker died

    def __init__(self, job: Job, model: Model | None) -> None:
        self.job, self.model = job, model

    def capacity(self) -> int:
        """How many tasks to have under way."""
        return 1

    def submit(self, task: Task) -> Future[list[list[Diagnosis]]]:
        future: Future[list[list[Diagnosis]]] = Future()
        future.set_result(work.run(task, self.model))
        return future

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def run(self, by_file: list[Numbered]) -> Iterator[dict[int, list[Diagnosis]]]:
        """The rows of each entry, once each, as their tasks finish."""
        waiting = deque(by_file)
        suspects: deque[Numbered] = deque()  # Files under way when a worker died are rerun alone.
        running: dict[Future[list[list[Diagnosis]]], _Sent] = {}
        deaths, size = 0, _FILES_PER_TASK

        def start(files: list[Numbered], alone: bool) -> None:
            task = Task(self.job, [[entry for _, entry in file] for file in files])
            sent = _Sent(files, alone, time.monotonic())
            running[self.submit(task)] = sent

        while waiting or suspects or running:
            if suspects and not running:
                start([suspects.popleft()], True)
            capacity = self.capacity()
            while (
                waiting
                and not suspects
                and len(running) < capacity
                and not any(sent.alone for sent in running.values())
            ):
                count = min(size, len(waiting) // (2 * capacity) + 1)  # smaller towards the end
                start([waiting.popleft() for _ in range(count)], False)
            for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                files, alone, since = running.pop(future)
                pace = (time.monotonic() - since) / len(files)
                size = max(1, min(2 * size, _MOST_FILES_PER_TASK, int(_TASK_SECONDS / (pace + 1e-6))))
                try:
                    results, deaths = future.result(), 0
                except self.deaths as error:
                    if not alone:
                        suspects.extend(files)
                        continue
                    if (deaths := deaths + 1) > _DEATHS_IN_A_ROW:
                        raise MbtError(
                            f"The workers keep dying, perhaps for lack of memory: {error}"
                        ) from error
                    results = [[Diagnosis.unread(entry.unreadable(_KILLED))] for _, entry in files[0]]
                except CancelledError as error:
                    raise MbtError(
                        "The cluster cancelled the work, or the connection to it was lost."
                    ) from error
                yield dict(zip((i for file in files for i, _ in file), results, strict=True))


class Processes(Pool):
    """Local processes that share the cores between them.

    They come from loky, which unlike `multiprocessing` neither forks a threaded process nor reruns the
    caller's script, and so works in notebooks too.
    """

    deaths = (BrokenExecutor,)

    def __init__(self, job: Job, model: Model | None, count: int) -> None:
        super().__init__(job, model)
        self.count = count
        self.executor = self._start()

    def _start(self) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor
        from joblib.externals.loky.backend import get_context

        threads = dict.fromkeys(_THREAD_SETTINGS, str(max(1, thread_count() // self.count)))
        model = None if self.model is None else pickle.dumps(self.model)
        self.voice = get_context().Lock() if _compiling.isEnabledFor(logging.WARNING) else None
        begin = functools.partial(_begin, model, os.getpid(), self.voice)
        return ProcessPoolExecutor(self.count, initializer=begin, env=threads)

    def capacity(self) -> int:
        return 2 * self.count

    def submit(self, task: Task) -> Future[list[list[Diagnosis]]]:
        try:
            return self.executor.submit(_run_here, task)
        except BrokenExecutor:
            self.executor.shutdown(kill_workers=True)
            self.executor = self._start()
            return self.executor.submit(_run_here, task)

    def __exit__(self, *_: object) -> None:
        self.executor.shutdown(kill_workers=True)  # Nothing is left to save.


_given_model: bytes | None = None


def _begin(model: bytes | None, parent: int, voice: Any) -> None:
    global _given_model
    _given_model = model
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    speaks = functools.cache(lambda: voice is not None and voice.acquire(False))
    _compiling.addFilter(lambda _: speaks())  # One worker tells the user of a compile, for all of them.
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """`os.getppid` would not tell: on Windows an orphan keeps its dead parent's number."""
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    os._exit(1)


def _run_here(task: Task) -> list[list[Diagnosis]]:
    return work.run(task, _given_model)


class Cluster(Pool):
    """The workers of a Dask client. Dask itself reruns the tasks of a worker that is lost."""

    def __init__(self, job: Job, model: Model | None, client: Any) -> None:
        if not hasattr(client, "get_executor"):
            raise InputError(f"client must be a dask.distributed.Client, not {type(client).__name__}.")
        from distributed import KilledWorker

        super().__init__(job, model)
        self.deaths, self.client = (KilledWorker,), client
        self.staffed, self.told = time.monotonic(), False  # when it last had a worker
        self.executor = client.get_executor(pure=False)
        # A task's result, unlike scattered data, can be made again after every worker that held it has died.
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about its size
            self.shared = model and client.submit(bytes, pickle.dumps(model), pure=False)

    def capacity(self) -> int:
        threads = sum(self.client.nthreads().values())  # asked anew, since a cluster grows and shrinks
        if threads:
            self.staffed, self.told = time.monotonic(), False
        elif time.monotonic() - self.staffed > PATIENCE:
            raise MbtError(f"The cluster has had no workers for {PATIENCE:g} seconds.")
        elif time.monotonic() - self.staffed > 10 and not self.told:
            self.told = True
            print("The cluster has no workers; waiting for one.", file=sys.stderr)
        return 2 * max(2, threads)

    def submit(self, task: Task) -> Future[list[list[Diagnosis]]]:
        return self.executor.submit(work.run, task, self.shared)

    def __exit__(self, *_: object) -> None:
        self.executor.shutdown(wait=False)


def choose(job: Job, model: Model | None, files: int, workers: int | None, client: Any) -> Pool:
    if client is not None:
        return Cluster(job, model, client)
    if files <= 1 or workers == 1:
        return Pool(job, model)
    if workers is None:
        workers = min(thread_count(), -(-files // _FILES_PER_PROCESS))
        if devices.resolve(job.device, uses_gpu="if asked" if model is None else model.uses_gpu) != "cpu":
            workers = 1  # One process keeps a GPU busy.
    return Processes(job, model, min(workers, files))
