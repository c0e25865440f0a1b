"""What is measured of one stretch. It knows nothing of verdicts."""

import math
from typing import NamedTuple

import numpy as np

from mbt.core.answer import Line
from mbt.core.spectra import PackedSpectra
from mbt.models.builtin.setting import Candidate, Setting
from mbt_kernels.arrays import Array
from mbt_kernels.envelope import bank, order_map
from mbt_kernels.survey import asking

CLEAR_SCORE = 6.0  # of a comb that noise does not make: three lines at 13 dB
SMEARED = 0.55  # Two steady lines side by side give a half.


class Cover(NamedTuple):
    """The deepest modulation at a part's rate that could go unnamed, by what would hide it."""

    noise: float  # in a recording that is short or narrow
    smear: float  # of the lines, by a speed that varies
    bursts: float  # that keep no steady rate
    sensor: float  # whose own noise drowns the machine's

    @property
    def depth(self) -> float:
        return math.hypot(*self)


class MeasuredComb(NamedTuple):
    """The comb that fits one candidate best."""

    candidate: Candidate
    rate_hz: float
    divisor: float  # Its lines are every so many of a slower source's, such as a tooth; 1 if there is none.
    is_denser: bool  # whether there is such a source
    misfit: float  # of the rate from the candidate's orders at the speed found, as a share
    masked_hz: float  # the highest line of the shaft or the mains within its orders; 0 if there is none
    logit: float  # the network's; NaN where there is nothing to judge
    lines: order_map.Measures
    # Its score. Tones beat in the bands as they are, so a comb there must show when whitened too.
    clarity: float
    cover: Cover

    @property
    def fundamental_hz(self) -> float:
        return self.rate_hz / self.divisor


class Measurement(NamedTuple):
    setting: Setting
    rpm: float | None
    support: float  # strength of the lines that agree on `rpm`; 0 where it had to be assumed
    error: float  # that `rpm` may have, as a share
    shaft_shows: bool  # in this very recording, in sharp lines or in smeared ones
    rival_rpm: float  # the best supported speed outside the range that was searched
    rival_support: float
    smear: float  # share of the power near the shaft's first lines that lies off them
    revolutions: float
    roughness: float  # the envelopes' floor in the roughest band, as a multiple of steady Gaussian noise's
    hump: float  # of their floor, as a multiple of the floor beside it: what is left of a line that wanders
    bandwidth_hz: float  # up to which the signal holds more than the sensor's own noise
    relief_db: float  # of the signal's noise floor: its largest rise, which only a resonance makes
    combs: tuple[MeasuredComb, ...]  # one for each candidate
    images: Array  # (candidates, *order_map.SHAPE); on a GPU if they were made there and no spectra are kept
    cells: np.ndarray | list[np.ndarray]  # for each candidate, (harmonics times order_map.COLUMN, rows)
    amplitudes: np.ndarray  # (candidates + 1, 3, bands), as order_map.Maps has them
    lines: tuple[Line, ...]  # of the machine's other parts
    angle: np.ndarray | None  # by which the envelopes were resampled, as `bank.warp` takes it
    spectra: bank.Spectra | None  # of this stretch alone, if they were asked for
    packed_spectra: PackedSpectra | None = None  # likewise

    @property
    def speed_is_open(self) -> bool:
        """Whether a range was given, and no lines narrowed it."""
        speed = self.setting.speed
        return speed is not None and speed.low < speed.high and not self.support

    def same_rate(self, one: MeasuredComb, other: MeasuredComb) -> bool:
        return asking.same_rate(one.rate_hz, other.rate_hz, self.setting.hertz)
