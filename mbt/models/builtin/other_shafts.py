"""Impacts that fit no part of a point's own bearings may come from a bearing of another shaft."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from mbt.core.answer import Answer
from mbt.core.bearing import PARTS
from mbt.core.machine import Mounting, Shaft
from mbt.core.recording import Block

_RATIO_ERROR = 0.003  # A belt creeps by about this share.


def traced(
    axes: Sequence[Block], answers: list[Answer], ask: Callable[[Sequence[Block]], list[Answer]]
) -> list[Answer]:
    """The answers for one sensor's axes, with the shaft of each fault. `ask` judges such axes anew.

    Only an answer with a line that is not named is looked at again, so a sound machine costs nothing more.
    """
    mounting, first = axes[0].mounting, answers[0]
    if mounting is None:
        return answers
    if not first.faults and first.findings and first.rpm:
        for shaft in mounting.others:
            theirs = ask([_on(shaft, axis, mounting, first.rpm) for axis in axes])
            if theirs[0].faults:
                return [_heard(own, their, shaft) for own, their in zip(answers, theirs, strict=True)]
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


def _on(shaft: Shaft, block: Block, mounting: Mounting, rpm: float) -> Block:
    """As a point on another shaft would describe it. `rpm` is that of its own shaft, as it was found."""
    speed = block.rpm * shaft.ratio if hasattr(block.rpm, "ndim") else None  # type: ignore[operator]
    if speed is None:
        speed = rpm * shaft.ratio * (1 - _RATIO_ERROR), rpm * shaft.ratio * (1 + _RATIO_ERROR)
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
    name = str((theirs.bearing and theirs.bearing.name) or "bearing")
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
