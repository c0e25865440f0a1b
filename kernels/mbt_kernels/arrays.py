"""NumPy arrays on the host and CuPy arrays on a GPU, and their exchange with torch without copies."""

import contextlib
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from mbt_kernels.ranges import NO_CONTEXT

Array: TypeAlias = Any  # numpy.ndarray or cupy.ndarray
_UNTHREADED = 1 << 18  # multiplications in a matrix product, up to which OpenBLAS uses one thread


def is_tensor(x: object) -> bool:
    # A library that was never imported cannot have made `x`, so none is imported to ask.
    # One that another thread is still importing is listed already, but lacks its names.
    return "torch" in sys.modules and isinstance(x, getattr(sys.modules["torch"], "Tensor", ()))


def on_gpu(x: object) -> bool:
    return "cupy" in sys.modules and isinstance(x, getattr(sys.modules["cupy"], "ndarray", ()))


def namespace(x: Array) -> ModuleType:
    """`cupy` for a CuPy array, else `numpy`."""
    return sys.modules["cupy"] if on_gpu(x) else np


def to_host(x: Array) -> np.ndarray:
    return x.get() if on_gpu(x) else x


def read_only(x: np.ndarray, dtype: Any) -> np.ndarray:
    """`x`, contiguous and of `dtype`, in a view that lets one compiled kernel serve read-only input too."""
    view = np.ascontiguousarray(x, dtype).view()
    view.setflags(write=False)
    return view


def read_only_floats(x: np.ndarray) -> np.ndarray:
    """`read_only`, in float32 if that holds every value of its type, and else in float64."""
    is_narrow = x.itemsize <= 2 or x.dtype == np.float32
    return read_only(x, np.float32 if is_narrow else np.float64)


def product(rows: Array, matrix: Array) -> Array:
    """`rows @ matrix`, on a host in blocks that BLAS keeps on one thread.

    Once woken, its other threads spin for a tenth of a second on the cores that the kernels need next.
    """
    step = max(1, _UNTHREADED // max(1, matrix.size))
    if len(rows) <= step or on_gpu(rows):
        return rows @ matrix
    return np.concatenate([rows[first : first + step] @ matrix for first in range(0, len(rows), step)])


def from_tensor(tensor: Any) -> Array:
    """A NumPy or CuPy view of a torch tensor."""
    tensor = tensor.detach()
    if tensor.dtype == sys.modules["torch"].bfloat16:  # Neither library has that type.
        tensor = tensor.float()
    if tensor.is_cuda:
        import cupy

        with cupy.cuda.Device(tensor.device.index):  # torch exports from the current device only.
            return cupy.from_dlpack(tensor)
    return tensor.numpy(force=True)


def to_tensor(x: Array) -> Any:
    """A torch view of a NumPy or CuPy array."""
    import torch

    return torch.from_dlpack(x) if on_gpu(x) else torch.from_numpy(x)


def torch_stream(device: Any) -> contextlib.AbstractContextManager[None]:
    """Queue CuPy's work on torch's current stream of `device`, so that neither reads the other's early."""
    return _shared_stream(device) if str(device).startswith("cuda") else NO_CONTEXT


@contextlib.contextmanager
def _shared_stream(device: Any) -> Iterator[None]:
    import cupy
    import torch

    stream = torch.cuda.current_stream(device)
    with torch.cuda.device(stream.device), cupy.cuda.Device(stream.device.index):
        earlier = cupy.cuda.get_current_stream()
        with cupy.cuda.Stream.from_external(stream) as shared:
            if earlier.ptr != shared.ptr:  # The caller's CuPy input may still be in the making.
                shared.wait_event(earlier.record())
            yield
            if earlier.ptr != shared.ptr:
                earlier.wait_event(shared.record())
