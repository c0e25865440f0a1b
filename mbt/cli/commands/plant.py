"""Check a plant file, and print the speeds and rates of each of its points.

example:
  mbt plant plant.toml
"""

import argparse
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mbt.cli import commands

if TYPE_CHECKING:
    from mbt.core.machine import Rate
    from mbt.core.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("plant", metavar="FILE", help="a plant file, in TOML")
    parser.add_argument("--asset", help="show this machine alone")
    parser.add_argument("--catalogue", metavar="FILE", help="a CSV file of your own bearings")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the tables")


def run(arguments: argparse.Namespace) -> int:
    import mbt

    if arguments.catalogue:
        mbt.load_catalogue(arguments.catalogue)
    plant = mbt.Plant(arguments.plant)
    machines = [plant.machine(arguments.asset)] if arguments.asset else plant.machines.values()
    points = [
        _described(options)
        for machine in machines
        for options in [point.options for point in machine.points.values()] or [machine.options]
    ]
    if arguments.json:
        print(json.dumps(points, indent=1))
    else:
        print("\n".join(commands.printable(line) for point in points for line in _lines(point)))
    return commands.OK


def _described(options: "Options") -> dict[str, Any]:
    """With each rate as a range of orders of the point's shaft, and of hertz where the speed is known."""
    from mbt.core.machine import PATTERNS, TONE, Rate, Shaft

    mounting = options.mounting
    assert mounting
    stated = options.rpm if isinstance(options.rpm, tuple) else (options.rpm, options.rpm)
    rpm = [end * mounting.ratio for end in stated if isinstance(end, float)]
    own = options.bearing if isinstance(options.bearing, tuple) else tuple(filter(None, [options.bearing]))
    rates = []
    for shaft in (Shaft(mounting.shaft, 1.0, own), *mounting.others):
        if shaft.name != mounting.shaft:
            rates.append(Rate("shaft speed", shaft.name, shaft.ratio, shaft.ratio))
        for bearing in shaft.bearings:
            ranges = {
                part: (min(map(min, ends)), max(map(max, ends)))
                for part, ends in bearing.strike_ranges.items()
            }
            for part, (low, high) in (ranges | {"cage": bearing.order_ranges["ftf"]}).items():
                rates.append(
                    Rate(
                        f"{bearing.name or 'bearing'} {part}",
                        shaft.name,
                        low * shaft.ratio,
                        high * shaft.ratio,
                    )
                )
    # A belt, a motor and vanes are each listened for twice at one rate.
    tones = {rate[1:] for rate in mounting.rates if PATTERNS[rate.pattern].form == TONE}
    rates += [rate for rate in mounting.rates if PATTERNS[rate.pattern].form == TONE or rate[1:] not in tones]
    return {
        "asset": options.asset,
        "point": options.point,
        "shaft": mounting.shaft,
        "ratio": mounting.ratio,
        "rpm": rpm or None,
        "rates": [
            {
                "name": rate.pattern,
                "shaft": rate.shaft,
                "orders": None if rate.hertz else [rate.low, rate.high],
                "hertz": _hertz(rate, rpm),
            }
            for rate in rates
        ],
    }


def _lines(point: dict[str, Any]) -> list[str]:
    from mbt.core.bearing import span

    name = " · ".join(filter(None, (point["asset"], point["point"])))
    speed = f"{point['ratio']:.4g} times the stated speed"
    if point["rpm"]:
        low, high = point["rpm"]
        ends = " to ".join(dict.fromkeys(f"{end:.1f}" for end in (low, high)))
        speed = f"{ends} rpm, {span(low / 60, high / 60)} Hz"
    lines = [f"{name}: on the {point['shaft']}, at {speed}"]
    if point["rates"]:
        lines.append(f"  {'':24}{'shaft':12}{'orders':16}Hz")
    for rate in point["rates"]:
        orders, hertz = (span(*rate[key]) if rate[key] else "" for key in ("orders", "hertz"))
        lines.append(f"  {rate['name']:23} {rate['shaft']:11} {orders:15} {hertz}".rstrip())
    return [*lines, ""]


def _hertz(rate: "Rate", rpm: Sequence[float]) -> list[float] | None:
    """The least and the most, over a range of speeds, which is empty if there is none."""
    if rpm:
        return [rate.at(rpm[0])[0], rate.at(rpm[1])[1]]
    return [rate.hertz, rate.hertz] if rate.hertz else None
