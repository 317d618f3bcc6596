"""The networks that grow crowns, and the trees that come of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from silvarum.geo.grid import Bounds
from silvarum.learn.learners.boosting import Boosted
from silvarum.learn.learners.dense import DenseNetwork
from silvarum.points.cloud import Cloud
from silvarum.trees.crowns import Segments
from silvarum.trees.segmentation.choosing import Cutoff
from silvarum.trees.segmentation.features import OUTLINE
from silvarum.trees.segmentation.grown import Grown
from silvarum.trees.segmentation.growth import Growth, Round
from silvarum.trees.segmentation.stored import SegmenterModel
from silvarum.trees.segmentation.thinning import thin
from silvarum.trees.segmentation.voxels import Thinned

_WIDEST_MARGIN_M, _USUAL_REACH_M = 30.0, 10.0


@dataclass(frozen=True, eq=False)
class GrowthModel(SegmenterModel):
    """Rounds of growth before and after a look at each top's surroundings, and perhaps a local correction."""

    FEATURES_VERSION: ClassVar = 2

    early: Sequence[Round]
    apex: DenseNetwork
    late: Sequence[Round]
    cutoff: Cutoff = field(default_factory=lambda: Cutoff(0.5))
    correction: Boosted | None = None
    validation: Mapping[str, Any] = field(default_factory=dict)
    features_version: int = FEATURES_VERSION

    @property
    def reach(self) -> float:
        return _USUAL_REACH_M

    @property
    def buffer(self) -> float:
        return _WIDEST_MARGIN_M

    def segment(self, cloud: Cloud, min_height_m: float | None, wanted: Bounds | None) -> Segments:
        grown = self.grow(thin(cloud), min_height_m)
        found = grown.segments(cloud, self.chosen(grown, self.scores(grown), self.cutoff))
        # Low trees are left out only now, or their taller neighbours would take their crowns.
        return found.take(grown.thinned.tall_enough(grown.thinned.voxel[found.apex], min_height_m))

    def grow(self, thinned: Thinned, min_height_m: float | None = None) -> Grown:
        growth = Growth(thinned, min_height_m)
        for step in self.early:
            growth.advance(step)
        growth.look_around(self.apex)
        seed = growth.seed
        outline = np.zeros(len(seed), OUTLINE)
        for step in self.late:
            clump = growth.clump_of_seed[seed]
            stands_alone = np.append(growth.seed, -1)[clump] == seed
            outline[stands_alone] = growth.shapes.outlines(clump[stands_alone])
            growth.advance(step)
        return Grown(growth, seed, thinned.may_be_apex(growth.seed_top[seed], min_height_m), outline)

    def scores(self, grown: Grown) -> np.ndarray:
        """Roughly, the probability that each possible top is a tree's."""
        if self.correction is not None and len(grown.seed):
            evidence = grown.evidence()
            return grown.pooled(evidence[:, 0] + self.correction.predict(evidence))
        return grown.chances()

    def chosen(self, grown: Grown, scores: np.ndarray, cutoff: Cutoff) -> np.ndarray:
        """A correction has learned which trees to leave out, so it need not cover the canopy."""
        return grown.chosen(scores, cutoff, whole_canopy=self.correction is None)
