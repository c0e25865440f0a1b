"""Formats that state their own rate: TDMS, UFF 58 and LVM."""

import math
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from mbt.core import units
from mbt.io import clock, headers, settings, timing
from mbt.io.channel import SHORTEST, Channel, Refusal, column, cut_short, library, within_limits
from mbt.io.source import Source, decoded

_UFF_TIME_FUNCTIONS = (0, 1)  # general, time response
_UFF_FREQUENCY_AXES = (18, 19, 20)  # frequency, rpm, order
# The "specific data type" of the ordinate, in record 9. Unknown (0) and general (1) say nothing.
_UFF_QUANTITIES = {
    **{2: "stress", 3: "strain", 5: "temperature", 6: "heat flux", 8: units.DISPLACEMENT, 9: "force"},
    **{11: units.VELOCITY, 12: units.ACCELERATION, 13: "force", 15: "pressure", 16: "mass"},
    **{19: "speed", 21: "sound", 22: "sound", 23: "sound"},
}
_UFF_DIRECTIONS = {1: "+X", 2: "+Y", 3: "+Z", -1: "-X", -2: "-Y", -3: "-Z", 4: "+RX", 5: "+RY", 6: "+RZ"}


def read_tdms(source: Source) -> list[Channel]:
    nptdms = library("nptdms")
    with nptdms.TdmsFile.open(source.stream) as file:
        if file.file_status.incomplete_final_segment:
            raise cut_short("its last segment is incomplete")
        filled = [(group, one) for group in file.groups() for one in group.channels() if len(one)]
        within_limits(size=sum(len(one) * one.dtype.itemsize for _, one in filled), channels=len(filled))
        repeated = Counter(one.name for _, one in filled)
        channels = []
        for group, one in filled:
            name = f"{group.name}/{one.name}" if repeated[one.name] > 1 else one.name
            if one.dtype.kind not in "fiucM":
                channels.append(Channel(name, np.empty(0), role="text"))
                continue
            channel = column(name, one[:], utc=True)
            about = one.properties
            channel.unit = channel.unit or about.get("unit_string") or about.get("NI_UnitDescription") or None
            axis = about.get("wf_xunit_string", ""), about.get("wf_xname", "")
            _apply_axis(channel, about.get("wf_increment"), *axis)
            for owner in (one, group, file):
                # Times in TDMS are UTC.
                values = {
                    k: f"{v}Z" if isinstance(v, np.datetime64) else v for k, v in owner.properties.items()
                }
                settings.apply(values.items(), [channel])
            channels.append(channel)
    return channels


def _apply_axis(channel: Channel, step: float | None, unit: str, name: str) -> None:
    """The rate of an evenly spaced axis, whose unit is seconds unless it says otherwise."""
    unit = headers.unit_text(unit).lower()
    if unit in units.HERTZ or headers.kind(name) == "frequency":
        channel.role = "spectrum"
    elif step and step > 0 and math.isfinite(step):
        seconds = step * units.SECONDS.get(unit, 1.0)
        if seconds != 1:  # LabVIEW writes a step of 1 for data that was given none.
            channel.fs = clock.rate_of(seconds)


def _apply_times(channel: Channel, times: np.ndarray, unit: str, name: str) -> None:
    """The rate of an axis that is stored point by point."""
    counts_rows = not unit and len(times) > 1 and times[1] - times[0] == 1  # LabVIEW was given no step.
    if len(times) > 1 and channel.role == "signal" and not counts_rows:
        if len(times) >= SHORTEST:  # LabVIEW may round the header's step to one digit.
            channel.fs = None
        axis = Channel(name, times, headers.unit_text(unit) or "s", role="time")
        timing.apply_clock(axis, [channel], None)


def read_uff(source: Source) -> list[Channel]:
    source.stream.seek(max(0, source.size - 256))
    if not re.search(rb"    -1\s*\Z", source.stream.read()):
        raise cut_short("its last data set has no end mark")
    if source.path:
        return _read_uff(source.path)
    with tempfile.TemporaryDirectory() as folder:  # pyuff reads only from a path.
        source.stream.seek(0)
        Path(folder, "a.uff").write_bytes(source.stream.read())
        return _read_uff(Path(folder, "a.uff"))


def _read_uff(path: Path) -> list[Channel]:
    file = library("pyuff").UFF(str(path))
    functions = [i for i, kind in enumerate(file.get_set_types()) if kind == 58]
    if not functions:
        raise Refusal("is a universal file with no data set 58, so it holds no time signal.")
    within_limits(channels=len(functions))
    channels: list[Channel] = []
    places = []
    for i in functions:
        about: dict[str, Any] = {
            key: "" if isinstance(v, str) and v == "NONE" else v for key, v in file.read_sets(i).items()
        }
        node, direction = about["rsp_node"], about["rsp_dir"]
        places.append(f"{node} {_UFF_DIRECTIONS.get(direction, '')}".strip() if node or direction else "")
        name = about["rsp_ent_name"] or about["id1"] or places[-1] or str(len(channels))
        channel = column(name, about["data"][: about["num_pts"]])
        channel.quantity = _UFF_QUANTITIES.get(about["ordinate_spec_data_type"])
        channel.dates = (about["id3"],)
        channel.unit = headers.unit_text(about["ordinate_axis_units_lab"]) or None
        axis = about["abscissa_axis_units_lab"], about["abscissa_axis_lab"] or "time"
        is_of_time = about["func_type"] in _UFF_TIME_FUNCTIONS
        if not is_of_time or about["abscissa_spec_data_type"] in _UFF_FREQUENCY_AXES:
            channel.role = "spectrum"
        elif len(channel.samples) < about["num_pts"]:
            raise cut_short(f"{name!r} has {len(channel.samples):,} of its {about['num_pts']:,} samples")
        elif about["abscissa_spacing"]:
            _apply_axis(channel, about["abscissa_inc"], *axis)
        else:
            _apply_axis(channel, None, *axis)
            _apply_times(channel, about["x"], *axis)
        channels.append(channel)
    names = [channel.name for channel in channels]
    for channel, place in zip(channels, places, strict=True):
        others = {other for name, other in zip(names, places, strict=True) if name == channel.name}
        if len(others) > 1:  # The node and direction tell apart the channels of one name.
            channel.name = f"{channel.name} {place}".strip()
    return channels


def read_lvm(source: Source) -> list[Channel]:
    text = decoded(source.stream.read(), source.encoding)[0].replace("\r\n", "\n")
    # These blocks hold an instrument's own notes, which readers are meant to skip.
    text = re.sub(r"(?ms)^\*\*\*Start_Special\*\*\*.*?(^\*\*\*End_Special\*\*\*[^\n]*\n|\Z)", "", text)
    # Not `lvm_read.read`, which loads a pickle that lies beside the file and writes one there.
    file = library("lvm_read").read_str(text)
    segments = [file[i] for i in range(file["Segments"])]
    first = segments[0]
    names = [name for name in first["Channel names"] if name != "Comment"]
    within_limits(channels=len(names))
    if any(segment["Channel names"] != first["Channel names"] for segment in segments):
        raise Refusal("has segments with different channels: save each in its own file.")
    if not len(first["data"]):
        raise cut_short("it has a header and no samples")
    if not text.endswith("\n") and np.isnan(segments[-1]["data"][-1, : len(names)]).any():
        raise cut_short("its last row is incomplete")

    def about(segment: dict[str, Any], key: str, column: int, default: Any = "") -> Any:
        # Header rows leave out the first column, which the table has only if it stores times.
        values = segment.get(key, [])[column - 1 if names[0] == "X_Value" else column :]
        return values[0] if values else default

    channels = []
    times = None
    for i, name in enumerate(names):
        values = np.concatenate([segment["data"][:, i] for segment in segments])
        if name == "X_Value":
            times = values
            continue
        channel = Channel(name, values, headers.unit_text(about(first, "Y_Unit_Label", i)) or None)
        axis = about(first, "X_Unit_Label", i), about(first, "X_Dimension", i) or "Time"
        _apply_axis(channel, about(first, "Delta_X", i, None), *axis)
        own_date = f"{about(first, 'Date', i)} {about(first, 'Time', i)}"
        channel.dates = (own_date, f"{file.get('Date', '')} {file.get('Time', '')}")
        if times is not None:
            known = np.flatnonzero(np.isfinite(times))  # A shorter channel leaves its last times empty.
            _apply_times(channel, times[: known[-1] + 1 if len(known) else 0], *axis)
        elif len(segments) > 1 and channel.fs:
            starts = np.array([about(segment, "X0", i, math.nan) for segment in segments])
            channel.places = _places(starts * channel.fs, np.array([len(each["data"]) for each in segments]))
        channels.append(channel)
    return channels


def _places(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray | None:
    """Where the rows of segments lie, if they do not follow on from each other. `starts` are in samples."""
    lost = np.diff(starts) - lengths[:-1]
    lost = np.where(np.abs(lost) <= 0.5 + 1e-5 * lengths[:-1], 0, np.round(lost))
    if not lost.any():
        return None
    lost = np.where(lost >= 0, lost, lengths.sum())  # A clock that starts again hides a gap of any length.
    return np.arange(lengths.sum()) + np.repeat(np.r_[0, np.cumsum(lost)], lengths).astype(np.int64)
