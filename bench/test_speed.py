"""What a changing speed and real recordings cost, against the diagnosis of steady simulated ones."""

import collections

import pytest

import mbt
from mbt.research.builtin import calibration

SIZES = pytest.mark.parametrize(("seconds", "fs"), [(1, 25_600), (10, 12_000)])
MOST_OF_A_RIG = 48  # recordings, taken evenly


def plain(record, **changes):
    """Without the simulator's own knowledge of the machine."""
    return mbt.Recording(
        record.samples, record.fs, **{"rpm": record.rpm, "bearing": record.bearing} | changes
    )


def steady(**size):
    """A clear fault at a steady speed, on which no tracking is tried."""
    return plain(mbt.simulate("outer", drift=0, snr_db=6, **size))


def one_by_one(recordings):
    return lambda: [mbt.diagnose(each, device="cpu")[0] for each in recordings]


def outer_race_by(source):
    def check(results):
        assert [(each.label, each.rpm_source) for each in results] == [("outer", source)]

    return check


@SIZES
@pytest.mark.parametrize("swing", [0.24, 0.5])
def test_tracked_speed(race, seconds, fs, swing):
    """At the wider swing the spectra need more bins, and are made a second time."""
    record = mbt.simulate("outer", seconds=seconds, fs=fs, drift=swing, snr_db=6)
    peer = {"steady": one_by_one([steady(seconds=seconds, fs=fs)])}
    race(one_by_one([plain(record)]), peer, check=outer_race_by("tracked"), target=1 / 3)


@SIZES
def test_tacho(race, seconds, fs):
    record = mbt.simulate("outer", seconds=seconds, fs=fs, drift=0.24, snr_db=6)
    ours = plain(record, rpm=None, tacho=5.0 * (record.turns % 1 < 0.1))
    peer = {"steady": one_by_one([steady(seconds=seconds, fs=fs)])}
    race(one_by_one([ours]), peer, check=outer_race_by("tacho"), target=1 / 1.5)


@pytest.fixture(scope="module")
def rigs(data):
    recordings = collections.defaultdict(list)
    for case in calibration.labelled(data, data.parent / "rigs"):
        recordings[case.rig].append(case.recording)
    return recordings


@pytest.mark.parametrize(
    "rig", ["cwru", "hit", "mfpt", "ims", "adi", "gearbox", "rotor", "southampton", "field"]
)
def test_real_recordings(race, rigs, rig):
    """Each has a simulated twin with its length, rate, speed, bearing and type of number."""
    if not rigs[rig]:
        pytest.skip(f"not measured: there are no recordings of {rig} in MBT_DATA or in `rigs` beside it")
    real = rigs[rig][:: -(-len(rigs[rig]) // MOST_OF_A_RIG)]
    twins = []
    for each in real:
        twin = steady(
            seconds=len(each.samples) / each.fs, fs=each.fs, rpm=each.rpm, bearing=each.bearing or "6205"
        )
        samples = twin.samples.astype(each.samples.dtype)
        twins.append(mbt.Recording(samples, each.fs, rpm=each.rpm, bearing=each.bearing, unit=each.unit))

    def all_were_judged(results):
        assert "bad-data" not in {each.label for each in results}

    race(one_by_one(real), {"simulated": one_by_one(twins)}, check=all_were_judged, target=1 / 1.5)
