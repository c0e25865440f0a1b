"""How often each part of a bearing is struck, per turn of the shaft, and how users name a bearing."""

import functools
import json
import math
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from mbt.core import bearing_names, designations
from mbt.core.errors import InputError, positive, whole
from mbt.core.insides import Range

PART_NAMES = {"inner": "inner race", "outer": "outer race", "ball": "rolling element"}
PARTS = tuple(PART_NAMES)
ORDERS = ("bpfo", "bpfi", "bsf", "ftf")
GEOMETRY = ("balls", "ball_diameter", "pitch_diameter", "contact_angle")

# A planet's cage, counted against its carrier, turns a few times at most.
_FASTEST_CAGE = 5.0


def _orders(elements: int, size: float, angle: float) -> dict[str, float]:
    """With the inner ring turning. `size` is element over pitch diameter, and `angle` is in degrees."""
    ratio = size * math.cos(math.radians(angle))
    return {
        "bpfo": elements * (1 - ratio) / 2,
        "bpfi": elements * (1 + ratio) / 2,
        "bsf": (1 - ratio**2) / (2 * size),
        "ftf": (1 - ratio) / 2,
    }


@dataclass(frozen=True, kw_only=True)
class Bearing:
    """Fault orders, as multiples of the speed of the ring that turns. Give them by keyword."""

    bpfo: float  # rolling elements passing one point of the outer race
    bpfi: float  # rolling elements passing one point of the inner race
    bsf: float  # turns of one rolling element
    ftf: float  # turns of the cage
    rotating_ring: str = "inner"  # "inner", or "outer" as in a wheel hub or an idler
    name: str | None = field(default=None, compare=False)  # what reasons and reports call it

    estimated: ClassVar[bool] = False  # whether its orders are ranges, estimated from a designation

    def __post_init__(self) -> None:
        for order in ORDERS:
            object.__setattr__(self, order, positive(order, getattr(self, order)))
        if self.rotating_ring not in ("inner", "outer"):
            raise InputError(f"rotating_ring must be 'inner' or 'outer', not {self.rotating_ring!r}.")
        # Hertz are orders times one speed, so their cage keeps to the speed that the other three imply.
        # A planet's cage is also carried round, and runs well ahead of that.
        implied_cage = self._ring_speed * self.bpfo / (self.bpfo + self.bpfi)
        if self.ftf >= 1 and not 2 * implied_cage < self.ftf < _FASTEST_CAGE:
            raise InputError(
                f"ftf is {self.ftf:g}, but a cage turns slower than its ring: "
                "give orders (multiples of that ring's speed), not hertz."
            )
        if self.bpfo > self.bpfi:
            raise InputError(f"bpfo ({self.bpfo:g}) cannot exceed bpfi ({self.bpfi:g}): are they swapped?")
        if self.rotating_ring == "outer" and self.ftf < 0.5:  # Catalogues give it for a turning inner ring.
            object.__setattr__(self, "ftf", 1 - self.ftf)

    @staticmethod
    def from_geometry(
        balls: int,
        ball_diameter: float,
        pitch_diameter: float,
        contact_angle: float = 0.0,
        *,
        rotating_ring: str = "inner",
        name: str | None = None,
    ) -> "Bearing":
        """Orders from the rolling elements of one row, two diameters in one unit, and an angle in degrees."""
        balls = whole("balls", balls, least=3)
        size = positive("ball_diameter", ball_diameter) / positive("pitch_diameter", pitch_diameter)
        if size >= 1:
            raise InputError("ball_diameter must be smaller than pitch_diameter.")
        if not isinstance(contact_angle, numbers.Real) or not 0 <= float(contact_angle) <= 90:
            raise InputError(f"contact_angle must be 0 to 90 degrees, not {contact_angle!r}.")
        return Bearing(**_orders(balls, size, contact_angle), rotating_ring=rotating_ring, name=name)

    @staticmethod
    def from_name(name: str, *, rotating_ring: str | None = None) -> "Bearing":
        """The catalogue's bearing of that name, or else the estimate for that designation."""
        key = catalogue_key(name)
        bearing = USER_CATALOGUE.get(key) or _built_in(key) or Bearing.estimate(name)
        if rotating_ring in (None, bearing.rotating_ring):
            return bearing
        return replace(bearing, ftf=min(bearing.ftf, 1 - bearing.ftf), rotating_ring=rotating_ring or "inner")

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def estimate(designation: str, *, rotating_ring: str = "inner") -> "EstimatedBearing":
        """Ranges of orders from the ISO dimensions of a number such as "6312 C3". No catalogue is asked."""
        name = str(designation).strip()
        entry = designations.read(name)
        if entry is None:
            raise InputError(
                f"Unknown bearing {designation!r}. Give a designation such as 6312, NU 316 or 22220, a name "
                f"from the catalogue ({', '.join(CATALOGUE)}), or the bearing's orders or geometry."
            )
        count, size, angle = entry.designs[len(entry.designs) // 2]
        typical = _orders(count, sum(size) / 2, sum(angle) / 2)
        return EstimatedBearing(
            **typical, rotating_ring=rotating_ring, name=name, number=name, standard=entry
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, which `from_dict` reads back."""
        return {name: getattr(self, name) for name in (*ORDERS, "rotating_ring", "name")}

    @functools.cached_property
    def _json(self) -> str:
        """`to_dict` as text, which a history keeps with every recording."""
        return json.dumps(self.to_dict())

    @staticmethod
    def from_dict(values: Mapping[str, Any]) -> "Bearing":
        """The bearing that `to_dict` described."""
        if values.get("estimated"):
            bearing = Bearing.estimate(values["designation"], rotating_ring=values["rotating_ring"])
            return bearing if bearing.name == values["name"] else replace(bearing, name=values["name"])
        return Bearing(**values)

    @property
    def _ring_speed(self) -> float:
        """One ring's turns against the other, as the races and `bsf` imply: 1, or less at a contact angle."""
        return self.bsf * (self.bpfi - self.bpfo) * (self.bpfi + self.bpfo) / (2 * self.bpfi * self.bpfo)

    @functools.cached_property
    def strike_orders(self) -> dict[str, float]:
        """Impacts per revolution from a defect on each part. A ball's defect hits both races in one spin."""
        already_doubled = self._ring_speed > 1.5  # Some vendors print the doubled rate as BSF.
        return {"inner": self.bpfi, "outer": self.bpfo, "ball": self.bsf * (1 if already_doubled else 2)}

    @functools.cached_property
    def strike_spans(self) -> dict[str, Range]:
        """The least and the most of each part's `strike_ranges`."""
        return {part: (min(own)[0], max(high for _, high in own)) for part, own in self.strike_ranges.items()}

    @functools.cached_property
    def strike_ranges(self) -> dict[str, tuple[Range, ...]]:
        """Where each part's strike order may lie: one (low, high) per plausible count of rolling elements."""
        return {part: ((order, order),) for part, order in self.strike_orders.items()}

    @property
    def order_ranges(self) -> dict[str, Range]:
        """The least and the most that each of bpfo, bpfi, bsf and ftf may be."""
        return {order: (getattr(self, order),) * 2 for order in ORDERS}

    @property
    def sideband_orders(self) -> dict[str, float]:
        """How often each part's defect passes through the load zone. On the standing ring, never."""
        return {"inner": 0.0, "outer": 0.0, "ball": self.ftf} | {self.rotating_ring: 1.0}

    def __str__(self) -> str:
        orders = ", ".join(f"{name.upper()} {span(*ends)}" for name, ends in self.order_ranges.items())
        if self.estimated:
            orders = f"estimated: {orders}"
        if self.rotating_ring == "outer":
            orders += "; outer ring turns"
        return f"{self.name} ({orders})" if self.name else orders


@dataclass(frozen=True, kw_only=True, repr=False)
class EstimatedBearing(Bearing):
    """A bearing known by its number alone, so that its orders are ranges.

    `bpfo`, `bpfi`, `bsf`, `ftf` and `strike_orders` are those of a design in the middle of the ranges. They
    serve to simulate one, and are never to be shown or searched as this bearing's.
    """

    number: str = field(compare=False)  # `name` may be the user's own
    standard: designations.Designation

    estimated: ClassVar[bool] = True

    def to_dict(self) -> dict[str, Any]:
        ranges = {order: list(ends) for order, ends in self.order_ranges.items()}
        known = {"rotating_ring": self.rotating_ring, "name": self.name, "designation": self.number}
        return ranges | known | {"estimated": True}

    @functools.cached_property
    def _ranges(self) -> dict[str, tuple[Range, ...]]:
        # Each order is monotonic in size and in angle, so its ends lie at their corners.
        corners = [
            [_orders(design.elements, size, angle) for size in design.size for angle in design.angle]
            for design in self.standard.designs
        ]
        return {
            name: tuple((min(c[name] for c in four), max(c[name] for c in four)) for four in corners)
            for name in ORDERS
        }

    @functools.cached_property
    def strike_ranges(self) -> dict[str, tuple[Range, ...]]:
        ball = tuple((2 * low, 2 * high) for low, high in self._ranges["bsf"])
        return {"inner": self._ranges["bpfi"], "outer": self._ranges["bpfo"], "ball": ball}

    @property
    def order_ranges(self) -> dict[str, Range]:
        ends = {name: (min(min(ranges)), max(map(max, ranges))) for name, ranges in self._ranges.items()}
        if self.rotating_ring == "outer":
            ends["ftf"] = 1 - ends["ftf"][1], 1 - ends["ftf"][0]
        return ends

    def __repr__(self) -> str:
        return f"<Bearing {self}>"


def span(low: float, high: float) -> str:
    """A figure in words, or a range with fewer digits."""
    return f"{low:.4g}" if low == high else "-".join(f"{float(f'{end:.3g}'):g}" for end in (low, high))


CATALOGUE = {
    # SKF 6205-2RS JEM and 6203-2RS JEM, in inches: Case Western Reserve University Bearing Data Center.
    "6205": Bearing.from_geometry(9, 0.3126, 1.537, name="6205"),
    "6203": Bearing.from_geometry(8, 0.2656, 1.122, name="6203"),
    # Rexnord, in inches: Qiu, Lee, Lin and Yu, J. Sound Vib. 289 (2006) 1066.
    "ZA-2115": Bearing.from_geometry(16, 0.331, 2.815, 15.17, name="ZA-2115"),
    # LDK, in millimetres: Wang, Lei, Li and Li, IEEE Trans. Reliability 69 (2020) 401.
    "UER204": Bearing.from_geometry(8, 7.92, 34.55, name="UER204"),
}
USER_CATALOGUE: dict[str, Bearing] = {}  # by `catalogue_key`; filled by `mbt.load_catalogue`

# These makers in front, and seals, shields or clearance behind, name the same bearing of the catalogue.
_DECORATION = re.compile(r"^(SKF|REXNORD|LDK)|(2?RS[H1L]?|2Z|Z|JEM|C[2-5]){1,6}$")


@functools.lru_cache(maxsize=1024)
def catalogue_key(name: str) -> str:
    """A name without its case and separators."""
    return re.sub(r"[ /_-]", "", bearing_names.plain(str(name)))


_BUILT_IN = {catalogue_key(name): bearing for name, bearing in CATALOGUE.items()}


@functools.lru_cache(maxsize=1024)
def _built_in(key: str) -> Bearing | None:
    return _BUILT_IN.get(_DECORATION.sub("", key))


def from_fields(values: Mapping[str, Any], name: str | None = None) -> Bearing:
    """A bearing from its `ORDERS`, else its `GEOMETRY`, else its name. `rotating_ring` may go with each."""
    ring: dict[str, Any] = {}
    if "rotating_ring" in values:
        ring["rotating_ring"] = str(values["rotating_ring"]).strip().lower()
    for keys, needed in ((ORDERS, 4), (GEOMETRY, 3)):
        if given := {key: values[key] for key in keys if key in values}:
            if missing := [key for key in keys[:needed] if key not in given]:
                raise InputError(f"The bearing lacks {', '.join(missing)}.")
            if keys is ORDERS:
                return Bearing(**given, **ring, name=name)
            if isinstance(given["balls"], float) and given["balls"].is_integer():
                given["balls"] = int(given["balls"])
            return Bearing.from_geometry(**given, **ring, name=name)
    if name is None:
        raise InputError("The bearing has no name, orders or geometry.")
    return Bearing.from_name(name, **ring)


def _from_text(text: str) -> Bearing:
    """A name, then or else `key=value` pairs, all parted by commas."""
    if "=" not in text:
        return Bearing.from_name(text)
    items = [item.strip() for item in text.split(",")]
    name = None if "=" in items[0] else items.pop(0)
    values: dict[str, Any] = {}
    try:
        for key, value in (item.lower().split("=") for item in items):
            if (key := key.strip()) in values or key not in (*ORDERS, *GEOMETRY, "rotating_ring"):
                raise ValueError(key)
            values[key] = value if key == "rotating_ring" else float(value)
    except ValueError as error:
        raise InputError(
            f"The bearing {text!r} must give bpfo, bpfi, bsf and ftf, or balls, ball_diameter and "
            "pitch_diameter, each once, as in bpfo=3.58,bpfi=5.42,bsf=2.36,ftf=0.40."
        ) from error
    return from_fields(values, name)


def as_bearing(spec: Bearing | str | int) -> Bearing:
    """`spec` itself, or the bearing that it names or spells out, as in "6309,rotating_ring=outer"."""
    if isinstance(spec, Bearing):
        return spec
    if isinstance(spec, str | numbers.Integral):
        return _from_text(str(spec))
    raise InputError(f"bearing must be an mbt.Bearing or a name such as '6203', not {spec!r}.")
