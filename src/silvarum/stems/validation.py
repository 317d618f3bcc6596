"""Predictions for measured stems, from curves that did not see them, and their scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from silvarum.learn.folds import make_folds, splits
from silvarum.learn.groups import are_enough
from silvarum.learn.scores import Scores, score
from silvarum.stems.curves import Curve, section_diameters, total_volumes
from silvarum.stems.data import Stems
from silvarum.stems.deviations import Deviations

_LEAST_TRAINING = 8  # trees


@dataclass(frozen=True, eq=False)
class Predictions:
    """`d` is for each section of `stems`; `volume` and `at_breast` (a diameter) are for each tree."""

    stems: Stems
    d: np.ndarray
    volume: np.ndarray
    at_breast: np.ndarray

    @classmethod
    def of(cls, curve: Curve, stems: Stems) -> Predictions:
        at_breast = curve.diameter(stems.trees, np.full((len(stems), 1), stems.breast_height))[:, 0]
        return cls(stems, section_diameters(curve, stems), total_volumes(curve, stems.trees), at_breast)

    def pairs(self, target: str) -> tuple[np.ndarray, np.ndarray]:
        """The measured and predicted values that count, for `diameter` or `volume`."""
        if target == "volume":
            return self.stems.volume, self.volume
        return self.stems.d[self.stems.scored], self.d[self.stems.scored]

    def scores(self, target: str) -> Scores:
        return score(*self.pairs(target))

    def clearly_beats(self, other: Predictions) -> bool:
        """No worse in volume, and better in diameter by two standard errors of the gain by tree."""
        stems = self.stems
        gain = ((other.d - stems.d) ** 2 - (self.d - stems.d) ** 2) * stems.scored
        gains = np.bincount(stems.tree, gain, len(stems))
        clear = gains.mean() > 2 * gains.std(ddof=1) / np.sqrt(len(gains))
        return bool(clear and self.scores("volume").rmse <= other.scores("volume").rmse)

    def rmse_above(self, other: Predictions, target: str, level: float) -> tuple[float, float, float]:
        """Its RMSE less the `other`'s on the same stems, and the interval of that. NaN with only one tree.

        A tree's sections err together, so the standard error is the jackknife's over whole trees (or over
        their plots, where a split keeps those whole). The interval is Student's.
        """
        from scipy.special import stdtrit

        measured, ours = self.pairs(target)
        squares = (np.array([ours, other.pairs(target)[1]]) - measured) ** 2
        groups = stem_groups(self.stems)
        if target == "diameter":
            groups = groups[self.stems.tree[self.stems.scored]]
        known = np.isfinite(squares).all(axis=0)
        _, group, counts = np.unique(groups[known], return_inverse=True, return_counts=True)
        if not len(counts):
            return np.nan, np.nan, np.nan
        sums = np.array([np.bincount(group, each[known]) for each in squares])
        totals = sums.sum(axis=1, keepdims=True)
        difference = np.subtract(*np.sqrt(totals / counts.sum())).item()
        if len(counts) == 1:
            return difference, np.nan, np.nan
        without_one = np.subtract(*np.sqrt((totals - sums) / (counts.sum() - counts)))
        freedom = len(counts) - 1
        half = stdtrit(freedom, (1 + level) / 2) * np.sqrt(freedom * without_one.var())
        return difference, difference - half, difference + half

    def deviations(self) -> Deviations:
        stems = self.stems
        rows = stems.scored & (self.at_breast[stems.tree] > 0)
        tree = stems.tree[rows]
        relative, measured = self.d[rows] / self.at_breast[tree], stems.d[rows] / self.at_breast[tree]
        return Deviations.of(
            relative, measured - relative, tree, stems.volume / np.maximum(self.volume, 1e-6)
        )


def stem_groups(stems: Stems) -> np.ndarray:
    """What a split keeps whole: the stems' groups, if enough trees are left without any one; else trees."""
    groups = stems.groups
    if groups is None or not are_enough(groups) or len(stems) - np.bincount(groups).max() < _LEAST_TRAINING:
        return np.arange(len(stems))
    return groups


def own_folds(stems: Stems, seed: int, k: int = 5) -> np.ndarray:
    """Each tree's fold. Every fold gets small and large trees alike."""
    classes = np.argsort(np.argsort(stems.trees.dbh, kind="stable")) * 4 // len(stems)
    return make_folds(stem_groups(stems), k, seed=seed, strata=classes)


def cross_validate(stems: Stems, folds: np.ndarray, fit: Callable[[Stems], Curve]) -> Predictions:
    pooled = Predictions(stems, np.empty(len(stems.h)), np.empty(len(stems)), np.empty(len(stems)))
    for training, test in splits(folds):
        part = Predictions.of(fit(stems.take(training)), stems.take(test))
        pooled.d[np.isin(stems.tree, test)] = part.d
        pooled.volume[test], pooled.at_breast[test] = part.volume, part.at_breast
    return pooled
