"""Follow a small simulated plant through a year of visits, and say which machines need work."""

import argparse
import sys
import tempfile
from pathlib import Path

from mbt.cli import commands
from mbt.core.outputs import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE", help="write an HTML report with trends and evidence")
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other machines")
    commands.add_common_options(parser)
    commands.add_force_option(parser)


def run(arguments: argparse.Namespace) -> int:
    import mbt
    from mbt.cli.commands import _demo_year, _table
    from mbt.core.errors import whole

    check_outputs([arguments.report], force=arguments.force)
    seed = whole("--seed", arguments.seed, least=0)
    machines = len(_demo_year.PLANT.machines)
    commands.tell(f"Simulating {machines} machines, each visited {len(_demo_year.VISITS)} times in a year.")
    with tempfile.TemporaryDirectory() as folder:
        history, latest = mbt.History(Path(folder) / "plant.db"), []
        for sensor, (*earlier, last) in zip(_demo_year.SENSORS, _demo_year.recordings(seed), strict=True):
            history.add(earlier, plant=_demo_year.PLANT, device=arguments.device)
            latest += history.add(
                last, plant=_demo_year.PLANT, explain=bool(arguments.report), device=arguments.device
            )
            if sensor.repair:
                history.repaired(sensor.asset, sensor.repair)
        statuses = history.status()
        if arguments.report:
            mbt.write_report(history.review(latest=latest), arguments.report, title="A simulated plant")
    if arguments.json:
        sys.stdout.write(statuses.to_json())
    else:
        _table.show_statuses(statuses, sys.stdout, everything=True)
    sys.stdout.flush()
    hint = "Add --report demo.html to see the trends and the evidence."
    commands.tell(f"Wrote {arguments.report}: open it in a browser." if arguments.report else hint)
    return commands.OK
