"""Which of a point's alarms say most about what is wrong. One fault raises many lines."""

from mbt.core import machine
from mbt.monitor.judging import Alarm, Judged
from mbt.monitor.records import NAMED
from mbt.monitor.sources import (
    BANDS,
    COMB,
    IMPACTS,
    LEVEL,
    NOISE,
    PART_COUNT,
    PATTERN,
    SHAFT,
    SHAFT_IMPACTS,
    SOURCES,
    ZONE,
)
from mbt.monitor.steps import PLAN

_FEWEST_BANDS = 3  # that can be said to have risen alike


def told(point: Judged) -> list[Alarm]:
    """The alarms that its sentence tells of: the most telling first, and the zone last."""
    standing = [alarm for alarm in point.alarms if alarm.state.step]
    if not standing:
        return []
    step, followers = max(alarm.state.step for alarm in standing), _followers(point)
    standing.sort(key=lambda alarm: (alarm.source in followers, *_rank(alarm, step)))
    most_urgent = max(standing, key=lambda alarm: alarm.state.step)
    zone = [alarm for alarm in standing if alarm.source == ZONE]
    # A bearing that needs work is never left unsaid, nor is another source beside a named part.
    urgent = [alarm for alarm in faults(point) if alarm.state.step >= PLAN]
    parts = [alarm for alarm in urgent if alarm.source < PART_COUNT]
    others = [
        alarm
        for alarm in standing
        if any(alarm is each for each in urgent) and SOURCES[alarm.source].family == PATTERN
    ]
    beside = others[:1] if standing[0].source < PART_COUNT else parts[:1]
    # A neighbour's named part is told too, or a lesser alarm of its own would hide where to look.
    heard = [alarm for alarm in standing if alarm.heard_from is not None and alarm.sign.finding == NAMED]
    if standing[0].heard_from is not None or most_urgent.heard_from is not None:
        heard = []
    chosen = (standing[0], most_urgent, *beside, *heard[:1], *zone)
    return list({alarm.source: alarm for alarm in chosen}.values())


def faults(point: Judged) -> list[Alarm]:
    """Its own alarms that point to a part or a pattern, and those that did at the visit before."""
    followers = _followers(point)
    own = (alarm for alarm in point.alarms if alarm.heard_from is None and alarm.source not in followers)
    return [alarm for alarm in own if not _is_vague(alarm)]


def uniform_gain(point: Judged) -> float | None:
    """The growth of the bands, if all have risen alike, as after a change of sensor or unit."""
    shown = (alarm for alarm in point.alarms if alarm.is_shown_now and alarm.state.step)
    bands = [alarm for alarm in shown if SOURCES[alarm.source] in BANDS]
    if len(bands) < _FEWEST_BANDS or len(bands) < bands[0].axis.bands:
        return None
    growths = [alarm.sign.growth for alarm in bands]
    return max(growths) if max(growths) < point.limits.calm * min(growths) else None


def _followers(point: Judged) -> set[int]:
    """The sources that have risen no more than every band, and impacts no more than the noise or shaft."""
    gain = uniform_gain(point) or 0.0
    noise = max((alarm.sign.growth for alarm in point.alarms if alarm.source == NOISE), default=0.0)
    of_shaft = (
        one for one in point.alarms if one.source == SHAFT_IMPACTS or SOURCES[one.source].family == SHAFT
    )
    shaft = max((alarm.sign.growth for alarm in of_shaft), default=0.0)
    followers = set()
    for alarm in point.alarms:
        source = SOURCES[alarm.source]
        lifted_by = max(gain, noise) if source.family == COMB else gain
        if (
            not alarm.state.was_named
            and source not in BANDS
            and alarm.sign.growth < point.limits.calm * lifted_by
        ):
            followers.add(alarm.source)
        # A bent or unbalanced shaft loads a sound bearing, whose faint lines then rise too.
        if alarm.source < PART_COUNT and not alarm.state.was_named and alarm.sign.growth < shaft:
            followers.add(alarm.source)
    is_struck = any(
        _is_impacts(alarm) and alarm.state.step and alarm.source not in followers for alarm in point.alarms
    )
    return followers | {NOISE} if is_struck else followers  # Impacts raise the noise under them.


def _is_impacts(alarm: Alarm) -> bool:
    source = SOURCES[alarm.source]
    return source.family == COMB or (
        source.family == PATTERN and machine.PATTERNS[source.name].form == machine.IMPACTS
    )


def _rank(alarm: Alarm, point_step: int) -> tuple[object, ...]:
    """A named part says most, and a level least, since almost any fault raises one."""
    state, family, is_heard = alarm.state, SOURCES[alarm.source].family, alarm.heard_from is not None
    return (
        is_heard and point_step > state.step,
        _is_vague(alarm) and alarm.source != NOISE,
        not state.was_named,
        -state.step,
        is_heard,
        # The impacts of a tooth or a belt lift a sound bearing's lines too.
        family != PATTERN or not _is_impacts(alarm),
        alarm.source >= PART_COUNT,
        family != PATTERN or alarm.source == NOISE,
        alarm.source != ZONE,
        family == LEVEL,
        alarm.source == NOISE,
        # Loose parts raise 1x and 2x too, so the shape of the spectrum decides between shaft patterns.
        alarm.source != alarm.axis.pattern,
        -alarm.sign.growth,
    )


def _is_vague(alarm: Alarm) -> bool:
    """Whether many faults raise it."""
    if alarm.source == IMPACTS:
        return not alarm.state.was_named
    return alarm.source in (SHAFT_IMPACTS, NOISE) or SOURCES[alarm.source].family == LEVEL
