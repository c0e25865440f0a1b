"""What the verbs that diagnose files share: their options, their runner, their tables and their exit code."""

import argparse
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from mbt.cli import commands
from mbt.core import extras
from mbt.core.errors import MbtError

if TYPE_CHECKING:
    from mbt.core.diagnosis import Diagnoses
    from mbt.core.status import Status
    from mbt.fleet import Runner
    from mbt.monitor.history import Statuses


def add_options(parser: argparse.ArgumentParser, paths: str = "+") -> None:
    """`paths` is "*" for a verb that can do without any."""
    add = commands.add_input_options(parser, paths).add_argument
    add("--rpm", type=speed, help="shaft speed, or its range, as 900:1800")
    add(
        "--bearing",
        action="append",
        help='a designation such as "6312 C3"; orders, as bpfo=3.58,bpfi=5.42,bsf=2.36,ftf=0.40; or '
        "geometry, as balls=9,ball_diameter=7.94,pitch_diameter=39.04. Add ,rotating_ring=outer if the outer "
        "ring turns. Repeat the option for each bearing near the sensor",
    )
    add("--unit", help="of the samples, such as g, m/s2 or mm/s")
    add("--sensitivity", help='turns volts or counts into a unit of vibration, such as "100 mV/g"')
    add("--plant", metavar="FILE", help="a TOML file that describes the machines and their points")
    add("--tacho", metavar="CHANNEL", help="the name or 0-based index of the channel with the shaft's pulses")
    add("--pulses", type=int, metavar="N", help="the tacho's pulses per revolution (default: 1)")
    add(
        "--iso-class",
        metavar="CLASS",
        help="for the ISO 20816-3 zone: medium-rigid, medium-flexible, large-rigid or large-flexible",
    )
    add = parser.add_argument
    add("--model", metavar="FILE", help="a model from `mbt train` (default: the built-in model)")
    commands.add_common_options(parser)
    add("--workers", type=int, metavar="N", help="processes to use (default: one per core)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--quiet", action="store_true", help="show no progress")


def speed(text: str) -> float | str:
    return text if ":" in text else float(text)


@contextlib.contextmanager
def runner(arguments: argparse.Namespace, *, figures: bool = False) -> Iterator["Runner"]:
    from mbt.fleet import Runner

    with _client(arguments.scheduler) as client:
        yield Runner(
            arguments.model,
            device=arguments.device,
            figures=figures,
            workers=arguments.workers,
            client=client,
            progress=not arguments.quiet,
        )


def add_output_options(parser: argparse.ArgumentParser, *aliases: str) -> None:
    add = parser.add_argument
    add("--report", metavar="FILE", help="write an HTML report with the evidence")
    add(
        "--out",
        *aliases,
        action="append",
        default=[],
        metavar="FILE",
        help="write the table as CSV, or as JSON if FILE ends in .json; repeatable",
    )
    commands.add_force_option(parser)
    add("--all", action="store_true", help="show every row on the screen, not only the most urgent")


def write_tables(rows: "Diagnoses | Statuses", paths: Iterable[str]) -> None:
    from mbt.core.atomic import replacing

    for path in paths:
        if path.lower().endswith(".json"):
            with replacing(path) as stream:
                stream.writelines(map(str.encode, as_json(rows)))
        else:
            rows.to_csv(path)


def as_json(rows: "Diagnoses | Statuses") -> Iterator[str]:
    """`rows.to_json()` in pieces: whole, it takes twice the memory of the rows."""
    from mbt.core.diagnosis import json_lines

    return json_lines(row.to_dict() for row in rows)


def conclude(
    rows: "Diagnoses | Statuses", *, points: Sequence["Status"] = (), is_incomplete: bool = False
) -> int:
    """Tell of the channels that were passed over on their names alone, and give the exit code.

    points: the latest states of dated `rows`, which growth can make more urgent than any one recording.
    """
    from mbt.core.recording import UNSETTLED
    from mbt.core.status import ACT, OK, PLAN

    unsettled: dict[str, set[str]] = {}  # the files or machines that have each note
    for row in rows:
        for note in row.notes:
            if UNSETTLED in note:
                unsettled.setdefault(note, set()).add(getattr(row, "source", None) or row.asset or "")
    for note, owners in unsettled.items():
        more = f" and {len(owners) - 1:,} more" if len(owners) > 1 else ""
        commands.tell(f"{min(owners)}{more}: {note}")
    urgencies = {row.urgency for row in rows} | {point.urgency for point in points}
    if urgencies & {PLAN, ACT}:
        return commands.NEEDS_WORK
    return commands.OK if urgencies == {OK} and not unsettled and not is_incomplete else commands.UNSURE


def _client(address: str | None) -> contextlib.AbstractContextManager[Any]:
    if address is None:
        return contextlib.nullcontext()
    try:
        from distributed import Client
    except ImportError as error:
        raise MbtError(f"--scheduler needs Dask: {extras.advice('cluster')}.") from error
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MbtError(f"Cannot reach the Dask scheduler at {address}: {error}") from error
