"""Tables in Arrow's form: Parquet files, pandas and polars frames, and the columns of parsed text."""

import json
import re
import statistics
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from mbt.core import units
from mbt.io import headers, rows, settings
from mbt.io.channel import SHORTEST, Channel, column, within_limits
from mbt.io.source import Source
from mbt_kernels._cpu.threads import spread

THREADED_BYTES = 4 << 20  # Less text than this is parsed faster by one thread.
_CLOCK = r"(?:(?P<h>\d\d?):)?(?P<m>\d\d?):(?P<s>\d\d(?:[.,]\d+)?)"
# What a logger or a spreadsheet writes in place of a reading
_NO_READING = re.compile(
    rf"(?i)[-+]?(over[-_ ]?(load|flow|range)?|ov[lf]d?|ol|clip(ped)?|saturated|{headers.SHEET_ERROR})"
)
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[iI]nf)$"


def from_arrow(name: str, values: Any, kind: str | None = None, decimal: str = ".") -> Channel:
    """A column as a channel. `kind` is what its cells of text stand for: "number", "time" or "text"."""
    if pa.types.is_dictionary(values.type):  # Arrow cannot unpack the string views that polars keeps in one.
        values = values.cast(pa.dictionary(values.type.index_type, pa.large_string())).cast(pa.large_string())
    if pa.types.is_nested(values.type) or "binary" in str(values.type) or values.type == pa.null():
        return Channel(name, np.empty(0), role="text")
    if "string" not in str(values.type):
        return column(name, _to_numpy(values), utc=bool(getattr(values.type, "tz", None)))
    texts = values.cast(pa.large_string())
    texts = texts.fill_null("") if texts.null_count else texts
    if kind in (None, "text"):  # The first rows may have been words of overload.
        probe = [texts[i].as_py().strip() for i in range(0, len(texts), len(texts) // 64 + 1)]
        kind = column_type(probe if kind is None else probe[2:])  # A title may stand beside the first rows.
        is_overloaded = all(map(_NO_READING.fullmatch, probe))
        if kind == "text" and (is_overloaded or _was_meant_as_signal(name, texts[0].as_py())):
            kind = "number"
    if kind == "number":
        return _from_numerals(name, texts, decimal)
    if kind == "time":
        return Channel(name, _seconds_of_day(texts), "s", resolution=0.0, dates=(texts[0].as_py(),))
    return Channel(name, np.empty(0), role="text", texts=texts)


def _was_meant_as_signal(name: str, first_cell: str) -> bool:
    """Such a column gets a row with its fault, though it holds no number at all."""
    stated = (headers.split_unit(name)[1], headers.split_quantity(first_cell)[1])
    has_unit = any(units.quantity(unit) in (units.ACCELERATION, units.VELOCITY) for unit in stated)
    is_setting = headers.kind(name) or "range" in name.lower()
    return name.lower() in ("x", "y", "z") or (has_unit and not is_setting)


def column_type(cells: list[str]) -> str:
    """What most of some cells hold. A few readings outweigh the words that a sensor in overload writes."""
    types = [kind for cell in cells if (kind := headers.cell_type(cell)) != "empty"]
    readings = {cell for cell in cells if headers.cell_type(cell) == "number"}
    return "number" if len(readings) >= 6 else statistics.mode(types[::-1] or ["empty"])


def _from_numerals(name: str, texts: Any, decimal: str) -> Channel:
    """A word among the numbers costs this channel, and no other."""
    import pyarrow.compute as pc

    texts = pc.utf8_trim(texts, " \t\xa0\x1a")
    spelled = pc.replace_substring(texts, "\u2212", "-")
    if decimal == ",":  # A point is then a thousands mark or a slip, and is reported.
        spelled = pc.replace_substring(pc.replace_substring(spelled, ".", "?"), ",", ".")
    is_number = pc.match_substring_regex(spelled, _NUMBER)
    channel = Channel(name, _to_numpy(pc.cast(pc.if_else(is_number, spelled, None), pa.float64())))
    row = pc.index(pc.or_(is_number, pc.is_in(texts, pa.array(headers.EMPTY))), False).as_py()
    if row >= 0:
        word = texts[row].as_py()[:40]
        channel.problem = f"has {word!r}, which is no number, in column {name!r} at data row {row + 1}."
    return channel


def from_cells(name: str, cells: list[Any], kind: str | None, decimal: str = ".") -> Channel:
    texts = pa.chunked_array([["" if cell is None else str(cell) for cell in cells]], pa.large_string())
    return from_arrow(name, texts, kind, decimal)


def from_list(name: str, text: str, mark: str) -> Channel:
    """A channel from the numbers between some marks. " " stands for any run of blanks."""
    decimal = "," if mark != "," and re.search(r"\d,\d", text[:999]) else "."
    if mark == " ":
        lines = b"\n".join(text.encode().split())
    else:
        lines = text.removesuffix(mark).encode().replace(mark.encode(), b"\n")
    try:
        table = csv.read_csv(
            pa.BufferReader(lines),
            csv.ReadOptions(column_names=["0"], use_threads=len(lines) > THREADED_BYTES),
            csv.ParseOptions(delimiter="\t", ignore_empty_lines=False),
            csv.ConvertOptions(column_types={"0": pa.float64()}, decimal_point=decimal),
        )
    except pa.ArrowInvalid:
        return from_cells(name, lines.decode().split("\n"), "number", decimal)
    return Channel(name, _to_numpy(table[0]))


def capture_in(name: str, cell: Any) -> Any:
    """A channel if the cell lists samples, as "[0.1, 0.2, ...]" and "0,1;0,2;..." do, or else the cell."""
    if not isinstance(cell, str) or len(cell) < 2 * SHORTEST:
        return cell
    text = cell.strip('"[]{}() \r\n').replace(", ", ";")
    mark = next((mark for mark in ";|\t " if mark in text), ",")
    first = text.split(None if mark == " " else mark, SHORTEST)
    if len(first) < SHORTEST or column_type([one.strip() for one in first]) != "number":
        return cell
    return from_list(name, text, mark)


def _to_numpy(values: pa.ChunkedArray) -> np.ndarray:
    """A writable array. Arrow's own conversion uses one thread, and imports pandas."""
    if pa.types.is_decimal(values.type) or pa.types.is_boolean(values.type):
        values = values.cast(pa.float64())
    elif pa.types.is_time(values.type):
        values = values.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    if values.null_count or values.type != pa.float64():
        return np.require(values.to_numpy(), requirements="W")
    chunks = [np.from_dlpack(chunk) for chunk in values.chunks]
    edges = np.cumsum([0, *map(len, chunks)])
    joined = np.frombuffer(pa.allocate_buffer(8 * len(values)), np.float64)  # Its pool has pages ready.
    spread(lambda i, j: np.concatenate(chunks[i:j], out=joined[edges[i] : edges[j]]), len(chunks), grain=4)
    return joined


def _seconds_of_day(stamps: pa.ChunkedArray) -> np.ndarray:
    """Seconds from timestamps. The date is left out, so the order of day and month does not matter."""
    import pyarrow.compute as pc

    parts = pc.extract_regex(stamps, _CLOCK)
    seconds = np.zeros(len(stamps))
    for field, scale in (("h", 3600), ("m", 60), ("s", 1)):
        digits = pc.replace_substring(pc.utf8_lpad(pc.struct_field(parts, field), 1, "0"), ",", ".")
        seconds += scale * pc.cast(digits, pa.float64()).to_numpy()
    known = np.isfinite(seconds)
    seconds[known] = np.unwrap(seconds[known], period=12 * 3600)  # Midnight, or one o'clock on a 12-hour dial
    return seconds


def read_parquet(source: Source) -> list[Channel]:
    from pyarrow import parquet

    with parquet.ParquetFile(source.stream) as file:
        about = file.metadata
        within_limits(channels=about.num_columns)
        groups = [about.row_group(i) for i in range(about.num_row_groups)]
        values = sum(group.column(i).num_values for group in groups for i in range(about.num_columns))
        within_limits(size=max(8 * values, sum(group.total_byte_size for group in groups)))
        table = file.read()
    attrs = json.loads(_metadata(table.schema).get("PANDAS_ATTRS", "{}"))
    return _from_table(table, attrs, source.options.channel_column)


def read_frame(frame: Any, channel_column: str | None) -> list[Channel]:
    """A pandas, polars or Arrow table. A pandas index is a column too, so that it can be the clock."""
    within_limits(channels=len(frame.columns))
    if not hasattr(frame, "attrs"):
        return _from_table(pa.table(frame), {}, channel_column)
    # pandas allows names that repeat, and columns of mixed types. Arrow does not.
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    plain = frame.set_axis([f"#{i}" for i in range(len(names))], axis=1).infer_objects()
    mixed = [name for name in plain if plain[name].dtype == "O" and np.ndim(plain[name].iloc[0]) == 0]
    table = pa.table(plain.astype(dict.fromkeys(mixed, "string")))
    table = table.rename_columns(names + table.column_names[len(names) :])
    return _from_table(table, frame.attrs, channel_column)


def _from_table(table: pa.Table, attrs: dict[str, Any], channel_column: str | None) -> list[Channel]:
    ends = {0, len(table) - 1} if len(table) else ()  # The capture in one of them may be missing.
    if any(isinstance(cell, Channel) for index in ends for cell in _row(table, index).values()):
        within_limits(channels=len(table))
        channels = rows.captures([_row(table, i) for i in range(len(table))])
    else:
        channels = [from_arrow(field.name, values) for field, values in zip(table.schema, table, strict=True)]
        for channel, field in zip(channels, table.schema, strict=True):
            settings.apply(_metadata(field).items(), [channel])
        channels = rows.unstacked(channels, channel_column)
    settings.apply((_metadata(table.schema) | attrs).items(), channels)
    return channels


def _row(table: pa.Table, index: int) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for name, values in zip(table.column_names, table, strict=True):
        cell = values[index]
        if "list" in str(cell.type) and len(getattr(cell, "values", None) or ()) >= SHORTEST:
            cells[name] = from_arrow(name, pa.chunked_array([cell.values]))
        elif pa.types.is_temporal(cell.type):
            cells[name] = cell.cast(pa.string()).as_py() if not pa.types.is_duration(cell.type) else None
        else:
            cells[name] = capture_in(name, cell.as_py())
    return cells


def _metadata(owner: pa.Schema | pa.Field) -> dict[str, Any]:
    return {k.decode(errors="replace"): v.decode(errors="replace") for k, v in (owner.metadata or {}).items()}
