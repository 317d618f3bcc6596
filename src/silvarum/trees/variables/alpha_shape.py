"""Alpha shapes in 3-D (Edelsbrunner and Mücke 1994): the Delaunay tetrahedra with a small enough sphere.

The tetrahedra are built point by point (Bowyer 1981, Watson 1981), several times faster than by Qhull.
A tetrahedron's neighbour number k lies across the face opposite its corner k.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from silvarum.kernels import kernel

# Points on a file's lattice would tie, so they are shaken by so many metres, and get room for so many
# tetrahedra each. The first attempt nearly always does.
_ATTEMPTS = ((1e-6, 8), (1e-6, 12), (1e-5, 36), (1e-4, 108), (1e-3, 324))
_ENCLOSURE = np.array([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
_FACES = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])
_FREE = -1
_SCRAMBLE = 0x5851F42D4C957F2D

Point = tuple[float, float, float]  # tuples stay in registers, where rows of an array would not


@dataclass(frozen=True, eq=False)
class AlphaShape:
    corners: np.ndarray  # rows of four positions in `order`, or `_FREE` ones
    order: np.ndarray  # positions in the points
    volume: float

    @classmethod
    def of(cls, points: np.ndarray, alpha: float = 1.0) -> AlphaShape:
        """From rows of x, y, z. `alpha` is the largest radius of a tetrahedron's sphere."""
        order = _turns(points).argsort()
        for jitter, room in _ATTEMPTS:
            vertices = _vertices(points, order, jitter, alpha)
            corners = np.full((room * len(vertices) + 200, 4), _FREE, np.int32)
            if _tetrahedralise(vertices, corners):
                return cls(corners, order, _keep_small(vertices, corners, alpha))
        return cls(corners[:0], order, np.nan)

    @property
    def surface(self) -> np.ndarray:
        """The triangles that belong to only one tetrahedron, as rows of three positions."""
        tetrahedra = self.order[self.corners[self.corners[:, 0] != _FREE]]
        faces = np.sort(tetrahedra[:, _FACES].reshape(-1, 3), axis=1)
        faces = faces[np.lexsort(faces.T)]
        twins = (faces[1:] == faces[:-1]).all(axis=1)
        return np.delete(faces, np.add.outer(np.flatnonzero(twins), [0, 1]), axis=0)


@kernel
def _chance(number: int) -> float:
    """A share from 0 to 1 that follows from the number, but looks random."""
    bits = (number + 1) * _SCRAMBLE
    for _ in range(2):
        bits = (bits ^ bits >> 29) * _SCRAMBLE
    return (bits >> 11) / 2**53 + 0.5


@kernel
def _box(points: np.ndarray) -> tuple[Point, Point]:
    """The least x, y and z, and the points' extent along each."""
    low = high = _at(points, 0)
    for point in range(len(points)):
        x, y, z = _at(points, point)
        low = min(low[0], x), min(low[1], y), min(low[2], z)
        high = max(high[0], x), max(high[1], y), max(high[2], z)
    return low, _minus(high, low)


@kernel
def _turns(points: np.ndarray) -> np.ndarray:
    """When to insert each point: in ever larger samples, each along a winding path.

    Searches then stay short, and cavities small.
    """
    count, (low, extent) = len(points), _box(points)
    width, depth, height = extent[0] + 1e-3, extent[1] + 1e-3, extent[2] + 1e-3
    turns = np.empty(count)
    for point in range(count):
        sample = np.floor(-np.log(max(_chance(4 * point + 3), 1 / count)) / np.log(6))
        cells = np.ceil((count / 6**sample / 4) ** (1 / 3))
        x, y, z = _minus(_at(points, point), low)
        layer, row = np.floor(z / height * cells), np.floor(y / depth * cells)
        line = layer * cells + (cells - 1 - row if layer % 2 else row)
        turns[point] = line + (1 - x / width if line % 2 else x / width) - sample * count * 8
    return turns


@kernel
def _vertices(points: np.ndarray, order: np.ndarray, jitter: float, alpha: float) -> np.ndarray:
    """The points in order, centred and shaken, and then the four corners of an enclosure."""
    count, (low, extent) = len(points), _box(points)
    vertices = np.empty((count + 4, 3))
    for axis in range(3):
        middle = low[axis] + extent[axis] / 2
        for place, point in enumerate(order):
            vertices[place, axis] = (
                points[point, axis] - middle + jitter * (2 * _chance(4 * point + axis) - 1)
            )
        # No sphere small enough to count can reach from the points to this enclosure.
        for corner in range(4):
            vertices[count + corner, axis] = _ENCLOSURE[corner, axis] * (3 * max(extent) + 4 * alpha)
    return vertices


@kernel
def _at(vertices: np.ndarray, vertex: int) -> Point:
    row = np.uint32(vertex)
    return vertices[row, 0], vertices[row, 1], vertices[row, 2]


@kernel
def _minus(a: Point, b: Point) -> Point:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def _orientation(a: Point, b: Point, c: Point, d: Point) -> float:
    """Six times the tetrahedron's signed volume."""
    (ax, ay, az), (bx, by, bz), (cx, cy, cz) = _minus(a, d), _minus(b, d), _minus(c, d)
    return az * (bx * cy - cx * by) + bz * (cx * ay - ax * cy) + cz * (ax * by - bx * ay)


@kernel
def _in_sphere(a: Point, b: Point, c: Point, d: Point, point: Point) -> bool:
    """For a tetrahedron of positive orientation."""
    (ax, ay, az), (bx, by, bz) = _minus(a, point), _minus(b, point)
    (cx, cy, cz), (dx, dy, dz) = _minus(c, point), _minus(d, point)
    ab, bc, cd = ax * by - bx * ay, bx * cy - cx * by, cx * dy - dx * cy
    da, ac, bd = dx * ay - ax * dy, ax * cy - cx * ay, bx * dy - dx * by
    return (
        (dx * dx + dy * dy + dz * dz) * (az * bc - bz * ac + cz * ab)
        - (cx * cx + cy * cy + cz * cz) * (dz * ab + az * bd + bz * da)
        + (bx * bx + by * by + bz * bz) * (cz * da + dz * ac + az * cd)
        - (ax * ax + ay * ay + az * az) * (bz * cd - cz * bd + dz * bc)
    ) > 0


@kernel
def _locate(vertices: np.ndarray, corners: np.ndarray, across: np.ndarray, at: int, point: Point) -> int:
    """Walk to the tetrahedron that holds the point; -1 if rounding makes the walk go round."""
    for _ in range(len(corners)):
        a, b = _at(vertices, corners[at, 0]), _at(vertices, corners[at, 1])
        c, d = _at(vertices, corners[at, 2]), _at(vertices, corners[at, 3])
        if _orientation(point, b, c, d) < 0:
            at = across[at, 0]
        elif _orientation(a, point, c, d) < 0:
            at = across[at, 1]
        elif _orientation(a, b, point, d) < 0:
            at = across[at, 2]
        elif _orientation(a, b, c, point) < 0:
            at = across[at, 3]
        else:
            return at
    return -1


@kernel
def _dig_cavity(
    vertices: np.ndarray,
    corners: np.ndarray,
    across: np.ndarray,
    point: int,
    emptied_by: np.ndarray,
    cavity: np.ndarray,
    walls: np.ndarray,
) -> tuple[int, int]:
    """From `cavity[0]`, list the tetrahedra whose sphere holds the point, and the faces around them."""
    emptied_by[cavity[0]] = point
    size, done, wall_count = 1, 0, 0
    while done < size:
        inner = cavity[done]
        done += 1
        for face in range(4):
            outer = across[inner, face]
            if outer >= 0 and emptied_by[outer] == point:
                continue
            if outer >= 0 and _in_sphere(
                _at(vertices, corners[outer, 0]),
                _at(vertices, corners[outer, 1]),
                _at(vertices, corners[outer, 2]),
                _at(vertices, corners[outer, 3]),
                _at(vertices, point),
            ):
                emptied_by[outer], cavity[size] = point, outer
                size += 1
            else:
                walls[wall_count] = 4 * inner + face
                wall_count += 1
    return size, wall_count


@kernel
def _join_fan(
    corners: np.ndarray, across: np.ndarray, fan: np.ndarray, walls: np.ndarray, edges: np.ndarray
) -> bool:
    """Link the new tetrahedra, which meet in pairs on the cavity's edges. False if some edge has no pair.

    `edges` is scratch space for a hash table of an edge's two ends, and the face that waits there.
    """
    slots = 64
    while slots < 4 * len(fan):
        slots *= 2
    edges[:slots] = _FREE
    unpaired = 0
    for place in range(len(fan)):
        new, tip = fan[place], walls[place] & 3
        for turn in range(3):
            face = _FACES[tip, turn]
            one, other = corners[new, _FACES[tip, turn - 1]], corners[new, _FACES[tip, turn - 2]]
            edge = np.int64(min(one, other)) << 32 | max(one, other)
            slot = (edge * _SCRAMBLE >> 40) & (slots - 1)
            while edges[slot, 0] != _FREE and edges[slot, 0] != edge:
                slot = (slot + 1) & (slots - 1)
            if edges[slot, 0] == _FREE:
                edges[slot, 0], edges[slot, 1] = edge, 4 * new + face
                unpaired += 1
            else:
                twin = edges[slot, 1]
                across[new, face], across[twin >> 2, twin & 3] = twin >> 2, new
                unpaired -= 1
    return unpaired == 0


@kernel
def _tetrahedralise(vertices: np.ndarray, corners: np.ndarray) -> bool:
    """Fill `corners`, starting from the last four vertices. False if rounding or lack of room stops it."""
    room, count = len(corners), len(vertices) - 4
    across = np.full((room, 4), -1, np.int32)
    emptied_by = np.full(room, -1, np.int32)
    cavity, walls = np.empty(room, np.int32), np.empty(4 * room, np.int32)
    edges = np.empty((16 * len(vertices) + 64, 2), np.int64)
    spare, spares = np.arange(room - 1, -1, -1, dtype=np.int32), room - 1
    for corner in range(4):
        corners[0, corner] = count + corner
    latest = spare[-1]
    for point in range(count):
        cavity[0] = _locate(vertices, corners, across, latest, _at(vertices, point))
        if cavity[0] < 0:
            return False
        size, wall_count = _dig_cavity(vertices, corners, across, point, emptied_by, cavity, walls)
        if wall_count > min(spares, 2 * len(vertices)):
            return False
        spares -= wall_count
        fan = spare[spares : spares + wall_count]
        for place in range(wall_count):
            new, old, face = fan[place], walls[place] >> 2, walls[place] & 3
            outer = across[old, face]
            for corner in range(4):
                corners[new, corner] = point if corner == face else corners[old, corner]
                if outer >= 0 and across[outer, corner] == old:
                    across[outer, corner] = new
            across[new, face] = outer
        if not _join_fan(corners, across, fan, walls, edges):
            return False
        latest = fan[-1]
        for place in range(size):
            corners[cavity[place], 0], spare[spares + place] = _FREE, cavity[place]
        spares += size
    return True


@kernel
def _squared_distance(a: Point, b: Point) -> float:
    dx, dy, dz = _minus(a, b)
    return dx * dx + dy * dy + dz * dz


@kernel
def _keep_small(vertices: np.ndarray, corners: np.ndarray, alpha: float) -> float:
    """Free the tetrahedra whose sphere is too large, and add up the volume of the rest."""
    total = 0.0
    for row in range(len(corners)):
        first, second, third, fourth = corners[row, 0], corners[row, 1], corners[row, 2], corners[row, 3]
        if first == _FREE or max(first, second, third, fourth) >= len(vertices) - 4:
            corners[row, 0] = _FREE
            continue
        a, b, c, d = _at(vertices, first), _at(vertices, second), _at(vertices, third), _at(vertices, fourth)
        volume = _orientation(a, b, c, d) / 6
        # Crelle: 6 x volume x radius is the area of a triangle whose sides are products of opposite edges.
        p = _squared_distance(a, b) * _squared_distance(c, d)
        q = _squared_distance(a, c) * _squared_distance(b, d)
        r = _squared_distance(a, d) * _squared_distance(b, c)
        if 4 * p * q - (p + q - r) ** 2 > (24 * volume * alpha) ** 2:
            corners[row, 0] = _FREE
        else:
            total += volume
    return total
