"""Delimited text, through Arrow."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from mbt.core.options import Options
from mbt.io import headers, rows, settings, wide
from mbt.io import layout as layouts
from mbt.io.channel import Channel, Refusal, cut_short
from mbt.io.layout import Layout
from mbt.io.source import Source, decoded
from mbt.io.tables import THREADED_BYTES, from_arrow

_HEAD = 1 << 18  # bytes that must reach past the title rows
_HEAD_LINES = 600
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[-+]\d\d:?\d\d)?")
_COMMENT = r"#(?![A-Z/0]+[!?]|N/A)"  # and not a spreadsheet's error


def read_text(source: Source) -> list[Channel]:
    text, encoding = decoded(source.stream.read(_HEAD), source.encoding)
    if "\0" in text:
        raise Refusal(
            f"is neither {encoding} text nor a format that mbt reads: if it is text, give `encoding`."
        )
    source.stream.seek(0)
    if encoding != "utf-8":  # Arrow parses nothing else.
        content = decoded(source.stream.read(), source.encoding)[0].encode()
        return read_utf8(pa.BufferReader(content), source.options)
    # Not mapped into memory: a mapped file that is cut short meanwhile kills the process.
    with pa.OSFile(str(source.path)) if source.path else pa.BufferReader(source.stream.read()) as file:
        return read_utf8(file, source.options)


def _text(content: bytes) -> str:
    return decoded(content, "utf-8")[0]


def read_utf8(file: pa.NativeFile, options: Options) -> list[Channel]:
    head = file.read_at(_HEAD, 0).splitlines(keepends=True)
    if wide.has_captures(head, file.size()):
        return wide.read(_text(file.read_at(file.size(), 0)), options)
    if file.size() > _HEAD:
        head = head[:-1]  # It may be cut.
    lines = _text(b"\n".join(line.rstrip(b"\r\n") for line in head[:_HEAD_LINES])).split("\n")
    layout = layouts.detect(lines, options)
    footer = _footer(file, layout)
    start = sum(map(len, head[: layout.start]))
    size = file.size() - len(footer) - start
    body = file.get_stream(start, size)
    if layout.separator == " " and re.search(rb"(?m)^ | \s|\t", b"".join(head[layout.start : _HEAD_LINES])):
        body = pa.BufferReader(_single_spaced(file.read_at(size, start)))
    first_row = layouts.cells(lines[layout.start], layout.separator)
    try:
        channels = _read_clean(body, size, layout, first_row)
    except pa.ArrowInvalid:
        channels = _read_untidy(file.read_at(size, start), layout, lines[: layout.start])

    stated = layout.settings + settings.in_lines(_text(footer).splitlines())
    dates = [(name, value) for name, value in stated if settings.is_date(name)]
    first_times = [cell for cell in first_row if re.match(r"\d+[-./: ]\w+[-./: ]\d", cell)]
    for channel, unit, own in zip(channels, layout.units, layout.own_settings, strict=True):
        channel.unit = channel.unit or unit
        settings.apply(own, [channel], layout.decimal)
    channels = rows.unstacked(channels, options.channel_column)
    for channel in channels:  # The rows may hold only the time of day, below a title with the date.
        if channel.sheet is None:
            channel.dates += (" ".join(first_times),)
    stated += [("time", cell) for cell in first_times[:1] if len(dates) == 1 and ":" not in dates[0][1]]
    settings.apply(stated, [one for one in channels if one.role == "signal"], layout.decimal)
    return channels


def _footer(file: pa.NativeFile, layout: Layout) -> bytes:
    """The blank lines, comments and words below the last row of data."""
    lines = file.read_at(8192, max(0, file.size() - 8192)).splitlines(keepends=True)
    footer = b""
    for line in reversed(lines[1:]):
        row = layouts.cells(_text(line).strip("\r\n"), layout.separator)
        is_tag = layout.types[0] != "text" and re.match(r"[^\W\d][\w ()]*([:=]|$)", row[0])
        is_data = any(map(headers.is_value, row)) and not re.match(_COMMENT, row[0])
        if is_data and not (is_tag and (len(row) != len(layout.types) or not row[0].isupper())):
            break
        footer = line + footer
    return footer


def _single_spaced(body: bytes) -> pa.Buffer:
    """Columns aligned with blanks, as cells divided by one space."""
    text = np.frombuffer(body.replace(b"\t", b" "), np.uint8)
    text = text[(text != 32) | np.r_[False, text[:-1] > 32]]
    return pa.py_buffer(text[(text != 32) | np.r_[text[1:] > 32, False]])


def _parse(body: pa.NativeFile, layout: Layout, types: list[Any], threads: bool, **parsing: Any) -> pa.Table:
    column_types = {str(i): kind for i, kind in enumerate(types)}
    return csv.read_csv(
        body,
        csv.ReadOptions(column_names=list(column_types), use_threads=threads),
        # A blank line in a single column may be an empty cell, so there it is kept and reported.
        csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=len(types) > 1, **parsing),
        csv.ConvertOptions(
            column_types=column_types, decimal_point=layout.decimal, null_values=headers.EMPTY
        ),
    )


def _channels(table: pa.Table, layout: Layout) -> list[Channel]:
    columns = zip(layout.names, table.columns, layout.types, strict=True)
    return [from_arrow(name, values, kind, layout.decimal) for name, values, kind in columns]


def _read_clean(body: pa.NativeFile, size: int, layout: Layout, first_row: list[str]) -> list[Channel]:
    """One pass straight to numbers. Raises ArrowInvalid at the first odd cell or row."""
    types = [pa.float64() if kind == "number" else pa.large_string() for kind in layout.types]
    for i, cell in enumerate(first_row[: len(types)]):
        if iso := _ISO.fullmatch(cell):
            types[i] = pa.timestamp("ns", "UTC" if iso[2] else None)
    table = _parse(body, layout, types, threads=size > THREADED_BYTES)
    if all(column.null_count for column in table.columns if column.type != pa.large_string()):
        raise pa.ArrowInvalid("Blank rows must be told from cells that say NaN.")
    return _channels(table, layout)


def _read_untidy(body: bytes, layout: Layout, above: list[str]) -> list[Channel]:
    """Pass over lines that hold no data, read every cell as text, and name the first that is wrong."""
    uneven: list[Any] = []
    notes: list[str] = []

    def odd_row(row: Any) -> str:
        is_tag = layout.types[0] != "text" and re.match(r"[A-Za-z][\w ]*[:=]", row.text)  # "Overload: 0"
        if is_tag or not any(map(headers.is_value, layouts.cells(row.text, layout.separator))):
            notes.append(f"A line of text at data row {row.number} was skipped.")
            return "skip"
        uneven.append(row)
        return "error"

    text = _text(_single_spaced(body).to_pybytes() if layout.separator == " " else body)
    text = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n") + "\n"
    # A lone "" is an empty cell. Exports that join tables repeat the header.
    repeated = "".join(f"|{re.escape(line)}" for line in above[-2:] if not layouts.is_blank(line))
    text, skipped = re.subn(rf'(?m)^(?:(?!""\n)[ \t,;|"]*|{_COMMENT}.*{repeated})\n', "", text)
    try:
        types = [pa.large_string()] * len(layout.types)
        table = _parse(pa.BufferReader(text.encode()), layout, types, False, invalid_row_handler=odd_row)
    except pa.ArrowInvalid:
        if not uneven:
            raise
        row = uneven[0]
        detail = f"has {row.actual_columns} cells where the others have {row.expected_columns}"
        if text.endswith(f"\n{row.text}\n"):
            raise cut_short(f"its last row {detail}") from None
        raise Refusal(f"is uneven: data row {row.number} ({row.text[:40]!r}) {detail}.") from None
    channels = _channels(table, layout)
    if skipped and not any(one.dates or headers.kind(one.name) in ("time", "index") for one in channels):
        notes.append(f"Blank rows were skipped ({skipped:,}), and no clock shows if they stand for samples.")
    for channel in channels:
        channel.notes = tuple(dict.fromkeys(notes[:1] + notes[-1:]))
    return channels
