"""The first call's compiling, shared with a second process that starts from the other end of the pipeline."""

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


def _compile_backwards() -> None:
    from mbt.analysis import levels
    from mbt.models.builtin import shipped
    from mbt.models.builtin.setting import kinematics, setting
    from mbt_kernels.encoder.cpu import classify
    from mbt_kernels.envelope import bank, combs, hiding, known, noise_floor, order_map, speed

    def ones(*shape: int) -> np.ndarray:
        return np.ones((1, *shape), np.float32)

    spectrum = levels.Spectra(np.ones(1), np.ones(1), ones(2048), np.ones(1), 1.0, 1.0)
    levels.from_spectra(spectrum, "g", [None])
    classify(shipped().weights, ones(*order_map.SHAPE), ones(len(bank.VIEWS)))
    chosen = setting(4096, 4096.0, None, kinematics(()))
    grid, nothing = chosen.grid, np.empty(0)
    floors = ones(bank.ROWS, grid.bins // grid.block + 1)
    power = ones(grid.size // 2)
    spectra = bank.Spectra(
        nothing, ones(bank.ROWS, grid.bins), floors, ones(bank.ENVELOPES), power, power, np.ones((1, 3))
    )
    noise_floor.find(spectra, grid)
    shafts, constants = (
        np.ones((1, len(speed.COLUMNS))),
        order_map.constants_of(grid.size, grid.fs, chosen.length),
    )
    hiding.find(floors, constants, grid.block, chosen.shaft, shafts, chosen.orders)
    searched = combs.Combs.empty(shafts, chosen.orders, order_map.CELLS)
    searched.combs.fill(1)
    searched.cells.fill(1)
    order_map.maps(spectra, searched, grid, chosen.length, chosen.shaft, chosen.parts.kinds)
    combs.find(
        spectra.snr, floors, chosen.shaft, shafts, chosen.orders, chosen.parts.sidebands, order_map.CELLS
    )
    known.find(spectra, chosen.known.sources, shafts, 0.0, chosen.length, constants[0])
    speed.find(spectra.snr, chosen.shaft)


if __name__ == "__main__":
    gc.disable()
    _compile_backwards()
