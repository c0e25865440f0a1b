import sys
import threading
import time
import types

import numpy as np
import pytest

from mbt_kernels import arrays
from mbt_kernels._cpu.threads import each, spread


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("count", [0, 1, 7, 100])
def test_shares_cover_the_range_once_even_when_nested(threads, count, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    seen = []
    spread(
        lambda start, stop: spread(lambda a, b: seen.extend(range(start + a, start + b)), stop - start), count
    )
    assert sorted(seen) == list(range(count))


def test_an_error_on_another_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with pytest.raises(ZeroDivisionError):
        spread(lambda start, stop: 1 / (start - 1), 2)


def test_a_containers_cpu_quota_limits_the_threads(fresh_python):
    script = """
        import builtins, io, os
        from mbt_kernels._cpu.threads import thread_count

        quota, exists, read = "/sys/fs/cgroup/cpu.max", os.path.exists, open
        os.cpu_count, os.sched_getaffinity = lambda: 64, lambda pid: range(64)
        os.path.exists = lambda path: path == quota or exists(path)
        builtins.open = lambda p, *a, **k: io.StringIO("250000 100000") if p == quota else read(p, *a, **k)
        print(thread_count())
    """
    assert fresh_python(script, OMP_NUM_THREADS="") == "3\n"


def test_each_keeps_the_order_and_begins_no_more_after_an_error(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert each(lambda item: -item, range(50)) == [-item for item in range(50)]
    begun = []

    def work(item):
        begun.append(1 / item)
        time.sleep(0.01)

    with pytest.raises(ZeroDivisionError):
        each(work, range(500))
    assert len(begun) < 400


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_a_library_that_another_thread_is_still_importing_stops_no_work(name, monkeypatch):
    monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    monkeypatch.setenv("OMP_NUM_THREADS", "7")  # a pool of its own, whose threads have not yet met torch
    assert each(lambda x: arrays.is_tensor(x) or arrays.on_gpu(x), [0, 1], runs_torch=True) == [False, False]


@pytest.mark.parametrize("runs_torch", [False, True])
def test_the_caller_takes_items_unless_they_run_torch(runs_torch, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    both = threading.Barrier(2, timeout=30)

    def work(_):
        both.wait()
        return threading.current_thread()

    for _ in range(2):  # The second call would hang if the caller were still marked as a share.
        assert (threading.current_thread() in each(work, [0, 1], runs_torch=runs_torch)) != runs_torch


@pytest.mark.parametrize("shape", [(300,), (300, 7), (300, 1000)])
@pytest.mark.parametrize("count", [0, 1, 1001])
def test_a_product_in_blocks_is_the_whole_product(count, shape):
    rng = np.random.default_rng(0)
    rows, matrix = rng.standard_normal((count, 300)), rng.standard_normal(shape)
    np.testing.assert_allclose(arrays.product(rows, matrix), rows @ matrix, atol=1e-12)


@pytest.mark.skipif(sys.platform == "win32", reason="It has no timer signal.")
def test_ctrl_c_at_any_moment_leaves_the_threads_usable(fresh_python):
    script = """
        import faulthandler, random, signal
        from mbt_kernels._cpu.threads import each, spread

        faulthandler.dump_traceback_later(60, exit=True)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(0)
        each(abs, range(3))
        for _ in range(3000):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-4))
                while True:
                    spread(range, 3)
                    each(abs, range(3))
            except KeyboardInterrupt:
                assert each(abs, [-1, -2, -3]) == [1, 2, 3]
        print("usable")
    """
    assert fresh_python(script, OMP_NUM_THREADS="3") == "usable\n"
