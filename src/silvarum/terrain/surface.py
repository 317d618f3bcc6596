"""The terrain at given places, from ground points that are fetched only as far out as it depends on them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from silvarum.geo.cells import cell_numbers, chain_by_cell
from silvarum.geo.grid import STEPS_PER_METRE, Bounds, Grid, bounds_of, common, enclosing, padded, within
from silvarum.geo.rasters import overlap
from silvarum.geo.tin import Tin
from silvarum.kernels import lean_kernel
from silvarum.points.cloud import Cloud
from silvarum.terrain.floor import box_sums

MAX_EDGE = 250.0  # metres; a longer triangle counts as outside the hull
MAX_SLOPE = math.sqrt(1 / 0.03**2 - 1)  # 88°; as in lidR, a steeper one is a sliver, and does too
GAP_REACH = MAX_EDGE / math.sqrt(3)  # how far a place in a triangle can be from its nearest corner
_GROWTH = 4
_NEAREST = 3
_RINGS = 5  # of cells, in the search for the nearest
_MARGIN = 8  # spacings of the ground points


@dataclass(frozen=True)
class BinnedGround:
    """Ground points in the cells of `bins`. `load` returns those of the flagged cells."""

    bins: Grid
    occupied: np.ndarray
    load: Callable[[np.ndarray], Cloud]


class GroundTin:
    """The Delaunay surface through all of some binned ground.

    A triangle is trusted once its circumcircle meets no bin that is still to be loaded, so the result is
    that of triangulating every point. `looked` is the area that it has depended on.
    """

    def __init__(self, ground: BinnedGround, near: Bounds) -> None:
        """Prepare for places within `near`, which is made of whole bins."""
        self._ground, self._near = ground, near
        bins = ground.bins
        around = self._bins_within(bins.width) & ground.occupied
        points = ground.load(around)
        # Where ground is dense, a narrow strip of the bins around settles nearly every triangle.
        spacing = bins.width * math.sqrt(around.sum() / max(len(points), 1))
        margin = _MARGIN * spacing
        if margin < bins.width / 2:
            points = points.take(within(padded(near, margin), points.x, points.y))
            self._missing = ground.occupied & ~self._bins_within(0)
        else:
            margin, self._missing = bins.width, ground.occupied & ~around
        self._complete = self.looked = padded(near, margin - 0.001)  # all the ground in here is in the TIN
        self._tin = Tin(points.x, points.y, points.z, bins.bounds)

    def at(self, x: np.ndarray, y: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """Elevations, and the positions of the places that lie outside the hull.

        Those get the inverse-distance mean of the three nearest ground points within `reach`, or NaN.
        """
        found, z, exposed = self._tin.locate_within(x, y, self._complete, MAX_EDGE, math.inf, MAX_SLOPE)
        doubtful, found = exposed, found[exposed]
        distance = self._ground.bins.width
        while len(doubtful):
            threats, unsure = self._threats(found)
            if not threats.any():
                break
            doubtful = doubtful[unsure]
            # The nearest bins usually settle it, so go outwards.
            while not (wanted := threats & self._bins_within(distance)).any():
                distance *= _GROWTH
            more = self._ground.load(wanted)
            self._tin.add(more.x, more.y, more.z)
            self._missing &= ~wanted
            distance *= _GROWTH
            found, z[doubtful] = self._tin.locate(x[doubtful], y[doubtful], MAX_EDGE, max_slope=MAX_SLOPE)
        outside = exposed[np.isnan(z[exposed])]
        if len(outside):
            z[outside] = self._extrapolate(x[outside], y[outside], reach)
        return z, outside

    def _bins_within(self, distance: float) -> np.ndarray:
        bins, flags = self._ground.bins, np.zeros(self._ground.bins.shape, bool)
        flags[overlap(bins, Grid.covering(padded(self._near, distance - 1e-3), bins.width))[0]] = True
        return flags

    def _threats(self, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bins still to load that could change the triangles `found`, and which of those they could."""
        bins = self._ground.bins
        if not len(self._tin.triangles):
            self.looked = bins.bounds
            return self._missing.copy(), np.ones(len(found), bool)
        used = np.zeros(len(self._tin.triangles), bool)
        used[found] = True
        numbers = np.flatnonzero(used)
        corners = self._tin.triangles[numbers]
        x, y, _ = self._tin.vertices(corners.ravel())
        # In bins east and south of the grid's corner.
        east, south = (
            ((x - bins.west) / bins.width).reshape(-1, 3),
            ((bins.north - y) / bins.width).reshape(-1, 3),
        )
        corner = np.array([bins.west, bins.north, bins.west, bins.north])
        complete = (self._complete - corner) / bins.width * (1, -1, 1, -1)
        unsure, threats = np.zeros(len(numbers), bool), np.zeros_like(self._missing)
        left, top, right, bottom = _find_threats(
            east, south, corners[:, 2] < 0, complete, self._missing, unsure, threats
        )
        reached = corner + np.array([left, -bottom, right, -top]) * bins.width
        self.looked = enclosing([self.looked, common(tuple(reached.tolist()), bins.bounds)])
        used[numbers] = unsure
        return threats, used[found]

    def _extrapolate(self, x: np.ndarray, y: np.ndarray, reach: float) -> np.ndarray:
        near = min(reach, self._ground.bins.width)  # nearly always enough
        squares, elevations = self._nearest(x, y, near)
        if near < reach and (far := np.isinf(elevations[:, -1])).any():
            squares[far], elevations[far] = self._nearest(x[far], y[far], reach)
        found = np.isfinite(elevations)
        weights = found / np.sqrt(squares).clip(1e-9)
        with np.errstate(invalid="ignore"):
            z = (weights * np.where(found, elevations, 0)).sum(axis=1) / weights.sum(axis=1)
        return np.rint(z * STEPS_PER_METRE) / STEPS_PER_METRE

    def _nearest(self, x: np.ndarray, y: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """The squared distances and elevations of the nearest ground; infinite elevations if too few."""
        bounds = padded(bounds_of(x, y), reach)
        self.looked = enclosing([self.looked, bounds])
        bins = self._ground.bins
        holding = np.zeros(bins.shape, np.uint8)
        holding.flat[cell_numbers(bins, x, y)] = 1
        points = self._ground.load(
            self._ground.occupied & (box_sums(holding, math.ceil(reach / bins.width)) > 0)
        )
        grid = Grid.covering(bounds, reach / _RINGS)
        first, following = chain_by_cell(cell_numbers(grid, points.x, points.y), grid.rows * grid.columns)
        squares, elevations = (np.full((len(x), _NEAREST), start) for start in (reach**2, np.inf))
        ground = (points.x, points.y, points.z)
        places = (x, y, cell_numbers(grid, x, y))
        _find_nearest(ground, first.reshape(grid.shape), following, places, grid.width, squares, elevations)
        return squares, elevations


@lean_kernel
def _find_threats(
    x: np.ndarray,
    y: np.ndarray,
    is_ghost: np.ndarray,
    complete: np.ndarray,
    missing: np.ndarray,
    unsure: np.ndarray,
    threats: np.ndarray,
) -> tuple[float, float, float, float]:
    """Flag the missing bins that a triangle's circle meets, and as `unsure` the triangles that do.

    `x` and `y` have a row of corners for each. A circle within the box `complete` is sure. Beyond a hull edge
    the circle is a half-plane. Returns the box around all the circles.
    """
    rows, columns = missing.shape
    slack = 1e-4  # far above rounding; too much only loads a bin more
    west, top, east, bottom = np.inf, np.inf, -np.inf, -np.inf
    for triangle in range(len(x)):
        ax, ay = x[triangle, 0], y[triangle, 0]
        bx, by, cx, cy = x[triangle, 1] - ax, y[triangle, 1] - ay, x[triangle, 2] - ax, y[triangle, 2] - ay
        centre_x, centre_y, radius = ax, ay, 1e9
        if not is_ghost[triangle]:
            twice = 2 * (bx * cy - by * cx)
            to_x = (cy * (bx * bx + by * by) - by * (cx * cx + cy * cy)) / twice
            to_y = (bx * (cx * cx + cy * cy) - cx * (bx * bx + by * by)) / twice
            if abs(to_x) + abs(to_y) < 1e9:
                centre_x, centre_y = ax + to_x, ay + to_y
                radius = math.sqrt(to_x * to_x + to_y * to_y) * (1 + 1e-6) + slack
        west, east = min(west, centre_x - radius), max(east, centre_x + radius)
        top, bottom = min(top, centre_y - radius), max(bottom, centre_y + radius)
        if radius < min(
            centre_x - complete[0], complete[1] - centre_y, complete[2] - centre_x, centre_y - complete[3]
        ):
            continue
        for row in range(int(max(centre_y - radius, 0)), int(min(centre_y + radius + 1, rows))):
            for column in range(int(max(centre_x - radius, 0)), int(min(centre_x + radius + 1, columns))):
                if not missing[row, column]:
                    continue
                if is_ghost[triangle]:  # y runs south here, so the outside is on the edge's right
                    side = by * (column + (by > 0) - ax) - bx * (row + (bx < 0) - ay)
                    meets = side > -slack * (abs(bx) + abs(by))
                else:
                    off_x = max(abs(column + 0.5 - centre_x) - 0.5, 0)
                    off_y = max(abs(row + 0.5 - centre_y) - 0.5, 0)
                    meets = off_x * off_x + off_y * off_y <= radius * radius
                if meets:
                    threats[row, column] = unsure[triangle] = True
    return west, top, east, bottom


@lean_kernel
def _find_nearest(
    ground: tuple[np.ndarray, np.ndarray, np.ndarray],
    first: np.ndarray,
    following: np.ndarray,
    places: tuple[np.ndarray, np.ndarray, np.ndarray],
    cell_size: float,
    squares: np.ndarray,
    elevations: np.ndarray,
) -> None:
    """Keep each place's nearest points, in order, searching rings of cells. Ties go to the lower point."""
    ground_x, ground_y, ground_z = ground
    x, y, cells = places
    rows, columns = first.shape
    for place in range(len(x)):
        own_row = cells[place] // columns
        own_column = cells[place] % columns
        ring = 0
        while ring < 2 or ((ring - 1) * cell_size) ** 2 <= squares[place, _NEAREST - 1]:
            for row in range(max(own_row - ring, 0), min(own_row + ring + 1, rows)):
                step = 1 if abs(row - own_row) == ring else 2 * ring
                for column in range(own_column - ring, own_column + ring + 1, step):
                    point = first[row, column] if 0 <= column < columns else -1
                    while point >= 0:
                        square = (ground_x[point] - x[place]) ** 2 + (ground_y[point] - y[place]) ** 2
                        z = ground_z[point]
                        for rank in range(_NEAREST):
                            held, held_z = squares[place, rank], elevations[place, rank]
                            if square < held or (square == held and z < held_z):
                                squares[place, rank], elevations[place, rank] = square, z
                                square, z = held, held_z
                        point = following[point]
            ring += 1
