"""Spectra thinned to a few lines of one byte each, in which a peak keeps its height.

A vector's lanes are neighbouring lines. The plain reference is in the tests.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from mbt_kernels._cpu import workspace
from mbt_kernels._cpu.jit import helper, spliced
from mbt_kernels._cpu.simd import (
    LANES,
    full,
    intrinsic,
    keep_small,
    largest,
    load,
    log,
    maximum,
    minimum,
    smallest,
    store,
    transpose_tile,
)
from mbt_kernels._cpu.workspace import in_place
from mbt_kernels.envelope import bank
from mbt_kernels.envelope.bank import BANDS

GROUPS = BANDS // 2  # Neighbouring carrier bands share an envelope spectrum.
SIGNAL_LINES, ENVELOPE_LINES = 2560, 672  # at most
TOP_CODE = 255
_RANGE = 1e-12  # of the power that the codes span, at most
_MEAN_LOBE = 3  # bins that hold the mean envelope, under the taper
_MARGIN = 2 * LANES**2  # of a work row, for the vectors that run past its end and for two tiles
_FIRST_BIN = LANES  # of a work row
_TURNED = LANES**2  # the place of the second tile
_PLAIN = bank.PLAIN.start
_Spans = tuple[int, np.ndarray, np.ndarray]


class Thinned(NamedTuple):
    codes: np.ndarray  # (n, lines) uint8: the signal's spectrum, and then each group's
    ends: np.ndarray  # (n, 1 + GROUPS, 2): the logarithms of the amplitudes at the codes 0 and TOP_CODE


@functools.lru_cache(maxsize=64)
def edges(bins: int, most_lines: int) -> np.ndarray:
    """The first bin of each line, and the end of the last. Low lines hold one bin, and higher ones more."""
    count = min(bins, most_lines)
    lines = np.arange(count + 1, dtype=np.int64)
    return lines + (bins - count) * lines**3 // count**3


@functools.lru_cache(maxsize=64)
def _spans(bins: int, most_lines: int) -> _Spans:
    """The count of lines, and each one's first bin and width. The last repeats up to a whole vector."""
    own = edges(bins, most_lines).astype(np.int32)
    starts, widths = (
        np.pad(values, (0, -len(values) % LANES), "edge") for values in (own[:-1], np.diff(own))
    )
    return len(own) - 1, starts, widths.astype(np.float32)


def thinned(spectra: bank.Spectra, length: int) -> Thinned:
    """The signal's spectrum as the RMS of a tone, and the plain envelopes' as its amplitude."""
    count, half, bins = len(spectra.power), spectra.power.shape[1], spectra.lines.shape[3]
    signal_spans, envelope_spans = _spans(half, SIGNAL_LINES), _spans(bins, ENVELOPE_LINES)
    lines = signal_spans[0] + GROUPS * envelope_spans[0]
    out = Thinned(np.empty((count, lines), np.uint8), np.empty((count, 1 + GROUPS, 2)))
    work = workspace.floats("thinning", 3, max(half, bins) + _MARGIN)
    _thin_all(spectra.power, spectra.lines, spectra.means, signal_spans, envelope_spans, work, *out)
    # A tone's mean square, and an envelope tone's squared amplitude, per unit of power in its lobe
    per_power = [2 / (length * half), *[16 / (length * half)] * GROUPS]
    gains = np.log(spectra.scales[:, 2, None, None])
    return out._replace(ends=(out.ends + np.log(per_power)[:, None]) / 2 + gains)


@in_place
def _thin_all(
    power: np.ndarray, lines: np.ndarray, means: np.ndarray, signal_spans: _Spans,
    envelope_spans: _Spans, work: np.ndarray, codes: np.ndarray, ends: np.ndarray,
) -> None:  # fmt: skip
    keep_small()
    for item in range(len(power)):
        _thin(
            power[item], lines[item], means[item], signal_spans, envelope_spans, work, codes[item], ends[item]
        )


@spliced
def _thin(
    power: np.ndarray, lines: np.ndarray, means: np.ndarray, signal_spans: _Spans,
    envelope_spans: _Spans, work: np.ndarray, codes: np.ndarray, ends: np.ndarray,
) -> None:  # fmt: skip
    keep_small()
    for k in range(0, len(power), LANES):
        store(work, _FIRST_BIN + k, load(power, k))
    _encode(work, len(power), signal_spans, codes, ends[0])
    bins = lines.shape[2]
    for group in range(GROUPS):
        for k in range(0, bins, LANES):
            highest = full(work, 0)
            for row in range(_PLAIN + 2 * group, _PLAIN + 2 * group + 2):
                re, im = load(lines, (row, 0, k)) * means[row], load(lines, (row, 1, k)) * means[row]
                highest = maximum(highest, re * re + im * im)
            store(work, _FIRST_BIN + k, highest)
        for k in range(_MEAN_LOBE):
            work[0, _FIRST_BIN + k] = work[0, _FIRST_BIN + _MEAN_LOBE]
        first = signal_spans[0] + group * envelope_spans[0]
        _encode(work, bins, envelope_spans, codes[first:], ends[1 + group])


@intrinsic
def _if_over(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then` if a > b."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return a(a, a, a, a), build


@spliced
def _peaks(power: np.ndarray, starts: np.ndarray, widths: Any, tiles: np.ndarray) -> Any:
    """Of LANES lines, the power of each one's highest bin."""
    widest, zero = int(largest(widths)), full(tiles, 0)
    top, peak = full(tiles, -1), zero
    for done in range(0, widest, LANES - 2):  # A tile also holds a neighbour on either side.
        for lane in range(LANES):
            start = starts[lane] + done
            store(tiles, lane * LANES, load(power, _FIRST_BIN + start - 1))
        transpose_tile(tiles, 0, LANES, tiles, _TURNED, LANES)
        for step in range(min(LANES - 2, widest - done)):
            at = _TURNED + step * LANES
            below, own, above = load(tiles, at), load(tiles, at + LANES), load(tiles, at + 2 * LANES)
            # A tone between two bins shares its power with them, and would read up to 2 dB low.
            lobe = _if_over(maximum(below, above), own, own, own + (below + above))
            own = _if_over(widths, full(tiles, done + step), own, top)
            top, peak = maximum(own, top), _if_over(own, top, lobe, peak)
    return peak


@helper
def _encode(work: np.ndarray, bins: int, spans: _Spans, codes: np.ndarray, ends: np.ndarray) -> None:
    """Of the power in the first work row. `ends` gets the logarithms of the least and the most."""
    keep_small()
    power, peaks, (count, starts, widths) = work[0], work[1], spans
    power[_FIRST_BIN - 1], power[_FIRST_BIN + bins] = power[_FIRST_BIN], power[_FIRST_BIN + bins - 1]
    most = full(work, 1e-18)
    for line in range(0, count, LANES):
        own = _peaks(power, starts[line:], load(widths, line), work[2])
        most = maximum(most, own)
        store(peaks, line, own)
    cut, high, least = largest(most) * _RANGE, largest(log(most)), full(work, np.inf)
    for line in range(0, count, LANES):
        logarithms = log(maximum(load(peaks, line), cut))
        least = minimum(least, logarithms)
        store(peaks, line, logarithms)
    ends[0] = low = smallest(least)
    ends[1] = high
    per_code = np.float32(TOP_CODE / max(high - low, 1e-3))
    for line in range(count):
        codes[line] = np.uint8((peaks[line] - low) * per_code + np.float32(0.5))
