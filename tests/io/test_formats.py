import gzip
import io
import pickle
import struct
import sys
import wave
import zipfile
import zlib

import h5py
import nptdms
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import pyuff
from pyarrow import parquet
from scipy.io import savemat, wavfile

import mbt
from mbt.io import entries, outcomes

X = np.random.default_rng(0).uniform(-0.9, 0.9, 3000)
T = np.arange(len(X)) / 25_600


def mat73(path, variables):
    """Laid out as MATLAB does: a 512-byte header, reversed axes, text as UTF-16 codes."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            text = isinstance(value, str)
            data = np.array([[ord(c)] for c in value], "u2") if text else np.atleast_2d(value).T
            file.create_dataset(name, data=data).attrs["MATLAB_class"] = np.bytes_(
                "char" if text else "double"
            )
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def tdms(path):
    about = {"wf_increment": 1 / 25_600, "unit_string": "g"}
    with nptdms.TdmsWriter(path) as writer:
        for half in np.split(X, 2):
            writer.write_segment(
                [nptdms.RootObject({"RPM": 1490}), nptdms.ChannelObject("run", "a", half, about)]
            )


def hdf5(path):
    with h5py.File(path, "w") as file:
        file.attrs["rpm"] = 1490
        file.create_dataset("pump/DE/a", data=X).attrs.update({"sample_rate": 25_600, "units": "g"})


def uff(path, channels):
    about = {"type": 58, "binary": 1, "func_type": 1, "x": T, "abscissa_spacing": 1, "rsp_ent_name": "DE"}
    about |= {f"{end}_{key}": 1 for end in ("rsp", "ref") for key in ("node", "dir")}
    about |= {"abscissa_spec_data_type": 17, "ordinate_spec_data_type": 12, "orddenom_spec_data_type": 0}
    pyuff.UFF(str(path)).write_sets(
        [about | {"ordinate_axis_units_lab": "g"} | own for own in channels], mode="add"
    )


def npz(path, **arrays):
    with path.open("wb") as stream:
        np.savez_compressed(stream, **arrays)


WRITERS = {
    "v5.mat": lambda path: savemat(path, {"x": X, "Fs": 25_600, "rpm": 1490, "unit": "g", "gains": [1, 2]}),
    "v4.mat": lambda path: savemat(path, {"x": X, "Fs": 25_600.0, "rpm": 1490.0, "unit": "g"}, format="4"),
    "struct.mat": lambda path: savemat(
        path, {"run": {"t": T, "a": {"data": X, "units": "g"}, "speed_rpm": 1490}}, do_compression=True
    ),
    "v73.mat": lambda path: mat73(path, {"run/x": X, "run/dt": T[1], "run/unit": "g", "RPM": 1490}),
    "a.npz": lambda path: npz(path, signal=X, sample_rate=25_600, rpm=1490, unit="g"),
    "a.tdms": tdms,
    "named.mat": lambda path: savemat(
        path,
        {
            "run": {
                "X": {"Data": T},
                "Y": np.array([("DE", "g", X), ("speed", "rpm", np.full(99, 1490))], "O,O,O").astype(
                    [("Name", "O"), ("Unit", "O"), ("Data", "O")]
                ),
            }
        },
    ),
    "labelled.mat": lambda path: savemat(
        path,
        {
            "data": np.c_[T, X, -X],
            "names": np.array(["t", "DE", "I"], object),
            "units": ["s", "g", "A"],
            "rpm": 1490,
        },
    ),
    "attributes.h5": hdf5,
    "a.parquet": lambda path: pd.DataFrame(
        {"when": pd.Timestamp("2024-01-01") + pd.to_timedelta(T, "s"), "a (g)": X, "rpm": 1490, "site": "A"}
    ).to_parquet(path),
    "metadata.parquet": lambda path: parquet.write_table(
        pa.table({"a": X}, metadata={"fs": "25600", "rpm": "1490", "unit": "g"}), path
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_its_samples_rate_speed_and_unit(tmp_path, name):
    WRITERS[name](tmp_path / name)
    recording = mbt.read(tmp_path / name, bearing="6205")
    np.testing.assert_array_equal(recording.samples, X)
    assert (recording.fs, recording.rpm, recording.unit, recording.bearing.name) == (
        25_600,
        1490,
        "g",
        "6205",
    )


@pytest.mark.parametrize("name", [*WRITERS, "a.uff"])
def test_each_format_reads_alike_when_open_compressed_or_archived(tmp_path, name):
    (WRITERS | {"a.uff": lambda path: uff(path, [{"data": X}])})[name](tmp_path / name)
    content = (tmp_path / name).read_bytes()
    (tmp_path / "a.gz").write_bytes(gzip.compress(content, 1))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(f"in/{name}", content)
    plain = mbt.read(tmp_path / name)
    with (tmp_path / name).open("rb") as stream:
        for form in (stream, io.BytesIO(content), tmp_path / "a.gz", tmp_path / "a.zip/in" / name):
            recording = mbt.read(form)
            np.testing.assert_array_equal(recording.samples, plain.samples)
            assert recording.facts == plain.facts and recording.samples.flags.writeable
        assert not stream.closed


@pytest.mark.parametrize(
    ("whole", "data"), [(0, 0), (36, 0), (2**32 - 1, 2**32 - 1), (0x7FFFFFFF, 0x7FFFFFDB)]
)
@pytest.mark.parametrize("stray", [b"", b"\1\2\3"])
def test_a_wav_file_whose_recorder_never_wrote_the_sizes(tmp_path, whole, data, stray):
    counts = np.round(np.c_[X, -X] * 2**15).astype("<i2")
    wavfile.write(path := tmp_path / "a.wav", 8000, counts)
    content = bytearray(path.read_bytes() + stray)
    struct.pack_into("<I", content, 4, whole)
    struct.pack_into("<I", content, 40, data)
    path.write_bytes(content)
    with pytest.warns(mbt.io.FileWarning, match="never wrote the sizes"):
        np.testing.assert_array_equal(mbt.read(path, channel=1).samples * 2**15, counts[:, 1])


@pytest.mark.parametrize("name", [*WRITERS, "a.npy", "a.wav"])
@pytest.mark.parametrize("share", [0.01, 0.6])
def test_a_truncated_file_says_so(tmp_path, name, share):
    path = tmp_path / name
    (WRITERS | {"a.npy": lambda p: np.save(p, X), "a.wav": lambda p: wavfile.write(p, 8000, X)})[name](path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(mbt.InputError, match="truncated"):
        mbt.read(path)


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_wav_of_any_depth_reads_alike(tmp_path, width):
    counts = np.round(np.c_[X, -X] * 2 ** (8 * width - 1)).astype("<i4") + 128 * (width == 1)
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((2, width, 48_000, 0, "NONE", ""))
        file.writeframes(counts.reshape(-1, 1).view("u1")[:, :width].tobytes())
    recording = mbt.read(tmp_path / "a.wav", channel=1)
    np.testing.assert_allclose(recording.samples, -X, atol=max(2.0 ** (-8 * width), 1e-7))
    assert recording.fs == 48_000


@pytest.mark.parametrize("table", [np.c_[T, X, -X], np.stack([T, X, -X])])
def test_a_matrix_is_read_along_its_long_side(tmp_path, table):
    np.save(tmp_path / "a.npy", table)
    first, second = entries(tmp_path / "a.npy")[0].read()
    np.testing.assert_array_equal([first.samples, second.samples], [X, -X])
    assert first.fs == 25_600


def test_two_recordings_in_one_file_keep_their_own_speeds(tmp_path):
    savemat(tmp_path / "99.mat", {"X098_DE_time": X, "X098RPM": 1772, "X099_DE_time": -X, "speed": 30})
    with pytest.raises(mbt.InputError, match=r"X098_DE_time.*X099_DE_time"):
        mbt.read(tmp_path / "99.mat")
    assert [recording.rpm for recording in entries(tmp_path / "99.mat")[0].read()] == [1772, None]


def test_the_content_decides_the_format(tmp_path):
    savemat(tmp_path / "a.csv", {"x": X}, appendmat=False)
    np.testing.assert_array_equal(mbt.read(tmp_path / "a.csv").samples, X)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mat", b"1.5\n2.5\n", "named as a MAT file but is not one. It holds text"),
        ("a.wav", bytes(range(200)), "named as a WAV file"),
        ("a.mat", b"<!DOCTYPE html><p>404", "web page"),
        ("a.csv.7z", b"7z\xbc\xaf\x27\x1c", "unpack it"),
        ("a.npy", pickle.dumps([1.0]), "pickle"),
        ("a.bin", X.tobytes(), "neither utf-8 text nor"),
    ],
    ids=range(6),
)
def test_a_misnamed_file_is_told_what_it_is(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(mbt.InputError, match=cause):
        mbt.read(tmp_path / name)


def test_spectra_objects_and_paths_that_are_no_file_are_refused(tmp_path):
    np.save(tmp_path / "complex.npy", np.fft.rfft(X))
    savemat(tmp_path / "axis.mat", {"freq": np.arange(3000.0), "amplitude": np.abs(X)})
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    causes = {
        "complex.npy": "spectrum",
        "axis.mat": "spectrum",
        "objects.npy": "pickled",
        "no.mat": "not exist",
        "": "folder",
    }
    for name, cause in causes.items():
        with pytest.raises(mbt.InputError, match=cause):
            mbt.read(tmp_path / name)


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    tdms(tmp_path / "a.tdms")
    monkeypatch.setitem(sys.modules, "nptdms", None)
    with pytest.raises(mbt.InputError, match=r"\.\[formats\]"):
        mbt.read(tmp_path / "a.tdms")


def test_limits_hold_for_what_a_small_file_would_unpack_to(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (2**31,)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    packed = zlib.compress(struct.pack("<II", 14, 3 << 30) + bytes(99))
    element = struct.pack("<II", 15, len(packed)) + packed
    (tmp_path / "v5.mat").write_bytes(b"MATLAB 5.0".ljust(124) + b"\0\1IM" + 2 * element)
    with h5py.File(tmp_path / "v73.mat", "w") as file:
        file.create_dataset("x", (2**31,), "f8", compression="gzip")
    with (tmp_path / "sparse.csv").open("wb") as stream:
        stream.truncate(5 << 30)
    for path in tmp_path.iterdir():
        with pytest.raises(mbt.InputError, match="limit is 4 GiB"):
            mbt.read(path)
    np.save(tmp_path / "wide.npy", np.zeros((1025, 300), "i1"))
    with pytest.raises(mbt.InputError, match="1,025 channels"):
        mbt.read(tmp_path / "wide.npy")


def test_uff_channels_go_by_node_and_direction_and_by_their_stated_quantity(tmp_path):
    force = {"data": X, "rsp_dir": 3, "ordinate_spec_data_type": 13, "ordinate_axis_units_lab": "V"}
    uff(tmp_path / "a.uff", [{"data": X}, {"data": -X, "rsp_dir": -2}, force])
    first, second = entries(tmp_path / "a.uff")[0].read()
    assert (first.channel, second.channel) == ("DE 1 +X", "DE 1 -Y")
    assert first.notes == ("Passed over: 'DE 1 +Z' is force.",)


@pytest.mark.parametrize("binary", [0, 1])
def test_uff_channels_that_share_a_name(tmp_path, binary):
    uff(tmp_path / "a.uff", [{"data": X, "binary": binary}, {"data": -X, "binary": binary}])
    assert [one.channel for one in entries(tmp_path / "a.uff")[0].read()] == ["DE #0", "DE #1"]
    recording = mbt.read(tmp_path / "a.uff", channel="DE #1")
    np.testing.assert_allclose(recording.samples, -X, atol=1e-9)
    assert (recording.fs, recording.unit) == (25_600, "g")


def test_cells_and_struct_arrays(tmp_path):
    runs = np.array([(X, 8000), (-X, 9000)], [("x", object), ("fs", object)])
    savemat(tmp_path / "v5.mat", {"run": runs})
    mat73(tmp_path / "v73.mat", {"#refs#/a": X, "#refs#/b": -X, "#refs#/c": 8000, "#refs#/d": 9000})
    with h5py.File(tmp_path / "v73.mat", "r+") as file:
        for field, names in (("x", "ab"), ("fs", "cd")):
            file.create_dataset(
                f"run/{field}", data=[[file[f"#refs#/{n}"].ref] for n in names], dtype=h5py.ref_dtype
            )
    for name in ("v5.mat", "v73.mat"):
        first, second = entries(tmp_path / name)[0].read()
        np.testing.assert_array_equal(second.samples, -X)
        assert (first.channel, first.fs, second.channel, second.fs) == ("run[0].x", 8000, "run[1].x", 9000)


def test_a_saved_workspace_gives_its_signal_and_only_true_settings(tmp_path):
    transform = {"f": np.arange(len(X)) * 8.5, "Y": np.fft.fft(X), "P": np.abs(np.fft.fft(X))}
    for rate in ({"fs": "25.6 kHz"}, {"fs": 25.6, "fs_unit": "kHz"}, {"Ts": 1 / 25_600}):
        savemat(tmp_path / "a.mat", {"vib": X, "rpm_ratio": 3.2} | transform | rate)
        recording = mbt.read(tmp_path / "a.mat")
        assert (recording.channel, recording.fs, recording.rpm) == ("vib", 25_600, None)


def test_lvm_times_overrule_a_step_that_the_header_rounds(tmp_path):
    head = "LabVIEW Measurement\t\nSeparator\tTab\nX_Columns\tOne\n\t\nChannels\t1\t\nDelta_X\t0.000020\t\n"
    rows = "".join(f"{i / 51_200:.6f}\t{x:.6f}\n" for i, x in enumerate(X))
    (tmp_path / "a.lvm").write_text(head + "X_Value\ta\tComment\n" + rows)
    assert mbt.read(tmp_path / "a.lvm").fs == 51_200


def test_a_time_channel_that_labview_logged_as_data_is_no_signal(tmp_path):
    head = "LabVIEW Measurement\t\nSeparator\tTab\nX_Columns\tNo\n\t\nChannels\t2\t\t\nDelta_X\t1\t1\t\n"
    rows = "".join(f"\t{t:.8f}\t{x:.6f}\n" for t, x in zip(T, X, strict=True))
    (tmp_path / "a.lvm").write_text(head + "X_Value\tTime\tResponse (Trigger)\tComment\n" + rows)
    recording = mbt.read(tmp_path / "a.lvm")
    assert (recording.channel, recording.fs) == ("Response (Trigger)", 25_600)


def test_lvm_segments_join_only_without_a_gap_and_no_pickle_is_touched(tmp_path):
    def segment(start):
        head = f"\t\nChannels\t1\t\nY_Unit_Label\tg\t\nX0\t{start}\t\nDelta_X\t0.001\t\nX_Value\ta\tComment\n"
        return head + "\t0.5\n\t-0.5\n"

    path, top = tmp_path / "a.lvm", "LabVIEW Measurement\t\nSeparator\tTab\nX_Columns\tNo\n"
    path.write_text(top + segment(0) + segment(0.002))
    (tmp_path / "a.lvm.pkl").write_bytes(b"not to be loaded")
    recording = mbt.read(path)
    assert (list(recording.samples), recording.fs, recording.unit) == ([0.5, -0.5] * 2, 1000, "g")
    assert (tmp_path / "a.lvm.pkl").read_bytes() == b"not to be loaded"
    for start in (1, 0):
        path.write_text(top + segment(0) + segment(start) + "\t0.1\n\t0.3\n" * 40)
        with pytest.warns(mbt.io.FileWarning, match="longest stretch"):
            assert len(mbt.read(path).samples) == 82


@pytest.mark.parametrize(("separator", "name"), [("\t", "Tab"), (",", "Comma")])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_lvm_with_special_blocks(tmp_path, separator, name, line_end):
    special = "***Start_Special***\nPacket_Notes\t3\n\t\nChannels\tall\n***End_Special***\n"
    top = f"LabVIEW Measurement\t\nSeparator\t{name}\nX_Columns\tNo\nDate\t2024/02/01\nTime\t09:30:05.5\n"
    head = f"{top}{special}\t\n{special}Channels\t1\t\nDelta_X\t0.001\t\nX_Value\ta\tComment\n{special}"
    text = head + "".join(f"\t{x}\n" for x in X) + special
    (tmp_path / "a.lvm").write_text(text.replace("\t", separator), newline=line_end)
    recording = mbt.read(tmp_path / "a.lvm")
    np.testing.assert_array_equal(recording.samples, X)
    assert (recording.fs, str(recording.time)) == (1000, "2024-02-01 09:30:05.500000")


@pytest.mark.parametrize(
    ("name", "channels", "length", "fs", "unit"),
    [
        ("formats/raw1.tdms", 7, 2000, 50_000, "Volts"),
        ("formats/time-history-not-all-columns-filled.uff", 1, 13, 20_000, "m/s²"),
        ("formats/short.lvm", 1, 10, 25_600, "m/s^2"),
        ("formats/multi_time_column.lvm", 2, 3, 51_200, "g"),
        ("formats/femto_comma.csv", 2, 2560, 25_600, None),
        ("formats/femto_semicolon.csv", 2, 2560, 25_600, None),
        ("mfpt/OuterRaceFault_vload_1.mat", 1, 146_484, 48_828, None),
        ("ims/2003.10.22.12.06.24", 8, 20_480, None, None),
        ("cwru/105.mat", 3, 121_265, None, None),
    ],
)
def test_real_files(data, name, channels, length, fs, unit):
    recordings = entries(data / name)[0].read()
    assert [(len(one.samples), one.fs) for one in recordings] == [(length, fs)] * channels
    assert recordings[-1].unit == unit


def test_a_real_microphone_is_read_but_not_taken_for_vibration(data):
    recording = mbt.read(path := data / "formats/Sample_UFF58b_bin.uff")
    assert (len(recording.samples), recording.fs, recording.unit) == (79_292, 65_536, "Pa")
    assert str(recording.time) == "2016-04-18 13:49:58"
    with pytest.raises(mbt.InputError, match="'Mic 01' is sound"):
        mbt.diagnose(path)


def test_a_real_spectrum_and_a_real_file_cut_short(data, tmp_path):
    with pytest.raises(mbt.InputError, match="spectrum"):
        mbt.read(data / "formats/sample_dataset58_psd.uff")
    (tmp_path / "a.uff").write_bytes((data / "formats/Sample_UFF58b_bin.uff").read_bytes()[:9999])
    with pytest.raises(mbt.InputError, match="truncated"):
        mbt.read(tmp_path / "a.uff")


def test_every_row_of_the_real_manifest_reads_without_a_contradiction(data):
    found = [one for each in outcomes(entries(data / "manifest.csv")) for one in each]
    assert len(found) == 123
    assert all(one.fs and one.rpm and one.bearing and not one.notes for one in found)
