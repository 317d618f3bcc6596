"""One fit of an area model: derived variables, selection, regression and correction, in that order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from silvarum.area.density_index import ChainColumns, DensityChain, fit_chain
from silvarum.area.open_land import OpenLand
from silvarum.area.sample import Sample
from silvarum.area.stocking import CANOPY_METRICS, is_stocking, main_metrics, matching
from silvarum.errors import InputError, listing
from silvarum.learn.learners.forms import Equation, Form, fit_equation
from silvarum.learn.learners.members import learners, smooth_learners
from silvarum.learn.learners.ridge import HeldOutFit, Linear
from silvarum.learn.learners.scikit import ScikitModel, check_regressor, fit_scikit
from silvarum.learn.learners.stack import Stack, blend_weights, fit_stack
from silvarum.learn.selection.subsets import Selection, SelectionRules, Subset
from silvarum.learn.variables import Variables, level_names

Approach = Literal["auto", Form, "chain"]

LEAST_PLOTS_A_TYPE = 20
MOST_BUDGET = 100
# Held-out errors flatter a stack of many predictors, so a blend that seems a little worse is often better.
_TOLERATED_LOSS = 0.03  # of the squared error
_PULL_OF_BLEND = 30
_UNCORRECTED = Linear(np.ones(1), 0.0)


@dataclass(frozen=True)
class Recipe:
    """How to fit. The default is the automatic stack on every predictor."""

    form: str | Any = "auto"  # or a scikit-learn regressor
    subset: str = "all"
    rules: SelectionRules = field(default_factory=SelectionRules)
    by: str | None = None  # a predictor that names the stand type: one model for each
    chain: ChainColumns | None = None  # adds the density chain's derived variables
    chain_output: str | None = None  # which of them estimates the target, for the form `chain`
    roe: bool = False  # apply the regression of observed on estimated
    on_trial: Sequence[str] = ()  # predictors that get a stack of their own, kept only if it helps
    climate_rules: Sequence[str] = ()  # by which climate predictors were made, for the model to record
    budget: int | None = None  # how many learners the stack fits; by default, those that suit the plots
    plots: int = 0  # of the final model, so that its folds have the same learners
    seed: int = 0
    stocking: bool | None = None  # whether the target is zero on bare land; by default, as its name says

    def __post_init__(self) -> None:
        if not isinstance(self.form, str):
            check_regressor(self.form)
        for value, kind in ((self.form, Approach), (self.subset, Subset)):
            if isinstance(value, str) and value not in get_args(kind):
                raise InputError(f"'{value}' is not one of {listing(get_args(kind))}.")
        if self.budget is not None and not 1 <= self.budget <= MOST_BUDGET:
            raise InputError(
                f"--budget counts learners, from 1 to {MOST_BUDGET}, so cannot be {self.budget}."
            )
        if self.seed < 0:
            raise InputError(f"--seed must be 0 or more, not {self.seed}.")


@dataclass(frozen=True, eq=False)
class CandidateStack:
    """A stack of the predictors on trial, and its weight. Among dozens of others, a few would be drowned."""

    variables: Variables
    model: Stack
    weight: float

    def blend(self, first: np.ndarray, predictors: pd.DataFrame) -> np.ndarray:
        """A row that lacks any of its predictors keeps the `first` prediction."""
        weight = self.weight * predictors[self.variables.names].notna().to_numpy().all(axis=1)
        return first + weight * (self.model.predict(self.variables.encode(predictors)) - first)


@dataclass(frozen=True, eq=False)
class Regression:
    variables: Variables
    model: Stack | Equation | Linear | ScikitModel
    correction: Linear
    second: CandidateStack | None = None

    @property
    def inputs(self) -> list[str]:
        return [*self.variables.names, *(self.second.variables.names if self.second else [])]

    def predict(self, predictors: pd.DataFrame) -> np.ndarray:
        first = self.correction.predict(self.model.predict(self.variables.encode(predictors))[:, None])
        return self.second.blend(first, predictors) if self.second else first

    def equations(self, name: str) -> list[str]:
        lines = []
        if isinstance(self.model, Equation):
            lines.append(f"{name} = {self.model}")
        elif isinstance(self.model, Linear):
            lines.append(f"{name} = {self.model.written(self.variables.terms)}")
        if (self.correction.slopes[0], self.correction.intercept) != (1, 0):
            lines.append(f"corrected {name} = {self.correction.written(['estimate'])}")
        return lines


@dataclass(frozen=True, eq=False)
class Estimator:
    """A pooled regression, and one for each stand type that had enough plots."""

    chain: DensityChain | None
    pooled: Regression
    by: str | None
    types: Sequence[str]
    typed: Sequence[Regression]
    non_negative: bool
    open_land: OpenLand | None = None

    @property
    def inputs(self) -> set[str]:
        """The names that `predict` may read, derived ones included."""
        names = {name for each in (self.pooled, *self.typed) for name in each.inputs}
        if self.open_land:
            names |= {gauge.name for gauge in self.open_land.gauges}
        if self.chain:
            names |= {
                *self.chain.variables.names,
                *filter(None, [self.chain.columns.cover, self.chain.columns.altitude]),
            }
        return names | ({self.by} if self.by and self.types else set())

    def predict(self, predictors: pd.DataFrame) -> np.ndarray:
        predictors = self._extended(predictors)
        if not self.types:
            return self._finished(self.pooled.predict(predictors), predictors)
        places = level_names(predictors[self.by]).set_categories(self.types).codes
        predicted = np.empty(len(predictors))
        for place in np.unique(places):
            regression = self.pooled if place < 0 else self.typed[place]
            predicted[places == place] = regression.predict(predictors[places == place])
        return self._finished(predicted, predictors)

    def without_trial(self) -> Estimator:
        pooled, *typed = (replace(each, second=None) for each in (self.pooled, *self.typed))
        return replace(self, pooled=pooled, typed=typed)

    def without_learners(self, names: Sequence[str]) -> Estimator:
        """With no weight on these learners in the pooled stack."""
        if not isinstance(stack := self.pooled.model, Stack):
            return self
        return replace(self, pooled=replace(self.pooled, model=stack.without(names)))

    def predict_each(self, predictors: pd.DataFrame) -> pd.DataFrame:
        """A column for each learner of the pooled stack; none for other forms."""
        stack = self.pooled.model
        if not isinstance(stack, Stack):
            return pd.DataFrame(index=range(len(predictors)))
        each = stack.predict_each(self.pooled.variables.encode(self._extended(predictors)))
        return pd.DataFrame(self._finished(each.T, predictors).T, columns=stack.names)

    def clipped(self, values: np.ndarray) -> np.ndarray:
        return values.clip(0) if self.non_negative else values

    def _finished(self, estimates: np.ndarray, predictors: pd.DataFrame) -> np.ndarray:
        estimates = self.clipped(estimates)
        return self.open_land.adjust(estimates, predictors) if self.open_land else estimates

    def _extended(self, predictors: pd.DataFrame) -> pd.DataFrame:
        return predictors.assign(**self.chain.derive(predictors)) if self.chain else predictors


class Training:
    """A sample with its derived variables and selectors, which many fits can then share."""

    def __init__(self, sample: Sample, recipe: Recipe, folds: np.ndarray | None = None) -> None:
        self.chain = None
        if recipe.chain:
            self.chain, derived = fit_chain(
                sample.predictors, sample.field, sample.inner_groups, recipe.chain
            )
            if clash := [name for name in derived if name in sample.predictors]:
                raise InputError(f"The density chain derives {listing(clash)} itself. Rename your column.")
            sample = replace(sample, predictors=sample.predictors.assign(**derived))
        self.sample = sample
        self._recipe, self._folds = recipe, folds

    @cached_property
    def selection(self) -> Selection:
        sample, recipe = self.sample, self._recipe
        return Selection(
            sample.predictors,
            sample.observed,
            sample.inner_groups,
            recipe.rules,
            folds=self._folds,
            seed=recipe.seed,
        )

    def fit(self, recipe: Recipe, names: Sequence[str] | None = None) -> Estimator:
        """Fit on `names`, or else on the recipe's subset."""
        sample = self.sample
        offered = sample.predictors.columns.tolist()
        non_negative = bool(sample.observed.min() >= 0)
        open_land = _open_land(sample, names, recipe)
        if open_land and open_land.law:  # bare plots would only bend the stack where it is not used
            sample = sample.take(open_land.presence(sample.predictors) > 0)
        if recipe.form == "chain":
            names = [str(recipe.chain_output)]
        elif names is None:
            names = offered if recipe.subset == "all" else self.selection.subset(recipe.subset)
        wanted = set(names) - set(recipe.on_trial)
        names = [name for name in offered if name in wanted]
        types, typed = [], []
        if recipe.by:
            kinds = level_names(sample.predictors[recipe.by])
            types = [kind for kind, count in kinds.value_counts().items() if count >= LEAST_PLOTS_A_TYPE]
            alone = replace(recipe, plots=0)
            typed = [_regress(sample.take(kinds == kind), names, alone) for kind in types]
        pooled = _regress(sample, names, recipe)
        return Estimator(self.chain, pooled, recipe.by, types, typed, non_negative, open_land)


def _open_land(sample: Sample, names: Sequence[str] | None, recipe: Recipe) -> OpenLand | None:
    """An equation holds as printed over the plots' range, so only the stack gives way to the law."""
    wanted = is_stocking(sample.target) if recipe.stocking is None else recipe.stocking
    if not wanted or sample.observed.min() < 0:
        return None
    offered = [name for name in sample.predictors.columns.tolist() if names is None or name in names]
    canopy = sample.predictors[matching(CANOPY_METRICS, offered)].select_dtypes("number")
    land = OpenLand.beyond(Variables.fit(canopy).numbers)
    return land.with_law(canopy, sample.observed) if land and recipe.form == "auto" else land


def _regress(sample: Sample, names: Sequence[str], recipe: Recipe) -> Regression:
    observed, groups = sample.observed, sample.inner_groups
    variables = Variables.fit(sample.predictors, names)
    features = variables.encode(sample.predictors)
    fit: HeldOutFit[Stack | Equation | Linear | ScikitModel]
    if not variables.names or not np.ptp(observed):
        constant = Linear(np.zeros(features.shape[1]), float(observed.mean()))
        return Regression(variables, constant, _UNCORRECTED)
    if recipe.form == "chain":
        fit = HeldOutFit(_UNCORRECTED, features[:, 0])
    elif recipe.form == "auto":
        main = main_metrics(variables.numbers.names)
        chosen = learners(recipe.plots or len(sample), recipe.budget, recipe.seed)
        fit = fit_stack(features, observed, groups, chosen, seed=recipe.seed, main=main)
    elif not isinstance(recipe.form, str):
        inner = groups if recipe.roe or recipe.on_trial else None
        fit = fit_scikit(recipe.form, features, variables.terms, observed, inner, recipe.seed)
    else:
        fit = fit_equation(recipe.form, features, variables, observed, groups)
    correction = _roe(observed, fit.held_out) if recipe.roe else _UNCORRECTED
    return Regression(variables, fit.model, correction, _second_opinion(sample, fit.held_out, recipe))


def _second_opinion(sample: Sample, first: np.ndarray, recipe: Recipe) -> CandidateStack | None:
    """`first` is the held-out prediction without the predictors on trial."""
    if not recipe.on_trial:
        return None
    variables = Variables.fit(sample.predictors, recipe.on_trial)
    observed = sample.observed
    if not variables.names:
        return None
    features = variables.encode(sample.predictors)
    chosen = smooth_learners(recipe.budget)
    # These few are sums over the same trees, whose differences have meaning, so steep slopes are in order.
    fit = fit_stack(features, observed, sample.inner_groups, chosen, seed=recipe.seed, steepest=np.inf)
    errors = np.column_stack([first, fit.held_out]) - observed[:, None]
    weights = blend_weights(errors, _PULL_OF_BLEND)
    harms = np.mean((errors @ weights) ** 2) >= (1 + _TOLERATED_LOSS) * np.mean(errors[:, 0] ** 2)
    return None if harms or not weights[1] else CandidateStack(variables, fit.model, float(weights[1]))


def _roe(observed: np.ndarray, held_out: np.ndarray) -> Linear:
    """The line of observed on estimated. It may flatten a useless model, but not turn it over."""
    centred = held_out - held_out.mean()
    slope = max(centred @ observed / (centred @ centred or 1), 0)
    return Linear(np.array([slope]), float(observed.mean() - slope * held_out.mean()))
