"""Results for people to read: figures, notebook cards, and the HTML report."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mbt.core.diagnosis import Diagnosis
    from mbt.monitor import Point
    from mbt.monitor.history import History


def write_report(
    results: "Iterable[Diagnosis] | Diagnosis | History | Iterable[Point]",
    path: str | os.PathLike[str],
    *,
    title: str = "Machine condition report",
) -> None:
    """Write the machines, most urgent first, then each point's evidence. A failure leaves an old file whole.

    results: diagnoses, a history, or `history.review(latest=diagnoses)` to add waveforms to a history.

    Diagnoses need `explain=True`, or `mbt.diagnose_files(..., figures=True)`, to show all their evidence.
    """
    from mbt.report import page  # The terminal's table imports this package too, and must start fast.

    page.write(results, path, title)
