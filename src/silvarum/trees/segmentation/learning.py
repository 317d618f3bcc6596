"""Fitting the segmenter's networks to clouds in which the points' trees are known.

Each round learns from the clumps that the rounds before it leave, mistakes and all.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from silvarum.learn.learners.adam import NetworkLearner
from silvarum.learn.learners.dense import DenseNetwork
from silvarum.trees.segmentation.growth import Growth, Round
from silvarum.trees.segmentation.model import GrowthModel
from silvarum.trees.segmentation.skyline import Skyline
from silvarum.trees.segmentation.surroundings import unit_cm
from silvarum.trees.segmentation.voxels import Thinned

UNKNOWN = -1  # as a point's tree, where 0 is none
# For each round: the networks' hidden layers, the least log-odds of a link, and the most of a top.
_ROUNDS = (
    ((12, 8), 0.5, -3.5),
    ((24, 12), 0.0, -3.0),
    ((32, 16), 0.0, -2.5),
    ((48, 24), -0.5, -1.8),
    ((48, 24), -0.5, -1.2),
    ((48, 24), -1.0, -0.8),
    ((48, 24), -1.0, -0.8),
)
_BLIND_ROUNDS = 2  # before the look at the surroundings, which is too slow for every clump
_LEARNER = NetworkLearner(jitter=0.15)
_ADAPTER = NetworkLearner(epochs=2, step=1.5e-3, decay=1.0, jitter=0.2, batch=256)
_ROWS = 600_000  # for each network, from all the scans; unless they are so many that each gives the least
_LEAST_ROWS = 666
_LEAST_POINTS = 3
_LEAST_IOU = 0.3  # of the clumps that are mostly a tree's, for it to count as one that can be found


class LabelledGrowth:
    """A cloud's crowns as they grow, and the true tree of each voxel."""

    def __init__(self, thinned: Thinned, tree: np.ndarray) -> None:
        """`tree` is each point's: from 1, 0 for none, or `UNKNOWN`."""
        self.growth = Growth(thinned)
        self.tree = tree[thinned.point].astype(np.int64)
        known = self.tree != UNKNOWN
        self._trees = self.tree.max(initial=0) + 1
        self._tree_points = np.bincount(self.tree[known], thinned.count[known], self._trees)
        pairs = self.growth.seed_of_voxel[known] * self._trees + self.tree[known]
        self._seed, self._tree, self._points = self._pooled(pairs, thinned.count[known])
        self.judge()

    def judge(self) -> None:
        """Find each clump's main tree and its share of that, and whether it is the top of one."""
        clumps = self.growth.clumps
        pairs = self.growth.clump_of_seed[self._seed] * self._trees + self._tree
        clump, tree, points = self._pooled(pairs, self._points)
        self.main, held = np.full(len(clumps.top), UNKNOWN), np.zeros(len(clumps.top))
        rising = np.argsort(points, kind="stable")
        self.main[clump[rising]], held[clump[rising]] = tree[rising], points[rising]
        self.share = held / self._tree_points[self.main].clip(1)
        rows = np.flatnonzero(self.main > 0)
        rows = rows[np.lexsort((-rows, self.growth.thinned.voxels.z[clumps.top[rows]]))]
        shared = np.bincount(self.main[rows], held[rows], self._trees)
        found = np.bincount(self.main[rows], np.bincount(clump, points, len(held))[rows], self._trees)
        can_be_found = shared > _LEAST_IOU * (found + self._tree_points - shared)
        highest = np.zeros(self._trees, int)
        highest[self.main[rows]] = rows
        self.is_top = np.zeros(len(held), bool)
        self.is_top[highest[can_be_found & (self._tree_points >= _LEAST_POINTS)]] = True

    def link_rows(self, most: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        clumps = self.growth.clumps
        low, high = self.main[clumps.lower], self.main[clumps.higher]
        rows = np.flatnonzero((low != UNKNOWN) & (high != UNKNOWN))
        # A mistake matters by the share of its tree that it moves.
        rows = rows[np.argsort(random.exponential((self.share[clumps.lower[rows]] + 0.002) ** -0.5))[:most]]
        return self.growth.shapes.of_links(rows.astype(np.int32)), ((low == high) & (low > 0))[rows, None]

    def top_rows(
        self, links: tuple[np.ndarray, np.ndarray], most: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = random.permutation(np.flatnonzero(self.main != UNKNOWN))[:most].astype(np.int32)
        return self.growth.shapes.of_tops(rows, *links), self.is_top[rows, None]

    def apex_rows(self, most: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The surroundings of plausible tops; whether each is one, and its crown's radius and centre."""
        thinned = self.growth.thinned
        rows = self.growth.plausible(leniency=0.5)
        rows = random.permutation(rows[self.main[rows] != UNKNOWN])[:most]
        tops, tree = self.growth.clumps.top[rows], self.main[rows]
        surroundings, bearing = Skyline(thinned).describe(tops)
        place, unit = thinned.voxels.x + 1j * thinned.voxels.y, unit_cm(thinned.voxels.height[tops])

        def mean(values: np.ndarray) -> np.ndarray:
            slot = self.tree - UNKNOWN
            return np.bincount(slot, values)[tree - UNKNOWN] / np.bincount(slot)[tree - UNKNOWN]

        centre = mean(place.real) + 1j * mean(place.imag)
        radius = np.sqrt(2 * (mean(np.abs(place) ** 2) - np.abs(centre) ** 2) + 15**2)
        offset = (centre - place[tops]) * np.exp(-1j * bearing) / unit
        target = np.c_[self.is_top[rows], np.log(radius / unit), offset.real, offset.imag]
        target[tree == 0, 1:] = np.nan
        return surroundings, target

    def _pooled(self, pairs: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points of each pair of a clump and a tree. Those of no clump are left out."""
        distinct, place = np.unique(pairs[pairs >= 0], return_inverse=True)
        return *np.divmod(distinct, self._trees), np.bincount(place, points[pairs >= 0])


def pretrain(scans: Sequence[LabelledGrowth]) -> GrowthModel:
    """Learn every network afresh. This uses up the `scans`."""
    rounds = []
    for number, (hidden, least_link_odds, most_top_odds) in enumerate(_ROUNDS):
        if number == _BLIND_ROUNDS:
            apex = _learn_apex(scans, replace(_LEARNER, hidden=(64, 32), epochs=14, step=2e-3, decay=0.1))
        learner = replace(_LEARNER, hidden=hidden)
        rounds.append(_learn_round(scans, learner, (least_link_odds, most_top_odds)))
    return GrowthModel(rounds[:_BLIND_ROUNDS], apex, rounds[_BLIND_ROUNDS:])


def refit(model: GrowthModel, plots: Sequence[LabelledGrowth], seed: int = 0) -> GrowthModel:
    """Adapt every network to some labelled plots. This uses those up."""
    learner = replace(_ADAPTER, seed=seed)

    def adapted(step: Round) -> Round:
        return _learn_round(plots, learner, (step.least_link_odds, step.most_top_odds), step.link, step.top)

    early = [adapted(step) for step in model.early]
    apex = _learn_apex(plots, learner, model.apex)
    return replace(model, early=early, apex=apex, late=[adapted(step) for step in model.late])


def _learn_apex(
    scans: Sequence[LabelledGrowth], learner: NetworkLearner, start: DenseNetwork | None = None
) -> DenseNetwork:
    """Fit the network that judges a top by its surroundings, and let each scan use it."""
    random, most = np.random.default_rng(learner.seed), max(_ROWS // len(scans), _LEAST_ROWS)
    apex = learner.fit(*_gathered(scan.apex_rows(most, random) for scan in scans), start)
    for scan in scans:
        scan.growth.look_around(apex)
    return apex


def _learn_round(
    scans: Sequence[LabelledGrowth],
    learner: NetworkLearner,
    limits: tuple[float, float],
    link: DenseNetwork | None = None,
    top: DenseNetwork | None = None,
) -> Round:
    """Fit a round's networks, afresh or from those given, and play it."""
    random, most = np.random.default_rng(learner.seed), max(_ROWS // len(scans), _LEAST_ROWS)
    link = learner.fit(*_gathered(scan.link_rows(most, random) for scan in scans), link)
    chosen = [(scan, scan.growth.choose_links(link)) for scan in scans]
    top = learner.fit(*_gathered(scan.top_rows(links, most, random) for scan, links in chosen), top)
    learned = Round(link, top, *limits)
    for scan, links in chosen:
        scan.growth.advance(learned, links)
        scan.judge()
    return learned


def _gathered(parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    features, target = zip(*parts, strict=True)
    return np.concatenate(features), np.concatenate(target, dtype=np.float32)
