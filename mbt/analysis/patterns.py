"""Which of a machine's other parts one recording gives reason to suspect, and how that is worded."""

import math

from mbt.core.answer import Finding, Line
from mbt.core.bearing import PART_NAMES
from mbt.core.diagnosis import Diagnosis
from mbt.core.levels import integrations, is_high, millimetres
from mbt.core.machine import CAGE, PATTERNS, TONE

DAMAGED = 0.15  # of the mean envelope, at each harmonic. A gear's sidebands and a sound belt stay under it.
SAME_RATE = 0.02  # The highest line of a velocity is a pattern's harmonic if it lies within this share.
LEAST_SHARE = 0.35  # of the velocity's power, for one line to be what shakes a machine
RIVALS = {
    "inner": f"the {PART_NAMES['inner']}",
    "outer": f"the {PART_NAMES['outer']}",
    "ball": f"a {PART_NAMES['ball']}",
    "cage": "the cage",
    "tooth": "a damaged tooth",
    "belt slap": "a slapping belt",
    "unbalance": "unbalance",
    "misalignment": "misalignment",
}


def is_damaged(line: Line) -> bool:
    """Whether it holds deep impacts, which no sound part makes."""
    return line.depth >= DAMAGED and PATTERNS[line.pattern].is_damage


def what_shakes(diagnosis: Diagnosis) -> Line | None:
    """The known tone that holds most of a velocity in zone C or D."""
    levels, to_mm = diagnosis.levels, millimetres(diagnosis.unit)
    if not (levels and levels.velocity_rms and levels.dominant and to_mm):
        return None
    if not is_high(levels.velocity_rms, diagnosis.iso_class):
        return None
    for line in diagnosis.lines:
        pattern = PATTERNS[line.pattern]
        if pattern.form != TONE or not line.stands_out:
            continue
        harmonic = min(max(1, round(levels.dominant / line.rate)), pattern.harmonics)
        velocity = (
            line.amplitude
            * to_mm
            / math.sqrt(2)
            / (2 * math.pi * levels.dominant) ** integrations(diagnosis.unit)
        )
        is_dominant = abs(levels.dominant / (harmonic * line.rate) - 1) < SAME_RATE
        if is_dominant and velocity**2 >= LEAST_SHARE * levels.velocity_rms**2:
            return line
    return None


def finding(line: Line, rpm: float | None) -> Finding:
    order = line.rate * 60 / rpm if rpm else None
    kind = PATTERNS[line.pattern].kind
    return Finding(
        kind=kind,
        rate=line.rate,
        order=order,
        amplitude=line.amplitude,
        probability=None,
        shaft=line.shaft,
        depth=line.depth or None,
    )


def subject(pattern: str, shaft: str | None, rate: float | None) -> str:
    """As part of a sentence, with the frequency where it is known."""
    text = f"a pattern of {PATTERNS[pattern].subject.format(shaft=shaft)}"
    return f"{text} at {rate:.4g} Hz" if rate else text


def advice(pattern: str) -> str:
    return f"Check {PATTERNS[pattern].check}."


def either(rival: str) -> str:
    """A sentence on a line that two sources could make. `rival` is the second one, in words."""
    return f"That rate fits {rival} as well, so check both."


def believed(diagnosis: Diagnosis) -> list[Line]:
    """Its lines, without the impacts that a bearing's own fault makes at their rates."""
    parts = {finding.kind for finding in diagnosis.findings}
    lines = []
    for line in diagnosis.lines:
        # A damaged inner race sounds once a turn, and a damaged ball in bursts at the cage's rate.
        is_once_a_turn = line.pattern == "tooth" and math.isclose(
            line.rate * 60, diagnosis.rpm or 0, rel_tol=SAME_RATE
        )
        is_explained = (
            "inner" in parts if is_once_a_turn else line.pattern == CAGE and "ball" in diagnosis.faults
        )
        lines.append(line.sunk() if is_explained else line)
    return lines


def suspected(diagnosis: Diagnosis) -> tuple[tuple[Finding, ...], str]:
    """The findings that its lines give, and the sentences that go before its reason."""
    lines = [line for line in believed(diagnosis) if is_damaged(line)]
    text = ""
    for line in lines:
        text += f"There is {subject(*line[:3])}. {advice(line.pattern)} "
        if line.pattern == CAGE and line.rival:  # Any other rival is in the bearing's own reason.
            text += f"{either(RIVALS[line.rival])} "
    return tuple(finding(line, diagnosis.rpm) for line in lines), text
