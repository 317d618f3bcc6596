"""The first phase: decode a range of records, and leave its points in the store by block and bin.

Stored `x` and `y` are whole steps east and south of the block's north-west corner; `z` is whole steps.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import laspy
import numpy as np

from silvarum.engine.lattice import BIN_STEPS, BINS, MIDDLE, ROW, bins_of, distinct
from silvarum.engine.store import Arrays, Store, empty_columns
from silvarum.errors import InputError, listing
from silvarum.geo.crs import Frame
from silvarum.geo.grid import STEPS_PER_METRE, Bounds, common
from silvarum.kernels import lean_kernel, unsigned
from silvarum.points.cloud import HIGH_NOISE
from silvarum.points.gps_time import FLOWN, days_of
from silvarum.points.las import LasFile, Range

COLUMNS = {
    "x": np.int32,
    "y": np.int32,
    "z": np.int32,
    "intensity": np.uint16,
    "classification": np.uint8,
    "return_number": np.uint8,
    "number_of_returns": np.uint8,
    "withheld": np.bool_,
}
RECORD_BITS = 40  # the field `record` is the file's number, shifted by this, plus the record's
_ToSteps = tuple[tuple[float, float], ...]  # the scale and offset of each axis
_MOST_Z = 2.0**31 - 1  # steps: 107 km


class WrongBounds(Exception):
    """A file has points outside its footprint, so the plan must be made again."""


@dataclass(frozen=True, slots=True)
class Piece:
    """The points that one range has in one block."""

    key: str
    block: int
    file: int
    counts: np.ndarray  # by bin


@dataclass(frozen=True, slots=True)
class Decoded:
    pieces: list[Piece]
    classes: np.ndarray  # how many points of the whole range, not withheld, have each class


@dataclass(frozen=True)
class Decode:
    store: Store
    file: LasFile
    number: int  # of the file in the survey
    part: Range
    frame: Frame
    footprint: Bounds
    blocks: frozenset[int]  # the ones that are wanted
    extra: tuple[str, ...]  # fields beyond COLUMNS
    parallel: bool  # on all cores, holding the GIL; otherwise in a decoding process

    def __call__(self) -> Decoded:
        stored = {"gps_time" if name == FLOWN else name for name in self.extra} - {"record"}
        points = self.file.read(self.part, stored, parallel=self.parallel)
        records = Records(points, self.frame)
        if common(records.bounds, self.footprint) != records.bounds:
            raise WrongBounds(self.number)
        extra = {name: self._field(points, name) for name in self.extra}
        classes, pieces = np.zeros(256, np.int64), []
        for block, runs in records.by_block():
            columns, counts = records.unpack(block, runs, classes)
            if block in self.blocks:
                piece = Piece(
                    f"piece-{self.number}-{self.part.first:012}-{block}", block, self.number, counts
                )
                if extra:
                    order = records.positions(runs)
                    columns |= {name: values[order] for name, values in extra.items()}
                self.store.put(piece.key, columns | {"counts": counts})
                pieces.append(piece)
        return Decoded(pieces, classes)

    def _field(self, points: laspy.ScaleAwarePointRecord, name: str) -> np.ndarray:
        if name == "record":
            return (self.number << RECORD_BITS) + self.part.first + np.arange(len(points))
        names = list(points.point_format.dimension_names)
        if name == FLOWN:
            times = points["gps_time"] if "gps_time" in names else np.zeros(len(points))
            return days_of(np.asarray(times), self.file.time_zero)
        matches = [name] if name in names else [each for each in names if each.casefold() == name.casefold()]
        if not matches:
            raise InputError(f"{self.file} has no field '{name}'. It has {listing(names[3:], 30)}.")
        return np.asarray(points[matches[0]])


class Records:
    """Raw point records, as runs that lie in one bin: a scanner puts many in a row there."""

    def __init__(self, points: laspy.ScaleAwarePointRecord, frame: Frame) -> None:
        self._bytes = np.require(points.array, requirements=["C", "W"]).view(np.uint8)
        self._size = points.array.itemsize
        self._legacy = points.point_format.id < 6
        steps = np.array([frame.xy_unit, -frame.xy_unit, frame.z_unit]) * STEPS_PER_METRE
        self._to_steps = tuple(zip(points.scales * steps, points.offsets * steps, strict=True))
        keys, starts = np.empty(len(points) + 1, np.int64), np.empty(len(points) + 1, np.int64)
        runs, self.bounds = _find_runs(self._bytes, self._size, self._to_steps, keys, starts)
        self._keys = keys[:runs]
        self._starts = np.append(starts[:runs], len(points))
        self.blocks = distinct(self._keys >> 8)

    def by_block(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each block, and the rising numbers of its runs."""
        slots = np.searchsorted(self.blocks, self._keys >> 8)
        order = np.sort(slots << 32 | np.arange(len(slots))) & 0xFFFFFFFF
        return zip(self.blocks.tolist(), np.split(order, np.cumsum(np.bincount(slots))[:-1]), strict=True)

    def unpack(self, block: int, runs: np.ndarray, classes: np.ndarray) -> tuple[Arrays, np.ndarray]:
        """The columns of a block's runs in order of bin, and each bin's count. Adds to `classes`."""
        bins, starts, stops = self._keys[runs] & 255, self._starts[runs], self._starts[runs + 1]
        counts = np.bincount(bins, stops - starts, BINS * BINS).astype(np.int32)
        ends = np.cumsum(counts)
        columns = empty_columns(int(ends[-1]), COLUMNS)
        corner = bins_of(block).west * STEPS_PER_METRE, -bins_of(block).north * STEPS_PER_METRE
        layout = self._size, self._legacy, self._to_steps, corner
        _unpack(self._bytes, *layout, (bins, starts, stops), ends - counts, tuple(columns.values()), classes)
        return columns, counts

    def positions(self, runs: np.ndarray) -> np.ndarray:
        """Of the records of a block's runs, in the order of `unpack`."""
        runs = runs[np.argsort(self._keys[runs].astype(np.uint8), kind="stable")]
        return run_positions(self._starts[runs], self._starts[runs + 1] - self._starts[runs])


def run_positions(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Every position in some runs, one run after another."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


@lean_kernel
def _byte(records: np.ndarray, record: int, at: int) -> np.uint32:
    """`record` is the place of its first byte."""
    return np.uint32(records[unsigned(record + at)])


@lean_kernel
def _steps(records: np.ndarray, record: int, at: int, to_steps: tuple[float, float]) -> float:
    low = _byte(records, record, at) | _byte(records, record, at + 1) << 8
    stored = np.int32(low | _byte(records, record, at + 2) << 16 | _byte(records, record, at + 3) << 24)
    return np.rint(stored * to_steps[0] + to_steps[1])


@lean_kernel
def _find_runs(
    records: np.ndarray, size: int, to_steps: _ToSteps, keys: np.ndarray, starts: np.ndarray
) -> tuple[int, Bounds]:
    """Fill in each run's first point and its key, block x 256 + bin. Returns their count, and the bounds."""
    west, east, top, bottom = np.inf, -np.inf, np.inf, -np.inf
    runs, previous = np.uint64(0), np.int64(-1)
    for point in range(len(keys) - 1):
        x, y = _steps(records, point * size, 0, to_steps[0]), _steps(records, point * size, 4, to_steps[1])
        west, east, top, bottom = min(west, x), max(east, x), min(top, y), max(bottom, y)
        column = np.int64(np.floor((x + 0.5) * (1 / BIN_STEPS))) + MIDDLE * BINS
        row = np.int64(np.floor((y + 0.5) * (1 / BIN_STEPS))) + MIDDLE * BINS
        key = ((row >> 4) * ROW + (column >> 4)) << 8 | (row & 15) << 4 | column & 15
        keys[runs], starts[runs] = key, point
        runs, previous = runs + np.uint64(key != previous), key
    metres = float(STEPS_PER_METRE)
    return int(runs), (west / metres, -bottom / metres, east / metres, -top / metres)


@lean_kernel
def _unpack(
    records: np.ndarray,
    size: int,
    legacy: bool,
    to_steps: _ToSteps,
    corner: tuple[float, float],
    runs: tuple[np.ndarray, np.ndarray, np.ndarray],
    places: np.ndarray,
    outputs: tuple[np.ndarray, ...],
    classes: np.ndarray,
) -> None:
    """Records are read in the file's order, and each goes to the next of its bin's `places`.

    Bytes 12 to 16 are laid out as in the LAS 1.4 specification's formats 0 (`legacy`) and 6.
    """
    x, y, z, intensity, classification, return_number, number_of_returns, withheld = outputs
    bins, starts, stops = runs
    for run in range(len(starts)):
        place = unsigned(places[bins[run]])
        places[bins[run]] += stops[run] - starts[run]
        for point in range(starts[run], stops[run]):
            record = point * size
            x[place] = _steps(records, record, 0, to_steps[0]) - corner[0]
            y[place] = _steps(records, record, 4, to_steps[1]) - corner[1]
            elevation = _steps(records, record, 8, to_steps[2])
            intensity[place] = _byte(records, record, 12) | _byte(records, record, 13) << 8
            returns, flags = _byte(records, record, 14), _byte(records, record, 15)
            if legacy:
                return_number[place], number_of_returns[place] = returns & 7, returns >> 3 & 7
                kind, hidden = np.uint8(flags & 31), flags >> 7
            else:
                return_number[place], number_of_returns[place] = returns & 15, returns >> 4
                kind, hidden = np.uint8(_byte(records, record, 16)), flags >> 2 & 1
            if abs(elevation) > _MOST_Z:  # beyond what 32 bits hold, and any terrain
                kind, elevation = np.uint8(HIGH_NOISE), 0.0
            z[place], classification[place], withheld[place] = elevation, kind, hidden
            classes[kind] += 1 - hidden
            place += np.uint64(1)
