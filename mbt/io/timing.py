"""What a table's other columns say about its signals: their rate, gaps, speed and date."""

import re
from collections import defaultdict

import numpy as np

from mbt.core import units
from mbt.core.options import NONE, Options
from mbt.io import choice, clock, gaps, headers, roles, settings
from mbt.io.channel import Channel, Refusal, is_whole, probed

SECONDS_DEDUCED = "The time column has no unit; only seconds fit its step."

_MEASURED = ("signal", "tacho", "other")  # The last two are read when they are asked for.
_STEADY = 0.02  # A speed that varies by a smaller share is taken as one number.


def interpret(channels: list[Channel], options: Options) -> None:
    """Set each channel's role, and give the signals the rate and speed that their neighbours state."""
    tables = defaultdict(list)
    for channel in channels:
        if len(channel.samples):
            tables[channel.sheet, len(channel.samples)].append(channel)
    named = [] if options.time_column in (None, NONE) else choice.several(channels, options.time_column or "")
    for table in tables.values():
        parts = [column for column in named if column in table]
        if parts:
            _join_clock(parts, options.time_unit)
        elif _starts_with_time_of_day(table):
            _join_clock(table[:4], "h,min,s,us")
        roles.assign(table)
        if options.time_column != NONE:
            for axis, signals in _clocks(table, parts[:1]).items():
                apply_clock(axis, signals, options.time_unit)
        for column in table:
            if column.role == "speed":
                _apply_speed(column, table)
    speeds = [channel for channel in channels if channel.role == "speed"]
    if len(speeds) == 1 and headers.kind(speeds[0].name) not in ("fs", "step"):  # logged at a slower rate
        sheet = str(speeds[0].sheet).partition("/")[0]
        _apply_speed(speeds[0], [one for one in channels if str(one.sheet).partition("/")[0] == sheet])


def _starts_with_time_of_day(table: list[Channel]) -> bool:
    """Whether the first four columns are hours, minutes, seconds and microseconds, as in FEMTO's files."""
    if len(table) < 5 or not all(is_whole(column.samples) for column in table[:4]):
        return False
    first_rows = np.array([column.samples[:256] for column in table[:4]], float).T
    in_range = first_rows.min() >= 0 and (first_rows.max(axis=0) <= (24, 59, 60, 1e6)).all()
    return bool(in_range) and first_rows[:, 3].max() > 1e3 and clock.is_ramp(first_rows @ (3600, 60, 1, 1e-6))


def _join_clock(parts: list[Channel], time_unit: str | None) -> None:
    """Make the first of some columns the clock. Where there are several, it is their sum."""
    axis = parts[0]
    if len(parts) > 1:
        own_units = [part.unit or headers.split_unit(part.name)[1] or "" for part in parts]
        names = time_unit.split(",") if time_unit else [unit.lower() for unit in own_units]
        if len(names) != len(parts) or not set(names) <= units.CLOCK_SECONDS.keys():
            raise Refusal("needs a unit for each part of its clock: give `time_unit`, such as 'h,min,s,us'.")
        seconds = [units.CLOCK_SECONDS[name] for name in names]
        times = np.sum([part.samples * size for part, size in zip(parts, seconds, strict=True)], axis=0)
        axis.samples, axis.unit, axis.resolution = np.unwrap(times, period=86400), "s", 0.0
    for part in parts:
        part.role = "time" if part is axis else "spare"


def _clocks(table: list[Channel], named: list[Channel]) -> dict[Channel, list[Channel]]:
    """Each time column with the signals that it times: those up to the next one, or else all."""
    times = [column for column in table if column.role == "time"]
    labelled = [column for column in times if column.unit or headers.kind(column.name) == "time"]
    axes = named or labelled or times or [column for column in table if column.role == "index"][:1]
    clocks: dict[Channel, list[Channel]] = {}
    current, early = None, list[Channel]()
    for column in table:
        if column in axes:
            if current and not clocks[current]:  # Of two side by side, such as date and seconds, the finer.
                coarser, column = sorted((column, current), key=_fineness)
                column.dates += coarser.dates
                del clocks[current]
            current, clocks[column] = column, []
        elif column.role in _MEASURED:
            (clocks[current] if current else early).append(column)
    if clocks:
        next(iter(clocks.values())).extend(early)
    return {axis: signals for axis, signals in clocks.items() if signals}


def _fineness(axis: Channel) -> tuple[int, bool]:
    return len(np.unique(axis.samples[:256])), axis.unit is not None


def apply_clock(axis: Channel, signals: list[Channel], time_unit: str | None) -> None:
    """Give the signals the rate, gaps and date of a column of times."""
    for signal in signals:
        signal.dates += axis.dates
    try:
        timeline = _timeline(axis, signals)
    except clock.Jitter as jitter:
        for signal in signals:
            signal.no_rate = str(jitter)
            signal.notes += (f"The file {jitter}; the samples are taken as evenly spaced.",)
        return
    except Refusal as refusal:
        for signal in signals:
            signal.problem = str(refusal)
        return
    scale, notes = _seconds_per_unit(axis, timeline.step, time_unit)
    for signal in signals:
        signal.places = timeline.places
        signal.notes += timeline.notes
        if scale is None:
            if axis.role == "time":
                signal.no_rate = f"does not say the unit of its time column {axis.name!r} (see `time_unit`)"
                signal.unnamed_step = timeline.step if axis.name.isdigit() else None
            continue
        if _is_unix_time(start := float(axis.samples[0]) * scale):
            signal.dates += (str(round(start * 1000)),)
        rate = clock.rate_of(timeline.step * scale, timeline.tolerance)
        mismatch = abs((signal.fs or rate) / rate - 1)
        if signal.fs is None:
            signal.fs, signal.notes = rate, signal.notes + notes
        elif mismatch > max(0.01, 3 * timeline.tolerance):
            signal.no_rate = f"states {signal.fs:g} Hz, but the times in {axis.name!r} give {rate:g} Hz"
            signal.fs, signal.notes = None, (*signal.notes, f"The file {signal.no_rate}.")
        elif signal.fs % 1 and mismatch > 3 * timeline.tolerance:  # from a title's rounded step
            signal.fs = rate


def _timeline(axis: Channel, signals: list[Channel]) -> clock.Timeline:
    if axis.problem:
        raise Refusal(axis.problem)
    times = axis.samples
    if np.isnan(times[-1]):  # A shorter channel beside longer ones, or a row of totals
        timed = np.flatnonzero(~np.isnan(times))
        if len(timed) > 2 and timed[-1] - timed[-2] == 1:  # and not a packet with a time in its first row
            times = times[: timed[-1] + 1]
            for signal in signals:
                signal.samples = np.where(np.arange(len(signal.samples)) < len(times), signal.samples, np.nan)
    try:
        return clock.timeline(times, axis.name, axis.resolution)
    except Refusal as refusal:
        # Sorting loses nothing if no time comes twice, and if the sorted times are even.
        stamp_count = np.count_nonzero(np.diff(times)) + 1
        if isinstance(refusal, clock.Jitter) or len(np.unique(times, equal_nan=False)) != stamp_count:
            raise
        order = np.argsort(times, kind="stable")
        try:
            timeline = clock.timeline(times[order], axis.name, axis.resolution)
        except Refusal:
            raise refusal from None
        if timeline.places is not None and timeline.places[-1] > 1.1 * len(times):  # a clock that wraps
            raise
    for column in (axis, *signals):
        column.samples = np.r_[column.samples[order], column.samples[len(order) :]]
    axis.by_name_alone = False
    note = f"The rows were out of order, and are sorted by column {axis.name!r}."
    return timeline._replace(notes=(*timeline.notes, note))


def check_rate(signal: Channel, fs: float | None) -> None:
    """A rising column that has no name must be the times of that rate, in some unit."""
    step = signal.unnamed_step
    if fs and step and not np.isclose(step * fs, (1, 1e3, 1e6, 1e9), 0.05).any():
        raise Refusal(
            f"has a column that rises by {step:g} a row, which are no times at {fs:g} Hz, so "
            "it may be a spectrum. If it is a time signal, give `time_column` as 'none'."
        )


def _is_unix_time(seconds: float) -> bool:
    """From 2001 to 2096. Within that span, each unit gives a size that no other does."""
    return seconds > 1e9 and seconds < 4e9


def _seconds_per_unit(axis: Channel, step: float, given: str | None) -> tuple[float | None, tuple[str, ...]]:
    """The column's unit, if only one reading is possible, and what to tell the user."""
    if axis.resolution is not None:
        return 1.0, ()
    if given in units.CLOCK_SECONDS and (axis.role == "time" or axis.name.isdigit()):
        return units.CLOCK_SECONDS[given], ()
    unit = axis.unit or headers.split_unit(axis.name)[1]
    if axis.role == "index" or (not unit and "\ufffd" in axis.name):  # The lost letter may be a µ.
        return None, ()
    named = {units.CLOCK_SECONDS.get(word) for word in headers.words(unit or axis.name)} - {None}
    if len(named) == 1:
        return named.pop(), ()
    for scale in (1.0, 1e-3, 1e-6, 1e-9):
        if _is_unix_time(float(axis.samples[0]) * scale) and step * scale >= 2e-6:
            return scale, ()
    is_unitless = unit is None and not re.search(r"[(\[]\D", axis.name)
    if is_unitless and step >= 2e-6 and step <= 1.001e-3:  # In milliseconds it would be megahertz.
        return 1.0, (SECONDS_DEDUCED,)
    return None, ()


def _apply_speed(column: Channel, neighbours: list[Channel]) -> None:
    """A column of speeds, or one that repeats the sampling rate."""
    values = probed(column.samples, 4096)
    middle = float(np.median(values))
    stated = settings.of_column(column, middle)
    # Medians of parts, because a reading that only flickers is a steady speed.
    parts = [float(np.median(part)) for part in np.array_split(values, min(16, len(values)))]
    for signal in neighbours:
        if signal.role not in _MEASURED:
            continue
        signal.fs = signal.fs or stated.fs
        if signal.rpm is not None or not isinstance(stated.rpm, float):
            continue
        to_rpm = stated.rpm / middle
        if max(parts) - min(parts) <= _STEADY * middle:
            signal.rpm = stated.rpm
        elif len(signal.samples) == len(column.samples):
            signal.rpm = np.maximum(gaps.bridged(column.samples) * to_rpm, 0.0)
        elif min(parts) > 0:
            signal.rpm = (min(parts) * to_rpm, max(parts) * to_rpm)
