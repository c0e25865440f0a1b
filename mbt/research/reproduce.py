"""`mbt.reproduce`: one experiment, from the recordings to its tables and figures."""

import os
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import mbt
from mbt.core import devices
from mbt.core.errors import InputError, MbtError, whole
from mbt.research import accuracy, designations, explanations, monitoring, others, refusals
from mbt.research.builtin import experiments as builtin
from mbt.research.estimators import BASELINES, Estimator, custom
from mbt.research.lab import EFFORTS, Lab
from mbt.research.outcome import REPORT, RESULTS, Outcome, check_folder
from mbt.research.tasks import Data

# The costliest comes last, so that `all` gives the rest first.
EXPERIMENTS: dict[str, Callable[[Lab], Outcome]] = {
    "noise": accuracy.noise,
    "colours": accuracy.colours,
    "baselines": accuracy.baselines,
    "explanations": explanations.explanations,
    "impacts": explanations.impacts,
    "splits": accuracy.splits,
    "refusals": refusals.refusals,
    "inputs": accuracy.inputs,
    "modules": accuracy.modules,
    "patches": accuracy.patches,
    "shap": others.shap,
    "built-in": builtin.accuracy,
    "designations": designations.designations,
    "monitoring": monitoring.monitoring,
    "built-in-weights": builtin.weights,
    "paper": accuracy.paper,
}
TAKE_ESTIMATORS = ("baselines", "splits")
_NEED_NO_DATA = ("impacts", "designations", "monitoring")
_LIBRARIES = ("numba", "numpy", "scikit-learn", "scipy", "torch")


def reproduce(
    name: str,
    data: str | os.PathLike[str] | None = None,
    *,
    rigs: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] = "results",
    mode: str = "full",
    runs: int | None = None,
    epochs: int | None = None,
    classes: int | None = None,
    estimators: Mapping[str, Any] | Sequence[str] = (),
    seed: int = 42,
    device: str = "auto",
    force: bool = False,
    progress: bool = True,
) -> Outcome:
    """Run an experiment and write its files to `out`/`name`. Work found in `out`/cache is not done again.

    data: the folder that `mbt fetch cwru` filled. "impacts", "designations" and "monitoring" need none.
    rigs: a folder of further rigs, for "built-in", "built-in-weights", "designations" and "monitoring".
    mode: "full", "quick" (minutes) or "tiny" (seconds; its figures mean nothing).
    runs, epochs: in place of the mode's. Run i uses `seed` + i.
    classes: 4 for the paper's records, or 10 for all defect sizes; by default the experiment's own.
    estimators: more rows for "baselines" and "splits": by name, anything with `fit(X, y)` and `predict(X)`
        on windows (n, 1024); or a list of "FILE.py:NAME" and "MODULE:NAME".
    force: replace files in `out`/`name` that an earlier run did not write.

    Returns an `Outcome`.
    """
    for what, value, known in (("The experiment", name, EXPERIMENTS), ("mode", mode, EFFORTS)):
        if not isinstance(value, str) or value not in known:
            raise InputError(f"{what} must be one of {', '.join(known)}, not {value!r}.")
    if classes not in (None, 4, 10):
        raise InputError(f"classes must be 4 or 10, not {classes!r}.")
    if name not in _NEED_NO_DATA and (data is None or not Path(data).expanduser().is_dir()):
        cause = "It needs the folder of recordings as `data`" if data is None else f"{data} is not a folder"
        raise InputError(f"Cannot run {name}. {cause}: `mbt fetch cwru --data FOLDER` makes one.")
    if rigs is not None and not Path(rigs).expanduser().is_dir():
        raise InputError(f"Cannot run {name}: {rigs} is not a folder.")
    if estimators and name not in TAKE_ESTIMATORS:
        raise InputError(f"Only {' and '.join(TAKE_ESTIMATORS)} take more estimators.")
    given: dict[str, Any] = {"runs": runs, "epochs": epochs}
    effort = replace(EFFORTS[mode], **{key: whole(key, n) for key, n in given.items() if n is not None})
    root, where = Path(out).expanduser(), devices.resolve(device)
    lab = Lab(
        Data(Path(data or ".").expanduser()), root / "cache" / where.partition(":")[0], root / name, effort,
        whole("seed", seed, 0), where, classes, _extra(estimators), progress,
        None if rigs is None else Path(rigs).expanduser(),
    )  # fmt: skip
    try:
        for folder in (lab.cache, lab.out):
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MbtError(f"Cannot write to {out}: {error.strerror}.") from error
    check_folder(lab.out, [REPORT, RESULTS], force=force)  # The other names are known only at the end.

    outcome = EXPERIMENTS[name](lab)
    settings = {"mode": mode, "seed": lab.seed, "device": lab.device, "classes": classes} | asdict(effort)
    versions = {"mbt": mbt.__version__, "python": platform.python_version(), "platform": platform.platform()}
    outcome.name, outcome.runs = name, lab.log
    outcome.about = {
        "settings": settings,
        "versions": versions | {library: metadata.version(library) for library in _LIBRARIES},
        "sha256": dict(sorted(lab.data.checksums.items())),
    }
    outcome.write(lab.out, force=force)
    return outcome


def _extra(estimators: Mapping[str, Any] | Sequence[str]) -> dict[str, Estimator]:
    if isinstance(estimators, Mapping):
        made = [custom(each, str(name)) for name, each in estimators.items()]
    else:
        made = [custom(each) for each in ([estimators] if isinstance(estimators, str) else estimators)]
    taken = {"compact", "built-in", "published", *BASELINES}
    for each in made:
        if each.name in taken:
            raise InputError(f"There is already an estimator called {each.name!r}: give yours another name.")
        taken.add(each.name)
    return {each.name: each for each in made}
