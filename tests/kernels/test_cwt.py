import numpy as np
import pytest
import torch

import mbt
from mbt_kernels.cwt import bank, cpu, gpu, reference, views
from mbt_kernels.cwt.filters import WAVELETS
from tests.kernels import emulate

SHAPES = {
    "morl": lambda t: np.exp(-(t**2) / 2) * np.cos(5 * t),
    "mexh": lambda t: 2 / (np.sqrt(3) * np.pi**0.25) * (1 - t**2) * np.exp(-(t**2) / 2),
    "cmor1.5-1.0": lambda t: np.exp(-(t**2) / 1.5 + 2j * np.pi * t) / np.sqrt(1.5 * np.pi),
}
NARROW = ("cmor96-1.0", "cmor4000-1.0")
every_wavelet = pytest.mark.parametrize("name", WAVELETS)


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def worst_row(found, expected):
    return (np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max()


@every_wavelet
def test_is_equation_1_from_scale_4(name):
    x, scales, n = noise(701), [4, 5.3, 17, 64.5, 900], np.arange(701)
    expected = [np.conj(SHAPES[name]((n - n[:, None]) / a)) @ x / np.sqrt(a) for a in scales]
    assert worst_row(mbt.cwt(x, scales, name), np.array(expected)) < 1e-5


@every_wavelet
@pytest.mark.parametrize("scale", [0.6, 1.5, 2.7])
def test_small_scales_are_the_wavelet_cut_at_nyquist(name, scale):
    # The spectrum is found by quadrature of the wavelet, and inverted over -0.5..0.5 by quadrature.
    t, (f, weights) = np.arange(-8, 8, 0.02), np.polynomial.legendre.leggauss(400)
    gain = np.sqrt(scale) * np.conj(np.exp(-1j * np.pi * scale * np.outer(f, t)) @ SHAPES[name](t)) * 0.02
    expected = np.exp(1j * np.pi * np.outer(np.arange(-50, 51), f)) @ (gain * weights / 2)
    row = mbt.cwt(np.eye(101)[50], [scale], name)[0]
    assert np.abs(row - expected).max() < 1e-4 * np.abs(expected).max()
    assert np.abs(row) == pytest.approx(np.abs(row[::-1]), abs=1e-9)


@every_wavelet
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_pywt_filters_equal_pywt(name, dtype):
    pywt = pytest.importorskip("pywt")
    x, scales = (100 * noise(2, 1003)).astype(dtype), np.r_[1:20, 0.7, 2.5, 33.3, 128, 400]
    expected = pywt.cwt(x, scales, name, method="fft")[0].swapaxes(0, 1)
    found = mbt.cwt(x, scales, name, filters="pywt")
    assert found.dtype == expected.dtype
    assert worst_row(found, expected) < 1e-4


@pytest.mark.parametrize("path", [cpu, gpu])
@pytest.mark.parametrize("seed", range(9))
def test_fast_paths_equal_the_reference_on_odd_shapes(path, seed):
    rng, name = np.random.default_rng(seed), WAVELETS[seed % 3]
    x = noise(int(rng.integers(1, 12)), [2, 7, 37, 255, 1009, 2048, 4099, 9001, 20011][seed])
    scales = np.exp(rng.uniform(0, 4.5, rng.integers(1, 36)))
    found = path.cwt(x, scales, name, "exact", x.dtype)
    assert worst_row(found[-1], reference.cwt(x[-1], scales, name)) < 1e-4


@pytest.mark.parametrize("shares", [2, 7])
def test_any_sharing_of_the_jobs_gives_the_same_rows(shares, monkeypatch):
    x, scales = noise(3, 30011), np.geomspace(2, 100, 39)
    monkeypatch.setattr(cpu, "thread_count", lambda: 1)
    whole = mbt.cwt(x, scales, "cmor1.5-1.0")
    monkeypatch.setattr(cpu, "thread_count", lambda: shares)
    np.testing.assert_array_equal(mbt.cwt(x, scales, "cmor1.5-1.0"), whole)


def test_cached_plans_stay_within_their_budget(monkeypatch):
    monkeypatch.setattr(bank, "_CACHED_BYTES", 1 << 20)
    for length in range(2000, 2020):
        mbt.cwt(noise(length), [300], "morl")
    assert sum(band.spectra.nbytes for plan in bank._plans.values() for band in plan) <= 1 << 20


@every_wavelet
def test_no_false_response_at_large_scales(name):
    rows = np.abs(mbt.cwt(np.cos(np.pi / 2 * np.arange(8192)), np.arange(1, 129), name))[:, 2048:-2048]
    assert rows[31:].max() < 1e-3 * rows.max()


@every_wavelet
def test_the_end_does_not_wrap_round(name):
    rows = np.abs(mbt.cwt(np.eye(1, 1024, 1023)[0], [4, 20, 60], name))
    assert rows[:, :500].max() < 1e-6 * rows.max()


@pytest.mark.parametrize(
    "wrong",
    [
        {"scales": [0]}, {"scales": [4, -1]}, {"scales": []}, {"scales": [np.nan]}, {"wavelet": "db4"},
        {"filters": "fast"}, {"x": [1, np.inf]}, {"x": []}, {"x": [1j, 2]}, {"x": "signal"},
        {"x": np.broadcast_to(0.0, 10**10), "scales": np.arange(1, 99)},
    ],
)  # fmt: skip
def test_wrong_calls_are_refused(wrong):
    with pytest.raises(mbt.InputError):
        mbt.cwt(**{"x": noise(64), "scales": [4], "wavelet": "morl"} | wrong)


def test_array_kind_and_leading_axes_are_kept():
    x = noise(2, 3, 1024)
    assert mbt.cwt(torch.tensor(x, requires_grad=True), [4, 8], "mexh").shape == torch.Size([2, 3, 2, 1024])
    images = mbt.scalogram(torch.tensor(x), fs=12000)
    assert images.dtype == torch.float32
    np.testing.assert_array_equal(images[1, 2], mbt.scalogram(x[1, 2], fs=12000))
    assert mbt.scalogram(x[0, :0], fs=12000).shape == (0, 3, 256, 256)
    assert mbt.cwt(x[0, :0], [4], "morl").shape == (0, 1, 1024)


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    return emulate.EmulatedModule(gpu.SOURCE, gpu.OPTIONS, tmp_path_factory.mktemp("cuda"))


@pytest.mark.parametrize("path", [cpu, gpu])
@pytest.mark.parametrize("wavelets", [WAVELETS, ("mexh",), ("cmor1.5-1.0", "morl"), NARROW])
def test_scalogram_equals_the_reference(path, wavelets, emulated, monkeypatch):
    monkeypatch.setattr(gpu, "_compiled", lambda: emulated)
    monkeypatch.setattr(gpu, "_CHUNK_WINDOWS", 2)
    windows = noise(3, 1024) + np.float32(3) * np.eye(3, 1024, 1021, np.float32)
    images, means = path.scalogram(windows, wavelets)
    for item in (1, 2):
        np.testing.assert_allclose(images[item], reference.scalogram(windows[item], wavelets), atol=5e-5)
    np.testing.assert_allclose(means, images.mean(axis=(2, 3)), atol=1e-5)
    assert (images.min(axis=(2, 3)) < 1e-6).all() and (images.max(axis=(2, 3)) == 1).all()


def test_the_gpu_scalogram_of_a_tensor_ignores_gain_and_offset(emulated, monkeypatch):
    monkeypatch.setattr(gpu, "_compiled", lambda: emulated)
    x = noise(1024) + (-1.0) ** np.arange(1024)  # with a tone at Nyquist, whose bin is found apart
    windows = torch.tensor(np.array([x * 1e-30, x + 1e6, np.full(1024, 0.1)]))
    images, _ = gpu.scalogram_in_torch(windows, ("cmor1.5-1.0",))
    np.testing.assert_allclose(images[:2], [reference.scalogram(x, ("cmor1.5-1.0",))] * 2, atol=5e-5)
    assert not images[2].any()


@pytest.mark.parametrize("pool", [(1, 2), (2, 4), (16, 1), (4, 16)])
@pytest.mark.parametrize("count", [1, 3])
def test_a_pooled_scalogram_holds_the_means_of_the_whole_one(pool, count, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # They share a lone window.
    whole, means = cpu.scalogram(noise(3, 1024))
    found = cpu.scalogram(noise(3, 1024)[:count], pool=pool)
    blocks = whole[:count].reshape(count, 3, 256 // pool[0], pool[0], -1, pool[1])
    np.testing.assert_allclose(found[0], blocks.mean((3, 5)), atol=1e-6)
    np.testing.assert_array_equal(found[1], means[:count])


@pytest.mark.parametrize("cycles", [0.001, 0.0042, 0.0313, 0.1371, 0.45, 0.499])
def test_the_shortcut_for_narrow_bands_holds_for_bare_tones(cycles):
    wavelets, tone = (*NARROW, "cmor1.5-1.0"), np.sin(2 * np.pi * cycles * np.arange(1024) + 1)
    assert (views.packed(wavelets, shortcuts=True).kinds == views.NARROW).any(axis=1).all()
    np.testing.assert_allclose(
        mbt.scalogram(tone, fs=1, wavelets=wavelets), reference.scalogram(tone, wavelets), atol=1e-4
    )


@pytest.mark.parametrize("architecture", [86, 90])
def test_cuda_source_compiles(architecture):
    code = emulate.cubin(gpu.SOURCE, gpu.OPTIONS, architecture)
    assert all(name in code for name in (b"window_spectra", b"filter_rows", b"finish_views", b".debug_line"))


@pytest.mark.parametrize("hertz", [197, 1500, 4000])
def test_a_tone_peaks_at_its_frequency_in_every_view(hertz):
    image = mbt.scalogram(np.sin(2 * np.pi * hertz / 12000 * np.arange(1024) + 0.3), fs=12000)
    rows = image[:, :, 64:192].mean(axis=2).argmax(axis=1)
    assert mbt.scalogram_axes(fs=12000)[1][rows] == pytest.approx(hertz, rel=0.03)


def test_scalogram_ignores_gain_offset_and_number_type():
    counts = (1000 * noise(2, 2048)).astype(np.int16)[:, ::2]
    expected = mbt.scalogram(counts, fs=1)
    for x in (counts * 1e-30, counts * -1e200, counts + 1e9, counts.astype(">f4")):
        np.testing.assert_allclose(mbt.scalogram(x, fs=1), expected, atol=1e-5)
    assert not mbt.scalogram(np.full(1024, 0.1), fs=1).any()


@pytest.mark.gpu
@every_wavelet
def test_cwt_on_the_gpu(name):
    import cupy

    x, scales = noise(3, 9001), np.geomspace(1.5, 200, 21)
    for given in (cupy.asarray(x), torch.tensor(x, device="cuda")):
        found = mbt.cwt(given, scales, name)
        assert type(found) is type(given)
        assert worst_row(cupy.asnumpy(cupy.from_dlpack(found))[2], reference.cwt(x[2], scales, name)) < 1e-4


@pytest.mark.gpu
def test_scalogram_on_the_gpu_waits_for_a_busy_stream():
    x = noise(259, 1024)
    with torch.cuda.stream(torch.cuda.Stream()):
        source, windows = torch.tensor(x, device="cuda"), torch.zeros(x.shape, device="cuda")
        torch.cuda._sleep(10**8)
        images = mbt.scalogram(windows.copy_(source), fs=12000)
        assert images.is_cuda
        np.testing.assert_allclose(images[258].cpu(), reference.scalogram(x[258]), atol=1e-4)


def test_scales_that_are_changed_in_place_are_seen():
    x, scales = noise(100), np.array([2.0, 8.0])
    before = mbt.cwt(x, scales, "morl")
    scales[:] = 8, 2
    np.testing.assert_allclose(mbt.cwt(x, scales, "morl"), before[::-1], atol=1e-12)
