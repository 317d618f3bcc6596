"""Growing crowns on the engine, in three stages: thin each chunk, grow each square, and label each chunk.

Growth has no fixed reach, so it runs on world-aligned squares with a margin, whatever the chunks are. It sees
only thinned points, which keeps a dense cloud's margin cheap.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from silvarum.engine.job import Workload
from silvarum.engine.lattice import BIN, BLOCK, Chunk, blocks_meeting, chunks_of
from silvarum.engine.store import Arrays
from silvarum.engine.view import Entry, View
from silvarum.geo.grid import STEPS_PER_METRE, Bounds, padded, within
from silvarum.kernels import lean_kernel
from silvarum.trees.crowns import Segmenter, Segments
from silvarum.trees.segmentation.thinning import COLUMN_CM, WEIGHT, stand_ins
from silvarum.trees.tops import tree_ids

SIGNED_TREE = "signed_tree"
CROWN_REACH = "crown_reach"  # how far outside a chunk the points of its trees lie, in metres
_FIELDS = ("x", "y", "z", "height", "classification")
_THIN_FROM_M2 = 30  # points; a sparser chunk would hardly shrink
_MOST_IN_SQUARE = 1_500_000  # points; a block with more is four squares
_LEAST_MARGIN_M, _MARGIN_BY_HEIGHT = 8, 0.3  # tall forests have wide crowns


@dataclass(frozen=True)
class PickSamples:
    """Flags the points that stand for the others."""

    name: ClassVar = "sampled"
    workload: ClassVar = Workload(0, 90, 0.03)

    def __call__(self, view: View) -> Arrays:
        kept = view.own["kept"]
        count = np.count_nonzero(kept)
        tallest = view.own["height"].max(initial=0, where=kept) / STEPS_PER_METRE
        figures = {"kept_count": np.array([count]), "tallest": np.array([tallest])}
        if count < _THIN_FROM_M2 * (BLOCK / view.chunk.split) ** 2:
            return {self.name: kept, WEIGHT: kept.view(np.uint8), **figures}
        stand_in = stand_ins(view.own_cloud(_FIELDS, np.flatnonzero(kept)))
        weight = np.zeros(len(kept), np.int32)
        weight[kept] = np.bincount(stand_in, minlength=count)
        sampled = weight > 0
        sample = np.cumsum(sampled[kept], dtype=np.int32)[stand_in] - 1
        return {self.name: sampled, WEIGHT: weight, "sample": sample, **figures}


@dataclass(frozen=True)
class Grow:
    """Segments the squares whose north-west corner is in the chunk.

    It leaves the trees whose apex is in them and, for each chunk under them, its samples' signed ids.
    """

    segmenter: Segmenter
    name: ClassVar = "grown"
    workload: ClassVar = Workload(BIN, 150, 0.5, fixed_points=_MOST_IN_SQUARE)

    def __call__(self, view: View) -> Arrays:
        block = Chunk(view.chunk.block)
        quarters = [each for each in chunks_of(block.block, 2) if _starts_in(each, view)]
        if not quarters:
            return {}
        # Squares and margins depend on the block's points, and not on how it is cut.
        view.depend_on(block.bounds)
        parts = [(entry["kept_count"][0], entry["tallest"][0]) for _, entry in view.entries(_inside(block))]
        counts, tallest = zip(*parts, strict=True)
        margin_m = min(_LEAST_MARGIN_M + _MARGIN_BY_HEIGHT * max(tallest), self.segmenter.buffer)
        margin_m = math.ceil(margin_m)  # an edge through a voxel would show whether its chunk was thinned
        arrays: Arrays = {}
        for square in quarters if sum(counts) > _MOST_IN_SQUARE else [block]:
            if _starts_in(square, view):
                arrays |= self._grow(view, square, margin_m)
        return arrays

    def _grow(self, view: View, square: Chunk, margin_m: float) -> Arrays:
        cloud = view.points(padded(square.bounds, margin_m), (*_FIELDS, WEIGHT), PickSamples.name)
        inside = within(square.bounds, cloud.x, cloud.y)
        if not inside.any():
            return {}
        segments = self.segmenter(cloud, square.bounds)
        x, y = cloud.x[segments.apex], cloud.y[segments.apex]
        ids, reach, is_own = tree_ids(x, y), np.zeros(len(x)), inside[segments.apex]
        _widen(cloud.x, cloud.y, segments.tree, x, y, reach)
        arrays = {f"trees {square.name}": np.c_[ids, x, y, reach][is_own]}  # ids are below 2^53
        signed = signed_ids(segments, ids)
        is_visitor = np.append(~is_own, False)[segments.tree]
        for part, _ in view.entries(_inside(square)):
            rows = np.flatnonzero(inside & within(part.bounds, cloud.x, cloud.y))
            arrays[f"ids {square.name} {part.name}"] = signed[rows]
            arrays[f"visitors {square.name} {part.name}"] = np.flatnonzero(is_visitor[rows])
        return arrays


@dataclass(frozen=True)
class Label:
    """Gives each point its tree's id, or 0. An apex has the id's negative, to mark it for the products."""

    margin_m: float
    name: ClassVar = SIGNED_TREE
    workload: ClassVar = Workload(0, 50, 0.02)

    def __call__(self, view: View) -> Arrays:
        own = view.own
        signed = np.zeros(len(own["kept"]), np.int64)
        if not own["kept_count"][0]:
            return {self.name: signed, CROWN_REACH: np.zeros(1)}
        grown = _grown_near(view, padded(view.bounds, self.margin_m))
        trees = np.concatenate([values for name, values in grown.items() if name.startswith("trees")])
        ids = _sample_ids(view, grown, trees[np.argsort(trees[:, 0])])
        if "sample" in own:
            signed[own["kept"]] = np.abs(ids)[own["sample"]]
        signed[own[PickSamples.name]] = ids
        _, x, y, reach = trees[within(view.bounds, trees[:, 1], trees[:, 2])].T
        west, south, east, north = view.bounds
        outside = reach - np.min([x - west, east - x, y - south, north - y], axis=0)
        return {self.name: signed, CROWN_REACH: np.array([outside.max(initial=0) + 2 * COLUMN_CM / 100])}


def signed_ids(segments: Segments, ids: np.ndarray) -> np.ndarray:
    """Each point's value of `SIGNED_TREE`, from each tree's id."""
    signed = np.append(ids, 0)[segments.tree]
    signed[segments.apex] *= -1
    return signed


def _corner(square: Chunk) -> tuple[float, float]:
    """A place just inside its north-west corner."""
    return square.bounds[0] + BIN / 2, square.bounds[3] - BIN / 2


def _starts_in(square: Chunk, view: View) -> bool:
    return bool(within(view.bounds, *np.array([_corner(square)]).T)[0])


def _inside(square: Chunk) -> Bounds:
    """Bounds that meet the chunks under it, and no others."""
    return padded(square.bounds, -BIN / 2)


def _grown_near(view: View, bounds: Bounds) -> Arrays:
    """What `Grow` left for the blocks that meet `bounds`."""
    view.depend_on(bounds)
    found: dict[Chunk, Entry] = {}
    for block in blocks_meeting(bounds).tolist():
        for x, y in map(_corner, chunks_of(block, 2)):
            found.update(view.entries((x, y, x + 1, y + 1), Grow.name))
    return {name: values for entry in found.values() for name, values in entry.items()}


def _sample_ids(view: View, grown: Arrays, trees: np.ndarray) -> np.ndarray:
    """The signed ids of the chunk's samples.

    Squares nearly always agree on a tree that crosses their edge. Where not, the one with its apex decides.
    """
    samples = view.own_cloud(("x", "y"), np.flatnonzero(view.own[PickSamples.name]))
    ids = np.zeros(len(samples), np.int64)
    for square in (Chunk(view.chunk.block), *chunks_of(view.chunk.block, 2)):
        key = f"{square.name} {view.chunk.name}"
        if f"ids {key}" in grown:
            rows = np.flatnonzero(within(square.bounds, samples.x, samples.y))
            ids[rows] = grown[f"ids {key}"]
            visitors = rows[grown[f"visitors {key}"]]
            known = np.append(trees, np.zeros((1, 4)), axis=0)[np.searchsorted(trees[:, 0], ids[visitors])]
            away = np.maximum(abs(samples.x[visitors] - known[:, 1]), abs(samples.y[visitors] - known[:, 2]))
            ids[visitors[(known[:, 0] != ids[visitors]) | (away > known[:, 3])]] = 0
    return ids


@lean_kernel
def _widen(
    x: np.ndarray, y: np.ndarray, tree: np.ndarray, apex_x: np.ndarray, apex_y: np.ndarray, reach: np.ndarray
) -> None:
    """Raise each tree's `reach` to that of its furthest point, along either axis."""
    for point in range(len(x)):
        own = tree[point]
        if own >= 0:
            reach[own] = max(reach[own], abs(x[point] - apex_x[own]), abs(y[point] - apex_y[own]))
