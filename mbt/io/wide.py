"""Text with a capture in each row: its samples are listed in one cell, or fill the rest of the row."""

import re
from typing import Any

import numpy as np

from mbt.core.options import NONE, Options
from mbt.io import headers, rows, settings, tables
from mbt.io.channel import SHORTEST, Channel, within_limits

_MARKS = ("\t", ";", "|", ",", " ")
_WIDEST_TABLE = 500  # A row of more numbers than this is a capture, however many rows there are.
_LEADING = 16  # cells that may describe a row before its samples begin


def has_captures(head: list[bytes], size: int) -> bool:
    """Whether the rows of a file of `size` bytes are much longer than there are many of them."""
    line = max(head[-3:], key=len, default=b"")
    count = len(re.findall(rb"\d[,;\t| ]+[-+]?\d", line[: 1 << 16])) * max(1, len(line) >> 16)
    if re.search(rb"\d,\d+[;\t| ]", line):  # Decimal commas count twice.
        count //= 2
    return count >= SHORTEST and count > min(size / len(line), _WIDEST_TABLE)


def read(text: str, options: Options) -> list[Channel]:
    text = text.replace("\r", "\n")
    if '"' in text:  # A quoted cell may run over several lines.
        text = re.sub(r'"(?<![^,;\t|\n]")[^"]*"', lambda cell: cell[0].replace("\n", " "), text)
    lines = [line for line in text.split("\n") if re.search(r"[^\W_]", line)]
    start = next(
        i for i, line in enumerate(lines) if len(re.findall(r"\d\W+\d", line[:9999])) >= SHORTEST // 2
    )
    header = options.header
    if header is None and len(lines) > start + 1 and re.search(r"\b0\W+1\W+2\W+3\W+4\W+5\b", lines[start]):
        header = start  # It numbers the samples.
    elif header is None:
        above = [i for i in range(start) if not settings.is_stated_in(lines[i])]
        header = max(reversed(above), key=lambda i: _known_names(lines[i]), default=None)
    heading = ""
    if header != NONE and header is not None:
        heading, start = "".join(lines[int(header) :][:1]).lstrip("# "), max(start, int(header) + 1)
    shared = [mark for mark in _MARKS[:-1] if mark in heading and mark in lines[-1]]
    separator = options.separator or next(iter(shared + [m for m in _MARKS if m in lines[start]]))
    names = [name.strip() for name in _cells(heading, separator)] if shared else []
    data = [line for line in lines[start:] if not line.startswith("#")]
    within_limits(channels=len(data))
    decimal = "." if separator == "," else None
    channels = rows.captures([_row(line, names, separator) for line in data], decimal)
    settings.apply(settings.in_lines(lines[:start]), channels)
    return channels


def _known_names(line: str) -> int:
    return sum(headers.kind(name) is not None for name in re.split("[,;\t|]", line)[:SHORTEST])


def _cells(line: str, separator: str, most: int = -1) -> list[str]:
    """Beyond `most` cells, the last may hold the rest of the line."""
    if '"' in line or "[" in line:
        mark = re.escape(separator)
        cells = re.findall(rf'(?:^|{mark}) *("[^"]*"|\[[^]]*]|[^{mark}]*)', line)
        return [cell.strip('" ') for cell in cells]
    return line.rstrip(f"{separator} ").split(None if separator == " " else separator, most)


def _row(line: str, names: list[str], separator: str) -> dict[str, Any]:
    cells = _cells(line, separator, len(names) + 1024)
    if len(cells) < SHORTEST:
        names = names or [_name_of(cell, i) for i, cell in enumerate(cells)]
        return {name: tables.capture_in(name, cell.strip()) for name, cell in zip(names, cells, strict=False)}
    first, last = _sample_span(cells, names)
    beside = [*range(first), *range(last, len(cells))]
    row = {names[i] if i < len(names) else _name_of(cells[i], i): cells[i].strip() for i in beside}
    name = names[first] if first == len(names) - 1 else ""
    return row | {"samples": tables.from_list(name, separator.join(cells[first:last]), separator)}


def _name_of(cell: str, column: int) -> str:
    """What a cell that has no header gives."""
    kind = headers.cell_type(cell.strip())
    if kind == "text":
        return f"{column}.channel"
    return "time" if kind == "time" else str(column)


def _sample_span(cells: list[str], names: list[str]) -> tuple[int, int]:
    """Which cells of a row are its samples."""
    if len(names) >= SHORTEST:  # Their names are numbered alike.
        forms = [re.sub(r"[-+.,\d]+(e-?\d+)?", "", name.strip()) for name in names]
        columns = [i for i, form in enumerate(forms) if form == forms[len(forms) // 2]]
        return max(columns[0], int(not names[0])), min(columns[-1] + 1, len(cells))
    if names:  # The last name is theirs, unless it is one more setting.
        is_setting = headers.kind(names[-1]) not in (None, "index") or settings.is_date(names[-1])
        return len(names) if is_setting else len(names) - 1, len(cells)
    words = [
        i for i, cell in enumerate(cells[:_LEADING]) if headers.cell_type(cell.strip()) in ("text", "time")
    ]
    first = words[-1] + 1 if words else 0
    # With no header, only its size can tell a Unix time or a rate from a sample.
    sizes = np.abs(tables.from_list("", ";".join(cells[first:1024]), ";").samples)
    outliers = np.flatnonzero(sizes[:_LEADING] > 100 * np.nanmax(sizes[_LEADING:]))
    return first + (outliers[-1] + 1 if len(outliers) else 0), len(cells)
