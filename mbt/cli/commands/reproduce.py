"""Run the papers' experiments, and print each published figure beside ours.

experiments:
  paper         the paper's own network, at 0, -2 and -4 dB (an hour or more a run, on a CPU)
  noise         one model in white, pink and brown noise
  colours       a model trained in each of them
  inputs        each wavelet, their average, stacked and gated
  patches       patches of 8, 16 and 32 pixels
  modules       without CCA, two of the wavelets, or the encoder
  baselines     ten classes, beside every baseline
  splits        random windows, blocks of time, and a held-out load, specimen and rig
  refusals      how often a trained model is right, inconclusive or wrong, by the size of its training set
  explanations  deletion, insertion, fault bands, spectral evidence and CCA's weights
  impacts       STIM against simulated impacts (needs no data)
  shap          the features and SHAP paper
  built-in      the built-in model's tables
  built-in-weights  make the built-in model anew (a quarter of an hour)
  designations  simulated faults on makers' geometries, diagnosed by the bearing's number alone
  monitoring    a history's warnings on life tests and a simulated plant (needs no data for the plant)
  all           each of them; with --quick, all but paper

Tables, figures and results.json go to OUT/NAME. A stopped run resumes from OUT/cache.

examples:
  mbt reproduce noise --data data --quick
  mbt reproduce baselines --data data --estimator mine.py:forest
"""

import argparse

from mbt.cli import commands
from mbt.core import extras


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="the experiment")
    add("--data", metavar="FOLDER", help="as `mbt fetch cwru` fills it")
    add("--rigs", metavar="FOLDER", help="further rigs, for the built-in model, designations and monitoring")
    add("-o", "--out", default="results", metavar="OUT", help="(default: results)")
    modes = parser.add_mutually_exclusive_group()
    for mode, meaning in (("quick", "one short run"), ("tiny", "only see that it works")):
        modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode, help=meaning)
    add("--runs", type=int, help="(default: 3)")
    add("--epochs", type=int, help="(default: the preset's)")
    add("--classes", type=int, choices=(4, 10), help="the paper's records, or all three defect sizes")
    add("--estimator", action="append", default=[], metavar="FILE.py:NAME", help="add yours; or MODULE:NAME")
    add("--seed", type=int, default=42, help="of the first run (default: 42, the paper's)")
    commands.add_common_options(parser)
    commands.add_force_option(parser)
    add("--quiet", action="store_true", help="show no progress")


def run(arguments: argparse.Namespace) -> int:
    extras.require("torch", "torch", "Reproducing the papers")
    from mbt.research.reproduce import EXPERIMENTS, TAKE_ESTIMATORS, reproduce

    names = [arguments.name]
    if arguments.name == "all":
        names = [name for name in EXPERIMENTS if name != "paper" or arguments.mode != "quick"]
    for name in names:
        outcome = reproduce(
            name,
            arguments.data,
            rigs=arguments.rigs,
            out=arguments.out,
            mode=arguments.mode or "full",
            runs=arguments.runs,
            epochs=arguments.epochs,
            classes=arguments.classes,
            estimators=arguments.estimator if len(names) == 1 or name in TAKE_ESTIMATORS else (),
            seed=arguments.seed,
            device=arguments.device,
            force=arguments.force,
            progress=not arguments.quiet,
        )
        print(outcome.to_json() if arguments.json else outcome, flush=True)
        if not arguments.quiet:
            commands.tell(f"The tables and figures are in {arguments.out}/{name}.")
    return commands.OK
