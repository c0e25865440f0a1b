"""Whether a recording is like those that a model was trained on.

A trained model gives a confident class to any input: white noise, another rig, or a new bearing that happens
to ring like one of another class. So the shape of a recording's spectrum, which gain does not change, must
also match a training recording of that class, alone or under white noise.

A change of load moves tones and changes the weak bands, while another bearing changes the resonances that
carry the power. So the misfit plays tones down, and holds the strong bands to the tightest tolerance.

Each training spectrum is one more that a new bearing may resemble by accident, and it leaves less to be
guessed about other loads. So the tolerance for load belongs to the class, and its distinct spectra share it.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mbt.analysis.noise import add_noise
from mbt_kernels.arrays import Array, namespace, product, to_host

_FRAME = 1024
_TOP = 0.42  # of the sampling rate. Above it, anti-alias filters differ more than machines do.
_BAND = 12  # bins between the centres of triangular bands: 3% of the top, as a motor slows under load
_FLOOR = 0.01  # of the mean power. Deeper valleys show the converter and not the machine.
_VALLEY = 0.05  # of the mean power. Where no band is as weak as this, noise has filled the valleys.
_NOISE_SHARES = np.array([0, 0.01, 0.03, 0.06, 0.1, 0.15, 0.22, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8])  # to -6 dB
# The variance that a band's log power is allowed, in three parts. A misfit of 1 uses all of it.
_CHANCE = 0.11  # in one frame; Gaussian noise gives about half of it
_DRIFT = 0.2  # from load and speed, in a band of average power
_GRID = 0.013  # from the steps between the noise shares
_ALIKE = 0.25  # misfit under which two spectra count as one: about that of a small change of load
_MOST_FRAMES = 64  # Over more, chance adds nothing to a misfit.
_WHITE_VARIANCE = 1.3  # of one bin's share in `_levels`, for one frame of white noise
_CONTRAST = 3.25  # deviations from white noise, toward a template: passed by chance once in 1,700
_POOLS = 48  # of a class's signals, each with its spectrum
_SIGNALS, _FRAMES = 512, 4096  # of a class, enough to make them from
_STRICTEST, _LOOSEST = 0.8, 3.0  # what held-out groups may make of the limit
_PREFIX = "familiarity."  # of its arrays in a model file
_CHUNK = 1024  # frames at a time


@functools.lru_cache(maxsize=8)
def _taper(frame: int) -> np.ndarray:
    """Over an eighth at each end: enough against leakage, while most samples keep their weight."""
    from_end = 1 + np.minimum(np.arange(frame), np.arange(frame)[::-1])
    return np.sin(np.pi / 2 * np.minimum(1, 8 * from_end / frame)) ** 2


@functools.lru_cache(maxsize=8)
def _bands(lines: int, bins_per_line: int) -> np.ndarray:
    """(lines, bands), each column summing to 1."""
    bins = (np.arange(lines) + 0.5) * bins_per_line
    centres = np.arange(_BAND / 2, lines * bins_per_line, _BAND)
    weights = np.maximum(0, 1 - np.abs(bins[:, None] - centres) / _BAND)
    return weights / weights.sum(axis=0)


def _mean(values: Array) -> Array:
    """Over the last axis. On one window, `mean` itself would take a twentieth of the whole diagnosis."""
    return values.sum(axis=-1, keepdims=True) / values.shape[-1]


def _normalised(powers: np.ndarray) -> np.ndarray:
    return powers / (_mean(powers) + 1e-300)


def _powers(samples: Array, frame: int) -> np.ndarray:
    """(n, time) -> (n, bins), summed over whole frames."""
    xp, total = namespace(samples), 0
    length = samples.shape[1] // frame * frame
    for first in range(0, length, _CHUNK * frame):
        frames = samples[:, first : min(first + _CHUNK * frame, length)]
        frames = frames.astype(xp.float64).reshape(len(frames), -1, frame)
        frames -= _mean(frames)
        frames *= xp.asarray(_taper(frame))
        spectrum = xp.fft.rfft(frames)[..., 1 : 1 + int(_TOP * frame)]
        total += (spectrum * spectrum.conj()).real.sum(axis=1)
    return to_host(total)


def _levels(spectra: np.ndarray, bins_per_line: int = 1) -> np.ndarray:
    """Log band powers of spectra with a mean of 1. Bands average fourth roots, so no tone rules its band."""
    return 4 * np.log(product(np.sqrt(np.sqrt(spectra + _FLOOR)), _bands(spectra.shape[-1], bins_per_line)))


class _Templates(NamedTuple):
    """Spectra under each share of noise, laid out so that all their misfits are two matrix products.

    A misfit is the weighted sum of (x - t - gain)^2 over bands, at the best gain. With t centred, that is
    sum(w x^2) - sum(w x)^2 / sum(w) + sum(w t^2 - 2 w t x).
    """

    weights: np.ndarray  # (bands, templates): w
    linear: np.ndarray  # (bands, 2 x templates + spectra): w / sqrt(sum(w)), -2 w t, and matched filters
    constant: np.ndarray  # (templates,): sum(w t^2)

    @classmethod
    def of(
        cls,
        spectra: np.ndarray,
        frames: int,
        *,
        slack: np.ndarray | None = None,
        drift_share: float = 1.0,
        bins_per_line: int = 1,
    ) -> Self:
        slack = np.ones((len(spectra), 2)) if slack is None else slack
        noise, bands = _NOISE_SHARES[:, None, None], _bands(spectra.shape[1], bins_per_line)
        levels = _levels((1 - noise) * spectra + noise, bins_per_line)
        powers = spectra @ bands
        # A training recording's own noise floor drifts no more than added noise does.
        above_floor = powers - np.maximum(0, powers.min(axis=1, keepdims=True) - _VALLEY)
        machine_share = (1 - noise) * above_floor / ((1 - noise) * powers + noise + _FLOOR)
        drift = drift_share * _DRIFT * machine_share**2 / np.sqrt(_normalised(above_floor).clip(0.02, 2))
        variance = _CHANCE / frames + _GRID + drift
        # What makes single frames scatter averages out over many, and noise covers it.
        of_frame, of_signal = slack.T[..., None]
        allowed = of_signal + (of_frame - of_signal) * (1 - noise) ** 2 / np.sqrt(frames)
        interest = machine_share + 0.1  # A band of noise says little, but power may have appeared in it.
        weights = interest / interest.sum(axis=-1, keepdims=True) / (variance * allowed)
        # For white noise each filter's output has a mean of 0 and a deviation of 1.
        filters = (levels[-2] - _mean(levels[-2])).T
        deviation = np.sqrt(_WHITE_VARIANCE / (bins_per_line * frames))
        filters /= deviation * np.linalg.norm(bands @ filters, axis=0) + 1e-9
        weights, levels = (each.reshape(-1, each.shape[-1]).T for each in (weights, levels))
        total = weights.sum(axis=0)
        levels = levels - (weights * levels).sum(axis=0) / total
        linear = np.hstack([weights / np.sqrt(total), -2 * weights * levels, filters])
        return cls(weights.copy(), linear, (weights * levels**2).sum(axis=0))

    def compare(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's misfits (rows, noise shares x spectra), and its contrasts (rows, spectra).

        A contrast is how far the row leans from white noise toward a spectrum.
        """
        count, linear = len(self.constant), product(levels, self.linear)
        misfits = (
            product(levels * levels, self.weights) - linear[:, :count] ** 2 + linear[:, count : 2 * count]
        )
        return misfits + self.constant, linear[:, 2 * count :]

    def match(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's least misfit and greatest contrast."""
        misfits, contrasts = self.compare(levels)
        return misfits.min(axis=1), contrasts.max(axis=1)


def _drift_share(spectra: np.ndarray, bins_per_line: int = 1) -> float:
    """The share of `_DRIFT` that each of one class's spectra gets.

    Recordings of one condition count once, however many there are. The share stops at `_ALIKE`, since
    a recording that is as near as that to a training spectrum is of its condition.
    """
    templates = _Templates.of(spectra, _MOST_FRAMES, bins_per_line=bins_per_line)
    misfits, _ = templates.compare(_levels(spectra, bins_per_line))
    alike = misfits.reshape(len(spectra), -1, len(spectra)).min(axis=1) < _ALIKE
    distinct = (1 / np.count_nonzero(alike, axis=1)).sum()
    return max(_ALIKE, float(1 / distinct))


@dataclass(frozen=True, eq=False)
class Familiarity:
    spectra: np.ndarray  # (kept, lines) of training signals, with a mean of 1
    targets: np.ndarray  # (kept,) their classes
    slack: np.ndarray  # (kept, 2) at least 1: the misfit that their own frames need, and their whole signals
    contrast: np.ndarray  # (classes,) that a recording needs: less or none where the class is nearly white
    frame: int  # samples
    limit: float = 1.0  # on the misfit
    bins_per_line: int = 1  # 8 in files of format 1 and 2
    _templates: dict[tuple[int, int], _Templates] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def fit(cls, signals: Sequence[np.ndarray], targets: np.ndarray, shortest: int = _FRAME) -> Self:
        """From training signals and their classes. `shortest` is the least length that will be checked."""
        frame, rng = min(_FRAME, shortest), np.random.default_rng(0)
        spectra, kept, slack, contrast = [], [], [], []
        for target in range(targets.max() + 1):
            members = [signals[i] for i in rng.permutation(np.flatnonzero(targets == target))[:_SIGNALS]]
            crops = [_crops(signal, frame, max(32, _FRAMES // len(members))) for signal in members]
            pools = _pools([_powers(each, frame) for each in crops], [len(x) // frame for x in members])
            own = np.concatenate([pool.spectra for pool in pools])
            drift_share = _drift_share(own)
            spectra += list(own)
            kept += [target] * len(own)
            for pool in pools:
                slack += [pool.slack(drift_share)] * len(pool.spectra)
            noisy = add_noise(np.array([rng.choice(crops[i % len(crops)]) for i in range(128)]), 0.0, rng)
            templates = _Templates.of(own, 1)
            _, contrasts = templates.match(_levels(_normalised(_powers(noisy, frame))))
            least = np.quantile(contrasts, 0.02)
            contrast.append(min(_CONTRAST, least) if least > 1 else -np.inf)
        return cls(np.array(spectra), np.array(kept), np.array(slack), np.array(contrast), frame)

    def limited_by(self, misfits: np.ndarray, right: np.ndarray, groups: int) -> Self:
        """With the limit that held-out groups bear out, from their misfits and which answers were right.

        If nine in ten were right, it widens to admit those, but by no more than an eighth for each group: a
        few right groups promise little of the next. It stops, or tightens, where over 1% would be wrong.
        """
        needed = 1.1 * np.quantile(misfits[right], 0.97, method="lower") if right.mean() >= 0.9 else 1.0
        wrong = np.sort(misfits[~right & (misfits > _STRICTEST)])[len(misfits) // 100 :]
        return replace(self, limit=float(min(max(1, needed), 1 + groups / 8, _LOOSEST, *wrong[:1])))

    def misfits(self, samples: Array, predicted: np.ndarray) -> np.ndarray:
        """Of each row of (n, time) to its predicted class. Infinite where it could be white noise."""
        return np.concatenate([misfits for *_, misfits in self._matches(samples, predicted)])

    def check(self, samples: Array, predicted: np.ndarray, labels: Sequence[str]) -> list[str | None]:
        """For each row of (n, time) at the model's rate: why its predicted class cannot be trusted, if so."""
        return [
            None if misfit < self.limit else self._refusal(spectra[row], levels[row], target, labels[target])
            for spectra, levels, classes, misfits in self._matches(samples, predicted)
            for row, (target, misfit) in enumerate(zip(classes.tolist(), misfits.tolist(), strict=True))
        ]

    def _matches(self, samples: Array, predicted: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Some rows at a time: their spectra, band levels, classes and misfits."""
        frames, lines = samples.shape[1] // self.frame, self.spectra.shape[1]
        step = max(1, _CHUNK // frames)
        frames = min(_MOST_FRAMES, 2 ** (frames.bit_length() - 1))  # so that few tables are kept
        for first in range(0, len(samples), step):
            classes = predicted[first : first + step]
            powers = _powers(samples[first : first + step], self.frame)
            if self.bins_per_line > 1:
                powers = powers[:, : lines * self.bins_per_line].reshape(len(powers), lines, -1).sum(axis=2)
            spectra, matches, present = _normalised(powers), np.empty(len(powers)), set(classes.tolist())
            levels = _levels(spectra, self.bins_per_line)
            for target in present:
                rows = classes == target if len(present) > 1 else slice(None)
                misfits, contrasts = self._templates_of(target, frames).match(levels[rows])
                matches[rows] = np.where(contrasts >= self.contrast[target], misfits, np.inf)
            yield spectra, levels, classes, matches

    def _templates_of(self, target: int, frames: int) -> _Templates:
        if (target, frames) not in self._templates:
            kept = self.targets == target
            self._templates[target, frames] = _Templates.of(
                self.spectra[kept],
                frames,
                slack=self.slack[kept],
                drift_share=_drift_share(self.spectra[kept], self.bins_per_line),
                bins_per_line=self.bins_per_line,
            )
        return self._templates[target, frames]

    @functools.cached_property
    def _empty_top(self) -> float:
        """The mean power of the upper half of the band, under which it counts as empty."""
        return min(1e-3, self.spectra[:, self.spectra.shape[1] // 2 :].mean(axis=1).min() / 100)

    def _refusal(self, spectrum: np.ndarray, levels: np.ndarray, target: int, label: str) -> str:
        if _mean(spectrum[len(spectrum) // 2 :]) < self._empty_top:
            return "Too little bandwidth: the upper half of the band that the model was trained on is empty."
        if self.contrast[target] > 0 and levels.max() - levels.min() < 1.5:
            return "The spectrum is as flat as white noise, unlike anything that the model was trained on."
        return (
            f"The recording is unlike the training data: the model leans to {label!r}, but the spectrum "
            "matches no training recording of that class, so train on this bearing or use the built-in model."
        )

    def arrays(self) -> dict[str, np.ndarray]:
        return {_PREFIX + f.name: np.asarray(getattr(self, f.name)) for f in fields(self) if f.init}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], classes: int) -> Self:
        stored = {
            key.removeprefix(_PREFIX): value for key, value in arrays.items() if key.startswith(_PREFIX)
        }
        spectra, targets, slack, frame = (stored[name] for name in ("spectra", "targets", "slack", "frame"))
        if "limit" in stored:
            contrast, limit = stored["contrast"], float(stored["limit"])
            bins_per_line = int(stored["bins_per_line"])
        else:  # Formats 1 and 2 hold a slack for each class, and lines so wide that a tone sways them.
            slack, limit, bins_per_line = np.c_[slack, slack][targets], 1.25, 8
            contrast = np.where(stored["coloured"], _CONTRAST, -np.inf)
        if not (
            spectra.shape == (len(targets), int(_TOP * frame) // max(1, bins_per_line))
            and (slack.shape, contrast.shape) == ((len(targets), 2), (classes,))
            and np.array_equal(np.unique(targets), np.arange(classes))
            and _BAND <= _TOP * frame <= _FRAME
            and min(spectra.min(), slack.min() - 1, limit, bins_per_line - 1) >= 0
        ):
            raise ValueError("its training spectra do not fit its classes")
        return cls(spectra, targets, slack, contrast, int(frame), limit, bins_per_line)


def _crops(signal: np.ndarray, frame: int, most: int) -> np.ndarray:
    """Evenly spaced frames that overlap by up to three quarters."""
    starts = np.linspace(0, len(signal) - frame, min(most, 1 + 4 * (len(signal) - frame) // frame))
    return sliding_window_view(signal, frame)[starts.astype(int)]


class _Pool(NamedTuple):
    """Training signals of one class that are alike."""

    spectra: np.ndarray  # (1 or 3, bins) that stand for them
    of_frames: np.ndarray  # (crops, bins)
    of_signals: np.ndarray  # (signals, bins)
    shortest: int  # of the signals, in frames

    def slack(self, drift_share: float) -> tuple[float, float]:
        """The misfit that its own frames need, and its whole signals."""
        of_signal = _slack(self.spectra, self.of_signals, self.shortest, drift_share)
        return max(_slack(self.spectra, self.of_frames, 1, drift_share), of_signal), of_signal


def _pools(powers: list[np.ndarray], lengths: list[int]) -> list[_Pool]:
    """The signals of one class, like with like.

    powers: of each signal's crops, (crops, bins). lengths: of each signal, in frames.
    """
    from scipy.cluster.hierarchy import fcluster, ward

    means = _normalised(np.array([each.sum(axis=0) for each in powers]))
    # One frame's spectrum is mostly chance, so short signals are pooled, like with like.
    count, pools = max(1, min(_POOLS, sum(lengths) // 16)), np.arange(len(means))
    if count < len(means):
        levels = _levels(means)
        pools = fcluster(ward(levels - _mean(levels)), count, "maxclust")
    pooled = []
    for pool in np.unique(pools):
        members = np.flatnonzero(pools == pool)
        spectra = means[members].mean(axis=0, keepdims=True)
        frames = _normalised(np.concatenate([powers[member] for member in members]))
        # Such as where only some frames hold an impact. Slack alone would let in other bearings too.
        if _slack(spectra, frames, 1) > 1 and len(frames) >= 16:
            spectra = np.vstack([spectra, *_halves(frames)])
        pooled.append(_Pool(spectra, frames, means[members], min(lengths[member] for member in members)))
    return pooled


def _slack(templates: np.ndarray, spectra: np.ndarray, frames: int, drift_share: float = 1.0) -> float:
    misfits, _ = _Templates.of(templates, frames, drift_share=drift_share).match(_levels(spectra))
    return max(1.0, float(np.quantile(misfits, 0.98)))


def _halves(spectra: np.ndarray) -> list[np.ndarray]:
    """The mean of each half, split along the direction in which their shapes differ most."""
    shapes = _levels(spectra)
    shapes -= _mean(shapes)
    component = np.linalg.svd(shapes - shapes.mean(axis=0), full_matrices=False).U[:, 0]
    return [spectra[half].mean(axis=0) for half in np.array_split(np.argsort(component), 2)]
