"""Every number of the rule by which a history is judged."""

import functools
from dataclasses import astuple, dataclass, fields

import numpy as np

from mbt.core.errors import InputError, positive, whole

_MOST_VISITS = 50  # for `baseline_visits` and `lasting`


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The numbers of the rule in docs/monitoring.md, given by keyword, as in `Limits(plan=3)`.

    Growth is an amplitude as a multiple of its baseline. That page has each default, with its ground.
    """

    # The growth that shows "watch". Load and mounting move a sound machine's levels by less than 6 dB.
    watch: float = 2.0
    plan: float = 4.0  # The growth that shows "plan". 12 dB is more than the width of an ISO 20816 zone.
    act: float = 10.0  # The growth that shows "act". 20 dB is more than the way from zone A to zone D.
    # The growth under which an alarm ends. A load of ±20% scatters this much, and the gap to `watch` stops an
    # alarm from flickering.
    calm: float = 1.5
    # The visits that make a baseline: enough to outvote two odd ones, and too few for a slow fault to creep
    # in.
    baseline_visits: int = 5
    # The visits that make an alarm. A knock, a start or a loose cable spoils one visit and seldom two.
    lasting: int = 3
    # The days between the visits of a route. So far apart, waiting for one more costs a week or longer.
    route_days: float = 5.0
    # The share within which two speeds are one. A tone then stays on one flank of a housing's resonance.
    same_speed: float = 0.1
    # The power of the speed that a faster visit is allowed. The forces of unbalance and of impacts rise with
    # its square.
    speed_power: float = 2.0
    # The factor by which a point must be louder to be the source. Two sensors on like bearings differ by
    # less, so each keeps its own fault.
    louder: float = 1.5
    # The share within which two rates are one. Slip and the error of the speed move a line by less.
    same_rate: float = 0.03
    # The share of its baseline under which a band is too quiet. A running machine does not fall so far in
    # most bands.
    quiet: float = 0.25
    # The usual intervals after which a machine is overdue. One visit may be missed and the next one late.
    overdue: float = 2.5
    # The hours before any machine is overdue. A gateway may pass its sensors' files on this late.
    grace_hours: float = 1.0
    # The days after which a point with one visit is overdue. Few routes are walked less often than once a
    # quarter.
    silence_days: float = 90.0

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
