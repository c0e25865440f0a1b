"""Measure: the speed, each candidate's comb and the levels of a stretch. It knows nothing of verdicts."""

import math

import numpy as np

from mbt.analysis import levels
from mbt.analysis import spectra as stored
from mbt.core.machine import Rate
from mbt.models.builtin import known, tracking
from mbt.models.builtin.measurement import SMEARED, Cover, MeasuredComb, Measurement
from mbt.models.builtin.setting import SPEED_ERROR, Kinematics, Setting, Speed, setting
from mbt_kernels.arrays import Array, on_gpu, to_host
from mbt_kernels.envelope import bank, combs, cpu, gpu, gpu_searches, hiding, noise_floor, order_map
from mbt_kernels.envelope import speed as shaft_speed
from mbt_kernels.envelope.order_map import COLUMN, Measures
from mbt_kernels.envelope.peaks import LINE, MAINS_HZ

_SMOOTH = 0.2  # share of a swell's amplitude that its third harmonic and its sidebands stay under
_CLEAR_TONE = 30.0  # an SNR that noise never reaches
_MEAN_LOBE = 3  # bins that hold what is left of the mean
_HUM_SKIRT, _MAINS_ERROR = 5, 0.004  # bins to either side of a tall line, and a share of its frequency
_LEAST_SHARE = 0.01  # keeps a depth finite


def _gpu_spectra(samples: Array, grid: bank.Grid, angle: np.ndarray | None) -> bank.Spectra:
    """Where they are to be searched: on the device, or on the host for one recording or a few."""
    spectra = gpu.spectra(samples, grid, angle)
    return spectra if gpu_searches.pay_for(spectra.snr) else spectra.on_host()


def _copied(spectra: bank.Spectra, item: int) -> bank.Spectra:
    """Out of the workspace."""
    one = bank.Spectra(*(part[item : item + 1] for part in spectra))
    return one._replace(lines=one.lines.copy(), snr=one.snr.copy(), power=one.power.copy())


def _combs(
    chosen: Setting, combs: list[list[float]], measures: list[list[float]], floors: list[list[float]],
    is_smeared: bool, share: float,
) -> tuple[MeasuredComb, ...]:  # fmt: skip
    """From one recording's rows of the searches. share: of the noise, that is the machine's own."""
    hertz, drowning, measured = chosen.hertz, math.sqrt(1 / max(share, _LEAST_SHARE) ** 2 - 1), []
    for candidate, comb, lines, floor in zip(chosen.parts.candidates, combs, measures, floors, strict=True):
        (rate, misfit, _, masked, _, divisor), (noise, bursts, hump, _, _) = comb, floor
        # A smeared line must stand clear in each of the bins that it wanders over.
        smear = noise * math.sqrt(shaft_speed.SMEAR_REACH * rate) if is_smeared else 0.0
        cover = Cover(noise, smear, max(bursts, hump), noise * drowning)
        measured.append(
            MeasuredComb(
                candidate, rate * hertz, int(divisor), misfit, masked * hertz, Measures(*lines), cover
            )
        )
    return tuple(measured)


def _has_own_tone(snr: np.ndarray, hertz: float) -> bool:
    """With no speed to go by, any clear line of the signal may be the shaft's, unless it is the mains'."""
    tones = (_MEAN_LOBE + np.flatnonzero(snr[_MEAN_LOBE:] > _CLEAR_TONE)) * hertz
    for mains in MAINS_HZ:
        from_hum = np.abs(tones - mains * np.maximum(1, np.rint(tones / mains)))
        tones = tones[from_hum > _HUM_SKIRT * hertz + _MAINS_ERROR * tones]
    return len(tones) > 0


def _measured(
    spectra: bank.Spectra,
    chosen: Setting,
    angle: np.ndarray | None,
    keep: bool,
    pack: bool,
    shafts: np.ndarray | None = None,
) -> list[Measurement]:
    """shafts: as `speed.find` gives them, in place of a search."""
    grid, hertz, parts, is_on_gpu = chosen.grid, chosen.hertz, chosen.parts, on_gpu(spectra.snr)
    if shafts is None:
        shafts = (gpu_searches.speeds if is_on_gpu else shaft_speed.find)(spectra.snr, chosen.shaft)
    is_range = chosen.speed is not None and chosen.speed.high > chosen.speed.low * (1 + SPEED_ERROR)
    if is_range and chosen.shaft.certainty == 0:
        for item in np.flatnonzero(shafts[:, shaft_speed.SUPPORT] == 0).tolist():
            if (settled := known.settled_speed(spectra, item, chosen.known, chosen.shaft)) is not None:
                shafts[item] = settled
    constants = order_map.constants_of(grid.size, grid.fs, chosen.length)
    error = None if is_range else SPEED_ERROR
    lines, unexplained = known.measure(
        spectra, chosen.known, hertz, chosen.length, constants[0], chosen.shaft, shafts, error
    )
    if is_on_gpu:
        searched, maps, hidden = gpu_searches.combs(
            spectra._replace(snr=unexplained), grid, chosen.length, chosen.shaft, shafts, chosen.orders,
            parts.sidebands, parts.kinds,
        )  # fmt: skip
        if keep:
            maps = maps._replace(images=to_host(maps.images))
        if keep or pack:
            spectra = spectra.on_host()
    else:
        searched = combs.find(
            unexplained, spectra.floors, chosen.shaft, shafts, chosen.orders, parts.sidebands, order_map.CELLS
        )
        maps = order_map.maps(spectra, searched, grid, chosen.length, chosen.shaft, parts.kinds)
        hidden = hiding.find(spectra.floors, constants, grid.block, chosen.shaft, shafts, chosen.orders)
    packed = stored.packed(spectra, grid, chosen.length) if pack else None
    rows = zip(
        shafts.tolist(), searched.combs.tolist(), maps.measures.tolist(), hidden.tolist(),
        noise_floor.find(spectra, grid), strict=True,
    )  # fmt: skip
    measured = []
    for item, (speeds, own_combs, measures, floors, (bandwidth, relief, share)) in enumerate(rows):
        shaft, support, rival, rival_support, smear, speed_error = speeds
        # A shaft that is heard shows that a flat floor is the machine's own.
        shaft_shows = bool(support) or smear > SMEARED
        if chosen.speed is None:
            shaft_shows = _has_own_tone(to_host(spectra.snr[item, bank.SIGNAL]), hertz)
        measurement = Measurement(
            setting=chosen,
            rpm=shaft * hertz * 60 if chosen.speed else None,
            support=support,
            error=speed_error,
            shaft_shows=shaft_shows,
            rival_rpm=rival * hertz * 60,
            rival_support=rival_support,
            smear=smear,
            revolutions=shaft * chosen.length / grid.size,
            roughness=floors[0][hiding.ROUGHNESS],
            hump=floors[0][hiding.HUMP_HEIGHT],
            bandwidth_hz=bandwidth,
            relief_db=relief,
            combs=_combs(chosen, own_combs, measures, floors, smear > SMEARED, 1.0 if shaft_shows else share),
            images=maps.images[item],
            cells=searched.cells[item],
            amplitudes=maps.amplitudes[item],
            lines=lines[item],
            angle=angle,
            spectra=_copied(spectra, item) if keep else None,
            packed_spectra=packed[item] if packed else None,
        )
        measured.append(measurement)
    return measured


def measure(
    samples: Array,
    fs: float,
    speed: Speed | None,
    parts: Kinematics,
    angle: np.ndarray | None = None,
    keep: bool = False,
    rates: tuple[Rate, ...] = (),
    pack: bool = False,
) -> tuple[list[Measurement], levels.Spectra]:
    """Of each row of `samples`, (n, time). Without an `angle`, a speed that seems to change is tracked."""
    length = samples.shape[1]
    chosen = setting(length, fs, speed, parts, rates)
    spectra_of = _gpu_spectra if on_gpu(samples) else cpu.spectra
    spectra = spectra_of(samples, chosen.grid, angle)
    measured = _measured(spectra, chosen, angle, keep, pack)
    rms, peak, gain = to_host(spectra.scales).T
    overall = levels.Spectra(
        rms, peak, spectra.power, gain**2 * (4 / (length * chosen.grid.size)), chosen.hertz, length / fs
    )
    if speed is None or angle is not None or speed.exact:
        return measured, overall
    courses, remade = tracking.courses(spectra, measured), False
    for item, course in courses.items():
        tracked = setting(length, fs, speed._replace(swing=course.swing, nominal=True), parts, rates)
        if tracked.grid == chosen.grid and not remade:
            steady = spectra.on_host(slice(item, item + 1))
            again = cpu.resampled(steady, tracked.grid, length, course.angle)
        else:
            if not remade:  # The next spectra take the place of the first.
                overall, remade = overall._replace(power=overall.power.copy()), True
            again = spectra_of(samples[item : item + 1], tracked.grid, course.angle)
        if (shafts := tracking.shafts_if_sharper(again, tracked, course)) is not None:
            (measured[item],) = _measured(again, tracked, course.angle, keep, pack, shafts)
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
        spectra = (_gpu_spectra if on_gpu(samples) else cpu.spectra)(samples, chosen.grid, angle)
    per_rpm = 1 / (60 * chosen.hertz)
    speed = leader.rpm * per_rpm
    if not chosen.shaft.slowest * (1 - combs.SLIP) < speed < chosen.shaft.fastest * (1 + combs.SLIP):
        return own
    leaders_speed = (
        speed,
        leader.support,
        leader.rival_rpm * per_rpm,
        leader.rival_support,
        leader.smear,
        leader.error,
    )
    is_new = spectra is not own.spectra
    (again,) = _measured(
        spectra, chosen, angle, is_new, is_new and bool(own.packed_spectra), np.array([leaders_speed])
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
