"""Coalitions' worth for k nearest neighbours.

For one coalition the squared distance from a masked row to a training point is a row's part plus a
background row's part, so the search is a min-plus product. Points are held in leaves of 16 of one class,
and each distance carries that class in its lowest bits.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from mbt_kernels.shapley import links
from mbt_kernels.shapley.lanes import (
    WIDTH,
    any_below,
    distances,
    full,
    has_tag,
    helper,
    in_blocks,
    inlined,
    kernel,
    least,
    load,
    most,
    split,
    sqrt,
    store,
    tagged,
    total,
)
from mbt_kernels.threads import spread

_FAR = 1e12  # Keeps squares inside float32, and real rows nearer than the padding.
_PADDING = 1e15
_NONE_YET = 1e38
_BACKGROUND_TILE = 128
_FEW_ROWS = 5


@dataclass(frozen=True)
class Neighbours:
    """The share of each class among the `k` points nearest in Euclidean distance."""

    points: np.ndarray  # (points, features)
    targets: np.ndarray  # (points,) class numbers
    k: int
    by_distance: bool  # whether votes are weighted by 1 / distance
    link: links.Link

    @functools.cached_property
    def _frame(self) -> tuple[np.ndarray, float]:
        middle = self.points.mean(axis=0)
        return middle, float(np.sqrt(((self.points - middle) ** 2).sum(axis=1).mean())) or 1.0

    def _placed(self, rows: np.ndarray) -> np.ndarray:
        middle, radius = self._frame
        return np.clip((rows - middle) / radius, -_FAR, _FAR)

    def _leaves(self, clustered: bool) -> tuple[np.ndarray, np.ndarray]:
        classes = np.unique(self.targets)
        members = [self._placed(self.points[self.targets == c]) for c in classes]
        leaves = [in_blocks(each[_clustered(each)] if clustered else each, _PADDING) for each in members]
        return np.concatenate(leaves), np.repeat(classes, [len(each) for each in leaves]).astype(np.int32)

    def worth(self, rows: np.ndarray, background: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        """As `Machine.worth`: (pairs, 2, rows, classes)."""
        rows, background = self._placed(rows), self._placed(background)
        # `_worth_of_few` subtracts distances, which an outlier would swamp.
        few = len(rows) <= _FEW_ROWS and max(np.abs(rows).max(), np.abs(background).max()) < 10
        order = np.arange(len(rows)) if few else _clustered(rows)
        background = background if few else background[_clustered(background)]
        queries, (leaves, classes) = in_blocks(rows[order]), self._leaves(clustered=not few)
        rule = (self.k, self.by_distance, (1 << (self.link.outputs - 1).bit_length()) - 1)
        search = _worth_of_few if few else _worth_of_many
        out = np.zeros((len(coalitions), 2, len(rows), self.link.outputs))

        def work(start: int, stop: int) -> None:
            part = slice(start, stop)
            for first in range(0, len(background), _BACKGROUND_TILE):
                tile = background[first : first + _BACKGROUND_TILE]
                shares = in_blocks(np.full((len(tile), 1), 1 / len(background)), fill=0).ravel()
                search(
                    queries,
                    in_blocks(tile),
                    shares,
                    leaves,
                    classes,
                    rule,
                    self.link,
                    coalitions[part],
                    out[part],
                )

        spread(work, len(coalitions))
        return out[:, :, np.argsort(order)]


def _clustered(rows: np.ndarray) -> np.ndarray:
    """An order in which each run of 16 rows lies close together: halve along the main axis, and repeat."""
    if len(rows) <= WIDTH:
        return np.arange(len(rows))
    centred = rows - rows.mean(axis=0)
    along = centred[:, np.argmax(np.einsum("ij,ij->j", centred, centred))]
    order = np.argsort(np.einsum("ij,j->i", centred, np.einsum("i,ij->j", along, centred)))
    halves = np.split(order, [-(-len(rows) // (2 * WIDTH)) * WIDTH])
    return np.concatenate([half[_clustered(rows[half])] for half in halves])


@inlined
def _admit(best: np.ndarray, slot: int, d0: Any, d1: Any, d2: Any, d3: Any, tag: int, mask: int) -> None:
    """Merge four distances into `best[slot]`, which is (k, lanes) and sorted along k."""
    d0, d1, d2, d3 = (
        tagged(d0, tag, mask),
        tagged(d1, tag, mask),
        tagged(d2, tag, mask),
        tagged(d3, tag, mask),
    )
    for rank in range(best.shape[1]):
        kept = load(best, (slot, rank, 0))
        kept, d0 = least(kept, d0), most(kept, d0)
        kept, d1 = least(kept, d1), most(kept, d1)
        kept, d2 = least(kept, d2), most(kept, d2)
        kept, d3 = least(kept, d3), most(kept, d3)
        store(best, (slot, rank, 0), kept)


@inlined
def _offer(best: np.ndarray, slot: int, d0: Any, d1: Any, d2: Any, d3: Any, tag: int, mask: int) -> None:
    nearest, last = least(least(d0, d1), least(d2, d3)), best.shape[1] - 1
    if last == 0:
        store(best, (slot, 0, 0), least(load(best, (slot, 0, 0)), tagged(nearest, tag, mask)))
    elif any_below(nearest, load(best, (slot, last, 0))):
        _admit(best, slot, d0, d1, d2, d3, tag, mask)


@helper
def _clear(best: np.ndarray) -> None:
    for slot in range(best.shape[0]):
        for rank in range(best.shape[1]):
            store(best, (slot, rank, 0), full(best, _NONE_YET))


@helper
def _vote(best: np.ndarray, rule: tuple, link: links.Link, scores: np.ndarray) -> None:
    """scores[class, slot * 16 + lane] = the probability."""
    k, by_distance, mask = rule
    for slot in range(len(best)):
        at, mass = slot * WIDTH, full(scores, 0)
        for c in range(len(scores)):
            store(scores, (c, at), mass)
        for rank in range(k):
            found = load(best, (slot, rank, 0))
            weight = 1 / sqrt(most(found, 1e-30)) if by_distance else full(scores, 1)
            mass += weight
            for c in range(len(scores)):
                store(scores, (c, at), load(scores, (c, at)) + weight * has_tag(found, c, mask))
        for c in range(len(scores)):
            store(scores, (c, at), load(scores, (c, at)) / mass)
    links.calibrate(scores, len(best) * WIDTH, link)


@helper
def _tabulate(block: np.ndarray, leaves: np.ndarray, features: np.ndarray, table: np.ndarray) -> None:
    """table[leaf, point, lane] = the distance over `features`; point 16 is the least of the leaf."""
    for leaf in range(len(leaves)):
        distances(block, leaves[leaf], features, table[leaf])
        nearest = load(table, (leaf, 0, 0))
        for point in range(1, WIDTH):
            nearest = least(nearest, load(table, (leaf, point, 0)))
        store(table, (leaf, WIDTH, 0), nearest)


@helper
def _plan(table: np.ndarray, keys: np.ndarray, visits: np.ndarray) -> None:
    """Order the leaves by how near they come to any row of the block."""
    for leaf in range(len(table)):
        key = table[leaf, WIDTH, 0]
        for lane in range(1, WIDTH):
            key = min(key, table[leaf, WIDTH, lane])
        keys[leaf] = key
        visits[leaf] = leaf
    gap = len(table)
    while gap > 1:  # Shell's sort: in place, where `argsort` would allocate.
        gap = gap // 3 + 1 if gap > 2 else 1
        for end in range(gap, len(table)):
            key, leaf, at = keys[end], visits[end], end
            while at >= gap and keys[at - gap] > key:
                keys[at], visits[at] = keys[at - gap], visits[at - gap]
                at -= gap
            keys[at], visits[at] = key, leaf


@helper
def _search(
    major: np.ndarray,
    minor: np.ndarray,
    visits: np.ndarray,
    classes: np.ndarray,
    mask: int,
    wanted: np.ndarray,
    best: np.ndarray,
) -> None:
    """best[row of `major`, rank, lane of `minor`], skipping leaves whose least distance cannot count."""
    _clear(best)
    last = best.shape[1] - 1
    for leaf in visits:
        floor, count = load(minor, (leaf, WIDTH, 0)), 0
        for row in range(len(best)):  # No branch here: it would be a coin toss.
            wanted[count] = row
            count += any_below(floor + major[leaf, WIDTH, row], load(best, (row, last, 0)))
        own, theirs, tag = major[leaf], minor[leaf], classes[leaf]
        for row in wanted[:count]:
            if last == 0:
                even = odd = full(best, _NONE_YET)
                for i in range(0, WIDTH, 2):
                    even = least(even, load(theirs, (i, 0)) + own[i, row])
                    odd = least(odd, load(theirs, (i + 1, 0)) + own[i + 1, row])
                _offer(best, row, even, odd, even, odd, tag, mask)
                continue
            for i in range(0, WIDTH, 4):
                d0, d1 = load(theirs, (i, 0)) + own[i, row], load(theirs, (i + 1, 0)) + own[i + 1, row]
                d2, d3 = (
                    load(theirs, (i + 2, 0)) + own[i + 2, row],
                    load(theirs, (i + 3, 0)) + own[i + 3, row],
                )
                _offer(best, row, d0, d1, d2, d3, tag, mask)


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
) -> None:
    """Whichever side holds more features decides most of the distance, so it steers the search."""
    own = np.empty((len(leaves), WIDTH + 1, WIDTH), np.float32)
    theirs = np.empty((len(others), len(leaves), WIDTH + 1, WIDTH), np.float32)
    keys, visits = np.empty(len(leaves), np.float32), np.empty((len(others), len(leaves)), np.uint32)
    best, wanted = np.empty((WIDTH, rule[0], WIDTH), np.float32), np.empty(WIDTH + 1, np.uint32)
    scores, order = np.empty((link.outputs, WIDTH * WIDTH), np.float32), np.empty(leaves.shape[1], np.uint32)
    for pair in range(len(coalitions)):
        for side in range(2):
            present, absent = split(coalitions[pair], side, order)
            rows_lead = len(present) >= len(absent) or out.shape[2] < WIDTH // 2
            for block in range(len(others)):
                _tabulate(others[block], leaves, absent, theirs[block])
                if not rows_lead:
                    _plan(theirs[block], keys, visits[block])
            for first in range(0, out.shape[2], WIDTH):
                into = out[pair, side, first : first + WIDTH]
                _tabulate(queries[first // WIDTH], leaves, present, own)
                if rows_lead:
                    _plan(own, keys, visits[0])
                for block in range(len(others)):
                    share = shares[block * WIDTH : (block + 1) * WIDTH]
                    if rows_lead:
                        found = best[: len(into)]
                        _search(own, theirs[block], visits[0], classes, rule[2], wanted, found)
                    else:
                        found = best[: _real(share)]
                        _search(theirs[block], own, visits[block], classes, rule[2], wanted, found)
                    _vote(found, rule, link, scores)
                    _add_means(scores, share, rows_lead, into)


@helper
def _real(share: np.ndarray) -> int:
    count = 0
    for lane in range(WIDTH):
        count += share[lane] > 0
    return count


@helper
def _add_means(scores: np.ndarray, share: np.ndarray, rows_lead: bool, into: np.ndarray) -> None:
    for c in range(len(scores)):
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
    features = leaves.shape[1]
    own = np.empty((len(leaves), WIDTH + 1, WIDTH), np.float32)
    theirs, slopes = np.empty_like(own), np.empty((features, WIDTH), np.float32)
    best, scores = np.empty((2, rule[0], WIDTH), np.float32), np.empty((link.outputs, 2 * WIDTH), np.float32)
    every, order = np.empty(features, np.uint32), np.empty(features, np.uint32)
    for j in range(features):
        every[j] = j
    _tabulate(queries[0], leaves, every, own)
    for block in range(len(others)):
        _tabulate(others[block], leaves, every, theirs)
        for row in range(out.shape[2]):
            for pair in range(len(coalitions)):
                present, offset = split(coalitions[pair], 0, order)[0], full(own, 0)
                for j in present:
                    x, b = queries[0, j, row], load(others, (block, j, 0))
                    store(slopes, (j, 0), 2 * (b - x))
                    offset += (x - b) * (x + b)
                _swap(own, row, theirs, leaves, classes, present, slopes, offset, rule[2], best)
                _vote(best, rule, link, scores)
                for side in range(2):
                    for c in range(len(scores)):
                        mean = total(load(scores, (c, side * WIDTH)) * load(shares, (block * WIDTH,)))
                        out[pair, side, row, c] += mean


@inlined
def _swap(
    own: np.ndarray,
    row: int,
    theirs: np.ndarray,
    leaves: np.ndarray,
    classes: np.ndarray,
    present: np.ndarray,
    slopes: np.ndarray,
    offset: Any,
    mask: int,
    best: np.ndarray,
) -> None:
    _clear(best)
    for leaf in range(len(leaves)):
        points, x, b, tag = leaves[leaf], own[leaf], theirs[leaf], classes[leaf]
        for i in range(0, WIDTH, 4):
            m0 = m1 = m2 = m3 = offset
            for j in present:
                slope = load(slopes, (j, 0))
                m0, m1 = m0 + slope * points[j, i], m1 + slope * points[j, i + 1]
                m2, m3 = m2 + slope * points[j, i + 2], m3 + slope * points[j, i + 3]
            d0, d1 = load(b, (i, 0)) + m0, load(b, (i + 1, 0)) + m1
            _offer(best, 0, d0, d1, load(b, (i + 2, 0)) + m2, load(b, (i + 3, 0)) + m3, tag, mask)
            _offer(
                best, 1, x[i, row] - m0, x[i + 1, row] - m1, x[i + 2, row] - m2, x[i + 3, row] - m3, tag, mask
            )
