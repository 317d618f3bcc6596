"""Finding the triangles under places, by walks from a grid of hints, and the surface there.

Places go in batches, and walk a step each in turn, so that the processor has no branch to guess wrong.
"""

from __future__ import annotations

import numpy as np

from silvarum.geo.delaunay.mesh import GHOST, has_usual_rows, shares
from silvarum.geo.grid import STEPS_PER_METRE
from silvarum.kernels import inline_kernel, lean_kernel, unsigned

# A grid's corner, the log2 of its cell size, and a triangle in or near each cell.
Hints = tuple[int, int, int, np.ndarray]
# Points, their z and the mesh; a triangle's longest edge, radius and slope; a box; each triangle's verdict.
Surface = tuple[np.ndarray, np.ndarray, np.ndarray, tuple[float, ...], tuple[float, ...], np.ndarray]

_BATCH = 256
_X, _Y, _CELL, _TRIANGLE, _LISTED, _SHARE_A, _SHARE_B, _SHARE_C = range(8)  # the rows of a batch
BATCH_SHAPE = (8, _BATCH)
_UNJUDGED, _UNUSABLE, _ENCLOSED, _EXPOSED = range(4)  # verdicts
_FAR = 2.0**30  # steps; clamping to this keeps the shares within 64 bits


@lean_kernel
def fill_hints(points: np.ndarray, mesh: np.ndarray, stride: int, hints: Hints) -> None:
    """Fill in a grid of -1, from every `stride`-th triangle."""
    if not has_usual_rows(points, mesh):
        return
    left, bottom, shift, triangles = hints
    last = np.int32(0)
    for triangle in range(unsigned(0), unsigned(len(mesh)), unsigned(stride)):
        if mesh[triangle, 2] != GHOST:
            a, b, c = unsigned(mesh[triangle, 0]), unsigned(mesh[triangle, 1]), unsigned(mesh[triangle, 2])
            x = unsigned(points[a, 0] + points[b, 0] + points[c, 0] - 3 * left) // unsigned(3)
            y = unsigned(points[a, 1] + points[b, 1] + points[c, 1] - 3 * bottom) // unsigned(3)
            triangles[y >> unsigned(shift), x >> unsigned(shift)] = last = np.int32(triangle)
    if mesh[last, 2] == GHOST:
        last = np.int32(mesh[last, 5] >> 2)
    rows, columns = triangles.shape
    for row in range(rows):  # to and fro, so that the last triangle seen is never far away
        cells = triangles[row, :: 1 - 2 * (row & 1)]
        for column in range(columns):
            last = np.int32(max(cells[column], 0) | last & cells[column] >> 31)
            cells[column] = last


@lean_kernel
def locate(
    tin: Surface,
    frame: tuple[float, float, float],
    hints: Hints,
    x: np.ndarray,
    y: np.ndarray,
    batch: np.ndarray,
    results: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> int:
    """Fill in each place's triangle and elevation. List and count those in no enclosed triangle.

    `frame` is the corner that steps are counted from, and how many make a metre.
    """
    found, surface, exposed = results
    count = 0
    for first in range(0, len(x), _BATCH):
        part = slice(first, first + _BATCH)
        size = len(x[part])
        _start(frame, hints, x[part], y[part], batch)
        _walk(tin[0], tin[2], size, batch)
        _judge(tin, size, batch)
        _interpolate(tin, batch, hints[3], found[part], surface[part])
        for place in range(size):
            if tin[5][unsigned(found[unsigned(first + place)])] != _ENCLOSED:
                exposed[count] = first + place
                count += 1
    return count


@lean_kernel
def _start(
    frame: tuple[float, float, float], hints: Hints, x: np.ndarray, y: np.ndarray, batch: np.ndarray
) -> None:
    if batch.shape != BATCH_SHAPE:  # never, but a known shape makes quicker code
        return
    (west, south, steps), (left, bottom, shift, triangles) = frame, hints
    rows, columns = triangles.shape
    for place in range(len(x)):
        east = np.int32(np.rint(min(_FAR, max(-_FAR, (x[place] - west) * steps))))
        north = np.int32(np.rint(min(_FAR, max(-_FAR, (y[place] - south) * steps))))
        row = min(max((north - bottom) >> shift, 0), rows - 1)
        column = min(max((east - left) >> shift, 0), columns - 1)
        batch[_X, place], batch[_Y, place] = east, north
        batch[_CELL, place], batch[_LISTED, place] = row * columns + column, place
    for place in range(len(x)):
        batch[_TRIANGLE, place] = triangles.flat[unsigned(batch[_CELL, place])]


@lean_kernel
def _walk(points: np.ndarray, mesh: np.ndarray, count: int, batch: np.ndarray) -> None:
    """Take each listed place to the triangle that holds it, or to a ghost that faces it."""
    if batch.shape != BATCH_SHAPE or not has_usual_rows(points, mesh):
        return
    while count:
        still = 0
        for listed in range(count):
            place = unsigned(batch[_LISTED, listed])
            triangle = batch[_TRIANGLE, place]
            if mesh[unsigned(triangle), 2] < 0:
                continue
            a, b, c = shares(points, mesh, unsigned(triangle), batch[_X, place], batch[_Y, place])
            batch[_SHARE_A, place], batch[_SHARE_B, place], batch[_SHARE_C, place] = a, b, c
            onward = mesh[unsigned(triangle), unsigned(5 + (a >> 63) + ((a | b) >> 63))] >> 2
            moves = (a | b | c) >> 63  # all bits, or none
            batch[_TRIANGLE, place] = triangle ^ (triangle ^ onward) & moves
            batch[_LISTED, unsigned(still)] = place
            still -= moves
        count = still


@lean_kernel
def _judge(tin: Surface, size: int, batch: np.ndarray) -> None:
    """Give a verdict on each triangle that is met for the first time."""
    if batch.shape != BATCH_SHAPE or not has_usual_rows(tin[0], tin[2]):
        return
    verdicts, count = tin[5], 0
    for place in range(size):
        triangle = unsigned(batch[_TRIANGLE, place])
        batch[_LISTED, unsigned(count)] = triangle
        count += verdicts[triangle] == _UNJUDGED
        verdicts[triangle] = max(verdicts[triangle], _UNUSABLE)
    for listed in range(count):
        triangle = unsigned(batch[_LISTED, listed])
        verdicts[triangle] = _verdict(tin, triangle)


@lean_kernel
def _interpolate(
    tin: Surface, batch: np.ndarray, hints: np.ndarray, found: np.ndarray, surface: np.ndarray
) -> None:
    points, z, mesh, _, _, verdicts = tin
    if batch.shape != BATCH_SHAPE or not has_usual_rows(points, mesh):
        return
    for place in range(len(found)):
        triangle = unsigned(batch[_TRIANGLE, place])
        if verdicts[triangle] == _UNUSABLE:
            found[place], surface[place] = triangle, np.nan
            if mesh[triangle, 2] == GHOST or not _moves_to_usable(tin, batch, place):
                continue
            triangle = unsigned(batch[_TRIANGLE, place])
        found[place] = hints.flat[unsigned(batch[_CELL, place])] = triangle
        a, b = z[unsigned(mesh[triangle, 0])], z[unsigned(mesh[triangle, 1])]
        c = z[unsigned(mesh[triangle, 2])]
        share_a, share_b, share_c = batch[_SHARE_A, place], batch[_SHARE_B, place], batch[_SHARE_C, place]
        # Whole steps keep this sum exact, and so the same from whichever side an edge is reached.
        rise = (share_b * (b - a) + share_c * (c - a)) / (share_a + share_b + share_c)
        surface[place] = a + np.floor(rise + 0.5)
    for place in range(len(found)):
        surface[place] /= STEPS_PER_METRE


@lean_kernel
def _moves_to_usable(tin: Surface, batch: np.ndarray, place: int) -> bool:
    """A place on the edge or corner of an unusable triangle may be in a usable one too."""
    x, y = batch[_X, place], batch[_Y, place]
    batch[_TRIANGLE, place] = triangle = _usable_neighbour(tin, batch[_TRIANGLE, place], x, y)
    a, b, c = shares(tin[0], tin[2], unsigned(triangle), x, y)
    batch[_SHARE_A, place], batch[_SHARE_B, place], batch[_SHARE_C, place] = a, b, c
    tin[5][triangle] = verdict = _verdict(tin, unsigned(triangle))
    return verdict != _UNUSABLE


@inline_kernel
def _verdict(tin: Surface, triangle: int) -> int:
    """Whether a triangle is within the limits, and its circle surely within the box."""
    points, z, mesh, (max_edge, max_radius, max_slope), (west, south, east, north), _ = tin
    if mesh[triangle, 2] == GHOST:
        return _UNUSABLE
    a, b, c = unsigned(mesh[triangle, 0]), unsigned(mesh[triangle, 1]), unsigned(mesh[triangle, 2])
    x, y = float(points[a, 0]), float(points[a, 1])
    bx, by, cx, cy = points[b, 0] - x, points[b, 1] - y, points[c, 0] - x, points[c, 1] - y
    ab = bx * bx + by * by
    ac = cx * cx + cy * cy
    bc = (cx - bx) ** 2 + (cy - by) ** 2
    twice_area, bz, cz = bx * cy - by * cx, z[b] - z[a], z[c] - z[a]
    usable = (
        (max(ab, ac, bc) <= max_edge**2)
        & (ab * ac * bc <= (2 * max_radius * twice_area) ** 2)
        & ((by * cz - bz * cy) ** 2 + (bz * cx - bx * cz) ** 2 <= (max_slope * twice_area) ** 2)
    )
    room = max(min(x - west, y - south, east - x, north - y) - 2, 0.0)  # for the circle's diameter
    if not usable:
        return _UNUSABLE
    return _ENCLOSED if ab * ac * bc < (room * twice_area) ** 2 else _EXPOSED


@lean_kernel
def _usable_neighbour(tin: Surface, triangle: int, x: int, y: int) -> int:
    """A usable triangle that shares the edge or vertex that x, y lies on; failing that, `triangle`."""
    points, mesh, previous, current = tin[0], tin[2], -1, triangle
    while _verdict(tin, unsigned(current)) == _UNUSABLE:
        onward = -1
        for corner in range(3):
            a, b = mesh[current, (corner + 1) % 3], mesh[current, (corner + 2) % 3]
            if mesh[current, 3 + corner] >> 2 == previous:
                continue
            if a == GHOST or b == GHOST:  # the way round a vertex on the hull
                touches = points[max(a, b), 0] == x and points[max(a, b), 1] == y
            else:
                ax, ay, bx, by = points[a, 0] - x, points[a, 1] - y, points[b, 0] - x, points[b, 1] - y
                touches = ax * by == ay * bx
            if touches:
                onward = mesh[current, 3 + corner] >> 2
        if onward < 0 or onward == triangle:
            return triangle
        previous, current = current, onward
    return current
