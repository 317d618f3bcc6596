"""A digest of settings, to tell whether a stored result still answers them."""

import dataclasses
import hashlib
import uuid
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import MethodType

import numpy as np
import pyproj


def fingerprint(value: object) -> str:
    """Equal for equal settings. Anything opaque, such as a user's function, never matches again."""
    digest = hashlib.blake2b(digest_size=10)
    for part in _parts(value):
        digest.update(len(part).to_bytes(8) + part)
    return digest.hexdigest()


def _parts(value: object) -> Iterator[bytes]:
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield repr((value.dtype.str, value.shape)).encode() + value.tobytes()
    elif isinstance(value, np.ndarray) and {*map(type, value.flat)} <= {str, int, float, type(None)}:
        yield repr(value.tolist()).encode()  # a column of a long table
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield from _parts(
            [type(value).__name__, *(getattr(value, f.name) for f in dataclasses.fields(value))]
        )
    elif isinstance(value, Mapping):
        yield from _parts(list(value.items()))
    elif isinstance(value, set | frozenset):
        yield from _parts(sorted(map(fingerprint, value)))
    elif isinstance(value, list | tuple | np.ndarray):
        yield f"{len(value)} items".encode()
        for item in value:
            yield from _parts(item)
    elif isinstance(value, Path):
        yield _stamp(value)
    elif isinstance(value, pyproj.CRS):
        yield value.to_wkt().encode()
    elif isinstance(value, int | float | np.number | np.bool_):
        yield repr(float(value)).encode()
    elif value is None or isinstance(value, str | bytes):
        yield repr(value).encode()
    elif hasattr(value, "to_numpy"):  # of pandas
        labels = [getattr(value, name, None) for name in ("columns", "index")]
        yield from _parts([*labels, *np.atleast_2d(value.to_numpy().T)])
    elif type(value).__module__.startswith("silvarum.") and hasattr(value, "__dict__"):
        yield from _parts([type(value).__name__, vars(value)])
    elif isinstance(value, MethodType):
        yield from _parts([value.__name__, value.__self__])
    elif isinstance(value, partial):
        yield from _parts([value.func, value.args, value.keywords])
    else:
        yield getattr(value, "wkb", None) or uuid.uuid4().bytes


def _stamp(path: Path) -> bytes:
    try:
        found = path.stat()
    except OSError:  # a name that only GDAL can open, as inside a zip
        return uuid.uuid4().bytes
    return repr((path.name, found.st_size, found.st_mtime_ns)).encode()
