"""Random forests and extra trees, as plain arrays."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from silvarum.errors import InputError
from silvarum.kernels import kernel
from silvarum.learn.folds import draw_groups
from silvarum.learn.learners.growing import NodeRows, SplitRules, grow_trees
from silvarum.learn.stored import NOT_STORED

_STEPS = 2  # levels that a row goes down between checks for a leaf
_BLOCK = 1024  # rows that stay in the cache while every tree sees them


@dataclass(frozen=True, eq=False)
class DecisionForest:
    """The nodes of all trees, end to end.

    A row moves to `child`, or to `child + 1` if its `feature` exceeds `threshold`. A leaf is its own child.
    """

    roots: np.ndarray
    child: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    values: np.ndarray  # a row for each leaf: the mean target, or the share of each class
    medians: np.ndarray  # what stands in for a missing value
    importance: np.ndarray  # each feature's share of the fall in impurity
    classify: bool
    in_bag: np.ndarray | None = field(default=None, repr=False, metadata=NOT_STORED)  # trees x training rows

    def __post_init__(self) -> None:
        if not self._is_sound():  # the kernels do not check their bounds
            raise InputError("The model's forest is damaged. Fit it again.")

    def predict(self, features: np.ndarray) -> np.ndarray:
        """The estimate of each row or, for a classifier, rows x classes of probabilities."""
        return self._average(features, np.zeros((0, 0), bool))

    def out_of_bag(self, features: np.ndarray) -> np.ndarray:
        """Predict the training rows, each by the trees that did not see its group (NaN if all did)."""
        if self.in_bag is None or self.in_bag.shape[1] != len(features):
            raise ValueError("Out-of-bag predictions need a forest just fitted, and its training rows.")
        return self._average(features, self.in_bag)

    def _is_sound(self) -> bool:
        nodes = np.arange(len(self.child))
        leaf = self.child == nodes
        return bool(
            len(self.feature) == len(self.threshold) == len(nodes) > self.roots.max()
            and self.feature.max() < len(self.medians)
            and leaf.sum() == len(self.values)
            and np.where(
                leaf, self.threshold == np.inf, (nodes < self.child) & (self.child < nodes[-1])
            ).all()
        )

    def _average(self, features: np.ndarray, skip: np.ndarray) -> np.ndarray:
        leaf_rows = np.cumsum(self.threshold == np.inf, dtype=np.uint32) - np.uint32(1)
        nodes = (self.child, self.feature, self.threshold)
        means = _mean_leaf(_filled(features, self.medians), self.roots, nodes, leaf_rows, self.values, skip)
        return means if self.classify else means[:, 0]


@dataclass(frozen=True)
class ForestLearner:
    """A random forest (Breiman 2001) or, with `extra`, extremely randomised trees (Geurts et al. 2006)."""

    classify: bool = False  # the target is then class numbers from 0
    trees: int = 300
    extra: bool = False
    max_features: float | str = 1 / 3  # a share of the features, a whole number of them, or "sqrt"
    min_leaf: int = 1
    subsample: float | None = None  # the share of groups that a tree sees; by default, a bootstrap
    seed: int = 0

    def fit(
        self,
        features: np.ndarray,
        target: np.ndarray,
        *,
        groups: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> DecisionForest:
        """Grow the trees. Each draws whole `groups`, so that out-of-bag predictions are honest."""
        medians, size = column_medians(features), len(features)
        groups = np.arange(size) if groups is None else groups
        draws = draw_groups(groups, self.trees, self.subsample, np.random.default_rng(self.seed))
        weights = np.ones(size) if weights is None else np.array(weights, float)
        level = 0.0 if self.classify else float(np.mean(target))  # sums of squares lose digits far from zero
        slots = np.array(target if self.classify else np.zeros(size), np.uint32)
        amounts = weights if self.classify else weights * (np.asarray(target, float) - level)
        rows = NodeRows(_filled(features, medians), slots, amounts, weights)
        width = len(medians)
        rules = SplitRules(int(slots.max()) + 1, width, self._tried(width), int(self.min_leaf), self.extra)
        roots, nodes, falls = grow_trees(rows, draws, rules, self.seed)
        nodes = nodes._replace(values=nodes.values + np.float32(level))
        falls = falls.clip(0)  # rounding can leave a useless split with a fall under zero
        return DecisionForest(roots, *nodes, medians, falls / (falls.sum() or 1), self.classify, draws > 0)

    def _tried(self, width: int) -> int:
        if isinstance(self.max_features, str):
            return max(1, int(width**0.5))
        if isinstance(self.max_features, int):
            return self.max_features
        return max(1, int(self.max_features * width))


def column_medians(features: np.ndarray) -> np.ndarray:
    """Of each column's finite values, or 0 where it has none."""
    values = np.asarray(features, float)
    counts = np.isfinite(values).sum(axis=0)
    ordered = np.sort(np.where(np.isfinite(values), values, np.inf), axis=0)  # quicker than `np.nanmedian`
    middles = np.take_along_axis(ordered, np.array([(counts - 1) // 2, counts // 2]), axis=0)
    return np.where(counts, middles.mean(axis=0), 0)


def _filled(features: np.ndarray, medians: np.ndarray) -> np.ndarray:
    features = np.ascontiguousarray(features, np.float32)
    if features.ndim != 2 or features.shape[1] != len(medians):
        raise ValueError(f"The forest takes {len(medians)} features, not an array of shape {features.shape}.")
    known = np.isfinite(features)
    return features if known.all() else np.where(known, features, medians.astype(np.float32))


@kernel
def _mean_leaf(
    features: np.ndarray,
    roots: np.ndarray,
    nodes: tuple[np.ndarray, np.ndarray, np.ndarray],
    leaf_rows: np.ndarray,
    values: np.ndarray,
    skip: np.ndarray,
) -> np.ndarray:
    rows = len(features)
    sums, votes = np.zeros((rows, values.shape[1])), np.zeros(rows)
    at, moving = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    counts = np.ones(_BLOCK, np.float32)
    for first in range(0, rows, _BLOCK):
        block = features[first : first + _BLOCK]
        block_sums, block_votes = sums[first : first + _BLOCK], votes[first : first + _BLOCK]
        for tree in range(len(roots)):
            _descend(block, roots[tree], nodes, at, moving)
            if len(skip):
                for row in range(len(block)):
                    counts[row] = not skip[tree, first + row]
            for column in range(values.shape[1]):
                for row in range(len(block)):
                    block_sums[row, column] += counts[row] * values[leaf_rows[at[row]], column]
            for row in range(len(block)):
                block_votes[row] += counts[row]
    for row in range(rows):
        for column in range(values.shape[1]):
            sums[row, column] /= votes[row]
    return sums


@kernel
def _descend(
    features: np.ndarray,
    root: int,
    nodes: tuple[np.ndarray, np.ndarray, np.ndarray],
    at: np.ndarray,
    moving: np.ndarray,
) -> None:
    """Leave each row's leaf in `at`. Rows move together and without branches, so their reads overlap."""
    child, feature, threshold = nodes
    for row in range(len(features)):
        at[row], moving[row] = root, row
    count = len(features)
    while count:
        still = np.uint64(0)
        for place in range(count):
            row = moving[place]
            node = at[row]
            for _ in range(_STEPS):
                node = np.uint32(child[node] + (features[row, feature[node]] > threshold[node]))
            at[row], moving[still] = node, row
            still += np.uint64(child[node] != node)
        count = int(still)
