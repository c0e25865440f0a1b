"""Which channels of a file the user means, and how to name the others."""

import functools
from fnmatch import fnmatchcase

from mbt.core.options import Options
from mbt.core.recording import UNSETTLED
from mbt.io import headers
from mbt.io.channel import SPECTRUM, Channel, Refusal, listed

PASSED_OVER = "Passed over: "
_ROLES = {
    **{"time": "time", "index": "an index", "text": "text", "spare": "empty or part of a clock"},
    **{"speed": "a speed or rate", "tacho": "a tacho", "spectrum": "a spectrum"},
}


def shown(channel: Channel, channels: list[Channel]) -> str | None:
    """The channel's name: None for a lone one without, and with its index where name and date repeat."""
    if len(channels) == 1 and channel.name == "0":
        return None
    twins = [one for one in channels if one.name == channel.name and one.dates == channel.dates]
    return f"{channel.name} #{channels.index(channel)}" if len(twins) > 1 else channel.name


def menu(channels: list[Channel]) -> str:
    signals = [(i, channel.name) for i, channel in enumerate(channels) if channel.role == "signal"]
    return listed(str(i) if name == str(i) else f"{i} or {name!r}" for i, name in signals) or "none"


def _described(channels: list[Channel]) -> str:
    return listed(f"{one.name!r} is {_ROLES.get(one.role) or one.quantity or 'left out'}" for one in channels)


def tacho(channels: list[Channel], options: Options) -> Channel | None:
    return several(channels, options.tacho)[0] if isinstance(options.tacho, str | int) else None


def chosen(channels: list[Channel], options: Options) -> list[Channel]:
    """Those that `channel` names, or else every vibration channel."""
    if options.channel is not None:
        return _named(channels, options.channel)
    left_out = _left_out(channels, options)
    if signals := [channel for channel in channels if channel.role == "signal" and channel not in left_out]:
        return signals
    if any(channel.role == "spectrum" for channel in channels):
        raise Refusal(SPECTRUM)
    problem = f"has no signal channel: {_described(channels) or 'it is empty'}."
    if any(channel.role in ("other", "tacho") for channel in channels):
        problem += " If one of them is vibration after all, name it with `channel`."
    raise Refusal(problem)


def passed_over(channels: list[Channel], options: Options) -> list[str]:
    """Notes on the channels that get no answer, unless the user has chosen them so."""
    if options.channel is not None:
        return []
    left_out = _left_out(channels, options)
    others = [one for one in channels if one not in left_out and _may_be_missed(one)]
    notes = []
    if certain := [one for one in others if not one.by_name_alone]:
        notes.append(f"{PASSED_OVER}{_described(certain)}.")
    if doubtful := [one for one in others if one.by_name_alone]:
        notes.append(
            f"{UNSETTLED}{_described(doubtful)}. If that is right, list such channels in `ignore`; "
            "if not, list the vibration channels in `channel`."
        )
    tachos = [one for one in channels if one.role == "tacho"]
    if tachos and set(tachos).isdisjoint(left_out):
        notes[-1] += f" To take the speed from {shown(tachos[0], channels)!r}, give `tacho`."
    return notes


def _may_be_missed(channel: Channel) -> bool:
    if channel.role == "text":  # A sensor in overload may write nothing but words.
        return channel.texts is not None and not headers.kind(channel.name)
    return channel.role in ("other", "tacho", "spectrum") or channel.by_name_alone


def _matching(channels: list[Channel], wanted: str | int) -> list[Channel]:
    """By the exact name first, then without its case, its unit or its struct, and last by the index."""
    if isinstance(wanted, str):
        exact = [one for i, one in enumerate(channels) if wanted in (one.name, one.alias, f"{one.name} #{i}")]
        if exact:
            return exact
        words = headers.words(wanted)
        for spellings in zip(*(_spellings(one.name, one.alias) for one in channels), strict=True):
            if words in spellings:
                return [one for one, spelling in zip(channels, spellings, strict=True) if spelling == words]
    return channels[int(wanted) :][:1] if str(wanted).isdecimal() else []


@functools.lru_cache(maxsize=4096)
def _spellings(name: str, alias: str | None) -> list[list[str]]:
    names = [name, headers.split_unit(name)[0], alias or name]
    names += [one.replace("/", ".").rpartition(".")[2] for one in names]
    return [headers.words(one) for one in names]


def several(channels: list[Channel], wanted: str | int) -> list[Channel]:
    """The channels with this name or index, or with any of those between its commas."""
    if matches := _matching(channels, wanted):
        return matches
    if "," not in str(wanted):
        names = listed(repr(channel.name) for channel in channels)
        raise Refusal(f"has no channel {wanted!r}. Its channels are, from index 0: {names}.")
    return [channel for name in str(wanted).split(",") for channel in several(channels, name.strip())]


def _left_out(channels: list[Channel], options: Options) -> set[Channel | None]:
    """The tacho and what `ignore` names. That is often given for a folder, so a file need not have a name."""
    left_out = {tacho(channels, options)}
    for name in map(str.strip, options.ignore.split(",") if options.ignore else []):
        if "*" in name or "?" in name:
            left_out.update(one for one in channels if fnmatchcase(one.name.lower(), name.lower()))
        else:
            left_out.update(_matching(channels, name))
    return left_out


def _named(channels: list[Channel], wanted: str | int) -> list[Channel]:
    matches = several(channels, wanted)
    for channel in matches:
        if channel.role == "spectrum":
            raise Refusal(SPECTRUM)
        if channel.role in ("time", "index", "text") and not channel.by_name_alone:
            what = _ROLES[channel.role]
            raise Refusal(f"has {what} in channel {wanted!r}. Its signal channels are: {menu(channels)}.")
    return matches
