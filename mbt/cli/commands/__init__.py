"""The verbs of the command line, and what they share.

A verb is a module here with a docstring (its summary, then any details), `add_arguments(parser)` and
`run(arguments) -> exit code`. All are imported for `mbt --help`, so each imports what is heavy inside `run`.
"""

import argparse
import sys
from typing import TYPE_CHECKING, Any

import mbt

if TYPE_CHECKING:
    from mbt.io import Entry
    from mbt.plant import Plant

# 1 is left out, because Python exits with it when it cannot even start.
OK, COULD_NOT_RUN, NEEDS_WORK, UNSURE, INTERRUPTED, PIPE_CLOSED = 0, 2, 3, 4, 130, 141


def printable(text: str) -> str:
    """Text from a file or its name, with nothing in it that a terminal would obey."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def tell(message: str) -> None:
    """A message for the person, kept apart from the results on stdout."""
    print(printable(message), file=sys.stderr)


def add_input_options(parser: argparse.ArgumentParser, paths: str = "+") -> Any:
    """The paths and how to read them, in a group to which a verb can add more keywords of `mbt.diagnose`."""
    parser.add_argument("paths", nargs=paths, metavar="PATH", help="files, folders and manifests")
    group = parser.add_argument_group("what the files do not state")
    add = group.add_argument
    add("--fs", type=float, metavar="HZ", help="sampling rate")
    add("--channel", help="names or 0-based indices, between commas (default: every vibration channel)")
    add("--ignore", metavar="CHANNELS", help="those that are no vibration, as 'current,gyro*'")
    add("--catalogue", metavar="FILE", help="a CSV file of your own bearings")
    add = parser.add_argument_group("how to read a file that does not explain itself").add_argument
    add("--encoding", default="utf-8", help="of text files, such as cp1252 or gbk (default: utf-8)")
    add("--separator", metavar="MARK", help="between cells: one mark, or comma, semicolon, tab or space")
    add("--header", metavar="ROW", help="the row of names, counted from 0 without blank rows; or none")
    add("--time-column", metavar="COLUMN", help="the clock, or its parts between commas; or none")
    add("--time-unit", metavar="UNIT", help="of the time column: s, ms, us or ns; for parts, as h,min,s,us")
    add("--time-format", metavar="FORMAT", help="of dates in names, headers and manifests, as %%d-%%m-%%Y")
    add("--channel-column", metavar="COLUMN", help="the one that names each row's channel; or none")
    return group


def options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Each input option that was given, under its keyword."""
    from mbt.core.options import Options

    return {name: value for name in Options._fields if (value := getattr(arguments, name, None)) is not None}


def described_plant(arguments: argparse.Namespace) -> "Plant | None":
    """Read after the catalogue, whose bearings it and the options may name."""
    if arguments.catalogue:
        mbt.load_catalogue(arguments.catalogue, encoding=arguments.encoding)
    return mbt.Plant(arguments.plant) if getattr(arguments, "plant", None) else None


def entries(arguments: argparse.Namespace, plant: "Plant | None") -> list["Entry"]:
    """What the paths hold, with the options."""
    from mbt import io

    return io.entries(arguments.paths, plant=plant, **options(arguments))


def inputs(arguments: argparse.Namespace, listing: list["Entry"]) -> list[Any]:
    """The files that no output may replace."""
    from mbt import io

    return [*arguments.paths, *io.paths_read(listing), arguments.catalogue, getattr(arguments, "plant", None)]


def add_common_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N (default: auto)")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")


def add_force_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace an output that mbt did not write")
