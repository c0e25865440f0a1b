import numpy as np
import pytest

import mbt
from mbt_kernels.features import reference

FS = 12_000.0


def knocks(rows, length, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((rows, length)) + 6 * (rng.random((rows, length)) < 0.01)


def assert_matches(x):
    tolerance = 1e-4 if x.dtype.itemsize <= 4 else 1e-9
    np.testing.assert_allclose(mbt.features(x, fs=FS), reference.features(x, FS), rtol=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [5, 36, 1009, 4800, 8192, 17_640, 70_001])
def test_any_length_matches_the_table(dtype, length):
    x = knocks(max(3, 200_000 // max(length, 1000)), length).astype(dtype)
    assert_matches(x)
    assert_matches(x[:1])  # A lone row has a path of its own.


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [512 * 513, 513 * 515, 515 * 518, 34 * 7919, 262_147])
def test_a_long_row_matches_the_table_whatever_its_factors(dtype, length):
    x = knocks(2, length) + np.sin(0.3 * np.arange(length))
    assert_matches(x.astype(dtype))
    assert_matches(x[:1].astype(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e4), (1e-6, 1e-3), (1e6, -1e9)])
def test_amplitude_and_offset_cost_no_precision(dtype, gain, offset):
    assert_matches((knocks(8, 4096) * gain + offset).astype(dtype))


def test_spectra_that_a_float32_transform_would_spoil():
    time = np.arange(4800) / FS
    tones = 0.3 + np.sin(2 * np.pi * 100 * time) + 0.4 * np.cos(2 * np.pi * 200 * time)
    impulse = 1e-4 * knocks(1, 4800)[0] + (np.arange(4800) == 77)
    assert_matches(np.stack([tones, impulse]).astype(np.float32))
    assert_matches(tones[None].astype(np.float32))
    assert_matches(np.random.default_rng(1).standard_normal((1500, 2048), np.float32))  # p22 near zero


def test_a_tone_has_the_textbook_values():
    found = mbt.features(2 * np.sin(2 * np.pi * 50 * np.arange(4800) / FS), fs=FS)
    value = dict(zip(mbt.features.names, found, strict=True))
    assert value["p4 RMS"] == pytest.approx(2**0.5)
    assert value["p7 kurtosis"] == pytest.approx(1.5, rel=1e-3)
    assert value["p10 shape factor"] == pytest.approx(np.pi / 8**0.5, rel=1e-3)
    assert value["p12 mean line height"] == pytest.approx(2 / 2401)
    assert value["p16 frequency centre"] == pytest.approx(50)


def test_silent_and_constant_segments_have_defined_values():
    silent, constant = mbt.features(np.array([[0.0], [0.1]]) * np.ones(1000), fs=FS)
    assert not silent.any()
    assert not constant[[1, 5, 6, *range(15, 23)]].any()
    np.testing.assert_allclose(constant[[0, 3, 7]], [0.1, 0.1, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_constant_leaves_rounding_noise(dtype):
    rng = np.random.default_rng(0)
    for length in rng.integers(4, 5000, 20):
        x = (rng.standard_normal((3, 1)) * 10.0 ** rng.integers(-9, 9) * np.ones(length)).astype(dtype)
        assert not mbt.features(x, fs=FS)[:, [1, 5, 6, *range(15, 23)]].any()
        assert not mbt.features(x, fs=FS, centre=True).any()


def test_centre_takes_the_offset_off():
    x = knocks(3, 1000)
    expected = reference.features(x - x.mean(axis=1, keepdims=True), FS)
    np.testing.assert_allclose(mbt.features(x + 50, fs=FS, centre=True), expected, rtol=1e-9, atol=1e-14)


def test_integers_strides_and_leading_axes():
    x = (knocks(6, 1000) * 2000).astype(np.int16)
    assert_matches(x)
    assert_matches(np.asfortranarray(x)[::-1, ::2])
    assert mbt.features(x.reshape(2, 3, -1), fs=FS).shape == (2, 3, 23)
    assert mbt.features(x[:0], fs=FS).shape == (0, 23)
    np.testing.assert_array_equal(mbt.features(mbt.Recording(x[0], FS)), mbt.features(x[0], fs=FS))


def test_a_tensor_gives_a_tensor():
    import torch

    x = knocks(2, 500)
    assert torch.equal(mbt.features(torch.from_numpy(x), fs=FS), torch.from_numpy(mbt.features(x, fs=FS)))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_segment_that_is_not_finite_is_named(bad):
    x = knocks(3, 100)
    x[1, 50] = bad
    with pytest.raises(mbt.InputError, match="Segment 1"):
        mbt.features(x, fs=FS)


@pytest.mark.parametrize(
    ("x", "fs", "cause"),
    [(np.ones(99), None, "rate"), (np.ones(99), -1, "positive"), (np.ones((99, 1)), FS, "last axis")],
)
def test_wrong_calls(x, fs, cause):
    with pytest.raises(mbt.InputError, match=cause):
        mbt.features(x, fs=fs)


def test_the_transformer_works_in_a_grid_search():
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    x, y = knocks(40, 512), np.arange(40) % 2
    x[y == 1] += 5
    steps = make_pipeline(mbt.FeatureTransformer(fs=FS), StandardScaler(), KNeighborsClassifier(1))
    search = GridSearchCV(steps, {"featuretransformer__centre": [True, False]}, cv=3).fit(x, y)
    assert (search.best_params_["featuretransformer__centre"], search.best_score_) == (False, 1)
    assert (
        mbt.FeatureTransformer(FS).set_output(transform="pandas").fit_transform(x).columns[5] == "p6 skewness"
    )
    with pytest.raises(mbt.InputError, match="512"):
        search.predict(x[:, :256])
