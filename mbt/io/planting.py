"""Giving files, arrays and recordings what a plant says of their points. What they state themselves stays."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from mbt.core.errors import InputError
from mbt.core.options import Options, name_key
from mbt.io.entry import NO_POINT, Entry

if TYPE_CHECKING:
    from mbt.plant import Plant


def planted(entries: Iterable[Entry], plant: "Plant") -> list[Entry]:
    """An entry for each point that a file belongs to. One that must be opened takes the plant along."""
    return [each for entry in entries for each in ([entry] if entry.problem else _planted(entry, plant))]


def _planted(entry: Entry, plant: "Plant") -> list[Entry]:
    asset, point = entry.asset, entry.option("point")
    if asset and point:
        try:
            return [entry.at(plant.options(asset, point))]
        except InputError as error:
            return [replace(entry, problem=f"{NO_POINT}. {error}")]
    fitting = [each.options for each in plant.points_of(entry.path) if _agrees(each.options, asset, point)]
    if entry.channel is not None and len(fitting) > 1:
        fitting = [options for options in fitting if str(options.channel) == str(entry.channel)] or fitting
    if not fitting:
        return [replace(entry, plant=plant)]
    channels = {options.channel for options in fitting}
    if len(fitting) == 1 or (None not in channels and len(channels) == len(fitting)):
        return [entry.at(options) for options in fitting]
    if len({options.asset for options in fitting}) == 1:  # Its channels may be named after the points.
        return [replace(entry, plant=plant, given=entry.given._replace(asset=fitting[0].asset))]
    names = " and of ".join(f"{options.asset} · {options.point}" for options in fitting[:3])
    return [replace(entry, problem=f"fits the `files` of {names}: make their patterns differ.")]


def _agrees(options: Options, asset: str | None, point: str | None) -> bool:
    pairs = (asset, options.asset), (point, options.point)
    return all(given is None or name_key(given) == name_key(own or "") for given, own in pairs)
