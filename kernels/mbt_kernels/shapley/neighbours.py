"""Coalitions' worth for k nearest neighbours.

For one coalition the squared distance from a masked row to a training point is a row's part plus a
background row's part, so the search is a min-plus product.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mbt_kernels._cpu.jit import helper, kernel
from mbt_kernels._cpu.simd import empty, store, total
from mbt_kernels.shapley import links, nearest
from mbt_kernels.shapley.lanes import (
    BACKGROUND_TILE,
    FAR,
    WIDTH,
    background_tiles,
    full,
    in_blocks,
    load,
    lowest_bit,
    rolled,
    split,
)
from mbt_kernels.shapley.pacing import slices, spread_steps

_PADDING = 1e15  # farther than any row
_FEW_ROWS = 5


@dataclass(frozen=True)
class Neighbours:
    """The share of each class among the `k` points nearest in Euclidean distance."""

    points: np.ndarray  # (points, features)
    targets: np.ndarray  # (points,) class numbers
    k: int
    by_distance: bool  # whether votes are weighted by 1 / distance
    link: links.Link
    # If given, it gives the class shares of each row whose neighbours tie or lie too close for float32.
    referee: Callable[[np.ndarray], np.ndarray] | None = None

    @functools.cached_property
    def _frame(self) -> tuple[np.ndarray, float]:
        """Medians, because one outlier would drag a mean to where float32 cannot tell the rest apart."""
        middle = np.median(self.points, axis=0)
        radii = np.linalg.norm(self.points - middle, axis=1)
        return middle, float(np.median(radii[radii > 0])) if radii.any() else 1.0

    def _placed(self, rows: np.ndarray) -> np.ndarray:
        middle, radius = self._frame
        return np.clip((rows - middle) / radius, -FAR, FAR)

    @functools.cached_property
    def _leaves(self) -> tuple[np.ndarray, np.ndarray]:
        """(leaves, features, 16), and the class of each leaf."""
        points = self._placed(self.points)
        classes, counts = np.unique(self.targets, return_counts=True)
        members = np.split(points[_clustered(points, self.targets)], counts.cumsum()[:-1])
        leaves = [in_blocks(each, _PADDING) for each in members]
        return np.concatenate(leaves), np.repeat(classes, [len(each) for each in leaves]).astype(np.int32)

    def worth(self, rows: np.ndarray, background: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        """As `Machine.worth`: (pairs, 2, rows, classes)."""
        order = _clustered(self._placed(rows))
        rows, background = rows[order], background[_clustered(self._placed(background))]
        placed, placed_background = self._placed(rows), self._placed(background)
        # `_worth_of_few` subtracts distances, which an outlier would swamp.
        no_outlier = max(np.abs(placed).max(), np.abs(placed_background).max()) < 10
        few = len(rows) <= _FEW_ROWS and no_outlier and not self.referee
        queries, (leaves, classes), blurs = in_blocks(placed), self._leaves, _blurs(placed)
        rule = (self.k, self.by_distance, (1 << (self.link.outputs - 1).bit_length()) - 1)
        out = np.zeros((len(coalitions), 2, len(rows), self.link.outputs))

        def work(start: int, stop: int) -> Iterator[None]:
            for tile, (others, shares) in enumerate(background_tiles(placed_background)):
                given = queries, others, shares, leaves, classes, rule, self.link
                if few:
                    for part in slices(start, stop, leaves.size * len(rows) * len(shares) // 4):
                        yield _worth_of_few(*given, coalitions[part], out[part])
                    continue
                lanes, among = len(queries) * WIDTH, slice(tile * BACKGROUND_TILE, None)
                cost = len(leaves) * WIDTH * (lanes * len(shares) + (lanes + len(shares)) * rows.shape[1])
                both_blurs = blurs, _blurs(placed_background[among][:BACKGROUND_TILE])
                for part in slices(start, stop, cost + 100 * lanes * len(shares)):
                    masks, into = coalitions[part], out[part]
                    doubts = np.zeros((*into.shape[:3], len(shares) if self.referee else 0), bool)
                    yield _worth_of_many(*given, masks, into, both_blurs, doubts)
                    yield from self._settle(doubts, rows, background[among], masks, shares, into)

        spread_steps(work, len(coalitions))
        return out[:, :, np.argsort(order)]

    def _settle(
        self,
        doubts: np.ndarray,
        rows: np.ndarray,
        background: np.ndarray,
        coalitions: np.ndarray,
        shares: np.ndarray,
        out: np.ndarray,
    ) -> Iterator[None]:
        """Add the referee's votes on the masked rows that the kernel left out."""
        cases = np.flatnonzero(doubts)
        for part in slices(0, len(cases), 8 * (self.points.size + 1000 * rows.shape[1])):
            assert self.referee
            pair, side, row, other = np.unravel_index(cases[part], doubts.shape)
            votes = self.referee(np.where(coalitions[pair] != side[:, None], rows[row], background[other]))
            np.add.at(out, (pair, side, row), links.calibrated(votes, self.link) * shares[other, None])
            yield


def _blurs(placed: np.ndarray) -> np.ndarray:
    """Each row's part of what rounding it, and a point near it, to float32 can do to their distance."""
    return in_blocks(2 * nearest.ROUNDING * np.linalg.norm(placed, axis=1, keepdims=True)).ravel()


def _clustered(rows: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """An order, group by group, in which each run of 16 rows lies close together."""
    groups = np.zeros(len(rows), int) if groups is None else groups
    order, ends = np.argsort(groups, kind="stable"), np.bincount(groups).cumsum().tolist()
    singles, cells = np.ascontiguousarray(rows, np.float32), np.split(order, ends[:-1])
    while cells:
        if len(cell := cells.pop()) > WIDTH:
            cell[:] = cell[_along_main_axis(singles, cell).argsort()]
            first = -(-len(cell) // (2 * WIDTH)) * WIDTH
            cells += cell[:first], cell[first:]
    return order


@kernel
def _along_main_axis(rows: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """Where each of `rows[cell]` lies on an estimate of that axis: from one side of the mean to the other."""
    features = rows.shape[1]
    mean, axis, along = np.zeros(features), np.zeros(features), np.zeros(len(cell))
    for row in cell:
        for j in range(features):
            mean[j] += rows[row, j] / len(cell)
    for row in cell:
        side = 0.0
        for j in range(features):
            side += (rows[row, j] - mean[j]) * (rows[cell[0], j] - mean[j])
        for j in range(features):
            axis[j] += np.sign(side) * (rows[row, j] - mean[j])
    for at, row in enumerate(cell):
        for j in range(features):
            along[at] += (rows[row, j] - mean[j]) * axis[j]
    return along


@kernel
def _worth_of_many(
    queries: np.ndarray,
    others: np.ndarray,
    shares: np.ndarray,
    leaves: np.ndarray,
    classes: np.ndarray,
    rule: tuple,
    link: links.Link,
    coalitions: np.ndarray,
    out: np.ndarray,
    blurs: tuple[np.ndarray, np.ndarray],
    doubts: np.ndarray,
) -> None:
    """Whichever side holds more features decides most of the distance, so it steers the search.

    doubts: (pairs, 2, rows, background), or empty. A doubtful vote is marked there and left out.
    """
    row_table = empty((len(leaves), WIDTH + 1, WIDTH), leaves)
    background_table = empty((len(others), *row_table.shape), leaves)
    keys, plans = np.empty(len(leaves), np.float32), np.empty((len(others), 2, len(leaves)), np.uint32)
    best = empty((WIDTH, rule[0] + (doubts.size > 0), WIDTH), leaves)
    scores, order = np.empty((link.outputs, WIDTH * WIDTH), np.float32), np.empty(leaves.shape[1], np.uint32)
    for pair in range(len(coalitions)):
        for side in range(2):
            present, absent = split(coalitions[pair], side, order)
            rows_lead = len(present) >= len(absent) or out.shape[2] < WIDTH // 2
            for block in range(len(others)):
                nearest.tabulate(others[block], leaves, absent, background_table[block])
                if not rows_lead:
                    nearest.make_plan(background_table[block], keys, plans[block])
            for first in range(0, out.shape[2], WIDTH):
                into = out[pair, side, first : first + WIDTH]
                nearest.tabulate(queries[first // WIDTH], leaves, present, row_table)
                if rows_lead:
                    nearest.make_plan(row_table, keys, plans[0])
                for block in range(len(others)):
                    share = shares[block * WIDTH : (block + 1) * WIDTH]
                    if rows_lead:
                        closest = best[: len(into)]
                        nearest.search(
                            row_table, background_table[block], plans[0], classes, rule[2], closest
                        )
                    else:
                        closest = best[: _real(share)]
                        nearest.search(
                            background_table[block], row_table, plans[block], classes, rule[2], closest
                        )
                    nearest.vote(closest, rule, link, scores)
                    if doubts.size:
                        corner = doubts[pair, side, first:, block * WIDTH :]
                        near = blurs[0][first:], blurs[1][block * WIDTH :]
                        _set_aside(closest, rule, near, len(order), share, rows_lead, scores, corner)
                    _add_means(scores, share, rows_lead, into)


@helper
def _set_aside(
    best: np.ndarray,
    rule: tuple,
    blurs: tuple[np.ndarray, np.ndarray],
    features: int,
    share: np.ndarray,
    rows_lead: bool,
    scores: np.ndarray,
    doubts: np.ndarray,
) -> None:
    of_slots, of_lanes = blurs if rows_lead else blurs[::-1]
    for slot in range(len(best)):
        bits = nearest.doubtful(best, slot, rule, load(of_lanes, 0) + of_slots[slot], features)
        while bits:
            lane, bits = np.int64(lowest_bit(bits)), bits & (bits - 1)
            row, other = (slot, lane) if rows_lead else (lane, slot)
            if row < len(doubts) and share[other] > 0:
                doubts[row, other] = True
                for c in range(len(scores)):
                    scores[c, slot * WIDTH + lane] = 0


@helper
def _real(share: np.ndarray) -> int:
    count = 0
    for lane in range(WIDTH):
        count += share[lane] > 0
    return count


@helper
def _add_means(scores: np.ndarray, share: np.ndarray, rows_lead: bool, into: np.ndarray) -> None:
    for c in range(len(scores)):
        rolled()
        if rows_lead:
            for row in range(len(into)):
                into[row, c] += total(load(scores, (c, row * WIDTH)) * load(share, (0,)))
        else:
            mean = full(scores, 0)
            for b in range(_real(share)):
                mean += load(scores, (c, b * WIDTH)) * share[b]
            store(scores, (c, 0), mean)
            for row in range(len(into)):
                into[row, c] += scores[c, row]


@kernel
def _worth_of_few(
    queries: np.ndarray,
    others: np.ndarray,
    shares: np.ndarray,
    leaves: np.ndarray,
    classes: np.ndarray,
    rule: tuple,
    link: links.Link,
    coalitions: np.ndarray,
    out: np.ndarray,
) -> None:
    """With no other rows to share the background's tables, build none.

    Swapping a coalition's features between a row and a background row moves their distances to a point by
    the same amount in opposite directions. One short dot product so serves a coalition and its complement.
    """
    slopes, order = empty((leaves.shape[1], WIDTH), leaves), np.empty(leaves.shape[1], np.uint32)
    best, scores = empty((2, rule[0], WIDTH), leaves), empty((link.outputs, 2 * WIDTH), leaves)
    for block in range(len(others)):
        for row in range(out.shape[2]):
            runs = nearest.runs(queries[0, :, row], others[block], leaves, classes)
            for pair in range(len(coalitions)):
                present, offset = split(coalitions[pair], 0, order)[0], full(leaves, 0)
                for j in present:
                    x, b = queries[0, j, row], load(others, (block, j, 0))
                    store(slopes, (j, 0), 2 * (b - x))
                    offset += (x - b) * (x + b)
                nearest.swap(runs, (present, slopes, offset), rule[2], best)
                nearest.vote(best, rule, link, scores)
                for side in range(2):
                    for c in range(len(scores)):
                        rolled()
                        mean = total(load(scores, (c, side * WIDTH)) * load(shares, (block * WIDTH,)))
                        out[pair, side, row, c] += mean
