"""The demo's simulated plant: what befalls each machine in a year, and its recordings."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mbt
from mbt.analysis.levels import measure
from mbt.core.recording import Recording

PLANT = mbt.Plant(Path(__file__).with_name("demo.toml"))
VISITS = [datetime(2025, 1, 6) + timedelta(weeks=2 * n) for n in range(26)]
_G = 9806.65  # mm/s²
_SOUND = 1.1  # mm/s of a machine with nothing wrong


class Sensor(NamedTuple):
    asset: str
    point: str
    fault: str = "normal"  # one that `mbt.simulate` makes, or "unbalance"
    visits: range = range(0)  # at which it has the fault. Where these end early, it was repaired.
    # At the first and the last of those: mm/s for an unbalance, else dB over the noise.
    sizes: tuple[float, float] = (0, 0)
    stopped: range = range(0)

    @property
    def repair(self) -> datetime | None:
        return VISITS[self.visits.stop] - timedelta(days=5) if 0 < self.visits.stop < len(VISITS) else None


SENSORS = (
    Sensor("Feed pump", "drive end", "outer", range(13, 26), (-9, 9)),
    Sensor("Feed pump", "free end", "outer", range(13, 26), (-23, -5)),  # through the casing
    Sensor("Cooling fan", "drive end", "unbalance", range(9, 26), (1, 3.6)),
    Sensor("Compressor", "drive end", "inner", range(25, 26), (-4, -4)),
    Sensor("Conveyor motor", "drive end", "inner", range(16, 25), (-6, 9)),
    Sensor("Mixer", "drive end", stopped=range(15, 17)),
    Sensor("Kiln gearbox", "input side", "gear", range(19, 26), (-8, 2)),
    Sensor("Extractor", "drive end", "belt", range(21, 26), (-6, 0)),
)


def recordings(seed: int) -> Iterator[list[Recording]]:
    """Each sensor's recordings in g, one for each of VISITS."""
    for number, sensor in enumerate(SENSORS):
        yield list(_year(sensor, seed * len(SENSORS) + number))


def _year(sensor: Sensor, seed: int) -> Iterator[Recording]:
    rng = np.random.default_rng(seed)
    nominal = PLANT.options(sensor.asset, sensor.point).rpm
    assert isinstance(nominal, float)
    # A spall grows ever faster, and a deposit on a fan steadily.
    progress = np.linspace(0, 1, len(sensor.visits)) ** (1 if sensor.fault == "unbalance" else 3)
    sizes = dict(zip(sensor.visits, np.interp(progress, (0, 1), sensor.sizes), strict=True))
    for visit, time in enumerate(VISITS):
        rpm = round(nominal * rng.uniform(0.99, 1.01))
        struck = visit in sizes and sensor.fault != "unbalance"
        simulated = mbt.simulate(
            sensor.fault if struck else "normal",
            rpm=rpm,
            seconds=2.5,
            snr_db=sizes[visit] + rng.normal(0, 0.3) if struck else 0,
            seed=seed,
            visit=visit,
            stopped=visit in sensor.stopped,
            plant=PLANT,
            asset=sensor.asset,
            point=sensor.point,
        )
        if visit == 0:
            (levels,) = measure(simulated.samples[None], simulated.fs, "g", [rpm])
            assert levels.velocity_rms
            gain = _SOUND / levels.velocity_rms
        samples = simulated.samples * gain * rng.uniform(0.93, 1.07)  # The load varies.
        if visit in sizes and not struck:
            peak = sizes[visit] * np.sqrt(2) * 2 * np.pi * rpm / 60 / _G
            samples += peak * np.cos(2 * np.pi * simulated.turns)
        yield Recording(samples, simulated.fs, rpm=rpm, asset=sensor.asset, point=sensor.point, time=time)
