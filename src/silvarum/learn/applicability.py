"""Which new rows are unlike any that a model was trained on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from silvarum.learn.learners.forests import ForestLearner
from silvarum.learn.learners.kernel_ridge import squared_distances

_FIRST_BATCH, _BATCH = 32, 256
_MOST_ROWS = 20_000
_MARGIN = 0.15  # of a feature's range


@dataclass(frozen=True, eq=False)
class Applicability:
    """The area of applicability, after Meyer and Pebesma (2021), with a check on each feature's range.

    Features are standardised and weighed by importance. A row is outside if it lies further from every
    training row than 99% of those lie from another group's.
    """

    mean: np.ndarray
    weights: np.ndarray
    known: np.ndarray
    reach: float  # squared
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(
        cls, features: np.ndarray, target: np.ndarray, groups: np.ndarray, seed: int = 0
    ) -> Applicability:
        importance = _importance(features, target, seed)
        mean, spread = features.mean(axis=0), features.std(axis=0)
        weights = np.sqrt(importance) / np.where(spread > 0, spread, 1)
        order = np.random.default_rng(seed).permutation(len(features))[:_MOST_ROWS]
        known = ((features[order] - mean) * weights).astype(np.float32)
        nearest = _nearest_stranger(known, pd.factorize(groups)[0][order])
        reach = max(np.quantile(nearest, 0.99, method="weibull"), 0.01)
        margin = np.ptp(features, axis=0) * np.where(importance * len(importance) >= 0.5, _MARGIN, 1)
        return cls(
            mean, weights, known, float(reach), features.min(axis=0) - margin, features.max(axis=0) + margin
        )

    def outside(self, features: np.ndarray) -> np.ndarray:
        beyond = np.any((features < self.low) | (features > self.high), axis=1)
        doubtful = np.flatnonzero(~beyond)
        rows = ((features[doubtful] - self.mean) * self.weights).astype(np.float32)
        # Most rows are near one of the first few known rows, and need no more comparing.
        for known in np.split(self.known, [_FIRST_BATCH, *range(_BATCH, len(self.known), _BATCH)]):
            far = squared_distances(known, rows).min(axis=0, initial=np.inf) > self.reach
            doubtful, rows = doubtful[far], rows[far]
        beyond[doubtful] = True
        return beyond


def _importance(features: np.ndarray, target: np.ndarray, seed: int) -> np.ndarray:
    if not features.shape[1]:
        return np.zeros(0)
    learner = ForestLearner(trees=40, extra=True, min_leaf=3, subsample=min(1, 2000 / len(target)), seed=seed)
    return learner.fit(features, target).importance.clip(0)  # a useless split may round to below nothing


def _nearest_stranger(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row's squared distance to the nearest row of another group."""
    nearest = np.empty(len(rows))
    for start in range(0, len(rows), _BATCH):
        part = slice(start, start + _BATCH)
        squares = squared_distances(rows[part], rows)
        nearest[part] = np.where(groups[part, None] == groups, np.inf, squares).min(axis=1)
    return nearest
