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
    """The first process begins with the spectra."""
    from mbt.analysis import levels
    from mbt.models.builtin import shipped
    from mbt.models.builtin.setting import kinematics, setting
    from mbt_kernels.encoder.cpu import classify
    from mbt_kernels.envelope import bank, order_map
    from mbt_kernels.survey import cpu as survey

    def ones(*shape: int) -> np.ndarray:
        return np.ones((1, *shape), np.float32)

    chosen = setting(4096, 4096.0, None, kinematics(()))
    grid, power = chosen.grid, ones(chosen.grid.size // 2)
    snr, floors = ones(bank.ROWS, grid.bins), ones(bank.ROWS, grid.bins // grid.block + 1)
    spectra = bank.Spectra(np.empty(0), snr, floors, ones(bank.ENVELOPES), power, power, np.ones((1, 3)))
    classify(shipped().weights, ones(*order_map.SHAPE), ones(len(bank.VIEWS)))
    survey.of_spectra(spectra, chosen.sought, shipped().judge.networks.on_host)
    levels.from_spectra(levels.Spectra(power, spectra.scales, 1.0, 1.0, 1.0), "g", [None])


if __name__ == "__main__":
    gc.disable()
    _compile_later_stages()
