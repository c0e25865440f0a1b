"""The machine, point, time and axis under which a recording is filed."""

import functools
import os
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from mbt.core import units
from mbt.core.diagnosis import Diagnosis
from mbt.core.errors import InputError
from mbt.core.options import name_key
from mbt.monitor.records import storable
from mbt.monitor.times import refuse_future

UNNAMED = "machine"


class Place(NamedTuple):
    asset: str
    point: str
    time: datetime
    axis: str | None = None  # its letter, or its channel where a file has several for one point
    home: str | None = None  # where the asset is named after its file: the whole path, without its dates
    channel: str | None = None  # where the point is not given but taken from the channel, which may be ""


def is_file(source: str | None, channel: str | None) -> bool:
    """Whether a source names a file or a table, and is not just a description."""
    return bool(channel) or "." in (source or "") or os.sep in (source or "")


def fileable(diagnoses: Sequence[Diagnosis]) -> tuple[list[Diagnosis], list[Place]]:
    """Those that a history keeps, with their places. It does not keep what is neither readable nor dated."""
    kept = [one for one in diagnoses if one.time or one.model]
    filed = places(kept)
    for one, where in zip(kept, filed, strict=True):
        refuse_future(one.source or "A recording", where.time, local=False)
    return kept, filed


def places(diagnoses: Sequence[Diagnosis]) -> list[Place]:
    """Of recordings that arrive together."""
    filed = [place(one) for one in diagnoses]
    files = [(*where[:3], one.source) for where, one in zip(filed, diagnoses, strict=True)]
    channels = Counter(files)
    # A lone channel's name may change from file to file, so it names no axis.
    for i, one in enumerate(diagnoses):
        if one.channel and channels[files[i]] > 1 and not filed[i].axis:
            filed[i] = filed[i]._replace(axis=name_key(storable(one.channel)))
    return filed


def place(diagnosis: Diagnosis) -> Place:
    """A file that is given no asset is a machine named after it, and each of its channels is a point."""
    if diagnosis.time is None:
        name = diagnosis.source or "A recording"
        cause = diagnosis.no_time or "Neither it nor its name states when it was taken."
        raise InputError(f"{name} has no time. {cause} Give `time`, or a manifest with a time column.")
    asset, home, stem = (diagnosis.asset or "").strip(), None, ""
    if is_file(diagnosis.source, diagnosis.channel):
        stem = undated_parts(Path(diagnosis.source or ""))[1]
        if not asset:
            asset, home = named_after(diagnosis.source or "")
    channel = storable(diagnosis.channel)
    axis = axis_letter(channel) or (name_key(channel) if diagnosis.sensor is not None else axis_letter(stem))
    where = Place(storable(asset or UNNAMED), storable(diagnosis.point).strip(), diagnosis.time, axis, home)
    return (
        where if where.point else where._replace(point=storable(sensor(diagnosis)).strip(), channel=channel)
    )


def named_after(source: str) -> tuple[str, str]:
    """The name of a file's machine, from its folder and its own name, and its home."""
    folders, stem = undated_parts(Path(source).absolute())
    asset = "/".join(filter(None, (*folders[-1:], stem)))
    return storable(asset or UNNAMED), storable("/".join(("", *folders, stem)))


def in_doubt(asset: str, first_home: str, second_home: str) -> InputError:
    return InputError(
        f"{first_home} and {second_home} would both be called {asset!r}, but they may be two machines: "
        "give `asset` and `point` for each, or a manifest with those columns."
    )


def told_apart(filed: Sequence[Place]) -> list[Place]:
    """With their whole paths for names, where machines in different folders would share one."""
    homes = Counter(asset for asset, _ in {(name_key(one.asset), one.home) for one in filed})
    return [
        one._replace(asset=one.home) if one.home and homes[name_key(one.asset)] > 1 else one for one in filed
    ]


def sensor(diagnosis: Diagnosis) -> str:
    """Its channel's name without the axis, so that "DE x" and "DE y" are one point."""
    if diagnosis.sensor is not None or not diagnosis.channel:
        return diagnosis.sensor or ""
    from mbt.io import directions  # A status needs no readers, which take a tenth of its time to import.

    name = directions.sensor(diagnosis.channel)
    return diagnosis.channel if name is None else name


@functools.lru_cache(maxsize=1024)
def sensor_key(name: str) -> tuple[str, str] | None:
    """Alike for "DE (g)", "DE_g" and "de [m/s²]", which are one sensor. None for a name with no unit."""
    from mbt.io import headers

    stem, unit = headers.split_unit(name)
    quantity = units.quantity(unit)
    return (name_key(stem), quantity) if quantity else None


@functools.lru_cache(maxsize=1024)
def axis_letter(name: str) -> str | None:
    from mbt.io import directions

    return directions.letter(name)


def undated_parts(path: Path) -> tuple[tuple[str, ...], str]:
    """A file's folders and its name, without dates. A folder that is only a date is left out."""
    from mbt.io.dates import undated

    # A time may end in what looks like a suffix.
    name = path.name if path.suffix[1:].isdigit() else path.stem
    return undated_folders(path.parent), undated(name)


@functools.lru_cache(maxsize=1024)
def undated_folders(folder: Path) -> tuple[str, ...]:
    from mbt.io.dates import undated

    parts = Path(os.path.normpath(folder)).parts
    return tuple(filter(None, (undated(part).strip("/\\") for part in parts if part != "..")))
