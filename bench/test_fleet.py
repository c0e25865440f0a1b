"""The command line: its start-up, many files, and a large report."""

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
IMPORTS = [sys.executable, "-c", "import torch, numba, scipy.signal"]
SETTINGS = ["--fs", "12000", "--rpm", "3000", "--bearing", "6205", "--device", "cpu", "--quiet"]
FAULTS = ("normal", "outer", "inner", "ball")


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


def watched(command):
    """Seconds, and the peak bytes of the command's own process and of its largest worker."""
    start, peaks = time.perf_counter(), {}
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            try:
                for one in (process, *process.children()):
                    peaks[one.pid] = max(peaks.get(one.pid, 0), one.memory_info().rss)
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.1)
    return time.perf_counter() - start, peaks.pop(process.pid), max(peaks.values(), default=0)


def test_help_starts_in_a_tenth_of_the_imports(race):
    def check(text):
        assert "diagnose" in text

    race(
        lambda: output([*MBT, "--help"]),
        {"imports": lambda: output(IMPORTS)},
        check=check,
        target=10,
        rounds=2,
    )


@pytest.mark.parametrize("suffix", ["mat", "csv"])
def test_diagnose_one_file_costs_little_more_than_the_imports(race, tmp_path, suffix):
    from scipy.io import savemat

    path, samples = (
        tmp_path / f"a.{suffix}",
        mbt.simulate("outer", rpm=3000, seconds=10, drift=0, snr_db=6).samples,
    )
    savemat(path, {"x": samples}) if suffix == "mat" else np.savetxt(path, samples)

    def check(text):
        assert text.splitlines()[1].split()[1] == "outer"

    command = [*MBT, "diagnose", str(path), *SETTINGS]
    race(lambda: output(command), {"imports": lambda: output(IMPORTS)}, check=check, target=1 / 1.3)


def test_ten_times_the_files_cost_the_same_each(benchmark, tmp_path, capsys):
    measured = {}

    def run(count):
        results = tmp_path / f"{count}.json"
        measured[count] = watched(
            [*MBT, "diagnose", str(tmp_path / str(count)), *SETTINGS, "--out", str(results)]
        )
        assert sum(row["model"] is not None for row in json.loads(results.read_text())) == count

    for count in (40, 1000, 10_000):
        plant(tmp_path / str(count), count)
    run(40)  # fills Numba's caches, and shows what starting the workers costs
    run(40)
    run(1000)
    benchmark.pedantic(run, (10_000,))
    start, few, many = measured.values()
    each = (few[0] - start[0]) / 960, (many[0] - start[0]) / 9960  # Start-up would flatter the larger run.
    per_row = (many[1] - few[1]) / 9000
    benchmark.extra_info.update(ms_per_file=[1e3 * seconds for seconds in each], bytes_per_row=per_row)
    with capsys.disabled():
        print(
            f"\n1,000 files: {few[0]:.1f} s, {each[0] * 1e3:.2f} ms each, worker {few[2] / 1e6:.0f} MB. "
            f"10,000 files: {many[0]:.1f} s, {each[1] * 1e3:.2f} ms each, worker {many[2] / 1e6:.0f} MB. "
            f"Start {start[0]:.1f} s. Results take {per_row / 1e3:.1f} kB a row."
        )
    assert each[1] <= 1.2 * each[0] and many[2] <= 1.05 * few[2] and per_row < 10_000


def test_a_report_of_a_thousand_recordings_is_under_25_mb(benchmark, tmp_path, capsys):
    report = tmp_path / "report.html"
    command = [*MBT, "diagnose", str(plant(tmp_path / "in", 1000)), *SETTINGS, "--report", str(report)]
    seconds, _, _ = benchmark.pedantic(watched, (command,))
    assert report.read_text().count("<desc>") == 1000
    benchmark.extra_info.update(megabytes=report.stat().st_size / 1e6)
    with capsys.disabled():
        print(
            f"\n1,000 recordings diagnosed and drawn, {seconds:.1f} s: {report.stat().st_size / 1e6:.1f} MB."
        )
    assert report.stat().st_size < 25e6


def test_a_figure_for_the_report_beside_matplotlib(race):
    import io

    from matplotlib import pyplot

    (diagnosis,) = mbt.diagnose(mbt.simulate("inner", seconds=10), explain=True, device="cpu")

    def with_matplotlib():
        figure = diagnosis.plot()
        figure.savefig(io.BytesIO(), format="png")
        pyplot.close(figure)

    def check(text):
        assert "Order map" in text

    race(diagnosis.to_svg, {"matplotlib": with_matplotlib}, check=check, target=10)
