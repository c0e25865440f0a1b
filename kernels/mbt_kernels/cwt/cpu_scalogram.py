"""The scalogram on a CPU: transform, magnitude, resize and scaling, a window at a time and in cache."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from mbt_kernels._cpu import fft, jobs, workspace
from mbt_kernels._cpu.fft import POINT
from mbt_kernels._cpu.jit import helper, inlined, kernel
from mbt_kernels._cpu.simd import (
    LANES,
    absolute,
    aligned,
    empty,
    full,
    intrinsic,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    sqrt,
    store,
    total,
    transpose_tile,
)
from mbt_kernels._cpu.threads import spread
from mbt_kernels.arrays import read_only
from mbt_kernels.cwt import narrow, views
from mbt_kernels.cwt.filters import WAVELETS
from mbt_kernels.cwt.geometry import ROWS, SIDE, WINDOW

Floats = np.ndarray
_POOL = WINDOW // SIDE
_TILE = LANES * _POOL  # samples under one vector of columns


@helper
def _pool(points: Floats, rows: Floats, at: int, apart: int) -> None:
    """Sum a tile's magnitudes over each image column, into `rows` from `at` on. `points` is overwritten.

    apart: how far on in `rows` the imaginary parts go, as rows of their own; 0 where a row is complex.
    """
    for column in range(LANES):
        first = second = full(points, 0)
        for point in range(column * _POOL, (column + 1) * _POOL):
            re, im = load(points, point * POINT), load(points, point * POINT + LANES)
            if apart:
                first, second = first + absolute(re), second + absolute(im)
            else:
                first = first + sqrt(re * re + im * im)
        store(points, column * POINT, first)
        store(points, column * POINT + LANES, second)
    for part in range(2 if apart else 1):
        transpose_tile(points, part * LANES, POINT, rows, at + part * apart, SIDE)


@inlined
def _blend(rows: Floats, row: int, column: int) -> tuple[Any, Any]:
    """The two image rows between scale `row` and the next."""
    upper, lower = load(rows, row * SIDE + column), load(rows, (row + 1) * SIDE + column)
    return upper * 0.75 + lower * 0.25, upper * 0.25 + lower * 0.75


@intrinsic
def _pair_sums(_: Any, a: Any, b: Any) -> Any:
    """The sums of neighbouring lanes, of `a` and then of `b`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        order = ir.VectorType(ir.IntType(32), LANES)
        return builder.fadd(
            *(builder.shuffle_vector(*args, order([*range(i, 2 * LANES, 2)])) for i in (0, 1))
        )

    return a(a, b), build


@helper
def _finish(rows: Floats, image: Floats) -> float:
    """(128, 256) magnitudes -> (256, 256), interpolated and scaled to 0..1. Returns the image's mean.

    A smaller `image` gets the means of blocks of those pixels. `rows` is overwritten.
    """
    last = (ROWS - 1) * SIDE
    low = high = load(rows, 0)
    sums = full(rows, 0)
    for column in range(0, SIDE, LANES):
        top, bottom = load(rows, column), load(rows, last + column)
        low, high = minimum(low, minimum(top, bottom)), maximum(high, maximum(top, bottom))
        sums += top + bottom
    for row in range(ROWS - 1):
        row_sums = full(rows, 0)
        for column in range(0, SIDE, LANES):
            a, b = _blend(rows, row, column)
            low, high = minimum(low, minimum(a, b)), maximum(high, maximum(a, b))
            row_sums += a + b
        sums += row_sums
    least, most = smallest(low), largest(high)
    gain = (1 + 2e-7) / (most - least) if most > least else 0.0  # Rounds up, so that the clamp gives just 1.
    (height, width), columns = image.shape, SIDE
    while columns > width:
        columns //= 2
        for at in range(0, ROWS * columns, LANES):
            store(rows, at, _pair_sums(load(rows, 2 * at), load(rows, 2 * at + LANES)))
    tall, wide = SIDE // height, SIDE // width
    origin, scale, top = np.float32(least * wide), np.float32(gain / (tall * wide)), np.float32(1 / tall)
    for y in range(SIDE):
        near, far = y // 2 * width, min(max(y // 2 + y % 2 * 2 - 1, 0), ROWS - 1) * width
        to, add = y // tall * width, y % tall > 0
        for vector in range(width // LANES):
            x = vector * LANES
            value = load(rows, near + x) * 0.75 + load(rows, far + x) * 0.25
            value = maximum(minimum((value - origin) * scale, top), 0)
            store(image, to + x, value + load(image, to + x) if add else value)
    return (total(sums) / (SIDE * SIDE) - least) * gain


@helper
def _level(window: Floats, out: Floats) -> None:
    """Centred and scaled, whatever the offset and gain.

    Taking the first sample away is exact, so a constant window becomes zeros and not rounding error.
    """
    origin, size, mean = window[0], 1e-300, 0.0
    for i in range(WINDOW):
        size += abs(window[i] - origin) / WINDOW
        mean += (window[i] - origin) / WINDOW
    for i in range(WINDOW):
        out[i] = (window[i] - origin - mean) / size


@kernel
def _scalograms(
    windows: Floats, bank: views.Bank, tables: Any, images: Floats, means: Floats, rows: Floats,
    progress: np.ndarray, bell: np.ndarray, member: int,
) -> None:  # fmt: skip
    """A job is a group of rows of a transform (one or two views) of a window.

    rows: (1, 2, ROWS, SIDE) for one thread. A team, which shares one window, needs one for each transform.
    progress: the team's counters, which end with one for each transform.
    """
    jobs.enter(progress, bell, member)
    forward, inverse, shortcut = tables
    work, tile = empty((views.LONGEST * POINT,), means), empty((_TILE * POINT,), means)
    signals, ready = empty((len(forward), 2 * narrow.SIZE), means), np.empty(len(forward), np.bool_)
    padded, levelled, (transforms, groups) = empty((narrow.SIZE,), means), -1, bank.kinds.shape
    padded[WINDOW:] = 0
    end = len(windows) * transforms * groups
    job = jobs.take(progress, member, transforms * groups, end)
    while job < end:
        item, transform, group = job // groups // transforms, job // groups % transforms, job % groups
        if item != levelled:
            _level(windows[item], padded)
            levelled, ready[:] = item, False
        kind, own = bank.kinds[transform, group], rows[transform % len(rows)]
        paired = bank.views[transform, 0] != bank.views[transform, 1]
        apart = SIDE * (ROWS if paired else LANES if bank.kinds[transform, 1] == views.CARRIED else 0)
        if kind != views.CARRIED:
            spectra, signal = bank.spectra[transform, group].ravel(), signals[kind]
            if not ready[kind]:
                fft.spectrum(padded, forward[kind], work, signal)
                ready[kind] = True
            if kind == views.NARROW:
                narrow.envelopes(signal, bank.middles[transform, group], spectra, shortcut, work)
            else:
                fft.inverse(spectra, signal, inverse[kind], work, bank.low[transform, group])
            for first in range(0, WINDOW, _TILE):
                if kind == views.NARROW:
                    narrow.interpolated(work, first, _TILE, shortcut.weights, tile)
                points = tile if kind == views.NARROW else work[first * POINT :]
                _pool(points, own, group * LANES * SIDE + first // _POOL, apart)
        if (
            jobs.count(progress, len(progress) - 1 - transform) % groups == groups - 1
        ):  # the last to end its group
            for part in range(1 + paired):
                view = bank.views[transform, part]
                means[item, view] = _finish(own[part], images[item, view])
            jobs.count(progress, jobs.DONE)
        job = jobs.take(progress, member, transforms * groups, end)
    jobs.leave(progress, bell, member, len(windows) * transforms)


@functools.cache
def _tables() -> tuple[Any, ...]:
    """The forward and the inverse FFT's plans, by kind, and the tables of the narrow kind."""
    shortcut = narrow.tables()
    return (*map(fft.real_plan, views.SIZES), shortcut.forward), tuple(map(fft.plan, views.SIZES)), shortcut


def scalogram(
    windows: np.ndarray, wavelets: Sequence[str] = WAVELETS, pool: tuple[int, int] = (1, 1)
) -> tuple[Floats, Floats]:
    """(n, 1024) -> float32 images (n, wavelets, 256, 256) and their means (n, wavelets).

    pool: gives the means of blocks of this height and width instead. They are powers of two, up to 16.
    """
    bank = views.packed(tuple(wavelets), shortcuts=True)
    images = aligned((len(windows), len(wavelets), SIDE // pool[0], SIDE // pool[1]), np.float32)
    means = np.empty(images.shape[:2], np.float32)
    windows, transforms = read_only(windows, np.float64), len(bank.views)

    def share(start: int, stop: int, team: int = 1) -> None:
        rows = workspace.floats("scalogram rows", transforms if team > 1 else 1, 2, ROWS, SIDE)
        operands = windows[start:stop], bank, _tables(), images[start:stop], means[start:stop], rows
        jobs.together(_scalograms, operands, jobs.counters(stop - start, transforms), range(team))

    if len(windows) == 1:
        share(0, 1, jobs.team_size(2))  # It is done before a third thread would wake.
    else:
        spread(share, len(windows))
    return images, means
