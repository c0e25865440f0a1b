"""A recording as stretches of bounded length, each with what is known of its speed."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mbt.analysis import speed as speeds
from mbt.core.answer import INCONCLUSIVE, NORMAL
from mbt.core.bearing import PARTS
from mbt.core.recording import Block
from mbt.models.builtin.decide import Decision
from mbt.models.builtin.setting import Speed

MOST_REVOLUTIONS = 620  # in one stretch. More only smears the lines, since no fault's rate is that steady.
MOST_SECONDS = 20.0  # where the speed is unknown
USUAL_SAMPLES = 1 << 21  # in one stretch, unless ENOUGH_REVOLUTIONS need more
MOST_SAMPLES = 1 << 24
ENOUGH_REVOLUTIONS = 30
LASTING = 0.25  # share of the stretches that must agree on a finding, unless the last two do
_STEADY_TURNS = 0.01  # An angle this near a straight line needs no resampling.
_START_OR_STOP = 2.0  # ratio of a stretch's fastest moment to its slowest


class Stretch(NamedTuple):
    span: slice
    speed: Speed | None
    angle: np.ndarray | None = None  # turns at even times through the span, if the speed is known to change


class Cut(NamedTuple):
    spans: list[slice]
    stretch: Callable[[int], Stretch]  # of a span, by its number. Angles are large, so none is kept.
    notes: tuple[str, ...]


def _spans(length: int, fs: float, rpm: float | None) -> list[slice]:
    """Equal stretches that cover the recording, so that memory does not grow with its length."""
    revolution = fs * 60 / rpm if rpm else 0
    most = min(MOST_REVOLUTIONS * revolution or MOST_SECONDS * fs, USUAL_SAMPLES)
    count = math.ceil(length / max(most, min(2 * ENOUGH_REVOLUTIONS * revolution, MOST_SAMPLES), 1024))
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def _by_angle(span: slice, angle: np.ndarray, fs: float, exact: bool) -> Stretch:
    turns = float(angle[-1] - angle[0])
    rpm = turns / (span.stop - span.start - 1) * fs * 60
    lead = angle - np.arange(len(angle)) * (turns / (len(angle) - 1))
    if not turns or lead.max() - lead.min() < _STEADY_TURNS:
        return Stretch(span, Speed(rpm, rpm, exact))
    _, shares = speeds.shares_of_mean(angle, min(256, int(turns / 2)))
    return Stretch(span, Speed(rpm, rpm, exact, speeds.swing(shares)), angle)


def _cut_by_tacho(block: Block, tacho: speeds.Tacho) -> Cut:
    fs, rpm, notes = block.fs, block.rpm, list[str]()
    mean = float(tacho.turns[-1] / (tacho.samples[-1] - tacho.samples[0]) * fs * 60)
    spans = _spans(block.samples.shape[1], fs, mean)
    silent = speeds.silent_in(tacho, block.pulses, spans)
    if isinstance(rpm, float) and abs(mean / rpm - 1) > 0.1:
        notes.append(
            f"The tacho gives {mean:,.0f} rpm, which is used in place of the stated "
            f"{rpm:,.0f}: check `pulses`."
        )
    if any(silent):
        notes.append("The tacho is silent for part of the recording, so the speed there is not measured.")

    def stretch(index: int) -> Stretch:
        span = spans[index]
        by_tacho = _by_angle(span, speeds.angle_between(tacho, span), fs, True)
        if not silent[index] or _starts_or_stops(by_tacho):
            return by_tacho
        # A guessed angle would smear a fault's lines. As with a stated speed, the vibration tells the rest.
        rough = speeds.usual_speed(tacho, span) * fs * 60
        return Stretch(span, Speed(rough, rough))

    return Cut(spans, stretch, tuple(notes))


def _starts_or_stops(stretch: Stretch) -> bool:
    """A tacho is then silent with good reason."""
    if stretch.speed is None or stretch.speed.swing is None:
        return False
    least, most = stretch.speed.swing
    return most > _START_OR_STOP * least


def cut(block: Block) -> Cut:
    length, fs, rpm = block.samples.shape[1], block.fs, block.rpm
    notes: tuple[str, ...] = ()
    if block.tacho is not None:
        if tacho := speeds.from_tacho(block.tacho, block.pulses):
            return _cut_by_tacho(block, tacho)
        notes = ("The tacho gives no regular pulses, so it is not used: check its channel.",)
    if isinstance(rpm, np.ndarray):
        spans = _spans(length, fs, float(rpm.mean()))

        def by_speeds(index: int) -> Stretch:
            return _by_angle(spans[index], speeds.angle_from_rpm(rpm[spans[index]], fs), fs, False)

        return Cut(spans, by_speeds, notes)
    speed = None
    if rpm is not None:
        speed = Speed(*rpm) if isinstance(rpm, tuple) else Speed(rpm, rpm)
    spans = _spans(length, fs, speed and speed.high)
    return Cut(spans, lambda index: Stretch(spans[index], speed), notes)


class Outcome(NamedTuple):
    """What one stretch came to."""

    label: str
    stopped: bool
    finding: str | None  # the part or the stray comb that it points to
    clarity: float  # ranks stretches that came to the same


def outcome(decision: Decision) -> Outcome:
    case = decision.case
    if not decision.shown:
        return Outcome(decision.label, decision.stopped, None, -max(case.probabilities))
    comb = case.measured.combs[decision.shown[0]]
    return Outcome(decision.label, decision.stopped, comb.candidate.part or "stray", comb.lines.snr_db)


def representative(outcomes: list[Outcome]) -> tuple[int, int]:
    """The stretch that stands for a recording, and how many agree with it: 0 if too few do, for a fault."""

    def clearest(alike: list[int]) -> int:
        return max(alike, key=lambda index: outcomes[index].clarity)

    running = [i for i, each in enumerate(outcomes) if not each.stopped]
    running = running or list(range(len(outcomes)))
    groups: dict[tuple[str, str | None], list[int]] = {}
    for index in running:
        if outcomes[index].finding:
            groups.setdefault((outcomes[index].label, outcomes[index].finding), []).append(index)
    ranked = sorted(groups.items(), key=lambda group: (group[0][0] not in PARTS, -len(group[1])))
    lasting = [
        (key, alike)
        for key, alike in ranked
        if len(alike) >= LASTING * len(running) or alike[-2:] == running[-2:]
    ]
    if ranked and ranked[0][0][0] in PARTS and not (lasting and lasting[0][0][0] in PARTS):
        return clearest(ranked[0][1]), 0
    if lasting:
        return clearest(lasting[0][1]), len(lasting[0][1])
    labels = Counter(outcomes[index].label for index in running)
    label = NORMAL if labels[NORMAL] > labels[INCONCLUSIVE] else INCONCLUSIVE
    return clearest([index for index in running if outcomes[index].label == label]), labels[label]
