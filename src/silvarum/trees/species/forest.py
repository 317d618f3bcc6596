"""BorFIT's random forest, as published."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from silvarum.learn.learners.forests import DecisionForest, ForestLearner
from silvarum.trees.variables.colour import SPECTRAL
from silvarum.trees.variables.structure import STRUCTURAL

# The first set that a cloud has the fields for is used.
VARIABLE_SETS = {
    "borfit": ((*STRUCTURAL, *SPECTRAL), STRUCTURAL),
    "rf1": ((*STRUCTURAL, *SPECTRAL), STRUCTURAL),
    "rf2": ((*STRUCTURAL, *SPECTRAL), STRUCTURAL),
    "rf3": (STRUCTURAL,),
    "rf4": (STRUCTURAL,),
}
NEED_COLOUR = ("rf1", "rf2")
_TREE_COUNTS = (500, 300, 100)


def large_enough(trees: pd.DataFrame) -> np.ndarray:
    """The paper's limits: over 50 points, which span over 1 m."""
    return ((trees["n_points"] > 50) & (trees["Zmax"] > 1)).to_numpy()


def capped(target: np.ndarray, cap: int, seed: int) -> np.ndarray:
    """The positions of at most `cap` random rows of each class."""
    shuffled = np.random.default_rng(seed).permutation(len(target))
    return np.sort(shuffled[pd.Series(target[shuffled]).groupby(target[shuffled]).cumcount() < cap])


@dataclass(frozen=True, eq=False)
class TunedForest:
    forest: DecisionForest
    class_count: int
    mtry: int
    out_of_bag_error: float

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        target: np.ndarray,
        class_count: int,
        seed: int = 0,
        mtry: int | None = None,
    ) -> TunedForest:
        """Choose the tree count, and `mtry` from caret's three values, by the out-of-bag error."""
        width = features.shape[1]
        tried = []
        for split in [mtry] if mtry else (2, (2 + width) // 2, width):
            learner = ForestLearner(classify=True, trees=max(_TREE_COUNTS), max_features=split, seed=seed)
            grown = learner.fit(features, target)
            assert grown.in_bag is not None
            for count in _TREE_COUNTS:
                forest = replace(grown, roots=grown.roots[:count], in_bag=grown.in_bag[:count])
                error = float(np.mean(forest.out_of_bag(features).argmax(axis=1) != target))
                tried.append(cls(replace(forest, in_bag=None), class_count, split, error))
        return min(tried, key=lambda each: each.out_of_bag_error)

    def scores(self, features: np.ndarray) -> np.ndarray:
        """The logarithm of each class's share of the votes."""
        votes = self.forest.predict(features)
        with np.errstate(divide="ignore"):
            return np.log(np.pad(votes, ((0, 0), (0, self.class_count - votes.shape[1]))))
