"""The upgrade of a history from format 1. It runs in one transaction, so it happens whole or not at all."""

import math
import os
from collections.abc import Iterator
from itertools import count, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from mbt.core import units
from mbt.core.answer import INCONCLUSIVE
from mbt.core.levels import ISO_CLASSES
from mbt.core.options import name_key
from mbt.monitor import former, log, places, records, schema, times
from mbt.monitor.filing import ANY_FOLDER, Filing
from mbt.monitor.places import Place
from mbt.monitor.records import Amplitudes, Details, Head, Measured
from mbt.monitor.sources import NUMBERS, PART_COUNT, SHAFT_LINES
from mbt.monitor.tables import Damaged, Tables
from mbt_kernels.envelope.bank import centres

# Amplitudes are in SI units where the unit is known. They are NaN where they were not measured, and negative
# where nothing stood out.
_AXIS = np.dtype(
    [
        ("time", "<i8"), ("offset", "<i4"), ("setup", "<u4"),
        ("unit", "<u4"), ("quantity", "<u4"), ("label", "<u4"), ("bearing", "<u4"),  # codes of `words`
        ("state", "u1"), ("iso_class", "u1"), ("pattern", "u1"), ("found", "u1", 5),
        ("fs", "<f4"), ("rpm", "<f4"), ("rms", "<f4"), ("peak", "<f4"), ("velocity", "<f4"),
        ("bands", "<f4", 7), ("shaft", "<f4", 3), ("rates", "<f4", 5), ("combs", "<f4", (5, 4)),
    ]
)  # fmt: skip
_STATES = (records.BAD, records.STOPPED, records.RUNNING, records.RUNNING)
_JUDGED = 3
_CLASSES = (None, *ISO_CLASSES)
_PATTERNS = (0, *(NUMBERS[source.name] for source in SHAFT_LINES))
_TABLES = ("points", "visits", "axes", "repairs", "words", "files")
_AT_ONCE = 10_000  # recordings
_NO_ADVICE = "Its cause was not kept: diagnose the recording again to learn it."


def migrate(tables: Tables) -> None:
    database = tables.database
    for table in _TABLES:
        database.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    schema.create(database)
    database.execute("INSERT INTO files SELECT * FROM old_files")
    words = dict(database.execute("SELECT code, text FROM old_words"))
    names = database.execute("SELECT id, asset, point FROM old_points ORDER BY id").fetchall()
    try:
        filing, unnamed = Filing(), dict[int, dict[str, former.Profile]]()
        for number, asset, point in names:
            recordings = _recordings(tables, number, asset, point, words, unnamed)
            while some := list(islice(recordings, _AT_ONCE)):
                filing.add(tables, some)
        for point_id, axes in unnamed.items():
            former.keep(tables, point_id, axes)
        for asset, point, *stamp in database.execute("SELECT * FROM old_repairs ORDER BY time").fetchall():
            log.write(
                tables, log.Entry(verb=log.REPAIRED, asset=asset, point=point, time=times.moment(*stamp))
            )
    except (ValueError, TypeError, IndexError, OverflowError, AttributeError) as error:
        raise Damaged("a visit of format 1 cannot be read, so restore it from a copy") from error
    for table in _TABLES:
        database.execute(f"DROP TABLE old_{table}")


def _recordings(
    tables: Tables,
    number: int,
    asset: str,
    point: str,
    words: dict[int, str],
    unnamed: dict[int, dict[str, former.Profile]],
) -> Iterator[tuple[Place, Measured]]:
    """A point's recordings. Its axes that have no name are then added to `unnamed`."""
    query = "SELECT time, record, verdict, source FROM old_axes WHERE point = ? ORDER BY time"
    known: dict[str, former.Profile] = {}  # the latest levels of each axis that has no name
    visits = groupby(tables.database.execute(query, (number,)), lambda row: row[0])
    for visit, (_, rows) in enumerate(visits):
        axes = [(_unpacked(record), verdict, source) for _, record, verdict, source in rows]
        if visit == 0:
            _keep_home(tables, asset, axes[0][2])
        measured = [_measured(old, verdict, source, words) for old, verdict, source in axes]
        names = [
            places.axis_letter(places.undated_parts(Path(source))[1]) if source else None
            for _, _, source in axes
        ]
        if (len(axes) > 1 or known) and len(set(names) - {None}) < len(axes):
            names[:] = _followed([former.profile(one) for one in measured], known)
        for (old, _, _), name, one in zip(axes, names, measured, strict=True):
            yield Place(asset, point, times.moment(old["time"], old["offset"]), name), one
    unnamed[tables.point(asset, point).id] = known


def _followed(axes: list[former.Profile], known: dict[str, former.Profile]) -> list[str]:
    """A name for each axis of a visit: that of the earlier one that it is most like. `known` is kept up."""
    heard = [row for row, levels in enumerate(axes) if levels]
    names = {heard[row]: name for row, name in former.matched([axes[row] for row in heard], known).items()}
    free = (name for number in count(1) if (name := f"unnamed {number}") not in names.values())
    for row in range(len(axes)):
        if row not in names:
            names[row] = next(free)
        known[names[row]] = axes[row] or known.get(names[row], {})
    return [names[row] for row in range(len(axes))]


def _unpacked(record: bytes) -> dict[str, Any]:
    (values,) = np.frombuffer(record, _AXIS)
    return {name: values[name].tolist() for name in _AXIS.names or ()}


def _keep_home(tables: Tables, asset: str, source: str) -> None:
    """Of a machine that is named after its files. A relative path tells only how its home ends."""
    folders, stem = places.undated_parts(Path(source))
    home = "/".join(("", *folders, stem))
    if source and home.endswith(f"/{asset}"):
        known = home if os.path.isabs(source) else ANY_FOLDER + home[1:]  # noqa: PTH117
        tables.database.execute("INSERT OR IGNORE INTO homes VALUES (?, ?)", (name_key(asset), known))


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value


def _measured(old: dict[str, Any], verdict: str, source: str, words: dict[int, str]) -> Measured:
    unit, iso_class, state = words.get(old["unit"], ""), _CLASSES[old["iso_class"]], _STATES[old["state"]]
    gain, velocity = records.to_si(unit), _known(old["velocity"])
    has_parts = not math.isnan(old["combs"][0][0])
    has_combs = not math.isnan(old["combs"][PART_COUNT][0])
    # Format 1 did not keep how deep stray impacts were, so they do not pass as a faint line does.
    if old["state"] == _JUDGED or (has_parts and any(old["found"][:PART_COUNT])):
        bearing_check = records.RAN
    else:
        bearing_check = records.NOT_ASKED if has_combs and not has_parts else records.NOT_RUN
    zone_check = records.NOT_RUN if velocity is None else records.RAN
    zone = records.zone_of(velocity, iso_class)
    head = Head(
        state=state,
        rpm=_known(old["rpm"]),
        velocity=velocity,
        rates=tuple(old["rates"]),
        findings=tuple((records.ABSENT, records.FAINT, records.NAMED)[number] for number in old["found"]),
        bearing_check=bearing_check,
        zone_check=zone_check if iso_class else records.NOT_ASKED,
        zone=zone,
        shaft_zone=zone,  # as format 1 counted every zone at once
        pattern=_PATTERNS[old["pattern"]],
    )
    advice = _NO_ADVICE if state == records.BAD or verdict == INCONCLUSIVE else ""
    details = Details(
        source, "", verdict, advice, "", unit, _known(old["fs"]), _known(old["rpm"]),
        _known(old["rms"] / gain), _known(old["peak"] / gain), velocity,
        records.extras(bearing=words.get(old["bearing"])),
    )  # fmt: skip
    return records.packed(details, iso_class, head, {} if state == records.BAD else _amplitudes(old, unit))


def _amplitudes(old: dict[str, Any], unit: str) -> Amplitudes:
    """In the order of a new record's lines, so that the two can share a setup."""
    amplitudes: Amplitudes = {records.RMS_LINE: (old["rms"], 0.0)}
    velocity = _known(old["velocity"] / 1000)
    if velocity is not None:
        amplitudes[records.VELOCITY_LINE] = velocity, 0.0
    for line, rms in zip(records.band_lines(old["fs"]), old["bands"], strict=True):
        amplitudes[line] = rms, 0.0
    power = {units.VELOCITY: 0, units.DISPLACEMENT: -1}.get(units.quantity(unit) or "", 1)
    for line, order, size in zip(records.SHAFT_ORDERS, (1, 2, 1), old["shaft"], strict=True):
        floor = 0.0 if size > 0 else -size
        if velocity and size < 0:  # The floor as a new record has it
            radians = 2 * math.pi * order * old["rpm"] / 60
            floor = max(floor, math.sqrt(2 * records.LEAST_SHARE) * velocity * radians**power)
        amplitudes[line] = abs(size), floor
    for source, sizes in enumerate(old["combs"]):
        lines = records.carrier_lines(source, tuple(centres(old["fs"]).tolist()))
        for line in dict.fromkeys(lines):
            # Format 1 kept one amplitude for each pair of carriers.
            own = [sizes[carrier // 2] for carrier, each in enumerate(lines) if each == line]
            size = max(own) if max(own) > 0 else min(own)
            amplitudes[line] = abs(size), max(0.0, -size)
    return {line: pair for line, pair in amplitudes.items() if not math.isnan(pair[0])}
