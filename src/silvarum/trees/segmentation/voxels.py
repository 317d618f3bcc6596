"""Vegetation thinned to world-aligned voxels, stored so that a neighbourhood is a few runs of rows.

Lengths are whole centimetres. Sums over neighbours are then exact, so they do not depend on point order or on
where a chunk begins.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from silvarum.errors import InputError
from silvarum.kernels import lean_kernel, unsigned
from silvarum.points.classes import IS_STRUCTURE
from silvarum.points.cloud import GROUND, WATER, Cloud

LOWEST_M = 0.25  # lower points are ground cover
HIGHEST_M = 130.0  # higher points are birds or haze
PATCH_CM = 200  # density is counted in patches of this size, 5 by 5 at a time
_MOST_M2 = 1e7
_CANOPY_PATCHES = 7
PATCH_REACH_M = (_CANOPY_PATCHES + 1) / 2 * PATCH_CM / 100
_NOT_VEGETATION = np.isin(np.arange(256), (GROUND, WATER)) | IS_STRUCTURE


class Voxels(NamedTuple):
    """The highest point of each voxel, by column of voxels, and those by row."""

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    height: np.ndarray
    first: np.ndarray  # the first voxel of each column
    rows: int
    columns: int
    side: int  # of a column


@dataclass(frozen=True, eq=False)
class Thinned:
    """A cloud's voxels, and the density and canopy height around them."""

    voxels: Voxels
    point: np.ndarray  # the cloud's point that stands for each voxel
    voxel: np.ndarray  # each point's voxel; -1 if it is not vegetation
    count: np.ndarray  # of each voxel's points
    patch_density: np.ndarray
    patch_canopy: np.ndarray
    patch_is_scanned: np.ndarray

    @classmethod
    def of(
        cls,
        voxels: Voxels,
        point: np.ndarray,
        voxel: np.ndarray,
        x: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray,
    ) -> Thinned:
        """`x` and `y` are of all the cloud's points, each of which stands for `weight` of the scan's."""
        shape = y.max(initial=0) // PATCH_CM + 1, x.max(initial=0) // PATCH_CM + 1
        points, tallest = np.zeros((2, *shape), np.int32)
        count = np.zeros(len(point), np.int32)
        _tally_patches(voxels, voxel, x, y, weight, points, tallest, count)
        occupied = np.maximum(_around(np.add, np.sign(points), 5), 1)
        density = (_around(np.add, points, 5) / occupied / (PATCH_CM / 100) ** 2).astype(np.float32)
        canopy = _around(np.maximum, tallest, _CANOPY_PATCHES)
        return cls(voxels, point, voxel, count, density, canopy, points > 0)

    def density(self, voxel: np.ndarray) -> np.ndarray:
        """Points a square metre, ground included, around these voxels."""
        return self.patch_density[self._patch(voxel)]

    def dominance(self, voxel: np.ndarray) -> np.ndarray:
        """The height of these voxels over that of the tallest within about 7 m."""
        return self.voxels.height[voxel] / self.patch_canopy[self._patch(voxel)]

    def mean_around(
        self, voxel: np.ndarray, rows: np.ndarray, values: np.ndarray, weight: np.ndarray
    ) -> np.ndarray:
        """For each voxel, the weighted mean within about 5 m of the `values` that some `rows` have."""
        shape = self.patch_density.shape
        patch = np.ravel_multi_index(self._patch(voxel), shape)
        sums, weights = (
            _around(np.add, np.bincount(patch[rows], each, shape[0] * shape[1]).reshape(shape), 5)
            for each in (values * weight, weight)
        )
        return (sums / (weights + 1)).ravel()[patch]

    def tall_enough(self, voxel: np.ndarray, min_height_m: float | None) -> np.ndarray:
        """Flag those that could be a tree's apex: by default, from 2 m or, in dense clouds, from 0.5 m."""
        lowest = min_height_m or np.clip(2 * (25 / self.density(voxel)) ** (2 / 3), 0.5, 2)
        return self.voxels.height[voxel] >= 100 * lowest

    def may_be_apex(self, voxel: np.ndarray, min_height_m: float | None) -> np.ndarray:
        """Flag those that are tall enough by default, or for a lower limit."""
        return self.tall_enough(voxel, None) | self.tall_enough(voxel, min_height_m)

    def _patch(self, voxel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.voxels.y[voxel] // PATCH_CM, self.voxels.x[voxel] // PATCH_CM


def check_extent(cloud: Cloud) -> None:
    if len(cloud) and (np.ptp(cloud.x) + 2) * (np.ptp(cloud.y) + 2) > _MOST_M2:
        raise InputError(f"The cloud spans over {_MOST_M2 / 1e4:g} ha. Use trees_segment, which cuts it up.")


def vegetation(cloud: Cloud) -> np.ndarray:
    """Flag the points that may belong to a tree."""
    standing = (cloud["height"] >= LOWEST_M) & (cloud["height"] <= HIGHEST_M)
    return standing & ~_NOT_VEGETATION[cloud["classification"]] if "classification" in cloud else standing


@lean_kernel
def rows_near(voxels: Voxels, y: int, reach: int) -> tuple[int, int]:
    """The range of rows within `reach` of `y`."""
    return max((y - reach) // voxels.side, 0), min((y + reach) // voxels.side + 1, voxels.rows)


@lean_kernel
def run_near(voxels: Voxels, row: int, x: int, reach: int) -> tuple[int, int]:
    """The range of a row's voxels within `reach` of `x`. Unsigned, which spares numba its index checks."""
    west = min(max((x - reach) // voxels.side, 0), voxels.columns)
    east = max(min((x + reach) // voxels.side + 1, voxels.columns), 0)
    start = row * voxels.columns
    return unsigned(voxels.first[start + west]), unsigned(voxels.first[start + east])


def _around(combine: np.ufunc, patches: np.ndarray, width: int) -> np.ndarray:
    """Combine each patch with the others in a square of this width."""
    rows, columns = patches.shape
    padded = np.pad(patches, width // 2)
    by_row = combine.reduce([padded[shift : shift + rows] for shift in range(width)])
    return combine.reduce([by_row[:, shift : shift + columns] for shift in range(width)])


@lean_kernel
def _tally_patches(
    voxels: Voxels,
    voxel: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    points: np.ndarray,
    tallest: np.ndarray,
    count: np.ndarray,
) -> None:
    for point in range(len(x)):
        points[unsigned(y[point]) // unsigned(PATCH_CM), unsigned(x[point]) // unsigned(PATCH_CM)] += weight[
            point
        ]
        if voxel[point] >= 0:
            count[voxel[point]] += weight[point]
    for each in range(len(count)):
        patch = voxels.y[each] // PATCH_CM, voxels.x[each] // PATCH_CM
        tallest[patch] = max(tallest[patch], voxels.height[each])
