"""How much of each cell a scan covers. It scales every total, so it must hold for edges at any angle.

The ground is cut into 5 m pixels. A pixel is scanned as far as it lies in the convex hull of the points in
it and its eight neighbours. So the gaps between sparse points count as scanned, and wider ones do not.
"""

from __future__ import annotations

import numpy as np
import shapely
from numpy.lib.stride_tricks import sliding_window_view

from silvarum.geo.cells import cell_numbers, count_by_cell
from silvarum.geo.coverage import coverage
from silvarum.geo.grid import Grid

PIXEL_M = 5.0
REACH_M = 2 * PIXEL_M  # beyond a cell, of the points that its share depends on
# Halfway along a straight edge of length L, the hull of random points falls short by 8 / (3 L density).
_SHORTFALL = 8 / (3 * 3 * PIXEL_M)
_MOST_SHORTFALL_M = 1.5
_RAGGED_M = 0.4  # a cell that lacks a strip no wider than this is whole


def scanned_share(x: np.ndarray, y: np.ndarray, grid: Grid) -> np.ndarray:
    """The scanned share of each cell of a grid in metres, from the points within `REACH_M` of it.

    >>> x, y = np.mgrid[0:15:301j, 0:10:201j].reshape(2, -1)
    >>> scanned_share(x, y, Grid(0, 10, 10, 10, 1, 3)).round(2)
    array([[1. , 0.5, 0. ]])
    """
    pixels = Grid.covering(grid.bounds, PIXEL_M).padded(1)
    pixel = cell_numbers(pixels, x, y)
    counts = count_by_cell(pixel, pixels.rows * pixels.columns)
    numbers = np.arange(len(counts)).reshape(pixels.shape)
    windows = sliding_window_view(numbers, (3, 3)).reshape(-1, 9)  # each inner pixel, amid its neighbours
    filled = counts[windows] > 0
    is_inside = filled[:, [0, 2, 6, 8]].all(axis=1)  # points in the four corners enclose the middle
    if is_inside.all():
        return np.ones(grid.shape)
    at_edge = windows[filled.any(axis=1) & ~is_inside]
    parts = shapely.intersection(_squares(pixels, at_edge[:, 4]), _outlines(x, y, pixel, counts, at_edge))
    pieces = np.concatenate([_squares(pixels, windows[is_inside, 4]), parts[shapely.area(parts) > 0]])
    share = coverage(pieces, grid).sum(axis=0) if len(pieces) else np.zeros(grid.shape)
    return np.where(share > 1 - min(_RAGGED_M / grid.width, 0.1), 1.0, share.round(4)).reshape(grid.shape)


def _outlines(
    x: np.ndarray, y: np.ndarray, pixel: np.ndarray, counts: np.ndarray, windows: np.ndarray
) -> np.ndarray:
    """The hull of each window's points, widened to where the scan's edge is likely to be."""
    is_needed = np.zeros(len(counts) + 1, bool)  # the last is for points beyond the pixels
    is_needed[windows] = True
    points = np.flatnonzero(is_needed[pixel])
    points = np.repeat(points[np.argsort(pixel[points])], 2)  # a line takes two; it is the quickest holder
    lines = np.full(len(counts), shapely.LineString(), object)
    shapely.linestrings(x[points], y[points], indices=pixel[points], out=lines)
    hulls = shapely.convex_hull(shapely.geometrycollections(shapely.convex_hull(lines)[windows]))
    shortfall = _SHORTFALL * shapely.area(hulls) / counts[windows].sum(axis=1)
    return shapely.buffer(hulls, np.minimum(shortfall, _MOST_SHORTFALL_M), quad_segs=1)


def _squares(pixels: Grid, numbers: np.ndarray) -> np.ndarray:
    row, column = np.divmod(numbers, pixels.columns)
    west, north = pixels.west + column * PIXEL_M, pixels.north - row * PIXEL_M
    return shapely.box(west, north - PIXEL_M, west + PIXEL_M, north)
