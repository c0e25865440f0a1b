"""Expand the paths that a user gives (files, folders, ZIP archives and manifests) into entries."""

import dataclasses
import glob
import os
import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mbt.core.errors import InputError
from mbt.core.options import Options
from mbt.core.outputs import is_results
from mbt.io import headers, manifest, source
from mbt.io.channel import SHORTEST, Refusal
from mbt.io.entry import Entry, absolute
from mbt.io.planting import planted

if TYPE_CHECKING:
    from mbt.plant import Plant

# What lies beside recordings and is plainly not one. Anything else gets a row, so nothing is missed unseen.
_NOT_DATA = {
    *(".md", ".rst", ".html", ".htm", ".pdf", ".doc", ".docx", ".pptx"),
    *(".png", ".jpg", ".jpeg", ".svg", ".gif"),
    *(".py", ".pyc", ".m", ".ipynb", ".sh", ".yaml", ".yml", ".toml", ".ini"),
    *(".db", ".sqlite", ".mbt", ".journal", ".tdms_index", ".pkl"),
}
_NOT_DATA_STEMS = {"readme", "license", "licence", "notes"}
_HIDDEN = (".", "~$", "__")


def entries(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    plant: "Plant | None" = None,
    only: Container[Path] | None = None,
    **keywords: Any,
) -> list[Entry]:
    """One entry per file or manifest row, in a repeatable order. No recording is read yet.

    The keywords are those of `Options`. They overrule a file that is named. For a folder or a manifest
    they only fill in what a file or row leaves open, since one value is rarely right for all.

    only: the absolute paths, among the folders' files, that are looked at.
    """
    options = Options.of(**keywords)
    if any(getattr(value, "ndim", 0) for value in options):
        raise InputError("A waveform belongs to one recording: give `tacho` as a channel of the files.")
    listing = expanded([paths] if isinstance(paths, str | os.PathLike) else paths, options, only)
    return planted(listing, plant) if plant else listing


def expanded(
    paths: Iterable[str | os.PathLike[str]], options: Options, only: Container[Path] | None = None
) -> list[Entry]:
    listing: list[Entry] = []
    for given in (match for path in paths for match in _matches(path)):
        whole = Entry(path=absolute(given), source=os.fspath(given), for_all=options)
        if whole.path.is_dir():
            files = _described(_walk(whole, set(), only))
            listing += files if only is not None else _some(files, whole)
        elif (members := _members(whole)) is not None:
            listing += _some(_described(members), whole)
        elif header := manifest.header(whole):
            listing += manifest.read(whole, header)
        else:
            listing.append(Entry(path=whole.path, source=whole.source, given=options))
    # A manifest speaks for the files that it lists, though its folder or a shell's `*` names them too.
    listed = {_identity(entry) for entry in listing if entry.manifest}
    return [entry for entry in listing if entry.manifest or not listed or _identity(entry) not in listed]


def _matches(path: str | os.PathLike[str]) -> list[Any]:
    """What a pattern such as "*.csv" stands for. The shells of Windows leave that to the program."""
    if not re.search(r"[*?\[]", str(path)) or os.path.lexists(source.stored(absolute(path))):
        return [path]
    names = glob.glob(os.fspath(Path(path).expanduser()), recursive=True)  # noqa: PTH207 - it may be absolute
    if not names and re.search(r"[*?]", str(path)):
        raise InputError(f"No file matches {path}.")
    return sorted(names) or [path]


def _identity(entry: Entry) -> Any:
    """The same for "pump.csv" and "Pump.csv" where the file system takes them for one file."""
    try:
        about = entry.path.stat()
    except (OSError, ValueError):
        return os.path.normpath(entry.path)
    return os.path.normpath(entry.path).casefold(), about.st_dev, about.st_ino


def _some(listing: list[Entry], folder: Entry) -> list[Entry]:
    if not listing:
        raise InputError(f"The folder {folder.source} holds no recordings.")
    return listing


def _described(files: Iterable[Entry]) -> list[Entry]:
    """The recordings among a folder's or an archive's files, after the rows of any manifests there."""
    described: list[Entry] = []
    others: list[Entry] = []
    for entry in files:
        suffix = "" if entry.problem else entry.path.suffix.lower()
        if suffix.endswith(("-journal", "-wal", "-shm")):  # SQLite's side files
            continue
        if suffix in _NOT_DATA or (entry.path.stem.lower() in _NOT_DATA_STEMS and not entry.problem):
            continue
        if suffix in (".csv", ".tsv", ".json") and entry.path.is_file() and is_results(entry.path):
            continue
        if suffix in (".csv", ".tsv") and (header := manifest.header(entry)):
            if set(header.columns) - {None, "file"}:  # A bare list, such as one of checksums, adds nothing.
                described += manifest.read(entry, header)
        elif suffix not in (".json", ".jsonl", ".csv", ".tsv") or not _holds_only_settings(entry, suffix):
            others.append(entry)
    unique = {(entry.path, entry.given, entry.label, entry.problem): entry for entry in described}
    return [*unique.values(), *others]


def _holds_only_settings(entry: Entry, suffix: str) -> bool:
    """Whether a JSON file or a table is one of the small ones that describe the recordings beside them."""
    try:
        text, _ = source.decoded(source.beginning(entry.path, 1 << 16), entry.encoding)
    except Refusal:
        return False  # Its row will give the cause.
    if len(text) >= 1 << 15 or len(re.findall(r'[\[,:;\t\n ]"?-?\d', text)) >= 4 * SHORTEST:
        return False
    if suffix.startswith(".json"):
        return True
    # A recording that broke off has rows of numbers alone, or names a clock or a unit.
    table = [re.split(r'"?\s*[,;\t]\s*"?', line.strip('"')) for line in text.splitlines() if line.strip()]
    has_words = all(any(headers.cell_type(cell) == "text" for cell in row) for row in table)
    if len(table) < 2 or not has_words or len({len(row) for row in table}) > 1 or len(table[0]) < 2:
        return False
    return not any(
        headers.kind(cell) == "time" or headers.split_unit(cell)[1] for cell in table[0] + table[-1][:1]
    )


def _below(folder: Entry, name: str) -> Entry:
    return dataclasses.replace(folder, path=folder.path / name, source=str(Path(folder.source, name)))


def _walk(folder: Entry, seen: set[Path], only: Container[Path] | None) -> Iterator[Entry]:
    if (real := folder.path.resolve()) in seen:  # A link back to a folder above
        return
    seen.add(real)
    try:
        items = sorted(os.scandir(folder.path), key=lambda item: item.name)
    except OSError as error:
        yield dataclasses.replace(folder, problem=f"cannot be listed: {error.strerror}.")
        return
    for item in items:
        if item.name.startswith(_HIDDEN):
            continue
        if only is not None and not item.is_dir() and Path(item.path) not in only:
            continue
        entry = _below(folder, item.name)
        if item.is_dir():
            yield from _walk(entry, seen, only)
        elif item.name.lower().endswith(".zip") and (members := _members(entry)) is not None:
            yield from members
        else:
            yield entry


def _members(archive: Entry) -> list[Entry] | None:
    """The files in a ZIP archive, or None if it is not one."""
    try:
        names = source.archived(archive.path)
    except Refusal as refusal:
        is_named = archive.path.suffix.lower() == ".zip"
        return [dataclasses.replace(archive, problem=str(refusal))] if is_named else None
    if names is None:
        return None
    members = []
    for name in names:
        if name.startswith("/") or name[1:2] == ":" or ".." in name.split("/"):
            problem = f"has a member {name!r} whose path leads out of the archive, so it is not read."
            members.append(dataclasses.replace(archive, problem=problem))
        elif not any(part.startswith(_HIDDEN) for part in name.split("/")):
            members.append(_below(archive, name))
    return members


def paths_read(listing: list[Entry]) -> set[Path]:
    """The recordings, archives and manifests on disk behind some entries."""
    return {source.stored(path) for entry in listing for path in (entry.path, entry.manifest) if path}
