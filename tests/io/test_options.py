"""What a file leaves open is settled by an option, which works alike wherever it is given."""

import gzip
import json
import os
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest

import mbt
from mbt.cli import main
from mbt.io import dates, entries

FS = 12_000
SOUND = mbt.simulate("normal", fs=FS, rpm=1780, bearing="6205", seed=1).samples.astype(float).round(4)
X = SOUND[:3000]
ROWS = np.arange(len(X))
TICKS = ROWS * 1e6 / FS + 950_000


def text(heading, *columns, mark=","):
    return heading + "".join(mark.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


CASES = {  # the file, its options, and the channels and rate that they give
    "time_unit": (text("time,a\n", ROWS * 1e3 / FS, X), {"time_unit": "ms"}, ["a"]),
    "time_column": (
        text("sec,us,a\n", TICKS // 1e6, (TICKS % 1e6).round(3), X),
        {"time_column": "sec,us"},
        ["a"],
    ),
    "no clock": (text("t,a\n", ROWS % 99, X), {"time_column": "none", "fs": FS}, ["a"]),
    "header": (text("DE,NDE\nleft,right\n", X, X), {"header": 0, "fs": FS}, ["DE", "NDE"]),
    "separator": (text("", X, X, mark="~"), {"separator": "~", "fs": FS}, ["0", "1"]),
    "channel_column": (
        text("k,a\n", [7, 9] * len(X), np.repeat(X, 2)),
        {"channel_column": "k", "fs": FS},
        ["7", "9"],
    ),
    "ignore": (text("a,p1,p2\n", X, X, X), {"ignore": "P*", "fs": FS}, ["a"]),
}


@pytest.mark.parametrize("case", CASES)
def test_keyword_command_line_manifest_and_plant_agree(tmp_path, capsys, case):
    content, options, channels = CASES[case]
    (path := tmp_path / "a.csv").write_text(content)
    pd.DataFrame([{"file": "a.csv"} | options]).to_csv(tmp_path / "list.csv", index=False)
    plant = mbt.Plant({"machines": {"Pump": {"points": {"DE": {"files": "**/a.csv"} | options}}}})
    for listing in (entries(path, **options), entries(tmp_path / "list.csv"), entries(path, plant=plant)):
        recordings = listing[0].read()
        assert [(one.channel, one.fs) for one in recordings] == [(name, FS) for name in channels]
        np.testing.assert_array_equal(recordings[-1].samples, X)
    assert [one.channel for one in mbt.diagnose(path, **options)] == channels
    main(["diagnose", str(path), "--json", *(f"--{k.replace('_', '-')}={v}" for k, v in options.items())])
    assert [(row["channel"], row["fs"]) for row in json.loads(capsys.readouterr().out)] == [
        (name, FS) for name in channels
    ]


@pytest.mark.parametrize(("case", "option"), [("time_unit", "time_unit"), ("no clock", "time_column")])
def test_a_refusal_names_the_option(tmp_path, case, option):
    (tmp_path / "a.csv").write_text(CASES[case][0])
    with pytest.raises(mbt.InputError, match=f"`{option}`"):
        mbt.diagnose(tmp_path / "a.csv")


@pytest.mark.parametrize(
    "options", [{"header": -1}, {"separator": "ab"}, {"time_unit": "Hz"}, {"time_format": "%d"}, {"headr": 1}]
)
def test_a_wrong_option_is_refused(options):
    with pytest.raises(mbt.InputError, match=next(iter(options))):
        mbt.diagnose(X, fs=FS, **options)


@pytest.mark.parametrize(
    ("name", "time_format", "time"),
    [
        ("pump_SN1712345678", "SN%s", "2024-04-05 19:34:38+00:00"),
        ("pump SN-1712345678", "%s", "2024-04-05 19:34:38+00:00"),
        ("motor_PN20190312", "PN%Y%m%d", "2019-03-12 00:00:00"),
        ("motor_20190312B", "%Y%m%d", "2019-03-12 00:00:00"),
        ("Fan 2 March 15 2024", "%B %d %Y", "2024-03-15 00:00:00"),
        ("P-2001_03_15_2024", "%m_%d_%Y", "2024-03-15 00:00:00"),
        ("a_03-04-2024 09-30", "%d-%m-%Y", "2024-04-03 09:30:00"),
        ("REC240403_0930", "%y%m%d_%H%M", "2024-04-03 09:30:00"),
    ],
)
def test_a_name_that_has_no_one_reading_needs_its_format(tmp_path, name, time_format, time):
    (path := tmp_path / f"{name}.csv").write_text(text("", X))
    assert mbt.read(path).time is None
    assert str(mbt.read(path, time_format=time_format).time) == time


@pytest.mark.parametrize("seed", range(4))
def test_a_name_gives_its_true_date_or_none(seed):
    random, dated = np.random.default_rng(seed), 0
    stems = ["Fan {}", "P-{}", "pump_SN{}", "motor PN{}", "line{}"]
    formats = ["%Y-%m-%d", "%Y%m%d", "%m_%d_%Y", "%d.%m.%Y", "%B %d %Y", "%d %b %Y", "%Y_%m_%d_%H%M"]
    for _ in range(300):
        day = pd.Timestamp("2021-01-01") + pd.Timedelta(days=int(random.integers(1400)))
        number = random.choice([2, 12, 2001, 20190312, 1712345678])
        name = (
            random.choice(stems).format(number)
            + random.choice(list("_ -"))
            + day.strftime(random.choice(formats))
        )
        try:
            time = dates.parse(name)
        except dates.UnclearDate:
            continue
        assert time.date() == day.date(), name
        dated += 1
    assert dated > 150


def test_serial_numbers_stay_in_a_machines_name():
    assert (
        dates.undated("motor_PN20190312_2024-02-16")
        == dates.undated("motor_PN20190312")
        == "motor_PN20190312"
    )


@pytest.mark.parametrize("cells", ["45355,395833;", "45355;0,395833", "45355;09:30", "2024-03-04;0.395833"])
def test_a_manifest_may_hold_a_spreadsheets_serial_dates(tmp_path, cells):
    (tmp_path / "list.csv").write_text(f"file;fs;date;time\na.csv;8000;{cells}\n")
    assert str(entries(tmp_path / "list.csv")[0].given.time) == "2024-03-04 09:30:00"


@pytest.mark.parametrize("verb", ["diagnose", "track"])
def test_a_channel_passed_over_on_its_name_keeps_the_exit_code_from_zero(tmp_path, capsys, verb):
    path = tmp_path / "pump_2024-03-04.csv"
    command = [verb, str(path), "--fs=12000", "--rpm=1780", "--bearing=6205", "--workers=1"]
    command += ["--history", str(tmp_path / "plant.db")] if verb == "track" else []
    path.write_text(text("DE,Hammer\n", SOUND, SOUND[::-1]))
    assert main(command) == main(command) == 4
    assert "'Hammer' is force" in capsys.readouterr().err
    assert main([*command, "--ignore", "hammer"]) == 0
    path.write_text(text("DE,Hammer (N)\n", SOUND, SOUND[::-1]))
    assert main(command) == 0


def test_a_stated_unit_or_a_list_of_channels_outranks_a_name(tmp_path):
    for heading, options in (("Unit: g\nDE,IA\n", {}), ("DE,IA\n", {"channel": ["DE", "IA"]})):
        (tmp_path / "a.csv").write_text(text(heading, X, X))
        assert [one.channel for one in entries(tmp_path / "a.csv", **options)[0].read()] == ["DE", "IA"]


def test_a_sheets_name_says_nothing_of_its_channels(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for sheet in ("Hammer", "Current"):
            pd.DataFrame({"DE": X[:99]}).to_excel(book, sheet_name=sheet, index=False)
    assert [one.channel for one in entries(tmp_path / "a.xlsx")[0].read()] == ["Hammer/DE", "Current/DE"]


def test_an_export_gives_its_axes_alone_and_a_file_that_broke_off_keeps_its_row(tmp_path):
    axes = SOUND[:900].reshape(3, -1)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("raw.csv", text("x,y,z,total\n", *axes, np.linalg.norm(axes, axis=0).round(4)))
        archive.writestr("meta/device.csv", '"property","value"\n"version","1.1"\n')
        archive.writestr("stopped.csv", "time,a\ns,g\n")
    raw, stopped = entries(tmp_path / "a.zip")
    assert [one.channel for one in raw.read()] == ["x", "y", "z"] and stopped.path.name == "stopped.csv"


def test_a_pattern_that_names_no_file_is_expanded(tmp_path):
    for name in ("a1.csv", "a2.csv", "a[1].csv", "b.csv"):
        (tmp_path / name).write_text(text("", X))
    assert [one.path.name for one in entries(tmp_path / "a?.csv")] == ["a1.csv", "a2.csv"]
    assert [one.path.name for one in entries(tmp_path / "a[1].csv")] == ["a[1].csv"]
    with pytest.raises(mbt.InputError, match="No file matches"):
        entries(tmp_path / "*.wav")


def test_names_that_differ_in_case_are_one_file_only_where_they_lead_to_one(tmp_path):
    (tmp_path / "Pump.csv").write_text(text("", X))
    (tmp_path / "list.csv").write_text("file,fs\npump.csv,8000\n")
    if not (tmp_path / "pump.csv").exists():
        assert len(entries(tmp_path)) == 2
        os.link(tmp_path / "Pump.csv", tmp_path / "pump.csv")  # as a file system that ignores case shows it
    assert len(entries(tmp_path)) == 1


def test_an_overpacked_file_is_refused_before_it_fills_the_memory(tmp_path):
    noise = gzip.compress(np.random.default_rng(0).bytes(8 << 20), 0)
    (tmp_path / "a.gz").write_bytes(noise + gzip.compress(bytes(1 << 24)) * 64)
    tracemalloc.start()
    with pytest.raises(mbt.InputError, match="100 times"):
        mbt.read(tmp_path / "a.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 << 20


def test_a_plant_refuses_an_unknown_unit():
    with pytest.raises(mbt.InputError, match="'gee' is no unit"):
        mbt.Plant({"machines": {"Pump": {"points": {"DE": {"unit": "gee"}}}}})


def test_a_channel_that_is_mostly_words_or_named_as_a_speed_is_not_dropped_unseen(tmp_path):
    overloaded = ["OVER" if row < 2000 else x for row, x in zip(ROWS, X, strict=True)]
    (tmp_path / "a.csv").write_text(text("DE,NDE,Shaft\n", X, overloaded, (X * 300 + 2048).round()))
    sound, spoilt = next(mbt.io.outcomes(entries(tmp_path / "a.csv")))
    assert "name alone: 'Shaft'" in sound.notes[0] and "'OVER'" in spoilt.reason
