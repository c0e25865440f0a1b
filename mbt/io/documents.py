"""JSON and JSON Lines: arrays at any depth, or a list of rows."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from mbt.io import layout, tables
from mbt.io.channel import MAX_PARSED_BYTES, SHORTEST, Channel, Refusal, within_limits
from mbt.io.source import Source, decoded
from mbt.io.variables import from_variables

_MOST_AXES = 6  # A row's list of up to this many values holds the axes of a sensor.
_MOST_VALUES = 1 << 16  # named values, such as 1,024 channels with 64 settings each


def read_json(source: Source) -> list[Channel]:
    within_limits(size=source.size, most=MAX_PARSED_BYTES)
    text, _ = decoded(source.stream.read(), source.encoding)
    decoder, blank = json.JSONDecoder(), re.compile(r"\s*")
    documents, place = [], 0
    while (place := blank.match(text, place).end()) < len(text):  # type: ignore[union-attr]
        document, place = decoder.raw_decode(text, place)
        documents.append(document)
    variables: dict[str, Any] = {}
    others: dict[str, Channel] = {}  # columns of text
    for name, value in _leaves("", documents[0] if len(documents) == 1 else documents):
        if isinstance(value, Channel):
            others[name] = value
        else:
            variables[name] = value
        if len(variables) > _MOST_VALUES:
            raise Refusal(
                f"has over {_MOST_VALUES:,} named values, which is the limit: save each signal as one array."
            )
    channels = from_variables(variables)
    if max(len(channel.samples) for channel in channels) < SHORTEST:
        raise Refusal(f"holds no array of {SHORTEST} samples or more.")
    names = _names(documents[0]) if len(documents) == 1 and isinstance(documents[0], dict) else {}
    for channel in channels:
        channel.names = names
    return [*channels, *others.values()]


def _names(document: dict[str, Any]) -> dict[str, Any]:
    """The asset, point and bearing at the top of a document."""
    found = {}
    for key, value in document.items():
        name = key.strip().lower()
        values = value if name == "bearing" and isinstance(value, list) and len(value) < SHORTEST else [value]
        if name in ("asset", "point", "bearing") and values and all(map(_is_name, values)):
            found[name] = list(map(str, values)) if name == "bearing" else str(value)
    return found


def _is_name(value: Any) -> bool:
    return type(value) in (str, int) and bool(str(value).strip())


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Arrays and single values, under dotted names."""
    if isinstance(value, dict) and len(value) >= SHORTEST and all(map(_is_row_label, value)):
        yield from _leaves(name, list(value.values()))  # pandas keys each row by its index.
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(f"{name}.{key}" if name else key, inner)
    elif not isinstance(value, list):
        yield name, value
    elif _is_table(value):
        for key, cells in _columns(value).items():
            if isinstance(cells[-1], list) and len(cells[-1]) > _MOST_AXES:
                raise Refusal(
                    f"has {len(cells[-1])} values of {key!r} in each row, which could be as many channels or "
                    "a packet of samples: save each signal as one array."
                )
            yield from _leaves(f"{name}.{key}" if name else key, cells)
    elif (array := _array(name, value)) is not None:
        yield name, array
    else:
        for i, inner in enumerate(value):
            yield from _leaves(f"{name}[{i}]", inner)


def _is_row_label(key: str) -> bool:
    return key.isdigit() or layout.is_value(key)


def _is_table(rows: list[Any]) -> bool:
    """Whether a list holds one sample per item, with named or mixed cells, and not one channel per item."""
    if len(rows) < SHORTEST or not isinstance(rows[-1], dict | list):
        return False
    if isinstance(rows[-1], list):
        return len(rows[-1]) < SHORTEST and any(isinstance(cell, str) for cell in (*rows[0], *rows[-1]))
    return not any(np.size(value) >= SHORTEST for _, value in _leaves("", rows[-1]))


def _columns(rows: list[Any]) -> dict[str, list[Any]]:
    if isinstance(rows[-1], dict):
        keys = dict.fromkeys(key for row in rows if row for key in row)
        within_limits(channels=len(keys))
        return {key: [row.get(key) if row else None for row in rows] for key in keys}
    headed = all(isinstance(cell, str) and not layout.is_value(cell) for cell in rows[0])
    names = rows[0] if headed else map(str, range(len(rows[0])))
    return dict(zip(names, map(list, zip(*rows[headed:], strict=True)), strict=True))


def _array(name: str, values: list[Any]) -> np.ndarray | Channel | None:
    """A list of numbers, of equal lists of them, or of texts. A null is an empty cell."""
    first = next((value for value in values if value is not None), None)
    if isinstance(first, dict):
        return None
    try:
        return np.array(values, float)
    except (ValueError, TypeError):
        if isinstance(first, list):
            return None
    if len(values) < SHORTEST:
        return np.array([str(value) for value in values])
    values = [None if isinstance(value, str) and value in layout.EMPTY else value for value in values]
    with contextlib.suppress(ValueError, TypeError):
        return np.array(values, float)
    if any(isinstance(value, float) for value in values) or not isinstance(first, str):
        word = next(value for value in values if not isinstance(value, int | float | None))
        raise Refusal(f"has {str(word)[:40]!r}, which is no number, in {name!r}.")
    kind = "time" if layout.cell_type(first) == "time" else "text"
    texts = pa.chunked_array([[None if value is None else str(value) for value in values]], pa.string())
    return tables.from_arrow([name], [texts], [kind])[0]
