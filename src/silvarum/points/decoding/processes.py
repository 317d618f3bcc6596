"""The decoding processes: started as threads need them, and stopped once they are idle.

They are only a quicker way to the same records: whatever one fails at, the caller decodes itself, and so
meets the true error.
"""

from __future__ import annotations

import atexit
import marshal
import mmap
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, cast

import lazrs

from silvarum.child_python import has_python, start_python

Chunks = Sequence[tuple[int, int]]  # the points and bytes of each

SHARED_BYTES = 8_000_000
PROCESS_BYTES = 15_000_000 + 2 * SHARED_BYTES  # of memory: both processes count what they share
_FEWEST_POINTS = 500_000  # that are decoded here first, so that a small job starts no process
_IDLE_SECONDS = 3.0
_MOST_FAILURES = 3  # in a row, after which no more processes are started


class DecodingProcess:
    """One child process, for one thread at a time. Raises `OSError` if it cannot start, or has ended."""

    def __init__(self) -> None:
        if not has_python():
            raise OSError("there is no Python to start")
        script, libraries = Path(__file__).with_name("child.py"), Path(lazrs.__file__).parents[1]
        with ExitStack() as stack:
            file = stack.enter_context(tempfile.TemporaryFile())
            file.write(bytes(SHARED_BYTES))  # a full disk fails here, and not inside the map
            file.flush()
            self._shared = stack.enter_context(memoryview(stack.enter_context(mmap.mmap(file.fileno(), 0))))
            self._process = start_python(
                ["-S", script, libraries],
                {"RAYON_NUM_THREADS": "1"},
                bufsize=0,
                stdout=subprocess.PIPE,
                stderr=file,
                cwd=script.parent,  # it outlives the run, and Windows cannot remove a process's folder
            )
            self._resources = stack.pop_all()
        self._resources.enter_context(self._process)
        self.last_used = time.monotonic()

    def decode(self, laszip: bytes, data: bytes, chunks: Chunks, size: int, selection: int) -> memoryview:
        """The chunks' records, of `size` bytes in all. They last until the next call."""
        end = size + len(data)
        self._shared[size:end] = data
        request = marshal.dumps((laszip, list(chunks), selection, size, end))
        cast(IO[bytes], self._process.stdin).write(len(request).to_bytes(4) + request)
        if cast(IO[bytes], self._process.stdout).read(1) != b"+":
            raise OSError("the decoding process has ended")
        self.last_used = time.monotonic()
        return self._shared[:size]

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError, BufferError):  # the second, if a traceback still holds some records
            self._resources.close()


class DecodingPool:
    """Lends threads a process each, up to the number of cores."""

    def __init__(self) -> None:
        self._idle: list[DecodingProcess] = []
        self._turns = threading.BoundedSemaphore(os.cpu_count() or 1)
        self._lock = threading.Lock()
        self._points_seen = 0  # since the pool was last at rest
        self._last_used = 0.0
        self._is_watched = False
        self._failures = 0

    def is_worthwhile(self, points: int) -> bool:
        """Whether the job that is about to decode these points has shown itself large enough."""
        if time.monotonic() - self._last_used > _IDLE_SECONDS:
            self._points_seen = self._failures = 0
        self._points_seen += points
        self._last_used = time.monotonic()
        return self._failures < _MOST_FAILURES and (bool(self._idle) or self._points_seen >= _FEWEST_POINTS)

    @contextmanager
    def borrowed(self) -> Iterator[DecodingProcess]:
        with self._turns:
            with self._lock:
                process = self._idle.pop() if self._idle else None
            try:
                process = process or DecodingProcess()
                yield process
            except BaseException:
                self._failures += 1
                if process:
                    process.close()
                raise
            with self._lock:
                self._failures = 0
                self._idle.append(process)
                if not self._is_watched:
                    self._is_watched = True
                    threading.Thread(target=self._watch, name="silvarum-idle", daemon=True).start()

    def stop_idle(self, seconds: float = 0.0) -> None:
        """End the processes that have been idle for so long."""
        with self._lock:
            while self._idle and time.monotonic() - self._idle[0].last_used >= seconds:
                self._idle.pop(0).close()

    def _watch(self) -> None:
        while True:
            time.sleep(_IDLE_SECONDS / 3)
            self.stop_idle(_IDLE_SECONDS)
            with self._lock:
                if not self._idle:
                    self._is_watched = False
                    return


_pools: dict[int, DecodingPool] = {}


def decoding_pool() -> DecodingPool:
    """This process's own pool: a program that forks must not share its parent's."""
    if os.getpid() not in _pools:
        _pools.setdefault(os.getpid(), DecodingPool())
    return _pools[os.getpid()]


atexit.register(lambda: decoding_pool().stop_idle())


def batches(data: bytes, chunks: Chunks, point_bytes: int, most: int) -> Iterator[tuple[bytes, Chunks, int]]:
    """Runs of chunks that fill up to `most` bytes with their records: their data, table and records' size."""
    first = start = stored = size = 0
    for number, (points, length) in enumerate(chunks):
        if number > first and stored + length + size + points * point_bytes > most:
            yield data[start : start + stored], chunks[first:number], size
            first, start, stored, size = number, start + stored, 0, 0
        stored, size = stored + length, size + points * point_bytes
    if chunks:
        yield data[start : start + stored], chunks[first:], size
