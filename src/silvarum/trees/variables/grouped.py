"""Points in runs of one tree each."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from silvarum.kernels import kernel, lean_kernel, unsigned
from silvarum.points.cloud import Cloud
from silvarum.trees.id_rows import id_rows

_KEYS = 5
_FEW = 16  # points that insertion sorts as quickly as anything


@dataclass(frozen=True, eq=False)
class TreePoints:
    """Trees in order of id, each from its lowest point up; of equally high points, the most central last.

    So neither the input's order nor the compass leaves a trace.
    """

    ids: np.ndarray
    counts: np.ndarray
    cloud: Cloud

    @classmethod
    def of(cls, cloud: Cloud, ids: np.ndarray) -> TreePoints:
        """From each point's tree id, which is above 0 for a tree. `height` ranks the points, or else z."""
        distinct = np.sort(pd.unique(ids))
        distinct = distinct[distinct > 0]
        return cls.by_rows(cloud, distinct, id_rows(ids, distinct))

    @classmethod
    def by_rows(cls, cloud: Cloud, ids: np.ndarray, rows: np.ndarray) -> TreePoints:
        """From rising `ids`, and each point's position among them or -1. An id with no point is left out."""
        height = cloud["height" if "height" in cloud else "z"]
        x, y, height = (np.require(each, float, ["C", "W"]) for each in (cloud.x, cloud.y, height))
        intensity = cloud["intensity"] if "intensity" in cloud else np.zeros(len(x), np.uint16)
        order, counts = _ranked(rows, len(ids), x, y, height, np.require(intensity, np.uint16, ["C", "W"]))
        fields = {name: values.take(order, axis=0) for name, values in cloud.fields.items()}
        return cls(ids[counts > 0], counts[counts > 0], replace(cloud, fields=fields))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def apex(self) -> np.ndarray:
        """The position of each tree's highest point."""
        return np.cumsum(self.counts) - 1

    def spread(self, by_tree: np.ndarray) -> np.ndarray:
        """Give each point its tree's value."""
        return np.repeat(by_tree, self.counts)

    def lowest(self, values: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(values, self.starts)

    def highest(self, values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values, self.starts)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, dtype=float) / self.counts

    def commonest(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each tree's most frequent code (the lowest of equals), and the share of its points that have it."""
        votes = pd.DataFrame({"tree": self.spread(self.ids), "code": codes}).value_counts(sort=False)
        winners = votes.sort_index().groupby("tree").idxmax()
        return np.array([code for _, code in winners]), votes[winners].to_numpy() / self.counts


@kernel
def _ranked(
    tree: np.ndarray, trees: int, x: np.ndarray, y: np.ndarray, height: np.ndarray, intensity: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points in the order of `TreePoints`, and each tree's count. A point of `tree` -1 is left out."""
    counts, floor = np.zeros(trees, np.int64), np.inf
    for point in range(len(tree)):
        if tree[point] >= 0:
            counts[tree[point]] += 1
            floor = min(floor, height[point])
    ends, total, most = np.empty(trees, np.int64), 0, 0
    for own in range(trees):
        ends[own] = total
        total += counts[own]
        most = max(most, counts[own])
    order = np.empty(total, np.int64)
    for point in range(len(tree)):
        if tree[point] >= 0:
            order[ends[tree[point]]] = point
            ends[tree[point]] += 1
    keys, scratch = np.empty((most, _KEYS)), np.empty((4, most + 1), np.int64)
    for own in range(trees):
        if not counts[own]:
            continue
        points = order[ends[own] - counts[own] : ends[own]]
        _sort_keys(points, x, y, height, floor, keys)
        for place, point in enumerate(points):
            keys[place, 4] = intensity[point]  # two echoes can share a place
        _sort_tree(points, keys, scratch)
    return order, counts


@lean_kernel
def _sort_keys(
    points: np.ndarray, x: np.ndarray, y: np.ndarray, height: np.ndarray, floor: float, keys: np.ndarray
) -> None:
    """For each point of a tree: its height and how central it is, rounded against noise; then x and y."""
    middle_x = middle_y = 0.0
    for place, point in enumerate(points):
        keys[place, 0] = np.rint((height[point] - floor) * 1e5)
        keys[place, 2], keys[place, 3] = x[point], y[point]
        middle_x += x[point] - keys[0, 2]
        middle_y += y[point] - keys[0, 3]
    middle_x = keys[0, 2] + middle_x / len(points)
    middle_y = keys[0, 3] + middle_y / len(points)
    for place in range(len(points)):
        keys[place, 1] = -np.rint(((keys[place, 2] - middle_x) ** 2 + (keys[place, 3] - middle_y) ** 2) * 1e4)


@lean_kernel
def _sort_tree(points: np.ndarray, keys: np.ndarray, scratch: np.ndarray) -> None:
    """Deal the points into as many layers as there are points, and then sort the few of each layer."""
    count = len(points)
    layer, ends, order, unsorted = scratch[0], scratch[1], scratch[2], scratch[3]
    low = high = keys[0, 0]
    for place in range(count):
        low, high = min(low, keys[place, 0]), max(high, keys[place, 0])
        ends[place + 1], unsorted[place] = 0, points[place]
    ends[0], scale = 0, count / (high - low + 1)
    for place in range(count):
        layer[place] = min(max(int((keys[place, 0] - low) * scale), 0), count - 1)
        ends[layer[place] + 1] += 1
    for place in range(count):
        ends[place + 1] += ends[place]
    for place in range(count):
        order[ends[layer[place]]] = place
        ends[layer[place]] += 1
    start = 0
    for end in ends[:count]:
        if end - start > _FEW:
            _thin_disorder(order[start:end], keys)
        start = end
    _insertion_pass(order[:count], keys, 1)
    for place in range(count):
        points[place] = unsorted[order[place]]


@lean_kernel
def _thin_disorder(order: np.ndarray, keys: np.ndarray) -> None:
    """All passes of Shell's sort but the last."""
    gap = len(order) // 3
    while gap > 1:
        _insertion_pass(order, keys, gap)
        gap = gap // 3 + 1 if gap > 3 else 1


@lean_kernel
def _insertion_pass(order: np.ndarray, keys: np.ndarray, gap: int) -> None:
    for place in range(gap, len(order)):
        point = order[place]
        while place >= gap and _follows(keys, order[place - gap], point):
            order[place] = order[place - gap]
            place -= gap
        order[place] = point


@lean_kernel
def _follows(keys: np.ndarray, one: int, other: int) -> bool:
    for key in range(_KEYS):
        if keys[unsigned(one), key] != keys[unsigned(other), key]:
            return keys[unsigned(one), key] > keys[unsigned(other), key]
    return False
