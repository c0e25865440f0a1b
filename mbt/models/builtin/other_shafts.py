"""Impacts that fit no part of a point's own bearings may come from a bearing of another shaft."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from mbt.analysis import patterns
from mbt.core.answer import Answer
from mbt.core.bearing import PARTS
from mbt.core.machine import Mounting, Shaft
from mbt.core.recording import Block

_SPEED_ERROR = 0.003  # of the point's own speed, as a share
_SAME_RATE = 0.01


def traced(
    axes: Sequence[Block], answers: list[Answer], ask: Callable[[Sequence[Block]], list[Answer]]
) -> list[Answer]:
    """The answers for one sensor's axes, with the shaft of each fault. `ask` judges such axes anew.

    Only an answer with a line is looked at again, so a sound machine costs nothing more.
    """
    mounting, first = axes[0].mounting, answers[0]
    if mounting is None:
        return answers
    for shaft in mounting.others if first.findings and first.rpm else ():
        assert first.rpm
        own = first.findings[0]
        if first.faults and not _could_make(shaft, first.rpm, own.rate):
            continue
        theirs = ask([_on(shaft, axis, mounting, first.rpm) for axis in axes])
        if not theirs[0].faults or _multiple(theirs[0].findings[0].rate, own.rate) > 1:
            continue  # Nothing is there, or only a harmonic of the point's own line.
        multiple = _multiple(own.rate, theirs[0].findings[0].rate)
        is_claimed = bool(first.faults) or axes[0].bearing is None
        if multiple > 1 or not is_claimed:
            return [_heard(answer, their, shaft) for answer, their in zip(answers, theirs, strict=True)]
        if multiple == 1:
            answers = [_with_rival(answer, theirs[0], shaft) for answer in answers]
            break
    return [
        replace(
            answer,
            findings=tuple(
                replace(one, shaft=mounting.shaft) if one.kind in PARTS else one for one in answer.findings
            ),
        )
        if answer.findings
        else answer
        for answer in answers
    ]


def _multiple(rate: float, slower: float) -> int:
    """Which harmonic of `slower` a rate is; 0 if it is none."""
    multiple = round(rate / slower)
    return multiple if multiple and abs(rate / (multiple * slower) - 1) < _SAME_RATE else 0


def _could_make(shaft: Shaft, rpm: float, rate: float) -> bool:
    """Whether a rate in Hz is a harmonic of a part's on a shaft. `rpm` is that of the point's own."""
    order, error = rate * 60 / (rpm * shaft.ratio), shaft.error + _SAME_RATE
    ranges = (ends for bearing in shaft.bearings for each in bearing.strike_ranges.values() for ends in each)
    return any(order / (high * (1 + error)) <= order // (low * (1 - error)) for low, high in ranges)


def _name(answer: Answer) -> str:
    return str((answer.bearing and answer.bearing.name) or "bearing")


def _with_rival(own: Answer, theirs: Answer, shaft: Shaft) -> Answer:
    if not own.findings:
        return own
    rival = f"{patterns.RIVALS[theirs.label]} of the {_name(theirs)} on the {shaft.name}"
    findings = replace(own.findings[0], rival=rival), *own.findings[1:]
    return replace(own, findings=findings, reason=f"{own.reason} {patterns.either(rival)}")


def _on(shaft: Shaft, block: Block, mounting: Mounting, rpm: float) -> Block:
    """As a point on another shaft would describe it. `rpm` is that of its own shaft, as it was found."""
    speed = block.rpm * shaft.ratio if hasattr(block.rpm, "ndim") else None  # type: ignore[operator]
    if speed is None:
        error = _SPEED_ERROR + shaft.error
        speed = rpm * shaft.ratio * (1 - error), rpm * shaft.ratio * (1 + error)
    rates = tuple(rate.seen_from(shaft.ratio) for rate in mounting.rates)
    return replace(
        block,
        rpm=speed,
        pulses=block.pulses / shaft.ratio,
        bearing=shaft.bearings if len(shaft.bearings) > 1 else shaft.bearings[0],
        mounting=Mounting(shaft.name, mounting.ratio * shaft.ratio, rates, ()),
    )


def _heard(own: Answer, theirs: Answer, shaft: Shaft) -> Answer:
    """The other shaft's verdict, with the point's own measurements."""
    name = _name(theirs)
    findings = tuple(
        replace(
            one,
            shaft=shaft.name,
            bearing=one.bearing or name,
            order=one.rate * 60 / own.rpm if own.rpm else None,
        )
        for one in theirs.findings
    )
    combs = tuple(
        comb._replace(bearing=comb.bearing or name) for comb in theirs.combs if comb.kind in theirs.faults
    )
    return replace(
        theirs,
        reason=f"{theirs.reason} That is the {name} on the {shaft.name}, which this point hears.",
        findings=findings,
        combs=(*own.combs, *combs),
        lines=own.lines,
        levels=own.levels,
        rpm=own.rpm,
        rpm_source=own.rpm_source,
    )
