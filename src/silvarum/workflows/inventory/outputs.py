"""The inventory's tables, summary and report."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import silvarum
from silvarum.area.assessment import scores_by
from silvarum.area.derived import base_of, can_be_modelled
from silvarum.estimation.composition import TABLE_FILES
from silvarum.estimation.fvs import DATABASE
from silvarum.estimation.saved import FILE, SavedInventory
from silvarum.estimation.stand_table import write_stands
from silvarum.estimation.stock import stand_and_stock
from silvarum.pipeline.inventory.chain import NO_CROWNS
from silvarum.pipeline.inventory.dates import inventory_dates
from silvarum.pipeline.inventory.maps import FOREST_MAP, TREE_MAP
from silvarum.pipeline.inventory.models import FittedModels
from silvarum.pipeline.inventory.settings import Inputs, Settings
from silvarum.pipeline.inventory.steps import Findings
from silvarum.tables.rounding import rounded
from silvarum.tables.write import write_csv

SETTINGS = "settings.toml"
WORKBOOK = "inventory.xlsx"
EVERY_RUNS_FILES = [
    "stands.csv",
    "stands.gpkg",
    f"{FOREST_MAP}.tif",
    "summary.json",
    "report.html",
    WORKBOOK,
    SETTINGS,
]


def file_names(inputs: Inputs) -> list[str]:
    """The files that a run may write, besides the products of `measure`."""
    chain, names = inputs.chain, list(EVERY_RUNS_FILES)
    has_crowns = chain.crowns != NO_CROWNS
    if has_crowns:
        names += ["trees.gpkg", f"{TREE_MAP}.tif"]
    if isinstance(inputs.origin, SavedInventory):
        names += [*TABLE_FILES, *(f"{each.map_name}.tif" for each in inputs.origin.maps.errors)]
    elif inputs.origin is not None:
        field = inputs.origin.field
        known = [each.column for each in field.attributes]
        modelled = [each for each in field.attributes if can_be_modelled(each) and not base_of(each, known)]
        names += ["plots.csv", FILE, *(f"{each.map_name}.tif" for each in field.attributes)]
        names += [f"{each.map_name}.model" for each in modelled]
        names += TABLE_FILES if field.trees is not None else []
        names += ["species.model", "dbh.model"] if has_crowns and field.trees is not None else []
        names += ["taper.model"] if chain.yields.taper is not None else []
    return names + ([DATABASE] if inputs.fvs is not None else [])


def accuracy_table(fitted: FittedModels, stand_type: str | None) -> pd.DataFrame:
    """Cross-validated scores of each attribute: overall, by acquisition and by stand type."""
    plots, table = fitted.plots, fitted.plots.field.plots.table
    frame = plots.field.totals.join(fitted.models.validated()).assign(acquisition=plots.about["acquisition"])
    if stand_type is not None:
        frame["stand type"] = fitted.covariates[stand_type]
    elif table.has("stand_type"):
        frame["stand type"] = table.text("stand_type")
    elif "dominant_species" in frame:
        frame["main species"] = frame["dominant_species"]
    by = [
        name
        for name in ("acquisition", "stand type", "main species")
        if name in frame and frame[name][plots.usable].nunique() > 1
    ]
    names = [each.attribute.column for each in fitted.models.checked]
    tables = {name: scores_by(frame, by, name, f"{name}_cv") for name in names}
    return pd.concat(tables, names=["attribute"]).reset_index(level=0).reset_index(drop=True)


def summarise(findings: Findings, survey: dict[str, Any]) -> dict[str, Any]:
    """The contents of `summary.json`."""
    return {
        "version": silvarum.__version__,
        "survey": survey,
        "acquisitions": list(findings.model.acquisitions),
        "dates": inventory_dates(findings.model),
        "cell_m": findings.cell_m,
        "crowns": findings.model.job.inputs.chain.crowns_name,
        **findings.model.summary(),
        "stands": len(findings.stands.stands),
        "overall": findings.stands.overall,
    }


def write_tables(
    folder: Path, stands: pd.DataFrame, own: Sequence[str], tables: dict[str, pd.DataFrame]
) -> None:
    """Write the stand table, and the long `tables` of what the stands are made of.

    Figures are rounded, but not the stand map's `own` columns.
    """
    theirs = ["stand_id", *own, *(f"{name}_input" for name in own)]
    stands = rounded(stands, stands.columns.drop(theirs, errors="ignore"))
    write_stands(stands, folder / "stands.csv")
    write_stands(stands, folder / "stands.gpkg")
    for name, table in tables.items():
        write_csv(rounded(table, table.columns.drop("stand_id")), folder / f"{name}.csv")


def write_fit(folder: Path, findings: Findings, settings: Settings) -> pd.DataFrame | None:
    """Write the models and their plots, and return the plots; or nothing, if this run fitted no model."""
    fitted = findings.model
    if not isinstance(fitted, FittedModels):
        return None
    plots = settings.in_units(fitted.plot_rows())
    write_csv(plots, folder / "plots.csv")
    for model in fitted.models.each:
        model.fit.model.save(folder / f"{model.attribute.map_name}.model")
    fitted.to_keep(findings.cell_m).save_into(folder)
    return plots


def write_report(folder: Path, findings: Findings, settings: Settings, summary: dict[str, Any]) -> list[str]:
    """Write the report and the workbook, and return their gist, for the terminal."""
    from silvarum.report.inventory.brief import brief
    from silvarum.report.inventory.contents import Contents, Modelled
    from silvarum.report.inventory.sections import inventory_page
    from silvarum.report.inventory.workbook import write_workbook

    modelled = None
    if isinstance(fitted := findings.model, FittedModels):
        modelled = Modelled(
            [each.attribute for each in fitted.models.checked],
            fitted.plot_rows(),
            accuracy_table(fitted, settings.recipe.by),
            fitted.plots.screening.counts,
        )
    job = findings.model.job
    overviews = findings.overviews
    rasters = {path.stem: path for name in ("chm", "dtm") for path in folder.glob(f"{name}.tif")}
    contents = Contents(
        summary,
        findings.stands.stands,
        overviews.values,
        overviews.grid,
        modelled,
        settings.units,
        rasters,
        settings.title,
        findings.makeup,
        settings.shows_plots,
        settings.currency,
        has_boundaries=any(each is not None for each in (job.stand_map, settings.delineator, job.run.area)),
    )
    inventory_page(contents).write(folder / "report.html")
    stock = None
    if len(findings.makeup.get("stand_trees", ())):
        equations = job.inputs.chain.yields.equations
        stock = stand_and_stock(contents.stands, findings.makeup, contents.all_attributes, equations)
    write_workbook(folder / WORKBOOK, contents, findings.stands.own, stock)
    return list(brief(contents))
