"""From a block of recordings to their diagnoses: the one place where a `Diagnosis` is put together."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from mbt.analysis import levels, patterns, quality, shaft, spectra
from mbt.core.answer import BAD_DATA, Answer
from mbt.core.bearing import Bearing
from mbt.core.diagnosis import Diagnosis
from mbt.core.levels import NO_UNIT, PATTERNS, in_words, is_high, millimetres, mostly_at
from mbt.core.recording import Block
from mbt.io.batch import Axes, Item
from mbt.io.entry import Unreadable
from mbt.models.base import Model
from mbt_kernels._cpu import threads
from mbt_kernels.arrays import to_host
from mbt_kernels.ranges import stage

Piece = Item | Axes | Unreadable
_LARGE_PIECE = 1 << 20  # samples
_DEPTH = attrgetter("depth")
_BLANK = vars(Diagnosis(label="", reason=""))


def of_pieces(pieces: Iterable[Piece], model: Model, explain: bool, device: str) -> list[Diagnosis]:
    """In their order. On a CPU, small pieces take a thread each, as the recordings of a route do."""

    def of_piece(piece: Piece) -> list[Diagnosis]:
        if isinstance(piece, Unreadable):
            return [Diagnosis.unread(piece)]
        if isinstance(piece, Axes):
            return _of_sensor(piece, model, explain, device)
        return _of_item(piece, model, explain, device)

    if device != "cpu":
        return list(chain.from_iterable(map(of_piece, pieces)))
    results: list[Diagnosis] = []
    for group in _groups(_cut(pieces, model.samples_at_once())):
        for own in threads.each(of_piece, group, runs_torch=model.runs_torch()):
            results += own
    return results


def _cut(pieces: Iterable[Piece], most_samples: int | None) -> Iterator[Piece]:
    """Each block in parts. They shrink towards its end, so that the threads finish together."""
    for piece in pieces:
        if not most_samples or not isinstance(piece, Item) or len(piece.origins) == 1:
            yield piece
            continue
        (count, length), start, shares = piece.block.samples.shape, 0, threads.thread_count()
        while start < count:
            size = max(1, min(most_samples // max(length, 1), (count - start) // shares))
            rows, start = slice(start, start + size), start + size
            yield Item(
                replace(piece.block, samples=piece.block.samples[rows]), piece.origins[rows], piece.entry
            )


def _groups(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Of bounded size, since files are read as they are asked for. A large piece uses every thread itself."""
    group: list[Piece] = []
    held, most_held = 0, 4 * _LARGE_PIECE * threads.thread_count()
    for piece in pieces:
        size = _samples_in(piece)
        if size >= _LARGE_PIECE or held >= most_held:
            yield group
            group, held = [], 0
        if size >= _LARGE_PIECE:
            yield [piece]
        else:
            group.append(piece)
            held += size
    yield group


def _samples_in(piece: Piece) -> int:
    if isinstance(piece, Axes):
        return sum(map(_samples_in, piece.items))
    return piece.block.samples.size if isinstance(piece, Item) else 0


def _of_item(item: Item, model: Model, explain: bool, device: str) -> list[Diagnosis]:
    """Of recordings that are judged apart."""
    block = _block_of(item, explain)
    with stage("quality", device):
        defects = quality.defects(block.samples)
    answers = []
    if None in defects:
        if any(defects):
            sound = [row for row, defect in enumerate(defects) if defect is None]
            block = replace(block, samples=block.samples[sound])
        answers = model.answer(block, explain=explain, device=device)
    results = _assembled(item, block, defects, answers, model, explain, device)
    for result in results:
        if result.levels and is_high(result.levels.velocity_rms, block.iso_class):
            vars(result).update(_with_level(result, result))
    return results


def _of_sensor(axes: Axes, model: Model, explain: bool, device: str) -> list[Diagnosis]:
    """One for each axis. An axis of bad data stays so, and the others are judged without it."""
    with stage("quality", device):
        defects = [quality.defects(item.block.samples)[0] for item in axes.items]
    blocks = [_block_of(item, explain) for item in axes.items]
    sound = [block for block, defect in zip(blocks, defects, strict=True) if defect is None]
    answers = iter(model.answer_axes(sound, explain=explain, device=device))
    results = [
        _assembled(item, block, [defect], [] if defect else [next(answers)], model, explain, device)[0]
        for item, block, defect in zip(axes.items, blocks, defects, strict=True)
    ]
    velocities = [(one.levels.velocity_rms or 0.0, one) for one in results if one.levels]
    velocity, loudest = max(velocities, key=lambda pair: pair[0], default=(0.0, None))
    if velocity and loudest:
        for _, result in velocities:
            vars(result).update(sensor_velocity_rms=velocity)
            if is_high(velocity, result.iso_class):
                vars(result).update(_with_level(result, loudest))
    return results


def _block_of(item: Item, explain: bool) -> Block:
    """A recording that has a time may go into a history, so it keeps its spectra."""
    if explain or any(origin.time for origin in item.origins if origin):
        return replace(item.block, keeps_spectra=True)
    return item.block


def _assembled(
    item: Item,
    block: Block,
    defects: list[str | None],
    answers: list[Answer],
    model: Model,
    explain: bool,
    device: str,
) -> list[Diagnosis]:
    """`block` and `answers` are of the item's rows that have no defect."""
    rpm = block.rpm if isinstance(block.rpm, float) else None
    bearing = block.bearing if isinstance(block.bearing, Bearing) else None
    measured = [answer.levels for answer in answers]
    if None in measured:
        with stage("levels", device):
            rpms = [answer.rpm or rpm for answer in answers]
            measured[:] = levels.measure(block.samples, block.fs, block.unit, rpms)

    shared: dict[str, Any] = dict(
        _BLANK, fs=block.fs, unit=block.unit, iso_class=block.iso_class, model=model.name, device=device
    )
    unchecked = () if millimetres(block.unit) else (NO_UNIT,)
    judged = zip(answers, measured, strict=True)
    results = []
    for row, (defect, origin) in enumerate(zip(defects, item.origins, strict=True)):
        answer, level = (Answer(label=BAD_DATA, reason=defect), None) if defect else next(judged)
        # Filled in one step: the constructor would take longer than a GPU does to classify a window.
        diagnosis, fields = object.__new__(Diagnosis), shared | vars(answer)
        object.__setattr__(diagnosis, "__dict__", fields)
        fields.update(rpm=answer.rpm or rpm, bearing=answer.bearing or bearing, levels=level)
        if level is not None:
            fields["notes"] += unchecked
            if not unchecked and (no_zone := _why_no_zone(fields["rpm"], block)):
                fields.update(no_zone=no_zone, notes=(*fields["notes"], no_zone))
        if defect and defect.startswith(quality.CLIPPED):
            fields["clipped_rms"] = float(item.block.samples[row].std(dtype=np.float64))
        if block.keeps_spectra and level is not None and answer.packed_spectra is None:
            samples = to_host(item.block.samples[row])
            fields["packed_spectra"] = spectra.of_samples(
                samples, block.fs, fields["rpm"], bool(answer.faults)
            )
        if any(map(_DEPTH, answer.lines)):
            findings, sentences = patterns.suspected(diagnosis)
            fields.update(findings=(*answer.findings, *findings), reason=sentences + answer.reason)
        if origin is not None:
            fields.update(source=origin.source, channel=origin.channel, notes=origin.notes + fields["notes"])
            fields.update(asset=origin.asset, point=origin.point, time=origin.time, no_time=origin.no_time)
            fields.update(sensor=origin.sensor)
        if explain:
            fields["samples"] = item.block.samples[row]
        results.append(diagnosis)
    return results


def _why_no_zone(rpm: float | None, block: Block) -> str | None:
    slowest = rpm or (block.rpm[0] if isinstance(block.rpm, tuple) else None)
    return levels.why_no_zone(slowest, bool(rpm), block.samples.shape[1] / block.fs, block.fs)


def _with_level(own: Diagnosis, loudest: Diagnosis) -> dict[str, Any]:
    """The reason and findings of a machine that shakes too much, whatever the state of its bearing.

    loudest: the axis of its sensor on which it shakes most.
    """
    level = loudest.levels
    assert level and level.velocity_rms
    sentence = f"The machine shakes at {in_words(level.velocity_rms, own.iso_class)}"
    if loudest.no_zone:
        sentence = f"The machine shakes at {level.velocity_rms:.1f} mm/s or more"
    if loudest is not own:
        sentence += f", on the axis {loudest.channel}" if loudest.channel else ", on another axis"
    pattern, advice = shaft.pattern(level, loudest.rpm), ""
    if line := patterns.what_shakes(loudest):
        pattern, advice = patterns.finding(line, loudest.rpm), f" {patterns.advice(line.pattern)}"
        if line.rival:
            advice += f" {patterns.either(patterns.RIVALS[line.rival])}"
        sentence += f", with {patterns.subject(line.pattern, line.shaft, line.rate)}"
    elif pattern:
        sentence += f", {PATTERNS[pattern.kind]}: a pattern of {pattern.kind}"
    elif level.dominant:
        sentence += f", {mostly_at(level.dominant, loudest.rpm)}"
    # A damaged inner race also sounds once a turn.
    if knocks := None if own.faults else shaft.impacts(loudest.combs, level):
        sentence += ", with impacts once a turn"
    findings = (*own.findings, *filter(None, (pattern, knocks)))
    return {"reason": f"{sentence}.{advice} {own.reason}", "findings": findings}
