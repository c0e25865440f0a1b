"""JSON and JSON Lines: arrays at any depth, or a list of rows."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from mbt.io import headers, rows, tables
from mbt.io.channel import MAX_PARSED_BYTES, SHORTEST, Channel, Refusal, within_limits
from mbt.io.source import Source, decoded
from mbt.io.variables import from_variables

_MOST_AXES = 6  # A row's list of up to this many values holds the axes of a sensor.
_MOST_VALUES = 1 << 16  # named values, such as 1,024 channels with 64 settings each


def read_json(source: Source) -> list[Channel]:
    within_limits(size=source.size, most=MAX_PARSED_BYTES)
    text, _ = decoded(source.stream.read(), source.encoding)
    decoder, opening = json.JSONDecoder(), re.compile(r"\S")
    documents, end = [], 0
    while start := opening.search(text, end):
        try:
            document, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            if text.startswith(("//", "/*"), error.pos):
                raise Refusal(
                    f"has a comment in line {error.lineno}, and JSON allows none: delete it."
                ) from None
            raise
        documents.append(document)
    variables: dict[str, Any] = {}
    for name, value in _leaves("", documents[0] if len(documents) == 1 else documents):
        variables[name] = value
        if len(variables) > _MOST_VALUES:
            raise Refusal(f"has over {_MOST_VALUES:,} named values: save each signal as one array.")
    channels = from_variables(variables)
    if max(len(channel.samples) for channel in channels) < SHORTEST:
        raise Refusal(f"holds no array of {SHORTEST} samples or more.")
    if len(documents) == 1 and isinstance(documents[0], dict):
        for channel in channels:
            channel.names = _names(documents[0])
    if any(channel.texts is not None or headers.kind(channel.name) == "channel" for channel in channels):
        return rows.unstacked(channels, source.options.channel_column)
    return channels


def _names(document: dict[str, Any]) -> dict[str, Any]:
    """The asset, point and bearing at the top of a document."""
    names = {}
    for key, value in document.items():
        name = key.strip().lower()
        values = value if name == "bearing" and isinstance(value, list) and len(value) < SHORTEST else [value]
        are_names = all(type(one) in (str, int) and str(one).strip() for one in values)
        if name in ("asset", "point", "bearing") and values and are_names:
            names[name] = list(map(str, values)) if name == "bearing" else str(value)
    return names


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Arrays, columns of text and single values, under dotted names."""
    if isinstance(value, dict) and len(value) >= SHORTEST and all(map(headers.is_value, value)):
        yield from _leaves(name, list(value.values()))  # pandas keys each row by its index.
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(f"{name}.{key}" if name else key, inner)
    elif not isinstance(value, list):
        yield name, tables.capture_in(name, value)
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


def _is_table(items: list[Any]) -> bool:
    """Whether a list holds one sample per item, with named or mixed cells, and not one channel per item."""
    if len(items) < SHORTEST or not isinstance(items[-1], dict | list):
        return False
    if isinstance(items[-1], list):
        return len(items[-1]) < SHORTEST and any(isinstance(cell, str) for row in items for cell in row)
    return all(np.size(getattr(value, "samples", value)) < SHORTEST for _, value in _leaves("", items[-1]))


def _columns(items: list[Any]) -> dict[str, list[Any]]:
    if isinstance(items[-1], dict):
        keys = dict.fromkeys(key for row in items if row for key in row)
        within_limits(channels=len(keys))
        return {key: [row.get(key) if row else None for row in items] for key in keys}
    names = list(map(str, range(len(items[0]))))
    if all(isinstance(cell, str) and not headers.is_value(cell) for cell in items[0]):
        names, *items = items
    return dict(zip(names, map(list, zip(*items, strict=True)), strict=True))


def _array(name: str, values: list[Any]) -> np.ndarray | Channel | None:
    """A list of numbers, of equal lists of them, or of texts. A null is an empty cell."""
    first = next((value for value in values if value is not None), None)
    if isinstance(first, dict):
        return None
    with contextlib.suppress(ValueError, TypeError):
        return np.array(values, float)
    if isinstance(first, list):
        return None
    return (
        np.array(list(map(str, values))) if len(values) < SHORTEST else tables.from_cells(name, values, None)
    )
