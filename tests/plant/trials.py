"""Random machines with gears, a belt, vanes and a motor, whose faults a history must name.

    python -m tests.plant.trials --machines PATH --each 100

PATH is a simulator made without mbt's. Without it, mbt's own makes the machines.
"""

import argparse
import functools
import math
import runpy
import tempfile
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

import mbt

KINDS = ("gear", "belt", "vane", "electrical", "cage", "noise")
PARTS = ("inner", "outer", "ball")
BEARINGS = (
    mbt.Bearing(bpfo=3.066, bpfi=4.934, bsf=2.04, ftf=0.383),
    mbt.Bearing.from_name("6205"),
    mbt.Bearing.from_geometry(17, 12, 84),
)
SOUND_VISITS, FAULTY_VISITS, FS, SECONDS = 4, 3, 25_600, 4
START, MONTH = datetime(2020, 1, 1), timedelta(days=30)


class Drive:
    """One random machine, and its description."""

    def __init__(self, seed):
        self.seed, self.rng = seed, np.random.default_rng([seed, 21])
        rng = self.rng
        self.poles, self.has_inverter = int(rng.choice([2, 4, 4, 6])), bool(rng.random() < 0.5)
        self.slip = rng.uniform(0.008, 0.03)
        self.supply = rng.uniform(35, 55) if self.has_inverter else 50
        self.teeth = [int(rng.integers(17, 31)), int(rng.integers(32, 90))]
        self.pulleys = [int(rng.integers(120, 200)), int(rng.integers(200, 400))]
        self.belt, self.vanes = int(rng.integers(1500, 2400)), int(rng.integers(3, 9))
        self.bearing = BEARINGS[rng.integers(len(BEARINGS))]
        self.size, self.variant = rng.uniform(0.7, 1.5), int(rng.integers(3))
        shafts = {
            "motor": {"poles": self.poles, "inverter": self.has_inverter, "vanes": self.vanes},
            "wheel": {"from": "motor", "teeth": self.teeth},
            "fan": {"from": "motor", "pulleys": self.pulleys, "belt": self.belt},
        }
        machine = {"shafts": shafts, "points": {"DE": {"bearing": self.bearing, "unit": "g"}}}
        self.plant = mbt.Plant({"mains": 50, "machines": {"drive": machine}})

    def speeds(self, visit):
        """The supply in Hz and the speed in rpm. An inverter is set a little differently at each visit."""
        change = np.random.default_rng([self.seed, visit]).uniform(0.97, 1.03) if self.has_inverter else 1
        return self.supply * change, self.supply * change * 120 / self.poles * (1 - self.slip)


def own_simulator(drive, visit, kind, race):
    variants = {"gear": ("tooth", "tooth", "mesh"), "electrical": ("hum", "buzz", "pole pass")}
    faults = [variants[kind][drive.variant] if kind in variants else kind, race]
    return 0.01 * mbt.simulate(
        list(filter(None, faults)), fs=FS, rpm=drive.speeds(visit)[1], bearing=drive.bearing, seconds=SECONDS,
        snr_db=6, seed=drive.seed, visit=visit, drift=0, plant=drive.plant, asset="drive",
    ).samples  # fmt: skip


@functools.cache
def second_simulator(path):
    machine_class = runpy.run_path(path)["Machine"]

    def simulate(drive, visit, kind, race):
        (supply, rpm), size = drive.speeds(visit), drive.size
        m = machine_class(rpm, FS, SECONDS, seed=[drive.seed, visit])
        belt = math.pi * drive.pulleys[0] * m.hz / drive.belt * 0.99
        m.mesh(drive.teeth[0], 0.3).velocity(drive.vanes * m.hz, 0.2).velocity(2 * belt, 0.2).velocity(
            2 * supply, 0.1
        )
        if drive.has_inverter:
            m.noise(2500, 6000, 0.02, m.swell(2 * supply, 0.8) ** 2)
        if kind == "gear":
            wheel = m.hz if drive.variant == 2 else m.hz * drive.teeth[0] / drive.teeth[1]
            m.impacts(wheel, size, jitter=0.0005)
        elif kind == "belt" and drive.variant == 2:
            m.velocity(2 * belt, 3 * size).velocity(belt, size)
        elif kind == "belt":
            m.impacts(2 * belt, 1.5 * size, jitter=0.002, ring=1500)
        elif kind == "vane":
            m.velocity(drive.vanes * m.hz, 3 * size)
        elif kind == "electrical" and drive.variant == 2:
            m.velocity(m.hz, 2, m.swell(2 * supply * drive.slip, 0.6))
        elif kind == "electrical":
            m.velocity(2 * supply, size).noise(
                2500, 6000, 0.3 * size * drive.variant + 1e-9, m.swell(2 * supply, 0.8) ** 2
            )
        elif kind == "cage":
            m.impacts(drive.bearing.ftf * m.hz, 2 * size)
        elif kind == "noise" and drive.variant:
            m.noise(4000, 11_500, 0.5 * size)
        elif kind == "noise":
            m.noise(1500, 10_000, size, m.swell(drive.vanes * m.hz, 0.5))
        if race:
            m.impacts(drive.bearing.strike_orders[race] * m.hz, 1.0, m.hz if race == "inner" else None)
        return m.x

    return simulate


def trial(seed, kind, race=None, machines=None):
    """The statuses after each visit. With no `kind` and no `race` the machine stays sound."""
    drive, simulate = Drive(seed), second_simulator(machines) if machines else own_simulator
    visits = range(SOUND_VISITS + FAULTY_VISITS)
    recordings = [
        mbt.Recording(
            simulate(drive, visit, *((kind, race) if visit >= SOUND_VISITS else (None, None))),
            FS,
            rpm=round(drive.speeds(visit)[1]),
            time=START + visit * MONTH,
        )
        for visit in visits
    ]
    with tempfile.TemporaryDirectory() as folder:
        history = mbt.History(Path(folder, "plant.db"))
        history.add(recordings, plant=drive.plant, asset="drive")
        return [history.status(START + visit * MONTH)[0] for visit in visits]


def outcomes(seed, machines):
    """Whether each target is met on one machine."""
    kind, race = KINDS[seed % len(KINDS)], PARTS[seed // len(KINDS) % 2]
    alone, beside, sound = (
        trial(seed, *faults, machines) for faults in ((kind, None), (kind, race), (None, None))
    )
    found = {
        f"{kind} is named": alone[-1].fault == kind,
        "no race or rolling element is blamed": not any(one.fault in PARTS for one in alone),
        "a race fault beside it is named": beside[-1].fault == race,
        "a sound machine stays under plan": not any(one.urgency in ("plan", "act") for one in sound),
        "a sound machine ends ok": sound[-1].urgency == "ok",
    }
    if kind == "gear":
        wheel = "motor" if machines and Drive(seed).variant == 2 else "wheel"
        found["the gear is the right one"] = alone[-1].shaft == wheel
    return found


def main():
    from joblib import Parallel, delayed

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--each", type=int, default=20, help="machines of each kind")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--machines", metavar="PATH")
    parser.add_argument("--workers", type=int, default=-1)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.each * len(KINDS))
    results = Parallel(arguments.workers)(delayed(outcomes)(seed, arguments.machines) for seed in seeds)
    for name, count in sorted(Counter(name for found in results for name in found).items()):
        failed = [seed for seed, found in zip(seeds, results, strict=True) if not found.get(name, True)]
        print(f"{name}: {count - len(failed):,} of {count:,}", *failed[:40])


if __name__ == "__main__":
    # Workers can find a cached function only in a module that they can import.
    from tests.plant import trials

    trials.main()
