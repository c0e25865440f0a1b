"""How urgent each sign would be if it lasted, and which point of its machine it comes from."""

from typing import Any, NamedTuple

import numpy as np

from mbt.core.limits import Limits
from mbt.monitor.baselines import distance
from mbt.monitor.growth import Growth
from mbt.monitor.measurements import REPAIR, Events, Layouts
from mbt.monitor.records import DEEP_STRAY, FAINT, NAMED, ZONE_C
from mbt.monitor.sources import IMPACTS, SHAFT_IMPACTS, ZONE, is_band
from mbt.monitor.times import DAY
from mbt_kernels._cpu.jit import helper, kernel

CALM, WATCH, PLAN, ACT = range(4)
NOBODY = -1


class Starts(NamedTuple):
    """Where the entries of a `Growth` begin, and after the last, where they end."""

    visits: np.ndarray  # of each point
    axes: np.ndarray  # of each visit
    signs: np.ndarray  # of each visit

    @classmethod
    def of(cls, growth: Growth) -> "Starts":
        counts = growth.points, growth.visits["axes"], growth.visits["signs"]
        return cls(*(np.append(0, np.cumsum(each)) for each in counts))


class Steps(NamedTuple):
    """One entry for each sign."""

    steps: np.ndarray  # from CALM to ACT
    heard_from: np.ndarray  # the point that it comes from, if that is another; otherwise NOBODY
    axes: np.ndarray  # its entry in `Growth.axes`


def graded(
    growth: Growth, starts: Starts, machines: np.ndarray, events: Events, layouts: Layouts, limits: Limits
) -> Steps:
    """`machines` is where each machine's points begin, and after the last, where they end."""
    signs = growth.signs
    axes = np.repeat(starts.axes[:-1], growth.visits["signs"]) + signs["axis"]
    steps = np.searchsorted([limits.watch, limits.plan, limits.act], signs["growth"], side="right")
    is_faint = signs["finding"] == FAINT
    # Another machine's fault leaves shallow impacts at any rate.
    steps[is_faint & (signs["source"] == IMPACTS) & (steps > WATCH)] = WATCH
    lacks_baseline = is_faint & (signs["series"] >= 0) & (signs["growth"] == 0)
    is_notable = lacks_baseline | (signs["finding"] == DEEP_STRAY) | (signs["rise"] >= limits.plan)
    steps[is_notable & (steps < WATCH)] = WATCH
    steps[(steps < PLAN) & (signs["finding"] == NAMED)] = PLAN
    is_zone = signs["source"] == ZONE
    steps[is_zone] = np.where(growth.axes["zone"][axes[is_zone]] == ZONE_C, PLAN, ACT)

    grades = Steps(steps, np.full(len(signs), NOBODY), axes)
    _trace_to_neighbours(growth, starts, machines, events, layouts.series, limits.as_record(), grades)
    steps[grades.heard_from != NOBODY] = WATCH
    return grades


@kernel
def _trace_to_neighbours(
    growth: Growth,
    starts: Starts,
    machines: np.ndarray,
    events: Events,
    series: np.ndarray,
    limits: Any,
    grades: Steps,
) -> None:
    loudest = np.zeros(len(growth.signs), np.float32)  # of the neighbours' signs that explain each
    for machine in range(len(machines) - 1):
        for neighbour in range(machines[machine], machines[machine + 1]):
            if starts.signs[starts.visits[neighbour]] == starts.signs[starts.visits[neighbour + 1]]:
                continue
            log = events.events[events.starts[neighbour] : events.starts[neighbour + 1]]
            for point in range(machines[machine], machines[machine + 1]):
                if point != neighbour:
                    _trace(point, neighbour, log, growth, starts, series, limits, grades, loudest)


@helper
def _trace(
    point: int, neighbour: int, log: np.ndarray, growth: Growth, starts: Starts, series: np.ndarray,
    limits: Any, grades: Steps, loudest: np.ndarray,
) -> None:  # fmt: skip
    """Compare each of a point's visits with its neighbour's nearest in time. `log` is the neighbour's."""
    visits, signs = growth.visits, growth.signs
    first, last = starts.visits[neighbour], starts.visits[neighbour + 1] - 1
    nearest = heard = first  # A bad capture says nothing, so the last visit that heard it stands in for it.
    for visit in range(starts.visits[point], starts.visits[point + 1]):
        if starts.signs[visit] == starts.signs[visit + 1]:
            continue
        time = visits[visit].time
        while nearest < last and abs(visits[nearest + 1].time - time) <= abs(visits[nearest].time - time):
            nearest += 1
            for axis in growth.axes[starts.axes[nearest] : starts.axes[nearest + 1]]:
                if axis.is_running:
                    heard = nearest
        interval = max(_interval(visits, visit, starts.visits[point]), _interval(visits, nearest, first))
        is_overdue = abs(visits[nearest].time - time) > (limits.overdue * interval or limits.route_days * DAY)
        if is_overdue or _is_repaired_between(log, visits[heard].time, time):
            continue
        for own in range(starts.signs[visit], starts.signs[visit + 1]):
            for theirs in range(starts.signs[heard], starts.signs[heard + 1]):
                # Only a neighbour that is as urgent takes a sign over, so the machine's urgency stays.
                is_as_urgent = CALM < grades.steps[own] <= grades.steps[theirs]
                if not is_as_urgent or signs[theirs].amplitude <= loudest[own]:
                    continue
                axis, their_axis = growth.axes[grades.axes[own]], growth.axes[grades.axes[theirs]]
                if _explains(signs[theirs], their_axis, signs[own], axis, series, limits):
                    grades.heard_from[own], loudest[own] = neighbour, signs[theirs].amplitude


@helper
def _interval(visits: np.ndarray, visit: int, first: int) -> float:
    return 0.0 if visit == first else float(visits[visit].time - visits[visit - 1].time)


@helper
def _is_repaired_between(log: np.ndarray, one_time: int, other_time: int) -> bool:
    is_repaired = False
    for event in log:
        if event.kind == REPAIR and min(one_time, other_time) < event.time <= max(one_time, other_time):
            is_repaired = True
    return is_repaired


@helper
def _explains(theirs: Any, their_axis: Any, own: Any, axis: Any, series: np.ndarray, limits: Any) -> bool:
    """Whether two signs are of one line, which is clearly louder at the neighbour."""
    if theirs.series < 0:
        return False
    # A sign with no line of its own is a verdict that it shares with the other axes of a sensor.
    if own.series >= 0 and series[own.series].quantity != series[theirs.series].quantity:
        return False
    # A damaged part rings in any band, and also sounds once a turn.
    if theirs.finding == NAMED and (is_band(own.source) or own.source == SHAFT_IMPACTS):
        return their_axis.rms >= limits.louder * axis.rms
    if theirs.amplitude < limits.louder * own.amplitude:
        return False
    if own.source <= IMPACTS and theirs.source <= IMPACTS:  # One bearing's outer race may fit another's ball.
        return distance(own.rate, theirs.rate) <= 1 + limits.same_rate
    if own.source != theirs.source:
        return False
    return is_band(own.source) or distance(axis.rpm, their_axis.rpm) <= 1 + limits.same_rate
