"""The page's scripts, and the security policy that lets only them run and nothing be fetched."""

import base64
import functools
import hashlib
import re
from importlib import resources
from typing import NamedTuple

from mbt.report import marks, packing

# They share one scope, in this order.
_FILES = (
    *("text", "unpacking", "chart", "trend", "spectrum", "waterfall", "cursor", "view", "analysis", "panels"),
    *("evidence", "worklist", "printing"),
)
COLOURS = {
    "ink": marks.INK,
    "muted": marks.MUTED,
    "frame": marks.FRAME,
    "signal": marks.SIGNAL,
    "accent": marks.ACCENT,
    "compared": marks.COMPARED,
    "repair": marks.REPAIR,
    "shades": marks.SHADES,
}
# The library is one arrow function, which a browser would read once to skip it and again to run it. A
# function in brackets is compiled at the first reading, which saves a fifth of the library's start.
_FACTORY = re.compile(r"(self : this, )\(\) => \{(.*)\}(\)\);\s*)\Z", re.DOTALL)


class Script(NamedTuple):
    text: str  # as the page holds it
    digest: str  # of its source, as a policy names it


@functools.cache
def own() -> Script:
    folder = resources.files("mbt.report") / "scripts"
    source = "\n".join((folder / f"{name}.js").read_text("utf-8") for name in _FILES)
    return Script(source, _digest(source.encode()))


@functools.cache
def library() -> Script:
    """plotly.js from the installed package, deflated to a third of its size."""
    from plotly.offline import get_plotlyjs

    source = _FACTORY.sub(r"\1(function () {\2})\3", get_plotlyjs(), count=1).encode()
    return Script(packing.deflated(source), _digest(source))


def _digest(source: bytes) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source).digest()).decode()}'"


def policy(*scripts: Script) -> str:
    return (
        f"default-src 'none'; script-src {' '.join(script.digest for script in scripts)}; "
        "style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
    )
