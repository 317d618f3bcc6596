"""`silvarum model fit`: an area model from a table of plots."""

from __future__ import annotations

import logging
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from silvarum.area.climate.rules import rules_of_table
from silvarum.area.estimators import LEAST_PLOTS_A_TYPE, Approach, Estimator, Recipe
from silvarum.area.models import AreaFit, AreaModel, fit_area_model
from silvarum.area.stocking import is_stocking
from silvarum.engine.resources import Resources
from silvarum.errors import InputError, listing
from silvarum.estimation.training_table import TrainingTable
from silvarum.learn.learners.scikit import ScikitModel
from silvarum.learn.scores import LEAST_R2, score
from silvarum.learn.selection.subsets import Subset
from silvarum.learn.variables import level_names
from silvarum.outputs import require_distinct, staged_file
from silvarum.tables.amounts import column_unit
from silvarum.tables.extend import extended, own_columns
from silvarum.tables.renames import check_renames
from silvarum.tables.write import check_table_output, write_table
from silvarum.workflows.model.options import SAMPLE_HELP, SampleOptions
from silvarum.workflows.options.groups import with_help, with_options

if TYPE_CHECKING:
    from silvarum.arguments import OutputPath, SklearnRegressor, TableSource

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class FittedModel:
    """An area model, and how it did in cross-validation.

    `plots` has each plot's `fold`, `observed` and out-of-fold `predicted`, under the table's index.
    `predictions` is the whole table with `<target>_cv`, which `stands` takes for its `plots`.
    """

    model: AreaModel
    plots: pd.DataFrame
    leaderboard: pd.DataFrame
    importance: pd.DataFrame | None
    summary: dict[str, Any]
    predictions: pd.DataFrame


@with_options(SampleOptions)
@with_help(SAMPLE_HELP)
def model_fit(
    table: TableSource,
    *,
    target: str,
    form: Approach | SklearnRegressor = "auto",
    budget: int | None = None,
    by: str | None = None,
    correct: str | None = None,
    roe: bool = False,
    stocking: bool | None = None,
    select: Subset = "all",
    importance: bool = True,
    workers: int | None = None,
    report: OutputPath | None = None,
    predictions: OutputPath | None = None,
    output: OutputPath | None = None,
    **options: Any,
) -> FittedModel:
    """Fit an area model to a table of plots, with cross-validated scores and prediction intervals.

    Parameters
    ----------
    form
        The automatic stack, an equation, or the chain from the density index. From Python, also any
        scikit-learn regressor, whose model cannot be saved.
    budget
        How many learners the stack fits. By default, the six or seven that suit the number of plots.
    by
        A column of stand types. Each type with 20 plots or more gets a model of its own.
    correct
        A column with an existing map's value on each plot. It becomes a predictor, and is scored too.
    roe
        Apply the regression of observed on estimated values.
    stocking
        Whether the target is an amount of live trees, which falls to zero with the canopy. By default its
        name decides.
    select
        Fit on a subset of the predictors, chosen anew inside each fold.
    importance
        Measure how much shuffling each predictor raises the cross-validated RMSE.
    workers
        How many folds to fit at once. By default, one for each core.
    report
        Also write this HTML report.
    predictions
        Also write this CSV or .xlsx: each plot with its cross-validated prediction, for `stands --plots`.
    output
        The model file.
    """
    if output is not None and not isinstance(form, str):
        raise InputError(f"{ScikitModel.WHY_NOT_STORED} Leave out --output.")
    resources = Resources.given(workers)
    shared = SampleOptions(**options)
    plots, recipe = shared.read(table, target, by=by, correct=correct, chain=form == "chain")
    recipe = replace(recipe, form=form, subset=select, roe=roe, budget=budget, stocking=stocking)
    recipe = replace(recipe, climate_rules=rules_of_table(plots.table))
    split = shared.split(plots)
    check_renames(shared.column, [plots.table])
    check_table_output(predictions, plots.table.frame)
    require_distinct(output=output, report=report, predictions=predictions)
    with ExitStack() as staged:
        model_path, report_path, table_path = (
            path and staged.enter_context(staged_file(path, [table]))
            for path in (output, report, predictions)
        )
        mapper = partial(resources.map, label="Fitting")
        fit = fit_area_model(plots.sample, recipe, folds=split, importance=importance, mapper=mapper)
        fit = replace(fit, model=replace(fit.model, unit=str(column_unit(plots.table, target))))
        _warn(plots, fit)
        _report_open_land(fit.model, stocking)
        validated = _cross_validated(plots, fit)
        if model_path:
            fit.model.save(model_path)
        if table_path:
            write_table(validated, Path(table_path))
        if report_path:
            from silvarum.report.area_model import fit_page

            fit_page(fit, plots.sample, plots.existing_map).write(Path(report_path))
    tested = {"fold": fit.folds, "observed": plots.sample.observed, "predicted": fit.out_of_fold}
    frame = pd.DataFrame(tested, plots.table.frame.index)
    summary = _summary(plots, recipe, fit)
    return FittedModel(fit.model, frame, fit.leaderboard, fit.importance, summary, validated)


def _cross_validated(plots: TrainingTable, fit: AreaFit) -> pd.DataFrame:
    """Every row of the table. Those left out of the fit have no prediction."""
    tested = {f"{plots.sample.target}_cv": fit.out_of_fold, "cv_fold": fit.folds}
    results = pd.DataFrame(tested, np.flatnonzero(plots.rows)).reindex(range(len(plots.source)))
    return extended(own_columns(plots.source), results)


def _warn(plots: TrainingTable, fit: AreaFit) -> None:
    estimator: Estimator = fit.model.estimator
    if fit.scores.r2 < LEAST_R2:
        log.warning(
            "The cross-validated R² is %.2f: the model is hardly better than the mean.", fit.scores.r2
        )
    if any(getattr(each.model, "penalised", False) for each in (estimator.pooled, *estimator.typed)):
        log.warning("With under two plots a coefficient, the equation is fitted by ridge regression.")
    if plots.by:
        kinds = level_names(plots.sample.predictors[plots.by]).categories
        if pooled := [kind for kind in kinds if kind not in estimator.types]:
            log.info(
                "Types with under %d plots use the model of all plots: %s.",
                LEAST_PLOTS_A_TYPE,
                listing(pooled),
            )


def _report_open_land(model: AreaModel, stocking: bool | None) -> None:
    if land := model.estimator.open_land:
        log.info("%s falls to zero with %s.", model.target, listing(gauge.name for gauge in land.gauges))
    elif stocking or (stocking is None and is_stocking(model.target) and model.estimator.non_negative):
        log.warning(
            "The model cannot tell bare land from forest. It needs a target that is never negative, and a "
            "predictor named as a canopy metric, such as cover, zmean, zmax or zq95."
        )
    elif stocking is None and model.estimator.non_negative:
        log.info("If %s is an amount of trees, add --stocking, so that bare land gets none.", model.target)


def _summary(plots: TrainingTable, recipe: Recipe, fit: AreaFit) -> dict[str, Any]:
    sample, mapped = plots.sample, plots.existing_map
    return {
        "target": sample.target,
        "unit": fit.model.unit or None,
        "form": recipe.form if isinstance(recipe.form, str) else type(recipe.form).__name__,
        "plots": len(sample),
        "rows_left_out": int((~plots.rows).sum()),
        "validated_by": plots.validated_by,
        "groups": len(set(sample.groups)),
        "folds": len(set(fit.folds)),
        "predictors": len(fit.model.inputs),
        "selected": None if recipe.subset == "all" else fit.model.estimator.pooled.variables.names,
        "stand_types": list(fit.model.estimator.types),
        "existing_map": mapped and asdict(score(sample.observed, sample.predictors[mapped].to_numpy())),
        "cross_validation": asdict(fit.scores),
        "training_rmse": fit.training_scores.rmse,
        "leaderboard": fit.leaderboard.filter(["learner", "weight", "rmse"]).to_dict("records"),
        "importance": None if fit.importance is None else fit.importance.head(10).to_dict("records"),
        "equations": fit.model.equations(),
    }
