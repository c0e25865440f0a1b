"""`mbt.Plant`: the machines of a plant, described once."""

import functools
import hashlib
import os
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mbt.core.errors import InputError
from mbt.core.options import Options, name_key
from mbt.plant import patterns, schema
from mbt.plant.machines import Machine, Point, machines

_MOST_BYTES = 16 << 20  # of a plant file: some hundred thousand machines


class Plant:
    """Machines with their shafts and points, from a TOML file or a dict of the same shape (docs/plant.md)."""

    def __init__(self, description: str | os.PathLike[str] | Mapping[str, Any]) -> None:
        self.path = None if isinstance(description, Mapping) else _as_path(description)
        try:
            values = _plain(description) if self.path is None else _read(self.path)
            self.machines = machines(schema.validated(values))
        except InputError as error:
            raise InputError(f"{self.path or 'The plant'}: {error}") from None
        self._digest = hashlib.sha256(ascii(self.machines).encode()).hexdigest()[:32]
        self._patterns = [
            (patterns.longest_text(pattern), pattern, point)
            for point in self.points
            for pattern in point.files
        ]

    @property
    def points(self) -> list[Point]:
        """The measuring points of all its machines."""
        return [point for machine in self.machines.values() for point in machine.points.values()]

    @functools.cached_property
    def limits(self) -> dict[str, dict[str, Any]]:
        """The fields of `Limits` that each machine sets, by the key of its name."""
        return {key: machine.limits for key, machine in self.machines.items()}

    def machine(self, asset: str) -> Machine:
        """The machine of that name, with its shafts and points."""
        if (described := self.machines.get(name_key(asset))) is None:
            names = [machine.name for machine in self.machines.values()]
            raise InputError(
                schema.unknown("machine", asset, names).rstrip(".").replace("There is", "The plant has")
            )
        return described

    def options(self, asset: str, point: str | None) -> Options:
        """All that the plant says of a point. It may be left out for a machine that has one or none."""
        machine = self.machine(asset)
        if not machine.points:
            return machine.options._replace(point=point)
        if not point and len(machine.points) == 1:
            return next(iter(machine.points.values())).options
        if (described := machine.points.get(name_key(point or ""))) is None:
            names = [each.name for each in machine.points.values()]
            if not point:
                raise InputError(f"{machine.name!r} has the points {', '.join(names)}: give `point`.")
            raise InputError(
                schema.unknown("point", point, names).replace("There is", f"{machine.name!r} has")
            )
        return described.options

    def points_of(self, path: str | os.PathLike[str]) -> list[Point]:
        """The points whose `files` a path fits."""
        text = unicodedata.normalize("NFC", Path(os.path.abspath(path)).as_posix()).casefold()  # noqa: PTH100
        matches = (
            point for part, pattern, point in self._patterns if part in text and patterns.fits(pattern, text)
        )
        return list({id(point): point for point in matches}.values())

    def __repr__(self) -> str:
        """It changes with anything that the plant says, so that stored results know when they are stale."""
        return f"<mbt.Plant of {len(self.machines)} machines, {self._digest}>"


def _as_path(description: object) -> Path:
    if not isinstance(description, str | os.PathLike):
        raise InputError(f"A plant is the path of a TOML file or a dict, not {type(description).__name__}.")
    return Path(description).expanduser()


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            content = stream.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise InputError(f"It is over the limit of {_MOST_BYTES >> 20} MiB.")
        return tomllib.loads(unicodedata.normalize("NFC", content.decode("utf-8-sig")))
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError("TOML is written in UTF-8, and this file is not: save it as that.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"It is no valid TOML: {error}.") from None


def _plain(value: Any) -> Any:
    """Python's mappings and tuples as TOML would give them."""
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    return [_plain(inner) for inner in value] if type(value) in (list, tuple) else value
