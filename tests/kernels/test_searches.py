"""The searches for the speed and for combs, against their plain references."""

import numpy as np
import pytest

import mbt
from mbt.core.bearing import as_bearing
from mbt.models.builtin.setting import Speed, kinematics, setting
from mbt.research.builtin import promises
from mbt_kernels.envelope import (
    combs,
    combs_reference,
    cpu,
    hiding,
    order_map,
    reference,
    speed,
    speed_reference,
)


def searched(seed):
    """Harsh machines and dense combs, under each thing that may be known of a speed and a bearing."""
    rng = np.random.default_rng(seed)
    fault, seconds = str(rng.choice(["normal", "inner", "outer", "ball"])), rng.uniform(0.7, 2)
    record = mbt.simulate(fault, seed=seed, harsh=True, seconds=seconds, snr_db=6)
    if seed % 4 == 0:
        record = promises.chipped_tooth(rng)
    rpm = record.rpm * rng.uniform(0.97, 1.03)
    known = [
        Speed(rpm, rpm),
        Speed(rpm, rpm),
        Speed(0.6 * rpm, 1.5 * rpm),
        Speed(record.rpm, record.rpm, exact=True),
        Speed(rpm, rpm, unsearched=True),
        Speed(rpm, rpm),
        None,
    ][seed % 7]
    bearings = [(record.bearing,), (as_bearing("6312"), record.bearing), ()][seed % 3]
    chosen = setting(len(record.samples), record.fs, known, kinematics(bearings))
    return cpu.spectra(record.samples[None], chosen.grid), chosen


@pytest.mark.parametrize("seed", range(28))
def test_the_searches_match_their_references(seed):
    spectra, chosen = searched(seed)
    snr, floors = spectra.snr[0].astype(float), spectra.floors[0].astype(float)
    shafts = speed.find(spectra.snr, chosen.shaft)
    np.testing.assert_allclose(shafts[0], speed_reference.find(snr, chosen.shaft), rtol=1e-3, atol=1e-6)

    found = combs.find(
        spectra.snr,
        spectra.floors,
        chosen.shaft,
        shafts,
        chosen.orders,
        chosen.parts.sidebands,
        order_map.CELLS,
    )
    expected = combs_reference.find(snr, chosen.shaft, shafts[0], chosen.orders)
    np.testing.assert_allclose(found.combs[0], expected, rtol=1e-3, atol=1e-4)

    constants, block = (
        order_map.constants_of(chosen.grid.size, chosen.grid.fs, chosen.length),
        chosen.grid.block,
    )
    speeds = shafts[0, speed.SPEED] if shafts[0, speed.SUPPORT] else (chosen.shaft.low, chosen.shaft.high)
    hidden = hiding.find(spectra.floors, constants, block, chosen.shaft, shafts, chosen.orders)
    expected = [
        reference.hidden(floors, constants, block, shafts[0, speed.SPEED], *ends)
        for ends in np.c_[chosen.orders[:, 0, 0], chosen.orders[:, -1, 1]] * speeds
    ]
    np.testing.assert_allclose(hidden[0], expected, rtol=1e-3, atol=1e-4)
