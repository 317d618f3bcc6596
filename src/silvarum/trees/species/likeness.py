"""Whether trees are like those that a species model learned from: one by one, and as a forest.

Crowns of different species overlap widely in shape, so a single foreign tree seldom stands out. A foreign
forest does, because its trees all differ in the same direction.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular

from silvarum.learn.learners.classifier import ClippedScores

# Colour and intensity are left out: they change with the light, the season and the flight line.
SHAPE = ("height_m", "crown_", "level_", "depth_", "layer_", "tip_", "ring_", "texture_", "leader_")
RETURNS = "returns_"
_KEPT_TREES = 300
_SHRINKAGE = 0.1
_TREE_LIMIT = 2.5  # times the 99th percentile of the training trees' own squared distances
_FOREST_LIMIT = 0.75  # times their median
_TREES_A_PLOT = 30  # one plot of the same forest can lie as far off as a typical tree


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """Some of a model's training trees, as standard scores of `variables`."""

    variables: Sequence[str]
    scaling: ClippedScores
    scores: np.ndarray

    @classmethod
    def of(cls, trees: pd.DataFrame, seed: int) -> TrainingSample:
        known = trees.select_dtypes("number").dropna(axis=1, how="all")
        variables = [name for name in known if name.startswith((*SHAPE, RETURNS))]
        features = trees[variables].to_numpy(float)
        scaling = ClippedScores.fit(features)
        return cls(
            variables, scaling, scaling(np.random.default_rng(seed).permutation(features)[:_KEPT_TREES])
        )


@dataclass(frozen=True, eq=False)
class Likeness:
    """Squared Mahalanobis distances from a `sample`, in the variables whose names start with `prefixes`."""

    sample: TrainingSample
    prefixes: tuple[str, ...]

    def odd_trees(self, trees: pd.DataFrame) -> np.ndarray:
        """Flag the trees that lie far beyond any in the sample."""
        return np.sum(self._offsets(trees) ** 2, axis=1) > _TREE_LIMIT * np.quantile(
            self._own_distances, 0.99
        )

    def is_other_forest(self, trees: pd.DataFrame) -> bool:
        """Whether the trees' average is about as far from the sample's as a typical tree of it is."""
        shift = np.sum(self._offsets(trees).mean(axis=0) ** 2) / np.median(self._own_distances)
        return bool(shift > _FOREST_LIMIT + _TREES_A_PLOT / len(trees) + 3 / len(self._known))

    @cached_property
    def _columns(self) -> list[int]:
        return [place for place, name in enumerate(self.sample.variables) if name.startswith(self.prefixes)]

    @cached_property
    def _known(self) -> np.ndarray:
        return self.sample.scores[:, self._columns]

    @cached_property
    def _middle(self) -> np.ndarray:
        return self._known.mean(axis=0)

    @cached_property
    def _whitening(self) -> np.ndarray:
        centred = self._known - self._middle
        identity = np.eye(len(self._columns))
        covariance = centred.T @ centred / (len(centred) - 1)
        return solve_triangular(cholesky((1 - _SHRINKAGE) * covariance + _SHRINKAGE * identity), identity)

    @cached_property
    def _own_distances(self) -> np.ndarray:
        """Each known tree's, had it been left out of the mean and the covariance (Sherman and Morrison)."""
        count = len(self._known)
        within = np.sum(((self._known - self._middle) @ self._whitening) ** 2, axis=1)
        leverage = (1 - _SHRINKAGE) * within * count / (count - 1) ** 2
        return (count / (count - 1)) ** 2 * within / (1 - leverage) + 1e-9

    def _offsets(self, trees: pd.DataFrame) -> np.ndarray:
        names, whole = [self.sample.variables[column] for column in self._columns], self.sample.scaling
        scaling = ClippedScores(*(each[self._columns] for each in (whole.median, whole.mean, whole.spread)))
        return (scaling(trees.reindex(columns=names).to_numpy(float)) - self._middle) @ self._whitening
