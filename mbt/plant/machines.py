"""From the tables of a plant file to machines, and to the options of each of their points."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from mbt.core import units
from mbt.core.bearing import Bearing, from_fields
from mbt.core.errors import InputError
from mbt.core.machine import BELT, PATTERNS, Mounting, Rate, Shaft
from mbt.core.options import Options, name_key
from mbt.plant import drives
from mbt.plant.schema import (
    BEARING_KEYS,
    MachineTable,
    Place,
    PlantTable,
    PointTable,
    ShaftTable,
    check_limits,
    mistake,
    unknown,
)

ONLY_SHAFT = "shaft"
_SYNCHRONOUS_MARGIN = 1.2  # An induction motor on the mains runs within this factor of its synchronous speed.


class Point(NamedTuple):
    name: str
    options: Options  # with its asset, point and mounting
    files: tuple[str, ...]  # patterns, with the names filled in


class Machine(NamedTuple):
    name: str
    options: Options  # for a recording of a machine that lists no points
    shafts: tuple[Shaft, ...]
    rates: tuple[Rate, ...]  # in orders of the first shaft
    points: dict[str, Point]  # by `name_key`
    limits: dict[str, Any]  # the fields of `Limits` that it sets


@contextlib.contextmanager
def _at(*place: str | int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise mistake(place, str(error)) from None


def machines(plant: PlantTable) -> dict[str, Machine]:
    """By `name_key`."""
    _check_names(("machines",), list(plant.machines))
    checked = {}
    # Originals come first, so that a mistake is told where it was written.
    for name in sorted(plant.machines, key=lambda name: plant.machines[name].like is not None):
        checked[name] = _machine(name, _inherited(plant, name, ()), plant.mains)
    _check_files(checked.values())
    return {name_key(name): checked[name] for name in plant.machines}


def _check_files(machines: Iterable[Machine]) -> None:
    """A machine that is `like` another takes its patterns too, which must then differ by `{asset}`."""
    owners: dict[tuple[str, Any], str] = {}
    for machine in machines:
        for point in machine.points.values():
            for pattern in point.files:
                owner = owners.setdefault((pattern, point.options.channel), machine.name)
                if owner != machine.name:
                    raise mistake(
                        ("machines", machine.name, "points", point.name, "files"),
                        f"{pattern!r} is the pattern of {owner!r} too: put {{asset}} in it, or give another",
                    )


def _check_names(place: Place, names: list[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not name.strip():
            raise mistake(place, "A name is empty")
        if (other := seen.setdefault(name_key(name), name)) != name:
            raise mistake(
                place, f"{other!r} and {name!r} differ only in case or spaces, so they are one name"
            )


def _inherited(plant: PlantTable, name: str, heirs: tuple[str, ...]) -> MachineTable:
    """With all that it does not say itself taken from the machine that it is like."""
    own = plant.machines[name]
    if own.like is None:
        return own
    if own.like not in plant.machines:
        raise mistake(("machines", name, "like"), unknown("machine", own.like, list(plant.machines)))
    if own.like in (name, *heirs):
        raise mistake(("machines", name, "like"), f"{own.like!r} is in turn like this machine")
    original = _inherited(plant, own.like, (*heirs, name))
    changes = {key: getattr(own, key) for key in own.model_fields_set}
    if changes.keys() & {"iso_class", "zones"}:
        changes = {"iso_class": None, "zones": None} | changes
    changes["limits"] = original.limits | own.limits
    changes["shafts"] = _overlaid(original.shafts, own.shafts)
    changes["points"] = _overlaid(original.points, own.points)
    return original.model_copy(update=changes)


def _overlaid(originals: dict[str, Any], tables: dict[str, Any]) -> dict[str, Any]:
    merged = dict(originals)
    for name, table in tables.items():
        changes = {key: getattr(table, key) for key in table.model_fields_set}
        # One bearing replaces another whole.
        if changes.keys() & {"bearing", *BEARING_KEYS} - {"rotating_ring"}:
            changes = dict.fromkeys(("bearing", *BEARING_KEYS)) | changes
        if changes.keys() & {"teeth", "pulleys"}:  # and so does one drive
            stale = ("teeth",) if "pulleys" in changes else ("pulleys", "belt")
            changes = dict.fromkeys(stale) | changes
        merged[name] = merged[name].model_copy(update=changes) if name in merged else table
    return merged


def _machine(name: str, table: MachineTable, mains: float | None) -> Machine:
    place = ("machines", name)
    _check_names((*place, "points"), list(table.points))
    check_limits((*place, "limits"), table.limits)
    if table.zones and table.iso_class:
        raise mistake(place, "Give iso_class or zones, not both")
    iso_class = "/".join(map(str, table.zones)) if table.zones else table.iso_class
    with _at(*place):
        shared = Options.of(asset=name, rpm=_speed(table.rpm), iso_class=iso_class)
    tables = table.shafts or {ONLY_SHAFT: ShaftTable()}
    ratios = drives.ratios((*place, "shafts"), tables)
    _check_motors((*place, "shafts"), tables, ratios, shared.rpm, mains)
    rates = tuple(drives.rates(tables, ratios, mains))

    first, given = next(iter(ratios)), {}
    bearings: dict[str, dict[Bearing, None]] = {shaft: {} for shaft in ratios}
    for point, own in table.points.items():
        shaft = first if own.shaft is None else own.shaft
        if shaft not in ratios:
            raise mistake((*place, "points", point, "shaft"), unknown("shaft", shaft, list(ratios)))
        with _at(*place, "points", point):
            options = shared.under(_options(point, own))
        if own.rpm is not None and ratios[shaft] != 1:
            raise mistake(
                (*place, "points", point, "rpm"),
                f"A speed is always that of the first shaft, {first!r}: give it once, for the machine",
            )
        given[point] = shaft, options
        if options.bearing:
            several = options.bearing if isinstance(options.bearing, tuple) else (options.bearing,)
            bearings[shaft] |= dict.fromkeys(several)
    shafts = tuple(Shaft(shaft, ratio, tuple(bearings[shaft])) for shaft, ratio in ratios.items())
    mountings = {shaft.name: _mounting(shaft, shafts, rates, drives.groups(tables)) for shaft in shafts}
    points = {
        name_key(point): Point(
            point, options._replace(mounting=mountings[shaft]), _patterns(table.points[point], name, point)
        )
        for point, (shaft, options) in given.items()
    }
    return Machine(name, shared._replace(mounting=mountings[first]), shafts, rates, points, table.limits)


def _speed(value: Any) -> Any:
    if isinstance(value, list) and len(value) != 2:
        raise InputError(f"rpm is a number or [low, high], not {value!r}.")
    return tuple(value) if isinstance(value, list) else value


def _check_motors(
    place: Place, tables: dict[str, ShaftTable], ratios: dict[str, float], rpm: Any, mains: float | None
) -> None:
    slowest = rpm[0] if isinstance(rpm, tuple) else rpm
    for name, shaft in tables.items():
        if shaft.poles and mains and isinstance(slowest, float) and not shaft.inverter:
            synchronous, own = 120 * mains / shaft.poles, slowest * ratios[name]
            if not synchronous / _SYNCHRONOUS_MARGIN <= own <= synchronous:
                raise mistake(
                    (*place, name),
                    f"A motor of {shaft.poles} poles runs just under {synchronous:,.0f} rpm at {mains:g} Hz, "
                    f"not at {own:,.0f}: check the poles and the speed, or set inverter = true",
                )


def _options(name: str, table: PointTable) -> Options:
    values = {key: value for key, value in vars(table).items() if key not in ("shaft", "files")}
    fields = {key: value for key in BEARING_KEYS if (value := values.pop(key)) is not None}
    named = values["bearing"] if isinstance(values["bearing"], list) else [values["bearing"]]
    if fields or values["bearing"] is not None:
        values["bearing"] = [_bearing(each, fields) for each in named]
    if table.unit is not None and units.quantity(str(table.unit)) not in (*units.MOTION, *units.RAW):
        Options.of(unit=table.unit)  # It has its own message for a sensitivity in this place.
        raise InputError(f"{table.unit!r} is no unit of a sensor's samples, such as g, mm/s or V.")
    return Options.of(**values | {"point": name, "rpm": _speed(table.rpm)})


def _bearing(given: Any, fields: dict[str, Any]) -> Any:
    """A name, or a table of orders or geometry, with the point's own `fields` of those."""
    if not isinstance(given, dict):
        return from_fields(fields, given and str(given)) if fields else given
    for key in given.keys() - {"name", *BEARING_KEYS}:
        raise InputError(unknown("key of a bearing", key, ["name", *BEARING_KEYS]))
    return from_fields(fields | given, given.get("name"))


def _mounting(
    own: Shaft, shafts: tuple[Shaft, ...], rates: tuple[Rate, ...], groups: dict[str, str]
) -> Mounting:
    errors = {name: 0.0 if group == groups[own.name] else drives.BELT_ERROR for name, group in groups.items()}

    def heard(rate: Rate) -> Rate:
        error = (
            0.0 if PATTERNS[rate.pattern].kind == BELT else errors[rate.shaft]
        )  # A belt's is wide already.
        return rate._replace(low=rate.low * (1 - error), high=rate.high * (1 + error)).seen_from(own.ratio)

    others = (shaft for shaft in shafts if shaft.bearings and shaft.name != own.name)
    return Mounting(
        own.name,
        own.ratio,
        tuple(map(heard, rates)),
        tuple(shaft._replace(ratio=shaft.ratio / own.ratio, error=errors[shaft.name]) for shaft in others),
    )


def _patterns(table: PointTable, asset: str, point: str) -> tuple[str, ...]:
    patterns = [table.files] if isinstance(table.files, str) else table.files
    for name in set(re.findall(r"\{(\w+)\}", " ".join(patterns))) - {"asset", "point"}:
        raise mistake(
            ("machines", asset, "points", point, "files"), unknown("placeholder", name, ["asset", "point"])
        )
    return tuple(
        each.replace("\\", "/").replace("{asset}", asset).replace("{point}", point) for each in patterns
    )
