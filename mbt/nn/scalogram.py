"""`mbt.nn.Scalogram`."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mbt.analysis.transforms import wavelet_names
from mbt.core.errors import InputError, positive, whole
from mbt_kernels.cwt.filters import WAVELETS
from mbt_kernels.cwt.geometry import SIDE, WINDOW, frequencies, times
from mbt_kernels.cwt_grad import op


class Scalogram(nn.Module):
    """`mbt.scalogram` as a layer: (..., length) -> (..., wavelets, height, width), each view scaled to 0..1.

    size: (height, width), or one number for both. Float64 stays float64, and all else gives float32.
    """

    def __init__(
        self,
        wavelets: str | Sequence[str] = WAVELETS,
        length: int = WINDOW,
        size: int | Sequence[int] = (SIDE, SIDE),
    ) -> None:
        super().__init__()
        sides = tuple(size) if isinstance(size, Sequence) else (size, size)
        if len(sides) != 2:
            raise InputError(f"size must be (height, width), not {size!r}.")
        self.wavelets, self.length = wavelet_names(wavelets), whole("length", length, least=2)
        self.size = whole("The height", sides[0]), whole("The width", sides[1])

    def forward(self, x: Tensor) -> Tensor:
        """Windows (..., length) to images (..., wavelets, height, width), with gradients."""
        if not isinstance(x, Tensor) or x.is_complex():
            raise InputError("A Scalogram takes a torch tensor of real numbers.")
        if x.ndim == 0 or x.shape[-1] != self.length:
            raise InputError(f"This Scalogram takes windows of {self.length} samples, not {tuple(x.shape)}.")
        dtype = torch.float64 if x.dtype == torch.float64 else torch.float32
        images = op.scalogram(x.reshape(-1, self.length).to(dtype), self.wavelets, *self.size, dtype)
        return images.reshape(*x.shape[:-1], *images.shape[1:])

    def axes(self, *, fs: float) -> tuple[np.ndarray, np.ndarray]:
        """Two arrays: the seconds of each column (width,), and the hertz of each row (height,)."""
        (height, width), fs = self.size, positive("fs", fs)
        return times(fs, self.length, width), frequencies(fs, height)

    def extra_repr(self) -> str:
        """The settings that printing the layer shows."""
        return f"wavelets={self.wavelets}, length={self.length}, size={self.size}"
