"""What every model answers with."""

import csv
import io
import json
import os
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, overload

from mbt.core.answer import BAD_DATA, DEEP, INCONCLUSIVE, NORMAL, Answer, Comb, Finding, Line
from mbt.core.atomic import replacing
from mbt.core.bearing import Bearing
from mbt.core.levels import Levels, zone
from mbt.core.spectra import AxisSpectra
from mbt.core.status import ACT, OK, PLAN, UNKNOWN, URGENCIES, WATCH, ZONE_URGENCY
from mbt_kernels.arrays import Array

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from mbt.io import Unreadable

FAULT = "fault"
OUTCOMES = (FAULT, INCONCLUSIVE, BAD_DATA, NORMAL)  # worst first
_UNTABLED = ("combs", "lines", "no_zone", "hindrance", "muffled", "clipped_rms")  # for a history
_LEVEL_COLUMNS = ("velocity_rms", "rms", "peak")


@dataclass(frozen=True, kw_only=True)
class Diagnosis(Answer):
    """A model's answer for one recording, with what is known of that recording."""

    fs: float | None = None  # the recording's sampling rate in Hz
    unit: str | None = None  # of its samples, such as "g"
    iso_class: str | None = None  # the machine's class in ISO 20816-3, such as "medium-rigid"
    source: str | None = None  # the file that it came from
    channel: str | None = None  # its name in that file
    sensor: str | None = None  # the channel's name without its axis; None if it is no axis
    asset: str | None = None  # the machine that it was taken on
    point: str | None = None  # where on the machine the sensor sits
    time: datetime | None = None  # when it was recorded
    no_time: str | None = field(default=None, repr=False, compare=False)  # why a date was not taken
    # Why no zone can be given although the unit is known, as a sentence. The velocity is then a lower bound.
    no_zone: str | None = field(default=None, repr=False)
    # In mm/s, on the loudest axis of its sensor; None for a recording that was judged alone
    sensor_velocity_rms: float | None = None
    clipped_rms: float | None = field(default=None, repr=False)  # A clipped signal is at least this loud.
    model: str | None = None  # None where the file never reached a model
    device: str | None = None  # what it ran on, such as "cpu" or "cuda:0"
    # (time,) in `unit`, with `explain=True`. They are not a copy.
    samples: Array | None = field(default=None, repr=False, compare=False)
    # The waveform and the model's view, packed. `mbt.diagnose_files` keeps it in place of the evidence.
    figure: str | None = field(default=None, repr=False, compare=False)

    @classmethod
    def unread(cls, failure: "Unreadable") -> Self:
        """The row of a file or channel that could not be read."""
        return cls(label=BAD_DATA, **asdict(failure))

    @property
    def outcome(self) -> str:
        """One of "fault", "inconclusive", "bad-data" and "normal", whatever the model's classes are."""
        if self.label in (INCONCLUSIVE, BAD_DATA):
            return self.label
        return FAULT if self.faults else NORMAL

    @property
    def zone(self) -> str | None:
        """The ISO 20816-3 zone, "A" to "D", where the unit and `iso_class` are known. See `no_zone`."""
        if self.no_zone or self.iso_class is None or self.levels is None or self.levels.velocity_rms is None:
            return None
        return zone(self.levels.velocity_rms, self.iso_class)

    @property
    def urgency(self) -> str:
        """One of "act", "plan", "watch", "unknown" and "ok", from the bearing and the level together."""
        by_level = ZONE_URGENCY[zone(_velocity(self), self.iso_class)]
        if by_level == ACT:
            return ACT
        if (
            by_level == PLAN
            or self.faults
            or any(one.kind == "bearing" and not one.faint for one in self.findings)
        ):
            return PLAN
        if self.findings:
            return WATCH
        lacks_zone = self.iso_class and self.no_zone
        return OK if self.outcome == NORMAL and not lacks_zone else UNKNOWN

    @property
    def verdict(self) -> str:
        """The label, with any second fault."""
        return " + ".join(self.faults) if len(self.faults) > 1 else self.label

    @property
    def name(self) -> str:
        """The asset, point, file and channel, as far as they are known."""
        return " · ".join(filter(None, (self.asset, self.point, self.source, self.channel)))

    @property
    def spectra(self) -> AxisSpectra | None:
        """Its `AxisSpectra`, or None. Only a recording that has a `time`, or is explained, has them."""
        if self.packed_spectra is None:
            return None
        return self.packed_spectra.unpacked(
            axis=self.channel or "", time=self.time, rpm=self.rpm, unit=self.unit
        )

    def labelled(self, names: dict[str, Any]) -> Self:
        """A copy with another asset, point or time, made several times faster than `replace` does."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **{name: value for name, value in names.items() if value is not None})
        return copy

    def to_dict(self) -> dict[str, Any]:
        """Everything but the evidence and the spectra, as values that JSON can hold."""
        return {
            "asset": self.asset,
            "source": self.source,
            "channel": self.channel,
            "label": self.label,
            "faults": list(self.faults),
            "strength": None if self.strength is None else float(self.strength),
            "probabilities": {label: float(p) for label, p in self.probabilities.items()},
            "reason": self.reason,
            "rpm": None if self.rpm is None else float(self.rpm),
            "fs": None if self.fs is None else float(self.fs),
            "unit": self.unit,
            "bearing": self.bearing and self.bearing.to_dict(),
            "notes": list(self.notes),
            "model": self.model,
            "device": self.device,
            "point": self.point,
            "time": self.time and self.time.isoformat(),
            "urgency": self.urgency,
            "zone": self.zone,
            "iso_class": self.iso_class,
            "levels": self.levels and _plain(self.levels._asdict()),
            "findings": [_plain(vars(finding)) for finding in self.findings],
            "combs": [_plain(comb._asdict()) for comb in self.combs],
            "rpm_source": self.rpm_source,
            "stopped": bool(self.stopped),
            "lines": [line._asdict() for line in self.lines],
            "detectable": dict(self.detectable),
            "no_zone": self.no_zone,
            "hindrance": self.hindrance,
            "muffled": self.muffled,
            "clipped_rms": self.clipped_rms,
            "sensor": self.sensor,
            "sensor_velocity_rms": self.sensor_velocity_rms,
        }

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        given = _tuples(values)
        for derived in ("urgency", "zone"):
            given.pop(derived, None)
        given["bearing"] = values["bearing"] and Bearing.from_dict(values["bearing"])
        given["findings"] = tuple(Finding(**finding) for finding in given.get("findings", ()))
        given["combs"] = tuple(_comb(**comb) for comb in given.get("combs", ()))
        given["lines"] = tuple(Line(**line) for line in given.get("lines", ()))
        if given.get("levels"):
            given["levels"] = Levels(**_tuples(given["levels"]))
        if given.get("time"):
            given["time"] = datetime.fromisoformat(given["time"])
        return cls(**given)

    def plot(
        self,
        *,
        frequencies: tuple[float, float] | None = None,
        scale: str = "linear",
        panels: str | Sequence[str] | None = None,
    ) -> "Figure":
        """The evidence as a Matplotlib figure. `mbt.plot` describes the options."""
        from mbt.report.figure import plot

        return plot(self, frequencies=frequencies, scale=scale, panels=panels)

    def to_svg(self) -> str | None:
        """The figure of `plot` as SVG text, or None where there is no evidence."""
        from mbt.report.figure import to_svg

        return to_svg(self)

    def __str__(self) -> str:
        return " ".join((f"{self.verdict}: {self.reason}", *self.notes))

    def _repr_html_(self) -> str:
        from mbt.report.html import to_html

        return to_html(self)


class Diagnoses(list[Diagnosis]):
    """One `Diagnosis` per recording, in the order given."""

    @overload
    def __getitem__(self, index: SupportsIndex) -> Diagnosis: ...
    @overload
    def __getitem__(self, index: slice) -> "Diagnoses": ...
    def __getitem__(self, index: SupportsIndex | slice) -> "Diagnosis | Diagnoses":
        if isinstance(index, slice):
            return Diagnoses(super().__getitem__(index))
        return super().__getitem__(index)

    def __add__(self, other: list[Diagnosis]) -> "Diagnoses":  # type: ignore[override]
        return Diagnoses([*self, *other])

    def ranked(self) -> "Diagnoses":
        """A `Diagnoses`, most urgent first. Within an urgency, faults go by strength, levels by velocity."""
        return Diagnoses(sorted(self, key=_rank))

    def counts(self) -> dict[str, int]:
        """How many recordings had each outcome, worst first."""
        outcomes = Counter(diagnosis.outcome for diagnosis in self)
        return {outcome: outcomes[outcome] for outcome in OUTCOMES if outcomes[outcome]}

    def to_frame(self) -> "pd.DataFrame":
        """A pandas table: one row per recording, and a `p_<class>` column for each class of the model."""
        import pandas as pd

        columns, rows = self._table()
        return pd.DataFrame(rows, columns=columns)

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """A JSON list of `Diagnosis.to_dict`, one a line, also written to `path` if one is given."""
        return as_json(map(Diagnosis.to_dict, self), path)

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """The table of `to_frame` for a spreadsheet, also written to `path` if one is given."""
        return as_csv(*self._table(), path)

    def _table(self) -> tuple[list[str], list[dict[str, Any]]]:
        rows = [
            diagnosis.to_dict()
            | {f"p_{label}": float(p) for label, p in diagnosis.probabilities.items()}
            | {"faults": " + ".join(diagnosis.faults), "notes": " ".join(diagnosis.notes)}
            | {"bearing": diagnosis.bearing and str(diagnosis.bearing), "combs": None}
            | {"detectable": max(diagnosis.detectable.values(), default=None)}
            | {"findings": ", ".join(map(_in_a_word, diagnosis.findings))}
            | {name: diagnosis.levels and getattr(diagnosis.levels, name) for name in _LEVEL_COLUMNS}
            for diagnosis in self
        ]
        columns = list(Diagnosis(label="", reason="").to_dict())
        columns = [name for name in columns if name not in _UNTABLED]
        at = columns.index("levels")
        columns[at : at + 1] = _LEVEL_COLUMNS
        at = columns.index("probabilities")
        columns[at : at + 1] = dict.fromkeys(f"p_{label}" for one in self for label in one.probabilities)
        return columns, rows

    def __str__(self) -> str:
        return "\n".join(f"{diagnosis.name or i}  {diagnosis}" for i, diagnosis in enumerate(self))

    def _repr_html_(self) -> str:
        from mbt.report.html import to_html

        return to_html(self)


def _in_a_word(finding: Finding) -> str:
    is_deep = finding.kind == "impacts" and (finding.depth or 0) >= DEEP  # They lack only a part's name.
    return f"faint {finding.kind}" if finding.faint and not is_deep else finding.kind


def _velocity(diagnosis: Diagnosis) -> float:
    return diagnosis.sensor_velocity_rms or (diagnosis.levels and diagnosis.levels.velocity_rms) or 0.0


def _rank(diagnosis: Diagnosis) -> tuple[float, ...]:
    urgency, outcome = diagnosis.urgency, diagnosis.outcome
    sureness = diagnosis.probabilities.get(diagnosis.label, 0.0)
    own = (diagnosis.levels and diagnosis.levels.velocity_rms) or 0.0  # It orders the axes of a sensor.
    if urgency == OK:  # The least sure "normal" is the nearest to a fault.
        return URGENCIES.index(OK), sureness, -own
    if urgency == ACT:
        return URGENCIES.index(ACT), -_velocity(diagnosis), -own
    strength = diagnosis.strength or 0.0 if outcome != NORMAL else 0.0
    return (
        URGENCIES.index(urgency),
        OUTCOMES.index(outcome),
        -strength,
        -_velocity(diagnosis),
        -sureness,
        -own,
    )


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    """With lists for tuples, as JSON gives them back."""
    return {
        name: list(value) if isinstance(value, tuple | array) else value for name, value in fields.items()
    }


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}


def _comb(bands: list[float], amplitudes: list[float], floors: list[float], **named: Any) -> Comb:
    return Comb(bands=tuple(bands), amplitudes=array("d", amplitudes), floors=array("d", floors), **named)


def inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula, marked as text."""
    if isinstance(cell, str) and (cell.lstrip().startswith(tuple("=+-@")) or cell.startswith(("\t", "\r"))):
        return f"'{cell}"
    return cell


def json_lines(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    """A JSON list, a row to a line, in pieces that can be written without holding them all."""
    yield "[\n"
    for i, row in enumerate(rows):
        yield f",\n{json.dumps(row)}" if i else json.dumps(row)
    yield "\n]\n"


def as_json(rows: Iterable[dict[str, Any]], path: str | os.PathLike[str] | None) -> str:
    return _written("".join(json_lines(rows)), path)


def as_csv(columns: list[str], rows: list[dict[str, Any]], path: str | os.PathLike[str] | None) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    writer.writerows([inert(row.get(column)) for column in columns] for row in rows)
    # Without a byte-order mark Excel misreads names outside ASCII.
    return _written(text.getvalue(), path, "utf-8-sig")


def _written(text: str, path: str | os.PathLike[str] | None, encoding: str = "utf-8") -> str:
    if path is not None:
        with replacing(path) as stream:
            stream.write(text.encode(encoding, "backslashreplace"))  # File names need not be valid Unicode.
    return text
