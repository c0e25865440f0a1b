"""Measure: the speed, each candidate's comb and the levels of a stretch. It knows nothing of verdicts."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mbt.analysis import levels
from mbt.analysis import spectra as stored
from mbt.core.answer import Line, record
from mbt.core.machine import Rate
from mbt.models.builtin import known, tracking
from mbt.models.builtin.measurement import SMEARED, Cover, MeasuredComb, Measurement
from mbt.models.builtin.setting import Kinematics, Setting, Speed, setting
from mbt_kernels.arrays import Array, on_gpu, to_host
from mbt_kernels.envelope import bank, combs, cpu, gpu, gpu_searches, hiding
from mbt_kernels.envelope import speed as shaft_speed
from mbt_kernels.envelope.order_map import COLUMN, Measures
from mbt_kernels.envelope.peaks import LINE, MAINS_HZ
from mbt_kernels.survey import Survey
from mbt_kernels.survey import cpu as cpu_survey
from mbt_kernels.survey import gpu as gpu_survey

_SMOOTH = 0.2  # share of a swell's amplitude that its third harmonic and its sidebands stay under
_CLEAR_TONE = 30.0  # an SNR that noise never reaches
_MEAN_LOBE = 3  # bins that hold what is left of the mean
_HUM_SKIRT, _MAINS_ERROR = 5, 0.004  # bins to either side of a tall line, and a share of its frequency
_LEAST_SHARE = 0.01  # keeps a depth finite
_SMALL_TABLES = Survey._fields.index("cells")
Row = tuple[Any, ...]  # one recording's part of each of those
_LINE_CELLS = {
    load: [COLUMN[name] for name in ("line", f"{load} below", f"{load} above")] for load in ("cage", "shaft")
}


class Networks(NamedTuple):
    """The one network that judges the combs, for each device."""

    on_host: cpu_survey.Network
    on_gpu: gpu_survey.Network


class Wanted(NamedTuple):
    """Beside the measurements themselves."""

    networks: Networks | None = None  # Without them, no comb's logit means anything.
    spectra: bool = False
    packed_spectra: bool = False

    @property
    def host_network(self) -> cpu_survey.Network | None:
        return self.networks.on_host if self.networks else None


def _host_spectra(samples: Array, grid: bank.Grid, angle: np.ndarray | None) -> bank.Spectra:
    return (
        gpu.spectra(samples, grid, angle).on_host() if on_gpu(samples) else cpu.spectra(samples, grid, angle)
    )


def _surveyed(
    samples: Array, chosen: Setting, angle: np.ndarray | None, wanted: Wanted
) -> tuple[bank.Spectra, Survey]:
    if not on_gpu(samples):
        return cpu_survey.of_samples(samples, chosen.sought, wanted.host_network, angle)
    spectra = gpu.spectra(samples, chosen.grid, angle)
    if wanted.networks is None or not gpu_searches.pay_for(spectra.snr):
        spectra = spectra.on_host()
        return spectra, cpu_survey.of_spectra(spectra, chosen.sought, wanted.host_network)
    survey = gpu_survey.of_spectra(spectra, chosen.sought, wanted.networks.on_gpu)
    if wanted.spectra:
        survey = survey._replace(images=to_host(survey.images))
    return spectra.on_host() if wanted.spectra or wanted.packed_spectra else spectra, survey


def _copied(spectra: bank.Spectra, item: int) -> bank.Spectra:
    """Out of the workspace."""
    one = bank.Spectra(*(part[item : item + 1] for part in spectra))
    return one._replace(lines=one.lines.copy(), snr=one.snr.copy(), power=one.power.copy())


def _combs(
    chosen: Setting, combs: list[list[float]], measures: list[list[float]], floors: list[list[float]],
    logits: list[float], is_smeared: bool, share: float,
) -> tuple[MeasuredComb, ...]:  # fmt: skip
    """From one recording's rows of a survey. share: of the noise, that is the machine's own."""
    hertz, drowning, measured = chosen.hertz, math.sqrt(1 / max(share, _LEAST_SHARE) ** 2 - 1), []
    for candidate, comb, lines, floor, logit in zip(
        chosen.parts.candidates, combs, measures, floors, logits, strict=True
    ):
        (rate, misfit, _, masked, _, divisor), (noise, bursts, hump, _, _) = comb, floor
        # A smeared line must stand clear in each of the bins that it wanders over.
        smear = noise * math.sqrt(shaft_speed.SMEAR_REACH * rate) if is_smeared else 0.0
        cover = record(Cover, (noise, smear, max(bursts, hump), noise * drowning))
        score, loud_score = lines[0], lines[1]
        clarity = math.sqrt(score * loud_score) if loud_score > score else score
        lines = record(Measures, lines)
        own = (
            candidate,
            rate * hertz,
            divisor,
            divisor > 1,
            misfit,
            masked * hertz,
            logit,
            lines,
            clarity,
            cover,
        )
        measured.append(record(MeasuredComb, own))
    return tuple(measured)


def _has_own_tone(snr: np.ndarray, hertz: float) -> bool:
    """With no speed to go by, any clear line of the signal may be the shaft's, unless it is the mains'."""
    tones = (_MEAN_LOBE + np.flatnonzero(snr[_MEAN_LOBE:] > _CLEAR_TONE)) * hertz
    for mains in MAINS_HZ:
        from_hum = np.abs(tones - mains * np.maximum(1, np.rint(tones / mains)))
        tones = tones[from_hum > _HUM_SKIRT * hertz + _MAINS_ERROR * tones]
    return len(tones) > 0


def _measured(
    spectra: bank.Spectra, survey: Survey, chosen: Setting, angle: np.ndarray | None, wanted: Wanted
) -> list[Measurement]:
    grid, hertz = chosen.grid, chosen.hertz
    packed = stored.packed(spectra, grid, chosen.length) if wanted.packed_spectra else None
    measured = []
    for item, row in enumerate(_rows(survey)):
        lines, row, own, place = _settled(spectra, survey, item, row, chosen, wanted)
        speeds, (bandwidth, relief, share), _, _, own_combs, measures, floors, logits = row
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
            combs=_combs(
                chosen, own_combs, measures, floors, logits, smear > SMEARED, 1.0 if shaft_shows else share
            ),
            images=own.images[place],
            cells=own.cells[place],
            amplitudes=own.amplitudes[place],
            lines=lines,
            angle=angle,
            spectra=_copied(spectra, item) if wanted.spectra else None,
            packed_spectra=packed[item] if packed else None,
        )
        measured.append(measurement)
    return measured


def _rows(survey: Survey) -> Iterator[Row]:
    """Each recording's part of the small tables, as lists."""
    return zip(*map(np.ndarray.tolist, survey[:_SMALL_TABLES]), strict=True)


def _settled(
    spectra: bank.Spectra, survey: Survey, item: int, row: Row, chosen: Setting, wanted: Wanted
) -> tuple[tuple[Line, ...], Row, Survey, int]:
    """The lines of the machine's other parts, and the recording's row, survey and place in that.

    It is searched again if those lines tell its speed, and if they must be taken out of the way.
    """
    place, is_open = item, chosen.is_range and not row[0][shaft_speed.SUPPORT]
    if is_open and chosen.shaft.certainty == 0:
        speeds = known.settled_speed(spectra, item, chosen.known, chosen.shaft)
        if speeds is not None:
            alone = spectra.on_host(slice(item, item + 1))
            survey = cpu_survey.of_spectra(alone, chosen.sought, wanted.host_network, speeds[None])
            (row,), place, is_open = _rows(survey), 0, False
    speeds, _, sources, noise, *_ = row
    lines, unexplained = list[Line](), None
    if not is_open:  # Otherwise they could lie anywhere.
        lines, unexplained = known.lines_of(
            chosen.known, sources, spectra.snr, item, speeds[shaft_speed.SPEED], chosen.hertz
        )
    if unexplained is not None:
        alone = spectra.on_host(slice(item, item + 1))
        survey = cpu_survey.of_spectra(
            alone, chosen.sought, wanted.host_network, np.array([speeds]), unexplained[None]
        )
        (row,), place = _rows(survey), 0
    return (*lines, *known.noise_lines(chosen.known, noise)), row, survey, place


def _at_speeds(
    spectra: bank.Spectra, chosen: Setting, angle: np.ndarray | None, wanted: Wanted, shafts: np.ndarray
) -> Measurement:
    """Of one stretch on the host. shafts: as `speed.find` gives them."""
    survey = cpu_survey.of_spectra(spectra, chosen.sought, wanted.host_network, shafts)
    return _measured(spectra, survey, chosen, angle, wanted)[0]


def measure(
    samples: Array,
    fs: float,
    speed: Speed | None,
    parts: Kinematics,
    wanted: Wanted,
    angle: np.ndarray | None = None,
    rates: tuple[Rate, ...] = (),
) -> tuple[list[Measurement], levels.Spectra]:
    """Of each row of `samples`, (n, time). Without an `angle`, a speed that seems to change is tracked."""
    length = samples.shape[1]
    chosen = setting(length, fs, speed, parts, rates)
    spectra, survey = _surveyed(samples, chosen, angle, wanted)
    measured = _measured(spectra, survey, chosen, angle, wanted)
    per_power = 4 / (length * chosen.grid.size)
    overall = levels.Spectra(spectra.power, to_host(spectra.scales), per_power, chosen.hertz, length / fs)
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
            again = _host_spectra(samples[item : item + 1], tracked.grid, course.angle)
        if (shafts := tracking.shafts_if_sharper(again, tracked, course)) is not None:
            measured[item] = _at_speeds(again, tracked, course.angle, wanted, shafts)
    return measured, overall


def at_speed_of(leader: Measurement, own: Measurement, samples: Array, networks: Networks) -> Measurement:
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
        spectra = _host_spectra(samples, chosen.grid, angle)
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
    wanted = Wanted(networks, is_new, is_new and bool(own.packed_spectra))
    again = _at_speeds(spectra, chosen, angle, wanted, np.array([leaders_speed]))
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
    if weights is not None:
        amplitudes = amplitudes**2 * (weights + 0.1 * weights.mean())
    loudness = amplitudes.tolist()
    return loudness.index(max(loudness))  # NumPy's argmax would hand the GIL to another thread.


def lines_found(measured: Measurement, index: int, band: int) -> tuple[int, int]:
    """How many of a comb's harmonics, and of their sidebands, stand clear in any wavelet of a band."""
    views = measured.cells[index][:, band : bank.ENVELOPES : bank.BANDS]
    is_clear = (np.maximum.reduce(views, axis=1) >= LINE).tolist()
    line, below, above = [sum(is_clear[cell :: len(COLUMN)]) for cell in _LINE_CELLS[_load(measured, index)]]
    return line, below + above


def _load(measured: Measurement, index: int) -> str:
    """What carries a candidate's defect through the load zone."""
    return "cage" if measured.combs[index].candidate.part == "ball" else "shaft"


def is_smooth(measured: Measurement, index: int) -> bool:
    """Whether a comb is a swell's: its harmonics die away after the second, and it has no sidebands."""
    cells = measured.cells[index][:, bank.WIDE].reshape(combs.HARMONICS, len(COLUMN), bank.BANDS)
    cells = cells[..., cells[0, COLUMN["line"]].argmax()]
    first, _, third, fourth = cells[:, COLUMN["line"]].tolist()
    load = _load(measured, index)
    sideband = max(cells[0, COLUMN[f"{load} below"]], cells[0, COLUMN[f"{load} above"]])
    limits = (third, _SMOOTH), (fourth, _SMOOTH**2), (sideband, _SMOOTH)
    return all(snr < max(LINE, first * share**2) for snr, share in limits)
