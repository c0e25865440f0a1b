"""A decision laid out in hertz and seconds, for an analyst to check."""

import math

import numpy as np

from mbt.analysis import envelopes
from mbt.analysis import speed as speeds
from mbt.core.bearing import PARTS
from mbt.models.builtin.decide import Decision
from mbt.models.builtin.evidence import Line, OrderEvidence, OrderMap
from mbt.models.builtin.measure import loudest_band
from mbt.models.builtin.measurement import Measurement
from mbt.nn.relevance import as_shares, saliency
from mbt_kernels.encoder import cpu as encoder
from mbt_kernels.encoder.weights import Backward, Weights
from mbt_kernels.envelope import bank, order_map
from mbt_kernels.envelope.combs import HARMONICS
from mbt_kernels.envelope.peaks import LINE

_WINDOW_ORDERS = 0.6  # drawn on each side of a harmonic
_COLUMNS = 25  # per window
_FADES = np.array([0.2, 0.45], np.float32)[:, None, None, None]
_MULTIPLES = np.arange(1, HARMONICS + 1)


def traceback(forward: Weights, backward: Backward, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """TST on one candidate's image, (bands, harmonics), and CCA's gate."""
    blank = order_map.blank(image)
    means = image.mean(axis=(1, 2))[None].repeat(
        len(_FADES), axis=0
    )  # One gate, so that only the lines differ.
    rest = encoder.embed(forward, blank[None], means[:1])
    # A plain fault saturates the network, and the slope there says little, so fainter copies are traced.
    fades, targets = blank + _FADES * (image - blank), np.zeros(len(_FADES), np.int64)
    _, relevance, gates = encoder.trace(forward, backward, fades, means, rest, targets)
    shares = as_shares(relevance, (bank.BANDS, HARMONICS)).sum(axis=0)
    return shares / shares.sum() if shares.any() else np.full_like(shares, 1 / shares.size), gates[0]


def _lines(
    snr: np.ndarray, hertz: float, rate: float, expected: float, spacing: float = 0.0
) -> tuple[Line, ...]:
    """One row's harmonics of `rate`, or with a `spacing` their sidebands, beside `expected`'s. In Hz."""
    lines = []
    for harmonic in range(1, HARMONICS + 1):
        for side in (-1, 1) if spacing else (0,):
            centre, reach = (harmonic * rate + side * spacing) / hertz, 1 + 0.003 * harmonic * rate / hertz
            first, last = round(centre - reach), round(centre + reach)
            if first > 0 and last < len(snr):
                top = first + int(snr[first : last + 1].argmax())
                height = float(snr[top])
                line = Line(
                    harmonic=harmonic,
                    sideband=side,
                    expected_hz=harmonic * expected + side * spacing,
                    found_hz=top * hertz if height >= LINE else None,
                    level_db=10 * math.log10(max(height, 0.1)),
                )
                lines.append(line)
    return tuple(lines)


def _order_map(
    measured: Measurement, index: int, shaft_hz: float, relevance: np.ndarray, gate: np.ndarray
) -> OrderMap:
    assert measured.spectra
    snr, hertz = measured.spectra.snr[0, : bank.ENVELOPES], measured.setting.hertz
    shaft, step = shaft_hz / hertz, 2 * _WINDOW_ORDERS / (_COLUMNS - 1)
    offsets = (np.arange(_COLUMNS + 1) - _COLUMNS / 2) * (step * shaft)
    edges = measured.combs[index].rate_hz / hertz * _MULTIPLES[:, None] + offsets
    bins = np.minimum(np.maximum(edges + 0.5, 3), snr.shape[1] - 1).astype(np.intp)
    firsts, lasts = bins[:, :-1], np.maximum(bins[:, :-1], bins[:, 1:] - 1)
    # A column that is narrower than the widest repeats its last bin.
    within = np.minimum(firsts + np.arange((lasts - firsts).max() + 1)[:, None, None], lasts)
    highest = snr.take(within, axis=1).max(axis=1)
    first = index - index % len(PARTS)
    return OrderMap(
        image=10 * np.log10(np.maximum(highest, 1)).reshape(len(bank.VIEWS), bank.BANDS, -1),
        saliency=saliency(relevance[None], (bank.BANDS, HARMONICS * _COLUMNS))[0],
        relevance=relevance,
        bands=envelopes.band_edges(measured.setting.grid.fs).copy(),
        orders=(edges[:, :-1] / shaft + step / 2).ravel(),
        gate=dict(zip(bank.VIEWS, gate.tolist(), strict=True)),
        inputs=measured.images[first : first + len(PARTS)].copy(),
        blank=order_map.blank(measured.images[index]),
    )


def gather(
    decision: Decision, samples: np.ndarray, first: int, forward: Weights, backward: Backward
) -> tuple[OrderEvidence, int]:
    """The evidence of a stretch that begins at the sample `first`, and the band that it shows."""
    case, measured, (rpm, _) = decision.case, decision.case.measured, decision.speed()
    chosen, spectra, parts = measured.setting, measured.spectra, len(measured.combs) - 1
    assert spectra
    fs, shaft_hz, shown = chosen.grid.fs, (rpm or measured.rpm or 0) / 60, decision.shown
    index = shown[0] if shown else max(range(parts), key=case.probabilities.__getitem__, default=parts)
    rate = measured.combs[index].fundamental_hz if shown else None
    if index == case.masked:
        rate = measured.combs[index].masked_hz
    # Impacts that fit no part are shown beside the likeliest part's order map.
    is_part = index < parts and index != case.stray
    traced = index if is_part else max(range(parts), key=case.probabilities.__getitem__, default=None)
    picture, target, fault_hz, weights, spacing = None, None, {}, None, 0.0
    if traced is not None:
        picture = _order_map(
            measured, traced, shaft_hz, *traceback(forward, backward, measured.images[traced])
        )
        target, bearing = chosen.parts.candidates[traced]
        assert target and bearing
        fault_hz = {part: order * shaft_hz for part, order in bearing.strike_orders.items()}
        if is_part:
            weights, spacing = picture.relevance.sum(axis=1), bearing.sideband_orders[target] * shaft_hz
    band = loudest_band(measured, index, weights)
    envelope = envelopes.of_band(spectra, chosen.grid, chosen.length, band, rate or 0.0, measured.angle)
    # Of the band's three wavelets, the one in which the lines stand clearest
    lines = measured.cells[index][order_map.COLUMN["line"] :: len(order_map.COLUMN), : bank.ENVELOPES]
    view = int((lines[:, band :: bank.BANDS] + LINE).prod(axis=0).argmax())
    snr = spectra.snr[0, view * bank.BANDS + band]
    over_floor = np.sqrt(snr)
    over_floor[:3] = 0  # the mean envelope, and the taper's lobe round it
    expected = fault_hz[target] if target and is_part else rate
    course = None
    if measured.angle is not None:
        moments, shares = speeds.shares_of_mean(measured.angle, min(200, int(measured.revolutions / 2)))
        course = (first + moments * (chosen.length - 1)) / fs, shares * shaft_hz * 60
    evidence = OrderEvidence(
        samples=samples,
        fs=fs,
        start=first / fs,
        target=target,
        band=envelope.band,
        frequencies=envelope.frequencies,
        envelope_spectrum=over_floor,
        envelope_amplitudes=envelope.amplitudes,
        shaft_hz=shaft_hz or None,
        speed=course,
        fault_hz=fault_hz,
        rate_hz=rate,
        harmonics=_lines(snr, chosen.hertz, rate or expected, expected) if expected else (),
        sidebands=_lines(snr, chosen.hertz, rate or expected, expected, spacing)
        if expected and spacing
        else (),
        impact_times=first / fs + envelope.impact_times,
        order_map=picture,
    )
    return evidence, band
