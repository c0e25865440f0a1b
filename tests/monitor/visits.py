"""Diagnoses with chosen measurements, so that the logic of a history is tested apart from any model."""

from datetime import datetime, timedelta

from mbt import Diagnosis
from mbt.core.answer import Comb, Finding
from mbt.core.levels import ORDERS, Levels

START = datetime(2024, 1, 1)
MINUTES, DAY, MONTH = timedelta(minutes=10), timedelta(days=1), timedelta(days=30)
_ORDERS = {"inner": 5.4, "outer": 3.6, "ball": 4.7, "shaft": 1.0}
FLOOR = 0.01


def visit(
    line=0.0, *, part="outer", faint=False, once=1.0, high=1.0, gain=1.0, rpm=1500.0, order=None,
    velocity=None, **fields,
):  # fmt: skip
    """`line` is the comb over its floor; `once` and `high` scale 1x and the top band, and `gain` all."""
    orders = _ORDERS | ({part: order} if order else {})
    combs = tuple(
        Comb(
            kind=kind,
            bearing=None,
            rate=orders[kind] * rpm / 60,
            bands=(1e3, 2e3, 3e3, 4e3),
            amplitudes=(0.0, 0.0, gain * FLOOR * line * (kind == part), 0.0),
            floors=(gain * FLOOR,) * 4,
        )
        for kind in orders
    )
    rate, size = orders[part] * rpm / 60, gain * FLOOR * line
    finding = Finding(kind=part, rate=rate, order=orders[part], amplitude=size, probability=0.9, faint=faint)
    harmonics = tuple(gain * (0.01 * once if each == 1 else 0.0005) for each in ORDERS)
    shares = tuple(0.6 if each == 1 and once else 0.0 for each in ORDERS)
    bands = (gain * 0.1,) * 4 + (gain * 0.1 * high,)
    made = {
        "label": "normal" if not line else "inconclusive" if faint else part,
        "reason": "Why.",
        "faults": (part,) * bool(line and not faint),
        "findings": (finding,) * bool(line),
        "combs": combs,
        "levels": Levels(gain * 0.2 * max(1, high / 2), gain, velocity, bands, harmonics, shares),
        "rpm": rpm,
        "fs": 12_000.0,
        "unit": "g",
        "model": "built-in",
    }
    return Diagnosis(**made | fields)


def faint(*lines, **options):
    return [visit(line, faint=True, **options) for line in lines]


def named(*lines, **options):
    return [visit(line, **options) for line in lines]


def bad():
    return Diagnosis(label="bad-data", reason="Flat.", model="built-in")


SOUND = [visit()] * 6


def dated(visits, every=DAY, *, asset="pump", point="DE", start=START):
    return [
        one.labelled({"asset": asset, "point": point, "time": start + i * every})
        for i, one in enumerate(visits)
    ]
