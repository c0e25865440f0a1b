"""A CSV with one row per signal: its file, and the options and labels that go with it."""

import csv
import dataclasses
import io
import itertools
import os
import re
from pathlib import Path
from typing import Any

from mbt.core import units
from mbt.core.bearing import GEOMETRY, ORDERS, Bearing, as_bearing, from_fields
from mbt.core.bearing_names import is_accessory
from mbt.core.errors import InputError, positive
from mbt.core.options import LAYOUT, Options
from mbt.io import dates, headers, source
from mbt.io.channel import Refusal
from mbt.io.entry import Entry

MAX_BYTES = 256 << 20  # about two million rows
_TELLING = ("channel", "bearing", "asset", "label", "unit", "group", "specimen", *ORDERS)
# A recording's own title rows have words such as these, so they do not show that a table is a manifest.
_FURTHER = (
    *("point", "date", "time", "timestamp", "tacho", "pulses", "iso_class", "sensitivity", "rotating_ring"),
    *(*LAYOUT, "time_format", "ignore", *GEOMETRY),
)
_COLUMNS = {
    **dict.fromkeys(("file", "filename", "filepath", "path"), "file"),
    **{name.replace("_", ""): name for name in (*_TELLING, *_FURTHER)},
    **{"rate": "fs", "machine": "asset", "bearings": "bearing", "datetime": "timestamp"},
}
_WHOLE = ("channel", "tacho", "pulses", "bearing", "header", "time_column", "channel_column", "ignore")
_BLANK = {"", "nan", "n/a", "na", "null", "-"}


@dataclasses.dataclass
class Header:
    line: int  # lines above it
    separator: str
    columns: list[str | None]  # what each column gives, or None if it is not one of ours
    units: list[str | None]


def header(entry: Entry) -> Header | None:
    """The header row, if the file is a table with a column of file names."""
    try:
        lines = source.decoded(source.beginning(entry.path, 8192), entry.encoding)[0].splitlines()[:20]
    except Refusal:  # Reading it as a recording will give the cause.
        return None
    for i, line in enumerate(lines):
        if not re.search("file|path", line, re.IGNORECASE) or "\0" in line or line.lstrip()[0] in "[{":
            continue
        for separator in ",;\t|":
            names = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            columns = [_column(name) for name in names]
            # "File,run7.csv" in a recording's title rows names one column of ours, and has no list below it.
            below = [cell.strip('" ') for row in lines[i + 1 : i + 2] for cell in row.split(separator)]
            if "file" not in columns:
                continue
            named = [entry.path.parent / cell for cell in below[columns.index("file") :][:1] if cell]
            if (
                len(set(columns) - {None, *_FURTHER}) > 1
                or any(os.path.isfile(path) and path != entry.path for path in named)  # noqa: PTH113
                or (i == 0 and any(re.search(r"\.[A-Za-z]\w*$", c) for c in below))
            ):
                return Header(i, separator, columns, [headers.split_unit(name)[1] for name in names])
    return None


def _column(name: str) -> str | None:
    if (kind := headers.kind(name)) in ("fs", "rpm"):
        return kind
    return _COLUMNS.get("".join(headers.words(headers.split_unit(name)[0])))


def read(whole: Entry, heading: Header) -> list[Entry]:
    """One entry per row. `whole` is the manifest itself, with the options that fill its empty cells."""
    try:
        content = source.beginning(whole.path, MAX_BYTES + 1)
    except Refusal as refusal:
        raise InputError(f"{whole.source} {refusal}") from refusal.__cause__
    if len(content) > MAX_BYTES:
        raise InputError(f"{whole.source} is over the limit of {MAX_BYTES >> 20} MiB for a manifest.")
    for column in set(heading.columns) - {None}:
        if heading.columns.count(column) > 1:
            raise InputError(f"{whole.source} has two columns that give the {column}: keep one.")
    text = io.StringIO(source.decoded(content, whole.encoding)[0], newline="")
    reader = csv.reader(
        itertools.islice(text, heading.line + 1, None), delimiter=heading.separator, skipinitialspace=True
    )
    try:
        rows = [
            (heading.line + 1 + reader.line_num, row)
            for row in reader
            if any(cell.strip() for cell in row) and not row[0].startswith(("# ", "```"))
        ]
    except csv.Error as error:
        raise InputError(f"{whole.source} has an unclosed quote or a huge cell ({error}).") from error
    if not rows:
        raise InputError(f"{whole.source} is a manifest with no rows.")
    day_first = dates.day_comes_first(_when(_cells(heading, row)) for _, row in rows)
    archive = None if (stored := whole.stored) == whole.path else stored
    return [_entry(whole, heading, row, line, day_first, archive) for line, row in rows]


def _cells(heading: Header, row: list[str]) -> dict[str, str]:
    return {
        column: cell.strip()
        for column, cell in zip(heading.columns, row, strict=False)
        if column and cell.strip().lower() not in _BLANK
    }


def _when(cells: dict[str, str]) -> str:
    names = ["timestamp"] if "timestamp" in cells else ["date", "time"]
    return " ".join(dates.from_serial(cells[name]) for name in names if name in cells)


def _entry(
    whole: Entry, heading: Header, row: list[str], line: int, day_first: bool | None, archive: Path | None
) -> Entry:
    cells = _cells(heading, row)
    where = f"{whole.path.name}, line {line}"
    time, no_time = None, None
    if when := _when(cells):  # A diagnosis needs no time, so a wrong one does not cost the row.
        try:
            time_format = whole.for_all.under(Options.of(time_format=cells.get("time_format"))).time_format
            if not (time := dates.parse(when, day_first, time_format)):
                raise dates.UnclearDate(f"has {when!r}, which is no date")
        except ValueError as unclear:
            no_time = f"Its row in {where}, {unclear}: write it as 2024-02-01 09:30, or give `time_format`."
    for column in _WHOLE:
        if re.fullmatch(r"\d+[.,]0", cells.get(column, "")):  # Beside an empty cell, pandas writes 6205.0.
            cells[column] = cells[column][:-2]
    name = cells.get("file", "").replace("\\", "/")
    is_garbled = "\ufffd" in "".join(cells.values())
    given = Options(
        channel=cells.get("channel"), asset=cells.get("asset"), point=cells.get("point"), time=time
    )
    entry = dataclasses.replace(
        whole,
        path=whole.path.parent / name,
        source=str(Path(whole.source).parent / name) if name else whole.source,
        given=given,
        no_time=no_time,
        notes=(f"{whole.path.name}: {source.garbled(whole.encoding)}",) if is_garbled else (),
        manifest=whole.path,
        label=cells.get("label"),
        group=cells.get("group") or cells.get("specimen") or cells.get("asset"),
    )
    try:
        if not name or "\n" in name or "\0" in name:
            raise ValueError("it names no file, or has an unclosed quote")
        if archive and not Path(os.path.normpath(entry.path)).is_relative_to(os.path.normpath(archive)):
            raise ValueError(f"{name!r} leads out of the archive")
        if any(cell.strip() for cell in row[len(heading.columns) :]):
            raise ValueError(f"it has {len(row)} cells, which is too many; quote any with a separator")
        return dataclasses.replace(entry, given=_options(cells, heading)._replace(time=time))
    except ValueError as error:
        return dataclasses.replace(entry, problem=f"has a wrong row in {where}: {str(error).rstrip('.')}.")


def _quantity(what: str, cell: str, heading: Header) -> float:
    """A rate in hertz or a speed in rpm."""
    natural = "hz" if what == "fs" else "rpm"
    text, unit = headers.split_quantity(cell)
    unit = (unit or heading.units[heading.columns.index(what)] or natural).lower()
    if unit not in units.HERTZ:
        raise ValueError(f"{what} {cell!r} is not a number of {natural}")
    # 3.585 is an order and 25.600 kHz a rate, but a bare 1.797 may be 1797 rpm.
    decimal = "." if heading.separator == "," else None
    if unit != natural or re.match(r"\d{3}[.,]", text):
        decimal = "," if "," in text and "." not in text else "."
    return round(positive(what, headers.number(text, decimal)) * units.HERTZ[unit] / units.HERTZ[natural], 6)


def _options(cells: dict[str, str], heading: Header) -> Options:
    fields: dict[str, Any] = {name: cells[name] for name in cells.keys() & set(Options._fields) - {"time"}}
    if "fs" in cells:
        fields["fs"] = _quantity("fs", cells["fs"], heading)
    if "rpm" in cells:
        *low, high = cells["rpm"].split(":", 1)
        unit = headers.split_quantity(high)[1]  # "15:30 Hz" gives it once for both.
        ends = [
            _quantity("rpm", end if headers.split_quantity(end)[1] else end + unit, heading)
            for end in (*low, high)
        ]
        fields["rpm"] = tuple(ends) if low else ends[0]
    if cells.get("pulses", "").isdecimal():
        fields["pulses"] = int(cells["pulses"])
    fields["bearing"] = _bearings(cells)
    return Options.of(**fields)._replace(pulses=fields.get("pulses"))


def _bearings(cells: dict[str, str]) -> list[Bearing] | None:
    """The row's bearing by its orders or geometry, or else those that it names between ";", "+" or "and"."""
    values: dict[str, Any] = {
        key: headers.number(cells[key], "," if "," in cells[key] else ".")
        for key in (*ORDERS, *GEOMETRY)
        if key in cells
    }
    ring = {key: cells[key] for key in ("rotating_ring",) if key in cells}
    if values:
        return [from_fields(values | ring, cells.get("bearing"))]
    cell = cells.get("bearing", "")
    marks = r"[;|+&]|\band\b" if "=" in cell else r"[,;|+&]|\band\b"  # Commas part the values of one bearing.
    names = [name.strip() for name in re.split(marks, cell) if name.strip()]
    names = [name for name in names if not is_accessory(name)]  # such as the sleeve in "22220 EK + H 320"
    return [from_fields(ring, name) if ring else as_bearing(name) for name in names] or None
