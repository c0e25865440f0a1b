"""How urgently one point of a machine needs work."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

ACT, PLAN, WATCH, UNKNOWN, OK = URGENCIES = ("act", "plan", "watch", "unknown", "ok")  # worst first
ZONE_URGENCY = {"A": OK, "B": OK, "C": PLAN, "D": ACT}


@dataclass(frozen=True, kw_only=True)
class Status:
    """The state of one point, from all its visits and axes."""

    asset: str  # the machine
    point: str  # the place on it where the sensor sits
    urgency: str  # "act", "plan", "watch", "unknown" or "ok"
    reason: str  # one plain sentence, and after it any advice on a check that could not run
    # A part, a shaft pattern such as "unbalance", a kind such as "gear", "bearing" where the part is unknown,
    # or None.
    fault: str | None = None
    since: datetime | None = None  # the first visit that showed it
    growth: float | None = None  # the latest amplitude as a multiple of its baseline
    heard_from: str | None = None  # the point of the same machine that is the source of this one's line
    # Against the visit before the latest: "new", "worse", "better", "repaired", or None for no change.
    change: str | None = None
    time: datetime | None = None  # of the latest visit
    measured: datetime | None = None  # of the latest visit at which the machine ran
    visits: int = 1  # how many since the last repair
    silent: bool = False  # The point has stopped reporting.
    velocity_rms: float | None = None  # mm/s on the worst axis, when it last ran
    zone: str | None = None  # of that velocity in ISO 20816-3, "A" to "D"
    shaft: str | None = None  # the shaft of a plant on which the fault lies
    acknowledged: bool = False  # A person knows of the alarm, and it has not got worse since.
    notes: tuple[str, ...] = ()  # those of the latest visit's diagnoses

    def to_dict(self) -> dict[str, Any]:
        """Values that JSON can hold."""
        times = {name: value.isoformat() for name, value in vars(self).items() if isinstance(value, datetime)}
        return vars(self) | times | {"notes": list(self.notes)}

    def __str__(self) -> str:
        return f"{' · '.join(filter(None, (self.asset, self.point)))}  {self.urgency}: {self.reason}"

    def _repr_html_(self) -> str:
        from mbt.report.html import to_html

        return to_html(self)
