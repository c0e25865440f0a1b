"""Tell a file's format from its first bytes, and give its channels their roles."""

import importlib
import io
import re
from pathlib import Path
from typing import Any

from mbt.core.options import Options
from mbt.io import source, timing
from mbt.io.channel import Channel, Refusal
from mbt.io.source import Source

# (what the file starts with, name, reader). A reader's module is imported when a file needs it.
_BINARY = (
    (rb"MATLAB 7\.3|\x89HDF", "MAT 7.3 or HDF5", "variables.read_hdf5"),
    (rb"MATLAB 5|.{124}(\x00\x01IM|\x01\x00MI)", "MAT", "variables.read_mat"),
    # Version 4 has no signature, but a type, two lengths, a flag, and a name with its length.
    (rb"[\0\n\x14\x1e(23]\0\0\0.{8}[\0\1]\0\0\0.\0\0\0[A-Za-z]\w*\0", "MAT", "variables.read_mat"),
    (rb"\x93NUMPY", "NPY", "variables.read_npy"),
    (
        rb"(RIFF|RIFX|RF64).{4}WAVE|riff\x2e\x91|fLaC|FORM.{4}AIF|caff\0|\.snd\0|OggS|ID3[\2-\4]",
        "sound",
        "sound.read_sound",
    ),
    (rb"TDSm", "TDMS", "instruments.read_tdms"),
    (rb"PAR1", "Parquet", "tables.read_parquet"),
    (rb"\xd0\xcf\x11\xe0", "a workbook", "workbooks.read_workbook"),
    (rb"\s*    -1 *\r?\n +(58|15|18|55|82|151|164|1858|2\d{3})(b| *\r?\n)", "UFF", "instruments.read_uff"),
)
_ZIPPED = {"NPZ": "variables.read_npz", "a workbook": "workbooks.read_workbook"}
_TEXT = (
    (r"LabVIEW Measurement", "LVM", "instruments.read_lvm"),
    (r"\s*(//.*\n\s*|/\*[^*]*\*/\s*)+(\{|\[\s*[\[{\d-])", "JSON", "documents.read_json"),  # below comments
    (r'\s*(\{\s*["/]|\[\s*([\[{]|(-?\d[\d.eE+-]*|null|NaN|"[^"]*")\s*,))', "JSON", "documents.read_json"),
)
_COMPRESSED = ((rb"\x1f\x8b", "gzip"), (rb"BZh\d1AY", "bz2"), (rb"\xfd7zXZ", "lzma"))
_OTHERS = (
    (
        rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|.{257}ustar",
        "an archive: unpack it first",
    ),
    (rb"(?i)\s*<(!doctype|html|\?xml)", "a web page or XML, perhaps from a failed download"),
    (rb"version https://git-lfs", "a Git LFS pointer, not the data: run `git lfs pull`"),
    (rb"%PDF|\x89PNG|\xff\xd8\xff", "a picture or a PDF, not a recording"),
    (rb"\x80[\x02-\x05]", "a Python pickle, which is never loaded: save it as NPY or Parquet"),
)
_SUFFIXES = {".mat", ".npy", ".npz", ".wav", ".flac", ".tdms", ".parquet", ".uff", ".unv"}


def channels_of(path: Path, options: Options, content: Any = None) -> list[Channel]:
    """Every channel of a file, or of its `content`: bytes or a table. Raises a Refusal."""
    with source.reading("a recording"):
        if content is None:
            with source.opened(path) as (stream, size, on_disk):
                channels = _read(Source(stream, size, options, on_disk), path.suffix)
        elif isinstance(content, bytes):
            channels = _read(Source(io.BytesIO(content), len(content), options), path.suffix)
        else:
            channels = _reader("tables.read_frame")(content, options.channel_column)
        timing.interpret(channels, options)
    if any("\ufffd" in f"{channel.name}{channel.unit}{channel.common_unit}" for channel in channels):
        for channel in channels:
            channel.notes += (source.garbled(options.encoding or "utf-8"),)
    return channels


def _read(file: Source, suffix: str) -> list[Channel]:
    head = file.stream.read(512)
    file.stream.seek(0)
    for start, module in _COMPRESSED:
        if re.match(start, head):
            with source.reading(module), importlib.import_module(module).open(file.stream) as stream:
                content = source.drained(stream, file.stream)
            file, head = Source(io.BytesIO(content), len(content), file.options), content[:512]
            break
    if not head:
        raise Refusal("is empty.")
    name, reader = _zipped(file) if head.startswith(source.ZIP) else _identify(head, file.encoding, suffix)
    file.stream.seek(0)
    with source.reading(name):
        return _reader(reader)(file)


def _reader(name: str) -> Any:
    module, function = name.split(".")
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)


def _zipped(file: Source) -> tuple[str, str]:
    import zipfile

    with source.reading("ZIP"), zipfile.ZipFile(file.stream) as archive:
        kind = source.zip_kind(archive.namelist())
    if kind == "ZIP":
        raise Refusal("is a ZIP archive: unpack it, or name a file inside it, as in route.zip/pump.csv.")
    if kind not in _ZIPPED:
        raise Refusal(f"is {kind}, not a recording.")
    return kind, _ZIPPED[kind]


def _identify(head: bytes, encoding: str, suffix: str) -> tuple[str, str]:
    """The content decides, so a file reads the same under any name."""
    for start, name, reader in _BINARY:
        if re.match(start, head, re.DOTALL):
            return name, reader
    for start, what in _OTHERS:
        if re.match(start, head, re.DOTALL):
            raise Refusal(f"is {what}.")
    text, _ = source.decoded(head, encoding)
    for opening, name, reader in _TEXT:
        if re.match(opening, text):
            return name, reader
    if suffix.lower() in _SUFFIXES:
        content = "is damaged or of another format" if b"\0" in head else "holds text: rename it to .csv"
        raise Refusal(f"is named as a {suffix[1:].upper()} file but is not one. It {content}.")
    return "text", "text.read_text"
