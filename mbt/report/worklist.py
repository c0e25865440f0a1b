"""The report's machines and points, as its work list names, searches and saves them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from mbt.core.diagnosis import as_csv
from mbt.core.status import OK, Status
from mbt.monitor import Point
from mbt.report import words

_FIRST_VISIT = "first visit"
_CHANGES = ("new", "worse", "silent", "better", "repaired", _FIRST_VISIT)
_COLUMNS = [
    *("urgency", "action", "machine", "point", "fault", "bearing", "state", "change", "since", "growth"),
    *("velocity_mm_s", "zone", "latest_visit"),
]


@dataclass(frozen=True)
class Section:
    """One point, as the page names it."""

    number: int  # its rank among all points
    point: Point
    machine: str
    place: str  # on the machine
    summary: str

    @property
    def status(self) -> Status:
        return self.point.status

    @property
    def name(self) -> str:
        return words.joined(self.machine, self.place)

    @property
    def change(self) -> str | None:
        """What has happened since its previous visit."""
        if self.status.silent:
            return "silent"
        is_first = self.status.time is not None and self.point.trend is None
        return self.status.change or (_FIRST_VISIT if is_first else None)


Machine = list[Section]  # most urgent first


def machines(points: list[Point], folder: str) -> list[Machine]:
    by_asset: dict[str | int, Machine] = {}
    for section in _sections(points, folder):
        by_asset.setdefault(section.status.asset or section.number, []).append(section)
    return list(by_asset.values())


def _sections(points: list[Point], folder: str) -> Iterator[Section]:
    for number, point in enumerate(points, 1):
        status = point.status
        machine, place, summary = status.asset, status.point, status.reason
        if point.latest:
            worst = point.latest[0]
            if summary == worst.reason:  # It tells how the verdict was reached, much alike for each machine.
                summary = words.shortened(words.headline(worst), worst, folder)
            if machine == worst.source:
                machine = machine.removeprefix(folder)
            elif worst.source and not (worst.point or worst.time):  # Only its file tells it from the others.
                place = words.joined(worst.source.removeprefix(folder), place)
        if not machine:
            machine, place = place, ""
        yield Section(number, point, machine, place, summary)


def changes(listed: Iterable[Machine]) -> dict[str, list[Section]]:
    """Under each heading of what has happened since the previous visit, one point of each such machine."""
    by_change: dict[str, list[Section]] = {change: [] for change in _CHANGES}
    for machine in listed:
        for change, own in by_change.items():
            own += [section for section in machine if section.change == change][:1]
    return {change: own for change, own in by_change.items() if own}


def notes(sections: list[Section], folder: str) -> list[tuple[str, list[Section]]]:
    """Each note with the points that have it, the commonest first."""
    by_note: dict[str, list[Section]] = {}
    for section in sections:
        latest = section.point.latest
        own = [words.shortened(note, one, folder) for one in latest for note in words.remarks(one)]
        for note in dict.fromkeys(own if latest else words.remarks(section.status)):
            by_note.setdefault(note, []).append(section)
    return sorted(by_note.items(), key=lambda pair: -len(pair[1]))


def for_script(listed: list[Machine]) -> dict[str, Any]:
    """What `scripts/worklist.js` filters and saves, by the number of each machine's first point."""
    header = as_csv(_COLUMNS, [], None)
    entries = {}
    for machine in listed:
        due = [section for section in machine if section.status.urgency != OK] or machine[:1]
        # Without its figures, or a search for "pump 3" would find each pump that has grown 13 times.
        states = re.sub(r"\d", "", " ".join(map(_state, due)))
        entries[machine[0].number] = {
            "urgency": machine[0].status.urgency,
            "changes": sorted({section.change for section in machine if section.change}),
            "text": " ".join([*(one.name for one in machine), states]).lower(),
            "csv": as_csv(_COLUMNS, list(map(_row, due)), None).removeprefix(header),
        }
    return {"header": header, "machines": entries}


def _state(section: Section) -> str:
    fault = section.status.fault
    return f"{words.component(fault)} {words.fault(fault)} {section.summary}"


def _row(section: Section) -> dict[str, Any]:
    status, reading = section.status, section.point.leading_reading
    values = (
        status.urgency,
        words.ACTIONS[status.urgency],
        section.machine,
        section.place,
        words.fault(status.fault),
        reading.bearing.name if reading and reading.bearing else None,
        section.summary,
        section.change,
        status.since and f"{status.since:%Y-%m-%d %H:%M}",
        status.growth and round(status.growth, 1),
        status.velocity_rms and round(status.velocity_rms, 2),
        status.zone,
        status.time and f"{status.time:%Y-%m-%d %H:%M}",
    )
    return dict(zip(_COLUMNS, values, strict=True))
