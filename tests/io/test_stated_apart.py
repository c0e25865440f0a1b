"""What a file states of one channel, or of something else, is not taken for another's."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile

import mbt
from mbt.core.recording import UNSETTLED
from mbt.io import entries

X, Y = np.random.default_rng(0).standard_normal((2, 400)).round(3)
COUNTS = (X * 1000).round().astype(int)


@pytest.fixture
def read(tmp_path):
    def run(heading, *columns, **options):
        rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
        (tmp_path / "a.csv").write_text("\n".join([heading, *rows]))
        return next(mbt.io.outcomes(entries(tmp_path / "a.csv", **options)))

    return run


@pytest.mark.parametrize("title", ["EU: g", "Unit: g", "Engineering units,m/s^2"])
@pytest.mark.parametrize("names", [["ai0 (V)"], ["ai0 (mV)", "ai1 (mV)"]])
def test_a_title_does_not_turn_volts_into_vibration(read, title, names):
    recordings = read(f"{title}\n{','.join(names)}", *[X] * len(names))
    assert [one.unit for one in recordings] == [name[5:-1] for name in names]


@pytest.mark.parametrize("word", ["Channel ", "CH", "Sensor ", "sensor_"])
def test_a_numbered_setting_is_that_channels_alone(read, word):
    first, second = read(f"{word}2 sensitivity: 10 mV/g\n{word}1 (V),{word}2 (V)", X, Y / 100)
    assert (first.unit, second.unit) == ("V", "g")
    np.testing.assert_allclose([first.samples, second.samples], [X, Y])
    (only,) = read(f"{word}1 unit: g\n{word}2 unit: Pa\n{word}1,{word}2", X, Y)
    assert (only.channel, only.unit) == (f"{word}1", "g")


def test_the_unit_and_scale_of_time_are_not_those_of_the_samples(read):
    (recording,) = read("Time unit: ms\nAmplitude unit: mm/s\ntime,DE", np.arange(400) / 8, X)
    assert (recording.fs, recording.unit) == (8000, "mm/s")
    (recording,) = read("Time scale: 0.001\nDE (mg)", COUNTS)
    np.testing.assert_array_equal(recording.samples, COUNTS)


@pytest.mark.parametrize("title", ["scale: 16", "Scale factor: 1000", "multiplier = 10"])
def test_whole_numbers_under_an_unclear_scale_are_counts(read, title):
    (recording,) = read(f"{title}\nunit: g\nDE", COUNTS)
    assert recording.unit == "counts" and "`sensitivity`" in recording.notes[0]


def test_a_converters_scale_and_a_sensors_sensitivity_both_apply(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["DE"] = COUNTS
        file["DE"].attrs.update(scale_factor=1e-4, unit="V", sensitivity="100 mV/g")
    np.testing.assert_allclose(mbt.read(tmp_path / "a.h5").samples, X)
    recording = mbt.read(tmp_path / "a.h5", sensitivity="10 mV/g")
    assert recording.unit == "g"
    np.testing.assert_allclose(recording.samples, X * 10)


@pytest.mark.parametrize(("subtype", "unit"), [("PCM_16", None), ("PCM_24", None), ("FLOAT", "g")])
def test_a_sound_files_tags_hide_no_time_and_give_a_share_of_full_scale_no_unit(tmp_path, subtype, unit):
    with soundfile.SoundFile(path := tmp_path / "pump_20240304_0930.wav", "w", 8000, 1, subtype) as file:
        file.comment, file.date = "unit=g; rpm=1480", "2024-03-04"
        file.write(X / 8)
    recording = mbt.read(path)
    assert (recording.unit, recording.rpm, str(recording.time)) == (unit, 1480, "2024-03-04 09:30:00")


@pytest.mark.parametrize(("struct", "year"), [("calibration", None), ("Firmware", None), ("header", 2019)])
def test_the_date_of_another_event_is_not_that_of_the_recording(tmp_path, struct, year):
    (path := tmp_path / "PO#20240115.json").write_text(
        json.dumps({struct: {"date": "2019-03-12"}, "x": [*X]})
    )
    assert getattr(mbt.read(path).time, "year", None) == year


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("Motor (H),Pump (A)", Y),
        ("Pump (V),Pump (A)", Y),
        ("Unit: A\nDE (g),NDE", Y),
        ("DE,vib_s", Y + 9),
        ("DE,vib_min", Y + 9),
    ],
)
def test_a_letter_that_may_be_no_unit_leaves_its_channel_unsettled(read, heading, values):
    (recording,) = read(f"{heading},time (s)", X, values, np.arange(400) / 8000)
    assert UNSETTLED in recording.notes[0]


def test_a_channel_that_holds_only_words_is_shown(read):
    _, spoilt = read("DE,NDE\ng,g", X, ["OVER"] * 400)
    assert spoilt.channel == "NDE" and "'OVER'" in spoilt.reason
    (recording,) = read("DE,NDE", X, ["M-101"] * 400)
    assert "'NDE' is text" in recording.notes[0]


@pytest.mark.parametrize("word", ["OVER", "-Overload", "over range", "OVL", "#VALUE!"])
@pytest.mark.parametrize("name", ["NDE", "Outboard", "Channel B"])
def test_a_channel_in_overload_throughout_is_refused_whatever_its_name(read, name, word):
    sound, spoilt = read(f"DE,{name}", X, [word] * 400)
    assert (sound.channel, spoilt.channel) == ("DE", name) and repr(word) in spoilt.reason
    assert len(read(f"DE,{name}", X, [word] + ["fine"] * 399)) == 1


def test_a_sensor_whose_samples_broke_off_keeps_its_row(tmp_path):
    sensors = [{"name": name, "data": [*X[:count]]} for name, count in (("DE", 400), ("NDE", 0), ("Fan", 9))]
    (tmp_path / "a.json").write_text(json.dumps({"fs": 400, "sensors": sensors}))
    results = mbt.diagnose(tmp_path / "a.json")
    assert [(one.channel, one.label) for one in results[1:]] == [("NDE", "bad-data"), ("Fan", "bad-data")]


def test_units_and_counters_are_told_in_any_spelling(read):
    (recording,) = read("VEL_MM_S,rot (rad/s),Speed (rad/s)", X, Y, [10 * np.pi] * 400)
    assert (recording.unit, recording.rpm) == ("MM_S", 300)
    (recording,) = read("", np.arange(400) % 256, X)
    np.testing.assert_array_equal(recording.samples, X)


def test_a_quoted_cell_of_a_capture_may_hold_line_breaks(tmp_path):
    cells = ["\n".join(" ".join(map(str, line)) for line in one.reshape(4, -1)) for one in (X, Y)]
    table = {"name": ["DE", "NDE"], "note": ["loud,\r\nwarm", ""], "fs": 8000, "samples": cells}
    pd.DataFrame(table).to_csv(tmp_path / "a.csv", index=False)
    recordings = entries(tmp_path / "a.csv")[0].read()
    assert [(one.channel, one.fs) for one in recordings] == [("DE", 8000), ("NDE", 8000)]
    np.testing.assert_array_equal([one.samples for one in recordings], [X, Y])


@pytest.mark.parametrize("form", ['// a\n{"x": %s}', '{ // a\n"x": %s}', '{"x": /* a */ %s}', "/* a */ %s"])
def test_json_with_a_comment_is_refused_for_that(tmp_path, form):
    (tmp_path / "a.json").write_text(form % X.tolist())
    with pytest.raises(mbt.InputError, match="comment in line 1"):
        mbt.read(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("stated", "unit"), [("16,384 LSB/g", None), ("16384 LSB/g", "g"), ("3.906 mg/LSB", "mg")]
)
def test_a_sensitivity_that_has_two_readings_is_not_applied(read, stated, unit):
    assert read(f"Sensitivity: {stated}\nDE", COUNTS)[0].unit == unit


@pytest.mark.parametrize(
    ("heading", "cells", "stored"),
    [
        ("sensitivity (mV/g),value (mV)", [100, 10], [X * 100, X * 10]),
        ("Sensitivity,value (V)", ["100 mV/g", "1 V/g"], [X / 10, X]),
        ("scale_factor,value (g)", [0.001, 0.0005], [COUNTS, 2 * COUNTS]),
    ],
)
def test_a_column_may_repeat_a_calibration(read, heading, cells, stored):
    (recording,) = read(heading, cells[:1] * 400, stored[0])
    both = read(f"sensor,{heading}", ["DE", "NDE"] * 400, cells * 400, np.transpose(stored).ravel())
    assert [(one.channel, one.unit) for one in both] == [("DE", "g"), ("NDE", "g")]
    np.testing.assert_allclose([one.samples for one in (recording, *both)], [X] * 3)


@pytest.mark.parametrize("missing", range(3))
def test_a_missing_capture_costs_its_own_row(tmp_path, missing):
    captures = [None if row == missing else X for row in range(3)]
    table = pd.DataFrame({"name": ["DE", "NDE", "Fan"], "position": [[1, 2, 3]] * 3, "values": captures})
    table.to_parquet(tmp_path / "a.parquet")
    outcomes = next(mbt.io.outcomes(entries(tmp_path / "a.parquet")))
    assert [one.channel for one in outcomes] == ["DE", "NDE", "Fan"]
    assert [hasattr(one, "reason") for one in outcomes] == [row == missing for row in range(3)]


def test_a_speed_logged_apart_that_falls_to_zero_gives_no_one_speed(tmp_path):
    np.savez(tmp_path / "a.npz", DE=X, rpm=np.r_[np.zeros(30), np.full(70, 1500.0)])
    assert mbt.read(tmp_path / "a.npz").rpm is None


@pytest.mark.parametrize(
    ("gain", "unit"),
    [("Gain: 10", "V"), ("Amplifier gain: 20 dB", "V"), ("Gain: 1", "g"), ("Gain: 0 dB", "g")],
)
def test_a_sensitivity_is_not_applied_through_an_amplifier(read, gain, unit):
    heading = f"# Sensitivity: 100 mV/g\n# {gain}\nDE (V)"
    (recording,) = read(heading, X)
    assert recording.unit == unit and ("whole chain" in " ".join(recording.notes)) == (unit == "V")
    np.testing.assert_allclose(read(heading, X, sensitivity="1 V/g")[0].samples, X)
