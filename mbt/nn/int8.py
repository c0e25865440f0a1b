"""Whether a wide network may run in 8-bit integers on a CPU, and how far it can then be trusted."""

from dataclasses import dataclass

import numpy as np

from mbt.nn.architecture import Architecture, Weights
from mbt_kernels.encoder import cpu
from mbt_kernels.encoder.int8 import AVAILABLE
from mbt_kernels.encoder.weights import pack

CLOSE_CALL = 0.25  # Where the top two logits are nearer than this, reduced precision is not trusted.
_MOST_ERROR = 0.5  # in the gap between two logits
_MOST_CLOSE_CALLS = 0.15  # Each is run twice, so more would cost what integers save.


@dataclass(frozen=True)
class Calibration:
    close_call: float  # Top logits nearer than this are settled in float32: three times the worst error seen.


def calibrate(
    architecture: Architecture, weights: Weights, images: np.ndarray, means: np.ndarray
) -> Calibration | None:
    """From typical inputs, or None where integers would be unsafe or no faster."""
    shape = architecture.for_kernel
    if not (AVAILABLE and shape.fits):
        return None
    exact, rough = (cpu.classify(pack(weights, shape, integers=i), images, means) for i in (False, True))
    error = float(np.ptp(rough - exact, axis=1).max())
    close_calls = (margins(exact) < 3 * error).mean()
    return Calibration(3 * error) if error <= _MOST_ERROR and close_calls <= _MOST_CLOSE_CALLS else None


def margins(logits: np.ndarray) -> np.ndarray:
    """(n,) from the top logit to the next."""
    ordered = np.sort(logits)
    return ordered[:, -1] - ordered[:, -2]
