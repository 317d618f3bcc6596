"""The grain of the upper crown: how each of a sample of its points lies among its nearest neighbours."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from silvarum.kernels import kernel, lean_kernel, unsigned
from silvarum.trees.variables.grouped import TreePoints
from silvarum.trees.variables.statistics import Columns, deviation, mean, quantile, ratio, summarise

_PROBES = 64  # points a tree
_NEAREST = 9  # the point itself among them
_SURFACE_M = 0.5

# A probe's values, and its flags.
_SCATTER, _LINEARITY, _NORMAL_UP, _AXIS_UP, _CLUMPING, _LOOSENESS, _SUNK, _SLOPE, _LIT, _STEP = range(10)
_IS_EXPOSED = 10
_EXPOSED, _HAS_PLANE, _HAS_AXIS = 1, 2, 4

_OF_SHAPE = {
    "texture_scatter": mean(_SCATTER),
    "texture_linearity": mean(_LINEARITY),
    "texture_normal_up": mean(_NORMAL_UP, _HAS_PLANE),
    "texture_axis_up": mean(_AXIS_UP, _HAS_AXIS),
    "texture_clumping": mean(_CLUMPING),
    "texture_looseness": quantile(_LOOSENESS, 50),
    "texture_exposed_share": mean(_IS_EXPOSED),
    "texture_slope": quantile(_SLOPE, 50, _EXPOSED),
    **{f"texture_sunk_q{percent}_m": quantile(_SUNK, percent) for percent in (25, 50, 75)},
}
TEXTURE = (*_OF_SHAPE, "intensity_exposed_mean", "intensity_exposed_ratio", "intensity_grain_ratio")


def texture_variables(trees: TreePoints, wanted: Collection[str]) -> Columns:
    """Those `wanted` of `TEXTURE`. A tree with too few points to have a grain gets NaN."""
    cloud = trees.cloud
    intensity = cloud["intensity"].astype(float)
    probes, values, kinds = _probe(trees.counts, cloud.x, cloud.y, cloud["height"], intensity)
    found = summarise(probes, values, kinds, _OF_SHAPE | {"lit": mean(_LIT, _EXPOSED), "step": mean(_STEP)})
    no_flags = np.zeros(len(intensity), np.int32)
    whole = summarise(trees.counts, intensity[None], no_flags, {"mean": mean(0), "sd": deviation(0)})
    found["intensity_exposed_mean"] = found["lit"]
    found["intensity_exposed_ratio"] = ratio(found["lit"], whole["mean"])
    found["intensity_grain_ratio"] = ratio(found["step"], whole["sd"])
    return {name: found[name] for name in wanted}


@kernel
def _probe(
    counts: np.ndarray, x: np.ndarray, y: np.ndarray, height: np.ndarray, intensity: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each tree's number of probes, at even ranks of height in its upper part, and their values and flags."""
    room = min(len(x), _PROBES * len(counts))
    probes, values, kinds = np.zeros(len(counts), np.int64), np.empty((11, room)), np.empty(room, np.int32)
    found, squares = np.empty((2, _NEAREST), np.int64), np.empty((2, _NEAREST))
    east, north, flat = np.empty(len(x)), np.empty(len(x)), np.zeros(len(x))
    end = done = 0
    for tree in range(len(counts)):
        start, end = end, end + counts[tree]
        if counts[tree] < _NEAREST:
            continue
        top, upper = height[end - 1], 0
        for point in range(start, end):
            east[point], north[point] = x[point] - x[end - 1], y[point] - y[end - 1]
            upper += top - height[point] < max(0.35 * top, 2) + 1e-6
        probes[tree] = min(upper, _PROBES)
        run = slice(start, end)
        points = east[run], north[run], height[run]
        for rank in range(probes[tree]):
            probe = counts[tree] - 1 - rank * upper // probes[tree]
            _neighbourhoods(points, flat[run], probe, found, squares)
            kinds[done] = _grain(points, intensity[run], probe, found, squares, values[:, done])
            done += 1
    return probes, values, kinds


@lean_kernel
def _neighbourhoods(
    points: tuple[np.ndarray, np.ndarray, np.ndarray],
    flat: np.ndarray,
    probe: int,
    found: np.ndarray,
    squares: np.ndarray,
) -> None:
    """The probe's nearest points and their squared distances: in space, and then seen from above."""
    x, y, z = points
    _nearest(x, y, z, probe, 1e6, found[0], squares[0])
    widest = 0.0
    for near in found[0]:
        widest = max(widest, (x[near] - x[probe]) ** 2 + (y[near] - y[probe]) ** 2)
    _nearest(x, y, flat, probe, widest + 1e-5, found[1], squares[1])


@lean_kernel
def _nearest(
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    probe: int,
    limit: float,
    found: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Among points whose z rises, and whose squared distance is under `limit`."""
    for rank in range(_NEAREST):
        found[rank], squares[rank] = probe, limit if rank else 0.0
    probe_x, probe_y, probe_z = x[probe], y[probe], z[probe]
    for step, count in ((1, len(x) - 1 - probe), (-1, probe)):
        for taken in range(count):
            other = unsigned(probe + step * (taken + 1))
            rise = (z[other] - probe_z) ** 2
            if rise > limit:
                break
            # The small excess lets the earlier of two equals stay, whatever the noise.
            square = rise + (x[other] - probe_x) ** 2 + (y[other] - probe_y) ** 2 + 1e-7
            if square >= limit:
                continue
            rank = _NEAREST - 1
            while squares[rank - 1] > square:
                found[rank], squares[rank] = found[rank - 1], squares[rank - 1]
                rank -= 1
            found[rank], squares[rank] = other, square - 1e-7
            limit = squares[_NEAREST - 1]


@lean_kernel
def _grain(
    points: tuple[np.ndarray, np.ndarray, np.ndarray],
    intensity: np.ndarray,
    probe: int,
    found: np.ndarray,
    squares: np.ndarray,
    values: np.ndarray,
) -> int:
    """Fill in the probe's values, and return its flags."""
    x, y, z = points
    surface = z[probe]
    for near in found[1]:
        surface = max(surface, z[near])
    sunk = np.rint((surface - z[probe]) * 1e5) / 1e5
    (least, normal_up), (middle, _), (most, axis_up) = _principal_axes(x, y, z, found[0])
    total = least + middle + most + 1e-9
    values[_SCATTER], values[_LINEARITY] = least / total, most / total
    values[_NORMAL_UP], values[_AXIS_UP] = abs(normal_up), abs(axis_up)
    values[_CLUMPING] = np.sqrt(abs(squares[0, 1])) / (np.sqrt(abs(squares[0, -1])) + 0.01)
    values[_LOOSENESS] = np.sqrt(abs(squares[0, 4])) / (np.sqrt(abs(squares[1, 4])) + 0.01)
    values[_SUNK], values[_IS_EXPOSED] = sunk, sunk < _SURFACE_M
    values[_SLOPE] = (z[-1] - z[probe]) / (np.sqrt(x[probe] ** 2 + y[probe] ** 2) + 0.2)
    values[_LIT], values[_STEP] = intensity[probe], abs(intensity[found[0, 1]] - intensity[probe])
    flags = _EXPOSED * (sunk < _SURFACE_M)
    return flags | _HAS_PLANE * (middle / total > 1e-6) | _HAS_AXIS * (most / total > 1e-6)


@lean_kernel
def _principal_axes(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, near: np.ndarray
) -> tuple[tuple[float, float], tuple[float, float], tuple[float, float]]:
    """The sum of squares along each axis of some points, and how far up that axis points; weakest first.

    By Jacobi's rotations, each of which clears one cross product. The axes a, b and c take turns.
    """
    middle_x = middle_y = middle_z = 0.0
    for point in near:
        middle_x, middle_y, middle_z = middle_x + x[point], middle_y + y[point], middle_z + z[point]
    aa = bb = cc = ab = bc = ca = 0.0
    for point in near:
        a = x[point] - middle_x / _NEAREST
        b = y[point] - middle_y / _NEAREST
        c = z[point] - middle_z / _NEAREST
        aa, bb, cc, ab, bc, ca = aa + a * a, bb + b * b, cc + c * c, ab + a * b, bc + b * c, ca + c * a
    up_a, up_b, up_c = 0.0, 0.0, 1.0
    while abs(ab) + abs(bc) + abs(ca) > 1e-13 * (aa + bb + cc):
        if ab != 0:
            tangent = 2 * ab / (bb - aa + np.copysign(np.sqrt((bb - aa) ** 2 + 4 * ab * ab), bb - aa))
            cosine = 1 / np.sqrt(1 + tangent * tangent)
            sine = tangent * cosine
            aa, bb, ab = aa - tangent * ab, bb + tangent * ab, 0.0
            ca, bc = cosine * ca - sine * bc, sine * ca + cosine * bc
            up_a, up_b = cosine * up_a - sine * up_b, sine * up_a + cosine * up_b
        aa, bb, cc, ab, bc, ca, up_a, up_b, up_c = bb, cc, aa, bc, ca, ab, up_b, up_c, up_a
    for _ in range(2):
        if aa > bb:
            aa, bb, up_a, up_b = bb, aa, up_b, up_a
        if bb > cc:
            bb, cc, up_b, up_c = cc, bb, up_c, up_b
    return (aa, up_a), (bb, up_b), (cc, up_c)
