"""`silvarum model compare`: approaches x subsets of predictors x stand types."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pandas as pd

from silvarum.area.assessment import scores_by
from silvarum.area.estimators import Approach, Training
from silvarum.area.models import fitting
from silvarum.area.study import ALL_TYPES, AreaStudy, StudyDesign, run_study
from silvarum.engine.resources import Resources
from silvarum.errors import InputError, listing
from silvarum.estimation.training_table import TrainingTable
from silvarum.learn.folds import holdout, splits
from silvarum.learn.intervals import check_level
from silvarum.learn.selection.subsets import Subset
from silvarum.learn.selection.tables import selection_tables
from silvarum.learn.variables import level_names
from silvarum.lists import name_list
from silvarum.outputs import claim_folder, write_json
from silvarum.tables.positions import has_positions, read_positions
from silvarum.tables.renames import check_renames
from silvarum.tables.write import write_csv
from silvarum.workflows.model.options import SAMPLE_HELP, SampleOptions
from silvarum.workflows.options.groups import with_help, with_options

if TYPE_CHECKING:
    from silvarum.arguments import Names, OutputPath, TableSource

_TABLES = ("plots_by_type", "scores", "differences", "predictions")
_OPTIONAL_TABLES = ("existing_map", "lasso_coefficients", "subsets", "subset_stability", "gains")


@dataclass(frozen=True, eq=False)
class Comparison:
    """`tables` is keyed as the CSV files are named."""

    tables: dict[str, pd.DataFrame]
    summary: dict[str, Any]


@with_options(SampleOptions)
@with_help(SAMPLE_HELP)
def model_compare(
    table: TableSource,
    *,
    target: str,
    forms: Names | None = None,
    subsets: Names | None = None,
    by: str | None = None,
    species: str | None = None,
    correct: str | None = None,
    test_share: float | None = None,
    budget: int | None = None,
    level: float = 0.95,
    workers: int | None = None,
    output: OutputPath | None = None,
    overwrite: bool = False,
    show_plots: bool = False,
    **options: Any,
) -> Comparison:
    """Compare approaches, subsets of predictors and stand types, selecting inside each fold.

    Parameters
    ----------
    forms
        Any of auto, linear, quadratic, logarithmic, square-root, reciprocal and chain.
        By default, all but chain.
    subsets
        Any of all, stepwise, boruta, boruta-top, boruta-few, lasso-min, lasso-top and lasso-1se.
        By default, each of them.
    by
        A column of stand types. Scores are given for each, from a pooled model and from a model of its own.
    species
        A column of dominant species, to score the existing map by.
    correct
        A column with an existing map's value on each plot. It is the baseline, and a predictor.
    test_share
        Hold out this share of the groups once, in place of folds. The paper used 0.2.
    budget
        How many learners the stack fits. By default, the six or seven that suit the number of plots.
    level
        Of the intervals on differences.
    workers
        How many folds to run at once. By default, one for each core.
    output
        A folder for the tables and report.html.
    overwrite
        Replace files in that folder that this command did not write, or that were changed since.
    show_plots
        Put a map of the plots in the report. Their places are often confidential.
    """
    check_level(level)
    mapper = partial(Resources.given(workers).map, label="Comparing")
    approaches = _choices("--forms", forms, get_args(Approach), get_args(Approach)[:-1])
    chosen = _choices("--subsets", subsets, get_args(Subset), get_args(Subset))
    shared = SampleOptions(**options)
    plots, recipe = shared.read(table, target, by=by, correct=correct, chain="chain" in approaches)
    groups = {} if approaches == ["chain"] else plots.predictor_groups(shared.predictor_group)
    design = StudyDesign(replace(recipe, budget=budget), approaches, chosen, groups, plots.existing_map)
    tests = _test_rows(plots, shared, test_share)
    labels = _labels(plots, species)
    places = read_positions(plots.table, shared.crs) if show_plots and has_positions(plots.table) else None
    check_renames(shared.column, [plots.table])
    names = [*(f"{name}.csv" for name in (*_TABLES, *_OPTIONAL_TABLES)), "summary.json", "report.html"]
    outputs = claim_folder(output, "model compare", names, overwrite, [table])
    with outputs.staged() if outputs else nullcontext() as folder:
        study = run_study(plots.sample, design, tests, level, mapper)
        tables = _tables(study, labels, plots) | _selected(study)
        summary = _summary(study, tables["scores"])
        if folder:
            from silvarum.report.area_study import study_page

            for name, frame in tables.items():
                write_csv(frame, folder / f"{name}.csv")
            write_json(summary, folder / "summary.json")
            study_page(study, tables, labels["stand_type"].to_numpy(), places).write(folder / "report.html")
    return Comparison(tables, summary)


def _choices(
    option: str, given: Sequence[str] | None, known: Sequence[str], default: Sequence[str]
) -> list[str]:
    chosen = default if given is None else [name.lower() for name in name_list(given)]
    if not chosen or set(chosen) - set(known):
        raise InputError(f"{option} takes any of {listing(known)}; not '{listing(chosen)}'.")
    return [name for name in known if name in chosen]


def _test_rows(plots: TrainingTable, options: SampleOptions, share: float | None) -> list[np.ndarray]:
    if share is None:
        return [test for _, test in splits(options.split(plots))]
    if options.folds is not None:
        raise InputError("Give --folds or --test-share, not both.")
    return [np.flatnonzero(holdout(plots.sample.groups, share, seed=options.seed))]


def _labels(plots: TrainingTable, species: str | None) -> pd.DataFrame:
    """Each plot's stand type and species; empty where not known."""
    labels = pd.DataFrame("", range(len(plots.sample)), ["stand_type", "species"], dtype=object)
    for ours, column in (("stand_type", plots.by), ("species", species)):
        if column:
            labels[ours] = pd.Series(level_names(plots.table.classes(column)), dtype=object).fillna("")
    return labels


def _tables(study: AreaStudy, labels: pd.DataFrame, plots: TrainingTable) -> dict[str, pd.DataFrame]:
    sample, design = study.sample, study.design
    observed = labels.assign(observed=sample.observed)
    strata = pd.concat(
        [
            observed[observed["stand_type"] != ""].sort_values("stand_type"),
            observed.assign(stand_type=ALL_TYPES),
        ]
    )
    counts = strata.groupby("stand_type", sort=False)["observed"].agg(
        plots="size", mean="mean", least="min", most="max"
    )
    tables = {
        "plots_by_type": counts.reset_index(),
        "scores": study.scores(labels["stand_type"].to_numpy()),
        "differences": study.differences(),
        "predictions": _predictions(study, observed, plots),
    }
    if design.existing_map:
        mapped = observed.assign(predicted=sample.predictors[design.existing_map])
        tables["existing_map"] = scores_by(mapped, list(labels), "observed", "predicted")
    if design.predictor_groups:
        tables["gains"] = study.gains()
    return tables


def _predictions(study: AreaStudy, observed: pd.DataFrame, plots: TrainingTable) -> pd.DataFrame:
    names = {"plot_id": plots.table.text("plot_id")} if plots.table.has("plot_id") else {}
    frame = pd.DataFrame({"row": plots.table.lines, **names}).join(observed).iloc[study.tested]
    folds = np.repeat(np.arange(len(study.tests)), [len(test) for test in study.tests])
    predicted = pd.DataFrame(
        {"fold": folds} | {str(arm): study.predicted(arm) for arm in study.arms}, frame.index
    )
    return frame.join(predicted).sort_index()


def _selected(study: AreaStudy) -> dict[str, pd.DataFrame]:
    """What the selectors choose from all plots, and how often they chose the same inside the folds."""
    subsets = [
        name for name in study.design.subsets if name != "all" and any(a.subset == name for a in study.arms)
    ]
    if not subsets:
        return {}
    with fitting():
        selection = Training(study.sample, study.design.recipe).selection
        tables = selection_tables(selection, subsets)
    shares = {name: study.selected_share(name, selection.names) for name in subsets}
    tables["subset_stability"] = pd.DataFrame({"variable": selection.names, **shares})
    return {name: frame for name, frame in tables.items() if name in _OPTIONAL_TABLES}


def _summary(study: AreaStudy, scores: pd.DataFrame) -> dict[str, Any]:
    overall = scores[scores["stand_type"] == ALL_TYPES].sort_values("rmse", kind="stable")
    return {
        "target": study.sample.target,
        "plots": len(study.sample),
        "test_plots": len(study.tested),
        "compared": len(study.arms),
        "best": str(study.best),
        "baseline": str(study.baseline),
        "best_of_each_approach": overall.drop_duplicates("approach")[
            ["approach", "subset", "fitted", "rmse", "r2"]
        ].to_dict("records"),
    }
