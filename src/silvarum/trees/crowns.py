"""Segmented points, and the crown of each segment."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from silvarum.geo.grid import Bounds
from silvarum.kernels import kernel
from silvarum.points.cloud import Cloud

_LAYERS = 20
_WIDEST_GAP = 2  # layers; foliage below a wider gap is not part of the crown
_THIN_LAYER = 0.12  # of the fullest layer's points
MARGIN_M = 0.1  # gives even a one-point crown an area
_STRAIGHT_M2 = 1e-9  # a turn that is no more than rounding
# The odd first angle keeps points on a coordinate lattice from tying.
_BEARINGS = 0.1234 + np.arange(16) * np.pi / 8
_EAST, _NORTH = np.cos(_BEARINGS), np.sin(_BEARINGS)


@dataclass(frozen=True, eq=False)
class Segments:
    apex: np.ndarray  # each tree's top, as a position in the cloud
    tree: np.ndarray  # each point's tree, as a position in `apex`; -1 for none

    @classmethod
    def from_ids(cls, cloud: Cloud, ids: np.ndarray) -> Segments:
        """From each point's tree id, which is above 0 for a tree. The apex is the tree's highest point."""
        members = np.flatnonzero(ids > 0)
        tree = np.full(len(ids), -1)
        tree[members] = np.unique(ids[members], return_inverse=True)[1]
        upwards = members[np.argsort(cloud.z[members], kind="stable")]
        apex = np.empty(tree.max(initial=-1) + 1, int)
        apex[tree[upwards]] = upwards
        return cls(apex, tree)

    def take(self, kept: np.ndarray) -> Segments:
        """Only the flagged trees. The points of the others are in none."""
        if kept.all():
            return self
        number = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(self.tree.dtype)
        return Segments(self.apex[kept], number[self.tree])


class Segmenter(Protocol):
    """A point's tree depends only on points within `buffer` metres, and its apex is within `reach`."""

    @property
    def buffer(self) -> float: ...

    @property
    def reach(self) -> float: ...

    def __call__(self, cloud: Cloud, wanted: Bounds | None = None) -> Segments:
        """Segment points that have `height`. Only the trees of those in `wanted` need be right."""


@dataclass(frozen=True, eq=False)
class Crowns:
    """One value a tree."""

    points: np.ndarray
    base_m: np.ndarray
    outline: np.ndarray  # (trees, room, 2): a convex ring, anticlockwise, and then unused room
    corners: np.ndarray  # of the ring, whose first counts again as its last
    area_m2: np.ndarray

    @classmethod
    def of(cls, cloud: Cloud, segments: Segments) -> Crowns:
        """The outline is of what is above the base."""
        apex, tree, height = segments.apex, segments.tree, cloud["height"]
        points, base = counts_and_bases(height, segments)
        corner = np.repeat(apex.astype(np.int64), len(_BEARINGS)).reshape(-1, len(_BEARINGS))
        _find_corners(cloud.x, cloud.y, height, tree, base, corner)
        # The apex may lie between two corners, outside the line that joins them.
        corner = np.column_stack([corner, *[apex] * 4])
        margins = MARGIN_M * np.column_stack([_EAST, _NORTH])
        top = np.column_stack([cloud.x[apex], cloud.y[apex]])[:, None]
        offsets = np.stack([cloud.x[corner], cloud.y[corner]], axis=-1) - top
        outline, corners, area = _hulls(offsets + np.vstack([margins, margins[::4]]))
        return cls(points, base, outline[:, : corners.max(initial=0)] + top, corners, area)


def counts_and_bases(height: np.ndarray, segments: Segments) -> tuple[np.ndarray, np.ndarray]:
    """Each tree's number of points, and the height where foliage thins out below its fullest layer."""
    trees = len(segments.apex)
    counts, lowest = np.zeros((trees, _LAYERS), np.int32), np.full((trees, _LAYERS), np.inf)
    _count_layers(segments.tree, height, height[segments.apex], counts, lowest)
    return counts.sum(axis=1), lowest[np.arange(trees), _base_layers(counts)]


def _base_layers(counts: np.ndarray) -> np.ndarray:
    leafy = counts > _THIN_LAYER * counts.max(axis=1, keepdims=True)
    # Shrubs can fill the lowest layers most, so the search starts from the fullest of the upper half.
    base = _LAYERS // 2 + counts[:, _LAYERS // 2 :].argmax(axis=1)
    for layer in range(_LAYERS - 2, -1, -1):
        base[leafy[:, layer] & (layer < base) & (base - layer <= _WIDEST_GAP + 1)] = layer
    return base


@kernel
def _count_layers(
    tree: np.ndarray, height: np.ndarray, top: np.ndarray, counts: np.ndarray, lowest: np.ndarray
) -> None:
    for point, own in enumerate(tree):
        if own >= 0:
            layer = min(max(int(_LAYERS * height[point] / top[own]), 0), _LAYERS - 1)
            counts[own, layer] += 1
            lowest[own, layer] = min(lowest[own, layer], height[point])


@kernel
def _find_corners(
    x: np.ndarray, y: np.ndarray, height: np.ndarray, tree: np.ndarray, base: np.ndarray, corner: np.ndarray
) -> None:
    """Replace each tree's corners, which start at its apex, by its furthest point along each bearing."""
    apex_x = x[corner[:, 0]]
    apex_y = y[corner[:, 0]]
    furthest = np.zeros(corner.shape)
    for point, own in enumerate(tree):
        if own < 0 or height[point] < base[own]:
            continue
        dx, dy = x[point] - apex_x[own], y[point] - apex_y[own]
        for bearing in range(len(_EAST)):
            distance = dx * _EAST[bearing] + dy * _NORTH[bearing]
            is_further = distance > furthest[own, bearing]
            corner[own, bearing] = point if is_further else corner[own, bearing]
            furthest[own, bearing] = distance if is_further else furthest[own, bearing]


@kernel
def _hulls(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The convex hull of each of (sets, points, 2), by Andrew's monotone chain: rings, lengths and areas.

    For such small sets, Shapely spends most of its time on making geometries, under the GIL.
    """
    sets, count = points.shape[:2]
    rings, lengths, areas = np.zeros((sets, 2 * count, 2)), np.zeros(sets, np.int64), np.zeros(sets)
    eastwards = np.empty(count, np.complex128)
    for own in range(sets):
        for place in range(count):
            point = complex(points[own, place, 0], points[own, place, 1])
            while place and (point.real, point.imag) < (eastwards[place - 1].real, eastwards[place - 1].imag):
                eastwards[place] = eastwards[place - 1]
                place -= 1
            eastwards[place] = point
        length, settled = 0, 1
        for step in range(2 * count - 1):  # east along the south side, and back along the north
            point = eastwards[min(step, 2 * count - 2 - step)]
            if step == count:
                settled = length
            while length > settled:
                x, y = rings[own, length - 2, 0], rings[own, length - 2, 1]
                east, north = rings[own, length - 1, 0] - x, rings[own, length - 1, 1] - y
                if east * (point.imag - y) - north * (point.real - x) > _STRAIGHT_M2:
                    break
                length -= 1
            rings[own, length, 0], rings[own, length, 1] = point.real, point.imag
            length += 1
        lengths[own] = length
        for place in range(1, length):
            areas[own] += rings[own, place - 1, 0] * rings[own, place, 1] / 2
            areas[own] -= rings[own, place - 1, 1] * rings[own, place, 0] / 2
    return rings, lengths, areas
