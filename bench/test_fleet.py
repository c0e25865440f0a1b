"""The command line: its start-up, many files, and a large report."""

import contextlib
import json
import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import mbt

MBT = [sys.executable, "-m", "mbt"]
SETTINGS = ["--fs", "12000", "--rpm", "3000", "--bearing", "6205", "--device", "cpu", "--quiet"]
FAULTS = ("normal", "outer", "inner", "ball")
# What a user would otherwise run: read the file, and make eight bands' envelope spectra. It gives no verdict.
SCRIPT = """
import itertools, sys
import numpy as np, scipy.fft, scipy.signal
if sys.argv[1].endswith(".mat"):
    import scipy.io
    samples = scipy.io.loadmat(sys.argv[1])["x"].ravel()
else:
    samples = np.loadtxt(sys.argv[1])
for band in itertools.pairwise(np.linspace(0.04, 0.45, 9) * 12_000):
    passed = scipy.signal.sosfilt(scipy.signal.butter(4, band, "band", fs=12_000, output="sos"), samples)
    print(np.abs(scipy.fft.rfft(np.abs(scipy.signal.hilbert(passed))))[1:].argmax())
"""


def output(command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def plant(folder, count):
    """`count` recordings of 35 revolutions. Links keep the disk small; each is read and diagnosed anew."""
    folder.mkdir()
    for i in range(count):
        if i < 40:
            machine = mbt.simulate(FAULTS[i % 4], rpm=3000, seconds=0.7, snr_db=3, seed=i)
            np.save(folder / f"{i:05}.npy", machine.samples.astype(np.float32))
        else:
            os.link(folder / f"{i % 40:05}.npy", folder / f"{i:05}.npy")
    return folder


def watched(command, journal):
    """Seconds in all, seconds for the last four fifths of the rows, and peak bytes of parent and worker."""
    start, peaks, times, sizes = time.perf_counter(), {}, [], []
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError):
                for one in (process, *process.children()):
                    peaks[one.pid] = max(peaks.get(one.pid, 0), one.memory_info().rss)
                sizes.append(journal.stat().st_size)
                times.append(time.perf_counter())
            time.sleep(0.05)
    steady = times[sizes.index(max(sizes))] - np.interp(0.2 * max(sizes), sizes, times)
    return time.perf_counter() - start, steady, peaks.pop(process.pid), max(peaks.values())


def test_help_starts_sooner_than_numpy(race):
    def check(text):
        assert "diagnose" in text

    numpy = [sys.executable, "-c", "import numpy"]
    race(lambda: output([*MBT, "--help"]), {"import numpy": lambda: output(numpy)}, check=check, target=1)


@pytest.mark.parametrize("suffix", ["mat", "csv"])
def test_diagnose_one_file_from_the_shell(race, tmp_path, suffix):
    from scipy.io import savemat

    path, samples = (
        tmp_path / f"a.{suffix}",
        mbt.simulate("outer", rpm=3000, seconds=10, drift=0, snr_db=6).samples,
    )
    savemat(path, {"x": samples}) if suffix == "mat" else np.savetxt(path, samples)

    def check(text):
        assert text.splitlines()[1].split()[1] == "outer"

    command, script = [*MBT, "diagnose", str(path), *SETTINGS], [sys.executable, "-c", SCRIPT, str(path)]
    assert len(output(script).split()) == 8
    race(lambda: output(command), {"SciPy script": lambda: output(script)}, check=check, target=1)


def test_ten_times_the_files_cost_the_same_each(benchmark, tmp_path, capsys):
    def run(count):
        results = tmp_path / f"{count}.json"
        command = [*MBT, "diagnose", str(tmp_path / str(count)), *SETTINGS, "--out", str(results)]
        seconds, steady, parent, worker = watched(command, tmp_path / f"{count}.json.journal")
        assert sum(row["model"] is not None for row in json.loads(results.read_text())) == count
        # Start-up flatters the larger run, so the pace once under way is gated too.
        ms = {"ms_each": 1e3 * seconds / count, "ms_each_under_way": 1e3 * steady / (0.8 * count)}
        return ms | {"parent_mb": parent / 1e6, "worker_mb": worker / 1e6}

    for count in (1000, 10_000):
        plant(tmp_path / str(count), count)
    before, many, after = run(1000), benchmark.pedantic(run, (10_000,)), run(1000)
    few = {name: (before[name] + after[name]) / 2 for name in many}  # evens out the machine's drift
    benchmark.extra_info.update({"1,000 files": few, "10,000 files": many})
    with capsys.disabled():
        for name in many:
            print(f"\n{name}: {few[name]:.1f} at 1,000 files, {many[name]:.1f} at 10,000", end="")
    assert all(many[name] <= 1.2 * few[name] for name in ("ms_each", "ms_each_under_way"))
    assert many["worker_mb"] <= 1.05 * few["worker_mb"]
    assert many["parent_mb"] - few["parent_mb"] < 9000 * 0.008  # 8 kB for each further row


def test_a_report_of_a_thousand_recordings_is_under_25_mb(benchmark, tmp_path, capsys):
    report = tmp_path / "report.html"
    command = [*MBT, "diagnose", str(plant(tmp_path / "in", 1000)), *SETTINGS, "--report", str(report)]
    seconds, *_ = benchmark.pedantic(watched, (command, tmp_path / "report.html.journal"))
    assert report.read_text().count('<div data-packed="panels">') == 1000
    assert report.read_text().count('<div data-packed="charts">') == 1000
    benchmark.extra_info.update(megabytes=report.stat().st_size / 1e6)
    with capsys.disabled():
        print(
            f"\n1,000 recordings diagnosed and drawn, {seconds:.1f} s: {report.stat().st_size / 1e6:.1f} MB."
        )
    assert report.stat().st_size < 25e6


def test_a_figure_for_the_report_beside_matplotlib(race):
    import io

    from matplotlib import pyplot

    from mbt.report import packed_panels
    from mbt.report.figure import packed

    (diagnosis,) = mbt.diagnose(mbt.simulate("inner", seconds=10), explain=True, device="cpu")

    def with_matplotlib():
        figure = diagnosis.plot(panels=["waveform", "model"])  # what is packed
        figure.savefig(io.BytesIO(), format="png")
        pyplot.close(figure)

    def check(text):
        assert "Order map" in packed_panels.unpacked(text)["model"][0].title

    race(lambda: packed(diagnosis), {"matplotlib": with_matplotlib}, check=check, target=10)
