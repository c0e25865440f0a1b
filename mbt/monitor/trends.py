"""A point's measurements over time, as one curve for a report and as a table."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from mbt.core.levels import zone_tops
from mbt.monitor import chunks, log, times
from mbt.monitor.judging import Alarm, Judge, Judged
from mbt.monitor.measurements import unpacked
from mbt.monitor.records import STOPPED, Line, to_si
from mbt.monitor.sources import NUMBERS, PATTERN, RMS, SHAFT, SOURCES, VELOCITY
from mbt.monitor.steps import Starts

if TYPE_CHECKING:
    import pandas as pd

MOST_VISITS = 400


@dataclass(frozen=True, kw_only=True, eq=False)
class Trend:
    """The measure behind a status at each visit. A long history keeps the highest visit of each stretch."""

    name: str
    axis: str | None  # None for the highest of all
    unit: str | None
    times: list[datetime]  # in the zone of the latest visit
    values: np.ndarray  # NaN for a stopped machine or a bad capture
    baseline: float | None  # that the alarm was measured against
    velocity: np.ndarray  # mm/s; NaN where unknown
    limits: tuple[float, ...] | None  # mm/s at the top of zones A, B and C
    repairs: tuple[datetime, ...]
    amplitude: float | None = None  # at the latest visit that showed the alarm


class _Records:
    """One point's, in the order of time."""

    def __init__(self, point: Judged, judge: Judge) -> None:
        self.measurements = unpacked([chunks.read(judge.tables, point.row)], judge.layouts, judge.until)
        self.heads, self.setups = self.measurements.heads, judge.setups
        self.visits = point.growth.visits[point.span]
        self.firsts = np.cumsum(self.visits["axes"]) - self.visits["axes"]  # each visit's first record

    def highest(self, values: np.ndarray) -> np.ndarray:
        """Over each visit's axes."""
        return np.fmax.reduceat(values.astype(float), self.firsts)

    def of_axis(self, values: np.ndarray, axis: str) -> np.ndarray:
        """At each visit. Before the axis's first, the highest of the others, whose baseline it borrows."""
        numbers = np.unique(self.heads["setup"]).tolist()
        is_own = np.isin(self.heads["setup"], [one for one in numbers if self.setups[one].axis == axis])
        is_before = self.heads["time"] < self.heads["time"][is_own.argmax()]
        return self.highest(np.where(is_own | is_before, values, np.nan))

    def amplitudes(self, source: int, quantity: str | None = None, like: Line | None = None) -> np.ndarray:
        """Of each record, in SI units: the source's line that is most `like` one, or else its highest."""
        amplitudes = np.full(len(self.heads), np.nan)
        for number in np.unique(self.heads["setup"]).tolist():
            setup = self.setups[number]
            lines = [i for i, line in enumerate(setup.lines) if NUMBERS[line.source] == source]
            if not lines or quantity not in (None, setup.quantity):
                continue
            if like is not None:
                lines = [min(lines, key=lambda i: _distance(setup.lines[i], like))]
            alike = self.heads["setup"] == number
            places = self.measurements.firsts[alike, None] + 2 * np.array(lines)
            sizes, floors = self.measurements.values[places], self.measurements.values[places + 1]
            # Noise in a loud band must not hide a line that stands out in a quiet one.
            clear = np.where(sizes > SOURCES[source].clearance * floors, sizes, 0).max(axis=1)
            amplitudes[alike] = np.where(clear > 0, clear, sizes.max(axis=1))
        return amplitudes


def _distance(line: Line, other: Line) -> tuple[bool, float]:
    return line.shaft != other.shaft, abs(line.hertz - other.hertz)


def curve(point: Judged, alarm: Alarm | None, judge: Judge) -> Trend:
    """Of an alarm's line on its own axis, or else of the velocity, or of the RMS where there is none."""
    assert point.latest
    records = _Records(point, judge)
    axis = alarm.axis if alarm else (point.heard or point.latest).axes[0]
    setup, unit = judge.setups[axis.setup], judge.tables.details(axis.recording, axis.checksum).unit or None
    velocity = np.where(point.is_heard, records.highest(records.heads["velocity"]), np.nan)
    source, line = RMS if math.isnan(axis.velocity) else VELOCITY, None
    if alarm and alarm.line:
        source, line = alarm.source, alarm.line
    if source == VELOCITY:
        amplitudes, unit = records.heads["velocity"], "mm/s"
    else:
        amplitudes = records.amplitudes(source, setup.quantity, line) / to_si(unit)
    # A louder axis would hide the one that has grown.
    values = records.of_axis(amplitudes, setup.axis) if line else records.highest(amplitudes)
    values[~point.is_heard] = np.nan
    if unit and SOURCES[source].family == SHAFT:  # The spectra beside it are of RMS amplitudes.
        unit += " peak"
    amplitude = baseline = None
    if alarm and not math.isnan(shown := float(values[alarm.state.visit - point.span.start])):
        amplitude = shown
        baseline = shown / alarm.sign.growth if alarm.sign.growth else None
    stretch = -(-len(values) // MOST_VISITS)
    padded = np.pad(np.nan_to_num(values, nan=-1), (0, -len(values) % stretch), constant_values=-2)
    kept = padded.reshape(-1, stretch).argmax(axis=1) + np.arange(0, len(values), stretch)
    kept = np.union1d(kept, len(values) - 1)  # The latest visit is the one that is looked at first.
    offset = point.latest.offset
    repairs = [times.stamp(one.time)[0] for one in point.entries if one.verb == log.REPAIRED and one.time]
    return Trend(
        name=SOURCES[source].title,
        axis=setup.axis if line else None,
        unit=unit,
        times=times.moments(records.visits["time"][kept], offset),
        values=values[kept],
        baseline=baseline,
        velocity=velocity[kept],
        limits=zone_tops(setup.iso_class) if setup.iso_class else None,
        repairs=tuple(times.moments(np.array(sorted(repairs), np.int64), offset)),
        amplitude=amplitude,
    )


def table(point: Judged, judge: Judge) -> "pd.DataFrame":
    """One row for each visit, with the highest of its axes."""
    import pandas as pd

    records, starts = _Records(point, judge), Starts.of(point.growth)
    heads, visits = records.heads, records.visits
    details = [judge.tables.details(*each) for each in heads[["id", "checksum"]].tolist()]
    spans = [slice(first, first + count) for first, count in zip(records.firsts, visits["axes"], strict=True)]
    # A unit that a later one can express is converted, so that a change of unit shows no step.
    quantities = [judge.setups[setup].quantity for setup in heads["setup"].tolist()]
    last_units = dict(zip(quantities, (one.unit for one in details), strict=True))
    units = [last_units[quantity] or None for quantity in quantities]
    gains = np.array([to_si(unit) for unit in units])
    own_gains = np.array([to_si(one.unit) for one in details])

    def column(name: str) -> np.ndarray:
        return np.array([getattr(one, name) for one in details], float)

    is_stopped = records.highest(heads["state"]) >= STOPPED
    axes = point.growth.axes[starts.axes[point.span.start] : starts.axes[point.span.stop]]
    columns: dict[str, Any] = {
        "time": pd.to_datetime(times.moments(visits["time"], visits[-1]["offset"])),
        "state": np.where(point.is_heard, "running", np.where(is_stopped, "stopped", "bad-data")),
        "label": [_joined(one.verdict for one in details[span]) for span in spans],
        "growth": np.where(point.is_heard, records.highest(axes["growth"]), np.nan),
        "rpm": records.highest(column("rpm")),
        "fs": records.highest(column("fs")),
        "velocity_rms": records.highest(column("velocity_rms")),
        "unit": [next(filter(None, units[span]), None) for span in spans],
        "rms": records.highest(column("rms") * own_gains / gains),
        "peak": records.highest(column("peak") * own_gains / gains),
    }
    for number, source in enumerate(SOURCES):
        amplitudes = records.highest(records.amplitudes(number) / gains)
        if source.column and (source.family != PATTERN or not np.isnan(amplitudes).all()):
            columns[source.column] = amplitudes
    return pd.DataFrame(
        columns | {"source": [_joined(one.source for one in details[span]) for span in spans]}
    )


def _joined(texts: Iterable[str]) -> str:
    return ",".join(sorted(set(texts)))
