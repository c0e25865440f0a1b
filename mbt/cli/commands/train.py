"""Train a model on labelled recordings of your own machine.

examples:
  mbt train manifest.csv --out pump.mbt
  mbt train healthy/ worn/ --labels normal,outer --fs 25600 --model svm --out pump.mbt
"""

import argparse
import json
import warnings
from typing import Any

from mbt.cli import commands
from mbt.core.errors import InputError
from mbt.core.outputs import check_outputs, is_model

_HELD_OUT = {
    "groups": "whole groups",
    "recordings": "whole recordings",
    "time": "stretches of the training recordings, so expect less of another bearing",
}
_PASSED_ON = (
    *("groups", "healthy", "model", "epochs", "seed", "device", "checkpoint"),
    *("patch", "wavelets", "gate", "noise", "segment", "features"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands.add_input_options(parser)
    add = parser.add_argument
    add("-o", "--out", "--output", required=True, metavar="FILE", help="where to save the model")
    add("--labels", type=_names, metavar="A,B,...", help="one per PATH (default: the manifest's)")
    add(
        "--groups", type=_names, metavar="A,B,...", help="one per PATH; whole groups are held out to validate"
    )
    add(
        "--healthy",
        type=lambda text: _names(text) if text else [],
        metavar="A,B,...",
        help="the classes that mean no fault, or '' for none (default: normal, healthy, ok or the like)",
    )
    add("--model", default="compact", choices=("compact", "paper", "svm", "knn"), help="(default: compact)")
    add("--epochs", type=int)
    add("--seed", type=int, default=0)
    add("--checkpoint", metavar="FILE", help="saved after each epoch, and resumed from if it exists")
    add("--patch", type=int, help="side of the transformer's patches")
    add("--wavelets", type=_names, metavar="A,B,...", help="the transformer's views")
    add(
        "--no-gate",
        action="store_false",
        dest="gate",
        default=None,
        help="stack the views without weighing them",
    )
    add("--noise", help="the colour of the transformer's training noise (default: white)")
    add("--segment", type=float, metavar="SECONDS", help="for svm and knn (default: 0.4)")
    add("--features", type=_names, metavar="A,B,...", help="for svm and knn, such as p6,p10 (default: all)")
    commands.add_common_options(parser)
    commands.add_force_option(parser)
    add("--quiet", action="store_true", help="show no progress")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def run(arguments: argparse.Namespace) -> int:
    import mbt
    from mbt import io

    paths = arguments.paths
    for option in ("labels", "groups"):
        if (given := getattr(arguments, option)) and len(given) != len(paths):
            raise InputError(f"--{option} needs one name per path: {len(paths)}, not {len(given)}.")
    inputs = commands.inputs(arguments, commands.entries(arguments, commands.described_plant(arguments)))
    check_outputs([arguments.out, arguments.checkpoint], inputs, force=arguments.force, own=is_model)
    options = {name: value for name in _PASSED_ON if (value := getattr(arguments, name)) is not None}
    options |= commands.options(arguments)
    with warnings.catch_warnings(action="always", category=io.FileWarning):
        warnings.showwarning = lambda message, *_, **__: commands.tell(str(message))
        model = mbt.train(paths, arguments.labels, progress=not arguments.quiet, **options)
    model.save(arguments.out)
    about = {
        "model": model.name,
        "file": arguments.out,
        "labels": list(model.labels),
        "healthy": list(model.healthy),
        "validation": model.validation,
    }
    print(json.dumps(about, indent=1) if arguments.json else _summary(about))
    return commands.OK


def _summary(about: dict[str, Any]) -> str:
    from mbt.models.class_names import announcement

    scores, labels = about["validation"], about["labels"]
    width = max(8, *map(len, labels)) + 2
    table = [
        ["is \\ called", *labels],
        *([label, *row] for label, row in zip(labels, scores["confusion"], strict=True)),
    ]
    lines = [
        f"Saved the {about['model']} model to {about['file']}.",
        announcement(about["healthy"]),
        f"On held-out data: accuracy {scores['accuracy']:.1%}, F1 {scores['f1']:.3f}.",
        *(
            f"Held out for {', '.join(label for label in labels if scores['split'][label] == how)}: {told}."
            for how, told in _HELD_OUT.items()
            if how in scores["split"].values()
        ),
        "",
        *(f"{row[0]:<{width + 2}}" + "".join(f"{cell:>{width}}" for cell in row[1:]) for row in table),
    ]
    return "\n".join(map(commands.printable, lines))
