"""How a text table is laid out: its separator, decimal mark, title rows, names and units."""

import csv
import itertools
import re
import statistics
from dataclasses import dataclass

from mbt.core import units
from mbt.core.options import NONE, Options
from mbt.io import headers, settings
from mbt.io.channel import Refusal, within_limits
from mbt.io.headers import SHEET_ERROR, cell_type, is_value
from mbt.io.tables import column_type

NO_NUMBERS = "holds no rows of numbers. If it does, give its `separator` and `header`."
_SEPARATORS = ",;\t| "
_COMMENT_MARK = r"(?i)^\s*(#+|%+|//{})\s*((headers?|columns|fields)\s*[:,=]\s*)?"
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+")
_SPOILT = re.compile(rf"{SHEET_ERROR}|(?:[^\W\d]+\.? )?[^\w#]?\d+[.,\uff0e]\d+\W?")  # or "<0.5"


@dataclass
class Layout:
    separator: str  # " " stands for any run of blanks
    decimal: str
    start: int  # lines above the first row of data
    types: list[str]  # per column: "number", "time" or "text"
    names: list[str]
    units: list[str | None]
    own_settings: list[list[settings.Setting]]  # per column, such as its sensitivity
    settings: list[settings.Setting]


def cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(line.split())
    if '"' in line:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    return [cell.strip() for cell in line.split(separator)]


def is_blank(line: str) -> bool:
    return not line.strip(_SEPARATORS + '"\x1a')


def detect(lines: list[str], options: Options) -> Layout:
    """The layout, from the first lines of a file. The last of them are taken to be data."""
    filled = [line for line in lines if not is_blank(line)]
    # Two stretches, so that neither a long title nor a footer decides.
    sample = filled[len(filled) // 2 :][:8] + filled[-8:] if len(filled) > 16 else filled
    separator = options.separator or _separator(sample, filled)
    rows = [row for line in sample if any(map(is_value, row := cells(line, separator)))]
    if not rows:
        raise Refusal(NO_NUMBERS)
    width = statistics.mode([len(row) for row in reversed(rows)])
    within_limits(channels=width)
    rows = [row for row in rows if len(row) == width]
    types = [column_type(list(column)) for column in zip(*rows, strict=True)]

    start = _first_data_line(lines, separator, types)
    given_names: list[str] = []
    if isinstance(options.header, int):
        start, given_names = _below_header(lines, options.header, separator, width)
    # Oscilloscopes write their settings beside the first rows, in columns that are empty further down.
    first_rows = [row for line in lines[start : start + 64] if len(row := cells(line, separator)) == width]
    for i, kind in enumerate(types):
        if kind == "empty":
            types[i] = "text" if any(cell_type(row[i]) == "text" for row in first_rows) else "number"
    decimal = _decimal_mark(rows + first_rows, separator)

    comment = _COMMENT_MARK.format("" if separator == ";" else "|;")
    above = [re.sub(comment, "", line) for line in lines[:start] if not is_blank(line)]
    headings = [heading for line in above if (heading := _heading(line, separator, width))]
    if options.header == NONE:
        headings = []
    names, own_units, own_settings = _columns(headings, given_names, width)
    for i, unit in enumerate(own_units):
        if units.quantity(unit) in units.MOTION:  # It gets a row, though it may hold nothing but words.
            types[i] = "number"
    filled_width = max(i + 1 for row in rows for i, cell in enumerate(row) if cell)
    stated = settings.in_lines(above) + _stacked_settings(above, separator, names[:filled_width])
    given = {name for name, value in stated if is_value(str(value))}
    names[filled_width:] = ["" if name in given or "=" in name else name for name in names[filled_width:]]
    names = [name or str(i) for i, name in enumerate(names)]
    return Layout(separator, decimal, start, types, names, own_units, own_settings, stated)


def _stacked_settings(lines: list[str], separator: str, columns: list[str]) -> list[settings.Setting]:
    """Names in one row with their values below, on their own or beyond the names of the `columns`."""
    stated: list[settings.Setting] = []
    for upper, lower in itertools.pairwise(lines):
        names, values = cells(upper, separator), cells(lower, separator)
        are_names = len(names) > 1 and not any(map(is_value, names)) and not settings.is_stated_in(upper)
        if are_names and any(map(is_value, values)):
            first = len(columns) if names[: len(columns)] == columns else 0
            stated += zip(names[first:], values[first:], strict=False)
    return stated


def _separator(sample: list[str], lines: list[str]) -> str:
    """The mark that leaves the most characters in cells that are numbers or times."""
    marks = [mark for mark in _SEPARATORS if mark == ";" or any(mark in line for line in sample)]
    values = {mark: [c for line in sample for c in cells(line, mark) if is_value(c)] for mark in marks}
    separator = max(marks, key=lambda mark: sum(map(len, values[mark])))
    if not all(map(is_value, sample[1:])):
        return separator
    pairs = [re.fullmatch(r"\s*(-?[1-9]\d*|0),(-?[1-9]\d*|0)\s*", line) for line in lines if is_value(line)]
    if not pairs or not all(pairs):
        return separator
    # Rows such as "12,34" are two numbers below two names, and one number below one name.
    header = lines[: lines.index(next(filter(is_value, lines)))][-1:]
    if header and not settings.is_stated_in(header[0]):
        return "," if len(cells(header[0], ",")) == 2 and not headers.split_unit(header[0])[1] else ";"
    raise Refusal(
        f"has rows such as {sample[-1].strip()!r}: give `separator` as 'comma' if they hold two numbers, "
        "or as 'semicolon' if they hold one with a decimal comma."
    )


def _decimal_mark(rows: list[list[str]], separator: str) -> str:
    numbers = []
    for column in zip(*rows, strict=True):
        marked = [cell for cell in column if ("," in cell or "." in cell) and cell_type(cell) == "number"]
        whole = [cell for cell in column if cell.lstrip("-").isdigit() and len(cell) > 2]
        # Read as a decimal, the "1,921" among whole numbers would be a thousand times too small.
        if whole and marked and all(_GROUPED.fullmatch(cell) for cell in marked):
            raise Refusal(
                f"has {marked[0]!r} in a column of whole numbers such as {whole[0]!r}, so its mark may "
                "group thousands: save the numbers without a thousands separator."
            )
        numbers += marked
    if not numbers:  # Semicolons are then the sign of decimal commas further down.
        return "," if separator == ";" and len(rows[0]) > 1 else "."
    return "," if 2 * sum("," in cell for cell in numbers) > len(numbers) else "."


def _below_header(lines: list[str], header: int, separator: str, width: int) -> tuple[int, list[str]]:
    """The first line of data below the row that the user names, and that row's cells."""
    below = [i for i, line in enumerate(lines) if not is_blank(line)][header:]
    start = next((i for i in below[1:] if is_value(next(filter(None, cells(lines[i], separator))))), None)
    if len(below) < 2:
        raise Refusal(f"has no data below row {header}: give another `header`, counted from 0.")
    names = cells(lines[below[0]].lstrip("#% "), separator) + [""] * width
    return below[1] if start is None else start, names[:width]


def _first_data_line(lines: list[str], separator: str, types: list[str]) -> int:
    def agreement(line: str) -> tuple[int, int]:
        """Of the cells that should be numbers or times, how many are, and how many are something else."""
        row = cells(line, separator)
        if any(row[len(types) :]) or (len(row) == 1 and len(types) > 1):
            return 0, 0
        pairs = [(cell_type(cell), kind) for cell, kind in zip(row, types, strict=False)]
        fits = [own == kind for own, kind in pairs if kind in ("number", "time") and own != "empty"]
        return fits.count(True), fits.count(False)

    def is_spoilt(line: str) -> bool:
        row = cells(line, separator)
        is_gone = all((cell in headers.EMPTY and cell[:1] != "-") or _SPOILT.fullmatch(cell) for cell in row)
        return len(row) == len(types) and is_gone and bool(line.strip(_SEPARATORS))

    for i, line in enumerate(lines):
        fitting, wrong = agreement(line)
        row = cells(line, separator)
        # A title row opens with a name, unlike a row of data with a bad cell.
        is_title = wrong and cell_type(row[0]) == "text" and not re.search(rf"^{SHEET_ERROR}|\d$", row[0])
        if not fitting or is_title or (types[0] != "text" and settings.is_stated_in(line)):
            continue
        below = [line for line in lines[i + 1 : i + (64 if wrong else 4)] if not is_blank(line)]
        if any(fitting == 0 and wrong > 1 for fitting, wrong in map(agreement, below)):  # The names follow.
            continue
        numbered = [cell for cell in row if cell]  # pandas names unnamed columns 0, 1, 2.
        is_counting = len(row) > 1 and numbered == list(map(str, range(len(numbered))))
        if is_counting and below and not any(map(str.isdigit, cells(below[0], separator)[-len(numbered) :])):
            continue
        if row == ["0"] and i == 0 and _stays_clear_of_zero(lines[1:]):  # and a lone column 0
            continue
        while i and is_spoilt(lines[i - 1]) and not settings.is_stated_in(lines[i - 1]):
            i -= 1
        return i
    raise Refusal(NO_NUMBERS)


def _stays_clear_of_zero(lines: list[str]) -> bool:
    return len({line.startswith("-") for line in lines}) == 1 and "0" not in lines


def _heading(line: str, separator: str, width: int) -> list[str] | None:
    """The cells of a line above the data, if it has one for each column."""
    splits = [cells(line, separator)]
    if separator == " ":  # Names may hold spaces, and NumPy's users write their header with commas.
        splits += [re.split(mark, line.strip()) for mark in (r"\s+(?![\s(\[])", r"\s{2,}|\t", r"\s*,\s*")]
    for row in splits:
        if width > 2 and len(row) == width - 1 and separator != " " and all(row):
            row = [*row, ""]  # No name stands above a trailing separator.
        labels = [cell for cell in row[:width] if cell]
        # An oscilloscope goes on beyond its columns with "Start" and "Increment", and their values below.
        has_more = any(row[width:]) and not any(headers.kind(c) == "step" or is_value(c) for c in row[2:])
        is_setting = len(labels) <= 2 and settings.is_stated_in(line) and not row[2:3]
        if len(row) >= width and not has_more and not is_setting and len(labels) >= min(2, width - 1):
            return row[:width]
    return None


def _columns(
    rows: list[list[str]], names: list[str], width: int
) -> tuple[list[str], list[str | None], list[list[settings.Setting]]]:
    """Each column's name, unit and settings. A setting's row opens with its name, as "Gain,1.5,0.1" does."""
    unit_cells: list[set[str]] = [set() for _ in range(width)]
    own_settings: list[list[settings.Setting]] = [[] for _ in range(width)]
    naming: list[list[str]] = []
    titled = None  # the row that calls itself that of the names
    for row in rows:
        values = [cell for cell in row[1:] if cell]
        is_unit_row = headers.kind(row[0]) == "unit" and any(map(headers.is_unit, values))
        is_titled = re.fullmatch(r"(?i)legend|channel|.*(name|label|title)s?", row[0])
        has_decimals = any(re.match(r"[-\d]+[.,]\d", cell) for cell in values)
        if is_unit_row or _are_units(row, is_below_names=bool(naming or titled)):
            for i, cell in enumerate(row):
                if cell_type(cell) == "text" and headers.kind(cell) not in ("unit", "index"):
                    unit_cells[i].add(headers.unit_text(cell))
        elif is_titled and width > 2 and row is not rows[-1]:
            titled = ["", *row[1:]]
        elif row == ["-"] or len(set(values)) < len(values) or has_decimals:
            naming.insert(0, row)  # Names seldom repeat or have decimals, so it is the last choice.
        else:
            naming.append(row)
        for column, cell in zip(own_settings[1:], row[1:], strict=True):
            if is_value(headers.split_quantity(cell)[0]):
                column.append((row[0].replace(".", " "), cell))
    if naming and naming[-1] == rows[-1]:
        first = naming[-1][0]
        if headers.kind(first) in ("time", "index") or headers.split_unit(first)[1]:
            titled = naming[-1]
    own_units = [stated.pop() if len(stated) == 1 else None for stated in unit_cells]
    return names or titled or (naming[-1] if naming else [""] * width), own_units, own_settings


def _are_units(row: list[str], is_below_names: bool) -> bool:
    labels = [cell for cell in row if cell and not is_value(cell)]
    if any(headers.kind(cell) == "time" and headers.split_unit(cell)[0] for cell in labels):
        return False
    if any(len(cell) == 1 and cell.isupper() and not headers.is_unit(cell) for cell in labels):
        return False  # "H", "V" and "A" are directions.
    sure = [cell for cell in labels if headers.is_surely_unit(cell) or cell[0] in "[("]
    if is_below_names and sure:  # Below a row of names, "A" and "N" are units too.
        return 2 * sum(cell in sure or headers.is_unit(cell) for cell in labels) >= len(labels)
    return bool(sure) and sure == labels
