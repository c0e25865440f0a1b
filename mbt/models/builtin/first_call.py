"""The first call's compiling, shared with a second process that takes the later stages."""

import contextlib
import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.core import event

from mbt_kernels._cpu.threads import thread_count


class _Starter(event.Listener):
    """Numba tells of a compile only when its cache lacks the kernel."""

    started = collecting = False
    helper: subprocess.Popen[bytes] | None = None

    def on_start(self, _: Any) -> None:
        if self.started:
            return
        self.started, self.collecting = True, gc.isenabled()
        gc.disable()  # Numba makes objects by the million, and a tenth of its time goes to scanning them.
        if thread_count() > 1 and sys.executable and not getattr(sys, "frozen", False):
            # -P and the path make it import the very files that this process did.
            path = os.pathsep.join(os.path.abspath(each) for each in sys.path)  # noqa: PTH100
            with contextlib.suppress(OSError):
                self.helper = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )

    def on_end(self, _: Any) -> None:
        pass


@contextlib.contextmanager
def shared_compiling() -> Iterator[None]:
    """The two processes meet through the cache on disk. If the second fails, the first compiles all."""
    starter = _Starter()
    try:
        with event.install_listener("numba:compile", starter):
            yield
    finally:
        if starter.collecting:
            gc.enable()
        if starter.helper:
            starter.helper.kill()
            starter.helper.wait()


def _compile_later_stages() -> None:
    """The first process begins with the spectra and the speed, and needs these next."""
    from mbt.analysis import levels
    from mbt.models.builtin import shipped
    from mbt.models.builtin.setting import kinematics, setting
    from mbt_kernels.encoder.cpu import classify
    from mbt_kernels.envelope import bank, combs, order_map, speed

    def ones(*shape: int, dtype: Any = np.float32) -> np.ndarray:
        return np.ones((1, *shape), dtype)

    grid, length, shaft, _, _, orders, sidebands, kinds = setting(4096, 4096.0, None, kinematics(())).sought
    snr, floors = ones(bank.ROWS, grid.bins), ones(bank.ROWS, grid.bins // grid.block + 1)
    scales, images = ones(3, dtype=float), ones(1, *order_map.SHAPE)
    searched = combs.Combs(
        ones(len(speed.COLUMNS), dtype=float),
        ones(1, len(combs.COLUMNS), dtype=float),
        ones(1, len(order_map.CELLS), bank.ROWS),
    )
    work = combs.work_arrays(grid.bins, floors.shape[2])
    combs.find_all(snr, floors, shaft, orders, sidebands, order_map.CELLS, *work, *searched)
    maps = images, ones(1, len(order_map.Measures._fields), dtype=float), ones(2, 3, bank.BANDS, dtype=float)
    constants, means = order_map.constants_of(grid.size, grid.fs, length), ones(bank.ENVELOPES)
    order_map.map_all(
        means, scales, length, *searched, shaft, kinds, constants, order_map.work_array(), *maps
    )
    classify(shipped().weights, images[0], ones(len(bank.VIEWS)))
    levels.from_spectra(levels.Spectra(ones(grid.size // 2), scales, 1.0, 1.0, 1.0), "g", [None])


if __name__ == "__main__":
    gc.disable()
    _compile_later_stages()
