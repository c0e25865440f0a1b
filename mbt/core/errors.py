"""The exceptions that `mbt` raises, and the checks of arguments that many calls share."""

import math
import numbers


class MbtError(Exception):
    """Root of every error that `mbt` raises on purpose."""


class InputError(MbtError, ValueError):
    """An argument or a file is wrong. The message names the cause."""


def positive(name: str, value: object) -> float:
    """`value` as a float, if it is a finite number above zero."""
    if (type(value) is float or type(value) is int) and 0 < value < math.inf:
        return float(value)  # The usual case, which the questions below would slow.
    if hasattr(value, "item") and math.prod(getattr(value, "shape", ())) == 1:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def whole(name: str, value: object, least: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if type(value) is int and value >= least:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)
