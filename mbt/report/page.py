"""The HTML report: one file that fetches nothing. Its work list and its words need no scripts."""

import os
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

import mbt
from mbt.core.atomic import replacing
from mbt.core.diagnosis import Diagnosis
from mbt.core.errors import InputError
from mbt.core.status import URGENCIES
from mbt.monitor import Point, review
from mbt.monitor.history import History
from mbt.monitor.reviewing import natural
from mbt.report import evidence, facts, html, scripting, sparklines, words, worklist

_FEW = 5  # names or notes in a list
_MOST_ROWS = 25  # Of more machines than this, the sound ones are listed by name alone.


def write(results: Any, path: str | os.PathLike[str], title: str) -> None:
    points = _points(results)
    latest = [one for point in points for one in point.latest]
    folder = words.shared_folder(one for point in points for one in (*point.latest, *point.earlier))
    machines = worklist.machines(points, folder)
    sections = [section for machine in machines for section in machine]
    first, last = sparklines.span(points)
    dated = [point.status.time for point in points if point.status.time]
    script = scripting.own()
    library = scripting.library() if any(map(evidence.has_charts, sections)) else None
    drawings = evidence.of(sections)
    pieces = (
        html.environment()
        .get_template("page.html")
        .generate(
            title=title,
            machines=machines,
            sections=sections,
            changes=worklist.changes(machines),
            work_list=worklist.for_script(machines),
            has_trends=any(point.trend for point in points),
            has_levels=any(point.status.velocity_rms is not None for point in points),
            newest=max(dated, key=lambda time: time.replace(tzinfo=None), default=None),
            period=sparklines.period(first, last),
            latest=latest,
            notes=worklist.notes(sections, folder),
            folder=folder,
            few=_FEW,
            most_rows=_MOST_ROWS,
            version=mbt.__version__,
            written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
            script=script,
            library=library,
            policy=scripting.policy(script, library) if library else scripting.policy(script),
            colours=scripting.COLOURS,
            words=words,
            facts=facts,
            by_name=lambda own: sorted(own, key=lambda section: natural(section.machine)),
            sparkline=lambda point: sparklines.of(point, first, last),
            next_drawing=lambda: next(drawings),  # in the order of `sections`
        )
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
        stranger = next(type(one).__name__ for one in given if not isinstance(one, Diagnosis))
        raise InputError(f"A report is made of diagnoses or a history, not of {stranger}.")
    # Ranking would lose the only name that a bare array has: its place in the batch.
    named = [one if one.name else replace(one, source=f"batch[{i}]") for i, one in enumerate(given)]
    return review(named)
