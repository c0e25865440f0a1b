import json
import os
import pickle

import numpy as np
import pytest

import mbt
from mbt.io import npz
from tests.conftest import ROOT
from tests.models.machines import FS, machine

STORED = ROOT / "tests/stored"  # trained on `machines.signals()`, and never to be written again


@pytest.fixture
def saved(compact, tmp_path):
    compact.save(tmp_path / "rig.mbt")
    return tmp_path / "rig.mbt"


def test_a_saved_or_pickled_model_answers_as_before(compact, saved):
    expected = mbt.diagnose(machine("inner"), fs=FS, model=compact)
    for model in (saved, pickle.loads(pickle.dumps(compact))):
        assert mbt.diagnose(machine("inner"), fs=FS, model=model) == expected
    assert mbt.load(saved).validation == compact.validation


def test_a_failed_save_leaves_the_old_file(compact, saved, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    saved.write_bytes(b"older")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(mbt.MbtError, match="No space"):
        compact.save(saved)
    assert saved.read_bytes() == b"older" and list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("seed", range(40))
def test_damage_is_refused_or_harmless(compact, saved, seed):
    rng, content = np.random.default_rng(seed), bytearray(saved.read_bytes())
    place = rng.integers(len(content)) if seed % 2 else -rng.integers(1, 3000)  # The directory is at the end.
    content[place] ^= 1 << rng.integers(8)
    saved.write_bytes(content if seed % 5 else content[:place])
    try:
        loaded = mbt.load(saved)
    except mbt.InputError as error:
        assert "damaged" in str(error)
    else:  # a field that nothing reads, such as a date
        np.testing.assert_equal(loaded.state(), compact.state())


def test_a_newer_format_is_named(compact, saved, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(npz, "FORMAT_VERSION", 99)
        compact.save(saved)
    with pytest.raises(mbt.InputError, match="newer mbt"):
        mbt.load(saved)


@pytest.mark.parametrize("change", [{"pool": [3, 4]}, {"patch": [31, 16]}, {"heads": 7}, {"heads": 0}])
def test_an_architecture_that_the_kernel_could_not_index_is_refused(saved, change):
    family, settings, arrays = npz.read(saved)
    settings["architecture"] |= change
    npz.write(saved, family, settings, arrays)
    with pytest.raises(mbt.InputError, match="do not divide"):
        mbt.load(saved)


def test_any_weight_of_another_shape_or_not_finite_is_refused(compact, saved):
    family, settings, arrays = npz.read(saved)
    for name in [*compact.weights, "mean_image"]:
        with pytest.raises(ValueError, match=r"shape|does not fit"):
            compact.restore(settings, arrays | {name: arrays[name][..., 1:]})
    for name in compact.weights:
        with pytest.raises(ValueError, match="not finite"):
            compact.restore(settings, arrays | {name: np.full(arrays[name].shape, 1e300)})
    for change in ({"depth": 10**12}, {"dim": 64.0}, {"mlp_ratio": 10**9}):
        npz.write(saved, family, settings | {"architecture": settings["architecture"] | change}, arrays)
        with pytest.raises(mbt.InputError, match="damaged"):
            mbt.load(saved)


def test_loading_runs_no_code(saved):
    class Trap:
        def __reduce__(self):
            return os.remove, (str(saved),)

    with np.load(saved) as archive:
        np.savez(saved.with_suffix(".npz"), **archive, trap=np.array([Trap()]))
    saved.with_suffix(".pkl").write_bytes(pickle.dumps(Trap()))
    for suffix in (".npz", ".pkl"):
        with pytest.raises(mbt.InputError, match="not an mbt model"):
            mbt.load(saved.with_suffix(suffix))
    assert saved.exists()


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("*.mbt")))
def test_files_of_released_formats_answer_as_they_did(name):
    expected = json.loads((STORED / "answers.json").read_text())[name]
    (found,) = mbt.diagnose(machine("inner", seed=7), fs=FS, model=STORED / name, explain=True)
    assert found.label == "inner" and found.evidence is not None
    assert found.probabilities == pytest.approx(expected, rel=1e-2, abs=1e-5)


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("*.mbt")))
def test_a_file_that_lacks_the_finer_checks_says_so_even_when_saved_again(name, tmp_path):
    mbt.load(STORED / name).save(tmp_path / name)
    batch = [machine("normal", seed=7), np.random.default_rng(0).standard_normal(9000)]
    found = mbt.diagnose(batch, fs=FS, model=tmp_path / name)
    assert [each.outcome for each in found] == ["normal", "inconclusive"]
    assert ("older mbt" in str(found[0])) == (name < "format3")


@pytest.mark.parametrize("name", ["familiarity.spectra", "familiarity.targets", "strike_rates.targets"])
def test_checks_that_do_not_fit_the_classes_are_a_damaged_file(name, tmp_path):
    family, settings, arrays = npz.read(STORED / "format3-svm.mbt")
    npz.write(tmp_path / "m.mbt", family, settings, arrays | {name: arrays[name][..., 1:]})
    with pytest.raises(mbt.InputError, match="damaged"):
        mbt.load(tmp_path / "m.mbt")
