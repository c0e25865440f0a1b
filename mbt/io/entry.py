"""One file with what the user says about it, and the recordings that come of the two."""

import itertools
import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mbt.core.errors import InputError
from mbt.core.options import LAYOUT, Options, checked, settled
from mbt.core.recording import Recording
from mbt.io import calibration, choice, dates, directions, formats, gaps, source, tachos, timing
from mbt.io.channel import Channel, Refusal

if TYPE_CHECKING:
    from mbt.plant import Plant

NO_POINT = "belongs to no point of the plant"
_unsaved = itertools.count()  # Tables and open files get paths that tell them apart.


class FileWarning(UserWarning):
    """A file was read, but an option contradicts it or some of its samples are missing."""


@dataclass(frozen=True, kw_only=True)
class Unreadable:
    """A file, or one channel of it, that gave no recording."""

    reason: str
    source: str
    channel: str | None = None
    sensor: str | None = None
    asset: str | None = None
    point: str | None = None
    time: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A file to read: named by the user, met in a folder or an archive, or listed in a manifest."""

    path: Path  # absolute, so that a worker in another folder finds it; it may lead into an archive
    source: str  # as the user would write it
    given: Options = Options()  # noqa: RUF009 - for this file or row, so they overrule the file
    for_all: Options = Options()  # noqa: RUF009 - for a whole folder or manifest, so they yield to it
    label: str | None = None
    group: str | None = None
    manifest: Path | None = None  # that listed it
    problem: str | None = None  # what is wrong with its row in the manifest
    no_time: str | None = None  # what is wrong with the date in that row
    notes: tuple[str, ...] = ()
    plant: "Plant | None" = None  # where only the file itself can tell which point it is of
    content: Any = field(default=None, repr=False, compare=False)  # bytes or a table, in place of a file

    @classmethod
    def of(cls, thing: Any, options: Options) -> "Entry":
        """The entry of one path, open binary file or table."""
        if isinstance(thing, str | os.PathLike):
            return cls(path=absolute(thing), source=os.fspath(thing), given=options)
        if is_table(thing):
            return cls(path=Path(f"#{next(_unsaved)}", "table"), source="table", given=options, content=thing)
        if not hasattr(thing, "read"):
            raise InputError(f"Give a path, an open binary file or a table, not {type(thing).__name__}.")
        if isinstance(thing.read(0), str):
            raise InputError("The file is open as text: open it with 'rb', and give its `encoding`.")
        name = getattr(thing, "name", None)
        name = name if name and isinstance(name, str) else "open file"
        path = Path(f"#{next(_unsaved)}", name)
        if hasattr(thing, "seekable") and thing.seekable():
            thing.seek(0)
        try:
            with source.reading("a file"):
                content = source.drained(thing)
        except Refusal as refusal:
            return cls(path=path, source=name, given=options, problem=str(refusal))
        return cls(path=path, source=name, given=options, content=content)

    def at(self, point: Options) -> "Entry":
        """At a point of a plant, whose options fill in what the file and its own options leave open."""
        given = self.given._replace(asset=point.asset, point=point.point)
        return replace(self, given=given, for_all=self.for_all.under(point), plant=None)

    @property
    def options(self) -> Options:
        """What the user said for this file, or else for all."""
        return self.for_all.under(self.given)

    def option(self, name: str) -> Any:
        """One of `options`, at a fraction of their cost."""
        value = getattr(self.given, name)
        return getattr(self.for_all, name) if value is None else value

    @property
    def channel(self) -> str | int | None:
        """None means every vibration channel."""
        return self.option("channel")

    @property
    def asset(self) -> str | None:
        return self.option("asset")

    @property
    def encoding(self) -> str:
        return self.option("encoding") or "utf-8"

    @property
    def listed_time(self) -> datetime | None:
        """When it was recorded, as far as is known without opening it."""
        in_name, _ = dates.recorded((), self.path, self.option("time_format"))
        return self.given.time or in_name or self.for_all.time

    @property
    def stored(self) -> Path:
        """The file on disk: `path`, or the archive that it leads into."""
        return source.stored(self.path)

    def unreadable(self, reason: str, channel: str | None = None, sensor: str | None = None) -> Unreadable:
        """Its row in the results, when it gives no recording. `reason` follows the file's name."""
        if channel is None and self.channel is not None:
            channel = str(self.channel)
            sensor = directions.sensor(channel)
        return Unreadable(
            reason=" ".join((self.source, reason, *self.notes)),
            source=self.source,
            channel=channel,
            sensor=sensor,
            asset=self.asset,
            point=self.option("point"),
            time=self.listed_time,
        )

    def read(self) -> list[Recording]:
        """One recording per signal channel."""
        results = next(outcomes([self]))
        for failure in results:
            if isinstance(failure, Unreadable):
                raise InputError(failure.reason)
        return [recording for recording in results if isinstance(recording, Recording)]


def is_table(thing: Any) -> bool:
    return hasattr(thing, "columns") and hasattr(thing, "__arrow_c_stream__")


def read(path: Any, **options: Any) -> Recording:
    """One channel of a file, an open binary file, or a pandas or polars table.

    channel: a name, or a 0-based index among the file's columns or channels. Needed if it has several.
    fs, rpm, unit: used in place of what the file states, with a warning if they differ from it.
    bearing, sensitivity, tacho, pulses, iso_class, and the options that say how to read a file:
        as for `mbt.diagnose`.
    asset, point, time: the machine, the place on it, and a datetime or ISO text.

    What neither the file nor the call states is None, never a guess.
    """
    entry = Entry.of(path, Options.of(**options))
    try:
        channels = _channels(entry)
        measured = [channel for channel in channels if channel.role in ("signal", "other", "tacho")]
        # Reading is not diagnosing, so a file's only measurement need not be vibration.
        is_alone = len(measured) == 1 and entry.channel is None
        chosen = measured if is_alone else choice.chosen(channels, entry.options)
        if len(chosen) > 1:
            menu = choice.menu(channels)
            raise Refusal(f"has {len(chosen)} signal channels; choose one with `channel`: {menu}.")
        recording = _recording(entry, chosen[0], channels)
    except Refusal as refusal:
        raise InputError(f"{entry.source} {refusal}") from refusal.__cause__
    warn(recording, stacklevel=3)
    return recording


def warn(recording: Recording, stacklevel: int) -> None:
    """Tell a file's notes to a caller who gets no result that carries them."""
    for note in recording.notes:
        if not note.startswith((timing.SECONDS_DEDUCED, calibration.CALIBRATED, choice.PASSED_OVER)):
            warnings.warn(f"{recording.source}: {note}", FileWarning, stacklevel=stacklevel)


def absolute(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A path must be text or a Path, not {type(path).__name__}.")
    return Path(path).expanduser().absolute()


def outcomes(entries: Iterable[Entry], *, need_rate: bool = False) -> Iterator[list[Recording | Unreadable]]:
    """For each entry, what came of each of its channels. Neighbours that share a file read it once."""
    held = None
    channels: list[Channel] = []
    for entry in entries:
        try:
            reading = entry.path, [entry.option(name) for name in LAYOUT]
            if entry.problem or reading != held:
                held, channels = None, []  # Frees the last file before the next is read.
                held, channels = reading, _channels(entry)
            chosen = choice.chosen(channels, entry.options)
        except Refusal as refusal:
            yield [entry.unreadable(str(refusal))]
            continue
        yield [_outcome(entry, channel, channels, need_rate) for channel in chosen]


def _channels(entry: Entry) -> list[Channel]:
    if entry.problem:
        raise Refusal(entry.problem)
    return formats.channels_of(entry.path, entry.options, entry.content)


def _outcome(
    entry: Entry, channel: Channel, channels: list[Channel], need_rate: bool
) -> Recording | Unreadable:
    try:
        if entry.plant:
            entry = entry.at(_point_of(entry, entry.plant, channel, channels))
        recording = _recording(entry, channel, channels)
        if need_rate and recording.fs is None:
            hint = [note for note in channel.notes if note == source.garbled(entry.encoding)]
            raise Refusal(" ".join([f"{channel.no_rate}: give the rate with `fs`, or in a manifest.", *hint]))
    except Refusal as refusal:
        return entry.unreadable(str(refusal), choice.shown(channel, channels), _sensor(channel, channels))
    return recording


def _point_of(entry: Entry, plant: "Plant", channel: Channel, channels: list[Channel]) -> Options:
    """By the names that the file states, or else by that of the channel."""
    asset = entry.given.asset or channel.names.get("asset") or entry.asset
    if asset is None:
        raise Refusal(f"{NO_POINT}: its path fits no point's `files`.")
    point = entry.given.point or channel.names.get("point") or entry.option("point")
    sensor = _sensor(channel, channels)
    try:
        return plant.options(asset, point or (choice.shown(channel, channels) if sensor is None else sensor))
    except InputError as error:
        raise Refusal(f"{NO_POINT}. {error}") from None


def _sensor(channel: Channel, channels: list[Channel]) -> str | None:
    signals = tuple(dict.fromkeys(one.name for one in channels if one.role == "signal"))
    return directions.sensor(choice.shown(channel, channels), signals)


def _recording(entry: Entry, channel: Channel, channels: list[Channel]) -> Recording:
    if channel.problem:
        raise Refusal(channel.problem)
    options = entry.options
    others = choice.passed_over(channels, options) if channel.role == "signal" else []
    name, sensor = choice.shown(channel, channels), _sensor(channel, channels)
    time, no_time = dates.recorded(channel.dates, entry.path, options.time_format)
    channel = calibration.applied(channel, options.unit, options.sensitivity)
    stated = {"fs": channel.fs, "rpm": channel.rpm, "unit": channel.unit, "time": time}
    try:
        stated |= checked(channel.names)
    except InputError as error:
        if options.bearing is None:
            raise Refusal(f"states a bearing that cannot be used. {error}") from None
        stated |= checked(channel.names | {"bearing": None})
    facts, contradictions = settled(stated, "file", entry.given, entry.for_all)
    timing.check_rate(channel, facts.get("fs"))
    if tacho := choice.tacho(channels, options):
        del facts["tacho"]
        facts.update(tachos.facts(tacho, channel, facts))
    beside = {name: v for name, v in facts.items() if getattr(v, "shape", None) == channel.samples.shape}
    samples, beside, mending = gaps.mended(np.ascontiguousarray(channel.samples), channel.places, beside)
    facts.update(beside)
    try:
        return Recording(
            samples,
            **facts,
            source=entry.source,
            channel=name,
            sensor=sensor,
            no_time=None if "time" in facts else entry.no_time or no_time,
            notes=(*entry.notes, *channel.notes, *mending, *contradictions, *others),
        )
    except InputError as error:
        raise Refusal(f"does not fit the options: {error}") from None
