"""The report of `inventory`: one function a section."""

from __future__ import annotations

import pandas as pd
from matplotlib.figure import Figure

from silvarum.area.assessment import ALL
from silvarum.area.field.totals import Attribute
from silvarum.report.assessment import SCORE_HEADERS, add_screens
from silvarum.report.figures import number_panels, one_to_one
from silvarum.report.inventory import attributes, makeup, top
from silvarum.report.inventory import chain as inventory_chain
from silvarum.report.inventory import text as inventory_text
from silvarum.report.inventory.contents import (
    CANOPY,
    FOREST,
    LEAST_SCORED,
    MOST_STANDS,
    Column,
    Contents,
    Modelled,
)
from silvarum.report.inventory.methods import methods
from silvarum.report.inventory.page import InventoryPage
from silvarum.run_warnings import warnings_so_far

_AREAS = (Column("area_ha", "Area", "ha", "ac"), Column("covered_share", "Scanned", "%", decimals=0), FOREST)
_SCORES = ["n", "bias", "rmse", "rmse_percent", "r2"]
_MOST_GROUPS = 25


def inventory_page(contents: Contents) -> InventoryPage:
    page = InventoryPage(contents, top.dates(contents))
    _overall(page, contents)
    _map(page, contents)
    attributes.overall(page, contents)
    _stands(page, contents)
    attributes.stand_tables(page, contents)
    makeup.stand_tables(page, contents)
    inventory_chain.stand_tables(page, contents)
    _stand_sheets(page, contents)
    makeup.overall(page, contents)
    if contents.modelled is not None:
        _accuracy(page, contents, contents.modelled)
        inventory_chain.accuracy(page, contents)
    _quality(page, contents)
    page.heading("Methods")
    page.steps(methods(contents))
    return page


def _overall(page: InventoryPage, contents: Contents) -> None:
    page.notice(list(inventory_text.simulated(contents)))
    page.headlines(top.headlines(contents))
    page.notice(list(top.unknowns(contents)))
    for sentence in inventory_text.scope(contents):
        page.text(sentence)
    page.notice(_needs_care(contents))


def _needs_care(contents: Contents) -> list[str]:
    where = "see the report's section Data quality."
    if any(inventory_text.cautions(contents)):
        return [f"Some figures need care: {where}"]
    return [f"The run gave warnings: {where}"] if warnings_so_far() else []


def _stand_sheets(page: InventoryPage, contents: Contents) -> None:
    """A sheet may be read without the report, so it repeats what its figures are."""
    notes = [*inventory_text.simulated(contents), *inventory_text.scope(contents), *_needs_care(contents)]
    page.stand_sheets(inventory_text.stand_cautions(contents), notes)


def _map(page: InventoryPage, contents: Contents) -> None:
    page.heading("Map")
    plots = ", and dots are field plots" if contents.modelled and contents.shows_plots else ""
    page.map(f"Lines are stand boundaries{plots}. Grid north is up.")


def _stands(page: InventoryPage, contents: Contents) -> None:
    page.heading("Stands")
    if len(contents.stands) > MOST_STANDS:
        page.notice(
            [f"The map and the tables show the first {MOST_STANDS:,} stands. stands.csv has them all."]
        )
    areas = _AREAS if contents.has_boundaries else [FOREST]
    if contents.attributes:
        intervals = f"Small figures are {contents.summary['level']:.0%} intervals."
        means = [FOREST, *map(Column.mean_of, contents.attributes)]
        means.append(Column("extrapolated_share", "Unlike any plot", "%", decimals=0))
        # The estimator tells which stands hold plots.
        if contents.shows_plots and contents.stands["estimator"].replace("", None).nunique() > 1:
            means.append(Column("estimator", "Estimator"))
        page.stand_table("Means", means, f"Means over each stand's forest. {intervals}")
        totals = [*areas, *map(Column.total_of, contents.attributes)]
        page.stand_table("Totals", totals, f"Totals over the scanned forest of each stand. {intervals}")
    page.stand_table(
        "Canopy",
        CANOPY if contents.attributes else [*areas, *CANOPY],
        "From the scan alone. Detected trees are the upper ones, of any diameter, and not the stem density.",
    )


def _accuracy(page: InventoryPage, contents: Contents, modelled: Modelled) -> None:
    page.heading("Accuracy")
    page.text(
        "Each field plot was predicted by a model that saw neither it nor its cluster. RMSE is the typical "
        "error on one plot; on a whole stand it is smaller, because errors partly cancel. Bias is predicted "
        "minus measured. R² is the share of the differences between plots that the model explains."
    )
    checked = [each for each in contents.attributes if f"{each.column}_cv" in modelled.plots]
    figures = {each.label: _scatter(contents, modelled.plots, each) for each in checked}
    page.figures(figures, "Each dot is a field plot. On the line, prediction and measurement agree.")
    for attribute in checked:
        page.table(_scores(contents, modelled.accuracy, attribute))
    if (modelled.accuracy["n"] < LEAST_SCORED).any():
        page.text(f"Groups of under {LEAST_SCORED} plots are too small to score on their own.")


def _scatter(contents: Contents, plots: pd.DataFrame, attribute: Attribute) -> Figure:
    name = attribute.column
    figure, (panel,) = number_panels(1, size=3.0)
    observed, predicted = plots[[name, f"{name}_cv"]].to_numpy().T / contents.size(name)
    one_to_one(panel, observed, predicted, attribute.label, contents.unit(Column.mean_of(attribute)))
    return figure


def _scores(contents: Contents, accuracy: pd.DataFrame, attribute: Attribute) -> pd.DataFrame:
    """The scores of all plots and of the largest groups."""
    rows = accuracy[(accuracy["attribute"] == attribute.column) & (accuracy["n"] >= LEAST_SCORED)]
    rows = rows.nlargest(_MOST_GROUPS, "n").sort_index()
    among = (rows["by"].str.capitalize() + ": " + rows["group"].astype(str)).mask(
        rows["by"] == ALL, "All plots"
    )
    table = pd.DataFrame({contents.heading(Column.mean_of(attribute)): among}).join(rows[_SCORES])
    table[["bias", "rmse"]] /= contents.size(attribute.column)
    return table.rename(columns=SCORE_HEADERS)


def _quality(page: InventoryPage, contents: Contents) -> None:
    page.heading("Data quality")
    page.notice(list(inventory_text.cautions(contents)))
    page.run_warnings()
    page.items(list(inventory_text.findings(contents)))
    if contents.modelled is not None:
        screens = contents.modelled.screens
        add_screens(page, screens.assign(rule=screens["rule"].map(contents.with_lengths_shown)))
