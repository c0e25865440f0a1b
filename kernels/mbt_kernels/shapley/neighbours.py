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
    bits_below,
    distances,
    farther,
    fixed,
    full,
    has_tag,
    helper,
    in_blocks,
    inlined,
    kernel,
    load,
    lowest_bit,
    most,
    nearer,
    rolled,
    smallest,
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
        rows, background = self._placed(rows), self._placed(background)
        # `_worth_of_few` subtracts distances, which an outlier would swamp.
        few = len(rows) <= _FEW_ROWS and max(np.abs(rows).max(), np.abs(background).max()) < 10
        order, background = _clustered(rows), background[_clustered(background)]
        queries, (leaves, classes) = in_blocks(rows[order]), self._leaves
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


def _clustered(rows: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """An order, group by group, in which each run of 16 rows lies close together.

    Each round halves every cell along an estimate of its main axis.
    """
    cells = np.zeros(len(rows), int) if groups is None else groups
    order = np.argsort(cells, kind="stable")
    sizes = np.unique(cells, return_counts=True)[1]
    while sizes.max() > WIDTH:
        starts, cells = sizes.cumsum() - sizes, np.repeat(np.arange(len(sizes)), sizes)
        centred = rows[order].astype(np.float32)
        centred -= (np.add.reduceat(centred, starts) / sizes[:, None].astype(np.float32))[cells]
        along = np.sign(np.einsum("ij,ij->i", centred, centred[starts][cells]))
        along = np.einsum("ij,ij->i", centred, np.add.reduceat(centred * along[:, None], starts)[cells])
        order = order[np.lexsort((along, cells))]
        first = np.minimum(sizes, -(-sizes // (2 * WIDTH)) * WIDTH)
        sizes = np.column_stack([first, sizes - first]).ravel()
        sizes = sizes[sizes > 0]
    return order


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
        rolled()
        kept = load(best, (slot, rank, 0))
        kept, d0 = nearer(kept, d0), farther(kept, d0)
        kept, d1 = nearer(kept, d1), farther(kept, d1)
        kept, d2 = nearer(kept, d2), farther(kept, d2)
        kept, d3 = nearer(kept, d3), farther(kept, d3)
        store(best, (slot, rank, 0), kept)


@inlined
def _offer(best: np.ndarray, slot: int, d0: Any, d1: Any, d2: Any, d3: Any, tag: int, mask: int) -> None:
    nearest, last = nearer(nearer(d0, d1), nearer(d2, d3)), best.shape[1] - 1
    if last == 0:
        store(best, (slot, 0, 0), nearer(load(best, (slot, 0, 0)), tagged(nearest, tag, mask)))
    elif any_below(nearest, load(best, (slot, last, 0))):
        _admit(best, slot, d0, d1, d2, d3, tag, mask)


@helper
def _clear(best: np.ndarray) -> None:
    for slot in range(best.shape[0]):
        for rank in range(best.shape[1]):
            rolled()
            store(best, (slot, rank, 0), full(best, _NONE_YET))


@helper
def _vote(best: np.ndarray, rule: tuple, link: links.Link, scores: np.ndarray) -> None:
    """scores[class, slot * 16 + lane] = the probability."""
    k, by_distance, mask = rule
    for slot in range(len(best)):
        at, mass = slot * WIDTH, full(scores, 0)
        for c in range(len(scores)):
            rolled()
            store(scores, (c, at), mass)
        for rank in range(k):
            rolled()
            found = load(best, (slot, rank, 0))
            weight = 1 / sqrt(most(found, 1e-30)) if by_distance else full(scores, 1)
            mass += weight
            for c in range(len(scores)):
                rolled()
                store(scores, (c, at), load(scores, (c, at)) + weight * has_tag(found, c, mask))
        for c in range(len(scores)):
            rolled()
            store(scores, (c, at), load(scores, (c, at)) / mass)
    links.calibrate(scores, len(best) * WIDTH, link)


@helper
def _tabulate(block: np.ndarray, leaves: np.ndarray, features: np.ndarray, table: np.ndarray) -> None:
    """table[leaf, point, lane] = the distance over `features`; point 16 is the least of the leaf."""
    table = fixed(table)
    for leaf in range(len(leaves)):
        distances(block, leaves[leaf], features, table[leaf])
        nearest = load(table, (leaf, 0, 0))
        for point in range(1, WIDTH):
            nearest = nearer(nearest, load(table, (leaf, point, 0)))
        store(table, (leaf, WIDTH, 0), nearest)


@helper
def _plan(table: np.ndarray, keys: np.ndarray, plan: np.ndarray) -> None:
    """plan[0] = the leaves, nearest first; plan[1, leaf] = a bit for each row that it is very near to."""
    first = second = full(table, _NONE_YET)
    for leaf in range(len(table)):
        floor = load(table, (leaf, WIDTH, 0))
        first, second = nearer(first, floor), nearer(second, farther(first, floor))
    for leaf in range(len(table)):
        floor = load(table, (leaf, WIDTH, 0))
        keys[leaf], plan[1, leaf] = smallest(floor), ~bits_below(second, floor)
    _sort(keys, plan[0])


@helper
def _sort(keys: np.ndarray, visits: np.ndarray) -> None:
    """Shell's sort, which fills `visits` as `argsort` would but compiles in a fraction of the time."""
    for leaf in range(len(keys)):
        visits[leaf] = leaf
    gap = len(keys)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for end in range(gap, len(keys)):
            key, leaf, at = keys[end], visits[end], end
            while at >= gap and keys[at - gap] > key:
                keys[at], visits[at] = keys[at - gap], visits[at - gap]
                at -= gap
            keys[at], visits[at] = key, leaf


@helper
def _search(
    major: np.ndarray,
    minor: np.ndarray,
    plan: np.ndarray,
    classes: np.ndarray,
    mask: int,
    best: np.ndarray,
) -> None:
    """best[row of `major`, rank, lane of `minor`], skipping leaves whose least distance cannot count."""
    major, minor, best = fixed(major), fixed(minor), fixed(best)
    _clear(best)
    last = best.shape[1] - 1
    for visit in range(2 * len(classes)):  # A first round, of each row's nearest leaves, sets the bar.
        first_round = visit < len(classes)
        leaf = plan[0, visit if first_round else visit - len(classes)]
        own, theirs, tag = fixed(major[leaf]), fixed(minor[leaf]), classes[leaf]
        floor, wanted, useful = load(theirs, (WIDTH, 0)), 0, 0
        if first_round:
            wanted = np.int64(plan[1, leaf]) & ((1 << len(best)) - 1)
        else:
            for row in range(len(best)):  # Bits, not branches: each would be a coin toss.
                wanted |= any_below(floor + own[WIDTH, row], load(best, (row, last, 0))) << row
            wanted &= ~np.int64(plan[1, leaf])
        while wanted:
            at, wanted = lowest_bit(wanted), wanted & (wanted - 1)
            nearest = load(theirs, (0, 0)) + own[0, at]
            for i in range(1, WIDTH):
                nearest = nearer(nearest, load(theirs, (i, 0)) + own[i, at])
            if last == 0:
                _offer(best, at, nearest, nearest, nearest, nearest, tag, mask)
            else:
                useful |= any_below(nearest, load(best, (at, last, 0))) << np.int64(at)
        while useful:
            at, useful = lowest_bit(useful), useful & (useful - 1)
            for i in range(0, WIDTH, 4):
                d0, d1 = load(theirs, (i, 0)) + own[i, at], load(theirs, (i + 1, 0)) + own[i + 1, at]
                d2, d3 = load(theirs, (i + 2, 0)) + own[i + 2, at], load(theirs, (i + 3, 0)) + own[i + 3, at]
                _admit(best, at, d0, d1, d2, d3, tag, mask)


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
    keys, plans = np.empty(len(leaves), np.float32), np.empty((len(others), 2, len(leaves)), np.uint32)
    best = np.empty((WIDTH, rule[0], WIDTH), np.float32)
    scores, order = np.empty((link.outputs, WIDTH * WIDTH), np.float32), np.empty(leaves.shape[1], np.uint32)
    for pair in range(len(coalitions)):
        for side in range(2):
            present, absent = split(coalitions[pair], side, order)
            rows_lead = len(present) >= len(absent) or out.shape[2] < WIDTH // 2
            for block in range(len(others)):
                _tabulate(others[block], leaves, absent, theirs[block])
                if not rows_lead:
                    _plan(theirs[block], keys, plans[block])
            for first in range(0, out.shape[2], WIDTH):
                into = out[pair, side, first : first + WIDTH]
                _tabulate(queries[first // WIDTH], leaves, present, own)
                if rows_lead:
                    _plan(own, keys, plans[0])
                for block in range(len(others)):
                    share = shares[block * WIDTH : (block + 1) * WIDTH]
                    if rows_lead:
                        found = best[: len(into)]
                        _search(own, theirs[block], plans[0], classes, rule[2], found)
                    else:
                        found = best[: _real(share)]
                        _search(theirs[block], own, plans[block], classes, rule[2], found)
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
    features = leaves.shape[1]
    own = np.empty((len(leaves), WIDTH + 1, WIDTH), np.float32)
    theirs, slopes = np.empty_like(own), np.empty((features, WIDTH), np.float32)
    best, scores = np.empty((2, rule[0], WIDTH), np.float32), np.empty((link.outputs, 2 * WIDTH), np.float32)
    every, order = np.empty(features, np.uint32), np.empty(features, np.uint32)
    keys, visits = np.empty(len(leaves), np.float32), np.empty(len(leaves), np.uint32)
    for j in range(features):
        every[j] = j
    _tabulate(queries[0], leaves, every, own)
    for block in range(len(others)):
        _tabulate(others[block], leaves, every, theirs)
        for row in range(out.shape[2]):
            for leaf in range(len(leaves)):
                keys[leaf] = min(own[leaf, WIDTH, row], smallest(load(theirs, (leaf, WIDTH, 0))))
            _sort(keys, visits)
            for pair in range(len(coalitions)):
                present, offset = split(coalitions[pair], 0, order)[0], full(own, 0)
                for j in present:
                    x, b = queries[0, j, row], load(others, (block, j, 0))
                    store(slopes, (j, 0), 2 * (b - x))
                    offset += (x - b) * (x + b)
                _swap(
                    own,
                    np.uint32(row),
                    theirs,
                    leaves,
                    classes,
                    visits,
                    present,
                    slopes,
                    offset,
                    rule[2],
                    best,
                )
                _vote(best, rule, link, scores)
                for side in range(2):
                    for c in range(len(scores)):
                        rolled()
                        mean = total(load(scores, (c, side * WIDTH)) * load(shares, (block * WIDTH,)))
                        out[pair, side, row, c] += mean


@helper
def _swap(
    own: np.ndarray,
    row: np.uint32,
    theirs: np.ndarray,
    leaves: np.ndarray,
    classes: np.ndarray,
    visits: np.ndarray,
    present: np.ndarray,
    slopes: np.ndarray,
    offset: Any,
    mask: int,
    best: np.ndarray,
) -> None:
    slopes, best = fixed(slopes), fixed(best)
    _clear(best)
    for leaf in visits:
        points, x, b, tag = fixed(leaves[leaf]), fixed(own[leaf]), fixed(theirs[leaf]), classes[leaf]
        for i in range(0, WIDTH, 4):
            m0 = m1 = m2 = m3 = offset
            for j in present:
                rolled()
                slope = load(slopes, (j, 0))
                m0, m1 = m0 + slope * points[j, i], m1 + slope * points[j, i + 1]
                m2, m3 = m2 + slope * points[j, i + 2], m3 + slope * points[j, i + 3]
            d0, d1 = load(b, (i, 0)) + m0, load(b, (i + 1, 0)) + m1
            _offer(best, 0, d0, d1, load(b, (i + 2, 0)) + m2, load(b, (i + 3, 0)) + m3, tag, mask)
            _offer(
                best, 1, x[i, row] - m0, x[i + 1, row] - m1, x[i + 2, row] - m2, x[i + 3, row] - m3, tag, mask
            )
