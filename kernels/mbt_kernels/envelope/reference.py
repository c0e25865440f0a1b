"""The envelope spectra as defined: float64, every band at the full sampling rate."""

import numpy as np

from mbt_kernels.envelope import bank


def floor(power: np.ndarray, block: int, least: float) -> tuple[np.ndarray, np.ndarray]:
    """The noise power under each bin of one spectrum, and at the edges of its blocks."""
    estimates = []
    for values in np.pad(power, (0, -len(power) % block), mode="symmetric").reshape(-1, block):
        mean = (np.mean(values**0.25) / bank.FOURTH_ROOT_MEAN) ** 4 * bank.CLIPPED_MEAN
        for _ in range(2):
            mean = np.minimum(values, bank.CLIP * mean).mean()
        estimates.append(max(mean / bank.CLIPPED_MEAN, least))
    sides = np.pad(estimates, 1, mode="edge")
    edges = np.sqrt(sides[:-1] * sides[1:])
    return 1 / np.interp(np.arange(len(power)) + 0.5, block * np.arange(len(edges)), 1 / edges), edges


def _by_angle(lines: np.ndarray, grid: bank.Grid, length: int, angle: np.ndarray) -> np.ndarray:
    fine = np.fft.irfft(lines, 64 * grid.bins)
    times = bank.warp(angle, length, grid.size, len(fine))
    return np.fft.rfft(np.interp(times, np.arange(len(fine)), fine, period=len(fine)))[: grid.bins]


def _one(x: np.ndarray, grid: bank.Grid, angle: np.ndarray | None) -> tuple[np.ndarray, ...]:
    x, size = x - x.mean(), grid.size
    tapered = x * np.sin(np.pi * (np.arange(len(x)) + 0.5) / len(x))
    gain = np.sqrt(np.sum(tapered**2))
    spectrum = np.fft.rfft(tapered / gain, size)[:-1]
    power = np.abs(spectrum) ** 2
    noise, power_floors = floor(power, grid.block, bank.DYNAMIC_RANGE)
    limits = bank.limits(size, grid.fs)
    lines, means = [], []
    for row, (first, gains) in enumerate(bank.filters(size, grid.fs).each()):
        ceiling, squared = list(bank.VIEWS.values())[row // bank.BANDS]
        source = spectrum / np.sqrt(np.maximum(noise, power / ceiling)) if ceiling else spectrum
        band = source * np.pad(gains, (first, len(source) - first - len(gains)))
        envelope = np.abs(np.fft.ifft(band, size, norm="forward")) ** (1 + squared)
        means.append(envelope.mean() + limits.empty[row])
        lines.append(np.fft.fft(envelope, norm="forward")[: grid.bins] / means[-1])
    lines.append(spectrum[: grid.bins])
    rows = np.array(lines if angle is None else [_by_angle(each, grid, len(x), angle) for each in lines])
    floors = [
        floor(np.abs(row) ** 2, grid.block, least) for row, least in zip(rows, limits.least, strict=True)
    ]
    under, edges = map(np.array, zip(*floors, strict=True))
    scales = np.array([x.std(), np.abs(x).max(), gain])
    parts = np.stack([rows.real, rows.imag], axis=1)
    return parts, np.abs(rows) ** 2 / under, edges, np.array(means), power, power_floors, scales


def spectra(samples: np.ndarray, grid: bank.Grid, angle: np.ndarray | None = None) -> bank.Spectra:
    """samples: (n, time). With an `angle` for `bank.warp`, the spectra are those at the mean speed."""
    each = [_one(x, grid, angle) for x in np.asarray(samples, np.float64)]
    return bank.Spectra(*map(np.array, zip(*each, strict=True)))
