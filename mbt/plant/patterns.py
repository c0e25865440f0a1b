"""Which files a pattern such as "**/Pump 1/MDE_*.csv" stands for. It is held against the end of a path."""

import functools
import re

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_PIECES = re.compile(r"(\*\*/?|\*|\?)")


def longest_text(pattern: str) -> str:
    """What every path that fits holds, in lower case. It is far quicker to look for than the pattern."""
    return max(_PIECES.split(pattern.casefold().removeprefix("./"))[::2], key=len)


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    pieces = _PIECES.split(pattern.casefold().removeprefix("./").removeprefix("**/"))
    return re.compile(
        "(?:^|/)" + "".join(_WILDCARDS.get(piece) or re.escape(piece) for piece in pieces) + r"\Z"
    )


def fits(pattern: str, path: str) -> bool:
    """`path` is in lower case, with forward slashes."""
    return _compiled(pattern).search(path) is not None
