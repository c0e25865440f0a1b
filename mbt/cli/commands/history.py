"""Put a history right: record a repair, remove or move visits, acknowledge an alarm, or undo any of those.

examples:
  mbt history plant.db repaired --asset "Pump 3" --time 2024-05-02T14:00
  mbt history plant.db acknowledge --asset "Fan 1" --time 2024-05-02T14:00 --text "Order 4711"
  mbt history plant.db move --asset "Pump 3" --time 2042-03-15 --to-time 2024-03-15
  mbt history plant.db log
  mbt history plant.db undo 7

Each entry is kept in the history's log, and none erases a measurement.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from mbt.cli import commands
from mbt.core.errors import InputError

_FROM = "from which it holds, as 2024-05-02T14:00"
_VISIT = "of one visit (default: all visits)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("history", metavar="FILE", help="a history from `mbt track`")
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)

    def verb(name: str, summary: str, time: str | None = None) -> Any:
        own = verbs.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        own.add_argument("--json", action="store_true", help="print JSON")
        if time:
            own.add_argument("--asset", required=True, help="the machine")
            own.add_argument("--point", help="the place on it (default: all its points)")
            own.add_argument("--time", required=time == _FROM, help=time)
        return own.add_argument

    verb("repaired", "end the alarms, unless the next visit shows them still", _FROM)
    verb("rebase", "start new baselines, for a new sensor or a level that is accepted", _FROM)
    verb("remove", "set aside a visit, a point or a retired machine", _VISIT)
    add = verb("move", "file visits under another name, or one visit at another time", _VISIT)
    add("--to-asset", metavar="ASSET")
    add("--to-point", metavar="POINT")
    add("--to-time", metavar="TIME")
    add = verb("note", "keep a remark", _FROM)
    add("--text", required=True)
    add("--acknowledge", action="store_true", help="also mark the alarms as known")
    verb("acknowledge", "mark the alarms as known until they get worse", _FROM)("--text", default="")
    verb("log", "list every entry")
    verb("undo", "take an entry back")("entry", type=int, help="its number in the log")


def run(arguments: argparse.Namespace) -> int:
    from mbt.core.diagnosis import as_json
    from mbt.monitor.history import History

    if not Path(arguments.history).is_file():
        raise InputError(f"{arguments.history} does not exist: `mbt track` starts a history.")
    history = History(arguments.history)
    names = ("asset", "point", "time", "text", "acknowledge", "to_asset", "to_point", "to_time", "entry")
    keywords = {name: getattr(arguments, name) for name in names if name in arguments}
    if arguments.verb == "log":
        entries = history.log()
    elif arguments.verb == "acknowledge":
        entries = [history.note(**keywords, acknowledge=True)]
    else:
        entries = [getattr(history, arguments.verb)(**keywords)]
    if arguments.json:
        sys.stdout.write(as_json([entry.to_dict() for entry in entries], None))
    else:
        print("\n".join(commands.printable(str(entry)) for entry in entries) or "The log is empty.")
    return commands.OK
