"""The history file: SQLite, with one transaction for each change."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mbt.core.errors import InputError, MbtError
from mbt.monitor import schema
from mbt.monitor.tables import Damaged, Tables

_WAIT_SECONDS = 120  # for another writer


class Store:
    """Holds no connection between calls, so threads and processes can share it and the file be copied."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._memory: dict[str, Any] = {}
        self._copy: sqlite3.Connection | None = None  # of an older file that cannot be upgraded in place
        with self.open() as tables:
            version = self._version(tables.database)
            if version == 1 and not (os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)):
                self._copy = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
                self._copy_lock = threading.Lock()
                tables.database.backup(self._copy)
        if version < schema.FORMAT:
            with self.open(write=self._copy is None) as tables:
                self._upgrade(tables)

    def _upgrade(self, tables: Tables) -> None:
        version = self._version(tables.database)  # Another process may have come first.
        if version == 0:
            schema.create(tables.database)
        elif version == 1:
            from mbt.monitor.format1 import migrate

            migrate(tables)

    def _version(self, database: sqlite3.Connection) -> int:
        """0 for an empty file."""
        application, version, tables = database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        # SQLite takes a file of one byte for an empty one.
        if not (application or version or tables or self.path.stat().st_size == 1):
            return 0
        if application != schema.APPLICATION or version < 1:
            raise self._foreign()
        if version > schema.FORMAT:
            raise InputError(f"{self.path} is a history of format {version}, which needs a newer mbt.")
        return version

    def _foreign(self) -> InputError:
        return InputError(f"{self.path} is not a history, so it is left alone: choose another name.")

    @contextlib.contextmanager
    def _connection(self, write: bool) -> Iterator[sqlite3.Connection]:
        if self._copy is None:
            database = sqlite3.connect(self.path, timeout=_WAIT_SECONDS, isolation_level=None)
            with contextlib.closing(database):
                database.execute("PRAGMA page_size = 16384")  # for a new file; larger pages are read faster
                yield database
        elif write:
            raise MbtError(f"Cannot write the history {self.path}: it or its folder is read-only.")
        else:
            with self._copy_lock:
                yield self._copy

    @contextlib.contextmanager
    def open(self, *, write: bool = False) -> Iterator[Tables]:
        """One transaction. SQLite's default journal undoes one that a kill or a full disk cuts off."""
        try:
            with self._connection(write) as database, database:
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield Tables(database, self.path.parent, self._memory)
        except Damaged as damage:
            raise MbtError(f"The history {self.path} is damaged: {damage}.") from None
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:  # SQLite's message may quote damage.
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
                raise self._foreign() from error
            if write:
                problem = f"Cannot write the history {self.path}: {error}. What it held before is unchanged."
            else:
                problem = f"Cannot read the history {self.path}: {error}."
            raise MbtError(problem) from error


@contextlib.contextmanager
def in_memory() -> Iterator[Tables]:
    """An empty history that is never saved."""
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        schema.create(database)
        yield Tables(database, Path.cwd(), {})
