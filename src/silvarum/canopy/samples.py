"""Points in groups (grid cells or plots), with what several metrics share worked out once, on demand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from silvarum.canopy.profiles import HeightProfiles
from silvarum.geo.cells import cell_numbers, count_by_cell
from silvarum.geo.grid import Grid, bounds_of
from silvarum.kernels import lean_kernel, unsigned
from silvarum.points.cloud import Cloud

CANOPY = 2.0  # metres: returns above this are canopy
EXTINCTION = 0.5  # of leaves at random angles, seen from above
DOMINANT_PIXEL = 5.0
_MOST_LAYERS = 200

GroupAt = Callable[[np.ndarray, np.ndarray], np.ndarray]


class PointGroups:
    def __init__(self, cloud: Cloud, group_at: GroupAt, count: int) -> None:
        """`group_at` gives the group, below `count`, of each x and y; -1 for none."""
        self.cloud, self.count, self._group_at = cloud, count, group_at
        self.groups = group_at(cloud.x, cloud.y).astype(np.int32, copy=False)

    @cached_property
    def all(self) -> HeightProfiles:
        return self._profiles(self.groups)

    @cached_property
    def first(self) -> HeightProfiles:
        """Of first returns. A return number of 0, which some software writes, counts as first."""
        is_later = self.cloud["return_number"] > 1
        return self._profiles(self.groups | -is_later.view(np.int8))  # -1 has every bit set

    @cached_property
    def returns(self) -> np.ndarray:
        """Counts by return number, 0 to 15, and group."""
        counts = np.zeros((self.count + 1, 16), np.int64)
        _count_returns(self.groups, self.cloud["return_number"].astype(np.uint8, copy=False), counts)
        return counts[1:].T

    @cached_property
    def boxes(self) -> np.ndarray:
        """West, south, east and north of each group's points."""
        boxes = np.tile([np.inf, np.inf, -np.inf, -np.inf], (self.count + 1, 1))
        _widen_boxes(self.groups, self.cloud.x, self.cloud.y, boxes)
        return boxes[1:]

    @cached_property
    def layers(self) -> np.ndarray:
        """Counts of the points below each whole metre from 0 to past the highest, by group."""
        top = np.ceil(np.nanmax(self.all.heights.max, initial=CANOPY)).clip(max=_MOST_LAYERS)
        return self.all.below(np.arange(top + 2)[:, None])

    @cached_property
    def terrain(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of the ground's elevation under the points."""
        sums = np.zeros((self.count + 1, 2), np.int64)
        _sum_terrain(self.groups, self.cloud.z, self.cloud["height"], sums)
        total, squares = sums[1:].T
        n = self.all.n
        mean = total / n
        rough = np.rint(total / n.clip(1)).astype(np.int64)
        variance = (squares - 2 * rough * total + n * rough**2) / n - (mean - rough) ** 2
        return mean / 100, np.sqrt(variance.clip(0)) / 100

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum of flags or integers in each group."""
        return count_by_cell(self.groups, self.count, values)

    def leaf_area(self, low: float | np.ndarray, high: float | np.ndarray) -> np.ndarray:
        """Leaf area (m²/m²) between heights, from the share of the returns that pass through them.

        After MacArthur and Horn (1969). NaN where no return came from below, which hides the layer.
        """
        under = self.all.up_to(low)
        return np.log(self.all.up_to(high) / np.where(under, under, np.nan)) / EXTINCTION

    def highest_by_pixel(self, size: float) -> tuple[np.ndarray, np.ndarray]:
        """On world-aligned pixels: the group at each one's centre, and its highest point of that group."""
        grid = Grid.covering(bounds_of(self.cloud.x, self.cloud.y), size)
        owners = self._group_at(*(centres.ravel() for centres in np.meshgrid(*grid.centres())))
        pixels, highest = cell_numbers(grid, self.cloud.x, self.cloud.y), np.full(len(owners), -np.inf)
        _raise_own_pixels(self.groups, pixels, self.cloud["height"], owners.astype(np.int32), highest)
        highest[highest == -np.inf] = np.nan
        return np.where(np.isnan(highest), -1, owners).reshape(grid.shape), highest.reshape(grid.shape)

    def mean_by_group(self, groups: np.ndarray, values: np.ndarray) -> np.ndarray:
        slots = groups.ravel() + 1
        return (
            np.bincount(slots, values.ravel(), self.count + 1) / np.bincount(slots, None, self.count + 1)
        )[1:]

    def each(self, function: Callable[[Cloud], Sequence[float]], count: int) -> np.ndarray:
        """A function's `count` values for each group, whose points it gets sorted by height."""
        order = np.lexsort([self.cloud.y, self.cloud.x, self.cloud["height"], self.groups])
        parts = np.split(order, np.searchsorted(self.groups[order], np.arange(self.count)))[1:]
        values = [function(self.cloud.take(part)) if len(part) else [np.nan] * count for part in parts]
        return np.array(values, float).T

    def _profiles(self, groups: np.ndarray) -> HeightProfiles:
        cloud = self.cloud
        intensity = cloud["intensity"] if "intensity" in cloud else np.zeros(len(cloud), np.uint16)
        return HeightProfiles(groups, self.count, cloud["height"], intensity.astype(np.uint16, copy=False))


@lean_kernel
def _count_returns(groups: np.ndarray, numbers: np.ndarray, counts: np.ndarray) -> None:
    for point in range(len(groups)):
        counts[unsigned(groups[point] + 1), unsigned(min(max(numbers[point], 1), 15))] += 1


@lean_kernel
def _widen_boxes(groups: np.ndarray, x: np.ndarray, y: np.ndarray, boxes: np.ndarray) -> None:
    for point in range(len(groups)):
        group = unsigned(groups[point] + 1)
        west, south, east, north = boxes[group, 0], boxes[group, 1], boxes[group, 2], boxes[group, 3]
        if not (west <= x[point] <= east and south <= y[point] <= north):
            boxes[group, 0], boxes[group, 2] = min(west, x[point]), max(east, x[point])
            boxes[group, 1], boxes[group, 3] = min(south, y[point]), max(north, y[point])


@lean_kernel
def _sum_terrain(groups: np.ndarray, z: np.ndarray, height: np.ndarray, sums: np.ndarray) -> None:
    """Of the ground's elevations and their squares, in whole centimetres, which add up alike in any order."""
    for point in range(len(groups)):
        group, centimetres = unsigned(groups[point] + 1), np.int64(np.rint((z[point] - height[point]) * 100))
        sums[group, 0] += centimetres
        sums[group, 1] += centimetres * centimetres


@lean_kernel
def _raise_own_pixels(
    groups: np.ndarray, pixels: np.ndarray, height: np.ndarray, owners: np.ndarray, highest: np.ndarray
) -> None:
    for point in range(len(groups)):
        pixel = unsigned(pixels[point])
        if pixels[point] >= 0 and owners[pixel] == groups[point]:
            highest[pixel] = max(highest[pixel], height[point])
