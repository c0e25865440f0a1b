"""Which channels of a file the user means, and how to name the others."""

import functools
from fnmatch import fnmatchcase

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


def signals(channels: list[Channel], left_out: list[Channel]) -> list[Channel]:
    """Every vibration channel."""
    if chosen := [channel for channel in channels if channel.role == "signal" and channel not in left_out]:
        return chosen
    if any(channel.role == "spectrum" for channel in channels):
        raise Refusal(SPECTRUM)
    problem = f"has no signal channel: {_described(channels) or 'it is empty'}."
    if any(channel.role in ("other", "tacho") for channel in channels):
        problem += " If one of them is vibration after all, name it with `channel`."
    raise Refusal(problem)


def passed_over(channels: list[Channel], left_out: list[Channel]) -> list[str]:
    """Notes on the measured channels that get no answer, unless the user has `left_out` them."""
    others = [one for one in channels if one.role in ("other", "tacho", "spectrum") or one.by_name_alone]
    others = [one for one in others if one not in left_out]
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


def ignored(channels: list[Channel], patterns: str | None) -> list[Channel]:
    """Those that `ignore` names. It is often given for a whole folder, so a name need not be in the file."""
    names = [name.strip() for name in patterns.split(",")] if patterns else []
    wild = [name.lower() for name in names if "*" in name or "?" in name]
    matches = [channel for name in names if name.lower() not in wild for channel in _matching(channels, name)]
    return matches + [one for one in channels if any(fnmatchcase(one.name.lower(), name) for name in wild)]


def named_signals(channels: list[Channel], wanted: str | int) -> list[Channel]:
    matches = several(channels, wanted)
    for channel in matches:
        if channel.role == "spectrum":
            raise Refusal(SPECTRUM)
        if channel.role in ("time", "index", "text"):
            what = _ROLES[channel.role]
            raise Refusal(f"has {what} in channel {wanted!r}. Its signal channels are: {menu(channels)}.")
    return matches
