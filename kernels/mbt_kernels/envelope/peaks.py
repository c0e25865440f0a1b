"""What the searches for the speed and for combs both take a line to be. Places are fractional bins."""

import math

import numpy as np

from mbt_kernels._cpu.jit import helper
from mbt_kernels._cpu.simd import keep_small

LINE = 8.0  # the SNR that noise reaches in one bin of 3,000
PLAIN_SHARE = 0.15  # of a line's SNR that counts in the plain view, where any two tones beat
MAINS_HZ = (50.0, 60.0)
MAINS_TOLERANCE = 0.0007  # of its frequency, as a share
TINY = 1e-9  # keeps a logarithm and a quotient finite


@helper
def summit(snr: np.ndarray, k: int) -> float:
    """Where the parabola through the logarithms at k - 1, k and k + 1 peaks."""
    keep_small()
    left, right = math.log(snr[k - 1] / snr[k] + TINY), math.log(snr[k + 1] / snr[k] + TINY)
    return k + max(-0.5, min(0.5, 0.5 * (left - right) / min(left + right, -TINY)))
