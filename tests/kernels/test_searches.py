"""The searches and the order map against their references, which are also what a GPU runs."""

import functools
import sys
import tracemalloc

import numpy as np
import pytest

import mbt
from mbt.core.bearing import as_bearing
from mbt.core.machine import Rate
from mbt.models.builtin.setting import Speed, kinematics, setting
from mbt.research.builtin import promises
from mbt_kernels.arrays import to_host
from mbt_kernels.envelope import bank, combs, cpu, gpu_searches, known, order_map, order_map_reference, speed
from mbt_kernels.survey import asking
from mbt_kernels.survey import cpu as survey
from tests.kernels import strict_cupy

RATES = (
    Rate("tooth", "wheel", 0.324, 0.324),
    Rate("tooth", "motor", 1, 1),
    Rate("mesh", "wheel", 23, 23),
    Rate("belt slap", "fan", 0.55, 0.58),
    Rate("belt", "fan", 0.27, 0.29),
    Rate("hum", "motor", 0, 0, hertz=100),
    Rate("buzz", "motor", 0, 0, hertz=100),
    Rate("pole pass", "motor", 0.02, 0.3, carrier=1),
)


@pytest.fixture(params=["stand-in", pytest.param("cupy", marks=pytest.mark.gpu)])
def xp(request, monkeypatch):
    if request.param == "stand-in":
        monkeypatch.setitem(sys.modules, "cupy", strict_cupy.module)
    return __import__("cupy")


def searched(seed):
    """Harsh machines, hum and dense combs, under each thing that may be known of a speed and a bearing."""
    rng = np.random.default_rng(seed)
    records = [
        mbt.simulate(
            fault, seed=seed, harsh=True, seconds=seconds, snr_db=6, rpm=1772 * rng.uniform(0.97, 1.03)
        )
        for seconds in [rng.uniform(0.4, 2)]
        for fault in rng.choice(["normal", "inner", "outer", "ball"], 2).tolist()
    ]
    if seed % 4 == 0:
        records = [promises.chipped_tooth(rng)]
    record, rpm = records[0], records[0].rpm * rng.uniform(0.97, 1.03)
    time = np.arange(len(record.samples)) / record.fs
    hum = 1 + 0.5 * np.sin(2 * np.pi * rng.choice([100, 120]) * time)
    rows = [
        *(each.samples for each in records),
        record.samples * hum + 0.1 * hum,
        rng.standard_normal(len(time)),
    ]
    given = [
        Speed(rpm, rpm),
        Speed(rpm, rpm, swing=(0.9, 1.1), nominal=True),
        Speed(0.6 * rpm, 1.5 * rpm),
        Speed(record.rpm, record.rpm, exact=True),
        Speed(rpm, rpm, unsearched=True),
        Speed(0.15 * rpm, 1.1 * rpm),
        None,
    ][seed % 7]
    bearings = [(record.bearing,), (as_bearing("6312"), record.bearing), ()][seed % 3]
    chosen = setting(len(time), record.fs, given, kinematics(bearings), RATES)
    return cpu.spectra(np.array(rows), chosen.grid), chosen


def searches(spectra, chosen, shafts):
    """The three that a GPU runs, ready to be called."""
    grid, length, shaft, parts = chosen.grid, chosen.length, chosen.shaft, chosen.parts
    depths = order_map.constants_of(grid.size, grid.fs, length)[0]
    return (
        lambda: gpu_searches.speeds(spectra.snr, shaft),
        lambda: gpu_searches.known_lines(spectra, chosen.known.sources, shafts, 0.05, length, depths, shaft),
        lambda: gpu_searches.combs(
            spectra, grid, length, shaft, shafts, chosen.orders, parts.sidebands, parts.kinds
        ),
    )


@pytest.mark.parametrize("seed", range(28))
def test_the_kernels_match_their_references(xp, seed):
    spectra, chosen = searched(seed)
    grid, length, shaft = chosen.grid, chosen.length, chosen.shaft
    constants, shafts = order_map.constants_of(grid.size, grid.fs, length), speed.find(spectra.snr, shaft)
    on_device = bank.Spectra(*map(xp.asarray, spectra))
    speeds, lines, in_combs = searches(on_device, chosen, shafts)
    close = functools.partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-4)
    close(speeds(), shafts, atol=1e-6)
    wanted = known.find(spectra, chosen.known.sources, shafts, 0.05, length, constants[0])
    for ours, theirs in zip(lines(), wanted, strict=True):
        close(ours, theirs, atol=1e-7)

    found, maps, hidden = in_combs()
    wanted = survey.of_spectra(spectra, chosen.sought, None)
    close(wanted.shafts, shafts, rtol=0)
    asking.choose(chosen.parts.kinds, found.combs, maps.measures, np.empty(wanted.logits.shape))
    close(found.combs, wanted.combs)
    is_snr = np.isin(order_map.CELLS[:, -1], [combs.HIGHEST, combs.SPREAD])
    close(found.cells[:, :, is_snr], wanted.cells[:, :, is_snr], atol=1e-3)
    unit = spectra.floors.max(axis=2)[:, None, None]
    close((found.cells / unit)[:, :, ~is_snr], (wanted.cells / unit)[:, :, ~is_snr], atol=1e-3)
    # From the same cells, since a root magnifies their rounding where a line is as high as its noise
    same_cells = combs.Combs(*map(xp.asarray, (shafts, wanted.combs, wanted.cells)))
    maps = order_map_reference.maps(on_device, same_cells, grid, length, shaft, chosen.parts.kinds)
    for ours, theirs in zip(maps, (wanted.images, wanted.measures, wanted.amplitudes), strict=True):
        assert ours.dtype == theirs.dtype
        close(to_host(ours), theirs)
    close(hidden, wanted.hidden)


@pytest.mark.parametrize("seed", [1, 5, 6, 7, 17])
def test_a_large_batch_is_searched_in_bounded_memory(seed, monkeypatch):
    spectra, chosen = searched(seed)
    spectra = bank.Spectra(*(np.concatenate([part] * 6) for part in spectra))
    monkeypatch.setattr(gpu_searches, "_MOST_BYTES", 1 << 25)
    for search in searches(spectra, chosen, speed.find(spectra.snr, chosen.shaft)):
        tracemalloc.start()
        search()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 1.2 * gpu_searches._MOST_BYTES  # The results come on top.
