"""Keeping watch: taking files or messages as they come, and telling each change of status."""

import contextlib
import os
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import mbt
from mbt import io
from mbt.core.diagnosis import Diagnosis
from mbt.core.errors import InputError
from mbt.core.options import Options, name_key
from mbt.core.recording import Recording
from mbt.core.status import OK
from mbt.fleet import Runner
from mbt.io import messages
from mbt.monitor import changes, extracting, places, times
from mbt.monitor.filing import Filing
from mbt.monitor.history import History
from mbt.monitor.notifying import Notifier
from mbt.monitor.tracking import track

if TYPE_CHECKING:
    from mbt.plant import Plant

TICK = 1.0  # seconds between two looks at the clock or the folders
SETTLING = 2.0  # seconds for which a file must stay as it is to count as complete
_WAITING_LINES, _BATCH_BYTES = 64, 16 << 20  # These bound the memory that a flood of messages takes.
_BATCH_VISITS = 1000
Numbered = tuple[int, bytes | None]  # a line of a stream
_UNFINISHED = (".part", ".partial", ".tmp", ".temp", ".crdownload", ".filepart")


class Watch:
    """show: prints one change, a JSON line. tell: gives a person a message."""

    def __init__(
        self,
        history: History,
        notifier: Notifier | None,
        show: Callable[[str], None],
        tell: Callable[[str], None],
    ) -> None:
        self.history, self.notifier, self.show, self.tell = history, notifier, show, tell
        history.by_clock = True
        ways = [changes.PRINT, changes.SEND] if notifier else [changes.PRINT]
        self.announcer = changes.Announcer(history.limits, ways, by_clock=True)
        self.has_refused = False
        self._has_news = False  # since the outputs were last written
        self._seals: list[Any] | None = None  # as this process last left them

    def tick(self) -> None:
        """Judge the points that are overdue, or all if another process has changed the history."""
        with self.history.store.open(write=True) as tables:
            if tables.seals() == self._seals:
                self.announcer.of_overdue(tables)
            else:
                self.announcer.of_all(tables)
            self._seals = tables.seals()
        self._tell_changes()

    def _tell_changes(self) -> None:
        for some in changes.waiting(self.history.store, changes.PRINT):
            self._has_news = True
            self.show("\n".join(line for _, line in some))
            changes.mark_told(self.history.store, changes.PRINT, (number for number, _ in some))
            if self.notifier:
                self.notifier.wake()

    def refuse(self, reason: str) -> None:
        self.has_refused = True
        self.tell(f"Not used: {reason}")

    def take(self, visits: Sequence[Sequence[Diagnosis]]) -> None:
        """Store the visits and queue what they change, in one transaction."""
        with self.history.store.open(write=True) as tables:
            was_current = tables.seals() == self._seals
            machines, unsettled = defaultdict[str, set[int]](set), set()
            filed = [pair for axes in visits for pair in zip(places.places(axes), axes, strict=True)]
            measured = extracting.measured([axis for _, axis in filed])
            Filing().add(tables, zip((place for place, _ in filed), measured, strict=True))
            for place, axis in filed:
                machines[name_key(place.asset)].add(times.stamp(place.time)[0])
                if axis.urgency != OK:
                    unsettled.add(name_key(place.asset))
            self.announcer.of_machines(tables, {key: list(own) for key, own in machines.items()}, unsettled)
            if was_current:
                self._seals = tables.seals()
        self._tell_changes()

    def messages(self, stream: IO[bytes], for_all: Options, plant: "Plant | None", **settings: Any) -> None:
        """Take JSON Lines until the stream ends. `settings` are the model and the device."""
        arrived: queue.Queue[Numbered | None] = queue.Queue(_WAITING_LINES)

        def read() -> None:
            try:
                for numbered in enumerate(messages.lines(stream), 1):
                    arrived.put(numbered)
            finally:
                arrived.put(None)

        threading.Thread(target=read, daemon=True).start()
        self.tick()
        next_tick, has_ended, visits = time.monotonic() + TICK, False, list[list[Diagnosis]]()
        try:
            while not has_ended:
                batch, has_ended = self._arrived(arrived, for_all, plant)
                visits += self._diagnosed(batch, settings)
                # Under a backlog, a machine's history is judged once for many of its messages.
                if arrived.empty() or has_ended or len(visits) >= _BATCH_VISITS:
                    if visits:
                        taken, visits = visits, []
                        self.take(taken)
                    if has_ended or time.monotonic() > next_tick:
                        self.tick()
                        next_tick = time.monotonic() + TICK
        except KeyboardInterrupt:
            if visits:
                self.take(visits)
            raise

    def _arrived(
        self, arrived: "queue.Queue[Numbered | None]", for_all: Options, plant: "Plant | None"
    ) -> tuple[dict[int, list[Recording]], bool]:
        """The usable messages that are waiting, by their line numbers, and whether the stream has ended."""
        batch, size = dict[int, list[Recording]](), 0
        with contextlib.suppress(queue.Empty):
            while size < _BATCH_BYTES:
                if (item := arrived.get(block=not size, timeout=TICK)) is None:
                    return batch, True
                number, line = item
                size += len(line or b" ")
                if (line is None or line.strip()) and (axes := self._read(number, line, for_all, plant)):
                    batch[number] = axes
        return batch, False

    def _read(
        self, number: int, line: bytes | None, for_all: Options, plant: "Plant | None"
    ) -> list[Recording]:
        try:
            axes = messages.recordings(line, for_all, plant)
            assert axes[0].time
            times.refuse_future("It", axes[0].time, local=False)
        except InputError as error:
            self.refuse(f"Line {number}: {error}")
            return []
        return axes

    def _diagnosed(
        self, batch: dict[int, list[Recording]], settings: dict[str, Any]
    ) -> list[list[Diagnosis]]:
        """Together, which is faster. Failing that one by one, so that a message costs only itself."""
        if not batch:
            return []
        try:
            results = iter(mbt.diagnose([axis for axes in batch.values() for axis in axes], **settings))
        except Exception as error:
            if len(batch) > 1:
                return [
                    axes for number in batch for axes in self._diagnosed({number: batch[number]}, settings)
                ]
            self.refuse(f"Line {next(iter(batch))}: {error}")
            return []
        return [[next(results) for _ in axes] for axes in batch.values()]

    def folders(
        self, folders: Sequence[str], runner: Runner, after: Callable[[], None], **keywords: Any
    ) -> None:
        """Take each file once it is complete, until interrupted.

        after: is called whenever files were taken or a status has changed. keywords: those of `io.entries`.
        """
        arrivals, manifests = Arrivals(folders), set[Path]()
        while True:
            self.tick()
            if complete := arrivals.complete():
                try:
                    entries = io.entries(folders, only=complete | manifests, **keywords)
                except InputError as error:
                    entries = self._one_by_one(folders, complete, manifests, keywords, str(error))
                manifests |= {entry.manifest for entry in entries if entry.manifest}
                # A manifest may list files that have not come yet, or that an earlier round has taken.
                new = [
                    one
                    for one in entries
                    if {one.stored, one.manifest} & complete and arrivals.is_settled(one)
                ]
                for reason in track(self.history, new, runner).refusals:
                    self.refuse(reason)
                self.tick()
            if complete or self._has_news:
                self._has_news = False
                after()
            time.sleep(TICK)

    def _one_by_one(
        self,
        folders: Sequence[str],
        complete: set[Path],
        manifests: set[Path],
        keywords: dict[str, Any],
        error: str,
    ) -> list[io.Entry]:
        """The entries of all but the manifests that cannot be read."""
        self.refuse(error)
        tables = {path for path in complete | manifests if path.suffix.lower() in (".csv", ".tsv")}
        usable = complete - tables
        for path in tables:
            with contextlib.suppress(InputError):
                io.entries(path, **keywords)
                usable.add(path)
        manifests &= usable
        return io.entries(folders, only=usable, **keywords)


class Arrivals:
    """The files of some folders, each told once when it has stopped changing."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._folders = [Path(folder).expanduser().absolute() for folder in folders]
        self._states: dict[str, tuple[int, int]] = {}
        self._changed: dict[str, float] = {}  # when each file that is still to be told was seen to change

    def complete(self) -> set[Path]:
        states, now = {}, time.monotonic()
        for folder in self._folders:
            for parent, _, names in os.walk(folder, followlinks=True):
                for path in (
                    f"{parent}{os.sep}{name}" for name in names if not name.lower().endswith(_UNFINISHED)
                ):
                    with contextlib.suppress(OSError):  # It has gone again.
                        about = os.stat(path)  # noqa: PTH116 - several times faster, on many files
                        states[path] = about.st_size, about.st_mtime_ns
        self._changed.update((path, now) for path, state in states.items() if state != self._states.get(path))
        self._states = states
        settled = [path for path, since in self._changed.items() if now - since >= SETTLING]
        for path in settled:
            del self._changed[path]
        return {Path(path) for path in settled if path in states and states[path][0]}

    def is_settled(self, entry: io.Entry) -> bool:
        return entry.stored.exists() and os.path.normpath(entry.stored) not in self._changed
