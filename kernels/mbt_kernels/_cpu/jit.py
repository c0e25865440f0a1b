"""The one way a CPU kernel is compiled, and kept on disk."""

import contextlib
import functools
import importlib
import inspect
import logging
import os
import pickle
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding
import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

# Reordering and fusing let LLVM vectorise sums. NaN and infinity keep their meaning.
_FASTMATH = {"reassoc", "contract", "nsz", "arcp", "afn"}
_SHARED = Path(__file__).parent
_PATIENCE = 120  # seconds to wait for another process's compile, which may have been suspended


@functools.cache
def _tell(message: str) -> None:
    """Once per process, and on stderr unless the program has set up logging."""
    logging.getLogger("mbt_kernels").warning(message)


@functools.cache
def _sources(folder: Path) -> int:
    """A checksum of all that a kernel in `folder` can be built from: the shared code, and what it imports."""
    folders, checksum = [_SHARED.parent, _SHARED, folder], 0
    for each in folders:
        text = b"".join(path.read_bytes() for path in sorted(each.glob("*.py")))
        checksum = zlib.crc32(text, checksum)
        imported = {_SHARED.parent / name.decode() for name in re.findall(rb"from mbt_kernels\.(\w+)", text)}
        folders += sorted(imported.difference(folders))
    return checksum


class Link(NamedTuple):
    """A kernel, for some types of argument, that another calls by its address."""

    module: str
    name: str
    types: tuple[Any, ...]

    @property
    def symbol(self) -> str:
        """Unlike Numba's own name for it, this is the same in every process."""
        return f"mbt_link_{self.name}_{zlib.crc32(repr(self).encode()):08x}"

    def bind(self) -> None:
        """Load or compile it, so that code that names its symbol can be loaded."""
        dispatcher = getattr(importlib.import_module(self.module), self.name)
        dispatcher.compile(self.types)
        compiled = dispatcher.overloads[self.types]
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        llvmlite.binding.add_symbol(self.symbol, address)
        _bound.add(self)


_bound: set[Link] = set()


class _Files:
    """One checksummed file per signature. Whatever is missing, damaged or out of date is compiled again.

    Numba's own store watches only a function's own file, trusts what it reads, and keeps an index that a
    full disk or a second process can leave pointing at another signature's code.
    """

    def __init__(self, stem: Path, sources: int) -> None:
        self.stem, self.stamp = stem, f"{numba.__version__} {llvmlite.__version__} {sources}".encode()

    def path(self, key: object) -> Path:
        return Path(f"{self.stem}.{zlib.crc32(repr(key).encode()):08x}.nbc")

    def _checksum(self, body: bytes) -> bytes:
        return zlib.crc32(body, zlib.crc32(self.stamp)).to_bytes(4)

    def read(self, key: object) -> bytes | None:
        try:
            content = self.path(key).read_bytes()
        except OSError:
            return None
        return body if (body := content[4:]) and content[:4] == self._checksum(body) else None

    def load(self, key: object) -> Any:
        stored_key, code, links = pickle.loads(body) if (body := self.read(key)) else (None, b"", [])
        if stored_key != key:
            return None
        for link in links:
            link.bind()
        return pickle.loads(code)

    def save(self, key: object, compiled: object) -> None:
        code, draft = dumps(compiled), Path(f"{self.path(key)}.{os.getpid()}.tmp")
        body = dumps((key, code, [link for link in _bound if link.symbol.encode() in code]))
        try:
            draft.write_bytes(self._checksum(body) + body)
            draft.replace(self.path(key))
        finally:
            draft.unlink(missing_ok=True)


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stem = Path(self.cache_path, self._impl.filename_base)
        self._cache_file: Any = _Files(stem, _sources(Path(inspect.getfile(function)).parent))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own would first import all that its compiler knows, which is a third of a short command's
        # time. Compiled code needs only the runtime, unless it hashes text, which no kernel may do.
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError as error:
            _tell(
                f"mbt: the compiled kernels cannot be kept ({error.strerror}), so the next run compiles too."
            )

    @contextlib.contextmanager
    def turn(self, signature: Any, context: Any) -> Iterator[None]:
        """Of the processes that lack a kernel, let one compile it while the others wait to load it."""
        key = self._index_key(signature, context.codegen())
        with contextlib.ExitStack() as held:
            if self._cache_file.read(key) is None:
                from filelock import FileLock

                _tell("mbt: compiling kernels for this machine. It takes some seconds, the first time only.")
                with contextlib.suppress(OSError, NotImplementedError):  # Without the lock, each compiles.
                    held.enter_context(FileLock(f"{self._cache_file.path(key)}.lock", timeout=_PATIENCE))
            yield


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile with Numba: cached on disk, and free of the GIL so that `threads.spread` scales it.

    Numba's own `parallel=True` is not used, because its threads reset torch's thread count, kill forked
    workers and abort when entered from two Python threads.
    """
    options.setdefault("nogil", True)
    options |= {"fastmath": _FASTMATH, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(**options)(function)
    load_or_compile = dispatcher.compile
    with contextlib.suppress(RuntimeError):  # Neither the install nor the home folder is writable.
        dispatcher._cache = _Cache(function)

    def compile_in_turn(signature: Any) -> Any:
        if not isinstance(dispatcher._cache, _Cache):
            _tell("mbt: compiling kernels. To do it only once, set NUMBA_CACHE_DIR to a writable folder.")
            return load_or_compile(signature)
        # Numba's lock comes first in every thread, so that the two cannot deadlock.
        with global_compiler_lock, dispatcher._cache.turn(signature, dispatcher.targetctx):
            return load_or_compile(signature)

    dispatcher.compile = compile_in_turn
    return dispatcher


# Called by kernels only. These neither allocate nor return an array, so they need not count references.
helper = functools.partial(kernel, _nrt=False, no_cpython_wrapper=True)
inlined = functools.partial(helper, forceinline=True)
# Compiled only as part of its caller. A helper's own helpers are optimised again at each level of calls.
spliced = functools.partial(helper, inline="always")
