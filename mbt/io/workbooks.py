"""Excel and OpenDocument workbooks. Each sheet is read as the text that it would be saved as."""

import csv
import io
import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from mbt.io import layout, settings, wide
from mbt.io.channel import (
    MAX_PARSED_BYTES,
    SHORTEST,
    Channel,
    Refusal,
    library,
    within_limits,
    within_packing,
)
from mbt.io.source import Source, unzipped
from mbt.io.text import read_utf8


def read_workbook(source: Source) -> list[Channel]:
    calamine = library("python_calamine")
    within_limits(size=source.size, most=MAX_PARSED_BYTES)
    if zipfile.is_zipfile(source.stream):
        with zipfile.ZipFile(source.stream) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            within_packing(unpacked, source.size, MAX_PARSED_BYTES)
            for member in archive.infolist():  # The library would not hold a member to its declared size.
                unzipped(archive, member)
    source.stream.seek(0)
    tables: dict[str, list[Channel]] = {}
    options = source.options._replace(separator="\t")
    titles: list[str] = []
    refusals = []
    with calamine.CalamineWorkbook.from_filelike(source.stream) as book:
        for about in book.sheets_metadata:
            if about.typ != calamine.SheetTypeEnum.WorkSheet:
                continue
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
            within_limits(size=32 * sheet.height * sheet.width, most=MAX_PARSED_BYTES)
            text = _text(sheet.iter_rows(preserve_errors=True) if sheet.height else [], calamine.CellError)
            if sheet.height < SHORTEST and not wide.has_captures(text.encode().splitlines(), len(text)):
                titles += text.splitlines()
                continue
            try:
                tables[about.name] = read_utf8(pa.BufferReader(text.encode()), options)
            except Refusal as refusal:
                refusals.append((about.name, str(refusal)))
    if not tables and not refusals:
        raise Refusal(f"has no sheet with {SHORTEST} rows or more, so it holds no recording.")
    for name, cause in refusals:
        if not tables or cause != layout.NO_NUMBERS:  # It keeps a row of its own beside the others.
            tables[name] = [Channel("", np.empty(0), problem=f"has a sheet {name!r} that {cause}")]
    for name, channels in tables.items():
        settings.apply(settings.in_lines(titles), channels, ".")
        for channel in channels:
            channel.sheet = f"{name}/{channel.sheet}"
            if len(tables) > 1:
                channel.name = f"{name}/{channel.name}".rstrip("/")
    return [channel for channels in tables.values() for channel in channels]


def _text(rows: Iterable[list[Any]], error: type) -> str:
    def shown(cell: Any) -> Any:
        if isinstance(cell, float):
            return int(cell) if cell.is_integer() else cell
        return cell.value if isinstance(cell, error) else " ".join(str(cell).split())  # type: ignore[attr-defined]

    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(shown, row) for row in rows)
    return text.getvalue()
