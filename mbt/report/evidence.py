"""What each point's page draws, within the report's budget."""

from collections.abc import Iterator
from typing import NamedTuple

from mbt.monitor import Point
from mbt.report import charts, figure, visits, words
from mbt.report.budget import Budget
from mbt.report.worklist import Section

MAX_FIGURES = 2000  # Recordings that rank below this many keep their words and spectra, but no waveform.
_FIGURES_SHARE = 0.15  # at most, of the bytes of a history's point
_NOT_EXPLAINED = "There are no spectra, since the recordings were diagnosed without explain=True."
_NONE_KEPT = (
    "This history has no spectra of this point. Its visits were stored by an earlier version of mbt, or "
    "diagnosed without a time. Add their recordings again to get them."
)
_HISTORY_GONE = (
    "The history was no longer at its path when this report was written, so its spectra are missing."
)
_SOME_KEPT = (
    "Some visits have no spectra. A history keeps those of at most three visits a day, and has none of a bad "
    "capture or of a visit that an earlier version of mbt stored."
)


class Drawn(NamedTuple):
    charts: str | None  # packed, as are the next
    figures: list[str | None]  # one for each of the point's latest recordings
    remarks: list[str]  # on what is not there


def of(sections: list[Section]) -> Iterator[Drawn]:
    """One at a time, so that a page holds few in memory while it is written."""
    budget, figures_left = Budget(section.point for section in sections), MAX_FIGURES
    for section in sections:
        point = section.point
        share, spent = budget.share(point), 0
        figures: list[str | None] = []
        for one in point.latest:
            packed = figure.packed(one) if figures_left else None
            if packed and point.stored_spectra:  # A history's spectra come before its waveforms.
                if spent + len(packed) > _FIGURES_SHARE * share:
                    packed = None
                else:
                    spent += len(packed)
            if packed:
                figures_left -= 1
            figures.append(packed)
        stored = point.stored_spectra.read() if point.stored_spectra else []
        with_spectra = visits.of(point, stored or [])
        drawn = charts.of(point, with_spectra, share - spent)
        budget.spend(point, spent + len(drawn.packed or ""))
        remarks = [_HISTORY_GONE] if stored is None else list(_absences(point, with_spectra, drawn.visits))
        if any(figure.has_evidence(one) and not own for one, own in zip(point.latest, figures, strict=True)):
            remarks.append("A waveform is left out, to keep this file small.")
        yield Drawn(drawn.packed, figures, remarks)


def has_charts(section: Section) -> bool:
    """Whether it may have any."""
    point = section.point
    has_recording = any(
        one.packed_spectra or figure.has_evidence(one) for one in (*point.latest, *point.earlier)
    )
    return bool(point.trend or point.stored_spectra or has_recording)


def _absences(point: Point, with_spectra: visits.Visits, shown: int) -> Iterator[str]:
    """Why spectra are missing. The page has those of `shown` visits."""
    latest, count = with_spectra.latest, with_spectra.count
    if all(one.details.rms is None for one in point.readings):  # A bad capture is cause enough.
        return
    if latest is None:
        yield _NONE_KEPT if point.stored_spectra else _NOT_EXPLAINED
    elif latest.time != (point.status.measured or point.status.time):
        yield "The latest visit has no spectra, so those shown are of another."
    elif point.stored_spectra and point.trend and count < len(point.trend.times):
        yield _SOME_KEPT
    if shown < count:
        yield f"To stay small, this file has the spectra of {shown:,} of {words.count(count, 'visit')}."
