"""Apexes are found by their surroundings, and each voxel goes to the expected crown that fits it best."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from silvarum.geo.grid import Bounds, padded, within
from silvarum.learn.learners.boosting import Boosted
from silvarum.learn.learners.dense import DenseNetwork
from silvarum.points.cloud import Cloud
from silvarum.trees.crowns import Segments
from silvarum.trees.segmentation import surroundings
from silvarum.trees.segmentation.choosing import VOTE_REACH_CM, Cutoff, distinct, gather_votes, probability
from silvarum.trees.segmentation.first import candidates, membership, proposals
from silvarum.trees.segmentation.first.proposals import Proposals
from silvarum.trees.segmentation.first.thinning import VOXEL_CM, thin_finely
from silvarum.trees.segmentation.stored import SegmenterModel
from silvarum.trees.segmentation.voxels import PATCH_REACH_M, Thinned

FIRST_SHIPPED = Path(__file__).with_name("segmenter.zip")  # what `3d` means in an inventory's saved models
_SCREEN_ODDS, _LEAST_ODDS = -3.0, -3.3  # candidates less likely than this are not considered further
_SLACK_M = 2 * VOXEL_CM / 100  # a point stands in for others up to a voxel away
_CANDIDATES_AT_ONCE = 10_000
_UNDERGROWTH_PENALTY = 2.0  # in log-odds, for a tree at the very bottom of the canopy


@dataclass(frozen=True, eq=False)
class Proposed:
    """A cloud's possible trees, with what the last decision about each rests on."""

    thinned: Thinned
    trees: Proposals
    surroundings: np.ndarray
    rivalry: np.ndarray


@dataclass(frozen=True, eq=False)
class FirstModel(SegmenterModel):
    """Five networks that learned from simulated forests and, after `trees train`, a local correction."""

    FEATURES_VERSION: ClassVar = 1

    screen: DenseNetwork
    apex: DenseNetwork
    shape: DenseNetwork
    rivalry: DenseNetwork
    member: DenseNetwork
    cutoff: Cutoff = field(default_factory=Cutoff)
    correction: Boosted | None = None
    validation: Mapping[str, Any] = field(default_factory=dict)
    features_version: int = FEATURES_VERSION

    @property
    def reach(self) -> float:
        return membership.REACH_CM / 100 + _SLACK_M

    @property
    def buffer(self) -> float:
        return self._proposal_reach + max(surroundings.REACH_M, PATCH_REACH_M)

    @property
    def _proposal_reach(self) -> float:
        """How far from a point a proposal can be, and still change the point's tree."""
        votes_cm = 0 if self.correction is None else 2 * VOTE_REACH_CM
        return self.reach + (proposals.RIVAL_REACH_CM + votes_cm) / 100 + _SLACK_M

    def segment(self, cloud: Cloud, min_height_m: float | None, wanted: Bounds | None) -> Segments:
        proposed = self.propose(cloud, min_height_m, wanted)
        thinned = proposed.thinned
        chosen = self.cutoff.passed(self.scores(proposed), proposed.trees.radius)
        trees = proposed.trees._replace(odds=self._odds(proposed)).take(chosen)
        trees = trees.take(distinct(cloud, thinned.point[trees.voxel]))
        needed = _near(cloud, thinned.point, wanted, _SLACK_M)
        owner = membership.assign_voxels(thinned.voxels, trees, self.member, needed)
        return Segments(thinned.point[trees.voxel], np.append(owner, np.int32(-1))[thinned.voxel])

    def propose(
        self, cloud: Cloud, min_height_m: float | None = None, wanted: Bounds | None = None
    ) -> Proposed:
        """Score the candidates, and give the plausible ones a crown."""
        thinned = thin_finely(cloud)
        found = candidates.find_candidates(thinned.voxels)
        found = found[thinned.tall_enough(found, min_height_m)]
        found = found[_near(cloud, thinned.point[found], wanted, self._proposal_reach)]
        parts = []
        for batch in _batches(self._screened(thinned, found)):
            features, bearing = surroundings.describe_candidates(thinned, batch)
            odds = self.apex.outputs(features)[:, 0]
            plausible = odds > _LEAST_ODDS - self.cutoff.leniency
            voxel, features = batch[plausible], features[plausible]
            crowns = proposals.decode_crowns(
                thinned.voxels.height[voxel], bearing[plausible], self.shape.outputs(features)
            )
            parts.append((features, voxel, odds[plausible], thinned.density(voxel), *crowns))
        features, *columns = map(np.concatenate, zip(*parts, strict=True))
        trees = Proposals(*columns)
        return Proposed(thinned, trees, features, proposals.describe_rivalry(thinned, trees))

    def scores(self, proposed: Proposed) -> np.ndarray:
        """Roughly, the probability that each proposal is a tree."""
        odds, thinned, apex = self._odds(proposed), proposed.thinned, proposed.trees.voxel
        if self.correction is None or not len(odds):
            return probability(odds - _UNDERGROWTH_PENALTY * (1 - thinned.dominance(apex)))
        evidence = np.column_stack([probability(odds), proposed.rivalry, proposed.surroundings])
        chances = probability(odds) + self.correction.predict(evidence)
        return gather_votes(thinned.voxels, apex, chances.clip(0, 1))

    def _odds(self, proposed: Proposed) -> np.ndarray:
        return self.rivalry.outputs(proposed.rivalry)[:, 0]

    def _screened(self, thinned: Thinned, found: np.ndarray) -> np.ndarray:
        """The candidates worth a closer look, by x, then y, then z."""
        least = _SCREEN_ODDS - self.cutoff.leniency
        kept = [
            batch[self.screen.outputs(candidates.glance_at(thinned, batch))[:, 0] > least]
            for batch in _batches(found)
        ]
        found, grid = np.concatenate(kept), thinned.voxels
        return found[np.lexsort((grid.z[found], grid.y[found], grid.x[found]))]


def _batches(found: np.ndarray) -> list[np.ndarray]:
    return np.array_split(found, len(found) // _CANDIDATES_AT_ONCE + 1)


def _near(cloud: Cloud, points: np.ndarray, bounds: Bounds | None, margin: float) -> np.ndarray:
    if bounds is None:
        return np.ones(len(points), bool)
    return within(padded(bounds, margin), cloud.x[points], cloud.y[points])
