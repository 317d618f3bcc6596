"""LAZ chunks: decoding them, and telling damaged ones.

LAZ has no checksum. Damage throws its arithmetic decoder out of step, so that it either runs off the end
of the chunk, which lazrs reports, or stops short of it, having made up points. Compressing the points again
shows the second case, at twice the cost of reading.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import BinaryIO

import laspy
import lazrs
import numpy as np

from silvarum.points.decoding import head_start
from silvarum.points.decoding.processes import SHARED_BYTES, Chunks, batches, decoding_pool
from silvarum.points.header import STANDARD_BYTES, Header, with_variable_chunks

_ALL = lazrs.SELECTIVE_DECOMPRESS_ALL
_ALWAYS = (
    lazrs.SELECTIVE_DECOMPRESS_XY_RETURNS_CHANNEL
    | lazrs.SELECTIVE_DECOMPRESS_Z
    | lazrs.SELECTIVE_DECOMPRESS_CLASSIFICATION
    | lazrs.SELECTIVE_DECOMPRESS_FLAGS
    | lazrs.SELECTIVE_DECOMPRESS_INTENSITY
)
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # by point format; each extra byte is one more
_GPS_LAYER = 8
LAYERED_WAVEFORMS = (
    9,
    10,
)  # point formats whose wave packets lazrs miscodes, from a scanner of several channels
_ERASED = b"\xff" * 24  # as failed flash memory reads
_SLACK = 4  # bytes: encoders end a stream differently
_HOLE = bytes(256)  # what an interrupted copy or download leaves


class Damaged(Exception):
    """Chunks that no encoder wrote."""


def decode(
    header: Header,
    data: bytes,
    chunks: Chunks,
    into: np.ndarray,
    fields: Collection[str] | None,
    parallel: bool,
) -> None:
    """Fill the records `into`. Chunks that look damaged are verified, so raise `Damaged`.

    `parallel` uses all cores, and holds the GIL. Otherwise it takes one core, and other threads can run.
    """
    for (points, _), chunk in zip(chunks, _split(data, chunks), strict=True):
        _stream_sizes(header, chunk, points)
    selection = _ALL
    if fields is not None and set(fields) <= {"gps_time"}:
        selection = _ALWAYS | lazrs.SELECTIVE_DECOMPRESS_GPS_TIME if fields else _ALWAYS
    _decompress(header, data, chunks, into, selection, parallel)
    if _HOLE in data or _strays(header, into, chunks) or (_is_layered(header) and _brightens(into, chunks)):
        if selection != _ALL and _is_layered(header):
            _decompress(header, data, chunks, into, _ALL, parallel)
        verify(header, data, chunks, into)


def decode_early(header: Header, file: BinaryIO, always_verify: bool) -> np.ndarray:
    """All the records of unchunked LAZ, which only LASzip reads."""
    records = laspy.open(file, closefd=False, laz_backend=laspy.LazBackend.Laszip).read().points.array
    if always_verify or _strays(header, records, [(header.count, 0)]):
        file.seek(header.points_at)
        data = file.read()
        verify(header, data, [(header.count, len(data))], records)
    return records


def verify(header: Header, data: bytes, chunks: Chunks, records: np.ndarray) -> None:
    """Raise `Damaged` if the fully decoded `records` leave some of the chunks' bytes unexplained."""
    # Early LAZ is coded as one chunk is.
    chunked = header.laszip if header.chunk_size else struct.pack("<H", 2) + header.laszip[2:]
    variable = lazrs.LazVlr(with_variable_chunks(chunked))
    parts = np.split(records, np.cumsum([points for points, _ in chunks])[:-1])
    again = io.BytesIO()
    compressor = lazrs.ParLasZipCompressor(again, variable)
    compressor.compress_chunks([part.view(np.uint8) for part in parts])
    compressor.done()
    again.seek(0)
    table = lazrs.read_chunk_table(again, variable)[: len(chunks)]
    pairs = zip(chunks, _split(data, chunks), _split(again.getvalue()[8:], table), strict=True)
    for (points, _), theirs, ours in pairs:
        sizes = [
            *zip(_stream_sizes(header, theirs, points), _stream_sizes(header, ours, points), strict=True)
        ]
        if header.point_format in LAYERED_WAVEFORMS:
            del sizes[_LAYERS[header.point_format] - 1]
        # An encoder may or may not store a layer that never changes.
        if any(needed and stored > needed + _SLACK for stored, needed in sizes):
            raise Damaged


def _decompress(
    header: Header, data: bytes, chunks: Chunks, into: np.ndarray, selection: int, parallel: bool
) -> None:
    into = into.view(np.uint8)
    if parallel:
        _decompress_here(header, data, chunks, into, selection)
        return
    for records in head_start.take(header.laszip, data, chunks):
        into[: len(records)] = np.frombuffer(records, np.uint8)
        data, chunks, into = data[chunks[0][1] :], chunks[1:], into[len(records) :]
    is_large = decoding_pool().is_worthwhile(sum(points for points, _ in chunks))
    for batch, table, size in batches(data, chunks, header.point_bytes, SHARED_BYTES):
        if not (is_large and _decompressed_apart(header, batch, table, into[:size], selection)):
            _decompress_singly(header, batch, table, into, selection)
        into = into[size:]


def _decompress_here(header: Header, data: bytes, chunks: Chunks, into: np.ndarray, selection: int) -> None:
    wanted = lazrs.DecompressionSelection(selection)
    lazrs.decompress_points_with_chunk_table(data, header.laszip, into, list(chunks), wanted)


def _decompress_singly(header: Header, data: bytes, chunks: Chunks, into: np.ndarray, selection: int) -> None:
    """lazrs would spread the chunks of one call over all cores."""
    for chunk, table, size in batches(data, chunks, header.point_bytes, 0):
        _decompress_here(header, chunk, table, into[:size], selection)
        into = into[size:]


def _decompressed_apart(
    header: Header, data: bytes, chunks: Chunks, into: np.ndarray, selection: int
) -> bool:
    """Whether a decoding process has filled `into`."""
    if len(data) + len(into) <= SHARED_BYTES:
        with suppress(OSError), decoding_pool().borrowed() as process:
            into[:] = np.frombuffer(
                process.decode(header.laszip, data, chunks, len(into), selection), np.uint8
            )
            return True
    return False


def _split(data: bytes, chunks: Chunks) -> Iterator[bytes]:
    start = 0
    for _, size in chunks:
        yield data[start : start + size]
        start += size


def _is_layered(header: Header) -> bool:
    return header.point_format in _LAYERS


def _stream_sizes(header: Header, chunk: bytes, points: int) -> list[int]:
    """The bytes of each coded stream. Raises `Damaged` on what would crash lazrs or exhaust memory."""
    start, sizes = header.point_bytes, [len(chunk) - header.point_bytes]
    if _is_layered(header):
        layers = _LAYERS[header.point_format] + header.point_bytes - STANDARD_BYTES[header.point_format]
        count, *sizes = struct.unpack_from(f"<{layers + 1}I", chunk, start)
        start += 4 * (layers + 1)
        if count != points or start + sum(sizes) > len(chunk):
            raise Damaged
    for layer, size in enumerate(sizes):
        if size and chunk.startswith(_ERASED[:4], start):  # beyond the coder's interval
            raise Damaged
        # GPS time's decoder would call itself until the stack overflows.
        if layer in (0, _GPS_LAYER) and chunk.find(_ERASED, start, start + size) >= 0:
            raise Damaged
        start += size
    return sizes


def _strays(header: Header, records: np.ndarray, chunks: Chunks) -> bool:
    """Whether points leave the header's bounds. Made-up ones drift further to the end of their chunk."""
    ends = np.cumsum([points for points, _ in chunks]) - 1
    for axis, name in enumerate("XYZ"):
        stored = np.append(records[name][::128], records[name][ends])
        values = stored * header.scales[axis] + header.offsets[axis]
        if not header.mins[axis] - 1 <= values.min() <= values.max() <= header.maxs[axis] + 1:
            return True
    return False


def _brightens(records: np.ndarray, chunks: Chunks) -> bool:
    """Whether a chunk ends far brighter than it starts. Made-up intensities drift over all 16 bits."""
    parts = np.split(records["intensity"], np.cumsum([points for points, _ in chunks])[:-1])
    return any(part[-256:].mean() > 2.0 * part[:256].max() + 64 for part in parts)
