"""Envelope spectra as a good engineer makes them: one float32 FFT, each band cut out and inverted short."""

import numpy as np
import scipy.fft
import torch

from mbt_kernels._cpu.threads import thread_count

DEVIATIONS = (0.2, 0.45, 0.22)  # of the Gaussian bands, as shares of their centres
CENTRES, CUT, OVERSAMPLING = 8, 2.1, 1.3


def bands(size, fs, deviations):
    """Each band's bins, its gains and the length at which it is inverted. They are made beforehand."""
    found = []
    for deviation in deviations:
        for centre in np.geomspace(600, 0.4 * fs, CENTRES) * size / fs:
            reach = CUT * deviation * centre
            low, high = max(1, int(centre - reach)), min(size // 2, int(centre + reach) + 1)
            gains = np.exp(-0.5 * ((np.arange(low, high) - centre) / (deviation * centre)) ** 2)
            points = scipy.fft.next_fast_len(int(OVERSAMPLING * (high - low)), real=True)
            found.append((slice(low, high), gains.astype(np.float32), points))
    return found


def runs(samples, fs, deviations=DEVIATIONS):
    """For `samples`, (n, time), by SciPy and by torch, on one thread where that is faster than on all."""
    samples = np.asarray(samples, np.float32)
    size = scipy.fft.next_fast_len(samples.shape[1], real=True)
    bank, tensor = bands(size, fs, deviations), torch.from_numpy(samples)
    torch_bank = [(bins, torch.from_numpy(gains), points) for bins, gains, points in bank]
    workers = thread_count() if len(samples) > 1 else 1

    def by_scipy():
        spectrum, found = scipy.fft.rfft(samples, size, workers=workers), []
        for bins, gains, points in bank:
            band = scipy.fft.ifft(spectrum[:, bins] * gains, points, overwrite_x=True, workers=workers)
            found.append(np.abs(scipy.fft.rfft(np.abs(band), overwrite_x=True, workers=workers)))
        return found

    def by_torch():
        spectrum = torch.fft.rfft(tensor, size)
        return [
            torch.fft.rfft(torch.fft.ifft(spectrum[:, bins] * gains, points).abs()).abs()
            for bins, gains, points in torch_bank
        ]

    return {"scipy.fft": by_scipy, "torch.fft": by_torch}
