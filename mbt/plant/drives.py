"""From a machine's shafts to their speeds, and to the rates of its gears, belts, vanes and motor."""

import math

from mbt.core.machine import Rate
from mbt.plant.schema import Place, ShaftTable, mistake, unknown

BELT_ERROR = 0.03  # A belt creeps and stretches, and a pulley's pitch diameter is seldom known better.
MOST_SLIP = 0.05  # of an induction motor under full load


def ratios(place: Place, shafts: dict[str, ShaftTable]) -> dict[str, float]:
    """Each shaft's speed over the first one's."""
    first = next(iter(shafts))
    for name, shaft in shafts.items():
        _check((*place, name), shaft, name == first, list(shafts))
    speeds = {first: 1.0}
    while len(speeds) < len(shafts):
        ready = {
            name: shaft for name, shaft in shafts.items() if name not in speeds and shaft.driver in speeds
        }
        if not ready:
            loop = ", ".join(name for name in shafts if name not in speeds)
            raise mistake(place, f"These shafts drive each other, and {first!r} drives none of them: {loop}")
        for name, shaft in ready.items():
            driver, driven = shaft.teeth or shaft.pulleys or (1, 1)
            speeds[name] = speeds[shaft.driver or first] * driver / driven
    return {name: speeds[name] for name in shafts}


def _check(place: Place, shaft: ShaftTable, is_first: bool, names: list[str]) -> None:
    if is_first and (shaft.driver or shaft.teeth or shaft.pulleys):
        raise mistake(place, "The first shaft is the one whose rpm is given, so nothing drives it")
    if not is_first and shaft.driver is None:
        raise mistake(place, "Say which shaft drives it, with `from`")
    if shaft.driver is not None and shaft.driver not in names:
        raise mistake((*place, "from"), unknown("shaft", shaft.driver, names))
    if shaft.teeth and shaft.pulleys:
        raise mistake(place, "A shaft is driven by teeth or by pulleys, not by both")
    if shaft.belt and not shaft.pulleys:
        raise mistake(place, "A belt needs its `pulleys`")
    if shaft.belt and shaft.pulleys and shaft.belt < math.pi * max(shaft.pulleys):
        raise mistake(place, "The belt is too short to go round its pulleys: give all three in one unit")
    if (shaft.inverter or shaft.bars) and not shaft.poles:
        raise mistake(place, "A motor needs its `poles`")


def groups(shafts: dict[str, ShaftTable]) -> dict[str, str]:
    """For each shaft, the first of those that turn in step with it, with no belt between them."""

    def first(name: str) -> str:
        shaft = shafts[name]
        return name if shaft.pulleys or shaft.driver is None else first(shaft.driver)

    return {name: first(name) for name in shafts}


def rates(shafts: dict[str, ShaftTable], speeds: dict[str, float], mains: float | None) -> list[Rate]:
    """In orders of the first shaft. `speeds` are the `ratios`."""
    made = []
    for name, shaft in shafts.items():
        own, driver = speeds[name], shaft.driver or name
        if shaft.teeth:
            made.append(_exactly("mesh", name, shaft.teeth[1] * own))
            made += [_exactly("tooth", wheel, speeds[wheel]) for wheel in (driver, name)]
        if shaft.pulleys and shaft.belt:
            passes = math.pi * shaft.pulleys[0] * speeds[driver] / shaft.belt
            low, high = passes * (1 - BELT_ERROR), passes * (1 + BELT_ERROR)
            made += [Rate(pattern, name, low, high) for pattern in ("belt", "belt slap")]
        if shaft.vanes:
            made += [_exactly(pattern, name, shaft.vanes * own) for pattern in ("vane pass", "cavitation")]
        if shaft.poles:
            made += _of_motor(name, own, shaft.poles * own, None if shaft.inverter else mains)
        if shaft.bars:
            made.append(_exactly("bar pass", name, shaft.bars * own))
    return list(dict.fromkeys(made))


def _exactly(pattern: str, shaft: str, order: float) -> Rate:
    return Rate(pattern, shaft, order, order)


def _of_motor(shaft: str, speed: float, poles: float, mains: float | None) -> list[Rate]:
    """`poles` is the order at which they pass. Twice the supply's frequency lies the slip above that."""
    low, high, hertz = (0.0, 0.0, 2 * mains) if mains else (poles, poles * (1 + MOST_SLIP), 0.0)
    supply = [Rate(pattern, shaft, low, high, hertz) for pattern in ("hum", "buzz")]
    return [*supply, Rate("pole pass", shaft, 0.0, poles * MOST_SLIP, carrier=speed)]
