"""A status in words."""

import json
import math
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from mbt.analysis import patterns
from mbt.core import levels
from mbt.core.answer import BAD_DATA, INCONCLUSIVE, NORMAL
from mbt.core.limits import Limits
from mbt.core.machine import PATTERNS
from mbt.monitor import growth, log, times
from mbt.monitor.growth import Axis
from mbt.monitor.judging import Alarm, Judge, Judged
from mbt.monitor.records import DEEP_STRAY, FAINT, RAN, ZONES, Details
from mbt.monitor.sources import BANDS, IMPACTS, LEVEL, NOISE, PART_COUNT, PATTERN, SOURCES, ZONE, Source

ALL_IN_FUTURE = "Every visit is dated in the future: move them to their true times."
IN_FUTURE = "A visit is dated {:%Y-%m-%d %H:%M}, and does not count until then: move or remove it."
NEW_SENSOR = "A new sensor or a wrong unit looks like this. If that is the cause, rebase or add it again."
_REBASE = "If that is as it should be, start a new baseline with rebase."
# For each doubt about an axis: its clause, and advice where the diagnosis has none to give
_DOUBTS = {
    growth.FIRST_VISIT: (
        "nothing could be checked, since there is no baseline yet",
        "Give the speed and the bearing, or the unit and the class, or wait for the next visit.",
    ),
    growth.NEW_QUANTITY: (
        "growth could not be checked, since the unit does not convert to the baseline's",
        f"Add the recording again with the right unit. {_REBASE}",
    ),
    growth.NO_ZONE: (
        "the zone could not be checked",
        "That needs a unit such as g or mm/s, and a recording that holds the shaft's speed.",
    ),
    growth.NO_BEARING: ("the bearing could not be judged", None),
    growth.TOO_QUIET: (
        "it reads far below its baseline",
        f"Check that the machine ran, and the sensor's mounting, cable and unit. {_REBASE}",
    ),
    growth.BAD_CAPTURE: ("the capture is bad", None),
}


def sentence(clauses: Iterable[str]) -> str:
    text = "; ".join(clauses)
    return f"{text[0].upper()}{text[1:]}."


def _multiple(factor: float) -> str:
    return f"{factor:.1f} times its baseline" if factor < 4.95 else f"{factor:,.0f} times its baseline"


def _noise_band(top: float) -> str:
    low = max(edge for edge in levels.BAND_EDGES if edge < top)
    return f"{low / 1000:g}-{top / 1000:g} kHz"


class Voice:
    """Words the parts of one status. Dates are as short as they can be told from `today`."""

    def __init__(self, judge: Judge, today: datetime, limits: Limits) -> None:
        self._judge, self._today, self._limits = judge, today, limits

    def day(self, time: datetime | None, today: datetime | None = None) -> str:
        assert time
        text = f"{time.day} {time:%b}"
        if time.year != (today or self._today).year:
            text += f" {time.year}"
        if time.hour or time.minute:
            text += f" {time:%H:%M}"
        return text

    def _details(self, axis: Axis) -> Details:
        return self._judge.tables.details(axis.recording, axis.checksum)

    def _extras(self, alarm: Alarm) -> dict[str, Any]:
        return json.loads(self._details(alarm.axis).extras)

    def fault(self, alarm: Alarm) -> str | None:
        """For `Status.fault`."""
        source = _cause(alarm)
        if alarm.source == IMPACTS and alarm.state.was_named:
            details = self._details(alarm.axis)
            return "bearing" if details.advice else details.verdict  # which is then a trained model's class
        if source.family == PATTERN:
            return PATTERNS[source.name].kind
        return None if source.family == LEVEL else source.name

    def shaft(self, alarm: Alarm) -> str | None:
        """For `Status.shaft`."""
        if alarm.source < PART_COUNT:
            return self._extras(alarm).get("shaft")
        if alarm.source == ZONE and _cause(alarm).family == PATTERN:
            return self._extras(alarm).get("shaking_shaft")
        return (alarm.line and alarm.line.shaft) or None

    def check(self, alarm: Alarm) -> str | None:
        """What to look at, for a pattern of a gear or the like, or for a line that two sources could make."""
        source = _cause(alarm)
        sentences = [patterns.advice(source.name)] if source.family == PATTERN else []
        if source.family == PATTERN or alarm.source < PART_COUNT:
            rival = self._extras(alarm).get("rivals", {}).get(f"{source.name}/{self.shaft(alarm) or ''}")
            sentences += [patterns.either(rival)] if rival else []
        return " ".join(sentences) or None

    def _subject(self, alarm: Alarm) -> str:
        source = _cause(alarm)
        if source.family == PATTERN:
            shaft = self.shaft(alarm)
            if alarm.source == NOISE and alarm.line:
                return f"a pattern of {source.subject} at {_noise_band(alarm.line.hertz)}"
            rate = self._extras(alarm).get("rates", {}).get(f"{source.name}/{shaft or ''}")
            return patterns.subject(source.name, shaft, rate)
        if alarm.source == IMPACTS and alarm.state.was_named:
            fault = self.fault(alarm)
            return "a likely bearing defect" if fault == "bearing" else f"fault '{fault}'"
        if alarm.source < PART_COUNT:
            bearing = self._extras(alarm).get("bearing")
            return f"{source.subject} of the {bearing}" if bearing else source.subject
        return f"deep {source.subject}" if alarm.sign.finding == DEEP_STRAY else source.subject

    def alarm(self, alarm: Alarm, *, is_first: bool, is_uniform: bool) -> str:
        """`is_first` where it leads the sentence. `is_uniform` where every band has risen alike."""
        state, sign, limits = alarm.state, alarm.sign, self._limits
        since = self.day(times.moment(*alarm.onset))
        if alarm.heard_from is not None:
            return f"it hears point {alarm.heard_from}, which is clearly louder ({self._subject(alarm)})"
        is_single = alarm.onset == alarm.shown and not state.is_confirmed
        if alarm.source == ZONE:
            text = self._shaking(alarm, is_first)
        elif sign.finding == FAINT and not sign.growth and not state.was_named:
            return f"a faint line ({self._subject(alarm)}), with no baseline yet"
        elif is_uniform and SOURCES[alarm.source] in BANDS:
            text = "higher vibration in every band"
        else:
            text = self._subject(alarm)
        text += f" on {since}" if is_single else f" since {since}"
        if alarm.source == ZONE and alarm.axis.zone_check != RAN:
            text += ", even for the most lenient class"
        if not alarm.is_shown_now:
            return text + self._unseen(alarm)
        if sign.growth < limits.watch and sign.rise >= limits.plan:
            text += f", {_multiple(sign.rise)} of another speed or axis"
        elif sign.growth >= limits.calm:
            text += f", {_multiple(sign.growth)}"
            if sign.rise >= limits.watch * sign.growth:
                text += f" (and {sign.rise:,.0f} times without allowing for another speed or axis)"
            if sign.growth == state.growth_most and sign.growth >= limits.calm * state.growth_first:
                text += " and rising"
        elif sign.growth and not is_single:
            text += ", and not growing"
        if state.outlasted_repair:
            return f"{text}, and still there after the work on it"
        return f"{text}, at one visit so far" if is_single else text

    def _shaking(self, alarm: Alarm, is_first: bool) -> str:
        text = "it shakes" if alarm.is_shown_now else "it shook"
        if is_first and alarm.axis.pattern:
            text += f" with {self._subject(alarm)},"
        elif is_first and (dominant := self._extras(alarm).get("dominant")):
            text += f" {levels.mostly_at(dominant, self._details(alarm.axis).rpm)},"
        return f"{text} at {alarm.axis.velocity:.1f} mm/s, in zone {ZONES[alarm.axis.zone]}"

    def _unseen(self, alarm: Alarm) -> str:
        """Of an alarm that stands though the latest visit did not show it."""
        text = "" if alarm.onset == alarm.shown else f", last seen on {self.day(times.moment(*alarm.shown))}"
        if alarm.state.is_damage:
            return f"{text}, with no repair recorded"
        speed = "with no speed" if math.isnan(alarm.axis.rpm) else f"near {alarm.axis.rpm:,.0f} rpm"
        return f"{text}, which stands until visits {speed}, with the same axis and settings, are calm"

    def calm(self, point: Judged, repair: datetime | None) -> str:
        """Of a point with no alarm and no doubt."""
        assert point.heard
        since = f" since the repair on {self.day(repair)}" if repair else ""
        if point.heard_count == 1:
            has_bearing = any(axis.bearing_check == RAN for axis in point.heard.axes)
            return f"no fault found{since}" if has_bearing else f"nothing is high{since}"
        text = f"no growth in {point.heard_count:,} visits{since}"
        if not any(axis.bearing_check == RAN for axis in point.heard.axes):
            return f"{text}, though no bearing was given to check"
        has_line = any(axis.has_line for axis in point.heard.axes)
        return f"{text}, and its faint line needs no action" if has_line else text

    def correction(self, axis: Axis, verdict: str) -> str | None:
        """A note on a recording that has replaced one with another verdict."""
        query = "SELECT verdict FROM recordings WHERE id = ?"
        (earlier,) = self._judge.tables.database.execute(query, (axis.replaces,)).fetchone() or (verdict,)
        if earlier in (verdict, NORMAL, INCONCLUSIVE, BAD_DATA):
            return None
        return f"A recording of this visit replaced an earlier one, whose verdict was {earlier}."

    def doubts(self, point: Judged) -> tuple[list[str], str | None]:
        """A clause for each reason why the point cannot be `ok`, and what to do about it."""
        latest, heard = point.latest, point.heard
        assert latest
        clauses, advice = list[str](), None
        # A stopped machine leaves the doubts of its last run.
        axes = latest.axes if heard is None or not _is_at_rest(latest.axes) else heard.axes
        worst = max(axes, key=lambda axis: axis.doubt)
        if point.is_cleared:
            entry = max((one for one in point.entries if one.verb in (log.REPAIRED, log.REBASE)), key=_stamp)
            what = "the repair" if entry.verb == log.REPAIRED else "the new baseline"
            clauses.append(f"not heard running since {what} on {self.day(entry.time)}")
        elif heard is None and _is_at_rest(axes):
            clauses, advice = ["no visit has found it running"], self._details(worst).advice
        elif point.is_silent and heard:
            now = times.moment(self._judge.now(heard.offset), heard.offset)
            lack = "been heard running" if _is_at_rest(latest.axes) else "given a usable reading"
            lack = "reported" if heard is latest else lack
            clauses.append(f"it has not {lack} since {self.day(times.moment(*heard[:2]), now)}")
        if not point.is_cleared and (
            alarm := next((one for one in point.ended if one.state.awaits_axis), None)
        ):
            clauses.append(f"axis {self._axis_name(alarm.axis)}, which showed the fault, is still unmeasured")
            advice = f"Measure it. {_REBASE}"
        if worst.doubt == growth.AT_REST and not _is_at_rest(axes):
            worst = worst._replace(doubt=growth.TOO_QUIET)  # One axis is dead, since the others hear it run.
        is_told = worst.doubt == growth.FIRST_VISIT and bool(point.alarms)
        if worst.doubt in _DOUBTS and point.visits and not is_told:
            clause, advice = _DOUBTS[worst.doubt]
            is_every_axis = all(axis.doubt == worst.doubt for axis in axes)
            clauses.append(clause if is_every_axis else f"on axis {self._axis_name(worst)}, {clause}")
            advice = advice or self._details(worst).advice
        return clauses, advice

    def _axis_name(self, axis: Axis) -> str:
        return self._details(axis).channel or self._judge.setups[axis.setup].axis


def _cause(alarm: Alarm) -> Source:
    """Its source or, for a zone, the pattern that holds most of the velocity."""
    return SOURCES[alarm.axis.pattern if alarm.source == ZONE and alarm.axis.pattern else alarm.source]


def _is_at_rest(axes: list[Axis]) -> bool:
    return all(axis.doubt == growth.AT_REST for axis in axes)


def _stamp(entry: log.Entry) -> int:
    assert entry.time
    return times.stamp(entry.time)[0]
