"""Results as HTML, for notebooks and for the report. Every value is escaped by the templates."""

import base64
import functools
from collections.abc import Sequence
from typing import Any

import jinja2

from mbt.core.diagnosis import Diagnosis
from mbt.core.errors import InputError
from mbt.core.status import Status
from mbt.monitor.history import History
from mbt.report import figure, words

_NOTEBOOK_ROWS = 50


@functools.cache
def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader("mbt.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    made.filters |= {"counted": words.count, "day": words.day}
    made.filters |= {"tally": words.tally, "remarks": words.remarks, "unchecked": words.unchecked}
    made.tests["faint"] = words.is_faint
    return made


def to_html(result: Diagnosis | Sequence[Diagnosis] | Status | Sequence[Status] | History) -> str:
    """What a notebook shows: a card with its figure for one diagnosis, and else a table."""
    parts: Any = environment().get_template("parts.html").module
    given = result.status() if isinstance(result, History) else result
    rows: Sequence[Any] = given if isinstance(given, Sequence) else [given]
    shown = rows[:_NOTEBOOK_ROWS]
    if not all(isinstance(one, Diagnosis | Status) for one in shown):
        raise InputError(f"to_html shows diagnoses, statuses or a history, not {type(result).__name__}.")
    if any(isinstance(one, Status) for one in shown):
        table = parts.statuses(shown)
    elif len(rows) == 1:
        return str(parts.inline(parts.card(rows[0], _picture(rows[0]))))
    else:  # In the order given, numbered as Python indexes them.
        table = parts.recordings([(i, one.name, one) for i, one in enumerate(shown)])
        table += parts.footnote(rows)
    return str(parts.inline(parts.tally(rows) + table + parts.more(len(rows) - len(shown))))


def _picture(diagnosis: Diagnosis) -> dict[str, str] | None:
    """As an image, since the style sheet in Matplotlib's SVG would reach the rest of a notebook."""
    if not figure.has_evidence(diagnosis):
        return None
    from mbt.report import canvas

    panels = figure.panels_of(diagnosis)
    svg = base64.b64encode(canvas.svg(panels).encode()).decode()
    return {"titles": "; ".join(panel.title for panel in panels), "svg": svg}
