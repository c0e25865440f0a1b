"""How far the salient region lies on the fault's frequency bands: equations 24-28."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from mbt.core.bearing import PARTS, Bearing, as_bearing
from mbt.core.diagnosis import Diagnosis
from mbt.core.errors import InputError, positive, whole
from mbt.explain.checks.inputs import traceback_of
from mbt.models.builtin.evidence import OrderEvidence, OrderMap
from mbt.nn.relevance import saliency

THRESHOLD = 0.6
TOLERANCE = 0.02


class Overlap(NamedTuple):
    """`iou`, `over` and `under` are shares of the union, and sum to 1. `coverage` is a share of the bands."""

    iou: float  # the area that is both salient and in the bands
    coverage: float  # the same area, as a share of the bands
    over: float  # the salient area outside the bands
    under: float  # the area of the bands that is not salient

    @classmethod
    def of(cls, both: float, salient: float, bands: float) -> "Overlap":
        """From the areas of the intersection and of each region."""
        union = salient + bands - both
        return cls(
            *map(float, (both / union, both / bands, (salient - both) / union, (bands - both) / union))
        )


@dataclass(frozen=True, eq=False)
class BandOverlap:
    """How far a map lies on a fault's frequency bands, beside two controls. Each is an `Overlap`."""

    measured: Overlap  # of the map itself
    chance: Overlap  # of a region of the same size, put anywhere
    ideal: Overlap  # of the best map found that this token grid can draw
    mask: np.ndarray = field(repr=False)  # the bands, in the shape of the saliency


def band_overlap(
    diagnosis: Diagnosis,
    *,
    part: str | None = None,
    rpm: float | None = None,
    bearing: Bearing | str | None = None,
    harmonics: int = 3,
    threshold: float = THRESHOLD,
    relevance: np.ndarray | None = None,
) -> BandOverlap:
    """Compare where the saliency reaches `threshold` with the bands round a fault's first harmonics.

    part: "inner", "outer" or "ball"; by default the class that was traced.
    rpm, bearing: by default those of the diagnosis.
    relevance: another map (rows, columns) of the same image to score in place of TST, such as attention.

    Returns a `BandOverlap`.
    """
    traced, evidence = traceback_of(diagnosis), diagnosis.evidence
    part = part or evidence.target  # type: ignore[union-attr]
    if part not in PARTS:
        raise InputError(f"{part!r} has no fault bands: give `part` as one of {', '.join(PARTS)}.")
    rpm, bearing = diagnosis.rpm if rpm is None else rpm, bearing or diagnosis.bearing
    if rpm is None or bearing is None:
        raise InputError("Fault bands need `rpm` and `bearing`: give them here or to mbt.diagnose.")
    if positive("threshold", threshold) > 1:
        raise InputError(f"threshold is a share of the map's peak, so at most 1, not {threshold!r}.")
    strike_hz = as_bearing(bearing).strike_orders[part] * positive("rpm", rpm) / 60
    assert evidence
    if isinstance(traced, OrderMap):
        assert isinstance(evidence, OrderEvidence) and evidence.shaft_hz
        hertz = traced.orders[None, :] * evidence.shaft_hz
        resolution = max(evidence.fs / len(evidence.samples), (hertz[0, 1] - hertz[0, 0]) / 2)
    else:
        hertz, resolution = traced.frequencies[:, None], evidence.fs / len(evidence.samples)
    inside = in_bands(hertz, strike_hz, resolution, whole("harmonics", harmonics))
    if not inside.any():
        raise InputError(
            f"No harmonic of the {part} fault ({strike_hz:.4g} Hz) lies on the map, "
            f"which spans {hertz.min():.4g} to {hertz.max():.4g} Hz."
        )
    mask = np.broadcast_to(inside, traced.saliency.shape)
    return compare(traced.relevance if relevance is None else relevance, mask, threshold)


def in_bands(hertz: np.ndarray, strike_hz: float, resolution: float, harmonics: int = 3) -> np.ndarray:
    """Equation 24, with a tolerance of 2% or the frequency resolution, whichever is larger."""
    centres = strike_hz * np.arange(1, harmonics + 1)
    return (np.abs(hertz[..., None] - centres) <= np.maximum(TOLERANCE * centres, resolution)).any(-1)


def compare(relevance: np.ndarray, mask: np.ndarray, threshold: float = THRESHOLD) -> BandOverlap:
    """Score a coarse map against a `mask` of the image's size."""
    relevance = np.asarray(relevance, np.float32)
    if relevance.ndim != 2 or not relevance.size or not np.isfinite(relevance).all():
        raise InputError(f"relevance must be finite and of shape (rows, columns), not {relevance.shape}.")
    height, width = mask.shape

    def overlaps(maps: np.ndarray) -> tuple[list[Overlap], np.ndarray]:
        salient = saliency(maps.astype(np.float32), (height, width)) >= threshold
        return [Overlap.of((one & mask).mean(), one.mean(), mask.mean()) for one in salient], salient

    (measured,), salient = overlaps(relevance[None])
    chance = Overlap.of(salient.mean() * mask.mean(), salient.mean(), mask.mean())
    # Candidates for the ideal: each token's share of the bands, and the tokens above each such share.
    shares = torch.nn.functional.adaptive_avg_pool2d(
        torch.tensor(mask[None]).float(), relevance.shape
    ).numpy()
    candidates = np.concatenate([shares, shares >= np.unique(shares[shares > 0])[:32, None, None]])
    everything = Overlap.of(mask.mean(), 1, mask.mean())
    return BandOverlap(measured, chance, max(measured, everything, *overlaps(candidates)[0]), mask)
