"""The survey on a CPU: one call, free of the GIL, that takes each stretch through every stage in turn.

So a stretch's spectra are searched while they are in the cache, and another thread has the GIL meanwhile.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from mbt_kernels._cpu import jobs, workspace
from mbt_kernels._cpu.linking import linked
from mbt_kernels._cpu.simd import LANES, full, keep_small, load, total
from mbt_kernels._cpu.workspace import in_place
from mbt_kernels.encoder import cpu as encoder
from mbt_kernels.encoder import stages
from mbt_kernels.encoder.weights import Weights
from mbt_kernels.envelope import bank, combs, hiding, known, noise_floor, order_map, speed
from mbt_kernels.envelope import cpu as envelopes
from mbt_kernels.survey import Sought, Survey, asking

Floats = np.ndarray
_CHANNELS, _PIXELS = order_map.SHAPE[0], order_map.SHAPE[1] * order_map.SHAPE[2]
_LINE_MEASURES, _COMB_MEASURES = len(known.Measures._fields), len(order_map.Measures._fields)
_NO_SPEEDS = np.empty((0, len(speed.COLUMNS)))


class Network(NamedTuple):
    tables: tuple[Any, ...]
    sizes: tuple[int, int, int]  # of its work arrays
    stages: int

    @classmethod
    def of(cls, weights: Weights) -> "Network":
        """From weights with one output, for images of `order_map.SHAPE`."""
        tables, size, blocks = encoder.operands_for_one(weights, order_map.SHAPE)
        return cls(tables, (size, blocks, weights.shape.dim), weights.layers.depth + 1)


def of_samples(
    samples: np.ndarray, sought: Sought, network: Network | None, angle: np.ndarray | None = None
) -> tuple[bank.Spectra, Survey]:
    """Of finite rows, (n, time). The spectra are as `envelope.cpu.spectra` gives them."""
    if angle is not None:
        spectra = envelopes.spectra(samples, sought.grid, angle)
        return spectra, of_spectra(spectra, sought, network)
    operands, counters, seats, spectra = envelopes.prepared(samples, sought.grid, True)
    searches, judging, out = _prepared(spectra, sought, network, _NO_SPEEDS, spectra.snr)
    jobs.together(_of_samples, (len(samples), operands, searches, judging), counters, seats)
    return spectra, _completed(out, spectra, sought)


def of_spectra(
    spectra: bank.Spectra,
    sought: Sought,
    network: Network | None,
    shafts: np.ndarray = _NO_SPEEDS,
    unexplained: Floats | None = None,
) -> Survey:
    """shafts: as `speed.find` gives them, in place of a search. unexplained: the SNRs to search for combs."""
    searches, judging, out = _prepared(
        spectra, sought, network, shafts, spectra.snr if unexplained is None else unexplained
    )
    _of_spectra(len(spectra.snr), searches, judging)
    return _completed(out, spectra, sought)


@workspace.several
def _work(bins: int, edges: int) -> tuple[Floats, ...]:
    floor = workspace.floats("floor", *noise_floor.WORK)
    return speed.work_array(bins), *combs.work_arrays(bins, edges), order_map.work_array(), floor


@workspace.several
def _network_work(size: int, blocks: int, dim: int) -> tuple[Floats, ...]:
    return (
        workspace.floats("encoder", 1, size),
        workspace.floats("channels", 2, 1, _CHANNELS),
        workspace.floats("pooled", 1, blocks, dim),
        workspace.floats("logit", 1, 1),
    )


def _prepared(
    spectra: bank.Spectra, sought: Sought, network: Network | None, shafts: np.ndarray, unexplained: Floats
) -> tuple[tuple[Any, ...], tuple[Any, ...] | None, Survey]:
    """The operands of `search` and of `judge`, and the tables that they fill."""
    grid, length, shaft, sources, assumed_error, orders, sidebands, kinds = sought
    _, snr, floors, means, power, power_floors, scales = spectra
    count, candidates = len(snr), len(orders)
    out = Survey(
        shafts if len(shafts) else np.empty((count, len(speed.COLUMNS))),
        np.empty((count, len(noise_floor.COLUMNS))),
        np.zeros((count, len(sources.forms), _LINE_MEASURES)),
        np.empty((count, max(0, len(sources.noise_edges) - 1))),
        np.empty((count, candidates, len(combs.COLUMNS))),
        np.empty((count, candidates, _COMB_MEASURES)),
        np.empty((count, candidates, len(hiding.COLUMNS))),
        np.empty((count, candidates)),
        np.empty((count, candidates, len(order_map.CELLS), bank.ROWS), np.float32),
        np.empty((count, candidates, *order_map.SHAPE), np.float32),
        np.empty((count, candidates + 1, 3, bank.BANDS)),
    )
    searches = (
        snr, unexplained, floors, means, power.shape[1], power_floors, scales, length, grid.block, shaft,
        len(shafts) > 0, sources, assumed_error, orders, sidebands, kinds, order_map.CELLS,
        order_map.constants_of(grid.size, grid.fs, length), noise_floor.bands(grid),
        *_work(grid.bins, floors.shape[2]), *out,
    )  # fmt: skip
    if network is None:
        return searches, None, out
    counters = jobs.counters(network.stages)
    return searches, (*network.tables, *_network_work(*network.sizes), counters, out.images, out.logits), out


def _completed(out: Survey, spectra: bank.Spectra, sought: Sought) -> Survey:
    """With what few stretches need."""
    known.add_tones(spectra, sought.sources, out.shafts, sought.assumed_error, sought.length, out.lines)
    noise_floor.discount_skirts(out.floor_shapes, spectra, sought.grid)
    return out


_speeds, _floor_shapes, _impacts = map(linked, (speed.find_all, noise_floor.find_all, known.find_impacts))
_combs, _maps, _hidden, _choose = map(
    linked, (combs.find_all, order_map.map_all, hiding.find_all, asking.choose)
)
_gate, _forward, _head = map(linked, (stages.gate, stages.forward, stages.head))


@in_place
def search(
    item: int, snr: Floats, unexplained: Floats, floors: Floats, means: Floats, half: int,
    power_floors: Floats, scales: np.ndarray, length: int, block: int, shaft: speed.Shaft, has_speeds: bool,
    sources: known.Sources, assumed_error: float, orders: np.ndarray, sidebands: np.ndarray, kinds: Floats,
    cell_table: np.ndarray, constants: Floats, floor_bands: Any, speed_work: Floats, planes: Floats,
    comb_rows: Floats, reciprocals: Floats, map_work: Floats, floor_work: Floats, shafts: np.ndarray,
    floor_shapes: np.ndarray, lines: np.ndarray, noise: np.ndarray, all_combs: np.ndarray,
    measures: np.ndarray, hidden: np.ndarray, logits: np.ndarray, cells: Floats, images: Floats,
    amplitudes: np.ndarray,
) -> None:  # fmt: skip
    """One stretch through every search."""
    keep_small()
    one = slice(item, item + 1)
    snr, floors, means, power_floors, scales = (
        snr[one],
        floors[one],
        means[one],
        power_floors[one],
        scales[one],
    )
    shafts, all_combs, cells, measures = shafts[one], all_combs[one], cells[one], measures[one]
    if not has_speeds:
        _speeds(snr, shaft, speed_work, shafts)
    _floor_shapes(power_floors, *floor_bands, floor_work, floor_shapes[one])
    _impacts(
        sources, shafts, assumed_error, scales, length, snr, floors, means, constants[0], power_floors, half,
        lines[one], noise[one],
    )  # fmt: skip
    _combs(
        unexplained[one], floors, shaft, orders, sidebands, cell_table, planes, comb_rows, reciprocals,
        shafts, all_combs, cells,
    )  # fmt: skip
    _maps(
        means, scales, length, shafts, all_combs, cells, shaft, kinds, constants, map_work, images[one],
        measures, amplitudes[one],
    )  # fmt: skip
    _hidden(floors, constants, block, shaft.low, shaft.high, shafts, orders, hidden[one])
    _choose(kinds, all_combs, measures, logits[one])


@in_place
def judge(
    item: int, shape: Any, values: Floats, layers: Any, integers: None, corners: np.ndarray, offsets: Any,
    squeeze: Floats, excite: Floats, head: Floats, work: Floats, channels: Floats, pooled: Floats,
    logit: Floats, counters: np.ndarray, images: Floats, logits: np.ndarray,
) -> None:  # fmt: skip
    """The network's logit for each of one stretch's combs that `asking.choose` has marked."""
    keep_small()
    means, gates = channels[0], channels[1]
    for candidate in range(logits.shape[1]):
        if logits[item, candidate] != 0:
            continue
        image = images[item][candidate : candidate + 1]
        for channel in range(_CHANNELS):
            sums = full(image, 0)
            for at in range(channel * _PIXELS, (channel + 1) * _PIXELS, LANES):
                sums += load(image, at)
            means[0, channel] = total(sums) / _PIXELS
        for index in range(len(counters)):
            counters[index] = 0
        _gate(squeeze, excite, means, gates)
        # A team of one never rings the bell, so any array stands in for it.
        _forward(
            shape, values, layers, integers, image, gates, corners, work, pooled, layers.depth + 1, counters,
            counters, offsets,
        )  # fmt: skip
        _head(head, pooled, shape.tokens, logit)
        logits[item, candidate] = logit[0, 0]


_envelopes, _search, _judge = map(linked, (envelopes.of_stretch, search, judge))
_pruned = functools.partial(in_place, no_rewrites=False)  # Only so does Numba drop a branch on None.


@_pruned
def _of_samples(
    count: int, spectra: Any, searches: Any, judging: Any, counters: np.ndarray, _bell: np.ndarray, seat: int
) -> None:
    keep_small()
    for item in range(count):
        _envelopes(item, counters, seat, *spectra)
        if seat == 0:
            _search(item, *searches)
            if judging is not None:
                _judge(item, *judging)


@_pruned
def _of_spectra(count: int, searches: Any, judging: Any) -> None:
    keep_small()
    for item in range(count):
        _search(item, *searches)
        if judging is not None:
            _judge(item, *judging)
