import dataclasses
import shutil
import sqlite3
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import mbt

START = datetime(2024, 3, 1)
FS = 25_600


def height(spectrum, hertz):
    """Of the highest line within one of a frequency."""
    nearest = np.abs(spectrum.frequencies - hertz).argmin()
    return spectrum.amplitudes[max(0, nearest - 1) : nearest + 2].max()


@pytest.mark.parametrize("seed", range(12))
def test_a_tone_keeps_its_height_at_any_frequency_length_and_gain(tmp_path, seed):
    rng = np.random.default_rng(seed)
    time = np.arange(rng.integers(FS // 2, 6 * FS)) / FS
    gain, low, high = 10 ** rng.uniform(-3, 2), rng.uniform(20, 600), rng.uniform(700, 12_000)
    samples = 0.02 * np.sin(2 * np.pi * low * time) + np.sin(2 * np.pi * high * time)
    history = mbt.History(tmp_path / "plant.db")
    history.add(
        gain * (samples + 1e-3 * rng.standard_normal(len(time))), fs=FS, unit="g", asset="Fan", time=START
    )
    (axis,) = history.spectra("Fan")
    assert (axis.time, axis.acceleration.unit, axis.velocity.unit) == (START, "g", "mm/s")
    assert height(axis.acceleration, high) == pytest.approx(gain / 2**0.5, rel=0.04)
    assert height(axis.velocity, low) == pytest.approx(
        gain * 0.02 / 2**0.5 * 9806.65 / (2 * np.pi * low), rel=0.08
    )
    assert axis.acceleration.frequencies[axis.acceleration.amplitudes.argmax()] == pytest.approx(
        high, rel=0.002
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_modulation_keeps_its_height_in_the_band_of_its_carrier(seed):
    rng = np.random.default_rng(seed)
    time, rate = np.arange(rng.integers(FS, 4 * FS)) / FS, rng.uniform(20, 60)
    samples = 3 * (1 + 0.4 * np.cos(2 * np.pi * rate * time)) * np.sin(2 * np.pi * 0.4 * FS * time + 1)
    (one,) = mbt.diagnose(samples + 1e-3 * rng.standard_normal(len(time)), fs=FS, rpm=1_500, time=START)
    (low, high), envelope = list(one.spectra.envelopes.items())[-1]
    assert low < 0.4 * FS < high
    assert height(envelope, rate) == pytest.approx(1.2, rel=0.05)


def test_a_velocity_sensor_gives_an_acceleration_too():
    time = np.arange(FS) / FS
    samples = 4 * np.sin(2 * np.pi * 100.3 * time) + 1e-3 * np.random.default_rng(0).standard_normal(FS)
    spectra = mbt.diagnose(samples, fs=FS, unit="mm/s", time=START)[0].spectra
    assert height(spectra.velocity, 100) == pytest.approx(4 / 2**0.5, rel=0.03)
    assert height(spectra.acceleration, 100) == pytest.approx(4e-3 / 2**0.5 * 2 * np.pi * 100.3, rel=0.03)


def test_a_fault_shows_over_earlier_visits_in_one_band(tmp_path):
    history, faults = mbt.History(tmp_path / "plant.db"), ["normal", "outer"]
    for month, fault in enumerate(faults):
        axes = [mbt.simulate(fault, seed=month + 10 * axis) for axis in range(3)]
        found = history.add(axes, asset="Fan", point="DE", time=START + timedelta(30 * month))
    before, after = history.spectra("fan", "de", START), history.spectra("Fan", "DE")
    assert [axis.axis for axis in after] == ["1", "2", "3"]
    rate = found[0].findings[0].rate
    for old, new in zip(before, after, strict=True):
        assert old.band == new.band
        assert height(new.envelope, rate) > 5 * np.median(new.envelope.amplitudes)
        assert height(new.envelope, rate) > 3 * height(old.envelope, rate)
    with sqlite3.connect(history.path) as database:
        assert database.execute("SELECT max(length(spectra)) FROM spectra").fetchone()[0] < 6_000
    with pytest.raises(mbt.InputError, match="nearest are at 2024-03-01"):
        history.spectra("Fan", "DE", START + timedelta(1))


@pytest.mark.parametrize("seed", range(3))
def test_a_day_keeps_its_first_last_and_worst_visit_in_any_order_of_adding(tmp_path, seed):
    sound, faulty = (mbt.diagnose(mbt.simulate(fault), time=START)[0] for fault in ("normal", "outer"))
    history, visits = mbt.History(tmp_path / "plant.db"), [START + timedelta(hours=4 * i) for i in range(12)]
    for index in np.random.default_rng(seed).permutation(12):
        history.add(faulty if index in (2, 9) else sound, asset="Fan", time=visits[index])
    assert [i for i, time in enumerate(visits) if history.spectra("Fan", time=time)] == [0, 2, 5, 6, 9, 11]


@pytest.mark.parametrize("seed", range(3))
def test_a_machine_that_stops_at_night_keeps_the_first_and_the_last_visit_of_its_shift(tmp_path, seed):
    sound, faulty = (mbt.diagnose(mbt.simulate(fault), time=START)[0] for fault in ("normal", "outer"))
    stopped = dataclasses.replace(sound, stopped=True)
    day = [stopped, stopped, sound, sound, faulty, sound, sound, stopped]
    history, visits = mbt.History(tmp_path / "plant.db"), [START + timedelta(hours=3 * i) for i in range(8)]
    for index in np.random.default_rng(seed).permutation(8):
        history.add(day[index], asset="Fan", time=visits[index])
    assert [i for i, time in enumerate(visits) if history.spectra("Fan", time=time)] == [2, 4, 6]


def test_spectra_follow_a_moved_visit_and_their_damage_is_told(tmp_path):
    history = mbt.History(tmp_path / "plant.db")
    history.add(mbt.simulate(), asset="Fan", time=START)
    (before,) = history.spectra("Fan")
    history.move("Fan", to_asset="Pump")
    np.testing.assert_array_equal(history.spectra("Pump")[0].envelope.amplitudes, before.envelope.amplitudes)
    with sqlite3.connect(history.path) as database:
        (stored,) = database.execute("SELECT spectra FROM spectra").fetchone()
        database.execute("UPDATE spectra SET spectra = ?", (stored[:-1] + bytes([stored[-1] ^ 1]),))
    with pytest.raises(mbt.MbtError, match="spectra of recording 1 have changed"):
        history.spectra("Pump")


def test_a_trained_model_keeps_spectra_too(tmp_path):
    records = [mbt.simulate(fault, seconds=3, seed=i) for i, fault in enumerate(["normal", "outer"] * 2)]
    model = mbt.train(records, ["normal", "outer"] * 2, model="knn", progress=False)
    history = mbt.History(tmp_path / "plant.db")
    history.add(records[1], model=model, asset="Fan", time=START)
    envelope, rate = history.spectra("Fan")[0].envelope, mbt.diagnose(records[1])[0].findings[0].rate
    assert height(envelope, rate) > 5 * np.median(envelope.amplitudes)


def test_stored_spectra_read_as_they_were_written(tmp_path):
    """The sample holds 0.1 g at 25 Hz, and 1 g at 5,120 Hz that is modulated by half at 90 Hz."""
    shutil.copy(Path(__file__).parents[1] / "stored/format2-spectra.db", tmp_path / "plant.db")
    (axis,) = mbt.History(tmp_path / "plant.db").spectra("Fan", "DE")
    assert height(axis.acceleration, 5_120) == pytest.approx(2**-0.5, rel=0.03)
    assert height(axis.velocity, 25) == pytest.approx(0.1 / 2**0.5 * 9806.65 / (2 * np.pi * 25), rel=0.03)
    assert height(axis.envelopes[max(axis.envelopes)], 90) == pytest.approx(0.5, rel=0.05)
