"""Random histories of signals, which mix faults with changes and slips, held against the manual's promises.

    python -m tests.monitor.trials --histories 10000 --machines PATH

PATH is a second simulator, made without mbt's, which then makes every second history.
"""

import argparse
import functools
import runpy
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from scipy import signal

import mbt
from mbt.analysis.levels import measure

FS, G, START = 25_600, 9806.65, datetime(2015, 1, 5)
BEARING = mbt.Bearing(bpfo=3.066, bpfi=4.934, bsf=2.04, ftf=0.383)
RANK = {"ok": 0, "unknown": 1, "watch": 2, "plan": 3, "act": 4}
FAULTS = ("outer", "inner", "unbalance", "noise", "all")
GAINS = {"g": 1, "m/s^2": 9.80665, "mg": 1000, "mV": 100}


@dataclass(frozen=True)
class Visit:
    """The conditions of one visit."""

    speed: float = 1.0  # times the usual
    stated: float | None = 1.0  # times the true speed
    fs: int = FS
    axes: tuple[int, ...] = (0,)
    unit: str = "g"
    seconds: float = 1.5
    name: str = "DE"
    rail: float | None = None  # g, at which the first axis clips
    gain: float = 1.0  # of a sensor that is loose or wrongly set
    upset: str | None = None  # "knock", "settling", "stopped" or "flat"


@dataclass(frozen=True)
class Story:
    seed: int
    rpm: float
    interval: timedelta
    has_bearing: bool
    iso_class: str | None
    visits: tuple[Visit, ...]
    fault: str | None
    onset: int
    size: float  # 1 is the least that is serious
    speed_power: float  # that the machine's level follows
    neighbour: float | None  # the share of the fault at a second point
    idle_repair: int | None  # the visit before which a repair changes nothing
    changes: tuple[str, ...] = field(default=())


def _changed(visit, change, rng):
    choices = {
        "speed": {"speed": rng.choice([0.7, 0.8, 1.15, 1.3, 1.45])},
        "rate": {"fs": FS // 2 if visit.fs == FS else FS},
        "axes": {"axes": (0, 1, 2) if len(visit.axes) == 1 else [(0,), (0, 2), (1, 2)][rng.integers(3)]},
        "unit": {"unit": rng.choice(["m/s^2", "mg", "mV"])},
        "length": {"seconds": rng.choice([1.0, 3.0])},
        "mistyped": {"stated": rng.choice([0.1, 0.5, 0.8, 1.25, 2, 10])},
        "no speed": {"stated": None},
        "name": {"name": "de "},
        "clipping": {"rail": 0.6, "axes": (0, 1, 2)},
        "low": {"gain": rng.choice([0.1, 0.01])},
    }
    return replace(visit, **choices.get(change, {"upset": change}))


LASTING = ("speed", "rate", "axes", "unit", "length", "mistyped", "no speed", "name", "clipping")
PASSING = ("mistyped", "no speed", "knock", "settling", "stopped", "flat", "speed")
AFTER_ALARM = (*LASTING, "low", "stopped", "flat")


def story(seed):
    """A sound start, and in two of three stories a serious fault, which mostly begins with a change."""
    rng = np.random.default_rng([seed, 19])
    onset, fault = int(rng.integers(1, 7)), rng.choice(FAULTS) if seed % 3 else None
    visits = [Visit(fs=rng.choice([FS, FS // 2]), axes=(0, 1, 2) if rng.random() < 0.25 else (0,))]
    visits *= onset + 3 + int(rng.integers(0, 4))
    changes = []

    def change(name, first, stop=None):
        changes.append(f"{name} {first}:{stop}")
        draw = int(rng.integers(1 << 30))
        visits[first:stop] = [_changed(one, name, np.random.default_rng(draw)) for one in visits[first:stop]]

    if rng.random() < 0.8:
        change(rng.choice(LASTING), onset if rng.random() < 0.75 else int(rng.integers(1, len(visits))))
    if rng.random() < 0.4:
        name, at = rng.choice(PASSING), int(rng.integers(len(visits)))
        if at > 0 or onset > 1:  # A fault needs one earlier visit to be compared with.
            change(name, at, at + 1)
    if rng.random() < 0.4:
        # No measurement tells a machine that is ten times louder, through a sensor that reads ten times low.
        name = rng.choice(AFTER_ALARM)
        change("flat" if (name, fault) == ("low", "all") else name, onset + 3)
    return Story(
        seed=seed,
        rpm=rng.uniform(1400, 3400),
        interval=timedelta(hours=rng.choice([1, 24, 720]).item()),
        has_bearing=rng.random() < 0.8,
        iso_class="medium-flexible" if rng.random() < 0.5 else None,
        visits=tuple(visits),
        fault=fault,
        onset=onset,
        size=rng.uniform(1, 3),
        speed_power=rng.uniform(0, 2),
        neighbour=rng.choice([0.3, 0.9]) if fault in ("outer", "inner") and rng.random() < 0.3 else None,
        idle_repair=onset + 3 if fault and rng.random() < 0.25 else None,
        changes=tuple(changes),
    )


def own_simulator(seed, visit, rpm, seconds, part, size):
    """In any unit. A part's impacts have three times the RMS of the noise at a size of 1."""
    options = {"fs": FS, "rpm": rpm, "bearing": BEARING, "seconds": seconds, "seed": seed, "visit": visit}
    resonance = np.random.default_rng(seed).uniform(2500, 5000)  # so that the lower rate holds it too
    return mbt.simulate(
        part or "normal", snr_db=20 * np.log10(3 * size), resonance=resonance, **options
    ).samples


@functools.cache
def second_simulator(path):
    machine_class = runpy.run_path(path)["Machine"]

    def simulate(seed, visit, rpm, seconds, part, size):
        machine = machine_class(rpm, FS, seconds, seed=[seed, visit])
        if part:
            load = machine.hz if part == "inner" else None
            machine.impacts(BEARING.strike_orders[part] * machine.hz, size, load)
        return machine.x

    return simulate


class Recorder:
    """Makes and diagnoses the visits of a story. Those that its twins share are made once."""

    def __init__(self, told, simulate):
        self.told, self.simulate = told, simulate
        self.diagnoses, self.scale = functools.cache(self._diagnoses), functools.cache(self._scale)

    def _scale(self, axis):
        """The gain that gives an axis about 1 mm/s when sound, and its RMS then."""
        samples = self.simulate(3 * self.told.seed + axis, 99, self.told.rpm, 1.5, None, 1)
        (levels,) = measure(samples[None], FS, "g", [self.told.rpm])
        gain = (1.0, 0.7, 0.5)[axis] / levels.velocity_rms
        return gain, gain * levels.rms

    def _samples(self, number, axis, size):
        told, visit = self.told, self.told.visits[number]
        rng, rpm = np.random.default_rng([told.seed, number, axis]), told.rpm * visit.speed
        part = told.fault if size and told.fault in ("outer", "inner") else None
        gain, rms = self.scale(axis)
        x = gain * self.simulate(3 * told.seed + axis, number, rpm, visit.seconds, part, size or 1).astype(
            float
        )
        t, noise = np.arange(len(x)) / FS, rng.standard_normal(len(x))
        if told.fault == "unbalance":
            x += 8 * size * 2**0.5 * 2 * np.pi * rpm / 60 / G * np.sin(2 * np.pi * rpm / 60 * t)
        if told.fault == "noise":
            x += 7 * size * rms * noise
        if told.fault == "all" and size:
            x *= 7 * size
        x *= visit.speed**told.speed_power * rng.uniform(0.9, 1.1) * visit.gain
        if visit.upset == "knock":
            x += 100 * rms * (t > 0.5) * np.exp(-200 * abs(t - 0.5)) * np.cos(5000 * (t - 0.5))
        if visit.upset == "settling":
            x += 60 * rms * np.exp(-t / 0.15)
        if visit.upset in ("stopped", "flat"):
            x = noise * rms * (0.02 if visit.upset == "stopped" else 0)
        if visit.fs < FS:
            x = signal.resample_poly(x, 1, 2)
        if visit.rail and axis == 0:
            rail = visit.rail * rms / 0.05
            x = x.clip(-rail, rail)
        return x * GAINS[visit.unit]

    def _diagnoses(self, number, size, is_neighbour=False):
        told, visit = self.told, self.told.visits[number]
        return mbt.diagnose(
            [mbt.Recording(self._samples(number, axis, size), channel="xyz"[axis]) for axis in visit.axes],
            fs=visit.fs,
            rpm=visit.stated and round(told.rpm * visit.speed * visit.stated),
            bearing=BEARING if told.has_bearing else None,
            unit=visit.unit,
            iso_class=told.iso_class,
            asset="pump",
            point="NDE" if is_neighbour else visit.name,
            time=START + number * told.interval,
        )

    def replay(self, folder, onset, size):
        """The diagnoses of the first point, and each point's status, after each visit."""
        told, path = self.told, Path(folder, f"{self.told.seed}.db")
        sizes = [size if told.fault and number >= onset else 0 for number in range(len(told.visits))]
        visits = [self.diagnoses(number, each) for number, each in enumerate(sizes)]
        history, recordings = mbt.History(path), [one for axes in visits for one in axes]
        if told.neighbour:
            for number, each in enumerate(sizes):
                recordings += self.diagnoses(number, each * told.neighbour, True)
        history.add(recordings)
        if told.idle_repair:
            history.repaired("pump", START + (told.idle_repair - 0.5) * told.interval)
        statuses = [
            {one.point.upper(): one for one in history.status(START + number * told.interval)}
            for number in range(len(visits))
        ]
        path.unlink()
        return visits, statuses


def _is_heard(visit):
    return visit.upset not in ("stopped", "flat") and visit.gain == 1


def _rise(axes, first):
    """Of the RMS on any axis that the first visit had, where their units convert."""
    usual = {
        one.channel: one.levels.rms / GAINS[one.unit] for one in first if one.levels and one.unit != "mV"
    }
    alike = [one for one in axes if one.levels and one.unit != "mV" and one.channel in usual]
    return max(
        (np.linalg.norm(one.levels.bands) / GAINS[one.unit] / usual[one.channel] for one in alike), default=0
    )


def broken(told, recorder, folder):
    """The names of the promises and targets that a story breaks, and of those that it put to the test."""
    visits, statuses = recorder.replay(folder, told.onset, told.size)
    urgencies = [RANK[points["DE"].urgency] for points in statuses]
    outcomes = {}

    def check(name, holds):
        outcomes[name] = outcomes.get(name, True) and bool(holds)

    heard = [number for number, visit in enumerate(told.visits) if _is_heard(visit)]
    for number, (visit, axes) in enumerate(zip(told.visits, visits, strict=True)):
        if urgencies[number] == RANK["ok"]:
            check("promise 1", any(0 <= number - each <= 2 for each in heard))
            if visit.upset != "stopped" and not all(one.stopped for one in axes):
                check("promise 1", _is_heard(visit) and visit.unit != "mV")
                check("promise 1", all(one.levels and (one.zone or not told.iso_class) for one in axes))
                judged = (one.label == "normal" or one.findings or one.stopped or one.muffled for one in axes)
                check("promise 1", not told.has_bearing or (visit.stated and all(judged)))
        is_named_or_high = any(one.faults or one.zone in ("C", "D") for one in axes)
        has_baseline = heard[0] == 0 and not all(one.stopped for one in visits[0])
        if is_named_or_high or (has_baseline and _rise(axes, visits[0]) >= 4):
            check("promise 2", urgencies[number] > RANK["ok"])
    if not told.fault:
        check("a sound point stays under plan", max(urgencies) < RANK["plan"])
        return outcomes

    showing = [number for number in heard if number >= told.onset]
    check("a serious fault is never ok", all(urgencies[number] > RANK["ok"] for number in showing))
    if len(showing) >= 3 and (told.idle_repair or 99) > showing[2]:
        third = urgencies[showing[2]]
        check("a serious fault is plan or act by its third visit", third >= RANK["plan"])
        if third >= RANK["plan"] and not told.idle_repair:
            check("promise 4", min(urgencies[showing[2] :]) >= RANK["watch"])
        if (
            third >= RANK["plan"]
            and told.idle_repair
            and told.visits[told.onset + 2 :][:2] == (told.visits[told.onset],) * 2
        ):
            check("promise 4", urgencies[told.idle_repair] >= RANK["plan"])
        if told.neighbour and third >= RANK["plan"] and statuses[showing[2]]["DE"].fault == told.fault:
            neighbour = statuses[showing[2]]["NDE"]
            if told.neighbour > 0.5:
                check("promise 5", neighbour.urgency != "ok" and not neighbour.heard_from)
            else:
                check("promise 5", neighbour.urgency == "watch" and "hears point DE" in neighbour.reason)

    is_earlier = told.seed % 2 == 0 and told.onset > heard[0] + 1
    onset, size = (told.onset - 1, told.size) if is_earlier else (told.onset, 2 * told.size)
    for points, twins in zip(statuses, recorder.replay(folder, onset, size)[1], strict=True):
        worst, twins_worst = (max(RANK[one.urgency] for one in each.values()) for each in (points, twins))
        check("promise 3", twins_worst >= worst)
    return outcomes


def trial(seed, machines=None):
    told = story(seed)
    simulate = second_simulator(machines) if machines and seed // 6 % 2 else own_simulator
    with tempfile.TemporaryDirectory() as folder:
        return broken(told, Recorder(told, simulate), folder)


def main():
    from joblib import Parallel, delayed

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--histories", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--machines", metavar="PATH")
    parser.add_argument("--workers", type=int, default=-1)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.histories)
    results = Parallel(arguments.workers)(delayed(trial)(seed, arguments.machines) for seed in seeds)
    tried = Counter(name for outcomes in results for name in outcomes)
    for name, count in sorted(tried.items()):
        failed = [seed for seed, outcomes in zip(seeds, results, strict=True) if not outcomes.get(name, True)]
        print(f"{name}: holds in {count - len(failed):,} of {count:,}", *failed[:40])


if __name__ == "__main__":
    # Workers can find a cached function only in a module that they can import.
    from tests.monitor import trials

    trials.main()
