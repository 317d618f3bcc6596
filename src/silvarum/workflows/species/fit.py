"""`silvarum species fit`."""

from __future__ import annotations

import logging
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
from threadpoolctl import threadpool_limits

from silvarum.errors import InputError, listing
from silvarum.geo.rasters import paths_of
from silvarum.learn.class_scores import calibration_error
from silvarum.outputs import require_distinct, staged_file
from silvarum.pipeline.survey.options import SurveyOptions
from silvarum.pipeline.trees.clouds import Labelling, TreeClouds
from silvarum.pipeline.trees.labels import Labels, chosen_plots, named_codes, validation_groups
from silvarum.pipeline.trees.table import Description, for_users, open_rasters
from silvarum.trees import borfit
from silvarum.trees.species.forest import TunedForest
from silvarum.trees.species.learning import SpeciesFit, SpeciesLearner, TierFit
from silvarum.trees.species.lists import SpeciesList, genus_of
from silvarum.trees.species.model import SpeciesModel
from silvarum.workflows.options.groups import split_off
from silvarum.workflows.options.labelled import labelled_command

if TYPE_CHECKING:
    from silvarum.arguments import (
        Names,
        OutputPath,
        PointSource,
        RasterSources,
        Renames,
        TableSource,
    )

log = logging.getLogger(__name__)

_FEW_TREES = 10


@dataclass(frozen=True, eq=False)
class FittedSpecies:
    """The model, and how the folds did with the fullest set of variables."""

    model: SpeciesModel
    out_of_fold: pd.DataFrame
    classes: pd.DataFrame  # each species' count, class error, precision, recall and F1
    confusion: pd.DataFrame  # a row for each observed species
    importance: pd.Series | None
    summary: dict[str, Any]


@labelled_command
def species_fit(
    points: PointSource,
    *,
    output: OutputPath | None = None,
    labels: TableSource | None = None,
    group: str | None = None,
    method: Literal["default", "borfit", "rf1", "rf2", "rf3", "rf4"] = "default",
    report: OutputPath | None = None,
    region: TableSource | None = None,
    label_field: str = borfit.SPECIES,
    plots: Names | None = None,
    orthophoto: RasterSources | None = None,
    min_trees: int = 1,
    cap: int | None = None,
    folds: int = 5,
    seed: int = 0,
    column: Renames | None = None,
    **options: Any,
) -> FittedSpecies:
    """Fit a species classifier to labelled trees, and validate it on plots that it has not seen.

    Parameters
    ----------
    points
        LAS or LAZ files, folders and globs whose points have a tree id.
    output
        The model file.
    labels
        A table with the tree field's column, species, optionally genus and, for several plots, file. Without
        it, species come from the points' --label-field.
    group
        The labels' column of plots or sites, which folds keep whole. By default cluster, group or site; or
        else plots or files, and the clusters that they stand in.
    method
        `borfit` is the paper's random forest. `rf1` and `rf2` insist on its 13 variables, with colour;
        `rf3` and `rf4` use its 11 structural ones.
    report
        An HTML report to write, with the confusion matrix and importances.
    region
        A species list that names the codes: northwest-america, canada, alaska, yakutia, or a table.
    label_field
        The points' field of species codes, used without --labels.
    plots
        Without --labels: the reference plots to learn from, such as 00,05 or all. By default 00.
    orthophoto
        RGB rasters or globs to take colour from, in place of the points' own.
    min_trees
        Leave out species with fewer labelled trees than this.
    cap
        The most trees of one species to learn from. By default 5000, and 50 in the paper's method.
    folds
        The number of validation folds.
    seed
        The seed of the folds and learners.
    column
        Your name for a column of the labels, as in species=Art.
    """
    labelling = split_off(Labelling, options)
    learner = SpeciesLearner(method, cap, folds, seed, importance=True)
    _check_sources(labels, group, plots)
    require_distinct(output=output, report=report)
    species = None if region is None else SpeciesList.read(region)
    description = Description(
        learner.variables, open_rasters(orthophoto), label_field if labels is None else None
    )
    wanted = partial(chosen_plots, plots=plots if labels is None else "all")
    with ExitStack() as stack:
        clouds = stack.enter_context(labelling.open(points, SurveyOptions(**options), wanted=wanted))
        inputs = [*clouds.given, labels, region, options.get("dtm"), *paths_of(description.photos)]
        model_path, report_path = (
            stack.enter_context(staged_file(path, inputs)) if path else None for path in (output, report)
        )
        table = None if labels is None else Labels.read(labels, clouds, group, species, column)
        trees, counts = _training_trees(clouds, description, table, species, min_trees)
        groups = validation_groups(trees, clouds, table)
        with threadpool_limits(1):
            fit = learner.fit(
                trees, trees["species"], groups.codes, partial(clouds.resources.map, label="Fitting")
            )
        model = _named(fit.model, trees, species)
        counts["trees_under_the_paper_limits"] = int((~learner.usable(trees)).sum()) or None
        validation = {"validated_by": groups.by, "groups": groups.count} | _validation(fit)
        summary = clouds.summary | {"method": method, **counts, **validation}
        model = replace(model, validation=validation)
        if model_path:
            model.save(model_path)
        if report_path:
            from silvarum.report.species_fit import fit_page

            fit_page(fit, trees, groups.by).write(report_path)
    leading = fit.tiers[0]
    tested = for_users(trees.loc[leading.held_out.index], clouds, []).join(leading.held_out)
    scores = leading.scores
    return FittedSpecies(model, tested, scores.by_class, scores.confusion, leading.importance, summary)


def _check_sources(labels: TableSource | None, group: str | None, plots: Names | None) -> None:
    if labels is None and group:
        raise InputError("--group names a column of --labels. Without labels, folds go by site.")
    if labels is not None and plots:
        raise InputError("--plots chooses files whose points hold the species. With --labels, leave it out.")


def _training_trees(
    clouds: TreeClouds,
    description: Description,
    labels: Labels | None,
    region: SpeciesList | None,
    least: int,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The labelled trees, and counts of them and of what was left out."""
    if labels:
        described = description.table(clouds)
        trees = labels.join(described, clouds.field)
    else:
        field = str(description.label_field)
        if not any(cloud.has(field) for cloud in clouds.clouds):
            raise InputError(f"{clouds.sources[0]} has no field '{field}'. Give the species with --labels.")
        if region is None:
            raise InputError(
                f"The codes in '{field}' mean other species in each region. Add --region "
                "northwest-america or yakutia, or a table of code and species."
            )
        described = description.table(clouds)
        trees = described.assign(species=named_codes(described, region)).query("species != ''")
    sizes = trees["species"].value_counts()
    if len(rare := sizes[(sizes >= least) & (sizes < _FEW_TREES)]):
        log.warning(
            "Species with under %d trees will seldom be recognised: %s. --min-trees leaves them out.",
            *(_FEW_TREES, listing(rare.index)),
        )
    common = trees[trees["species"].map(sizes) >= least]
    left_out = {
        "trees_without_a_label": len(described) - len(trees),
        "trees_of_rare_species": len(trees) - len(common),
        "labels_without_a_tree": len(labels.rows) + labels.elsewhere - len(trees) if labels else 0,
        "rows_without_a_species": labels.unlabelled if labels else 0,
    }
    return common, {"trees": len(common)} | {name: count for name, count in left_out.items() if count}


def _named(model: SpeciesModel, trees: pd.DataFrame, region: SpeciesList | None) -> SpeciesModel:
    """Add the genera and codes that the labels or the species list give."""
    given = dict(trees.query("genus != ''")[["species", "genus"]].to_numpy()) if "genus" in trees else {}
    taxa = [region.find(name) if region else None for name in model.species]
    genera = [
        given.get(name) or (taxon and (taxon.genus or genus_of(taxon.name))) or guessed
        for name, taxon, guessed in zip(model.species, taxa, model.genera, strict=True)
    ]
    return replace(model, genera=genera, codes=[taxon.code for taxon in taxa if taxon] if all(taxa) else [])


def _validation(fit: SpeciesFit) -> dict[str, Any]:
    leading = fit.tiers[0]
    classes = leading.scores.by_class.drop(columns="recall").reset_index(names="species")
    return {
        "cross_validation": _tier_summary(leading),
        "classes": classes.to_dict("records"),
        "most_important": None if leading.importance is None else list(leading.importance.index[:5]),
        "with_fewer_fields": [_tier_summary(each) for each in fit.tiers[1:]],
    }


def _tier_summary(fit: TierFit) -> dict[str, Any]:
    tested, learner = fit.held_out, fit.tier.learner
    right = (tested["species"] == tested["observed"]).to_numpy()
    summary = {"variables": fit.tier.name, **fit.scores.summary}
    summary["calibration_error"] = calibration_error(tested["probability"].to_numpy(), right)
    if isinstance(learner, TunedForest) and fit.by_tree:
        summary["mtry"], summary["ntree"] = learner.mtry, len(learner.forest.roots)
        summary["out_of_bag_error"] = learner.out_of_bag_error
        summary["stratified_10_fold_accuracy"] = fit.by_tree.accuracy
    return summary
