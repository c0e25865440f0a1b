"""Download a public data set, and check each file against its checksum.

The records go to FOLDER/cwru, and FOLDER/manifest.csv lists them with their true rates, speeds and labels.
Files that are already there are never replaced.

Records 3001-3008 are of NTN bearings, not SKF. They are listed with the SKF 6205's orders, which are
unverified for them.

examples:
  mbt fetch cwru --data data
  mbt fetch cwru --data data --records 97,105,118,130
"""

import argparse

from mbt.cli import commands


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", choices=["cwru"], help="the Case Western Reserve University drive-end records")
    add("--data", default="data", metavar="FOLDER", help="where to put them (default: data)")
    add("--records", type=numbers, metavar="N,N,...", help="only these record numbers (default: all 62)")
    add("--url", help="a mirror that serves NUMBER.mat (default: the publisher)")


def numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def run(arguments: argparse.Namespace) -> int:
    from mbt.research import cwru

    differing = 0
    for record, outcome in cwru.fetch(arguments.data, arguments.records, url=arguments.url or cwru.PUBLISHER):
        caveat = "; an NTN bearing, so its orders are unverified" if record.is_ntn else ""
        print(f"{record.file:9} {record.specimen:10} {record.load_hp} hp  {outcome}{caveat}", flush=True)
        if outcome == "differs":
            differing += 1
    manifest = cwru.write_manifest(arguments.data)
    commands.tell(
        f"The records are listed in {manifest}." if manifest else "Your manifest.csv is left as it is."
    )
    if differing:
        commands.tell(
            f"mbt: {differing} of the files are not the publisher's. Move them away to fetch them anew."
        )
    return commands.COULD_NOT_RUN if differing else commands.OK
