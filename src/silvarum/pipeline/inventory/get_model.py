"""The inventory's first step: get a model, by fitting, by loading or not at all.

The pass over the points is part of it, since a model says what to measure and is fitted to the result.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import shapely

from silvarum.area.composition import DIAMETER_CLASSES
from silvarum.area.covariates import Sites, covariates_at
from silvarum.area.field.groups import plot_groups
from silvarum.area.models import AreaFit
from silvarum.area.stands.map_errors import PlotChecks
from silvarum.errors import InputError, listing
from silvarum.estimation.composition import Folded
from silvarum.estimation.field_data import FieldData
from silvarum.estimation.models import (
    AttributeModel,
    CheckedAttribute,
    Models,
    choose_predictors,
    fit_models,
    plan_folds,
)
from silvarum.estimation.plot_table import PlotTable
from silvarum.estimation.saved import SavedInventory
from silvarum.estimation.tree_models import LearnedTrees, learn_trees
from silvarum.geo.crs import metres_per_unit
from silvarum.geo.rasters import open_raster
from silvarum.learn.scores import Scores
from silvarum.pipeline.inventory.inputs import Fieldwork, cell_size_m
from silvarum.pipeline.inventory.intensity import allows_intensity, with_trusted_intensity
from silvarum.pipeline.inventory.job import InventoryJob
from silvarum.pipeline.inventory.models import FittedModels, LoadedModels, ScanOnly
from silvarum.pipeline.inventory.scan import InventoryScan, flight_names, scan_survey
from silvarum.pipeline.inventory.trees import trees_on_plots
from silvarum.pipeline.plots.positions import MappedPlots, plot_product
from silvarum.pipeline.plots.table import place_plots, plot_table
from silvarum.trees.species.lists import tidy_species

_VALIDATION = (LearnedTrees, Models, AttributeModel, CheckedAttribute, AreaFit, PlotChecks, Scores)
_FITTED = {**SavedInventory.tags(), **{kind.__name__: kind for kind in _VALIDATION}}


def get_model(job: InventoryJob) -> tuple[ScanOnly, InventoryScan]:
    """The model, and the scan to apply it to."""
    match job.inputs.origin:
        case Fieldwork() as fieldwork:
            return _fitted(job, fieldwork)
        case SavedInventory() as saved:
            return _loaded(job, saved)
        case _:
            return _scan_only(job)


def _scan_only(job: InventoryJob) -> tuple[ScanOnly, InventoryScan]:
    trees = job.inputs.chain.trees
    scan = scan_survey(job, job.settings.maps.cell)
    acquisitions = flight_names(job.run)
    uses_intensity = allows_intensity(job, acquisitions, has_predictors=trees.species is not None)
    model = ScanOnly(job=job, acquisitions=acquisitions, trees=trees)
    return model, with_trusted_intensity(scan, job, uses_intensity)


def _loaded(job: InventoryJob, saved: SavedInventory) -> tuple[LoadedModels, InventoryScan]:
    if saved.conditions.acquisitions and job.settings.intensity != "always":
        saved.conditions.check_intensity(flight_names(job.run))
    scan = scan_survey(job, saved.conditions.cell_m)
    model = LoadedModels(
        job=job, acquisitions=flight_names(job.run), trees=saved.trees, maps=saved.maps, saved=saved
    )
    return model, with_trusted_intensity(scan, job, is_allowed=True)


def _fitted(job: InventoryJob, fieldwork: Fieldwork) -> tuple[FittedModels, InventoryScan]:
    plots, scan = _scan_with_plots(job, fieldwork)
    acquisitions = _acquisitions(job, plots)
    uses_intensity = allows_intensity(job, acquisitions, has_predictors=True)
    scan = with_trusted_intensity(scan, job, uses_intensity)

    recipe = job.settings.recipe
    groups, folds = plan_folds(plots, fieldwork.folds, recipe.seed)
    covariates = _covariates_on(plots, scan, job)
    predictors = choose_predictors(plots, covariates, uses_intensity)
    folded = Folded(predictors, [predictors] * (folds.max() + 1), folds, groups)
    learned = scan.checkpoints.kept("trees", partial(_learn_trees, job, scan, plots, folds), _FITTED)
    if learned is not None:
        if clash := [name for name in learned.metrics if name in predictors]:
            raise InputError(f"A predictor has the name of a tree metric: {listing(clash)}. Rename it.")
        by_fold = [predictors.join(each) for each in learned.by_fold]
        folded = Folded(predictors.join(learned.metrics), by_fold, folds, groups)
        recipe = replace(recipe, on_trial=list(learned.metrics))
        plots = replace(plots, metrics=plots.metrics.join(learned.metrics[plots.usable]))
    recipe = replace(recipe, climate_rules=job.inputs.extras.climate_rules)
    fit = partial(fit_models, plots, folded, recipe, DIAMETER_CLASSES[job.settings.units], job.run.resources)
    models = scan.checkpoints.kept("models", fit, _FITTED)
    fitted = FittedModels(
        job=job,
        acquisitions=acquisitions,
        trees=learned.models if learned else job.inputs.chain.trees,
        maps=models.maps,
        plots=plots,
        covariates=covariates,
        models=models,
        learned=learned,
        design=fieldwork.design,
        uses_intensity=uses_intensity,
    )
    return fitted, scan


def _learn_trees(
    job: InventoryJob, scan: InventoryScan, plots: PlotTable, folds: np.ndarray
) -> LearnedTrees | None:
    if scan.trees is None or (on_plots := trees_on_plots(scan.trees, plots, job.run)) is None:
        return None
    return learn_trees(on_plots, folds, job.inputs.chain.trees, job.settings.recipe.seed, job.run.resources)


def _scan_with_plots(job: InventoryJob, fieldwork: Fieldwork) -> tuple[PlotTable, InventoryScan]:
    run, settings, field = job.run, job.settings, fieldwork.field
    shapes = place_plots(field, run.survey)
    # Better refused now than after the pass.
    plot_groups(field.plots.table, shapes.to_numpy(), metres_per_unit(shapes.crs))
    product = plot_product(field, shapes.to_numpy(), run, settings.maps.metrics, settings.may_move_plots)
    cell_m = settings.maps.cell
    if not settings.cell_is_given:
        cell_m = cell_size_m(shapely.area(shapes.to_numpy()) * run.frame.xy_unit**2)
    may_learn_species = isinstance(product, MappedPlots) and _has_species(field)
    scan = scan_survey(job, cell_m, [product], may_learn_species)
    return plot_table(field, shapes, product.table(scan.more[0]), run, fieldwork.screens), scan


def _covariates_on(plots: PlotTable, scan: InventoryScan, job: InventoryJob) -> pd.DataFrame:
    """A row for every plot, blank where it is not used."""
    x, y = plots.about[["x", "y"]].to_numpy()[plots.usable].T
    sites = Sites(x, y, scan.cell_m, job.run.frame.crs, open_raster(scan.paths["dtm"]))
    found = covariates_at(job.covariates, sites)
    return found.set_axis(np.flatnonzero(plots.usable)).reindex(plots.metrics.index)


def _has_species(field: FieldData) -> bool:
    return field.trees is not None and len(set(tidy_species(field.trees.species)) - {""}) > 1


def _acquisitions(job: InventoryJob, plots: PlotTable) -> list[str]:
    """Every file counts: a flight with no plots would be mapped with another's intensity scale."""
    named = set(plots.about["acquisition"][plots.usable]) - {""}
    return sorted(named) if len(named) > 1 else flight_names(job.run)
