"""The features of a few rows at a time: two fused kernels round an FFT, all in cache.

Every sum is taken in float64, about the mean and in units of the peak, so neither an offset nor the
amplitude costs precision. Only the FFT runs in the input's type.
"""

import numpy as np

from mbt_kernels._cpu.jit import kernel
from mbt_kernels._cpu.simd import LANES, load, maximum, minimum, store
from mbt_kernels._cpu.threads import spread
from mbt_kernels.arrays import read_only
from mbt_kernels.features import spectrum

COUNT = 23
_CHUNK_SAMPLES = 1 << 16


def features(x: np.ndarray, fs: float, *, centre: bool = False) -> np.ndarray:
    """(rows, time) of any real type to (rows, 23) float64. `centre` takes each row's mean off first.

    A ratio of zero to zero is 0. A row that is not finite has a p5 that is not finite.
    """
    n = x.shape[1]
    if len(x) == 1 and n <= spectrum.LONGEST:
        return _of_lone_row(x, fs, centre)
    out, needs_double = np.empty((len(x), COUNT)), np.empty(len(x), bool)
    step = max(1, _CHUNK_SAMPLES // n)
    step += -step % LANES if n <= spectrum.LONGEST else 0

    def measure(rows: range | np.ndarray, dtype: type) -> None:
        transform = spectrum.Transform(min(step, len(rows)), n, dtype)
        for first in range(0, len(rows), step):
            some = rows[first : first + step]
            part = slice(some.start, some.stop) if isinstance(some, range) else some
            chunk = read_only(x[part], dtype)
            table, unit = np.empty((len(chunk), COUNT)), np.empty(len(chunk))
            _signal_features(chunk, centre, transform.rows, unit, table)
            needs_double[part] = _spectrum_features(transform.magnitudes(len(chunk)), n, fs, unit, table)
            out[part] = table

    def work(start: int, stop: int) -> None:
        single = np.can_cast(x.dtype, np.float32)
        measure(range(start, stop), np.float32 if single else np.float64)
        if single and needs_double[start:stop].any():
            measure(start + np.flatnonzero(needs_double[start:stop]), np.float64)

    spread(work, len(x), grain=step)
    return out


def _of_lone_row(x: np.ndarray, fs: float, centre: bool) -> np.ndarray:
    """Chunks and threads would take longer to set up than the row."""
    out, unit = np.empty((1, COUNT)), np.empty(1)
    for dtype in (np.float32, np.float64) if np.can_cast(x.dtype, np.float32) else (np.float64,):
        levelled = np.empty(x.shape, dtype)
        _signal_features(read_only(x, dtype), centre, levelled, unit, out)
        if not _spectrum_features(spectrum.of_lone_row(levelled), x.shape[1], fs, unit, out)[0]:
            break
    return out


@kernel
def _ratio(above: float, below: float) -> float:
    return above / below if below != 0 else 0.0


@kernel
def _extremes(x: np.ndarray) -> tuple[float, float]:
    """The least and the greatest. LLVM would not vectorise a plain loop that must respect NaN."""
    ends, whole = np.full(2 * LANES, x[0]), len(x) - len(x) % LANES
    low = high = load(ends, 0)
    for i in range(0, whole, LANES):
        low, high = minimum(low, load(x, i)), maximum(high, load(x, i))
    store(ends, 0, low)
    store(ends, LANES, high)
    least = most = np.float64(x[0])
    for rest in (ends, x[whole:].copy()):
        for value in rest:
            least, most = min(least, value), max(most, value)
    return float(least), float(most)


@kernel
def _mean(x: np.ndarray) -> float:
    first, total = np.float64(x[0]), 0.0
    for i in range(len(x)):
        total += x[i] - first
    return first + total / len(x)


@kernel
def _signal_features(
    chunk: np.ndarray, centre: bool, levelled: np.ndarray, units: np.ndarray, out: np.ndarray
) -> None:
    """Fill p1-p11, and `levelled` with (x - mean) / unit for the FFT."""
    n = chunk.shape[1]
    for row in range(len(chunk)):
        x, level, p = chunk[row], levelled[row], out[row]
        mean, (least, most) = _mean(x), _extremes(x)
        if least == most and np.isfinite(mean):
            mean = least  # The compiler may reorder the sum, which then rounds even for a constant row.
        origin = mean if centre else 0.0
        peak = max(most - origin, origin - least) if np.isfinite(mean) else np.nan
        unit = 2.0 ** np.ceil(np.log2(peak)) if peak > 1e-300 else 1.0  # A power of two scales exactly.
        scale, offset = 1 / unit, (mean - origin) / unit
        m2 = m3 = m4 = rectified = root = 0.0
        for i in range(n):
            d = (x[i] - mean) * scale
            level[i] = d
            square = d * d
            m2 += square
            m3 += square * d
            m4 += square * square
            magnitude = abs(x[i] - origin) * scale
            rectified += magnitude
            root += np.sqrt(level.dtype.type(magnitude))
        variance, rectified, root = m2 / (n - 1), rectified / n, (root / n) ** 2
        rms, top = np.sqrt(m2 / n + offset * offset), peak * scale
        units[row] = unit
        p[0], p[1], p[2], p[3], p[4] = mean - origin, np.sqrt(variance) * unit, root * unit, rms * unit, peak
        p[5], p[6] = _ratio(m3, (n - 1) * variance**1.5), _ratio(m4, (n - 1) * variance**2)
        p[7], p[8] = _ratio(top, rms), _ratio(top, root)
        p[9], p[10] = _ratio(rms, rectified), _ratio(top, rectified)


@kernel
def _spectrum_features(
    magnitudes: np.ndarray, n: int, fs: float, units: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Fill p12-p23, and return which rows float32 would spoil. Frequencies are counted in lines.

    `magnitudes` is overwritten.
    """
    needs_double = np.empty(len(out), np.bool_)
    lines, step = n // 2 + 1, fs / n
    for row in range(len(magnitudes)):
        z, p, unit = magnitudes[row, 1:lines], out[row], units[row]
        if n % 2 == 0:
            z[-1] /= 2
        steady = abs(p[0]) / unit  # the line at 0 Hz, which the FFT was spared
        total, f, f1, f2, f4 = steady, 0.0, 0.0, 0.0, 0.0
        for k in range(len(z)):
            f += 1.0  # Counted apart from k, since AVX2 cannot convert a vector of 64-bit integers.
            s, square = z[k] * (2 / n), f * f
            total += s
            f1 += f * s
            f2 += square * s
            f4 += square * square * s
        mean, middle = total / lines, _ratio(f1, total)
        a2, a3, a4 = (steady - mean) ** 2, (steady - mean) ** 3, (steady - mean) ** 4
        c2, c3, c4 = steady * middle**2, -steady * middle**3, steady * middle**4
        f = 0.0
        for k in range(len(z)):
            f += 1.0
            s = z[k] * (2 / n)
            d, e = s - mean, f - middle
            square, moment = d * d, e * e * s
            a2 += square
            a3 += square * d
            a4 += square * square
            c2 += moment
            c3 += moment * e
            c4 += moment * e * e
        variance, width = a2 / (lines - 1), np.sqrt(c2 / lines)
        p[11], p[12] = mean * unit, variance * unit * unit
        p[13], p[14] = _ratio(a3, lines * variance**1.5), _ratio(a4, lines * variance**2)
        p[15], p[16] = middle * step, width * np.sqrt(unit) * step
        p[17], p[18] = np.sqrt(_ratio(f2, total)) * step, np.sqrt(_ratio(f4, f2)) * step
        p[19], p[20] = _ratio(f2, np.sqrt(total * f4)), _ratio(p[16], p[15])
        p[21], p[22] = _ratio(c3, lines * width**3) / np.sqrt(unit), _ratio(c4, lines * width**4) / unit

        # A float32 FFT puts an error of about 1e-7 of the typical line on every line. That shows where
        # the upper lines are all but empty, the spectrum is flat, or a skewness nearly cancels.
        typical = p[1] / unit * np.sqrt(2 / lines)
        empty = 5 * f4 / float(lines) ** 5 < 3e-3 * typical
        flat = variance < 1e-2 * typical * typical or abs(p[13]) < 1e-2
        cancels = c3 * c3 * total < (1e-7 + 1e-3 / lines) * c2**3
        needs_double[row] = empty or flat or cancels
    return needs_double
