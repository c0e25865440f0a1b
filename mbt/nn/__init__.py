"""The network, its traceback, its runners and its training loop, and the public torch layer `Scalogram`."""

from typing import Any

from mbt.core import extras


def __getattr__(name: str) -> Any:
    if name != "Scalogram":  # Loaded on first use, because the built-in model's path imports this package.
        raise AttributeError(f"module 'mbt.nn' has no attribute {name!r}")
    extras.require("torch", "torch", "mbt.nn.Scalogram")
    from mbt.nn.scalogram import Scalogram

    return Scalogram
