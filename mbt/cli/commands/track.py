"""Add recordings to a history, and show which machines need work and since when.

examples:
  mbt track route.csv --history plant.db --report report.html
  mbt track captures/ --history plant.db --asset "Pump 3" --rpm 1490 --bearing 6312 --unit g
  mbt track --history plant.db --asset "Pump 3"

exit codes:
  0  every point is ok              3  a point is at plan or act
  2  could not run                  4  a point is at watch or unknown, or a file could not be used

Files that the history holds already are skipped, so the same command can run every night.
`mbt history` records repairs and corrects mistakes.
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from mbt.cli import commands
from mbt.cli.commands import _fleet
from mbt.core.errors import InputError
from mbt.core.outputs import check_outputs

if TYPE_CHECKING:
    from mbt.io import Entry
    from mbt.monitor.history import History, Statuses

_REFUSALS_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _fleet.add_options(parser, paths="*")
    add = parser.add_argument_group("the history").add_argument
    add("--history", required=True, metavar="FILE", help="made if it does not exist")
    add(
        "--asset",
        help="the machine of the recordings, and the only one that is shown (default: from a "
        "manifest, or named after the folder and file)",
    )
    add("--point", help="the place on the machine (default: from a manifest, or the channel)")
    add(
        "--time",
        help="of the recordings, as 2024-02-01T09:30 (default: from a manifest, the file or its name)",
    )
    add("--repaired", metavar="TIME", help="record a repair of --asset, or of its --point alone")
    add("--at", metavar="TIME", help="show the status as of this time (default: of the newest visit)")
    _fleet.add_output_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from mbt.cli.commands import _table
    from mbt.core.options import Options, as_time
    from mbt.core.status import UNKNOWN
    from mbt.monitor.history import History
    from mbt.monitor.times import refuse_future

    at = arguments.at and as_time("--at", arguments.at)
    repaired = arguments.repaired and as_time("--repaired", arguments.repaired)
    if repaired and not arguments.asset:
        raise InputError("--repaired needs --asset, the machine that was repaired.")
    if repaired:
        refuse_future("The repair", repaired, local=True)
    if not arguments.paths and not Path(arguments.history).exists():
        raise InputError(f"{arguments.history} does not exist: give recordings to start it with.")
    entries = commands.entries(arguments) if arguments.paths else []
    outputs, inputs = [*filter(None, [arguments.report]), *arguments.out], commands.inputs(arguments, entries)
    check_outputs(outputs, [*inputs, arguments.model, arguments.history], force=arguments.force)
    if any(Path(output).resolve() == Path(arguments.history).resolve() for output in outputs):
        raise InputError("An output has the same name as the history.")

    history, refused = History(arguments.history), list[str]()
    if entries:
        from mbt.monitor.tracking import track

        with _fleet.runner(arguments) as runner:
            refused, stored = track(history, entries, runner)
        if not stored:
            more = f" {len(refused) - 1:,} more could not be used." if len(refused) > 1 else ""
            raise InputError(refused[0] + more)
    if repaired:
        history.repaired(arguments.asset, repaired, arguments.point)
    checked_asset = Options.of(asset=arguments.asset).asset
    # A manifest may name other machines, whose news must not be hidden.
    asset = arguments.asset if all(entry.asset == checked_asset for entry in entries) else None
    statuses = history.status(at, asset=asset)
    _fleet.write_tables(statuses, arguments.out)
    if arguments.report:
        _report(arguments, history, statuses, entries, asset)

    if arguments.json:
        sys.stdout.write(statuses.to_json())
    else:
        _table.show_statuses(statuses, sys.stdout, everything=arguments.all)
    sys.stdout.flush()
    for reason in refused if arguments.all else refused[:_REFUSALS_SHOWN]:
        commands.tell(f"Not used: {reason}")
    if len(refused) > _REFUSALS_SHOWN and not arguments.all:
        commands.tell(f"... and {len(refused) - _REFUSALS_SHOWN:,} more; --all shows them.")
    if outputs and not arguments.quiet:
        commands.tell(f"Wrote {', '.join(outputs)}.")
    urgencies = [status.urgency for status in statuses]
    if refused or not statuses:
        urgencies.append(UNKNOWN)
    return _fleet.exit_code(urgencies)


def _report(
    arguments: argparse.Namespace,
    history: "History",
    statuses: "Statuses",
    entries: list["Entry"],
    asset: str | None,
) -> None:
    """Figures are costly, so only the files of each point's latest visit are read again for them."""
    from mbt.monitor.records import storable
    from mbt.monitor.tracking import latest_files
    from mbt.report import write_report

    sources = latest_files(history, statuses)
    with _fleet.runner(arguments, figures=True) as runner:
        latest = runner.diagnose([entry for entry in entries if storable(entry.source) in sources])
    write_report(history.review(arguments.at, latest, asset=asset), arguments.report)
