"""All that the built-in model measures of a batch of stretches, as one table for each kind of result."""

from typing import NamedTuple

import numpy as np

from mbt_kernels.arrays import Array
from mbt_kernels.envelope import bank
from mbt_kernels.envelope.known import Sources
from mbt_kernels.envelope.speed import Shaft


class Sought(NamedTuple):
    """What the stretches of a batch share."""

    grid: bank.Grid
    length: int  # in samples
    shaft: Shaft
    sources: Sources
    assumed_error: float  # of a speed that no line supports, as a share
    orders: np.ndarray  # This and the next are as `combs.find_all` takes them.
    sidebands: np.ndarray
    kinds: np.ndarray  # as `order_map.map_all` takes them


class Survey(NamedTuple):
    """Each has a row for each stretch. The columns are those of the module that is named."""

    shafts: np.ndarray  # `speed`
    floor_shapes: np.ndarray  # `noise_floor`
    lines: np.ndarray  # (n, sources, `known.Measures`)
    noise: np.ndarray  # (n, bands), as `known.find` gives it
    combs: np.ndarray  # (n, candidates, `combs`), after `asking.choose`
    measures: np.ndarray  # (n, candidates, `order_map.Measures`)
    hidden: np.ndarray  # (n, candidates, `hiding`)
    logits: np.ndarray  # (n, candidates) of the network; NaN where it was not asked
    cells: np.ndarray  # This and the next two are as in `combs.Combs` and `order_map.Maps`.
    images: Array
    amplitudes: np.ndarray
