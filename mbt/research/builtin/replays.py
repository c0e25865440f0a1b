"""A real recording as a plant might take it: at a changing speed, by a poor sensor, or misdescribed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.fft
import scipy.signal

from mbt.analysis.resample import resample

Replay = Callable[[Any], Any]  # from one Recording with a rate and a plain speed to another


def _noise(length: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(length)


def warped(course: Callable[[np.ndarray, np.ndarray], np.ndarray], *, tacho: bool = False) -> Replay:
    """Played at `course(share of the recording, seconds)` times its speed. The resonances move with it."""

    def replay(recording: Any) -> Any:
        steps = np.arange(len(recording.samples))
        places = np.cumsum(course(steps / len(steps), steps / recording.fs))
        places = places[places < len(steps) - 1]
        fine = scipy.signal.resample_poly(recording.samples, 4, 1)
        turns = places / recording.fs * recording.rpm / 60
        pulses: dict[str, Any] = {"tacho": (turns % 1 < 0.1).astype(float), "rpm": None} if tacho else {}
        return replace(recording, samples=np.interp(4 * places, np.arange(len(fine)), fine), **pulses)

    return replay


RAMP = warped(lambda share, _: 0.88 + 0.24 * share)
HUNTING = warped(lambda _, seconds: 1 + 0.04 * np.sin(np.pi * seconds))
RUN_UP = warped(lambda share, _: 0.6 + 0.6 * share, tacho=True)
COAST_DOWN = warped(lambda share, _: 1 - 0.5 * share)


def stated(factor: float) -> Replay:
    return lambda recording: replace(recording, rpm=recording.rpm * factor)


def ranged(factor: float) -> Replay:
    """With a range of 20% to either side of `factor` times the true speed."""
    return lambda recording: replace(
        recording, rpm=(0.8 * factor * recording.rpm, 1.2 * factor * recording.rpm)
    )


def within(lowest: float, width: float) -> Replay:
    """With a range from `lowest` times the true speed to `width` times that."""
    return lambda recording: replace(recording, rpm=(lowest * recording.rpm, lowest * width * recording.rpm))


def short(recording: Any) -> Any:
    """As many revolutions as one second holds at 1,480 rpm."""
    return replace(recording, samples=recording.samples[: int(1480 / recording.rpm * recording.fs)])


def sampled(fs: float) -> Replay:
    return lambda recording: replace(recording, samples=resample(recording.samples, recording.fs, fs), fs=fs)


def filtered(integrations: int = 0, top_hz: float | None = None, noise: float = 0.0) -> Replay:
    """Integrated above 10 Hz, low-passed, and given a sensor's noise as a share of what is left."""

    def replay(recording: Any) -> Any:
        length = len(recording.samples)
        hz = scipy.fft.rfftfreq(length, 1 / recording.fs)
        response = (hz > 10) / (1j * hz + 1e-9) ** integrations / np.sqrt(1 + (hz / (top_hz or np.inf)) ** 16)
        samples = scipy.fft.irfft(scipy.fft.rfft(recording.samples) * response, length)
        return replace(recording, samples=samples + noise * samples.std() * _noise(length), unit=None)

    return replay
