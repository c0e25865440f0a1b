"""Add recordings to a history, and show which machines need work and since when.

examples:
  mbt track routes/ --plant plant.toml --history plant.db --report report.html
  mbt track captures/ --history plant.db --asset "Pump 3" --rpm 1490 --bearing 6312 --unit g
  mbt track --history plant.db --asset "Pump 3"
  mbt track captures/ --plant plant.toml --history plant.db --watch
  mosquitto_sub -t 'vibration/#' | mbt track - --plant plant.toml --history plant.db

exit codes:
  0  every point is ok              3  a point is at plan or act
  2  could not run                  4  a point is at watch or unknown, or a file or channel was not used

Files that the history holds already are skipped, so the same command can run every night.
With --watch, or with - for JSON Lines on stdin, each change of status is printed as one JSON line.
`mbt history` records repairs and corrects mistakes.
"""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mbt.cli import commands
from mbt.cli.commands import _fleet
from mbt.core.errors import InputError
from mbt.core.outputs import check_outputs

if TYPE_CHECKING:
    from mbt.io import Entry
    from mbt.monitor.history import History, Statuses
    from mbt.monitor.notifying import Notifier
    from mbt.plant import Plant

STDIN = "-"
_MOST_TOLD = 10  # files or points in one list


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _fleet.add_options(parser, paths="*")
    add = parser.add_argument_group("the history").add_argument
    add("--history", required=True, metavar="FILE", help="made if it does not exist")
    add(
        "--asset",
        help="the machine of the recordings, and the only one that is shown (default: from a plant or a "
        "manifest, or named after the folder and file)",
    )
    add("--point", help="the place on the machine (default: from a plant or a manifest, or the channel)")
    add(
        "--time",
        help="of the recordings, as 2024-02-01T09:30 (default: from a manifest, the file or its name)",
    )
    add("--repaired", metavar="TIME", help="record a repair of --asset, or of its --point alone")
    add("--at", metavar="TIME", help="show the status as of this time (default: of the newest visit)")
    add("--watch", action="store_true", help="keep running, and take each file once it is complete")
    add(
        "--notify",
        action="append",
        metavar="URL",
        help="send each change of status to a web hook, or to any URL of Apprise's; repeatable",
    )
    _fleet.add_output_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from mbt.monitor.history import History

    _check(arguments)
    keeps_watch = arguments.watch or STDIN in arguments.paths
    plant = commands.described_plant(arguments)
    entries = commands.entries(arguments, plant) if arguments.paths and not keeps_watch else []
    inputs = [*commands.inputs(arguments, entries), arguments.model, arguments.history]
    check_outputs(_outputs(arguments), inputs, force=arguments.force)
    notifier = None
    if arguments.notify:
        from mbt.monitor.notifying import Notifier

        notifier = Notifier(arguments.notify, commands.tell)
    history = History(arguments.history)
    if plant:
        with history.store.open(write=True) as tables:
            tables.set_limits(plant.limits)
    with notifier.started(history.store) if notifier else contextlib.nullcontext():
        if keeps_watch:
            return _keep_watch(arguments, history, plant, notifier)
        return _track_once(arguments, history, plant, entries)


def _outputs(arguments: argparse.Namespace) -> list[str]:
    return [*filter(None, [arguments.report]), *arguments.out]


def _check(arguments: argparse.Namespace) -> None:
    """What can be refused before any work is done."""
    from mbt.core.options import as_time
    from mbt.monitor.times import refuse_future

    if arguments.at:
        as_time("--at", arguments.at)
    if arguments.repaired:
        refuse_future("The repair", as_time("--repaired", arguments.repaired), local=True)
        if not arguments.asset:
            raise InputError("--repaired needs --asset, the machine that was repaired.")
    if not arguments.paths and not Path(arguments.history).exists():
        raise InputError(f"{arguments.history} does not exist: give recordings to start it with.")
    if any(Path(output).resolve() == Path(arguments.history).resolve() for output in _outputs(arguments)):
        raise InputError("An output has the same name as the history.")
    if STDIN in arguments.paths and len(arguments.paths) > 1:
        raise InputError("Give - alone, or else files and folders.")
    if arguments.watch or STDIN in arguments.paths:
        for name in ("time", "at", "repaired"):
            if getattr(arguments, name):
                raise InputError(f"--{name} has no meaning while mbt keeps watch.")
        folders = [path for path in arguments.paths if path == STDIN or Path(path).expanduser().is_dir()]
        if not folders or folders != arguments.paths:
            raise InputError("--watch needs one or more folders that exist.")


def _track_once(
    arguments: argparse.Namespace, history: "History", plant: "Plant | None", entries: list["Entry"]
) -> int:
    from mbt.cli.commands import _table
    from mbt.core.options import Options, name_key

    refusals, unvisited = list[str](), list[tuple[str, str]]()
    if entries:
        from mbt.monitor.tracking import points_without_files, track

        with _fleet.runner(arguments) as runner:
            refusals, stored = track(history, entries, runner)
        if not stored:
            more = f" {len(refusals) - 1:,} more could not be used." if len(refusals) > 1 else ""
            raise InputError(refusals[0] + more)
        if plant:
            unvisited = points_without_files(history, entries, plant, arguments.asset)
    if arguments.repaired:
        history.repaired(arguments.asset, arguments.repaired, arguments.point)
    if arguments.notify:
        from mbt.monitor.changes import SEND, Announcer

        with history.store.open(write=True) as tables:
            Announcer(history.limits, [SEND], by_clock=False).of_all(tables)
    # A manifest may name other machines, whose news must not be hidden.
    asset = Options.of(asset=arguments.asset).asset
    if asset and any(name_key(entry.asset or "") != name_key(asset) for entry in entries):
        asset = None
    statuses = _write(arguments, history, entries, asset, unvisited)
    if arguments.json:
        sys.stdout.write(statuses.to_json())
    else:
        _table.show_statuses(statuses, sys.stdout, everything=arguments.all)
    sys.stdout.flush()
    _tell_some("Not used", refusals, everything=arguments.all)
    _tell_some("No file for", [" · ".join(name) for name in unvisited], everything=arguments.all)
    if _outputs(arguments) and not arguments.quiet:
        commands.tell(f"Wrote {', '.join(_outputs(arguments))}.")
    measured = {(name_key(status.asset), name_key(status.point)) for status in statuses}
    has_new_point = any(tuple(map(name_key, name)) not in measured for name in unvisited)
    return _fleet.conclude(statuses, is_incomplete=bool(refusals) or has_new_point)


def _keep_watch(
    arguments: argparse.Namespace, history: "History", plant: "Plant | None", notifier: "Notifier | None"
) -> int:
    from mbt.api import as_model
    from mbt.core import devices
    from mbt.core.options import Options
    from mbt.monitor.watching import Watch

    watch = Watch(history, notifier, lambda lines: print(lines, flush=True), commands.tell)
    options = commands.options(arguments)
    for_all, model = Options.of(**options), as_model(arguments.model)
    devices.resolve(arguments.device, uses_gpu=model.uses_gpu)
    if STDIN in arguments.paths:
        # Not sys.stdin itself, whose lock a thread that waits for a line would hold at Python's exit.
        stream = open(sys.stdin.fileno(), "rb", 1 << 20, closefd=False)  # noqa: SIM115
        watch.messages(stream, for_all, plant, model=model, device=arguments.device)
        _write(arguments, history, [], None)
        return _fleet.conclude(history.status(), is_incomplete=watch.has_refused)

    def renew_outputs() -> None:
        if _outputs(arguments):
            _write(arguments, history, [], None)

    with _fleet.runner(arguments) as runner:
        watch.folders(arguments.paths, runner, renew_outputs, plant=plant, **options)
    return commands.OK


def _write(
    arguments: argparse.Namespace,
    history: "History",
    entries: list["Entry"],
    asset: str | None,
    unvisited: Sequence[tuple[str, str]] = (),
) -> "Statuses":
    """The tables and the report, where they are asked for. `unvisited` are a plant's points with no file."""
    statuses = history.status(arguments.at, asset=asset)
    _fleet.write_tables(statuses, arguments.out)
    if arguments.report:
        from mbt.monitor.records import storable
        from mbt.monitor.reviewing import with_unmeasured
        from mbt.monitor.tracking import latest_files
        from mbt.report import write_report

        # Figures are costly, so only the files of each point's latest visit are read again for them.
        sources = latest_files(history, statuses)
        with _fleet.runner(arguments, figures=True) as runner:
            latest = runner.diagnose([entry for entry in entries if storable(entry.source) in sources])
        points = history.review(arguments.at, latest, asset=asset)
        write_report(with_unmeasured(points, unvisited), arguments.report)
    return statuses


def _tell_some(heading: str, items: Sequence[str], *, everything: bool) -> None:
    # A log keeps every name, and a screen is spared them.
    told = items if everything or not sys.stderr.isatty() else items[:_MOST_TOLD]
    for item in told:
        commands.tell(f"{heading}: {item}")
    if len(items) > len(told):
        commands.tell(f"... and {len(items) - len(told):,} more; --all shows them.")
