"""Whatever the user calls a batch, as blocks of recordings that a model can take together."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mbt import io
from mbt.core.arrays import real_array
from mbt.core.errors import InputError
from mbt.core.options import Options, settled
from mbt.core.recording import Block, Recording, check_waveforms
from mbt.core.sensitivity import calibrated
from mbt.io import directions, sensors
from mbt.io.entry import is_table
from mbt.io.listing import expanded
from mbt.io.planting import planted
from mbt.io.variables import time_is_first
from mbt_kernels.arrays import namespace

if TYPE_CHECKING:
    from mbt.plant import Plant

_STACKED_SAMPLES = 1 << 22  # Short recordings are copied into one block, up to this many samples.
_NUMBER, _PATH = int | float | complex | np.number, str | os.PathLike
NO_RATE = "The sampling rate is unknown and is never guessed: pass `fs` in Hz."


class Item(NamedTuple):
    """A block, and where each row came from: a Recording, or None for a row of a bare array."""

    block: Block
    origins: list[Recording | None]
    entry: io.Entry | None = None


class Axes(NamedTuple):
    items: list[Item]  # the recordings of one sensor, of one row each


Lot = Iterator[Item | io.Unreadable]
Names = dict[str, list[Any]]  # the asset, point and time: one value for all, or one for each recording


def members(batch: Any) -> list[Any]:
    """The arrays, recordings, tables and files in a batch."""
    kind = None if is_table(batch) else getattr(getattr(batch, "dtype", None), "kind", None)
    if kind in ("f", "i", "u") or isinstance(batch, Recording):
        return [batch]
    is_column = kind in ("O", "U") and batch.ndim == 1  # Paths or ragged rows, from NumPy, pandas or loadmat
    if is_column or (isinstance(batch, Iterator | ValuesView) and not hasattr(batch, "read")):
        batch = list(batch)
    if isinstance(batch, list | tuple) and not (batch and isinstance(batch[0], _NUMBER)):
        return list(batch)
    if isinstance(batch, Mapping | Set | None):
        raise InputError(
            "batch must be an array of real numbers, a Recording, a path or a list of those, "
            f"not {type(batch).__name__}."
        )
    return [batch]


def items(batch: Any, **keywords: Any) -> Lot:
    """The members of `batch` in order, under any of the `Options`. Files are read one at a time."""
    return _items(members(batch), Options.of(**keywords))


def lots(given: list[Any], names: Names, plant: "Plant | None", **keywords: Any) -> Iterable[Lot]:
    """The `items` of `members`, cut between sensors, so that few files are in memory at once."""
    options = Options.of(**keywords)
    are_paths = all(isinstance(member, _PATH) for member in given)
    if are_paths and all(len(values) == 1 for values in names.values()):
        entries = [entry for path in given for entry in expanded([path], options)]
        return map(read, sensors.runs(_under(entries, names, plant)))
    return [_planted_items(given, options, names, plant) if plant else _items(given, options)]


def _under(entries: list[io.Entry], names: Names, plant: "Plant | None") -> list[io.Entry]:
    """With the names that are given for all, and with what the plant says of them."""
    if given := {name: values[0] for name, values in names.items() if len(values) == 1 and values[0]}:
        entries = [replace(entry, given=entry.given._replace(**given)) for entry in entries]
    return planted(entries, plant) if plant else entries


def _planted_items(given: list[Any], options: Options, names: Names, plant: "Plant") -> Lot:
    count = 0  # of the recordings so far, which lists of names go by
    for member in given:
        if not isinstance(member, np.ndarray) and (entries := _entries(member, options)):
            if any(len(names.get(name, ())) > 1 for name in ("asset", "point")):
                raise InputError(
                    "With a plant, give files one asset and one point, or list them in a manifest."
                )
            yield from read(_under(entries, names, plant))
            continue
        for row in [member] if isinstance(member, Recording) else _rows(member):
            recording = row if isinstance(row, Recording) else Recording(row)
            own = {name: values[count % len(values)] for name, values in names.items() if values}
            asset, point = (own.get(name) or getattr(recording, name) for name in ("asset", "point"))
            if asset is None:
                raise InputError(
                    "With a plant, a recording needs its `asset`, and its `point` if there are several."
                )
            # A tacho's channel is a file's, and means nothing to an array.
            general = plant.options(asset, point)._replace(tacho=None)
            yield item_of(_with_axis(_with_options(recording, _of_row(options, count), general)))
            count += 1


def read(entries: Sequence[io.Entry]) -> Lot:
    for entry, outcomes in zip(entries, io.outcomes(entries, need_rate=True), strict=True):
        yield from (item_of(each, entry) if isinstance(each, Recording) else each for each in outcomes)


def _items(given: list[Any], options: Options) -> Lot:
    for member in given:
        if isinstance(member, Recording):
            yield item_of(_with_axis(_with_options(member, options) if options.states_facts else member))
        elif not isinstance(member, np.ndarray) and (entries := _entries(member, options)):
            yield from read(entries)
        else:
            yield from _array_items(_rows(member), options)


def _with_axis(recording: Recording) -> Recording:
    """One that the user made has a channel's name at most."""
    sensor = directions.sensor(recording.channel) if recording.sensor is None else None
    return recording if sensor is None else recording.named({"sensor": sensor})


def _entries(member: Any, options: Options) -> list[io.Entry]:
    """The entries of a path, an open file or a table. A table with a recording in each row is an array."""
    if isinstance(member, _PATH):
        return expanded([member], options)
    is_read = time_is_first(member.shape) if is_table(member) else hasattr(member, "read")
    return [io.Entry.of(member, options)] if is_read else []


def _array_items(samples: Any, options: Options) -> Iterable[Item]:
    if options.channel is not None and len(samples) > 1:
        raise InputError("`channel` chooses among a file's channels: index an array yourself.")
    if options.tacho is not None or isinstance(options.rpm, np.ndarray):
        check_waveforms(options.rpm, options.tacho, samples.shape)
        if _of_row(options, 0) is not options:
            return (Item(_block(one[None], _of_row(options, row)), [None]) for row, one in enumerate(samples))
    return [Item(_block(samples, options), [None] * len(samples))]


def _of_row(options: Options, row: int) -> Options:
    """With one recording's speeds and pulses, where there is a row of them for each."""
    for name in ("rpm", "tacho"):
        waveforms = getattr(options, name)
        if getattr(waveforms, "ndim", 0) == 2:
            options = options._replace(**{name: waveforms[row]})
    return options


def _rows(member: Any) -> Any:
    samples = real_array(member)
    if samples.ndim == 1:
        return samples[None]
    if samples.ndim != 2:
        raise InputError(f"A signal must have the shape (time,) or (n, time), not {tuple(samples.shape)}.")
    if len(samples) >= 1024 and samples.shape[1] in range(1, 64):
        if samples.shape[1] == 1:  # A column vector, as MATLAB keeps a signal
            return samples[None, :, 0]
        raise InputError(f"Time belongs on the last axis, but the shape is {samples.shape}: transpose it.")
    if abs(samples.strides[0]) < abs(samples.strides[1]):
        return samples.copy(order="C")  # A transposed table: passes along time would be many times slower.
    return samples


def _with_options(recording: Recording, options: Options, general: Options | None = None) -> Recording:
    facts, notes = settled(recording.facts | {"pulses": None}, "recording", options, general)
    if general:
        facts.update(asset=general.asset, point=general.point)
    if recording.fs and abs(facts["fs"] / recording.fs - 1) > 1e-3:  # Unlike a file's, the user made it.
        raise InputError(
            f"fs is {facts['fs']:g} Hz, but the Recording says {recording.fs:g} Hz: leave `fs` out."
        )
    if all(value is getattr(recording, name) for name, value in facts.items()):
        return recording
    return replace(recording, **facts, notes=(*recording.notes, *notes))


def _block(samples: Any, about: Any) -> Block:
    """A block under the conditions of a Recording or of Options."""
    if about.fs is None:
        raise InputError(NO_RATE)
    rpm, pulses, unit = about.rpm, about.pulses or 1, about.unit
    if about.sensitivity:
        samples, unit = calibrated(samples, unit, about.sensitivity), about.sensitivity.unit
    ratio = about.mounting.ratio if about.mounting else 1
    if ratio != 1:
        pulses /= ratio
        if rpm is not None:
            rpm = tuple(end * ratio for end in rpm) if isinstance(rpm, tuple) else rpm * ratio
    return Block(
        samples, about.fs, rpm, about.bearing, unit, about.tacho, pulses, about.iso_class, about.mounting
    )


def item_of(recording: Recording, entry: io.Entry | None = None) -> Item:
    return Item(_block(recording.samples[None], recording), [recording], entry)


def stacked(stream: Iterator[Item | Axes | io.Unreadable]) -> Iterator[Item | Axes | io.Unreadable]:
    """Join neighbours of one length and setting, so that a list of windows runs as fast as their array."""
    waiting: list[Item] = []
    held = 0
    for item in stream:
        if waiting and not (isinstance(item, Item) and _fits(item.block, waiting[0].block, held)):
            yield _joined(waiting)
            waiting, held = [], 0
        if isinstance(item, Item):
            waiting.append(item)
            held += item.block.samples.size
        else:
            yield item
    if waiting:
        yield _joined(waiting)


def _fits(block: Block, first: Block, held: int) -> bool:
    """Whether it can join the `held` samples that begin with `first`."""
    has_room = held + block.samples.size <= _STACKED_SAMPLES
    return has_room and block.samples.shape[1] == first.samples.shape[1] and _kind(block) == _kind(first)


def _kind(block: Block) -> dict[str, object]:
    form = block.samples.dtype, str(block.samples.device)
    rpm = id(block.rpm) if isinstance(block.rpm, np.ndarray) else block.rpm
    return vars(block) | {"samples": form, "rpm": rpm, "tacho": id(block.tacho)}


def _joined(alike: list[Item]) -> Item:
    if len(alike) == 1:
        return alike[0]
    samples = namespace(alike[0].block.samples).concatenate([item.block.samples for item in alike])
    return Item(replace(alike[0].block, samples=samples), [each for item in alike for each in item.origins])
