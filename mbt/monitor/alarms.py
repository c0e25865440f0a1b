"""Alarm: from the steps of a point's signs and its log to the urgency of each source.

A source has a stage for each of WATCH, PLAN and ACT. A stage is idle, pending while visits show its step, and
firing once enough have done so in a row. Only visits like the last one that showed it count against it.
"""

from typing import Any, NamedTuple

import numpy as np

from mbt.core.limits import Limits
from mbt.monitor.baselines import distance
from mbt.monitor.growth import Growth
from mbt.monitor.measurements import ACKNOWLEDGE, REPAIR, Events, Layouts
from mbt.monitor.records import NAMED, NOT_RUN, ZONE_C
from mbt.monitor.rows import Float32, dtype_of
from mbt.monitor.sources import COMB_COUNT, SOURCE_COUNT, ZONE
from mbt.monitor.steps import ACT, CALM, NOBODY, PLAN, WATCH, Starts, Steps
from mbt.monitor.times import DAY
from mbt_kernels._cpu.jit import helper, inlined, kernel

NONE = -1  # in place of a visit or a sign

_STAGE = np.dtype(
    [
        ("run", "i8"),  # visits in a row that showed it
        ("lull", "i8"),  # like visits in a row that did not
        ("entered", "i8"),  # the first visit of its latest run
        ("sign", "i8"),  # that last showed it
        ("is_firing", "?"),
    ],
    align=True,
)


class AlarmState(NamedTuple):
    """Of one source at one point. Visits and signs are entries of the Growth."""

    step: int
    step_before: int  # at the visit before the latest
    step_at_once: int  # what one visit was enough for, which holds while PLAN is pending
    step_acknowledged: int
    onset: int  # the first visit that showed it; for a zone, the visit at which it was entered
    visit: int  # the latest that showed it
    sign: int  # of that visit
    named_lately: int  # a bit for each of the last visits, set where the model named it
    growth_first: Float32
    growth_most: Float32
    growth_before: Float32
    growth_acknowledged: Float32
    is_confirmed: bool
    was_named: bool
    is_damage: bool  # A part that was named, which does not heal
    awaits_visit: bool  # A person has ended it, unless the next visit shows it still.
    awaits_axis: bool  # That visit must measure the axis on which it showed.
    outlasted_repair: bool
    was_ended: bool  # by a repair, at any time


ALARM = dtype_of(AlarmState)
POINT = np.dtype(
    [
        ("heard", "i8"),  # the latest visit at which the machine ran, or NONE
        ("heard_count", "i8"),  # such visits since the last repair
        ("visits", "i8"),  # all visits since the last repair
        ("is_cleared", "?"),  # A person has ended an alarm, and the machine has not been heard since.
    ],
    align=True,
)


class Evidence(NamedTuple):
    """The arrays of a Growth, with their steps."""

    visits: np.ndarray
    axes: np.ndarray
    signs: np.ndarray
    starts: Starts
    steps: Steps
    layouts: Layouts


class Alarms(NamedTuple):
    points: np.ndarray  # of POINT
    alarms: np.ndarray  # (points, SOURCE_COUNT) of ALARM, after each point's latest visit
    is_heard: np.ndarray  # for each visit, whether the machine ran


def raised(
    growth: Growth, starts: Starts, steps: Steps, layouts: Layouts, events: Events, limits: Limits
) -> Alarms:
    count = len(growth.points)
    alarms = Alarms(
        np.zeros(count, POINT), np.zeros((count, SOURCE_COUNT), ALARM), np.zeros(len(growth.visits), bool)
    )
    _follow_points(
        Evidence(growth.visits, growth.axes, growth.signs, starts, steps, layouts),
        events,
        limits.as_record(),
        alarms,
    )
    return alarms


@kernel
def _follow_points(evidence: Evidence, events: Events, limits: Any, out: Alarms) -> None:
    starts, visits = evidence.starts, evidence.visits
    for point in range(len(out.points)):
        stages = np.zeros((SOURCE_COUNT, ACT + 1), _STAGE)
        state, alarms, event = out.points[point], out.alarms[point], events.starts[point]
        state.heard = NONE
        active = 0  # a bit for each source that is not idle
        for visit in range(starts.visits[point], starts.visits[point + 1]):
            while event < events.starts[point + 1] and events.events[event].time <= visits[visit].time:
                _enter(events.events[event].kind, state, alarms, stages, evidence.signs)
                event += 1
            state.visits += 1
            out.is_heard[visit] = _is_heard(visit, evidence)
            if not out.is_heard[visit]:
                continue
            # On a route, or at a first visit, no other visit will follow soon.
            is_route = (
                state.heard == NONE
                or visits[visit].time - visits[state.heard].time >= limits.route_days * DAY
            )
            state.heard, state.is_cleared = visit, False
            state.heard_count += 1
            for sign in range(starts.signs[visit], starts.signs[visit + 1]):
                if evidence.steps.steps[sign] > CALM:
                    active |= 1 << evidence.signs[sign].source
            for source in range(SOURCE_COUNT if active else 0):
                if active >> source & 1:
                    _advance(alarms[source], stages[source], source, visit, is_route, evidence, limits)
                    if _is_idle(alarms[source], stages[source]):
                        active ^= 1 << source
        for later in range(event, events.starts[point + 1]):
            _enter(events.events[later].kind, state, alarms, stages, evidence.signs)


@inlined
def _is_heard(visit: int, evidence: Evidence) -> bool:
    """Whether an axis heard the machine run. Any step shows that it did, whatever the model says."""
    for axis in range(evidence.starts.axes[visit], evidence.starts.axes[visit + 1]):
        if evidence.axes[axis].is_running:
            return True
    highest = CALM
    for sign in range(evidence.starts.signs[visit], evidence.starts.signs[visit + 1]):
        highest = max(highest, evidence.steps.steps[sign])
    return highest > CALM


@helper
def _is_idle(alarm: Any, stages: np.ndarray) -> bool:
    is_pending = stages[WATCH].run > 0 or stages[PLAN].run > 0 or alarm.named_lately != 0
    return alarm.step == CALM and alarm.step_before == CALM and not is_pending and not alarm.awaits_visit


@inlined
def _most_urgent(source: int, visit: int, evidence: Evidence) -> int:
    """Of a source's signs on the axes of one visit. Of two at one step, the point's own comes first."""
    best, best_rank = NONE, (-1, False, False, 0.0)
    for sign in range(evidence.starts.signs[visit], evidence.starts.signs[visit + 1]):
        facts = evidence.signs[sign]
        if facts.source == source:
            size = 1.0 * (
                evidence.axes[evidence.steps.axes[sign]].velocity if source == ZONE else facts.growth
            )
            rank = (
                evidence.steps.steps[sign],
                evidence.steps.heard_from[sign] == NOBODY,
                facts.finding == NAMED,
                size,
            )
            if rank > best_rank:
                best, best_rank = sign, rank
    return best


@helper
def _is_like(shown: int, visit: int, evidence: Evidence, limits: Any) -> bool:
    """Whether a visit measured a sign's line in the same way and at the same speed."""
    sign, shown_on = evidence.signs[shown], evidence.axes[evidence.steps.axes[shown]]
    layouts = evidence.layouts
    for axis in evidence.axes[evidence.starts.axes[visit] : evidence.starts.axes[visit + 1]]:
        is_same_speed = distance(axis.rpm, shown_on.rpm) <= 1 + limits.same_speed
        if (
            axis.is_trusted
            and is_same_speed
            and layouts.conditions[axis.setup] == layouts.conditions[shown_on.setup]
        ):
            if (
                sign.source < COMB_COUNT
                and axis.bearing_check == NOT_RUN
                and shown_on.bearing_check != NOT_RUN
            ):
                return False
            has_line = sign.series < 0
            for series in layouts.lines[layouts.starts[axis.setup] : layouts.starts[axis.setup + 1]]:
                has_line = has_line or series == sign.series
            return has_line
    return False


@helper
def _advance(
    alarm: Any, stages: np.ndarray, source: int, visit: int, is_route: bool, evidence: Evidence, limits: Any,
) -> None:  # fmt: skip
    """Take one source through a visit at which the machine ran."""
    sign = _most_urgent(source, visit, evidence)
    step = held = CALM  # `held` is the step that it keeps up, which takes less than to raise it.
    is_named = False
    if sign != NONE:
        step = evidence.steps.steps[sign]
        held = WATCH if step == CALM and evidence.signs[sign].growth >= limits.calm else step
        is_named = evidence.signs[sign].finding == NAMED and evidence.steps.heard_from[sign] == NOBODY
    if alarm.awaits_visit:
        is_heard, _ = _on_same_axis(stages[WATCH].sign, visit, evidence)
        if alarm.awaits_axis and held == CALM and not is_heard:
            return
        _keep_what_outlasts(alarm, stages, held)
    growth = evidence.signs[sign].growth if sign != NONE else 0
    alarm.step_before = alarm.step
    alarm.growth_before = evidence.signs[alarm.sign].growth if alarm.step > CALM else 0
    if alarm.step == CALM and stages[WATCH].run == 0 and alarm.named_lately == 0:  # It begins afresh.
        alarm.onset, alarm.was_named, alarm.outlasted_repair = visit, False, False
        alarm.growth_first = alarm.growth_most = growth

    enough = max(1, limits.lasting - 1) if is_route else limits.lasting
    for level in range(WATCH, ACT + 1):
        stage = stages[level]
        if step >= level:
            _count_for(stage, visit, sign, enough)
        elif _is_like(stage.sign, visit, evidence, limits):
            _, has_sunk = _on_same_axis(stage.sign, visit, evidence)
            _count_against(stage, held < level and not (alarm.is_damage or has_sunk), enough)
        else:
            continue
        if level == PLAN:
            alarm.named_lately = _shifted(alarm.named_lately, is_named, limits.lasting)
    if is_named and 2 * _bits(alarm.named_lately) > limits.lasting:
        stages[WATCH].is_firing = stages[PLAN].is_firing = True
    alarm.was_named = alarm.was_named or is_named
    alarm.is_damage = alarm.was_named and stages[PLAN].is_firing

    if stages[PLAN].run == 0:
        alarm.step_at_once = CALM
    elif step >= PLAN and source == ZONE:
        alarm.step_at_once = ACT if _shaft_zone(visit, evidence) > ZONE_C else PLAN
    elif step >= PLAN:
        alarm.step_at_once = max(alarm.step_at_once, PLAN if is_named and is_route else WATCH)
    confirmed = _highest_firing(stages)
    alarm.step, alarm.is_confirmed = max(confirmed, alarm.step_at_once, min(step, WATCH)), confirmed > CALM
    if held > CALM:
        alarm.visit, alarm.sign, alarm.growth_most = visit, sign, max(alarm.growth_most, growth)
        if source == ZONE:
            alarm.onset = stages[step].entered
    has_grown = growth > limits.calm * max(alarm.growth_acknowledged, 1.0)
    if has_grown or alarm.step == CALM or alarm.step > alarm.step_acknowledged:
        alarm.step_acknowledged = CALM


@helper
def _count_for(stage: Any, visit: int, sign: int, enough: int) -> None:
    if stage.run == 0:
        stage.entered = visit
    stage.run, stage.lull, stage.sign = stage.run + 1, 0, sign
    if stage.run >= enough:
        stage.is_firing = True


@helper
def _count_against(stage: Any, may_fall: bool, enough: int) -> None:
    stage.run, stage.lull = 0, stage.lull + 1 if may_fall else 0
    if stage.lull >= enough:
        stage.is_firing = False


@helper
def _highest_firing(stages: np.ndarray) -> int:
    level = ACT
    while level > CALM and not stages[level].is_firing:
        level -= 1
    return level


@helper
def _on_same_axis(shown: int, visit: int, evidence: Evidence) -> tuple[bool, bool]:
    """Whether a visit heard the machine run on the axis of a sign, and whether a band has sunk there."""
    name = evidence.axes[evidence.steps.axes[shown]].name
    for axis in evidence.axes[evidence.starts.axes[visit] : evidence.starts.axes[visit + 1]]:
        if axis.name == name:
            return axis.is_running, axis.has_sunk
    return False, False


@helper
def _shifted(bits: int, newest: bool, width: int) -> int:
    bits = 2 * (bits % (1 << (width - 1)))
    return bits + 1 if newest else bits


@helper
def _bits(bits: int) -> int:
    count = 0
    while bits:
        bits, count = bits // 2, count + bits % 2
    return count


@helper
def _shaft_zone(visit: int, evidence: Evidence) -> int:
    zone = 0
    for axis in evidence.axes[evidence.starts.axes[visit] : evidence.starts.axes[visit + 1]]:
        zone = max(zone, axis.shaft_zone)
    return zone


@helper
def _enter(kind: int, state: Any, alarms: np.ndarray, stages: np.ndarray, signs: np.ndarray) -> None:
    """Carry out an entry of the log."""
    if kind == REPAIR:
        state.visits = state.heard_count = 0
        state.is_cleared = True
    for source in range(SOURCE_COUNT):
        alarm = alarms[source]
        if kind == ACKNOWLEDGE:
            if alarm.step > CALM:
                alarm.step_acknowledged, alarm.growth_acknowledged = (
                    alarm.step,
                    signs[alarm.sign].growth,
                )
        # A new baseline mends no bearing.
        elif kind == REPAIR or not (alarm.was_named and alarm.step > CALM):
            state.is_cleared = state.is_cleared or alarm.step > CALM
            alarm.was_ended = alarm.was_ended or (kind == REPAIR and alarm.step > CALM)
            alarm.awaits_axis = kind == REPAIR and (alarm.step > WATCH or alarm.awaits_axis)
            alarm.awaits_visit = not _is_idle(alarm, stages[source])
            alarm.step = alarm.step_before = alarm.step_acknowledged = CALM


@helper
def _keep_what_outlasts(alarm: Any, stages: np.ndarray, held: int) -> None:
    """At the first visit after a person's entry, end each stage that the visit does not hold up."""
    for level in range(held + 1, ACT + 1):
        stages[level].run, stages[level].is_firing = 0, False
    alarm.step = _highest_firing(stages)
    alarm.awaits_visit, alarm.is_damage, alarm.outlasted_repair = False, False, held > CALM
    alarm.awaits_axis = False
    if held < PLAN:
        alarm.named_lately, alarm.was_named = 0, False
