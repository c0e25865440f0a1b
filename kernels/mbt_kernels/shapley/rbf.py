"""Coalitions' worth, and exact Shapley values, for support vector machines with an RBF kernel.

The kernel between a masked row and a support vector is a product of one factor per feature. So for one
coalition it is a row's part times a background row's part, and all margins are one matrix product.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mbt_kernels._cpu.jit import helper, kernel
from mbt_kernels._cpu.simd import empty, exp, minimum, store, total
from mbt_kernels.shapley import links
from mbt_kernels.shapley.lanes import (
    FAR,
    WIDTH,
    background_tiles,
    distances,
    fixed,
    full,
    in_blocks,
    load,
    split,
)
from mbt_kernels.shapley.pacing import slices, spread_steps


def pair_weights(dual: np.ndarray, per_class: np.ndarray) -> np.ndarray:
    """libsvm's packed (classes - 1, vectors) coefficients, as one row for each pair of classes."""
    if len(dual) == 1:
        return dual
    owner = np.repeat(np.arange(len(per_class)), per_class)
    pairs = zip(*np.triu_indices(len(per_class), 1), strict=True)
    return np.array([np.select([owner == i, owner == j], [dual[j - 1], dual[i]]) for i, j in pairs])


@dataclass(frozen=True)
class Machine:
    """margins = exp(-gamma * |x - vectors|^2) @ weights.T + intercepts"""

    vectors: np.ndarray  # (vectors, features)
    weights: np.ndarray  # (margins, vectors); one margin per pair of classes
    intercepts: np.ndarray  # (margins,)
    gamma: float
    link: links.Link
    per_class: bool  # whether the link reads class scores, not the margins

    @property
    def is_margin(self) -> bool:
        """Whether the output is the margins themselves, which have exact values."""
        return self.link.kind == links.IDENTITY and not self.per_class

    @functools.cached_property
    def _middle(self) -> np.ndarray:
        return np.median(self.vectors, axis=0)  # One outlier would drag a mean past float32's reach.

    def _placed(self, rows: np.ndarray) -> np.ndarray:
        return np.clip((rows - self._middle) * np.sqrt(self.gamma), -FAR, FAR)

    def worth(self, rows: np.ndarray, background: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        """The mean output with `rows` inside each coalition and the background outside it.

        `coalitions` is (pairs, features) bool. The result is (pairs, 2, rows, outputs): each coalition,
        then its complement.
        """
        margin, index = np.nonzero(self.weights)  # Most vectors support only some of the margins.
        terms = (
            np.searchsorted(margin, np.arange(len(self.weights) + 1)),
            index.astype(np.uint32),
            self.weights[margin, index].astype(np.float32),
            self.intercepts.astype(np.float32),
        )
        vectors, queries = in_blocks(self._placed(self.vectors)), in_blocks(self._placed(rows))
        background = self._placed(background)
        out = np.zeros((len(coalitions), 2, len(rows), self.link.outputs))

        def work(start: int, stop: int) -> Iterator[None]:
            for others, shares in background_tiles(background):
                pairs, factors = len(rows) * len(shares), (len(rows) + len(shares)) * self.vectors.size
                for part in slices(start, stop, pairs * (len(index) + 100 * len(self.weights)) + factors):
                    masks, into = coalitions[part], out[part]
                    yield _worth(
                        queries, others, shares, vectors, terms, self.per_class, self.link, masks, into
                    )

        spread_steps(work, len(coalitions))
        return out

    def exact(self, rows: np.ndarray, background: np.ndarray) -> np.ndarray:
        """Shapley values of the margins, (rows, features, margins), in float64 and without sampling.

        A vector and a background row make a product game, with factor a[j] where feature j is present and
        b[j] where not. Its value for j is (a[j] - b[j]) times the integral over t in 0..1 of the product of
        t * a[i] + (1 - t) * b[i] over the other features: a polynomial, so Gauss-Legendre nodes are exact.
        """
        features = rows.shape[1]
        nodes, node_weights = np.polynomial.legendre.leggauss(2 * -(-features // 4))
        vectors = in_blocks(self._placed(self.vectors), dtype=np.float64)
        weights = in_blocks(self.weights.T / len(background), fill=0, dtype=np.float64)
        rows, background = (np.ascontiguousarray(self._placed(each)) for each in (rows, background))
        out = np.zeros((len(rows), features, len(self.weights)))
        rule = (nodes + 1) / 2, node_weights / 2
        cost = 32 * features * len(nodes)  # of a row, a background row and a block of vectors

        def add(row_span: tuple[int, int], block_span: tuple[int, int], into: np.ndarray) -> Iterator[None]:
            for others in slices(0, len(background), 256 * cost):
                tile = background[others]
                for part in slices(*row_span, cost * len(tile)):
                    for blocks in slices(*block_span, cost * len(tile) * len(rows[part])):
                        yield _exact(rows[part], tile, vectors[blocks], weights[blocks], *rule, into[part])

        if len(rows) >= 16:
            spread_steps(lambda a, b: add((a, b), (0, len(vectors)), out), len(rows))
            return out
        each = np.zeros((len(vectors), *out.shape))  # Too few rows to share out, so share the vectors.
        spread_steps(lambda a, b: add((0, len(rows)), (a, b), each[a]), len(vectors))
        return each.sum(axis=0)


@helper
def _factors(block: np.ndarray, vectors: np.ndarray, features: np.ndarray, out: np.ndarray) -> None:
    """out[vector, lane] = the kernel over `features` alone."""
    for v in range(len(vectors)):
        tile = fixed(out[v * WIDTH : (v + 1) * WIDTH])
        distances(block, vectors[v], features, tile)
        for i in range(WIDTH):  # The floor keeps products clear of denormal numbers, which are slow.
            store(tile, (i, 0), exp(0 - minimum(load(tile, (i, 0)), 36.0)))


@helper
def _margins(
    row_factors: np.ndarray, lane: int, background_factors: np.ndarray, terms: tuple, out: np.ndarray
) -> None:
    """out[margin, row * background + b] for the four rows from `lane` on."""
    starts, index, weights, intercepts = terms
    row_factors, background_factors = fixed(row_factors), fixed(background_factors)
    span = len(background_factors) * WIDTH
    for block in range(len(background_factors)):
        for margin in range(len(intercepts)):
            m0 = m1 = m2 = m3 = full(row_factors, intercepts[margin])
            for term in range(np.uint64(starts[margin]), np.uint64(starts[margin + 1])):
                v = index[term]
                factor = load(background_factors, (block, v, 0)) * weights[term]
                four = row_factors[v, lane:]
                m0, m1 = m0 + factor * four[0], m1 + factor * four[1]
                m2, m3 = m2 + factor * four[2], m3 + factor * four[3]
            at = block * WIDTH
            store(out, (margin, at), m0)
            store(out, (margin, span + at), m1)
            store(out, (margin, 2 * span + at), m2)
            store(out, (margin, 3 * span + at), m3)


@kernel
def _worth(
    queries: np.ndarray,
    others: np.ndarray,
    shares: np.ndarray,
    vectors: np.ndarray,
    terms: tuple,
    per_class: bool,
    link: links.Link,
    coalitions: np.ndarray,
    out: np.ndarray,
) -> None:
    rows, span, outputs = out.shape[2], len(shares), link.outputs
    row_factors = empty((len(vectors) * WIDTH, WIDTH), vectors)
    background_factors = empty((len(others), len(row_factors), WIDTH), vectors)
    margins = empty((len(terms[3]), 4 * span), vectors)
    scores = empty((outputs, 4 * span), vectors) if per_class or link.kind == links.COUPLING else margins
    scratch = empty((outputs + 1, outputs, WIDTH), vectors)
    order = np.empty(coalitions.shape[1], np.uint32)
    for pair in range(len(coalitions)):
        for side in range(2):
            present, absent = split(coalitions[pair], side, order)
            for block in range(len(others)):
                _factors(others[block], vectors, absent, background_factors[block])
            for first in range(0, rows, 4):
                if first % WIDTH == 0:
                    _factors(queries[first // WIDTH], vectors, present, row_factors)
                _margins(row_factors, first % WIDTH, background_factors, terms, margins)
                count = min(4, rows - first)
                if link.kind == links.COUPLING:
                    links.couple(margins, count * span, link, scratch, scores)
                elif per_class:
                    links.class_scores(margins, count * span, outputs, scores)
                    links.calibrate(scores, count * span, link)
                for row in range(count):
                    for output in range(outputs):
                        mean = full(scores, 0)
                        for at in range(0, span, WIDTH):
                            mean += load(scores, (output, row * span + at)) * load(shares, (at,))
                        out[pair, side, first + row, output] += total(mean)


@kernel
def _exact(
    rows: np.ndarray,
    background: np.ndarray,
    vectors: np.ndarray,
    weights: np.ndarray,
    nodes: np.ndarray,
    node_weights: np.ndarray,
    out: np.ndarray,
) -> None:
    features, lanes = vectors.shape[1:]
    present, absent = empty((1, features, lanes), vectors), empty((len(background), features, lanes), vectors)
    values, before = empty((features, lanes), vectors), empty((features, 2, lanes), vectors)
    for block in range(len(vectors)):
        _exact_factors(background, vectors[block], absent)
        for row in range(len(rows)):
            _exact_factors(rows[row : row + 1], vectors[block], present)
            for j in range(features):
                store(values, (j, 0), full(values, 0))
            for b in range(len(background)):
                for node in range(0, len(nodes), 2):  # Two products abreast hide each other's latency.
                    t0, t1 = nodes[node], nodes[node + 1]
                    p0, p1 = full(values, node_weights[node]), full(values, node_weights[node + 1])
                    for j in range(features):
                        store(before, (j, 0, 0), p0)
                        store(before, (j, 1, 0), p1)
                        off = load(absent, (b, j, 0))
                        gap = load(present, (0, j, 0)) - off
                        p0, p1 = p0 * (off + gap * t0), p1 * (off + gap * t1)
                    p0 = p1 = full(values, 1)
                    for j in range(features - 1, -1, -1):
                        off = load(absent, (b, j, 0))
                        gap = load(present, (0, j, 0)) - off
                        rest = load(before, (j, 0, 0)) * p0 + load(before, (j, 1, 0)) * p1
                        store(values, (j, 0), load(values, (j, 0)) + gap * rest)
                        p0, p1 = p0 * (off + gap * t0), p1 * (off + gap * t1)
            for j in range(features):
                for margin in range(out.shape[2]):
                    out[row, j, margin] += total(load(values, (j, 0)) * load(weights, (block, margin, 0)))


@helper
def _exact_factors(rows: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(rows)):
        for j in range(block.shape[0]):
            for lane in range(block.shape[1]):
                out[row, j, lane] = np.exp(-((rows[row, j] - block[j, lane]) ** 2))
