"""Decoding the start of a survey while the program is still importing its libraries.

This is a guess from the bare arguments, made before anything is checked. A decoded chunk is kept under its
own compressed bytes, so a wrong guess can waste a second of a spare core, but never change a result.
"""

from __future__ import annotations

import os
import threading
import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, islice
from pathlib import Path

import lazrs

from silvarum.points.decoding.processes import SHARED_BYTES, Chunks, batches, decoding_pool
from silvarum.points.header import Header, read_header

_LEAST_BYTES = 5_000_000  # of LAZ: about a million points
_MOST_FILES = 200  # a larger survey has no use for a second
_MOST_BYTES = 96_000_000  # of records, which the libraries that load later make room for
_MOST_THREADS = 3
_KEPT_SECONDS = 10.0

_decoded: dict[tuple[bytes, int, bytes], bytes] = {}  # by compression, count of points, and chunk
_is_late = threading.Event()  # the run has begun its own decoding


def begin(words: Sequence[str]) -> None:
    """Start on the LAZ files and folders among a command's words, if they are large."""
    paths = [Path(word) for word in words]
    with suppress(OSError):
        found = (file for path in paths for file in (path.iterdir() if path.is_dir() else [path]))
        files = [file for file in islice(found, _MOST_FILES) if file.suffix.lower() == ".laz"]
        size = sum(file.stat().st_size for file in files)
        spare_cores = (os.cpu_count() or 1) - 1
        if spare_cores and next(found, None) is None and size >= _LEAST_BYTES:
            threading.Thread(target=_lead, args=(files, min(spare_cores, _MOST_THREADS)), daemon=True).start()


def end() -> None:
    """Leave the cores to the run, which is about to decode."""
    _is_late.set()


def take(laszip: bytes, data: bytes, chunks: Chunks) -> Iterator[bytes]:
    """The records of as many of the first chunks as are decoded already."""
    start = 0
    for points, size in chunks if _decoded else ():
        key = laszip, points, data[start : start + size]
        # What a sample takes, the run will want again.
        if (records := _decoded.pop(key, None) if _is_late.is_set() else _decoded.get(key)) is None:
            return
        yield records
        start += size


def _lead(paths: list[Path], threads: int) -> None:
    with suppress(Exception):  # the run will report a bad file
        headers = {path: _header(path) for path in paths}
        # A run starts from the north-west.
        paths.sort(key=lambda path: headers[path].mins[0] - headers[path].maxs[1])
        threads = min(threads, len(paths))
        for number in range(threads):
            share = [(path, headers[path]) for path in paths[number::threads]]
            threading.Thread(target=_decode, args=(share, _MOST_BYTES // threads), daemon=True).start()
    _is_late.wait()
    time.sleep(_KEPT_SECONDS)
    _decoded.clear()


def _header(path: Path) -> Header:
    with path.open("rb") as file:
        return read_header(str(path), file, path.stat().st_size)


def _decode(files: list[tuple[Path, Header]], room: int) -> None:
    with suppress(BaseException):  # a panic in lazrs is not an Exception
        for path, header in files:
            data, chunks = _first_chunks(path, header, room)
            for batch, table, size in batches(data, chunks, header.point_bytes, SHARED_BYTES // 2):
                if _is_late.is_set():
                    return
                with decoding_pool().borrowed() as process:
                    records = process.decode(
                        header.laszip, batch, table, size, lazrs.SELECTIVE_DECOMPRESS_ALL
                    )
                    _keep(header, batch, table, records)
                room -= size
            if room < SHARED_BYTES:
                return


def _first_chunks(path: Path, header: Header, room: int) -> tuple[bytes, Chunks]:
    """The data and table of the whole chunks whose records fit in `room` bytes."""
    if not header.chunk_size:
        return b"", []
    with path.open("rb") as file:
        file.seek(header.points_at)
        table = lazrs.read_chunk_table(file, lazrs.LazVlr(header.laszip))
        most = min(header.count, room // header.point_bytes)
        chunks = table[: bisect_right(list(accumulate(points for points, _ in table)), most)]
        file.seek(header.points_at + 8)
        return file.read(min(sum(size for _, size in chunks), room)), chunks


def _keep(header: Header, data: bytes, chunks: Chunks, records: memoryview) -> None:
    for points, size in chunks:
        _decoded[header.laszip, points, data[:size]] = bytes(records[: points * header.point_bytes])
        data, records = data[size:], records[points * header.point_bytes :]
