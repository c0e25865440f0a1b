"""Never clear what was not looked at, never blame what is no bearing, and always say why."""

from dataclasses import replace

import numpy as np
import pytest

import mbt
from mbt.core.bearing import PARTS
from mbt.core.machine import Mounting, Rate
from mbt.core.recording import Block
from mbt.models.builtin import decide, shipped, sidebands, stretches, wording
from mbt.models.builtin.judge import Rows
from mbt.research.builtin import promises, table
from tests.models.builtin.test_model import BEARING, FS, RPM, low_passed, one, ringing, tone

SHAFT, ORDERS = RPM / 60, BEARING.strike_orders


def test_a_sample_of_the_promises_is_kept():
    rows = list(table.promised(40))
    assert [row["measure"] for row in rows if row["met"] is False] == []
    assert rows[-1]["value"] >= 38  # Sound machines are still cleared.


def test_a_modulation_is_seen_from_the_depth_that_the_result_gives():
    rng, cleared = np.random.default_rng(0), []
    for _ in range(30):
        record = promises.sound(rng)
        depth, time = one(record).detectable["outer"], np.arange(len(record.samples)) / record.fs
        phase = 2 * np.pi * record.bearing.bpfo * record.rpm / 60 * time
        swell = sum(0.85 ** (harmonic - 1) * np.cos(harmonic * phase) for harmonic in range(1, 7))
        gains = (np.sqrt(np.maximum(0, 1 + share * depth * swell)) for share in (0.5, 2))
        cleared.append(
            [one(replace(record, samples=record.samples * gain)).label == "normal" for gain in gains]
        )
    at_half, at_twice = np.sum(cleared, axis=0)
    assert at_half >= 27 and at_twice <= 2


def test_four_times_the_length_halves_the_modulation_that_could_hide():
    short, long = (one(mbt.simulate("normal", seconds=seconds)).detectable for seconds in (2, 8))
    assert [long[part] / short[part] for part in short] == pytest.approx([0.5] * 3, rel=0.2)


@pytest.mark.parametrize("order", [0.383, 0.54, 23 / 35, 23 / 71, 23 / 17])
@pytest.mark.parametrize("jitter", [0, 0.002])
@pytest.mark.parametrize("bearing", ["6203", "6205", None])
def test_a_slow_source_is_reported_at_its_own_rate(order, jitter, bearing):
    x = ringing(order * SHAFT, jitter=jitter, noise=0.03) + 0.02 * tone(SHAFT)
    result = one(x, fs=FS, rpm=RPM, bearing=bearing, explain=True)
    assert (result.urgency, result.findings[0].kind) == ("watch", "impacts")
    assert result.findings[0].rate == pytest.approx(order * SHAFT, rel=0.005)
    assert result.evidence.rate_hz == result.findings[0].rate


@pytest.mark.parametrize(("noise", "expected"), [(0.1, ("plan", "bearing")), (0.55, ("watch", "impacts"))])
def test_without_a_bearing_only_deep_impacts_order_work(noise, expected):
    credulous = shipped().calibrated(shipped().calibration._replace(constant=10))
    x = ringing(105.9, jitter=0.005, noise=noise, seconds=10) + 0.1 * tone(SHAFT, 10)
    result = one(x, fs=FS, rpm=RPM, model=credulous)
    assert result.findings[0].probability > 0.99
    assert (result.urgency, result.findings[0].kind) == expected


@pytest.mark.parametrize("seed", range(40))
def test_a_zone_is_given_only_where_the_shafts_velocity_is_measured(seed):
    rng = np.random.default_rng(seed)
    rpm, fs = 30 * 100 ** rng.random(), 5000
    time, radians = np.arange(max(256, int(fs * 60 / rpm * 30 ** rng.random()))) / fs, rpm / 60 * 2 * np.pi
    peak = 10e-3 * 2**0.5 * radians  # 10 mm/s
    x = peak * (np.sin(radians * time + rng.uniform(0, 7)) + 1e-3 * rng.standard_normal(len(time)))
    result = one(x, fs=fs, rpm=rpm, unit="m/s2", iso_class="medium-rigid")
    revolutions = time[-1] * rpm / 60
    if result.zone is None:
        assert result.no_zone in result.notes and (rpm < 120 or revolutions < 3)
    else:
        assert (result.zone, result.no_zone, rpm >= 120) == ("D", None, True)
        assert result.levels.velocity_rms == pytest.approx(10, rel=0.03)
    if revolutions > 8:
        assert result.levels.harmonics[1] == pytest.approx(peak, rel=0.05)
        assert max(result.levels.shares) <= 1


def rich(hz):
    """The lines of a shaft whose speed is beyond doubt."""
    return sum(0.3 * tone(order * hz) for order in range(1, 8))


def fault(hz):
    return ringing(hz, jitter=0.005)


def hum():
    hz = 4.1 * SHAFT
    return ringing(0) * (1 + 0.8 * tone(hz)) ** 2 + 0.1 * tone(SHAFT)


def decided(make, fs=FS, rpm=RPM, bearing=BEARING, unit=None, mounting=None):
    block = Block(make()[None], fs, rpm, bearing, unit, mounting=mounting)
    rows = Rows.of(block.samples, stretches.cut(block).stretch(0), block)
    return shipped().judge.apart(rows, False)[0][0]


def bursts():
    return ringing(0) * np.repeat(10 * ringing(0)[:800], 60) + rich(SHAFT)


def rung():
    """Noise through a resonance, which shows a running machine."""
    return ringing(0) + np.convolve(ringing(0, seed=1), tone(3000)[:20], "same")


def sound():
    return ringing(0) + 0.1 * tone(SHAFT)


CAUSES = {
    "foreign unit": (sound, {"unit": "A"}, "no vibration"),
    "standstill": (sound, {"rpm": np.zeros(4 * FS)}, "stands still"),
    "slow sampling": (sound, {"fs": 500}, "too little bandwidth for impacts"),
    "few revolutions": (lambda: sound()[:4000], {}, "too few revolutions"),
    "contested speed": (
        lambda: fault(ORDERS["ball"] * SHAFT * 1.14) + rich(SHAFT * 1.14), {}, "where they fit another part"
    ),
    "poor fit": (lambda: fault(ORDERS["outer"] * SHAFT * 1.028) + rich(SHAFT), {}, "further than slip"),
    "ambiguous part": (
        lambda: fault(4.4 * SHAFT) + rich(SHAFT),
        {"bearing": mbt.Bearing(bpfo=4.4, bpfi=6.6, bsf=2.2, ftf=0.4)},
        "another part as well",
    ),
    "smooth": (hum, {"bearing": mbt.Bearing.from_geometry(8, 0.233, 1)}, "inverter"),
    "stopped": (lambda: ringing(0), {}, "stopped machine"),
    "faint line": (lambda: ringing(105.9, noise=0.8, jitter=0.005) + tone(SHAFT), {}, "faint line"),
    "masked line": (
        lambda: fault(4 * SHAFT) + rich(SHAFT),
        {"bearing": mbt.Bearing(bpfo=4, bpfi=6.4, bsf=2.3, ftf=0.4)},
        "cannot be told from a shaft",
    ),
    "stray comb": (lambda: fault(7.3 * SHAFT) + rich(SHAFT), {}, "fit no part"),
    "coincidence": (
        hum,
        {
            "bearing": mbt.Bearing.from_geometry(8, 0.233, 1),
            "mounting": Mounting("motor", 1, (Rate("buzz", "motor", 4, 4.2),), ()),
        },
        "a rolling element as well as a pattern of electrical buzz",
    ),
    "other speed": (lambda: rung() + rich(1.15 * SHAFT), {}, "check the speed"),
    "no kinematics": (sound, {"bearing": None}, "without the bearing"),
    "not acceleration": (sound, {"unit": "mm/s"}, "record acceleration"),
    "bandwidth": (lambda: low_passed(sound(), 900), {}, "too little bandwidth (about"),
    "short": (lambda: sound()[:7000], {}, "too few revolutions"),
    "insensitive": (bursts, {}, "could hide"),
}  # fmt: skip


@pytest.mark.parametrize("rule", decide.RULES, ids=lambda rule: rule.cause)
def test_each_reason_to_abstain_is_given_when_it_holds(rule):
    make, options, words = CAUSES[rule.cause]
    decision = decided(make, **options)
    assert (decision.label, decision.rule and decision.rule.cause) == ("inconclusive", rule.cause)
    assert words in wording.reason(decision, 0)


def test_without_any_of_those_causes_the_same_machine_is_normal():
    assert decided(sound).label == "normal"


@pytest.mark.parametrize("seed", range(6))
def test_a_race_is_not_called_an_element_where_the_speed_is_left_open(seed):
    samples = ringing(3.066 * SHAFT, jitter=0.005, seed=seed)
    assert one(samples, fs=FS, rpm=(900, 3600), bearing="6312").label in ("outer", "inconclusive")


def test_sidebands_tell_the_parts_of_an_estimated_bearing_apart(monkeypatch):
    exact = mbt.Bearing.from_geometry(19, 11.1, 77.5, 15)
    records = [mbt.simulate(part, bearing=exact, fs=25_600, seed=seed) for part in PARTS for seed in range(6)]

    def right():
        found = mbt.diagnose([replace(record, bearing=None) for record in records], bearing="7012 C")
        assert all(
            one.label in (*record.faults, "inconclusive") for one, record in zip(found, records, strict=True)
        )
        return sum(one.label != "inconclusive" for one in found)

    with_them = right()
    monkeypatch.setattr(sidebands, "bear_out", lambda *_: False)
    assert with_them > right()


@pytest.mark.parametrize("seed", range(8))
def test_with_no_speed_a_tone_shows_a_running_machine_and_hum_does_not(seed):
    rng, time = np.random.default_rng(seed), np.arange(24_000) / 12_000
    mains, shaft = rng.choice([50, 60]) * rng.uniform(0.998, 1.002), rng.uniform(8, 45)
    at_rest = rng.standard_normal(len(time)) + sum(np.sin(2 * np.pi * k * mains * time) for k in (1, 2, 3, 5))
    found = mbt.diagnose([at_rest, at_rest + 0.3 * np.sin(2 * np.pi * shaft * time)], fs=12_000)
    assert [one.stopped for one in found] == [True, False]
