"""A cloud seen from above: the highest point of each square metre, and the levels filled under it.

One quick pass over the points makes it, and the searches for structures then read nothing else.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from silvarum.geo.grid import STEPS_PER_METRE
from silvarum.kernels import inline_kernel, lean_kernel, unsigned

CELL = 250 / 256  # metres: a whole number of these fits any chunk of work
STANDING = 2.0  # metres: what is lower is never canopy
_STEPS_A_QUAD = round(4 * CELL * STEPS_PER_METRE)  # one cell is not a whole number of steps
_METRE = 1 / STEPS_PER_METRE
_signed: Any = np.int64
_POSITION = 2**32 - 1
TOP = np.dtype(
    [
        ("levels", np.uint64),  # a bit for each metre of height that holds a point; 0 in an empty cell
        ("z", np.int32),
        ("height", np.int32),
        ("east", np.int16),  # from the cell's north-west corner
        ("south", np.int16),
        ("passed", np.int32),  # whether the pulse went on to a later return
    ]
)


class Steps(NamedTuple):
    """Points in whole steps; x and y run east and south from a corner of some cell."""

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    height: np.ndarray
    return_number: np.ndarray
    number_of_returns: np.ndarray
    kept: np.ndarray


def overview_of(points: Steps, first: tuple[int, int], shape: tuple[int, int]) -> np.ndarray:
    """A `TOP` for each cell of a grid that holds the points, and starts at row and column `first`."""
    tops = np.zeros(shape, TOP)
    found = np.zeros((tops.size, 2), np.int64)
    found[:, 1] = np.iinfo(np.int64).min
    _find_highest(points, first, shape[1], found)
    _describe(points, found, tops.ravel())
    return tops


@lean_kernel
def cell_of(steps: int) -> int:
    return _signed(unsigned(steps) * unsigned(4) // unsigned(_STEPS_A_QUAD))


@lean_kernel
def level_of(height: int) -> int:
    return min(_signed(unsigned(max(height, 0)) // unsigned(STEPS_PER_METRE)), 63)


@lean_kernel
def has_levels(levels: int, low: int, high: int) -> bool:
    """Whether any level from `low` to `high` holds a point."""
    low, high = max(low, 0), min(high, 63)
    return high >= low and (levels << unsigned(63 - high)) >> unsigned(63 - high + low) != 0


@lean_kernel
def is_solid(top: np.void, depth: int) -> bool:
    """Whether a cell's pulses all end within about `depth` metres of its top."""
    return not top["passed"] and not has_levels(top["levels"], 0, level_of(top["height"]) - depth - 1)


@lean_kernel
def height_of(top: np.void) -> float:
    return top["height"] * _METRE


@lean_kernel
def offset(top: np.void, other: np.void, rows: int, columns: int) -> tuple[float, float, float]:
    """Metres east, south and up, from one top to another that is `rows` and `columns` away."""
    return (
        columns * CELL + (other["east"] - top["east"]) * _METRE,
        rows * CELL + (other["south"] - top["south"]) * _METRE,
        (other["z"] - top["z"]) * _METRE,
    )


@lean_kernel
def window(tops: np.ndarray, row: int, column: int, radius: int) -> tuple[range, range]:
    """The rows and columns within `radius` cells."""
    return (
        range(max(row - radius, 0), min(row + radius + 1, tops.shape[0])),
        range(max(column - radius, 0), min(column + radius + 1, tops.shape[1])),
    )


@lean_kernel
def telling_radius(tops: np.ndarray, row: int, column: int) -> int:
    """The cells to either side that it takes to hold eight tops; 0 if the scan is too sparse for that."""
    for radius in range(1, 5):
        rows, columns = window(tops, row, column, radius)
        count = 0
        for r in rows:
            for c in columns:
                count += tops[r, c]["levels"] != 0
        if count >= 8:
            return radius
    return 0


class Facet(NamedTuple):
    """A plane, in metres from one top, and the scatter of the tops that it was fitted to."""

    rise: float
    east: float  # slopes
    south: float
    scatter: float


@lean_kernel
def misfit(plane: Facet, x: float, y: float, z: float) -> float:
    return z - plane.rise - plane.east * x - plane.south * y


@lean_kernel
def fit_facet(tops: np.ndarray, row: int, column: int, radius: int, near: Facet, within: float) -> Facet:
    """The least-squares plane of a window's tops; only of those `within` metres of the plane `near`."""
    count = 0
    sx = sy = sz = xx = xy = yy = xz = yz = zz = 0.0
    rows, columns = window(tops, row, column, radius)
    for r in rows:
        for c in columns:
            x, y, z = offset(tops[row, column], tops[r, c], r - row, c - column)
            if tops[r, c]["levels"] and abs(misfit(near, x, y, z)) <= within:
                count, sx, sy, sz = count + 1, sx + x, sy + y, sz + z
                xx, xy, yy, xz, yz, zz = (
                    xx + x * x,
                    xy + x * y,
                    yy + y * y,
                    xz + x * z,
                    yz + y * z,
                    zz + z * z,
                )
    xx, xy, yy = xx - sx * sx / count, xy - sx * sy / count, yy - sy * sy / count
    xz, yz, zz = xz - sx * sz / count, yz - sy * sz / count, zz - sz * sz / count
    spread = xx * yy - xy * xy
    if count < 5 or not spread > (0.2 * count) ** 2:  # they lie along a line
        return Facet(0.0, 0.0, 0.0, math.inf)
    east, south = (xz * yy - yz * xy) / spread, (yz * xx - xz * xy) / spread
    scatter = math.sqrt(max(zz - east * xz - south * yz, 0.0) / (count - 3))
    return Facet((sz - east * sx - south * sy) / count, east, south, scatter)


@lean_kernel
def facet_at(tops: np.ndarray, row: int, column: int, radius: int) -> Facet:
    """The least-squares plane of all of a window's tops."""
    return fit_facet(tops, row, column, radius, Facet(0.0, 0.0, 0.0, 0.0), math.inf)


@lean_kernel
def _find_highest(points: Steps, first: tuple[int, int], columns: int, found: np.ndarray) -> None:
    """A row of `found` has a cell's levels, and its highest point: z, shifted by 32 bits, plus position."""
    x, y, z, height, kept = points.x, points.y, points.z, points.height, points.kept
    for point in range(unsigned(len(x))):
        if kept[point]:
            cell = unsigned((cell_of(y[point]) - first[0]) * columns + cell_of(x[point]) - first[1])
            best, own = found[cell, 1], np.int64(z[point]) << 32 | _signed(point)
            found[cell, 0] |= 1 << level_of(height[point])
            found[cell, 1] = max(best, own)
            if best >> 32 == z[point]:  # ties go by place, never by the points' order
                found[cell, 1] = (
                    own if _rank(points, _signed(point)) < _rank(points, best & _POSITION) else best
                )


@inline_kernel
def _rank(points: Steps, point: int) -> tuple[int, int, bool]:
    return points.x[point], points.y[point], 0 < points.return_number[point] < points.number_of_returns[point]


@lean_kernel
def _describe(points: Steps, found: np.ndarray, tops: np.ndarray) -> None:
    for cell in range(len(tops)):
        if found[cell, 0]:
            top, point = tops[cell], found[cell, 1] & _POSITION
            x, y, top["passed"] = _rank(points, point)
            top["levels"], top["z"], top["height"] = found[cell, 0], points.z[point], points.height[point]
            top["east"] = x - cell_of(x) * _STEPS_A_QUAD // 4
            top["south"] = y - cell_of(y) * _STEPS_A_QUAD // 4
