"""The HTML report: one file with no scripts and no links to anything else."""

import os
from collections.abc import Iterable
from datetime import datetime

import mbt
from mbt.atomic import replacing
from mbt.diagnosis import Diagnoses, Diagnosis
from mbt.report.names import shortened

MAX_DETAILED = 2000  # Recordings ranked below this keep their row, but a browser is spared their figure.


def write_report(
    diagnoses: Iterable[Diagnosis], path: str | os.PathLike[str], *, title: str = "Bearing report"
) -> None:
    """Write the ranked list, then each recording's evidence. A failure leaves an older file whole.

    Figures come from `mbt.diagnose(..., explain=True)` or `mbt.diagnose_files(..., figures=True)`.
    """
    from mbt.figures import html

    ranked = Diagnoses(diagnoses).ranked()
    folder, names = shortened(ranked)
    rows = [(rank, name, one) for rank, (name, one) in enumerate(zip(names, ranked, strict=True), 1)]
    pieces = (
        html.environment()
        .get_template("page.html")
        .generate(
            title=title,
            diagnoses=ranked,
            rows=rows,
            machines=_machines(ranked),
            detailed=MAX_DETAILED,
            folder=folder,
            version=mbt.__version__,
            written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        )
    )
    with replacing(path) as stream:
        stream.writelines(piece.encode(errors="backslashreplace") for piece in pieces)


def _machines(ranked: Diagnoses) -> list[tuple[int, Diagnosis, int, int]]:
    """Per faulty asset: the rank of its worst recording, that diagnosis, and its faulty and total recordings.

    Empty where each asset has one recording, since the ranked list then says the same.
    """
    assets: dict[str, list[tuple[int, Diagnosis]]] = {}
    for rank, one in enumerate(ranked, 1):
        if one.asset:
            assets.setdefault(one.asset, []).append((rank, one))
    if all(len(rows) == 1 for rows in assets.values()):
        return []
    return [
        (*rows[0], sum(bool(one.faults) for _, one in rows), len(rows))
        for rows in assets.values()
        if rows[0][1].faults
    ]
