"""Spectra with fewer lines, for a point whose share of the report is too small for all of them."""

from typing import NamedTuple

import numpy as np

from mbt.report.visits import Visits

KINDS = ("envelope", "velocity", "acceleration")
FEWEST_LINES = 48  # A spectrum that cannot have this many is left out.
_MOST_OTHER_LINES = 1280  # of a visit that is neither the latest nor the baseline
# Of base64. They err on the high side, so that the last points of a report are not left short.
_BYTES_A_LINE, _BYTES_A_SPECTRUM, _BYTES_A_POINT = 1.2, 30, 2000
_FOREMOST_SHARE = 0.6  # at most, for the latest visit and the baseline


class Detail(NamedTuple):
    """The most lines of each spectrum, or 0 to leave a visit out."""

    foremost: int  # at the latest visit and the baseline
    others: int


def detail(visits: Visits, share: int) -> Detail:
    """That fits a share of so many bytes."""
    foremost, others = list[int](), list[int]()
    for visit in visits.shown:
        counts = foremost if visit in (visits.latest, visits.baseline) else others
        counts += [len(getattr(axis, kind).frequencies) for axis in visit.axes.values() for kind in KINDS]
    others = [min(count, _MOST_OTHER_LINES) for count in others]
    share -= _BYTES_A_POINT
    lines = (share - _BYTES_A_SPECTRUM * (len(foremost) + len(others))) / _BYTES_A_LINE
    most = _most_lines(foremost, max(_FOREMOST_SHARE * lines, lines - sum(others)))
    if rest := _most_lines(others, lines - _total(foremost, most)):
        return Detail(most, min(most, rest))
    return Detail(_most_lines(foremost, share / _BYTES_A_LINE), 0)


def _total(counts: list[int], most: int) -> int:
    return int(np.minimum(counts, most).sum())


def _most_lines(counts: list[int], lines: float) -> int:
    """To which spectra of these `counts` must be thinned to have so many `lines` together."""
    if sum(counts) <= lines:
        return max(counts, default=0)
    rising = np.sort(counts)
    # If the shortest few stay whole, the others share what is left.
    most = int(((lines - (rising.cumsum() - rising)) / np.arange(len(rising), 0, -1)).max(initial=0))
    return most if most >= FEWEST_LINES else 0


def thinned(hertz: np.ndarray, spectra: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Of (lines,) and (spectra, lines). A line holds the highest of those that it stands for."""
    if len(hertz) <= most:
        return hertz, spectra
    edges = np.arange(most + 1) * len(hertz) // most
    firsts, lasts = edges[:-1], edges[1:] - 1
    # (longest run, most). On short runs this is several times faster than `reduceat`.
    runs = np.minimum(firsts + np.arange((lasts - firsts).max() + 1)[:, None], lasts)
    return (hertz[firsts] + hertz[lasts]) / 2, spectra.take(runs, axis=1).max(axis=1)
