"""Ranked tables for a terminal or a log. Plain strings, because one may have ten thousand rows."""

import os
import shutil
import textwrap
from collections.abc import Sequence
from typing import TextIO

from mbt.cli.commands import printable
from mbt.core.diagnosis import Diagnoses, Diagnosis
from mbt.core.status import ACT, OK, PLAN, UNKNOWN, WATCH, Status
from mbt.report import words

SCREENFUL = 30
_WIDEST = 48  # A longer name pushes its own row aside, and not the whole column.
_COLOURS = {ACT: "1;97;41", PLAN: "1;31", WATCH: "33", UNKNOWN: "35", OK: "32"}


def show(diagnoses: Diagnoses, statuses: list[Status], stream: TextIO, *, everything: bool = False) -> None:
    """A row for each recording, then its `latest_states`.

    A screen gets those states alone, because a fault that has been repaired would lead its rows.
    """
    ranked, limit = diagnoses.ranked(), _limit(stream, everything)
    if not (statuses and limit):
        _show_recordings(ranked, stream, limit)
    summary = [] if statuses else [words.unchecked(ranked)]
    if len(ranked) > 1:
        outcomes, urgencies = _counted(list(ranked.counts().items())), _counted(words.tally(ranked))
        more = "--all lists them" if statuses and limit else f"Urgency: {urgencies}"
        summary.insert(0, f"{len(ranked):,} recordings: {outcomes}. {more}.")
    if any(summary):
        print("", " ".join(filter(None, summary)), sep="\n", file=stream)
    if statuses:
        print("\nThe latest state of each point:", file=stream)
        show_statuses(statuses, stream, everything=everything)


def latest_states(diagnoses: Diagnoses) -> list[Status]:
    """Of each point, if any was visited more than once."""
    if len({one.time for one in diagnoses if one.time}) < 2:
        return []
    from mbt.monitor import review

    points = review(diagnoses)
    return [point.status for point in points] if any(point.trend for point in points) else []


def _show_recordings(ranked: Diagnoses, stream: TextIO, limit: int | None) -> None:
    shown, folder = ranked[:limit], words.shared_folder(ranked)
    rows = [
        (
            one.verdict,
            one.urgency,
            f"{one.strength:5.0f} dB" if one.faults and one.strength is not None else "",
            words.joined(one.asset, one.point, words.file(one, folder)),
            _with_notes(one),
        )
        for one in shown
    ]
    _print(("verdict", "urgency", "strength", "recording", "why"), rows, stream)
    if hidden := ranked[len(shown) :]:
        noted = sum(bool(words.remarks(one)) for one in hidden)
        notes = f", {noted:,} with notes" if noted else ""
        print(f"... and {len(hidden):,} more{notes}; --all shows them.", file=stream)


def show_statuses(statuses: Sequence[Status], stream: TextIO, *, everything: bool = False) -> None:
    """A row for each point, in the order given."""
    rows = [
        (
            one.urgency,
            words.joined(one.asset, one.point),
            "known" if one.acknowledged else one.change or "",
            _with_notes(one),
        )
        for one in statuses[: _limit(stream, everything)]
    ]
    _print(("urgency", "point", "change", "state"), rows, stream)
    if len(statuses) > len(rows):
        print(f"... and {len(statuses) - len(rows):,} more; --all shows them.", file=stream)
    summary = [words.unchecked(statuses, "point")]
    if len(statuses) != 1:
        counts = f": {_counted(words.tally(statuses))}" if statuses else ""
        summary.insert(0, f"{len(statuses):,} points{counts}.")
    if any(summary):
        print("", " ".join(filter(None, summary)), sep="\n", file=stream)


def _with_notes(result: Diagnosis | Status) -> str:
    return " ".join((result.reason, *(f"Note: {note}" for note in words.remarks(result))))


def _limit(stream: TextIO, everything: bool) -> int | None:
    return SCREENFUL if stream.isatty() and not everything else None


def _counted(counts: list[tuple[str, int]]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts)


def _print(headings: tuple[str, ...], rows: Sequence[tuple[str, ...]], stream: TextIO) -> None:
    """Numbered rows. On a screen the last column is wrapped; into a pipe, each row takes one line."""
    table = [["#", *headings], *([str(n), *map(printable, row)] for n, row in enumerate(rows, 1))]
    widths = [min(_WIDEST, max(map(len, column))) for column in zip(*table, strict=True)]
    screen, urgency = stream.isatty(), 1 + headings.index("urgency")
    columns = shutil.get_terminal_size().columns
    indent = sum(width + 2 for width in widths[:-1])
    beside = columns - indent >= 50  # Else the last column goes on lines of its own.
    indent = indent if beside else widths[0] + 4
    for number, *cells, last in table:
        padded = [number.rjust(widths[0]), *map(str.ljust, cells, widths[1:])]
        if screen:
            lines = textwrap.wrap(last, max(20, columns - indent))
            if not beside:
                lines = [] if number == "#" else ["", *lines]
            last = ("\n" + " " * indent).join(lines)
            word = cells[urgency - 1]
            if word in _COLOURS and not os.environ.get("NO_COLOR"):
                padded[urgency] = padded[urgency].replace(word, f"\x1b[{_COLOURS[word]}m{word}\x1b[0m")
        print(*padded, last, sep="  ", file=stream)
