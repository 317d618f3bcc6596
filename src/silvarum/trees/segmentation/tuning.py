"""Fitting the segmenter to a user's reference trees, and checking out of sample that it helps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import cast

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from silvarum.errors import InputError
from silvarum.learn.folds import Mapper, make_folds, spatial_blocks, splits
from silvarum.learn.groups import are_enough
from silvarum.learn.learners.boosting import Boosted, BoostingLearner
from silvarum.trees.crowns import Segments
from silvarum.trees.matching import first_come, stem_distances
from silvarum.trees.scoring import (
    CrownBoxes,
    LabelledPoints,
    Plot,
    ScoredTrees,
    StemMap,
    covered,
)
from silvarum.trees.segmentation.choosing import Cutoff, probability
from silvarum.trees.segmentation.grown import Grown
from silvarum.trees.segmentation.learning import UNKNOWN, LabelledGrowth, refit
from silvarum.trees.segmentation.model import GrowthModel
from silvarum.trees.segmentation.thinning import thin
from silvarum.trees.segmentation.trials import chosen_on_other_folds, in_fold, surest
from silvarum.trees.segmentation.variants import Variant, variants_wanted

LEAST_TREES = 20
_THRESHOLDS = (0.15, 0.2, 0.25, 0.31, 0.38, 0.45, 0.55, 0.67)
_BLOCKS_M = (20.0, 10.0, 5.0)
_CALLS = 5
_TRUST = 1.2  # how far the default's opinion outweighs a closer fit, in choosing a reference tree's apex
_LEARNER = BoostingLearner(
    rounds=140, learning_rate=0.035, leaves=12, min_leaf=30, feature_share=0.25, options={"max_bin": 31}
)


@dataclass(frozen=True, eq=False)
class Tuned:
    """Both comparisons are out of sample. `model` is the default, unless training beat it."""

    model: GrowthModel
    default: ScoredTrees
    trained: ScoredTrees
    folds: str


@dataclass(frozen=True, eq=False)
class _GrownPlot:
    """A plot's crowns as the default grows them, and the fold of each possible top."""

    plot: Plot
    grown: Grown
    fold: np.ndarray

    @cached_property
    def tops(self) -> pd.DataFrame:
        return _tops(self.plot, self.grown)

    @cached_property
    def _nearest(self) -> KDTree:
        return KDTree(self.tops[["x", "y"]])

    def fold_at(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """That of the nearest possible top."""
        return self.fold[self._nearest.query(np.column_stack([x, y]))[1]]

    def trials(
        self, grown: Grown, scores: np.ndarray, cutoffs: Sequence[Cutoff], whole_canopy: bool = True
    ) -> list[ScoredTrees]:
        """The comparison for each cutoff, with every tree's `fold`."""
        chosen = [grown.chosen(scores, cutoff, whole_canopy) for cutoff in cutoffs]
        # On a small plot, most cutoffs keep the same trees.
        distinct = {each.tobytes(): each for each in chosen}
        compared = {key: self._compare(grown, each) for key, each in distinct.items()}
        return [compared[each.tobytes()] for each in chosen]

    @cached_property
    def labelled(self) -> tuple[Segments, np.ndarray]:
        return cast(LabelledPoints | CrownBoxes, self.plot.reference).labels(self.plot.cloud)

    def labels(self, held_out: int | None) -> np.ndarray:
        """Each point's tree, but for the trees of one fold."""
        cloud, (segments, is_known) = self.plot.cloud, self.labelled
        tree, apex, is_known = segments.tree, segments.apex, is_known.copy()
        if held_out in self.fold:
            is_known &= np.append(self.fold_at(cloud.x[apex], cloud.y[apex]) != held_out, True)[tree]
            others = np.flatnonzero(is_known & (tree < 0))
            is_known[others] = self.fold_at(cloud.x[others], cloud.y[others]) != held_out
        return np.where(is_known, tree + 1, UNKNOWN)

    def _compare(self, grown: Grown, chosen: np.ndarray) -> ScoredTrees:
        cloud, reference = self.plot.cloud, self.plot.reference
        if isinstance(reference, StemMap):  # which needs no points
            compared = reference.compare_table(self.tops[chosen])
        else:
            compared = reference.compare(cloud, grown.segments(cloud, chosen))
        sides = compared.reference, compared.detected
        return ScoredTrees(*(side.assign(fold=self.fold_at(side["x"], side["y"])) for side in sides))


@dataclass(frozen=True, eq=False)
class _Learning:
    """One way to learn: its comparison out of sample for each cutoff, and how to learn from all the plots."""

    trials: list[ScoredTrees]
    fit: Callable[[], GrowthModel]


def tune(
    plots: Sequence[Plot], default: GrowthModel, *, folds: int = 5, seed: int = 0, mapper: Mapper = map
) -> Tuned:
    """Choose a cutoff, for the default or for a model that has learned; for each fold, on the others.

    Labelled points and boxes teach how crowns grow. Stems teach only which tops count.
    """
    grown = mapper(lambda plot: _GrownPlot(plot, default.grow(thin(plot.cloud)), np.empty(0)), plots)
    by_plot, description = _in_folds([each for each in grown if len(each.grown.seed)], folds, seed)
    # People who draw boxes on images skip the small crowns.
    radii_m = (0.0, 1.0, 1.4) if isinstance(plots[0].reference, CrownBoxes) else (0.0,)
    cutoffs = [Cutoff(*values) for values in product(_THRESHOLDS, radii_m)]
    learn = _learn_correction if isinstance(plots[0].reference, StemMap) else _learn_growth
    learned = learn(by_plot, default, cutoffs, seed, mapper)
    plain = mapper(
        lambda each: each.trials(each.grown, default.scores(each.grown), [default.cutoff, *cutoffs]), by_plot
    )
    trials = [*_joined(plain), *learned.trials]
    numbers = _fold_numbers(by_plot)
    trained, best = chosen_on_other_folds(trials, numbers), surest(trials, numbers)
    if trained.f1 <= trials[0].f1 or best == 0:
        return Tuned(default, trials[0], trained, description)
    has_learned, cutoff = divmod(best - 1, len(cutoffs))
    model = learned.fit() if has_learned else default
    return Tuned(replace(model, cutoff=cutoffs[cutoff]), trials[0], trained, description)


def _learn_growth(
    by_plot: Sequence[_GrownPlot], default: GrowthModel, cutoffs: Sequence[Cutoff], seed: int, mapper: Mapper
) -> _Learning:
    _require_trees(sum(len(each.labelled[0].apex) for each in by_plot))
    count = variants_wanted(sum(len(each.grown.thinned.point) for each in by_plot))

    def vary(place: int) -> list[Variant]:
        random = np.random.default_rng([seed, place])
        return [Variant.of(by_plot[place].plot.cloud, random) for _ in range(count)]

    variants = list(mapper(vary, range(len(by_plot))))

    def fit(held_out: int | None = None) -> GrowthModel:
        teaching = []
        for each, own in zip(by_plot, variants, strict=True):
            if (each.fold != held_out).any():
                labels = each.labels(held_out)
                teaching += [LabelledGrowth(variant.thinned, labels[variant.kept]) for variant in own]
        return refit(default, teaching, seed)

    def test(held_out: int) -> list[ScoredTrees]:
        model = fit(held_out)
        grown = [(each, model.grow(each.grown.thinned)) for each in by_plot if held_out in each.fold]
        trials = _joined(each.trials(crowns, model.scores(crowns), cutoffs) for each, crowns in grown)
        return [in_fold(trial, held_out) for trial in trials]

    return _Learning(_joined(mapper(test, _fold_numbers(by_plot))), fit)


def _learn_correction(
    by_plot: Sequence[_GrownPlot], default: GrowthModel, cutoffs: Sequence[Cutoff], seed: int, mapper: Mapper
) -> _Learning:
    learner = replace(_LEARNER, seed=seed)
    evidence = np.concatenate([each.grown.evidence() for each in by_plot])
    target = np.concatenate(
        [_targets(cast(StemMap, each.plot.reference), each.grown, each.tops) for each in by_plot]
    )
    _require_trees(np.nansum(target))
    corrected, pairs = evidence[:, 0].copy(), list(splits(np.concatenate([each.fold for each in by_plot])))
    corrections = mapper(lambda pair: _fit(learner, evidence[pair[0]], target[pair[0]]), pairs)
    for (_, test), fitted in zip(pairs, corrections, strict=True):
        corrected[test] += fitted.predict(evidence[test])
    parts = list(zip(by_plot, _by_plot(corrected, by_plot), strict=True))
    trials = mapper(
        lambda part: part[0].trials(
            part[0].grown, part[0].grown.pooled(part[1]), cutoffs, whole_canopy=False
        ),
        parts,
    )
    return _Learning(_joined(trials), lambda: replace(default, correction=_fit(learner, evidence, target)))


def _require_trees(seen: float) -> None:
    if seen < LEAST_TREES:
        raise InputError(
            f"Only {seen:.0f} reference trees can be seen in the points, and training needs "
            f"{LEAST_TREES}. Add plots, or check that the positions and the CRS are right."
        )


def _tops(plot: Plot, grown: Grown) -> pd.DataFrame:
    cloud, apex = plot.cloud, grown.apex
    chance = probability(grown.growth.top_odds[grown.seed])
    return pd.DataFrame(
        {"x": cloud.x[apex], "y": cloud.y[apex], "height_m": cloud["height"][apex], "chance": chance}
    )


def _by_plot(values: np.ndarray, by_plot: Sequence[_GrownPlot]) -> list[np.ndarray]:
    return np.split(values, np.cumsum([len(each.tops) for each in by_plot])[:-1])


def _fold_numbers(by_plot: Sequence[_GrownPlot]) -> list[int]:
    return np.unique(np.concatenate([each.fold for each in by_plot])).tolist()


def _joined(trials: Iterable[list[ScoredTrees]]) -> list[ScoredTrees]:
    return [ScoredTrees.join(trial) for trial in zip(*trials, strict=True)]


def _fit(learner: BoostingLearner, evidence: np.ndarray, target: np.ndarray) -> Boosted:
    """Boost from the default's probability, so that few plots leave it nearly as it is."""
    known = ~np.isnan(target)
    if not known.any():
        raise InputError("The reference trees lie too close together to validate on. Add plots.")
    return learner.fit(evidence[known], (target - evidence[:, 0])[known])


def _in_folds(by_plot: Sequence[_GrownPlot], count: int, seed: int) -> tuple[list[_GrownPlot], str]:
    """The plots with their folds, and how the folds were made."""
    if (possible := sum(len(each.tops) for each in by_plot)) < LEAST_TREES:
        _require_trees(possible)
    groups = np.repeat([each.plot.group for each in by_plot], [len(each.tops) for each in by_plot])
    kept_whole = "plots or groups"
    if not are_enough(groups):
        tops = pd.concat([each.tops for each in by_plot])
        for side_m in _BLOCKS_M:  # one block can hold all of a small plot, and leave nothing to learn from
            groups = spatial_blocks(tops["x"], tops["y"], side_m)
            if np.bincount(groups).max() <= len(groups) / 2:
                break
        kept_whole = f"{side_m:g} m blocks"
    fold = make_folds(groups, count, seed=seed)
    parts = zip(by_plot, _by_plot(fold, by_plot), strict=True)
    return [replace(each, fold=own) for each, own in parts], f"{fold.max() + 1} folds of whole {kept_whole}"


def _targets(reference: StemMap, grown: Grown, tops: pd.DataFrame) -> np.ndarray:
    """From 0 to 1 for each top that is a reference tree's, and NaN where the reference cannot say."""
    true, top, misfit = stem_distances(reference.stems, tops)
    # A stem of unknown height was large enough to be measured, so the taller top is the likelier.
    unknown = np.isnan(reference.stems["height_m"].to_numpy()[true])
    misfit += unknown * (1 - grown.thinned.dominance(grown.voxel)[top])
    # Which top is a reference tree's is often a close call, so take the mean of several noisy calls.
    cost = misfit - _TRUST * tops["chance"].to_numpy()[top]
    noise = np.random.default_rng(0)
    calls = [first_come(true, top, noise.normal(cost, 0.1)).detected for _ in range(_CALLS)]
    share = np.bincount(np.concatenate(calls), minlength=len(tops)) / _CALLS
    return np.where(covered(reference.area, tops), share, np.nan)
