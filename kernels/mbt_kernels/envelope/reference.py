"""The envelope spectra as defined: float64, every band at the full sampling rate."""

import numpy as np

from mbt_kernels.envelope import bank, combs, hiding, peaks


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


def cell(snr: np.ndarray, floors: np.ndarray, place: float, reach: float, kind: int) -> np.ndarray:
    """(rows,): one cell around a comb, from `snr` (rows, bins) and its `floors`."""
    bins = np.arange(snr.shape[1])
    inside = snr[:, (bins >= max(3, int(place - reach + 0.5))) & (bins <= int(place + reach + 0.5))]
    edges, count = np.linspace(0, len(bins), floors.shape[1]), inside.shape[1]
    floor = 1 / np.array([np.interp(min(place, bins[-1]), edges, 1 / row) for row in floors])
    excess = np.maximum((inside - 1).sum(axis=1), 0)
    return {
        combs.HIGHEST: inside.max(axis=1, initial=0),
        combs.SPREAD: excess / np.sqrt(max(count, 1)),
        combs.POWER: excess * floor,
        combs.NOISE: max(count, 1) * floor,
    }[kind]


def hidden(
    floors: np.ndarray, constants: np.ndarray, block: int, speed: float, low: float, high: float
) -> np.ndarray:
    """(hiding.COLUMNS,), from one recording's `floors`, for rates from `low` to `high` bins."""
    per_power, gaussian = constants[:2, :, None]
    edges = np.minimum([int(low / block + 0.5), int(high / block + 0.5)], floors.shape[1] - 1)
    among = np.s_[bank.ROBUST, edges[0] : edges[1] + 1]
    noise = peaks.LINE * (floors * per_power)[among].mean(axis=0).max()
    bursts = speed * ((floors - gaussian) * per_power)[among].mean(axis=0).max(initial=0)

    wide, at = floors[bank.WIDE], np.arange(hiding.FIRST_EDGE, floors.shape[1] - hiding.HUMP_SIDE)
    beside = (wide[:, np.maximum(at - hiding.HUMP_SIDE, 1)] + wide[:, at + hiding.HUMP_SIDE]) / 2
    tops, sides = (np.sqrt(each[:-1] * each[1:]) for each in (wide[:, at], beside))
    excess = tops - sides * (1 + hiding.HUMP_NOISE / block**0.5)
    hump = (excess * block * per_power[bank.WIDE][:-1]).max(initial=0)
    roughness = (floors / gaussian)[bank.ROBUST, hiding.FIRST_EDGE : hiding.LAST_EDGE].mean(axis=1).max()
    depths = hiding.POWER_PER_MAGNITUDE * np.sqrt([noise, bursts])
    return np.array([*depths, hump**0.5, (tops / sides).max(initial=0), roughness])
