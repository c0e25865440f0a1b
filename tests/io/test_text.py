import io

import numpy as np
import pandas as pd
import pytest

import mbt
from mbt.io import FileWarning, entries

pytestmark = pytest.mark.filterwarnings("error::mbt.io.FileWarning")

FS = 12_800
X = np.round(np.random.default_rng(0).standard_normal(700), 5)
T = np.arange(len(X)) / FS
ROWS = [f"{t:.8f},{x:.5f}" for t, x in zip(T, X, strict=True)]
VALUES = [f"{x:.5f}" for x in X]
CLEAN = "\n".join(["time (s),accel (g)", *ROWS, ""])
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
STAMPS = pd.Timestamp("2024-03-31 23:59:59.98") + pd.to_timedelta(T, "s")


def lines(*parts):
    return "\n".join(line for part in parts for line in ([part] if isinstance(part, str) else part)) + "\n"


def beside(header, times, separator=","):
    return lines(header, [f"{t}{separator}{x}" for t, x in zip(times, VALUES, strict=True)])


def saved(array, **options):
    text = io.StringIO()
    np.savetxt(text, array, **options)
    return text.getvalue()


@pytest.fixture
def write(tmp_path):
    def run(content, name="a.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return run


TIMED = {
    "clean": CLEAN,
    "semicolons": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title rows": "Pump 7, drive end\nFile,run7.csv\nPoints,700\nSensitivity,100.5\n\n" + CLEAN,
    "units row": lines("time,accel", "s,g", ROWS),
    "units row in brackets": lines("Zeit;Beschl.", "[s];[g]", EUROPEAN.splitlines()[1:]),
    "group row": "clock,sensor\n" + CLEAN,
    "blank rows": lines("time (s),accel (g)", "", ROWS[:9], "", "  ", ROWS[9:], "", ",", ","),
    "footer": CLEAN + "End of export\n",
    "quoted": lines(['"' + row.replace(";", '","') + '"' for row in EUROPEAN.splitlines()]),
    "padded": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": lines("time (s),accel (g)", [row + "," for row in ROWS]),
    "aligned": lines("  time (s)   accel (g)", [f"{t:12.8f} {x:12.5f} " for t, x in zip(T, X, strict=True)]),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "reversed": lines([",".join(row.split(",")[::-1]) for row in CLEAN.splitlines()]),
    "milliseconds": beside("t_ms,accel_g", T * 1e3),
    "microseconds": beside("t [µs],a [g]", T * 1e6),
    "full-width brackets": CLEAN.replace("(", "\uff08").replace(")", "\uff09"),
    "an empty column of speeds": lines("time (s),a (g),rpm", [f"{row}," for row in ROWS]),
    "an empty time": lines("time (s),a (g)", f",{X[0]}", ROWS[1:9], f",{X[9]}", ROWS[10:]),
    "settings per channel": lines("Legend,Tacho,X", "Unit,V,g", "On/Off,ON,ON", "Gain,1.5,0.1")
    + lines(row.replace(",", f",{5 * (i % 99 < 3)},") for i, row in enumerate(ROWS)),
    "a units row with amperes": lines(
        "time,a,I1,I2,I3", "s,g,A,A,A", [f"{r},{x},{x},{x}" for r, x in zip(ROWS, X, strict=True)]
    ),
    "pandas index": pd.DataFrame({"time": T, "accel (g)": X}).to_csv(),
    "iso": beside("timestamp,a (g)", STAMPS.strftime("%Y-%m-%dT%H:%M:%S.%fZ")),
    "iso and a blank line of spaces": beside("timestamp,a (g)", STAMPS.strftime("%Y-%m-%d %H:%M:%S.%f"))
    + " \n",
    "day first": beside("when;a (g)", STAMPS.strftime("%d.%m.%Y %H:%M:%S.%f"), ";"),
    "twelve hours": beside("when,a (g)", STAMPS.strftime("%m/%d/%Y %I:%M:%S.%f %p")),
    "date and time apart": beside("date,time,a (g)", STAMPS.strftime("%d/%m/%Y,%H:%M:%S.%f")),
    "epoch seconds": beside("timestamp,a (g)", 1.7e9 + T),
    "epoch nanoseconds": beside("timestamp,a (g)", 1_700_000_000 * 10**9 + np.arange(len(X)) * 78_125),
    "other columns": lines("time (s),accel (g),temp,label,note", [f"{row},41.5,1,ok" for row in ROWS]),
    "rate in a title": lines("# Sample rate: 12.8 kHz", "# Unit: g", VALUES),
    "rate with a thousands mark": lines("Sampling Rate (Hz): 12,800", "accel (g)", VALUES),
    "step in a title": lines("dt,7.8125e-05", "n,accel (g)", [f"{i},{x}" for i, x in enumerate(VALUES)]),
    "unit among the name's words": beside("elapsedMs,a (g)", T * 1e3),
    "hours": beside("time (h),a (g)", T / 3600),
    "rounded step in a title": "delta t,0.000078\n" + CLEAN,
    "events above the header": lines("time (s)", "1,started,0.0", "2,stopped,0.1", "", "", "Data") + CLEAN,
    "tags below": CLEAN + "Overload ratio: 0,1,2\n",
    "trigger": lines("time (s),a (g),trigger", [f"{row},{5 * (i % 99 < 3)}" for i, row in enumerate(ROWS)]),
    "a label that changes under one clock": lines(
        "time (s),a (g),label", [f"{row},{'ok' if i < 99 else 'worn'}" for i, row in enumerate(ROWS)]
    ),
    "rate in a column": lines("a (g),fs", [f"{x},12800" for x in VALUES]),
}


@pytest.mark.parametrize("form", TIMED)
def test_text_as_people_save_it_reads_like_the_clean_file(write, form):
    recording = mbt.read(write(TIMED[form]))
    np.testing.assert_array_equal(recording.samples, X)
    assert (recording.fs, recording.unit) == (FS, "g")
    assert recording.samples.flags.writeable


UNTIMED = {
    "one column": lines(VALUES),
    "named": lines("accel", VALUES, "", ""),
    "decimal commas": lines(VALUES).replace(".", ","),
    "index": beside("sample,accel", range(1, 701)),
    "index without a header": beside([], range(700)),
    "pandas series": pd.Series(X).to_csv(),
    "time of unknown unit": beside("time,accel", np.arange(700) * 0.5),
    "savetxt": saved(X, header="accel"),
    "one row": ",".join(VALUES),
    "a counter that wraps": beside("packet,accel", np.arange(700) % 16),
    "time in an unknown unit": beside("time (revs),accel", T),
    "a label that stays": lines("accel,label", [f"{x},worn" for x in VALUES]),
}


@pytest.mark.parametrize("form", UNTIMED)
def test_a_rate_is_never_guessed_and_no_axis_is_taken_for_the_signal(write, form):
    recording = mbt.read(write(UNTIMED[form], "2003.10.22.12.06.24"))
    np.testing.assert_array_equal(recording.samples, X)
    assert (recording.fs, recording.rpm, recording.unit) == (None, None, None)


@pytest.mark.parametrize("form", ["clean", "iso"])
def test_a_row_of_totals_is_no_sample(write, form):
    with pytest.warns(FileWarning, match="ends 1 row"):
        np.testing.assert_array_equal(mbt.read(write(TIMED[form] + ",123.4\n")).samples, X)


def test_a_row_of_directions_is_no_row_of_units(write):
    path = write(lines("Pump,Pump,Pump", "H,V,A", [f"{x},{x},{x}" for x in VALUES]))
    assert [(one.channel, one.unit) for one in entries(path)[0].read()] == [(name, None) for name in "HVA"]


def test_time_without_a_header_and_numbered_columns(write):
    assert mbt.read(write(saved(np.c_[T, X]))).fs == FS
    numbered = write(pd.DataFrame(np.c_[X, -X]).to_csv(index=False))
    np.testing.assert_array_equal(mbt.read(numbered, channel=1).samples, -X)


def test_an_oscilloscopes_settings_beside_the_first_rows_cost_no_sample(write):
    settings = ["Record Length,700", "Source,CH1", *[","] * 698]
    recording = mbt.read(write(lines(map(",".join, zip(settings, ROWS, strict=True)))))
    np.testing.assert_array_equal(recording.samples, X)


def test_the_name_that_pandas_gives_a_lone_column_is_dropped_where_it_is_no_sample(write):
    np.testing.assert_allclose(mbt.read(write(pd.Series(X + 9).to_csv(index=False))).samples, X + 9)
    assert len(mbt.read(write(lines("0", VALUES))).samples) == 701
    assert len(mbt.read(write(lines("0", VALUES)), header=0).samples) == 700


@pytest.mark.parametrize("name", ["load_side", "inner_fault"])
def test_vibration_on_an_offset_is_not_dropped_for_a_word_in_its_name(write, name):
    assert mbt.read(write(pd.DataFrame({"t": T, name: X + 9.81}).to_csv())).channel == name


def test_speed_comes_from_a_title_or_a_column_with_its_unit(write):
    assert mbt.read(write("Speed: 1797 rpm\n" + CLEAN)).rpm == 1797
    assert mbt.read(write("Shaft speed (Hz);29,5\n" + EUROPEAN)).rpm == 1770
    for title in ("fs=12800, rpm=1500", "Samples per second: 12800 Speed: 25 Hz", "Fs 12.8 kHz RPM 1500"):
        recording = mbt.read(write(lines(title, VALUES)))
        assert (recording.fs, recording.rpm) == (FS, 1500)
    assert mbt.read(write("Speed: 30\n" + CLEAN)).rpm is None
    assert mbt.read(write(lines("t,run_1800rpm,RPM", [f"{row},1490" for row in ROWS]))).rpm == 1490


def test_several_channels_are_listed_and_chosen_by_name_or_index(write):
    path = write(lines("time,DE (g),FE (g)", [f"{row},{-x}" for row, x in zip(ROWS, X, strict=True)]))
    with pytest.raises(mbt.InputError, match=r"2 signal channels.*DE \(g\).*FE \(g\)"):
        mbt.read(path)
    for channel in ("FE (g)", "fe", 2, "2"):
        np.testing.assert_array_equal(mbt.read(path, channel=channel).samples, -X)
    for channel, cause in (
        (0, "time in channel 0"),
        ("BA", "no channel 'BA'"),
        (3, "no channel"),
        (-1, "no channel"),
    ):
        with pytest.raises(mbt.InputError, match=cause):
            mbt.read(path, channel=channel)
    assert [recording.channel for recording in entries(path)[0].read()] == ["DE (g)", "FE (g)"]


def test_an_option_that_contradicts_the_file_is_used_and_reported(write):
    with pytest.warns(FileWarning, match="states 12800 Hz, but the given 12000 Hz"):
        assert mbt.read(write(CLEAN), fs=12_000).fs == 12_000
    assert mbt.read(write(CLEAN), fs=FS).notes == ()


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1252", "Lager Süd [m/s²]"), ("gbk", "驱动端加速度 (g)"), ("utf-16-le", "Süd (g)")],
)
def test_text_is_decoded_as_told_and_never_by_a_guess(write, encoding, name):
    path = write(beside(f"t (s),{name}", T).encode(encoding))
    recording = mbt.read(path, encoding=encoding)
    assert (recording.channel, recording.unit) == (name, name.split()[-1][1:-1])
    with pytest.raises((FileWarning, mbt.InputError), match="`encoding`"):
        mbt.read(path)


def test_a_garbled_unit_of_time_names_the_encoding_as_the_cause(write):
    with pytest.raises(mbt.InputError, match=r"give the rate.*`encoding`"):
        mbt.diagnose(write(beside("t [µs],a [g]", T * 1e6).encode("cp1252")))


@pytest.mark.parametrize("row", [0, 300])
@pytest.mark.parametrize("cell", ["", "NaN", " n/a"])
def test_an_empty_cell_is_filled_in_its_place(write, row, cell):
    path = write(lines("time,a", ROWS[:row], f"{T[row]:.8f},{cell}", ROWS[row + 1 :]))
    with pytest.warns(FileWarning, match=f"1 missing sample was filled in, first at data row {row + 1}."):
        samples = mbt.read(path).samples
    np.testing.assert_array_equal(np.delete(samples, row), np.delete(X, row))
    assert abs(samples[row]) < 2


def test_without_a_clock_a_blank_line_is_reported_and_an_empty_cell_is_filled(write):
    with pytest.warns(FileWarning, match="Blank rows were skipped"):
        np.testing.assert_array_equal(mbt.read(write(lines(VALUES[:5], "", VALUES[5:]))).samples, X)
    pairs = [f"{x},{x}" for x in VALUES]
    for rows, empty in ((VALUES, '""'), (VALUES, "nan"), (pairs, "NaN,NaN")):
        with pytest.warns(FileWarning, match="filled in"):
            samples = mbt.read(write(lines(rows[:5], empty, rows[5:])), channel=0).samples
        np.testing.assert_array_equal(np.delete(samples, 5), X)


@pytest.mark.parametrize("header", ["time,a", "n,a"])
def test_a_gap_in_the_clock_is_filled_or_splits_the_recording(write, header):
    rows = ROWS if header == "time,a" else [f"{i},{x}" for i, x in enumerate(VALUES)]
    with pytest.warns(FileWarning, match="filled in"):
        samples = mbt.read(write(lines(header, rows[:2], rows[3:]))).samples
    np.testing.assert_array_equal(np.delete(samples, 2), np.delete(X, 2))
    with pytest.warns(FileWarning, match="20 samples are missing.*data rows 301 to 680"):
        np.testing.assert_array_equal(mbt.read(write(lines(header, rows[:300], rows[320:]))).samples, X[320:])


REFUSED = {
    "lacks 10.0% of its samples": lines("time,a", [row for i, row in enumerate(ROWS) if i % 10 != 5]),
    "repeats a time": lines("time,a", ROWS[:300], ROWS[299:]),
    "goes back in time": lines("time,a", ROWS[:300], ROWS[100:]),
    "'#VALUE!', which is no number, in column 'a' at data row 1": lines("time,a", "0,#VALUE!", ROWS[1:]),
    "'ca. 0', which is no number, in column 'time'": lines("time,a", "ca. 0,0.5", ROWS[1:]),
    "'overload', which is no number": lines(VALUES[:9], "overload", VALUES[9:]),
    "'#DIV/0!', which is no number, in column 'a' at data row 1": lines("a", "#DIV/0!", VALUES),
    "truncated: its last row has 1 cells": CLEAN[:-12],
    "data row 10 .* has 3 cells": lines("time,a", ROWS[:9], ROWS[9] + ",1", ROWS[10:]),
    "spectrum, not a time signal": beside("Frequency (Hz),Amplitude", range(700)),
    "may be a spectrum.*`time_column`": saved(
        np.c_[np.arange(351) * 1.5, np.abs(np.fft.rfft(X + np.sin(T * 9000) * 3))]
    ),
    "`separator` as 'comma' if they hold two numbers": lines(
        [f"{2000 + i % 7},{2100 + i % 5}" for i in range(99)]
    ),
    "'2,0\\d\\d' in a column of whole numbers": lines("a", [f'"{n:,}"' for n in [977, 2011, 2050] * 40]),
    "'1.921', which is no number": beside("n;a", range(700), ";").replace(".", "") + "700;1.921\n701;1\n",
    "'label' changes.*`channel_column`": lines("a,label", [f"{x},{int(float(x) > 1)}" for x in VALUES]),
    "no signal channel": lines("time", map(str, T)),
    "no rows of numbers": "time,accel\n",
    "is empty": "",
    "limit is 1,024": saved(np.ones((1100, 1100), int), fmt="%d"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_read_rightly_is_refused_with_its_cause(write, cause):
    with pytest.raises(mbt.InputError, match=cause):
        mbt.read(write(REFUSED[cause]), fs=FS)


def test_a_file_of_many_blocks_is_read_in_order(write):
    values = np.arange(900_000) % 1999 - 999.0
    recording = mbt.read(write("a\n" + "\n".join(map(str, values)) + "\n"))
    np.testing.assert_array_equal(recording.samples, values)
