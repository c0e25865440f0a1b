"""A few warm calls for Nsight to record: `make profile-systems` or `make profile-compute`."""

import argparse

import torch

import mbt
from bench import inputs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", choices=["paper", "compact", "built-in"], default="paper")
parser.add_argument("--batch", type=int, default=32)
parser.add_argument("--explain", action="store_true")
arguments = parser.parse_args()

if arguments.model == "built-in":
    batch, model = inputs.recordings(), None
else:
    batch, model = inputs.windows(arguments.batch), inputs.model(arguments.model).compile("cuda")


def run(times):
    for _ in range(times):
        mbt.diagnose(batch, fs=inputs.FS, model=model, explain=arguments.explain, device="cuda")


run(6)  # past compilation and the capture of CUDA graphs
with torch.cuda.profiler.profile():
    run(3)
