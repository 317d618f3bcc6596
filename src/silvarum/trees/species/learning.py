"""Fitting a species classifier, with validation in folds that keep groups whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from silvarum.errors import InputError, listing, require_choice
from silvarum.learn.class_scores import ClassScores
from silvarum.learn.folds import Mapper, make_folds, splits
from silvarum.learn.importance import permutation_rises
from silvarum.learn.learners.classifier import Blend, Calibration
from silvarum.trees.species.forest import NEED_COLOUR, VARIABLE_SETS, TunedForest, capped, large_enough
from silvarum.trees.species.likeness import RETURNS, SHAPE, TrainingSample
from silvarum.trees.species.lists import MOST_SPECIES, genus_of
from silvarum.trees.species.model import (
    MARKER_VARIABLES,
    Rules,
    SpeciesModel,
    Tier,
    answer,
    crown_density,
    has_fields,
)
from silvarum.trees.variables.colour import SPECTRAL
from silvarum.trees.variables.describe import VARIABLES
from silvarum.trees.variables.structure import BORFIT, STRUCTURAL

METHODS = ("default", *VARIABLE_SETS)
_PAPER_CAP, _PAPER_FOLDS = 50, 10
_DEFAULT_CAP = 5_000  # more trees of one species take time, and add little
_PREFIXES = {"colour": ("colour_", *SPECTRAL), "intensity": ("intensity_",), "returns": (RETURNS,)}
_TIERS = (("colour", "intensity", "returns"), ("intensity", "returns"), ("colour", "returns"), ())
_COVERED = 0.95  # of the trees must be of species that a tier has seen


@dataclass(frozen=True, eq=False)
class TierFit:
    """A tier, and its training rows as the folds predicted them."""

    tier: Tier
    held_out: pd.DataFrame  # `fold` and `observed`, then the columns of `SpeciesModel.predict`
    importance: pd.Series | None  # the rise in the true species' squared miss when a variable is shuffled
    by_tree: ClassScores | None  # the paper's stratified folds of single trees

    @property
    def scores(self) -> ClassScores:
        return ClassScores.of(self.held_out["observed"].to_numpy(), self.held_out["species"].to_numpy())


@dataclass(frozen=True, eq=False)
class SpeciesFit:
    model: SpeciesModel
    tiers: Sequence[TierFit]


@dataclass(frozen=True, eq=False)
class _LabelledTrees:
    features: pd.DataFrame
    target: np.ndarray
    folds: np.ndarray
    species: Sequence[str]


@dataclass(frozen=True)
class SpeciesLearner:
    method: str = "default"
    cap: int | None = None  # the most trees of one species to learn from
    folds: int = 5
    seed: int = 0
    importance: bool = False
    light: bool = False  # smaller learners, for surveys of many trees
    fallbacks: bool = True  # also fit tiers for clouds that lack fields which all these trees have
    leading_only: bool = False  # for validation: a tree that lacks a field then gets no species

    def __post_init__(self) -> None:
        require_choice("--method", self.method, METHODS)
        for option, value, least in (
            ("--cap", self.cap, 2),
            ("--folds", self.folds, 2),
            ("--seed", self.seed, 0),
        ):
            if value is not None and value < least:
                raise InputError(f"{option} must be {least} or more, not {value}.")

    @property
    def variables(self) -> tuple[str, ...]:
        """What to describe the trees by. The paper's forests need the others to know trees unlike theirs."""
        return tuple(name for name in VARIABLES if self.method != "default" or name not in BORFIT)

    def usable(self, trees: pd.DataFrame) -> np.ndarray:
        """The default learns from every tree. The paper leaves out small ones, and those with a gap."""
        if self.method == "default":
            return np.ones(len(trees), bool)
        return large_enough(trees) & trees[list(STRUCTURAL)].notna().all(axis=1).to_numpy()

    def fit(
        self, trees: pd.DataFrame, species: np.ndarray, groups: np.ndarray, mapper: Mapper = map
    ) -> SpeciesFit:
        """Learn from rows of `with_neighbours(describe_trees(...))`. `mapper` may fit in parallel."""
        usable = self.usable(trees)
        trees, groups = trees[usable], np.asarray(groups)[usable]
        target, distinct = pd.factorize(np.asarray(species, object)[usable], sort=True)
        names = list(map(str, distinct))
        if not 2 <= len(names) <= MOST_SPECIES:
            limits = "" if usable.all() else " among the trees over the paper's 50 points and 1 m"
            raise InputError(
                f"A classifier needs from 2 to {MOST_SPECIES} species, but there are {len(names)}{limits}. "
                f"Check the labels: {listing(names) or 'none is left'}."
            )
        folds = make_folds(groups, self.folds, seed=self.seed, strata=target)
        fits: list[TierFit] = []
        for needs, variables in self._variable_sets(trees, target, folds)[: 1 if self.leading_only else None]:
            rows = has_fields(trees, needs)
            features = trees.loc[rows, variables].copy()  # as one block, which is quicker to take rows from
            sample = _LabelledTrees(features, target[rows], folds[rows], names)
            fits.append(self._fit_tier(sample, needs, mapper, leading=not fits))
        lit = trees[MARKER_VARIABLES["intensity"]].dropna()
        limits_seen = lit.quantile([0.02, 0.98]).tolist() if len(lit) else [0.0, 65535.0]
        tiers = [fit.tier for fit in fits]
        kept = None if self.method == "default" else TrainingSample.of(trees, self.seed)
        model = SpeciesModel(
            self.method,
            names,
            [*map(genus_of, names)],
            tiers,
            limits_seen,
            sample=kept,
            density=crown_density(trees),
        )
        return SpeciesFit(model, fits)

    def _variable_sets(
        self, trees: pd.DataFrame, target: np.ndarray, folds: np.ndarray
    ) -> list[tuple[Sequence[str], list[str]]]:
        def serves(needs: Sequence[str]) -> bool:
            rows = has_fields(trees, needs)
            return np.isin(target, target[rows]).mean() >= _COVERED and len(set(folds[rows])) > 1

        if self.method != "default":
            if self.method in NEED_COLOUR and not serves(["colour"]):
                raise InputError(
                    f"--method {self.method} needs colour for every species. Add --orthophoto, or use rf3."
                )
            sets = [
                (["colour"] if "NGRDI" in each else [], list(each)) for each in VARIABLE_SETS[self.method]
            ]
            return [(needs, variables) for needs, variables in sets if serves(needs)]
        known = [need for need in MARKER_VARIABLES if serves([need])]
        tiers = [
            *filter(serves, dict.fromkeys(tuple(need for need in tier if need in known) for tier in _TIERS))
        ]
        if not self.fallbacks:
            firsts = np.argmax([has_fields(trees, needs) for needs in tiers], axis=0)
            tiers = [tiers[place] for place in sorted({*firsts, len(tiers) - 1})]
        return [(list(needs), _default_variables(trees, needs)) for needs in tiers]

    def _fit_tier(
        self, sample: _LabelledTrees, needs: Sequence[str], mapper: Mapper, leading: bool
    ) -> TierFit:
        pairs = list(splits(sample.folds))
        everyone = np.arange(len(sample.target))
        final, *learners = mapper(partial(self._learn, sample), [everyone, *(train for train, _ in pairs)])
        features = sample.features.to_numpy(float)
        variables = list(sample.features.columns)
        scores = np.empty((len(features), len(sample.species)))
        for learner, (_, test) in zip(learners, pairs, strict=True):
            scores[test] = learner.scores(features[test])
        chances = np.empty_like(scores)
        commonness = np.empty_like(scores)
        tested = []
        for learner, (train, test) in zip(learners, pairs, strict=True):
            tier = Tier(needs, variables, learner, self._calibration(scores[train], sample.target[train]))
            chances[test] = tier.calibration.probabilities(scores[test])
            commonness[test] = tier.calibration.commonness
            tested.append((tier, test))
        held_out = answer(chances, commonness, sample.species, [*map(genus_of, sample.species)], Rules())
        held_out.insert(0, "observed", np.array(sample.species, object)[sample.target])
        held_out.insert(0, "fold", sample.folds)
        return TierFit(
            Tier(needs, variables, final, self._calibration(scores, sample.target)),
            held_out.set_axis(sample.features.index),
            self._importance(sample, tested, mapper) if leading and self.importance else None,
            self._by_tree(sample, final.mtry, mapper) if isinstance(final, TunedForest) else None,
        )

    def _learn(
        self, sample: _LabelledTrees, rows: np.ndarray, mtry: int | None = None
    ) -> Blend | TunedForest:
        rows = rows[self._capped(sample.target[rows])]
        features = sample.features.to_numpy(float)[rows]
        target = sample.target[rows]
        if self.method == "default":
            return Blend.fit(features, target, len(sample.species), self.seed, self.light)
        return TunedForest.fit(features, target, len(sample.species), self.seed, mtry)

    def _capped(self, target: np.ndarray) -> np.ndarray:
        return capped(
            target, self.cap or (_DEFAULT_CAP if self.method == "default" else _PAPER_CAP), self.seed
        )

    def _calibration(self, scores: np.ndarray, target: np.ndarray) -> Calibration:
        """The paper reports shares of the votes as they are."""
        if self.method == "default":
            return Calibration.fit(scores, target)
        return Calibration(1.0, np.zeros(scores.shape[1]))

    def _by_tree(self, sample: _LabelledTrees, mtry: int, mapper: Mapper) -> ClassScores:
        rows = self._capped(sample.target)
        pairs = list(splits(make_folds(rows, _PAPER_FOLDS, seed=self.seed, strata=sample.target[rows])))
        forests = mapper(partial(self._learn, sample, mtry=mtry), [rows[train] for train, _ in pairs])
        predicted = np.empty(len(rows), int)
        for forest, (_, test) in zip(forests, pairs, strict=True):
            predicted[test] = forest.scores(sample.features.to_numpy(float)[rows[test]]).argmax(axis=1)
        names = np.array(sample.species, object)
        return ClassScores.of(names[sample.target[rows]], names[predicted])

    def _importance(
        self, sample: _LabelledTrees, tested: list[tuple[Tier, np.ndarray]], mapper: Mapper
    ) -> pd.Series:
        """From each fold's classifier, and the rows that it has not seen."""
        rises = list(mapper(partial(self._rises, sample), tested))
        mean = np.average(rises, axis=0, weights=[len(test) for _, test in tested])
        return pd.Series(mean, sample.features.columns).sort_values(ascending=False)

    def _rises(self, sample: _LabelledTrees, fold: tuple[Tier, np.ndarray]) -> np.ndarray:
        tier, test = fold

        def chance_of_truth(frame: pd.DataFrame) -> np.ndarray:
            return tier.probabilities(frame)[np.arange(len(frame)), frame["truth"]]

        known = sample.features.assign(truth=sample.target)
        return permutation_rises(chance_of_truth, known.iloc[test], np.ones(len(test)), known, self.seed)[:-1]


def _default_variables(trees: pd.DataFrame, needs: Sequence[str]) -> list[str]:
    prefixes = (*SHAPE, *(prefix for need in needs for prefix in _PREFIXES[need]))
    return [name for name in trees.select_dtypes("number").columns if name.startswith(prefixes)]
