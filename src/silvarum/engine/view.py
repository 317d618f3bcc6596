"""What a task sees: its chunk, and what earlier stages left for its block and the eight around it."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from silvarum.engine.assemble import TALLY
from silvarum.engine.lattice import BIN, BINS, ROW, Chunk, bins_of, chunks_of
from silvarum.engine.picks import Picks, flagged_extent
from silvarum.engine.store import Arrays, Store
from silvarum.geo.crs import Frame
from silvarum.geo.grid import STEPS_PER_METRE, Bounds, Grid, enclosing, padded
from silvarum.geo.rasters import overlap
from silvarum.points.cloud import Cloud

Entry = Mapping[str, np.ndarray]
Result = TypeVar("Result")
_SHARING = threading.Lock()
_IN_STEPS = {"x", "y", "z", "height"}
_WINDOWS = {
    (row - 1) * ROW + column - 1: np.s_[row * BINS : (row + 1) * BINS, column * BINS : (column + 1) * BINS]
    for row in range(3)
    for column in range(3)
}
_MOST_OPEN = 9  # chunks at a time: each of their scratch files holds a file handle


class View:
    """A later stage's array hides an earlier one's of the same name. Lengths come out as float metres."""

    def __init__(
        self, store: Store, frame: Frame, stages: Sequence[str], chunk: Chunk, splits: Mapping[int, int]
    ) -> None:
        self.chunk, self.frame = chunk, frame
        self.bounds = chunk.bounds
        self.looked = self.bounds  # all that the task has depended on
        self.radius = 0.0  # how far away a point can be, and still change the result for another
        self.bins = bins_of(chunk.block).padded(BINS)  # of the nine blocks
        self._store, self._stages, self._splits = store, stages, splits
        self._entries: dict[Chunk, Entry] = {}
        self._derived: Callable[[Chunk, Entry], Arrays] | None = None

    def close(self) -> None:
        """Let go of the entries at once: what is given to `derive` may refer to the view, in a cycle."""
        self._derived = None
        self._entries.clear()

    @property
    def own(self) -> Entry:
        """The chunk's arrays as they are stored, with every point, kept or not."""
        return self._entry(self.chunk)

    def own_cloud(self, fields: Sequence[str] = ("x", "y", "z"), picks: np.ndarray | None = None) -> Cloud:
        """Every point of the chunk, kept or not, in the order of `own`; or those at the rising `picks`."""
        picked = Picks.all_of(len(self.own["x"])) if picks is None else Picks.at(picks)
        return self._gathered([(self.chunk, picked)], fields)

    def own_extent(self) -> Bounds:
        """The box around the chunk's kept points. There must be some."""
        west, east, top, bottom = flagged_extent(self.own, "kept")
        corner = bins_of(self.chunk.block)
        x, y = corner.west * STEPS_PER_METRE, corner.north * STEPS_PER_METRE
        edges = np.array([x + west, y - bottom, x + east, y - top], float) / STEPS_PER_METRE
        return tuple(edges.tolist())

    def points(self, bounds: Bounds, fields: Sequence[str], where: str = "kept") -> Cloud:
        """The points flagged by `where` within `bounds`; first the chunk's own, in the order of `own`."""
        self.depend_on(bounds)
        return self._select(self._bins_under(bounds), bounds, fields, where)

    def buffered(self, buffer: float, fields: Sequence[str], where: str = "kept") -> Cloud:
        """`points`, for a result that depends only on those within `buffer` metres of each place."""
        bounds = padded(self.bounds, buffer)
        self.depend_within(buffer)
        return self._select(self._bins_under(bounds), bounds, fields, where)

    def points_in_bins(self, bins: np.ndarray, fields: Sequence[str], where: str) -> Cloud:
        """The flagged points in the flagged cells of `self.bins`. The caller says what it depends on."""
        return self._select(bins, self.bins.bounds, fields, where)

    def entries(self, bounds: Bounds, stage: str | None = None) -> Iterator[tuple[Chunk, Entry]]:
        """The chunks that meet `bounds`, with their arrays or one stage's. It records no dependence."""
        for chunk, _ in self._chunks(self._bins_under(bounds)):
            yield chunk, self._entry(chunk) if stage is None else self._store.get(f"{stage}-{chunk.name}")

    def raster(self, name: str, grid: Grid, blank: np.ndarray | None = None) -> np.ndarray:
        """Cells of an array that each chunk holds on its own `Grid.centred_in`; else NaN, or `blank`."""
        self.depend_on(grid.bounds)
        return self._raster(name, grid, blank)

    def own_bins(self, flags: np.ndarray) -> np.ndarray:
        """Flag the chunk's bins that hold a flagged point, for a later stage to read with `flagged_bins`."""
        return _bins_with(self.own, flags)[self.chunk.window]

    def bins_holding(self, name: str, test: Callable[[Entry], np.ndarray]) -> np.ndarray:
        """Flag `self.bins` that hold a kept point that passes `test`. The caller says what it depends on.

        A block's answer is remembered under `name`, so one stage alone may use that name.
        """

        def own_bins(chunk: Chunk) -> np.ndarray:
            entry = self._entry(chunk)
            return _bins_with(entry, entry["kept"] & test(entry))[chunk.window]

        return self._bins_by_block(name, own_bins)

    def bins_occupied(self) -> np.ndarray:
        """Flag `self.bins` that hold any point, kept or not. No point is read for it."""
        return self._bins_by_block("occupied", lambda each: _bins_with(self._entry(each), None)[each.window])

    def derive(self, arrays: Callable[[Chunk, Entry], Arrays]) -> None:
        """From now on, this task sees each chunk with the `arrays` made from it, which hide stored ones."""
        self._derived = arrays
        self._entries.clear()

    def flagged_bins(self, name: str) -> np.ndarray:
        """What `own_bins` gave each chunk, on `self.bins`. The caller says what it depends on."""
        return self._bins_by_block(name, lambda chunk: self._array(chunk, name))

    def bins_in(self, block: int) -> tuple[slice, slice]:
        """The rows and columns of `self.bins` that are in one of the nine blocks."""
        return _WINDOWS[block - self.chunk.block]

    def once_a_block(self, name: str, work: Callable[[], Result]) -> Result:
        """The result of `work`, which is the same for all the block's chunks, so a process does it once.

        The caller says what it depends on.
        """
        if self.chunk.split == 1:
            return work()
        with _SHARING:
            lock, results = _shared_by_chunks(self._store.folder, self.chunk.block, name)
        with lock:
            if not results:
                results.append(work())
            return results[0]

    def depend_within(self, radius: float) -> None:
        """Record that each place's result would change with the points within `radius` metres of it."""
        self.looked = enclosing([self.looked, padded(self.bounds, radius)])
        self.radius = max(self.radius, radius)

    def depend_on(self, bounds: Bounds) -> None:
        """Record that the result would change with the points in `bounds`, so that a rerun notices."""
        self.looked, self.radius = enclosing([self.looked, bounds]), math.inf

    def tally(self) -> dict[str, int]:
        return {
            name.removeprefix(TALLY): int(count) for name, count in self.own.items() if name.startswith(TALLY)
        }

    def _bins_by_block(self, name: str, own_bins: Callable[[Chunk], np.ndarray]) -> np.ndarray:
        flags = np.zeros(self.bins.shape, bool)
        for block, split in self._splits.items():
            known, in_block = _known_flags(self._store.folder, block), flags[self.bins_in(block)]
            if name in known:
                in_block[:] = known[name]
                continue
            for chunk in chunks_of(block, split):
                in_block[chunk.window] = own_bins(chunk)
            known[name] = in_block.copy()
        return flags

    def _raster(self, name: str, grid: Grid, blank: np.ndarray | None = None) -> np.ndarray:
        values = np.full(grid.shape, np.nan, np.float32) if blank is None else blank
        for chunk, _ in self._chunks(self._bins_under(grid.bounds)):
            ours, theirs = overlap(grid, Grid.centred_in(chunk.bounds, grid.width))
            if (held := self._array(chunk, name)).size:
                values[ours] = held[theirs]
        return values

    def _array(self, chunk: Chunk, name: str) -> np.ndarray:
        """One array of `_entry`, without opening the scratch files of the stages before its own."""
        if chunk in self._entries or self._derived:
            return self._entry(chunk)[name]
        entries = (self._store.get(f"{stage}-{chunk.name}") for stage in reversed(self._stages))
        return next(entry[name] for entry in entries if name in entry)

    def _entry(self, chunk: Chunk) -> Entry:
        if chunk not in self._entries:
            if len(self._entries) >= _MOST_OPEN:
                self._entries.clear()
            entry: Arrays = {}
            name = chunk.name
            for stage in self._stages:
                entry |= self._store.get(f"{stage}-{name}")
            self._entries[chunk] = entry | self._derived(chunk, entry) if self._derived else entry
        return self._entries[chunk]

    def _bins_under(self, bounds: Bounds) -> np.ndarray:
        bins = np.zeros(self.bins.shape, bool)
        bins[overlap(self.bins, Grid.covering(bounds, BIN))[0]] = True
        return bins

    def _chunks(self, bins: np.ndarray) -> list[tuple[Chunk, np.ndarray]]:
        """The chunks with flagged bins, the view's own first, each with the flags of its block."""
        found: list[tuple[Chunk, np.ndarray]] = []
        for block, split in self._splits.items():
            if not np.count_nonzero(flags := bins[self.bins_in(block)]):
                continue
            places = [[0, 0]]
            if split > 1:
                places = np.argwhere(flags.reshape(split, -1, split, BINS // split).any(axis=(1, 3))).tolist()
            found += [(Chunk(block, split, *place), flags) for place in places]
        return sorted(found, key=lambda pair: pair[0] != self.chunk)

    def _select(self, bins: np.ndarray, bounds: Bounds, fields: Sequence[str], where: str) -> Cloud:
        chosen = [
            (chunk, Picks.flagged(self._entry(chunk), where, flags, _limits(chunk, bounds)))
            for chunk, flags in self._chunks(bins)
        ]
        return self._gathered(chosen, fields)

    def _gathered(self, chosen: list[tuple[Chunk, Picks]], fields: Sequence[str]) -> Cloud:
        total, start = sum(picks.count for _, picks in chosen), 0
        columns: dict[str, np.ndarray] = {}
        for chunk, picks in (pair for pair in chosen if pair[1].count):
            entry, corner = self._entry(chunk), bins_of(chunk.block)
            origins = {"x": (corner.west, 1), "y": (corner.north, -1)}
            place = slice(start, start + picks.count)
            for name in set(fields):
                values = entry[name]
                kind = np.dtype(float) if name in _IN_STEPS else values.dtype
                if name not in columns:
                    columns[name] = np.empty((total, *values.shape[1:]), kind)
                elif kind != columns[name].dtype:  # files may differ in the type of an extra field
                    columns[name] = columns[name].astype(np.result_type(kind, columns[name]))
                if name in _IN_STEPS:
                    picks.copy_metres(values, *origins.get(name, (0, 1)), columns[name][place])
                else:
                    picks.copy(values, columns[name][place])
            start = place.stop
        return Cloud({name: columns[name] if total else self._empty(name) for name in fields}, self.frame)

    def _empty(self, name: str) -> np.ndarray:
        return np.empty(0, float if name in _IN_STEPS or name not in self.own else self.own[name].dtype)


def _limits(chunk: Chunk, bounds: Bounds) -> np.ndarray | None:
    """The `limits` for `Picks.flagged`."""
    west, south, east, north = bounds
    left, bottom, right, top = chunk.bounds
    if west <= left and south <= bottom and right <= east and top <= north:
        return None
    corner = bins_of(chunk.block)
    edges = [west - corner.west, east - corner.west, corner.north - north, corner.north - south]
    return np.array([math.ceil(edge * STEPS_PER_METRE - 1e-3) for edge in edges], np.int64)


def _bins_with(entry: Entry, flags: np.ndarray | None) -> np.ndarray:
    """Flag the bins of its block in which a chunk has a flagged point; with no `flags`, any point."""
    counts, bins = entry["run_counts"], np.zeros(BINS * BINS, bool)
    if flags is None:
        bins[entry["run_bins"]] = True
    elif len(counts):
        bins[entry["run_bins"][np.logical_or.reduceat(flags, np.cumsum(counts) - counts)]] = True
    return bins.reshape(BINS, BINS)


@lru_cache(maxsize=256)
def _known_flags(scratch: Path, block: int) -> dict[str, np.ndarray]:
    """Shared by a process's tasks: each of a dense block's 256 chunks would otherwise read 2,304 others."""
    return {}


@lru_cache(maxsize=4)
def _shared_by_chunks(scratch: Path, block: int, name: str) -> tuple[threading.Lock, list[Any]]:
    return threading.Lock(), []
