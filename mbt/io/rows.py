"""Tables whose channels are not their columns: a capture in each row, or a column that names the channel."""

import re
import unicodedata
from dataclasses import replace
from typing import Any

import numpy as np

from mbt.core.options import NONE, name_key
from mbt.io import choice, clock, headers, settings
from mbt.io.channel import MAX_CHANNELS, SHORTEST, Channel, Refusal, is_whole, wavers, within_limits

_AXES = ("time", "rpm", "fs", "step")
_MOST_CALIBRATIONS = 16  # A column of more values holds samples, as "x (counts/g)" may.
_RUN = re.compile(r"(file|run|capture|record(ing)?|trial|segment|label|class|fault)(name|id|no)?")


def captures(rows: list[dict[str, Any]], decimal: str | None = None) -> list[Channel]:
    """A channel for each Channel among a row's cells, with the other cells as its name and settings."""
    channels = []
    keys = dict.fromkeys(key for row in rows for key, cell in row.items() if isinstance(cell, Channel))
    for number, row in enumerate(rows):
        problem = f"has too few samples in data row {number + 1}."
        waves = [
            row[key] if isinstance(row.get(key), Channel) else Channel(key, np.empty(0), problem=problem)
            for key in keys or [""]
        ]
        cells = {key: cell for key, cell in row.items() if isinstance(cell, str | int | float) and cell != ""}
        title = " ".join(str(cell) for key, cell in cells.items() if headers.kind(key) == "channel")
        measured = [wave for wave in waves if headers.kind(wave.name) != "time"]
        settings.apply(cells.items(), waves, decimal)
        for wave in measured:
            stem, unit = headers.split_unit(wave.name)
            untitled = stem if wave.dates and stem else str(number)  # Dates tell captures of one name apart.
            if len(measured) > 1:
                wave.name = f"{title} {wave.name}".strip()
            else:
                wave.unit, wave.name = wave.unit or unit, title or untitled
            wave.names = {key.lower(): str(cells[key]) for key in cells if key.lower() in ("asset", "point")}
        for wave in waves:
            wave.sheet = str(number) if len(waves) > 1 else None  # A lone row of times serves the others.
        channels += waves
        within_limits(channels=len(channels))
    return channels


def unstacked(table: list[Channel], channel_column: str | None) -> list[Channel]:
    """The channels of a table in which some columns may say whose sample each row holds."""
    stated = [column for column in table if _is_setting(column)]
    for column in stated:
        column.role = "spare" if column.texts is None else "text"
    if channel_column is None:
        has_clock = any(_is_unbroken_clock(column) for column in table)
        keys = [column for column in table if column not in stated and _is_key(column, table, has_clock)]
    else:
        keys = [] if channel_column == NONE else choice.several(table, channel_column)
    if not keys:
        settings.apply(_settings(stated, slice(None)), [one for one in table if one.role == "signal"])
        return table
    codes = _codes(keys[0])
    for key in keys[1:]:
        codes = np.unique(codes * len(codes) + _codes(key), return_inverse=True)[1]
    within_limits(channels=int(codes.max()) + 1)
    order = np.argsort(codes.astype(np.int16), kind="stable")
    groups = sorted(np.split(order, np.cumsum(np.bincount(codes))[:-1]), key=lambda rows: rows[0])
    columns = [one for one in table if one not in keys + stated and len(one.samples) == len(codes)]
    columns = [one for one in columns if headers.kind(one.name) in _AXES or not _is_idle(one, groups)]
    measured = [one for one in columns if _is_measured(one, max(groups, key=len))]
    channels: list[Channel] = []
    for rows in groups:
        title = " ".join(_cell(key, rows[0]) for key in keys)
        group = []
        for column in columns:
            part = replace(column, samples=column.samples[rows], sheet=f"{column.sheet}/{title}")
            if column in measured and len(measured) == 1:
                part.name, part.unit = title, column.unit or headers.split_unit(column.name)[1]
            elif column in measured:
                part.name = f"{title} {column.name}"
            group.append(part)
        settings.apply(_settings(stated, rows), group)
        channels += group
        within_limits(channels=len(channels))
    return channels


def _is_unbroken_clock(column: Channel) -> bool:
    is_clock = column.resolution is not None or headers.kind(column.name) == "time"
    if not is_clock or len(column.samples) < 2:
        return False
    strides = np.diff(column.samples[:: len(column.samples) // 256 | 1].astype(float))
    is_broken = (strides < 0).any() or (strides > 256 * np.median(strides)).any()
    return bool(np.median(np.diff(column.samples[:512])) > 0 and not is_broken)


def _is_key(column: Channel, table: list[Channel], has_clock: bool) -> bool:
    """Whether a column tells channels apart: by its name, or by cutting the rows into equal parts."""
    names_channel = headers.kind(column.name) == "channel"
    names_run = bool(_RUN.fullmatch("".join(headers.words(column.name))))
    if len(table) < 2 or (has_clock and not names_channel):
        return False
    if column.texts is None and not ((names_channel or names_run) and is_whole(column.samples)):
        return False
    codes = _codes(column)
    counts, changes = np.bincount(codes), np.count_nonzero(np.diff(codes))
    if has_clock and column.texts is None and changes >= len(counts) and changes < len(codes) / 2:
        return False  # Neither blocks nor turns, but a switch or a tacho
    if len(counts) == 1 or len(counts) > MAX_CHANNELS:
        return False
    if names_channel and (column.texts is not None or counts.min() >= SHORTEST):
        return True
    if counts.min() >= max(SHORTEST, 0.95 * counts.max()):
        return True
    if names_run:
        raise Refusal(
            f"may stack several recordings, since column {column.name!r} changes: "
            "give it as `channel_column` if so, and else give `channel_column` as 'none'."
        )
    return False


def _codes(column: Channel) -> np.ndarray:
    """For each row, the number of its value among the column's distinct ones."""
    if column.texts is None:
        return np.unique(column.samples, return_inverse=True)[1]
    encoded = column.texts.combine_chunks().dictionary_encode()
    codes = np.from_dlpack(encoded.indices).astype(np.int64)
    if len(encoded.dictionary) > 2 * MAX_CHANNELS:
        return codes
    names = [name_key(unicodedata.normalize("NFKC", name)) for name in encoded.dictionary.to_pylist()]
    if "" in names:  # A name may be written only where it changes.
        codes = codes[np.maximum.accumulate(np.where(codes == names.index(""), 0, np.arange(len(codes))))]
        names[names.index("")] = names[0]
    return np.unique(names, return_inverse=True)[1][codes]


def _cell(column: Channel, row: int) -> str:
    return f"{column.samples[row]:.15g}" if column.texts is None else column.texts[row].as_py().strip()


def _is_idle(column: Channel, groups: list[np.ndarray]) -> bool:
    """Whether a column is empty, or holds a number that each channel has one of."""
    is_fixed = all(np.ptp(column.samples[rows]) == 0 for rows in groups)
    return bool(np.isnan(column.samples).all() or (is_fixed and np.ptp(column.samples) > 0))


def _is_measured(column: Channel, rows: np.ndarray) -> bool:
    """Unlike a clock, a counter or a speed."""
    values, kind = column.samples[rows].astype(float), headers.kind(column.name)
    if column.resolution is not None or kind in _AXES or clock.is_ramp(values):
        return False
    return kind not in ("index", "channel") or wavers(values)


def _is_setting(column: Channel) -> bool:
    """Whether a column repeats a setting in each row. Speeds and rates in numbers may change, and are not."""
    if column.texts is not None and headers.kind(column.name) in ("unit", "fs", "step", "rpm"):
        return True
    if not settings.is_calibration(column.name):
        return False
    return len(np.unique(column.samples)) <= _MOST_CALIBRATIONS and not (column.samples <= 0).any()


def _settings(columns: list[Channel], rows: Any) -> list[settings.Setting]:
    """What some rows state in these columns. Two values are enough to show that a setting varies."""
    stated = []
    for column in columns:
        if column.texts is None:
            values = np.unique(column.samples[rows])[:2].tolist()
        else:
            values = (
                (column.texts if isinstance(rows, slice) else column.texts.take(rows))
                .unique()[:2]
                .to_pylist()
            )
        stated += [(column.name, value) for value in values]
    return stated
