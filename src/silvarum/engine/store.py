"""Where tasks leave named arrays for each other: in memory up to a budget, then in scratch files."""

from __future__ import annotations

import json
import math
import mmap
import os
import threading
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike

Arrays = dict[str, np.ndarray]
_ALIGN = 64
# Each map keeps its file open. macOS allows 256 open files, Linux 1,024 or more, and Windows any number.
# Containers allow a million files, but only 65,530 maps.
_MOST_MAPS = min(max(os.sysconf("SC_OPEN_MAX"), 256) // 2, 16_384) if hasattr(os, "sysconf") else 4096
_maps: WeakSet[mmap.mmap] = WeakSet()


class Store:
    def __init__(self, folder: Path, budget: int = 0) -> None:
        self.folder, self._spare = folder, budget
        self._held: dict[str, Arrays] = {}
        self._pinned: set[str] = set()
        self._unsaved: set[str] = set()  # pinned, and in memory alone
        self._dropped: set[str] = set()  # while they were pinned
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.folder,)  # another process shares only the files

    def put(self, key: str, arrays: Arrays) -> None:
        with self._lock:
            if self._spare > (size := _size(arrays)):
                self._held[key], self._spare = arrays, self._spare - size
                return
        write_arrays(arrays, self.folder / key)

    def get(self, key: str) -> Arrays:
        """An entry, which the caller must not change."""
        return self._held[key] if key in self._held else map_arrays(self.folder / key)

    def drop(self, key: str) -> None:
        with self._lock:
            if key in self._pinned:
                self._dropped.add(key)
                if key not in self._unsaved:
                    self._free(key)
                return
            if key in self._held:
                self._free(key)
                return
        with suppress(OSError):  # Windows keeps a file that is still mapped; the final clean-up takes it
            (self.folder / key).unlink()

    def pin(self, keys: Iterable[str]) -> None:
        """Keep entries for a checkpoint, even once they are dropped: in memory until `save`, then on disk."""
        with self._lock:
            new = set(keys) - self._pinned
            self._pinned |= new
            self._unsaved |= new & self._held.keys()

    def save(self, key: str) -> None:
        """Give a pinned entry a file, if it has none."""
        if key in self._unsaved:
            write_arrays(self._held[key], self.folder / key)
            with self._lock:
                self._unsaved.remove(key)
                if key in self._dropped:
                    self._free(key)

    def unpin(self, keys: Set[str]) -> None:
        with self._lock:
            dropped = self._dropped & keys
            for among in (self._pinned, self._unsaved, self._dropped):
                among -= keys
        for key in dropped:
            self.drop(key)

    def _free(self, key: str) -> None:
        self._spare += _size(self._held.pop(key, {}))


def empty_columns(count: int, kinds: Mapping[str, DTypeLike]) -> Arrays:
    """Arrays in one piece of memory, which the system hands out far quicker than several small ones."""
    sizes = [count * np.dtype(kind).itemsize for kind in kinds.values()]
    starts = [0, *accumulate(size + -size % _ALIGN for size in sizes)]
    memory = np.empty(starts[-1], np.uint8)
    columns = zip(kinds.items(), starts, sizes, strict=False)
    return {name: memory[start : start + size].view(kind) for (name, kind), start, size in columns}


def write_arrays(arrays: Arrays, path: Path) -> None:
    """Write a line of JSON with each array's name, type and shape, then their bytes, 64-byte aligned."""
    index = [(name, values.dtype.str, values.shape) for name, values in arrays.items()]
    partial = path.with_name(f"{path.name}.{os.urandom(8).hex()}")  # a cluster may run a task twice at once
    try:
        with partial.open("wb") as file:
            written = file.write(json.dumps(index).encode() + b"\n")
            for values in arrays.values():
                written += file.write(bytes(-written % _ALIGN))
                written += file.write(values.ravel().view(np.uint8).data)
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise


def map_arrays(path: Path) -> Arrays:
    """Open what `write_arrays` wrote. As a rule, only the parts that are used are read."""
    with path.open("rb") as file:
        index, offset = json.loads(file.readline()), file.tell()
        content = _mapped(file) or np.fromfile(path, np.uint8).data
    arrays = {}
    for name, kind, shape in index:
        offset += -offset % _ALIGN
        arrays[name] = np.frombuffer(content, kind, math.prod(shape), offset).reshape(shape)
        offset += arrays[name].nbytes
    return arrays


def is_whole(path: Path) -> bool:
    """False for a file of arrays that was deleted, or cut short by a power failure."""
    try:
        map_arrays(path)
    except (OSError, ValueError):
        return False
    return True


def _mapped(file: BinaryIO) -> mmap.mmap | None:
    """None if too many are mapped already."""
    if len(_maps) >= _MOST_MAPS:
        return None
    # Copy-on-write gives the array type that kernels were compiled for; read-only would be another.
    content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    _maps.add(content)
    return content


def _size(arrays: Arrays) -> int:
    return sum(values.nbytes for values in arrays.values())
