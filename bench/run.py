"""Run the gates, going on past failures, and leave the results from which `bench.page` writes the page."""

import argparse
import compileall
import os
import subprocess
import sys
import time
from pathlib import Path

from bench import results
from bench.results import ROOT

GPU_SECONDS = 470  # for the tests and the gates together
GPU_TEST_SECONDS = 280


def pytest(*arguments, seconds=None):
    """Whether all passed in time. Each call is a process, since one CUDA fault spoils all that follows it."""
    path = os.pathsep.join([str(ROOT), str(ROOT / "kernels"), *filter(None, [os.environ.get("PYTHONPATH")])])
    command = [sys.executable, "-m", "pytest", "-q", *arguments]
    try:
        return not subprocess.call(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": path}, timeout=seconds)
    except subprocess.TimeoutExpired:
        print(f"\nStopped after {seconds:.0f} s. The results so far are kept.")
        return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "gpu"])
    parser.add_argument(
        "only", nargs="*", help="CPU bench files, or FILE::GATE, to run again; the rest are kept"
    )
    parser.add_argument("--no-tests", action="store_true", help="on a GPU, skip the tests that run first")
    asked = parser.parse_args()
    if asked.only and asked.device == "gpu":
        parser.error("the GPU's gates are one file, which runs whole")
    for package in "mbt", "kernels":  # as pip has done for the peers, whatever PYTHONDONTWRITEBYTECODE says
        compileall.compile_dir(ROOT / package, quiet=1)
    latest = results.latest(asked.device)
    earlier = results.read(latest) or results.read(results.published(asked.device))
    if asked.only and earlier:
        results.write(latest, results.without(earlier, {Path(each).name for each in asked.only}))
    else:
        latest.unlink(missing_ok=True)
    gates = ["--tb=line", "--benchmark-quiet", "--results", str(latest)]
    if asked.device == "cpu":
        return not pytest(*asked.only or ["bench"], "--ignore", "bench/test_gpu.py", *gates)
    start = time.monotonic()
    tested = asked.no_tests or pytest("-m", "gpu", "tests", "--tb=short", seconds=GPU_TEST_SECONDS)
    raced = pytest("bench/test_gpu.py", *gates, seconds=GPU_SECONDS - (time.monotonic() - start))
    return not (tested and raced)


if __name__ == "__main__":
    sys.exit(main())
