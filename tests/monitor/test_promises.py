"""A few of the random histories in `trials`, which runs any number of them from the command line."""

import os
from pathlib import Path

import pytest

from tests.monitor import trials

SEEDS = (*range(72), 4042, 5560, 5585)  # The last are rare kinds: two of neighbours, and a loose sensor.


@pytest.fixture(scope="module")
def outcomes():
    second = Path(os.environ.get("MBT_DATA", "."), "../machines.py")
    return [
        trials.trial(seed, str(second) if "MBT_DATA" in os.environ and second.exists() else None)
        for seed in SEEDS
    ]


@pytest.mark.parametrize(
    "name", [*(f"promise {number}" for number in range(1, 6)), "a serious fault is never ok"]
)
def test_each_promise_holds(outcomes, name):
    tried = {seed: each[name] for seed, each in zip(SEEDS, outcomes, strict=True) if name in each}
    assert len(tried) >= 3 and [seed for seed, holds in tried.items() if not holds] == []


@pytest.mark.parametrize(
    "name", ["a serious fault is plan or act by its third visit", "a sound point stays under plan"]
)
def test_each_target_is_missed_once_at_most(outcomes, name):
    tried = [each[name] for each in outcomes if name in each]
    assert len(tried) >= 20 and tried.count(False) <= 1
