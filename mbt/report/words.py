"""Short names and phrases, for tables on a page and in a terminal."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from mbt.core.answer import INCONCLUSIVE
from mbt.core.diagnosis import Diagnosis
from mbt.core.levels import NO_UNIT, PATTERNS, in_words, is_high
from mbt.core.status import OK, URGENCIES, Status

_FAULTS = {
    "inner": "inner race",
    "outer": "outer race",
    "ball": "rolling element",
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


def headline(diagnosis: Diagnosis) -> str:
    """What one recording shows, in a few words. Where it shows nothing clear, the reason in full."""
    found = [_FAULTS.get(fault, fault) for fault in diagnosis.faults]
    if found and diagnosis.strength is not None:
        found[0] += f", {diagnosis.strength:.0f} dB over the noise"
    for one in diagnosis.findings:
        if one.kind not in diagnosis.faults:
            found.append("a faint sign of " * one.faint + _FAULTS.get(one.kind, one.kind))
    if diagnosis.levels and is_high(velocity := diagnosis.levels.velocity_rms or 0.0, diagnosis.iso_class):
        found.append(f"it shakes at {in_words(velocity, diagnosis.iso_class)}")
    if not found:
        return "No fault found." if diagnosis.urgency == OK else diagnosis.reason
    if diagnosis.label == INCONCLUSIVE and all(one.kind in PATTERNS for one in diagnosis.findings):
        found.append("the bearing could not be judged")
    text = "; ".join(dict.fromkeys(found))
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
    found = Counter(one.urgency for one in results)
    return [(urgency, found[urgency]) for urgency in URGENCIES if found[urgency]]


def count(number: int, noun: str = "") -> str:
    return f"{number:,}" + (f" {noun}" + "s" * (number != 1)) * bool(noun)


def day(time: datetime | None) -> str:
    if time is None:
        return ""
    return f"{time.day} {time:%b %Y}" + f" {time:%H:%M}" * bool(time.hour or time.minute)
