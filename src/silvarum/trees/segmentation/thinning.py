"""Thinning to voxels that are half a metre wide in the canopy, and half that near the ground.

Thinning a thinned cloud changes nothing, so a dense cloud can be thinned piece by piece beforehand.
"""

from __future__ import annotations

import numpy as np

from silvarum.kernels import lean_kernel, unsigned
from silvarum.points.cloud import Cloud
from silvarum.trees.segmentation.voxels import PATCH_CM, Thinned, Voxels, check_extent, vegetation

WEIGHT = "stands_for"  # a thinned cloud's field: how many of the scan's points each one stands for
COLUMN_CM = 50
_LEVEL_CM = 60
_LOW_CM, _LOW_LEVEL_CM = 300, 30  # saplings and shrubs need finer voxels
_LEVELS = 1024  # in a column; so are the low ones, in each of its quarters
_OTHER = 5 * _LEVELS  # the one slot of a column's points that are not vegetation


def thin(cloud: Cloud) -> Thinned:
    """Rows run from the north, and a column's voxels from the top."""
    places = _Places(cloud)
    first, point, voxel = places.voxels(only_vegetation=True)
    x, y, z, height = (values[point] for values in places.centimetres)
    voxels = Voxels(x, y, z, height, first, places.rows, places.columns, COLUMN_CM)
    weight = cloud[WEIGHT].astype(np.int32, copy=False) if WEIGHT in cloud else np.ones(len(cloud), np.int32)
    return Thinned.of(voxels, point, voxel, places.centimetres[0], places.centimetres[1], weight)


def stand_ins(cloud: Cloud) -> np.ndarray:
    """For each point, the one that stands for it. Those, with their `WEIGHT`, thin as the cloud does."""
    _, point, voxel = _Places(cloud).voxels(only_vegetation=False)
    return point[voxel]


class _Places:
    """Points in centimetres east and south of a world-aligned corner. Other than vegetation has height 0."""

    def __init__(self, cloud: Cloud) -> None:
        check_extent(cloud)
        self.centimetres = np.empty((4, len(cloud)), np.int32)
        west, north = (cloud.x.min(), cloud.y.max()) if len(cloud) else (0, 0)
        corner = np.floor(np.array([west, -north]) * 100 / PATCH_CM - 0.001) * PATCH_CM
        x, y, z, height = (np.asarray(cloud[name], float) for name in ("x", "y", "z", "height"))
        _to_centimetres(x, y, z, height, vegetation(cloud), corner, self.centimetres)
        self.columns, self.rows = (self.centimetres[:2].max(axis=1, initial=0) // COLUMN_CM + 1).tolist()

    def voxels(self, only_vegetation: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each column's first voxel, each voxel's point, and each point's voxel."""
        first = np.full(self.rows * self.columns + 1, -1, np.int32)
        following, point = np.empty((2, self.centimetres.shape[1]), np.int32)
        voxel = np.full(len(point), -1, np.int32)
        _chain(self.centimetres, self.columns, only_vegetation, first, following)
        _fill(self.centimetres, first, following, np.full(_OTHER + 1, -1, np.int32), point, voxel)
        return first, point[: first[-1]].copy(), voxel


@lean_kernel
def _to_centimetres(
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    height: np.ndarray,
    is_vegetation: np.ndarray,
    corner: np.ndarray,
    centimetres: np.ndarray,
) -> None:
    # The offset keeps coordinates off the point at which they round the other way.
    for point in range(len(x)):
        centimetres[0, point] = np.floor(100 * x[point] + 0.002) - corner[0]
        centimetres[1, point] = np.floor(-100 * y[point] + 0.002) - corner[1]
        centimetres[2, point] = np.floor(100 * z[point] + 0.002)
        centimetres[3, point] = np.floor(100 * height[point] + 0.002) if is_vegetation[point] else 0


@lean_kernel
def _chain(
    centimetres: np.ndarray, columns: int, only_vegetation: bool, first: np.ndarray, following: np.ndarray
) -> None:
    """Link each column's points into a chain, whose head is in `first`."""
    for point in range(len(following)):
        if centimetres[3, point] > 0 or not only_vegetation:
            column = unsigned(
                centimetres[1, point] // COLUMN_CM * columns + centimetres[0, point] // COLUMN_CM
            )
            following[point], first[column] = first[column], point


@lean_kernel
def _fill(
    centimetres: np.ndarray,
    first: np.ndarray,
    following: np.ndarray,
    in_slot: np.ndarray,
    top: np.ndarray,
    voxel: np.ndarray,
) -> None:
    """Turn the chains into voxels. Until its column is done, a point's `voxel` is its slot there."""
    count = 0
    for column in range(len(first)):
        head, start = first[column], count
        first[column] = start
        point = head
        while point >= 0:
            slot = voxel[point] = _slot(centimetres, point)
            if in_slot[slot] < start:
                in_slot[slot], top[count] = count, point
                count += 1
            elif _is_above(centimetres, point, top[in_slot[slot]]):
                top[in_slot[slot]] = point
            point = following[point]
        for unsorted in range(start + 1, count):
            place, point = unsorted, top[unsorted]
            while place > start and _is_above(centimetres, point, top[place - 1]):
                top[place] = top[place - 1]
                place -= 1
            top[place] = point
        for place in range(start, count):
            in_slot[voxel[top[place]]] = place
        point = head
        while point >= 0:
            voxel[point] = in_slot[voxel[point]]
            point = following[point]


@lean_kernel
def _slot(centimetres: np.ndarray, point: int) -> int:
    z, height = centimetres[2, point], centimetres[3, point]
    if height >= _LOW_CM:
        return z // _LEVEL_CM % _LEVELS
    if height == 0:
        return _OTHER
    quarter = centimetres[0, point] * 2 // COLUMN_CM % 2 + centimetres[1, point] * 2 // COLUMN_CM % 2 * 2
    return (1 + quarter) * _LEVELS + z // _LOW_LEVEL_CM % _LEVELS


@lean_kernel
def _is_above(centimetres: np.ndarray, point: int, other: int) -> bool:
    """Ties go by the other coordinates, so that the order of the points does not matter."""
    for axis in (2, 0, 1, 3):
        if centimetres[axis, point] != centimetres[axis, other]:
            return centimetres[axis, point] > centimetres[axis, other]
    return False
