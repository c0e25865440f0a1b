"""A user's own bearings, from a CSV file."""

import csv
import os
from dataclasses import replace
from pathlib import Path

from mbt.core.bearing import GEOMETRY, ORDERS, USER_CATALOGUE, Bearing, catalogue_key, from_fields
from mbt.core.errors import InputError


def load_catalogue(path: str | os.PathLike[str], *, encoding: str = "utf-8") -> dict[str, Bearing]:
    """Read bearings from a CSV file. Their names then work wherever this process takes a bearing.

    Each row has a `name`, and orders, geometry or a `designation`, under the keywords of `Bearing`.

    Returns the file's bearings by name.
    """
    try:
        lines = Path(path).read_text(encoding=encoding).removeprefix("\ufeff").splitlines(keepends=True)
    except (OSError, UnicodeError, LookupError) as error:
        raise InputError(f"Cannot read the catalogue {path}: {error}") from error
    rows = csv.reader(lines, delimiter=max(",;\t", key="".join(lines[:1]).count))
    bearings: dict[str, Bearing] = {}
    try:
        columns = [cell.strip().lower().replace(" ", "_") for cell in next(rows, [])]
        if not {"name", "bearing", "designation"}.intersection(columns):
            raise InputError("The header must have a name column.")
        for row in rows:
            if any(cell.strip() for cell in row[len(columns) :]):
                raise InputError(f"It has {len(row)} cells for {len(columns)} columns.")
            if cells := {key: cell.strip() for key, cell in zip(columns, row, strict=False) if cell.strip()}:
                bearing = _bearing(cells)
                if bearings.setdefault(catalogue_key(bearing.name or ""), bearing) != bearing:
                    raise InputError(f"An earlier line gives {bearing.name} other orders.")
    except (ValueError, csv.Error) as error:
        raise InputError(f"The catalogue {path}, line {rows.line_num}: {error}") from error
    USER_CATALOGUE.update(bearings)
    return {str(bearing.name): bearing for bearing in bearings.values()}


def _bearing(cells: dict[str, str]) -> Bearing:
    name = cells.get("name") or cells.get("bearing") or cells.get("designation")
    if not name:
        raise InputError("The bearing has no name.")
    # No order or diameter needs a thousands separator, so a comma is a decimal one.
    figures = {key: float(cells[key].replace(",", ".")) for key in (*ORDERS, *GEOMETRY) if key in cells}
    return replace(from_fields({**cells, **figures}, cells.get("designation", name)), name=name)
