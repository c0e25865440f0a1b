import nptdms
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat, wavfile

import mbt
from mbt.io import entries
from mbt.io.batch import items

FS = 12_000
T = np.arange(6000) / FS
NOISE = np.random.default_rng(0).standard_normal(len(T))
MAINS = 10 * np.sin(2 * np.pi * 50 * T) + 0.1 * NOISE
PULSES = 5.0 * (T * 29.7 % 1 < 0.05) + 0.02 * NOISE
STEADY = 41 + 0.1 * NOISE


def answered(table, **options):
    return [item.origins[0] for item in items(pd.DataFrame(table), fs=FS, **options)]


@pytest.mark.parametrize(
    ("name", "values", "what"),
    [
        *[
            (name, MAINS, "current")
            for name in ("current (A)", "ai1 [Amps]", "Ia", "motorCurrent2", "电机电流")
        ],
        *[(name, NOISE, "force") for name in ("hammer (N)", "force_x", "Kraft (V)")],
        *[(name, NOISE, "pressure") for name in ("p (bar)", "oil pressure", "Druck")],
        *[(name, STEADY, "temperature") for name in ("T1 (°C)", "temp.data", "bearing temp", "temp1")],
        *[(name, PULSES, "a tacho") for name in ("KP", "ch4", "ai3 (V)", "speed", "RPM")],
        ("ch4", -20 - PULSES, "a tacho"),
        ("ch4", np.sign(np.sin(2 * np.pi * (20 + 20 * T) * T)), "a tacho"),
        ("U1 (V)", 32 * MAINS, "supply voltage"),
        ("T1", np.where(np.arange(len(T)) % 500, np.nan, 41.5), "a slow reading"),
        ("Keyphasor", np.gradient(PULSES), "a tacho"),
    ],
)
def test_what_is_no_vibration_is_passed_over_and_said_to_be(name, values, what):
    (one,) = answered({"DE": NOISE, name: values})
    assert one.channel == "DE" and f": {name!r} is {what}." in one.notes[0]
    assert ("give `tacho`" in one.notes[0]) == (what == "a tacho")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *[
            (name, NOISE)
            for name in ("Tach side", "tacho (g)", "Current [mm/s]", "high pressure pump", "no_load")
        ],
        *[
            (name, NOISE)
            for name in ("motor_in", "pump_hp", "DE_amp", "vib_rad", "x (a)", "KP-101 DE", "temp")
        ],
        *[(name, 9.8 + NOISE) for name in ("temp probe (m/s^2)", "load end", "Motor DE (A)", "gap (um)")],
        *[(name, 9.8 + NOISE) for name in ("no_load.z", "Speed test/Z", "Position 1")],
        ("Belt speed (m/s)", STEADY),
        ("Hammer mill", NOISE),
        ("clipped", np.clip(9 * NOISE, -1, 1)),
        ("tone (V)", MAINS),
        ("counts (V)", 900 * NOISE),
        (
            "impacts",
            np.convolve(T * 107 % 1 < 107 / FS, np.sin(np.arange(40)) * 0.8 ** np.arange(40), "same"),
        ),
        ("one glitch", NOISE + 500 * (T[99] == T)),
        ("dead", np.zeros(len(T))),
    ],
)
def test_vibration_keeps_its_row_whatever_its_name(name, values):
    assert [(one.channel, one.notes) for one in answered({"DE": NOISE, name: values})] == [
        ("DE", ()),
        (name, ()),
    ]


@pytest.mark.parametrize("form", ["Fan ({})", "Fan_{}"])
@pytest.mark.parametrize("letters", ["HVA", "ABC"])
def test_letters_that_tell_channels_apart_are_no_units(form, letters):
    assert [one.unit for one in answered({form.format(letter): NOISE for letter in letters})] == [None] * 3


def test_every_format_gives_the_same_roles(tmp_path):
    table = {"DE": NOISE, "ch2": PULSES, "current": MAINS}
    savemat(tmp_path / "a.mat", table)
    np.savez(tmp_path / "a.npz", **table)
    pd.DataFrame(table).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame(table).to_json(tmp_path / "a.json")
    wavfile.write(tmp_path / "a.wav", FS, np.c_[NOISE, PULSES])
    with nptdms.TdmsWriter(tmp_path / "a.tdms") as writer:
        writer.write_segment([nptdms.ChannelObject("run", name, values) for name, values in table.items()])
    found = entries(tmp_path)
    assert len(found) == 6
    for entry in found:
        (one,) = entry.read()
        np.testing.assert_allclose(one.samples, NOISE, atol=1e-9)
        assert "is a tacho" in one.notes[0]


def test_a_file_with_no_vibration_says_what_it_has():
    np.testing.assert_array_equal(mbt.read(pd.DataFrame({"I (A)": MAINS})).samples, MAINS)
    assert answered({"DE": NOISE, "I (A)": MAINS}, channel="I")[0].unit == "A"
    with pytest.raises(mbt.InputError, match=r"'I \(A\)' is current.*`channel`"):
        mbt.diagnose(pd.DataFrame({"I (A)": MAINS}), fs=FS)


def test_a_tacho_goes_with_each_signal_and_is_cut_with_it():
    holed = np.where((T > 0.1) & (T < 0.11), np.nan, NOISE)
    whole, cut = answered({"DE": NOISE, "FE": holed, "KP": PULSES}, tacho="kp", pulses=2)
    assert (whole.notes, whole.pulses) == ((), 2)
    np.testing.assert_array_equal(whole.tacho, PULSES)
    np.testing.assert_array_equal(cut.tacho, PULSES[T >= 0.11])


def test_a_tacho_at_another_rate_is_brought_to_the_signals(tmp_path):
    savemat(tmp_path / "a.mat", {"DE": NOISE[::2], "DE_fs": FS / 2, "KP": PULSES, "KP_fs": FS})
    np.testing.assert_allclose(mbt.read(tmp_path / "a.mat", tacho="KP").tacho, PULSES[::2], atol=1e-9)


def test_a_column_of_speeds_is_one_number_unless_it_changes():
    rising = 900 + 1000 * T
    assert answered({"DE": NOISE, "rpm": 1490 + 30 * NOISE})[0].rpm == pytest.approx(1490, rel=2e-3)
    np.testing.assert_allclose(answered({"DE": NOISE, "rpm": rising})[0].rpm, rising)
    np.testing.assert_allclose(
        answered({"DE": NOISE, "Speed (Hz)": STEADY}, tacho="speed")[0].rpm, 60 * STEADY
    )
