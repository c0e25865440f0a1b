"""Finished results in a SQLite file, so that an interrupted run can resume."""

import base64
import contextlib
import hashlib
import json
import os
import sqlite3
import sys
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import mbt
import mbt_kernels._cpu
from mbt.core.diagnosis import Diagnosis
from mbt.core.errors import InputError, MbtError
from mbt.core.outputs import beginning
from mbt.core.spectra import PackedSpectra
from mbt.fleet.work import Job
from mbt.io import Entry, sensors

_APPLICATION = b"mbtJ"  # SQLite keeps it at byte 68 of the file.
_TABLE = "mbt_journal (question TEXT PRIMARY KEY, answer BLOB)"
_ERRORS = (sqlite3.Error, UnicodeDecodeError)  # SQLite's message may quote damaged bytes.
# Any other error means damage. After one of these, what the journal holds is still good.
_PASSING = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_BUSY)


class Key(NamedTuple):
    question: str  # the file's name, its options and the model
    state: str  # of the file, and of mbt's own code and weights. An answer in another state is stale.


def keys(job: Job, entries: Sequence[Entry]) -> list[Key]:
    """Together, a key's parts change with anything that could change its entry's result."""
    code = hashlib.sha256()
    for package in (Path(mbt.__file__).parent, Path(mbt_kernels._cpu.__file__).parents[1]):
        for folder, inner, names in os.walk(package):
            inner[:] = sorted(set(inner) - {"__pycache__"})
            for name in sorted(names):
                code.update(Path(folder, name).read_bytes())
    version, asked = code.hexdigest(), ascii(job)
    questions, states = [_digest(asked, entry) for entry in entries], {}
    for bundle in sensors.bundles(entries):  # An axis's verdict rests on the other axes too.
        state = _digest(version, [(questions[i], file_state(entries[i])) for i in bundle])
        states.update(dict.fromkeys(bundle, state))
    return [Key(question, states[i]) for i, question in enumerate(questions)]


def file_state(entry: Entry) -> tuple[int, ...]:
    """Changes whenever the file is written, even by a copy that keeps its size and date."""
    try:
        about = entry.stored.stat()
    except (OSError, ValueError):
        return ()
    return about.st_size, about.st_mtime_ns, about.st_ctime_ns


def _digest(*causes: object) -> str:
    return hashlib.sha256(ascii(causes).encode()).hexdigest()[:32]


def is_free(path: Path) -> bool:
    """Whether a journal may be kept here: there is no file, an empty one, or a journal, however damaged."""
    if not os.path.lexists(path):
        return True
    if not path.is_file():
        return False
    start = beginning(path)
    is_stub = len(start) == path.stat().st_size and len(start) < 72  # cut off before its mark
    return (
        start[68:72] == _APPLICATION
        or f"CREATE TABLE {_TABLE}".encode() in start[:4096]
        or start.startswith(b"mbt journal 1\n")  # of version 0.1.0
        or (is_stub and b"SQLite format 3\0".startswith(start[:16]))
    )


class Journal:
    """All that it holds can be worked out again, so what is damaged is dropped.

    optional: go on without it if it cannot be written.
    """

    def __init__(self, path: str | os.PathLike[str], *, optional: bool = False) -> None:
        self.path, self.optional = Path(path).resolve(), optional
        if not is_free(self.path):
            raise InputError(f"{path} is not a journal, so it is left alone: delete it, or name another.")
        self.database: sqlite3.Connection | None = None
        self.given_up = False
        self.add({})  # A place that cannot be written should fail before any work.

    def recall(self, keys: Sequence[Key]) -> dict[int, list[Diagnosis]]:
        """The rows that are held, by their key's place in `keys`."""
        recalled: dict[int, list[Diagnosis]] = {}
        if self.database is None or self._is_empty():
            return recalled
        query = "SELECT answer FROM mbt_journal WHERE question = ?"
        for i, key in enumerate(keys):
            with contextlib.suppress(*_ERRORS, zlib.error, TypeError):  # Damaged, or not there
                (answer,) = self.database.execute(query, (key.question,)).fetchone()
                stored_key, rows = json.loads(zlib.decompress(answer))
                if stored_key == list(key):
                    recalled[i] = [_row(row) for row in rows]
        return recalled

    def add(self, results: Mapping[Key, list[Diagnosis]]) -> None:
        """Keep them all, or none."""
        if self.given_up:
            return
        # zlib's checksum catches the damage that SQLite does not look for.
        answers = [(key.question, zlib.compress(_text(key, rows), 1)) for key, rows in results.items()]
        try:
            try:
                self._write(answers)
            except _ERRORS as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF in _PASSING:
                    raise
                self._remove()
                self._write(answers)
        except (sqlite3.Error, OSError) as error:
            self.close()
            problem = f"Cannot write the journal {self.path}: {getattr(error, 'strerror', error)}."
            if not self.optional:
                raise MbtError(problem) from error
            print(f"{problem} If this run is interrupted, it will not resume.", file=sys.stderr)
            self.given_up = True

    def _write(self, answers: list[tuple[str, bytes]]) -> None:
        if self.database is None:
            self.database = sqlite3.connect(self.path, timeout=60)
            # A kill still loses nothing. A power cut may, which is not worth a wait for the disk each time.
            self.database.executescript(
                "PRAGMA synchronous = OFF; BEGIN IMMEDIATE;"
                f"PRAGMA application_id = {int.from_bytes(_APPLICATION)};"
                f"CREATE TABLE IF NOT EXISTS {_TABLE}; COMMIT"
            )
        with self.database:
            self.database.executemany("REPLACE INTO mbt_journal (question, answer) VALUES (?, ?)", answers)

    def _is_empty(self) -> bool:
        with contextlib.suppress(*_ERRORS):
            return bool(self.database and not self.database.execute("SELECT 1 FROM mbt_journal").fetchone())
        return False

    def _remove(self) -> None:
        if self.database:
            self.database.close()
        self.database = None
        self.path.unlink(missing_ok=True)

    def close(self, *, keep: bool = True) -> None:
        if not keep or self._is_empty():
            with contextlib.suppress(OSError):
                self._remove()
        if self.database:
            self.database.close()
        self.database = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _text(key: Key, rows: list[Diagnosis]) -> bytes:
    return json.dumps([key, [_fields(row) for row in rows]]).encode()


def _fields(row: Diagnosis) -> dict[str, Any]:
    spectra = row.packed_spectra and base64.b64encode(row.packed_spectra).decode()
    return row.to_dict() | {"figure": row.figure, "packed_spectra": spectra}


def _row(fields: dict[str, Any]) -> Diagnosis:
    spectra = fields["packed_spectra"] and PackedSpectra(base64.b64decode(fields["packed_spectra"]))
    return Diagnosis.from_dict(fields | {"packed_spectra": spectra})
