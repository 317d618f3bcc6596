"""A blend of four class-balanced classifiers, and the calibration of its scores. All are plain arrays."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize

from silvarum.kernels import kernel
from silvarum.learn.learners.forests import DecisionForest, ForestLearner, column_medians
from silvarum.learn.learners.kernel_ridge import squared_distances

_LEAST_COUNT = 10  # a rarer class is weighted as if it had this many rows
_FLOOR = 0.01  # no learner can veto a class
_USUAL_CURVATURE = 0.1  # p x (1 - p), averaged over rows and classes
_CENTRES, _LIGHT_CENTRES = 300, 100
_ROWS_AT_ONCE = 1024  # so that their likeness to the centres stays in the cache


@dataclass(frozen=True, eq=False)
class Softmax:
    slopes: np.ndarray  # features x classes
    intercepts: np.ndarray

    def predict(self, features: np.ndarray) -> np.ndarray:
        return np.exp(_log_shares(features @ self.slopes + self.intercepts))

    @classmethod
    def logistic(
        cls, features: np.ndarray, target: np.ndarray, weights: np.ndarray, penalty: float
    ) -> Softmax:
        """Multinomial logistic regression with a ridge penalty.

        The search runs on whitened features, in which it takes a quarter of the steps.
        """
        shares, ridge = weights / weights.sum(), penalty / weights.sum()
        middle = shares @ features
        design = np.column_stack([np.ones(len(features)), features - middle])
        ridges = np.r_[0, np.full(len(middle), ridge)]
        rooted = design * np.sqrt(_USUAL_CURVATURE * shares)[:, None]
        whitening = _inverse_root(rooted.T @ rooted + np.diag(ridges))
        truth = np.eye(target.max() + 1)[:, target] * shares  # classes x rows, as all that follows
        design = design.astype(np.float32)

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            terms = flat.reshape(len(truth), -1) @ whitening.T
            logs = _log_shares(design @ terms.T.astype(np.float32)).T
            slope = (np.exp(logs) * shares - truth).astype(np.float32) @ design + ridges * terms
            return np.sum(ridges * terms**2) / 2 - np.vdot(truth, logs), (slope @ whitening).ravel()

        start = np.zeros(len(truth) * len(ridges))
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"gtol": 3e-3, "maxiter": 200})
        terms = whitening @ found.x.reshape(len(truth), -1).T
        return cls(terms[1:], terms[0] - middle @ terms[1:])

    @classmethod
    def discriminant(cls, features: np.ndarray, target: np.ndarray, weights: np.ndarray) -> Softmax:
        """Linear discriminant analysis of standardised features, shrunk, and softened: it is too sure."""
        means = pd.DataFrame(features).groupby(target).mean().to_numpy()
        within = features - means[target]
        covariance = (within.T * weights) @ within / weights.sum()
        slopes = np.linalg.solve(0.85 * covariance + 0.15 * np.eye(len(covariance)), means.T) / 2
        return cls(slopes, np.log(np.bincount(target, weights)) - np.sum(means.T * slopes, axis=0) / 2)


@dataclass(frozen=True, eq=False)
class ClippedScores:
    """Standard scores, held within 3; a gap takes the median."""

    median: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> ClippedScores:
        median = column_medians(features)
        filled = np.where(np.isnan(features), median, features)
        spread = filled.std(axis=0)
        return cls(median, filled.mean(axis=0), np.where(spread > 1e-9, spread, 1e30))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        if features.ndim != 2 or not features.shape[1] == len(self.median) == len(self.mean) == len(
            self.spread
        ):
            raise ValueError(f"The scaling takes {len(self.mean)} features, not shape {features.shape}.")
        terms = np.array([self.median, self.mean, self.spread], float)
        return _clipped_scores(np.require(features, float, ["C", "W"]), terms)

    def filled(self, features: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(features), self.median, features)


@dataclass(frozen=True, eq=False)
class Blend:
    """Extra trees, and logistic, discriminant and kernel logistic models, with balanced classes."""

    classes: np.ndarray  # those that had rows
    class_count: int
    scaling: ClippedScores
    centres: np.ndarray
    forest: DecisionForest
    logistic: Softmax
    discriminant: Softmax
    kernel: Softmax  # of the likeness to as many of the first `centres` as it has slopes
    relevance: np.ndarray | None = None  # each feature's weight in that likeness; by default all are 1

    @classmethod
    def fit(
        cls, features: np.ndarray, target: np.ndarray, class_count: int, seed: int = 0, light: bool = False
    ) -> Blend:
        """`target` is class numbers from 0. Features may be NaN. A `light` blend answers in half the time."""
        classes, target = np.unique(target, return_inverse=True)
        weights = 1 / floored_counts(target)[target]
        weights /= weights.mean()
        scaling = ClippedScores.fit(features)
        scaled = scaling(features)
        leaf = int(np.clip(len(target) ** 0.5 / 5, 1, 50))
        trees = ForestLearner(
            classify=True, trees=48 if light else 120, extra=True, max_features=0.2, min_leaf=leaf, seed=seed
        )
        forest = replace(trees.fit(scaling.filled(features), target, weights=weights), in_bag=None)
        # A few telling features would drown among many, so each counts by what it did for the forest.
        relevance = np.sqrt((forest.importance + 1e-9) / np.mean(forest.importance + 1e-9))
        centres = scaled[np.random.default_rng(seed).permutation(len(scaled))[:_CENTRES]]
        used = centres[: _LIGHT_CENTRES if light else None] * relevance
        whitening = _inverse_root(_similarity(used, used))
        weighted = scaled * relevance
        similar = Softmax.logistic(_similarity(weighted, used) @ whitening, target, weights, penalty=1 / 8)
        linear = Softmax.logistic(weighted, target, weights, penalty=20)
        return cls(
            classes,
            class_count,
            scaling,
            centres,
            forest,
            Softmax(relevance[:, None] * linear.slopes, linear.intercepts),
            Softmax.discriminant(scaled, target, weights),
            Softmax(whitening @ similar.slopes, similar.intercepts),
            relevance,
        )

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Rows x classes: the learners' mean log probability, and -inf for a class that had no rows."""
        scores = np.full((len(features), self.class_count), -np.inf)
        relevance = 1.0 if self.relevance is None else self.relevance
        centres = self.centres[: len(self.kernel.slopes)] * relevance
        for start in range(0, len(features), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            block = np.ascontiguousarray(features[rows])
            scaled = self.scaling(block)
            opinions = [
                self.forest.predict(block),
                self.logistic.predict(scaled),
                self.discriminant.predict(scaled),
                self.kernel.predict(_similarity(scaled * relevance, centres)),
            ]
            scores[rows, self.classes] = np.log(np.array(opinions) + _FLOOR).mean(axis=0)
        return scores


@dataclass(frozen=True, eq=False)
class Calibration:
    """Temperature scaling (Guo et al. 2017), with a second term for how common each class is."""

    sharpness: float
    commonness: np.ndarray  # added to each class's log odds

    @classmethod
    def fit(cls, scores: np.ndarray, target: np.ndarray) -> Calibration:
        """From held-out scores of a `Blend`. With few rows, both terms stay near 1."""
        prior = np.log(floored_counts(target, scores.shape[1]))
        known = np.isfinite(scores[np.arange(len(target)), target])
        scores = scores[known]
        is_true = np.eye(len(prior), dtype=bool)[target[known]]
        finite = np.nan_to_num(scores, neginf=0)

        def loss(terms: np.ndarray) -> tuple[float, np.ndarray]:
            logs = _log_shares(terms[0] * scores + terms[1] * prior)
            misses = np.exp(logs) - is_true
            slope = 2 * (terms - 1) + [np.sum(misses * finite), np.sum(misses @ prior)]
            return np.sum((terms - 1) ** 2) - logs[is_true].sum(), slope

        sharpness, weight = minimize(loss, np.ones(2), jac=True, bounds=[(0.1, 6), (0, 3)]).x
        return cls(float(sharpness), weight * prior)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(_log_shares(self.sharpness * scores + self.commonness))


def floored_counts(target: np.ndarray, class_count: int = 0) -> np.ndarray:
    return np.bincount(target, minlength=class_count).clip(_LEAST_COUNT)


@kernel
def _clipped_scores(features: np.ndarray, terms: np.ndarray) -> np.ndarray:
    scores = np.empty_like(features)
    for row in range(len(features)):
        for column in range(features.shape[1]):
            value = terms[0, column] if np.isnan(features[row, column]) else features[row, column]
            scores[row, column] = min(max((value - terms[1, column]) / terms[2, column], -3.0), 3.0)
    return scores


def _similarity(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    exponents = squared_distances(rows, centres)
    exponents *= -0.3 / rows.shape[1]
    return np.exp(exponents, out=exponents)


def _inverse_root(products: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor. The added diagonal allows for rows that are the same."""
    identity = np.eye(len(products))
    return solve_triangular(cholesky(products + 1e-6 * identity), identity)


def _log_shares(scores: np.ndarray) -> np.ndarray:
    """The logarithm of each row's softmax. With few classes, SciPy's takes several times as long."""
    by_class = np.array(scores.T, order="C")
    by_class -= by_class.max(axis=0)
    return (by_class - np.log(np.exp(by_class).sum(axis=0))).T
