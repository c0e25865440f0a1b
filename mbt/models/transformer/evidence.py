"""Evidence of the `paper` and `compact` models."""

from dataclasses import dataclass, field

import numpy as np

from mbt.core.evidence import Evidence


@dataclass(frozen=True, kw_only=True, eq=False)
class ScalogramEvidence(Evidence):
    """The traceback of one window: of a longer recording, the window most sure of the pooled label."""

    target: str  # the class that was traced
    saliency: np.ndarray = field(repr=False)  # (frequency, time) = (256, 256), scaled to 0..1
    relevance: np.ndarray = field(repr=False)  # token grid of equation 18; sums to 1
    image: np.ndarray = field(repr=False)  # (wavelets, 256, 256), the scalograms that the model saw
    times: np.ndarray = field(repr=False)  # (256,) seconds from the start of the recording
    frequencies: np.ndarray = field(repr=False)  # (256,) Hz, falling with the row
    gate: dict[str, float]  # CCA's weight for each wavelet, in the order of `image`
