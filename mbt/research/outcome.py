"""What an experiment found, and its files."""

import contextlib
import csv
import io
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mbt.core.atomic import replacing
from mbt.core.diagnosis import inert
from mbt.core.outputs import beginning, check_outputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HOLDS, FAILS, UNDECIDED = "holds", "does not hold", "undecided"
REPORT, RESULTS = "report.md", "results.json"


class Spread(NamedTuple):
    mean: float
    deviation: float | None  # over runs; None for a single one
    digits: int = 2

    @classmethod
    def of(cls, values: Iterable[float], scale: float = 100, digits: int = 2) -> "Spread":
        runs = scale * np.array(list(values), float)
        return cls(float(runs.mean()), float(runs.std(ddof=1)) if len(runs) > 1 else None, digits)

    def __str__(self) -> str:
        spread = "" if self.deviation is None else f" ± {self.deviation:.{self.digits}f}"
        return f"{self.mean:.{self.digits}f}{spread}"


class Table(NamedTuple):
    name: str  # of its CSV file
    title: str
    rows: list[dict[str, Any]]

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        lines = [
            columns,
            ["---"] * len(columns),
            *([_cell(row.get(c)) for c in columns] for row in self.rows),
        ]
        return "\n".join([self.title, "", *(f"| {' | '.join(line)} |" for line in lines)])

    def flat(self) -> list[dict[str, Any]]:
        """Rows of plain values: a mean and its deviation get a column each."""
        rows: list[dict[str, Any]] = [{} for _ in self.rows]
        for plain, row in zip(rows, self.rows, strict=True):
            for column, cell in row.items():
                plain[column] = cell.mean if isinstance(cell, Spread) else cell
                if isinstance(cell, Spread):
                    plain[f"{column}, deviation"] = cell.deviation
        return rows

    def csv(self) -> str:
        rows, text = self.flat(), io.StringIO()
        columns = list(dict.fromkeys(column for row in rows for column in row))
        csv.writer(text).writerows([columns, *([inert(row.get(c)) for c in columns] for row in rows)])
        return text.getvalue()


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = f"{value:.2f}" if isinstance(value, float) else str(value)
    return " ".join(text.split()).replace("|", r"\|").replace("<", "&lt;")


def claim(text: str, verdict: str | bool, evidence: str) -> dict[str, str]:
    if not isinstance(verdict, str):
        verdict = HOLDS if verdict else FAILS
    return {"Claim": text, "Verdict": verdict, "Evidence": evidence}


def lead(
    text: str, ahead: Sequence[dict[str, Any]], behind: Sequence[dict[str, Any]], by: float
) -> dict[str, str]:
    """Judge the claim that one set of runs is `by` points more accurate than another.

    It fails if that margin lies over two standard errors above the measured one, and otherwise holds if the
    measured one lies as far above zero.
    """

    def variance(runs: Sequence[dict[str, Any]]) -> float:
        shares, count = np.array([run["accuracy"] for run in runs]), runs[0]["count"]
        share = (shares.mean() * count + 1) / (count + 2)  # A flawless run still leaves doubt.
        between = shares.var(ddof=1) if len(runs) > 1 else 0
        return max(between, share * (1 - share) / count) / len(runs)

    margin = 100 * float(np.mean([r["accuracy"] for r in ahead]) - np.mean([r["accuracy"] for r in behind]))
    doubt = 200 * math.sqrt(variance(ahead) + variance(behind))
    verdict = HOLDS if margin > doubt else UNDECIDED
    if margin + doubt < by:
        verdict = "holds, by less" if verdict == HOLDS else FAILS
    return claim(text, verdict, f"{margin:+.2f} ± {doubt:.2f} points; published {by:+.2f}")


@dataclass
class Outcome:
    """What an experiment found. Printing it gives the text of its report."""

    tables: list[Table]  # its results
    claims: list[dict[str, str]] = field(default_factory=list)  # each claim that it tests, with the verdict
    figures: dict[str, "Figure"] = field(default_factory=dict, repr=False)  # Matplotlib figures by name
    deviations: Sequence[str] = ()  # where it departs from the paper
    name: str = ""  # of the experiment
    about: dict[str, Any] = field(default_factory=dict, repr=False)  # settings, versions and checksums
    runs: list[dict[str, Any]] = field(default_factory=list, repr=False)  # every score of every run

    def _tables(self) -> list[Table]:
        if not self.claims:
            return self.tables
        return [*self.tables, Table("claims", "Claims and targets.", self.claims)]

    def __str__(self) -> str:
        settings = ", ".join(f"{k} {v}" for k, v in self.about["settings"].items() if v is not None)
        parts = [f"# {self.name}", f"Settings: {settings}.", *(table.markdown() for table in self._tables())]
        if self.deviations:
            parts += ["Deviations from the paper:", "\n".join(f"- {each}" for each in self.deviations)]
        return "\n\n".join(parts) + "\n"

    def to_json(self) -> str:
        """The settings, the tables and every run's scores, as JSON text."""
        tables = {table.name: table.flat() for table in self._tables()}
        whole = {"experiment": self.name, **self.about, "tables": tables, "deviations": self.deviations}
        return json.dumps(whole | {"runs": self.runs})

    def write(self, folder: Path, *, force: bool = False) -> None:
        """Write the report, tables and figures. `force` replaces files that mbt did not write."""
        pictures = "".join(f"\n![{name}]({name}.png)\n" for name in self.figures)
        texts = {REPORT: f"{self}{pictures}", RESULTS: self.to_json()}
        texts |= {f"{table.name}.csv": table.csv() for table in self._tables()}
        check_folder(folder, [*texts, *(f"{name}.png" for name in self.figures)], force=force)
        for name, text in texts.items():
            with replacing(folder / name) as stream:
                stream.write(text.encode())
        for name, figure in self.figures.items():
            with replacing(folder / f"{name}.png") as stream:
                figure.savefig(stream, format="png", dpi=100)


def check_folder(folder: Path, names: Iterable[str], *, force: bool) -> None:
    """Refuse to replace any of these files of an experiment, unless an earlier run of it wrote them."""
    tables: dict[str, str] = {}
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        earlier = json.loads((folder / RESULTS).read_bytes())
        if earlier["versions"]["mbt"]:
            tables = {f"{name}.csv": Table(name, "", rows).csv() for name, rows in earlier["tables"].items()}

    def own(path: Path) -> bool:
        if path.name == REPORT:
            return beginning(path).startswith(f"# {folder.name}\n\nSettings: mode ".encode())
        if path.suffix == ".png":
            return bool(tables) and b"Software\0Matplotlib" in beginning(path)
        if path.name in tables:
            return path.read_bytes() == tables[path.name].encode()
        return bool(tables) and path.name == RESULTS

    check_outputs([folder / name for name in names], force=force, own=own)
