"""The one way to compile a numba kernel.

Some of this rests on numba's private names. Where a release lacks them, kernels run as numba has them.
"""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import CodeType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

# An index that is known not to be negative: numba then skips its check, which matters in hot loops.
unsigned: Any = np.uint64
_CHANGED = (ImportError, AttributeError, TypeError)  # what a private name raises once it has changed
_CUT_SHORT = (EOFError, pickle.UnpicklingError)  # what a cache raises after a power failure


def kernel(function: Function) -> Function:
    """Compile on first use, and cache on disk.

    Kernels are serial and release the GIL: threads supply the parallelism, because numba's own
    threading layer aborts under concurrent callers.
    """
    return _compiled(function)


def lean_kernel(function: Function) -> Function:
    """A `kernel` that neither makes nor returns an array, so it need not count references to any.

    Counting is atomic, and can double the time of a loop that passes arrays to another kernel.
    """
    return _compiled(function, **_if_known(_nrt=False))


def inline_kernel(function: Function) -> Function:
    """A `lean_kernel` that is copied into its callers. A call passes seven numbers or more for each array."""
    return _compiled(function, forceinline=True, **_if_known(_nrt=False))


def _if_known(**options: bool) -> dict[str, bool]:
    """Those of these private options that this release of numba has."""
    with suppress(*_CHANGED):
        from numba.core.cpu import CPUTargetOptions

        return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}
    return {}


def _compiled(function: Function, **options: Any) -> Function:
    # No kernel is called through a C pointer, and making one takes a tenth of the compiling.
    options |= _if_known(no_cfunc_wrapper=True)
    compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    _Announcer.is_cached &= _enable_cache(compiled) or _enable_temporary_cache(compiled)
    with suppress(*_CHANGED):
        _load_quickly(compiled._cache)
        _watch_borrowed(compiled._cache, function)
    return cast(Function, compiled)


def _enable_cache(compiled: Any) -> bool:
    """numba tries NUMBA_CACHE_DIR, then the source's folder, then the user's home."""
    try:
        compiled.enable_caching()
    except RuntimeError:
        return False
    return True


def _enable_temporary_cache(compiled: Any) -> bool:
    """For a read-only install and no home, as in many containers."""
    config: Any = numba.config
    usual = config.CACHE_DIR
    try:
        config.CACHE_DIR = str(_private_folder())
        return _enable_cache(compiled)
    except OSError:
        return False
    finally:
        config.CACHE_DIR = usual


def _private_folder() -> Path:
    """A cache holds code, so no other user may be able to write in it."""
    if sys.platform == "win32":  # where each user has a temporary folder of their own
        return Path(tempfile.gettempdir(), "silvarum-kernels")
    folder = Path(tempfile.gettempdir(), f"silvarum-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is open to other users.")
    return folder


def _load_quickly(cache: Any) -> None:
    """numba's cache first loads its whole compiler, which takes half a second and cached code never uses."""
    usual = cache.load_overload

    def load_overload(*arguments: Any) -> Any:
        with suppress(*_CHANGED, *_CUT_SHORT, OSError):
            from numba.core.runtime import rtsys

            rtsys.initialize(arguments[1])
            return cache._load_overload(*arguments)
        try:
            return usual(*arguments)
        # The first two: an earlier version's entry names a type that is no more.
        except (AttributeError, ImportError, *_CUT_SHORT):
            cache.flush()
            return None

    cache.load_overload = load_overload


def _watch_borrowed(cache: Any, function: Callable[..., Any]) -> None:
    """numba watches only a kernel's own file, so an upgrade would leave old code from others inside it."""
    usual = cache._index_key

    def index_key(*arguments: Any) -> Any:
        return *usual(*arguments), hashlib.sha256(repr(_borrowed(function, set())).encode()).hexdigest()

    cache._index_key = index_key


def _borrowed(function: Any, seen: set[Any]) -> list[object]:
    """The constants that a kernel names, and the files of the kernels that it calls, and theirs."""
    seen.add(function)
    found: list[object] = [_digest(function.__code__.co_filename)]
    for name in _names(function.__code__):
        value = function.__globals__.get(name)
        if hasattr(value, "py_func") and value.py_func not in seen:
            found += _borrowed(value.py_func, seen)
        elif isinstance(value, int | float | str | tuple | np.generic | np.ndarray):
            found.append(value.tobytes() if isinstance(value, np.ndarray) else value)
    return found


def _names(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each)]
    return [*code.co_names, *inner]


@lru_cache
def _digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


class _Announcer(event.Listener):
    announced = False
    is_cached = True

    def on_start(self, _: event.Event) -> None:
        if self.announced:
            return
        self.announced = True
        if self.is_cached:
            log.info("Compiling for this computer; later runs skip this step.")
        else:
            log.info(
                "Compiling for this computer, as every run must: no folder can keep the result. Set "
                "NUMBA_CACHE_DIR to one that you can write in."
            )

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())  # not raised for a cached kernel
