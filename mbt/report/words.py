"""Short names and phrases, for tables on a page and in a terminal."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from mbt.core.answer import DEEP, INCONCLUSIVE, Finding
from mbt.core.bearing import PART_NAMES
from mbt.core.diagnosis import Diagnosis
from mbt.core.levels import NO_UNIT, PATTERNS, in_words, is_high
from mbt.core.status import ACT, OK, PLAN, UNKNOWN, URGENCIES, WATCH, Status

ACTIONS = {
    ACT: "Repair now",
    PLAN: "Schedule the work",
    WATCH: "Measure again soon",
    UNKNOWN: "Could not be judged",
    OK: "Nothing to do",
}
BEARING = "Bearing"
_COMPONENTS = {
    **dict.fromkeys((*PART_NAMES, "cage", "bearing"), BEARING),
    **dict.fromkeys(("shaft impacts", *PATTERNS), "Shaft"),
    "gear": "Gear",
    "belt": "Belt",
    "vane": "Vanes",
    "electrical": "Motor",
}
_NAMES = {
    **{part: f"bearing {name}" for part, name in PART_NAMES.items()},
    "cage": "bearing cage",
    "bearing": "bearing, part unknown",
    "impacts": "repeating impacts",
    "vane": "vane pass",
    "noise": "noise of lubrication or cavitation",
}
_FAULTS = {
    **PART_NAMES,
    "bearing": "likely bearing defect",
    "impacts": "repeating impacts",
    "shaft impacts": "impacts once a turn",
    "gear": "a pattern of a gear fault",
    "belt": "a pattern of a belt fault",
    "vane": "a pattern of vane pass",
    "electrical": "a pattern of an electrical fault",
    "cage": "a pattern of a damaged cage",
} | {kind: f"a pattern of {kind}" for kind in PATTERNS}


def shared_folder(diagnoses: Iterable[Diagnosis]) -> str:
    """The start of all the files' paths, up to a separator."""
    folders = (re.findall(r"[^/\\]*[/\\]", one.source) for one in diagnoses if one.source)
    shared = itertools.takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False))
    return "".join(level[0] for level in shared)


def joined(*names: str | None) -> str:
    return " · ".join(filter(None, names))


def file(diagnosis: Diagnosis, folder: str) -> str:
    """Its file, without the folder, and its channel."""
    return joined(diagnosis.source and diagnosis.source.removeprefix(folder), diagnosis.channel)


def shortened(text: str, diagnosis: Diagnosis, folder: str) -> str:
    """A sentence about the diagnosis, without the folder in the name of its file."""
    return text.replace(diagnosis.source, diagnosis.source.removeprefix(folder)) if diagnosis.source else text


def component(fault: str | None) -> str:
    """What has a `Status.fault`, where that is known."""
    return _COMPONENTS.get(fault or "", "")


def fault(name: str | None) -> str:
    """A `Status.fault` for one who does not know mbt's labels."""
    return _NAMES.get(name or "", name or "")


def is_faint(finding: Finding) -> bool:
    """`Finding.faint` also holds for deep impacts that cannot be put down to a part, as with no speed."""
    return finding.faint and (finding.depth or 0.0) < DEEP


def _finding(finding: Finding) -> str:
    subject = _FAULTS.get(finding.kind, finding.kind)
    if not finding.faint:
        return subject
    if is_faint(finding):
        return f"a faint sign of {subject}"
    impacts = f"strong impacts at {finding.rate:.4g} Hz"
    return f"{impacts}, of no known part" if finding.kind == "impacts" else f"{impacts}, perhaps {subject}"


def headline(diagnosis: Diagnosis) -> str:
    """What one recording shows, in a few words. Where it shows nothing clear, the reason in full."""
    phrases = [_FAULTS.get(fault, fault) for fault in diagnosis.faults]
    if phrases and diagnosis.strength is not None:
        phrases[0] += f", {diagnosis.strength:.0f} dB over the noise"
    for one in diagnosis.findings:
        if one.kind not in diagnosis.faults:
            phrases.append(_finding(one))
    if diagnosis.levels and is_high(velocity := diagnosis.levels.velocity_rms or 0.0, diagnosis.iso_class):
        phrases.append(f"it shakes at {in_words(velocity, diagnosis.iso_class)}")
    if not phrases:
        return "No fault found." if diagnosis.urgency == OK else diagnosis.reason
    if diagnosis.label == INCONCLUSIVE and all(one.kind in PATTERNS for one in diagnosis.findings):
        phrases.append("the bearing could not be judged")
    text = "; ".join(dict.fromkeys(phrases))
    return f"{text[0].upper()}{text[1:]}."


def remarks(result: Diagnosis | Status) -> list[str]:
    """Its notes but the one that most rows of a table would repeat, which `unchecked` gives once."""
    return [note for note in result.notes if note != NO_UNIT]


def unchecked(results: Iterable[Diagnosis | Status], noun: str = "recording") -> str:
    lacking = [NO_UNIT in one.notes for one in results]
    share = "" if all(lacking) else f"In {sum(lacking):,} of {count(len(lacking), noun)}: "
    return share + NO_UNIT if any(lacking) else ""


def tally(results: Iterable[Diagnosis | Status]) -> list[tuple[str, int]]:
    """How many have each urgency, worst first."""
    counts = Counter(one.urgency for one in results)
    return [(urgency, counts[urgency]) for urgency in URGENCIES if counts[urgency]]


def count(number: int, noun: str = "") -> str:
    if not noun:
        return f"{number:,}"
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def day(time: datetime | None) -> str:
    if time is None:
        return ""
    date = f"{time.day} {time:%b %Y}"
    return f"{date} {time:%H:%M}" if time.hour or time.minute else date
