import numpy as np
import pytest
import scipy.signal

import mbt
from mbt.analysis.noise import add_noise
from mbt.models.familiarity import Familiarity
from mbt.research import cwru
from mbt.research.tasks import STATES, Data
from mbt.research.training_sizes import passes_for_another

FS = 12000


def ringing(hertz, seed, tone=500, seconds=4):
    """Two resonances, and a tone of the motor's."""
    drive = np.random.default_rng(seed).standard_normal((2, seconds * FS))
    rings = [
        scipy.signal.lfilter(*scipy.signal.iirpeak(f, 8, FS), x)
        for f, x in zip((hertz, 4000), drive, strict=True)
    ]
    return sum(rings) + 0.1 * np.sin(2 * np.pi * tone * np.arange(seconds * FS) / FS)


def windows(signal):
    return signal[: len(signal) // 1024 * 1024].reshape(-1, 1024)


def admitted(familiarity, samples, target=0):
    return np.mean([why is None for why in familiarity.check(samples, np.full(len(samples), target), "ab")])


@pytest.fixture(scope="module")
def known():
    return Familiarity.fit([ringing(2500, 0), ringing(1200, 1)], np.arange(2))


@pytest.mark.parametrize("snr_db", [60, 0])
def test_a_moved_tone_is_familiar_and_a_moved_resonance_is_not(known, snr_db):
    loaded, other = (add_noise(x, snr_db, 0) for x in (ringing(2500, 2, tone=700), ringing(2900, 3)))
    assert admitted(known, windows(loaded)) > 0.95 and admitted(known, 1e-6 * loaded[None]) == 1
    assert admitted(known, windows(other)) < 0.1 and admitted(known, other[None]) == 0
    assert admitted(known, loaded[None], target=1) == 0


def bearing(rng):
    """A source of recordings, which rings at three random resonances."""
    filters = [scipy.signal.iirpeak(hertz, 4, FS) for hertz in rng.uniform(1500, 4500, 3)]
    return lambda: sum(scipy.signal.lfilter(*each, rng.standard_normal(2 * FS)) for each in filters)


def of_one_class(signals):
    return Familiarity.fit(signals, np.zeros(len(signals), int))


@pytest.mark.parametrize("seed", range(3))
def test_six_bearings_admit_about_as_many_strangers_as_one_and_keep_their_own(seed):
    rng = np.random.default_rng(seed)
    trained, strangers = [bearing(rng) for _ in range(6)], np.array([bearing(rng)() for _ in range(200)])
    alone = [admitted(of_one_class([record()]), strangers) for record in trained]
    together = of_one_class([record() for record in trained])
    assert admitted(together, strangers) <= 1.5 * max(alone)
    assert min(admitted(together, windows(record())) for record in trained) > 0.9


def test_more_recordings_of_one_condition_leave_the_room_for_another_load():
    loaded = np.array([ringing(hertz, 20) for hertz in range(2500, 2900, 25)])
    once, often = (of_one_class([ringing(2500, seed) for seed in range(count)]) for count in (1, 12))
    assert 0.2 < admitted(once, loaded) < 0.9
    assert admitted(often, loaded) == pytest.approx(admitted(once, loaded), abs=0.07)


@pytest.mark.parametrize("fold", range(3))
def test_all_the_records_of_two_defect_sizes_let_no_new_bearing_pass_for_another_class(data, fold):
    task = Data(data).all_records(fold, new_bearings=True)
    known = Familiarity.fit([each.recording.samples for each in task.train], task.targets(task.train))
    assert len(task.train) > len(cwru.records()) / 3
    for specimen in task.new_specimens():
        new = [each for each in task.test if each.specimen == specimen]
        truth, cut = STATES.index(new[0].label), np.concatenate([each.windows() for each in new])
        assert passes_for_another(known, cut, truth).mean() <= 0.05
        assert not any(passes_for_another(known, each.recording.samples[None], truth)[0] for each in new)


def test_white_noise_passes_only_for_a_class_that_is_white():
    noise = np.random.default_rng(0).standard_normal(1100 * 1024)  # more rows than are taken at once
    known = Familiarity.fit([ringing(2500, 0), noise[:50_000]], np.arange(2))
    assert admitted(known, windows(noise)) < 0.005 and admitted(known, windows(noise), target=1) > 0.99


def test_shuffled_windows_of_two_bearings_do_not_blur_into_a_third():
    mixed = np.random.default_rng(0).permutation(np.r_[windows(ringing(2200, 0)), windows(ringing(3000, 1))])
    known = Familiarity.fit(list(mixed), np.zeros(len(mixed), int))
    assert min(admitted(known, windows(ringing(hertz, 2))) for hertz in (2200, 3000)) > 0.95
    assert admitted(known, windows(ringing(2600, 3))) < 0.05


def test_windows_between_the_bursts_of_a_fault_are_familiar():
    def bursts(seed):
        return ringing(1200, seed) + 5 * ringing(2500, seed + 1) * (np.arange(4 * FS) % 6000 < 2000)

    known = Familiarity.fit([bursts(0)], np.zeros(1, int))
    assert admitted(known, windows(bursts(2))) > 0.9 and admitted(known, bursts(2)[None]) == 1


@pytest.mark.parametrize(
    ("right", "wrong", "groups", "limit"),
    [
        ([0.5] * 100, [], 40, 1),
        ([2] * 100, [], 40, 2.2),
        ([2] * 100, [], 4, 1.5),  # Four groups promise little.
        ([9] * 100, [], 40, 3),
        ([0.5] * 99 + [2.5], [], 40, 1),  # an outlier
        ([2] * 95, [1.5] * 5, 40, 1.5),
        ([2] * 50, [5] * 50, 40, 1),  # A model that errs so often earns no more room.
        ([0.5] * 50, [0.9] * 50, 4, 0.9),
        ([0.5] * 50, [0.5] * 50, 4, 1),  # No limit would part these.
    ],
)
def test_held_out_groups_move_the_limit(known, right, wrong, groups, limit):
    misfits = np.array(right + wrong, float)
    assert known.limited_by(misfits, np.arange(len(misfits)) < len(right), groups).limit == pytest.approx(
        limit
    )


def test_groups_that_are_told_apart_let_a_model_reach_further():
    rings = {"inner": np.linspace(900, 1500, 4), "outer": np.linspace(2300, 3200, 4)}
    batch = [ringing(hertz, seed, seconds=1) for each in rings.values() for seed, hertz in enumerate(each)]
    options = {"labels": np.repeat(list(rings), 4), "fs": FS, "model": "knn", "progress": False}
    assert mbt.train(batch, groups=range(8), **options).familiarity.limit > 1.3
    assert mbt.train(batch, groups=options["labels"], **options).familiarity.limit == 1
