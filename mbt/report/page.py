"""The HTML report: one file with no scripts and no links to anything else."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import mbt
from mbt.core.atomic import replacing
from mbt.core.diagnosis import Diagnosis
from mbt.core.errors import InputError
from mbt.core.status import URGENCIES, Status
from mbt.monitor import Point, review
from mbt.monitor.history import History
from mbt.report import figure, html, svg, trends, words

MAX_FIGURES = 2000  # What ranks below this many keeps its words, but a browser is spared its figure.
_FEW = 5  # names or notes in a list; also the most points that all start unfolded
_MOST_ROWS = 25  # Of more machines than this, the sound ones are listed by name alone.
_CHANGES = ("new", "worse", "silent", "better", "repaired")


@dataclass(frozen=True)
class Section:
    """One point, as the page names it."""

    number: int  # its rank among all points
    point: Point
    machine: str
    place: str  # on the machine
    summary: str
    figures: int  # how many of its latest recordings are drawn
    drawn: bool  # whether its trend is

    @property
    def status(self) -> Status:
        return self.point.status

    @property
    def name(self) -> str:
        return words.joined(self.machine, self.place)


def write(results: Any, path: str | os.PathLike[str], title: str) -> None:
    points = _points(results)
    latest = [one for point in points for one in point.latest]
    folder = words.shared_folder(one for point in points for one in (*point.latest, *point.earlier))
    sections = list(_sections(points, folder))
    machines: dict[str | int, list[Section]] = {}
    for section in sections:
        machines.setdefault(section.status.asset or section.number, []).append(section)
    first, last = trends.span(points)
    dated = [point.status.time for point in points if point.status.time]
    notes = [words.shortened(note, one, folder) for one in latest for note in words.remarks(one)]
    notes += [note for point in points if not point.latest for note in words.remarks(point.status)]
    template = html.environment().get_template("page.html")
    pieces = template.generate(
        title=title,
        machines=list(machines.values()),
        sections=sections,
        changes=_changes(machines.values()),
        has_trends=any(point.trend for point in points),
        has_levels=any(point.status.velocity_rms is not None for point in points),
        newest=max(dated, key=lambda time: time.replace(tzinfo=None), default=None),
        period=trends.period(first, last),
        latest=latest,
        notes=Counter(notes).most_common(),
        folder=folder,
        few=_FEW,
        most_rows=_MOST_ROWS,
        version=mbt.__version__,
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        # Called as the page is written, so that it holds one drawing at a time.
        sparkline=lambda point: trends.sparkline(point, first, last),
        trend=lambda point: (panels := trends.panels(point)) and svg.draw(panels),
        evidence=figure.to_svg,
        file=lambda one: words.file(one, folder),
    )
    with replacing(path) as stream:
        stream.writelines(piece.encode(errors="backslashreplace") for piece in pieces)


def _points(results: Any) -> list[Point]:
    if isinstance(results, History):
        return results.review()
    given = list(results) if isinstance(results, Iterable) else [results]
    if all(isinstance(one, Point) for one in given):  # They may come from several histories.
        return sorted(given, key=lambda point: URGENCIES.index(point.status.urgency))
    if not all(isinstance(one, Diagnosis) for one in given):
        found = next(type(one).__name__ for one in given if not isinstance(one, Diagnosis))
        raise InputError(f"A report is made of diagnoses or a history, not of {found}.")
    # Ranking would lose the only name that a bare array has: its place in the batch.
    return review(one if one.name else replace(one, source=f"batch[{i}]") for i, one in enumerate(given))


def _sections(points: list[Point], folder: str) -> Iterator[Section]:
    left = MAX_FIGURES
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
        figures = max(0, min(left, len(point.latest)))
        yield Section(number, point, machine or place, place * bool(machine), summary, figures, left > 0)
        left -= max(1, figures)


def _changes(machines: Iterable[list[Section]]) -> dict[str, list[Section]]:
    """Under each heading of what has happened since the previous visit, one point of each such machine."""
    found: dict[str, list[Section]] = {change: [] for change in _CHANGES}
    for own in machines:
        changes = {"silent" if one.status.silent else one.status.change: one for one in reversed(own)}
        for change in found.keys() & changes:
            found[change].append(changes[change])
    return {change: own for change, own in found.items() if own}
