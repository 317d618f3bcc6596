"""Triangulating many points at once, which is several times quicker than inserting them.

The points are cut into strips from west to east, about one spacing wide. The land between two strips' chains
is a monotone polygon, which one pass fills with triangles (Garey et al. 1978). Few of those are far from
right, so a flip or two for each point makes them Delaunay (Lawson 1977).

Every chain begins and ends at the ghost, infinitely far west and east, and the lowest and the highest point
are strips of their own. The ghost triangles then close the mesh, and flipping them makes the hull convex.
Points of equal x are in order of y, and those of equal y in order of x.
"""

from __future__ import annotations

import math

import numpy as np

from silvarum.geo.delaunay.mesh import (
    GHOST,
    SPAN,
    after,
    before,
    has_usual_rows,
    in_circle,
    is_just_in_circle,
)
from silvarum.kernels import inline_kernel, lean_kernel, unsigned

_X_BITS = SPAN.bit_length()
_BATCH = 512  # triangles
_PATIENCE = 8  # flips or swaps for each point. Scans need one or two; points along a few lines, thousands


def triangulate(points: np.ndarray, z: np.ndarray, mesh: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Fill in `mesh` with 2 n - 2 rows, and return its n distinct points, each with its lowest z.

    None if the points lie in one line, or are so unevenly spread that inserting them is quicker.
    """
    position_bits = len(z).bit_length()
    keys = np.empty(len(z), np.int64)
    strips = _strip_keys(points, position_bits, 2 ** (63 - _X_BITS - position_bits) - 3, keys)
    keys.sort()
    ordered, lowest, starts = np.empty_like(points), np.empty_like(z), np.empty(strips + 1, np.int64)
    count, strips = _put_in_order(keys, position_bits, points, z, ordered, lowest, starts)
    if count < 3:
        return None
    ordered, mesh = ordered[:count], mesh[: 2 * count - 2]
    seams, stack = np.full(count + strips, -1, np.int32), np.empty((count + 2, 2), np.int32)
    _fill_between_strips(ordered, starts[: strips + 1], seams, stack, mesh)
    work, claimed = np.empty((2, 2 * count + 4 * _BATCH), np.int32), np.zeros(len(mesh), bool)
    if not _flip_to_delaunay(ordered, mesh, work, claimed) or mesh[:, 2].max() == GHOST:
        return None
    return ordered, lowest[:count]


@lean_kernel
def _strip_keys(points: np.ndarray, position_bits: int, most_strips: int, keys: np.ndarray) -> int:
    """Keys that sort points by strip and then by x, and end in their positions. Returns the most strips."""
    west, east, first, last = SPAN, 0, 2**62, 0
    for point in range(len(keys)):
        x, place = points[point, 0], points[point, 1] << _X_BITS | points[point, 0]
        west, east, first, last = min(west, x), max(east, x), min(first, place), max(last, place)
    south = first >> _X_BITS
    height = (last >> _X_BITS) - south + 1
    spacing = math.sqrt(height * (east - west + 1.0) / len(keys))
    strips = min(math.ceil(height / spacing), most_strips, len(keys))
    per_step = strips / height
    for point in range(len(keys)):
        x, y = points[point, 0], points[point, 1]
        strip = 1 + int((y - south) * per_step)
        strip = 0 if y << _X_BITS | x == first else strips + 1 if y << _X_BITS | x == last else strip
        keys[point] = (strip << _X_BITS | x) << position_bits | point
    return strips + 2


@lean_kernel
def _put_in_order(
    keys: np.ndarray,
    position_bits: int,
    points: np.ndarray,
    z: np.ndarray,
    ordered: np.ndarray,
    lowest: np.ndarray,
    starts: np.ndarray,
) -> tuple[int, int]:
    """Fill in the distinct points and where each strip starts, and count both. No points if it gives up."""
    count = strips = swaps = 0
    strip = -1
    for key in keys:
        point = unsigned(key & (1 << position_bits) - 1)
        x, y = points[point, 0], points[point, 1]
        if key >> position_bits + _X_BITS != strip:
            strip, starts[strips] = key >> position_bits + _X_BITS, count
            strips += 1
        place = count
        while place > starts[strips - 1] and ordered[place - 1, 0] == x and ordered[place - 1, 1] >= y:
            place -= 1
        swaps += count - place
        if swaps > _PATIENCE * len(keys):
            return 0, 0
        if place < count and ordered[place, 1] == y:
            lowest[place] = min(lowest[place], z[point])
            continue
        for moved in range(count, place, -1):
            ordered[moved, 0], ordered[moved, 1], lowest[moved] = x, ordered[moved - 1, 1], lowest[moved - 1]
        ordered[place, 0], ordered[place, 1], lowest[place] = x, y, z[point]
        count += 1
    starts[strips] = count
    return count, strips


@lean_kernel
def _fill_between_strips(
    points: np.ndarray, starts: np.ndarray, seams: np.ndarray, stack: np.ndarray, mesh: np.ndarray
) -> None:
    """Go east along each two chains. `stack` has the vertices that are still open, and the edge up to each.

    An edge is a side; or, negated with ~, a place in `seams`, which keeps the first side on a chain's edge.
    """
    if not has_usual_rows(points, mesh):
        return
    triangle = 0
    for strip in range(len(starts) - 2):
        south, north = starts[strip], starts[strip + 1]  # the next vertex of each chain
        south_end, north_end = north, starts[strip + 2]
        stack[0, 0], top, was_south = GHOST, 0, True
        while True:
            south_x = points[unsigned(south), 0] if south < south_end else 2 * SPAN
            north_x = points[unsigned(north), 0] if north < north_end else 2 * SPAN
            is_last = min(south_x, north_x) == 2 * SPAN
            is_south = not was_south if is_last else south_x <= north_x
            vertex = GHOST if is_last else south if is_south else north
            edge = ~(south + strip if is_south else north + strip + 1)
            if is_south != was_south:  # it sees every open vertex
                for place in range(top):
                    one, other, between = stack[place, 0], stack[place + 1, 0], stack[place + 1, 1]
                    edge = _add_triangle(mesh, seams, triangle, vertex, one, other, edge, between, was_south)
                    triangle += 1
                stack[0, 0], top = stack[unsigned(top), 0], 0
            while top > 0:
                one, other = stack[unsigned(top - 1), 0], stack[unsigned(top), 0]
                if not _is_convex(points, one, other, vertex, is_south):
                    break
                between = stack[unsigned(top), 1]
                edge = _add_triangle(mesh, seams, triangle, one, other, vertex, between, edge, is_south)
                triangle, top = triangle + 1, top - 1
            if is_last:
                _join(mesh, seams, edge, ~(south + strip if was_south else north + strip + 1))
                break
            top += 1
            stack[unsigned(top), 0], stack[unsigned(top), 1] = vertex, edge
            south, north, was_south = south + is_south, north + 1 - is_south, is_south
    _join(mesh, seams, seams[0], seams[1])
    _join(mesh, seams, seams[-2], seams[-1])


@inline_kernel
def _turn(points: np.ndarray, a: int, b: int, c: int) -> int:
    """Above 0 if three vertices run anticlockwise."""
    x, y = points[unsigned(a), 0], points[unsigned(a), 1]
    bx, by = points[unsigned(b), 0] - x, points[unsigned(b), 1] - y
    return bx * (points[unsigned(c), 1] - y) - by * (points[unsigned(c), 0] - x)


@inline_kernel
def _is_convex(points: np.ndarray, a: int, b: int, c: int, is_south: bool) -> bool:
    """Whether a chain bends towards the other one at b."""
    if a == GHOST:
        return (points[c, 1] >= points[b, 1]) == is_south
    return _turn(points, a, b, c) * (2 * is_south - 1) > 0


@inline_kernel
def _add_triangle(
    mesh: np.ndarray,
    seams: np.ndarray,
    triangle: int,
    a: int,
    b: int,
    c: int,
    ab: int,
    bc: int,
    is_left: bool,
) -> int:
    """Join a triangle to the edges `ab` and `bc`, and return its third side. `is_left` is the turn at b."""
    at_a, at_b, at_c = 2 - 2 * is_left, 1, 2 * is_left
    if (a | b) < 0:  # the ghost comes third
        first, second = 1 - is_left, int(is_left)
        at_a, at_b, at_c = (2, first, second) if a == GHOST else (second, 2, first)
    row = unsigned(triangle)
    mesh[row, unsigned(at_a)], mesh[row, unsigned(at_b)], mesh[row, unsigned(at_c)] = a, b, c
    _join(mesh, seams, 4 * triangle + at_c, ab)
    _join(mesh, seams, 4 * triangle + at_a, bc)
    return 4 * triangle + at_b


@inline_kernel
def _join(mesh: np.ndarray, seams: np.ndarray, side: int, edge: int) -> None:
    if edge < 0:
        seam = unsigned(~edge)
        edge, seams[seam] = seams[seam], side
    if edge >= 0:
        _face(mesh, side, edge)


@inline_kernel
def _face(mesh: np.ndarray, side: int, other: int) -> None:
    mesh[unsigned(side >> 2), unsigned(3 + (side & 3))] = other
    mesh[unsigned(other >> 2), unsigned(3 + (other & 3))] = side


@lean_kernel
def _flip_to_delaunay(points: np.ndarray, mesh: np.ndarray, work: np.ndarray, claimed: np.ndarray) -> bool:
    """Test each edge from its later triangle, and again after a flip beside it. False if it gives up.

    Many edges are tested before any is flipped, so that the processor never has to guess a test's outcome.
    """
    if not has_usual_rows(points, mesh):
        return False
    doubtful, wrong = work[0], work[1]
    flips = 0
    for first in range(0, len(mesh), _BATCH):
        end, count = min(first + _BATCH, len(mesh)), 0
        for triangle in range(first, end):
            for corner in range(3):
                doubtful[unsigned(count)] = 4 * triangle + corner
                count += mesh[unsigned(triangle), 3 + corner] >> 2 < triangle
        while count:
            found = _find_wrong(points, mesh, doubtful[:count], claimed, wrong)
            flips += found
            if flips > _PATIENCE * len(points) or 4 * found >= len(doubtful):
                return False
            count = _flip(mesh, wrong[:found], claimed, 4 * end, doubtful)
    return True


@lean_kernel
def _find_wrong(
    points: np.ndarray, mesh: np.ndarray, sides: np.ndarray, claimed: np.ndarray, wrong: np.ndarray
) -> int:
    """List the sides to flip, and count them. Each claims its triangles; a rival is tested again later."""
    if not has_usual_rows(points, mesh):
        return 0
    found = 0
    for side in sides:
        own, corner = unsigned(side >> 2), side & 3
        facing = mesh[own, unsigned(3 + corner)]
        other = unsigned(facing >> 2)
        apex, opposite = mesh[own, unsigned(corner)], mesh[other, unsigned(facing & 3)]
        start, end = mesh[own, unsigned(after(corner))], mesh[own, unsigned(before(corner))]
        is_wrong = _needs_flip(points, apex, start, end, opposite) & ~(claimed[own] | claimed[other])
        claimed[own] |= is_wrong
        claimed[other] |= is_wrong
        wrong[unsigned(found)] = side
        found += is_wrong
    return found


@lean_kernel
def _flip(mesh: np.ndarray, sides: np.ndarray, claimed: np.ndarray, limit: int, doubtful: np.ndarray) -> int:
    """Flip the edges at `sides`. List and count those around them, as far as the side `limit`."""
    if mesh.shape[1] != 6:  # as in `has_usual_rows`
        return 0
    count = 0
    for side in sides:
        own, corner = unsigned(side >> 2), side & 3
        facing = mesh[own, unsigned(3 + corner)]
        other, back = unsigned(facing >> 2), facing & 3
        mesh[own, unsigned(before(corner))] = mesh[other, unsigned(back)]
        mesh[other, unsigned(before(back))] = mesh[own, unsigned(corner)]
        own_outer = mesh[own, unsigned(3 + after(corner))]
        other_outer = mesh[other, unsigned(3 + after(back))]
        _face(mesh, side, other_outer)
        _face(mesh, facing, own_outer)
        _face(mesh, side - corner + after(corner), facing - back + after(back))
        claimed[own] = claimed[other] = False
        own_kept, other_kept = side - corner + before(corner), facing - back + before(back)
        for outer in (np.int64(side), np.int64(facing), own_kept, other_kept):
            doubtful[unsigned(count)] = outer
            count += int(max(outer, mesh[unsigned(outer >> 2), unsigned(3 + (outer & 3))]) < limit)
    return count


@inline_kernel
def _needs_flip(points: np.ndarray, apex: int, start: int, end: int, opposite: int) -> bool:
    """Whether the edge from `start` to `end` must give way to one from `apex` to `opposite`."""
    if (apex | start | end | opposite) < 0:  # at a dent in the hull
        if start == GHOST:
            return _turn(points, opposite, end, apex) > 0
        return end == GHOST and _turn(points, apex, start, opposite) > 0
    x, y = points[unsigned(opposite), 0], points[unsigned(opposite), 1]
    ax, ay = points[unsigned(apex), 0] - x, points[unsigned(apex), 1] - y
    bx, by = points[unsigned(start), 0] - x, points[unsigned(start), 1] - y
    cx, cy = points[unsigned(end), 0] - x, points[unsigned(end), 1] - y
    inside, is_sure = in_circle(float(ax), float(ay), float(bx), float(by), float(cx), float(cy))
    return inside if is_sure else is_just_in_circle(ax, ay, bx, by, cx, cy)
