"""A recording's answer depends on neither its company nor the threads."""

import numpy as np
import pytest

import mbt


@pytest.mark.parametrize("threads", ["1", "3"])
def test_a_route_gives_the_answers_of_its_recordings_alone(threads, monkeypatch):
    rng, route = np.random.default_rng(0), []
    for seed in range(24):
        fault, rpm = (
            str(rng.choice(["normal", "inner", "outer"])),
            rng.choice([1_772, rng.uniform(900, 3_000)]),
        )
        seconds = rng.choice([1, rng.uniform(0.7, 2)])
        route.append(
            mbt.simulate(fault, seed=seed, rpm=rpm, seconds=seconds, harsh=True, drift=0.2 * (seed == 5))
        )
    route[7:7] = [
        mbt.Recording(np.zeros(12_000), 12_000),
        *[mbt.simulate(seconds=1, seed=i) for i in range(30)],
    ]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    alone = [mbt.diagnose(one)[0] for one in route]
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    assert mbt.diagnose(route) == alone
