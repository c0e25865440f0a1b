"""The order map and its measures as defined, in the way of `batched`. `order_map` explains each.

A cell here is (n, candidates, HARMONICS, ROWS).
"""

import functools
import math

import numpy as np

from mbt_kernels.arrays import Array, namespace
from mbt_kernels.envelope import bank, combs, peaks, speed
from mbt_kernels.envelope.bank import BANDS, PLAIN, WHITENED, WIDE
from mbt_kernels.envelope.batched import whole
from mbt_kernels.envelope.combs import HARMONICS, SLIP
from mbt_kernels.envelope.order_map import (
    COLUMN,
    KINDS,
    NOISY,
    SCORELESS,
    SHAPE,
    TOWERING,
    TREND_HARMONICS,
    Maps,
    Measures,
    constants_of,
)


def _amplitudes(cell: dict[str, Array], scale: Array) -> Array:
    """scale: (n, BANDS), from the root of a plain row's power to the signal's unit."""
    xp = namespace(scale)
    power, noise = (
        xp.concatenate([cell[name], cell[f"shaft {name}"][:, -1:]], axis=1)[:, :, :TREND_HARMONICS, PLAIN]
        for name in ("power", "noise")
    )
    return scale[:, None, None] * xp.sqrt(
        xp.stack([power[:, :, 0], power.sum(axis=2), noise.sum(axis=2)], axis=2)
    )


def _measures(cell: dict[str, Array], shares: Array, per_power: Array) -> Array:
    """shares: (n, 1, BANDS), of the loudest band's power."""
    xp = namespace(shares)

    def depth(squared: Array) -> Array:
        return xp.sqrt(xp.maximum(squared.max(axis=-1), 0))

    scores = xp.log((cell["line"] / SCORELESS).clip(1, TOWERING)).sum(axis=2)
    snr = cell["line"][:, :, :3, WHITENED].mean(axis=2).max(axis=-1)
    lines = (cell["power"] - cell["noise"]) * per_power
    narrow, broad = (cell[name][:, :, :2, WIDE].sum(axis=(2, 3)) for name in ("power", "broad power"))
    masked = (cell["masked power"] - NOISY * cell["masked noise"])[:, :, 0]
    unexplained = (masked - cell["trough power"][:, :, :2].min(axis=2)) * per_power
    either = xp.maximum(unexplained[..., WIDE], unexplained[..., PLAIN] * shares**2)
    measures = Measures(
        score=scores[..., WHITENED].max(axis=-1),
        loud_score=scores[..., PLAIN].max(axis=-1),
        snr_db=10 * xp.log10(xp.maximum(snr, 1)),
        depth=depth(lines[:, :, 0, WIDE]),
        loud_depth=depth(lines[:, :, :TREND_HARMONICS, PLAIN].max(axis=2) * shares**2),
        sharpness=narrow / (broad + 1e-30),
        # What whitening takes away altogether is a beat of tones.
        masked_depth=depth(xp.where(masked[..., WIDE] > 0, either, 0)),
    )
    return xp.stack(list(measures), axis=-1).astype(float)


def _nearness(places: Array, spacing: Array | float) -> Array:
    """1 on a multiple of `spacing`, falling to 0 over a few bins."""
    xp = namespace(places)
    return xp.exp(-xp.abs(places - spacing * whole(places / spacing + 0.5)) / (1.5 + 0.002 * places))


def _height(snr: Array) -> Array:
    xp = namespace(snr)
    return xp.log(xp.minimum(snr, 1e5) / 3 + 1) / 2


def _facts(
    cell: dict[str, Array],
    searched: combs.Combs,
    shaft: speed.Shaft,
    kinds: Array,
    shares: Array,
    carriers: Array,
) -> Array:
    """(n, candidates, HARMONICS, BANDS, facts), in the order in which the network has learnt them."""
    xp, shafts, comb = (
        namespace(shares),
        searched.shafts.T[..., None, None, None],
        searched.combs[..., None, None],
    )
    places = comb[:, :, combs.RATE] * xp.arange(1, HARMONICS + 1)[:, None]
    nothing, shares = xp.zeros_like(places), shares[:, None]
    hums = [_nearness(places, hz * shaft.hertz) for hz in peaks.MAINS_HZ if shaft.hertz]
    facts = [
        *(kinds[:, kind, None, None] for kind in range(KINDS)),
        xp.minimum(comb[:, :, combs.MISFIT] / SLIP, 4),
        xp.minimum(comb[:, :, combs.ASSUMED_MISFIT] / (2 * SLIP), 3),
        xp.minimum(shafts[speed.SUPPORT], 12) / 6,
        xp.log(xp.maximum((shafts[speed.RIVAL_SUPPORT] + 2) / (shafts[speed.SUPPORT] + 2), 1)),
        xp.log(shafts[speed.SPEED] / 80),
        nothing + 4 * math.log(shaft.high / shaft.low),
        _nearness(places, shafts[speed.SPEED]) if shaft.certainty >= 0 else nothing,
        functools.reduce(xp.maximum, hums, nothing),
        xp.log(xp.minimum(carriers / places, 100)) / 2 - 1,
        shares,
        xp.log(xp.maximum(shares, 1e-4)) / 4 + 0.5,
        # Tones in the signal itself: waviness or electrical hum, whose beats are all the envelope shows.
        *(_height(cell[name][..., bank.SIGNAL, None]) for name in ("line", "half", "quarter")),
    ]
    shape = (*places.shape[:3], BANDS)
    return xp.stack([xp.broadcast_to(fact.astype(searched.cells.dtype), shape) for fact in facts], axis=-1)


def maps(
    spectra: bank.Spectra,
    searched: combs.Combs,
    grid: bank.Grid,
    length: int,
    shaft: speed.Shaft,
    kinds: np.ndarray,
) -> Maps:
    """As `order_map.map_all`. `kinds` is on the host."""
    xp, views = namespace(searched.cells), len(bank.VIEWS)
    per_power, gaussian, carriers = xp.asarray(constants_of(grid.size, grid.fs, length))
    patches = (*searched.cells.shape[:2], HARMONICS)
    cells = searched.cells.reshape(*patches, len(COLUMN), bank.ROWS)
    cell = {name: cells[:, :, :, column] for name, column in COLUMN.items()}
    envelopes = spectra.means[:, None, PLAIN]
    shares = (envelopes / envelopes.max(axis=-1, keepdims=True)) ** 2

    depth = xp.sqrt(xp.maximum(cell["power"] - cell["noise"], 0) * per_power)
    floors = xp.log(cell["noise"]) / 4 + 1.5, xp.log(cell["noise"] / gaussian / 4) / 2
    columns = [
        _height(cells[:, :, :, : COLUMN["power"]]),
        xp.stack([xp.log(10 * depth + 1), *floors], axis=3),
    ]
    measured = xp.concatenate(columns, axis=3)[..., : bank.ENVELOPES].reshape(*patches, -1, views, BANDS)
    facts = _facts(cell, searched, shaft, xp.asarray(kinds), shares, carriers[:BANDS])
    facts = facts.reshape(*patches, BANDS, -1, views).transpose(0, 1, 2, 4, 5, 3)  # one to each wavelet
    images = xp.concatenate([measured, facts], axis=3).transpose(0, 1, 4, 5, 2, 3)
    return Maps(
        xp.ascontiguousarray(images).reshape(*patches[:2], *SHAPE),
        _measures(cell, shares, per_power),
        _amplitudes(cell, spectra.mean_envelopes(length) * xp.sqrt(per_power[PLAIN])),
    )
