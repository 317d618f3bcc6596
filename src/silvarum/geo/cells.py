"""Points by grid cell."""

import numpy as np

from silvarum.geo.grid import NUDGE, Grid
from silvarum.kernels import inline_kernel, lean_kernel, unsigned


def cell_numbers(grid: Grid, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each point's cell, counted row by row; -1 outside the grid."""
    cells = np.empty(len(x), np.int32)
    sizes = float(grid.west), float(grid.north), 1 / grid.width, 1 / grid.height
    _number_cells(x, y, *sizes, grid.rows, grid.columns, cells)
    return cells


def highest_by_cell(cells: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The greatest value in each of `count` cells; NaN in an empty one."""
    highest = np.full(count, -np.inf)
    _raise_to_highest(cells, values, highest)
    highest[highest == -np.inf] = np.nan
    return highest


def count_by_cell(cells: np.ndarray, count: int, weights: np.ndarray | None = None) -> np.ndarray:
    """The number of points in each of `count` cells, or the sum of their `weights`: flags or integers."""
    totals = np.zeros(count + 1, np.int64)
    _add_up(cells, np.ones(len(cells), bool) if weights is None else weights, totals)
    return totals[1:]


def top_point_by_cell(
    cells: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray, count: int
) -> np.ndarray:
    """The position of each cell's highest point, or -1. Ties go by x, then y, never by point order."""
    top = np.full(count, -1, np.int32)
    _find_top_points(cells, x, y, z, highest_by_cell(cells, z, count), top)
    return top


def chain_by_cell(cells: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Linked lists: each cell's first point, and each point's next in its cell. -1 ends a list."""
    first = np.full(count, -1, np.int32)
    following = np.empty(len(cells), np.int32)
    _chain(cells, first, following)
    return first, following


@inline_kernel
def outranks(x: np.ndarray, y: np.ndarray, z: np.ndarray, point: int, other: int) -> bool:
    """Whether `point` is higher than `other`; at equal heights, further west, then further south."""
    if z[point] != z[other]:
        return z[point] > z[other]
    return x[point] < x[other] or (x[point] == x[other] and y[point] < y[other])


@lean_kernel
def _number_cells(
    x: np.ndarray,
    y: np.ndarray,
    west: float,
    north: float,
    per_width: float,
    per_height: float,
    rows: int,
    columns: int,
    cells: np.ndarray,
) -> None:
    for point in range(len(x)):
        row = (north - y[point]) * per_height + NUDGE
        column = (x[point] - west) * per_width + NUDGE
        inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        cells[point] = np.int32(row) * columns + np.int32(column) if inside else -1


@lean_kernel
def _raise_to_highest(cells: np.ndarray, values: np.ndarray, highest: np.ndarray) -> None:
    for point in range(len(cells)):
        cell = cells[point]
        if cell >= 0:
            highest[unsigned(cell)] = max(highest[unsigned(cell)], values[point])


@lean_kernel
def _add_up(cells: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    for point in range(len(cells)):
        totals[unsigned(cells[point] + 1)] += weights[point]


@lean_kernel
def _find_top_points(
    cells: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray, highest: np.ndarray, top: np.ndarray
) -> None:
    for point in range(len(cells)):
        cell = unsigned(cells[point])
        if (
            cells[point] >= 0
            and z[point] == highest[cell]
            and (top[cell] < 0 or outranks(x, y, z, point, top[cell]))
        ):
            top[cell] = point


@lean_kernel
def _chain(cells: np.ndarray, first: np.ndarray, following: np.ndarray) -> None:
    for point in range(len(cells)):
        if cells[point] >= 0:
            following[point] = first[cells[point]]
            first[cells[point]] = point
