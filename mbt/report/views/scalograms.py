"""The scalograms that the transformer saw, with its traceback laid over them."""

import numpy as np
from contourpy import contour_generator

from mbt.models.transformer.evidence import ScalogramEvidence
from mbt.report.marks import ACCENT, MUTED, TRACED, Axis, Curve, Panel, Raster

_WAVELETS = {"morl": "Morlet", "mexh": "Mexican hat", "cmor": "complex Morlet"}


def of(evidence: ScalogramEvidence) -> list[Panel]:
    x = Axis("time (s)", evidence.start, evidence.start + len(evidence.samples) / evidence.fs)
    low, high = np.log10(evidence.frequencies[[-1, 0]])
    round_hz = (n * 10**power for power in range(6) for n in (1, 3))
    ticks = [(np.log10(hz), f"{hz}") for hz in round_hz if low <= np.log10(hz) <= high]
    y = Axis("frequency (Hz)", low, high, ticks)
    traced = _outline(evidence.saliency, x, y)
    return [
        Panel(
            f"Scalogram: {_WAVELETS.get(wavelet[:4], wavelet[:4])} {wavelet[4:]}".strip(),
            x,
            y,
            [Raster(image), traced],
            [(f"weight {weight:.2f}", MUTED), (f"▭ speaks for {evidence.target!r}", ACCENT)],
            columns=1,
            height=130,
        )
        for image, (wavelet, weight) in zip(evidence.image, evidence.gate.items(), strict=True)
    ]


def _outline(saliency: np.ndarray, x: Axis, y: Axis) -> Curve:
    """Around the part of a traceback, scaled to 0..1 with its first row on top, that decided the answer."""
    step = max(1, len(saliency) // 32)  # The traceback is smooth, and a finer outline only costs bytes.
    coarse = saliency[step // 2 :: step, step // 2 :: step]
    rows, columns = coarse.shape
    # A border of zeros closes the outlines that touch an edge.
    across = np.r_[0, np.arange(columns) + 0.5, columns] / columns * (x.high - x.low) + x.low
    down = np.r_[0, np.arange(rows) + 0.5, rows] / rows * (y.low - y.high) + y.high
    lines = contour_generator(across, down, np.pad(coarse, 1), line_type="Separate").lines(TRACED)
    return Curve([np.asarray(line) for line in lines], ACCENT, 1.8)
