"""Diagnose files, folders or manifests, worst first.

examples:
  mbt diagnose pump.csv --rpm 1490 --bearing 6205
  mbt diagnose recordings/ --report report.html --out results.csv

exit codes:
  0  every recording is ok      3  some need work: their urgency is plan or act
  2  could not run              4  none needs work, but some are to be watched, got no answer,
                                   or have a channel that was passed over on its name alone

An interrupted run resumes when the same command is given again.
"""

import argparse
import contextlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import mbt
from mbt.cli import commands
from mbt.cli.commands import _fleet
from mbt.core.errors import InputError
from mbt.core.outputs import check_outputs, is_results

if TYPE_CHECKING:
    from mbt.core.diagnosis import Diagnoses
    from mbt.core.status import Status
    from mbt.fleet.journal import Journal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _fleet.add_options(parser)
    _fleet.add_output_options(parser, "--csv")


def run(arguments: argparse.Namespace) -> int:
    from mbt.cli.commands import _table

    for path in map(Path, arguments.late_paths if arguments.json else ()):
        if path.suffix.lower() == ".json" and (not path.exists() or is_results(path)):
            raise InputError(
                f"--json takes no file, and {path} is no recording: give --out {path} to write it."
            )
    entries = commands.entries(arguments, commands.described_plant(arguments))
    outputs = [*filter(None, [arguments.report]), *arguments.out]
    check_outputs(outputs, [*commands.inputs(arguments, entries), arguments.model], force=arguments.force)
    with contextlib.ExitStack() as stack:
        runner = stack.enter_context(_fleet.runner(arguments, figures=bool(arguments.report)))
        journal = _journal(outputs, arguments.paths) if len(entries) > 1 else None
        if journal:
            stack.enter_context(journal)
        try:
            results = runner.diagnose(entries, journal).ranked()
        except KeyboardInterrupt:
            if journal:
                commands.tell("Finished results are kept: give the same command again to resume.")
            raise
        ran = any(result.model for result in results)
        if ran:  # A run that read nothing must not replace last week's report.
            _fleet.write_tables(results, arguments.out)
            if arguments.report:
                mbt.write_report(results, arguments.report)
        if journal:
            journal.close(keep=False)
    if not ran:
        more = f" None of the other {len(results) - 1:,} could be read either." if len(results) > 1 else ""
        if more or arguments.json:
            show(results, [], as_json=arguments.json, everything=arguments.all)
        raise InputError(results[0].reason + more)
    statuses = _table.latest_states(results)
    show(results, statuses, as_json=arguments.json, everything=arguments.all)
    if outputs and not arguments.quiet:
        commands.tell(f"Wrote {', '.join(outputs)}.")
    return _fleet.conclude(results, points=statuses)


def show(results: "Diagnoses", statuses: list["Status"], *, as_json: bool, everything: bool) -> None:
    from mbt.cli.commands import _table

    if as_json:
        sys.stdout.writelines(_fleet.as_json(results))
    else:
        _table.show(results, statuses, sys.stdout, everything=everything)
    sys.stdout.flush()


def _journal(outputs: list[str], paths: list[str]) -> "Journal | None":
    """Beside the first output, or else in the user's cache, which the run can do without."""
    import hashlib

    import platformdirs

    from mbt.fleet.journal import Journal, is_free

    if outputs and is_free(beside := Path(f"{outputs[0]}.journal")) and str(beside) not in outputs:
        return Journal(beside)
    name = hashlib.sha256(ascii([Path(path).absolute() for path in paths]).encode()).hexdigest()[:16]
    with contextlib.suppress(OSError):
        if os.access(folder := platformdirs.user_cache_path("mbt", ensure_exists=True), os.W_OK):
            if not is_free(cached := folder / f"{name}.journal"):  # Whatever lies here was mbt's own.
                cached.unlink()
            return Journal(cached, optional=True)
    return None
