"""Write docs/api.md from the docstrings, and from the comments beside fields. `make docs` runs it."""

import dataclasses
import functools
import inspect
import re
from pathlib import Path

import mbt
from mbt.core.spectra import AxisSpectra, Spectrum
from mbt.explain.checks.bands import Overlap
from mbt.models.builtin.evidence import OrderEvidence, OrderMap
from mbt.models.classical.evidence import FeatureEvidence
from mbt.models.transformer.evidence import ScalogramEvidence
from mbt.monitor.history import Statuses
from mbt.monitor.log import Entry

PAGE = Path(__file__).with_name("api.md")
OPENING = """\
# API reference

<!-- `make docs` writes this page from the docstrings. Edit those. -->

Look up what a function takes and what it returns. In Python, `help` shows the same text:

```python
import mbt

help(mbt.diagnose)
```

Data comes first in a call, and time is the last axis of an array. A shape is written in brackets, as
`(n, time)`, where `...` stands for any leading axes. `fs` is a sampling rate in Hz, and `rpm` a speed in
revolutions a minute. The [glossary](glossary.md) explains the terms.
"""
SECTIONS = {
    "Diagnosing": "diagnose diagnose_files read simulate Recording Diagnosis Diagnoses Finding Levels",
    "Bearings and plants": "Bearing load_catalogue Plant",
    "Following machines over time": "History Status Limits",
    "Figures and reports": "plot to_svg to_html write_report",
    "Training": "train load Model",
    "Transforms": "cwt scalogram scalogram_axes nn.Scalogram",
    "Features and SHAP": "features FeatureTransformer shapley ShapSelector",
    "Checking explanations": (
        "faithfulness map_sensitivity band_overlap stim spectral_evidence attention_map class_activation"
    ),
    "Research": "reproduce",
    "Errors": "MbtError InputError",
}
# Users meet these inside other results. What a public function returns is found from its annotation.
HELD = (
    OrderEvidence,
    OrderMap,
    ScalogramEvidence,
    FeatureEvidence,
    Statuses,
    Entry,
    AxisSpectra,
    Spectrum,
    Overlap,
)
ARGUMENT = re.compile(r"(\w+(?:, \w+)*)((?:, and .*?)?:.*)")


def prose(docstring):
    """A docstring as Markdown. Its lines that read `name: meaning` become a list."""
    lines = []
    for line in inspect.cleandoc(docstring or "").splitlines():
        if argument := ARGUMENT.fullmatch(line):
            lines.append(f"- `{argument[1]}`{argument[2]}")
        else:
            lines.append(line.replace("    ", "  ", 1))
    return "\n".join(lines)


def call(name, function):
    """The call with its defaults. The text gives the types, in more useful words than annotations do."""
    given = inspect.signature(function).parameters.values()
    kept = [each.replace(annotation=each.empty) for each in given if each.name not in ("self", "cls")]
    return f"{name}{inspect.Signature(kept)}"


def own_classes(cls):
    """The class and its bases in mbt, but for a base that has an entry of its own."""
    bases = [each for each in reversed(cls.__mro__[1:]) if each.__name__ not in mbt.__all__]
    return [each for each in (*bases, cls) if each.__module__.startswith("mbt.")]


@functools.cache
def fields(cls):
    """The comment that stands above or beside each annotated field."""
    meanings = {}
    for owner in own_classes(cls):
        above = []
        for line in inspect.getsource(owner).splitlines():
            if line.startswith("    # "):
                above.append(line.removeprefix("    # "))
                continue
            name = line.removeprefix("    ").partition(":")[0]
            if name in inspect.get_annotations(owner) and not name.startswith("_"):
                meanings[name] = " ".join([*above, line.partition("  # ")[2]]).strip()
            above = []
    return meanings


def members(cls):
    """The heading and the docstring of each public method and property."""
    names = dict.fromkeys(name for owner in own_classes(cls) for name in vars(owner))
    for name in names:
        member = getattr(cls, name, None)
        if name.startswith("_") or name in fields(cls):
            continue
        if inspect.isroutine(member) and callable(member):
            yield call(name, member), member.__doc__
        elif isinstance(member, property | functools.cached_property):
            yield name, member.__doc__


def entry(name, thing):
    lines = [f"### {name}", ""]
    is_record = dataclasses.is_dataclass(thing) or hasattr(thing, "_fields")
    if inspect.isfunction(thing) or (not is_record and inspect.isfunction(thing.__init__)):
        lines += [f"`{call(name, thing)}`", ""]
    lines += [prose(thing.__doc__), ""]
    if not inspect.isclass(thing):
        return lines
    if meanings := fields(thing):
        rows = [f"| `{field}` | {meaning} |" for field, meaning in meanings.items()]
        lines += ["| Field | Holds |", "|---|---|", *rows, ""]
    for heading, docstring in members(thing):
        lines += [f"**`.{heading}`**", "", prose(docstring), ""]
    return lines


def contents():
    """For each section, its functions and classes by name."""
    sections = {}
    for title, names in SECTIONS.items():
        sections[title] = {
            f"mbt.{name}": functools.reduce(getattr, name.split("."), mbt) for name in names.split()
        }
    public = [thing for section in sections.values() for thing in section.values()]
    returned = [inspect.signature(each).return_annotation for each in filter(inspect.isfunction, public)]
    results = [
        each for each in returned if inspect.isclass(each) and own_classes(each) and each not in public
    ]
    return sections | {"What the calls return": {each.__name__: each for each in (*results, *HELD)}}


def page():
    index, body = ["| Topic | Names |", "|---|---|"], []
    for title, things in contents().items():
        links = [f"[`{name.removeprefix('mbt.')}`](#{name.replace('.', '').lower()})" for name in things]
        index.append(f"| {title} | {', '.join(links)} |")
        body += [f"## {title}", ""]
        for name, thing in things.items():
            body += entry(name, thing)
    return "\n".join([OPENING, *index, "", *body])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
