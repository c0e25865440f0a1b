"""The bytes behind a path, which may lead into a ZIP archive, as in `route.zip/pump.csv`."""

import codecs
import contextlib
import functools
import io
import os
import stat
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from mbt.core.errors import InputError
from mbt.core.options import Options
from mbt.io.channel import ANY_PACKING, MAX_BYTES, Refusal, within_limits, within_packing

if TYPE_CHECKING:
    import zipfile

ZIP = b"PK\x03\x04"


class Source(NamedTuple):
    """What a reader is given."""

    stream: BinaryIO  # seekable, and at its start
    size: int
    options: Options
    path: Path | None = None  # if the stream is a whole file on disk

    @property
    def encoding(self) -> str:
        return self.options.encoding or "utf-8"


def decoded(content: bytes, encoding: str) -> tuple[str, str]:
    """The text, and the encoding that was used: the given one, unless a byte-order mark states another."""
    import webencodings

    text, used = webencodings.decode(content, webencodings.Encoding(encoding, codecs.lookup(encoding)))
    return text, used.name


def garbled(encoding: str) -> str:
    return f"Some of its text is not {encoding}: give its `encoding`, such as cp1252 or gbk."


def stored(path: Path) -> Path:
    """The file on disk that holds `path`: itself, or the archive that it lies in."""
    if os.path.lexists(path):
        return path
    holder = next((parent for parent in path.parents if os.path.lexists(parent)), path)
    return holder if os.path.isfile(holder) else path  # noqa: PTH113 - any text is a safe path


@contextlib.contextmanager
def opened(path: Path, needed: int = MAX_BYTES) -> Iterator[tuple[BinaryIO, int, Path | None]]:
    """A stream, its size, and its path if it is a whole file. A file that changes meanwhile is refused."""
    holder = stored(path)
    about = holder.stat()
    if not stat.S_ISREG(about.st_mode):
        raise Refusal("is a folder, not a file." if holder.is_dir() else "is not a regular file.")
    within_limits(size=about.st_size)
    try:
        if holder == path:
            with path.open("rb") as stream:
                yield stream, about.st_size, path
        else:
            archive, members = _archive(holder, _version(about))
            if (member := members.get(os.path.relpath(path, holder).replace(os.sep, "/"))) is None:
                raise FileNotFoundError(path)
            yield io.BytesIO(unzipped(archive, member, needed)), member.file_size, None
    finally:  # This also explains any error that the mixed bytes caused.
        if _version(holder.stat()) != _version(about):
            raise Refusal("was changed while it was being read: try again once it is complete.")


def beginning(path: Path, size: int) -> bytes:
    """The first bytes of a file. Raises a Refusal."""
    with reading("a file"), opened(path, size) as (stream, stored_size, _):
        return stream.read(min(size, stored_size))


def _version(about: os.stat_result) -> tuple[int, int, int]:
    return about.st_ino, about.st_size, about.st_mtime_ns


@contextlib.contextmanager
def reading(format_name: str) -> Iterator[None]:
    """Turn whatever goes wrong into a Refusal."""
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, NotADirectoryError) as error:
        raise Refusal("does not exist.") from error
    except PermissionError as error:
        raise Refusal("cannot be opened: permission denied.") from error
    except Exception as error:  # Each library has its own errors for bad bytes, down to a bare Exception.
        detail = " ".join(str(error).split())[:160] or type(error).__name__
        raise Refusal(f"is truncated or damaged, and cannot be read as {format_name} ({detail}).") from error


def drained(stream: Any, packed: BinaryIO | None = None) -> bytes:
    """All that a stream of unknown length gives, within the limits. It may be unpacking `packed`."""
    content, used = io.BytesIO(), 0
    # Each piece is held to the limit, so that an over-packed file is refused before it fills the memory.
    while piece := stream.read(ANY_PACKING + 1):
        if packed:
            within_packing(len(piece), packed.tell() - used)
            used = packed.tell()
        content.write(piece)
        within_limits(size=content.tell())
    return content.getvalue()


def unzipped(archive: "zipfile.ZipFile", member: "zipfile.ZipInfo", needed: int = MAX_BYTES) -> bytes:
    """A member's bytes, and no more than it declares."""
    import zipfile

    if member.flag_bits & 1:
        raise Refusal("is encrypted: unpack the archive with its password.")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # Others unpack unbounded.
        raise Refusal("is packed by another method than deflate: unpack the archive first.")
    with archive.open(member) as stream:
        return stream.read(min(needed, member.file_size + 1))


def zip_kind(names: list[str]) -> str:
    """What a ZIP file with these members is: "NPZ", "a workbook", "a document" or "ZIP"."""
    if {"xl/workbook.xml", "xl/workbook.bin"} & {*names} or {"content.xml", "mimetype"} <= {*names}:
        return "a workbook"
    if "[Content_Types].xml" in names:
        return "a document"
    return "NPZ" if all(name.endswith(".npy") for name in names) else "ZIP"


def archived(path: Path) -> list[str] | None:
    """The paths of the files in a ZIP archive, in order, or None if the file is something else."""
    if stored(path) != path or beginning(path, 4) != ZIP:
        return None
    with reading("ZIP"):
        names = sorted(_archive(path, _version(path.stat()))[1], key=lambda name: name.split("/"))
    # An NPZ file is a ZIP of NPY files, so only its name tells the two apart.
    kind = zip_kind(names)
    return names if kind == "ZIP" or (kind == "NPZ" and path.suffix.lower() == ".zip") else None


@functools.lru_cache(maxsize=4)
def _archive(path: Path, version: object) -> tuple["zipfile.ZipFile", dict[str, "zipfile.ZipInfo"]]:
    """Its directory is parsed once, not once for each of its thousands of members."""
    import zipfile

    archive = zipfile.ZipFile(_Reopened(path))
    within_packing(sum(member.file_size for member in archive.infolist()), path.stat().st_size)
    files = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
    return archive, {str(PurePosixPath(member.filename.replace("\\", "/"))): member for member in files}


class _Reopened(io.RawIOBase):
    """A file that is open only during a read, so that a cache of it locks nothing."""

    def __init__(self, path: Path) -> None:
        self.path, self.place = path, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self.place, os.SEEK_END: self.path.stat().st_size}
        self.place = origins[whence] + offset
        return self.place

    def read(self, size: int | None = -1) -> bytes:
        with self.path.open("rb") as stream:
            stream.seek(self.place)
            content = stream.read(size)
        self.place += len(content)
        return content
