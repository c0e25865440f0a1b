"""Train a model on labelled recordings of your own machine.

examples:
  mbt train manifest.csv --out pump.mbt
  mbt train healthy/ worn/ --labels normal,outer --fs 25600 --model svm --out pump.mbt
"""

import argparse
import json
from typing import Any

from mbt import commands
from mbt.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands.add_input_options(parser)
    add = parser.add_argument
    add("-o", "--out", "--output", required=True, metavar="FILE", help="where to save the model")
    add("--labels", type=_names, metavar="A,B,...", help="one per PATH (default: the manifest's)")
    add(
        "--groups", type=_names, metavar="A,B,...", help="one per PATH; whole groups are held out to validate"
    )
    add("--model", default="compact", choices=("compact", "paper", "svm", "knn"), help="(default: compact)")
    add("--epochs", type=int)
    add("--seed", type=int, default=0)
    add("--checkpoint", metavar="FILE", help="saved after each epoch, and resumed from if it exists")
    add("--patch", type=int, help="side of the transformer's patches")
    add("--wavelets", type=_names, metavar="A,B,...", help="the transformer's views")
    add("--no-gate", action="store_true", help="stack the views without weighing them")
    commands.add_common_options(parser)
    add("--quiet", action="store_true", help="show no progress")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def run(arguments: argparse.Namespace) -> int:
    import mbt
    from mbt.signals import files

    paths = arguments.paths
    for option in ("labels", "groups"):
        if (given := getattr(arguments, option)) and len(given) != len(paths):
            raise InputError(f"--{option} needs one name per path: {len(paths)}, not {len(given)}.")
    listed = [
        (entry, label or entry.label, group or entry.group)
        for path, label, group in zip(
            paths,
            arguments.labels or [None] * len(paths),
            arguments.groups or [None] * len(paths),
            strict=True,
        )
        for entry in files.entries(path, channel=arguments.channel, fs=arguments.fs)
    ]
    entries = [entry for entry, _, _ in listed]
    commands.check_outputs([arguments.out, arguments.checkpoint], files.paths_read(entries))
    for entry, label, _ in listed:
        if not label and not entry.problem:
            raise InputError(f"{entry.source} has no label: give it one in a manifest, or use --labels.")

    recordings, labels, groups = [], [], []
    for (_, label, group), found in zip(listed, files.outcomes(entries, need_rate=True), strict=True):
        for each in found:
            if isinstance(each, files.Unreadable):
                raise InputError(each.reason)
            for note in each.notes:
                commands.tell(f"{each.source}: {note}")
            recordings.append(each)
            labels.append(label)
            groups.append(group)
    options = {
        "patch": arguments.patch,
        "wavelets": arguments.wavelets,
        "gate": False if arguments.no_gate else None,
    }
    model = mbt.train(
        recordings,
        labels,
        groups=groups if all(groups) else None,
        model=arguments.model,
        epochs=arguments.epochs,
        seed=arguments.seed,
        device=arguments.device,
        checkpoint=arguments.checkpoint,
        progress=not arguments.quiet,
        **{name: value for name, value in options.items() if value is not None},
    )
    model.save(arguments.out)
    about = {
        "model": model.name,
        "file": arguments.out,
        "labels": list(model.labels),
        "validation": model.validation,
    }
    print(json.dumps(about, indent=1) if arguments.json else _summary(about))
    return commands.OK


def _summary(about: dict[str, Any]) -> str:
    scores, labels = about["validation"], about["labels"]
    width = max(8, *map(len, labels)) + 2
    table = [
        ["is \\ called", *labels],
        *([label, *row] for label, row in zip(labels, scores["confusion"], strict=True)),
    ]
    lines = [
        f"Saved the {about['model']} model to {about['file']}.",
        f"On held-out data: accuracy {scores['accuracy']:.1%}, F1 {scores['f1']:.3f}.",
        *(value for value in scores.values() if isinstance(value, str)),  # how it was held out
        "",
        *(f"{row[0]:<{width + 2}}" + "".join(f"{cell:>{width}}" for cell in row[1:]) for row in table),
    ]
    return "\n".join(map(commands.printable, lines))
