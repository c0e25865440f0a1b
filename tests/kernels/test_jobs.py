import threading

import numpy as np
import pytest

from mbt_kernels._cpu import jobs, workspace
from mbt_kernels._cpu.jit import kernel


@kernel
def pascal(table, takers, progress, bell, member):
    """Each row needs all of the one above, and each of its cells is a job."""
    jobs.enter(progress, bell, member)
    width, end = table.shape[1], takers.size
    job = jobs.take(progress, member, width, end)
    while job < end:
        row, column = job // width, job % width
        jobs.wait_for(progress, job - column)
        table[row + 1, column] = (table[row, column] + table[row, column - 1]) % 1_000_003
        takers[row, column] += 1
        jobs.count(progress, jobs.DONE)
        job = jobs.take(progress, member, width, end)
    jobs.leave(progress, bell, member, end)


@pytest.mark.parametrize("spins", [0, 40_000])
@pytest.mark.parametrize("team", [1, 2, 3])
def test_each_job_is_done_once_and_after_the_step_before(team, spins, monkeypatch):
    monkeypatch.setattr(jobs, "_bell", np.array([0, spins]))
    # Where members outnumber the cores, each step may wait for the scheduler.
    wanted, steps = [np.arange(7)], 5000 if team <= 2 else 500
    for _ in range(steps):
        wanted.append((wanted[-1] + np.roll(wanted[-1], 1)) % 1_000_003)
    for _ in range(3):
        table, takers = np.tile(wanted[0], (steps + 1, 1)), np.zeros((steps, 7), int)
        jobs.together(pascal, (table, takers), jobs.counters(steps), range(team))
        assert np.array_equal(table, wanted) and (takers == 1).all()


def test_a_member_that_outlives_an_interrupted_call_cannot_write_into_the_next():
    go, done = threading.Event(), threading.Event()

    def fill(work, progress, bell, member):
        if member == 0:
            raise KeyboardInterrupt
        go.wait()
        work[:] = 1
        done.set()

    with pytest.raises(KeyboardInterrupt):
        jobs.together(fill, (workspace.floats("test", 64),), jobs.counters(0), range(2))
    later = workspace.floats("test", 64)
    later[:] = 0
    go.set()
    assert done.wait(10) and not later.any()
