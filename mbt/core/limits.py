"""Every number of the rule by which a history is judged."""

import functools
from dataclasses import astuple, dataclass, fields

import numpy as np

from mbt.core.errors import InputError, positive, whole

_MOST_VISITS = 50  # for `baseline_visits` and `lasting`


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The numbers of the rule in docs/monitoring.md. Growth is an amplitude as a multiple of its baseline."""

    watch: float = 2.0  # Load and mounting move a sound machine's levels by less than 6 dB.
    plan: float = 4.0  # 12 dB, which is more than the width of an ISO 20816 zone
    act: float = 10.0  # 20 dB, which is more than the way from zone A to zone D
    calm: float = 1.5  # The scatter of a load of ±20%. The gap to `watch` stops an alarm from flickering.
    baseline_visits: int = 5  # enough to outvote two odd visits, and too few for a slow fault to creep in
    lasting: int = 3  # A knock, a start or a loose cable spoils one visit and seldom two.
    route_days: float = 5.0  # With visits this far apart, waiting for one more costs a week or longer.
    same_speed: float = 0.1  # A tone stays on one flank of a housing's resonance within this share.
    speed_power: float = 2.0  # The forces of unbalance and of impacts rise with the square of the speed.
    louder: float = 1.5  # Two sensors on like bearings differ by less, so each keeps its own fault.
    same_rate: float = 0.03  # Slip and the error of the speed move a line by less than this share.
    quiet: float = 0.25  # A running machine does not fall so far under its baseline in most bands.
    overdue: float = 2.5  # intervals: one visit may be missed and the next one late
    grace_hours: float = 1.0  # A gateway may pass its sensors' files on this late.
    silence_days: float = 90.0  # Few routes are walked less often than once a quarter.

    def __post_init__(self) -> None:
        for field in fields(self):
            check = whole if field.type is int else positive
            vars(self)[field.name] = check(field.name, getattr(self, field.name))
        steps = [1, self.calm, self.watch, self.plan, self.act]
        if steps != sorted(steps) or self.calm == 1:
            raise InputError(
                f"The limits must rise from above 1 through calm, watch, plan and act, but they are "
                f"{self.calm:g}, {self.watch:g}, {self.plan:g} and {self.act:g}."
            )
        for name in ("same_speed", "same_rate", "quiet"):
            if getattr(self, name) >= 1:
                raise InputError(f"{name} is a share, so it must be under 1, not {getattr(self, name):g}.")
        for name in ("louder", "overdue"):
            if getattr(self, name) <= 1:
                raise InputError(f"{name} is a factor, so it must be over 1, not {getattr(self, name):g}.")
        if max(self.baseline_visits, self.lasting) > _MOST_VISITS:
            raise InputError(f"baseline_visits and lasting can be at most {_MOST_VISITS}.")

    @functools.lru_cache(maxsize=64)  # noqa: B019 - a plant has few sets of limits
    def as_record(self) -> np.void:
        """With the same fields, in a form that compiled code can read."""
        return np.array([astuple(self)], [(field.name, field.type) for field in fields(self)])[0]
