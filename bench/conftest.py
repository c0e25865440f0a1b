"""The `race` fixture: time mbt and its peers in one run, and fail when a target is missed."""

import gc
import os
import statistics
import time
from pathlib import Path

import pytest
import torch

from bench import machine, results

ROWS = {}  # what each gate measured
PATIENCE = 3.0  # seconds of timing, after which a race starts no further round


def pytest_addoption(parser):
    parser.addoption("--results", type=Path, help="a JSON file to which each gate is added as it ends")


@pytest.fixture(scope="session")
def data(pytestconfig):
    if not os.environ.get("MBT_DATA"):
        pytest.skip("not measured: set MBT_DATA to the folder of real recordings")
    return Path(pytestconfig.invocation_params.dir, os.environ["MBT_DATA"]).resolve()


def typical(call, device, benchmark=None):
    """The median time of a few warm calls. `benchmark` makes the first, so pytest-benchmark has a row."""
    time.sleep(0.12)  # The last runner's BLAS threads spin this long before they leave the cores.
    times = [
        (benchmark.pedantic(machine.seconds, (call, device)) if benchmark else machine.seconds(call, device))[
            0
        ]
    ]
    # One stall, as when a virtual machine is given fresh pages, must not be a short call's only timing.
    while sum(times) < 0.15 or (len(times) < 3 and sum(times) < 1):
        times.append(machine.seconds(call, device)[0])
    return statistics.median(times)


@pytest.fixture
def race(benchmark):
    def run(
        ours, peers=None, *, check, target=None, limit_ms=None, peer_scale=1.0, work=None, device="cpu",
        shown=None, rounds=3, job=None, reruns=None,
    ):  # fmt: skip
        """Time `ours` against the fastest of `peers`, a dict of name to callable.

        check: gets the output of `ours` and asserts that it is right, before anything is timed.
        target, limit_ms: the least speed-up, and the most milliseconds, that pass.
        peer_scale: multiplies the peers' times, where they are given a share of the job.
        work: {"flops": n} or {"bytes": n} of one call, to set against the machine's limit.
        shown: more peers, reported but not raced.
        job: words for a row of the built-in model's table. Its `shown` peers are those with eight bands.
        reruns: the share of the windows that reduced precision leaves to be run again in float32.
        """
        threads = torch.get_num_threads()
        cold, output = machine.seconds(ours, device)
        check(output)
        del output
        others = (peers or {}) | (shown or {})
        times = {name: [] for name in others}
        mine = []
        for call in others.values():
            call()
        start = time.perf_counter()
        while len(mine) < rounds and time.perf_counter() - start < PATIENCE:
            for name, call in others.items():  # Taking turns spreads the machine's drift over all runners.
                times[name].append(typical(call, device) * peer_scale)
            mine.append(typical(ours, device, benchmark if not mine else None))
        assert torch.get_num_threads() == threads, "a runner changed the threads of the others"
        own = statistics.median(mine)

        row = {"ms": own * 1e3, "cold_ms": cold * 1e3, "target": target, "limit_ms": limit_ms}
        row |= {"peer_scale": peer_scale, "shown": list(shown or ()), "job": job, "reruns": reruns}
        row["peers_ms"] = {name: statistics.median(taken) * 1e3 for name, taken in times.items()}
        if peers:
            row["peer"] = min(peers, key=row["peers_ms"].get)
            row["ratio"] = row["peers_ms"][row["peer"]] / row["ms"]
        row["of_limit"] = {k: amount / own / machine.limits(device)[k] for k, amount in (work or {}).items()}
        benchmark.extra_info.update(row)
        assert target is None or row["ratio"] >= target, f"{row['ratio']:.2f}x is under {target}x"
        assert limit_ms is None or row["ms"] <= limit_ms, f"{row['ms']:.2f} ms is over {limit_ms} ms"
        return row

    # Otherwise one full collection over every imported library could land in a single timing.
    gc.collect()
    gc.freeze()
    yield run
    gc.unfreeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """The file is written after every gate, so that a run that is stopped keeps what it has measured."""
    report = yield
    if call.when == "call" and not report.skipped and (benchmark := item.funcargs.get("benchmark")):
        row = {"ms": benchmark.stats.stats.median * 1e3} if benchmark.stats and benchmark.stats.stats else {}
        row |= benchmark.extra_info | {"passed": report.passed, "file": item.path.name}
        ROWS[item.name.removeprefix("test_")] = row
        if path := item.config.getoption("--results"):
            results.write(path, results.merged(results.read(path), machine.describe(), ROWS))
    return report


def summary(row):
    if "cold_ms" not in row:
        return "; ".join(
            f"{name} {value:.3f}" if isinstance(value, float) else f"{name} {value}"
            for name, value in row.items()
            if name not in ("passed", "file")
        )
    parts = [f"{row['ms']:.3f} ms (first call {row['cold_ms']:.0f})"]
    if "ratio" in row:
        parts.append(f"{row['ratio']:.2f}x" + (f" (target {row['target']:.3g}x)" if row["target"] else ""))
    parts += [f"{peer} {ms:.3f} ms" for peer, ms in row["peers_ms"].items()]
    if row["peer_scale"] != 1:
        parts.append(f"a peer's time is {row['peer_scale']:,} times that of one share")
    if row["reruns"] is not None:
        parts.append(f"{row['reruns']:.0%} of the windows run twice")
    return "; ".join(parts + [f"{share:.0%} of peak {kind}/s" for kind, share in row["of_limit"].items()])


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("races")
    terminalreporter.line(str(machine.describe()))
    for name, row in ROWS.items():
        terminalreporter.line(f"{'' if row['passed'] else 'FAILED '}{name}: {summary(row)}")
    for report in terminalreporter.stats.get("skipped", []):
        terminalreporter.line(f"{report.nodeid}: not measured")
