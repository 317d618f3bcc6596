"""The 11 structural variables of BorFIT. Heights count from the tree's own lowest point."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from silvarum.kernels import kernel
from silvarum.trees.variables.alpha_shape import AlphaShape
from silvarum.trees.variables.grouped import TreePoints
from silvarum.trees.variables.statistics import Columns, deviation, mean, quantile, ratio, summarise

STRUCTURAL = (
    "Zq999",
    "Zq99",
    "vol_concave",
    "density_concave",
    "CV_Z",
    "CRR",
    "vertical_variability",
    "pointedness",
    "widest_distance",
    "relative_height_widest",
    "top_angle",
)
BORFIT = (*STRUCTURAL, "Zmax", "Z_mean", "Z_widest_distance")  # with the others in the paper's tables
_POINTS_A_SLICE = 40
_OF_HEIGHT = {"mean": mean(0), "sd": deviation(0), "q999": quantile(0, 99.9), "q99": quantile(0, 99)}


@dataclass(frozen=True, eq=False)
class CrownTriangle:
    """From the widest slice of a crown to its top, in the upright plane through that slice's two ends."""

    origin: np.ndarray  # x and y of one end
    direction: np.ndarray  # the unit vector towards the other
    width: float
    base: float  # z of the lower end
    top_along: float
    top: float

    @classmethod
    def of(cls, points: np.ndarray) -> CrownTriangle:
        """From `local_points`."""
        top = points[-1 - points[::-1, 2].argmax()]
        slices, radius = _slices(points, top[2])
        order = (slices * (radius.max() + 1) - radius).argsort(kind="stable")
        first, second = (points[end] for end in _widest_pair(points, order, slices, radius))
        span = (second - first)[:2]
        width = math.hypot(*span)
        direction = span / width if width else np.array([1.0, 0.0])
        return cls(
            first[:2], direction, width, min(first[2], second[2]), (top - first)[:2] @ direction, top[2]
        )

    @property
    def top_angle(self) -> float:
        """In degrees."""
        rise = self.top - self.base
        return math.degrees(math.atan2(self.width - self.top_along, rise) + math.atan2(self.top_along, rise))

    def along(self, points: np.ndarray) -> np.ndarray:
        """Where points lie along the base."""
        return (points[:, :2] - self.origin) @ self.direction


def local_points(trees: TreePoints) -> list[np.ndarray]:
    """For each tree, rows of x and y from its middle, and z from its lowest point."""
    cloud = trees.cloud
    origins = np.column_stack([trees.mean(cloud.x), trees.mean(cloud.y), trees.lowest(cloud.z)])
    points = np.column_stack([cloud.x, cloud.y, cloud.z]) - np.repeat(origins, trees.counts, axis=0)
    return np.split(points, trees.apex + 1)[:-1]


def structural_variables(trees: TreePoints, wanted: Collection[str]) -> Columns:
    """Those `wanted` of `BORFIT`. What a tree is too small for is NaN."""
    z = trees.cloud.z - trees.spread(trees.lowest(trees.cloud.z))
    of_z, top = summarise(trees.counts, z[None], np.zeros(len(z), np.int32), _OF_HEIGHT), trees.highest(z)
    spread = of_z["sd"] * np.sqrt(ratio(trees.counts, trees.counts - 1))
    places = local_points(trees)
    triangles = map(CrownTriangle.of, places)
    width, base, angle = np.array([(each.width, each.base, each.top_angle) for each in triangles]).T
    found = {
        "Zq999": of_z["q999"],
        "Zq99": of_z["q99"],
        "CV_Z": ratio(spread, of_z["mean"]),
        "CRR": ratio(of_z["mean"], top),
        "vertical_variability": spread,
        "pointedness": ratio(top - of_z["mean"], top),
        "widest_distance": width,
        "relative_height_widest": ratio(base, top),
        "top_angle": angle,
        "Zmax": top,
        "Z_mean": of_z["mean"],
        "Z_widest_distance": base,
    }
    if "vol_concave" in wanted or "density_concave" in wanted:
        volume = np.array(
            [round(AlphaShape.of(each).volume, 3) for each in places]
        )  # a flat tree's is jitter
        found |= {"vol_concave": volume, "density_concave": ratio(trees.counts, volume)}
    return {name: found[name] for name in wanted}


@kernel
def _slices(points: np.ndarray, top: float) -> tuple[np.ndarray, np.ndarray]:
    """Each point's level slice, and its distance from the tree's middle."""
    count = len(points)
    thickness = _POINTS_A_SLICE * top / count if top else 1.0
    last = (count - 1) // _POINTS_A_SLICE
    slices, radius = np.empty(count), np.empty(count)
    for point in range(count):
        # The nudge keeps a point that is on a slice's edge, but for rounding, on one side of it.
        slices[point] = min(np.floor(points[point, 2] / thickness + 1e-6), last)
        radius[point] = np.hypot(points[point, 0], points[point, 1])
    return slices, radius


@kernel
def _widest_pair(
    points: np.ndarray, order: np.ndarray, slices: np.ndarray, radius: np.ndarray
) -> tuple[int, int]:
    """The two points of one slice that are furthest apart. `order` has each slice's outermost first."""
    widest, ends = 0.0, (order[0], order[0])
    for place, first in enumerate(order):
        for second in order[place + 1 :]:
            if slices[second] != slices[first] or radius[first] + radius[second] <= widest:
                break
            dx, dy = points[first, 0] - points[second, 0], points[first, 1] - points[second, 1]
            width = np.sqrt(dx * dx + dy * dy)
            if width > widest + 1e-9:
                widest, ends = width, (first, second)
    return ends
