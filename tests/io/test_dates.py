import os

import nptdms
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import mbt
from mbt.io import dates

X = np.random.default_rng(0).standard_normal(300)
ROWS = "".join(f"{x}\n" for x in X)


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("2004.02.16.03.12.39.npz", "2004-02-16 03:12:39"),
        ("pump7_20240216T031239Z.csv", "2024-02-16 03:12:39+00:00"),
        ("pump_12_20240216_031239_2.csv", "2024-02-16 03:12:39"),
        ("20240216031239.wav", "2024-02-16 03:12:39"),
        ("fan 2024-02-16 03-12-39-0001.csv", "2024-02-16 03:12:39"),
        ("2024_02_16_03h12.mat", "2024-02-16 03:12:00"),
        ("2024-02-16_1450rpm.csv", "2024-02-16 00:00:00"),
        ("2024-02-16_6205_DE.csv", "2024-02-16 00:00:00"),
        ("2024-02-16T03:12:39.25-05:00", "2024-02-16 03:12:39.250000-05:00"),
        ("2024/2/16 3:12", "2024-02-16 03:12:00"),
        ("16.02.2024 03:12:39,5", "2024-02-16 03:12:39.500000"),
        ("2/16/2024 12:12 AM", "2024-02-16 00:12:00"),
        ("2/16/24 3:12:39 pm", "2024-02-16 15:12:39"),
        ("02/02/2024", "2024-02-02 00:00:00"),
        ("01-Feb-24 03:12:39", "2024-02-01 03:12:39"),
        ("Thursday, February 1, 2024 at 3:12 PM", "2024-02-01 15:12:00"),
        ("Thu Feb  1 03:12:39 2024", "2024-02-01 03:12:39"),
        ("2024年2月1日 3:12", "2024-02-01 03:12:00"),
        ("node3_1708053159.json", "2024-02-16 03:12:39+00:00"),
        ("1708053159250", "2024-02-16 03:12:39.250000+00:00"),
        *[(name, "None") for name in ("105.mat", "0600_GoB_11lb.npy", "12k_6205_1797.csv", "2024-13-45")],
        *[(name, "None") for name in ("1904-01-01T00:00:00Z", "motor_2000_12000_1.csv", "summary 12 2024")],
    ],
)
def test_spellings(text, time):
    assert str(dates.parse(text)) == time


@pytest.mark.parametrize(
    "text", ["01/02/2024", "a_03-04-2024.csv", "24-02-16", "2020-01-01_2024-02-01", "01022024"]
)
def test_an_ambiguous_date_is_never_guessed(text):
    with pytest.raises(dates.UnclearDate):
        dates.parse(text)


def test_a_name_without_its_date():
    assert [dates.undated(name) for name in ("pump7_2024-02-16_0312_DE", "2004.02.16.03.12.39")] == [
        "pump7_DE",
        "",
    ]


def test_an_ambiguous_name_costs_the_time_and_nothing_else(tmp_path):
    (path := tmp_path / "pump_03-04-2024.csv").write_text(ROWS)
    recording = mbt.read(path)
    assert recording.time is None and "'03-04-2024'" in recording.no_time and not recording.notes
    assert mbt.read(path, time="2024-04-03").no_time is None


def test_the_option_then_the_file_then_its_name_then_its_folder_and_never_its_age(tmp_path):
    def day(name, content=ROWS, **options):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        os.utime(path, (1.7e9, 1.7e9))
        time = mbt.read(path, **options).time
        return time and time.day

    titled = "Date,2024-01-02\n" + ROWS
    assert day("2024-01-04/2024-01-03.csv", titled, time=np.datetime64("2024-01-01")) == 1
    assert day("2024-01-04/2024-01-03.csv", titled) == 2
    assert day("2024-01-04/2024-01-03.csv", "Calibration date,2020-05-05\n" + ROWS) == 3
    assert day("2024-01-04/2024-01-03.csv", "Last service, date: 2020-05-05\n" + ROWS) == 3
    assert day("2024-01-04/pump/a.csv") == day("2024/01/04/a.csv") == 4
    assert day("a.csv") is day("backup 2024-01-04/a.csv") is None


def test_each_format_gives_its_time(tmp_path):
    start = pd.Timestamp("2024-02-16 03:12:39")
    stamps = start + pd.to_timedelta(np.arange(300), "ms")
    (tmp_path / "title.txt").write_text("Time\t03:12:39\nDate\t2/16/2024\nAcceleration\n" + ROWS)
    (tmp_path / "sensor.json").write_text(f'{{"timestamp": {start.value // 10**6}, "x": {X.tolist()}}}')
    pd.DataFrame({"x": X}, stamps).to_csv(tmp_path / "column.csv")
    pd.DataFrame({"x": X}, stamps.tz_localize("UTC").tz_convert("Etc/GMT-9")).to_parquet(
        tmp_path / "a.parquet"
    )
    pd.DataFrame({"d": "16.02.2024", "t": stamps.strftime("%T.%f"), "x": X}).to_csv(
        tmp_path / "apart.csv", index=False
    )
    pd.DataFrame({"t": start.timestamp() + np.arange(300) / 1e3, "x": X}).to_csv(
        tmp_path / "unix.csv", index=False
    )
    savemat(tmp_path / "a.mat", {"x": X, "recorded_at": "16-Feb-2024 03:12:39"})
    with nptdms.TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment([nptdms.ChannelObject("run", "x", X, {"wf_start_time": start.to_pydatetime()})])
    for path in tmp_path.iterdir():
        zone = "+00:00" * (path.name in ("sensor.json", "a.parquet", "unix.csv", "a.tdms"))
        assert str(mbt.read(path).time) == f"2024-02-16 03:12:39{zone}", path.name
