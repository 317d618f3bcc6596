"""Vegetation thinned to cubes of 0.25 m."""

from __future__ import annotations

import numpy as np

from silvarum.kernels import kernel
from silvarum.points.cloud import Cloud
from silvarum.trees.segmentation.voxels import PATCH_CM, Thinned, Voxels, check_extent, vegetation

VOXEL_CM = 25


def thin_finely(cloud: Cloud) -> Thinned:
    check_extent(cloud)
    x, y = _from_corner_cm(cloud.x), _from_corner_cm(cloud.y)
    z = _centimetres(cloud.z)
    height = _centimetres(np.nan_to_num(cloud["height"]))
    rows, columns = int(y.max(initial=0)) // VOXEL_CM + 1, int(x.max(initial=0)) // VOXEL_CM + 1
    column = np.where(vegetation(cloud), y // VOXEL_CM * columns + x // VOXEL_CM, np.int32(-1))
    first = np.zeros(rows * columns + 1, np.int32)
    voxel = np.full(len(x), -1, np.int32)
    point = _thin(x, y, z, height, column, first, voxel)
    voxels = Voxels(x[point], y[point], z[point], height[point], first, rows, columns, VOXEL_CM)
    return Thinned.of(voxels, point, voxel, x, y, np.ones(len(x), np.int32))


def _centimetres(metres: np.ndarray) -> np.ndarray:
    return _rounded(metres).astype(np.int32)


def _rounded(metres: np.ndarray) -> np.ndarray:
    # The offset keeps millimetre coordinates off the point at which rounding turns.
    return np.floor(metres * 100 + 0.537)


def _from_corner_cm(metres: np.ndarray) -> np.ndarray:
    whole = _rounded(metres)
    return (whole - (whole.min() // PATCH_CM * PATCH_CM if len(whole) else 0)).astype(np.int32)


@kernel
def _thin(
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    height: np.ndarray,
    column: np.ndarray,
    first: np.ndarray,
    voxel: np.ndarray,
) -> np.ndarray:
    """Fill `first` and `voxel`, and return each voxel's highest point."""
    following = np.empty(len(x), np.int32)
    first[:] = -1  # heads a chain of each column's points, until the column is done
    for point in range(len(x)):
        if column[point] >= 0:
            following[point], first[column[point]] = first[column[point]], point
    top = np.empty(len(x), np.int32)
    voxel_at_level = np.full(1024, -1, np.int32)
    count = 0
    for cell in range(len(first)):
        point, first[cell] = first[cell], count
        while point >= 0:
            level = z[point] // VOXEL_CM % 1024
            if voxel_at_level[level] < first[cell]:
                voxel_at_level[level], top[count] = count, point
                count += 1
            voxel[point] = voxel_at_level[level]
            best = top[voxel[point]]
            if (z[point], x[best], y[best], height[point]) > (z[best], x[point], y[point], height[best]):
                top[voxel[point]] = point
            point = following[point]
    return top[:count]
