"""An area model with its intervals and its range of use, and the validation that they come from."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from silvarum.area import density_index
from silvarum.area.climate.rules import UNRECORDED
from silvarum.area.estimators import CandidateStack, Estimator, Recipe, Regression, Training
from silvarum.area.open_land import CanopyGauge, CanopyLaw, OpenLand
from silvarum.area.sample import LEAST_PLOTS, LEAST_TRAINING, Sample
from silvarum.area.stocking import is_stocking
from silvarum.errors import InputError, listing
from silvarum.learn import variables
from silvarum.learn.applicability import Applicability
from silvarum.learn.folds import Mapper, make_folds, splits
from silvarum.learn.importance import permutation_rises
from silvarum.learn.intervals import ErrorSize, Intervals, check_level
from silvarum.learn.learners import forests, forms, kernel_ridge, members, power_law, ridge, stack
from silvarum.learn.learners.boosting import Boosted
from silvarum.learn.learners.dense import DenseNetwork
from silvarum.learn.learners.dense_training import one_hidden_layer
from silvarum.learn.scores import Scores, score
from silvarum.learn.stored import StoredModel, Tags
from silvarum.learn.variables import Variables

_ROWS_AT_ONCE = 16_384
_LEAST_GAIN = 0.005  # of the RMSE, for predictors on trial


@dataclass(frozen=True, eq=False)
class AreaModel(StoredModel):
    """A model of one forest attribute from LiDAR metrics, with its intervals and its range of use."""

    KIND: ClassVar = "area"

    target: str
    inputs: Sequence[str]  # the columns or bands that `predict` needs
    categorical: Sequence[str]
    estimator: Estimator
    variables: Variables
    intervals: Intervals
    applicability: Applicability
    validation: Mapping[str, Any] = field(default_factory=dict)
    unit: str = ""  # of the target, as m3/ha; if empty, whatever its name states
    knows_open_land: bool = False  # whether its fit chose a rule for open land; those of 0.1.0 did not
    climate_rules: Sequence[str] = UNRECORDED  # those of its climate predictors; none if they are not known

    def __post_init__(self) -> None:
        if not self.knows_open_land and self.estimator.non_negative and is_stocking(self.target):
            open_land = OpenLand.beyond(self.variables.numbers)
            object.__setattr__(self, "estimator", replace(self.estimator, open_land=open_land))

    def predict(self, predictors: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
        """`predicted`, `lower`, `upper` and `extrapolated` for each row.

        A row with no predictor at all is NaN, and counts as extrapolated.
        """
        check_level(level)
        if absent := [name for name in self.inputs if name not in predictors]:
            raise InputError(f"The model of '{self.target}' needs {listing(absent)}.")
        predictors = predictors[list(self.inputs)]
        values = np.full((len(predictors), 3), np.nan)
        gaps = predictors.isna().to_numpy().sum(axis=1)
        outside = 2 * gaps > len(self.inputs)
        rows = np.flatnonzero(gaps < max(len(self.inputs), 1))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = rows[start : start + _ROWS_AT_ONCE]
            values[part], unlike = self._predict(predictors.iloc[part], level)
            outside[part] |= unlike
        frame = pd.DataFrame(values, predictors.index, ["predicted", "lower", "upper"])
        return frame.assign(extrapolated=outside)

    def equations(self) -> list[str]:
        """The fitted equations, as text. The stack has none."""
        estimator = self.estimator
        lines = estimator.chain.equations() if estimator.chain else []
        scopes = ["", *(f" where {estimator.by} is {kind}" for kind in estimator.types)]
        for scope, regression in zip(scopes, (estimator.pooled, *estimator.typed), strict=True):
            lines += regression.equations(self.target + scope)
        return lines

    @classmethod
    def tags(cls) -> Tags:
        return _TAGS

    @property
    def variable_names(self) -> Sequence[str]:
        return self.inputs

    def _predict(self, predictors: pd.DataFrame, level: float) -> tuple[np.ndarray, np.ndarray]:
        predicted, features = self.estimator.predict(predictors), self.variables.encode(predictors)
        lower, upper = self.intervals.bounds(features, predicted, level)
        unlike = self.applicability.outside(features)
        for category in self.variables.categories:
            unlike |= category.unseen(predictors)
        if open_land := self.estimator.open_land:
            lower, upper = open_land.bounds(predicted, lower, upper, predictors)
            unlike &= ~open_land.is_surely_bare(predictors)
        return np.column_stack([predicted, self.estimator.clipped(lower), upper]), unlike


_TAGS: Tags = {
    "AreaModel": AreaModel,
    "Estimator": Estimator,
    "Regression": Regression,
    "SecondOpinion": CandidateStack,
    "OpenLand": OpenLand,
    "CanopyGauge": CanopyGauge,
    "CanopyLaw": CanopyLaw,
    "Intervals": Intervals,
    "ErrorSize": ErrorSize,
    "Applicability": Applicability,
    "Chain": density_index.DensityChain,
    "ChainColumns": density_index.ChainColumns,
    "LogLinear": density_index.LogLinear,
    "SelfThinning": density_index.SelfThinning,
    "Variables": variables.Variables,
    "Numbers": variables.Numbers,
    "Category": variables.Category,
    "Equation": forms.Equation,
    "Terms": forms.Terms,
    "Stack": stack.Stack,
    "Scaling": stack.Scaling,
    "Squared": members.Squared,
    "Guided": members.Guided,
    "Averaged": members.Averaged,
    "Softened": members.Softened,
    "ShiftedPowerLaw": power_law.ShiftedPowerLaw,
    "Logarithms": power_law.Logarithms,
    "Linear": ridge.Linear,
    "Forest": forests.DecisionForest,
    "KernelModel": kernel_ridge.KernelModel,
    "Boosted": Boosted,
    "DenseNetwork": DenseNetwork,
    "Perceptron": one_hidden_layer,  # format 1
}


@dataclass(frozen=True, eq=False)
class AreaFit:
    """The model of all plots, and what cross-validation showed."""

    model: AreaModel
    folds: np.ndarray
    out_of_fold: np.ndarray
    scores: Scores
    training_scores: Scores
    leaderboard: pd.DataFrame  # each learner's out-of-fold scores, and its weight in the stack
    importance: pd.DataFrame | None  # the rise in out-of-fold RMSE when a predictor is shuffled
    without_trial: np.ndarray  # `out_of_fold`, had there been no predictors on trial


@dataclass(frozen=True, eq=False)
class _Tested:
    predicted: np.ndarray
    by_learner: pd.DataFrame
    rises: np.ndarray | None
    without_trial: np.ndarray


def fit_area_model(
    sample: Sample,
    recipe: Recipe | None = None,
    *,
    folds: np.ndarray | None = None,
    by_fold: Sequence[pd.DataFrame] = (),
    importance: bool = False,
    mapper: Mapper = map,
) -> AreaFit:
    """Fit on all plots, and again without each fold: by default five, which keep groups whole.

    Predictors that were themselves learned from the plots come in `by_fold`: `by_fold[k]` has every plot's,
    as they are without fold k. `mapper` runs the fits, and may do so in parallel.
    """
    recipe = replace(recipe or Recipe(), plots=len(sample))
    sample.check()
    folds = make_folds(sample.groups, seed=recipe.seed) if folds is None else np.asarray(folds)
    tests = [test for _, test in splits(folds)]
    check_training(len(sample) - max(map(len, tests)))
    with fitting():
        trials = [
            (replace(sample, predictors=by_fold[folds[test[0]]]) if by_fold else sample, test)
            for test in tests
        ]
        estimator, *tested = mapper(partial(_fit_without, recipe, importance), [(sample, None), *trials])
        order = np.argsort(np.concatenate(tests))
        out_of_fold = np.concatenate([fold.predicted for fold in tested])[order]
        without_trial = np.concatenate([fold.without_trial for fold in tested])[order]
        scores = score(sample.observed, out_of_fold)
        if scores.rmse >= (1 - _LEAST_GAIN) * score(sample.observed, without_trial).rmse:
            estimator = estimator.without_trial()  # the scores stay: picking the better would flatter them
        by_learner = pd.concat([fold.by_learner for fold in tested]).iloc[order]
        squared_errors = by_learner.sub(sample.observed, axis=0).pow(2).mean()
        estimator = estimator.without_learners(
            list(by_learner.columns[squared_errors > sample.observed.var()])
        )
        model = _calibrated(estimator, sample, out_of_fold, recipe.seed)
        fitted = estimator.predict(sample.predictors)
    return AreaFit(
        replace(model, validation=asdict(scores), climate_rules=recipe.climate_rules),
        folds,
        out_of_fold,
        scores,
        score(sample.observed, fitted),
        _leaderboard(estimator, by_learner, sample.observed),
        _importance(sample, tested, scores.rmse) if importance else None,
        without_trial,
    )


def check_training(rows: int) -> None:
    if rows < LEAST_TRAINING:
        raise InputError(f"One fold leaves only {rows} plots to train on. Use more folds or smaller groups.")


@contextmanager
def fitting() -> Iterator[None]:
    """Hold BLAS to one thread, so that results do not depend on the core count, and solvers quiet."""
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be limited)

    # Warning filters are global, so they are set once here, around all threads.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=UserWarning, module="sklearn")  # that is, of convergence
        yield


def _fit_without(recipe: Recipe, importance: bool, trial: tuple[Sample, np.ndarray | None]) -> Any:
    """The estimator of all plots; or, given `test`, how the estimator of the others does on those."""
    sample, test = trial
    if test is None:
        return Training(sample, recipe).fit(recipe)
    estimator = Training(sample.take(np.delete(np.arange(len(sample)), test)), recipe).fit(recipe)
    held = sample.take(test)
    rises = None
    if importance:
        rises = permutation_rises(
            estimator.predict, held.predictors, held.observed, sample.predictors, recipe.seed
        )
    predicted = estimator.predict(held.predictors)
    plain = estimator.without_trial().predict(held.predictors) if recipe.on_trial else predicted
    return _Tested(predicted, estimator.predict_each(held.predictors), rises, plain)


def _calibrated(estimator: Estimator, sample: Sample, out_of_fold: np.ndarray, seed: int) -> AreaModel:
    used = estimator.inputs
    inputs = [name for name in sample.predictors if name in used]
    categorical = [name for name in inputs if not pd.api.types.is_numeric_dtype(sample.predictors[name])]
    encoding = Variables.fit(sample.predictors[inputs])
    features, groups = encoding.encode(sample.predictors), sample.inner_groups
    rows = np.ones(len(sample), bool)
    if (
        estimator.open_land
        and (has_canopy := estimator.open_land.presence(sample.predictors) > 0).sum() >= LEAST_PLOTS
    ):
        rows = has_canopy  # bare plots are predicted without error, which says nothing of the others
    intervals = Intervals.fit(features[rows], out_of_fold[rows], sample.observed[rows], groups[rows], seed)
    applicability = Applicability.fit(features, sample.observed, groups, seed)
    return AreaModel(
        sample.target,
        inputs,
        categorical,
        estimator,
        encoding,
        intervals,
        applicability,
        knows_open_land=True,
    )


def _leaderboard(estimator: Estimator, by_learner: pd.DataFrame, observed: np.ndarray) -> pd.DataFrame:
    model = estimator.pooled.model
    if not isinstance(model, stack.Stack):
        return pd.DataFrame()
    predictions = by_learner.reindex(columns=model.names)
    rows = [
        {"learner": name, "weight": weight, **asdict(score(observed, predictions[name].to_numpy()))}
        for name, weight in zip(model.names, model.weights, strict=True)
    ]
    return pd.DataFrame(rows).sort_values("rmse", ignore_index=True)


def _importance(sample: Sample, tested: Sequence[_Tested], rmse: float) -> pd.DataFrame:
    sizes = [len(fold.predicted) for fold in tested]
    rises = np.average(np.array([fold.rises for fold in tested]), axis=0, weights=sizes)
    frame = pd.DataFrame(
        {"predictor": sample.predictors.columns, "rmse_rise": np.sqrt((rmse**2 + rises).clip(0)) - rmse}
    )
    return frame.sort_values("rmse_rise", ascending=False, kind="stable", ignore_index=True)
