"""The spectra that a history keeps of a recording, from those of the envelope kernel."""

import numpy as np

from mbt.analysis.envelopes import band_edges
from mbt.core.spectra import PackedSpectra
from mbt_kernels.envelope import bank, cpu, thinning

_MOST_SAMPLES = 1 << 21
_LEAST_SAMPLES = 256
_USUAL_RPM = 1800.0  # sizes the envelope spectra where the speed is unknown
_ORDERS = 50  # room for four harmonics of most bearings' fastest rate
_FIRST_LINE = 3  # The bins below hold the mean envelope.


def packed(spectra: bank.Spectra, grid: bank.Grid, length: int) -> list[PackedSpectra]:
    codes, ends = thinning.thinned(spectra, length)
    bands = band_edges(grid.fs).reshape(thinning.GROUPS, -1)[:, [0, -1]]
    step_hz, bins = grid.fs / grid.size, (grid.size // 2, grid.bins)
    return [PackedSpectra.of(step_hz, bins, bands, *own) for own in zip(ends, codes, strict=True)]


def group_of(band: int) -> int:
    """The stored band that holds one of the kernel's."""
    return band * thinning.GROUPS // bank.BANDS


def of_samples(samples: np.ndarray, fs: float, rpm: float | None, has_fault: bool) -> PackedSpectra | None:
    """For a model that makes no envelope spectra of its own. A long recording gives those of its end."""
    samples = samples[-_MOST_SAMPLES:]
    if len(samples) < _LEAST_SAMPLES:
        return None
    shaft_hz = (rpm or _USUAL_RPM) / 60
    grid = bank.Grid.of(len(samples), fs, shaft_hz, _ORDERS * shaft_hz)
    spectra = cpu.spectra(samples[None], grid)
    (own,) = packed(spectra, grid, len(samples))
    if not has_fault:
        return own
    return own.showing(group_of(int(spectra.snr[0, bank.PLAIN, _FIRST_LINE:].max(axis=1).argmax())))
