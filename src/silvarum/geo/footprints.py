"""A raster read over small areas: plots, and the cells of another grid."""

from __future__ import annotations

from typing import Literal

import numpy as np
import pyproj
import shapely

from silvarum.geo.coverage import centres_inside, coverage
from silvarum.geo.grid import Grid, bounds_of
from silvarum.geo.moves import reproject_points
from silvarum.geo.rasters import Raster, RasterFile
from silvarum.geo.resample import points_by_block, window_over

Reading = Literal["area", "centres"]

_BLOCK = 1024
_SHAPES_BLOCK = 256


def square_offsets(side: float, per_side: int) -> tuple[np.ndarray, np.ndarray]:
    """The x and y, from its centre, of points spread evenly over a square."""
    steps = ((np.arange(per_side) + 0.5) / per_side - 0.5) * side
    return np.tile(steps, per_side), np.repeat(steps, per_side)


def cell_values(
    raster: Raster | RasterFile, x: np.ndarray, y: np.ndarray, crs: pyproj.CRS | None
) -> np.ndarray:
    """The cell under each point, as (bands, *x.shape); NaN outside the raster."""
    east, north = reproject_points(x.ravel(), y.ravel(), crs, raster.crs)
    values = np.full((len(raster.names), x.size), np.nan, np.float32)
    for _, points in points_by_block(raster.grid, east, north, _BLOCK):
        part = raster.read(window_over(raster.grid, bounds_of(east[points], north[points]), margin=1))
        values[:, points] = part.values[:, *part.grid.locate(east[points], north[points])]
    return values.reshape(len(values), *x.shape)


def means_over(
    raster: Raster | RasterFile, shapes: np.ndarray, reading: Reading = "area"
) -> tuple[np.ndarray, np.ndarray]:
    """Each band's mean over small polygons in the raster's CRS, and the share of each that has a value.

    Both are (bands, shapes). Cells count by the area covered, or equally if their centre is inside; a
    polygon that holds no centre is read by area.
    """
    means = np.full((len(raster.names), len(shapes)), np.nan)
    known = np.zeros_like(means)
    x, y = shapely.get_coordinates(shapely.centroid(shapes)).T
    for _, near in points_by_block(raster.grid, x, y, _SHAPES_BLOCK):
        window = _around(raster.grid, shapely.total_bounds(shapes[near]))
        values = raster.read(window).values.reshape(len(raster.names), -1).T
        weights = coverage(shapes[near], window)
        if reading == "centres":
            inside = centres_inside(shapes[near], window)
            weights = inside + weights.multiply(inside.sum(axis=1)[:, None] == 0)
        filled = weights @ np.isfinite(values).astype(float)
        means[:, near] = (weights @ np.nan_to_num(values) / np.where(filled > 0, filled, np.nan)).T
        known[:, near] = filled.T / weights.sum(axis=1)
    return means, known


def _around(grid: Grid, bounds: np.ndarray) -> Grid:
    """The window that holds `bounds`, reaching beyond the grid where they do."""
    rows, columns = grid.locate(bounds[[0, 2]], bounds[[3, 1]])
    return grid.window(int(rows[0]), int(columns[0]), int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1)
