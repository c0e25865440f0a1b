"""The envelope spectra on CuPy: a whole batch at once.

It is array code that follows its input's namespace, so NumPy input runs the same logic without a GPU.

A band is shifted to zero frequency and inverted at little more than its own width, as on a CPU. Here bands
share a few sizes, because cuFFT plans each size and batch anew and CuPy keeps only 16 plans.
"""

import functools
from types import ModuleType
from typing import NamedTuple

import numpy as np

from mbt_kernels.arrays import Array, namespace
from mbt_kernels.envelope import bank
from mbt_kernels.envelope.bank import BANDS, ENVELOPES, ROWS, SIGNAL

_OVERSAMPLING = 8  # points for each bin, when envelopes are interpolated
_CHUNK = 1 << 22  # samples at once. Their work arrays take about 300 bytes for each.


class _Group(NamedTuple):
    """Rows whose envelopes have one length. The tables are (rows, widest band)."""

    size: int
    rows: Array
    places: Array  # of each band's bins, among the spectra of the three views laid end to end
    gains: Array  # 0 past a band's end
    squared: Array  # (rows, 1)


class _Plan(NamedTuple):
    groups: tuple[_Group, ...]
    empty: Array
    least: Array


@functools.lru_cache(maxsize=16)
def _plan(xp: ModuleType, device: object, size: int, fs: float, bins: int) -> _Plan:
    filters, limits, groups = bank.filters(size, fs).each(), bank.limits(size, fs), []
    squared = np.repeat([view.squared for view in bank.VIEWS.values()], BANDS)
    widths = np.array([len(gain) for _, gain in filters])
    # A squared envelope is no wider than its band, so at this size none of it folds onto the bins kept.
    sizes = 2 ** np.ceil(np.log2(np.maximum(widths + bins, 2 * bins))).astype(int)
    sizes = sizes.max() >> (np.log2(sizes.max() / sizes).astype(int) & ~1)  # Each is four times the last.
    # Blocking, because another stream may be the next to read them.
    upload = functools.partial(xp.asarray, **({} if xp is np else {"blocking": True}))
    for points in np.unique(sizes).tolist():
        rows = np.flatnonzero(sizes == points)
        gains = np.array([np.pad(filters[row][1], (0, widths[rows].max() - widths[row])) for row in rows])
        places = np.add.outer([filters[row][0] for row in rows], np.arange(gains.shape[1]))
        places = places.clip(max=size // 2 - 1) + (rows // BANDS * (size // 2))[:, None]
        groups.append(_Group(points, *map(upload, (rows, places, gains, squared[rows, None]))))
    return _Plan(tuple(groups), upload(limits.empty), upload(limits.least[:, None]))


def _power(values: Array) -> Array:
    return values.real**2 + values.imag**2


def _floors(power: Array, block: int, least: Array | float) -> tuple[Array, Array]:
    """Of (..., bins): one over the noise under each bin, and that noise at the edges of the blocks."""
    xp, bins = namespace(power), power.shape[-1]
    if spare := -bins % block:
        power = xp.concatenate([power, power[..., : -spare - 1 : -1]], axis=-1)
    values = power.reshape(*power.shape[:-1], -1, block)
    mean = (xp.sqrt(xp.sqrt(values)).mean(axis=-1) / bank.FOURTH_ROOT_MEAN) ** 4 * bank.CLIPPED_MEAN
    for _ in range(2):
        mean = xp.minimum(values, bank.CLIP * mean[..., None]).mean(axis=-1)
    roots = xp.sqrt(xp.maximum(mean / bank.CLIPPED_MEAN, least))
    roots = xp.concatenate([roots[..., :1], roots, roots[..., -1:]], axis=-1)
    edges = roots[..., :-1] * roots[..., 1:]
    ramp, reciprocals = (xp.arange(block, dtype=xp.float32) + 0.5) / block, 1 / edges[..., None]
    under = reciprocals[..., :-1, :] * (1 - ramp) + reciprocals[..., 1:, :] * ramp
    return under.reshape(power.shape)[..., :bins], edges


def _by_angle(lines: Array, times: Array) -> Array:
    """Take each row into time, read it at `times` by a cubic through four points, and take it back."""
    xp, size = namespace(lines), len(times)
    series, at = xp.fft.irfft(lines, size), times.astype(xp.int64)
    u = (times - at).astype(xp.float32)
    a, b, c, d = (series.take((at + step) % size, axis=-1) for step in (-1, 0, 1, 2))
    bend = u * (u - 1) / 6 * ((a - 2 * b + c) * (2 - u) + (b - 2 * c + d) * (1 + u))
    return xp.fft.rfft(b + u * (c - b) + bend)[..., : lines.shape[-1]]


def _on_device(samples: Array, grid: bank.Grid, times: Array | None) -> bank.Spectra:
    xp, (count, length), (fs, size, block, bins) = namespace(samples), samples.shape, grid
    plan = _plan(xp, getattr(samples.device, "id", None), size, fs, bins)
    # Offset and gain go before float32 comes, which could hold neither every gain nor a large offset.
    centred = samples - samples.mean(axis=1, keepdims=True, dtype=xp.float64)
    peak = xp.abs(centred).max(axis=1, keepdims=True)
    x = (centred / (peak + 1e-300)).astype(xp.float32)
    tapered = x * xp.sin((xp.arange(length, dtype=xp.float32) + 0.5) * (np.pi / length))
    rms, gain = (
        xp.sqrt((x * x).mean(axis=1, keepdims=True)),
        xp.sqrt((tapered**2).sum(axis=1, keepdims=True) + 1e-30),
    )
    spectrum = xp.fft.rfft(tapered / gain, size)[:, :-1]
    power = _power(spectrum)
    whitening, power_floors = _floors(power, block, bank.DYNAMIC_RANGE)
    views = [
        spectrum * xp.sqrt(xp.minimum(whitening, view.ceiling / (power + 1e-30)))
        if view.ceiling
        else spectrum
        for view in bank.VIEWS.values()
    ]
    sources = xp.concatenate(views, axis=1)

    lines, means = xp.empty((count, ROWS, bins), xp.complex64), xp.empty((count, ENVELOPES), xp.float32)
    lines[:, SIGNAL] = spectrum[:, :bins]
    for group in plan.groups:
        squares = _power(
            xp.fft.ifft(sources.take(group.places, axis=1) * group.gains, group.size, norm="forward")
        )
        transform = xp.fft.rfft(xp.where(group.squared, squares, xp.sqrt(squares)), norm="forward")[
            ..., :bins
        ]
        means[:, group.rows] = mean = transform[..., 0].real + plan.empty[group.rows]
        lines[:, group.rows] = transform / mean[..., None]
    if times is not None:
        lines = _by_angle(lines, times)
    line_power = _power(lines)
    under, floors = _floors(line_power, block, plan.least)
    scales = xp.concatenate([rms * peak, peak, gain * peak], axis=1)
    parts = xp.stack([lines.real, lines.imag], axis=2)
    return bank.Spectra(parts, line_power * under, floors, means, power, power_floors, scales)


def spectra(samples: Array, grid: bank.Grid, angle: np.ndarray | None = None) -> bank.Spectra:
    """As the reference, for finite rows. The result stays on the device."""
    xp, times = namespace(samples), None
    if angle is not None:
        points = 1 << (_OVERSAMPLING * grid.bins - 1).bit_length()
        times = xp.asarray(bank.warp(angle, samples.shape[1], grid.size, points))
    step = max(1, _CHUNK // grid.size)
    parts = [_on_device(samples[start : start + step], grid, times) for start in range(0, len(samples), step)]
    return bank.Spectra(*(xp.concatenate(each) for each in zip(*parts, strict=True)))
