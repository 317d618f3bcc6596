"""The inventory's models: one for each attribute, with its validation and its errors."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shapely

from silvarum.area.composition import DiameterClasses
from silvarum.area.derived import HIGHEST, Derivations, base_of, can_be_modelled
from silvarum.area.estimators import Recipe
from silvarum.area.field.attributes import BY_SPECIES, SIZES
from silvarum.area.field.groups import note_groups, plot_groups
from silvarum.area.field.totals import ATTRIBUTES, BASAL_AREA, Attribute
from silvarum.area.models import AreaFit, fit_area_model
from silvarum.area.sample import LEAST_PLOTS, LEAST_TRAINING, Sample
from silvarum.area.stands.map_errors import FEWEST_GROUPS, MapErrors, PlotChecks, independent_groups
from silvarum.area.stocking import is_stocking
from silvarum.area.tree_metrics import share_columns
from silvarum.canopy.metrics import METRICS
from silvarum.engine.resources import Resources
from silvarum.errors import InputError, listing
from silvarum.estimation.composition import Folded, fit_composition
from silvarum.estimation.derived_maps import DerivedMaps
from silvarum.estimation.plot_table import PlotTable
from silvarum.estimation.saved import MapModel, MapModels
from silvarum.estimation.training_table import plot_folds
from silvarum.geo.crs import metres_per_unit
from silvarum.learn.scores import score

log = logging.getLogger(__name__)

# These follow the pulse density, the shape of the plot or the sensor's echo limit, not the forest.
_NOT_PREDICTORS = {"n", "area", "itot", "imax", "p4th", "p5th"}


@dataclass(frozen=True, eq=False)
class CheckedAttribute:
    """An attribute's out-of-fold predictions and errors. `rows` flags the plots that are in `checks`."""

    attribute: Attribute
    rows: np.ndarray
    checks: PlotChecks
    errors: MapErrors


@dataclass(frozen=True, eq=False)
class AttributeModel(CheckedAttribute):
    """An attribute with a model of its own."""

    fit: AreaFit

    def tree_gain(self) -> dict[str, Any]:
        """Out-of-fold errors without tree metrics, and with them in the folds whose own plots chose them."""
        each = (self.fit.without_trial, self.fit.out_of_fold)
        without, rmse = (score(self.checks.observed, predicted).rmse for predicted in each)
        estimator = self.fit.model.estimator
        return {
            "used": estimator.inputs != estimator.without_trial().inputs,
            "rmse_without": without,
            "rmse": rmse,
            "gain_percent": 100 * (1 - rmse / without) if without else 0.0,
        }


@dataclass(frozen=True, eq=False)
class Models:
    each: Sequence[AttributeModel]
    maps: MapModels
    folds: np.ndarray  # of every plot; -1 where it was not used
    composition_scores: dict[str, Any]
    derived: Sequence[CheckedAttribute]

    @property
    def checked(self) -> list[CheckedAttribute]:
        """Every attribute that is mapped."""
        return [*self.each, *self.derived]

    def validated(self) -> pd.DataFrame:
        """Each plot's out-of-fold predictions, and its fold."""
        columns = _out_of_fold(self.checked, len(self.folds)).add_suffix("_cv")
        return columns.assign(cv_fold=pd.Series(self.folds, dtype="Int64").mask(self.folds < 0))


def choose_predictors(plots: PlotTable, covariates: pd.DataFrame, use_intensity: bool) -> pd.DataFrame:
    """Every plot's predictors: the metrics that describe the forest, then the covariates."""
    if clash := [name for name in covariates if name in plots.metrics]:
        raise InputError(f"A covariate has the name of a LiDAR metric: {listing(clash)}. Rename it.")
    unknown = covariates[plots.usable].isna().mean()
    if (unknown == 1).any():
        raise InputError(
            f"No plot has a value of {listing(unknown.index[unknown == 1])}. Check its extent and its CRS."
        )
    if (unknown > 0).any():
        log.warning(
            "Some plots have no value of %s, which is filled in.", listing(unknown.index[unknown > 0])
        )
    names = [name for name in plots.metrics if name not in _NOT_PREDICTORS]
    if not use_intensity:
        names = [name for name in names if name not in METRICS or "intensity" not in METRICS[name].fields]
    return plots.metrics[names].join(covariates)


def plan_folds(plots: PlotTable, given: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Every plot's group, and its fold: -1 if it is not used. All that is learned shares these folds."""
    usable, table = plots.usable, plots.field.plots.table
    if usable.sum() < LEAST_PLOTS:
        counts = (f"{count} {status}" for status, count in pd.Series(plots.status).value_counts().items())
        raise InputError(f"A model needs {LEAST_PLOTS} usable plots, but {table.name} has {listing(counts)}.")
    grouping = plot_groups(table, plots.shapes.to_numpy(), metres_per_unit(plots.shapes.crs))
    note_groups(grouping)
    groups = grouping.codes
    folds = np.full(len(usable), -1)
    folds[usable] = plot_folds(given[usable], groups[usable], seed=seed)
    return groups, folds


def fit_models(
    plots: PlotTable, folded: Folded, recipe: Recipe, classes: DiameterClasses, resources: Resources
) -> Models:
    """Fit and cross-validate each attribute that enough plots have, and then what they are made of."""
    usable, groups = plots.usable, folded.groups
    # A copy holds its columns in one array, from which each fold's rows are taken eight times as fast.
    folded = replace(
        folded, predictors=folded.predictors.copy(), by_fold=[each.copy() for each in folded.by_fold]
    )
    numeric = folded.predictors.drop(columns=list(recipe.on_trial)).select_dtypes("number")
    independent = np.full(len(usable), -1)
    independent[usable] = independent_groups(groups[usable])
    fitter = _Fitter(plots, folded, independent)
    mapped = _mapped(plots, folded.folds)
    bases = _bases(list(mapped))
    each = [
        fitter.fit(attribute, rows, recipe, resources)
        for attribute, rows in mapped.items()
        if attribute not in bases and can_be_modelled(attribute)
    ]
    predicted = _out_of_fold(each, len(usable))
    main = predicted.filter([attribute.column for attribute in ATTRIBUTES])
    composition, scores = fit_composition(plots.field, main, folded, classes)
    derived_maps, derived = fitter.derive(bases, predicted, list(recipe.on_trial))
    mapping = [
        MapModel(model.attribute.column, model.fit.model, model.errors, model.attribute) for model in each
    ]
    maps = MapModels(mapping, list(numeric), None, composition, derived_maps)
    return Models(each, maps, folded.folds, scores, derived)


def _bases(attributes: Sequence[Attribute]) -> dict[Attribute, str]:
    """The attributes that follow from others, each with the column that it follows from."""
    known = [each.column for each in attributes] + ([HIGHEST] if BASAL_AREA in attributes else [])
    return {each: base for each in attributes if (base := base_of(each, known))}


def _out_of_fold(each: Sequence[CheckedAttribute], plots: int) -> pd.DataFrame:
    columns = {
        model.attribute.column: pd.Series(model.checks.predicted, np.flatnonzero(model.rows))
        for model in each
    }
    return pd.DataFrame(columns, range(plots))


def _mapped(plots: PlotTable, folds: np.ndarray) -> dict[Attribute, np.ndarray]:
    """The attributes that enough plots have, each with those plots."""
    totals, mapped = plots.field.totals, {}
    for attribute in plots.field.attributes:
        rows = plots.usable & totals[attribute.column].notna().to_numpy()
        least_training = rows.sum() - np.bincount(folds[rows]).max(initial=0)
        is_enough = rows.sum() >= LEAST_PLOTS and least_training >= LEAST_TRAINING
        # A species that no usable plot has is mapped as none, so that the species still add up.
        if is_enough and (attribute.group == BY_SPECIES or (totals.loc[rows, attribute.column] != 0).any()):
            mapped[attribute] = rows
        elif attribute.group != BY_SPECIES:
            log.warning(
                "Too few plots, or plots of too few clusters or folds, have %s to map it.", attribute.column
            )
    if not any(each in mapped for each in ATTRIBUTES):
        raise InputError(
            f"A model needs {LEAST_PLOTS} usable plots with totals, {LEAST_TRAINING} of them outside the "
            "largest cluster or fold, and a tree on one. `silvarum plots` gives each plot's totals."
        )
    return mapped


@dataclass(frozen=True, eq=False)
class _Fitter:
    plots: PlotTable
    folded: Folded
    independent: np.ndarray

    def fit(
        self, attribute: Attribute, rows: np.ndarray, recipe: Recipe, resources: Resources
    ) -> AttributeModel:
        observed = self.plots.field.totals[attribute.column].to_numpy()[rows]
        predictors = self.folded.predictors[rows]
        fit = fit_area_model(
            Sample(attribute.column, observed, predictors, self.folded.groups[rows]),
            recipe,
            folds=self.folded.folds[rows],
            by_fold=[each[rows] for each in self.folded.by_fold],
            mapper=partial(resources.map, label=f"Fitting {attribute.label.lower()}"),
        )
        checks = self._checks(observed, fit.out_of_fold, rows)
        if fit.scores.r2 <= 0:
            log.warning(
                "The model of %s does no better than the plots' mean. Check their positions.",
                attribute.column,
            )
        errors = MapErrors.fit(checks, is_stocking=is_stocking(attribute.column))
        return AttributeModel(attribute, rows, checks, errors, fit)

    def derive(
        self, bases: dict[Attribute, str], predicted: pd.DataFrame, tree_metrics: list[str]
    ) -> tuple[DerivedMaps | None, list[CheckedAttribute]]:
        """Fit what follows from the modelled attributes, and check it on their out-of-fold `predicted`."""
        if not bases:
            return None, []
        totals, folded, usable = self.plots.field.totals, self.folded, self.plots.usable
        # Of the tree metrics, only the species' shares are known in every cell.
        left_out = [name for name in tree_metrics if name not in share_columns(folded.predictors)]

        def fit(rows: np.ndarray, predictors: pd.DataFrame) -> Derivations:
            chosen = predictors[rows].drop(columns=left_out)
            return Derivations.fit(bases, totals[rows], chosen, folded.groups[rows])

        held_out = []
        for fold, predictors in enumerate(folded.by_fold):
            if (test := folded.folds == fold).any():
                held_out.append(fit(usable & ~test, predictors).predict(predicted[test], predictors[test]))
        out_of_fold = pd.concat(held_out).reindex(index=totals.index, columns=[each.column for each in bases])
        checked = []
        for attribute in bases:
            observed, guess = totals[attribute.column].to_numpy(), out_of_fold[attribute.column].to_numpy()
            rows = np.isfinite(observed + guess)
            if len(np.unique(self.independent[rows])) >= FEWEST_GROUPS:
                checks = self._checks(observed[rows], guess[rows], rows)
                errors = MapErrors.fit(checks, is_stocking=attribute.group != SIZES)
                checked.append(CheckedAttribute(attribute, rows, checks, errors))
        if not checked:
            return None, []
        attributes, all_errors = [each.attribute for each in checked], [each.errors for each in checked]
        return DerivedMaps(fit(usable, folded.predictors), attributes, all_errors), checked

    def _checks(self, observed: np.ndarray, predicted: np.ndarray, rows: np.ndarray) -> PlotChecks:
        shapes = self.plots.shapes.to_numpy()[rows]
        unit = metres_per_unit(self.plots.shapes.crs)
        return PlotChecks(
            observed=observed,
            predicted=predicted,
            xy_m=shapely.get_coordinates(shapely.centroid(shapes)) * unit,
            clusters=self.independent[rows],
            plot_area_m2=float(np.median(shapely.area(shapes))) * unit**2,
            folds=self.folded.folds[rows],
        )
