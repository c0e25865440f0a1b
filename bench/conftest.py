"""The `race` fixture: time mbt and its peers in one run, and fail when a target is missed."""

import gc
import os
import statistics
import time
from pathlib import Path

import pytest
import torch

from bench import machine

ROWS = []


@pytest.fixture(scope="session")
def data(pytestconfig):
    if not os.environ.get("MBT_DATA"):
        pytest.skip("not measured: set MBT_DATA to the folder of real recordings")
    return Path(pytestconfig.invocation_params.dir, os.environ["MBT_DATA"]).resolve()


def typical(call, device, budget):
    """The median time of a few warm calls."""
    time.sleep(0.12)  # The last runner's BLAS threads spin this long before they leave the cores.
    times = [machine.seconds(call, device)[0]]
    while sum(times) < budget:
        times.append(machine.seconds(call, device)[0])
    return statistics.median(times)


@pytest.fixture
def race(benchmark, request):
    def run(
        ours, peers=None, *, check, target=None, limit_ms=None, peer_scale=1.0, work=None, device="cpu",
        shown=None, rounds=3,
    ):  # fmt: skip
        """Time `ours` against the fastest of `peers`, a dict of name to callable.

        check: gets the output of `ours` and asserts that it is right, before anything is timed.
        target, limit_ms: the least speed-up, and the most milliseconds, that pass.
        peer_scale: multiplies the peers' times, where they are given a share of the job.
        work: {"flops": n} or {"bytes": n} of one call, to set against the machine's limit.
        shown: more peers, reported but not raced.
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
        for _ in range(rounds):  # Taking turns spreads the machine's drift over all runners.
            mine.append(typical(ours, device, 0.15))
            for name, call in others.items():
                times[name].append(typical(call, device, 0.15) * peer_scale)
        assert torch.get_num_threads() == threads, "a runner changed the threads of the others"
        own = statistics.median(mine)
        benchmark.pedantic(machine.seconds, (ours, device), rounds=max(1, min(20, int(0.1 / own))))

        row = {"ms": own * 1e3, "cold_ms": cold * 1e3, "target": target, "limit_ms": limit_ms}
        row["peers_ms"] = {name: statistics.median(taken) * 1e3 for name, taken in times.items()}
        if peers:
            row["peer"] = min(peers, key=row["peers_ms"].get)
            row["ratio"] = row["peers_ms"][row["peer"]] / row["ms"]
        row["of_limit"] = {k: amount / own / machine.limits(device)[k] for k, amount in (work or {}).items()}
        benchmark.extra_info.update(row)
        ROWS.append((request.node.name.removeprefix("test_"), row))
        assert target is None or row["ratio"] >= target, f"{row['ratio']:.2f}x is under {target}x"
        assert limit_ms is None or row["ms"] <= limit_ms, f"{row['ms']:.2f} ms is over {limit_ms} ms"
        return row

    # Otherwise one full collection over every imported library could land in a single timing.
    gc.collect()
    gc.freeze()
    yield run
    gc.unfreeze()


def pytest_benchmark_update_machine_info(machine_info):
    machine_info["mbt"] = machine.describe()


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("races")
    terminalreporter.line(str(machine.describe()))
    for name, row in ROWS:
        parts = [f"{row['ms']:.3f} ms (first call {row['cold_ms']:.0f})"]
        if "ratio" in row:
            parts.append(
                f"{row['ratio']:.2f}x" + (f" (target {row['target']:.3g}x)" if row["target"] else "")
            )
        parts += [f"{peer} {ms:.3f} ms" for peer, ms in row["peers_ms"].items()]
        parts += [f"{share:.0%} of peak {kind}/s" for kind, share in row["of_limit"].items()]
        terminalreporter.line(f"{name}: {'; '.join(parts)}")
    for report in terminalreporter.stats.get("skipped", []):
        terminalreporter.line(f"{report.nodeid}: not measured")
