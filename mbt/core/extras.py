"""The libraries that the default install leaves out, and what to tell a user who lacks one."""

import importlib.util
import sys

from mbt.core.errors import MbtError


class MissingExtra(MbtError, ImportError):
    """A library of one of the extras is not installed."""


def advice(extra: str) -> str:
    """mbt is not on PyPI, so the command names its folder and not the distribution."""
    return f'install the {extra!r} extra, with pip install ".[{extra}]" in your clone of mbt'


def require(module: str, extra: str, purpose: str) -> None:
    if not installed(module):
        raise MissingExtra(f"{purpose} needs {module}: {advice(extra)}.")


def installed(module: str) -> bool:
    """Without importing it, which can take seconds."""
    return sys.modules.get(module) is not None or importlib.util.find_spec(module) is not None
