"""Grown crowns, and the last step: which of their tops are trees, and which tree each clump belongs to.

Stored segmenters rely on the rules here.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from silvarum.kernels import lean_kernel
from silvarum.points.cloud import Cloud
from silvarum.trees.crowns import Segments
from silvarum.trees.segmentation.choosing import Cutoff, distinct, gather_votes, probability
from silvarum.trees.segmentation.clumps import number_roots
from silvarum.trees.segmentation.growth import Growth
from silvarum.trees.segmentation.skyline import Skyline
from silvarum.trees.segmentation.thinning import COLUMN_CM
from silvarum.trees.segmentation.voxels import Thinned

_LEAST_LINK_ODDS = -1.0
_LEAST_CANOPY_CM, _LEAST_LIT = 500, 0.25  # a clump's height, and the share of it that is seen from above
_OVERTOPPED_ODDS, _HIDDEN_ODDS = 1.0, 1.5  # the most that each takes from a top's log-odds
_LONGEST_TIP_M = 3.0
_LEAST_VOXELS = 8  # of a tree that is chosen only to cover the canopy
_MORE_DOUBT = 0.25  # by which the pooled scores of several tops must pass the cutoff


class _PossibleTops(NamedTuple):
    """The possible tops, for the kernels. Lengths are metres."""

    downwards: np.ndarray
    parent: np.ndarray  # the top that it would join, or itself
    joins: np.ndarray
    has_tip: np.ndarray  # its parent is close above it, and has nothing higher to join
    may_stand: np.ndarray  # as a tree, though its score is too low
    place: np.ndarray  # east and south, as a complex number
    centre: np.ndarray  # of its clump
    widest: np.ndarray  # how far from it the centre of a part of its crown can be


@dataclass(frozen=True, eq=False)
class Grown:
    """A cloud's grown crowns, and the seeds that may be the top of a tree."""

    growth: Growth
    seed: np.ndarray
    is_tall: np.ndarray  # enough for a tree
    outline: np.ndarray  # of each one's clump, when that last stood alone

    @property
    def thinned(self) -> Thinned:
        return self.growth.thinned

    @cached_property
    def voxel(self) -> np.ndarray:
        return self.growth.seed_top[self.seed]

    @property
    def apex(self) -> np.ndarray:
        return self.thinned.point[self.voxel]

    @property
    def in_canopy(self) -> np.ndarray:
        """Flag those that are too high for a shrub, and seen from above."""
        is_high = self.thinned.voxels.height[self.voxel] > _LEAST_CANOPY_CM
        return is_high & (self.outline["lit"] > _LEAST_LIT)

    def chances(self) -> np.ndarray:
        """The networks' probability that each top is a tree's, less for those that are overtopped or hidden.

        Real forests have more stray foliage under the canopy than simulated ones.
        """
        shade = _OVERTOPPED_ODDS * (1 - self.thinned.dominance(self.voxel))
        shade += _HIDDEN_ODDS * (1 - self._seen()).clip(0)
        return probability(self.growth.top_odds[self.seed] - shade)

    def _seen(self) -> np.ndarray:
        """1 or more for a clump that shows from above: by its voxels or, if it is deep, by its area."""
        lit, voxels, radius_m = (self.outline[name] for name in ("lit", "voxels", "radius_m"))
        lit_area = lit * voxels * (COLUMN_CM / 100) ** 2 / (np.pi * radius_m**2)
        return np.maximum(lit, lit_area) / _LEAST_LIT

    def evidence(self) -> np.ndarray:
        """What a correction learns from. The first column is the probability that it corrects."""
        growth, thinned, voxel = self.growth, self.thinned, self.voxel
        return np.column_stack(
            [
                probability(growth.top_odds[self.seed]),
                growth.link_odds[self.seed],
                thinned.dominance(voxel),
                *(self.outline[name] for name in ("radius_m", "depth_m", "voxels", "lit")),
                Skyline(thinned).describe(voxel)[0],
            ]
        ).astype(np.float32)

    def pooled(self, chances: np.ndarray) -> np.ndarray:
        return gather_votes(self.thinned.voxels, self.voxel, chances.clip(0, 1))

    def chosen(self, scores: np.ndarray, cutoff: Cutoff, whole_canopy: bool) -> np.ndarray:
        """Flag the trees: the tops that pass and, for `whole_canopy`, those that it takes to cover that."""
        is_large = self.is_tall & (self.outline["radius_m"] > cutoff.radius_m)
        chosen = is_large & (scores > cutoff.score)
        if whole_canopy:
            tops = self._tops(is_large & self.in_canopy & (self.outline["voxels"] >= _LEAST_VOXELS))
            _pool_doubts(tops, scores * tops.may_stand, cutoff.score + _MORE_DOUBT, chosen)
            _cover_canopy(tops, chosen, np.empty(len(chosen), int))
        return chosen

    def segments(self, cloud: Cloud, chosen: np.ndarray) -> Segments:
        """Each `chosen` seed is a tree, with all the clumps that lead to it before any other."""
        growth, thinned = self.growth, self.thinned
        trees = self.seed[chosen][distinct(cloud, self.apex[chosen])]
        own = np.arange(len(growth.parent), dtype=np.int32)
        joins, is_tree = growth.link_odds > _LEAST_LINK_ODDS, np.zeros(len(own), bool)
        joins[self.seed[self.in_canopy]], is_tree[trees] = True, True
        tree, _ = number_roots(np.where(joins & ~is_tree, growth.parent, own), is_tree)
        for owner in (growth.seed_of_voxel, thinned.voxel):
            tree = np.append(tree, np.int32(-1))[owner]
        return Segments(thinned.point[growth.seed_top[trees]], tree)

    def _tops(self, may_stand: np.ndarray) -> _PossibleTops:
        x, y, z, height = (values[self.voxel] / 100 for values in self.thinned.voxels[:4])
        parent = np.searchsorted(self.seed, self.growth.parent[self.seed])
        is_tip = (parent == np.arange(len(parent))) & self.is_tall
        return _PossibleTops(
            downwards=np.argsort(-z, kind="stable"),
            parent=parent,
            has_tip=self.in_canopy & is_tip[parent] & (z[parent] - z < _LONGEST_TIP_M),
            joins=self.growth.link_odds[self.seed] > _LEAST_LINK_ODDS,
            may_stand=may_stand,
            place=x + 1j * y,
            centre=x + self.outline["east_m"] + 1j * (y + self.outline["south_m"]),
            widest=2 + 1.1 * height,
        )


@lean_kernel
def _pool_doubts(tops: _PossibleTops, doubts: np.ndarray, enough: float, chosen: np.ndarray) -> None:
    """In a flat canopy no top is sure, so choose those that lead enough doubtful ones to hold a tree."""
    for top in tops.downwards[::-1]:
        chosen[top] |= doubts[top] > enough and tops.may_stand[top]
        if not chosen[top] and tops.parent[top] != top:
            doubts[tops.parent[top]] += doubts[top]


@lean_kernel
def _cover_canopy(tops: _PossibleTops, chosen: np.ndarray, tree: np.ndarray) -> None:
    """Choose the tops in the canopy that would join no tree, or one that is too far away.

    A tree under a stray tip that is in no tree takes that as its apex.
    """
    for top in tops.downwards:
        parent = tops.parent[top]
        apex = tree[parent] if tops.joins[top] and parent != top else -1
        if apex < 0 or abs(tops.centre[top] - tops.place[apex]) > tops.widest[apex]:
            chosen[top] |= tops.may_stand[top]
        tree[top] = top if chosen[top] else apex
        if chosen[top] and tops.has_tip[top] and tree[parent] < 0:
            chosen[top], chosen[parent], tree[top], tree[parent] = False, True, parent, parent
