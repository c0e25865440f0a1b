"""A stand-in for CuPy that computes with NumPy, and refuses what CuPy would refuse or would wait for.

Its arrays never turn into NumPy's or into Python's numbers, and never mix with NumPy's. It has only the
functions, methods and keywords that are listed here, all of which CuPy 14 has.
"""

import functools
import operator
import types

import numpy as np

REDUCING = "axis keepdims"
FUNCTIONS = dict.fromkeys(["abs", "exp", "log", "log10", "maximum", "minimum", "sin", "sqrt", "where"], "")
FUNCTIONS |= dict.fromkeys(["ascontiguousarray", "broadcast_to", "take_along_axis"], "")
FUNCTIONS |= dict.fromkeys(["arange", "empty", "full", "ones", "ones_like", "zeros", "zeros_like"], "dtype")
FUNCTIONS |= {"concatenate": "axis", "stack": "axis"}
METHODS = dict.fromkeys(["astype", "clip", "copy", "reshape", "swapaxes", "transpose"], "")
METHODS |= {"max": REDUCING, "min": REDUCING, "sum": REDUCING, "mean": f"{REDUCING} dtype"}
METHODS |= {"argmax": "axis", "cumsum": "axis", "take": "axis"}
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or"]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]

fetched = []  # the shape of each array that was copied to the host


def _bare(value):
    if isinstance(value, np.ndarray):
        raise TypeError("an array on the host was mixed with one on the device")
    if isinstance(value, list | tuple):
        return type(value)(map(_bare, value))
    return value._values if isinstance(value, ndarray) else value


def _strict(function, keywords=""):
    def call(*args, **options):
        if unknown := set(options) - set(keywords.split()):
            raise TypeError(f"{function.__name__} takes no {unknown}")
        return ndarray(function(*_bare(args), **options))

    return call


def _refuse(*_, **__):
    raise TypeError("this would read the device's memory without `get`")


class ndarray:
    __array_ufunc__ = None  # so that NumPy leaves an operation to this class
    __array__ = __bool__ = __float__ = __int__ = __index__ = _refuse
    device = types.SimpleNamespace(id=0)

    def __init__(self, values):
        self._values = np.asarray(values)

    def __getattr__(self, name):
        if name in ("shape", "ndim", "size", "dtype", "__dlpack__", "__dlpack_device__"):
            return getattr(self._values, name)
        if name in ("T", "real", "imag"):
            return ndarray(getattr(self._values, name))
        if name not in METHODS:
            raise AttributeError(name)
        return functools.partial(_strict(getattr(np.ndarray, name), METHODS[name]), self)

    def __len__(self):
        return len(self._values)

    def __getitem__(self, key):
        for part in key if isinstance(key, tuple) else (key,):
            if isinstance(part, ndarray) and part.dtype == bool:
                raise TypeError("the shape of what a mask picks depends on the data")
        return ndarray(self._values[_bare(key)])

    def __setitem__(self, key, values):
        self._values[_bare(key)] = _bare(values)

    def get(self):
        fetched.append(self.shape)
        return self._values.copy()


for name in [*ARITHMETIC, *(f"i{each}" for each in ARITHMETIC), *COMPARISONS, "neg", "invert"]:
    setattr(ndarray, f"__{name}__", _strict(getattr(operator, f"__{name}__")))
for name in ARITHMETIC:
    setattr(ndarray, f"__r{name}__", _strict(getattr(np.ndarray, f"__r{name}__")))


def _asarray(values, *, blocking=False):
    return values if isinstance(values, ndarray) else ndarray(np.array(values))


module = types.ModuleType("cupy")
vars(module).update(
    {name: _strict(getattr(np, name), keywords) for name, keywords in FUNCTIONS.items()},
    **{name: getattr(np, name) for name in ("complex64", "float32", "float64", "int64")},
    fft=types.SimpleNamespace(
        **{name: _strict(getattr(np.fft, name), "norm") for name in ("ifft", "irfft", "rfft")}
    ),
    ndarray=ndarray,
    asarray=_asarray,
)
