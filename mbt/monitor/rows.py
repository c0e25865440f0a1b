"""One definition for a row of an array that compiled code fills, and for that row as Python values."""

from typing import Annotated, get_args

import numpy as np

Byte = Annotated[int, "u1"]
Int32 = Annotated[int, "i4"]
UInt32 = Annotated[int, "u4"]
Float32 = Annotated[float, "f4"]


def dtype_of(row: type) -> np.dtype:
    """Of a named tuple whose fields are `int`, `bool` or one of the narrow types above."""
    fields = [(name, (get_args(kind) or (kind,))[-1]) for name, kind in row.__annotations__.items()]
    return np.dtype(fields, align=True)
