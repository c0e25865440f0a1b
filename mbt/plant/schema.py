"""The shape of a plant file. A mistake is told with its place."""

import difflib
from dataclasses import fields
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from mbt.core.bearing import GEOMETRY, ORDERS
from mbt.core.errors import InputError
from mbt.core.limits import Limits

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(gt=0, le=10_000)]
Place = tuple[str | int, ...]
_ALIKE = 0.65  # as "rmp" is to "rpm". At less, "blades" is taken for "bars".
BEARING_KEYS = (*ORDERS, *GEOMETRY, "rotating_ring")


def _even(poles: int) -> int:
    if poles % 2:
        raise ValueError("A motor has an even number of poles")
    return poles


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class ShaftTable(_Table):
    driver: str | None = Field(default=None, alias="from")
    teeth: Annotated[list[Count], Field(min_length=2, max_length=2)] | None = None
    pulleys: Annotated[list[Positive], Field(min_length=2, max_length=2)] | None = None
    belt: Positive | None = None
    vanes: Count | None = None
    poles: Annotated[Count, AfterValidator(_even)] | None = None
    bars: Count | None = None
    inverter: bool = False


class PointTable(_Table):
    """Its options are checked as those of any call are."""

    shaft: str | None = None
    files: str | list[str] = []
    channel: Any = None
    fs: Any = None
    rpm: Any = None
    bearing: Any = None
    unit: Any = None
    sensitivity: Any = None
    tacho: Any = None
    pulses: Any = None
    iso_class: Any = None
    encoding: Any = None
    header: Any = None
    separator: Any = None
    time_column: Any = None
    time_unit: Any = None
    time_format: Any = None
    channel_column: Any = None
    ignore: Any = None
    bpfo: Any = None
    bpfi: Any = None
    bsf: Any = None
    ftf: Any = None
    balls: Any = None
    ball_diameter: Any = None
    pitch_diameter: Any = None
    contact_angle: Any = None
    rotating_ring: Any = None


class MachineTable(_Table):
    rpm: Any = None
    iso_class: Any = None
    zones: Annotated[list[Positive], Field(min_length=3, max_length=3)] | None = None
    limits: dict[str, Any] = {}
    shafts: dict[str, ShaftTable] = {}
    points: dict[str, PointTable] = {}
    like: str | None = None


class PlantTable(_Table):
    mains: Annotated[float, Field(ge=10, le=1000)] | None = None
    machines: Annotated[dict[str, MachineTable], Field(min_length=1)]


def mistake(place: Place, problem: str) -> InputError:
    """`place` is written as TOML writes it."""
    keys = [key for key in place if isinstance(key, str)]
    path = ".".join(key if key.replace("-", "_").isidentifier() else f'"{key}"' for key in keys)
    sentence = problem if problem.endswith(("?", ".")) else f"{problem}."
    return InputError(f"{path}: {sentence}" if path else sentence)


def unknown(what: str, name: str, known: list[str]) -> str:
    """A sentence about a misspelt name."""
    near = difflib.get_close_matches(name.lower(), [each.lower() for each in known], 1, _ALIKE)
    if near:
        return (
            f"There is no {what} {name!r}: did you mean {next(k for k in known if k.lower() == near[0])!r}?"
        )
    return f"There is no {what} {name!r}. The choices are {', '.join(known[:30])}"


def validated(values: Any) -> PlantTable:
    try:
        return PlantTable.model_validate(values)
    except ValidationError as errors:
        # A misspelt key also leaves the right one missing, so it is told first.
        error = min(errors.errors(), key=lambda each: each["type"] != "extra_forbidden")
    place = error["loc"]
    if error["type"] != "extra_forbidden":
        given = "" if error["type"] == "missing" else f", not {error['input']!r:.60}"
        problem = error["msg"].removeprefix("Value error, ").split(" or instance of")[0]
        raise mistake(place[:5], problem + given)
    table: type[_Table] = PlantTable if len(place) == 1 else MachineTable
    if len(place) > 3:
        table = ShaftTable if place[2] == "shafts" else PointTable
    keys = [field.alias or name for name, field in table.model_fields.items()]
    raise mistake(place[:-1], unknown("key", str(place[-1]), keys))


def check_limits(place: Place, values: dict[str, Any]) -> None:
    names = [field.name for field in fields(Limits)]
    for name in values.keys() - names:
        raise mistake(place, unknown("limit", name, names))
    try:
        Limits(**values)
    except InputError as error:
        raise mistake(place, str(error)) from None
