"""`mbt.History`."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from mbt.core.diagnosis import Diagnoses, Diagnosis, as_csv, as_json
from mbt.core.errors import InputError, whole
from mbt.core.limits import Limits
from mbt.core.options import as_time, checked, name_key
from mbt.core.spectra import AxisSpectra
from mbt.core.status import Status
from mbt.monitor import extracting, log, places, records, spectra, times, trends
from mbt.monitor.filing import Filing, settle_home
from mbt.monitor.judging import Judge, Judged
from mbt.monitor.log import Entry
from mbt.monitor.reviewing import Point, by_point, in_order, reviewed, with_recordings
from mbt.monitor.statuses import rank, shown, status_of
from mbt.monitor.store import Store
from mbt.monitor.tables import PointRow, Tables

if TYPE_CHECKING:
    import pandas as pd

Time = datetime | str


class Statuses(list[Status]):
    """One `Status` per point, most urgent first."""

    def to_frame(self) -> "pd.DataFrame":
        """A pandas table with one row per point, and a column for each field of `Status`."""
        import pandas as pd

        return pd.DataFrame(map(vars, self), columns=list(Status.__annotations__))

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """A JSON list of `Status.to_dict`, also written to `path` if one is given."""
        return as_json([status.to_dict() for status in self], path)

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """The same table as CSV text, also written to `path` if one is given."""
        rows = [status.to_dict() | {"notes": " ".join(status.notes)} for status in self]
        return as_csv(list(Status.__annotations__), rows, path)

    def __str__(self) -> str:
        return "\n".join(map(str, self))

    def _repr_html_(self) -> str:
        from mbt.report.html import to_html

        return to_html(self)


class History:
    """The measurements of every visit to a plant's machines, in one SQLite file that is made if need be.

    limits: the numbers by which it is judged. They are not stored.

    A time is a datetime or ISO text. `repaired`, `rebase`, `note`, `remove` and `move` each make one
    `Entry` in the log, and return it. Without `point`, an entry is about the whole machine.
    """

    def __init__(self, path: str | os.PathLike[str], *, limits: Limits | None = None) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"A history's path must be text or a Path, not {type(path).__name__}.")
        if not isinstance(limits, Limits | None):
            raise InputError(f"limits must be an mbt.Limits, not {type(limits).__name__}.")
        self.limits, self.store = limits or Limits(), Store(path)
        self.path = self.store.path
        self.by_clock = False  # While mbt keeps watch, silence is judged by the clock.

    def add(
        self, batch: Any, *, asset: Any = None, point: Any = None, time: Any = None, **options: Any
    ) -> Diagnoses:
        """Diagnose the recordings and keep their measurements: all of them, or none if one cannot be filed.

        batch, options: as for `mbt.diagnose`. Diagnoses that are already made are taken too.
        asset, point, time: one value, or a list with one per recording, in place of what the recordings
            state. Recordings that share all three are the axes of one visit.

        Returns their `Diagnoses`.
        """
        batch = [batch] if isinstance(batch, Diagnosis) else batch
        is_diagnosed = isinstance(batch, list | tuple) and all(isinstance(one, Diagnosis) for one in batch)
        if is_diagnosed and batch and options:
            raise InputError(f"These are diagnosed already, so {min(options)} can no longer be given.")
        from mbt import api  # It loads the models, which a status does not need.

        if options.get("plant") is not None:
            options["plant"] = api.as_plant(options["plant"])
        if is_diagnosed:
            diagnoses = _labelled(batch, asset=asset, point=point, time=time)
        else:
            diagnoses = api.diagnose(batch, asset=asset, point=point, time=time, **options)
        usable, where = places.fileable(diagnoses)
        measured = extracting.measured(usable)
        with self.store.open(write=True) as tables:
            for place in {place.home: place for place in where}.values():
                settle_home(tables, place)
            Filing().add(tables, zip(where, measured, strict=True))
            if options.get("plant") is not None:
                tables.set_limits(options["plant"].limits)
        return diagnoses

    def repaired(self, asset: str, time: Time, point: str | None = None) -> Entry:
        """End the alarms of a machine or one point, unless the next visit shows them still."""
        return self._enter(log.REPAIRED, asset, point, time=as_time("time", time))

    def rebase(self, asset: str, time: Time, point: str | None = None) -> Entry:
        """Start new baselines from `time`, for a new sensor or a level that is accepted."""
        return self._enter(log.REBASE, asset, point, time=as_time("time", time))

    def note(
        self, asset: str, time: Time, text: str, point: str | None = None, *, acknowledge: bool = False
    ) -> Entry:
        """Keep a remark. With `acknowledge`, the alarms of that time count as known until they get worse."""
        if not isinstance(text, str):
            raise InputError(f"A note must be text, not {type(text).__name__}.")
        verb = log.ACKNOWLEDGE if acknowledge else log.NOTE
        return self._enter(verb, asset, point, time=as_time("time", time), text=records.storable(text))

    def remove(self, asset: str, point: str | None = None, time: Time | None = None) -> Entry:
        """Set aside one visit, a point or a whole machine. Recordings that are added later count again."""
        return self._enter(log.REMOVE, asset, point, time=_optional_time("time", time))

    def move(
        self,
        asset: str,
        point: str | None = None,
        time: Time | None = None,
        *,
        to_asset: str | None = None,
        to_point: str | None = None,
        to_time: Time | None = None,
    ) -> Entry:
        """File one visit, a point or a whole machine under another name, or one visit at another time."""
        return self._enter(
            log.MOVE,
            asset,
            point,
            time=_optional_time("time", time),
            to_asset=_optional_name("asset", to_asset) or None,
            to_point=_optional_name("point", to_point),
            to_time=_optional_time("to_time", to_time),
        )

    def _enter(self, verb: str, asset: str, point: str | None, **fields: Any) -> Entry:
        entry = Entry(verb=verb, asset=_name("asset", asset), point=_optional_name("point", point), **fields)
        with self.store.open(write=True) as tables:
            return log.enter(tables, entry)

    def log(self) -> list[Entry]:
        """Every entry that people have made, oldest first, with those that were undone."""
        with self.store.open() as tables:
            return log.entries(tables)

    def undo(self, entry: Entry | int) -> Entry:
        """Take back an entry of the log, given as itself or by its number."""
        number = entry.number if isinstance(entry, Entry) else whole("entry", entry)
        with self.store.open(write=True) as tables:
            return log.undo(tables, number)

    def status(self, at: Time | None = None, *, asset: str | None = None) -> Statuses:
        """`Statuses`: one `Status` per point, most urgent first, from the visits and entries up to `at`."""
        with self._judge(at) as judge:
            statuses = [status_of(point, judge) for point in _points(judge, asset)]
        return Statuses(sorted(statuses, key=rank))

    def review(
        self, at: Time | None = None, latest: Iterable[Diagnosis] = (), *, asset: str | None = None
    ) -> list[Point]:
        """The statuses with their trends, for a report. `latest` adds waveforms, which it does not keep."""
        dated = [one for one in latest if one.time]
        filed = by_point(dated, places.places(dated))
        with self._judge(at) as judge:
            points = [reviewed(point, judge, self.store) for point in _points(judge, asset)]
        for i, point in enumerate(points):
            status = point.status
            visits = filed.get((name_key(status.asset), name_key(status.point)), {})
            if status.measured and (time := times.stamp(status.measured)[0]) in visits:
                points[i] = with_recordings(point, {time: visits[time]})
        return in_order(points)

    def trend(self, asset: str, point: str | None = None) -> "pd.DataFrame":
        """A pandas table with one row per visit of a point, holding the highest of its axes.

        `velocity_rms` is in mm/s, `growth` is a multiple of the baseline, and the other amplitudes are in
        the column `unit`. `point` may be left out for a machine that has one.
        """
        with self._judge(datetime.max) as judge:
            return trends.table(next(judge.points([_one_point(judge.tables, asset, point)])), judge)

    def spectra(self, asset: str, point: str | None = None, time: Time | None = None) -> list[AxisSpectra]:
        """An `AxisSpectra` for each axis at one visit, or [] if that visit has kept none.

        By default it is the latest visit that has spectra.
        """
        with self.store.open() as tables:
            row, moment = _one_point(tables, asset, point), _optional_time("time", time)
            if moment is None:
                return spectra.of_visit(tables, row, None)
            log.require_visit(tables, row, moment)
            return spectra.of_visit(tables, row, times.stamp(moment)[0])

    @contextlib.contextmanager
    def _judge(self, at: Time | None) -> Iterator[Judge]:
        until = None if at is None else times.stamp(as_time("at", at))[0]
        with self.store.open() as tables:
            yield Judge(tables, self.limits, until, by_clock=self.by_clock and at is None)

    def __repr__(self) -> str:
        return f"mbt.History({str(self.path)!r})"

    def _repr_html_(self) -> str:
        return self.status()._repr_html_()


def _points(judge: Judge, asset: str | None) -> Iterator[Judged]:
    return shown(judge, judge.rows if asset is None else judge.tables.named(_name("asset", asset)))


def _one_point(tables: Tables, asset: str, point: str | None) -> PointRow:
    rows = tables.named(_name("asset", asset), _optional_name("point", point))
    if len(rows) > 1:
        raise InputError(f"{asset!r} has {len(rows)} points: name one.")
    return rows[0]


def _name(name: str, value: Any) -> str:
    return records.storable(checked({name: "" if value is None else value})[name]).strip()


def _optional_name(name: str, value: Any) -> str | None:
    return None if value is None else _name(name, value)


def _optional_time(name: str, value: Any) -> datetime | None:
    return None if value is None else as_time(name, value)


def _labelled(diagnoses: Sequence[Diagnosis], **given: Any) -> Diagnoses:
    from mbt.io import gathering

    names = gathering.names(**given)
    for name, values in names.items():
        if len(values) not in (1, len(diagnoses)):
            raise InputError(f"{name} has {len(values)} values, but there are {len(diagnoses)} recordings.")
    return Diagnoses(
        one.labelled({name: values[i % len(values)] for name, values in names.items()})
        for i, one in enumerate(diagnoses)
    )
