"""How far up and down the landscape reaches, from a cloud's vertical profile in each column.

Levels are whole metres of elevation. A column is judged by its window: itself and the eight around it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from silvarum.geo.grid import Grid
from silvarum.kernels import kernel, unsigned

COLUMN = 5.0  # metres wide
WIDEST_GAP = 90  # metres of empty air: more than lies under any crown
_WIDE_GAP = 60  # only a giant stands over more
_TALL = 25  # metres: a crown above this may have boughs that pass for birds
_FAR = 20_000  # metres; levels stop here, so that an absurd elevation costs no memory
_FEWEST = 10  # points in a window; fewer tell nothing
_CROWN_DEPTH, _GIANT_DEPTH, _FLOOR_DEPTH, _FLOOR_GAP = 10, 30, 4, 3  # metres
_FLOCK = 60  # points
_ALL = 9  # the row of a window's profiles that sums its columns


class Limits(NamedTuple):
    """Elevations for each column; infinite where none of its points passes them."""

    ceiling: np.ndarray  # from here up, points hang in the air
    floor: np.ndarray  # under this, a few points are cut off from the rest
    crowns: (
        np.ndarray
    )  # the top of an emergent crown beside the column, whose rim is too thin to hold itself up


def window_offsets(grid: Grid) -> np.ndarray:
    """What to add to a cell's number to reach each cell of its window."""
    return np.add.outer(np.arange(-1, 2) * grid.columns, np.arange(-1, 2)).ravel()


def find_limits(grid: Grid, cells: np.ndarray, z: np.ndarray) -> Limits:
    """The limits in each cell of a grid whose rim is empty."""
    count = grid.rows * grid.columns
    lows = np.full(count, _FAR)
    highs = np.full(count, -_FAR)
    levels = np.empty(len(z), np.int16)
    _find_levels(cells, z, levels, lows, highs)
    # Each column's tallies run from its lowest level to its highest, and follow the last column's.
    depths = np.maximum(highs - lows + 1, 0)
    starts = np.cumsum(depths) - depths
    tallies = np.zeros(depths.sum() + 1, np.int64)
    _tally_levels(cells, levels, starts - lows + 1, tallies)
    running = np.cumsum(tallies)
    sizes = running[starts + depths] - running[starts]

    judged, offsets = np.flatnonzero(depths), window_offsets(grid)
    judged = judged[sizes[judged + offsets[:, None]].sum(axis=0) >= _FEWEST]
    windows = judged + offsets[:, None]
    outlines = _outline(lows[windows], highs[windows], sizes[windows])
    found = np.empty((3, len(judged)), np.int64)
    work = np.empty((_ALL + 1, int(highs.max() - lows.min()) + 4 * _CROWN_DEPTH), np.int64)
    _judge(windows, outlines, lows, depths, starts, running, work, found)

    limits = Limits(np.full(count, np.inf), np.full(count, -np.inf), np.full(count, -np.inf))
    limits.ceiling[judged] = np.where(found[0] <= highs[judged], found[0], np.inf)
    limits.floor[judged] = np.where(found[1] > lows[judged], found[1], -np.inf)
    emergent = np.flatnonzero(found[2] > -_FAR)
    np.maximum.at(limits.crowns, windows[:, emergent].ravel(), np.tile(found[2, emergent], len(offsets)))
    return limits


def _outline(lows: np.ndarray, highs: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each window: its lowest and highest level, two levels that are surely real, and its filled columns.

    A well-filled column is not all noise, so the highest of their bottoms and the lowest of their tops are
    real. That keeps both sides of a cliff.
    """
    filled = (sizes >= 2) & (4 * sizes >= sizes.mean(axis=0))
    real_high = np.where(filled, lows, -_FAR).max(axis=0)
    real_low = np.where(filled, highs, _FAR).min(axis=0)
    return np.array(
        [lows.min(axis=0), highs.max(axis=0), real_high, real_low, np.count_nonzero(sizes, axis=0)]
    )


@kernel
def _find_levels(
    cells: np.ndarray, z: np.ndarray, levels: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> None:
    for point in range(len(z)):
        levels[point] = np.int32(np.floor(min(max(z[point], -_FAR), _FAR)))
    for point in range(len(z)):
        level, cell = levels[point], unsigned(cells[point])
        if (
            level < lows[cell] or level > highs[cell]
        ):  # seldom, so that no point waits for the last one's store
            lows[cell], highs[cell] = min(lows[cell], level), max(highs[cell], level)


@kernel
def _tally_levels(cells: np.ndarray, levels: np.ndarray, origins: np.ndarray, tallies: np.ndarray) -> None:
    for point in range(len(cells)):
        tallies[unsigned(origins[unsigned(cells[point])] + levels[point])] += 1


@kernel
def _judge(
    windows: np.ndarray,
    outlines: np.ndarray,
    lows: np.ndarray,
    depths: np.ndarray,
    starts: np.ndarray,
    running: np.ndarray,
    under: np.ndarray,
    found: np.ndarray,
) -> None:
    """`under[column, level]` counts a window's points under a level, from a base with room to spare."""
    for window in range(windows.shape[1]):
        base = outlines[0, window] - _CROWN_DEPTH
        last, columns = outlines[1, window] - base, outlines[4, window]
        levels = last + 2 * _CROWN_DEPTH
        for level in range(levels):
            under[_ALL, level] = 0
        for column in range(_ALL):
            cell = windows[column, window]
            start, first, depth = starts[cell], lows[cell] - base, depths[cell]
            before = running[start]
            for level in range(levels):
                count = running[unsigned(start + min(max(level - first, 0), depth))] - before
                under[column, level] = count
                under[_ALL, level] += count
        layer = _lowest_layer(under, last, columns)
        ceiling, crown = _ceiling(under, max(layer, outlines[2, window] - base), last, columns)
        found[0, window], found[2, window] = base + ceiling, base + crown if crown else -_FAR
        found[1, window] = base + _floor(under, min(layer, outlines[3, window] - base), last)


@kernel
def _lowest_layer(under: np.ndarray, last: int, columns: int) -> int:
    """A level in the lowest layer that spreads over most of a window: the ground, if any can be seen."""
    total = under[_ALL, last + 1]
    for level in range(_CROWN_DEPTH, last + 1):
        top = level + _FLOOR_DEPTH
        count = under[_ALL, top] - under[_ALL, level]
        alone = count == under[_ALL, top + _CROWN_DEPTH] - under[_ALL, level - _CROWN_DEPTH]
        if under[_ALL, level + 1] > under[_ALL, level] and (alone or count >= 0.015 * total):
            spread = 0
            for column in range(_ALL):
                spread += under[column, top] > under[column, level]
            if 2 * spread > columns:
                return level
    middle = 0
    while 2 * under[_ALL, middle + 1] < total:
        middle += 1
    return middle


@kernel
def _ceiling(under: np.ndarray, solid: int, last: int, columns: int) -> tuple[int, int]:
    """Climb from a solid level. The more pulses something stops, the wider the gap that it may stand over.

    Returns the ceiling, and the top of a large, high crown, or 0.
    """
    total = under[_ALL, last + 1]
    kept = solid
    start = solid
    is_emergent = False
    for level in range(solid + 1, last + 1):
        if under[_ALL, level + 1] == under[_ALL, level]:
            continue
        count = under[_ALL, level + _CROWN_DEPTH] - under[_ALL, level]
        crown_area = count / total * columns * COLUMN**2
        # A giant's crown stops many of the pulses. So may a flock or a fog bank, but those are shallow.
        whole = under[_ALL, min(level + _GIANT_DEPTH, last + 1)]
        upper = whole - under[_ALL, level + _CROWN_DEPTH // 2]
        crown = whole - under[_ALL, level]
        is_large = 2 * crown >= total or (5 * crown >= total and crown > _FLOCK)
        is_giant = level - start <= WIDEST_GAP and is_large and 5 * upper >= crown and count >= 3
        if is_giant or level - solid <= min(10 + 7 * math.sqrt(crown_area), _WIDE_GAP):
            kept, busiest = level, 0
            for column in range(_ALL):
                busiest = max(busiest, under[column, level + _CROWN_DEPTH] - under[column, level])
            # Haze is thin and even, and carries nothing. A snag is thin too, but stands in one place.
            if count >= 0.03 * total or (busiest >= 3 and 2 * busiest >= count + 1):
                is_emergent |= is_large and level - start > _TALL
                solid = level
    return kept + 1, solid + 1 if is_emergent else 0


@kernel
def _floor(under: np.ndarray, level: int, last: int) -> int:
    """Descend from a real level to the first gap with only a few points beneath it."""
    few = 0.1 * under[_ALL, last + 1]
    while under[_ALL, level] > few or under[_ALL, level] > under[_ALL, level - _FLOOR_GAP]:
        level -= 1
    return level
