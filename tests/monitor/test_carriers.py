import math

import numpy as np
import pytest

import mbt
from mbt.core.answer import Comb
from mbt.monitor import carriers, records
from mbt.monitor.sources import COMBS
from tests.monitor.visits import visit


def random_visit(rng):
    """Few distinct values, so that there are ties. Several combs may share a line, as two bearings' do."""
    bands = tuple(np.geomspace(500, 9000, rng.choice([4, 8])).tolist())
    combs = tuple(
        Comb(kind, None, 100.0, bands, *rng.choice([0, 0.1, 0.3, 0.4, 2, 1e39], (2, len(bands))).tolist())
        for kind in rng.choice(["inner", "bearing", "shaft"], rng.integers(4)).tolist()
    )
    return visit(combs=combs, unit=["g", "mm/s", None][rng.integers(3)])


def one_by_one(diagnosis):
    best = {}
    for comb in diagnosis.combs:
        source = carriers.SOURCE_OF[comb.kind]
        lines = records.carrier_lines(source, comb.bands)
        for line, amplitude, floor in zip(lines, comb.amplitudes, comb.floors, strict=True):
            size = math.hypot(amplitude, floor)
            best[line] = max(best.get(line, ()), (size > COMBS[source].clearance * floor, size, floor))
    gain = records.to_si(diagnosis.unit)
    numbers = [min(gain * value, 3e38) for _, *values in best.values() for value in values]
    return tuple(best), np.array(numbers, "<f4").tobytes()


@pytest.mark.parametrize("seed", range(3))
def test_a_line_keeps_the_highest_band_that_stands_out_or_else_the_highest(seed):
    rng = np.random.default_rng(seed)
    visits = [random_visit(rng) for _ in range(200)]
    assert carriers.lines_of(visits) == list(map(one_by_one, visits))


def test_packed_combs_give_the_lines_of_their_unpacked_ones():
    record = mbt.simulate("outer", seconds=1)
    known = [{"rpm": record.rpm, "bearing": ["6205", "6310"]}, {"rpm": record.rpm}, {}]
    diagnoses = [mbt.diagnose(record.samples, fs=record.fs, unit="g", **each)[0] for each in known]
    assert carriers.lines_of(diagnoses) == list(map(one_by_one, diagnoses))
