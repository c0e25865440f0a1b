"""What every format's reader returns, and the limits that they all keep."""

import importlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

from mbt.core import extras
from mbt.core.errors import InputError
from mbt.core.options import Speed
from mbt.core.sensitivity import Sensitivity

MAX_BYTES = 4 << 30  # on disk, and again once unpacked
MAX_PARSED_BYTES = 1 << 30  # of JSON or a workbook, which take ten times their size to parse
MAX_PACKING = 100  # Recordings compress 3 to 20 times.
ANY_PACKING = 64 << 20  # Up to this size, even a flat signal is unpacked.
MAX_CHANNELS = 1024
SHORTEST = 64  # Fewer values than this are settings or a summary, beside anything longer.

SPECTRUM = "holds a spectrum, not a time signal: export the time waveform."


class Refusal(InputError):
    """Why a file cannot be read, as the rest of a sentence that starts with its name."""


@dataclass(eq=False)
class Channel:
    """One column, variable or channel of a file, with what the file says about it."""

    name: str
    samples: np.ndarray = field(repr=False)  # (rows,); an empty cell is NaN
    unit: str | None = None
    common_unit: str | None = None  # stated for the whole file, so it is that of its signals alone
    quantity: str | None = None  # as `units.quantity` words it
    fs: float | None = None
    rpm: Speed | None = None
    role: str = "signal"  # or "time", "index", "speed", "tacho", "text", "spectrum", "other", "spare"
    by_name_alone: bool = False  # Nothing but its name says that it is no vibration.
    scale: float | None = None  # a stored 1, in `unit`
    sensitivity: Sensitivity | None = None  # of the sensor, as the file states it
    amplification: float | None = None  # a gain that the file states, as a factor or in dB
    texts: Any = field(default=None, repr=False)  # (rows,), in Arrow's form, if it is a column of text
    resolution: float | None = None  # of a column parsed from timestamps, in seconds
    unnamed_step: float | None = None  # of the rising column beside it, if that has no name or unit
    places: np.ndarray | None = None  # (rows,) on an even grid of samples, where the clock shows gaps
    dates: tuple[str, ...] = ()  # texts that may tell when it was recorded, the best first
    sheet: str | None = None  # Channels on different sheets share no clock.
    alias: str | None = None  # another name that it answers to
    problem: str | None = None  # a Refusal that concerns this channel alone
    no_rate: str = "states no sampling rate"  # why `fs` is None
    notes: tuple[str, ...] = ()
    names: dict[str, Any] = field(default_factory=dict)  # the asset, point and bearing that its file states


def column(name: str, values: np.ndarray, *, utc: bool = False) -> Channel:
    """A channel of any array type: dates become seconds, and complex numbers mark a spectrum."""
    if values.dtype.kind not in "Mm":
        return Channel(name, values, role="spectrum" if values.dtype.kind == "c" else "signal")
    tick = np.timedelta64(1, np.datetime_data(values.dtype)[0]) / np.timedelta64(1, "s")  # type: ignore[call-overload]
    first = values[:1] if not np.isnat(values[:1]).any() else values[~np.isnat(values)][:1]
    seconds = (values - (first if len(first) else values)) / np.timedelta64(1, "s")
    zone = "Z" if utc else ""
    dates = tuple(f"{start}{zone}" for start in first) if values.dtype.kind == "M" else ()
    return Channel(name, seconds, "s", resolution=float(tick), dates=dates)


def probed(samples: np.ndarray, count: int) -> np.ndarray:
    """About `count` numbers from all along a channel, however many of its cells are empty."""
    probe = samples[:: len(samples) // count | 1].astype(float)
    if 2 * np.count_nonzero(known := np.isfinite(probe)) > len(probe):
        return probe[known]
    samples = samples[np.isfinite(samples)]
    return samples[:: len(samples) // count | 1].astype(float)


def is_whole(samples: np.ndarray) -> bool:
    """Whether a channel holds whole numbers, as a converter's counts are."""
    return len(samples) > 0 and samples.dtype.kind in "fiu" and not (probed(samples, 256) % 1).any()


def wavers(samples: np.ndarray) -> bool:
    """Whether a channel often falls, as a measurement does and a clock or a counter does not."""
    steps = np.diff(samples[:4096].astype(float))
    return bool(np.count_nonzero(steps < 0) > 0.2 * len(steps))


def within_limits(*, size: int = 0, channels: int = 0, most: int = MAX_BYTES) -> None:
    if size > most:
        raise Refusal(f"holds {size / 2**30:,.1f} GiB of data, and the limit is {most >> 30} GiB: split it.")
    if channels > MAX_CHANNELS:
        raise Refusal(f"has {channels:,} channels or captures, and the limit is {MAX_CHANNELS:,}: split it.")


def within_packing(size: int, packed: int, most: int = MAX_BYTES) -> None:
    """The limits on an archive of `packed` bytes that unpacks to `size`."""
    within_limits(size=size, most=most)
    if size > max(ANY_PACKING, MAX_PACKING * packed):
        raise Refusal(
            f"unpacks to more than {MAX_PACKING} times its size, which is the limit: "
            "if it is a recording, unpack it yourself."
        )


def cut_short(detail: str) -> Refusal:
    return Refusal(f"is truncated: {detail}. Copy or export it again.")


def library(name: str) -> ModuleType:
    """An optional reader."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Refusal(f"needs the {name} library: {extras.advice('formats')}.") from error


def listed(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
