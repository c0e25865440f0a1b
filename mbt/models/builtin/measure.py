"""Measure: the speed, each candidate's comb and the levels of a stretch. It knows nothing of verdicts."""

import math
from typing import NamedTuple

import numpy as np

from mbt.analysis import levels, noise_floor
from mbt.analysis import speed as speeds
from mbt.core.bearing import Bearing
from mbt.models.builtin.setting import Candidate, Setting, Speed, setting
from mbt_kernels.arrays import Array, on_gpu
from mbt_kernels.envelope import bank, combs, cpu, gpu, order_map
from mbt_kernels.envelope import speed as shaft_speed
from mbt_kernels.envelope.order_map import COLUMN
from mbt_kernels.envelope.peaks import LINE

SMEARED = 0.55  # Two steady lines side by side give a half.
HUMP = 2.8  # Noise alone reaches about 2.


class MeasuredComb(NamedTuple):
    """The comb that fits one candidate best."""

    candidate: Candidate
    rate_hz: float
    misfit: float  # of the rate from the candidate's orders at the speed found, as a share
    masked_hz: float  # the highest line of the shaft or the mains within its orders; 0 if there is none
    lines: order_map.Measures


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
    # The envelopes' floor as a multiple of what steady Gaussian noise gives: in the highest band,
    # and on average
    peak_roughness: float
    roughness: float
    hump: float  # of their floor, as a multiple of the floor beside it: what is left of a line that wanders
    bandwidth_hz: float  # up to which the signal holds more than the sensor's own noise
    relief_db: float  # of the signal's noise floor: its largest rise, which only a resonance makes
    combs: tuple[MeasuredComb, ...]  # one for each candidate
    images: np.ndarray  # (candidates, *order_map.SHAPE)
    cells: np.ndarray  # (candidates, harmonics times order_map.COLUMN, rows)
    amplitudes: np.ndarray  # (candidates + 1, 3, bands), as order_map.Maps has them
    angle: np.ndarray | None  # (time,) by which the envelopes were resampled
    spectra: bank.Spectra | None  # of this stretch alone, if they were asked for

    def same_rate(self, one: MeasuredComb, other: MeasuredComb) -> bool:
        return abs(one.rate_hz - other.rate_hz) < self.setting.hertz + 0.005 * one.rate_hz


def _copied(spectra: bank.Spectra, item: int) -> bank.Spectra:
    """Out of the workspace."""
    one = bank.Spectra(*(part[item : item + 1] for part in spectra))
    return one._replace(lines=one.lines.copy(), snr=one.snr.copy(), power=one.power.copy())


def _measured(
    spectra: bank.Spectra,
    chosen: Setting,
    angle: np.ndarray | None,
    keep: bool,
    shafts: np.ndarray | None = None,
) -> list[Measurement]:
    """shafts: as `speed.find` gives them, in place of a search."""
    grid, hertz = chosen.grid, chosen.hertz
    if shafts is None:
        shafts = shaft_speed.find(spectra.snr, chosen.shaft)
    found = combs.find(spectra, chosen.shaft, shafts, chosen.orders, chosen.sidebands, order_map.CELLS)
    maps = order_map.maps(spectra, found, grid, chosen.length, chosen.shaft, chosen.kinds)
    measured = []
    for item, (shaft, support, rival, rival_support, smear, error) in enumerate(found.shafts.tolist()):
        each = zip(chosen.candidates, found.combs[item].tolist(), maps.measures[item].tolist(), strict=True)
        peak_roughness, roughness, hump = maps.roughness[item].tolist()
        bandwidth, relief = noise_floor.shape_of(
            spectra.power_floors[item], spectra.power[item], grid.block, grid.fs
        )
        measurement = Measurement(
            setting=chosen,
            rpm=shaft * hertz * 60 if chosen.speed else None,
            support=support,
            error=error,
            shaft_shows=bool(support) or smear > SMEARED,
            rival_rpm=rival * hertz * 60,
            rival_support=rival_support,
            smear=smear,
            revolutions=shaft * chosen.length / grid.size,
            peak_roughness=peak_roughness,
            roughness=roughness,
            hump=hump,
            bandwidth_hz=bandwidth,
            relief_db=relief,
            combs=tuple(
                MeasuredComb(candidate, rate * hertz, misfit, masked * hertz, order_map.Measures(*lines))
                for candidate, (rate, misfit, _, masked, _), lines in each
            ),
            images=maps.images[item],
            cells=found.cells[item],
            amplitudes=maps.amplitudes[item],
            angle=angle,
            spectra=_copied(spectra, item) if keep else None,
        )
        measured.append(measurement)
    return measured


def _smeared(measured: Measurement) -> bool:
    """Whether the shaft's lines or the envelopes hold more than noise, and yet not in sharp lines."""
    best = max(comb.lines for comb in measured.combs)  # by score
    if best.score > 8 and best.sharpness > 0.85:
        return False
    if measured.smear > SMEARED or measured.hump > HUMP:
        return True
    if best.score > 3.5 and best.sharpness < 0.6 and best.depth > 0.12:
        return True
    # Sharp shaft lines make a change of speed unlikely, and a short record's floor is uncertain.
    return measured.peak_roughness > (
        2.3 if measured.support > 8 else 0.9 + 5 / math.sqrt(measured.revolutions)
    )


def _series(spectra: bank.Spectra, item: int, chosen: Setting) -> np.ndarray:
    """The liveliest envelopes and the signal's low end, in time, for the tracker."""
    import scipy.fft

    grid, first = chosen.grid, int(0.5 * chosen.shaft.low)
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
    lines = spectra.lines[item, bank.WHITENED, :, int(0.7 * chosen.shaft.low) :]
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
) -> tuple[list[Measurement], levels.Spectra]:
    """Of each row of `samples`, (n, time). Without an `angle`, a speed that seems to change is tracked."""
    length, names = samples.shape[1], tuple(bearing.name for bearing in bearings)
    chosen = setting(length, fs, speed, bearings, names)
    device = gpu if on_gpu(samples) else cpu
    spectra = device.spectra(samples, chosen.grid, angle)
    measured = _measured(spectra, chosen, angle, keep)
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
        if course is None or np.ptp(course) < 0.005 or np.ptp(course) > 1.5:
            continue
        turns = np.interp(
            np.linspace(0, len(course), length), np.arange(len(course) + 1), np.r_[0, np.cumsum(course)]
        )
        tracked = setting(
            length, fs, speed._replace(swing=speeds.swing(course), nominal=True), bearings, names
        )
        again = device.spectra(samples[item : item + 1], tracked.grid, turns)
        if _focus(again, 0, tracked) > 1.5 * focus:
            (measured[item],) = _measured(again, tracked, turns, keep)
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
    (again,) = _measured(spectra, chosen, angle, spectra is not own.spectra, np.array([found]))
    return again._replace(shaft_shows=own.shaft_shows, spectra=again.spectra or spectra)


def loudest_band(measured: Measurement, index: int, weights: np.ndarray | None = None) -> int:
    """The band in which a comb has most amplitude, times the traceback's `weights` if there are any.

    Whitening makes strong impacts equally plain in every band, and their amplitude tells where they ring.
    """
    amplitudes = measured.amplitudes[index, 1]
    return int((amplitudes if weights is None else amplitudes**2 * (weights + 0.1 * weights.mean())).argmax())


def lines_found(measured: Measurement, index: int, band: int) -> tuple[int, int]:
    """How many of a comb's harmonics, and of their sidebands, stand clear in any wavelet of a band."""
    cells = measured.cells[index, :, band : bank.ENVELOPES : bank.BANDS].tolist()
    load = "cage" if measured.combs[index].candidate.part == "ball" else "shaft"
    line, below, above = (
        sum(max(views) >= LINE for views in cells[COLUMN[name] :: len(COLUMN)])
        for name in ("line", f"{load} below", f"{load} above")
    )
    return line, below + above
