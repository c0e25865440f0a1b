"""Recordings that arrive as JSON Lines: each line holds `samples`, and any option by its name."""

from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import orjson

from mbt.core.errors import InputError
from mbt.core.options import FACTS, Options, settled
from mbt.core.recording import Recording
from mbt.io import choice, dates, roles, tachos
from mbt.io.batch import NO_RATE
from mbt.io.channel import Channel, Refusal

if TYPE_CHECKING:
    from mbt.plant import Plant

MOST_BYTES = 64 << 20  # of a line: about a minute of three axes at 25.6 kHz
_MOST_AXES = 16


def lines(stream: IO[bytes]) -> Iterator[bytes | None]:
    """None stands for a line that is over the limit, which is never held whole."""
    while line := stream.readline(MOST_BYTES):
        if len(line) < MOST_BYTES:
            yield line
            continue
        while line and not line.endswith(b"\n"):
            line = stream.readline(MOST_BYTES)
        yield None


def recordings(line: bytes | None, for_all: Options, plant: "Plant | None") -> list[Recording]:
    """One for each axis of a message. Keys that are no option, such as a battery's level, are passed over."""
    if line is None:
        raise InputError(f"It is over the limit of {MOST_BYTES >> 20} MiB.")
    try:
        message = orjson.loads(line.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise InputError(f"It is no JSON: {error.msg}.") from None
    if not isinstance(message, dict):
        raise InputError("It is no JSON object.")
    message = {key.strip().lower(): value for key, value in message.items()}
    stated = {name: value for name in FACTS if (value := message.get(name)) not in (None, "")}
    if isinstance(stated.get("rpm"), list) and len(stated["rpm"]) == 2:
        stated["rpm"] = tuple(stated["rpm"])
    if isinstance(stated.get("time"), int | float):
        stated["time"] = dates.parse(f"{stated['time']:.0f}") or stated["time"]
    if stated.get("rpm") == 0:  # A gateway sends it with no tacho, or at rest, which the samples show.
        del stated["rpm"]
    own = Options.of(**stated)
    asset, point = own.asset or for_all.asset, own.point or for_all.point
    if not (asset and asset.strip()):
        raise InputError("It names no `asset`.")
    if own.time is None:
        raise InputError("It has no `time`.")
    if plant:
        described = plant.options(asset, point)
        for_all, own = for_all.under(described), own._replace(asset=described.asset, point=described.point)
    facts, _ = settled({}, "message", own, for_all)
    if "fs" not in facts:
        raise InputError(NO_RATE)
    choosing = Options.of(channel=message.get("channel"), ignore=message.get("ignore"))
    options = for_all.under(own).under(choosing)
    if not isinstance(options.tacho, np.ndarray):  # It names a channel, if there are any.
        facts.pop("tacho", None)
    axes = _axes(message.get("samples"))
    if axes[0][0] is not None:
        return _of_channels([Channel(name or "", samples) for name, samples in axes], options, facts)
    name = options.channel if isinstance(options.channel, str) and len(axes) == 1 else None
    return [Recording(samples, **facts, channel=name) for _, samples in axes]


def _of_channels(channels: list[Channel], options: Options, facts: dict[str, Any]) -> list[Recording]:
    """Named lists are told apart as a file's columns are."""
    roles.assign(channels)
    try:
        chosen = choice.chosen(channels, options)
        if tacho := choice.tacho(channels, options):
            facts |= tachos.facts(tacho, chosen[0], facts)
    except Refusal as refusal:
        raise InputError(f"It {refusal}") from None
    unit = facts.pop("unit", None)
    facts["notes"] = tuple(choice.passed_over(channels, options))
    return [Recording(one.samples, **facts, unit=one.unit or unit, channel=one.name) for one in chosen]


def _axes(samples: Any) -> list[tuple[str | None, np.ndarray]]:
    """From a list of numbers, a list of such lists, or an object with one for each axis's name."""
    if not samples or not isinstance(samples, list | dict):
        raise InputError("It has no `samples`: give a list of numbers, or a list for each axis.")
    named: list[tuple[str | None, Any]] = [(None, samples)]
    if isinstance(samples, dict):
        named = [(name, axis) for name, axis in samples.items() if isinstance(axis, list)] or named
    elif isinstance(samples[0], list):
        named = [(None, axis) for axis in samples[: _MOST_AXES + 1]]
    if len(named) > _MOST_AXES:
        raise InputError(f"Its `samples` hold over {_MOST_AXES} lists: give one list for each axis.")
    try:
        return [(name, np.array(axis, float)) for name, axis in named]
    except (ValueError, TypeError):
        raise InputError("Its `samples` hold something other than numbers.") from None
