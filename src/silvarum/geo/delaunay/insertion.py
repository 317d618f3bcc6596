"""Adding points to a Delaunay triangulation one at a time (Bowyer 1981; Watson 1981)."""

import numpy as np

from silvarum.geo.delaunay.mesh import (
    GHOST,
    after,
    before,
    has_usual_rows,
    in_circle,
    is_just_in_circle,
    shares,
)
from silvarum.kernels import inline_kernel, lean_kernel, unsigned


@inline_kernel
def _beyond_edge(ax: int, ay: int, bx: int, by: int) -> bool:
    """Whether the origin lies beyond the hull edge from a to b, or on it."""
    side = ax * by - ay * bx
    return side > 0 or (side == 0 and ax * bx + ay * by < 0)


@inline_kernel
def _walk(points: np.ndarray, mesh: np.ndarray, triangle: int, x: int, y: int) -> int:
    """Walk to the triangle that holds x, y, or to a ghost triangle that faces it."""
    if mesh[triangle, 2] == GHOST:
        triangle = unsigned(mesh[triangle, 5] >> 2)
    while mesh[triangle, 2] != GHOST:
        share_a, share_b, share_c = shares(points, mesh, triangle, x, y)
        if (share_a | share_b | share_c) >= 0:
            break
        triangle = unsigned(mesh[triangle, unsigned(3 + (share_a >= 0) * (1 + (share_b >= 0)))] >> 2)
    return triangle


@lean_kernel
def insert(
    points: np.ndarray, z: np.ndarray, mesh: np.ndarray, count: int, first: int, work: np.ndarray
) -> int:
    """Add `points[first:]` to a mesh of `count` triangles, and return the new count.

    A point on an earlier one only lowers its z. `work` is scratch space of 6 rows by len(points) + 4.
    """
    if not has_usual_rows(points, mesh):
        return count
    cavity, rim, rim_to, side_from = work[0], work[1], work[2], work[3]
    queue = work[4:].reshape(-1)
    triangle = unsigned(0)
    for point in range(first, len(points)):
        x, y = int(points[point, 0]), int(points[point, 1])
        triangle = _walk(points, mesh, triangle, x, y)
        repeated = False
        for corner in range(3):
            vertex = unsigned(max(mesh[triangle, corner], 0))
            if (points[vertex, 0] == x) & (points[vertex, 1] == y) & (mesh[triangle, corner] != GHOST):
                z[vertex], repeated = min(z[vertex], z[point]), True
        if repeated:
            continue

        # The triangles whose circles hold the point form a tree. Spread over it, and list the sides that face
        # it from beyond its rim. Each side is written to every list and kept in one: that saves branching.
        cavity[0], size, edges, queued, done = triangle, 1, 0, 3, 0
        for corner in range(3):
            queue[corner] = mesh[triangle, 3 + corner]
        while done < queued:
            side = queue[unsigned(done)]
            other, back = unsigned(side >> 2), side & 3
            a = unsigned(mesh[other, 0])
            b = unsigned(mesh[other, 1])
            c = mesh[other, 2]
            ax, ay, bx, by = points[a, 0] - x, points[a, 1] - y, points[b, 0] - x, points[b, 1] - y
            if c == GHOST:
                inside = _beyond_edge(ax, ay, bx, by)
            else:
                cx, cy = points[unsigned(c), 0] - x, points[unsigned(c), 1] - y
                inside, is_sure = in_circle(float(ax), float(ay), float(bx), float(by), float(cx), float(cy))
                if not is_sure:
                    inside = is_just_in_circle(ax, ay, bx, by, cx, cy)
            cavity[unsigned(size)], rim[unsigned(edges)] = other, side
            queue[unsigned(queued)] = mesh[other, unsigned(3 + after(back))]
            queue[unsigned(queued + 1)] = mesh[other, unsigned(3 + before(back))]
            size, queued, edges, done = size + inside, queued + 2 * inside, edges + 1 - inside, done + 1

        # Join the point to each rim edge, in the cavity's rows and two new ones.
        cavity[unsigned(size)], cavity[unsigned(size + 1)] = count, count + 1
        count += 2
        for edge in range(edges):
            new, other, back = unsigned(cavity[edge]), unsigned(rim[edge] >> 2), rim[edge] & 3
            start, end = mesh[other, unsigned(before(back))], mesh[other, unsigned(after(back))]
            at_start, at_end, at_point = 0, 1, 2
            if (start | end) < 0:  # a ghost comes third
                at_start, at_end, at_point = (2, 0, 1) if start == GHOST else (1, 2, 0)
            mesh[new, unsigned(at_start)], mesh[new, unsigned(at_end)] = start, end
            mesh[new, unsigned(at_point)], mesh[new, unsigned(3 + at_point)] = point, rim[edge]
            mesh[other, unsigned(3 + back)] = 4 * cavity[edge] + at_point
            side_from[unsigned(start + 1)] = 4 * cavity[edge] + at_end
            rim[edge], rim_to[edge] = 4 * cavity[edge] + at_start, end
        for edge in range(edges):
            side, facing = rim[edge], side_from[unsigned(rim_to[edge] + 1)]
            mesh[unsigned(side >> 2), unsigned(3 + (side & 3))] = facing
            mesh[unsigned(facing >> 2), unsigned(3 + (facing & 3))] = side
    return count


@lean_kernel
def insertion_keys(points: np.ndarray, shift: int, keys: np.ndarray) -> None:
    """Keys that sort points into random rounds of growing size, each along a Z-order curve.

    The rounds keep the mesh well shaped and the curve keeps walks short (Amenta, Choi and Rote 2003).
    The low 28 bits are the point's position. `shift` brings coordinates down to 15 bits.
    """
    for point in range(len(points)):
        chance, round_number = ((point + 1) * 2654435761 & 0xFFFFFFFF) >> 8, 7
        while chance < 1 << 21 and round_number > 0:
            chance, round_number = chance << 3, round_number - 1
        curve = 0
        for axis in range(2):
            bits = points[point, axis] >> shift & 0x7FFF
            bits = (bits | bits << 8) & 0x00FF00FF
            bits = (bits | bits << 4) & 0x0F0F0F0F
            bits = (bits | bits << 2) & 0x33333333
            curve |= ((bits | bits << 1) & 0x55555555) << axis
        keys[point] = round_number << 58 | curve << 28 | point
