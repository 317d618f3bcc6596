"""Picking some of a chunk's stored points, and copying their values out."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from silvarum.geo.grid import STEPS_PER_METRE
from silvarum.kernels import lean_kernel, unsigned

Entry = Mapping[str, np.ndarray]
_STRETCH = 128  # points; where all or none of so many are picked, the processor takes several at a time
_FEW_LEFT_OUT = 0.02  # up to this share, copying the stretches between them beats copying point by point


@dataclass(frozen=True, slots=True)
class Picks:
    """`count` points: those at the rising int32 `positions` or, if `inverse`, all the others."""

    positions: np.ndarray
    count: int
    inverse: bool = False

    @classmethod
    def at(cls, positions: np.ndarray) -> Picks:
        return cls(positions.astype(np.int32, copy=False), len(positions))

    @classmethod
    def all_of(cls, count: int) -> Picks:
        return cls(np.empty(0, np.int32), count, inverse=True)

    @classmethod
    def flagged(cls, entry: Entry, where: str, bins: np.ndarray, limits: np.ndarray | None) -> Picks:
        """The points flagged by `where` in the flagged `bins` of their block, and within the `limits`.

        Those are the steps of the west, east, north and south edges; None if they hold the whole chunk.
        """
        flags, counts = entry[where], entry["run_counts"]
        wanted = bins.ravel()[entry["run_bins"]]
        if limits is None and wanted.all():
            count = int(np.count_nonzero(flags))
            if len(flags) - count <= _FEW_LEFT_OUT * len(flags):
                return cls(np.flatnonzero(~flags).astype(np.int32), count, inverse=True)
            return cls.at(np.flatnonzero(flags))
        if limits is None:
            limits = np.array([-1, 1, -1, 1]) * 2**31
        positions = np.empty(counts[wanted].sum() + 1, np.int32)
        return cls.at(positions[: _pick(counts, wanted, entry["x"], entry["y"], flags, limits, positions)])

    def copy(self, values: np.ndarray, into: np.ndarray) -> None:
        if self.inverse and values.dtype == into.dtype:
            size = values.nbytes // len(values)
            _copy_between(values.view(np.uint8).ravel(), size, self.positions, into.view(np.uint8).ravel())
        elif self.inverse:
            into[:] = np.delete(values, self.positions, axis=0)
        elif values.ndim == values.itemsize == into.itemsize == 1:
            _take_bytes(values.view(np.uint8), self.positions, into.view(np.uint8))
        else:
            into[:] = values.take(self.positions, axis=0)

    def copy_metres(self, steps: np.ndarray, origin: float, sign: float, into: np.ndarray) -> None:
        """From whole steps, counted from `origin` metres in the direction of `sign`."""
        copy = _metres_between if self.inverse else _take_metres
        copy(steps, self.positions, float(origin * STEPS_PER_METRE), float(sign), into)


def flagged_extent(entry: Entry, where: str) -> tuple[int, int, int, int]:
    """The least and greatest steps of x, and then of y, of the flagged points. There must be some."""
    return _extent(entry["x"], entry["y"], entry[where])


@lean_kernel
def _pick(
    run_counts: np.ndarray,
    wanted: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    flags: np.ndarray,
    limits: np.ndarray,
    picks: np.ndarray,
) -> int:
    box = limits[0], limits[1], limits[2], limits[3]
    start = picked = np.uint64(0)  # unsigned positions spare numba's check for negative ones
    for run in range(len(run_counts)):
        stop = start + np.uint64(run_counts[run])
        for first in range(start, stop if wanted[run] else start, unsigned(_STRETCH)):
            end, count = min(first + unsigned(_STRETCH), stop), unsigned(0)
            for point in range(first, end):
                count += unsigned(_is_inside(x[point], y[point], box) & flags[point])
            if count == end - first:
                for step in range(count):
                    picks[picked + step] = first + step
                picked += count
            elif count:
                for point in range(first, end):
                    picks[picked] = point
                    picked += unsigned(_is_inside(x[point], y[point], box) & flags[point])
        start = stop
    return int(picked)


@lean_kernel
def _is_inside(x: int, y: int, box: tuple[int, int, int, int]) -> bool:
    west, east, top, bottom = box
    return (x >= west) & (x < east) & (y >= top) & (y < bottom)


@lean_kernel
def _take_metres(
    steps: np.ndarray, picks: np.ndarray, origin: float, sign: float, metres: np.ndarray
) -> None:
    for first in range(0, len(picks), _STRETCH):
        ours, into = picks[first : first + _STRETCH], metres[first : first + _STRETCH]
        if ours[-1] - ours[0] == len(ours) - 1:
            in_a_row = steps[ours[0] :]
            for point in range(len(into)):
                into[point] = in_a_row[point]
        else:
            for point in range(len(into)):
                into[point] = steps[unsigned(ours[point])]
        for point in range(len(into)):
            into[point] = (origin + sign * into[point]) / STEPS_PER_METRE


@lean_kernel
def _metres_between(
    steps: np.ndarray, left_out: np.ndarray, origin: float, sign: float, metres: np.ndarray
) -> None:
    start = 0
    for gaps in range(len(left_out) + 1):
        stop = left_out[gaps] if gaps < len(left_out) else len(steps)
        stretch, into = steps[start:stop], metres[start - gaps :]
        for point in range(len(stretch)):
            into[point] = (origin + sign * stretch[point]) / STEPS_PER_METRE
        start = stop + 1


@lean_kernel
def _take_bytes(values: np.ndarray, picks: np.ndarray, into: np.ndarray) -> None:
    """NumPy's `take` would first widen the picks to eight bytes each."""
    for point in range(len(picks)):
        into[point] = values[unsigned(picks[point])]


@lean_kernel
def _copy_between(values: np.ndarray, size: int, left_out: np.ndarray, copies: np.ndarray) -> None:
    """Both are bytes, `size` to a point."""
    start = 0
    for gaps in range(len(left_out) + 1):
        stop = left_out[gaps] if gaps < len(left_out) else len(values) // size
        stretch, into = values[start * size : stop * size], copies[(start - gaps) * size :]
        for place in range(len(stretch)):
            into[place] = stretch[place]
        start = stop + 1


@lean_kernel
def _extent(x: np.ndarray, y: np.ndarray, flags: np.ndarray) -> tuple[int, int, int, int]:
    most, least = np.int32(2**31 - 1), np.int32(-(2**31))
    west, east, top, bottom = most, least, most, least
    for point in range(len(x)):
        across, down, counts = x[point], y[point], flags[point]
        west, east = min(west, across if counts else most), max(east, across if counts else least)
        top, bottom = min(top, down if counts else most), max(bottom, down if counts else least)
    return int(west), int(east), int(top), int(bottom)
