"""A kernel that calls another by its address, from one process to the next."""

import os
import subprocess
import sys

import pytest

KERNELS = """
from mbt_kernels._cpu.jit import kernel
from mbt_kernels._cpu.linking import linked
from mbt_kernels._cpu.workspace import in_place

@kernel
def scale(values, by):
    if by == 0:
        raise ValueError("by nothing")
    for index in range(len(values)):
        values[index] *= by

_scale = linked(scale)

@in_place
def scale_twice(values, by):
    _scale(values, by)
    _scale(values[1:], 10)
"""
CALL = """
import numpy as np, pytest, scaling
for dtype in (np.float32, np.float64):
    values = np.ones(2, dtype)
    scaling.scale_twice(values, 3.0)
    assert values.tolist() == [3, 30]
with pytest.raises(ValueError, match="by nothing"):
    scaling.scale_twice(values, 0.0)
print(len(scaling.scale.stats.cache_misses), len(scaling.scale_twice.stats.cache_misses))
"""


@pytest.fixture
def compiled(tmp_path):
    """How many versions of the callee and of the caller a new process compiles."""
    (tmp_path / "scaling.py").write_text(KERNELS)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    environment["NUMBA_CACHE_DIR"] = str(tmp_path / "cache")
    return lambda: subprocess.check_output([sys.executable, "-c", CALL], env=environment).split()


def test_each_is_kept_by_itself_and_a_lost_callee_is_compiled_again(compiled, tmp_path):
    assert compiled() == [b"4", b"2"]
    assert compiled() == [b"0", b"0"]
    for path in tmp_path.rglob("scaling.scale-*.nbc"):
        path.write_bytes(b"damaged")
    assert compiled() == [b"4", b"0"]
