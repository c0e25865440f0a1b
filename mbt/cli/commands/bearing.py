"""Print a bearing's fault orders, and its fault rates at a speed.

examples:
  mbt bearing "6312 C3" --rpm 1480
  mbt bearing balls=9,ball_diameter=7.94,pitch_diameter=39.04,rotating_ring=outer
"""

import argparse
import json
from typing import TYPE_CHECKING

from mbt.cli import commands
from mbt.core.errors import positive

if TYPE_CHECKING:
    from mbt.core.bearing import Bearing

_MEANINGS = {"bpfo": "outer race", "bpfi": "inner race", "bsf": "element spin", "ftf": "cage"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", nargs="+", metavar="NAME", help="a designation, a catalogue name, orders or geometry")
    add("--rpm", type=float, help="the speed of the ring that turns")
    add("--catalogue", metavar="FILE", help="a CSV file of your own bearings")
    add("--encoding", default="utf-8", help="of the catalogue (default: utf-8)")
    add("--json", action="store_true", help="print JSON in place of the table")


def run(arguments: argparse.Namespace) -> int:
    from mbt.core.bearing import as_bearing
    from mbt.core.catalogue import load_catalogue

    if arguments.catalogue:
        load_catalogue(arguments.catalogue, encoding=arguments.encoding)
    bearing = as_bearing(" ".join(arguments.name))
    rpm = None if arguments.rpm is None else positive("rpm", arguments.rpm)
    if arguments.json:
        values = bearing.to_dict() | {"estimated": bearing.estimated, "rpm": rpm}
        if rpm:
            hz = {name: [end * rpm / 60 for end in ends] for name, ends in bearing.order_ranges.items()}
            values["hz"] = {name: ends if bearing.estimated else ends[0] for name, ends in hz.items()}
        print(json.dumps(values, indent=2))
    else:
        print(*map(commands.printable, _lines(bearing, rpm)), sep="\n")
    return commands.OK


def _lines(bearing: "Bearing", rpm: float | None) -> list[str]:
    from mbt.core.bearing import EstimatedBearing, span

    title, note = bearing.name or "Bearing", []
    if isinstance(bearing, EstimatedBearing):
        kind, bore, outside, designs = bearing.standard
        count = span(designs[0].elements, designs[-1].elements)
        title += f": {kind} bearing, {bore} x {outside} mm, with an estimated {count} elements in a row"
        note = ["", "These ranges are estimated from the outer dimensions. The maker has the exact orders."]
    rows = [(name.upper(), _MEANINGS[name], ends) for name, ends in bearing.order_ranges.items()]
    strikes = bearing.strike_ranges["ball"]
    rows.insert(3, ("", "element defect", (min(min(strikes)), max(map(max, strikes)))))
    if bearing.rotating_ring == "outer":
        title += "; outer ring turns"
    lines = [title, ""]
    lines.append(f"{'':22}{'orders':14}" + (f"Hz at {rpm:g} rpm" if rpm else ""))
    for name, meaning, (low, high) in rows:
        rate = span(low * rpm / 60, high * rpm / 60) if rpm else ""
        lines.append(f"{name:6}{meaning:16}{span(low, high):14}{rate}")
    return [line.rstrip() for line in lines + note]
