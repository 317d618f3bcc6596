"""A triangulated irregular network: linear interpolation over a Delaunay triangulation."""

from __future__ import annotations

import math

import numpy as np

from silvarum.geo.delaunay.insertion import insert, insertion_keys
from silvarum.geo.delaunay.mesh import GHOST, SPAN
from silvarum.geo.delaunay.strips import triangulate
from silvarum.geo.delaunay.walking import BATCH_SHAPE, Hints, fill_hints, locate
from silvarum.geo.grid import STEPS_PER_METRE, Bounds, bounds_of
from silvarum.kernels import lean_kernel

# One triangle and its three ghosts.
_FIRST_MESH = [[0, 1, 2, 6, 10, 14], [2, 1, GHOST, 13, 8, 0], [0, 2, GHOST, 5, 12, 1], [1, 0, GHOST, 9, 4, 2]]
_EVERYWHERE = (-math.inf, -math.inf, math.inf, math.inf)


class Tin:
    """The surface through points given in metres. Of points at one position, the lowest counts.

    Give `bounds` if points will be added outside those of the first ones. Coordinates are rounded to
    0.05 mm; over more than 3 km, to a proportionally coarser step.

    >>> tin = Tin(np.array([0.0, 2, 0]), np.array([0.0, 0, 2]), np.array([0.0, 2, 4]))
    >>> tin.interpolate(np.array([0.5, 3]), np.array([0.5, 3]))
    array([1.5, nan])
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, z: np.ndarray, bounds: Bounds | None = None) -> None:
        west, south, east, north = bounds or (bounds_of(x, y) if len(x) else (0, 0, 0, 0))
        self._west, self._south = float(math.floor(west)), float(math.floor(south))
        span = (max(east - self._west, north - self._south) + 1) * STEPS_PER_METRE
        self._steps = STEPS_PER_METRE / 2 ** max(0, math.ceil(math.log2(span / SPAN)))
        self._shift = max(0, int(min(span, SPAN)).bit_length() - 15)
        self._points, self._z = np.empty((0, 2), np.int32), np.empty(0)
        self._mesh = self._room = np.empty((0, 6), np.int32)
        self._low = np.full(2, SPAN)
        self._high = np.full(2, -SPAN)
        self.add(x, y, z)

    def add(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> None:
        """Insert more points. This renumbers the triangles."""
        self._hints: Hints | None = None
        if not len(x):
            return
        points, elevations = np.empty((len(x), 2), np.int32), np.empty(len(x))
        box = _to_steps(x, y, z, (self._west, self._south, self._steps), points, elevations)
        self._low, self._high = np.minimum(self._low, box[:2]), np.maximum(self._high, box[2:])
        if len(self._room) < 2 * (count := len(self._z) + len(x)):
            self._room = np.empty((int(2.5 * count), 6), np.int32)  # with some to spare for later points
            self._room[: len(self._mesh)] = self._mesh
        is_in_bounds = self._low.min() >= 0 and self._high.max() <= SPAN
        if is_in_bounds and 2 * len(x) > len(self._z):  # starting again is then quicker
            points, elevations = np.concatenate([self._points, points]), np.concatenate([self._z, elevations])
            if vertices := triangulate(points, elevations, self._room):
                self._points, self._z = vertices
                self._mesh = self._room[: 2 * len(self._z) - 2]
                return
            self._points, self._z, self._mesh = points[:0], elevations[:0], self._room[:0]
        self._insert(points, elevations)

    def _insert(self, points: np.ndarray, elevations: np.ndarray) -> None:
        keys = np.empty(len(points), np.int64)
        insertion_keys(points, self._shift, keys)
        keys.sort()
        order, first, count = keys & (2**28 - 1), len(self._z), len(self._mesh)
        self._points = np.concatenate([self._points, points.take(order, axis=0)])
        self._z = np.concatenate([self._z, elevations[order]])
        if not count:
            if not (self._lead_with_a_triangle(100) or self._lead_with_a_triangle(len(self._z))):
                return
            first, count = 3, len(_FIRST_MESH)
            self._room[:count] = _FIRST_MESH
        work = np.empty((6, len(self._z) + 4), np.int32)
        self._mesh = self._room[: insert(self._points, self._z, self._room, count, first, work)]

    @property
    def triangles(self) -> np.ndarray:
        """Vertex numbers, (n, 3), anticlockwise. A third vertex of -1 marks the outside of a hull edge."""
        return self._mesh[:, :3]

    def vertices(
        self, numbers: np.ndarray | slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The x, y and z of the numbered vertices; by default, of all."""
        x, y = self._points[numbers, 0] / self._steps, self._points[numbers, 1] / self._steps
        return x + self._west, y + self._south, self._z[numbers] / STEPS_PER_METRE

    def interpolate(
        self, x: np.ndarray, y: np.ndarray, max_edge: float = math.inf, max_radius: float = math.inf
    ) -> np.ndarray:
        """The surface at points; NaN outside the hull, or in a triangle with a longer edge or radius."""
        return self.locate(x, y, max_edge, max_radius)[1]

    def locate(
        self,
        x: np.ndarray,
        y: np.ndarray,
        max_edge: float = math.inf,
        max_radius: float = math.inf,
        max_slope: float = math.inf,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each point's row in `triangles` (-1 if there are none), and what `interpolate` gives.

        `max_slope` is rise over run. It is quickest when points that follow each other lie close together.
        """
        return self.locate_within(x, y, _EVERYWHERE, max_edge, max_radius, max_slope)[:2]

    def locate_within(
        self, x: np.ndarray, y: np.ndarray, box: Bounds, max_edge: float, max_radius: float, max_slope: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`locate`, and the positions of the points with NaN, or whose triangle's circle may leave `box`.

        No point that is added outside `box` changes the answer for any other.
        """
        if not len(self._mesh) or not len(x):
            return np.full(len(x), -1, np.int32), np.full(len(x), np.nan), np.arange(len(x))
        limits = max_edge * self._steps, max_radius * self._steps, max_slope * STEPS_PER_METRE / self._steps
        edges = tuple((np.subtract(box, (self._west, self._south) * 2) * self._steps).tolist())
        found, z, exposed = np.empty(len(x), np.int32), np.empty(len(x)), np.empty(len(x), np.int64)
        frame = (self._west, self._south, self._steps)
        batch = np.empty(BATCH_SHAPE, np.int64)
        tin = self._points, self._z, self._mesh, limits, edges, np.zeros(len(self._mesh), np.int8)
        count = locate(tin, frame, self._hint_grid(len(x)), x, y, batch, (found, z, exposed))
        return found, z, exposed[:count].copy()

    def _hint_grid(self, queries: int) -> Hints:
        """For each cell of a grid, a triangle in or near it to start a walk from."""
        cells = min(2 * len(self._z), queries)
        if self._hints is None or self._hints[3].size < cells // 8:
            low = self._low.astype(np.int64)
            size = self._high.astype(np.int64) - self._low
            shift = round(math.log2(max(np.prod(size + 1.0) / cells, 1)) / 2)
            self._hints = int(low[0]), int(low[1]), shift, np.full((size >> shift)[::-1] + 1, -1, np.int32)
            fill_hints(self._points, self._mesh, max(1, len(self._mesh) // (2 * cells)), self._hints)
        return self._hints

    def _lead_with_a_triangle(self, among: int) -> bool:
        """Move three points that run anticlockwise to the front, if the first `among` are not in line."""
        if len(self._z) < 3:
            return False
        x, y = (self._points[:among] - self._points[0]).T.astype(np.int64)
        self._swap(1, second := int(np.argmax((x != 0) | (y != 0))) or 1)
        x[[1, second]], y[[1, second]] = x[[second, 1]], y[[second, 1]]
        turns = x[1] * y - y[1] * x
        third = int(np.argmax(turns != 0))
        if not turns[third]:
            return False
        self._swap(2, third)
        if turns[third] < 0:
            self._swap(1, 2)
        return True

    def _swap(self, one: int, other: int) -> None:
        for values in (self._points, self._z):
            values[[one, other]] = values[[other, one]]


@lean_kernel
def _to_steps(
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    frame: tuple[float, ...],
    points: np.ndarray,
    levels: np.ndarray,
) -> tuple[int, int, int, int]:
    """Fill in `points` and `levels` with whole steps, and return the box around the points."""
    west, south, steps = frame
    left, bottom, right, top = SPAN, SPAN, -SPAN, -SPAN
    for point in range(len(x)):
        points[point, 0] = np.rint((x[point] - west) * steps)
        points[point, 1] = np.rint((y[point] - south) * steps)
        levels[point] = np.rint(z[point] * STEPS_PER_METRE)
        left, right = min(left, points[point, 0]), max(right, points[point, 0])
        bottom, top = min(bottom, points[point, 1]), max(top, points[point, 1])
    return left, bottom, right, top
