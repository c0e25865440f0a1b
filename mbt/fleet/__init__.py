"""Diagnose many files: in bounded memory, on every core or on a Dask cluster, and resumably."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

from mbt import io
from mbt.api import as_model, as_plant
from mbt.core.bearing import Bearing
from mbt.core.diagnosis import Diagnoses, Diagnosis
from mbt.core.errors import whole
from mbt.fleet import pools
from mbt.fleet.journal import Journal, keys
from mbt.fleet.work import Job
from mbt.io import sensors
from mbt.models.base import Model

_LOG_SECONDS = 10


def diagnose_files(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    fs: float | None = None,
    rpm: float | tuple[float, float] | None = None,
    bearing: Bearing | str | Sequence[Bearing | str] | None = None,
    unit: str | None = None,
    tacho: str | int | None = None,
    pulses: int = 1,
    iso_class: str | None = None,
    sensitivity: str | None = None,
    plant: Any = None,
    channel: str | int | None = None,
    encoding: str = "utf-8",
    model: Model | str | os.PathLike[str] | None = None,
    device: str = "auto",
    figures: bool = False,
    workers: int | None = None,
    client: Any = None,
    journal: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **reading: Any,
) -> Diagnoses:
    """One `Diagnosis` per signal channel of the files, folders and manifests, in the order given.

    The options up to `device`, and `reading`, are those of `mbt.diagnose`. A file that cannot be read, or
    that kills its worker, gets a "bad-data" row with the cause.

    figures: keep each recording's figure, for `mbt.write_report`.
    workers: processes to use. The default is one per core; 1 means this process.
    client: a `dask.distributed.Client` whose workers have mbt and see the files at the same paths.
    journal: a file that keeps each result as it arrives. A later call skips what it holds, unless the
        recording, the options, the model or mbt itself have changed.
    progress: show progress on stderr.
    """
    entries = io.entries(
        paths, fs=fs, rpm=rpm, bearing=bearing, unit=unit, tacho=tacho, pulses=pulses, iso_class=iso_class,
        sensitivity=sensitivity, plant=as_plant(plant), channel=channel, encoding=encoding, **reading,
    )  # fmt: skip
    runner = Runner(model, device=device, figures=figures, workers=workers, client=client, progress=progress)
    with contextlib.nullcontext() if journal is None else Journal(journal) as kept:
        return runner.diagnose(entries, kept)


class Runner:
    """How and where files are diagnosed. The arguments are those of `diagnose_files`."""

    def __init__(
        self,
        model: Model | str | os.PathLike[str] | None = None,
        *,
        device: str = "auto",
        figures: bool = False,
        workers: int | None = None,
        client: Any = None,
        progress: bool = True,
    ) -> None:
        self.workers = None if workers is None else whole("workers", workers)
        self.model = None if model is None else as_model(model)  # The built-in one is left to the workers.
        self.job = Job.of(self.model, device=str(device), figures=bool(figures))
        self.client, self.progress = client, progress

    def batches(
        self, entries: Sequence[io.Entry], skip: Iterable[int] = ()
    ) -> Generator[dict[int, list[Diagnosis]], None, None]:
        """The rows of each entry by its index, a few entries at a time, as they finish. None are kept.

        skip: the indices of entries that are done already. One comes again if another axis of its sensor,
            in another file, is not done.
        """
        done = set(skip)
        waiting = [bundle for bundle in sensors.bundles(entries) if not done.issuperset(bundle)]
        bundles = [[(i, entries[i]) for i in bundle] for bundle in waiting]
        if not bundles:
            return
        with (
            _progress(
                len(entries) - sum(map(len, waiting)), len(entries), self.progress and len(bundles) > 1
            ) as advance,
            pools.choose(self.job, self.model, len(bundles), self.workers, self.client) as pool,
        ):
            for batch in pool.run(bundles):
                yield batch
                advance(len(batch))

    def diagnose(self, entries: Sequence[io.Entry], journal: Journal | None = None) -> Diagnoses:
        """Every row, in the order of the entries."""
        names = keys(self.job, entries) if journal else []
        results = journal.recall(names) if journal else {}
        if results and self.progress:
            print(f"Resuming: {len(results):,} of {len(entries):,} are already done.", file=sys.stderr)
        with contextlib.closing(self.batches(entries, skip=results)) as batches:
            for batch in batches:
                results |= batch
                if journal:  # A file that was not read may be readable next time.
                    journal.add({names[i]: rows for i, rows in batch.items() if all(r.model for r in rows)})
        return Diagnoses(row for i in range(len(entries)) for row in results[i])


@contextlib.contextmanager
def _progress(done: int, total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    """A bar on a screen, and now and then a line in a log."""
    if not shown:
        yield lambda count: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    logged = time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, logged
        done += count
        bar.update(task, completed=done)
        if not live and time.monotonic() - logged > _LOG_SECONDS:
            logged = time.monotonic()
            print(f"Diagnosed {done:,} of {total:,}.", file=sys.stderr)

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not live) as bar:
        task = bar.add_task("Diagnosing", total=total, completed=done)
        yield advance
