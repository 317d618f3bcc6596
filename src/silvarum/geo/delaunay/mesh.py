"""The mesh of a Delaunay triangulation, and exact tests on its triangles.

`points` holds integer x and y, at most `SPAN` apart. A row of `mesh` is a triangle: three vertices
anticlockwise, then the side that it meets opposite each. A side is 4 x its triangle + the corner opposite it.
Beyond each hull edge lies a ghost triangle, whose third vertex is `GHOST`. Co-circular points are settled
by their coordinates, so the result depends neither on how it was built nor on which distant points
are present.
"""

import numpy as np

from silvarum.kernels import inline_kernel, lean_kernel, unsigned

SPAN = 2**26
GHOST = -1
_ROUNDING = 12 * 2.0**-53  # bounds the relative error of the in-circle determinant (Shewchuk 1997)


@inline_kernel
def has_usual_rows(points: np.ndarray, mesh: np.ndarray) -> bool:
    """Always true. A kernel that asks is compiled for rows of these lengths, which is quicker."""
    return points.shape[1] == 2 and mesh.shape[1] == 6


@inline_kernel
def after(corner: int) -> int:
    return 0b001001 >> 2 * corner & 3  # 1, 2, 0: a table is quicker than a remainder


@inline_kernel
def before(corner: int) -> int:
    return 0b010010 >> 2 * corner & 3


@inline_kernel
def shares(points: np.ndarray, mesh: np.ndarray, triangle: int, x: int, y: int) -> tuple[int, int, int]:
    """Each corner's weight at x, y: negative beyond the edge opposite it. Not for a ghost."""
    a = unsigned(mesh[triangle, 0])
    b = unsigned(mesh[triangle, 1])
    c = unsigned(mesh[triangle, 2])
    ax, ay, bx, by = points[a, 0] - x, points[a, 1] - y, points[b, 0] - x, points[b, 1] - y
    cx, cy = points[c, 0] - x, points[c, 1] - y
    return bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx


@inline_kernel
def in_circle(ax: float, ay: float, bx: float, by: float, cx: float, cy: float) -> tuple[bool, bool]:
    """Whether the origin lies in the anticlockwise circle through a, b and c; and whether that is sure."""
    term_a = (ax * ax + ay * ay) * (bx * cy - by * cx)  # both factors are exact
    term_b = (bx * bx + by * by) * (cx * ay - cy * ax)
    term_c = (cx * cx + cy * cy) * (ax * by - ay * bx)
    estimate = term_a + term_b + term_c
    return estimate > 0, abs(estimate) > _ROUNDING * (abs(term_a) + abs(term_b) + abs(term_c))


@lean_kernel
def is_just_in_circle(ax: int, ay: int, bx: int, by: int, cx: int, cy: int) -> bool:
    """`in_circle`, for an origin that lies within rounding of the circle."""
    lift_a, lift_b, lift_c = ax * ax + ay * ay, bx * bx + by * by, cx * cx + cy * cy
    share_a, share_b, share_c = bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx
    # The determinant is known to fit in 64 bits, so arithmetic that wraps around gives it exactly.
    exact = np.int64(
        np.uint64(lift_a) * np.uint64(share_a)
        + np.uint64(lift_b) * np.uint64(share_b)
        + np.uint64(lift_c) * np.uint64(share_c)
    )
    if exact != 0:
        return bool(exact > 0)
    # On the circle: decide as if the point that is last by x, then y, were lifted a little.
    last_x, last_y, share = 0, 0, 0
    for x, y, its_share in ((ax, ay, share_a), (bx, by, share_b), (cx, cy, share_c)):
        if x > last_x or (x == last_x and y > last_y):
            last_x, last_y, share = x, y, its_share
    return share > 0
