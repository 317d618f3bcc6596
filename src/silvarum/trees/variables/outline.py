"""A crown's base, and its area from above."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import shapely

from silvarum.kernels import kernel
from silvarum.trees.crowns import MARGIN_M, Segments, counts_and_bases
from silvarum.trees.variables.grouped import TreePoints
from silvarum.trees.variables.statistics import Columns

OUTLINE = ("crown_base_m", "crown_area_m2", "crown_diameter_m")
_BEARINGS = np.arange(12) * np.pi / 6
_EAST, _NORTH = np.cos(_BEARINGS), np.sin(_BEARINGS)


def outline_variables(trees: TreePoints, wanted: Collection[str]) -> Columns:
    """Those `wanted` of `OUTLINE`. The area is the convex hull's, with a segmented crown's margin."""
    cloud = trees.cloud
    lifted, tree = np.maximum(cloud["height"], 1e-3), trees.spread(np.arange(len(trees)))
    _, base = counts_and_bases(lifted, Segments(trees.apex, tree))
    rim = _rims(trees.counts, cloud.x, cloud.y, lifted, base)
    hull = shapely.convex_hull(shapely.linestrings(cloud.x[rim], cloud.y[rim], indices=tree[rim]))
    around = shapely.length(hull) * np.where(shapely.get_dimensions(hull) == 1, 2, 1)
    area = shapely.area(hull) + MARGIN_M * around + np.pi * MARGIN_M**2
    found = dict(zip(OUTLINE, (base, area, np.sqrt(4 * area / np.pi)), strict=True))
    return {name: found[name] for name in wanted}


@kernel
def _rims(
    counts: np.ndarray, x: np.ndarray, y: np.ndarray, height: np.ndarray, base: np.ndarray
) -> np.ndarray:
    """The points above the base that may be on their tree's hull: those not inside its outermost dozen."""
    rim, corners = np.empty(len(x) + len(counts), np.int64), np.empty((len(_BEARINGS), 3))
    end = size = 0
    for tree in range(len(counts)):
        start, end = end, end + counts[tree]
        corners[:] = 0
        for point in range(start, end):
            east, north = x[point] - x[end - 1], y[point] - y[end - 1]
            for side in range(len(_BEARINGS) if height[point] >= base[tree] else 0):
                reach = east * _EAST[side] + north * _NORTH[side]
                if reach > corners[side, 2]:
                    corners[side, 0], corners[side, 1], corners[side, 2] = east, north, reach
        for point in range(start, end - 1):
            if height[point] >= base[tree] and not _is_inside(
                corners, x[point] - x[end - 1], y[point] - y[end - 1]
            ):
                rim[size] = point
                size += 1
        rim[size] = rim[size + 1] = end - 1  # a line needs two points
        size += 2
    return rim[:size]


@kernel
def _is_inside(corners: np.ndarray, x: float, y: float) -> bool:
    """Clearly to the left of every side. Corners may be the same, but not all of them."""
    has_side = False
    for side in range(len(corners)):
        from_x, from_y = corners[side - 1, 0], corners[side - 1, 1]
        along_x, along_y = corners[side, 0] - from_x, corners[side, 1] - from_y
        if along_x != 0 or along_y != 0:
            if along_x * (y - from_y) - along_y * (x - from_x) < 1e-9:
                return False
            has_side = True
    return has_side
