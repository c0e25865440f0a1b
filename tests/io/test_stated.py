"""Seeded random files that state the same things in other names, cases, separators, orders and units."""

import json
import struct

import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.io import savemat

import mbt
from mbt.core import units
from mbt.io import entries

RATE_NAMES = ["fs", "Sample rate", "sampling_frequency", "SampleRate", "data_rate", "ODR", "Acquisition rate"]
STEP_NAMES = ["dt", "Sample Interval", "x_increment", "Increment", "deltaT", "Time step"]
KEY_NAMES = ["channel", "Sensor", "_field", "ChannelName", "sensor_id", "axis", "Tag", "variable"]
SEEDS = range(40)


def pick(random, choices):
    return choices[random.integers(len(choices))]


def cased(random, name):
    return pick(random, [name, name.upper(), name.lower()])


def waves(random, count=2, length=400):
    return random.standard_normal((count, length)).round(4)


def read(path, **options):
    return entries(path, **options)[0].read()


def rate_setting(random, fs):
    """A name, a number and its unit."""
    forms = [(RATE_NAMES, fs, ""), (RATE_NAMES, fs, "Hz"), (RATE_NAMES, fs / 1e3, "kHz")]
    forms += [(STEP_NAMES, 1 / fs, ""), (STEP_NAMES, 1e6 / fs, "us"), (STEP_NAMES, 1e3 / fs, "ms")]
    names, value, unit = pick(random, forms)
    return cased(random, pick(random, names)), value, unit


@pytest.mark.parametrize("seed", range(120))
def test_settings_are_found_wherever_a_text_file_states_them(tmp_path, seed):
    random = np.random.default_rng(seed)
    x, fs, mark = waves(random), pick(random, [4000, 12_800, 25_600]), pick(random, ",;\t")
    unit = pick(random, ["g", "m/s^2", "mm/s"])
    stated = [rate_setting(random, fs), (cased(random, pick(random, ["unit", "Units", "Y unit"])), unit, "")]
    stated += [("Shaft speed", 1490, "rpm"), ("filter", 1700, "Hz"), ("range", 16, "g"), ("Points", 400, "")]
    stated = [stated[i] for i in random.permutation(len(stated))]
    form = seed % 6
    titles = [
        [f"# {name}: {value} {of}" for name, value, of in stated],
        ["% Config: " + ", ".join(f"{name} = {value} {of}".strip() for name, value, of in stated)],
        [f"{name}{mark}{value}{mark}{of}".rstrip(mark) for name, value, of in stated],
        [
            mark.join(f"{name} ({of})" if of else name for name, _, of in stated),
            mark.join(str(value) for _, value, _ in stated),
            "",
        ],
        ["# " + json.dumps({name: f"{value} {of}" if of else value for name, value, of in stated})],
        [f"# {name}={value}{of}" for name, value, of in stated],
    ][form]
    table = [f"DE{mark}NDE", *(f"{a}{mark}{b}" for a, b in x.T)]
    (path := tmp_path / "a.txt").write_text("\n".join(table + titles if form == 5 else titles + table))
    recordings = read(path)
    assert [(one.channel, one.fs, one.rpm, one.unit) for one in recordings] == [
        (name, fs, 1490, unit) for name in ("DE", "NDE")
    ]
    np.testing.assert_array_equal([one.samples for one in recordings], x)


def save_tree(path, tree):
    if path.suffix == ".mat":
        return savemat(path, tree)
    if path.suffix == ".json":
        return path.write_text(json.dumps(tree, default=np.ndarray.tolist))

    def fill(group, values):
        for key, value in values.items():
            if isinstance(value, dict):
                fill(group.create_group(key), value)
            else:
                (group if isinstance(value, np.ndarray) else group.attrs)[key] = value

    with h5py.File(path, "w") as file:
        return fill(file, tree)


@pytest.mark.parametrize("seed", SEEDS)
def test_each_struct_gives_its_own_channel_its_settings(tmp_path, seed):
    random = np.random.default_rng(seed)
    x, tree, expected = waves(random), {}, [("Drive end", 12_800, "g"), ("Fan end", 4000, "mm/s")]
    for i, (name, fs, unit) in enumerate(expected):
        key, value, of = rate_setting(random, fs)
        rate = pick(random, [{"value": value, "unit": of}, f"{value} {of}"]) if of else value
        about = {key.replace(" ", "_"): rate, pick(random, ["Unit", "units"]): unit, "Name": name}
        inner = pick(random, [about, {"header": about}]) | {"battery": {"unit": "V", "level": 3.6}}
        tree[f"ch{i}"] = inner | {pick(random, ["data", "Values", "y"]): x[i]}
    save_tree(path := tmp_path / f"a.{pick(random, ['mat', 'json', 'h5'])}", tree)
    assert [(one.channel, one.fs, one.unit) for one in read(path)] == expected


@pytest.mark.parametrize(
    ("stated", "column", "per_g"),
    [
        ("Sensitivity: 100 mV/g", "a (V)", 0.1),
        ("Sensitivity (mV/g),50", "a (mV)", 50),
        ("sensitivity = 10.2 mV/(m/s^2)", "a (V)", 10.2e-3 * units.GRAVITY),
        ("# counts_per_g=16384", "a", 16_384),
        ("# Resolution: 0.061 mg/LSB", "a", 1000 / 0.061),
        ("scale factor: 0.0005\nunit: g", "a", 2000),
        ("Sensitivity: 100 mV/g", "a (g)", 1),
        ("Sensitivity: 0.061 mg/LSB", "a (mg)", 1000),
        ("scale factor: 0.0005", "a (g)", 1),
        ("Vertical scale: 0.5", "a (mg)", 1000),
    ],
)
def test_a_stated_calibration_is_applied_once(tmp_path, stated, column, per_g):
    g = waves(np.random.default_rng(0), 1)[0]
    stored = (g * per_g).round(0 if per_g >= 1000 else 6)
    (path := tmp_path / "a.csv").write_text("\n".join([stated, column, *map(str, stored)]))
    recording = mbt.read(path)
    np.testing.assert_allclose(recording.samples * units.gain(recording.unit, "g"), g, atol=1e-3)


@pytest.mark.parametrize(("shown", "factor"), [("g", 1 / units.GRAVITY), ("mm/s", 1e3), ("m/s2", 1.0)])
def test_values_stored_in_si_keep_their_size_under_any_unit(tmp_path, shown, factor):
    x = waves(np.random.default_rng(0))
    quantity = {"label": shown, "unit_transformation": {"offset": 0.0, "factor": factor}}
    axis = {"increment": 1 / 400, "quantity": {"label": "s", "unit_transformation": {"factor": 1.0}}}
    names = {"name": np.array(["P1", "P2"], object)}
    signal = {"x_values": axis, "y_values": {"values": x.T, "quantity": quantity}, "function_record": names}
    savemat(path := tmp_path / "a.mat", {"Signal": signal})
    recording = mbt.read(path, channel="P2")
    assert (recording.fs, units.parse(recording.unit).to_si) == (400, 1)
    np.testing.assert_allclose(recording.samples, x[1])
    np.testing.assert_allclose(mbt.read(path, channel="P2", unit=shown).samples, x[1] * factor)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
@pytest.mark.parametrize("unit", [None, "g", "m/s^2"])
def test_a_sound_file_with_a_calibration_chunk(tmp_path, subtype, unit):
    g, counts = waves(np.random.default_rng(0)), np.array([[31_000], [64_500]])
    soundfile.write(path := tmp_path / "a.wav", (g * units.GRAVITY * counts / 2**23).T, 8000, subtype)
    chunk = b"333D01  012345    10123453100064500230517   "
    content = path.read_bytes()[8:] + b"CAL1" + struct.pack("<I", len(chunk)) + chunk
    path.write_bytes(b"RIFF" + struct.pack("<I", len(content)) + content)
    recordings = read(path, unit=unit)
    np.testing.assert_allclose([one.samples * units.gain(one.unit, "g") for one in recordings], g, atol=1e-3)


@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "RF64", "W64", "FLAC", "AIFF", "CAF", "AU"])
def test_lossless_sound_reads_alike(tmp_path, kind):
    x = waves(np.random.default_rng(0), length=9000) / 8
    soundfile.write(path := tmp_path / "a", x.T, 44_100, "PCM_24", format=kind)
    np.testing.assert_allclose([one.samples for one in read(path)], x, atol=1e-6)
    if kind in ("WAV", "RF64", "FLAC"):
        path.write_bytes(path.read_bytes()[:-9000])
        with pytest.raises(mbt.InputError, match="truncated"):
            read(path)


def test_lossy_sound_is_refused(tmp_path):
    soundfile.write(tmp_path / "a.ogg", np.zeros(999), 8000)
    with pytest.raises(mbt.InputError, match="lossy"):
        mbt.read(tmp_path / "a.ogg")


def save_table(random, folder, table, kinds):
    kind = pick(random, kinds)
    path = folder / f"a.{kind}"
    if kind == "csv":
        mark = pick(random, ",;\t")
        table.to_csv(path, index=False, sep=mark, decimal="," if mark == ";" else ".")
    elif kind == "jsonl":
        table.to_json(path, orient="records", lines=True, date_format="iso", date_unit="us")
    elif kind == "xlsx":
        table.to_excel(path, index=False)
    else:
        table.to_parquet(path)
    return path


@pytest.mark.parametrize("seed", SEEDS)
def test_a_capture_in_each_row_as_a_list_or_a_cell(tmp_path, seed):
    random = np.random.default_rng(seed)
    x, names, rates = waves(random, 3), ["DE", "NDE", "Gearbox"], [12_800, 4000, 8000]
    mark = pick(random, [None, ";", " ", ",", ", ", "|"])
    cells = [one.tolist() if mark is None else mark.join(map(str, one)) for one in x]
    columns = {cased(random, pick(random, KEY_NAMES)): names, pick(random, RATE_NAMES): rates, "Unit": "g"}
    table = pd.DataFrame(columns | {pick(random, ["Values", "waveform", "data"]): cells})
    path = save_table(random, tmp_path, table[random.permutation(table.columns)], ["csv", "parquet", "xlsx"])
    recordings = read(path)
    assert [(one.channel, one.fs, one.unit) for one in recordings] == list(
        zip(names, rates, "ggg", strict=True)
    )
    np.testing.assert_allclose([one.samples for one in recordings], x, atol=1e-12)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_capture_in_the_rest_of_each_row(tmp_path, seed):
    random = np.random.default_rng(seed)
    x, mark = waves(random, 3, pick(random, [400, 3000])), pick(random, ",;\t")
    times = [f"2024-03-0{day} 09:30:00" for day in (1, 2, 3)]
    sample_names = pick(
        random, [None, [], ["samples"], [f"s{i}" for i in range(x.shape[1])], range(x.shape[1])]
    )
    rows = [[time, "DE", 12_800, *one] for time, one in zip(times, x, strict=True)]
    if sample_names is not None:
        rows.insert(0, ["timestamp", pick(random, KEY_NAMES), pick(random, RATE_NAMES), *sample_names])
    text = "".join(mark.join(map(str, row)) + "\n" for row in rows)
    (path := tmp_path / "a.csv").write_text(text.replace(".", ",") if mark == ";" else text)
    recordings = read(path)
    fs = None if sample_names is None else 12_800
    assert [(one.channel, one.fs, str(one.time)) for one in recordings] == [
        ("DE", fs, time) for time in times
    ]
    np.testing.assert_array_equal([one.samples for one in recordings], x)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_long_table_gives_a_channel_for_each_name(tmp_path, seed):
    random = np.random.default_rng(seed)
    x, names = waves(random, 3), pick(random, [["x", "y", "z"], ["DE", "NDE", "Fan"], [1, 2, 3]])
    seconds, stated = np.arange(x.shape[1]) / 8000, dict(zip(names, ["g", "g", "mm/s"], strict=True))
    clocks = [{"time (s)": seconds}, {"t_ms": seconds * 1e3}, {"fs": 8000}]
    clocks.append({"_time": pd.Timestamp("2024-03-04") + pd.to_timedelta(np.arange(x.shape[1]) * 125, "us")})
    clocks.append({"tick (us)": seconds * 1e6})
    clock, value = pick(random, clocks), pick(random, ["value", "_value", "Reading"])
    key = pick(random, KEY_NAMES if names[0] == 1 else [*KEY_NAMES, "Messstelle"])
    parts = [
        clock | {key: name, value: one, "unit": stated[name]} for name, one in zip(names, x, strict=True)
    ]
    table = pd.concat(map(pd.DataFrame, parts))
    table = table.sort_index(kind="stable") if seed % 2 else table
    table = table[random.permutation(table.columns)].reset_index(drop=True)
    recordings = read(save_table(random, tmp_path, table, ["csv", "parquet", "jsonl"]))
    assert [(one.channel, one.fs, one.unit) for one in recordings] == [
        (str(n), 8000, stated[n]) for n in names
    ]
    np.testing.assert_allclose([one.samples for one in recordings], x, atol=1e-12)


def test_an_export_that_joins_tables_and_repeats_its_header(tmp_path):
    x, lines = waves(np.random.default_rng(0)), []
    for i, name in enumerate("xy"):
        lines += ["#datatype,string,long,dateTime:RFC3339,double,string", ",result,table,_time,_value,_field"]
        lines += [f",,{i},2024-03-04T09:30:00.{n:03}Z,{value},{name}" for n, value in enumerate(x[i])] + [""]
    (path := tmp_path / "a.csv").write_text("\n".join(lines))
    assert [(one.channel, one.fs, len(one.samples)) for one in read(path)] == [(n, 1000, 400) for n in "xy"]


def test_settings_beside_the_names_have_their_values_below(tmp_path):
    rows = "".join(f"{i},{a},{b},\n" for i, (a, b) in enumerate(waves(np.random.default_rng(0)).T))
    (path := tmp_path / "a.csv").write_text(
        f"X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-1e-02,2e-05\n{rows}"
    )
    assert [(one.channel, one.fs, one.unit) for one in read(path)] == [
        (f"CH{n}", 50_000, "Volt") for n in (1, 2)
    ]


@pytest.mark.parametrize("seed", range(10))
def test_packets_out_of_order_are_sorted(seed):
    random = np.random.default_rng(seed)
    x, size = waves(random, 1, 4096)[0], pick(random, [32, 128, 512])
    rows = random.permutation(np.arange(4096).reshape(-1, size)).ravel()
    times = (rows // size * size if seed % 2 else rows) / 8000
    with pytest.warns(mbt.io.FileWarning, match="sorted"):
        recording = mbt.read(pd.DataFrame({"time (s)": times, "a": x[rows]}))
    np.testing.assert_array_equal(recording.samples, x)
    assert recording.fs == 8000


@pytest.mark.parametrize(
    ("name", "per_second"), [("tach", 1), ("pulse_times", 1), ("KP_ms", 1e3), ("KP", 12e3)]
)
@pytest.mark.parametrize("pulses", [1, 2, 60])
def test_a_tacho_may_hold_the_times_of_its_pulses(tmp_path, name, per_second, pulses):
    times = np.arange(0.01, 3, 60 / 1780 / pulses) * per_second
    samples = np.random.default_rng(0).standard_normal(36_000)
    variables = {"vibration": samples, "sr": 12_000, name: times.round() if per_second > 1e3 else times}
    savemat(tmp_path / "a.mat", variables)
    (result,) = mbt.diagnose(tmp_path / "a.mat", tacho=name, pulses=pulses)
    assert result.rpm == pytest.approx(1780, rel=2e-3)


@pytest.mark.parametrize("place", [0, 200, 399])
@pytest.mark.parametrize("form", [float, str])
def test_a_word_among_numbers_costs_one_row_and_hides_none(tmp_path, place, form):
    x, y = (list(map(form, one)) for one in waves(np.random.default_rng(0)))
    y[place] = "OVER"
    documents = [{"x": x, "y": y}, [{"x": a, "y": b} for a, b in zip(x, y, strict=True)]]
    for document in [*documents, [x, y], list(zip(x, y, strict=True))]:
        (tmp_path / "a.json").write_text(json.dumps(document))
        sound, spoilt = next(mbt.io.outcomes(entries(tmp_path / "a.json")))
        assert len(sound.samples) == 400 and "'OVER'" in spoilt.reason


def test_captures_under_one_clock_are_parted_and_a_switch_parts_nothing():
    x, seconds = waves(np.random.default_rng(0)).ravel(), np.arange(800) / 8000
    visits = pd.DataFrame(
        {"time (s)": seconds + np.repeat([0, 600], 400), "run": np.repeat([1, 2], 400), "a": x}
    )
    np.testing.assert_array_equal(mbt.read(visits, channel="2").samples, x[400:])
    switched = pd.DataFrame({"time (s)": seconds, "signal": np.arange(800) // 20 % 2, "a": x})
    np.testing.assert_array_equal(mbt.read(switched).samples, x)
