from itertools import pairwise

import numpy as np
import pytest

from mbt_kernels.envelope import bank, cpu, thinning


def reference(power, most_lines):
    """The logarithm of each line's highest bin, with its neighbours where it is their peak."""
    edges, padded = thinning.edges(len(power), most_lines), np.pad(power.astype(float), 1, "edge")
    peaks = np.array([start + power[start:stop].argmax() for start, stop in pairwise(edges)])
    below, top, above = padded[peaks], padded[peaks + 1], padded[peaks + 2]
    lines = np.where(np.maximum(below, above) <= top, below + top + above, top)
    return np.log(np.maximum(lines, 1e-12 * lines.max()))


@pytest.mark.parametrize("length", [256, 1001, 5300, 20_000, 77_777, 400_000])
def test_each_line_holds_its_highest_peak(length):
    rng = np.random.default_rng(length)
    samples = rng.standard_normal((2, length)) + np.sin(np.arange(length) * rng.uniform(0, 3))
    spectra = cpu.spectra(samples, bank.Grid.of(length, 20_000.0, 30.0, 1500.0))
    for row, codes in enumerate(thinning.thinned(spectra, length).codes):
        lines = spectra.lines[row, bank.PLAIN] * spectra.means[row, bank.PLAIN, None, None]
        groups = (lines**2).sum(axis=1).reshape(thinning.GROUPS, 2, -1).max(axis=1)
        groups[:, :3] = groups[:, 3:4]
        logarithms = [reference(spectra.power[row], thinning.SIGNAL_LINES)]
        logarithms += [reference(group, thinning.ENVELOPE_LINES) for group in groups]
        wanted = np.concatenate([(own - own.min()) / np.ptp(own) for own in logarithms])
        np.testing.assert_allclose(codes, thinning.TOP_CODE * wanted, atol=0.51)
