"""The features as printed in Brusa et al. (2023), table 2, except that p15 is divided by p13 squared."""

import numpy as np


def features(x: np.ndarray, fs: float) -> np.ndarray:
    """(rows, time) to (rows, 23), in float64."""
    return np.array([_of_segment(segment, fs) for segment in np.asarray(x, np.float64)])


def _of_segment(x: np.ndarray, fs: float) -> list[float]:
    n = len(x)
    p1 = x.sum() / n
    p2 = np.sqrt(((x - p1) ** 2).sum() / (n - 1))
    p3 = np.sqrt(np.abs(x)).mean() ** 2
    p4 = np.sqrt((x**2).mean())
    p5 = np.abs(x).max()
    p6 = ((x - p1) ** 3).sum() / ((n - 1) * p2**3)
    p7 = ((x - p1) ** 4).sum() / ((n - 1) * p2**4)
    p8, p9, p10, p11 = p5 / p4, p5 / p3, p4 / np.abs(x).mean(), p5 / np.abs(x).mean()

    # The mean is kept out of the transform, where its rounding would leak into the other lines.
    s = np.abs(np.fft.rfft(x - p1)) / n
    s[0] = abs(p1)
    s[1 : (n + 1) // 2] *= 2  # The lines at 0 Hz and at half the rate have no mirror image.
    f = np.fft.rfftfreq(n, 1 / fs)
    k = len(s)
    p12 = s.sum() / k
    p13 = ((s - p12) ** 2).sum() / (k - 1)
    p14 = ((s - p12) ** 3).sum() / (k * p13**1.5)
    p15 = ((s - p12) ** 4).sum() / (k * p13**2)
    p16 = (f * s).sum() / s.sum()
    p17 = np.sqrt(((f - p16) ** 2 * s).sum() / k)
    p18 = np.sqrt((f**2 * s).sum() / s.sum())
    p19 = np.sqrt((f**4 * s).sum() / (f**2 * s).sum())
    p20 = (f**2 * s).sum() / np.sqrt(s.sum() * (f**4 * s).sum())
    p21 = p17 / p16
    p22 = ((f - p16) ** 3 * s).sum() / (k * p17**3)
    p23 = ((f - p16) ** 4 * s).sum() / (k * p17**4)
    of_signal = [p1, p2, p3, p4, p5, p6, p7, p8, p9, p10, p11]
    return [*of_signal, p12, p13, p14, p15, p16, p17, p18, p19, p20, p21, p22, p23]
