"""The k nearest training points of 16 masked rows at a time, and their vote.

Points are held in leaves of 16 of one class, and each distance carries that class in its lowest bits.
`best` is (slots, k, lanes): for each slot and lane, the least distances so far in rising order.
"""

from typing import Any

import numpy as np

from mbt_kernels._cpu.jit import helper, inlined, kernel
from mbt_kernels._cpu.simd import LANES, empty, maximum, minimum, smallest, sqrt, store
from mbt_kernels.shapley import links
from mbt_kernels.shapley.lanes import (
    FAR,
    WIDTH,
    any_below,
    bits_below,
    distances,
    farther,
    fixed,
    full,
    has_tag,
    load,
    lowest_bit,
    nearer,
    rolled,
    tagged,
)

_NONE_YET = 1e38
_ABREAST = 8 if LANES == WIDTH else 4  # points whose sums fill eight registers. More would spill.
ROUNDING = 2.0**-24  # of float32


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
def _keep_nearest(best: np.ndarray, slot: int, distance: Any, tag: int, mask: int) -> None:
    """All that k = 1 needs."""
    store(best, (slot, 0, 0), nearer(load(best, (slot, 0, 0)), tagged(distance, tag, mask)))


@helper
def _clear(best: np.ndarray) -> None:
    for slot in range(best.shape[0]):
        for rank in range(best.shape[1]):
            rolled()
            store(best, (slot, rank, 0), full(best, _NONE_YET))


@helper
def vote(best: np.ndarray, rule: tuple, link: links.Link, scores: np.ndarray) -> None:
    """scores[class, slot * 16 + lane] = the probability."""
    k, by_distance, mask = rule
    for slot in range(len(best)):
        at, mass = slot * WIDTH, full(scores, 0)
        for c in range(len(scores)):
            rolled()
            store(scores, (c, at), mass)
        for rank in range(k):
            rolled()
            neighbours = load(best, (slot, rank, 0))
            weight = 1 / sqrt(maximum(neighbours, 1e-30)) if by_distance else full(scores, 1)
            mass += weight
            for c in range(len(scores)):
                rolled()
                store(scores, (c, at), load(scores, (c, at)) + weight * has_tag(neighbours, c, mask))
        for c in range(len(scores)):
            rolled()
            store(scores, (c, at), load(scores, (c, at)) / mass)
    links.calibrate(scores, len(best) * WIDTH, link)


@inlined
def doubtful(best: np.ndarray, slot: int, rule: tuple, blur: Any, features: int) -> np.int64:
    """A bit for each lane whose vote rounding could change. `best` holds one rank more than votes.

    blur: the most that rounding the coordinates can move a distance in each lane.
    """
    k, by_distance, mask = rule
    last, next_one = sqrt(load(best, (slot, k - 1, 0))), sqrt(load(best, (slot, k, 0)))
    summing = (features + 4 * mask + 8) * ROUNDING  # relative: of the sum of squares, and of the tag
    bits = ~bits_below(2 * blur + last * summing, next_one - last) | bits_below(FAR / 10, last)
    if by_distance:
        bits |= ~bits_below(blur * 1e4, sqrt(load(best, (slot, 0, 0))))
    return np.int64(bits) & ((1 << WIDTH) - 1)


@helper
def tabulate(block: np.ndarray, leaves: np.ndarray, features: np.ndarray, table: np.ndarray) -> None:
    """table[leaf, point, lane] = the distance over `features`; point 16 is the least of the leaf."""
    table = fixed(table)
    for leaf in range(len(leaves)):
        distances(block, leaves[leaf], features, table[leaf])
        nearest = load(table, (leaf, 0, 0))
        for point in range(1, WIDTH):
            nearest = nearer(nearest, load(table, (leaf, point, 0)))
        store(table, (leaf, WIDTH, 0), nearest)


@helper
def make_plan(table: np.ndarray, keys: np.ndarray, plan: np.ndarray) -> None:
    """plan[0] = the leaves, nearest first; plan[1, leaf] = a bit for each row that it is very near to."""
    first = second = full(table, _NONE_YET)
    for leaf in range(len(table)):
        floor = load(table, (leaf, WIDTH, 0))
        first, second = nearer(first, floor), nearer(second, farther(first, floor))
    for leaf in range(len(table)):
        floor = load(table, (leaf, WIDTH, 0))
        keys[leaf], plan[1, leaf] = smallest(floor), ~bits_below(second, floor)
    sort(keys, plan[0])


@helper
def sort(keys: np.ndarray, visits: np.ndarray) -> None:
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
def search(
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
    for visit in range(2 * len(classes)):  # A first round, of each row's nearest leaves, sets the bound.
        first_round = visit < len(classes)
        leaf = plan[0, visit if first_round else visit - len(classes)]
        rows, lanes, tag = fixed(major[leaf]), fixed(minor[leaf]), classes[leaf]
        floor, wanted, useful = load(lanes, (WIDTH, 0)), 0, 0
        if first_round:
            wanted = plan[1, leaf] & ((1 << len(best)) - 1)
        else:
            for row in range(len(best)):  # Bits, not branches: each would be a coin toss.
                wanted |= any_below(floor + rows[WIDTH, row], load(best, (row, last, 0))) << row
            wanted &= ~plan[1, leaf]
        while wanted:
            at, wanted = lowest_bit(wanted), wanted & (wanted - 1)
            q0, q1 = _nearest_of_four(rows, lanes, at, 0), _nearest_of_four(rows, lanes, at, 4)
            q2, q3 = _nearest_of_four(rows, lanes, at, 8), _nearest_of_four(rows, lanes, at, 12)
            if last == 0:
                _keep_nearest(best, at, nearer(nearer(q0, q1), nearer(q2, q3)), tag, mask)
            else:
                bound = load(best, (at, last, 0))
                low, high = (
                    any_below(q0, bound) + 2 * any_below(q1, bound),
                    any_below(q2, bound) + 2 * any_below(q3, bound),
                )
                useful |= (low + 4 * high) << 4 * np.int64(at)
        while useful:  # a bit for each row and quarter of the leaf
            bit, useful = lowest_bit(useful), useful & (useful - 1)
            at, i = bit >> np.uint64(2), 4 * np.int64(bit & np.uint64(3))
            d0, d1, d2, d3 = _four(rows, lanes, at, i)
            _admit(best, at, d0, d1, d2, d3, tag, mask)


@inlined
def _four(rows: np.ndarray, lanes: np.ndarray, row: int, i: int) -> Any:
    """The distances to points `i` to `i + 3` of a leaf, from its part of each table."""
    d0, d1 = load(lanes, (i, 0)) + rows[i, row], load(lanes, (i + 1, 0)) + rows[i + 1, row]
    d2, d3 = load(lanes, (i + 2, 0)) + rows[i + 2, row], load(lanes, (i + 3, 0)) + rows[i + 3, row]
    return d0, d1, d2, d3


@inlined
def _nearest_of_four(rows: np.ndarray, lanes: np.ndarray, row: int, i: int) -> Any:
    d0, d1, d2, d3 = _four(rows, lanes, row, i)
    return nearer(nearer(d0, d1), nearer(d2, d3))


@kernel
def runs(row: np.ndarray, block: np.ndarray, leaves: np.ndarray, classes: np.ndarray) -> tuple:
    """The points in runs of one class, those first that could be nearest to a mix of `row` and `block`.

    Returns each run's points (features, run), class, distances from `row`, and distances from `block`. A last
    row of these is its floor: no mix is nearer than the one that takes the nearer value of every feature.
    """
    count, features = len(leaves) * WIDTH, len(row)
    both, keys = empty((count, 2, WIDTH), leaves), np.empty(count, np.float32)
    of_row, visits = np.empty(count, np.float32), np.empty(count, np.uint32)
    for point in range(count):
        distance = floor = full(leaves, 0)
        own = np.float32(0)
        for j in range(features):
            rolled()
            value = leaves[point // WIDTH, j, point % WIDTH]
            to_block, to_row = load(block, (j, 0)) - value, (row[j] - value) ** 2
            distance += to_block * to_block
            floor += minimum(to_block * to_block, to_row)
            own += to_row
        store(both, (point, 0, 0), distance)
        store(both, (point, 1, 0), floor)
        of_row[point], keys[point] = own, smallest(floor)
    sort(keys, visits)

    size = count // _ABREAST
    points, tags = np.empty((size, features, _ABREAST), np.float32), np.empty(size, np.int32)
    from_row, from_block = np.empty((size, _ABREAST), np.float32), empty((size, _ABREAST + 1, WIDTH), leaves)
    places, opened = np.zeros(classes[-1] + 1, np.intp), 0  # each class's next, in the run that it has open
    for visit in range(count):
        point = int(visits[visit])
        tag = classes[point // WIDTH]
        if places[tag] % _ABREAST == 0:
            places[tag], tags[opened] = opened * _ABREAST, tag
            store(from_block, (opened, _ABREAST, 0), full(leaves, _NONE_YET))
            opened += 1
        run, at = divmod(places[tag], _ABREAST)
        places[tag] += 1
        for j in range(features):
            points[run, j, at] = leaves[point // WIDTH, j, point % WIDTH]
        from_row[run, at] = of_row[point]
        store(from_block, (run, at, 0), load(both, (point, 0, 0)))
        floor = nearer(load(from_block, (run, _ABREAST, 0)), load(both, (point, 1, 0)))
        store(from_block, (run, _ABREAST, 0), floor)
    return points, tags, from_row, from_block


@helper
def swap(runs: tuple, move: tuple, mask: int, best: np.ndarray) -> None:
    """best[0] for background rows that take the features `present` from the row, best[1] the other way."""
    (all_points, tags, from_row, from_block), (present, slopes, offset) = runs, move
    slopes, best, last = fixed(slopes), fixed(best), best.shape[1] - 1
    _clear(best)
    for run in range(len(tags)):
        points, tag, x, b = all_points[run], tags[run], from_row[run], fixed(from_block[run])
        if not any_below(load(b, (_ABREAST, 0)), farther(load(best, (0, last, 0)), load(best, (1, last, 0)))):
            continue
        m0 = m1 = m2 = m3 = m4 = m5 = m6 = m7 = offset
        for j in present:
            rolled()
            slope = load(slopes, (j, 0))
            m0, m1 = m0 + slope * points[j, 0], m1 + slope * points[j, 1]
            m2, m3 = m2 + slope * points[j, 2], m3 + slope * points[j, 3]
            if _ABREAST == 8:
                m4, m5 = m4 + slope * points[j, 4], m5 + slope * points[j, 5]
                m6, m7 = m6 + slope * points[j, 6], m7 + slope * points[j, 7]
        _try_both(best, x, b, 0, (m0, m1, m2, m3), tag, mask)
        if _ABREAST == 8:
            _try_both(best, x, b, 4, (m4, m5, m6, m7), tag, mask)


@inlined
def _try_both(
    best: np.ndarray, x: np.ndarray, b: np.ndarray, i: int, moves: Any, tag: int, mask: int
) -> None:
    m0, m1, m2, m3 = moves
    taken = load(b, (i, 0)) + m0, load(b, (i + 1, 0)) + m1, load(b, (i + 2, 0)) + m2, load(b, (i + 3, 0)) + m3
    _try(best, 0, taken, tag, mask)
    _try(best, 1, (x[i] - m0, x[i + 1] - m1, x[i + 2] - m2, x[i + 3] - m3), tag, mask)


@inlined
def _try(best: np.ndarray, side: int, four: Any, tag: int, mask: int) -> None:
    nearest, last = nearer(nearer(four[0], four[1]), nearer(four[2], four[3])), best.shape[1] - 1
    if last == 0:
        _keep_nearest(best, side, nearest, tag, mask)
    elif any_below(nearest, load(best, (side, last, 0))):
        _admit(best, side, four[0], four[1], four[2], four[3], tag, mask)
