"""How often the built-in model is right. On a real rig its calibration is fitted on the other rigs alone."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mbt.analysis.noise import SLOPES, add_noise, noise
from mbt.api import diagnose
from mbt.core.answer import NORMAL
from mbt.core.bearing import CATALOGUE, PARTS, Bearing
from mbt.core.diagnosis import Diagnosis
from mbt.core.recording import Recording
from mbt.core.status import OK, PLAN
from mbt.models.builtin import BuiltinModel, shipped
from mbt.models.builtin.evidence import OrderEvidence
from mbt.research.builtin import calibration, promises, replays
from mbt.research.cases import Case
from mbt.simulator import Simulation, simulate

Row = dict[str, Any]  # "measure", "value", "of", "target" and "met"; the last two are None without a target
Mask = np.ndarray  # one truth value for each recording
_RATES = (8_000, 12_000, 20_000, 25_600, 48_000)


def _row(measure: str, value: float, of: int | None, least: float = -1, most: float = -1) -> Row:
    target = met = None
    if least >= 0:
        target, met = f"at least {least:g}", bool(value >= least)
    elif most >= 0:
        target, met = f"at most {most:g}", bool(value <= most)
    return {"measure": measure, "value": value, "of": of, "target": target, "met": met}


def _count(measure: str, hits: Mask, among: Mask, **share: float) -> Row:
    """A target is a share of `among`."""
    total = int(np.broadcast_to(among, hits.shape).sum())
    bounds = {
        side: (np.ceil if side == "least" else np.floor)(round(each * total, 6))
        for side, each in share.items()
    }
    return _row(measure, int((hits & among).sum()), total, **bounds)


class Bench:
    """The real recordings of a data folder, and of a folder of other rigs."""

    def __init__(self, folder: Path, rigs: Path | None = None, model: BuiltinModel | None = None) -> None:
        self.model, self.cases = model or shipped(), calibration.labelled(folder, rigs)
        self.observed = calibration.observations(self.model, self.cases)
        self.truth, self.rig, self.grade = (np.array([case[at] for case in self.cases]) for at in (1, 2, 3))
        self.healthy, self.first = self.truth == NORMAL, ~np.isin(self.grade, ("more", calibration.LIFE))
        self.clear = self.first & ~self.healthy & ((self.grade == "clear") | (self.rig != "cwru"))
        self.calibrated = functools.cache(
            functools.partial(calibration.leaving_out, self.model, self.observed)
        )
        self.given = self.labels(np.ones(len(self.cases), bool))

    def labels(
        self,
        chosen: Mask,
        replay: replays.Replay = lambda same: same,
        model: Callable[[str], BuiltinModel] | None = None,
    ) -> np.ndarray:
        """Empty for the recordings that are not chosen. `model` gives the one for each rig."""
        return np.array(
            [
                diagnose(replay(case.recording), model=(model or self.calibrated)(case.rig))[0].label
                if wanted
                else ""
                for case, wanted in zip(self.cases, chosen, strict=True)
            ]
        )

    def rigs(self, given: np.ndarray | None = None) -> Iterator[Row]:
        given, truth, healthy = self.given if given is None else given, self.truth, self.healthy
        right, faulty, normal = given == truth, np.isin(given, PARTS), given == NORMAL
        unclear = self.first & ~healthy & ~self.clear
        adi = (self.rig == "adi") & np.array([case.recording.rpm != 600 for case in self.cases])
        yield _count("CWRU, HIT and MFPT, clear faults: right part", right, self.clear, least=66 / 68)
        yield _count("CWRU, HIT and MFPT, clear faults: normal", normal, self.clear, most=0)
        yield _count(
            "CWRU, faults that envelopes hardly show: wrong part", faulty & ~right, unclear, most=4 / 16
        )
        yield _count("CWRU, faults that envelopes hardly show: normal", normal, unclear)
        yield _count("CWRU, HIT and IMS, healthy: called faulty", faulty, self.first & healthy, most=0)
        yield _count("CWRU, HIT and IMS, healthy: normal", normal, self.first & healthy, least=33 / 39)
        yield _count("ADI, race faults: right part", right, adi & np.isin(truth, PARTS[:2]), least=42 / 48)
        yield _count("ADI, race faults: normal", normal, adi & np.isin(truth, PARTS[:2]))
        yield _count("ADI, healthy: called faulty", faulty, adi & healthy, most=2 / 84)
        yield _count("ADI, healthy: normal", normal, adi & healthy, least=34 / 84)
        yield _count("ADI, ball faults: normal", normal, adi & (truth == "ball"), most=10 / 24)
        life = self.grade == calibration.LIFE
        yield _count("IMS life test, before the onset: called faulty", faulty, life & healthy, most=0.005)
        yield _count("IMS life test, after it: right part", right, life & ~healthy)
        yield _count("IMS life test, after it: normal", normal, life & ~healthy)
        yield _count(
            "Faults from the field: normal or refused",
            normal | (given == "bad-data"),
            self.rig == "field",
            most=0,
        )

    def sensors(self) -> Iterator[Row]:
        """ADI's files, whose three rows are the axes of one sensor."""
        files = defaultdict[str | None, list[Case]](list)
        for case in self.cases:
            if case.rig == "adi" and case.recording.rpm != 600:
                files[case.recording.source].append(case)
        results = [
            diagnose([case.recording for case in axes], point="ADI", model=self.calibrated("adi"))[0]
            for axes in files.values()
        ]
        truth = np.array([axes[0].truth for axes in files.values()], str)
        label = np.array([result.label for result in results], str)
        urgency = np.array([result.urgency for result in results], str)
        wrong = np.array(
            [bool({*one.faults} - {part}) for one, part in zip(results, truth, strict=True)], bool
        )
        races, sound = np.isin(truth, PARTS[:2]), truth == NORMAL
        yield _count("ADI by sensor, race faults: right part", label == truth, races, least=14 / 16)
        yield _count("ADI by sensor, race faults: ok", urgency == OK, races)
        yield _count("ADI by sensor, faults: wrong part", wrong, ~sound, most=0)
        yield _count("ADI by sensor, healthy: plan", urgency == PLAN, sound, most=1 / 28)
        yield _count("ADI by sensor, healthy: ok", urgency == OK, sound, least=18 / 28)
        yield _count("ADI by sensor, ball faults: ok", urgency == OK, truth == "ball", most=4 / 8)

    def ablation(self) -> list[Row]:
        """What the network adds over a constant, and the calibration over the network."""
        everything, alone = np.ones(len(self.cases), bool), self.model.calibrated(calibration.NETWORK_ALONE)
        models: dict[str, Callable[[str], BuiltinModel]] = {
            "constant": functools.partial(self.calibrated, network=False),
            "network": lambda _: alone,
        }
        constant, network = (self.rigs(self.labels(everything, model=each)) for each in models.values())
        columns = {"Of": "of", "As shipped": "value"}
        rows = [
            {"Measure": row["measure"], **{name: row[key] for name, key in columns.items()}}
            | {"A constant for the network": without["value"], "No calibration": bare["value"]}
            for row, without, bare in zip(self.rigs(), constant, network, strict=True)
        ]
        for name, replay in (
            ("Speed stated 15% low", replays.stated(0.85)),
            ("Speed stated 15% high", replays.stated(1.15)),
        ):
            labels = [self.labels(self.clear, replay, each) for each in (None, *models.values())]
            wrong = [int((np.isin(each, PARTS) & (each != self.truth)).sum()) for each in labels]
            rows.append(
                dict(zip(rows[0], (f"{name}: wrong part", int(self.clear.sum()), *wrong), strict=True))
            )
        return rows

    def replayed(self, seed: int = 0) -> Iterator[Row]:
        """The clear faults that are named as recorded, under what a plant does to a recording."""
        truth, named, rng = self.truth, self.clear & (self.given == self.truth), np.random.default_rng(seed)

        def under(*changes: replays.Replay, among: Mask = named) -> np.ndarray:
            return np.array([self.labels(among, change) for change in changes])

        estimate, sized = Bearing.estimate("6205"), named & np.isin(self.rig, ("cwru", "hit"))
        guessed = under(lambda one: replace(one, bearing=estimate), among=sized)
        yield _count("Only the designation's estimate: right part", guessed == truth, sized, least=0.95)
        for measure, changes, least in (
            ("Speed stated 3% off", [replays.stated(0.97), replays.stated(1.03)], 0.97),
            ("A ramp of ±12%, no tacho", [replays.RAMP], 0.9),
            ("Hunting by ±4%, no tacho", [replays.HUNTING], 0.9),
            ("A 2:1 run-up with a tacho", [replays.RUN_UP], 0.97),
            ("A range of ±20% for a steady speed", [replays.ranged(each) for each in (0.9, 1.0, 1.15)], 0.9),
            ("24.7 revolutions", [replays.short], None),
            ("Sampled at 6.4 kHz", [replays.sampled(6400)], None),
            ("Sampled at 3.2 kHz", [replays.sampled(3200)], None),
            ("As velocity", [replays.filtered(1)], None),
        ):
            target = {} if least is None else {"least": least}
            yield _count(f"{measure}: right part", under(*changes) == truth, named, **target)
        noisy = under(lambda one: replace(one, samples=add_noise(one.samples, -4, rng)), among=self.clear)
        yield _count("In white noise at -4 dB: right part", noisy == truth, named)
        yield _count("All clear faults in that noise: normal", noisy == NORMAL, self.clear, most=0)
        ranges = [replays.within(1 / width**share, width) for width in (4, 6) for share in (0.1, 0.5, 0.9)]
        wide = under(*ranges, among=self.clear)
        yield _count("All clear faults, in ranges of 1:4 and 1:6: normal", wide == NORMAL, self.clear, most=0)
        yield _count("The same: wrong part", np.isin(wide, PARTS) & (wide != truth), self.clear)
        off = under(*(replays.stated(1 + error) for error in (-0.2, -0.15, -0.1, 0.1, 0.15, 0.2)))
        yield _count(
            "Speed stated 10 to 20% off: wrong part", np.isin(off, PARTS) & (off != truth), named, most=0.03
        )
        yield _count("Speed stated 10 to 20% off: normal", off == NORMAL, named, most=0)
        for measure, change in (
            ("A coast-down to half speed", replays.COAST_DOWN),
            ("Behind a 500 Hz filter, with 1% of noise", replays.filtered(0, 500, 0.01)),
            ("As displacement, with 0.1% of noise", replays.filtered(2, None, 0.001)),
            ("As velocity up to 1 kHz, with 0.1% of noise", replays.filtered(1, 1000, 0.001)),
        ):
            yield _count(f"{measure}: normal", under(change) == NORMAL, named, most=0)
        moved = under(
            lambda one: replace(one, samples=1e3 * (50 * one.samples.std() - one.samples)), among=self.first
        )
        yield _count("Gain, sign and offset: labels changed", moved != self.given, self.first, most=0)


def _conditions(rng: np.random.Generator) -> dict[str, Any]:
    rpm = float(rng.uniform(600, 3600))
    bearing = list(CATALOGUE.values())[rng.integers(len(CATALOGUE))]
    seconds = rng.uniform(30, 120) * 60 / rpm
    return {"fs": float(rng.choice(_RATES)), "rpm": rpm, "bearing": bearing, "seconds": seconds}


def bearingless(rng: np.random.Generator) -> Recording:
    """Noise, with tones, mains and gear mesh. It shares no code with the simulator that trained the model."""
    fs, rpm, bearing, seconds = _conditions(rng).values()
    time, shaft = np.arange(int(fs * seconds)) / fs, rpm / 60

    def tone(hz: float, decibels: float = 20) -> np.ndarray:
        height = 10 ** (rng.uniform(-20, decibels) / 20)
        if hz >= fs / 2:
            height = 0.0
        return height * np.sin(2 * np.pi * (hz * time + rng.random()))

    samples = noise(time.shape, str(rng.choice(list(SLOPES))), rng)
    if rng.random() < 0.5:
        samples += sum(tone(rng.uniform(5, fs / 2)) for _ in range(rng.integers(1, 9)))
    if rng.random() < 0.5:
        samples += sum(tone(order * shaft) / order for order in range(1, rng.integers(2, 13)))
    if rng.random() < 0.5:
        mains = rng.choice([50, 60])
        samples += sum(tone(order * mains) / order for order in range(1, rng.integers(2, 16)))
        samples += tone(rng.uniform(0.1, 0.45) * fs) * (1 + rng.random() * np.cos(4 * np.pi * mains * time))
    if rng.random() < 0.5:
        teeth = rng.integers(13, 80)
        wobble = 1 + sum(tone(order * shaft, -8) for order in range(1, 5))
        samples += wobble * sum(tone(order * teeth * shaft) for order in (1, 2, 3))
    return Recording(samples, fs, rpm=rpm * rng.uniform(0.98, 1.02), bearing=bearing)


def simulated(count: int = 1000, seed: int = 0, model: BuiltinModel | None = None) -> Iterator[Row]:
    """count: records without a bearing fault. The other rows use 0.3 times as many."""
    rng, few = np.random.default_rng([seed, 1]), max(1, round(0.3 * count))
    alarms = sum(bool(diagnose(bearingless(rng), model=model)[0].faults) for _ in range(count))
    yield _row("Noise, tones, mains and gear mesh called faulty", alarms, count, most=2 * count / 1000)

    def machine(fault: str, **options: Any) -> Simulation:
        return simulate(fault, seed=int(rng.integers(2**62)), **_conditions(rng), **options)

    alarms = sum(bool(diagnose(machine(NORMAL, harsh=True), model=model)[0].faults) for _ in range(few))
    yield _row("Harsh simulated healthy machines called faulty", alarms, few)

    cleared = sum(diagnose(machine(NORMAL), model=model)[0].label == NORMAL for _ in range(few))
    yield _row("Simulated healthy machines called normal", cleared, few)
    cleared = sum(diagnose(machine(NORMAL, stopped=True), model=model)[0].label == NORMAL for _ in range(few))
    yield _row("Simulated stopped machines called normal", cleared, few, most=0)
    drifting = [simulate(PARTS[index % 3], snr_db=3, drift=0.24, seed=seed + index) for index in range(few)]
    labels = [result.label for result in diagnose(drifting, model=model)]
    named = sum((label,) == record.faults for label, record in zip(labels, drifting, strict=True))
    yield _row("Simulated faults at 3 dB whose speed swings by ±12%: right part", named, few)
    yield _row("The same: normal", labels.count(NORMAL), few)

    in_band, overlaps = [], []
    for index in range(few):
        record = machine(PARTS[index % 3], snr_db=rng.uniform(-8, 12))
        (result,) = diagnose(record, model=model, explain=True)
        if result.faults == record.faults and isinstance(result.evidence, OrderEvidence):
            in_band.append(result.evidence.band[0] <= record.resonance <= result.evidence.band[1])
            overlaps.append(_overlap(result.evidence, record))
    yield _row("Simulated faults at -8 to 12 dB: right part", len(in_band), few)
    yield _row(
        "Of those, the band holds the resonance", sum(in_band), len(in_band), round(0.9 * len(in_band), 1)
    )
    shares = np.mean(overlaps or [(0, 0)], axis=0)
    yield _row("Share of TST on tokens that hold a harmonic of the fault", round(float(shares[0]), 3), None)
    yield _row("The same by chance", round(float(shares[1]), 3), None)


def promised(count: int = 1000, seed: int = 0, model: BuiltinModel | None = None) -> Iterator[Row]:
    """count: machines of each kind."""
    rng = np.random.default_rng([seed, 2])

    def diagnosed(draw: promises.Draw, **changes: Any) -> list[Diagnosis]:
        return [diagnose(replace(draw(rng), **changes), model=model)[0] for _ in range(count)]

    for name, draw in (
        ("at whole orders", promises.at_whole_order),
        ("in ranges of up to 1:6", promises.in_wide_range),
    ):
        results = diagnosed(draw)
        yield _row(f"Plain faults {name}: normal", sum(one.label == NORMAL for one in results), count, most=0)
        yield _row("The same: wrong part", sum(bool({*one.faults} - {one.source}) for one in results), count)
    for name, draw in (
        ("Chipped teeth", promises.chipped_tooth),
        ("Slapping belts", promises.slapping_belt),
        ("Humming inverters", promises.humming_inverter),
    ):
        blamed = sum(bool(one.faults) for one in diagnosed(draw))
        yield _row(f"{name}: called a bearing part", blamed, count, most=count // 20)
        ordered = sum(one.urgency == PLAN for one in diagnosed(draw, bearing=None))
        yield _row("The same with no bearing given: plan", ordered, count, most=count // 20)
    yield _row(
        "The same machines, sound: normal",
        sum(one.label == NORMAL for one in diagnosed(promises.sound)),
        count,
    )


def _overlap(evidence: OrderEvidence, record: Simulation) -> tuple[float, float]:
    """TST's share, and a uniform map's, on tokens with a line of 13 dB at a true harmonic, once whitened."""
    picture = evidence.order_map
    assert picture and evidence.shaft_hz and evidence.target
    bands, harmonics = picture.relevance.shape
    hz = picture.orders.reshape(harmonics, -1) * evidence.shaft_hz
    true = record.strike_hz[evidence.target] * np.arange(1, harmonics + 1)[:, None]
    levels = picture.image[:2].max(axis=0).reshape(bands, harmonics, -1)
    holds = ((levels >= 13) & (np.abs(hz / true - 1) < 0.02)).any(axis=-1)
    return float(picture.relevance[holds].sum()), float(holds.mean())
