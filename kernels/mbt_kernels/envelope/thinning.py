"""Spectra thinned to a few lines of one byte each, in which a peak keeps its height.

The loops are few and plain, so the kernel's own Python is its reference.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from mbt_kernels._cpu import workspace
from mbt_kernels._cpu.jit import helper, spliced
from mbt_kernels._cpu.simd import LANES, full, keep_small, largest, load, log, maximum, smallest, store
from mbt_kernels._cpu.workspace import in_place
from mbt_kernels.envelope import bank
from mbt_kernels.envelope.bank import BANDS

GROUPS = BANDS // 2  # Neighbouring carrier bands share an envelope spectrum.
SIGNAL_LINES, ENVELOPE_LINES = 2560, 672  # at most
TOP_CODE = 255
_RANGE = 1e-12  # of the power that the codes span, at most
_MEAN_LOBE = 3  # bins that hold the mean envelope, under the taper
_PLAIN = bank.PLAIN.start


class Thinned(NamedTuple):
    codes: np.ndarray  # (n, lines) uint8: the signal's spectrum, and then each group's
    ends: np.ndarray  # (n, 1 + GROUPS, 2): the logarithms of the amplitudes at the codes 0 and TOP_CODE


@functools.lru_cache(maxsize=64)
def edges(bins: int, most_lines: int) -> np.ndarray:
    """The first bin of each line, and the end of the last. Low lines hold one bin, and higher ones more."""
    count = min(bins, most_lines)
    lines = np.arange(count + 1, dtype=np.int64)
    # Unsigned, so that a kernel need not test for indices from the end
    return (lines + (bins - count) * lines**3 // count**3).astype(np.uint64)


def thinned(spectra: bank.Spectra, length: int) -> Thinned:
    """The signal's spectrum as the RMS of a tone, and the plain envelopes' as its amplitude."""
    count, half, bins = len(spectra.power), spectra.power.shape[1], spectra.lines.shape[3]
    signal_edges, envelope_edges = edges(half, SIGNAL_LINES), edges(bins, ENVELOPE_LINES)
    lines = len(signal_edges) - 1 + GROUPS * (len(envelope_edges) - 1)
    out = Thinned(np.empty((count, lines), np.uint8), np.empty((count, 1 + GROUPS, 2)))
    work = workspace.floats("thinning", 2, max(half, bins) + 2 * LANES)
    _thin_all(spectra.power, spectra.lines, spectra.means, signal_edges, envelope_edges, work, *out)
    # A tone's mean square, and an envelope tone's squared amplitude, per unit of power in its lobe
    per_power = [2 / (length * half), *[16 / (length * half)] * GROUPS]
    gains = np.log(spectra.scales[:, 2, None, None])
    return out._replace(ends=(out.ends + np.log(per_power)[:, None]) / 2 + gains)


@in_place
def _thin_all(
    power: np.ndarray, lines: np.ndarray, means: np.ndarray, signal_edges: np.ndarray,
    envelope_edges: np.ndarray, work: np.ndarray, codes: np.ndarray, ends: np.ndarray,
) -> None:  # fmt: skip
    keep_small()
    for item in range(len(power)):
        _thin(
            power[item], lines[item], means[item], signal_edges, envelope_edges, work, codes[item], ends[item]
        )


@spliced
def _thin(
    power: np.ndarray, lines: np.ndarray, means: np.ndarray, signal_edges: np.ndarray,
    envelope_edges: np.ndarray, work: np.ndarray, codes: np.ndarray, ends: np.ndarray,
) -> None:  # fmt: skip
    keep_small()
    _encode(power, signal_edges, work[1], codes, ends[0])
    bins = lines.shape[2]
    for group in range(GROUPS):
        for k in range(0, bins, LANES):
            highest = full(work, 0)
            for row in range(_PLAIN + 2 * group, _PLAIN + 2 * group + 2):
                re, im = load(lines, (row, 0, k)) * means[row], load(lines, (row, 1, k)) * means[row]
                highest = maximum(highest, re * re + im * im)
            store(work, k, highest)
        for k in range(_MEAN_LOBE):
            work[0, k] = work[0, _MEAN_LOBE]
        first = len(signal_edges) - 1 + group * (len(envelope_edges) - 1)
        _encode(work[0, :bins], envelope_edges, work[1], codes[first:], ends[1 + group])


@helper
def _encode(
    power: np.ndarray, edges: np.ndarray, work: np.ndarray, codes: np.ndarray, ends: np.ndarray
) -> None:
    """`ends` gets the logarithms of the least and the most power."""
    keep_small()
    count, last = len(edges) - 1, len(power) - 1
    for line in range(count):
        place, top = edges[line], power[edges[line]]
        for k in range(place, edges[line + 1]):
            place, top = (k if power[k] > top else place), max(top, power[k])
        # A tone between two bins shares its power with them, and would read up to 2 dB low.
        peak: Any = np.intp(place)
        below, above = power[max(peak - 1, 0)], power[min(peak + 1, last)]
        work[line] = top + np.float32(max(below, above) <= top) * (below + above)
    for line in range(count, count + LANES):
        work[line] = work[0]
    most = full(work, 1e-18)
    for line in range(0, count, LANES):
        most = maximum(most, load(work, line))
    cut, high, low = largest(most) * _RANGE, largest(log(most)), np.float32(np.inf)
    for line in range(0, count, LANES):
        logarithms = log(maximum(load(work, line), cut))
        low = min(low, smallest(logarithms))
        store(work, line, logarithms)
    ends[0], ends[1] = low, high
    per_code = np.float32(TOP_CODE / max(high - low, 1e-3))
    for line in range(count):
        codes[line] = np.uint8((work[line] - low) * per_code + np.float32(0.5))
