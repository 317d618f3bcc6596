"""Canopy height models. Each takes points with `height`, and returns heights on a grid, NaN for nodata."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np

from silvarum.errors import InputError, require_range
from silvarum.geo.cells import cell_numbers, highest_by_cell, top_point_by_cell
from silvarum.geo.grid import Grid
from silvarum.geo.tin import Tin
from silvarum.kernels import inline_kernel, kernel, lean_kernel, unsigned
from silvarum.points.cloud import Cloud


@dataclass(frozen=True)
class Highest:
    """The highest point in each cell.

    >>> import silvarum as sv
    >>> chm = sv.canopy_model(sv.read("plot.laz"), 0.5, sv.Highest())
    """

    fields: ClassVar = ("height",)

    def buffer(self, resolution: float) -> float:
        """How far beyond a cell's centre the points that it depends on can lie."""
        return resolution

    def __call__(self, cloud: Cloud, grid: Grid) -> np.ndarray:
        cells = cell_numbers(grid, cloud.x, cloud.y)
        return highest_by_cell(cells, cloud["height"], grid.rows * grid.columns).reshape(grid.shape)


@dataclass(frozen=True)
class Filled:
    """The highest points, with no pits or holes. No height is lowered, and none is below the ground.

    A pit is a cell more than `depth` below the median of those around it, and is raised to that. Holes
    up to twice `reach` wide are filled from their rims. A wider one had no returns, and stays nodata.

    It is the default. Both settings are in metres.

    >>> import silvarum as sv
    >>> chm = sv.canopy_model(sv.read("plot.laz"), 0.5, sv.Filled(depth=2))
    """

    depth: float = 1.0
    reach: float = 5.0
    fields: ClassVar = ("height",)
    pit_passes: ClassVar = 4  # raising a pit can leave its neighbour one

    def __post_init__(self) -> None:
        require_range(self, depth=(0, math.inf), reach=(0, 100))

    def buffer(self, resolution: float) -> float:
        return (self._margin(resolution) + 1) * resolution

    def __call__(self, cloud: Cloud, grid: Grid) -> np.ndarray:
        margin, passes = self._margin(grid.width), self._hole_passes(grid.width)
        heights = np.maximum(Highest()(cloud, grid.padded(margin)), 0)
        heights = _without_holes(heights, passes)
        for _ in range(self.pit_passes):
            heights = _raise_pits(heights, self.depth, heights.copy())
        # The last pass may itself have left one. Raising it only to its lowest neighbour makes no more.
        rows, columns = grid.shape
        shifts = [(margin + down - 1, margin + across - 1) for down, across in np.ndindex(3, 3)]
        views = [heights[row : row + rows, column : column + columns] for row, column in shifts]
        own, lowest = views.pop(4), reduce(np.fmin, views)
        return np.where(lowest > own + self.depth, lowest, own)

    def _hole_passes(self, resolution: float) -> int:
        return math.ceil(self.reach / resolution)

    def _margin(self, resolution: float) -> int:
        return 2 * self._hole_passes(resolution) + self.pit_passes + 1


@dataclass(frozen=True)
class PitFree:
    """The highest of TINs through the first returns above each threshold (Khosravipour et al. 2014).

    As in the paper, each cell's highest return is used, and triangles above the lowest layer may have no
    edge over `max_edge`: by default three cells, and at least 1.5 m. Triangles whose circumcircle is
    wider than twice `reach` span a hole, and are left out. A cell in no triangle gets its highest point.

    All settings are in metres.

    >>> import silvarum as sv
    >>> chm = sv.canopy_model(sv.read("plot.laz"), 0.5, sv.PitFree(thresholds=(0, 5, 10, 20), max_edge=2))
    """

    thresholds: tuple[float, ...] = (0, 2, 5, 10, 15, 20, 25, 30, 35, 40, 50, 60, 70, 80)
    max_edge: float | None = None
    reach: float = 10.0
    fields: ClassVar = ("height", "return_number")

    def __post_init__(self) -> None:
        require_range(self, reach=(0, 100))
        if not len(self.thresholds) or (self.max_edge is not None and not self.max_edge > 0):
            raise InputError("PitFree needs at least one threshold, and a max_edge above 0 metres.")

    def buffer(self, resolution: float) -> float:
        return 2 * max(self.reach, 2 * resolution) + 2 * resolution

    def __call__(self, cloud: Cloud, grid: Grid) -> np.ndarray:
        wider = grid.padded(math.ceil(self.buffer(grid.width) / grid.width))
        cells = cell_numbers(wider, cloud.x, cloud.y)
        cells[cloud["return_number"] > 1] = -1
        top = top_point_by_cell(cells, cloud.x, cloud.y, cloud["height"], wider.rows * wider.columns)
        x, y, height = (cloud[name][top[top >= 0]] for name in ("x", "y", "height"))
        at_x, at_y = (centres.ravel() for centres in np.meshgrid(*grid.centres()))
        # From the top down, each layer's TIN is the one before with more points.
        tin, ceiling = Tin(x[:0], y[:0], height[:0], wider.bounds), np.inf
        heights = np.full(len(at_x), np.nan)
        for threshold in sorted(self.thresholds, reverse=True):
            lowest = threshold == min(self.thresholds)
            layer = (height >= (-np.inf if threshold <= 0 else threshold)) & (height < ceiling)
            if layer.any() or lowest:
                tin.add(x[layer], y[layer], height[layer].clip(0))
                max_edge = math.inf if lowest else self.max_edge or max(1.5, 3 * grid.width)
                surface = tin.interpolate(at_x, at_y, max_edge, max(self.reach, 2 * grid.width))
                heights = np.fmax(heights, surface)
            ceiling = threshold
        heights = heights.reshape(grid.shape)
        return np.where(np.isnan(heights), Highest()(cloud, grid).clip(0), heights)


CanopyModel = Highest | Filled | PitFree
CANOPY_MODELS: dict[str, CanopyModel] = {"filled": Filled(), "highest": Highest(), "pitfree": PitFree()}


def _without_holes(heights: np.ndarray, passes: int) -> np.ndarray:
    """Fill the holes up to twice `passes` cells wide. Cells within that of the rim may be wrong."""
    beyond = empty = np.isnan(heights)
    for _ in range(passes):
        heights = _shrink_holes(heights, heights.copy())
        beyond = np.isnan(heights)
        if not beyond[1:-1, 1:-1].any():
            return heights
    # Take back what spread outwards, at the survey's edge and into wide holes.
    for _ in range(passes):
        beyond[1:] |= beyond[:-1]
        beyond[:-1] |= beyond[1:]
        beyond[:, 1:] |= beyond[:, :-1]
        beyond[:, :-1] |= beyond[:, 1:]
    heights[beyond & empty] = np.nan
    return heights


@kernel
def _shrink_holes(heights: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """Give each empty cell inside the rim the mean of its neighbours, if it has any."""
    for row in range(1, heights.shape[0] - 1):
        north, own, south, result = heights[row - 1], heights[row], heights[row + 1], filled[row]
        for west in range(len(own) - 2):  # every cell alike, so that many are worked at once
            total, count = _add_known(south, west, *_add_known(own, west, *_add_known(north, west, 0.0, 0.0)))
            result[west + 1] = total / count if math.isnan(own[west + 1]) else own[west + 1]
    return filled


@inline_kernel
def _add_known(row: np.ndarray, west: int, total: float, count: float) -> tuple[float, float]:
    """Add those of three cells that have a value to a total and a count."""
    for step in range(3):
        value = row[unsigned(west + step)]
        total += 0.0 if math.isnan(value) else value
        count += 0.0 if math.isnan(value) else 1.0
    return total, count


@kernel
def _raise_pits(heights: np.ndarray, depth: float, raised: np.ndarray) -> np.ndarray:
    """Raise each cell that is more than `depth` under the median of the nine around it to that median."""
    columns = heights.shape[1]
    low, middle, high, total = np.empty(columns), np.empty(columns), np.empty(columns), np.empty(columns)
    for row in range(1, heights.shape[0] - 1):
        north, own, south, result = heights[row - 1], heights[row], heights[row + 1], raised[row]
        # With each column of three sorted, the median needs no branch, so many are found at once.
        for column in range(columns):
            first, second, third = north[column], own[column], south[column]
            low[column] = min(first, second, third)
            middle[column] = _median_of_three(first, second, third)
            high[column] = max(first, second, third)
            total[column] = first + second + third
        for west in range(columns - 2):
            median = _median_of_three(
                max(low[west], low[west + 1], low[west + 2]),
                _median_of_three(middle[west], middle[west + 1], middle[west + 2]),
                min(high[west], high[west + 1], high[west + 2]),
            )
            result[west + 1] = median if median > own[west + 1] + depth else own[west + 1]
        for west in range(columns - 2):
            if math.isnan(total[west] + total[west + 1] + total[west + 2]) and not math.isnan(own[west + 1]):
                median = _median_of_known(heights, row, west + 1)
                result[west + 1] = median if median > own[west + 1] + depth else own[west + 1]
    return raised


@lean_kernel
def _median_of_three(first: float, second: float, third: float) -> float:
    return max(min(first, second), min(max(first, second), third))


@lean_kernel
def _median_of_known(heights: np.ndarray, row: int, column: int) -> float:
    """Of nine cells, the highest value that more than half of those with a value reach."""
    median = -np.inf
    for near in range(9):
        value = heights[row - 1 + near // 3, column - 1 + near % 3]
        reaching = known = 0
        for other in range(9):
            compared = heights[row - 1 + other // 3, column - 1 + other % 3]
            known += not math.isnan(compared)
            reaching += compared >= value
        if 2 * reaching > known:
            median = max(median, value)
    return median
