import tracemalloc

import numpy as np
import pytest

from mbt.analysis.quality import defects

NOISE = np.random.default_rng(0).standard_normal(48_000)
TIME = np.arange(48_000) / 12_000


def verdict(x):
    return defects(np.asarray(x)[None])[0]


def replaced(x, where, value):
    x = x.copy()
    x[where] = value
    return x


ORDINARY = {
    "noise": NOISE,
    "tiny": NOISE * 1e-30,
    "offset": (NOISE + 1e4).astype(np.float32),
    "int16": (NOISE * 7000).astype(np.int16),
    "coarse": np.round(NOISE * 2),
    "very coarse": np.round(NOISE * 0.5),
    "a few on the rail": np.clip(NOISE, -3.1, 3.1),
    "coarse slow tone": np.round(100 * np.sin(2 * np.pi * 3 * TIME)),
    "coarse ringing": np.round(50 * np.exp(-600 * (TIME % 0.04)) * np.sin(2 * np.pi * 2311 * TIME)),
    **{f"{hz} Hz": np.sin(2 * np.pi * hz * TIME) for hz in (50, 197, 1000, 2000, 3000, 4000)},
    **{f"{hz} Hz float32": np.sin(2 * np.pi * hz * TIME.astype(np.float32)) for hz in (60, 1000, 3000)},
}
DAMAGED = {
    "empty": (NOISE[:0], "empty"),
    "nan": (replaced(NOISE, 5, np.nan), "1 of the 48,000 samples are not finite"),
    "infinite": (replaced(NOISE, -1, -np.inf), "not finite"),
    "constant": (np.full(100, 3), "flat"),
    "clipped": (np.clip(NOISE, -2.6, 2.6), "clipped"),
    "one rail": (np.minimum(NOISE, 2.3) * 1e-6 + 1, "clipped"),
    "saturated int16": (np.clip(NOISE * 20_000, -32768, 32767).astype(np.int16), "clipped"),
    "clipped tone": (np.clip(np.sin(2 * np.pi * 30 * TIME), -0.8, 0.8), "clipped"),
    "two levels": (np.sign(NOISE), "clipped"),
    "gap": (replaced(NOISE, slice(900, 1100), 0), "drops out"),
    "gap under an offset": (replaced(NOISE + 50, slice(900, 1900), 0), "drops out"),
    "held": (replaced(NOISE, slice(900, 1100), NOISE[899]), "drops out"),
    "padded": (replaced(NOISE, slice(40_000, None), 0), "drops out"),
    "short gaps": (replaced(NOISE, np.arange(48_000) % 1000 < 10, 0), "drops out"),
    "coarse gap": (replaced(np.round(NOISE), slice(900, 5000), 0), "drops out"),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_signals_pass(name):
    assert verdict(ORDINARY[name]) is None


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_named(name):
    samples, cause = DAMAGED[name]
    assert cause in verdict(samples)


@pytest.mark.parametrize("counts", [1, 3, 10, 100])
def test_short_windows_of_a_coarse_converter_pass(counts):
    windows = np.round(np.random.default_rng(counts).standard_normal((3000, 1024)) * counts)
    assert not any(defects(windows.astype(np.int16)))


def test_each_row_of_a_strided_batch_gets_its_own_verdict():
    batch = np.asfortranarray(np.random.default_rng(1).standard_normal((600, 1024)))
    batch[3, 7], batch[300], batch[599] = np.nan, 0, np.clip(batch[599], -1, 1)
    assert [row for row, found in enumerate(defects(batch)) if found] == [3, 300, 599]


def test_a_long_row_is_checked_in_little_memory():
    samples = np.tile(np.clip(NOISE * 20_000, -32768, 32767).astype(np.int16), 250)
    tracemalloc.start()
    found = verdict(samples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "clipped" in found
    assert peak < samples.nbytes


@pytest.mark.parametrize("seed", range(20))
def test_the_quick_screen_clears_nothing_that_the_rules_refuse(seed):
    """Rows that are not contiguous go straight to the rules."""
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((12, rng.integers(16, 9_000))).astype(rng.choice(["f4", "f8"]))
    for row in rows[2:]:
        start, rail = rng.integers(len(row)), rng.uniform(2, 3.2)
        match rng.integers(4):
            case 0:
                row[start] = rng.choice([np.nan, np.inf, -np.inf])
            case 1:
                row[start : start + rng.integers(10, 50)] = 0
            case 2:
                row.clip(-rail, rail, out=row)
            case 3:
                row[:] = np.round(row * rng.uniform(0.1, 5))
    assert defects(rows) == defects(np.repeat(rows, 2, axis=1)[:, ::2])
