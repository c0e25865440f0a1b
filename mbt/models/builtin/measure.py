"""Measure: the speed, each candidate's comb and the levels of a stretch. It knows nothing of verdicts."""

import math
from typing import NamedTuple

import numpy as np

from mbt.analysis import levels, noise_floor
from mbt.analysis import spectra as stored
from mbt.analysis import speed as speeds
from mbt.core.answer import Line
from mbt.core.bearing import Bearing
from mbt.core.machine import Rate
from mbt.core.spectra import PackedSpectra
from mbt.models.builtin import known
from mbt.models.builtin.setting import SPEED_ERROR, Candidate, Setting, Speed, setting
from mbt_kernels.arrays import Array, on_gpu
from mbt_kernels.envelope import bank, combs, cpu, gpu, hiding, order_map
from mbt_kernels.envelope import speed as shaft_speed
from mbt_kernels.envelope.order_map import COLUMN
from mbt_kernels.envelope.peaks import LINE

CLEAR = 6.0  # score of a comb that noise does not make: three lines at 13 dB
SMEARED = 0.55  # Two steady lines side by side give a half.
_SMOOTH = 0.2  # share of a swell's amplitude that its third harmonic and its sidebands stay under
_SAME_RATE = 0.005  # Two combs within this share and a bin of each other are one.
_LEAST_SHARE = 0.01  # keeps a depth finite

# A speed is worth tracking if the envelopes hold more than noise, and yet not in sharp lines.
_HUMP = 2.8  # Noise alone reaches about 2.
_SHARP_SCORE, _SHARP = 8.0, 0.85  # a comb that needs no tracking, and its sharpness
_BLUNT_SCORE, _BLUNT, _BLUNT_DEPTH = 3.5, 0.6, 0.12  # and one that does
_ROUGH_IF_STEADY = 2.3  # roughness, where sharp shaft lines make a change of speed unlikely
_ROUGH, _ROUGH_NOISE = 0.9, 5.0  # and elsewhere. The second is divided by the root of the revolutions.
_LEAST_SWING, _MOST_SWING = 0.005, 1.5  # of a tracked speed that is believed, as a share of its mean
_SHARPER = 1.5  # times the focus that tracking must give
_LOWEST_TRACKED, _LOWEST_FOCUSED = 0.5, 0.7  # orders. Below these lie changes of load.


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
    divisor: int  # Its lines are every so many of a denser comb's; 1 if there is none.
    misfit: float  # of the rate from the candidate's orders at the speed found, as a share
    masked_hz: float  # the highest line of the shaft or the mains within its orders; 0 if there is none
    lines: order_map.Measures
    cover: Cover

    @property
    def is_denser(self) -> bool:
        """Whether it belongs to a slower source, such as a tooth, a belt or a cage."""
        # An element's defect may strike one race alone, once in each spin.
        return self.divisor > (2 if self.candidate.part == "ball" else 1)

    @property
    def fundamental_hz(self) -> float:
        return self.rate_hz / self.divisor if self.is_denser else self.rate_hz

    @property
    def clarity(self) -> float:
        """Its score. Tones beat in the bands as they are, so a comb there must show when whitened too."""
        return max(self.lines.score, math.sqrt(self.lines.score * self.lines.loud_score))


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
    images: np.ndarray  # (candidates, *order_map.SHAPE)
    cells: np.ndarray  # (candidates, harmonics times order_map.COLUMN, rows)
    amplitudes: np.ndarray  # (candidates + 1, 3, bands), as order_map.Maps has them
    lines: tuple[Line, ...]  # of the machine's other parts
    angle: np.ndarray | None  # (time,) by which the envelopes were resampled
    spectra: bank.Spectra | None  # of this stretch alone, if they were asked for
    packed_spectra: PackedSpectra | None = None  # likewise

    @property
    def speed_is_open(self) -> bool:
        """Whether a range was given, and no lines narrowed it."""
        speed = self.setting.speed
        return speed is not None and speed.low < speed.high and not self.support

    def same_rate(self, one: MeasuredComb, other: MeasuredComb) -> bool:
        return abs(one.rate_hz - other.rate_hz) < self.setting.hertz + _SAME_RATE * one.rate_hz


def _copied(spectra: bank.Spectra, item: int) -> bank.Spectra:
    """Out of the workspace."""
    one = bank.Spectra(*(part[item : item + 1] for part in spectra))
    return one._replace(lines=one.lines.copy(), snr=one.snr.copy(), power=one.power.copy())


def _cover(floor: list[float], rate: float, smear: float, share: float) -> Cover:
    """floor: from `hiding`. rate: in bins. share: of the noise that is the machine's, and so is modulated."""
    noise = floor[hiding.NOISE]
    # A smeared line must stand clear in each of the bins that it wanders over.
    bins = shaft_speed.SMEAR_REACH * rate if smear > SMEARED else 0.0
    return Cover(
        noise=noise,
        smear=noise * math.sqrt(bins),
        bursts=max(floor[hiding.BURSTS], floor[hiding.HUMP]),
        sensor=noise * math.sqrt(1 / max(share, _LEAST_SHARE) ** 2 - 1),
    )


def _measured(
    spectra: bank.Spectra,
    chosen: Setting,
    angle: np.ndarray | None,
    keep: bool,
    pack: bool,
    shafts: np.ndarray | None = None,
) -> list[Measurement]:
    """shafts: as `speed.find` gives them, in place of a search."""
    grid, hertz = chosen.grid, chosen.hertz
    if shafts is None:
        shafts = shaft_speed.find(spectra.snr, chosen.shaft)
    is_range = chosen.speed is not None and chosen.speed.high > chosen.speed.low * (1 + SPEED_ERROR)
    if is_range and chosen.shaft.certainty == 0:
        for item in np.flatnonzero(shafts[:, shaft_speed.SUPPORT] == 0).tolist():
            if (settled := known.settled_speed(spectra, item, chosen.known, chosen.shaft)) is not None:
                shafts[item] = settled
    lines, unexplained = known.measure(
        spectra, chosen.known, grid, chosen.length, shafts, math.inf if is_range else SPEED_ERROR
    )
    found = combs.find(
        spectra._replace(snr=unexplained),
        chosen.shaft,
        shafts,
        chosen.orders,
        chosen.sidebands,
        order_map.CELLS,
    )
    maps = order_map.maps(spectra, found, grid, chosen.length, chosen.shaft, chosen.kinds)
    constants = order_map.constants_of(grid, chosen.length)
    hidden = hiding.find(spectra.floors, constants, grid.block, chosen.shaft, shafts, chosen.spans)
    packed = stored.packed(spectra, grid, chosen.length) if pack else None
    measured = []
    for item, (shaft, support, rival, rival_support, smear, error) in enumerate(found.shafts.tolist()):
        each = zip(chosen.candidates, found.combs[item].tolist(), maps.measures[item].tolist(), strict=True)
        floors = hidden[item].tolist()
        bandwidth, relief, share = noise_floor.shape_of(
            spectra.power_floors[item], spectra.power[item], grid.block, grid.fs
        )
        # A shaft that is heard shows that a flat floor is the machine's own.
        shaft_shows = bool(support) or smear > SMEARED
        measurement = Measurement(
            setting=chosen,
            rpm=shaft * hertz * 60 if chosen.speed else None,
            support=support,
            error=error,
            shaft_shows=shaft_shows,
            rival_rpm=rival * hertz * 60,
            rival_support=rival_support,
            smear=smear,
            revolutions=shaft * chosen.length / grid.size,
            roughness=floors[0][hiding.ROUGHNESS],
            hump=floors[0][hiding.HUMP_HEIGHT],
            bandwidth_hz=bandwidth,
            relief_db=relief,
            combs=tuple(
                MeasuredComb(
                    candidate,
                    rate * hertz,
                    int(divisor),
                    misfit,
                    masked * hertz,
                    order_map.Measures(*lines),
                    _cover(floor, rate, smear, 1.0 if shaft_shows else share),
                )
                for (candidate, (rate, misfit, _, masked, _, divisor), lines), floor in zip(
                    each, floors, strict=True
                )
            ),
            images=maps.images[item],
            cells=found.cells[item],
            amplitudes=maps.amplitudes[item],
            lines=lines[item],
            angle=angle,
            spectra=_copied(spectra, item) if keep else None,
            packed_spectra=packed[item] if packed else None,
        )
        measured.append(measurement)
    return measured


def _smeared(measured: Measurement) -> bool:
    """Whether the shaft's lines or the envelopes hold more than noise, and yet not in sharp lines."""
    best = max(comb.lines for comb in measured.combs)  # by score
    if best.score > _SHARP_SCORE and best.sharpness > _SHARP:
        return False
    if measured.smear > SMEARED or measured.hump > _HUMP:
        return True
    if best.score > _BLUNT_SCORE and best.sharpness < _BLUNT and best.depth > _BLUNT_DEPTH:
        return True
    if measured.support > combs.SURE_SUPPORT:
        return measured.roughness > _ROUGH_IF_STEADY
    return measured.roughness > _ROUGH + _ROUGH_NOISE / math.sqrt(measured.revolutions)


def _series(spectra: bank.Spectra, item: int, chosen: Setting) -> np.ndarray:
    """The liveliest envelopes and the signal's low end, in time, for the tracker."""
    import scipy.fft

    grid, first = chosen.grid, int(_LOWEST_TRACKED * chosen.shaft.low)
    lines = spectra.lines[item, :, 0] + 1j * spectra.lines[item, :, 1]
    lines[:, :first] = 0
    excess = (
        np.abs(lines[: bank.ENVELOPES, : grid.bins // 2]).mean(axis=1) ** 2
        / bank.limits(grid.size, grid.fs).gaussian
    )
    rows = [view.start + int(excess[view].argmax()) for view in (bank.ROBUST, bank.WIDE)]
    floors = np.interp(
        np.arange(grid.bins),
        grid.block * np.arange(spectra.floors.shape[2]),
        spectra.floors[item, bank.SIGNAL],
    )
    lines[bank.SIGNAL] /= np.sqrt(floors)
    points = scipy.fft.next_fast_len(4 * grid.bins, real=True)
    return scipy.fft.irfft(lines[[*rows, bank.SIGNAL]], points)[:, : points * chosen.length // grid.size]


def _focus(spectra: bank.Spectra, item: int, chosen: Setting) -> float:
    """How much of the envelopes' power lies in sharp lines."""
    lines = spectra.lines[item, bank.WHITENED, :, int(_LOWEST_FOCUSED * chosen.shaft.low) :]
    power = (
        np.square(lines).sum(axis=1)
        / bank.limits(chosen.grid.size, chosen.grid.fs).gaussian[bank.WHITENED, None]
    )
    return speeds.focus(power)


def measure(
    samples: Array,
    fs: float,
    speed: Speed | None,
    bearings: tuple[Bearing, ...],
    angle: np.ndarray | None = None,
    keep: bool = False,
    rates: tuple[Rate, ...] = (),
    pack: bool = False,
) -> tuple[list[Measurement], levels.Spectra]:
    """Of each row of `samples`, (n, time). Without an `angle`, a speed that seems to change is tracked."""
    length, names = samples.shape[1], tuple(bearing.name for bearing in bearings)
    chosen = setting(length, fs, speed, bearings, rates, names)
    device = gpu if on_gpu(samples) else cpu
    spectra = device.spectra(samples, chosen.grid, angle)
    measured = _measured(spectra, chosen, angle, keep, pack)
    rms, peak, gain = spectra.scales.T
    overall = levels.Spectra(
        rms, peak, spectra.power, gain**2 * (4 / (length * chosen.grid.size)), chosen.hertz, length / fs
    )
    if speed is None or angle is not None or speed.exact:
        return measured, overall
    doubtful = [
        (item, _series(spectra, item, chosen), _focus(spectra, item, chosen))
        for item, each in enumerate(measured)
        if _smeared(each)
    ]
    if doubtful:
        overall = overall._replace(power=overall.power.copy())  # The next spectra take its place.
    for item, series, focus in doubtful:
        course = speeds.track(series, measured[item].revolutions)
        if course is None or not _LEAST_SWING <= np.ptp(course) <= _MOST_SWING:
            continue
        turns = np.interp(
            np.linspace(0, len(course), length), np.arange(len(course) + 1), np.r_[0, np.cumsum(course)]
        )
        tracked = setting(
            length, fs, speed._replace(swing=speeds.swing(course), nominal=True), bearings, rates, names
        )
        again = device.spectra(samples[item : item + 1], tracked.grid, turns)
        if _focus(again, 0, tracked) > _SHARPER * focus:
            (measured[item],) = _measured(again, tracked, turns, keep, pack)
    return measured, overall


def at_speed_of(leader: Measurement, own: Measurement, samples: Array) -> Measurement:
    """`own`, which kept its spectra, measured anew at the speed that another axis of its sensor found.

    samples: (1, time). A speed that is outside those given for this axis is not taken.
    """
    chosen, spectra, angle = own.setting, own.spectra, own.angle
    if own is leader or spectra is None or not (own.rpm and leader.rpm):
        return own
    if leader.angle is not None:
        if (chosen.length, chosen.grid.fs) != (leader.setting.length, leader.setting.grid.fs):
            return own
        chosen, angle = leader.setting, leader.angle
        spectra = (gpu if on_gpu(samples) else cpu).spectra(samples, chosen.grid, angle)
    per_rpm = 1 / (60 * chosen.hertz)
    speed = leader.rpm * per_rpm
    if not chosen.shaft.slowest * (1 - combs.SLIP) < speed < chosen.shaft.fastest * (1 + combs.SLIP):
        return own
    found = (
        speed,
        leader.support,
        leader.rival_rpm * per_rpm,
        leader.rival_support,
        leader.smear,
        leader.error,
    )
    is_new = spectra is not own.spectra
    (again,) = _measured(
        spectra, chosen, angle, is_new, is_new and bool(own.packed_spectra), np.array([found])
    )
    return again._replace(
        shaft_shows=own.shaft_shows,
        spectra=again.spectra or spectra,
        packed_spectra=again.packed_spectra or own.packed_spectra,
    )


def loudest_band(measured: Measurement, index: int, weights: np.ndarray | None = None) -> int:
    """The band in which a comb has most amplitude, times the traceback's `weights` if there are any.

    Whitening makes strong impacts equally plain in every band, and their amplitude tells where they ring.
    """
    amplitudes = measured.amplitudes[index, 1]
    return int((amplitudes if weights is None else amplitudes**2 * (weights + 0.1 * weights.mean())).argmax())


def lines_found(measured: Measurement, index: int, band: int) -> tuple[int, int]:
    """How many of a comb's harmonics, and of their sidebands, stand clear in any wavelet of a band."""
    views, load = measured.cells[index, :, band : bank.ENVELOPES : bank.BANDS], _load(measured, index)
    line, below, above = (
        sum(max(each) >= LINE for each in views[COLUMN[name] :: len(COLUMN)].tolist())
        for name in ("line", f"{load} below", f"{load} above")
    )
    return line, below + above


def _load(measured: Measurement, index: int) -> str:
    """What carries a candidate's defect through the load zone."""
    return "cage" if measured.combs[index].candidate.part == "ball" else "shaft"


def is_smooth(measured: Measurement, index: int) -> bool:
    """Whether a comb is a swell's: its harmonics die away after the second, and it has no sidebands."""
    cells = measured.cells[index, :, bank.WIDE].reshape(combs.HARMONICS, len(COLUMN), bank.BANDS)
    cells = cells[..., cells[0, COLUMN["line"]].argmax()]
    first, _, third, fourth = cells[:, COLUMN["line"]].tolist()
    load = _load(measured, index)
    sideband = max(cells[0, COLUMN[f"{load} below"]], cells[0, COLUMN[f"{load} above"]])
    limits = (third, _SMOOTH), (fourth, _SMOOTH**2), (sideband, _SMOOTH)
    return all(snr < max(LINE, first * share**2) for snr, share in limits)
