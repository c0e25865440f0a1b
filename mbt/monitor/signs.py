"""What one record shows against its baselines."""

import math
from typing import Any, NamedTuple

import numpy as np

from mbt.analysis.shaft import LOWEST_RING_HZ
from mbt.monitor.records import ABSENT, CLIPPED, DEEP_STRAY, ZONE_C
from mbt.monitor.rows import Byte, Float32, Int32, dtype_of
from mbt.monitor.sources import COMB_COUNT, FIRST_PATTERN, RMS, SHAFT_IMPACTS, ZONE, is_band
from mbt_kernels._cpu.jit import helper, inlined


class Sign(NamedTuple):
    """A source that the model found or that is not calm, on one axis at one visit."""

    axis: Int32  # counted from its visit's first
    series: Int32  # of Layouts: the line that has grown most, or -1 if none stands out
    growth: Float32  # 0 where there is no baseline or no line
    rise: Float32  # likewise, over the baseline's median and with nothing allowed for
    amplitude: Float32  # of the source's lines together
    rate: Float32  # Hz, of a comb
    source: Byte
    finding: Byte  # the model's, from ABSENT to NAMED


SIGN = dtype_of(Sign)


@inlined
def find_signs(
    head: Any, lines: np.ndarray, values: np.ndarray, all_series: np.ndarray, comparisons: np.ndarray,
    limits: Any, signs: np.ndarray,
) -> tuple[int, float]:  # fmt: skip
    """Put the signs of one record at the start of `signs`. Return their count, and the greatest growth."""
    count, greatest, has_band_grown = 0, 0.0, False
    for source in range(COMB_COUNT):
        if head.findings[source] != ABSENT:
            _begin(signs[count], source, head.findings[source], head.rates[source])
            count += 1
    if head.zone >= ZONE_C:
        _begin(signs[count], ZONE, ABSENT, 0)
        count += 1
    for line in range(len(lines)):
        series, comparison, amplitude = all_series[lines[line]], comparisons[line], values[2 * line]
        stands_out = amplitude > series.clearance * values[2 * line + 1]
        if not (stands_out and _counts(series.source, head, has_band_grown)):
            continue
        growth = rise = 0.0
        if comparison.baseline > 0:
            growth, rise = comparison.level / comparison.baseline, comparison.level / comparison.median
        greatest = max(greatest, growth)
        is_deep = series.source >= FIRST_PATTERN and head.deep >> (series.source - FIRST_PATTERN) & 1 == 1
        if series.source >= COMB_COUNT and growth < limits.calm and rise < limits.plan and not is_deep:
            continue
        has_band_grown = has_band_grown or is_band(series.source)  # A record's bands come before its combs.
        own = 0
        while own < count and signs[own].source != series.source:
            own += 1
        sign = signs[own]
        if own == count:
            _begin(sign, series.source, DEEP_STRAY if is_deep else ABSENT, 0)
            count += 1
        if growth >= sign.growth:
            sign.growth, sign.series = growth, lines[line]
        sign.rise = max(sign.rise, rise)
        # Low tones travel far and beat at any point, while the ringing of impacts fades with distance.
        if series.source >= COMB_COUNT or series.hertz >= LOWEST_RING_HZ:
            sign.amplitude = math.hypot(sign.amplitude, amplitude)
    return count, greatest


@inlined
def _counts(source: int, head: Any, has_band_grown: bool) -> bool:
    """Whether a source's lines can be believed."""
    if source == RMS:  # The bands say more, unless clipping has spoilt them.
        return head.state == CLIPPED
    if source == SHAFT_IMPACTS and not has_band_grown:  # A gear's sidebands mimic them, but raise no band.
        return False
    return source >= COMB_COUNT or head.findings[source] != ABSENT  # Beating tones make combs too.


@helper
def _begin(sign: Any, source: int, finding: int, rate: float) -> None:
    sign.source, sign.finding, sign.rate, sign.series = source, finding, rate, -1
    sign.growth = sign.rise = sign.amplitude = 0
